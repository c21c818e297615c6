"""Editing, drawing, skeletonising and measuring trees, with no project."""

import warnings

import numpy as np
import pytest

from napari_graphseg import InputError
from napari_graphseg.io.swc import Swc, write_swc
from napari_graphseg.tracing import editing, skeleton
from napari_graphseg.tracing.morphometry import branches_of, sholl
from napari_graphseg.tracing.skeleton import skeletonise
from napari_graphseg.tracing.tree import Tree
from napari_graphseg.tracing.tubes import claimed, densified, tube


def tree_of(points, parents, radii=2.0):
    count = len(parents)
    return Tree(np.array(points, float), np.broadcast_to(radii, count) * 1.0, np.array(parents), np.zeros(count, int))


def random_tree(count, seed=0, forking=0.1):
    """Its nodes come in no order, as in some files."""
    rng = np.random.default_rng(seed)
    parents = np.where(rng.random(count) < forking, rng.random(count) * np.arange(count), np.arange(count) - 1)
    tree = tree_of(rng.normal(0.3, 1, (count, 3)), [-1, *parents[1:].astype(int)], rng.uniform(0.5, 2, count))
    tree.points[:] = np.transpose([tree.summed(axis) for axis in tree.points.T])
    order = rng.permutation(count)
    return tree.take(order, np.where(order == 0, -1, order.argsort()[tree.parents[order]]))


def mask_of(tree, shape, spacing=1):
    mask = np.zeros(shape, bool)
    mask[tuple(tube(tree, np.ones(len(shape)) * spacing, shape).T)] = True
    return mask


def segments(*trees):
    return sorted(sorted(map(tuple, ends)) for tree in trees for ends in tree.points[tree.edges].tolist())


def is_in_order(tree):
    return tree.parents[0] == -1 and (tree.parents[1:] >= 0).all() and (tree.edges[:, 0] < tree.edges[:, 1]).all()


FORK = tree_of([(0, 0), (0, 4), (3, 8), (-3, 4), (-3, 8)], [-1, 0, 1, 1, 3])


def test_a_fork_on_paper():
    assert (FORK.root, FORK.forks.tolist(), FORK.tips.tolist()) == (0, [1], [2, 4])
    assert FORK.branch_of.tolist() == [0, 0, 1, 2, 2]
    branches = branches_of(FORK, np.array([[0, 2, 2, np.nan, np.nan], [1, 1, 1, 1, 1]]).T)
    assert (branches.parents.tolist(), branches.orders.tolist()) == ([-1, 0, 0], [1, 2, 2])
    assert (branches.lengths.tolist(), branches.path_distances.tolist()) == ([4, 5, 7], [4, 9, 11])
    np.testing.assert_allclose(branches.tortuosities, [1, 1, 1.4])
    np.testing.assert_allclose(branches.intensities, [[1, 1], [2, 1], [np.nan, 1]])
    assert sholl(FORK, 3).crossings.tolist() == [1, 2]


def test_a_single_point_has_no_branch():
    point = tree_of([(1, 1)], [-1])
    assert len(point.tips) == len(branches_of(point).lengths) == len(sholl(point).radii) == 0
    assert len(editing.rerooted(point, 0).parents) == 1
    assert mask_of(point, (9, 9)).sum() == 11


@pytest.mark.parametrize("step", [0, -1, np.nan, np.inf, 1e-9])
def test_a_useless_sholl_step_is_refused(step):
    with pytest.raises(InputError, match="step"):
        sholl(FORK, step)


@pytest.mark.parametrize("seed", range(5))
def test_edits_keep_every_edge(seed):
    tree = random_tree(200, seed)
    node = int(np.setdiff1d(tree.parents, [-1, tree.root])[7])
    turned = editing.rerooted(tree, node)
    assert is_in_order(turned) and (turned.points[0] == tree.points[node]).all()
    near, far = editing.cut(tree, node)
    whole = editing.joined(near, editing.with_node_at(near, tree.points[node], 1e-6)[1], far, far.root)
    assert segments(tree) == segments(turned) == segments(near, far) == segments(whole)
    assert (far.points[far.root] == tree.points[node]).all()


def test_types_go_from_the_fork_outwards_and_spare_the_soma():
    assert editing.typed(FORK, 4, "axon").types.tolist() == [0, 0, 0, 2, 2]
    assert editing.typed(FORK, 1, "dendrite").types.tolist() == [3] * 5
    with_soma = editing.typed(editing.typed(FORK, 0, "soma"), 2, "soma")
    assert with_soma.types.tolist() == [1, 0, 0, 0, 0] and with_soma.points[0].tolist() == [3, 8]
    assert editing.typed(with_soma, 1, "axon").types.tolist() == [1, 2, 2, 2, 2]
    with pytest.raises(InputError, match="The kinds are"):
        editing.typed(FORK, 1, "twig")


def test_a_stretch_stays_on_one_branch():
    new = editing.rerouted(FORK, editing.stretch_nodes(FORK, 4, 1), np.array([(-1, 5), (-2, 7)]), np.ones(2))
    assert new.points[3:].tolist() == [[-1, 5], [-2, 7], [-3, 8]] and new.parents.tolist() == [-1, 0, 1, 1, 3, 4]
    with pytest.raises(InputError, match="one branch"):
        editing.stretch_nodes(FORK, 0, 4)


def test_a_chain_of_100_000_nodes_needs_no_recursion():
    tree = random_tree(100_000, forking=0)
    turned = editing.rerooted(tree, int(tree.tips[0]))
    assert branches_of(turned).lengths == pytest.approx([tree.length])
    assert len(editing.pruned(turned, 70_000).parents) == 70_000


