"""Tracking shapes in the viewer, with no window."""

import json

import dask.array as da
import numpy as np
import pytest
import tifffile
from dask.callbacks import Callback
from pictures import BALL, DISCS, VOLUME, dice, photograph
from scenes import ball

from napari_graphseg import cli
from napari_graphseg.io.project import Project
from napari_graphseg.ui.layers.own_layers import Use

TRUTH = np.array([ball((48, 80), (18 + t, 16 + 2 * t), 9) + 2 * ball((48, 80), (30 - t, 60), 9) for t in range(6)])
MOVIE = np.array([photograph(frame != 0, seed) for seed, frame in enumerate(TRUTH)])
TYX = ("t", "y", "x")


@pytest.fixture
def tracking(desk):
    desk.session.tracking.finds = "shapes"
    return desk.session.tracking


def go(desk, index, axis=0):
    desk.viewer.dims.set_current_step(axis, index)


def draw(desk, index, labels):
    layer = desk.workspace.layer(Use.OBJECTS)
    layer.data_setitem((np.full(np.count_nonzero(labels), index), *np.nonzero(labels)), labels[labels != 0])
    go(desk, index)
    desk.settle()


def agrees(labels, truth):
    return all(dice(a == id, b == id) > 0.8 for a, b in zip(labels, truth, strict=True) for id in np.unique(b)[1:])


def methods(desk, id):
    project = desk.project
    return [" + ".join(project.account(project.record(id), frame).methods) for frame in project.frames_of(id)]


