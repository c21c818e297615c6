"""The dock in a real window, worked with real mouse and key events."""

import gc
import threading
from dataclasses import fields

import numpy as np
import pytest
import tifffile
from hand import ALT, CONTROL, LEFT_BUTTON, RIGHT_BUTTON, SHIFT, Hand, cells
from napari import Viewer
from napari._app_model import get_app_model
from napari._qt._qapp_model.injection._qprocessors import _add_plugin_dock_widget
from napari._qt._qplugins._qnpe2 import _toggle_or_get_widget
from napari.layers import Image, Labels, Points, Shapes, Vectors
from napari.utils.key_bindings import coerce_keybinding
from napari.utils.shortcuts import default_shortcuts
from npe2 import PluginManifest
from pictures import (
    BALL,
    DISCS,
    FORK,
    FORKED,
    LEFT,
    LEFT_BOX,
    RIGHT,
    RIGHT_BOX,
    ROOT,
    TWIG,
    VOLUME,
    dice,
    photograph,
    tubes,
)
from qtpy.QtCore import QCoreApplication, QPoint, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QColorDialog, QInputDialog, QScrollArea

from napari_graphseg import Settings
from napari_graphseg.io.project import places
from napari_graphseg.io.project.commands import class_list
from napari_graphseg.io.project.interactive import prompt_kinds
from napari_graphseg.io.project.interactive.segmenting import Solver
from napari_graphseg.settings import METHODS
from napari_graphseg.tracing.tree import Tree
from napari_graphseg.ui import status
from napari_graphseg.ui.layers import figures
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.own_layers import OUTLINE, Use
from napari_graphseg.ui.widgets import classes, files
from napari_graphseg.ui.widgets.parts import Chooser

LEFT_MIDDLE, RIGHT_MIDDLE = (30, 24), (34, 70)


