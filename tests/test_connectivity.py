import functools
import heapq
import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from budgets import tightened
from oracles import all_masks, edges, pymaxflow_cut
from planar import planar_bound
from scenes import ball, box_around, dice, photograph
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.energy import BACKGROUND, OBJECT, Energy
from napari_graphseg.grid import neighbour_offsets
from napari_graphseg.settings import METHODS
from napari_graphseg.solvers.connectivity.dijkstra_gc import dijkstra_gc
from napari_graphseg.solvers.connectivity.joiner import Joiner
from napari_graphseg.solvers.connectivity.link import Constrained, Link, make_brush, room_for, sweep
from napari_graphseg.solvers.connectivity.proof import advances
from napari_graphseg.solvers.cut import Cutter


def random_energy(random, shape, reach, smoothness, top=1000):
    weights = {o: random.integers(0, smoothness + 1, shape, np.int32) for o in neighbour_offsets(len(shape), reach)}
    return Energy(random.integers(-top, 2 * top, shape, np.int32), weights, np.zeros(shape, np.int8))


def random_link(random, shape, width=1):
    ends = random.integers(0, shape, (3, len(shape)))
    return Link(ends[:1], ends[1 : random.integers(2, 4)], make_brush(width, np.ones(len(shape))))


def best_bound(constrained, energy, steps=None):
    floor = Cutter().minimise(constrained.energy, gs.Monitor()).lower_bound
    found = advances(constrained, np.ones(constrained.energy.hard.ndim), energy)
    return max((advance.lower_bound for advance in itertools.islice(found, steps)), default=floor)


def join(energy, links, steps=None):
    joiner = Joiner(energy, np.ones(energy.unary.ndim), Cutter(), gs.Monitor(), 2000)
    for link in links:
        joiner.join(link)
    return joiner, best_bound(Constrained(energy, links), joiner.state.value, steps)


@functools.cache
def every_mask(shape):
    return all_masks(shape)


def optimum(constrained):
    """By brute force."""
    energy, masks = constrained.energy, every_mask(constrained.energy.hard.shape)
    values = (masks * energy.unary).reshape(len(masks), -1).sum(axis=1)
    for here, there, weight in edges(energy.weights, energy.hard.shape):
        values += (masks[:, *here] != masks[:, *there]) * weight
    # All masks lie along a first axis, which neither the brush nor a piece crosses.
    faces = np.pad(ndi.generate_binary_structure(masks.ndim - 1, 1)[None], [(1, 1)] + [(0, 0)] * (masks.ndim - 1))
    is_allowed = masks[:, energy.hard == OBJECT].all(axis=1) & ~masks[:, energy.hard == BACKGROUND].any(axis=1)
    for link in constrained.links:
        pieces = ndi.label(room_for(np.pad(link.brush, ((0, 0), (1, 0))), masks), faces)[0]
        first, last = pieces[:, *link.sources.T, None], pieces[:, None, *link.targets.T]
        is_allowed &= ((first == last) & (first > 0)).any(axis=(1, 2))
    if constrained.one_piece:
        pieces = ndi.label(masks, faces)[0].reshape(len(masks), -1)
        is_allowed &= ((pieces == 0) | (pieces == pieces.max(axis=1, keepdims=True))).all(axis=1)
    if not is_allowed.any():
        return np.inf
    best = np.flatnonzero(is_allowed)[values[is_allowed].argmin()]
    assert constrained.evaluate(masks[best]) == values[best]
    return values[best]


def bound_unaided(constrained, best):
    """A bound stops at the energy that it is given, so the optimum itself would hide one that is too high."""
    return best_bound(constrained, best + 5000, steps=250)


TINY = [((3, 4), 1), ((3, 5), 2), ((2, 2, 3), 1), ((1, 9), 1)]


