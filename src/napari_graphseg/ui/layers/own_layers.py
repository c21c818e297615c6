"""The layers that the plugin makes over an image."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from itertools import cycle, islice
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer, Points, Shapes, Vectors
from napari.utils import CyclicLabelColormap

from ...grid import Array
from ...io.project.interactive.prompt_kinds import (
    BACKGROUND_COLOUR,
    BOXES,
    CORRECTIONS,
    OBJECT_COLOUR,
    STROKES,
    PromptKind,
)
from .axes import Role
from .canvases import LARGEST_DENSE, blank
from .geometry import placement
from .source import Source

TAG = "graphseg"  # The key in a layer's metadata that says what the plugin made it for.
SWC = "graphseg_swc"  # The key under which napari's writer finds the trees that a layer shows.
PREVIEW_COLOUR = CORRECTIONS.colour
FURTHER_COLOURS = ("#ff7a1a", "#3ddc84", "#4da3ff", "#e066ff", "#ff5252", "#26e0d0", "#b5e61d")  # Of several previews.
PREVIEW_ALPHA = "66"
OUTLINE = 255  # The preview layer's label for the outline of the selected objects.
RING = 101  # The label that rings a place in the uncertainty layer, whose other labels are percent.
CENTRELINE_COLOUR = "#39ff88"
CLICK_PIXELS = (10, 14)  # The least and the greatest size of a click on the screen.
THUMBNAIL_VECTORS = 128  # napari draws up to 1,024 in a Python loop, twice at each change, and has no public setting.
SIDE_IN_LINE_WIDTHS = 400
SIDE_IN_BRUSH_WIDTHS = 80


class Use(StrEnum):
    """What a layer is for, if not for one kind of prompt. The values name the layers that the plugin makes."""

    IGNORED = "ignored"
    CHANNEL = "channel"
    PRIOR = "mask to refine"
    OBJECTS = "objects"
    CENTRELINES = "centrelines"
    PREVIEW = CORRECTIONS.name
    STROKES = STROKES.name
    BOXES = BOXES.name
    CLICKS = "clicks"
    UNCERTAINTY = "uncertainty"
    PROPOSALS = "proposals"
    TRACKS = "tracks"


# These last only while their image is worked on.
TRANSIENT = (Use.PREVIEW, Use.STROKES, Use.BOXES, Use.CLICKS, Use.UNCERTAINTY, Use.PROPOSALS)


def layer_for(kind: PromptKind) -> Use:
    """Which of the plugin's layers holds prompts of this kind."""
    return Use.CLICKS if kind.layer == "points" else Use.BOXES if kind.layer == "shapes" else Use(kind.name)


def made_for(layer: Layer) -> Use | None:
    """What the plugin made `layer` for. A copy has the tag but another id, and is the annotator's."""
    use, layer_id = layer.metadata.get(TAG, (None, None))
    return Use(use) if layer_id == layer.unique_id else None


def is_own(layer: Layer) -> bool:
    return made_for(layer) is not None


def is_huge(source: Source) -> bool:
    """Whether labels of one frame are too large for the 3D view, which loads them whole."""
    return math.prod(source.spatial_shape) > LARGEST_DENSE


def build_layer(use: Use, source: Source) -> Layer:
    """An empty layer that lies over the image."""
    layer = _build(use, source)
    layer.metadata[TAG] = use.value, layer.unique_id
    return layer


def add_layer(layer: Layer, viewer: ViewerModel) -> Layer:
    """Leaves the selection and the sliders as they are."""
    selection, point = list(viewer.layers.selection), viewer.dims.point
    top = max((index for index, other in enumerate(viewer.layers) if isinstance(other, Image)), default=0)
    previews = [index for index, other in enumerate(viewer.layers) if index > top and made_for(other) in TRANSIENT]
    viewer.layers.insert(previews[0] if previews and made_for(layer) is Use.OBJECTS else len(viewer.layers), layer)
    viewer.layers.selection = selection
    viewer.dims.point = point
    return layer


def remove_layers(viewer: ViewerModel, layers: Iterable[Layer]) -> None:
    """Those that are still there. napari searches all memory for garbage after each removal, or once for a batch."""
    if present := [layer for layer in dict.fromkeys(layers) if layer in viewer.layers]:
        with viewer.layers.batched_update():
            for layer in present:
                viewer.layers.remove(layer)