@pytest.fixture
def open_window(make_napari_viewer, qtbot, npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari-graphseg"))

    def open_window(data, entry="Segment", before=lambda viewer: None, **options):
        viewer = make_napari_viewer(show=True)
        viewer.window.resize(1366, 700)  # What a screen of 1366 x 768 leaves.
        viewer.add_image(data, **options)
        before(viewer)
        hand = Hand(viewer, qtbot, entry)
        viewer.reset_view()
        hand.settle()
        return hand

    return open_window


def scrolled(dock):
    """The ranges of the scroll bars on show, sideways and down."""
    for _ in range(8):  # A change of size reaches the window one layout a turn.
        QCoreApplication.processEvents()
    areas = [area for area in dock.native.findChildren(QScrollArea) if area.isVisible()]
    return [
        max(bar(area).maximum() for area in areas)
        for bar in (QScrollArea.horizontalScrollBar, QScrollArea.verticalScrollBar)
    ]


def test_sort_by_the_estimate_and_review(open_window):
    hand = open_window(DISCS)
    hand.accept_boxes(LEFT_BOX, ((2, 44), (12, 56)))
    table = hand.dock.objects.table
    header = table.horizontalHeader()
    place = QPoint(header.sectionViewportPosition(table.cells.names.index("expected_dice")) + 12, 5)
    hand.qtbot.mouseClick(header.viewport(), LEFT_BUTTON, pos=place)
    hand.settle()
    assert cells(table, "id") == ["2", "1"]
    hand.press("j", SHIFT)
    assert hand.workspace.selection == (2,) and table.selected == [0]
    hand.push(hand.dock.objects.review)
    assert table.selected == [1] and [cell.endswith("✓") for cell in cells(table, "expected_dice")] == [True, False]


def test_find_all_click_one_away_and_accept(open_window):
    hand = open_window(DISCS)
    hand.press("m", SHIFT)
    assert hand.message.startswith("2 proposals") and "gap 0" in hand.dock.segment.readout.certificate.value
    hand.click(LEFT_MIDDLE)
    assert hand.message.startswith("1 proposal.") and scrolled(hand.dock) == [0, 0]
    hand.press("g")
    assert dice(hand.objects, RIGHT) > 0.8 and hand.dock.learning.summary.value.startswith("Learns once")


def test_box_correct_undo_and_accept(open_window):
    hand = open_window(DISCS, scale=(0.5, 0.5), translate=(40, -7), name="<b>discs</b>")
    hand.drag(*LEFT_BOX)
    assert dice(hand.preview, LEFT) > 0.8
    readout = hand.dock.segment.readout
    assert "gap 0" in readout.certificate.value and "Dice" not in readout.certificate.tooltip
    for words in ("energy", "lower bound", "gap", "optimal", "ms"):
        assert words in readout.certificate.tooltip
    assert readout.estimate.value.startswith("Estimate: likely good") and readout.measurements.value.endswith("1 piece")

    hand.click((30, 32))
    assert not hand.preview[30, 32]
    hand.click((30, 41))
    assert hand.preview[30, 41]
    assert [mark.kind for mark in hand.controller.marks] == ["rectangle", "click", "click"]
    assert len(hand.workspace.find(Use.BOXES).data) == 1
    hand.press("u")
    hand.press("z", CONTROL)
    assert hand.preview[30, 32] and not hand.preview[30, 41]
    assert hand.news == "Undid: draw a click." and hand.dock.redo.tooltip == "Redo: draw a click"

    hand.press("g")
    hand.viewer.layers.selection.active = hand.workspace.image
    hand.settle()
    assert "Q\xa0returns" in hand.message
    hand.press("q")
    hand.click(RIGHT_MIDDLE)
    hand.push(hand.dock.accept)
    assert dice(hand.objects == 1, LEFT) > 0.8
    assert dice(hand.objects == 2, RIGHT) > 0.75
    assert "object 2" in hand.message
    assert hand.session.tools.current is prompt_kinds.BOX


def test_a_click_after_accepting_begins_the_next_object_at_any_speed(open_window, monkeypatch):
    hand, gate, answer = open_window(DISCS), threading.Event(), Solver.answer
    monkeypatch.setattr(Solver, "answer", lambda *arguments: gate.wait(600) and answer(*arguments))
    for place in (LEFT_MIDDLE, RIGHT_MIDDLE):
        hand.qtbot.mouseClick(hand.canvas.native, LEFT_BUTTON, pos=hand.pixel(place))
        hand.qtbot.keyClick(hand.canvas.native, "g")
    gate.set()
    hand.settle()
    assert dice(hand.objects == 1, LEFT) > 0.75 and dice(hand.objects == 2, RIGHT) > 0.75
    assert cells(hand.dock.objects.table, "id") == ["1", "2"] and not hand.controller.marks


def test_lasso_clicks_brush_moving_and_deleting_a_prompt(open_window):
    hand = open_window(DISCS)
    hand.press("j")
    hand.drag((14, 16), (14, 32), (30, 42), (46, 32), (46, 16), (30, 6), (18, 12))
    assert dice(hand.preview, LEFT) > 0.8
    hand.press("w")
    hand.press("w")
    assert hand.dock.tool_buttons[prompt_kinds.BACKGROUND_CLICK].native.isChecked()
    hand.click((30, 32))
    assert not hand.preview[30, 32]
    hand.press("s")
    hand.drag((30, 32), (30, 28), (30, 20), (30, 16))
    moved = np.rint(hand.workspace.find(Use.CLICKS).data[0]).astype(int)
    assert hand.preview[30, 32] and moved[1] < 24 and not hand.preview[tuple(moved)]
    hand.press(Qt.Key.Key_Delete)
    assert len(hand.controller.marks) == 1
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
    assert hand.dock.segment.depth.enabled
    assert scrolled(hand.dock) == [0, 0]
    hand.dock.segment.last_slice.value = 24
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
    marks = hand.controller.marks
    assert [mark.value for mark in marks] == [1, 0, 1]
    assert all(BALL[tuple(np.rint(mark.points[0]).astype(int))] for mark in marks)


def test_selecting_deleting_cutting_and_merging(open_window):
    hand = open_window(DISCS)
    hand.accept_boxes(LEFT_BOX, RIGHT_BOX)
    listing, table, whole = hand.dock.objects, hand.dock.objects.table, hand.objects.copy()
    hand.click(LEFT_MIDDLE)
    rim = hand.preview == OUTLINE
    assert table.selected == [0] and rim.any() and (whole[rim] == 1).all() and not hand.controller.marks
    hand.click(RIGHT_MIDDLE, modifier=SHIFT)
    assert table.selected == [0, 1] and listing.merge.enabled
    hand.press(Qt.Key.Key_Delete)
    assert not hand.objects.any() and not hand.preview.any() and not cells(table, "id")

    hand.viewer.layers.selection.active = hand.workspace.layer(Use.OBJECTS)
    hand.press("z", CONTROL)
    assert np.array_equal(hand.objects, whole) and hand.news.startswith("Undid: delete")
    hand.press("z", CONTROL | SHIFT)
    assert not hand.objects.any()
    hand.push(hand.dock.undo)

    hand.press("x", SHIFT)
    assert listing.cut.native.isChecked()
    hand.drag((12, 27), (22, 27), (34, 27), (48, 27))
    assert cells(table, "id") == ["1", "2", "3"] and {hand.objects[30, 18], hand.objects[30, 32]} == {1, 3}
    assert hand.session.tools.current is prompt_kinds.BOX and not hand.controller.marks
    hand.click_cell(table, 0)
    hand.click_cell(table, 2, modifier=CONTROL)
    assert set(hand.workspace.selection) == {1, 3}
    hand.push(listing.merge)
    assert np.array_equal(hand.objects, whole)

    hand.click_cell(table, 1)
    assert np.allclose(hand.viewer.scene.camera.center[1:], RIGHT_MIDDLE, atol=3)
    hand.pick(listing.more, "Grow")
    assert (hand.objects == 2).sum() > (whole == 2).sum() and table.selected == [1]
    hand.edit_cell(table, 1, 1, "<b>right</b>")
    assert hand.project.names()[2] == cells(table, "name")[1] == "<b>right</b>"
    hand.press(Qt.Key.Key_Backspace, on=table)  # The table passes keys on to the viewer.
    assert cells(table, "id") == ["1"]
    hand.press("h", SHIFT)
    assert hand.workspace.layer(Use.OBJECTS).contour == 1


def test_classes_are_added_chosen_edited_and_loaded(open_window, monkeypatch, tmp_path):
    hand = open_window(DISCS)
    listing, table = hand.dock.classes, hand.dock.classes.table
    for name in ("cell", "debris"):
        hand.type(listing.new.native, name)
    assert table.selected == [2] and not listing.new.native.hasFocus()
    hand.press("1", ALT)
    hand.accept_boxes(LEFT_BOX, RIGHT_BOX)
    hand.click(RIGHT_MIDDLE)
    hand.click_cell(table, 2)
    assert cells(hand.dock.objects.table, "class") == ["cell", "debris"] and cells(table, "count") == ["0", "1", "1"]

    hand.edit_cell(table, 2, 2, "40")
    assert hand.project.class_values() == {1: 1, 2: 40} and hand.workspace.label_class == 40
    for column, typed in ((2, "1"), (2, "many"), (3, "g"), (3, "e"), (3, "shift+8"), (3, "no such key"), (3, "alt+1")):
        before = hand.project.classes
        hand.edit_cell(table, 2, column, typed)
        assert hand.session.message.is_problem and hand.project.classes == before, typed
    hand.edit_cell(table, 2, 3, "8")
    hand.click_cell(table, 0)
    hand.press("2", ALT)
    assert hand.workspace.label_class == 0
    hand.press("8")
    assert hand.workspace.label_class == 40
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#102030"))
    hand.pick(listing.menu, "Change the colour")
    assert hand.project.classes[1].colour == "#102030"
    hand.pick(listing.menu, "Remove")
    assert cells(table, "count") == ["1", "1"]

    (path := tmp_path / "organs.ctbl").write_text("0 Background 0 0 0 0\n5 liver 221 130 101 255\n")
    monkeypatch.setattr(classes, "ask_to_open", lambda *_: path)
    hand.pick(listing.menu, "Load")
    assert dict(zip(cells(table, "name"), cells(table, "value"), strict=True))["liver"] == "5"


def test_a_box_inside_an_object_nests_and_is_exported(open_window, monkeypatch, tmp_path):
    core = np.hypot(*(np.indices(DISCS.shape).T - LEFT_MIDDLE).T) <= 4
    hand = open_window(np.where(core, 255, DISCS).astype(np.uint8))
    listing = hand.dock.objects
    hand.type(hand.dock.classes.new.native, "cell")
    hand.workspace.project.paint_voxels((), np.argwhere(LEFT), np.ones(LEFT.sum(), int))
    hand.project.classify(1, "cell")
    hand.type(hand.dock.classes.new.native, "nucleus")
    hand.drag((23, 17), (37, 31))
    assert "object 1" in hand.message and listing.nest.native.styleSheet()
    hand.push(listing.nest)
    hand.press("g")
    assert dice(hand.objects, core) > 0.8 and cells(listing.table, "container") == ["", "1"]
    assert not listing.table.horizontalScrollBar().maximum()
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("nuclei", True))
    hand.pick(listing.set_menu, "Rename")
    assert listing.sets.native.currentText() == "nuclei" and not listing.nest.native.styleSheet()

    monkeypatch.setattr(
        files, "ask_to_save", lambda _, __, name, kinds: tmp_path / (name.name + next(iter(kinds.values())))
    )
    for title in ("Export labels by class", "Export labels by id", "Export table"):
        hand.pick(hand.dock.files.view, title)
    [by_class] = map(tifffile.imread, tmp_path.glob("*_classes.ome.tif"))
    assert (by_class[LEFT_MIDDLE], by_class[30, 16]) == (2, 1)
    assert len([*tmp_path.glob("*_labels*")]) == 2 and len([*tmp_path.glob("*_objects.csv")]) == 1


