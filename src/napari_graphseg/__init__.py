"""Graph-cut annotation of images and volumes, with a proven optimality gap."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import Cancelled, InputError
from .monitor import Monitor, Progress
from .prompts import Box, Connect, Edit, KnownSlice, Occupied, Outline, Prior, Reading, Seeds, Star, Template
from .result import Result
from .settings import Settings

if TYPE_CHECKING:
    from .flow.graph import GridGraph
    from .instances.proofreading import proofread
    from .io.labels.label_image import write_labels
    from .io.project import Project
    from .io.reading import read_image
    from .learning import Example, Model, learn, load_model
    from .learning.kinds import segment_all
    from .segmenter import Segmenter, propose, segment
    from .series.cosegmentation import cosegment
    from .series.objects import Scorer, train_scorer
    from .series.propagation import follow, propagate
    from .tracing.tracer import Trace, trace
    from .tracing.tree_result import TreeTrace
    from .tracing.tree_tracer import trace_tree
    from .tracking.lineage import Corrections, Tracks
    from .tracking.tracker import track, track_frames

__all__ = [
    "Box",
    "Cancelled",
    "Connect",
    "Corrections",
    "Edit",
    "Example",
    "GridGraph",
    "InputError",
    "KnownSlice",
    "Model",
    "Monitor",
    "Occupied",
    "Outline",
    "Prior",
    "Progress",
    "Project",
    "Reading",
    "Result",
    "Scorer",
    "Seeds",
    "Segmenter",
    "Settings",
    "Star",
    "Template",
    "Trace",
    "Tracks",
    "TreeTrace",
    "cosegment",
    "follow",
    "learn",
    "load_model",
    "proofread",
    "propagate",
    "propose",
    "read_image",
    "segment",
    "segment_all",
    "trace",
    "trace_tree",
    "track",
    "track_frames",
    "train_scorer",
    "write_labels",
]

# These load numba, which takes longer than the rest of the import together.
_LAZY = {
    "GridGraph": ".flow.graph",
    "proofread": ".instances.proofreading",
    "read_image": ".io.reading",
    "write_labels": ".io.labels.label_image",
    "Project": ".io.project",
    "Example": ".learning",
    "Model": ".learning",
    "learn": ".learning",
    "load_model": ".learning",
    "segment_all": ".learning.kinds",
    "Segmenter": ".segmenter",
    "segment": ".segmenter",
    "propose": ".segmenter",
    "Scorer": ".series.objects",
    "train_scorer": ".series.objects",
    "cosegment": ".series.cosegmentation",
    "follow": ".series.propagation",
    "propagate": ".series.propagation",
    "Trace": ".tracing.tracer",
    "trace": ".tracing.tracer",
    "TreeTrace": ".tracing.tree_result",
    "trace_tree": ".tracing.tree_tracer",
    "Corrections": ".tracking.lineage",
    "Tracks": ".tracking.lineage",
    "track": ".tracking.tracker",
    "track_frames": ".tracking.tracker",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
