"""Cosegmenting in the viewer, with no window."""

import numpy as np
import pytest
from pictures import BALL, DISCS, LEFT, LEFT_BOX, VOLUME, dice, photograph
from scenes import ball

from napari_graphseg.ui.layers.geometry import coincide

OTHER = ball((56, 60), (26, 32), 13)


@pytest.fixture
def cosegment(desk):
    return desk.session.cosegment


@pytest.mark.parametrize("is_accepted", [False, True])
def test_each_image_gets_an_overlay_and_hints_count(desk, cosegment, is_accepted):
    first = desk.open(DISCS, name="discs")
    desk.box(*LEFT_BOX)
    if is_accepted:
        desk.do("accept")
    second = desk.viewer.add_image(photograph(OTHER), name="other", scale=(2, 3), translate=(5, -9))
    desk.workspace.choose_image(second)
    desk.settle()
    desk.do(cosegment.find)
    overlays = [desk.viewer.layers[f"{name} common object"] for name in ("discs", "other")]
    assert dice(overlays[0].data, LEFT) > 0.85 and dice(overlays[1].data, OTHER) > 0.85
    assert coincide(overlays[0], first) and coincide(overlays[1], second) and not first.visible
    assert "1 with a hint" in cosegment.status.message and "energy" in cosegment.certificate()
    desk.workspace.choose_spacing((1, 4))
    assert coincide(overlays[1], second)

    desk.do(cosegment.accept)
    assert np.array_equal(desk.objects, overlays[1].data)
    assert desk.project.table()[0].method == "cosegmented" and not overlays[1].visible
    desk.do("undo")
    assert overlays[1].visible and overlays[1] in desk.viewer.layers
    desk.do("undo")
    assert not desk.objects.any() and not any(layer in desk.viewer.layers for layer in overlays)


def test_the_frames_of_a_volume(desk, cosegment):
    desk.open(np.stack([VOLUME, VOLUME[:, ::-1]])[:, ::2, ::2, ::2], axis_labels=("t", "z", "y", "x"), name="ball")
    desk.do(cosegment.find)
    desk.do(cosegment.accept)
    assert dice(desk.objects, np.stack([BALL, BALL[:, ::-1]])[:, ::2, ::2, ::2]) > 0.7 and desk.objects.max() == 1


def test_what_does_not_go_together(desk, cosegment, tmp_path):
    desk.open(DISCS, name="grey")
    desk.do(cosegment.find)
    assert "two images" in desk.problem
    colour = desk.open(np.stack([DISCS] * 3, -1), name="colour")
    desk.do(cosegment.find)
    assert "“colour” and “grey” have unequal numbers of channels" in desk.problem
    cosegment.left_out.add(colour.unique_id)
    doomed = desk.open(DISCS[::-1])
    desk.workspace.choose_image(colour)
    desk.settle()
    cosegment.find()
    desk.viewer.layers.remove(doomed)
    desk.settle()
    assert "removed meanwhile" in desk.problem and not cosegment.results()
    cosegment.method, cosegment.scorer = "objects", tmp_path / "gone.npz"
    desk.open(DISCS)
    desk.do(cosegment.find)
    assert "gone.npz" in desk.problem


def test_a_painted_result_outlives_the_next_search_and_is_accepted_without_a_gap(desk, cosegment):
    desk.open(photograph(OTHER), name="first")
    desk.open(photograph(OTHER[::-1], 1), name="second")
    desk.do(cosegment.find)
    plain, painted = (desk.viewer.layers[f"{name} common object"] for name in ("first", "second"))
    painted.paint((2, 2), 1)
    desk.project.add_class("cell")
    desk.do("choose_class", 1)
    desk.do(cosegment.accept)
    account = desk.project.account(desk.project.record(1), ())
    assert account.methods == ("cosegmented", "edited") and account.gap is None and desk.project.class_of(1) == 1
    desk.do(cosegment.accept)
    assert "nothing to accept" in desk.problem
    desk.do(cosegment.find)
    shown = [layer for layer in desk.viewer.layers if "common object" in layer.name]
    assert shown[:2] == [plain, painted] and len(shown) == 3 and len(cosegment.results()) == 2
    assert painted.data[2, 2]
