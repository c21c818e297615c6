"""Parametric cuts, ranked proposals, other readings, and shape guidance for boxes."""

import itertools

import numpy as np
import pytest
from scenes import Recording, ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.energy import Energy
from napari_graphseg.grid import whole_region
from napari_graphseg.solvers.cut import Cutter
from napari_graphseg.solvers.guided import _on_superpixels
from napari_graphseg.solvers.proposals.parametric import parametric_cuts
from napari_graphseg.solvers.proposals.window import Window

NUCLEUS, CELL = ball((64, 64), 32, 8), ball((64, 64), 32, 20)
IMAGE, CLICK = photograph(1.0 * NUCLEUS + CELL), gs.Seeds([(32, 32)])


@pytest.fixture(scope="module")
def segmenter():
    return gs.Segmenter(IMAGE)


def readings(segmenter, prompts):
    return [segmenter.solve([*prompts, gs.Reading(rank)]) for rank in range(segmenter.count_readings(prompts) + 1)]


def test_parametric_cuts_are_nested_and_hold_the_seed(segmenter):
    window = Window(segmenter._job([gs.Box((0, 0), (64, 64))], None), whole_region(CELL.shape))
    masks = list(parametric_cuts(window, [np.array([32, 32])], np.array([0.05, 0.15, 0.31])))
    for series in (masks[:3], masks[3:]):
        assert all(small[32, 32] and (small <= large).all() for small, large in itertools.pairwise(series))
    assert min(max(dice(mask, truth) for mask in masks) for truth in (NUCLEUS, CELL)) > 0.9


def test_the_readings_of_a_click_differ_and_hold_both_the_nucleus_and_the_cell(segmenter):
    found = readings(segmenter, [CLICK])
    np.testing.assert_array_equal(found[0].mask, gs.segment(IMAGE, [CLICK]).mask)
    assert min(max(dice(result.mask, truth) for result in found[:3]) for truth in (NUCLEUS, CELL)) > 0.9
    assert all(dice(first.mask, second.mask) < 0.9 for first, second in itertools.combinations(found, 2))
    for result in found:
        assert result.mask[32, 32]
        assert result.lower_bound == result.energy == result.evaluate(result.mask) <= result.evaluate(NUCLEUS)
    assert segmenter.solve([CLICK, gs.Reading(2), gs.Reading(1)]) is found[1]
    with pytest.raises(gs.InputError, match=f"no reading {len(found)}"):
        segmenter.solve([CLICK, gs.Reading(len(found))])


def test_a_later_seed_corrects_the_reading_whatever_was_solved_before(segmenter):
    reading = segmenter.solve([CLICK, gs.Reading(1)]).mask
    edge = np.argwhere(reading)[-1]
    prompts = [CLICK, gs.Reading(1), gs.Seeds([edge], 0)]
    corrected = segmenter.solve(prompts).mask
    assert not corrected[tuple(edge)]
    assert dice(corrected, reading) > 0.9
    np.testing.assert_array_equal(corrected, gs.segment(IMAGE, prompts).mask)


def test_readings_obey_the_box_the_seeds_and_accepted_objects_even_as_those_change(segmenter):
    accepted, box = np.zeros(CELL.shape, int), gs.Box((8, 8), (48, 56))
    prompts = [gs.Occupied(accepted), box, CLICK, gs.Seeds([(20, 32)], 0)]
    assert any(result.mask[:, :22].any() for result in readings(segmenter, prompts)[1:])
    accepted[:, :22] = 7
    found = readings(segmenter, prompts)
    assert len(found) > 1
    for mask in (result.mask for result in found):
        assert mask[32, 32]
        assert not (mask[:, :22].any() or mask[48:].any() or mask[20, 32])


def test_readings_in_a_lazy_anisotropic_volume():
    inner, outer = (ball((12, 36, 36), (6, 18, 18), radius, (3, 1, 1)) for radius in (6, 14))
    segmenter = gs.Segmenter(Recording(outer.shape, photograph(1.0 * inner + outer), (0, 0, 0)), (3, 1, 1))
    found = readings(segmenter, [gs.Seeds([(6, 18, 18)])])
    assert min(max(dice(result.mask, truth) for result in found) for truth in (inner, outer)) > 0.85


