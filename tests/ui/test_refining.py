"""Connections, other tools' masks, hand edits and the best so far, with no window."""

import math
import threading
from dataclasses import replace

import numpy as np
import pytest
from pictures import BALL, DISCS, FORKED, LEFT, LEFT_BOX, RIGHT, TRUNK, VOLUME, dice
from scipy import ndimage

from napari_graphseg.io.project.interactive.segmenting import Solver
from napari_graphseg.ui.layers.own_layers import Use


def test_a_point_is_connected_to_the_object_with_a_width(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.add("connect clicks", (30, 48))
    desk.do("choose", width=5)
    pieces = ndimage.label(desk.preview)[0]
    assert pieces[30, 48] == pieces[30, 24] != 0
    assert desk.preview[:, 42].sum() >= 5


@pytest.mark.parametrize("as_probability", [False, True])
def test_a_break_in_another_tools_mask_is_mended(desk, as_probability):
    image, broken = desk.open(FORKED, scale=(2, 2)), TRUNK.copy()
    broken[:, 84:90] = False
    prior = desk.viewer.add_image(0.02 + 0.96 * broken) if as_probability else desk.viewer.add_labels(broken * 3)
    desk.settle()
    desk.workspace.choose_image(image)
    desk.workspace.assign(prior, Use.PRIOR)
    desk.settle()
    assert prior.name in desk.controller.status.message and tuple(prior.scale) == (2, 2)
    desk.add("connect clicks", (40, 100))
    assert ndimage.label(desk.preview)[1] == 1 and dice(desk.preview, TRUNK) > 0.95


def test_slices_that_were_not_drawn_are_filled_in(desk):
    desk.open(VOLUME)
    desk.workspace.assign(desk.viewer.add_labels(BALL * (np.arange(32) % 4 == 3)[:, None, None] * 1), Use.PRIOR)
    desk.click((15, 22, 30))
    assert dice(desk.preview, BALL) < 0.6
    desk.do("choose", drawn_axis=0)
    assert dice(desk.preview, BALL) > 0.9


def test_a_painted_preview_is_scored_and_accepted_as_it_is(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    layer, result = desk.workspace.find(Use.PREVIEW), desk.controller.status.result
    layer.paint((30, 24), 0)
    painted = desk.preview.copy()
    desk.settle()
    assert np.array_equal(desk.preview, painted)
    assert desk.controller.status.edited_energy == result.evaluate(painted) > result.lower_bound
    layer.paint((60, 90), 1)
    painted = desk.preview.copy()
    desk.settle()
    assert desk.controller.status.edited_energy == math.inf
    desk.do("accept")
    assert np.array_equal(desk.objects, painted)


def test_stopping_keeps_the_best_so_far(desk, monkeypatch):
    solve, stopped = Solver.answer, threading.Event()

    def slowly(solver, request, monitor):
        best = solve(solver, request, monitor).result
        monitor.report("Searching", 0.5, replace(best, lower_bound=best.energy - 5))
        stopped.wait()
        monitor.check()

    monkeypatch.setattr(Solver, "answer", slowly)
    desk.open(DISCS)
    desk.box(*LEFT_BOX, settle=False)
    while not desk.controller.status.course:
        desk.calls.get(timeout=60)()
    assert dice(desk.preview, LEFT) > 0.8
    desk.do("cancel")
    stopped.set()
    assert desk.controller.status.result.gap == 5
    desk.do("accept")
    assert dice(desk.objects, LEFT) > 0.8


def test_prompts_wait_while_another_image_is_worked_on(desk):
    first = desk.open(DISCS)
    second = desk.open(DISCS[:, ::-1])
    desk.workspace.choose_image(first)
    desk.settle()
    desk.box(*LEFT_BOX)
    desk.click((30, 33), label=0)
    desk.workspace.layer(Use.STROKES).paint((30, 38), 1)
    desk.settle()
    before, count = desk.preview.copy(), len(desk.viewer.layers)
    for image in (second, first, second):
        desk.workspace.choose_image(image)
        desk.calls.get()()
    desk.settle()
    assert not desk.controller.marks and not (desk.preview & RIGHT).any()
    desk.workspace.choose_image(first)
    desk.settle()
    assert np.array_equal(desk.preview, before) and len(desk.viewer.layers) == count
