"""Whole trees in the viewer, with no window: what is drawn, proposed, edited and measured."""

import csv
import threading

import numpy as np
import pytest
from pictures import BRANCH, FORK, FORKED, ROOT, TIP, TRUNK, TWIG, dice, photograph, tubes

from napari_graphseg.io.project.interactive.prompt_kinds import TRACE_CLICK
from napari_graphseg.io.project.interactive.tracing import TreeSolver
from napari_graphseg.ui import tools
from napari_graphseg.ui.layers import figures

CLICKS, ON_BRANCH = "trace clicks", (24, 76)
FORKED_SWC = "1 0 8 40 0 2 -1\n2 0 60 40 0 2 1\n3 0 110 40 0 2 2\n4 0 92 8 0 2 2\n"


def drawn(desk, style):
    found = [figure.points[:, -1] for figure in desk.session.figures() if figure.style == style]
    return np.concatenate(found) if found else np.empty((0, 2))


def passes(points, place, within=4):
    return len(points) and np.linalg.norm(points - place, axis=1).min() <= within


def edit(desk, tool, *places):
    desk.session.tools.choose(tool)
    for place in places:
        desk.session.tools.click_at(np.array(place, float))
        desk.settle()
    return [tree for _, tree in desk.project.trees()]


@pytest.fixture
def loaded(tracer, tmp_path):
    tracer.open(FORKED)
    (tmp_path / "a.swc").write_text(FORKED_SWC)
    tracer.do("load", tmp_path / "a.swc")
    return tracer


def test_a_loaded_tree_has_a_mask_and_shows_its_topology(loaded):
    assert dice(loaded.objects, TRUNK | BRANCH) > 0.7
    assert drawn(loaded, figures.ROOT).tolist() == [list(ROOT)] and drawn(loaded, figures.FORK).tolist() == [list(FORK)]
    assert set(map(tuple, drawn(loaded, figures.TIP))) == {TIP, TWIG}
    layer = loaded.workspace.shown.centrelines
    assert len(np.unique(layer.edge_color, axis=0)) == 3
    layer.visible = False
    assert not loaded.session.figures()


def test_nearby_slices_show_their_centrelines(tracer, tmp_path):
    tracer.open(np.zeros((20, 30, 40), np.uint8), scale=(3, 1, 1), axis_labels=tuple("zyx"))
    (tmp_path / "a.swc").write_text("# All positions and radii in pixels\n1 0 5 9 4 1 -1\n2 0 30 9 4 1 1\n")
    tracer.do("load", tmp_path / "a.swc")
    for step, expected in ((7, 3), (12, 0)):
        tracer.viewer.dims.set_current_step(0, step)
        seen = figures.on_canvas(tracer.session.figures(), tracer.viewer, tracer.workspace.source(), (4000, 4000))
        assert sum(len(pixels) > 0 for _, pixels in seen) == expected


def test_the_live_route_is_the_latest_and_gives_way_to_a_click(tracer, monkeypatch):
    tracer.open(FORKED)
    tracer.add(CLICKS, ROOT)
    live = tracer.controller.live
    for place in (TIP, TWIG):
        live.aim_at(np.array(place))
    tracer.settle()
    route = drawn(tracer, figures.LIVE)
    assert passes(route, FORK) and passes(route, TWIG) and not passes(route, TIP) and not tracer.preview.any()
    began = threading.Event()
    monkeypatch.setattr(TreeSolver, "route_to", lambda *_: began.set())  # A search that never ends.
    tracer.add(CLICKS, FORK)
    live.aim_at(np.array(TWIG))
    began.wait()
    tracer.add(CLICKS, TIP)
    assert dice(tracer.preview, TRUNK) > 0.75 and live.figure is None


def test_the_whole_tree_is_proposed_from_its_root_and_pruned(tracer):
    tracer.open(FORKED)
    tracer.do("propose")
    assert "root first" in tracer.problem
    tracer.add(CLICKS, ROOT)
    tracer.do("propose")
    assert all(passes(drawn(tracer, figures.TIP), tip, 6) for tip in (TIP, TWIG))
    edit(tracer, tools.REROOT, TIP)
    assert "Accept this tree first" in tracer.problem
    edit(tracer, tools.PRUNE, ON_BRANCH)
    assert tracer.preview[40, 100] and not tracer.preview[ON_BRANCH]
    tracer.do("undo")
    tracer.do("accept")
    assert dice(tracer.objects, TRUNK | BRANCH) > 0.75