def test_a_slow_cut_waits_until_its_reading_is_asked_for(monkeypatch):
    monkeypatch.setattr("napari_graphseg.solvers.proposals.readings.SLOW_VOXELS", 0)
    fresh, cuts = gs.Segmenter(IMAGE), []
    monitor = gs.Monitor(lambda step: cuts.append(step.stage == "Cutting"))
    assert fresh.count_readings([CLICK], monitor) > 0
    first, again = (fresh.solve([CLICK, gs.Reading(1)], monitor) for _ in range(2))
    assert first is again
    assert sum(cuts) == 2  # the usual answer, and this one


def test_cancelled_readings_can_be_asked_for_again(segmenter):
    fresh, monitor = gs.Segmenter(IMAGE), gs.Monitor(lambda step: "the proposals" in step.stage and monitor.cancel())
    with pytest.raises(gs.Cancelled):
        fresh.count_readings([CLICK], monitor)
    np.testing.assert_array_equal(*(own.solve([CLICK, gs.Reading(1)]).mask for own in (fresh, segmenter)))


def test_without_prompts_each_object_is_proposed_early():
    discs = [ball((60, 90), centre, radius) for centre, radius in (((20, 20), 11), ((38, 62), 14))]
    image = np.stack([photograph(discs[0]), photograph(discs[1], seed=1)], axis=-1)
    found = gs.propose(image, channel_axis=-1, count=4)
    assert len(found) == 4
    assert min(max(dice(result.mask, disc) for result in found) for disc in discs) > 0.9


@pytest.mark.parametrize("image", [np.zeros((1, 1)), np.full((1, 40), np.nan), np.ones((2, 9, 9))])
def test_images_with_nothing_in_them(image):
    for prompts in ([], [gs.Seeds([(0,) * image.ndim])]):
        assert all(result.evaluate(result.mask) == result.energy for result in gs.propose(image, prompts, count=2))


def test_bad_requests_are_refused_before_anything_is_read():
    huge = Recording((10_000,) * 3, np.zeros((2, 2, 2)), (0, 0, 0))
    two = [gs.Box((0, 0), (9, 9), 1), gs.Box((9, 9), (20, 20), 2)]
    assert gs.Segmenter(IMAGE).count_readings(two) == 0
    for call, cause in (
        (lambda: gs.propose(huge), "would fit"),
        (lambda: gs.Segmenter(huge).count_readings([gs.Box((0, 0, 0), (900, 900, 900))]), "would fit"),
        (lambda: gs.propose(IMAGE, count=0), "count must be"),
        (lambda: gs.propose(IMAGE, CLICK), "as a list"),
        (lambda: gs.propose(IMAGE, two), "one object"),
        (lambda: gs.segment(IMAGE, [*two, gs.Reading(1)]), "one object"),
    ):
        with pytest.raises(gs.InputError, match=cause):
            call()
    assert huge.voxels_read == 0


@pytest.mark.parametrize("seed", range(10))
def test_the_cut_on_superpixels_is_the_best_union_of_them(seed):
    random = np.random.default_rng(seed)
    labels, hard = random.integers(6, size=(5, 6)), random.choice([-1, 0, 1], (5, 6), p=[0.1, 0.8, 0.1]).astype(np.int8)
    weights = {offset: random.integers(40, size=(5, 6), dtype=np.int32) for offset in ((0, 1), (1, 0))}
    energy = _on_superpixels(Energy(random.integers(-300, 300, (5, 6), np.int32), weights, hard), labels)
    unions = [np.where(hard, hard > 0, np.array(on)[labels]) for on in itertools.product([False, True], repeat=6)]
    minimum = Cutter().minimise(energy, gs.Monitor())
    assert any((minimum.mask == union).all() for union in unions)
    assert minimum.lower_bound == min(map(energy.evaluate, unions))


@pytest.mark.parametrize("most_voxels", [10**6, 11_000])
def test_guided_boxes_that_overlap_give_each_object_its_own_voxels(most_voxels, monkeypatch):
    monkeypatch.setattr("napari_graphseg.solvers.guided.MOST_VOXELS", most_voxels)
    discs = [ball((130, 170), (65, column), 38) for column in (50, 120)]
    discs[0] &= ~discs[1]
    boxes = [gs.Box(box.start, box.stop, n) for n, box in enumerate((box_around(disc, 8) for disc in discs), 1)]
    result = gs.segment(photograph(discs[0] + 2.0 * discs[1]), boxes, method="guided")
    assert min(dice(result.labels == n, disc) for n, disc in enumerate(discs, 1)) > 0.95
    assert result.lower_bound <= result.energy == result.evaluate(result.labels)
