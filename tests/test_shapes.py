"""Star shapes, several objects, priors, doubt, and regions above the memory budget."""

import itertools

import numpy as np
import pytest
from budgets import tightened
from oracles import all_masks
from scenes import ball, box_around, dice, photograph
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.energy import Energy
from napari_graphseg.grid import face_offsets, neighbour_offsets
from napari_graphseg.solvers.cut import Cutter
from napari_graphseg.solvers.several.potts import Claim, ascend, settle
from napari_graphseg.terms.star import star_parents

DISC = ball((64, 72), (30, 36), 14)


@pytest.mark.parametrize("geodesic", [False, True])
@pytest.mark.parametrize("shape", [(90, 80), (30, 40, 36)])
def test_rays_on_flat_ground_are_straight(shape, geodesic):
    centre, random = np.array(shape) // 2, np.random.default_rng(0)
    parents = star_parents(
        centre[None], np.ones(len(shape)), np.ones(shape, bool), np.ones((1, *shape)) if geodesic else None
    )
    for start in random.integers(0, shape, (60, len(shape))):
        voxel, direction = start, (start - centre) / max(1, np.linalg.norm(start - centre))
        while (voxel != centre).any():
            voxel = voxel + face_offsets(len(shape))[parents[tuple(voxel)]]
            assert np.linalg.norm(voxel - centre - (voxel - centre) @ direction * direction) <= 3


@pytest.mark.parametrize("geodesic", [False, True])
def test_a_star_is_the_optimum_among_star_shapes(geodesic):
    random, masks = np.random.default_rng(0), all_masks((3, 4))
    for count in (1, 1, 2):
        prompts = [gs.Prior(random.random((3, 4))), gs.Star(random.integers(0, (3, 4), (count, 2)), geodesic)]
        result = gs.segment(random.random((3, 4)), prompts)
        values = [result.evaluate(mask) for mask in masks]
        assert result.lower_bound == min(values) == result.energy
        assert np.isfinite(values).mean() < 0.5 / count


def test_a_star_fills_a_hole_and_drops_a_neighbour():
    image = photograph(DISC & ~ball(DISC.shape, (30, 42), 3) | ball(DISC.shape, (8, 60), 3))
    result = gs.segment(image, [gs.Prior(image > 0.5), gs.Star([(30, 36)])])
    assert dice(result.mask, DISC) > 0.97
    assert result.mask[30, 42]
    assert not result.mask[8, 60]
    assert result.is_optimal


def test_only_a_geodesic_star_or_a_second_centre_sees_round_a_corner():
    bent = np.zeros((50, 50), bool)
    bent[8:42, 8:16] = bent[34:42, 8:42] = True
    segmenter, marks = (
        gs.Segmenter(photograph(bent, 0.02)),
        [gs.Prior(bent), gs.Seeds([(25, 26)], 0), gs.Seeds([(38, 40)])],
    )
    assert dice(segmenter.solve([*marks, gs.Star([(12, 12)], geodesic=True)]).mask, bent) > 0.95
    assert dice(segmenter.solve([*marks, gs.Star([(30, 12), (38, 20)])]).mask, bent) > 0.95
    wall = gs.Seeds([(25, column) for column in range(18, 40)], 0)
    with pytest.raises(gs.InputError, match=r"seed at \(38, 40\) cannot see"):
        segmenter.solve([*marks, wall, gs.Star([(12, 12)])])


def test_a_star_with_a_connection():
    result = tightened(
        gs.segment(photograph(DISC), [gs.Prior(DISC), gs.Star([(30, 36)]), gs.Connect((30, 58), width=1)]), 10
    )
    assert result.mask[30, 36:59].all()
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)


def test_the_potts_bound_and_energy_bracket_the_optimum():
    random, regions, exact = np.random.default_rng(0), [np.s_[0:2, 0:3], np.s_[0:2, 1:4], np.s_[1:2, 0:4]], 0
    for _ in range(25):
        claims = []
        for label, region in enumerate(regions, 1):
            shape = np.empty((2, 4))[region].shape
            weights = {offset: random.integers(0, 200, shape, np.int32) for offset in neighbour_offsets(2, 2)}
            energy = Energy(random.integers(-500, 250, shape, np.int32), weights, np.zeros(shape, np.int8))
            alone = Cutter().minimise(energy, gs.Monitor())
            claims.append(Claim(label, region, energy, alone, alone.mask.copy()))
        bits, options = 2 ** np.arange(8).reshape(2, 4), []
        for claim in claims:
            options.append(
                [(bits[claim.region][m].sum(), claim.energy.evaluate(m)) for m in all_masks(claim.mask.shape)]
            )
        pairs = [(a | b, x + y) for (a, x), (b, y) in itertools.product(*options[:2]) if not a & b]
        least = min(x + y for (a, x), (b, y) in itertools.product(pairs, options[2]) if not a & b)
        bounds = list(ascend(claims, settle(claims, gs.Monitor()), gs.Monitor()))
        held = [bits[claim.region][claim.mask].sum() for claim in claims]
        total = sum(claim.energy.evaluate(claim.mask) for claim in claims)
        assert sum(held) == np.bitwise_or.reduce(held)
        assert max(bounds, default=least) <= least <= total
        exact += least == total
    assert exact >= 20


