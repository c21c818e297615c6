import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
from oracles import brute_force, pymaxflow_cut
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.flow import chunks, cold_start, layout, planting, slabs
from napari_graphseg.flow.diffusion import blocks
from napari_graphseg.flow.layout import Hubs
from napari_graphseg.grid import neighbour_offsets

NEIGHBOURHOODS = [(2, 1), (2, 2), (3, 1), (3, 2), (3, 3)]


def random_terms(random, shape, reach, top):
    weights = {offset: random.integers(0, top + 1, shape) for offset in neighbour_offsets(len(shape), reach)}
    return random.integers(-3 * top, 3 * top + 1, shape), weights


def smooth_terms(random, shape, reach):
    """Weak unaries in blobs under strong edges, so that flow travels far."""
    field = ndi.gaussian_filter(random.normal(size=shape), 4)
    unary = (60 * field / field.std() + random.normal(0, 60, shape)).astype(np.int64)
    return unary, random_terms(random, shape, reach, 400 // reach**2)[1]


def random_hubs(random, size, count, links, top):
    ends = random.integers(0, count, links), random.integers(0, size, links)
    return Hubs(random.integers(-10 * top, 10 * top + 1, count), *ends, *random.integers(0, top + 1, (2, links)))


@pytest.fixture
def as_if_large(monkeypatch):
    """Small graphs take the way of large ones: diffusion, in blocks and slabs, and all work in chunks on threads."""
    monkeypatch.setattr(cold_start, "TRIAL_STEPS", 0)
    monkeypatch.setattr(cold_start, "TRIAL_STEPS_AN_EDGE", 0.01)
    monkeypatch.setattr(blocks, "MAX_BLOCK_BYTES", 3000)
    monkeypatch.setattr(blocks, "FAR_ITERATIONS", 12)
    monkeypatch.setattr(layout, "MIN_PARALLEL_EDGES", 0)
    monkeypatch.setattr(slabs, "MIN_SHARED_VOXELS", 1)
    monkeypatch.setattr(slabs, "MIN_SLAB_ROOTS", 1)
    monkeypatch.setattr(slabs, "MIN_SLAB_THICKNESS", 1)
    for module in (chunks, layout, planting):
        monkeypatch.setattr(module, "CHUNK", 100)


def assert_solves_to(graph, expected):
    mask = graph.solve().mask
    assert graph.lower_bound() == expected[0]
    np.testing.assert_array_equal(mask, expected[1])


@pytest.mark.parametrize(("ndim", "reach"), NEIGHBOURHOODS)
@pytest.mark.parametrize("top", [1, 1000])
def test_random_and_tie_rich_graphs_match_pymaxflow(ndim, reach, top):
    random = np.random.default_rng([ndim, reach, top])
    for _ in range(40):
        terms = random_terms(random, tuple(random.integers(1, 8, ndim)), reach, top)
        assert_solves_to(gs.GridGraph(*terms), pymaxflow_cut(*terms))


@pytest.mark.parametrize("top", [2, 10**6, 2**54])
@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (3, 3), (2, 4)])
def test_offsets_of_either_sign_and_one_way_arcs_match_brute_force(shape, top):
    random = np.random.default_rng([*shape, top])
    for _ in range(6):
        unary, weights = random_terms(random, shape, 2, top)
        weights[(0, -1)], weights[(-1, 1)] = random.integers(0, top, shape), weights.pop((1, -1))
        one_way = {offset: random.integers(0, top, shape) for offset in [(1, 0), (-1, 0), (-1, -1)]}
        assert_solves_to(gs.GridGraph(unary, weights, one_way=one_way), brute_force(unary, weights, one_way))


@pytest.mark.parametrize(("ndim", "reach"), [(2, 2), (3, 1)])
def test_long_runs_of_updates_match_a_cold_solve(ndim, reach):
    random = np.random.default_rng(ndim)
    unary, weights = smooth_terms(random, (24, 24) if ndim == 2 else (8, 9, 10), reach)
    graph = gs.GridGraph(unary, weights)
    for turn in range(300):
        if turn % 25 == 24:
            change = random.integers(-40, 41, unary.shape) * (random.random(unary.shape) < random.choice([0.1, 1]))
            graph.add_to_all(change)
            unary = unary + change
        points = random.integers(0, unary.shape, (random.integers(1, 12), ndim))
        amounts = random.integers(-1, 2, len(points)) * 10 ** random.integers(1, 5 if turn < 250 else 13)
        graph.add_unary(points, amounts)
        np.add.at(unary, tuple(points.T), amounts)
        if turn % 3:
            assert_solves_to(graph, pymaxflow_cut(unary, weights))


