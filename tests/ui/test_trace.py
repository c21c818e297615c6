"""Tracing, with no window."""

import numpy as np
import pytest
from pictures import BRANCH, FORK, FORKED, ROOT, TIP, TRUNK, TWIG, dice, photograph, tubes

from napari_graphseg.io.project.interactive import prompt_kinds
from napari_graphseg.io.swc import Coordinates, read_swc
from napari_graphseg.tracing import tree_tracer
from napari_graphseg.ui import precompile, warmup
from napari_graphseg.ui.layers.own_layers import Use
from napari_graphseg.ui.menus import swc_layers

CLICKS = "trace clicks"
TRUNK_LENGTH, BRANCH_LENGTH = 102, 32 * 2**0.5


@pytest.fixture
def traced(monkeypatch):
    """The path of each branch that is cut."""
    for extras in ((), ("tighten",)):
        warmup.stage(precompile.trace, 2, *extras).result()  # It traces too.
    calls, trace = [], tree_tracer.trace_along

    def counting(evidence, path, *arguments):
        calls.append(path)
        return trace(evidence, path, *arguments)

    monkeypatch.setattr(tree_tracer, "trace_along", counting)
    return calls


def forks(tree):
    return tree.points[np.bincount(tree.parents[1:], minlength=len(tree.points)) > 1]


def test_clicks_extend_and_branch_and_each_branch_is_cut_once(tracer, traced):
    tracer.open(FORKED, scale=(0.5, 0.5), units="um")
    assert tracer.controller.tools.current is prompt_kinds.TRACE_CLICK
    tracer.add(CLICKS, ROOT, (40, 40), TIP)
    assert dice(tracer.preview, TRUNK) > 0.8
    assert not len(forks(tracer.controller.trees[0]))
    tracer.add(CLICKS, (40, 50), TWIG)
    (tree,) = tracer.controller.trees
    assert dice(tracer.preview, TRUNK | BRANCH) > 0.8
    assert np.abs(forks(tree) - FORK).max() <= 4
    assert tree.length == pytest.approx(TRUNK_LENGTH + BRANCH_LENGTH, rel=0.05)
    assert tree.mean_radius == pytest.approx(1.6, abs=0.6)
    assert f"length {tree.length / 2:.3g} µm" in tracer.controller.measurements().replace("μ", "µ")
    result = tracer.controller.status.result
    assert result.lower_bound <= result.energy == result.evaluate(tracer.preview)
    for _ in range(2):
        tracer.do("undo")
    assert dice(tracer.preview, TRUNK) > 0.8
    assert len(traced) == 3


def test_a_branch_starts_where_it_leaves_the_tree(tracer):
    image = photograph(TRUNK | tubes(TRUNK.shape, (FORK, (8, 60))))
    tracer.open(image)
    tracer.add(CLICKS, ROOT, TIP, (8, 60))
    assert np.abs(forks(tracer.controller.trees[0]) - FORK).max() <= 3


def test_one_click_mends_a_wrong_turn(tracer):
    arch = tubes(TRUNK.shape, ((40, 30), (14, 50)), ((14, 50), (40, 70)))
    tracer.open(photograph(TRUNK | arch))
    tracer.add(CLICKS, ROOT, (40, 84), TIP)
    assert tracer.preview[40, 50] and not tracer.preview[14, 50]
    tracer.add("mend clicks", (14, 50))
    assert tracer.preview[14, 50] and not tracer.preview[40, 50] and tracer.preview[40, 100]
    tracer.do("undo")
    assert tracer.preview[40, 50] and not tracer.preview[14, 50]


def test_a_moved_click_keeps_its_turn(tracer):
    tracer.open(FORKED)
    tracer.add(CLICKS, (40, 30), FORK, TIP)
    tracer.workspace.find(Use.CLICKS).data = [ROOT, FORK, TIP]
    tracer.settle()
    assert np.abs(tracer.controller.trees[0].points[0] - ROOT).max() <= 3


def test_the_annotators_own_points_and_paths(tracer):
    tracer.open(FORKED, scale=(2, 2))
    shapes = tracer.viewer.add_shapes()
    shapes.add([2 * np.array([ROOT, FORK, TWIG])], shape_type="path")
    tracer.settle()
    assert tracer.preview[24, 76] and not tracer.preview[40, 90]
    shapes.add([[(0, 0), (30, 30)]], shape_type="rectangle")
    assert "Draw a path" in tracer.problem
    tracer.do("clear")
    tracer.workspace.assign(tracer.viewer.add_points(2 * np.array([ROOT, TIP])), CLICKS)
    tracer.settle()
    assert dice(tracer.preview, TRUNK) > 0.8
    tracer.add(CLICKS, (-9, 4))
    assert "outside the image" in tracer.problem


