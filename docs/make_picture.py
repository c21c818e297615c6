"""Regenerate the README's picture from a bundled sample: `python docs/make_picture.py`. It needs a display."""

import tempfile
from pathlib import Path

import napari
import numpy as np
from PIL import Image
from qtpy.QtCore import QEventLoop, QTimer

from napari_graphseg import samples
from napari_graphseg.io.project import places
from napari_graphseg.ui.layers.own_layers import Use

PICTURE = Path(__file__).with_name("picture.png")
SLICE = 11
ACCEPTED = {0: "cluster", 2: "cluster", 3: "pair", 4: "pair"}  # Of the sample's nuclei, with their classes.
PREVIEWED = 1


def pause(milliseconds=300):
    events = QEventLoop()
    QTimer.singleShot(milliseconds, events.quit)
    events.exec()


def settle(controller):
    pause()
    while controller.worker.busy or not controller.workspace.is_prepared or controller.tools.current is None:
        pause()


def draw_box(controller, box):
    (_, top, left), (_, bottom, right) = box.start, box.stop
    corners = np.array([(SLICE, top, left), (SLICE, top, right), (SLICE, bottom, right), (SLICE, bottom, left)])
    controller.workspace.layer(Use.BOXES).add([corners], shape_type="rectangle")
    settle(controller)


def main(scratch):
    places.autosave_folder = lambda: scratch  # Your own autosaves are neither offered nor added to.
    viewer = napari.Viewer()
    viewer.theme = "dark"
    viewer.window.resize(1366, 800)
    viewer.open_sample("napari-graphseg", "nuclei")
    session = viewer.window.add_plugin_dock_widget("napari-graphseg", "Segment")[1].session
    controller, workspace = session.segment, session.workspace
    settle(controller)
    viewer.dims.set_current_step(0, SLICE)
    boxes = [box for (box,) in samples.touching_nuclei().prompts]
    for index, name in ACCEPTED.items():
        workspace.choose_class(workspace.project.add_class(name).value)
        draw_box(controller, boxes[index])
        controller.accept()
    draw_box(controller, boxes[PREVIEWED])
    viewer.reset_view()
    pause()
    Image.fromarray(viewer.window.screenshot(flash=False)).convert("RGB").save(PICTURE, optimize=True)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
