"""Work through the tutorials in a real window, and take their pictures: `python docs/make_pictures.py [NAME...]`.

It needs a screen, and the test extra, whose `Hand` works the mouse and the keys.
"""

import sys
import tempfile
from pathlib import Path

import make_samples
import napari
import numpy as np
import qtpy
from PIL import Image
from pytestqt.qt_compat import qt_api
from pytestqt.qtbot import QtBot
from skimage.measure import regionprops
from skimage.segmentation import clear_border

from napari_graphseg.io.project import places

sys.path.append(str(make_samples.ROOT / "tests/ui"))
from hand import SHIFT, Hand

PICTURES = Path(__file__).with_name("pictures")
WINDOW = 1366, 820


def begin(viewer, entry):
    hand = Hand(viewer, QtBot(None), entry)
    hand.qtbot.waitUntil(lambda: hand.workspace.is_prepared, timeout=600_000)
    viewer.reset_view()
    hand.settle()
    return hand


def shot(hand):
    hand.qtbot.wait(500)  # The side views and the lists follow a moment later.
    hand.settle()
    return Image.fromarray(hand.viewer.window.screenshot(flash=False)).convert("RGB")


def save(hand, name):
    shot(hand).save(PICTURES / f"{name}.webp", quality=85)


def draw_box(hand, region, *before):
    top, left, bottom, right = region.bbox
    hand.drag((*before, top - 3, left - 3), (*before, bottom + 2, right + 2))


def whole_objects(labels):
    return regionprops(clear_border(labels, buffer_size=4))


def nuclei(viewer, folder):
    first, *others = whole_objects(make_samples.write_nuclei(folder))[:3]
    viewer.open(folder / "nuclei.tif", plugin="napari-graphseg")
    hand = begin(viewer, "Segment")
    hand.type(hand.dock.classes.new.native, "nucleus")
    frames = [shot(hand)]
    draw_box(hand, first)
    frames.append(shot(hand))
    hand.press("g")
    for other in others:
        hand.click(other.centroid)
        frames.append(shot(hand))
        hand.press("g")
    hand.press("m", SHIFT)
    frames.append(shot(hand))
    save(hand, "nuclei")
    hand.press("g", SHIFT)
    frames.append(shot(hand))
    times = [800, 1400, 1100, 1100, 2000, 2500]
    frames[0].save(PICTURES / "annotating.webp", save_all=True, append_images=frames[1:], duration=times, quality=80)


def organs(viewer, folder):
    make_samples.write_phantom(folder)
    viewer.open(folder / "phantom.nii.gz", plugin="napari-graphseg")
    hand = begin(viewer, "Segment")
    for name in ("spleen", "kidney", "liver"):
        middle, (_, *radii), _ = make_samples.ORGANS[name]
        hand.type(hand.dock.classes.new.native, name)
        viewer.dims.set_current_step(0, middle[0])
        hand.settle()
        reach = np.array([0, *np.add(radii, 4)])
        hand.drag(middle - reach, middle + reach)
        if name != "liver":
            hand.press("g")
    save(hand, "organs")


def neuron(viewer, _):
    viewer.open_sample("napari-graphseg", "neurite")
    hand = begin(viewer, "Trace")
    hand.click((205, 45))
    hand.press("e", SHIFT)
    hand.press("g")
    hand.push(hand.dock.folds["Branches"])
    hand.click_cell(hand.dock.branches.table, 0)
    viewer.reset_view()
    save(hand, "neuron")


def lineage(viewer, folder):
    truth = make_samples.write_movie(folder)
    viewer.open(folder / "dividing_cells.tif", plugin="napari-graphseg")
    hand = begin(viewer, "Segment")
    viewer.dims.set_current_step(0, 0)
    hand.settle()
    for cell in whole_objects(truth[0])[:3]:
        draw_box(hand, cell, 0)
        hand.press("g")
    hand.push(hand.dock.modes["track"])
    hand.press("t", SHIFT)
    hand.push(hand.dock.folds["Lineage"])
    viewer.dims.set_current_step(0, len(truth) - 1)
    save(hand, "lineage")


def take(tutorial):
    with tempfile.TemporaryDirectory() as name:
        places.autosave_folder = lambda: Path(name, "autosaves")  # Your own are neither offered nor added to.
        viewer = napari.Viewer()
        viewer.theme = "dark"
        viewer.window.resize(*WINDOW)
        tutorial(viewer, Path(name))
        viewer.close()


if __name__ == "__main__":
    qt_api.set_qt_api(qtpy.API_NAME.lower())
    for tutorial in (nuclei, organs, neuron, lineage):
        if tutorial.__name__ in sys.argv or len(sys.argv) == 1:
            take(tutorial)
