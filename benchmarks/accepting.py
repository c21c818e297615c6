"""Does accepting an object cost more as a project fills? Prints CPU time and SQLite's steps for each acceptance.

python benchmarks/accepting.py [OBJECTS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from napari_graphseg.io.project import Candidate, Certificate, Cut, Mark, Mask, Project
from napari_graphseg.prompts import Box

PITCH, SIDE = 24, 16  # pixels
SAMPLE = 100  # acceptances


def cpu_ms(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return 1000 * (time.process_time() - start)


def accept(project: Project, count: int) -> None:
    """Squares on a grid, each with a prompt and a certificate as a solver would leave them."""
    for _ in range(count):
        y, x = (PITCH * index for index in divmod(project.next_id - 1, project.image.shape[1] // PITCH))
        mask = Mask.of_crop(np.s_[y : y + SIDE, x : x + SIDE], np.ones((SIDE, SIDE)))
        prompts, certificate = (Box((y, x), (y + SIDE, x + SIDE)),), Certificate(0, 0, 0, "", "", "")
        cut = Cut(project.image.scene, prompts, {"method": "graphcut"}, 1, mask, certificate)
        project.accept([Candidate((cut,))], label_class="cell")


def sqlite_steps(project: Project) -> float:
    steps: list[None] = []
    connections = [own for own in (project._database.connection, project._database._file) if own is not None]
    for connection in connections:
        connection.set_progress_handler(lambda: steps.append(None), 1)
    accept(project, SAMPLE)
    for connection in connections:
        connection.set_progress_handler(None, 0)
    return len(steps) / SAMPLE


def measure(path: Path, objects: int, autosave: bool) -> None:
    side = PITCH * (int((objects + 2 * SAMPLE) ** 0.5) + 1)
    image = np.random.default_rng(0).integers(255, size=(side, side), dtype=np.uint8)
    with Project.create(path, image, autosave=autosave) as project:
        project.add_class("cell")
        for size in (objects // 20, objects // 4, objects):
            with project.transaction():
                accept(project, size - project.next_id + 1)
            cpu = cpu_ms(lambda: accept(project, SAMPLE)) / SAMPLE
            print(
                f"autosave={autosave!s:5} {size:7,} objects: {cpu:5.1f} ms and {sqlite_steps(project):5.0f} steps each"
            )
        if autosave:
            marks = [Mark("object clicks", "click", (), np.array([[index, 0]])) for index in range(2000)]
            for name, work in {
                "names": project.names,
                "set 1,999 marks": lambda: project.set_marks("segment", marks[:-1]),
                "add the 2,000th": lambda: project.set_marks("segment", marks),
                "read the marks": lambda: project.marks("segment"),
                "table": project.table,
            }.items():
                print(f"{name}: {cpu_ms(work):,.0f} ms", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for autosave in (False, True):
            measure(Path(folder) / f"{autosave}.graphseg", int(sys.argv[1]) if sys.argv[1:] else 20_000, autosave)
