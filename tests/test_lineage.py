"""A project's lineage: its corrections, and tracking under them."""

import numpy as np
import pytest
from families import FRAMES, MOVIE, PARENTS, TRUTH, WHOLE, centres, found, painted, relabelled

import napari_graphseg as gs
from napari_graphseg.io.image import Image
from napari_graphseg.io.project import Project
from napari_graphseg.io.project.batch.replay import Replay
from napari_graphseg.io.project.commands.lineage import DoubtfulLink
from napari_graphseg.io.project.tracking.cells import tracker_for
from napari_graphseg.io.project.tracking.series import Series
from napari_graphseg.io.tracks.lineage import Lineage


def state(project):
    return np.array(project.labels()).tolist(), dict(project.lineage().parents)


def test_a_missed_division_is_marked_undone_and_saved(tmp_path):
    with painted(relabelled({4: 1, 5: 7}), {}) as project:
        before = state(project)
        project.add_class("cell")
        project.classify(1, "cell")
        assert project.divide([1, 7], 3) == [8, 7] and project.class_of(8) == 1
        assert state(project) == (relabelled({4: 8, 5: 7}).tolist(), {8: 1, 7: 1})
        project.save_copy(tmp_path / "movie.graphseg")
        with Project(tmp_path / "movie.graphseg") as saved:
            assert state(saved) == state(project)
        assert project.undo() == "mark a division" and state(project) == before


def test_the_mother_of_two_new_cells_is_the_nearest_before_them():
    with painted(parents={}) as project:
        assert project.divide([4, 5], 3) == [4, 5] and state(project) == (TRUTH.tolist(), PARENTS)


def test_a_broken_track_is_joined_with_its_daughters():
    labels = relabelled({1: 7}, 2)
    with painted(labels, {4: 7, 5: 7}) as project:
        project.rename(7, "mother")
        project.join_tracks(1, 7, 2)
        assert state(project) == (TRUTH.tolist(), PARENTS) and 7 not in project and project.names()[1] == "mother"


def test_joining_a_daughter_to_her_mother_takes_the_division_away():
    with painted() as project:
        project.join_tracks(1, 4, 3)
        project.delete_from(1, 3, onwards=True)
        assert not project.lineage().parents


def test_a_swap_takes_daughters_and_proofs_along():
    with painted(relabelled({1: 2, 2: 1}, 2)[:2], {}) as project:
        for cell, id in ((1, 2), (2, 1)):
            start = np.subtract(centres(2)[cell], 12)
            new = project.segment([gs.Box(start, start + 25)], 2)
            project.merge([id, new])
        project.paint((3,), WHOLE, 40 * (TRUTH[3] == 4))
        project.set_mother(40, 2)
        project.swap_tracks(1, 2, 2)
        assert [found(project, cell, 2) for cell in (1, 2)] == [1, 2] and project.mother_of(40) == 1
        assert all(project.account(project.record(id), (2,)).gap is not None for id in (1, 2))
        replay = Replay(project)
        for id in (1, 2):
            replay.solve(id, gs.Monitor())
        assert not replay.differences


def test_an_ended_cell_has_no_daughters_and_its_rest_goes_on():
    with painted() as project:
        assert project.end_track(1, 1) == 7
        assert state(project) == (relabelled({1: 7}, 2).tolist(), {4: 7, 5: 7})
        assert project.end_track(7, 2) is None and not project.lineage().parents


def test_deleting_reaches_one_frame_or_all_from_there():
    with painted() as project:
        project.delete_from(2, 1)
        project.delete_from([2, 6], 4, onwards=True)
        assert [project.lineage().times[id] for id in (2, 6)] == [[0, 2, 3], [2, 3]]
        project.delete(4)
        assert project.lineage().parents == {5: 1}
        project.delete(1)
        project.paint((0,), WHOLE, TRUTH[0])
        assert not project.lineage().parents


@pytest.mark.parametrize(("ids", "parents"), [([1, 7], {4: 1, 5: 1}), ([7, 1], {4: 7, 5: 7}), ([8, 4], {8: 7, 5: 7})])
def test_parents_survive_a_merge(ids, parents):
    labels = relabelled({1: 7}, 2)
    labels[5][labels[5] == 4] = 8
    with painted(labels, {4: 7, 5: 7}) as project:
        project.merge(ids)
        assert project.lineage().parents == parents


@pytest.mark.parametrize(
    ("command", "arguments", "words"),
    [
        ("divide", ([2, 2], 3), "two daughters"),
        ("divide", ([1, 2], 0), "first frame"),
        ("divide", ([4, 5], 3, 99), "Cell 99 is in no frame before"),
        ("join_tracks", (4, 2, 1), "no frame before frame 1"),
        ("swap_tracks", (1, 2, 4), "Frame 4 has no cell 1"),
        ("end_track", (2, 9), "no frame 9"),
        ("delete_from", ([2, 3], 5), "no cell 3"),
    ],
)
def test_an_impossible_correction_changes_nothing(command, arguments, words):
    with painted() as project:
        with pytest.raises(gs.InputError, match=words):
            getattr(project, command)(*arguments)
        assert state(project) == (TRUTH.tolist(), PARENTS) and project.history.next_undo is None