@pytest.mark.parametrize(("shape", "reach"), TINY)
@pytest.mark.parametrize("top", [3, 1000])
def test_bound_optimum_and_energy_are_in_order(shape, reach, top):
    random = np.random.default_rng([reach, top, *shape])
    for turn in range(12):
        energy = random_energy(random, shape, reach, top // (1 + turn % 5), top)
        links = [random_link(random, shape, random.integers(1, 4)) for _ in range(1 + turn % 3)]
        energy.hard.flat[5] = BACKGROUND * (turn % 2)
        constrained = Constrained(energy, links)
        best = optimum(constrained)
        if best == np.inf:
            with pytest.raises(gs.InputError, match="walled off"):
                join(energy, links)
            continue
        joiner, bound = join(energy, links, steps=250)
        assert constrained.evaluate(joiner.state.mask) == joiner.state.value
        assert max(bound, bound_unaided(constrained, best)) <= best <= joiner.state.value


@pytest.mark.parametrize(("shape", "reach"), TINY)
def test_the_bound_on_one_piece_is_below_the_optimum_and_near_it(shape, reach):
    random, proven, at_stake = np.random.default_rng([reach, *shape]), 0, 0
    for turn in range(20):
        energy = random_energy(random, shape, reach, 100)
        energy.hard.flat[random.integers(9, size=turn % 3)] = OBJECT
        energy.hard.flat[5] = BACKGROUND * (turn % 4 == 0)
        constrained = Constrained(energy, [random_link(random, shape, 2)] * (turn % 5 == 0), one_piece=True)
        if (best := optimum(constrained)) < np.inf:
            floor, bound = Cutter().minimise(energy, gs.Monitor()).lower_bound, bound_unaided(constrained, best)
            assert floor <= bound <= best
            proven, at_stake = proven + bound - floor, at_stake + best - floor
    assert proven > 0.8 * at_stake


def test_a_link_that_needs_only_a_brush_at_one_end_is_proven_however_dear_the_edges():
    random, shape = np.random.default_rng(0), (14, 15)
    for _ in range(4):
        energy = random_energy(random, shape, 2, 500, top=20)
        hard = np.pad(energy.hard[1:-1, 1:-1], 1, constant_values=BACKGROUND)
        energy, places = replace(energy, hard=hard), random.integers(3, 11, (5, 2))
        links = [Link(places, places, make_brush(3, np.ones(2)))]
        joiner, bound = join(energy, links)
        pinned = [joiner.pin(joiner.unconstrained, place[None], links[0].brush).value for place in places]
        assert bound == min(pinned) > joiner.unconstrained.value


def test_without_a_pairwise_term_the_result_is_optimal_and_proven():
    random = np.random.default_rng(0)
    for shape in [(3, 4), (14, 15), (5, 6, 7)] * 6:
        energy, links = random_energy(random, shape, 1, 0), [random_link(random, shape)]
        joiner, bound = join(energy, links)
        assert bound == joiner.state.value
        assert shape != (3, 4) or bound == optimum(Constrained(energy, links))


def plain_dijkstra_gc(energy, link):
    """Fig. 3.5 of the thesis: a cut from scratch for every step."""
    shape = energy.unary.shape

    def value(path):
        unary = energy.unary.astype(np.int64)
        unary[tuple(sweep(np.array(path), link.brush, shape).T)] = -(10**9)
        return energy.evaluate(pymaxflow_cut(unary, energy.weights)[1])

    start = (tuple(link.sources[0]),)
    queue, settled = [(value(start), start)], set()
    while True:
        cost, path = heapq.heappop(queue)
        if path[-1] in map(tuple, link.targets):
            return cost
        if path[-1] not in settled:
            settled.add(path[-1])
            for face in (*np.eye(len(shape), dtype=int), *-np.eye(len(shape), dtype=int)):
                voxel = tuple(face + path[-1])
                if voxel not in settled and min(voxel) >= 0 and all(np.less(voxel, shape)):
                    heapq.heappush(queue, (value((*path, voxel)), (*path, voxel)))


@pytest.mark.parametrize(
    ("shape", "reach", "width"), [((7, 8), 2, 1), ((7, 8), 1, 2), ((3, 4, 5), 1, 1), ((7, 7), 2, 3)]
)
def test_the_optimised_search_matches_the_plain_one(shape, reach, width):
    random = np.random.default_rng(width)
    for _ in range(6):
        energy, link = random_energy(random, shape, reach, 200_000, 10**6), random_link(random, shape, width)
        cutter, nothing = Cutter(), np.zeros(shape)
        joiner = Joiner(energy, np.ones(len(shape)), cutter, gs.Monitor(), 0)
        limits = {"ceiling": np.inf, "max_solves": 10**4, "monitor": gs.Monitor()}
        voxels = dijkstra_gc(cutter.graph, link, nothing == 0, ahead=nothing, toll=nothing, **limits)
        assert cutter.minimise(energy, gs.Monitor()).lower_bound == joiner.state.value
        assert joiner.pin(joiner.state, voxels, link.brush).value == plain_dijkstra_gc(energy, link)


@pytest.mark.parametrize(("shape", "ends"), [((21, 30), [(10, 3), (14, 26)]), ((9, 9, 20), [(3, 4, 2), (5, 4, 17)])])
def test_the_bound_sees_the_side_walls_of_a_link_through_flat_background(shape, ends):
    weights = {offset: np.full(shape, 100, np.int32) for offset in neighbour_offsets(len(shape), 1)}
    hard = np.pad(np.zeros(np.subtract(shape, 2), np.int8), 1, constant_values=BACKGROUND)
    energy = Energy(np.full(shape, 5, np.int32), weights, hard)
    joiner, bound = join(energy, [Link(*np.array(ends)[:, None], make_brush(1, np.ones(len(shape))))])
    assert bound >= 0.97 * joiner.state.value


@pytest.mark.parametrize("smoothness", [300, 1000, 3000])
def test_the_bound_is_as_tight_as_that_with_the_planar_subproblem(smoothness):
    random = np.random.default_rng(smoothness)
    for _ in range(3):
        energy, link = planar_problem(random, smoothness)
        joiner, bound = join(energy, [link], steps=2000)
        floor, cost = joiner.unconstrained.value, joiner.state.value - joiner.unconstrained.value
        planar = planar_bound(energy, link, joiner.unconstrained.mask)
        assert floor + 0.7 * cost <= planar <= bound + 0.005 * cost


def planar_problem(random, smoothness, shape=(11, 16)):
    energy = random_energy(random, shape, 1, smoothness, top=200)
    ends = np.column_stack([random.integers(2, shape[0] - 2, 2), (2, shape[1] - 3)])
    hard = np.pad(energy.hard[1:-1, 1:-1], 1, constant_values=BACKGROUND)
    hard[tuple(ends.T)] = OBJECT
    return replace(energy, hard=hard), Link(ends[:1], ends[1:], make_brush(1, np.ones(2)))


def broken_line():
    """A line three voxels wide that fades in the middle, and another tool's mask that misses that part."""
    truth = np.zeros((40, 90), bool)
    for column in range(8, 82):
        row = round(20 + 8 * np.sin(column / 9))
        truth[row - 1 : row + 2, column] = True
    broken = truth.copy()
    broken[:, 35:58] = False
    return photograph(truth, 0) * np.where(broken.any(axis=0), 1, 0.6) + photograph(0 * truth, 0.04), truth, broken


@pytest.mark.parametrize("width", [None, 1, 3])
@pytest.mark.parametrize("to_object", [False, True])
def test_a_connection_mends_a_prior_along_the_filament(width, to_object):
    image, truth, broken = broken_line()
    np.testing.assert_array_equal(gs.segment(image, [gs.Prior(broken)]).mask, broken)
    first, last = np.argwhere(broken[:, 60:])[20] + (0, 60), np.argwhere(broken[:, :30])[30]
    first[0], last[0] = (np.flatnonzero(truth[:, end[1]])[1] for end in (first, last))
    result = gs.segment(image, [gs.Prior(broken), gs.Connect(first, None if to_object else last, width)])
    assert ndi.label(result.mask)[1] == 1
    assert ndi.distance_transform_edt(~truth)[result.mask].max() <= 2
    assert result.evaluate(broken) == np.inf
    assert result.relative_gap == 1
    tight = tightened(result, 100)
    assert tight.relative_gap < 0.1
    np.testing.assert_array_equal(tight.mask, result.mask)
    assert result.lower_bound < tight.lower_bound <= tight.energy == tight.evaluate(tight.mask)
    assert tight.is_optimal or "of this connection's cost is proven necessary" in tight.verdict
    assert tight.better is None or tight.lower_bound <= tight.better.energy == tight.evaluate(tight.better.mask)


def test_one_piece_joins_what_is_near_and_drops_what_is_far():
    main, near, far = ball((50, 120), (25, 20), 12), ball((50, 120), (25, 42), 8), ball((50, 120), (25, 110), 2)
    result = gs.segment(photograph(main | near | far), [gs.Prior(main | near | far)], one_piece=True)
    assert ndi.label(result.mask)[1] == 1
    assert result.mask[main | near].mean() > 0.98
    assert not result.mask[far].any()
    assert result.evaluate(main | near | far) == np.inf
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)
    assert tightened(result, 200).relative_gap < 0.1


