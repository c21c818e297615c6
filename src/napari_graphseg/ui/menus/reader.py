"""File ▸ Open for images and labels, with their spacing and axes."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.utils.notifications import show_info
from napari_builtins.io import napari_get_reader

from ...errors import InputError
from ...io.arrays.blocks import LARGEST_EDITABLE
from ...io.cases import holds_segments, is_named_as_mask, own_labels
from ...io.image import MOST_CHANNELS, Image
from ...io.labels.exchange import read_segmentation
from ...io.reading import images_in, is_image, read_image, stem_of
from ..layer_roles import LayerRoles
from ..layers.case import describe
from ..layers.contrast import display_for
from ..layers.masks import colours_of, holds_labels, is_mask
from ..layers.placing import CHANNEL, FILE, levels_shown, transforms_for
from ..layers.source import Source
from . import LayerData

CHANNEL_COLOURS = ("green", "magenta", "cyan", "yellow", "red", "blue", "bop orange", "gray")


def reader_for(path: str | list[str]) -> Callable[[Any], LayerData] | None:
    """napari cannot turn to another reader once it has chosen this one, so a stack of files is passed on to its own."""
    paths = [Path(own) for own in ([path] if isinstance(path, str) else path)]
    if len(paths) == 1 and (is_image(paths[0]) or holds_segments(paths[0])):
        return read if isinstance(path, str) else lambda _: read(path[0])
    if len(paths) == 1 and not (paths[0].is_dir() and images_in(paths[0])):
        return None
    stack_reader: Callable[[Any], LayerData] | None = napari_get_reader(path)
    return stack_reader


def read(path: str) -> LayerData:
    """A layer for each channel, as long as there are few, and for the labels that an OME-Zarr holds."""
    file = Path(path)
    if holds_segments(file) and (source := _source_on_show()) is not None:
        return _segments(file, source)
    if holds_segments(file) and not is_image(file):
        raise InputError(f"{file.name} holds the outlines of an image's objects. Open that image first.")
    try:
        image = read_image(path)
    except InputError:  # A DICOM-SEG is often named as any other DICOM file.
        with suppress(InputError):
            if (source := _source_on_show()) is not None:
                return _segments(file, source)
        raise
    for note in image.notes:
        show_info(note)
    labels = image.as_labels()
    is_plain = isinstance(labels.data, np.ndarray) and not set("CS") & set(labels.axes) and is_named_as_mask(file)
    if np.dtype(labels.data.dtype).kind in "iu" and (
        image.is_labels or (is_plain and holds_labels(labels.data, False))
    ):
        return [_labels(labels)]
    layers = channel_layers([image])
    for own in own_labels(file):
        try:
            layers.append(_labels(read_image(own)))
        except InputError as error:
            show_info(str(error))
    return layers


def channel_layers(images: Sequence[Image]) -> LayerData:
    """Of files on one grid. Stains are mixed in colour; of several scans, all but the first are hidden."""
    parts: list[tuple[Image, dict[str, int], str]] = []
    for image in images:
        name, count = stem_of(image.path) if image.path else image.name, image.sizes.get("C", 1)
        if 1 < count <= MOST_CHANNELS:
            parts += [(image, {"C": n}, f"{name} [{n + 1}]") for n in range(count)]
        else:
            parts.append((image, {"C": 0} if image.sizes.get("C") == 1 else {}, name))
    layers = []
    for number, (image, picks, name) in enumerate(parts):
        looks: dict[str, Any] = {}
        if len(images) > 1 and (images[0].is_medical or any("S" in own.axes for own in images)):
            looks = {"visible": number == 0}
        elif len(parts) > 1:
            colour = CHANNEL_COLOURS[number % len(CHANNEL_COLOURS)]
            looks = {"colormap": colour, "blending": "additive" if number else "translucent"}
        layers.append(_layer(image, picks, name=name, **looks))
    return layers


def _source_on_show() -> Source | None:
    if (viewer := napari.current_viewer()) is None:
        return None
    return next((source for source in reversed(LayerRoles(viewer).cases()) if not is_mask(source.image)), None)


def _segments(file: Path, source: Source) -> LayerData:
    found = read_segmentation(file, describe(source)[0], source.level)
    return [_labels(replace(own, path=file, coarser=()), **colours_of(found, n)) for n, own in enumerate(found.layers)]


def _labels(image: Image, **options: Any) -> tuple[Any, dict[str, Any], str]:
    import dask.array  # Slow to import, and seldom needed.

    data: Any
    if math.prod(image.data.shape) <= LARGEST_EDITABLE:
        data = np.require(image.data[...], requirements="W")
    else:
        levels = [dask.array.from_array(level, name=False) for level in image.levels]
        data = levels if image.coarser else levels[0]
    name = stem_of(image.path) if image.path else image.name
    return data, {"name": name, "metadata": {FILE: image}, **transforms_for(image, image.axes), **options}, "labels"


def _layer(image: Image, picks: dict[str, int], **options: Any) -> tuple[Any, dict[str, Any], str]:
    levels, axes = levels_shown(image, picks)
    metadata = {FILE: image, CHANNEL: picks.get("C")}
    options |= {"rgb": image.sizes.get("S") in (3, 4), "multiscale": len(levels) > 1, "metadata": metadata}
    options |= transforms_for(image, axes.replace("S", "C"))
    options |= {} if options["rgb"] else display_for(image, levels[-1])
    return levels if image.coarser else levels[0], options, "image"
