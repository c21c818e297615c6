"""Finding all objects of a kind."""

import itertools
import math

import numpy as np
import pytest
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.instances import choice, features
from napari_graphseg.instances.candidates import grow_forest


def crowd(shape, radius, spacing=None, seed=0):
    """Labels of balls on a jittered lattice, many of which touch, and a noisy image of them."""
    random, spacing = np.random.default_rng(seed), np.array(spacing or [1] * len(shape))
    axes = [np.arange(1.3 * radius, size - 1.2 * radius, 2.3 * radius) for size in shape * spacing]
    centres = np.array(list(itertools.product(*axes)))
    centres += random.uniform(-0.3, 0.3, centres.shape) * radius
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    distances = np.stack([np.linalg.norm(places - centre, axis=-1) for centre in centres])
    labels = (distances.argmin(axis=0) + 1) * (distances.min(axis=0) < radius)
    glow = np.append(0, random.uniform(0.6, 1, len(centres)))[labels] * (
        1 - 0.3 * (distances.min(axis=0) / radius) ** 2
    )
    return labels, ndi.gaussian_filter(glow, 0.8 / spacing) + random.normal(0, 0.04, shape)


def f1(found, truth, least=0.6):
    shared = np.zeros((found.max() + 1, truth.max() + 1))
    np.add.at(shared, (found, truth), 1)
    iou = shared / np.maximum(shared.sum(0) + shared.sum(1, keepdims=True) - shared, 1)
    return 2 * (iou[1:, 1:] > least).sum() / (len(np.unique(found)) + len(np.unique(truth)) - 2)


def some(labels, count=3):
    return labels * np.isin(labels, np.unique(labels)[1::2][:count])


@pytest.fixture(scope="module")
def nuclei():
    truth, image = crowd((130, 150), 10)
    return truth, image, gs.segment_all(image, 7 * some(truth))


def test_touching_objects_are_found_apart_and_the_accepted_ones_kept(nuclei):
    truth, _, result = nuclei
    accepted = 7 * some(truth)
    assert f1(result.labels, truth) > 0.95
    assert (result.labels[accepted > 0] == accepted[accepted > 0]).all()
    assert set(np.unique(result.labels[accepted == 0])) == {0, *result.objects}
    assert min(result.objects) > accepted.max()
    for label, found in result.objects.items():
        assert (found.mask == (result.labels[found.region] == label)).all()
    assert result.expected_dice > 0.85


def test_the_certificate_is_for_the_labels_returned(nuclei):
    _, _, result = nuclei
    assert result.evaluate(result.labels) == result.energy == result.lower_bound < 0
    label = min(result.objects)
    assert result.energy < result.evaluate(result.labels * (result.labels != label)) < math.inf
    assert result.evaluate(np.where(result.labels == label + 1, label, result.labels)) == math.inf
    assert result.evaluate(np.zeros_like(result.labels)) == math.inf


@pytest.mark.parametrize("radius", [5, 24])
def test_plain_nuclei_of_any_size_need_no_example(radius):
    truth, image = crowd((11 * radius, 13 * radius), radius)
    assert f1(gs.segment_all(image).labels, truth) > 0.9


def test_an_anisotropic_volume():
    truth, image = crowd((18, 56, 56), 7, (2, 1, 1))
    assert f1(gs.segment_all(image, some(truth, 1), (2, 1, 1)).labels, truth) > 0.9


def test_examples_tell_one_kind_from_another():
    labels, _ = crowd((150, 170), 10)
    is_wanted = np.append(False, np.random.default_rng(1).random(labels.max()) < 0.5)
    colours = np.where(is_wanted[:, None], (0.9, 0.3, 0.2), (0.2, 0.4, 0.9)) * (np.arange(len(is_wanted)) > 0)[:, None]
    image = ndi.gaussian_filter(colours[labels], (1, 1, 0)) + np.random.default_rng(0).normal(0, 0.03, (150, 170, 3))
    truth = labels * is_wanted[labels]
    assert f1(gs.segment_all(image, some(truth), channel_axis=-1).labels, truth) > 0.9


def test_a_saved_model_finds_the_objects_of_another_image_at_another_voxel_size(tmp_path):
    truth, image = crowd((130, 150), 10)
    gs.learn([gs.Example(image, some(truth, 1), spacing=0.5)]).save(tmp_path / "a.npz")
    truth, image = crowd((260, 300), 25, seed=1)
    assert (
        f1(gs.segment_all(900 * image + 40, spacing=0.2, model=gs.load_model(tmp_path / "a.npz")).labels, truth) > 0.9
    )


@pytest.mark.parametrize("image", [np.zeros((40, 50)), np.full((3, 4), np.nan), np.ones((1, 1, 1), np.uint8)])
def test_an_empty_image_has_no_objects(image):
    result = gs.segment_all(image)
    assert not result.labels.any()
    assert (result.gap, result.expected_dice) == (0, None)


@pytest.mark.parametrize("accepted", [np.zeros((3, 3), int), np.zeros((8, 9)), np.full((8, 9), -1)])
def test_bad_labels_are_refused(accepted):
    with pytest.raises(gs.InputError, match="labels"):
        gs.segment_all(np.zeros((8, 9)), accepted)


def test_it_can_be_cancelled(nuclei):
    monitor = gs.Monitor(lambda progress: monitor.cancel())
    with pytest.raises(gs.Cancelled):
        gs.segment_all(nuclei[1], monitor=monitor)


@pytest.mark.parametrize("seed", range(20))
def test_the_choice_is_the_cheapest_by_brute_force(seed):
    random, children, members = np.random.default_rng(seed), [(-1, -1)] * 6, [{n} for n in range(6)]
    roots = list(range(6))
    for _ in range(random.integers(6)):
        children.append(tuple(roots.pop(random.integers(len(roots))) for _ in range(2)))
        members.append(members[children[-1][0]] | members[children[-1][1]])
        roots.append(len(children) - 1)
    costs = random.integers(-6, 4, len(children))
    subsets = (s for n in range(7) for s in itertools.combinations(range(len(costs)), n))
    allowed = [s for s in subsets if not any(members[a] & members[b] for a, b in itertools.combinations(s, 2))]
    chosen, least = choice.cheapest(np.array(children), costs)
    assert tuple(chosen) in allowed
    assert least == costs[chosen].sum() == min(costs[list(s)].sum() for s in allowed)


@pytest.mark.parametrize("shape", [(60, 70), (20, 30, 30)])
def test_true_maps_give_the_true_objects_at_any_resolution(shape):
    truth, _ = crowd(shape, 6)
    forest = grow_forest(features.targets(truth))
    roots = np.setdiff1d(np.arange(len(forest.children)), forest.children)
    for factor in (1, 3):
        large = features.labels_on(truth, factor * np.array(shape))
        labels = np.zeros_like(large)
        for number, node in enumerate(roots, 1):
            region, mask = forest.draw(node, large.shape)
            assert not labels[region][mask].any()
            labels[region][mask] = number
        assert f1(labels, large, 0.8) == 1