@pytest.mark.parametrize(
    ("shape", "reach"), [((150, 260), 2), ((40, 30, 30), 1), ((12, 70, 50), 3), ((1, 190, 190), 1)]
)
def test_any_number_of_threads_gives_the_same_mask(shape, reach):
    terms = smooth_terms(np.random.default_rng(reach), shape, reach)
    expected = pymaxflow_cut(*terms)
    assert 0 < expected[1].mean() < 1
    for threads in (1, 2, 3, 5):
        assert_solves_to(gs.GridGraph(*terms, threads=threads), expected)


def test_hubs_match_pymaxflow_before_and_after_updates():
    random = np.random.default_rng(0)
    for _ in range(60):
        unary, weights = random_terms(random, tuple(random.integers(1, 12, 2)), 2, 6)
        hubs = random_hubs(random, unary.size, random.integers(1, 6), 2 * unary.size, 4)
        graph = gs.GridGraph(unary, weights, hubs=hubs)
        for _ in range(4):
            assert_solves_to(graph, pymaxflow_cut(unary, weights, hubs))
            point, amount = random.integers(0, unary.shape), random.integers(-99, 100)
            graph.add_unary([point], [amount])
            unary[tuple(point)] += amount


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize(
    ("ndim", "reach", "top", "has_hubs"),
    [(2, 1, 1, False), (2, 2, 1000, False), (3, 1, 10**6, False), (3, 3, 1000, False), (2, 2, 6, True)],
)
def test_diffusion_in_blocks_keeps_the_cut_exact(ndim, reach, top, has_hubs):
    random = np.random.default_rng([ndim, reach, top])
    for threads in (1, 2, 3, 5) * 3:
        unary, weights = random_terms(random, tuple(random.integers(1, 30 if ndim == 2 else 10, ndim)), reach, top)
        hubs = random_hubs(random, unary.size, min(5, unary.size), 2 * unary.size, top) if has_hubs else None
        graph = gs.GridGraph(unary, weights, hubs=hubs, threads=threads)
        assert_solves_to(graph, pymaxflow_cut(unary, weights, hubs))
        change = random.integers(-top, top + 1, unary.shape)
        graph.add_to_all(change)
        assert_solves_to(graph, pymaxflow_cut(unary + change, weights, hubs))


@pytest.mark.usefixtures("as_if_large")
def test_diffusion_keeps_huge_and_one_way_terms_exact():
    random = np.random.default_rng(0)
    for top in (3, 2**54) * 6:
        unary, weights = random_terms(random, (3, 3), 2, top)
        one_way = {(-1, 0): (random.random((3, 3)) < 0.3) * 2**55}
        assert_solves_to(gs.GridGraph(unary, weights, one_way=one_way), brute_force(unary, weights, one_way))


@pytest.mark.parametrize(
    ("shape", "reach", "has_hubs"), [((400, 90), 2, False), ((400, 90), 2, True), ((90, 20, 20), 1, False)]
)
def test_diffusion_does_nearly_all_the_work_and_alike_on_any_threads(shape, reach, has_hubs, monkeypatch):
    monkeypatch.setattr(blocks, "MIN_SLAB_CELLS", 1)
    random = np.random.default_rng(0)
    terms = smooth_terms(random, shape, reach)
    hubs = random_hubs(random, terms[0].size, 50, terms[0].size, 20) if has_hubs else None
    graphs = [gs.GridGraph(*terms, hubs=hubs) for _ in range(3)]
    start, least = graphs[0].lower_bound(), pymaxflow_cut(*terms, hubs)[0]
    for graph, threads in zip(graphs, (1, 2, 5), strict=True):
        blocks.diffuse(graph.network, graph.layout, threads, gs.Monitor())
        np.testing.assert_array_equal(graph.network.residual, graphs[0].network.residual)
        assert 0 <= least - graph.lower_bound() < 0.05 * (least - start)