def test_the_other_route_is_offered_taken_and_left(tracer):
    top, bottom = (20, 60), (56, 60)
    arms = [((40, x), end) for x in (30, 90) for end in (top, bottom)]
    tracer.open(photograph(tubes(TRUNK.shape, (ROOT, (40, 30)), *arms, ((40, 90), TIP))))
    tracer.add(CLICKS, ROOT, TIP)
    trace = tracer.controller
    first, second = (top, bottom) if tracer.preview[19:23, 60].any() else (bottom, top)
    assert "likely good" in trace.estimate() and f"costs {trace.other.margin:.1%} more" in trace.estimate()
    assert passes(drawn(tracer, figures.OTHER_ROUTE), second)
    for expected, left in ((second, first), (first, second)):
        tracer.do("next_route")
        assert passes(trace.growing.points, expected) and not passes(trace.growing.points, left)


def test_a_trace_across_background_is_flagged_at_its_weakest_stretch(tracer):
    tracer.open(photograph(tubes(TRUNK.shape, (ROOT, (40, 20)), ((40, 100), TIP))))
    tracer.add(CLICKS, ROOT, TIP)
    assert "not proof: check this" in tracer.controller.estimate()
    tracer.viewer.scene.camera.center = (0, 0, 0)
    tracer.do("show_uncertainty")
    stretch = drawn(tracer, figures.WEAKEST)
    assert 20 < stretch[:, 1].mean() < 100 and passes(stretch, tracer.viewer.scene.camera.center[1:], 1)


def test_each_edit_is_a_click_or_two_and_one_undo_step(loaded):
    edit(loaded, tools.PRUNE, (5, 5))
    assert "not on a tree" in loaded.problem
    before = loaded.objects.copy()
    (tree,) = edit(loaded, tools.PRUNE, ON_BRANCH)
    assert len(tree.tips) == 1 and not loaded.objects[ON_BRANCH] and not loaded.controller.marks
    loaded.do("undo")
    assert np.array_equal(loaded.objects, before)
    assert len(edit(loaded, tools.CUT_TREE, (40, 80))) == 2 and loaded.objects[40, 100] == 2
    edit(loaded, tools.JOIN, (40, 74))
    assert passes(drawn(loaded, figures.PENDING), (40, 74))
    assert len(edit(loaded, tools.JOIN, (40, 86))) == 1 and loaded.objects[40, 100] == 1
    edit(loaded, tools.REROOT, TIP)
    assert passes(drawn(loaded, figures.ROOT), TIP)
    soma, axon, _ = tools.NEURITES
    edit(loaded, axon, ON_BRANCH)
    (tree,) = edit(loaded, soma, TIP)
    assert set(tree.types) == {0, 1, 2} and tree.types[tree.root] == 1
    loaded.session.tools.choose(TRACE_CLICK)
    assert "soma" not in loaded.session.message.message


def test_a_stretch_is_rerouted_and_a_mask_becomes_a_tree(tracer):
    tracer.open(photograph(TRUNK | tubes(TRUNK.shape, ((40, 30), (14, 50)), ((14, 50), (40, 70)))))
    tracer.objects[TRUNK] = 1
    tracer.workspace.layer(tools.Use.OBJECTS).refresh()
    tracer.do("select", [1])
    tracer.do(tracer.session.trees.make_trees)
    assert tracer.controller.trees[0].length == pytest.approx(102, rel=0.1)
    (tree,) = edit(tracer, tools.REROUTE, (40, 24), (40, 76), (14, 50))
    assert passes(tree.points, (14, 50)) and tracer.objects[15, 50] and not tracer.objects[40, 50]


def test_branches_are_listed_chosen_and_exported(loaded, tmp_path):
    trees = loaded.session.trees
    loaded.do(trees.list_branches)
    assert sorted(round(row.length) for row in trees.rows) == [45, 50, 52]
    edit(loaded, tools.CHOOSE_BRANCH, ON_BRANCH)
    assert round(trees.rows[trees.chosen_row].length) == 45 and passes(drawn(loaded, figures.CHOSEN), TWIG)
    assert trees.chosen.sholl.crossings.max() == 2 and np.median(trees.chosen.profile.intensities) > 120
    loaded.do(trees.choose_row, 0)
    assert trees.chosen_row == 0
    edit(loaded, tools.PRUNE, ON_BRANCH)
    assert len(trees.rows) == 1 and trees.chosen is None
    loaded.do(loaded.session.files.export_branches, tmp_path / "b.csv")
    assert len(list(csv.DictReader((tmp_path / "b.csv").read_text("utf-8-sig").splitlines()))) == 1
