import itertools
import math

import numpy as np
import pytest
from scenes import ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.energy import Energy
from napari_graphseg.series.pairs import reward
from napari_graphseg.series.pairs.distance import Distance, Search
from napari_graphseg.series.pairs.model import Pair
from napari_graphseg.series.pairs.products import exact_minimum, roof_dual, written_out

SHAPE = (70, 100)


def random_pair(seed, tie, force, shapes=((2, 3), (1, 2, 2)), bins=3):
    random = np.random.default_rng(seed)
    parts = [
        Energy(
            random.integers(force - 1, force + 2, shape, np.int32),
            {tuple(offset): random.integers(0, 3, shape, np.int32) for offset in np.eye(len(shape), dtype=int)},
            random.choice(np.int8([-1, 0, 1]), shape, p=[0.04, 0.92, 0.04]),
        )
        for shape in shapes
    ]
    return Pair(parts, [random.integers(bins, size=shape) for shape in shapes], tie)


def all_energies(pair):
    masks = np.array(list(itertools.product([False, True], repeat=len(pair.hard))))
    return masks, np.array([pair.evaluate(mask) for mask in masks])


@pytest.mark.parametrize("seed", range(8))
def test_the_bound_of_a_distance_holds_against_brute_force(seed):
    distance = Distance(3, 1 + seed % 2)
    pair = random_pair(seed, distance, -2)
    search, least = Search(pair, distance, 2), all_energies(pair)[1].min()
    list(itertools.islice(search.steps(gs.Monitor()), 200))
    assert least - 8 <= search.bound <= least <= search.least == pair.evaluate(search.mask) <= least + 2


@pytest.mark.parametrize("seed", range(8))
def test_what_qpbo_decides_is_part_of_a_best_mask(seed):
    pair = random_pair(seed, Distance(1, 2), -1 - seed, bins=5)
    (masks, energies), is_free = all_energies(pair), pair.hard == 0
    is_object, is_background, gain = roof_dual(written_out(pair, pair.hard))
    agrees = masks[:, is_free][:, is_object].all(axis=1) & ~masks[:, is_free][:, is_background].any(axis=1)
    assert pair.evaluate(pair.hard == 1) + gain <= energies.min() == energies[agrees].min()
    if (is_object | is_background).all():
        assert pair.evaluate(pair.hard == 1) + gain == energies.min()


@pytest.mark.parametrize("seed", range(6))
def test_model_c_is_exact_against_brute_force(seed):
    pair = random_pair(seed, reward.reward, 1, bins=2)
    mask, bound = reward.minimise(pair, gs.Monitor())
    assert pair.evaluate(mask) == bound == all_energies(pair)[1].min()


@pytest.mark.parametrize("seed", range(30))
def test_model_c_agrees_with_the_cut_that_has_every_edge(seed, monkeypatch):
    pair = random_pair(seed, reward.reward, 4, ((9, 9), (8, 11)), bins=9 + seed % 4)
    least = pair.evaluate(pair.hard == 1) + exact_minimum(written_out(pair, pair.hard))[1]
    mask, bound = reward.minimise(pair, gs.Monitor())
    assert pair.evaluate(mask) == bound == least
    monkeypatch.setattr(reward, "MAX_PRODUCTS", 0)
    mask, bound = reward.minimise(pair, gs.Monitor())
    assert bound <= least <= pair.evaluate(mask)


def pasted(shape, centres):
    """One textured ball on a dark and on a bright background."""
    random, truth = np.random.default_rng(0), [ball(shape, centre, min(shape) / 3) for centre in centres]
    images = [random.uniform(low, low + 0.2, (*shape, 2)) for low in (0, 0.8)]
    texture = random.uniform(0.42, 0.58, (truth[0].sum(), 2))
    for image, mask in zip(images, truth, strict=True):
        image[mask] = texture
    return images, truth


@pytest.mark.parametrize("method", ["A", "b", "c", "d"])
@pytest.mark.parametrize(
    ("shape", "centres"), [((36, 48), [(17, 18), (19, 30)]), ((15, 16, 20), [(7, 7, 8), (7, 8, 11)])]
)
def test_the_models_find_a_pasted_object(method, shape, centres):
    images, truth = pasted(shape, centres)
    for result, wanted in zip(gs.cosegment(images, -1, method), truth, strict=True):
        assert dice(result.mask, wanted) > (0.8 if method == "b" else 0.95)
        assert result.lower_bound <= result.energy == result.evaluate(result.mask) < result.evaluate(~wanted)


