"""The maximum flow of a network that has no forests: by the search alone if it is easy, or else after diffusion."""

import numpy as np

from ..monitor import Monitor
from .diffusion.blocks import diffuse
from .layout import Layout, spread_sample
from .network import Network
from .planting import planted
from .slabs import search_in_slabs

# The search alone gets about as many steps as the shortest diffusion would cost: a fixed part, and one that grows.
TRIAL_STEPS, TRIAL_STEPS_AN_EDGE = 40_000, 0.25
# What it usually takes for each voxel with an open edge between an excess and a deficit.
STEPS_A_CLASH = 70
MIN_SAMPLED_VOXELS = 4000  # below this, the trial costs less than predicting its outcome


def solve_afresh(bare: Network, layout: Layout, threads: int, monitor: Monitor) -> Network:
    """Reach the maximum flow from the present one, and return the network with its forests.

    The flow changes in place, and stays valid if the work is cancelled.
    """
    budget = TRIAL_STEPS + TRIAL_STEPS_AN_EDGE * layout.size * len(layout.offsets)
    if layout.size < MIN_SAMPLED_VOXELS or STEPS_A_CLASH * _clashes(bare, layout) <= budget:
        net = planted(bare, layout, threads, monitor)
        if search_in_slabs(net, layout, threads, monitor, budget):
            return net
        del net  # its memory goes to the diffusion
    diffuse(bare, layout, threads, monitor)
    net = planted(bare, layout, threads, monitor)
    search_in_slabs(net, layout, threads, monitor)
    return net


def _clashes(net: Network, layout: Layout) -> float:
    """About how many voxels have an open forward edge between an excess and a deficit."""
    nodes = layout.margin + spread_sample(layout.size)
    pairs = layout.all_pairs(net)[:, nodes]
    tails, heads = net.excess[nodes], net.excess[np.add.outer(layout.strides, nodes)]
    clash = ((tails > 0) & (heads < 0) & (pairs[..., 0] > 0)) | ((tails < 0) & (heads > 0) & (pairs[..., 1] > 0))
    return np.count_nonzero(clash.any(axis=0)) * layout.size / len(nodes)
