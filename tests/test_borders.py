"""Objects beside padding, and boxes that reach the image's border."""

import numpy as np
import pytest
from scenes import ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.settings import METHODS
from napari_graphseg.terms.volume import normalise

FILLS = [(-2000, np.int16), (-3024, np.int16), (-32768, np.int16), (-9999, float), (-3.4e38, "f4"), (9.97e36, "f4")]


def lesion(ndim, contrast=60):
    """A ball in noisy tissue, and where padding begins just beside it."""
    shape, centre = (20, 40, 40)[-ndim:], (10, 20, 18)[-ndim:]
    truth = ball(shape, centre, 7)
    image = (140 + contrast * truth + np.random.default_rng(0).normal(0, 8, shape)).round()
    return image, truth, np.indices(shape)[-1] >= 27


@pytest.mark.parametrize(("fill", "dtype"), FILLS)
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_fill_value_is_as_good_as_missing(ndim, fill, dtype):
    image, _, is_padding = lesion(ndim)
    filled, missing = (
        normalise(np.stack([image, np.where(is_padding, value, image)]).astype(kind))
        for value, kind in ((fill, dtype), (np.nan, float))
    )
    assert np.array_equal(filled.pixels, missing.pixels) and np.array_equal(filled.missing, is_padding)


def test_the_ramp_that_resampling_leaves_beside_a_fill_goes_with_it():
    image, _, is_padding = lesion(2)
    image[is_padding], image[:, 27] = -3024, np.linspace(-2900, -500, 40)
    assert np.array_equal(normalise(image[None]).missing, is_padding)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("contrast", [60, -60])
@pytest.mark.parametrize(("ndim", "fill", "dtype"), [(3, -3024, np.int16), (2, -3.4e38, "f4"), (2, 65535, np.uint16)])
def test_a_faint_lesion_beside_padding_is_found(ndim, fill, dtype, contrast, method):
    image, truth, is_padding = lesion(ndim, contrast)
    padded = np.where(is_padding, fill, image).astype(dtype)
    assert dice(gs.segment(padded, [box_around(truth, 3)], method=method).mask, truth) > 0.85


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("is_object_flat", "value"), [(False, 0), (False, -3024), (True, 65535)])
def test_a_flat_object_or_background_is_not_taken_for_missing(is_object_flat, value, method):
    image, truth, _ = lesion(2, 0)
    image = np.where(truth == is_object_flat, value, image + 1000)
    assert dice(gs.segment(image, [box_around(truth)], method=method).mask, truth) > 0.9


@pytest.mark.parametrize("method", ["graphcut", "grabcut", "onecut", "joint"])
@pytest.mark.parametrize("spare", [0, 2])
@pytest.mark.parametrize(
    ("shape", "centre", "radius"),
    [((80, 80), 40, 8), ((80, 80), (25, 50), 14), ((80, 80), (10, 40), 20), ((24,) * 3, 12, 7)],
)
def test_a_box_over_the_whole_image_gives_its_one_object(shape, centre, radius, spare, method):
    truth = ball(shape, centre, radius)
    box = gs.Box(np.zeros(len(shape)), (*shape[:-1], shape[-1] - spare))
    result = gs.segment(photograph(truth), [box], method=method)
    assert dice(result.mask, truth) > 0.9 and result.lower_bound <= result.energy == result.evaluate(result.mask)


@pytest.mark.parametrize("method", ["graphcut", "grabcut", "onecut"])
def test_an_object_that_the_border_cuts_reaches_it(method):
    truth = ball((60, 60), (3, 5), 16)
    mask = gs.segment(photograph(truth), [box_around(truth)], method=method).mask
    assert mask[0, :18].all() and mask[:16, 0].all()


@pytest.mark.parametrize("method", ["graphcut", "grabcut", "onecut", "joint"])
@pytest.mark.parametrize("shape", [(80, 80), (30, 30, 30)])
def test_a_box_over_a_round_field_of_view_gives_its_one_object(monkeypatch, shape, method):
    monkeypatch.setattr("napari_graphseg.solvers.joint.method.PROOF_FACTOR", 1)  # A long proof is not the point.
    middle = shape[0] // 2
    truth = ball(shape, middle - 2, middle // 3)
    image = np.where(ball(shape, middle, middle - 2), photograph(truth), np.nan)
    assert dice(gs.segment(image, [gs.Box(np.zeros(len(shape)), shape)], method=method).mask, truth) > 0.8