def test_doubts_go_when_they_are_confirmed_or_corrected():
    links = [
        DoubtfulLink(0.3, 5, (3,), "division"),
        DoubtfulLink(0.5, 3, (3,), "end"),
        DoubtfulLink(0.7, 2, (3,), "move"),
    ]
    with painted() as project:
        project.note_tracked((3,), 0, (), [DoubtfulLink(0.999, 6, (3,), "move"), *links[::-1]], 0.25)
        assert project.doubtful_links() == links
        project.confirm_link(links[0])
        assert project.confirmed_parents() == PARENTS and project.lineage_gap() == 0.25
        project.swap_tracks(2, 6, 3)
        assert project.doubtful_links() == links[1:2] and project.lineage_gap() is None


@pytest.mark.parametrize(
    ("geometry", "speed", "unit"),
    [({}, 3, "px/frame"), ({"spacing": {"T": 60, "Y": 2, "X": 2}, "unit": "µm"}, 0.1, "µm/s")],
)
def test_the_table_has_descent_and_speed(geometry, speed, unit):
    with painted(**geometry) as project:
        project.delete_from(2, 2)
        rows = {(row.id, row.time): row.cells() for row in project.table()}
    assert [rows[2, time]["speed"] for time in (0, 1, 3)] == [None, pytest.approx(speed), pytest.approx(speed)]
    assert rows[2, 1]["speed_unit"] == unit
    descent = [[rows[at][name] for name in ("track", "parent", "founder", "generation")] for at in ((1, 0), (5, 4))]
    assert descent == [[1, None, 1, 0], [5, 1, 1, 1]]


def test_a_mother_is_drawn_amid_her_daughters():
    lineage = Lineage({1: [0], 2: [0], 3: [1], 4: [1], 5: [2], 6: [2]}, {3: 1, 4: 1, 5: 4, 6: 4})
    assert lineage.rows() == {3: 0, 5: 1, 6: 2, 2: 3, 4: 1.5, 1: 0.75}


def test_a_followed_daughter_stops_at_her_birth():
    with painted(np.where(np.isin(TRUTH, (1, 4)), TRUTH, 0)[:4], {4: 1}) as project:
        project.track(3, finds="shapes")
        assert project.lineage().times[4] == [3, 4, 5]


@pytest.fixture
def project():
    with Project.create(None, Image(MOVIE, "TYX")) as made:
        yield made


def test_a_run_is_one_step_and_another_keeps_the_corrections(project):
    project.track(0, TRUTH[0])
    ids = {cell: found(project, cell, 3) for cell in (2, 3, 4, 5, 6)} | {1: 1}
    tracked = state(project)
    assert tracked[1] == {ids[4]: 1, ids[5]: 1} and project.lineage_gap() < 0.01
    assert all(found(project, cell, time) == ids[cell] for time in range(FRAMES) for cell in centres(time))
    assert project.undo() == "track objects" and not project.names() and not project.has_lineage
    project.redo()

    project.confirm_link(DoubtfulLink(0, ids[4], (5,), "move"))
    project.swap_tracks(2, 3, 2)
    project.delete_from(ids[6], 4, onwards=True)
    project.end_track(2, 3)  # Or the solver is free to link it to the track that the next line cuts off.
    rest = project.end_track(ids[5], 3)
    corrected = state(project)
    project.track(2)
    assert state(project)[1] == corrected[1] and (np.array(project.labels()) != corrected[0]).mean() < 0.002
    assert [found(project, *at) for at in ((2, 5), (3, 3), (6, 4), (5, 4), (4, 3))] == [3, 2, 0, rest, ids[4]]


@pytest.mark.parametrize("direction", ["both", "forwards"])
def test_a_track_that_is_drawn_anew_in_one_frame_keeps_its_name_and_class(project, direction):
    project.track(0, TRUTH[0])
    late = found(project, 6, 3)
    project.rename(late, "latecomer")
    project.classify(late, project.add_class("visitor").value)
    project.paint_voxels((4,), np.argwhere(project.labels((4,)) == late), drawn := project.next_id)
    project.track(0, direction=direction)
    assert {found(project, 6, time) for time in range(2, FRAMES)} == {drawn}
    assert project.names()[drawn] == "latecomer" and project.class_of(drawn) == 1


def test_a_lone_daughter_is_tracked_back_to_her_birth(project):
    project.track(5, 4 * (TRUTH[5] == 4))
    assert project.lineage().times == {4: [3, 4, 5]}


def test_an_object_that_is_made_during_a_run_keeps_its_id_to_itself(project):
    tracker = tracker_for(project, Series.of_frames((FRAMES,), (0,)), finds="cells")
    tracker.begin(TRUTH[0])
    for advance in tracker.advances(gs.Monitor()):
        tracker.write(advance)
        if advance.frame_index.frame == (0,):
            project.paint_voxels((0,), [(0, 0)], own := project.next_id)
    assert project.frames_of(own) == [(0,)] and len(project.lineage().parents) == 2
