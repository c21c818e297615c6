"""The classic methods on a grey organ among tissue that looks much like it."""

import numpy as np
import pytest
from scenes import ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.solvers import coarse_to_fine

every_method = pytest.mark.parametrize("method", ["graphcut", "grabcut", "onecut", "joint"])
ORGAN = ball((28, 36, 36), (14, 18, 18), 9)


def abdomen():
    """In Hounsfield units: an organ, muscle around it, and air that sets the range."""
    image = 40 + 20 * ORGAN + np.random.default_rng(0).normal(0, 20, ORGAN.shape)
    image[:, :3] = -1000
    return image


@every_method
def test_a_plain_organ_is_neither_nothing_nor_the_whole_box(method):
    seen, box = [], box_around(ORGAN, 2)
    result = gs.Segmenter(abdomen(), method=method).solve([box], gs.Monitor(seen.append))
    assert dice(result.mask, ORGAN) > 0.75
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)
    assert result.lower_bound <= result.evaluate(ORGAN)
    assert method != "joint" or "middle of the box favoured" in result.verdict
    for early in (progress.best for progress in seen if progress.best is not None):
        assert 0 < early.mask.sum() <= 0.7 * np.prod(np.subtract(box.stop, box.start))


@every_method
def test_a_box_that_its_object_fills_is_taken_whole(method):
    truth = np.pad(np.ones((20, 20), bool), 15)
    result = gs.segment(
        truth + np.random.default_rng(0).normal(0, 0.05, truth.shape), [box_around(truth, 0)], method=method
    )
    np.testing.assert_array_equal(result.mask, truth)
    assert "favoured" not in result.verdict


@every_method
def test_a_box_too_large_for_the_method_claims_no_bound(monkeypatch, method):
    monkeypatch.setitem(coarse_to_fine.SLOW_MEGAVOXELS, method, (0.005, 0.004))
    result = gs.segment(photograph(ORGAN), [box_around(ORGAN)], method=method)
    assert dice(result.mask, ORGAN) > 0.85
    assert result.lower_bound is None
    assert "too large for this method: exact only inside a band" in result.verdict
    assert result.evaluate(result.mask) == result.energy
    assert gs.segment(photograph(ORGAN), [box_around(ORGAN)], method=method, max_megavoxels=320).gap is not None
