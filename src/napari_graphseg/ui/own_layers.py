"""The layers that the plugin makes over an image."""

from enum import StrEnum

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer, Points, Shapes
from napari.utils import DirectLabelColormap

from .axes import Role
from .canvases import LARGEST_DENSE, blank
from .geometry import placement
from .source import Source

TAG = "graphseg"  # The key in a layer's metadata that says what the plugin made it for.
OBJECT_COLOUR, BACKGROUND_COLOUR, PREVIEW_COLOUR, BOX_COLOUR = "#00e5ff", "#ff4f9a", "#ffd400", "#ffffff"
CLICK_PIXELS = (9, 14)  # The least and the greatest size of a click on the screen.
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


def is_own(layer: Layer) -> bool:
    return TAG in layer.metadata


def make_layer(use: Use, source: Source, viewer: ViewerModel) -> Layer:
    """Add an empty layer over the image, leaving the selection and the sliders as they are."""
    layer = _build(use, source)
    selection, point = list(viewer.layers.selection), viewer.dims.point
    viewer.layers.append(layer)
    viewer.layers.selection = selection
    viewer.dims.point = point
    return layer


def follow(layer: Layer, source: Source) -> None:
    """Lay `layer` over the image again, after that has moved."""
    for name, value in _placement(isinstance(layer, Labels), source).items():
        setattr(layer, name, value)


def _placement(is_labels: bool, source: Source) -> dict[str, object]:
    return placement(source.image, source.coarseness if is_labels else np.ones(source.image.ndim))


def _build(use: Use, source: Source) -> Layer:
    is_labels = use in (Use.OBJECTS, Use.PREVIEW, Use.STROKES)
    common = {"name": use.value, "metadata": {TAG: use.value}, **_placement(is_labels, source)}
    side = max(source.shape[axis] for axis in source.axes(Role.SPACE))
    if use is Use.OBJECTS:
        is_dense = np.prod(source.shape, dtype=float) <= LARGEST_DENSE
        common["name"] = f"{source.image.name} objects"
        return Labels(blank(source.shape, np.uint16 if is_dense else np.uint32), opacity=0.5, **common)
    if is_labels:
        first, others = (PREVIEW_COLOUR,) * 2 if use is Use.PREVIEW else (OBJECT_COLOUR, BACKGROUND_COLOUR)
        colours = DirectLabelColormap(color_dict={0: "transparent", 1: first, 2: others, None: others})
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
        border_color="black",
        size=1,
        canvas_size_limits=CLICK_PIXELS,
        blending="translucent_no_depth",
        **common,
    )
