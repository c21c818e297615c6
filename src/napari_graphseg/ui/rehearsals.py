"""Tiny jobs that need the same compiled code as real ones. A cut is compiled for each kind of graph."""

from contextlib import suppress

import numpy as np

import napari_graphseg as gs

from ..grid import Array
from ..prompts import Prompt

TIGHTEN_SECONDS = 0.01


def draw() -> None:
    from napari.layers import Shapes  # The other rehearsals' processes do without napari.

    square = np.array([(0, 0), (0, 9), (9, 9), (9, 0)], float)
    dented = np.array([*square, (5, 5)])
    for flat in (square, dented), tuple(np.pad(shape, ((0, 0), (1, 0))) for shape in (square, dented)):
        layer = Shapes(ndim=flat[0].shape[1])
        layer.add([flat[0], flat[0], flat[1], flat[1]], shape_type=["rectangle", "ellipse", "polygon", "path"])
        layer.selected_data = {0}
        layer.interaction_box(0)
        layer.get_value(flat[0][0])


def segment(ndim: int, method: str, *extras: str) -> None:
    """`extras` are among "connect", "star" and "reading"."""
    prompts: dict[str, Prompt] = {
        "connect": gs.Connect((1,) * ndim),
        "star": gs.Star([(10,) * ndim], True),
        "reading": gs.Reading(1),
    }
    with suppress(gs.InputError):  # Some do not go together, which the real solve will say.
        box = gs.Box((4,) * ndim, (16,) * ndim)
        gs.segment(_cube(ndim), [box, *(prompts[extra] for extra in extras)], method=method).tighten(TIGHTEN_SECONDS)


def trace(ndim: int) -> None:
    gs.trace(_cube(ndim), [(1,) * ndim, (18,) * ndim]).tighten(TIGHTEN_SECONDS)


def cosegment(ndim: int, method: str) -> None:
    with suppress(gs.InputError):
        gs.cosegment([_cube(ndim)] * 2, method=method)


def _cube(ndim: int) -> Array:
    return np.pad(np.ones((8,) * ndim), 6)
