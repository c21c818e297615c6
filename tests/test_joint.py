"""The joint energy, and its search against brute force."""

import math

import numpy as np
import pytest
from budgets import Budget
from oracles import all_masks

import napari_graphseg as gs
from napari_graphseg.energy import NAT, Energy
from napari_graphseg.grid import neighbour_offsets
from napari_graphseg.solvers.joint import search as searching
from napari_graphseg.solvers.joint.dual import Dual
from napari_graphseg.solvers.joint.model import JointEnergy
from napari_graphseg.solvers.joint.relaxation import Hinges, Limits, Multipliers
from napari_graphseg.solvers.joint.search import BranchAndBound

every_shape = pytest.mark.parametrize("shape", [(3, 4), (2, 2, 3)])


def random_energy(random, shape, bins=3):
    """With little background outside, so that the empty and the full mask vie and the first bound leaves a gap."""
    weights = {offset: random.integers(0, 90, shape, np.int32) for offset in neighbour_offsets(len(shape), 1)}
    hard = random.choice(np.array([-1, 0, 1], np.int8), shape, p=[0.04, 0.93, 0.03])
    base = Energy(random.integers(-20, 20, shape, np.int32), weights, hard, constant=7)
    return JointEnergy(base, random.integers(-1, bins, shape), random.integers(0, 2, bins))


def finished(search, monitor=gs.Monitor):
    """The bound after each step."""
    bounds = []
    while not search.is_finished:
        bounds.append(search.bound)
        try:
            search.step(monitor())
        except gs.Cancelled:
            continue
    return [*bounds, search.bound]


@every_shape
@pytest.mark.parametrize("bins_within_reach", [0, 12])
def test_the_search_proves_the_true_optimum(monkeypatch, shape, bins_within_reach):
    monkeypatch.setattr(searching, "BINS_WITHIN_REACH", bins_within_reach)
    random, masks, splits = np.random.default_rng(len(shape) + bins_within_reach), all_masks(shape), 0
    for _ in range(6):
        search = BranchAndBound(energy := random_energy(random, shape))
        bounds = finished(search)
        assert bounds == sorted(bounds)
        assert bounds[-1] == min(map(energy.evaluate, masks)) == energy.evaluate(search.mask)
        splits += search.has_split
    assert splits >= 3


@every_shape
def test_any_multipliers_give_a_true_bound_within_their_limits(shape):
    random, masks = np.random.default_rng(0), all_masks(shape)
    for _ in range(3):
        dual = Dual(energy := random_energy(random, shape))
        energies, counts = np.array([*map(energy.evaluate, masks)]), np.array([*map(energy.counts, masks)])
        for _ in range(20):
            low, high = np.sort(random.integers(0, energy.sizes + 1, (2, 3)), axis=0)
            hinges = {}
            for b in np.flatnonzero((low > 0) | (high < energy.sizes)):
                knots = np.arange(low[b] + 1, high[b])
                hinges[b] = Hinges(random.normal(0, 50), knots, random.uniform(0, 50, len(knots)))
            dual.pose(Limits(low, high), Multipliers(random.normal(0, 50), hinges), low, gs.Monitor())
            bound, _ = dual.prove(10**9, gs.Monitor())
            assert bound <= energies[((low <= counts) & (counts <= high)).all(axis=1)].min()


def test_a_search_goes_on_after_a_cancel_at_any_check():
    energy, random = random_energy(np.random.default_rng(3), (4, 5), bins=4), np.random.default_rng(0)
    whole, broken = BranchAndBound(energy), BranchAndBound(energy)
    assert finished(whole)[-1] == whole.least
    assert max(finished(broken, lambda: Budget(random.integers(0, 40)))) == broken.least == whole.least
    assert whole.has_split


def test_a_blend_is_its_share_of_the_energy_and_the_rest_with_a_fixed_appearance():
    random = np.random.default_rng(0)
    energy = random_energy(random, (3, 4))
    first, *masks = (np.where(energy.base.hard, energy.base.hard > 0, random.random((3, 4)) < 0.5) for _ in range(9))
    blend, fitted = energy.blended(first, 0.25), energy.fitted_to(first)
    offsets = [blend.evaluate(mask) - 0.25 * energy.evaluate(mask) - 0.75 * fitted.evaluate(mask) for mask in masks]
    assert np.ptp(offsets) < 12


def test_the_joint_energy_is_the_likelihood_under_the_masks_own_histograms():
    bins, mask = np.array([[0, 0, 1, 1, 1, 2]]), np.array([[1, 0, 1, 1, 0, 0]], bool)
    nothing = np.zeros(bins.shape, np.int32)
    energy = JointEnergy(Energy(nothing, {}, nothing), bins, np.array([0, 0, 2]))
    expected = -sum(n * math.log(n / sum(side)) for side in ([1, 2], [1, 1, 3]) for n in side)
    assert energy.evaluate(mask) == pytest.approx(NAT * expected, abs=4)