def test_a_tight_box_that_barely_changes_the_mask_is_proven():
    disc = ball((60, 60), (30, 30), 15)
    result = gs.segment(photograph(disc), [gs.Prior(disc), gs.Box((7, 7), (54, 54))], tight_box=True)
    assert result.relative_gap == 1
    assert dice(result.mask, disc) > 0.9
    assert tightened(result, 600).relative_gap < 0.1


@pytest.mark.parametrize(("shape", "width"), [((24, 50), 2), ((24, 50), 5), ((10, 10, 20), 3)])
def test_a_wide_link_takes_the_cheapest_path_and_pays_for_its_width(shape, width):
    random = np.random.default_rng(width)
    energy = random_energy(random, shape, 4 - len(shape), 50, top=200)
    energy = replace(energy, unary=np.abs(energy.unary))
    ends = np.array([np.full(len(shape), 3), np.subtract(shape, 4)])
    joiner, bound = join(energy, [Link(ends[:1], ends[1:], make_brush(width, np.ones(len(shape))))], steps=150)
    assert bound >= 0.9 * joiner.state.value


@pytest.mark.parametrize("shape", [(50, 60), (24, 26, 28)])
def test_a_tight_box_is_reached_on_every_side_without_thin_spurs(shape):
    core = ball(shape, np.array(shape) // 2, 4)
    box = gs.Box((3,) * len(shape), np.subtract(shape, 3))
    result = gs.segment(photograph(core), [gs.Prior(core), box], tight_box=True)
    thick = np.argwhere(ndi.binary_opening(result.mask))
    slack = 0.15 * np.subtract(box.stop, box.start)
    assert (thick.min(axis=0) <= box.start + slack).all()
    assert (thick.max(axis=0) >= np.subtract(box.stop, 1) - slack).all()
    assert ndi.label(result.mask)[1] == 1
    assert result.evaluate(core) == np.inf


@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_the_constraints(method):
    disc = ball((60, 80), (30, 28), 13)
    segmenter = gs.Segmenter(photograph(disc), method=method, one_piece=True, tight_box=True)
    prompts = [box_around(disc), gs.Connect((30, 52), width=2)]
    result = tightened(segmenter.solve(prompts), 5)
    assert ndi.label(result.mask)[1] == 1
    assert result.mask[30, 52]
    assert dice(result.mask, disc) > 0.7
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)
    np.testing.assert_array_equal(segmenter.solve(prompts).mask, result.mask)


