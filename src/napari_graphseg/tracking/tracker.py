"""Tracking cells through time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..series.propagation import follow
from .lineage import Link, TrackedFrame, Tracks


def track(frames: Any, labels: Any, spacing: Any = None, channel_axis: int | None = None, **options: Any) -> Tracks:
    """All of `track_frames` at once."""
    steps = sorted(track_frames(frames, labels, spacing, channel_axis, **options), key=lambda step: step.frame)
    links = [link for step in steps for link in step.links]
    return Tracks(np.stack([step.labels for step in steps]), {}, links, np.array([step.gap for step in steps]))


def track_frames(
    frames: Any, labels: Any, spacing: Any = None, channel_axis: int | None = None, **options: Any
) -> Iterator[TrackedFrame]:
    """Each finished frame. It knows no divisions yet."""
    for frame, given in (labels if isinstance(labels, dict) else {0: labels}).items():
        yield TrackedFrame(frame, np.asarray(given), [], 0, 0)
    for step in follow(frames, labels, spacing, channel_axis, monitor=options.get("monitor")):
        cells = np.unique(step.labels[step.labels > 0]).tolist()
        links = [Link("move", cell, step.frame, cell, step.frame - 1, 1 - step.doubt) for cell in cells]
        yield TrackedFrame(step.frame, step.labels, links, 0, 0)