def test_a_mask_is_chosen_under_refine(open_window):
    hand = open_window(DISCS, before=lambda viewer: viewer.add_labels(LEFT.astype(np.uint8), name="cells & nuclei"))
    refine = hand.dock.segment.refine
    assert refine.native.width() >= refine.native.sizeHint().width() and not refine.native.isChecked()
    hand.pick(refine, "cells && nuclei")
    hand.click(LEFT_MIDDLE)
    assert refine.native.isChecked() and dice(hand.preview, LEFT) > 0.95
    hand.pick(refine, "Nothing")
    assert not refine.native.isChecked() and hand.workspace.used_as(Use.PRIOR) is None


def test_stop_ends_a_solve_that_was_accepted_already(open_window, monkeypatch):
    hand, gate, answer = open_window(DISCS), threading.Event(), Solver.answer
    monkeypatch.setattr(Solver, "answer", lambda *arguments: gate.wait(600) and answer(*arguments))
    hand.qtbot.mouseClick(hand.canvas.native, LEFT_BUTTON, pos=hand.pixel(LEFT_MIDDLE))
    hand.qtbot.keyClick(hand.canvas.native, "g")
    hand.qtbot.waitUntil(hand.dock.messages.stop.native.isVisible, timeout=600_000)
    hand.qtbot.mouseClick(hand.dock.messages.stop.native, LEFT_BUTTON)
    gate.set()
    hand.settle()
    assert hand.message.startswith("Stopped") and hand.controller.marks and not hand.objects.any()


