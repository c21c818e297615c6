"""`learn`: examples → objects → a part for each task and shape of image."""

from collections.abc import Iterable
from typing import Any

from ..monitor import Monitor
from .examples import Example, ExampleObject, sample_objects
from .kinds import learn_kind
from .masks import MASKS
from .model import Model
from .task import TuningTask
from .traces import TRACES, given_centreline, is_thin

TASKS: dict[str, TuningTask[Any]] = {"masks": MASKS, "traces": TRACES}


def learn(examples: Iterable[Example], *, monitor: Monitor | None = None) -> Model:
    """Fine-tune the shipped networks on objects of one kind, in a few seconds however many there are.

    The same examples give the same model. Images with other numbers of dimensions or channels are learned apart.

    Args:
        examples: images with some of their objects labelled.
        monitor: hears of the progress, and can cancel.

    Returns:
        A model for `model=`. It is used only if it did better on examples held out, and on images like them.

    Example:
        >>> model = gs.learn([gs.Example(image, labels)])
        >>> gs.segment(next_image, [gs.Box((10, 10), (60, 70))], model=model)
    """
    monitor = monitor or Monitor()
    monitor.report("Reading the examples")
    groups: dict[tuple[str, int, int], list[ExampleObject]] = {}
    for specimen in sample_objects(examples):
        volume = specimen.example.volume
        for task in _tasks_of(specimen):
            groups.setdefault((task, volume.ndim, volume.channels), []).append(specimen)
    total = sum(map(len, groups.values()))
    parts = []
    for (task, _, _), own in groups.items():
        parts.append(TASKS[task].learn(own, len(own) / total, monitor))
        if task == "masks":
            parts.append(learn_kind(own, len(own) / total, monitor))
    return Model(tuple(parts))


def _tasks_of(specimen: ExampleObject) -> list[str]:
    if len(given_centreline(specimen)):
        return ["traces"]
    return ["masks", "traces"] if is_thin(specimen) else ["masks"]