def test_hubs_are_scaled_with_float_terms():
    hubs = Hubs([-3], [0, 0], [0, 1], [0, 0], [2, 2])
    graph = gs.GridGraph([[0.5, 1.5, 0.25]], {(0, 1): 0.125}, hubs=hubs)
    assert_solves_to(graph, (-0.875, [[True, True, False]]))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"voxel": [0, 2]}, "one of 2 voxels"),
        ({"hub": [0, -1]}, "one of 1 hubs"),
        ({"hub": [0, 0.5]}, "integers"),
        ({"to_hub": [1, -1]}, "0 or more"),
        ({"to_hub": [1, 1, 1]}, "shape"),
        ({"from_hub": [1, 2**62]}, "overflow"),
    ],
)
def test_bad_hubs_are_named(fault, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.GridGraph([[1, -1]], {(0, 1): 1}, hubs=Hubs([0], [0, 0], [0, 1], [1, 1], [1, 1])._replace(**fault))


@pytest.mark.usefixtures("as_if_large")
def test_floats_are_converted_in_chunks():
    unary, weights = random_terms(np.random.default_rng(0), (20, 30), 1, 50)
    seeded = unary.astype(float)
    seeded[17, 3], unary[17, 3] = np.inf, 10**6
    assert_solves_to(gs.GridGraph(seeded, weights), pymaxflow_cut(unary, weights))


def test_the_largest_integers_hold_and_can_be_taken_back():
    top = np.iinfo(np.int64).max
    unary, weights = np.array([[-top, 5, 5, top, -3]]), {(0, 1): np.array([[top, 7, 1, 1, 0]])}
    graph = gs.GridGraph(unary, weights)
    assert_solves_to(graph, brute_force(unary, weights))
    graph.add_unary([[0, 0], [0, 3], [0, 3]], [top, -top, -top])
    assert_solves_to(graph, brute_force(np.array([[0, 5, 5, -top, -3]]), weights))


def test_floats_and_infinities():
    unary = np.array([[-np.inf, 0.3, 0.1, -0.2, 1e30]], np.float32)
    graph = gs.GridGraph(unary, {(0, 1): [[np.inf, 0.25, 0.5, 0.2, 0]]})
    assert graph.solve().mask.tolist() == [[True, True, True, True, False]]
    graph.add_unary([[0, 2]], [0.5])
    assert graph.solve().mask.tolist() == [[True, True, False, False, False]]


def test_hard_constraints_in_conflict_are_refused():
    with pytest.raises(gs.InputError, match="infinite"):
        gs.GridGraph([[-np.inf, np.inf]], {(0, 1): np.inf}).solve()


@pytest.mark.parametrize(
    ("unary", "weights", "cause"),
    [
        ([[np.nan, 1]], {}, "NaN"),
        ([[1, 1]], {(0, 1): [[np.nan, 1]]}, "NaN"),
        ([[1, 1]], {(0, 1): [[-1, 1]]}, "negative"),
        ([[1, 1]], {(0, 1): [1, 1, 1]}, "shape"),
        ([[1, 1]], {(0, 2): 1}, "offset"),
        ([[1, 1]], {(1,): 1}, "offset"),
        ([["a"]], {}, "real numbers"),
        (np.zeros((0, 3)), {}, "shape"),
    ],
)
def test_bad_terms_are_named(unary, weights, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.GridGraph(unary, weights)


@pytest.mark.parametrize(("points", "amounts"), [([[0, 2]], [1]), ([[-1, 0]], [1]), ([[0]], [1]), ([[0, 0]], [0.5])])
def test_a_bad_update_changes_nothing(points, amounts):
    graph = gs.GridGraph([[-2, 3]], {(0, 1): 1})
    with pytest.raises(gs.InputError):
        graph.add_unary(points, amounts)
    assert_solves_to(graph, (-1, [[True, False]]))


class CancelsAfter(gs.Monitor):
    def __init__(self, checks):
        super().__init__()
        self.left = checks

    def check(self):
        self.left -= 1
        if self.left < 0:
            raise gs.Cancelled


@pytest.mark.parametrize("checks", [0, 5, 9, 10, 12])
def test_a_cancelled_solve_can_go_on(checks):
    terms = smooth_terms(np.random.default_rng(1), (40, 64, 64), 1)
    graph = gs.GridGraph(*terms, threads=2)
    with pytest.raises(gs.Cancelled):
        graph.solve(CancelsAfter(checks))
    graph.add_unary([[3, 3, 3]], [-5000])
    terms[0][3, 3, 3] -= 5000
    assert_solves_to(graph, pymaxflow_cut(*terms))


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("has_hubs", [False, True])
def test_cancelling_at_any_check_leaves_a_valid_flow(has_hubs):
    random = np.random.default_rng(2)
    terms = smooth_terms(random, (16, 20), 2)
    hubs = random_hubs(random, terms[0].size, 4, 300, 20) if has_hubs else None
    expected, counter = pymaxflow_cut(*terms, hubs), CancelsAfter(10**6)
    gs.GridGraph(*terms, hubs=hubs, threads=2).solve(counter)
    for checks in range(10**6 - counter.left):
        graph = gs.GridGraph(*terms, hubs=hubs, threads=2)
        with suppress(gs.Cancelled):
            graph.solve(CancelsAfter(checks))
        assert_solves_to(graph, expected)


@pytest.mark.parametrize(("top", "limit"), [(1000, 35), (10**6, 45)])
def test_bytes_a_voxel(top, limit):
    unary, weights = random_terms(np.random.default_rng(0), (100, 100, 100), 1, top)
    unary *= 4
    gs.GridGraph(unary, weights).solve()  # Compiling takes memory too.
    tracemalloc.start()
    gs.GridGraph(unary, weights).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / unary.size <= limit