def test_a_long_list_keeps_its_place_and_measures_only_what_is_on_show(open_window):
    hand = open_window(np.pad(DISCS, ((0, 200), (0, 4))))
    ids = np.arange(1, 20_001)
    hand.project.paint_voxels((), np.add(np.argwhere(np.ones((200, 100))), (64, 0)), ids)
    hand.settle()
    table = hand.dock.objects.table
    table.verticalScrollBar().setValue(7000)
    hand.session.tools.click(np.array(LEFT_MIDDLE), prompt_kinds.OBJECT_CLICKS)
    hand.settle()
    hand.press("g")
    assert table.cells.rows == 20_001 and table.rowAt(0) == 7000
    assert len(hand.session.objects.measurements.rows) < 100
    hand.press("a", CONTROL, on=table)
    assert len(hand.workspace.selection) == 20_001


def test_the_folds_fit_a_laptop_and_reach_the_controllers(open_window):
    hand = open_window(np.stack([DISCS] * 3), name="a very long name " * 12)
    dock, panel, image = hand.dock, hand.dock.image_panel, hand.workspace.image
    assert dock.fold == "Axes" and "length 3" in hand.message
    panel.axes[0][1].value = Role.TIME
    hand.settle()
    assert "3 frames" in panel.summary.value and not dock.fold
    hand.push(dock.folds["Axes"])
    for axis, typed, scale in (
        (1, "0,5", (0.5, 1)),
        (2, "0.25 um", (0.5, 0.25)),
        (1, "200nm", (200, 250)),
        *((1, wrong, None) for wrong in ("wide", "0", "1 ell", "1.2.3", "1e999")),
    ):
        hand.type(panel.axes[axis][2].native, typed)
        assert hand.session.message.is_problem == (scale is None)
        assert np.allclose(image.scale[1:], scale or (200, 250))
    assert hand.project.image.unit == "nm"
    panel.axes[3][1].value = "mm"
    hand.settle()
    assert "250 mm" in panel.summary.value and hand.project.image.unit == "mm"

    controls = dock.settings.controls
    assert {name: control.value for name, control in controls.items()} == vars(Settings())
    assert all(controls[setting.name].tooltip for setting in fields(Settings))
    controls["method"].value = "graphcut"
    points = hand.viewer.add_points([(0, *LEFT_MIDDLE)], scale=image.scale, units=image.units)
    hand.push(dock.folds["Layers"])
    assert hand.controller.settings.method == "graphcut" and dock.settings.hint.value == METHODS["graphcut"]
    panel.layers[1][1].value = "object clicks"
    hand.settle()
    assert hand.workspace.use_of(points) == "object clicks"
    for title in ("Shape", "Method", "Keys"):
        hand.push(dock.folds[title])
        assert scrolled(dock)[0] == 0 and hand.frame.width() < 380