PAIR = [ball((60, 90), (30, 32), 13), ball((60, 90), (30, 56), 13)]
CLICKS = [gs.Seeds([(30, 32)], 1), gs.Seeds([(30, 56)], 300)]


@pytest.mark.parametrize(
    ("prompts", "method"),
    [
        (CLICKS, "auto"),
        (CLICKS, "graphcut"),
        ([gs.Box((12, 14), (48, 74)), *CLICKS], "auto"),
        ([gs.Box((14, 16), (47, 49), 1), gs.Box((14, 40), (47, 73), 300)], "auto"),
        ([gs.Box((14, 16), (47, 49)), gs.Box((14, 40), (47, 73), 300)], "joint"),
    ],
)
def test_touching_objects_are_split(prompts, method):
    result = gs.segment(photograph(PAIR[0] | PAIR[1]), prompts, method=method)
    assert min(dice(result.labels == 1, PAIR[0]), dice(result.labels == 300, PAIR[1])) > 0.85
    assert result.energy == result.evaluate(result.labels) == result.evaluate(result.mask)
    assert result.lower_bound <= tightened(result, 10).lower_bound <= result.energy
    assert result.evaluate(result.labels * 2) == np.inf


def test_constraints_on_several_objects_are_refused():
    with pytest.raises(gs.InputError, match="one object at a time"):
        gs.segment(photograph(PAIR[0]), CLICKS, one_piece=True)


def test_a_click_picks_and_corrects_one_of_another_tools_labels():
    leak = ball(DISC.shape, (30, 56), 7) & ~DISC
    labels = np.where(DISC | leak, 7, 0) + 9 * ball(DISC.shape, (6, 6), 4)
    mask = gs.segment(photograph(DISC), [gs.Prior(labels), gs.Seeds([(30, 36)]), gs.Seeds([(30, 57)], 0)]).mask
    assert mask[DISC].all()
    assert mask[~DISC].sum() < 0.15 * leak.sum()


def test_a_few_drawn_slices_fill_the_volume_between_them():
    truth = ball((30, 40, 40), (15, 20, 20), 13)
    drawn = np.zeros_like(truth)
    drawn[[4, 15, 26]] = truth[[4, 15, 26]]
    mask = gs.segment(photograph(truth), [gs.Prior(drawn, drawn_axis=0)]).mask
    assert dice(mask[4:27], truth[4:27]) > 0.95


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (DISC * 255.0, "from 0 to 1"),
        ((255 * photograph(DISC).clip(0, 1)).astype(np.uint8), "unlike labels"),
        (DISC[1:], "shape"),
        (DISC * 0, "no object"),
    ],
)
def test_an_unusable_prior_is_named(prior, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.segment(photograph(DISC), [gs.Prior(prior)])


def test_doubt_points_to_where_the_evidence_is_weak():
    probability = ndi.gaussian_filter(DISC.astype(float), 0.5)
    probability[ball(DISC.shape, (30, 54), 5)] = 0.5
    result = gs.segment(np.zeros(DISC.shape), [gs.Prior(probability)])
    uncertainty, places = result.doubt()
    assert uncertainty.shape == result.region_labels.shape
    assert np.linalg.norm(places[0] - (30, 54)) <= 5
    assert uncertainty[30 - result.region[0].start, 30 - result.region[1].start] == 0


@pytest.mark.parametrize("shape", [(300, 700), (70, 80, 90)])
def test_a_box_above_the_budget_is_solved_coarse_to_fine(shape):
    truth = ball(shape, np.array(shape) // 2, 0.4 * min(shape))
    hole, accepted = tuple(np.array(shape) // 2), np.zeros(shape, bool)
    accepted[..., : shape[-1] // 2 - 20] = True
    prompts = [box_around(truth, 5), gs.Occupied(accepted)]
    result = gs.segment(photograph(truth), prompts, max_megavoxels=0.02)
    assert dice(result.mask, truth & ~accepted) > 0.97
    assert (result.lower_bound, result.gap, result.is_optimal) == (None, None, False)
    assert "band around a coarse solution" in result.verdict
    assert result.evaluate(result.mask) == result.energy
    assert not gs.segment(photograph(truth), [prompts[0], gs.Seeds([hole], 0)], max_megavoxels=0.02).mask[hole]
