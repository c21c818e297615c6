"""Each kind of prompt that an annotator can draw, described once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ....grid import Array
from ....prompts import Connect, Seeds, Star, Template

SEGMENT, TRACE = "segment", "trace"  # The tasks, each of which has its own prompts.
OBJECT_COLOUR, BACKGROUND_COLOUR = "#00e5ff", "#ff4f9a"


@dataclass(frozen=True)
class Options:
    """What the prompts need besides their places: see `Connect`, `Prior`, `Star` and `Template`."""

    width: float | None = None
    drawn_axis: int | None = None
    geodesic: bool = False
    several: bool = False  # Whether each box or click begins another object.
    shape: tuple[int, Template] | None = None  # With the id of the object that it was taken from.


class Tool(NamedTuple):
    """A way to draw. `mode` is the layer's in napari, and `paint` the label of a brush."""

    title: str
    tooltip: str
    mode: str = "add"
    key: str = ""
    paint: int | None = None


def _seeds(voxels: Array, value: int, _: Options) -> Seeds:
    return Seeds(voxels, min(value, 1))


@dataclass(frozen=True)
class PromptKind:
    """One kind of prompt, such as boxes. Its name is stored as `Mark.use`, and so is part of the file format.

    Attributes:
        layer: the type of layer that it is drawn in.
        value: 1 if its points are object, and 0 if background. Paint tells that by its label.
        prompt: makes the prompt from the voxels that are marked, the value and the options. A shape that encloses
            becomes a box or an outline instead, and the clicks of a trace become its route.
        is_thin: whether it is aimed at a filament.
        begins: whether an object can begin with it.
        with_several: whether it goes with several objects at once.
        extra: the name of the code that it needs compiled, besides the method's.
    """

    name: str
    task: str
    layer: Literal["shapes", "points", "labels"]
    colour: str
    tools: tuple[Tool, ...] = ()
    value: int = 1
    prompt: Callable[[Array, int, Options], Seeds | Connect | Star] = _seeds
    is_thin: bool = False
    begins: bool = True
    with_several: bool = True
    extra: str = ""


BOX = Tool(
    "Box or click",
    "Drag a box around the object. A click outside the preview adds to it, and a click inside takes away. "
    "With no preview, a click on an accepted object selects it.",
    "add_rectangle",
    "Q",
)
LASSO = Tool(
    "Lasso",
    "Draw loosely around the object. With a preview on show, it adds just what it encloses.",
    "add_polygon_lasso",
    "J",
)
ERASING_LASSO = Tool(
    "Erase lasso", "Takes just what it encloses from the preview, on this slice.", "add_polygon_lasso", "Shift+I"
)
OBJECT_CLICK = Tool("Object click", "Every click says object. W switches.", key="W")
BACKGROUND_CLICK = Tool("Background click", "Every click says background.")
OBJECT_BRUSH = Tool("Object brush", "Paint voxels that belong to the object.", "paint", "H", paint=1)
BACKGROUND_BRUSH = Tool("Background brush", "Paint voxels that do not.", "paint", paint=2)
CONNECT = Tool("Connect to object", "Click a point that a thin link must join to the object, as across a break.")
STAR = Tool("Star centre", "Click the middle: the object then holds the whole ray from there to each of its voxels.")
TRACE_CLICK = Tool("Trace", "Click along a filament, or at the end of a branch.", key="N")
MEND = Tool("Mend", "After a wrong turn, click the true path. A right click does the same.")

BOXES = PromptKind("boxes", SEGMENT, "shapes", "#ffffff", (BOX, LASSO))
ADDED_AREAS = PromptKind("added areas", SEGMENT, "shapes", OBJECT_COLOUR, begins=False, with_several=False)
ERASED_AREAS = PromptKind(
    "erased areas", SEGMENT, "shapes", BACKGROUND_COLOUR, (ERASING_LASSO,), value=0, begins=False, with_several=False
)
KNOWN_SLICES = PromptKind("slices marked right", SEGMENT, "shapes", "#4dff88", begins=False, with_several=False)
OBJECT_CLICKS = PromptKind("object clicks", SEGMENT, "points", OBJECT_COLOUR, (OBJECT_CLICK,))
BACKGROUND_CLICKS = PromptKind(
    "background clicks", SEGMENT, "points", BACKGROUND_COLOUR, (BACKGROUND_CLICK,), value=0, begins=False
)
STROKES = PromptKind("strokes", SEGMENT, "labels", OBJECT_COLOUR, (OBJECT_BRUSH, BACKGROUND_BRUSH))
CORRECTIONS = PromptKind("preview", SEGMENT, "labels", "#ffd400")  # Paint on the preview itself.
CONNECT_CLICKS = PromptKind(
    "connect clicks",
    SEGMENT,
    "points",
    "#7cff4f",
    (CONNECT,),
    prompt=lambda voxels, _, options: Connect(voxels[0], width=options.width),
    is_thin=True,
    begins=False,
    with_several=False,
    extra="connect",
)
STAR_CENTRES = PromptKind(
    "star centres",
    SEGMENT,
    "points",
    "#b388ff",
    (STAR,),
    prompt=lambda voxels, _, options: Star(voxels, options.geodesic),
    with_several=False,
    extra="star",
)
TRACE_CLICKS = PromptKind("trace clicks", TRACE, "points", "#ff2fd0", (TRACE_CLICK,), is_thin=True)
MEND_CLICKS = PromptKind("mend clicks", TRACE, "points", "#ff9d00", (MEND,), is_thin=True, begins=False)
ARBOR_CLICKS = PromptKind("whole arbor", TRACE, "points", "#ff7ae0", is_thin=True)
PRUNE_CLICKS = PromptKind("prune clicks", TRACE, "points", "#ff2020", is_thin=True, begins=False)
PRUNE_DOUBTFUL_CLICKS = PromptKind("prune doubtful", TRACE, "points", "#ffa8ea", is_thin=True, begins=False)
TRACE_PATHS = PromptKind("paths to trace", TRACE, "shapes", "#ffffff")

KINDS = {
    kind.name: kind
    for kind in (
        *(BOXES, OBJECT_CLICKS, BACKGROUND_CLICKS, STROKES, CORRECTIONS, CONNECT_CLICKS, STAR_CENTRES),
        *(ADDED_AREAS, ERASED_AREAS, KNOWN_SLICES),
        *(TRACE_CLICKS, MEND_CLICKS, ARBOR_CLICKS, PRUNE_CLICKS, PRUNE_DOUBTFUL_CLICKS, TRACE_PATHS),
    )
}
KIND_OF = {tool: kind for kind in KINDS.values() for tool in kind.tools}
# Where the switch key leads from each tool.
OPPOSITES = {
    OBJECT_CLICK: BACKGROUND_CLICK,
    OBJECT_BRUSH: BACKGROUND_BRUSH,
    BACKGROUND_BRUSH: OBJECT_BRUSH,
    TRACE_CLICK: MEND,
    MEND: TRACE_CLICK,
}
