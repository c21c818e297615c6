"""The classic methods on a grey organ among tissue that looks much like it."""

from threading import Event

import numpy as np
import pytest
from scenes import ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.solvers import coarse_to_fine, job
from napari_graphseg.solvers.scene import ObjectScene

every_method = pytest.mark.parametrize("method", ["graphcut", "grabcut", "onecut", "joint"])
ORGAN = ball((28, 36, 36), (14, 18, 18), 9)


def abdomen():
    """In Hounsfield units: an organ, muscle around it, and air that sets the range."""
    image = 40 + 20 * ORGAN + np.random.default_rng(0).normal(0, 20, ORGAN.shape)
    image[:, :3] = -1000
    return image


@every_method
def test_a_plain_organ_is_neither_nothing_nor_the_whole_box(monkeypatch, method):
    monkeypatch.setattr("napari_graphseg.solvers.joint.method.PROOF_FACTOR", 1)  # A long proof is not the point.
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


def test_air_that_also_lies_in_a_thin_rim_around_the_box_is_no_object():
    is_air = np.indices((60, 60))[0] < 14
    image = np.where(is_air, -1000, np.random.default_rng(0).normal(40, 20, is_air.shape))
    scene = ObjectScene.of_rois(gs.Segmenter(image)._job([gs.Box((1, 1), (59, 59))], None))
    assert not scene.is_answered_by(is_air & (scene.hard == 0))


@pytest.mark.parametrize("method", ["graphcut", "guided"])
def test_a_cancel_does_not_wait_for_a_long_step_and_spoils_no_later_solve(monkeypatch, method):
    monkeypatch.setattr(job, "LONG_STEP_VOXELS", 1)
    image, prompts, monitor, is_released = photograph(ORGAN[14]), [box_around(ORGAN[14])], gs.Monitor(), Event()

    class Stuck:
        shape, dtype = image.shape, image.dtype

        def __getitem__(self, region):
            monitor.cancel()
            assert is_released.wait(60)
            return image[region]

    segmenter = gs.Segmenter(Stuck(), method=method)
    with pytest.raises(gs.Cancelled):
        segmenter.solve(prompts, monitor)
    is_released.set()
    np.testing.assert_array_equal(segmenter.solve(prompts).mask, gs.segment(image, prompts, method=method).mask)
