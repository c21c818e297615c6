import itertools
import math

import numpy as np
import pytest
from budgets import tightened
from oracles import all_masks
from scenes import ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.solvers import downsampling
from napari_graphseg.solvers.joint import method as joint

CLASSIC = ["graphcut", "grabcut", "onecut", "joint"]
DISC = ball((64, 72), (30, 36), 14)


def colourful(truth, noise=0.1):
    """Two colours in the object and two in the background, of which none is brighter than the others."""
    stripes = np.indices(truth.shape)[0] // 6 % 2
    palette = np.array([[0.7, 0.2, 0.2], [0.2, 0.7, 0.2], [0.2, 0.2, 0.7], [0.5, 0.5, 0.1]])
    return palette[2 * truth + stripes] + np.random.default_rng(0).normal(0, noise, (*truth.shape, 3))


@pytest.mark.parametrize("method", [*CLASSIC, "auto"])
@pytest.mark.parametrize("settings", [{}, {"superpixels": 0.5}, {"smoothness": 0.1}])
def test_brute_force_confirms_each_bound_and_each_claim(method, settings):
    random, inner = np.random.default_rng(1), all_masks((3, 3))
    masks = np.pad(inner, ((0, 0), (1, 2), (2, 1)))
    for turn in range(4):
        prompts = [gs.Box((1, 2), (4, 5)), *[gs.Seeds([(2, 2 + n)], n % 2) for n in range(turn % 3)]]
        result = tightened(gs.segment(random.integers(0, 2 + turn, (6, 6)), prompts, method=method, **settings), 100)
        least = min(map(result.evaluate, masks))
        assert result.lower_bound <= least <= result.energy == result.evaluate(result.mask)
        assert result.is_optimal


@pytest.mark.parametrize("method", CLASSIC)
@pytest.mark.parametrize("appearance", ["histogram", "mixture"])
def test_an_object_of_several_colours(method, appearance):
    result = gs.segment(
        colourful(DISC, 0.04), [box_around(DISC)], channel_axis=-1, method=method, appearance=appearance
    )
    assert dice(result.mask, DISC) > 0.95
    assert result.is_optimal


@pytest.mark.parametrize("method", CLASSIC)
def test_strokes_of_both_kinds(method):
    inside = gs.Seeds([(row, 36) for row in range(20, 41)])
    outside = gs.Seeds([(row, 12) for row in range(10, 50)], 0)
    assert dice(gs.segment(colourful(DISC, 0.04), [inside, outside], None, -1, method).mask, DISC) > 0.9


@pytest.mark.parametrize("method", ["grabcut", "joint"])
def test_the_energy_never_rises_and_the_bound_never_falls(method):
    seen = []
    segmenter = gs.Segmenter(colourful(DISC, 0.15), channel_axis=-1, method=method)
    result = segmenter.solve([box_around(DISC, 8)], gs.Monitor(lambda progress: seen.append(progress.best)))
    seen = [best for best in seen if best is not None]
    assert len(seen) > 1
    for before, after in itertools.pairwise([*seen, result]):
        assert after.energy <= before.energy == before.evaluate(before.mask)
        assert method == "grabcut" or before.lower_bound is None or before.lower_bound <= after.lower_bound


def test_tighten_goes_on_where_the_joint_solve_stopped(monkeypatch):
    monkeypatch.setattr(joint, "WORK", 1)
    early = gs.segment(colourful(DISC, 0.15), [box_around(DISC, 8)], channel_axis=-1, method="joint")
    later = tightened(early, 500)
    np.testing.assert_array_equal(later.mask, early.mask)
    assert early.lower_bound < later.lower_bound <= (later.better or later).energy
    assert later.gap < early.gap and (later.better or later).is_optimal
    for method in ("graphcut", "grabcut"):
        other = gs.segment(colourful(DISC, 0.15), [box_around(DISC, 8)], channel_axis=-1, method=method)
        assert early.energy <= early.evaluate(other.mask)


@pytest.mark.parametrize("method", CLASSIC)
@pytest.mark.parametrize("image", [photograph(0 * DISC), np.ones(DISC.shape)], ids=["camouflage", "single bin"])
def test_a_box_with_nothing_to_go_by_still_gives_a_mask(method, image):
    result = gs.segment(image, [box_around(DISC)], method=method)
    assert result.mask.any()
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)


def test_superpixels_make_splitting_a_patch_of_like_colour_dearer():
    image, half = photograph(DISC), DISC & (np.indices(DISC.shape).sum(axis=0) < 66)
    plain, grouped = (gs.segment(image, [box_around(DISC)], method="graphcut", superpixels=n) for n in (0, 2))
    assert dice(grouped.mask, DISC) > 0.95
    assert grouped.evaluate(half) - grouped.energy > plain.evaluate(half) - plain.energy


def test_a_large_region_gets_a_rough_answer_first(monkeypatch):
    monkeypatch.setattr(downsampling, "SLOW_VOXELS", 1000)
    monkeypatch.setattr(downsampling, "ROUGH_VOXELS", 800)
    seen = []
    gs.Segmenter(photograph(DISC), method="onecut").solve([box_around(DISC)], gs.Monitor(seen.append))
    (rough,) = (progress.best for progress in seen if progress.best is not None)
    assert dice(rough.mask, DISC) > 0.85
    assert rough.verdict.startswith("no bound")
    assert rough.evaluate(rough.mask) == rough.energy


def test_grabcut_in_a_large_box():
    truth = ball((260, 300), (120, 160), 90)
    result = gs.segment(colourful(truth), [box_around(truth, 15)], channel_axis=-1, method="grabcut")
    assert dice(result.mask, truth) > 0.98


@pytest.mark.parametrize("method", CLASSIC)
def test_no_early_mask_is_offered_that_breaks_a_connection(monkeypatch, method):
    monkeypatch.setattr(downsampling, "SLOW_VOXELS", 1000)
    seen, prompts = [], [box_around(DISC), gs.Connect((30, 66))]
    result = gs.Segmenter(photograph(DISC), method=method).solve(prompts, gs.Monitor(seen.append))
    assert "Connecting" in [progress.stage for progress in seen]
    assert all(result.evaluate(progress.best.mask) < math.inf for progress in seen if progress.best is not None)
