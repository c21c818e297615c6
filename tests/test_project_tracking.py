"""Tracking shapes as a project's command."""

import numpy as np
import pytest
from scenes import ball

from napari_graphseg import InputError
from napari_graphseg.io.image import Image
from napari_graphseg.io.project import FrameIndex, Project
from napari_graphseg.io.project.tracking.series import Series
from napari_graphseg.io.project.tracking.shapes import Tracker
from napari_graphseg.monitor import Monitor

TRUTH = np.array([ball((48, 80), (18 + t, 16 + 2 * t), 9) + 2 * ball((48, 80), (30 - t, 60), 9) for t in range(4)])
MOVIE = np.random.default_rng(0).normal(60 + 120 * (TRUTH != 0), 8).astype(np.float32)
WHOLE = slice(0, 48), slice(0, 80)


@pytest.fixture
def project():
    with Project.create(None, Image(MOVIE, "TYX")) as made:
        yield made


def follow(project, *arguments, **options):
    return project.track(*arguments, finds="shapes", **options)


def account(project, id, time):
    return project.account(project.record(id), (time,))


def test_a_run_is_one_step_and_each_frame_is_saved_as_it_is_done(project, tmp_path):
    project.save_as(tmp_path / "movie.graphseg")
    project.add_class("cell")
    saved = []

    def look(_):
        with Project(project.path) as other:
            saved.append(len(other.frames_of(1)))

    project.listeners.append(look)
    assert follow(project, 1, TRUTH[1], label_class="cell") == [1, 2]
    labels = np.array(project.labels())
    assert saved == [1, 2, 3, 4] and (labels != TRUTH).mean() < 0.01 and project.class_values() == {1: 1, 2: 1}
    assert project.undo() == "track objects" and not project.names() and not project.inferred()
    project.redo()
    assert np.array_equal(project.labels(), labels)


def test_a_gap_vanishes_when_the_pixels_of_its_frame_change(project):
    follow(project, 0, TRUTH[0])
    assert all(account(project, 1, time).gap is not None for time in (1, 2, 3))
    changed = MOVIE.copy()
    changed[2, 0, 0] += 1
    project.attach(Image(changed, "TYX"))
    assert [account(project, 1, time).gap is None for time in (1, 2, 3)] == [False, True, False]


def test_other_objects_and_other_sets_keep_their_voxels(project):
    project.paint((0,), WHOLE, TRUTH[0] == 1)
    project.paint_voxels((2,), [(20, 20)], 5)
    upper = project.add_label_set("upper")
    project.paint((0,), WHOLE, 9 * (TRUTH[0] == 1), upper)
    assert follow(project, 0) == [1]
    assert project.labels()[2, 20, 20] == 5 and account(project, 1, 2).gap is None and project.frames_of(9) == [(0,)]
    lower = np.array(project.labels())
    assert follow(project, 0, label_set="upper") == [9]
    assert project.labels((2,), upper)[20, 20] == 9 and np.array_equal(project.labels(), lower)


def test_both_ways_keeps_the_frames_before_a_correction_and_one_way_replaces_them(project):
    follow(project, 0, TRUTH[0])
    project.paint_voxels((2,), [(20, 30)], 1)

    def ways():
        return [project.inferred_at(1, FrameIndex((time,))).way for time in (1, 3)]

    follow(project, 2)
    assert ways() == [1, 1]
    follow(project, 2, direction="backwards")
    assert ways() == [-1, 1] and project.labels()[2, 20, 30] == 1


@pytest.mark.parametrize("edit", [lambda own: own.paint_voxels((1,), [(0, 0)], 7), lambda own: own.delete(2)])
def test_nothing_is_written_over_a_change_made_meanwhile(project, edit):
    tracker = Tracker(project, Series.of_frames((4,), (0,)))
    tracker.begin(TRUTH[0])
    advance = next(tracker.advances(Monitor()))
    edit(project)
    before = np.array(project.labels())
    with pytest.raises(InputError, match="meanwhile"):
        tracker.write(advance)
    assert np.array_equal(project.labels(), before)


def test_through_the_slices_of_a_volume_with_channels():
    volume = np.moveaxis(np.stack([MOVIE, MOVIE / 2], -1), 0, 1)
    with Project.create(None, Image(volume, "ZYXC", {"Z": 1, "Y": 3, "X": 1})) as project:
        project.track(labels=TRUTH[1], from_slice=(1, 1))
        assert (np.moveaxis(np.array(project.labels()), 1, 0) != TRUTH).mean() < 0.01


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"frame": 0}, "no objects"),
        ({"frame": 9}, "no frame 9"),
        ({"frame": 0, "finds": "all"}, "finds must be"),
        ({"frame": 0, "direction": "up"}, "direction"),
        ({"frame": 0, "direction": "backwards"}, "other way"),
        ({"frame": 0, "from_slice": (0, 0)}, "no slices"),
        ({"frame": 0, "labels": TRUTH}, "shape"),
        ({"frame": 0, "labels": -TRUTH[0]}, "negative"),
    ],
)
def test_what_cannot_be_tracked_changes_nothing(project, arguments, words):
    with pytest.raises(InputError, match=words):
        project.track(**arguments)
    assert project.is_empty and project.history.next_undo is None
