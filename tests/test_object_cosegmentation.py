"""The joint choice against brute force, the forests against scikit-learn, and whole groups."""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.series import objects
from napari_graphseg.series.group import Group
from napari_graphseg.series.objects.choice import choose, total
from napari_graphseg.series.objects.method import _edge_weights
from napari_graphseg.series.objects.scorer import FORMAT_KEY, default_scorer
from napari_graphseg.solvers.proposals import forest

RED, GREEN, BLUE, YELLOW = (0.9, 0.1, 0.1), (0.1, 0.8, 0.1), (0.1, 0.2, 0.9), (0.9, 0.9, 0.1)


def scene(shape, *discs):
    """An image of (centre, radius, colour) discs on grey, and their masks."""
    image = 0.4 + np.random.default_rng(sum(shape)).normal(0, 0.03, (*shape, 3))
    masks = [ball(shape, centre, radius) for centre, radius, _ in discs]
    for mask, (_, _, colour) in zip(masks, discs, strict=True):
        image[mask] += np.subtract(colour, 0.4)
    return image, masks


@pytest.mark.parametrize("expansions", [0, 3, 10_000])
def test_the_joint_choice_and_its_bound_against_brute_force(expansions):
    gaps = []
    for random in map(np.random.default_rng, range(20)):
        counts = random.integers(1, 5, random.integers(1, 7)).tolist()
        edges = [edge for edge in itertools.combinations(range(len(counts)), 2) if random.random() < 0.9]
        pairs = {(i, j): random.integers(1000, size=(counts[i], counts[j])) for i, j in edges}
        best = max(total(labels, pairs) for labels in itertools.product(*map(range, counts)))
        labels, score, bound = choose(counts, pairs, gs.Monitor(), expansions)
        assert total(labels, pairs) == score <= best <= bound
        gaps.append(bound - score)
    assert any(gaps) == (expansions < 10_000)


def test_a_large_group_is_compared_sparsely_and_still_finds_a_planted_choice():
    random, edges = np.random.default_rng(0), _edge_weights([True] + 79 * [False])
    assert len(edges) < 80 * 13
    assert all((0, other) in edges for other in range(1, 80))
    planted, pairs = random.integers(5, size=80), {edge: random.integers(1000, size=(5, 5)) for edge in edges}
    for (i, j), scores in pairs.items():
        scores[planted[i], planted[j]] += 700
    labels, score, bound = choose([5] * 80, pairs, gs.Monitor())
    assert labels == planted.tolist()
    assert score <= bound < 1.05 * score


def test_a_forest_answers_as_scikit_learn_does():
    from sklearn.ensemble import RandomForestRegressor

    rows = np.random.default_rng(0).random((300, 4), np.float32)
    options = {"max_leaf_nodes": forest.MOST_LEAVES, "random_state": 0}
    model = RandomForestRegressor(forest.TREES, max_features=forest.FEATURE_SHARE, **options)
    known, targets = rows[:200], rows[:200, 0] + rows[:200, 1] ** 2
    ours = forest.fit_forest(known, targets, gs.Monitor())
    np.testing.assert_allclose(ours(rows), model.fit(known, targets).predict(rows), atol=1e-6)


def test_the_default_scorer_needs_no_scikit_learn():
    code = "import sys; from napari_graphseg.series.objects import scorer; scorer.default_scorer(); "
    subprocess.run([sys.executable, "-c", code + "assert 'sklearn' not in sys.modules"], check=True)


def test_the_common_object_beats_larger_ones_and_an_odd_image_is_flagged():
    scenes = [
        scene((50, 70), ((16, 16), 9, RED), ((28, 45), 16, BLUE)),
        scene((64, 56), ((50, 40), 10, RED), ((22, 25), 16, GREEN)),
        scene((48, 48), ((24, 22), 12, RED)),
        scene((48, 52), ((24, 26), 12, YELLOW)),
    ]
    results = objects.solve(Group([image for image, _ in scenes], -1))
    for result, (_, masks) in zip(results, scenes, strict=True):
        assert dice(result.mask, masks[0]) > 0.9
        assert result.lower_bound == result.energy == result.evaluate(result.mask)
        assert "no joint choice among the shortlisted proposals scores higher" in result.scope
    assert ["unlike" in result.scope for result in results] == [False, False, False, True]


def test_a_prompt_on_one_image_chooses_among_two_common_objects():
    scenes = [scene((50, 70), ((row, 14), 9, RED), ((26, 46), 16, BLUE)) for row in (14, 34, 24)]
    group = Group([image for image, _ in scenes], -1, {1: [box_around(scenes[1][1][0])]})
    assert min(dice(r.mask, masks[0]) for r, (_, masks) in zip(objects.solve(group), scenes, strict=True)) > 0.9


