"""The Segment widget in a real window, worked with real mouse and key events."""

from dataclasses import fields

import numpy as np
import pytest
from hand import LEFT_BUTTON, RIGHT_BUTTON, Hand
from napari import Viewer
from napari._app_model import get_app_model
from napari.layers import Image, Labels, Points, Shapes, Vectors
from napari.utils.shortcuts import default_shortcuts
from npe2 import PluginManifest
from pictures import BALL, DISCS, LEFT, LEFT_BOX, RIGHT, VOLUME, dice, photograph, tubes
from qtpy.QtCore import Qt

from napari_graphseg import Settings
from napari_graphseg.settings import METHODS
from napari_graphseg.ui import status
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.own_layers import Use
from napari_graphseg.ui.marking.tools import Tool
from napari_graphseg.ui.widgets.parts import Chooser


@pytest.fixture
def open_window(make_napari_viewer, qtbot, npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari-graphseg"))

    def open_window(data, widget="Segment", **options):
        viewer = make_napari_viewer(show=True)
        viewer.window.resize(1366, 740)
        viewer.add_image(data, **options)
        hand = Hand(viewer, qtbot, widget)
        viewer.reset_view()
        hand.settle()
        return hand

    return open_window


def test_box_correct_undo_and_accept(open_window):
    hand = open_window(DISCS, scale=(0.5, 0.5), translate=(40, -7), name="<b>discs</b>")
    hand.drag(*LEFT_BOX)
    assert dice(hand.preview, LEFT) > 0.8
    for words in ("energy", "lower bound", "gap", "optimal", "ms"):
        assert words in hand.widget.readout.certificate.value

    hand.click((30, 32))
    assert not hand.preview[30, 32]
    hand.click((30, 41))
    assert hand.preview[30, 41]
    assert [mark.kind for mark in hand.controller.log.marks] == ["rectangle", "click", "click"]
    assert len(hand.workspace.find(Use.BOXES).data) == 1
    hand.press("u")
    hand.press("z", Qt.KeyboardModifier.ControlModifier)
    assert hand.preview[30, 32] and not hand.preview[30, 41]

    hand.press("g")
    hand.viewer.layers.selection.active = hand.workspace.image
    assert "Q returns" in hand.widget.message.view.value
    hand.press("q")
    hand.click((34, 70))
    hand.push(hand.widget.accept)
    objects = hand.workspace.objects.layer.data
    assert dice(objects == 1, LEFT) > 0.8
    assert dice(objects == 2, RIGHT) > 0.75
    assert "object 2" in hand.widget.message.view.value
    assert hand.controller.tools.current is Tool.BOX


def test_lasso_clicks_brush_and_moving(open_window):
    hand = open_window(DISCS)
    hand.press("j")
    hand.drag((14, 16), (14, 32), (30, 42), (46, 32), (46, 16), (30, 6), (18, 12))
    assert dice(hand.preview, LEFT) > 0.8
    hand.press("w")
    hand.press("w")
    assert hand.widget.tool_buttons[Tool.BACKGROUND_CLICK].native.isChecked()
    hand.click((30, 32))
    assert not hand.preview[30, 32]
    hand.press("s")
    hand.drag((30, 32), (30, 28), (30, 20), (30, 16))
    moved = np.rint(hand.workspace.find(Use.BACKGROUND_CLICKS).data[0]).astype(int)
    assert hand.preview[30, 32] and moved[1] < 24 and not hand.preview[tuple(moved)]
    hand.press("h")
    hand.drag((55, 20), (55, 25), (55, 30))
    assert hand.preview[55, 21:30].all()
    hand.press("k")
    assert not hand.preview.any()
    assert not hand.workspace.find(Use.STROKES).data.any()


def test_a_volume_after_rolling_the_axes_and_in_3d(open_window):
    hand = open_window(VOLUME, scale=(1.5, 1, 1))
    hand.viewer.dims.order = (1, 0, 2)
    hand.viewer.dims.set_point(1, 22)
    hand.settle()
    hand.drag((4, 22, 19), (26, 22, 41))
    assert dice(hand.preview, BALL) > 0.75
    assert hand.widget.depth.native.isVisible()
    hand.widget.last_slice.value = 24
    hand.settle()
    depth = hand.controller.answer.depth
    assert (depth.axis, depth.stop, depth.estimated) == (1, 25, False)
    assert hand.preview.any() and not hand.preview[:, 25:].any()

    hand.press("k")
    hand.viewer.dims.order = (0, 1, 2)
    hand.viewer.dims.ndisplay = 3
    hand.viewer.scene.camera.angles = (20, 30, 40)
    hand.settle()
    hand.click((15, 22, 30))
    assert dice(hand.preview, BALL) > 0.8
    hand.click((15, 22, 35), RIGHT_BUTTON)
    hand.press("w")
    hand.click((15, 18, 28))
    marks = hand.controller.log.marks
    assert [mark.label for mark in marks] == [1, 0, 1]
    assert all(BALL[tuple(np.rint(mark.places[0]).astype(int))] for mark in marks)
    assert len(hand.workspace.find(Use.OBJECT_CLICKS).data) == 2


def test_the_panels_fit_a_laptop_and_reach_the_controller(open_window):
    hand = open_window(np.stack([DISCS] * 3), name="a very long name " * 12)
    widget, panel = hand.widget, hand.widget.image_panel
    assert panel.axes.is_open and "length 3" in widget.message.view.value
    panel.axis_rows[0][1].value = Role.TIME
    hand.settle()
    assert "3 frames" in panel.summary.value
    for typed, complains in (("0,5", False), ("wide", True)):
        field = panel.axis_rows[1][2]
        field.value = typed
        hand.qtbot.keyClick(field.native, Qt.Key.Key_Return)
        hand.settle()
        assert hand.controller.status.is_problem == complains
        assert hand.workspace.image.scale[1] == 0.5

    controls = widget.settings_panel.controls
    assert {name: control.value for name, control in controls.items()} == vars(Settings())
    assert all(controls[setting.name].tooltip for setting in fields(Settings))
    controls["method"].value = "graphcut"
    assert hand.controller.settings.method == "graphcut"
    assert widget.settings_panel.hint.value == METHODS["graphcut"]
    for fold in (widget.advanced, panel.layers):
        fold.set_open(True)
    hand.settle()
    assert hand.dock.width() < 360
    assert widget.scroller.widget().width() <= widget.scroller.viewport().width()


def test_closing_the_widget_in_mid_solve_lets_go_of_the_viewer(open_window):
    hand = open_window(DISCS)
    hand.click((30, 24))  # The box tool's first click makes the layer for clicks.
    assert [mark.kind for mark in hand.controller.log.marks] == ["click"]
    assert not hand.workspace.find(Use.BOXES).data
    hand.press("k")
    preview, clicks = hand.preview, hand.workspace.find(Use.OBJECT_CLICKS)
    clicks.add((30, 24))
    hand.viewer.window.remove_dock_widget(hand.dock)
    clicks.add((34, 70))
    hand.press("g")
    assert not preview.any()
    again = Hand(hand.viewer, hand.qtbot)
    again.drag(*LEFT_BOX)
    assert dice(again.preview, LEFT) > 0.8
    assert len(hand.viewer.layers) == 6


def test_tracing_a_dark_tube_in_the_3d_view_beside_the_segment_widget(open_window):
    start, middle, end = (6, 10, 6), (12, 24, 28), (18, 38, 50)
    tube = tubes((24, 48, 56), (start, end))
    hand = open_window(photograph(~tube), "Trace", rendering="minip", scale=(2, 1, 1))
    other = Hand(hand.viewer, hand.qtbot)
    hand.viewer.dims.ndisplay = 3
    hand.viewer.scene.camera.angles = (10, 20, 30)
    assert hand.dock.parentWidget().tabifiedDockWidgets(hand.dock) == [other.dock]
    hand.press("n")
    hand.click(start)
    hand.click(end)
    hand.click(middle, RIGHT_BUTTON)
    places = np.concatenate([mark.places for mark in hand.controller.log.marks])
    assert np.abs(places - [start, end, middle]).max() <= 3
    assert len(hand.workspace.find(Use.TRACE_CLICKS).data) == 2
    assert dice(hand.preview, tube) > 0.6
    assert "length" in hand.widget.measurements.value and not other.controller.log.marks
    hand.widget.readout.plot.grab()
    hand.viewer.window.remove_dock_widget(other.dock)
    hand.press("g")
    assert dice(hand.workspace.objects.layer.data, tube) > 0.6


def test_several_objects_are_listed_named_and_reopened(open_window):
    hand = open_window(DISCS)
    hand.widget.several.value = True
    hand.click((30, 24))
    hand.click((34, 70))
    hand.press("w", Qt.KeyboardModifier.ShiftModifier)
    assert "doubt" in hand.widget.message.view.value.lower()
    hand.press("g")
    hand.push(hand.widget.objects)
    [listing] = [pane for pane in hand.viewer.window.dock_widgets.values() if pane is not hand.widget]
    table, model = listing.table, listing.table.objects
    assert model.ids == [1, 2]
    hand.qtbot.mouseClick(table.viewport(), LEFT_BUTTON, pos=table.visualRect(model.index(1, 0)).center())
    assert np.allclose(hand.viewer.scene.camera.center[1:], (34, 70), atol=3)
    model.setData(model.index(1, 1), "<b>right</b>")
    hand.settle()
    assert model.data(model.index(1, 1)) == "<b>right</b>" and table.selected == [2]
    hand.viewer.cursor.position = (30, 24)
    hand.press("f", Qt.KeyboardModifier.ShiftModifier)
    assert table.selected == [1, 2] and listing.merge.enabled
    hand.press("f", Qt.KeyboardModifier.ShiftModifier)
    hand.push(listing.reopen)
    assert np.array_equal(hand.preview, hand.workspace.objects.layer.data == 2) and not hand.widget.several.value
    assert not hand.widget.accept.native.visibleRegion().isEmpty()


def test_the_keys_for_matches_readings_and_following(open_window):
    hand = open_window(np.stack([DISCS] * 3), axis_labels=("t", "y", "x"))
    shift = Qt.KeyboardModifier.ShiftModifier
    hand.click((1, 30, 24))
    hand.press("q", shift)
    assert "reading" in hand.widget.message.view.value.lower()
    hand.press("k")
    hand.drag(*((1, *corner) for corner in LEFT_BOX))
    hand.press("g")
    hand.press("m", shift)
    assert hand.widget.skip.native.isVisible() and dice(hand.preview[1], RIGHT) > 0.8
    hand.press("g", shift)
    series = Hand(hand.viewer, hand.qtbot, "Series")
    series.press("t", shift)
    assert dice(hand.workspace.objects.layer.data, np.stack([LEFT | RIGHT] * 3)) > 0.8
    hand.viewer.dims.set_current_step(0, 2)
    series.push(series.widget.jobs[series.controller.follower])
    assert "Frame 2" in series.widget.certificate.value and "gap" in series.widget.certificate.value
    series.press("u")
    assert not hand.workspace.objects.layer.data[::2].any()
    series.push(series.widget.jobs[series.controller.finder])
    assert series.widget.finding.pictures.list.count() == 3
    assert series.widget.scroller.widget().width() <= series.widget.scroller.viewport().width()


def test_all_four_widgets_share_a_window_and_list_their_keys(open_window):
    hand = open_window(DISCS)
    viewer = hand.viewer
    hand.push(hand.widget.objects)
    assert "Objects (GraphSeg)" in viewer.window.dock_widgets  # So a menu finds it, and opens no second one.
    for title in ("Trace", "Series", "Objects"):
        viewer.window.add_plugin_dock_widget("napari-graphseg", title)
        hand.settle()
    panes = {pane.title: pane for pane in viewer.window.dock_widgets.values()}
    assert len(panes) == len(viewer.window.dock_widgets) == 4
    taken = {str(key) for keys in default_shortcuts.values() for key in keys}
    taken |= {str(key) for kind in (Viewer, Image, Labels, Points, Shapes, Vectors) for key in kind.class_keymap}
    taken |= {str(binding.keybinding) for binding in get_app_model().keybindings}
    listed = {line.partition(":")[0] for pane in panes.values() for line in pane.key_help.value.splitlines()}
    ours = {str(key) for key in viewer.keymap}
    assert {"E", "Ctrl+O"} <= taken and not ours & taken
    assert ours == set(status.KEY_MEANINGS) == listed - {"S", "Space"}

    for title, tool in (("Trace", Tool.TRACE), ("Series", None), ("Objects", None), ("Segment", Tool.BOX)):
        pane = panes[title]
        pane.key_fold.set_open(True)
        pane.native.parentWidget().raise_()
        hand.settle()
        assert tool is None or pane.controller.tools.current is tool
        assert pane.scroller.widget().width() <= pane.scroller.viewport().width()
    viewer.dims.ndisplay = 3  # Of a flat image, with no centrelines yet.
    hand.settle()
    viewer.layers.clear()  # With no draw in between, these two once crashed OpenGL.
    viewer.add_image(DISCS.T)
    hand.settle()
    assert hand.workspace.objects.layer.data.shape == DISCS.T.shape


def test_a_drop_down_gives_back_the_very_objects(qtbot):
    values, heard = [Role.TIME, (1, 2), None, np.zeros], []
    chooser = Chooser([(str(value), value) for value in values], np.zeros, heard.append)
    qtbot.addWidget(chooser.native)
    for index, value in enumerate(values):
        chooser.native.setCurrentIndex(index)
        assert heard[index] is chooser.value is value
    chooser.value = None
    assert chooser.current_choice == "None"