def test_objects_are_followed_both_ways_corrected_saved_and_replayed(desk, tracking, tmp_path, capsys):
    tifffile.imwrite(tmp_path / "movie.tif", MOVIE, imagej=True, metadata={"axes": "TYX"})
    desk.open_file(tmp_path / "movie.tif")
    go(desk, 1)
    desk.accept_boxes(((1, 7, 6), (1, 31, 30)), ((1, 17, 48), (1, 41, 72)))
    accepted = desk.objects.copy()
    desk.do(tracking.track)
    assert agrees(desk.objects, TRUTH) and np.array_equal(desk.objects[1], accepted[1])
    assert methods(desk, 1) == ["followed", "auto", *["followed"] * 4]
    desk.do(tracking.next_doubt)
    assert (desk.viewer.dims.current_step[0],) == tracking.doubts[0][0].frame
    assert "lower bound" in tracking.certificate()

    go(desk, 3)
    desk.do("reopen", 1)
    desk.click((3, 21, 30), label=0)
    desk.do("accept")
    desk.workspace.layer(Use.OBJECTS).paint((4, 26, 70), 2)
    corrected = desk.objects.copy()
    desk.do(tracking.track)
    assert np.array_equal(desk.objects[:4], corrected[:4]) and np.array_equal(desk.objects[4] == 2, corrected[4] == 2)
    assert not np.array_equal(desk.objects[5], corrected[5])
    assert methods(desk, 1)[1::2] == ["auto", "auto", "followed"] and methods(desk, 2)[4] == "followed + edited"

    desk.project.save_as(tmp_path / "movie.graphseg")
    with Project(tmp_path / "movie.graphseg") as project:
        assert np.array_equal(project.labels(), desk.objects)
        assert project.inferred() == desk.project.inferred()
    assert cli.main(["replay", str(tmp_path / "movie.graphseg"), "-o", str(tmp_path / "again.tif"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["not_solved_again"] == [1, 2] and len(report["objects"]) == 12
    assert np.array_equal(tifffile.imread(tmp_path / "again.tif"), desk.objects)

    desk.do("undo")
    assert np.array_equal(desk.objects, corrected)


def test_an_erased_object_ends_and_one_undo_takes_a_run_back(desk, tracking):
    desk.open(MOVIE, axis_labels=TYX, scale=(2, 0.5, 0.5), translate=(4, 30, -7))
    draw(desk, 0, TRUTH[0])
    drawn = desk.objects.copy()
    desk.do(tracking.track)
    desk.do("undo")
    assert np.array_equal(desk.objects, drawn) and not tracking.doubts
    desk.do(tracking.track)
    desk.workspace.layer(Use.OBJECTS).data_setitem(
        np.nonzero((desk.objects == 2) & (np.arange(6) == 3)[:, None, None]), 0
    )
    desk.do(tracking.track)
    assert [2 in frame for frame in desk.objects] == [True] * 3 + [False] * 3 and agrees(desk.objects, TRUTH == 1)
    assert np.array_equal(desk.project.labels(), desk.objects)


def test_a_layer_of_one_frame_is_copied_and_lazy_frames_are_read_in_turn(desk, tracking):
    read = set()

    def frame(block, block_id=None):
        read.add(block_id[0])
        return block

    lazy = da.from_array(np.stack([MOVIE, MOVIE // 2], 1), (1, 2, 48, 80)).map_blocks(frame, meta=MOVIE[:0, None])
    desk.open(lazy, axis_labels=("t", "c", "y", "x"), contrast_limits=(0, 255))
    go(desk, 3)
    tracking.layer, tracking.direction = desk.viewer.add_labels(TRUTH[3] * 7), "backwards"
    desk.settle()
    read.clear()
    desk.do(tracking.track)
    assert not read & {4, 5} and not desk.objects[4:].any()
    assert agrees(desk.objects[:4, 1], TRUTH[:4] * 7) and np.array_equal(desk.objects[:, 0], desk.objects[:, 1])
    assert methods(desk, 14) == ["followed"] * 3 + ["copied"]


def test_frames_are_read_apart_from_the_global_callbacks_in_which_napari_caches(desk):
    desk.open(da.from_array(MOVIE), axis_labels=("t", "y", "x"), contrast_limits=(0, 255))
    started = []
    with Callback(start=started.append):
        assert np.array_equal(desk.workspace.source().pixels((1,))[slice(0, 9), slice(0, 9)], MOVIE[1, :9, :9])
    assert not started


def test_following_through_slices_of_a_rolled_stack(desk, tracking):
    desk.open(VOLUME[4:28, 10:36, 16:44], scale=(1.2, 1, 1))
    truth = BALL[4:28, 10:36, 16:44]
    tracking.layer = desk.viewer.add_labels(
        (truth & (np.arange(26) == 12)[:, None]).astype(np.uint8), scale=(1.2, 1, 1)
    )
    desk.viewer.dims.order = (1, 0, 2)
    go(desk, 12, axis=1)
    desk.do(tracking.track)
    assert dice(desk.objects, truth) > 0.8 and tracking.layer.data.sum() == truth[:, 12].sum()
    assert sorted(methods(desk, 1)[0].split(" + ")) == ["copied", "followed"]


def test_a_run_stops_for_the_annotator(desk, tracking):
    image = desk.open(MOVIE, axis_labels=TYX)
    draw(desk, 0, TRUTH[0])
    tracking.track()
    while not desk.objects[1].any():
        desk.calls.get(timeout=60)()
    desk.do(tracking.cancel)
    assert not desk.objects[2:].any() and "Stopped after 1 frame" in tracking.status.message
    tracking.track()
    image.data = MOVIE[::-1]
    desk.settle()
    assert not desk.objects[2:].any()


def test_what_cannot_be_followed_says_what_to_do(desk, tracking):
    desk.open(DISCS)
    desk.do(tracking.track)
    assert "no time axis" in desk.problem
    desk.open(MOVIE, axis_labels=TYX)
    desk.do(tracking.track)
    assert "has no objects" in desk.problem and "segment and accept" in desk.problem


def test_undo_during_a_run_stops_it_and_takes_it_back(desk, tracking):
    desk.open(MOVIE, axis_labels=TYX)
    draw(desk, 0, TRUTH[0])
    tracking.track()
    while not desk.objects[2].any():
        desk.calls.get(timeout=60)()
    desk.do("undo")
    assert desk.objects[0].any() and not desk.objects[1:].any() and not tracking.doubts
    assert "press Track" in tracking.status.message
    desk.do("redo")
    assert desk.objects[2].any() and not desk.objects[3:].any() and tracking.doubts


def test_a_layer_goes_to_the_chosen_set_and_class_and_is_the_same_objects_when_copied_again(desk, tracking):
    desk.open(MOVIE[:3], axis_labels=TYX)
    draw(desk, 0, TRUTH[0])
    project = desk.project
    project.add_class("cell")
    desk.do("choose_class", project.find_class("cell"))
    desk.do("choose_label_set", project.add_label_set("cells"))
    tracking.layer = desk.viewer.add_labels(TRUTH[:3].copy())
    for _ in range(2):
        desk.do(tracking.track)
        assert project.class_values() == {1: 0, 2: 0, 3: 1, 4: 1}
    assert agrees(desk.objects, np.where(TRUTH[:3], TRUTH[:3] + 2, 0)) and not project.labels()[1:].any()
    assert np.array_equal(tracking.layer.data, TRUTH[:3]) and tracking.doubts
    desk.do("choose_label_set", 0)
    assert not tracking.doubts
