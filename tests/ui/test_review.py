"""The readout of a preview, and stepping through the objects that are least likely to be right."""

import numpy as np
from pictures import BALL, DISCS, LEFT_BOX, RIGHT_BOX, VOLUME

NOTHING_BOX = (2, 44), (12, 56)


def test_the_readout_gives_size_pieces_and_slices(desk):
    desk.open(VOLUME, scale=(2, 2, 2), units=("um",) * 3)
    desk.click(np.argwhere(BALL).mean(axis=0).round())
    assessment, slices = desk.session.assessment, np.flatnonzero(desk.preview.any(axis=(1, 2)))
    size, pieces, depth = assessment.measurements().split(", ")
    assert float(size.removesuffix(" µm³").replace(",", "")) == 8 * np.count_nonzero(desk.preview)
    assert (pieces, depth) == ("1 piece", f"slices {slices[0]} to {slices[-1]}")
    desk.do("clear")
    assert (assessment.measurements(), assessment.estimate()) == ("", ("", False))


def test_a_size_far_from_those_of_the_class_asks_for_a_check(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    assert "likely good" in desk.session.assessment.estimate()[0]
    for id in (1, 2, 3):
        desk.project.paint_voxels((), [(0, 2 * id), (1, 2 * id)], id)
    desk.settle()
    times = round(np.count_nonzero(desk.preview) / 2, -1)
    assert desk.session.assessment.estimate() == (f"Check this: {times:.0f} times your usual size", True)
    desk.project.add_class("nucleus")
    desk.do(desk.session.objects.choose_class, 1)
    assert "likely good" in desk.session.assessment.estimate()[0]


def test_the_key_visits_each_object_once_and_the_least_certain_first(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX, NOTHING_BOX, RIGHT_BOX)
    objects, project = desk.session.objects, desk.project
    project.mark_reviewed(3)
    desk.do(objects.review_next)
    assert desk.workspace.selection == (2,) and not project.is_reviewed(2)
    assert desk.objects[tuple(np.rint(desk.viewer.scene.camera.center[1:]).astype(int))] == 2
    desk.do(objects.grow)
    desk.do(objects.review_next)
    assert desk.workspace.selection == (1,) and project.is_reviewed(2)
    desk.do(objects.delete)
    desk.do(objects.review_next)
    assert desk.workspace.news == "Every object has been reviewed."
    desk.box(*LEFT_BOX)
    desk.do(objects.review_next)
    assert "under way" in desk.problem