def test_nothing_moves_as_messages_and_modes_change(open_window):
    hand = open_window(DISCS)
    dock = hand.dock
    parts = dock.modes["trace"].native, dock.accept.native, dock.classes.table, dock.objects.table

    def layout():
        hand.settle()
        return [(part.mapTo(dock.native, QPoint()), part.size()) for part in parts]

    before = layout()
    assert scrolled(dock) == [0, 0] and all(part.visibleRegion().boundingRect() == part.rect() for part in parts)
    hand.drag(*LEFT_BOX)
    assert layout() == before
    hand.workspace.announce("Much has happened. " * 40)
    assert layout() == before
    for control in dock.modes.values():
        hand.push(control)
        assert layout() == before and scrolled(dock)[0] == 0


def test_trouble_and_the_offer_to_recover_are_shown(open_window, monkeypatch, tmp_path):
    hand = open_window(DISCS)
    messages, folder = hand.dock.messages, places.autosave_folder
    (tmp_path / "file").touch()
    monkeypatch.setattr(places, "autosave_folder", lambda: tmp_path / "file" / "autosaves")
    hand.accept_boxes(LEFT_BOX)
    assert messages.warning.value.startswith("Not saved") and messages.elsewhere.native.isVisible()
    monkeypatch.setattr(places, "autosave_folder", folder)
    hand.push(messages.retry)
    assert not messages.warning.native.isVisible()
    hand.viewer.layers.clear()  # With no draw in between, these two once crashed OpenGL.
    hand.viewer.add_image(DISCS)
    hand.settle()
    assert "1 object" in messages.warning.value
    hand.push(messages.recover)
    assert dice(hand.objects, LEFT) > 0.8 and not messages.warning.native.isVisible()


def test_closing_lets_go_of_the_viewer_and_reopening_brings_the_prompts_back(open_window):
    heard = []
    hand = open_window(DISCS, before=lambda viewer: viewer.bind_key("K", heard.append))
    hand.accept_boxes(RIGHT_BOX)
    hand.click(LEFT_MIDDLE)
    hand.press("k")
    assert not heard and not hand.controller.marks
    hand.session.tools.click(np.array(LEFT_MIDDLE), prompt_kinds.OBJECT_CLICKS)
    hand.viewer.window.remove_dock_widget(hand.frame)  # In the middle of the solve.
    for key in "gk":
        hand.press(key)
    assert len(heard) == 1 and [*map(str, hand.viewer.keymap)] == ["K"]
    assert not any(layer.keymap for layer in hand.viewer.layers)

    again = Hand(hand.viewer, hand.qtbot)
    assert again.session is not hand.session and dice(again.preview, LEFT) > 0.75
    again.press("g")
    assert cells(again.dock.objects.table, "id") == ["1", "2"] and len(hand.viewer.layers) == 5


def test_nothing_is_kept_from_the_garbage_collector_once_a_layer_or_the_dock_goes(open_window):
    hand = open_window(DISCS)
    assert gc.get_freeze_count()
    hand.viewer.layers.remove(hand.viewer.add_points())
    assert not gc.get_freeze_count()
    hand.viewer.add_image(FORKED)
    hand.settle()
    assert gc.get_freeze_count()
    hand.viewer.window.remove_dock_widget(hand.frame)
    assert not gc.get_freeze_count()


