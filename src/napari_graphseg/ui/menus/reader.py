"""File ▸ Open for images and labels, with their spacing and axes."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from napari.utils.notifications import show_info

from ...io.blocks import LARGEST_EDITABLE
from ...io.image import MOST_CHANNELS, Image
from ...io.images import read_image, reader_of, stem_of
from ..layers.placing import CHANNEL, FILE, levels_shown, transforms_for
from .sample_menu import LayerData

CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue", "bop orange", "gray")


def reader_for(path: str | list[str]) -> Callable[[str], LayerData] | None:
    return read if isinstance(path, str) and reader_of(Path(path)) else None


def read(path: str) -> LayerData:
    """A layer for each channel, as long as there are few."""
    image = read_image(path)
    for note in image.notes:
        show_info(note)
    name, channels = stem_of(Path(path)), image.sizes.get("C", 1)
    if image.is_labels and np.dtype(image.data.dtype).kind in "iu":
        import dask.array  # Slow to import, and seldom needed.

        is_small = math.prod(image.data.shape) <= LARGEST_EDITABLE
        data = np.require(image.data, requirements="W") if is_small else dask.array.from_array(image.data, name=False)
        return [(data, {"name": name, "metadata": {FILE: image}, **transforms_for(image, image.axes)}, "labels")]
    if channels > MOST_CHANNELS:
        return [_layer(image, {}, name=name)]
    if channels == 1:
        return [_layer(image, {"C": 0} if "C" in image.axes else {}, name=name)]
    return [
        _layer(image, {"C": n}, name=f"{name} [{n + 1}]", colormap=colour, blending="additive" if n else "translucent")
        for n, colour in enumerate(CHANNEL_COLOURS[:channels])
    ]


def _layer(image: Image, picks: dict[str, int], **options: Any) -> tuple[Any, dict[str, Any], str]:
    levels, axes = levels_shown(image, picks)
    metadata = {FILE: image, CHANNEL: picks.get("C")}
    options |= {"rgb": image.sizes.get("S") in (3, 4), "multiscale": len(levels) > 1, "metadata": metadata}
    options |= transforms_for(image, axes.replace("S", "C"))
    return levels if image.coarser else levels[0], options, "image"
