"""Minimum cuts beside PyMaxflow, on the same integer graphs, from arrays in to mask out.

The graphs are those that the methods build: a plain grid for "graphcut", and a grid with hubs for "onecut" and for
superpixel consistency. The best of three runs counts, which leaves out compilation.
"""

import functools
import runpy
import timeit
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import ndimage as ndi
from skimage import data

import napari_graphseg as gs
from napari_graphseg.solvers import cut

pymaxflow_cut = runpy.run_path(Path(__file__).parents[1] / "tests/oracles.py")["pymaxflow_cut"]


def blobs(size):
    random = np.random.default_rng(0)
    field = ndi.gaussian_filter(random.normal(size=(size,) * 3), size / 16)
    return (field > field.std()) + random.normal(0, 0.4, field.shape)


SCENES = {
    "astronaut": (data.astronaut(), -1, gs.Box((10, 10), (500, 370))),
    "coffee": (data.coffee(), -1, gs.Box((10, 70), (395, 490))),
    "cat": (data.cat(), -1, gs.Box((20, 40), (290, 400))),
    "generated volume": (blobs(48), None, gs.Box((4, 4, 4), (44, 44, 44))),
}
ENERGIES = {
    "grid": {"method": "graphcut"},
    "colour hubs": {"method": "onecut"},
    "superpixel hubs": {"method": "graphcut", "superpixels": 0.5},
}


def graph_of(image, channel_axis, box, settings):
    """The arguments of the last graph that a solve builds."""
    with mock.patch.object(cut, "GridGraph", wraps=gs.GridGraph) as spy:
        gs.segment(image, [box], channel_axis=channel_axis, **settings)
    return *spy.call_args.args, spy.call_args.kwargs["hubs"]


def ours(unary, weights, hubs):
    return gs.GridGraph(unary, weights, hubs=hubs).solve().mask


def theirs(unary, weights, hubs):
    return pymaxflow_cut(unary, weights, hubs)[1]


def main():
    for kind, settings in ENERGIES.items():
        ratios = []
        for name, scene in SCENES.items():
            graph = graph_of(*scene, settings)
            if not np.array_equal(ours(*graph), theirs(*graph)):
                raise SystemExit(f"{kind}, {name}: the masks differ")
            mine, other = (min(timeit.repeat(functools.partial(f, *graph), number=1, repeat=3)) for f in (ours, theirs))
            ratios.append(other / mine)
            print(f"{kind:16} {name:17} {1e3 * mine:8.0f} ms   PyMaxflow {1e3 * other:8.0f} ms   {ratios[-1]:5.1f}x")
        print(f"{kind:16} mean {np.mean(ratios):.1f}x\n")


if __name__ == "__main__":
    main()
