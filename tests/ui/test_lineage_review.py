"""Showing, reviewing and correcting a lineage in the viewer."""

import numpy as np
import pytest
from families import MOVIE, PARENTS, TRUTH, centres, painted, relabelled
from hand import LEFT_BUTTON, SHIFT, Hand
from napari.layers import Tracks
from npe2 import PluginManifest
from test_window import scrolled

from napari_graphseg.io.project.commands.lineage import DoubtfulLink
from napari_graphseg.ui.layers.own_layers import Use

TYX = ("t", "y", "x")


def tracks_layers(viewer):
    return [layer for layer in viewer.layers if isinstance(layer, Tracks)]


def exported(folder, labels=TRUTH, parents=PARENTS):
    with painted(labels, parents) as project:
        project.export_tracks(folder / "RES")
    return folder / "RES"


def test_a_run_draws_tracks_with_their_graph_and_one_undo_takes_all_back(desk):
    desk.open(MOVIE, axis_labels=TYX, scale=(2, 0.5, 0.5), translate=(4, 30, -7))
    desk.viewer.dims.set_current_step(0, 0)
    desk.session.tracking.layer = desk.viewer.add_labels(TRUTH[0], scale=(0.5, 0.5), translate=(30, -7))
    desk.do(desk.session.tracking.track)
    (layer,) = tracks_layers(desk.viewer)
    assert list(layer.graph.values()) == [[1], [1]] and "6 tracks, 1 division" in desk.session.lineage.summary()
    assert layer.data_to_world(layer.data[0, 1:]) == pytest.approx((4, 45, 8))
    cells, ids = desk.workspace.layer(Use.OBJECTS), layer.data[:, 0].astype(int)
    assert np.allclose(layer.track_colors, [cells.get_color(id) for id in ids], atol=0.01)
    desk.do(desk.project.classify, 1, desk.project.add_class("cell").value)
    assert np.allclose(layer.track_colors, [cells.get_color(id) for id in ids], atol=0.01)
    for _ in range(3):
        desk.do("undo")
    assert not desk.objects.any() and not desk.session.lineage.summary()
    assert len(layer.data) == 1 and not layer.graph  # One point draws no line.
    desk.do("redo")
    assert tracks_layers(desk.viewer) == [layer] and np.array_equal(layer.data[:, 0], ids)


def test_review_names_the_cell_and_confirms_what_is_passed(desk, tmp_path):
    desk.open(MOVIE, axis_labels=TYX)
    lineage = desk.session.lineage
    desk.do(lineage.import_tracks, exported(tmp_path))
    links = [DoubtfulLink(0.4, 5, (3,), "division"), DoubtfulLink(0.6, 2, (1,), "move")]
    desk.project.note_tracked((3,), 0, (), links, 0.0)
    desk.do(desk.session.objects.review_next)
    assert desk.workspace.news.startswith("Cell 5 is born of cell 1 in frame 3: 40% likely; 1 more")
    assert desk.workspace.selection == (5,) and desk.viewer.dims.current_step[0] == 3
    desk.do(desk.session.objects.review_next)
    assert lineage.picture.links == (links[1],) and desk.workspace.selection == (2,)
    desk.do(lineage.swap)
    assert "select both" in desk.problem
    desk.do(lineage.delete, True)
    assert not lineage.picture.links and (tracks_layers(desk.viewer)[0].data[:, 0] == 2).sum() == 1
    desk.open(MOVIE[:, :40], axis_labels=TYX)
    assert not tracks_layers(desk.viewer)


def test_each_correction_is_a_key_and_the_tree_can_be_clicked(make_napari_viewer, qtbot, npe2pm, tmp_path):
    npe2pm.register(PluginManifest.from_distribution("napari-graphseg"))
    viewer = make_napari_viewer(show=True)
    viewer.window.resize(1366, 700)
    viewer.add_image(MOVIE, axis_labels=TYX)
    hand = Hand(viewer, qtbot, "Tracking")
    viewer.reset_view()
    wrong = relabelled({4: 1, 5: 7})
    wrong[2:4] = np.choose(wrong[2:4], [0, 1, 3, 2, 4, 5, 6, 7])
    wrong[4:][wrong[4:] == 2] = 3
    wrong[5][wrong[5] == 6] = 8
    hand.session.lineage.import_tracks(exported(tmp_path, wrong, {}))
    hand.settle()

    def correct(key, *cells):
        """Click the cells but the last, and point at that."""
        for number, (cell, time) in enumerate(cells, 1):
            viewer.dims.set_current_step(0, time)
            if number < len(cells):
                hand.click((time, *centres(time)[cell]))
            else:
                viewer.cursor.position = (time, *centres(time)[cell])
        hand.press(key, SHIFT)

    correct("s", (2, 2), (3, 2))
    correct("k", (6, 4), (6, 5))
    correct("y", (4, 3), (5, 3))
    correct("e", (2, 4))
    assert np.array_equal(hand.objects[:5], relabelled({4: 9, 5: 7})[:5]) and hand.objects[5, 54, 126] == 6
    assert "now cell 10" in hand.news and tracks_layers(viewer)[0].graph == {7: [1], 9: [1]}
    hand.push(hand.dock.folds["Lineage"])
    tree = hand.dock.lineage.tree
    qtbot.mouseClick(tree, LEFT_BUTTON, pos=tree.place(7, 5).toPoint())
    hand.settle()
    assert hand.workspace.selection == (7,) and viewer.dims.current_step[0] == 5 and scrolled(hand.dock) == [0, 0]
