import tracemalloc

import numpy as np
import pytest
from oracles import brute_force, pymaxflow_cut
from scipy import ndimage as ndi

import napari_graphseg as gs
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
        count, links = random.integers(1, 6), 2 * unary.size
        ends = random.integers(0, count, links), random.integers(0, unary.size, links)
        hubs = Hubs(random.integers(-40, 41, count), *ends, *random.integers(0, 5, (2, links)))
        graph = gs.GridGraph(unary, weights, hubs=hubs)
        for _ in range(4):
            assert_solves_to(graph, pymaxflow_cut(unary, weights, hubs))
            point, amount = random.integers(0, unary.shape), random.integers(-99, 100)
            graph.add_unary([point], [amount])
            unary[tuple(point)] += amount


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


@pytest.mark.parametrize(("top", "limit"), [(1000, 35), (10**6, 45)])
def test_bytes_a_voxel(top, limit):
    unary, weights = random_terms(np.random.default_rng(0), (100, 100, 100), 1, top)
    unary *= 4
    gs.GridGraph(unary[:2], {offset: weight[:2] for offset, weight in weights.items()}).solve()
    tracemalloc.start()
    gs.GridGraph(unary, weights).solve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak / unary.size <= limit
