"""A pair's energy with every product of two voxels written out, which only few voxels can afford."""

from typing import NamedTuple

import numpy as np

from ...energy import FREE, OBJECT
from ...grid import Array, edge_ends
from .model import Pair, joined


class Products(NamedTuple):
    """Σ linear[p]·x[p] + Σ weight·x[first]·x[second]. Floats hold these whole numbers and their halves exactly."""

    linear: Array
    first: Array
    second: Array
    weight: Array


def written_out(pair: Pair, hard: Array) -> Products:
    """The energy of the voxels that `hard` leaves free, less a constant. The tie must be quadratic."""
    is_free, is_on = hard == FREE, hard == OBJECT
    number, linear = is_free.cumsum() - 1, joined([part.unary for part in pair.parts]).astype(float)
    terms = []
    for part, voxels in zip(pair.parts, pair.split(np.arange(len(hard))), strict=True):
        for offset, weights in part.weights.items():
            here, there = edge_ends(offset, voxels.shape)
            p, q, weight = voxels[here].ravel(), voxels[there].ravel(), weights[here].ravel()
            linear[p] += weight * (1 - 2 * is_on[q])
            linear[q] += weight * (1 - 2 * is_on[p])
            both = is_free[p] & is_free[q]
            terms.append((number[p[both]], number[q[both]], -2.0 * weight[both]))
    one, two = pair.histograms(is_on)
    gains = np.concatenate([pair.tie(one + 1, two), pair.tie(one, two + 1)]) - np.tile(pair.tie(one, two), 2)
    slots, (within, across) = pair.slots[is_free], _curvatures(pair)
    order = np.argsort(slots, kind="stable")
    members = np.split(order, np.bincount(slots, minlength=2 * pair.bin_count).cumsum()[:-1])
    for ones, twos in zip(members[: pair.bin_count], members[pair.bin_count :], strict=True):
        terms.append((ones.repeat(len(twos)), np.tile(twos, len(ones)), np.full(len(ones) * len(twos), across)))
    for own in members if within else ():
        p, q = np.triu_indices(len(own), 1)
        terms.append((own[p], own[q], np.full(len(p), within)))
    return Products(linear[is_free] + gains[slots], *map(np.concatenate, zip(*terms, strict=True)))


def product_count(pair: Pair, hard: Array) -> int:
    """How many products `written_out` would hold, at most."""
    one, two = counts = pair.histograms(hard == FREE)
    within = int((counts * (counts - 1) // 2).sum()) if _curvatures(pair)[0] else 0
    return int(one @ two) + within + len(pair.parts[0].weights) * int(counts.sum())


def _curvatures(pair: Pair) -> tuple[float, float]:
    """The weight of the product of two voxels of one bin: in the same image, and in different images."""
    none, one, two, other, both = pair.tie(np.array([0, 1, 2, 0, 1]), np.array([0, 0, 0, 1, 1])).tolist()
    return float(two - 2 * one + none), float(both - one - other + none)


def exact_minimum(products: Products) -> tuple[Array, float]:
    """The best mask and its value, if no weight is positive."""
    import maxflow  # It has no wheel for the newest Pythons.

    linear, first, second, weight = products
    linear = linear + np.bincount(second, weight, len(linear))
    graph = maxflow.Graph[float](len(linear), len(weight))
    nodes = graph.add_nodes(len(linear))
    # The sink's side is the object, so an arc is cut where its head is object and its tail is not.
    graph.add_edges(first, second, -weight, np.zeros_like(weight))
    graph.add_grid_tedges(nodes, linear.clip(min=0), (-linear).clip(min=0))
    value = graph.maxflow() + linear.clip(max=0).sum()
    return graph.get_grid_segments(nodes), float(value)


def roof_dual(products: Products) -> tuple[Array, Array, float]:
    """QPBO: voxels that are object in a best mask, voxels that are background in that mask, and a lower bound.

    Each voxel gets a twin that stands for its negation, which makes every product fit a cut.
    """
    linear, first, second, weight = products
    count, is_repelled = len(linear), weight > 0

    def at_ends(amounts: Array) -> Array:
        return np.bincount(first, amounts, count) + np.bincount(second, amounts, count)

    doubled = Products(
        np.concatenate([linear + at_ends(weight.clip(min=0)), -linear - at_ends(weight.clip(max=0))]),
        np.concatenate([first, first + count]),
        np.concatenate([second + count * is_repelled, second + count * ~is_repelled]),
        np.tile(-np.abs(weight), 2),
    )
    mask, value = exact_minimum(doubled)
    own, twin = mask.reshape(2, -1)
    return own & ~twin, twin & ~own, float(value + linear.sum() + weight.clip(max=0).sum()) / 2
