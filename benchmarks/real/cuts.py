"""Minimum cuts of real images beside PyMaxflow, on the same integer graph, in one run.

The graph is the Boykov-Jolly energy of each set's first image, with histograms taken from the truth and one voxel in
a thousand seeded. Each figure is PyMaxflow's time over ours: `cold_x` from arrays in to mask out; `flow_x` the same,
without PyMaxflow's building and read-out; `warm_x` for solving again after a brush dab on the object's edge, with
PyMaxflow reusing its search trees. Every mask must have the least energy.
"""

import itertools
import time
from typing import NamedTuple

import maxflow
import numpy as np
import report
from cases import load
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.energy import boundary_cost
from napari_graphseg.grid import neighbour_offsets

DOMAINS = ["photo", "microscopy-2d", "microscopy-3d", "medical-3d"]
# For each set: the most axes that an edge crosses, and the smoothness in nats.
SETS = {
    "grabcut": (2, 20),
    "monuseg": (2, 5),
    "ctc_dic_hela": (1, 20),
    "bbbc050": (3, 1),
    "vnc_mito3d": (1, 5),
    "mri_brats": (1, 10),
    "ct_ircad": (1, 5),
    "ct_totalseg": (1, 5),
}
NAT, SEED_COST, SEEDED_SHARE = 100, 10**7, 1e-3
GREY_LEVELS, COLOUR_LEVELS = 64, 12
DABS, DAB_RADIUS = 7, 2


class Timing(NamedTuple):
    cold: float
    warm: float
    energies: list[int]


def unary_of(case, pixels):
    wanted, channels = case.truth > 0, pixels.shape[-1]
    levels = GREY_LEVELS if channels == 1 else COLOUR_LEVELS
    digits = ((pixels - pixels.min()) * (levels / (np.ptp(pixels) + 1e-3))).astype(int).clip(0, levels - 1)
    bins = digits @ levels ** np.arange(channels)
    inside, outside = (np.bincount(bins[side], minlength=levels**channels) / side.sum() for side in (wanted, ~wanted))
    unary = (NAT * (np.log(outside + 1e-5) - np.log(inside + 1e-5))).astype(np.int32)[bins]
    is_seed = case.random().random(unary.shape) < SEEDED_SHARE
    unary[is_seed] = np.where(wanted[is_seed], -SEED_COST, SEED_COST)
    return unary


def weights_of(pixels, reach, smoothness):
    axes, weights = tuple(range(pixels.ndim - 1)), {}
    for offset in neighbour_offsets(len(axes), reach):
        contrast = np.square(pixels - np.roll(pixels, np.negative(offset), axes)).sum(axis=-1)
        affinity = 0.05 + np.exp(-contrast / (2 * contrast.mean()))
        weights[offset] = (NAT * smoothness * affinity / np.linalg.norm(offset)).astype(np.int32)
    return weights


def dabs_of(case):
    """Cubes of hard seeds on the object's edge, background and object in turn, as points and amounts."""
    wanted = case.truth > 0
    brush = np.array(list(itertools.product(range(-DAB_RADIUS, DAB_RADIUS + 1), repeat=wanted.ndim)))
    centres = case.random().choice(np.argwhere(wanted & ~ndi.binary_erosion(wanted)), DABS)
    dabs = [np.unique((centre + brush).clip(0, np.subtract(wanted.shape, 1)), axis=0) for centre in centres]
    return [(points, np.full(len(points), SEED_COST * (-1) ** turn, np.int32)) for turn, points in enumerate(dabs)]


class PyMaxflowGraph:
    """PyMaxflow behind the methods of `GridGraph`. Each first solve adds its time to `flow_seconds`."""

    def __init__(self, unary, weights, flow_seconds):
        self._graph = maxflow.Graph[int](unary.size, unary.size * len(weights))
        self._nodes, self._flow_seconds, self.mask = self._graph.add_grid_nodes(unary.shape), flow_seconds, None
        for offset, weight in weights.items():
            structure = np.zeros((3,) * unary.ndim)
            structure[tuple(np.add(offset, 1))] = 1
            self._graph.add_grid_edges(self._nodes, weight, structure, symmetric=True)
        self._graph.add_grid_tedges(self._nodes, np.maximum(unary, 0), np.maximum(-unary, 0))

    def add_unary(self, points, amounts):
        nodes = self._nodes[tuple(points.T)]
        self._graph.add_grid_tedges(nodes, np.maximum(amounts, 0), np.maximum(-amounts, 0))
        self._graph.mark_grid_nodes(nodes)

    def solve(self):
        began = time.perf_counter()
        self._graph.maxflow(reuse_trees=self.mask is not None)
        if self.mask is None:
            self._flow_seconds.append(time.perf_counter() - began)
        self.mask = self._graph.get_grid_segments(self._nodes)
        return self


def timed(make_graph, unary, weights, dabs):
    def energy(mask):
        return int(current[mask].sum(dtype=np.int64)) + boundary_cost(mask, weights)

    current, warm = unary.copy(), []
    began = time.perf_counter()
    graph = make_graph(unary, weights)
    mask = graph.solve().mask
    cold = time.perf_counter() - began
    energies = [energy(mask)]
    for points, amounts in dabs:
        began = time.perf_counter()
        graph.add_unary(points, amounts)
        mask = graph.solve().mask
        warm.append(time.perf_counter() - began)
        current[tuple(points.T)] += amounts
        energies.append(energy(mask))
    return Timing(cold, float(np.median(warm)), energies)


def compare(case):
    pixels, flow_seconds = case.channels_last().astype(np.float32), []
    unary, weights, dabs = unary_of(case, pixels), weights_of(pixels, *SETS[case.set]), dabs_of(case)
    repeats = 5 if unary.size < 10**6 else 2  # The run with the quickest cold solve counts, so compiling does not.
    ours, theirs = (
        min(timed(make_graph, unary, weights, dabs) for _ in range(repeats))
        for make_graph in (gs.GridGraph, lambda *terms: PyMaxflowGraph(*terms, flow_seconds))
    )
    if ours.energies != theirs.energies:
        raise SystemExit(f"{case.set}: the energies {ours.energies} are not the least, {theirs.energies}")
    return {
        "set": case.set,
        "domain": f"{unary.ndim}d",
        "megavoxels": unary.size / 1e6,
        "cold_ms": 1e3 * ours.cold,
        "cold_x": theirs.cold / ours.cold,
        "flow_x": min(flow_seconds) / ours.cold,
        "warm_ms": 1e3 * ours.warm,
        "warm_x": theirs.warm / ours.warm,
    }


def main():
    args = report.arguments(__doc__, ["graphseg"])
    by_set = itertools.groupby(load(args.data, DOMAINS, args.only or list(SETS)), lambda case: case.set)
    report.summarise([compare(next(cases)) for name, cases in by_set if name in SETS], args.json)


if __name__ == "__main__":
    main()
