"""`trace_tree` on drawn arbors, and the command line's way to it."""

import numpy as np
import pytest
from budgets import tightened
from commands import run, write_image
from scenes import ball, dice, photograph
from scipy.spatial import KDTree

import napari_graphseg as gs
from napari_graphseg.io.swc import read_swc
from napari_graphseg.monitor import Monitor
from napari_graphseg.terms.volume import Volume
from napari_graphseg.tracing.arbor import _doubts
from napari_graphseg.tracing.growth import DOUBTFUL, TreeClicks
from napari_graphseg.tracing.soma import find_soma
from napari_graphseg.tracing.tree import Tree
from napari_graphseg.tracing.tree_tracer import TreeTracer
from napari_graphseg.tracing.tubes import densified, tube

# The last tip curls back, so that the trunk is nearer to it than its own branch's fork.
POINTS = np.array(
    [(20, 70, 50), (20, 70, 100), (12, 25, 140), (24, 90, 150), (28, 120, 110), (20, 84, 75), (20, 70, 8)]
)
PARENTS = np.array([-1, 0, 1, 1, 3, 4, 0])


def drawn(spacing=(1, 1), radii=1.7, zoom=1):
    """A mask, and its tree in voxels."""
    spacing, axes = np.array(spacing, float), slice(-len(spacing), None)
    mask = np.zeros((zoom * np.array([40, 136, 168])[axes] / spacing).astype(int), bool)
    tree = Tree(zoom * POINTS[:, axes] * 1.0, np.ones(len(POINTS)) * radii, PARENTS, np.zeros(len(POINTS), int))
    mask[*tube(tree, spacing, mask.shape).T] = True
    return mask, tree.scaled(1 / spacing)


def share_near(points, others, within=3):
    return np.mean(KDTree(others).query(points)[0] <= within)


def assert_covers(result, tree, within=3):
    wanted = densified(tree, np.ones(len(result.shape)), result.shape)[0].points
    assert min(share_near(wanted, result.nodes, within), share_near(result.nodes, wanted, within)) > 0.9


@pytest.mark.parametrize(("spacing", "sign"), [((1, 1), 1), ((1, 1), -1), ((2, 1, 1), 1)])
def test_tips_are_wired_to_the_root_in_any_order_and_no_stretch_twice(spacing, sign):
    mask, tree = drawn(spacing)
    image, tips = sign * photograph(mask), tree.points[tree.tips]
    result = gs.trace_tree(image, tree.points[0], tips, spacing)
    found, wanted = result.tree.scaled(spacing), tree.scaled(spacing)
    distances = found.summed(found.steps)[KDTree(result.nodes).query(tips)[1]]
    assert distances == pytest.approx(wanted.summed(wanted.steps)[tree.tips], rel=0.08)
    assert result.length == pytest.approx(wanted.length, rel=0.06) and len(found.tips) == len(tips)
    assert dice(result.labels > 0, mask) > 0.7 and result.lower_bound <= result.energy and not result.doubts.any()
    again = gs.trace_tree(image, tree.points[0], [*tips[::-1], tips[0]], spacing)
    assert np.array_equal(again.nodes, result.nodes) and np.array_equal(again.parents, result.parents)


@pytest.mark.parametrize(("spacing", "sign", "soma"), [((1, 1), 1, 0), ((1, 1), -1, 18), ((2, 1, 1), 1, 12)])
def test_the_arbor_is_proposed_from_a_root_even_off_the_middle_of_a_soma(spacing, sign, soma):
    mask, tree = drawn(spacing)
    image = sign * photograph(mask | ball(mask.shape, tree.points[0], soma, spacing))
    root = tree.points[0] + soma / 3 * (np.arange(mask.ndim) == mask.ndim - 1)
    result = gs.trace_tree(image, root, spacing=spacing)
    assert_covers(result, tree)
    weakest = np.concatenate([result.weakest_of(branch) for branch in result.branches])
    assert np.linalg.norm((weakest - tree.points[0]) * spacing, axis=1).min() >= soma


def test_a_thick_trunk_is_no_soma_and_does_not_hide_its_twigs():
    mask, tree = drawn(radii=[9, 4, 1, 1, 1, 1, 9], zoom=2)
    image = photograph(mask)
    assert find_soma(Volume(image), np.array([140, 60])) is None
    assert_covers(gs.trace_tree(image, (140, 60)), tree, within=4)


def test_a_stub_before_a_gap_shares_its_doubt():
    gap = np.array([0, 0, 500, 500, 0, 0, 0, 0, 0, 0.0])
    assert (_doubts(1.0 * (gap == 0), gap) >= DOUBTFUL).all()
    later = np.append(np.zeros(20), gap)
    assert np.flatnonzero(_doubts(1.0 * (later == 0), later) >= DOUBTFUL)[0] == 22


def test_what_a_tracer_did_before_changes_nothing():
    mask, tree = drawn()
    image = photograph(mask | ball(mask.shape, tree.points[0], 14))
    tracer, tips = TreeTracer(image), tree.points[tree.tips]
    for clicks in (TreeClicks.of(tree.points[0], tips[:1]), TreeClicks.of((70, 53)), TreeClicks.of((70, 53), tips)):
        assert np.array_equal(tracer.trace(clicks).nodes, TreeTracer(image).trace(clicks).nodes)
        tracer.route_to(np.array([5, 5]), Monitor())


@pytest.mark.parametrize(
    ("root", "tips", "words"),
    [
        ((5, 5, 5), None, "needs 2 coordinates"),
        ((5, 5), [(5, 9), (5, 99)], "Tip 2"),
        ((5, 5), [(1, 2, 3)], "tips of 2 coordinates"),
        ((5, 5), None, "No filament leads away"),
    ],
)
def test_clicks_that_make_no_tree_are_refused(root, tips, words):
    with pytest.raises(gs.InputError, match=words):
        gs.trace_tree(np.zeros((40, 40)), root, tips)


@pytest.mark.parametrize("tips", [[(25, 140), (84, 75), (70, 8)], None])
def test_the_command_line_and_replay_give_the_library_s_tree(capsys, monkeypatch, tmp_path, tips):
    monkeypatch.chdir(tmp_path)
    image = photograph(drawn()[0]).astype(np.float32)
    write_image("a.tif", image)
    clicks = [f"--click={y},{x}" for y, x in [(70, 50), *(tips or [])]]
    assert run(capsys, "trace", "a.tif", "--tree", *clicks, "--project", "p.graphseg", "--branches", "b.csv")[0] == 0
    (tree,) = read_swc("a_labels.swc").trees
    assert tree.length == pytest.approx(gs.trace_tree(image, (70, 50), tips, spacing=(0.5, 0.5)).length, rel=1e-3)
    assert len((tmp_path / "b.csv").read_text("utf-8-sig").splitlines()) == 1 + len(tree.branch_starts)
    assert run(capsys, "replay", "p.graphseg")[0] == 0


def test_cancelling_ends_a_tree_s_tightening_and_raises_nothing():
    mask, tree = drawn()
    mask[:, 62:92] = False
    result = gs.trace_tree(photograph(mask), tree.points[0], [(25, 140)])
    assert not result.is_optimal
    monitor = Monitor()
    monitor.cancel()
    assert result.tighten(monitor=monitor).lower_bound == result.lower_bound
    assert tightened(result, 50).lower_bound > result.lower_bound
