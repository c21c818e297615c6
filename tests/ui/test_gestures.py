"""Gestures with a preview on show: lassos, slices marked right, and going on to the next object."""

import numpy as np
from pictures import DISCS, LEFT, LEFT_BOX, RIGHT, RIGHT_BOX, VOLUME, dice

from napari_graphseg.io.project.interactive import prompt_kinds as kinds
from napari_graphseg.ui.layers.own_layers import Use

BALL_BOX = (15, 11, 19), (15, 33, 41)


def lasso(desk, tool, z, rows, columns):
    desk.session.tools.choose(tool)
    corners = [(z, rows[a], columns[b]) for a, b in ((0, 0), (0, 1), (1, 1), (1, 0))]
    desk.workspace.layer(Use.BOXES).add([np.array(corners, float)], shape_type="polygon")
    desk.settle()


def shown(desk):
    return np.asarray(desk.preview) != 0


def test_lassos_and_strokes_change_what_they_cover_and_no_more(desk):
    desk.open(VOLUME)
    desk.box(*BALL_BOX)
    expected, depth = shown(desk), desk.controller.answer.depth
    lasso(desk, kinds.LASSO, 18, (19.5, 25.5), (34.5, 46.5))
    lasso(desk, kinds.ERASING_LASSO, 12, (19.5, 25.5), (24.5, 30.5))
    desk.session.tools.choose(kinds.OBJECT_BRUSH)
    desk.session.tools.drag_through(np.array([(15.0, 22, 44), (15, 22, 50)]), (1, 2))
    desk.settle()
    expected[18, 20:26, 35:47], expected[12, 20:26, 25:31], expected[15, 22, 44:51] = True, False, True
    assert np.array_equal(shown(desk), expected) and desk.controller.answer.depth == depth
    desk.do("accept")
    desk.do("reopen", 1)
    assert np.array_equal(shown(desk), expected)


def test_a_slice_marked_right_stays_until_it_is_released(desk):
    desk.open(VOLUME)
    desk.box(*BALL_BOX)
    desk.do("mark_slice", 1, 22)
    kept = shown(desk)[:, 22]
    desk.click((15, 22, 30), 0)
    assert "marked right" in desk.problem
    desk.click((15, 23, 36), 0)
    desk.click((15, 21, 45))
    assert np.array_equal(shown(desk)[:, 22], kept)
    mask = shown(desk)
    desk.do("accept")
    desk.do("reopen", 1)
    assert np.array_equal(shown(desk), mask)
    desk.do("mark_slice", 1, 22)
    desk.click((15, 22, 30), 0)
    assert not shown(desk)[15, 22, 30]


def test_a_far_box_or_click_offers_to_begin_the_next_object(desk):
    desk.open(DISCS)
    for gesture in (lambda: desk.box(*RIGHT_BOX), lambda: desk.click((34, 70))):
        desk.box(*LEFT_BOX)
        first = shown(desk)
        desk.click((30, 37))
        assert desk.controller.finished is None
        desk.do("undo")
        gesture()
        assert "another object" in desk.session.message.message and not desk.project.names()
        desk.do("begin_next")
        assert np.array_equal(np.asarray(desk.objects) != 0, first) and dice(shown(desk), RIGHT) > 0.9
        desk.do("undo")
        assert not desk.project.names() and len(desk.controller.marks) == 2
        desk.do("clear")
    desk.do("choose", several=True)
    desk.box(*LEFT_BOX)
    desk.box(*RIGHT_BOX)
    assert desk.controller.finished is None and dice(shown(desk), LEFT | RIGHT) > 0.9


def test_a_click_that_finds_nothing_says_so(desk):
    desk.open(np.zeros((40, 40)))
    desk.do("configure", method="graphcut", smoothness=100)
    desk.click((20, 20))
    assert "found no clear object" in desk.problem
