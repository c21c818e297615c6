import numpy as np
import pytest
from scenes import photograph
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.io.project import Certificate
from napari_graphseg.io.project.codec import decode, encode

ENDS = [(40, 5), (40, 114)]


def filaments(*bows, shape=(80, 120)):
    """Filaments between the same two ends, each bowed by so many rows in the middle."""
    line, columns = np.zeros(shape, bool), np.linspace(0, shape[1] - 1, 900)
    for bow in bows:
        rows = 40 + bow * np.sin(np.pi * np.clip((columns - 15) / 90, 0, 1))
        line[np.rint(rows).astype(int), np.rint(columns).astype(int)] = True
    return ndi.distance_transform_edt(~line) <= 1.5


@pytest.mark.parametrize("form", ["plane", "volume", "wide"])
def test_the_other_side_of_a_loop_is_offered_and_a_click_selects_it(form):
    truth, other, ends = filaments(-14, 26), filaments(26), np.array(ENDS)
    if form == "volume":
        truth, other = (np.pad([plane] * 3, ((4, 5), (0, 0), (0, 0))) for plane in (truth, other))
        ends = np.insert(ends, 0, 5, axis=1)
    if form == "wide":
        truth, other = (ndi.zoom(plane.astype(float), 5, order=1) > 0.4 for plane in (truth, other))
        ends = 5 * ends + 2
    image = photograph(truth)
    trace = gs.trace(image, ends)
    alternative = trace.alternative()
    assert other[tuple(trace.path.T)].mean() < 0.5
    assert 0 < alternative.margin < 0.4
    np.testing.assert_array_equal(alternative.path[[0, -1]], trace.path[[0, -1]])
    assert np.abs(np.diff(alternative.path, axis=0)).max() == 1
    rerouted = trace.rerouted(alternative)
    for result in (rerouted, gs.trace(image, [ends[0], alternative.via, ends[1]])):
        assert other[tuple(result.path.T)].mean() > 0.95
    assert rerouted.lower_bound <= rerouted.energy == rerouted.evaluate(rerouted.mask)


def test_an_alternative_keeps_to_all_the_clicks():
    trace = gs.trace(photograph(filaments(-14, 26)), [(40, 1), (40, 9), ENDS[1]])
    rerouted = trace.rerouted(trace.alternative())
    np.testing.assert_array_equal(rerouted.path[list(rerouted.clicks)], trace.path[list(trace.clicks)])
    assert rerouted.path[:, 0].max() > 60 > trace.path[:, 0].max()


def test_a_side_branch_is_no_other_route():
    truth = filaments(0)
    truth[15:40, 59:62] = True
    assert gs.trace(photograph(truth), ENDS).alternative() is None


@pytest.mark.parametrize("ends", [[(0, 0), (2, 3)], [(1, 1), (1, 1)]])
def test_a_tiny_blank_image_has_a_readout(ends):
    trace = gs.trace(np.zeros((3, 4)), ends)
    assert trace.alternative() is None
    assert len(trace.path[trace.weakest])
    assert 0 <= trace.expected_dice < 0.6


def test_a_gap_is_the_weakest_stretch_and_lowers_the_estimate():
    whole = filaments(-14)
    broken = whole & (np.abs(np.arange(120) - 75) > 14)
    clear, gapped, blank = (gs.trace(photograph(truth), ENDS) for truth in (whole, broken, 0 * whole))
    assert (np.abs(gapped.path[gapped.weakest, 1] - 75) <= 14).all()
    assert 1 > clear.expected_dice > 0.7
    assert clear.expected_dice - 0.1 > gapped.expected_dice > blank.expected_dice > 0


def test_filaments_close_beside_a_trace_lower_the_estimate():
    alone = filaments(0)
    bundle = alone | np.roll(alone, 5, axis=0) | np.roll(alone, -5, axis=0)
    assert gs.trace(photograph(bundle), ENDS).expected_dice < gs.trace(photograph(alone), ENDS).expected_dice - 0.1


def test_the_estimate_is_shown_as_one_and_stored():
    trace = gs.trace(photograph(filaments(0)), ENDS)
    assert f"estimated Dice: {trace.expected_dice:.2f} (not proven)" in trace.readout()
    text, blobs = encode(Certificate.of(trace))
    assert decode(text, blobs.get).expected_dice == trace.expected_dice
