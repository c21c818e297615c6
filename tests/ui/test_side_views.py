"""The side views and the display controls in a real window."""

import threading

import numpy as np
import pytest
import tifffile
from hand import CONTROL, LEFT_BUTTON, PLAIN, RIGHT_BUTTON, SHIFT, Hand, cells
from npe2 import PluginManifest
from pictures import MARKERS, VOLUME, write_patient
from qtpy.QtCore import QEvent, QPoint, QPointF, Qt
from qtpy.QtGui import QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QApplication

from napari_graphseg.io.project.interactive.prompt_kinds import BOX
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.slices import Slice
from napari_graphseg.ui.menus import reader

NO_BUTTON = Qt.MouseButton.NoButton


@pytest.fixture
def open_file(make_napari_viewer, qtbot, npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari-graphseg"))

    def open_file(path):
        viewer = make_napari_viewer(show=True)
        viewer.window.resize(1366, 700)
        for data, options, _ in reader.read(str(path)):
            viewer.add_image(data, **options)
        return rest(Hand(viewer, qtbot))

    return open_file


def rest(hand):
    hand.settle()
    hand.qtbot.waitUntil(lambda: not hand.dock.sides.is_busy, timeout=60_000)
    return hand


def pixel(view, place):
    return QPoint(*view.viewport.pixels(place).astype(int)[::-1].tolist())


def move(widget, position, buttons=NO_BUTTON, modifier=PLAIN):
    at = QPointF(position)
    QApplication.sendEvent(widget, QMouseEvent(QEvent.Type.MouseMove, at, at, NO_BUTTON, buttons, modifier))


def drag(hand, widget, first, last, modifier=PLAIN):
    hand.qtbot.mousePress(widget, LEFT_BUTTON, modifier, pos=first)
    hand.qtbot.wait(30)
    move(widget, last, LEFT_BUTTON, modifier)
    hand.qtbot.wait(30)
    hand.qtbot.mouseRelease(widget, LEFT_BUTTON, modifier, pos=last)
    rest(hand)


def test_a_box_is_deepened_by_its_handle_and_a_slice_is_marked_right(open_file, tmp_path):
    tifffile.imwrite(tmp_path / "ball.tif", VOLUME)
    hand = open_file(tmp_path / "ball.tif")
    hand.drag((15, 11, 19), (15, 33, 41))
    view, before = rest(hand).dock.sides.views[0], hand.controller.answer.depth
    drag(hand, view, pixel(view, np.array((before.stop - 0.5, 22, 30))), pixel(view, np.array((19.5, 22, 30))))
    depth = hand.controller.answer.depth
    assert (depth.start, depth.stop, depth.estimated) == (before.start, 20, False)
    hand.press("y", SHIFT)
    (known,) = hand.controller.marks[-1].stands_for
    assert (known.axis, known.index) == (0, 15)
    hand.push(hand.dock.segment.right)
    assert len(hand.controller.marks) == 1


def test_a_ct_is_seen_and_prompted_in_three_planes(open_file, tmp_path, monkeypatch):
    threads, read = set(), Slice.read
    monkeypatch.setattr(Slice, "read", lambda part: threads.add(threading.current_thread()) or read(part))
    hand = open_file(write_patient(tmp_path / "a.nii.gz", "PIR"))
    planes, image, (coronal, sagittal) = hand.session.planes, hand.workspace.image, hand.dock.sides.views
    assert hand.frame.height() > hand.canvas.native.height() + coronal.height()
    where = {letter: np.argwhere(image.data == value).mean(axis=0).round() for letter, value in MARKERS.items()}
    on_screen = {letter: hand.pixel(where[letter]) for letter in "APRL"}
    assert on_screen["A"].y() < on_screen["P"].y() and on_screen["R"].x() < on_screen["L"].x()
    assert hand.dock.guides.isVisible() and hand.dock.guides.drawn[:2] == ("APRL", "W 400  L 40")

    middle = pixel(coronal, where["S"])
    reach = QPoint(*[(pixel(coronal, where["I"]).y() - middle.y()) // 5] * 2)
    drag(hand, coronal, middle - reach, middle + reach)
    assert hand.preview[image.data == MARKERS["S"]].mean() > 0.8
    assert np.allclose(planes.place, where["S"], atol=1)
    red, _, blue = sagittal.picture[tuple(sagittal.viewport.pixels(where["S"]).astype(int))]
    assert red > blue + 50  # The yellow preview.
    hand.qtbot.mouseClick(sagittal, RIGHT_BUTTON, pos=pixel(sagittal, where["I"]))
    assert [mark.use for mark in rest(hand).controller.marks] == ["boxes", "background clicks"]
    assert np.allclose(hand.controller.marks[-1].points, where["I"], atol=1)
    hand.press("u", on=sagittal)
    hand.press("g", on=sagittal)
    table = hand.dock.objects.table
    assert "mL" in table.cells.titles
    assert float(cells(table, "volume")[0]) == pytest.approx((hand.objects > 0).sum() * 1.875e-3, rel=1e-3)

    before, at = planes.place, QPointF(middle)
    wheel = QWheelEvent(at, at, QPoint(), QPoint(0, 240), NO_BUTTON, PLAIN, Qt.ScrollPhase.NoScrollPhase, False)
    QApplication.sendEvent(coronal, wheel)
    assert (planes.place - before).tolist() == [0, 0, 2]
    move(coronal, pixel(coronal, where["L"]), modifier=SHIFT)
    assert np.allclose(rest(hand).session.planes.place[:2], where["L"][:2], atol=1)
    move(hand.canvas.native, on_screen["A"], modifier=SHIFT)
    assert np.allclose(rest(hand).session.planes.place, where["A"], atol=1)
    middle = np.divide((hand.canvas.native.height(), hand.canvas.native.width()), 2)
    crossing = hand.pixel(planes.place)
    assert np.allclose(middle + hand.dock.guides.drawn.crosshair, (crossing.y(), crossing.x()), atol=2)

    hand.pick(hand.dock.display.view, "Bone")
    assert image.contrast_limits == [-500, 1300]
    for widget, width in ((hand.canvas.native, 900), (coronal, 450)):
        drag(hand, widget, QPoint(250, 50), QPoint(50, 50), CONTROL)
        assert image.contrast_limits == pytest.approx([400 - width / 2, 400 + width / 2])
    assert not hand.controller.marks and hand.session.tools.current is BOX

    hand.push(sagittal.enlarge)
    assert [view.viewport.plane.name for view in rest(hand).dock.sides.views] == ["Axial", "Coronal"]
    assert hand.pixel(where["S"]).y() < hand.pixel(where["I"]).y()
    assert hand.pixel(where["A"]).x() < hand.pixel(where["P"]).x()
    for is_shown in (False, True):
        hand.pick(hand.dock.display.view, "Three planes")
        assert rest(hand).dock.sides.isVisible() == is_shown == bool(hand.dock.guides.drawn.crosshair)
    assert hand.dock.guides.drawn.letters == "SIAP"
    assert threads and threading.main_thread() not in threads


def test_the_dock_asks_what_a_stack_does_not_say(open_file, tmp_path):
    stack = np.zeros((12, 20, 20), np.uint8)
    tifffile.imwrite(tmp_path / "plain.tif", stack)
    tifffile.imwrite(
        tmp_path / "a.ome.tif", stack, metadata={"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    )
    hand = open_file(tmp_path / "plain.tif")
    panel = hand.dock.image_panel
    assert hand.dock.sides.isVisible()
    hand.push(panel.make_time)
    assert hand.workspace.source().roles[0] is Role.TIME
    assert not hand.dock.sides.isVisible() and not panel.question.native.isVisible()

    hand.viewer.layers.clear()
    for data, options, _ in reader.read(str(tmp_path / "a.ome.tif")):
        hand.viewer.add_image(data, **options)
    assert rest(hand).dock.sides.isVisible() and panel.slice_step.native.isVisible() and "?" in panel.summary.value
    hand.type(panel.slice_step.native, "1 um")
    assert not panel.question.native.isVisible() and not hand.project.case.image.lacks_slice_step
