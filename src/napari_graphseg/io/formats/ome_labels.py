"""The colours and properties of OME-Zarr labels, and the `labels` group in which an image keeps its own."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...errors import InputError
from ..image import Image
from ..labels.segmentation import Segment, Segmentation, empty_layer, hex_colour, layers_in
from ..reading import read_image
from . import LABELS_GROUP, is_zarr, ome_zarr


def labels_folder(image: Image) -> Path | None:
    """Where an OME-Zarr image keeps its labels, or would. None for any other image."""
    groups = [file.parent for file in image.files if file.name in ("zarr.json", ".zattrs")]
    return next((folder / LABELS_GROUP for folder in groups if "multiscales" in _attributes(folder)), None)


def labels_in(image: Image) -> list[Path]:
    """The labels in an OME-Zarr image's own group, also those that a script has forgotten to list there."""
    folder = labels_folder(image)
    return [] if folder is None else sorted(filter(is_zarr, folder.glob("*/")))


def read_segments(path: Path, like: Image) -> Segmentation:
    labels = read_image(path)
    described = _attributes(path).get("image-label") or {}
    colours, properties = (
        {int(own["label-value"]): own for own in described.get(key) or ()} for key in ("colors", "properties")
    )
    segments = []
    for label in sorted((colours.keys() | properties.keys()) - {0}):
        said, rgba = properties.get(label, {}), colours.get(label, {}).get("rgba")
        name, class_name = (str(said.get(key) or "") for key in ("name", "class"))
        has_colour = rgba and (class_name or "class" not in said)  # An object with no class has only a made-up one.
        colour = hex_colour(rgba) if has_colour else ""
        segments.append(Segment(label, 0, name, colour, class_name, int(said.get("class-value") or 0)))
    layers = layers_in(labels)
    every = tuple(replace(segment, layer=number) for number in range(len(layers)) for segment in segments)
    name = next((str(said["set"]) for said in properties.values() if said.get("set")), "")
    return Segmentation(layers, every, (name,) if len(layers) == 1 else ())


def write_segments(path: Path, segmentation: Segmentation, like: Image) -> None:
    (layer,) = segmentation.layers
    ome_zarr.write(path, layer, np.dtype(f"u{layer.data.dtype.itemsize}"))
    if segmentation.segments:
        colours = [{"label-value": own.label, "rgba": [*own.rgb, 255]} for own in segmentation.segments]
        properties = [
            {"label-value": own.label, "name": own.name, "class": own.class_name, "class-value": own.class_value}
            | {"set": "".join(segmentation.layer_names)}
            for own in segmentation.segments
        ]
        _describe(path, {"colors": colours, "properties": properties})
    if path.parent.parent == (folder := labels_folder(like)) and folder:  # A draft lies one folder deeper.
        _describe(path, {"source": {"image": "../../"}})


@contextmanager
def listed_in_image(path: Path, segmentation: Segmentation, like: Image) -> Iterator[Segmentation]:
    """Yield the labels with all the image's levels, to be written at `path`. If that succeeds, the image lists them."""
    folder = labels_folder(like)
    if folder is None or folder.resolve() != path.parent.resolve():
        raise InputError(f"{path} lies among the labels of another image than {like.name}. Choose another place.")
    if path.name.startswith((".", "__")) or path.name == "zarr.json":
        raise InputError(f"Zarr keeps names such as {path.name} for itself. Choose another.")
    whole = empty_layer(like)
    layers = tuple(replace(whole, data=layer.data.resized(whole.data.shape)) for layer in segmentation.layers)
    try:
        names = list(_attributes(folder).get("labels", ())) if is_zarr(folder) else []
        folder.mkdir(exist_ok=True)
        yield replace(segmentation, layers=layers)
        if path.name not in names:
            zarr_format = None if is_zarr(folder) else zarr.open_group(folder.parent, mode="r").metadata.zarr_format
            group = zarr.open_group(folder, mode="a", zarr_format=zarr_format, use_consolidated=False)
            _update(group, {"labels": [*names, path.name]})
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        with suppress(OSError):
            folder.rmdir()  # Only if it is empty.


def _attributes(folder: Path) -> Any:
    attributes = zarr.open(folder, mode="r").attrs
    return attributes.get("ome", attributes)


def _describe(path: Path, fields: dict[str, Any]) -> None:
    _update(zarr.open_group(path, mode="r+"), {"image-label": _attributes(path)["image-label"] | fields})


def _update(group: Any, fields: dict[str, Any]) -> None:
    if group.metadata.zarr_format == 3:
        fields = {"ome": {"version": "0.5", **group.attrs.get("ome", {}), **fields}}
    group.update_attributes(fields)
