import numpy as np
from qtpy.QtCore import QCoreApplication, QPoint, Qt

from napari_graphseg.ui import precompile, warmup
from napari_graphseg.ui.layers.own_layers import Use

LEFT_BUTTON, RIGHT_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PLAIN, SHIFT = Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ShiftModifier
CONTROL, ALT = Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.AltModifier


class Hand:
    """Works a real window with Qt's mouse and key events. Places are in the image's data coordinates."""

    def __init__(self, viewer, qtbot, entry="Segment"):
        self.viewer, self.qtbot, self.canvas = viewer, qtbot, viewer.window._qt_viewer.canvas
        warmup.stage(precompile.draw).result(600)  # The box tool waits for it.
        self.open(entry)

    session = property(lambda self: self.dock.session)
    workspace = property(lambda self: self.dock.workspace)
    project = property(lambda self: self.workspace.project)
    controller = property(lambda self: self.session.loop)
    preview = property(lambda self: self.workspace.find(Use.PREVIEW).data)
    objects = property(lambda self: self.workspace.layer(Use.OBJECTS).data)
    message = property(lambda self: self.dock.messages.message.value)
    news = property(lambda self: self.dock.messages.news.value)

    def open(self, entry):
        self.frame, self.dock = self.viewer.window.add_plugin_dock_widget("napari-graphseg", entry)
        self.settle()

    def settle(self):
        while True:
            self.qtbot.wait(20)
            for _ in range(16):  # Layers are made one to a turn of the event loop.
                QCoreApplication.sendPostedEvents()
            if not self.session.is_busy:
                return
            self.qtbot.waitUntil(lambda: not self.session.is_busy, timeout=600_000)

    def pixel(self, place):
        world = np.array(self.workspace.image.data_to_world(place))[list(self.viewer.dims.displayed)]
        x, y, _, w = self.canvas.view.scene.node_transform(self.canvas._scene_canvas.scene).map(world[::-1])
        return QPoint(round(x / w), round(y / w))

    def click(self, place, button=LEFT_BUTTON, modifier=PLAIN):
        self.qtbot.mouseClick(self.canvas.native, button, modifier, pos=self.pixel(place))
        self.settle()

    def drag(self, *places):
        pixels = [self.pixel(place) for place in places]
        self.qtbot.mousePress(self.canvas.native, LEFT_BUTTON, pos=pixels[0])
        for pixel in pixels[1:]:
            self.qtbot.wait(30)
            self.qtbot.mouseMove(self.canvas.native, pixel)
        self.qtbot.wait(30)
        self.qtbot.mouseRelease(self.canvas.native, LEFT_BUTTON, pos=pixels[-1])
        self.settle()

    def accept_boxes(self, *boxes):
        for box in boxes:
            self.drag(*box)
            self.press("g")

    def press(self, key, modifier=PLAIN, on=None):
        self.qtbot.keyClick(on or self.canvas.native, key, modifier)
        self.settle()

    def push(self, button):
        assert button.enabled and not button.native.visibleRegion().isEmpty()
        self.qtbot.mouseClick(button.native, LEFT_BUTTON)
        self.settle()

    def pick(self, menu, title):
        [action] = [action for action in menu.native.menu().actions() if action.text().startswith(title)]
        action.trigger()
        self.settle()

    def type(self, field, words):
        field.selectAll()
        self.qtbot.keyClicks(field, words)
        self.press(Qt.Key.Key_Return, on=field)

    def click_cell(self, table, row, column=1, modifier=PLAIN):
        place = table.visualRect(table.cells.index(row, column)).center()
        self.qtbot.mouseClick(table.viewport(), LEFT_BUTTON, modifier, pos=place)
        self.settle()
        return place

    def edit_cell(self, table, row, column, words):
        self.qtbot.mouseDClick(table.viewport(), LEFT_BUTTON, pos=self.click_cell(table, row, column))
        self.type(table.indexWidget(table.cells.index(row, column)), words)


def cells(table, name):
    model = table.cells
    return [model.data(model.index(row, model.names.index(name))) for row in range(model.rows)]
