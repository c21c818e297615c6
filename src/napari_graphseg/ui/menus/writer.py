"""File ▸ Save Selected Layers for labels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image

from ...errors import InputError
from ...io.labels.label_image import check_destination, write_labels
from ..layers.axes import Role
from ..layers.geometry import coincide
from ..layers.placing import FILE, image_of, placed, stand_in
from . import LayerData

_ROLES = {"t": Role.TIME, "c": Role.CHANNEL}


def write(path: str, layers: LayerData) -> list[str]:
    if len(layers) > 1:
        raise OSError("A file of labels holds one layer. Select only the Labels layer.")
    data, attributes, _ = layers[0]
    try:
        _write(path, data, attributes)
    except InputError as error:  # `Layer.save` would swallow a ValueError, and only warn of an invalid writer.
        raise OSError(str(error)) from error
    return [path]


def _write(path: str, data: Any, attributes: dict[str, Any]) -> None:
    """Labels that lie over an open image take its geometry, and others their own."""
    labels, place = data[0] if attributes.get("multiscale") else data, stand_in(attributes)
    viewer = napari.current_viewer()
    images = [layer for layer in (viewer.layers if viewer else ()) if isinstance(layer, Image)]
    for image in images:
        check_destination(Path(path), image.metadata.get(FILE), overwrite=True)
    below = [x for x in images if tuple(x.level_shapes[0][: x.ndim]) == labels.shape and coincide(x, place)]
    if below:
        like = image_of(max(below, key=lambda image: FILE in image.metadata))
    else:
        usual = [Role.TIME] * (place.ndim - 3) + [Role.SPACE] * min(place.ndim, 3)
        named = [_ROLES.get(str(name).lower()) for name in place.axis_labels]
        roles = [role or Role.SPACE for role in named] if any(named) else usual
        like = replace(placed(labels, place, roles), path=None, files=())  # Labels may be saved over their own file.
    write_labels(path, labels, like, overwrite=True)  # napari's dialog has asked.
