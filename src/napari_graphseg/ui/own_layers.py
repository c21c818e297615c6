"""The layers that the plugin makes over an image."""

import math
from enum import StrEnum
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points, Shapes
from napari.utils import CyclicLabelColormap

from .axes import Role
from .canvases import LARGEST_DENSE, blank
from .geometry import placement
from .source import Source

TAG = "graphseg"  # The key in a layer's metadata that says what the plugin made it for.
OBJECT_COLOUR, BACKGROUND_COLOUR, PREVIEW_COLOUR, BOX_COLOUR = "#00e5ff", "#ff4f9a", "#ffd400", "#ffffff"
CLICK_PIXELS = (10, 14)  # The least and the greatest size of a click on the screen.
SIDE_IN_LINE_WIDTHS = 400
SIDE_IN_BRUSH_WIDTHS = 80


class Use(StrEnum):
    """What a layer is for. The values name the layers that the plugin makes."""

    IGNORED = "ignored"
    CHANNEL = "channel"
    OBJECTS = "objects"
    PREVIEW = "preview"
    STROKES = "strokes"
    BOXES = "boxes"
    OBJECT_CLICKS = "object clicks"
    BACKGROUND_CLICKS = "background clicks"


def made_for(layer: Layer) -> Use | None:
    """What the plugin made `layer` for. A copy has the tag but another id, and is the annotator's."""
    use, layer_id = layer.metadata.get(TAG, (None, None))
    return Use(use) if layer_id == layer.unique_id else None


def is_own(layer: Layer) -> bool:
    return made_for(layer) is not None


def is_huge(source: Source) -> bool:
    """Whether labels of one frame are too large for the 3D view, which loads them whole."""
    return math.prod(source.spatial_shape) > LARGEST_DENSE


def make_layer(use: Use, source: Source, viewer: ViewerModel) -> Layer:
    """Add an empty layer over the image, leaving the selection and the sliders as they are."""
    layer = _build(use, source)
    layer.metadata[TAG] = use.value, layer.unique_id
    selection, point = list(viewer.layers.selection), viewer.dims.point
    previews = [index for index, other in enumerate(viewer.layers) if made_for(other) is Use.PREVIEW]
    viewer.layers.insert(previews[0] if previews and use is Use.OBJECTS else len(viewer.layers), layer)
    viewer.layers.selection = selection
    viewer.dims.point = point
    return layer


def follow(layer: Layer, source: Source) -> None:
    """Lay `layer` over the image again, after that has moved."""
    for name, value in _placement(isinstance(layer, Labels), source).items():
        present = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if not (present == value if isinstance(value, tuple) else np.array_equal(present, value)):
            setattr(layer, name, value)


def _placement(is_labels: bool, source: Source) -> dict[str, Any]:
    return placement(source.image, source.coarseness if is_labels else np.ones(source.image.ndim))


def _build(use: Use, source: Source) -> Layer:
    is_labels = use in (Use.OBJECTS, Use.PREVIEW, Use.STROKES)
    common = {"name": use.value, **_placement(is_labels, source)}
    side = max(source.shape[axis] for axis in source.axes(Role.SPACE))
    if use is Use.OBJECTS:
        is_dense = math.prod(source.shape) <= LARGEST_DENSE
        common["name"] = f"{source.image.name} objects"
        return Labels(blank(source.shape, np.uint16 if is_dense else np.uint32), opacity=0.5, **common)
    if is_labels:
        first, others = (PREVIEW_COLOUR,) * 2 if use is Use.PREVIEW else (OBJECT_COLOUR, BACKGROUND_COLOUR)
        # A direct colormap would have napari compile for seconds on the window's thread.
        colours = CyclicLabelColormap(colors=["transparent", first, *[others] * 254])
        opacity = 0.4 if use is Use.PREVIEW else 0.8
        layer = Labels(blank(source.shape, np.uint8), colormap=colours, opacity=opacity, **common)
        layer.brush_size = max(2, side // SIDE_IN_BRUSH_WIDTHS)
        return layer
    ndim = source.image.ndim
    if use is Use.BOXES:
        width = side * source.coarseness[-1] / SIDE_IN_LINE_WIDTHS
        layer = Shapes(ndim=ndim, opacity=0.9, **common)
        layer.current_edge_color, layer.current_face_color, layer.current_edge_width = BOX_COLOUR, "transparent", width
        return layer
    colour = OBJECT_COLOUR if use is Use.OBJECT_CLICKS else BACKGROUND_COLOUR
    return Points(
        ndim=ndim,
        face_color=colour,
        border_width=0,
        size=1,
        canvas_size_limits=CLICK_PIXELS,
        blending="translucent_no_depth",
        **common,
    )