def test_the_measurements_agree_with_navis(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        import navis

        tree = random_tree(600)
        write_swc(tmp_path / "tree.swc", Swc([tree]))
        neuron = navis.read_swc(tmp_path / "tree.swc", precision=64)
        neuron.soma = None
        theirs = navis.segment_analysis(neuron).sort_values("length")
        counts = sholl(tree, 2.0)
        crossings = navis.sholl_analysis(neuron, radii=[0, *counts.radii], center="root").intersections
        assert (neuron.n_leafs, neuron.n_branches) == (len(tree.tips), len(tree.forks))
        assert neuron.cable_length == pytest.approx(tree.length, 1e-5)
        longest = navis.longest_neurite(neuron, from_root=True).nodes.node_id
        last_order = 1 + longest.isin(neuron.branch_points.node_id).sum()
        turned = navis.reroot_skeleton(neuron, int(tree.tips[3]) + 1)
        assert turned.n_leafs == len(editing.rerooted(tree, int(tree.tips[3])).tips)
        distal = navis.cut_skeleton(neuron, int(tree.forks[5]) + 1, ret="distal")[0]
        assert distal.cable_length == pytest.approx(editing.cut(tree, int(tree.forks[5]))[1].length, 1e-5)
    ours = branches_of(tree)
    order = ours.lengths.argsort()
    np.testing.assert_allclose(ours.lengths[order], theirs.length, 1e-4)
    np.testing.assert_allclose(ours.tortuosities[order], theirs.tortuosity, 1e-4)
    np.testing.assert_allclose((ours.path_distances - ours.lengths)[order], theirs.root_dist, 1e-4, 1e-4)
    assert ours.orders[ours.path_distances.argmax()] == last_order
    # navis counts the edges that run inwards. Those that run outwards follow, since each node has one edge to it.
    is_outside = np.linalg.norm(tree.points - tree.points[tree.root], axis=1) > counts.radii[:, None]
    assert counts.crossings.tolist() == (2 * crossings + is_outside @ (1 - tree.child_counts)).tolist()


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2.5, 0.5, 0.7)])
def test_tubes_and_claims_agree_with_looking_at_every_voxel(spacing):
    tree, shape, spacing = random_tree(40, 1).scaled(2.0), (12, 40, 36), np.array(spacing, float)
    voxels = np.argwhere(np.ones(shape))

    def powers(tree, skips_root=False):
        dense = densified(tree, spacing, shape)[0]
        all = np.square(voxels[:, None] * spacing - dense.points).sum(axis=2) - dense.radii**2
        return (all[:, dense.parents >= 0] if skips_root else all).min(axis=1)

    assert (mask_of(tree, shape, spacing).ravel() == (powers(tree) <= 0)).all()
    near, far = editing.cut(tree, int(np.flatnonzero(tree.parents == tree.root)[0]))
    found = claimed(voxels, far, [near], spacing, shape)[0]
    assert len(found) and np.array_equal(found, voxels[powers(far, True) < powers(near)])


def test_a_thin_tree_with_a_stray_node_is_drawn_unbroken():
    assert mask_of(tree_of([(3.4, 0), (3.4, 1e12)], [-1, 0], 0), (8, 50)).sum(axis=1).tolist() == [
        0,
        0,
        0,
        50,
        *[0] * 4,
    ]
    with pytest.raises(InputError, match="radii are too large"):
        tube(tree_of([(0, 0, 0)], [-1], 1e6), np.ones(3), (500, 500, 500))


@pytest.mark.parametrize("spacing", [(1, 1), (1, 1, 1), (2, 0.5, 0.5)])
def test_a_skeleton_finds_the_tree_that_was_drawn(spacing):
    points = np.array([(8, 30, 6), (10, 30, 35), (14, 8, 65), (8, 45, 55), (6, 54, 75), (12, 35, 78)])
    tree = tree_of(points[:, -len(spacing) :], [-1, 0, 1, 1, 3, 3], [4, 3, 2, 2.5, 2, 2])
    shape = tuple((np.array([20, 60, 84])[-len(spacing) :] / spacing).astype(int))
    (found,) = skeletonise(mask_of(tree, shape, spacing), spacing)
    assert is_in_order(found) and (len(found.tips), len(found.forks)) == (3, 2)
    assert np.linalg.norm(found.points[0] - tree.points[0]) < 4
    assert found.length == pytest.approx(tree.length, 0.07)
    assert found.mean_radius == pytest.approx(tree.mean_radius, 0.2)


def test_a_skeleton_opens_loops_drops_spurs_and_has_a_tree_for_each_piece():
    y, x = np.indices((120, 200))
    mask = np.abs(np.hypot(y - 50, x - 50) - 40) < 2.5
    mask[100:112, 20:120] = mask[96:100, 60:63] = mask[5, 195] = True
    ring, bar, speck = skeletonise(mask)
    assert ring.length == pytest.approx(2 * np.pi * 40, 0.08) and len(ring.forks) == 0
    assert len(bar.tips) == 1 and bar.length == pytest.approx(88, abs=4) and np.ptp(bar.points[:, 0]) <= 1.5
    assert speck.points.tolist() == [[5, 195]]
    assert skeletonise(np.zeros((4, 4))) == []
    assert skeletonise(mask[None])[1].length == pytest.approx(bar.length)


def test_a_soma_is_the_root_and_a_large_mask_is_binned(monkeypatch):
    tree = tree_of([(40, 90), (40, 5), (10, 190), (70, 190)], [-1, 0, 0, 0], [14, 3, 3, 3])
    tree.types[0] = 1
    monkeypatch.setattr(skeleton, "MOST_VOXELS", 1000)
    (found,) = skeletonise(mask_of(tree, (80, 200)))
    assert np.linalg.norm(found.points[0] - (40, 90)) < 2 and len(found.tips) == 3
