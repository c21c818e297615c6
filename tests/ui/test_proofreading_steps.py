"""Proofreading labels that were taken in: the review's key leads to each error, and Accept mends it."""

import numpy as np
import pytest
import tifffile
from hand import SHIFT, Hand
from scenes import spoiled_nuclei


def take_in(desk, folder, ndim=2):
    image, truth, labels = spoiled_nuclei(ndim)
    tifffile.imwrite(folder / "masks.tif", labels)
    desk.viewer.add_image(image)
    desk.settle()
    desk.session.masks.import_labels(folder / "masks.tif")
    desk.settle()
    return truth, labels


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_review_shows_each_mend_and_accept_applies_it(desk, tmp_path, ndim):
    truth, _ = take_in(desk, tmp_path, ndim)
    session, questions = desk.session, set()
    assert "Proofreading suspects" in desk.workspace.news and session.objects.measurements.row(3).expected_dice > 0.8
    assert desk.project.history.next_undo.startswith("import")
    desk.do(session.objects.review_next)
    desk.viewer.dims.ndisplay = ndim
    assert len({figure.points[0, 0, 0] for figure in session.figures()}) > 3 or ndim == 2
    desk.viewer.dims.ndisplay = 2
    desk.do(session.proofreading.show_next)
    for _ in range(4):
        points = np.concatenate([figure.points[:, 0] for figure in session.figures()])
        assert np.abs(points.mean(axis=0)[-2:] - desk.viewer.scene.camera.center[-2:]).max() < 3
        assert ndim == 2 or (points[:, 0] == desk.viewer.dims.point[0]).all()
        questions.add(desk.workspace.news.partition("?")[0].split()[-1].lower())
        desk.do(session.accept)
    assert questions == {"merge", "split", "miss", "spurious"}
    assert len(desk.project.names()) == truth.max() and desk.project.is_reviewed(1)


def test_a_mend_is_withdrawn_by_an_edit_a_prompt_or_clear_and_declined_by_the_key(desk, tmp_path):
    _, labels = take_in(desk, tmp_path)
    session, proofreading = desk.session, desk.session.proofreading
    desk.do(session.objects.review_next)
    first = proofreading.shown
    desk.do(session.clear)
    assert not session.figures() and desk.project.is_open(first)
    desk.do(session.objects.review_next)
    desk.box((2, 2), (9, 9))
    assert proofreading.shown is None
    desk.do(session.clear)
    desk.do(session.objects.review_next)
    desk.do(session.objects.review_next)
    assert not desk.project.is_open(first) and (desk.objects == labels).all()
    while not proofreading.shown.ids:
        desk.do(session.objects.review_next)
    desk.do(session.objects.grow)
    assert proofreading.shown is None


def test_the_keys_in_a_window(make_napari_viewer, qtbot, tmp_path):
    hand = Hand(make_napari_viewer(show=True), qtbot)
    _, labels = take_in(hand, tmp_path)
    hand.press("j", SHIFT)
    assert hand.dock.sketch.in_view() and hand.dock.accept.enabled and "says no" in hand.news
    hand.press("g")
    assert (hand.objects != labels).any()
    hand.press("u")
    assert (hand.objects == labels).all()
