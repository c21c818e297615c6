"""Slow and obvious versions of what the solvers do."""

import itertools

import maxflow
import numpy as np


def edges(terms, shape):
    for offset, weights in (terms or {}).items():
        for voxel in np.ndindex(*shape):
            other = tuple(np.add(voxel, offset))
            if all(0 <= i < n for i, n in zip(other, shape, strict=True)):
                yield voxel, other, weights[voxel].item()


def all_masks(shape):
    size = int(np.prod(shape))
    return np.array(list(itertools.product((False, True), repeat=size))).reshape(-1, *shape)


def energies(masks, unary, weights, one_way=None):
    """The energy of each mask, in Python's exact integers."""
    exact = np.array(unary.tolist(), object)
    total = (masks * exact).reshape(len(masks), -1).sum(axis=1)
    for p, q, weight in edges(weights, unary.shape):
        total = total + (masks[:, *p] != masks[:, *q]).astype(object) * weight
    for p, q, weight in edges(one_way, unary.shape):
        total = total + (masks[:, *p] & ~masks[:, *q]).astype(object) * weight
    return total


def brute_force(unary, weights, one_way=None):
    """The least energy, and the smallest mask that has it."""
    masks = all_masks(unary.shape)
    values = energies(masks, unary, weights, one_way)
    return values.min(), masks[values == values.min()].all(axis=0)


def pymaxflow_cut(unary, weights, hubs=None):
    """The same by PyMaxflow, whose sink side is the smallest one."""
    graph = maxflow.Graph[int](2 * unary.size, unary.size * (len(weights) + 1))
    ids = graph.add_grid_nodes(unary.shape)
    for offset, weight in weights.items():
        structure = np.zeros((3,) * unary.ndim)
        structure[tuple(np.add(offset, 1))] = 1
        graph.add_grid_edges(ids, weight, structure, symmetric=True)
    graph.add_grid_tedges(ids, np.maximum(unary, 0), np.maximum(-unary, 0))
    gain = int(np.minimum(unary, 0).sum())
    if hubs is not None:
        hub_ids = graph.add_nodes(len(hubs.unary))
        graph.add_grid_tedges(hub_ids, np.maximum(hubs.unary, 0), np.maximum(-hubs.unary, 0))
        graph.add_edges(hub_ids[hubs.hub], hubs.voxel, hubs.to_hub, hubs.from_hub)
        gain += int(np.minimum(hubs.unary, 0).sum())
    return graph.maxflow() + gain, graph.get_grid_segments(ids)