@contextmanager
def one_removal(viewer: ViewerModel) -> Iterator[None]:
    """Makes one batch of all the calls of `remove_layers` inside it."""
    end_batch = viewer.layers.events.end_batch
    try:
        with (postponed := end_batch.blocker()):
            yield
    finally:
        if postponed.count:
            end_batch()


def follow(layer: Layer, source: Source) -> None:
    """Lay `layer` over the image again, after that has moved."""
    for name, value in _placement(isinstance(layer, Labels | Image), source).items():
        present = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if not (present == value if isinstance(value, tuple) else np.array_equal(present, value)):
            setattr(layer, name, value)


def no_vectors(ndim: int) -> Array:
    """napari fails to draw an empty 2D Vectors layer in the 3D view, so that holds one vector of no length."""
    return np.zeros((int(ndim == 2), 2, ndim))


def _placement(is_labels: bool, source: Source) -> dict[str, Any]:
    return placement(source.image, source.coarseness if is_labels else np.ones(source.image.ndim))


def _colours(use: Use) -> list[str]:
    """Of the labels 1 to 255."""
    if use is Use.STROKES:
        return [OBJECT_COLOUR, *[BACKGROUND_COLOUR] * 254]
    if use is Use.UNCERTAINTY:
        return [f"#ff2020{percent * 255 // 100:02x}" if percent < RING else "#ffffff" for percent in range(1, 256)]
    if use is Use.PROPOSALS:
        return list(islice(cycle(FURTHER_COLOURS), OUTLINE))
    previews = islice(cycle((PREVIEW_COLOUR, *FURTHER_COLOURS)), OUTLINE - 1)
    return [*(f"{colour}{PREVIEW_ALPHA}" for colour in previews), "#ffffff"]


def _build(use: Use, source: Source) -> Layer:
    is_labels = use in (Use.OBJECTS, Use.PREVIEW, Use.STROKES, Use.UNCERTAINTY, Use.PROPOSALS)
    common = {"name": use.value, **_placement(is_labels, source)}
    side = max(source.shape[axis] for axis in source.axes(Role.SPACE))
    if use is Use.OBJECTS:
        is_dense = math.prod(source.shape) <= LARGEST_DENSE
        common["name"] = f"{source.image.name} objects"
        return Labels(blank(source.shape, np.uint16 if is_dense else np.uint32), opacity=0.5, **common)
    if is_labels:
        # A direct colormap would have napari compile for seconds on the window's thread.
        colours = CyclicLabelColormap(colors=["transparent", *_colours(use)])
        opacity = 0.8 if use in (Use.STROKES, Use.UNCERTAINTY) else 1
        layer = Labels(blank(source.shape, np.uint8), colormap=colours, opacity=opacity, **common)
        layer.brush_size = max(2, side // SIDE_IN_BRUSH_WIDTHS)
        layer.contour = int(use is Use.PROPOSALS and len(source.spatial_shape) == 3)  # In 2D it is given outlines.
        layer.editable = use in (Use.PREVIEW, Use.STROKES)
        return layer
    ndim = source.image.ndim
    width = side * source.coarseness[-1] / SIDE_IN_LINE_WIDTHS
    if use is Use.CENTRELINES:
        common |= {"name": f"{source.image.name} centrelines", "blending": "translucent_no_depth", "opacity": 1}
        width = float(np.clip(width, 0.4, 1.5))
        layer = Vectors(no_vectors(ndim), ndim=ndim, vector_style="line", edge_width=width, **common)
        layer._max_vectors_thumbnail = THUMBNAIL_VECTORS
        return layer
    if use is Use.BOXES:
        layer = Shapes(ndim=ndim, opacity=0.9, **common)
        layer.current_edge_color, layer.current_face_color = BOXES.colour, "transparent"
        layer.current_edge_width = width
        return layer
    return Points(
        ndim=ndim,
        face_color=OBJECT_COLOUR,
        border_width=0,
        size=1,
        canvas_size_limits=CLICK_PIXELS,
        blending="translucent_no_depth",
        **common,
    )
