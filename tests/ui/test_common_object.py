"""The Series widget's cosegmentation, with no window."""

import numpy as np
import pytest
from pictures import BALL, DISCS, LEFT, LEFT_BOX, VOLUME, dice, photograph
from scenes import ball

from napari_graphseg.ui.layers.geometry import coincide
from napari_graphseg.ui.series.controller import SeriesController

OTHER = ball((56, 60), (26, 32), 13)


@pytest.fixture
def series(desk):
    return desk.join(SeriesController)


@pytest.mark.parametrize("is_accepted", [False, True])
def test_each_image_gets_an_overlay_and_hints_count(desk, series, is_accepted):
    first = desk.open(DISCS, name="discs")
    desk.box(*LEFT_BOX)
    if is_accepted:
        desk.do("accept")
    second = desk.viewer.add_image(photograph(OTHER), name="other", scale=(2, 3), translate=(5, -9))
    desk.workspace.choose_image(second)
    desk.settle()
    series.do("find")
    overlays = [desk.viewer.layers[f"{name} common object"] for name in ("discs", "other")]
    assert dice(overlays[0].data, LEFT) > 0.85 and dice(overlays[1].data, OTHER) > 0.85
    assert coincide(overlays[0], first) and coincide(overlays[1], second) and not first.visible
    assert "1 with a hint" in series.controller.status.message and "energy" in series.controller.certificate()
    desk.workspace.choose_spacing((1, 4))
    assert coincide(overlays[1], second)

    series.do("accept")
    assert np.array_equal(desk.objects, overlays[1].data)
    assert desk.listing().controller.catalogue.row(1).method == "cosegmented"
    series.do("undo")
    series.do("undo")
    assert not desk.objects.any() and not any(layer in desk.viewer.layers for layer in overlays)


def test_the_frames_of_a_volume(desk, series):
    desk.open(np.stack([VOLUME, VOLUME[:, ::-1]])[:, ::2, ::2, ::2], axis_labels=("t", "z", "y", "x"), name="ball")
    series.do("find")
    series.do("accept")
    assert dice(desk.objects, np.stack([BALL, BALL[:, ::-1]])[:, ::2, ::2, ::2]) > 0.7 and desk.objects.max() == 1


def test_what_does_not_go_together(desk, series, tmp_path):
    desk.open(DISCS, name="grey")
    series.do("find")
    assert "two images" in series.problem
    colour = desk.open(np.stack([DISCS] * 3, -1), name="colour")
    series.do("find")
    assert "“colour” and “grey” have unequal numbers of channels" in series.problem
    series.controller.finder.left_out.add(colour.unique_id)
    doomed = desk.open(DISCS[::-1])
    desk.workspace.choose_image(colour)
    desk.settle()
    series.controller.find()
    desk.viewer.layers.remove(doomed)
    desk.settle()
    assert "removed meanwhile" in series.problem and not series.controller.finder.results()
    finder = series.controller.finder
    finder.method, finder.scorer = "objects", tmp_path / "gone.npz"
    desk.open(DISCS)
    series.do("find")
    assert "gone.npz" in series.problem
