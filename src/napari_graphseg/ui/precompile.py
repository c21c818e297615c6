"""Tiny jobs that need the same compiled code as real ones. A cut is compiled for each kind of graph."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

import napari_graphseg as gs

from ..flow.layout import Hubs
from ..grid import Array, neighbour_offsets
from ..prompts import Prompt

TIGHTEN_SECONDS, TIGHTEN_CALLS = 0.01, 24  # A call that has to compile takes only one step.


def draw() -> None:
    """napari's own code for Shapes layers."""
    from napari.layers import Shapes  # The other jobs' processes do without napari.
    from napari.settings import get_settings

    get_settings()  # Until they are read, napari does not use bermuda.
    layer = Shapes()  # An empty one compiles all that bermuda leaves to numba. The shapes are for other backends.
    square = [(0, 0), (0, 9), (9, 9), (9, 0)]
    layer.add([np.array(square), np.array([*square, (5, 5)])], shape_type=["rectangle", "polygon"])


def segment(ndim: int, method: str, *extras: str) -> None:
    """`extras` are among "connect", "star", "reading", "template" and "tighten"."""
    prompts: dict[str, Prompt] = {
        "connect": gs.Connect((1,) * ndim),
        "star": gs.Star([(10,) * ndim], True),
        "reading": gs.Reading(1),
        "template": gs.Template(_cube(ndim) != 0),
    }
    segmenter = gs.Segmenter(_cube(ndim), method=method)
    given = [gs.Box((4,) * ndim, (16,) * ndim), *(prompts[extra] for extra in extras if extra != "tighten")]
    if "connect" in extras:
        given.append(gs.Connect((18,) * ndim, width=2))  # A wide one has kernels of its own.
    with suppress(gs.InputError):  # Some do not go together, which the real solve will say.
        segmenter.solve(given).readout()  # The estimate runs the network, whatever the method.
        result = segmenter.solve(given)  # A second solve reuses the flow, as a correction does.
        for _ in range(TIGHTEN_CALLS if "tighten" in extras else 0):
            result = result.tighten(TIGHTEN_SECONDS)
    _cut_hard_graph(ndim, has_hubs=method in ("onecut", "joint"), is_wide=method == "joint")


def trace(ndim: int, *extras: str) -> None:
    """`extras` are among "arbor" and "tighten"."""
    across_gaps = gs.trace(_cube(ndim), [(1,) * ndim, (18,) * ndim])
    gs.trace(_cube(ndim), [(8,) * ndim, (12,) * ndim]).alternative()
    line, root, tip = np.zeros((20,) * ndim), (*(10,) * (ndim - 1), 3), (*(10,) * (ndim - 1), 16)
    line[root[:-1]] = 1
    gs.trace_tree(line, root, [tip])
    if "tighten" in extras:
        across_gaps.tighten(TIGHTEN_SECONDS)
    if "arbor" in extras:
        with suppress(gs.InputError):  # No filament may lead on from there.
            gs.trace_tree(line, root)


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

    sample = TrainingSample(np.ones((FEATURES, *GRID[ndim]), np.float32), np.ones_like)
    fine_tune(trained(ndim).arrays, lambda *_: sample, 1, 2, 1e-4, gs.Monitor())


def track(ndim: int) -> None:
    cube = _cube(ndim)
    gs.track([cube] * 3, cube.astype(int))  # From several cells it would learn, for seconds.
    learn(ndim)


def cosegment(ndim: int, method: str) -> None:
    if method in ("auto", "objects"):
        segment(ndim, "auto", "reading")  # These choose among proposals, of which a box needs far fewer.
        return
    with suppress(gs.InputError):
        gs.cosegment([_cube(ndim)] * 2, method=method)


def the_rest(ndim: int) -> None:
    """What may follow a first box or click, the likeliest first."""
    for own in (ndim, 2 if ndim == 3 else 3):
        segment(own, "auto", "reading")
        find_all(own)
        learn(own)
        trace(own)
        trace(own, "arbor", "tighten")
        proofread(own)
        track(own)


# About how many functions numba compiles for a job from an empty cache, so that the share that is done can be shown.
FUNCTIONS_COMPILED: dict[Callable[..., None], int] = {draw: 46, segment: 58, trace: 86}


def _cut_hard_graph(ndim: int, has_hubs: bool = False, is_wide: bool = False) -> None:
    """Where the edges outweigh the unary, a cut needs further kernels. So it does if its numbers need 64 bits."""
    shape, reach = ((64, 64), 2) if ndim == 2 else ((16, 16, 16), 1)
    scale = np.int64(2**32) if is_wide else np.int32(1)
    unary = scale * np.random.default_rng(0).integers(-99, 100, shape, np.int32)
    weights = dict.fromkeys(neighbour_offsets(ndim, reach), np.full(shape, 500 * scale))
    voxels, links = np.arange(unary.size), np.full(unary.size, 20 * scale)
    hubs = Hubs(np.zeros(8, int), voxels % 8, voxels, links, links)
    graph = gs.GridGraph(unary, weights, hubs=hubs if has_hubs else None)
    graph.solve()
    graph.lower_bound()


def _cube(ndim: int) -> Array:
    return np.pad(np.ones((8,) * ndim), 6)
