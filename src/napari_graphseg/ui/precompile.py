"""Tiny jobs that need the same compiled code as real ones. A cut is compiled for each kind of graph."""

from contextlib import suppress

import numpy as np

import napari_graphseg as gs

from ..grid import Array
from ..prompts import Prompt

TIGHTEN_SECONDS = 0.01


def draw() -> None:
    from napari.layers import Shapes  # The other jobs' processes do without napari.

    square = np.array([(0, 0), (0, 9), (9, 9), (9, 0)], float)
    dented = np.array([*square, (5, 5)])
    for flat in (square, dented), tuple(np.pad(shape, ((0, 0), (1, 0))) for shape in (square, dented)):
        layer = Shapes(ndim=flat[0].shape[1])
        layer.add([flat[0], flat[0], flat[1], flat[1]], shape_type=["rectangle", "ellipse", "polygon", "path"])
        layer.selected_data = {0}
        layer.interaction_box(0)
        layer.get_value(flat[0][0])


def segment(ndim: int, method: str, *extras: str) -> None:
    """`extras` are among "connect", "star", "reading" and "template"."""
    prompts: dict[str, Prompt] = {
        "connect": gs.Connect((1,) * ndim),
        "star": gs.Star([(10,) * ndim], True),
        "reading": gs.Reading(1),
        "template": gs.Template(_cube(ndim) != 0),
    }
    segmenter = gs.Segmenter(_cube(ndim), method=method)
    given = [gs.Box((4,) * ndim, (16,) * ndim), *(prompts[extra] for extra in extras)]
    with suppress(gs.InputError):  # Some do not go together, which the real solve will say.
        segmenter.solve(given).readout()  # The estimate runs the network, whatever the method.
        segmenter.solve(given).tighten(TIGHTEN_SECONDS)  # A second solve reuses the flow, as a correction does.


def trace(ndim: int) -> None:
    gs.trace(_cube(ndim), [(1,) * ndim, (18,) * ndim]).tighten(TIGHTEN_SECONDS)
    gs.trace(_cube(ndim), [(8,) * ndim, (12,) * ndim]).alternative()
    gs.trace_tree(_cube(ndim), (10,) * ndim, [(18,) * ndim])
    with suppress(gs.InputError):  # No filament may lead on from there.
        gs.trace_tree(_cube(ndim), (10,) * ndim)


def proofread(ndim: int) -> None:
    cube = _cube(ndim)
    cubes = np.concatenate([number * cube for number in range(1, 9)]).astype(int)
    gs.proofread(cubes > 0, cubes)
    gs.proofread(cube, cube > 0)  # One object alone is judged by the other network.


def find_all(ndim: int) -> None:
    gs.segment_all(_cube(ndim))
    segment(ndim, "auto")  # Whether a model suits an image is told as for a box.


def learn(ndim: int) -> None:
    """One step of tuning, as real examples would take seconds."""
    from ..learned.features import FEATURES, GRID
    from ..learned.network import trained
    from ..learned.tuning import TrainingSample, fine_tune

    lesson = TrainingSample(np.ones((FEATURES, *GRID[ndim]), np.float32), np.ones_like)
    fine_tune(trained(ndim).arrays, lambda *_: lesson, 1, 2, 1e-4, gs.Monitor())


def track(ndim: int) -> None:
    cubes = np.concatenate([number * _cube(ndim) for number in (1, 2, 3)]).astype(int)
    gs.track([cubes > 0] * 3, cubes)
    learn(ndim)


def cosegment(ndim: int, method: str) -> None:
    if method in ("auto", "objects"):
        segment(ndim, "auto", "reading")  # These choose among proposals, of which a box needs far fewer.
        return
    with suppress(gs.InputError):
        gs.cosegment([_cube(ndim)] * 2, method=method)


def _cube(ndim: int) -> Array:
    return np.pad(np.ones((8,) * ndim), 6)
