import numpy as np
import pytest
from scenes import ball, box_around, dice, photograph
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.terms.pose import Poser

ELL = np.zeros((26, 20), bool)
ELL[:, :8] = ELL[-8:] = True


def placed(mask, shape, angle, scale):
    turned = ndi.rotate(ndi.zoom(np.pad(mask, 2).astype(float), scale, order=1), angle, (-2, -1), order=1) > 0.5
    spare = np.subtract(shape, turned.shape)
    return np.pad(turned, np.column_stack([spare // 2, spare - spare // 2]))


@pytest.mark.parametrize(("angle", "scale"), [(0, 1), (70, 1.3), (200, 0.8)])
@pytest.mark.parametrize("mask", [ELL, np.stack([ELL] * 9)])
def test_the_pose_is_found(mask, angle, scale):
    truth = placed(mask, (26, 64, 64)[-mask.ndim :], angle, scale)
    poser = Poser(gs.Template(mask), np.ones(mask.ndim))
    pose = poser.best(np.where(truth, -1.0, 1.0), np.argwhere(truth).mean(axis=0) + 1)[0]
    assert dice(poser.distance(pose, truth.shape) < 0, truth) > 0.8


def test_a_template_that_may_not_turn_stays_upright():
    truth = placed(ELL, (64, 64), 90, 1)
    pose = Poser(gs.Template(ELL, turn=0, scale=1), np.ones(2)).best(np.where(truth, -1.0, 1.0), np.full(2, 32))[0]
    np.testing.assert_allclose(pose.matrix, np.eye(2))


def test_a_template_tells_a_click_how_large_the_object_is():
    shape = (160, 160)
    cell, spot = ball(shape, (80, 80), 40), ball(shape, (80, 80), 10)
    image, click = photograph(cell) + 2 * spot, gs.Seeds([(80, 80)])
    assert dice(gs.segment(image, [click]).mask, cell) < 0.2
    result = gs.segment(image, [click, gs.Template(ball(shape, (50, 50), 36))])
    assert dice(result.mask, cell) > 0.9
    assert result.lower_bound == result.energy == result.evaluate(result.mask) < result.evaluate(spot)
    assert "template" in result.scope


def test_a_template_in_a_volume_with_channels_obeys_seeds():
    truth = ball((14, 40, 40), (7, 20, 20), 9, (2, 1, 1))
    image, prompts = np.stack([photograph(truth), photograph(truth, seed=1)]), [box_around(truth), gs.Template(truth)]
    result = gs.segment(image, [*prompts, gs.Seeds([(7, 20, 28)], 0)], (2, 1, 1), channel_axis=0)
    assert dice(result.mask, truth) > 0.8
    assert not result.mask[7, 20, 28]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gs.Template(np.zeros((3, 3))), "empty"),
        (lambda: gs.Template(ELL, turn=200), "turn"),
        (lambda: gs.Template(ELL, scale=0.5), "scale"),
        (lambda: gs.segment(np.ones((9, 9, 9)), [gs.Seeds([(1, 1, 1)]), gs.Template(ELL)]), "Prompt 2"),
        (lambda: gs.segment(np.ones((9, 9)), [gs.Template(ELL)]), "Nothing marks"),
        (lambda: gs.Segmenter(np.ones((9, 9))).find_similar(ELL), "gs.Outline"),
    ],
)
def test_bad_templates_are_named(make, cause):
    with pytest.raises(gs.InputError, match=cause):
        make()


@pytest.mark.parametrize(("depth", "spacing"), [((), (1, 1)), ((12,), (2.5, 1, 1))])
def test_similar_objects_are_found_and_others_are_not(depth, spacing):
    shape, middle = (*depth, 70, 130), [size // 2 for size in depth]
    example, known, *wanted = (
        ball(shape, (*middle, *centre), radius, spacing)
        for centre, radius in [((18, 18), 9), ((50, 20), 9), ((20, 55), 8), ((52, 58), 11), ((50, 110), 9)]
    )
    speck, hole = ball(shape, (*middle, 50, 85), 2, spacing), ball(shape, (*middle, 18, 100), 9, spacing)
    segmenter = gs.Segmenter(photograph(np.any([example, known, speck, *wanted], axis=0)) - hole, spacing)
    occupied = gs.Occupied(example | known)
    matches = segmenter.find_similar(gs.Outline(example), occupied)
    assert len(matches) == len(wanted)
    assert min(max(dice(match.result.mask, truth) for match in matches) for truth in wanted) > 0.8
    assert 1 >= matches[0].likeness >= matches[-1].likeness > 0
    np.testing.assert_array_equal(segmenter.solve([*matches[0].prompts, occupied]).mask, matches[0].result.mask)


@pytest.mark.parametrize("mask", [np.ones((20, 20), bool), np.pad([[True]], ((0, 19), (0, 19)))])
def test_a_flat_image_holds_nothing_similar(mask):
    assert gs.Segmenter(np.ones((20, 20))).find_similar(gs.Outline(mask)) == []


@pytest.mark.parametrize("shape", [(90, 90), (44, 44, 44)])
def test_a_template_of_quite_another_size_gives_way(shape):
    truth = ball(shape, shape[0] // 2, 5)
    image, box, click = photograph(truth), box_around(truth), gs.Seeds([np.array(shape) // 2])
    large, small = (ball(shape, shape[0] // 2, 5 * times ** (1 / len(shape))) for times in (50, 1 / 20))
    for marks, mask in (box, large), (click, large), (box, small):
        result = gs.segment(image, [marks, gs.Template(mask)])
        assert np.array_equal(result.mask, gs.segment(image, [marks]).mask) and dice(result.mask, truth) > 0.75
        assert "without the template" in result.verdict


def test_a_template_above_the_memory_budget_gives_way():
    truth = ball((400, 400), 200, 8)
    prompts = [gs.Seeds([(200, 200)]), gs.Template(np.ones((300, 300)))]
    assert dice(gs.segment(photograph(truth), prompts, max_megavoxels=0.05).mask, truth) > 0.9
