"""Which of a prior's objects the prompts mean."""

import numpy as np
import pytest
from scenes import ball, box_around, dice, photograph
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.settings import METHODS

IDS = 3, 7, 300, 12
KINDS = {
    "labels": lambda labels: labels,
    "mask": lambda labels: labels != 0,
    "picture": lambda labels: np.uint8(255) * (labels != 0),
    "probability": lambda labels: ndi.gaussian_filter(1.0 * (labels != 0), 1),
}


def four_balls(ndim):
    """Their centres, their labels and their image."""
    centres = [(11, y, x)[-ndim:] for y in (14, 36) for x in (14, 36)]
    labels = sum(id * ball((22, 50, 50)[-ndim:], centre, 8) for id, centre in zip(IDS, centres, strict=True))
    return centres, labels, photograph(labels != 0)


def is_only(result, wanted, labels):
    return dice(result.mask, wanted) > 0.9 and not result.mask[(labels != 0) & ~wanted].any()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ndim", [2, 3])
def test_clicks_and_boxes_pick_their_objects(ndim, kind):
    centres, labels, image = four_balls(ndim)
    segmenter, prior, first = gs.Segmenter(image), gs.Prior(KINDS[kind](labels)), labels == IDS[0]
    for marks in gs.Seeds(centres[:1]), gs.Star(centres[:1]), box_around(first, 8):
        result = segmenter.solve([prior, marks])
        assert is_only(result, first, labels) and result.lower_bound == result.energy == result.evaluate(result.mask)
    assert is_only(segmenter.solve([prior, gs.Seeds(centres[::3])]), np.isin(labels, IDS[::3]), labels)
    both = segmenter.solve([prior, gs.Seeds(centres[:1], 1), gs.Seeds(centres[1:2], 2)]).labels
    assert dice(both == 1, first) > 0.9 and dice(both == 2, labels == IDS[1]) > 0.9


@pytest.mark.parametrize(("ndim", "method"), [(3, "auto"), *((2, method) for method in METHODS)])
@pytest.mark.parametrize("kind", KINDS)
def test_an_object_that_the_prior_lacks_is_found_by_the_method(ndim, method, kind):
    centres, labels, image = four_balls(ndim)
    lacking = labels == IDS[0]
    prior = gs.Prior(KINDS[kind](labels * ~lacking))
    for marks in gs.Seeds(centres[:1]), box_around(lacking):
        result = gs.segment(image, [prior, marks], method=method)
        assert is_only(result, lacking, labels) and "outside the prior's objects" in result.scope


@pytest.mark.parametrize("kind", KINDS)
def test_a_click_on_a_missed_part_mends_that_object(kind):
    _, labels, image = four_balls(2)
    partial = labels.copy()
    partial[:, :11][labels[:, :11] == IDS[0]] = 0
    result = gs.segment(image, [gs.Prior(KINDS[kind](partial)), gs.Seeds([(14, 8)])])
    assert is_only(result, labels == IDS[0], labels) and "prior" in result.scope


def test_a_doubtful_neighbour_stays_out():
    centres, labels, image = four_balls(2)
    probability = np.select([labels == IDS[0], labels != 0], [0.95, 0.45], 0.02)
    assert is_only(gs.segment(image, [gs.Prior(probability), gs.Seeds(centres[:1])]), labels == IDS[0], labels)


def test_an_object_may_have_several_pieces():
    centres, labels, image = four_balls(2)
    joined, pair = np.where(labels == IDS[1], IDS[0], labels), np.isin(labels, IDS[:2])
    assert is_only(gs.segment(image, [gs.Prior(joined), gs.Seeds(centres[:1])]), pair, labels)
    assert is_only(gs.segment(image, [gs.Prior(labels != 0), box_around(pair), gs.Seeds(centres[:1])]), pair, labels)


@pytest.mark.parametrize("kind", ["labels", "mask"])
def test_a_click_between_drawn_slices_picks_its_object(kind):
    centres, labels, image = four_balls(3)
    drawn = KINDS[kind](labels * (np.arange(22) % 2 == 0)[:, None, None])
    assert is_only(gs.segment(image, [gs.Prior(drawn, 0), gs.Seeds(centres[:1])]), labels == IDS[0], labels)


@pytest.mark.parametrize("ndim", [2, 3])
def test_labels_that_nothing_picks_among_keep_their_ids(ndim):
    _, labels, image = four_balls(ndim)
    labels[..., :14][labels[..., :14] == IDS[0]] = 70_000  # It touches its other half.
    result = gs.segment(image, [gs.Prior(labels)])
    assert np.array_equal(result.labels, labels)
    assert result.lower_bound == result.energy == result.evaluate(result.labels) == result.evaluate(result.mask)
    assert gs.segment(image, [gs.Prior(KINDS["picture"](labels))]).labels.max() == 1
    with pytest.raises(gs.InputError, match="labels beyond"):
        gs.segment(image, [gs.Prior(labels * 2**32)])