def test_an_image_keeps_several_of_the_kind_and_no_stranger():
    scenes = [
        scene((60, 90), ((16, 16), 9, RED), ((42, 40), 10, RED), ((18, 74), 8, RED), ((46, 72), 10, BLUE)),
        scene((48, 48), ((24, 22), 10, RED)),
        scene((50, 56), ((26, 30), 9, RED)),
    ]
    result, (*reds, blue) = gs.cosegment([image for image, _ in scenes], -1)[0], scenes[0][1]
    assert dice(result.mask, np.any(reds, axis=0)) > 0.9
    assert result.lower_bound == result.energy == result.evaluate(result.mask) < result.evaluate(reds[0])
    assert result.evaluate(result.mask | blue) > result.energy


def test_images_in_several_batches_all_learn_from_a_click(monkeypatch):
    monkeypatch.setattr("napari_graphseg.series.objects.shortlist.BATCH", 1)
    scenes = [scene((50, 70), ((row, 14), 8, RED), ((26, 46), 16, BLUE)) for row in (14, 34, 24)]
    results = gs.cosegment([image for image, _ in scenes], -1, prompts={2: [gs.Seeds([(24, 14)])]})
    assert min(dice(r.mask, masks[0]) for r, (_, masks) in zip(results, scenes, strict=True)) > 0.9


def test_a_single_volume_and_an_image_too_small():
    truth = ball((10, 30, 30), (5, 14, 16), 9, (3, 1, 1))
    (result,) = objects.solve(Group([photograph(truth)], spacing=(3, 1, 1)))
    assert dice(result.mask, truth) > 0.85
    with pytest.raises(gs.InputError, match=r"Image 0: .* too small"):
        objects.solve(Group([np.ones((2, 2)), np.ones((3, 2))]))


def test_a_trained_scorer_learns_which_object_is_wanted_and_survives_a_file(tmp_path):
    cells = [[ball((48, 48), centre, radius) for radius in (7, 17)] for centre in (21, 24, 27, 23)]
    pairs = [(photograph(1.0 * inner + outer, seed=n), inner) for n, (inner, outer) in enumerate(cells)]
    gs.train_scorer([pairs[:3]]).save(tmp_path / "nuclei.scorer")
    scorer = gs.Scorer.load(tmp_path / "nuclei.scorer")
    assert dice(objects.solve(Group([pairs[3][0]]), scorer)[0].mask, pairs[3][1]) > 0.85
    assert dice(gs.cosegment([image for image, _ in pairs[2:]], scorer=scorer)[1].mask, pairs[3][1]) > 0.85
    with pytest.raises(gs.InputError, match="exists"):
        scorer.save(tmp_path / "nuclei.scorer")
    image, mask = pairs[0]
    for groups, cause in (
        ([], "at least one group"),
        (pairs, "Group 0 must be"),
        ([pairs[:1]], "at least two"),
        ([pairs, [pairs[0], (image, mask[1:])]], "Image 1 of group 1 has the spatial shape"),
        ([[(image, 0 * mask), pairs[1]]], "Image 0 of group 0 .* marks nothing"),
    ):
        with pytest.raises(gs.InputError, match=cause):
            gs.train_scorer(groups)


def test_a_scorer_of_format_1_still_finds_what_it_was_trained_on():
    """Version 0.1.0 trained it on the nuclei of two such cells. The shipped scorer takes the whole cell."""
    scorer = gs.Scorer.load(Path(__file__).parent / "fixtures/scorer-v1.npz")
    nucleus, cell = (ball((48, 48), 23, radius) for radius in (7, 17))
    images = [photograph(1.0 * nucleus + cell, seed=seed) for seed in (5, 6)]
    assert all(dice(result.mask, nucleus) > 0.9 for result in gs.cosegment(images, method="objects", scorer=scorer))


def test_a_damaged_or_foreign_scorer_is_refused(tmp_path):
    path = tmp_path / "scorer.npz"
    with pytest.raises(gs.InputError, match="Cannot read"):
        gs.Scorer.load(path)
    default_scorer().save(path)
    whole = path.read_bytes()
    with np.load(path) as archive:
        arrays = dict(archive)
    for content in (b"", b"text", whole[:-50], whole[:500] + bytes(50) + whole[550:]):
        path.write_bytes(content)
        with pytest.raises(gs.InputError, match="damaged"):
            gs.Scorer.load(path)
    for changed, cause in (
        ({"weights": np.ones(3)}, "not a scorer"),
        (arrays | {"pair.children": 0 * arrays["pair.children"]}, "damaged"),
        (arrays | {"pair.feature": 9 * arrays["pair.feature"]}, "damaged"),
        (arrays | {"matched.feature": 9 * arrays["matched.feature"]}, "damaged"),
        (arrays | {"single.roots": np.array([None])}, "damaged"),
        (arrays | {FORMAT_KEY: np.array(99)}, "format 99"),
    ):
        np.savez(path, **changed)
        with pytest.raises(gs.InputError, match=cause):
            gs.Scorer.load(path)
