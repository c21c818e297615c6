"""How long do a project's commands take on large work? Prints CPU time, with the file kept as the viewer keeps it.

python benchmarks/large_commands.py [liver] [proposals] [tracks]
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from napari_graphseg.grid import whole_region
from napari_graphseg.io.image import Image
from napari_graphseg.io.project import Candidate, Certificate, Cut, FrameIndex, Mask, Project
from napari_graphseg.io.project.records.excerpts import detach, watch
from napari_graphseg.io.project.records.proposals import Proposals
from napari_graphseg.io.project.staging import Staged
from napari_graphseg.io.project.tracking.cells import CellTracker
from napari_graphseg.io.project.tracking.series import Series
from napari_graphseg.io.project.tracking.shapes import FrameLabels, FrameUpdate, TrackingLog
from napari_graphseg.prompts import Box, Occupied
from napari_graphseg.tracking.lineage import TrackedFrame

CERTIFICATE = Certificate(1.0, 1.0, 0.0, "the box", "optimal", "0", 0.9)


def timed(name: str, work: Callable[[], Any]) -> Any:
    start = time.process_time()
    result = work()
    print(f"{name:44}{1000 * (time.process_time() - start):8.1f} ms")
    return result


def timed_in_parts(name: str, begin: Callable[[], Iterable[object]]) -> None:
    times = [time.process_time()]
    times += [time.process_time() for _ in begin()]
    spans = 1000 * np.diff([*times, time.process_time()])
    print(f"{name:44}{spans.max():8.1f} ms in the longest of {len(spans)} parts, and {spans.sum():.0f} ms in all")


def staged(project: Project, name: str, command: Callable[[Project], Any]) -> None:
    stage = timed(f"{name}, staged: begin", lambda: Staged(project, name, command))
    stage.run()  # The viewer does this on another thread.
    timed_in_parts(f"{name}, staged: apply", stage.apply)


def undo_and_redo(project: Project) -> None:
    timed("  undo", project.undo)
    timed("  redo", project.redo)
    timed_in_parts("  undo in parts", project.undo_in_parts)
    timed_in_parts("  redo in parts", project.redo_in_parts)


def reopen(path: Path) -> None:
    with timed(f"open {path.stat().st_size / 1e6:.0f} MB", lambda: Project(path, autosave=True)) as project:
        timed("  names, classes, trees", lambda: (project.names(), project.class_values(), project.trees()))
        timed("  what tracking recorded", lambda: TrackingLog(project))
        timed("  every block of labels", lambda: sum(1 for _ in project.chunks()))


def discs(count: int, pitch: int, shift: int = 0) -> Any:
    """A square of `count` by `count` discs, numbered from 1."""
    y, x = np.indices((count * pitch,) * 2)
    is_inside = np.hypot(y % pitch - pitch / 2, x % pitch - pitch / 2 - shift) < pitch / 3
    return ((y // pitch * count + x // pitch + 1) * is_inside).astype(np.uint16)


def liver(path: Path) -> None:
    """Five million voxels of 512 x 512 x 300, solved beside a kidney."""
    image = np.broadcast_to(np.random.default_rng(0).integers(999, size=(512, 512), dtype=np.int16), (300, 512, 512))
    region, (z, y, x) = np.s_[50:230, 100:350, 90:330], np.ogrid[-90:90, -125:125, -120:120]
    inside = (z / 86) ** 2 + (y / 120) ** 2 + (x / 116) ** 2 < 1
    with Project.create(path, image, autosave=True) as project:
        project.add([], Mask.of_crop(np.s_[50:110, 100:160, 90:150], np.ones((60, 60, 60))))
        (others,) = watch([Occupied(project.labels())])
        others.labels[region]  # As the solver reads them.
        others = timed("excerpt of the other objects", lambda: detach(others))
        mask = timed(f"mask of {inside.sum():,} voxels", lambda: Mask.of_crop(region, inside))
        prompts = others, Box((50, 100, 90), (230, 350, 330))
        candidates = [Candidate((Cut(project.image.scene, prompts, {"method": "auto"}, 1, mask, CERTIFICATE),))]
        timed("accept", lambda: project.accept(candidates))
        undo_and_redo(project)
        project.undo()
        project.attach(project.case.image)  # Which forgets its fingerprints.
        candidates = project.prepared(candidates)  # The viewer does this on another thread.
        timed("accept what was prepared", lambda: project.accept(candidates))
        timed("record", lambda: project.record(2))
        timed("account", lambda: project.account(project.record(2), ()))
        timed("mark as reviewed", lambda: project.mark_reviewed(2))
        timed("merge into the kidney", lambda: project.merge([1, 2]))
        timed("delete", lambda: project.delete(1))
        project.undo()
    reopen(path)


def proposals(path: Path) -> None:
    """2,025 cells on 2,025 x 2,025 pixels."""
    labels = discs(45, 45)
    with Project.create(path, labels, autosave=True) as project:
        dice = np.linspace(1, 0.5, labels.max() + 1)
        found = Proposals((), (0, 0), labels, dice, CERTIFICATE, project.image.scene)
        timed(f"keep {found.count:,} proposals", lambda: project.set_proposals(found))
        ids = timed("accept them", project.accept_proposals)
        undo_and_redo(project)
        project.undo()
        staged(project, "accept them", Project.accept_proposals)
        timed("merge 2", lambda: project.merge(ids[:2]))
        timed("delete 1", lambda: project.delete(ids[5]))
        timed("merge 200", lambda: project.merge(ids[100:300]))
        timed("delete all", lambda: project.delete(ids))
        project.undo()
        staged(project, "delete all", lambda copy: copy.delete(ids))
        project.undo()
    reopen(path)


def tracks(path: Path) -> None:
    """100 cells through 100 frames of 510 x 510."""
    frames = [discs(10, 51, shift) for shift in range(-4, 5)]
    with Project.create(path, Image(np.broadcast_to(frames[0], (100, 510, 510)), "TYX"), autosave=True) as project:
        project.paint((0,), whole_region(frames[0].shape), frames[0])
        tracker = CellTracker(project, Series.of_frames((100,), (0,)), "forwards", 0, only_given=False)
        tracker.begin()
        tracker._first_id = project.next_id
        empty = FrameLabels(np.zeros_like(frames[0]), {})
        steps = (TrackedFrame(time, frames[time % 9], [], 0.0, 0.0) for time in range(1, 100))
        updates = (FrameUpdate(FrameIndex((step.frame,)), empty, empty, 0, step) for step in steps)
        timed_in_parts("write each tracked frame", lambda: map(tracker.write, updates))
        undo_and_redo(project)
        timed("lineage", project.lineage)
        timed("swap 2 tracks", lambda: project.swap_tracks(5, 6, 50))
        timed("merge 2 tracks", lambda: project.merge([1, 2]))
        timed("delete 1 track", lambda: project.delete(3))
        timed("delete 20 tracks", lambda: project.delete(range(20, 40)))
    reopen(path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for job in (liver, proposals, tracks):
            if job.__name__ in sys.argv[1:] or not sys.argv[1:]:
                job(Path(folder) / f"{job.__name__}.graphseg")
