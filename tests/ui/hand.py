import numpy as np
from qtpy.QtCore import QCoreApplication, QPoint, Qt

from napari_graphseg.ui import rehearsals, warmup

LEFT_BUTTON, RIGHT_BUTTON = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton


class Hand:
    """Works a real window with Qt's mouse and key events. Places are in the image's data coordinates."""

    def __init__(self, viewer, qtbot, widget="Segment"):
        self.viewer, self.qtbot = viewer, qtbot
        warmup.stage(rehearsals.draw).result(600)  # The box tool waits for it.
        self.dock, self.widget = viewer.window.add_plugin_dock_widget("napari-graphseg", widget)
        self.controller = self.widget.controller
        self.workspace = self.controller.workspace
        self.canvas = viewer.window._qt_viewer.canvas
        self.settle()

    def settle(self):
        self.qtbot.wait(20)
        for _ in range(16):  # Layers are made one to a turn of the event loop.
            QCoreApplication.sendPostedEvents()
        self.qtbot.waitUntil(lambda: not self.controller.worker.busy, timeout=600_000)

    def pixel(self, place):
        world = np.array(self.workspace.image.data_to_world(place))[list(self.viewer.dims.displayed)]
        x, y, _, w = self.canvas.view.scene.node_transform(self.canvas._scene_canvas.scene).map(world[::-1])
        return QPoint(round(x / w), round(y / w))

    def click(self, place, button=LEFT_BUTTON):
        self.qtbot.mouseClick(self.canvas.native, button, pos=self.pixel(place))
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

    def press(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.qtbot.keyClick(self.canvas.native, key, modifier)
        self.settle()

    def push(self, button):
        self.qtbot.mouseClick(button.native, LEFT_BUTTON)
        self.settle()

    @property
    def preview(self):
        return self.workspace.find(self.controller.preview_use).data
