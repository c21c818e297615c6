"""A project's commands on trees: the masks follow, and undo takes each back."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from scipy import ndimage as ndi
from test_trees import mask_of, segments, tree_of

import napari_graphseg as gs
from napari_graphseg.cli import main
from napari_graphseg.io.image import Image
from napari_graphseg.io.project import ImageInfo, Mask
from napari_graphseg.io.swc import Swc, write_swc

SHAPE = (80, 120)
Y = tree_of([(40, 10), (40, 50), (10, 90), (40, 110)], [-1, 0, 1, 1], [3, 3, 2, 2])
LINE = tree_of([(70, 100), (70, 20)], [-1, 0])
ON_TWIG, ON_TRUNK = (25, 70), (40, 30)


@pytest.fixture
def project():
    with gs.Project.create(None, mask_of(Y, SHAPE) * 100.0) as project:
        project.add_class("neuron")
        project.add_trees([Y], "neuron")
        yield project


def state(project):
    trees = [(id, tree.points.tolist(), tree.parents.tolist(), tree.types.tolist()) for id, tree in project.trees()]
    return np.asarray(project.labels()).tolist(), trees


def assert_agreement(project, tolerance=20):
    for id in project.names():
        (tree,) = project.trees_of(id)
        mask = np.asarray(project.labels()) == id
        assert (mask != mask_of(tree, SHAPE)).sum() <= tolerance
        assert ndi.label(mask, np.ones((3, 3)))[1] == 1


@pytest.mark.parametrize(
    ("command", "name", "lengths"),
    [
        (lambda p: p.prune_tree(ON_TWIG), "prune the tree of object 1", [100]),
        (lambda p: p.prune_tree(ON_TWIG, whole_branch=False), "prune the tree of object 1", [125]),
        (lambda p: p.cut_tree(ON_TRUNK), "cut the tree of object 1", [20, 130]),
        (lambda p: p.reroot_tree((11, 89)), "re-root the tree of object 1", [150]),
        (lambda p: p.set_neurite(ON_TWIG, "axon"), "set axon in the tree of object 1", [150]),
    ],
)
def test_a_command_is_one_step_and_the_mask_follows(project, command, name, lengths):
    before = state(project)
    command(project)
    assert [row.length for row in project.table()] == pytest.approx(lengths)
    assert set(project.class_values().values()) == {1}
    assert_agreement(project)
    assert state(project) != before
    assert project.undo() == name and state(project) == before


def test_pruning_leaves_the_trunk_whole(project):
    project.prune_tree(ON_TWIG)
    assert np.asarray(project.labels())[mask_of(project.trees_of(1)[0], SHAPE)].all()


def test_a_click_near_a_tip_reroots_at_the_tip(project):
    project.set_neurite((11, 89), "soma")
    (tree,) = project.trees_of(1)
    assert tree.points[0].tolist() == [10, 90] and tree.types.tolist() == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (lambda p: p.prune_tree(ON_TRUNK), "Nothing would be left"),
        (lambda p: p.prune_tree((10, 90), whole_branch=False), "nothing beyond"),
        (lambda p: p.cut_tree((40, 10)), "root or at a tip"),
        (lambda p: p.join_trees(ON_TRUNK, ON_TWIG), "one tree"),
        (lambda p: p.set_neurite(ON_TWIG, "twig"), "kinds are"),
        (lambda p: p.reroute_tree((30, 60), between=(ON_TRUNK, ON_TWIG)), "one branch"),
        (lambda p: p.reroute_tree((-30, 60)), "outside the image"),
        (lambda p: p.prune_tree((1, 2, 3)), "2 coordinates"),
        (lambda p: p.prune_tree((1, np.nan)), "finite"),
        (lambda p: p.skeletonise(7), "no object 7"),
    ],
)
def test_a_refused_command_changes_nothing(project, command, message):
    project.add_trees([LINE])
    before = state(project)
    with pytest.raises(gs.InputError, match=message):
        command(project)
    assert state(project) == before


def test_a_cut_can_be_joined_again(project):
    labels = state(project)[0]
    assert project.cut_tree(ON_TWIG) == 2
    assert project.join_trees(ON_TWIG, ON_TWIG) == 1
    (row,) = project.table()
    assert state(project)[0] == labels and (row.length, row.tips, row.forks) == (pytest.approx(150), 2, 1)


@pytest.mark.parametrize("loose", ["neither", "trunk", "limb"])
def test_joining_draws_the_link_and_any_tree_without_a_mask(project, loose):
    if loose == "neither":
        project.add_trees([LINE])
    else:
        project.set_loose_trees([LINE])
    places = [(40, 20), (70, 20)][:: -1 if loose == "trunk" else 1]
    assert project.join_trees(*places) == 1
    ((id, tree),) = project.trees()
    assert id == 1 and tree.length == pytest.approx(260)
    assert tree.points[tree.root].tolist() == ([70, 100] if loose == "trunk" else [40, 10])
    assert_agreement(project, 60)


def test_trees_without_an_object_can_be_edited():
    with gs.Project.create(None, np.zeros(SHAPE)) as project:
        with pytest.raises(gs.InputError, match="no tree"):
            project.cut_tree(ON_TRUNK)
        project.set_loose_trees([Y])
        project.prune_tree(ON_TWIG)
        assert project.cut_tree(ON_TRUNK) is None
        assert [(row.id, row.tree, row.length) for row in project.branches()] == [(None, 1, 20), (None, 2, 80)]
        assert project.join_trees((40, 10), (40, 110)) is None and len(project.trees()) == 1


def test_rerouting_moves_the_tree_and_its_mask():
    truth = tree_of([(60, 10), (60, 30), (25, 55), (25, 65), (60, 90), (60, 110)], [-1, 0, 1, 2, 3, 4])
    image = ndi.gaussian_filter(mask_of(truth, SHAPE) * 100.0, 1) + np.random.default_rng(0).normal(0, 2, SHAPE)
    with gs.Project.create(None, image) as project:
        project.add_trees([tree_of([(60, 10), (60, 110)], [-1, 0])])
        for between in (None, ((60, 95), (60, 25))):
            project.reroute_tree((25, 60), between=between)
            assert project.trees_of(1)[0].length == pytest.approx(truth.length, 0.05)
            labels = np.asarray(project.labels())
            assert labels[25, 60] == 1 and not labels[55:65, 42:78].any()
            assert ndi.label(labels, np.ones((3, 3)))[1] == 1 and len(project.record(1).steps) == 1
            project.undo()


def test_no_loaded_tree_is_lost(project, tmp_path):
    across, hidden = tree_of([(20, 30), (200, 30)], [-1, 0]), tree_of([(40, 15), (40, 25)], [-1, 0], 1)
    flat = [replace(tree, points=np.pad(tree.points, ((0, 0), (1, 0)))) for tree in (across, hidden)]
    write_swc(tmp_path / "two.swc", Swc(flat, "voxel"))
    before = state(project)
    assert project.load_swc(tmp_path / "two.swc")[0] == [2, None]
    assert [(id, tree.length) for id, tree in project.trees()] == [(1, 150), (2, 180), (None, 10)]
    assert np.asarray(project.labels())[[25, 40, 79], 30].tolist() == [2, 1, 2]
    assert project.undo() == "load 2 trees from two.swc" and state(project) == before


def test_cutting_an_object_shares_out_its_tree(project):
    ids = project.cut(1, [(0, 70), (79, 70)])
    assert len(ids) == 3 and sum(row.length for row in project.table()) == pytest.approx(150, abs=3)
    assert_agreement(project)
    project.undo()
    project.add_trees([LINE])
    project.merge([1, 2])
    assert [segments(*project.trees_of(id)) for id in project.separate(1)] == [segments(Y), segments(LINE)]


def test_a_painted_mask_gets_its_trees():
    with gs.Project.create(None, np.zeros(SHAPE)) as project:
        project.paint_voxels((), np.argwhere(mask_of(Y, SHAPE) | mask_of(LINE, SHAPE)), 4)
        project.skeletonise(4)
        assert [tree.length for tree in project.trees_of(4)] == pytest.approx([150, 80], 0.07)
        assert project.tree_at((70, 50), reach=1).number == 1 and project.tree_at((60, 50), reach=1) is None
        assert project.undo() == "skeletonise object 4" and not project.trees()


def test_branches_are_measured_in_the_unit_frame_and_channels_of_the_image(tmp_path):
    data = np.zeros((2, 2, 6, *SHAPE), np.float32)
    data[1, 0], data[1, 1] = 7, np.arange(SHAPE[1])
    image = Image(data, "TCZYX").with_spacing({"Z": 2, "Y": 0.5, "X": 0.5}, "µm")
    with gs.Project.create(None, image) as project:
        project.add_trees([replace(Y, points=np.pad(Y.points, ((0, 0), (1, 0)), constant_values=3), frame=(1,))])
        project.set_neurite((3, *ON_TWIG), "axon", 1)
        assert project.tree_at((3, *ON_TWIG), 0) is None
        profile = project.branch_profile((3, *ON_TRUNK), 1)
        np.testing.assert_allclose(profile.distances, np.arange(41) / 2)
        np.testing.assert_allclose(profile.intensities[:, 1], np.arange(10, 51))
        assert project.sholl((3, *ON_TRUNK), 1, 15).crossings.tolist() == [1, 2, 1]
        project.export_branches(tmp_path / "branches.csv")
    rows = list(csv.DictReader((tmp_path / "branches.csv").read_text("utf-8-sig").splitlines()))
    columns = ("time", "parent", "order", "type", "length", "radius", "tips", "unit", "mean_1", "mean_2")
    assert [[row[column] for column in columns] for row in rows] == [
        ["1", "", "1", "undefined", "20", "1.5", "2", "µm", "7", "30"],
        ["1", "1", "2", "axon", "25", "1.25", "2", "µm", "7", "70"],
        ["1", "1", "2", "undefined", "30", "1.25", "2", "µm", "7", "80"],
    ]


def test_on_a_coarser_level_trees_stay_in_voxels_of_the_full_image():
    image = Image(np.zeros(SHAPE), "YX")
    image = replace(image, coarser=(image.level_of(np.zeros((40, 60))),))
    with gs.Project.create(None, ImageInfo.of(image, 1)) as project:
        project.attach(image)
        project.add_trees([Y])
        assert project.mask(1, ()) & Mask.of_voxels([(12, 35)])
        project.prune_tree((12, 35))
        assert not project.mask(1, ()) & Mask.of_voxels([(12, 35)])
        assert [row.length for row in project.branches()] == pytest.approx([100])


def test_the_command_line_writes_the_branches(tmp_path):
    tifffile.imwrite(tmp_path / "y.tif", mask_of(Y, SHAPE).astype(np.uint8))
    with gs.Project(tmp_path / "y.tif") as project:
        project.add_trees([Y])
    assert (
        main(["export", str(project.path or tmp_path / "y.tif.graphseg"), "--branches", str(tmp_path / "b.csv")]) == 0
    )
    assert len((tmp_path / "b.csv").read_text("utf-8-sig").splitlines()) == 4