def test_awkward_terminals():
    image, truth, _ = broken_line()
    segmenter, prior = gs.Segmenter(image), gs.Prior(truth)
    assert segmenter.solve([prior, gs.Connect((5, 5), (5, 5))]).mask[5, 5]
    wall = gs.Seeds([(row, 45) for row in range(40)], 0)
    for prompts, cause in [
        ([wall, gs.Connect((5, 5), (5, 80))], r"Prompt 3 \(Connect\) is walled off"),
        ([gs.Connect((5, 5), (5, 95))], r"Prompt 2 \(Connect\) has the point \(5, 95\) outside"),
        ([gs.Connect((5, 5)), gs.Seeds([(5, 5)], 0)], r"Prompt 2 \(Connect\) ends at \(5, 5\)"),
        ([gs.Connect((5, 5, 5))], "coordinates"),
    ]:
        with pytest.raises(gs.InputError, match=cause):
            segmenter.solve([prior, *prompts])
    with pytest.raises(gs.InputError, match="width"):
        gs.Connect((1, 1), width=0)


def test_the_relative_gap_is_over_the_cost_of_the_connection():
    image, truth, _ = broken_line()
    result = replace(gs.segment(image, [gs.Prior(truth)]), energy=-100, lower_bound=-118, unconstrained_energy=-200)
    assert (result.gap, result.relative_gap) == (18, 0.18)
    assert result.verdict.startswith("82% of this connection's cost is proven necessary")


@pytest.mark.parametrize("shape", [(60, 110), (14, 40, 80)])
@pytest.mark.parametrize("noise", [0, 0.08])
def test_a_link_across_plain_background_is_thin_and_says_so(shape, noise):
    middle = np.array(shape) // 2
    disc, far = ball(shape, (*middle[:-1], 16), 10), (*middle[:-1], shape[-1] - 14)
    result = gs.segment(photograph(disc, noise), [gs.Prior(disc), gs.Connect(far)])
    gap = far[-1] - 26
    assert (result.mask & ~disc).sum() < 1.6 * gap
    assert 0.7 * gap <= int(re.search(r"Prompt 2 \(Connect\) crosses (\d+) voxels of plain", result.verdict)[1]) <= gap
    assert result.caveat in tightened(result, 5).verdict
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)


@pytest.mark.parametrize("gain", [1, -1])
def test_a_link_follows_a_faint_filament_round_a_bend(gain):
    shape, turn = (80, 110), np.linspace(0, np.pi, 300)
    line = np.zeros(shape, bool)
    line[np.rint(60 - 42 * np.sin(turn)).astype(int), np.rint(50 - 30 * np.cos(turn)).astype(int)] = True
    distance, disc = ndi.distance_transform_edt(~line), ball(shape, (62, 20), 11)
    image = gain * photograph(np.maximum(disc, 0.25 * (distance <= 1)), 0.05)
    result = gs.segment(image, [gs.Prior(disc), gs.Box((5, 3), (78, 100)), gs.Connect((58, 80))])
    assert distance[result.mask & ~ndi.binary_dilation(disc, iterations=2)].max() <= 3
    assert dice(result.mask & ~disc, (distance <= 1) & ~disc) > 0.7
    assert not result.caveat
    tight = tightened(result, 5)
    assert tight.lower_bound <= tight.energy == tight.evaluate(tight.mask)