def test_accepting_spares_other_objects_and_a_tree_can_be_continued(tracer):
    tracer.open(FORKED)
    tracer.objects[:, 20:24] = 7
    tracer.workspace.layer(Use.OBJECTS).refresh()
    tracer.add(CLICKS, ROOT)
    tracer.do("accept")
    assert "nothing to accept" in tracer.problem
    tracer.add(CLICKS, TIP)
    tracer.do("accept")
    trunk = tracer.objects.copy()
    assert (trunk[:, 20:24] == 7).all() and dice(trunk == 8, TRUNK) > 0.8 and not tracer.preview.any()
    tracer.add(CLICKS, FORK, TWIG)
    tracer.do("accept")
    assert dice(tracer.objects == 8, TRUNK | BRANCH) > 0.8
    assert len(tracer.project.trees()) == 1 and len(forks(tracer.controller.trees[0])) == 1
    tracer.do("undo")
    assert np.array_equal(tracer.objects, trunk)
    assert tracer.project.trees()[0][1].length == pytest.approx(TRUNK_LENGTH, rel=0.05)


def test_traces_keep_their_frame_through_a_file(tracer, tmp_path):
    movie = np.stack([FORKED] * 3)[:, None].repeat(2, axis=1)
    options = {"axis_labels": tuple("tcyx"), "scale": (1, 1, 500, 500), "units": ("s", "pixel", "nm", "nm")}
    tracer.open(movie, **options)
    tracer.add(CLICKS, (2, 1, *ROOT), (2, 0, *TIP))
    tracer.do("accept")
    assert not tracer.objects[:2].any() and dice(tracer.objects[2, 1], TRUNK) > 0.8
    path, vectors = tmp_path / "movie.swc", tracer.workspace.shown.centrelines.data
    assert (vectors[:, 0, 0] == 2).all()
    tracer.do("save", path)
    assert read_swc(path).trees[0].length == pytest.approx(TRUNK_LENGTH / 2, rel=0.05)
    tracer.do("save", path)
    assert "exists" in tracer.problem
    tracer.workspace.choose_image(tracer.open(movie + 1, **options))
    tracer.do("load", path)
    assert np.allclose(tracer.workspace.shown.centrelines.data, vectors, atol=1e-4)
    tracer.do("undo")
    assert not tracer.controller.trees


@pytest.mark.parametrize(
    ("header", "end", "coordinates", "expected"),
    [
        ("", 50, Coordinates.AUTOMATIC, 100),
        ("", 110, Coordinates.AUTOMATIC, 110),
        ("", 50, Coordinates.VOXELS, 50),
        ("# All positions and radii in pixels", 50, Coordinates.AUTOMATIC, 50),
        ("# unit: nm", 5000, Coordinates.AUTOMATIC, 10),
    ],
)
def test_files_in_voxels_and_in_physical_units(tracer, tmp_path, header, end, coordinates, expected):
    tracer.open(FORKED, scale=(0.5, 0.5), units="um")
    (path := tmp_path / "a.swc").write_text(f"{header}\n1 2 4 20 0 1 -1\n2 2 {end} 20 0 1 1\n")
    tracer.do("load", path, coordinates)
    assert tracer.controller.trees[0].points[1, 1] == pytest.approx(expected)


def test_a_file_of_another_image_is_refused_but_opens_as_a_layer(tracer, tmp_path):
    tracer.open(FORKED)
    (path := tmp_path / "far.swc").write_text("1 1 900 800 70 5 -1\n2 3 950 800 75 1 1\n")
    tracer.do("load", path)
    assert "outside this image" in tracer.problem and not tracer.controller.trees
    ((data, options, _),) = swc_layers.reader_for(str(path))(str(path))
    layer = tracer.viewer.add_vectors(data, **options)
    assert layer.data.tolist() == [[[70, 800, 900], [5, 0, 50]]]
    swc_layers.write(str(tmp_path / "copy.swc"), *layer.as_layer_data_tuple()[:2])
    assert np.array_equal(np.loadtxt(tmp_path / "copy.swc"), np.loadtxt(path))


def test_a_tree_under_way_survives_another_level(tracer):
    image = tracer.open([FORKED.repeat(2, 0).repeat(2, 1), FORKED], multiscale=True)
    tracer.add(CLICKS, 2 * np.array(ROOT), 2 * np.array(TIP))
    tracer.workspace.choose_image(image, level=1)
    tracer.settle()
    assert dice(tracer.preview, TRUNK) > 0.8
    assert tracer.controller.trees[0].length == pytest.approx(2 * TRUNK_LENGTH, rel=0.05)


def test_tracing_and_segmenting_share_the_objects_but_not_their_prompts(tracer):
    tracer.open(FORKED)
    tracer.add(CLICKS, ROOT, TIP)
    tracer.click((16, 84))
    assert [len(own.marks) for own in (tracer.session.trace, tracer.session.segment)] == [2, 1]
    assert tracer.preview[16, 84] and not tracer.preview[40, 20]
    tracer.do("choose_task", "trace")
    tracer.do("accept")
    tracer.do("choose_task", "segment")
    tracer.do("accept")
    assert np.unique(tracer.objects).tolist() == [0, 1, 2]
    for _ in range(2):
        tracer.do("undo")
    assert dice(tracer.preview, TRUNK) > 0.8 and not tracer.objects.any()