def test_every_entry_opens_the_one_dock_on_its_mode(open_window):
    def from_menu(entry):
        _add_plugin_dock_widget(_toggle_or_get_widget("napari-graphseg", entry, f"{entry} (GraphSeg)"), hand.viewer)
        hand.settle()

    hand = open_window(DISCS)
    dock = hand.dock
    hand.drag(*LEFT_BOX)
    for open_entry in (hand.open, from_menu):
        for entry, mode in (("Trace", "trace"), ("Objects", "trace"), ("Tracking", "track"), ("Segment", "segment")):
            open_entry(entry)
            assert [*hand.viewer.window.dock_widgets.values()] == [dock] and dock.native.isVisible()
            assert dock.mode == mode and dock.panels[mode].view.native.isVisible()
            assert dock.native.parentWidget().title.title.text() == "GraphSeg"
        hand.press("n")
        assert dock.mode == "trace"
        open_entry("Segment")
        assert dock.mode == "segment" and hand.session.tools.current is prompt_kinds.BOX
    hand.press("g")
    assert dice(hand.objects, LEFT) > 0.8
    hand.viewer.window.remove_dock_widget("all")
    assert not dock.opened


def test_the_keys_are_free_in_napari_and_listed(open_window):
    hand = open_window(DISCS)
    taken = {str(key) for keys in default_shortcuts.values() for key in keys}
    taken |= {str(key) for kind in (Viewer, Image, Labels, Points, Shapes, Vectors) for key in kind.class_keymap}
    taken |= {str(binding.keybinding) for binding in get_app_model().keybindings}
    named = {key for name, key in vars(status).items() if name.endswith("_KEY")}
    named |= {tool.key for tool in prompt_kinds.KIND_OF if tool.key}
    assert {"E", "Ctrl+O"} <= taken and not taken & {str(coerce_keybinding(key)) for key in (*named, *class_list.KEYS)}
    assert named <= {line.partition(":")[0] for line in hand.dock.key_help.value.splitlines()}
    assert named <= {str(key) for key in hand.viewer.keymap}


def test_tracing_a_dark_tube_in_the_3d_view(open_window, monkeypatch, tmp_path):
    start, middle, end = (6, 10, 6), (12, 24, 28), (18, 38, 50)
    tube = tubes((24, 48, 56), (start, end))
    hand = open_window(photograph(~tube), "Trace", rendering="minip", scale=(2, 1, 1))
    hand.viewer.dims.ndisplay = 3
    hand.viewer.scene.camera.angles = (10, 20, 30)
    hand.settle()
    hand.click(start)
    hand.click(end)
    hand.click(middle, RIGHT_BUTTON)
    assert np.abs(np.concatenate([mark.points for mark in hand.controller.marks]) - [start, end, middle]).max() <= 3
    assert dice(hand.preview, tube) > 0.6 and "length" in hand.dock.trace.measurements.value
    hand.dock.trace.readout.plot.grab()
    hand.press("g")
    assert dice(hand.objects, tube) > 0.6 and float(cells(hand.dock.objects.table, "length")[0]) > 50
    for name in ("ask_to_save", "ask_to_open"):
        monkeypatch.setattr(files, name, lambda *_: tmp_path / "tube.swc")
    hand.pick(hand.dock.trace.swc, "Save SWC…")
    hand.pick(hand.dock.trace.swc, "Load SWC…")
    assert len(hand.controller.trees) == 2