@pytest.mark.parametrize("method", ["a", "qpbo", "c", "d", "auto"])
def test_seeds_hold(method):
    images, _ = pasted((18, 20), [(9, 8), (8, 11)])
    prompts = {0: [gs.Seeds([(9, 8)], 0)], 1: [gs.Seeds([(0, 0)]), gs.Seeds([(8, 11)])]}
    first, second = gs.cosegment(images, -1, method, prompts=prompts)
    assert not first.mask[9, 8] and second.mask[0, 0]
    assert first.evaluate(np.ones_like(first.mask)) == math.inf


def test_a_pair_s_relative_gap_is_over_what_both_masks_gain():
    first, second = gs.cosegment(pasted((18, 20), [(9, 8), (8, 11)])[0], -1, "b")
    assert first.relative_gap == second.relative_gap == first.gap / (2 * 18 * 20 * 1000 - first.lower_bound)


@pytest.mark.parametrize("method", ["a", "b", "c", "d"])
def test_images_with_nothing_in_common_give_no_object(method):
    images = [np.random.default_rng(0).uniform(low, low + 0.1, (30, 30)) for low in (0, 0.9)]
    assert max(result.mask.mean() for result in gs.cosegment(images, method=method)) < 0.15


def test_a_cosegmentation_can_be_cancelled():
    monitor = gs.Monitor(lambda _: monitor.cancel())
    with pytest.raises(gs.Cancelled):
        gs.cosegment(pasted((18, 20), [(9, 8), (8, 11)])[0], -1, "b", monitor=monitor)


def still_life(shape, *objects):
    image = np.full((*shape, 3), 0.4)
    for mask, colour in objects:
        image[mask] = colour
    return image + np.random.default_rng(0).normal(0, 0.02, image.shape)


RED, BLUE = (0.9, 0.1, 0.1), (0.1, 0.1, 0.9)
SMALL, LARGE, ALONE = ball(SHAPE, (20, 84), 10), ball(SHAPE, (36, 42), 24), ball((60, 64), (30, 32), 20)


def test_the_common_object_wins_over_a_more_prominent_one():
    images = [
        still_life(SHAPE, (SMALL, RED), (LARGE, BLUE)),
        still_life(ALONE.shape, (ALONE, RED)),
        still_life(SHAPE, (LARGE, RED)),
    ]
    for result, truth in zip(gs.cosegment(images, channel_axis=-1), (SMALL, ALONE, LARGE), strict=True):
        assert dice(result.mask, truth) > 0.9
        assert result.lower_bound == result.energy == result.evaluate(result.mask)


def test_a_prompt_on_one_image_says_what_to_find_in_the_others():
    image = still_life(SHAPE, (SMALL, RED), (LARGE, BLUE))
    results = gs.cosegment([image, image[::-1, ::-1]], channel_axis=-1, prompts={0: [box_around(SMALL)]})
    assert dice(results[1].mask, SMALL[::-1, ::-1]) > 0.9


def test_a_single_image_gives_its_prominent_object():
    assert dice(gs.cosegment([photograph(ALONE)])[0].mask, ALONE) > 0.9


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        ([], {}, "at least one"),
        ([np.ones((9, 9, 3)), np.ones((9, 9, 2))], {}, "Image 1 has 2 channels"),
        ([np.ones((9, 9, 3)), np.ones((9, 9))], {"names": ["cow", "sheep"]}, "sheep: "),
        ([np.ones((9, 9, 3))], {"method": "a"}, "two images, not 1"),
        ([np.ones((9, 9, 3))], {"method": "e"}, "one of auto"),
        ([np.ones((9, 9, 3))], {"prompts": {0: [gs.Connect((1, 1))]}}, "Image 0: .* not a Connect"),
        ([np.ones((99, 99, 3))] * 2, {"method": "qpbo"}, "QPBO would need"),
    ],
)
def test_bad_groups_are_named(images, options, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.cosegment(images, channel_axis=-1, **options)
