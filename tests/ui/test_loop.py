"""Prompt, correct, undo and accept, with no window."""

import numpy as np
import pytest
from pictures import BALL, DISCS, LEFT, LEFT_BOX, RIGHT, RIGHT_BOX, VOLUME, dice

import napari_graphseg as gs
from napari_graphseg.io.project.interactive import prompt_kinds
from napari_graphseg.io.prompts.shapes import Depth
from napari_graphseg.ui.layers.own_layers import Use


def test_the_first_step_is_named_and_the_box_tool_is_in_hand(desk):
    assert "Open an image" in desk.controller.status.message
    desk.open(DISCS)
    assert "Drag a box" in desk.controller.status.message
    assert desk.controller.tools.current is prompt_kinds.BOX


def test_the_viewer_agrees_with_a_script(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.click((30, 33), label=0)
    expected = gs.segment(DISCS, [gs.Box((16, 10), (45, 39)), gs.Seeds([(30, 33)], 0)])
    assert np.array_equal(desk.preview, expected.labels)
    assert desk.controller.status.result.readout() == expected.readout()


def test_accepting_is_one_undo_step_under_a_fresh_id(desk):
    desk.open(DISCS)
    for box in (LEFT_BOX, RIGHT_BOX):
        desk.box(*box)
        desk.do("accept")
    assert dice(desk.objects == 1, LEFT) > 0.8
    assert dice(desk.objects == 2, RIGHT) > 0.8
    assert not desk.preview.any()
    assert not desk.workspace.find(Use.BOXES).data
    desk.do("undo")
    assert np.unique(desk.objects).tolist() == [0, 1]


def test_accepting_during_a_solve_waits_for_it(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX, settle=False)
    desk.do("accept")
    assert dice(desk.objects, LEFT) > 0.8


def test_undo_walks_back_through_acceptance_clearing_and_clicks(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    from_box = desk.preview.copy()
    desk.click((30, 33), label=0)
    corrected = desk.preview.copy()
    for action in ("accept", "clear"):
        desk.do(action)
        assert not desk.preview.any()
        desk.do("undo")
        assert np.array_equal(desk.preview, corrected)
        assert not desk.objects.any()
    desk.do("undo")
    assert np.array_equal(desk.preview, from_box)
    assert not len(desk.workspace.find(Use.CLICKS).data)
    desk.do("undo")
    assert not desk.preview.any()


def test_prompts_can_be_moved_and_deleted(desk):
    desk.open(DISCS)
    desk.click((30, 24))
    clicks = desk.workspace.find(Use.CLICKS)
    clicks.data = np.array([(34, 70)])
    desk.settle()
    assert desk.preview[34, 70] and not desk.preview[30, 24]
    clicks.remove([0])
    desk.settle()
    assert not desk.preview.any()
    desk.do("undo")
    assert clicks.data.tolist() == [[34, 70]]


def test_the_later_of_two_clicks_on_a_voxel_wins(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    for label in (1, 0, 1, 0):
        desk.click((30, 24), label)
        assert desk.preview[30, 24] == label


def test_an_object_click_outside_the_box_is_obeyed(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.click((34, 70))
    assert desk.preview[34, 70] and desk.preview[30, 24]


def test_background_clicks_alone_say_what_is_missing(desk):
    desk.open(DISCS)
    desk.click((5, 5), label=0)
    assert "object" in desk.problem
    desk.do("accept")
    assert not desk.objects.any()
    desk.click((30, 24))
    assert desk.problem is None


def test_strokes_are_seeds_and_follow_the_eraser_and_naparis_undo(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.click((30, 18))
    strokes = desk.workspace.layer(Use.STROKES)
    strokes.brush_size = 4
    for action, is_object in (
        (lambda: strokes.paint((30, 30), 2), 0),
        (strokes.undo, 1),
        (strokes.redo, 0),
        (lambda: strokes.paint((30, 30), 0), 1),
        (desk.workspace.undo, 0),
    ):
        action()
        desk.settle()
        assert desk.preview[30, 30] == is_object
    desk.do("accept")
    assert not strokes.data.any()


def test_hand_corrections_to_the_preview_are_kept(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    preview = desk.workspace.find(Use.PREVIEW)
    preview.brush_size = 4
    preview.paint((30, 18), 0)
    preview.paint((55, 45), 1)
    erased, painted = LEFT & (desk.preview == 0), desk.preview[50:] != 0
    desk.click((25, 25))
    desk.do("accept")
    assert painted.any() and desk.objects[50:][painted].all()
    assert erased[30, 18] and not desk.objects[29:32, 17:20].any()
    assert not desk.preview.any()


def test_accepted_objects_are_left_alone(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.do("accept")
    first = desk.objects == 1
    desk.box((10, 5), (55, 90))
    desk.click((34, 70))
    assert not desk.preview[first].any()
    desk.workspace.layer(Use.OBJECTS).data_setitem((np.array([34]), np.array([72])), 7)
    desk.do("accept")
    assert np.array_equal(desk.objects == 1, first)
    assert (desk.objects[34, 72], desk.objects[34, 70]) == (7, 8)


def test_the_256th_object_widens_a_hidden_uint8_layer(desk):
    desk.open(DISCS)
    labels = desk.viewer.add_labels((255 * RIGHT).astype(np.uint8), visible=False)
    desk.workspace.assign(labels, Use.OBJECTS)
    desk.box(*LEFT_BOX)
    desk.do("accept")
    assert (labels.data[30, 24], labels.data[34, 70]) == (256, 255)
    desk.do("undo")
    assert np.array_equal(labels.data, 255 * RIGHT)


def test_the_annotators_own_layers_are_read_but_never_emptied(desk):
    desk.open(DISCS)
    shapes = desk.viewer.add_shapes()
    desk.box(*LEFT_BOX, layer=shapes)
    desk.do("accept")
    desk.box(*RIGHT_BOX, layer=shapes)
    assert dice(desk.preview, RIGHT) > 0.8
    assert len(shapes.data) == 2


def test_layers_that_hold_something_already_are_read_when_chosen(desk):
    desk.open(DISCS)
    points = desk.viewer.add_points([(30, 24)])
    scribbles = np.zeros(DISCS.shape, np.uint8)
    scribbles[34, 66:74], scribbles[28:33, 32] = 1, 2
    strokes = desk.viewer.add_labels(scribbles)
    desk.settle()
    assert not desk.preview.any()
    desk.workspace.assign(points, "object clicks")
    desk.workspace.assign(strokes, Use.STROKES)
    desk.settle()
    assert (desk.preview[30, 24], desk.preview[34, 70], desk.preview[30, 32]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("kind", "vertices"),
    [
        ("ellipse", [(15, 9), (15, 39), (45, 39), (45, 9)]),
        ("polygon", [(14, 16), (14, 32), (30, 42), (46, 32), (46, 16), (30, 6)]),
        ("rectangle", [(10, 24), (30, 44), (50, 24), (30, 4)]),
        ("path", [(24, 24), (30, 20), (36, 24)]),
    ],
)
def test_other_shapes(desk, kind, vertices):
    desk.open(DISCS)
    desk.workspace.layer(Use.BOXES).add([np.array(vertices)], shape_type=kind)
    desk.settle()
    assert dice(desk.preview, LEFT) > 0.75


def test_a_box_in_a_volume_gets_a_depth_that_can_be_corrected(desk):
    desk.open(VOLUME)
    desk.box((15, 11, 19), (15, 33, 41))
    depth = desk.controller.answer.depth
    assert depth.estimated and depth.start <= 8 and depth.stop >= 23
    assert dice(desk.preview, BALL) > 0.75
    desk.do("set_depth", 12, 18)
    assert not desk.preview[:12].any() and not desk.preview[18:].any()
    desk.do("undo")
    assert desk.controller.answer.depth == depth


@pytest.mark.parametrize(
    ("second", "depth_axis", "span"),
    [(((26, 14, 22), (26, 30, 38)), 0, (7, 27)), (((7, 22, 19), (26, 22, 41)), 1, (11, 34))],
)
def test_a_second_rectangle_fixes_the_depth(desk, second, depth_axis, span):
    desk.open(VOLUME)
    desk.box((7, 11, 19), (7, 33, 41))
    desk.box(*second)
    assert desk.controller.answer.depth == Depth(depth_axis, *span, VOLUME.shape[depth_axis], estimated=False)
    assert not desk.preview[:7].any() and dice(desk.preview, BALL) > 0.75


def test_objects_are_found_again_after_another_image(desk):
    first = desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.do("accept")
    second = desk.open(DISCS[:60])
    assert desk.workspace.image is second
    assert not desk.objects.any()
    desk.workspace.choose_image(first)
    desk.settle()
    desk.box(*RIGHT_BOX)
    desk.do("accept")
    assert np.unique(desk.objects).tolist() == [0, 1, 2]


def test_a_new_image_does_not_interrupt_an_object(desk):
    first = desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.open(DISCS[::-1])
    assert desk.workspace.image is first
    assert dice(desk.preview, LEFT) > 0.8


def test_a_copy_of_the_preview_is_the_annotators_to_keep(desk):
    image = desk.open(DISCS)
    desk.box(*LEFT_BOX)
    data, state, _ = desk.workspace.find(Use.PREVIEW).as_layer_data_tuple()
    copy = desk.viewer.add_labels(data.copy(), metadata=state["metadata"])
    desk.workspace.choose_image(image)
    desk.settle()
    assert copy in desk.viewer.layers