def test_a_tree_is_previewed_proposed_edited_and_measured(open_window):
    hand = open_window(FORKED, "Trace", scale=(0.5, 0.5), translate=(9, -4))
    dock = hand.dock
    hand.click(ROOT)
    for place in (FORK, TWIG):
        hand.qtbot.mouseMove(hand.canvas.native, hand.pixel(place))
        hand.qtbot.wait(30)
    hand.qtbot.waitUntil(lambda: figures.LIVE in dict(dock.sketch.in_view()), timeout=600_000)
    hand.press("e", SHIFT)
    hand.press("w", SHIFT)
    assert dock.mode == "trace" and "Weak stretch 1" in hand.message and "not proof" in dock.trace.estimate.value
    assert "Dice" not in dock.trace.readout.certificate.value and scrolled(dock) == [0, 0]
    hand.press("g")
    hand.viewer.reset_view()
    hand.push(dock.folds["Branches"])
    hand.click_cell(dock.branches.table, 0)
    assert dock.branches.counts.value.startswith("1 tree, 2 tips, 1 fork") and scrolled(dock) == [0, 0]
    assert not dock.branches.table.horizontalScrollBar().maximum()
    assert dock.branches.sholl.curve[:, 1].max() == 2 and dock.native.isAncestorOf(dock.branches.profile)
    hand.viewer.reset_view()
    hand.press("c", SHIFT)
    hand.click((24, 76))
    assert len(cells(dock.branches.table, "length")) == 1 and not hand.controller.marks


def test_figures_lie_where_napari_draws_in_every_view(open_window):
    hand = open_window(VOLUME, "Trace", scale=(2, 1, 0.5), translate=(5, 9, -4))
    root, camera, dims = (16, 10, 40), hand.viewer.scene.camera, hand.viewer.dims
    hand.project.add_trees([Tree(np.array([root, (9, 30, 9)], float), np.ones(2), np.array([-1, 0]), np.zeros(2, int))])
    for owner, name, value in (
        (dims, "point", hand.workspace.image.data_to_world(root)),
        (camera, "orientation2d", ("up", "right")),
        (dims, "order", (1, 2, 0)),
        (dims, "ndisplay", 3),
        (camera, "angles", (10, 20, 30)),
        (camera, "orientation2d", ("down", "right")),
        (camera, "perspective", 30),
    ):
        setattr(owner, name, value)
        hand.settle()
        expected = hand.pixel(root)
        assert dict(hand.dock.sketch.in_view())[figures.ROOT][0, 0] == pytest.approx(
            (expected.y(), expected.x()), abs=2
        )


def test_several_objects_are_accepted_and_one_is_reopened(open_window):
    hand = open_window(DISCS)
    hand.dock.segment.several.value = True
    hand.click(LEFT_MIDDLE)
    hand.click(RIGHT_MIDDLE)
    hand.push(hand.dock.segment.uncertainty)
    assert "doubt" in hand.message.lower()
    hand.press("g")
    hand.viewer.cursor.position = RIGHT_MIDDLE
    hand.press("f", SHIFT)
    assert hand.dock.objects.table.selected == [1]
    hand.push(hand.dock.objects.reopen)
    assert np.array_equal(hand.preview, hand.objects == 2) and not hand.dock.segment.several.value


def test_the_keys_for_matches_candidates_and_tracking(open_window):
    hand = open_window(np.stack([DISCS] * 3), axis_labels=("t", "y", "x"))
    hand.click((1, *LEFT_MIDDLE))
    hand.press("q", SHIFT)
    assert "candidate" in hand.message.lower()
    hand.press("k")
    hand.accept_boxes([(1, *corner) for corner in LEFT_BOX])
    hand.press("m", SHIFT)
    assert hand.message.startswith("1 proposal")
    assert scrolled(hand.dock) == [0, 0]
    hand.press("g")
    hand.press("t", SHIFT)
    assert hand.dock.mode == "track" and dice(hand.objects, np.stack([LEFT | RIGHT] * 3)) > 0.8
    assert cells(hand.dock.objects.table, "frames") == ["3", "3"]
    hand.viewer.dims.set_current_step(0, 2)
    hand.settle()
    assert "gap" in hand.dock.panels["track"].summary.value
    hand.press("u")
    assert not hand.objects[::2].any()
    hand.push(hand.dock.modes["cosegment"])
    assert hand.dock.panels["cosegment"].pictures.list.count() == 3


def test_a_drop_down_gives_back_the_very_objects(qtbot):
    values, heard = [Role.TIME, (1, 2), None, np.zeros], []
    chooser = Chooser([(str(value), value) for value in values], np.zeros, heard.append)
    qtbot.addWidget(chooser.native)
    for index, value in enumerate(values):
        chooser.native.setCurrentIndex(index)
        assert heard[index] is chooser.value is value
    chooser.offer([("one", 1), ("none", None)], None)
    assert chooser.current_choice == "none" and len(heard) == len(values)
