"""Large changes in parts, staged commands, and undo beside another program."""

import shutil
import sqlite3
import zlib
from io import BytesIO

import numpy as np
import pytest
from annotation_model import square

import napari_graphseg as gs
from napari_graphseg.io.project import Candidate, ImageInfo, Project, Scene, places
from napari_graphseg.io.project.records.packing import pack, unpack
from napari_graphseg.io.project.staging import Staged
from napari_graphseg.io.project.storage import change
from napari_graphseg.tracing.tree import Tree

SHAPE = (260, 400)  # Twelve blocks.


def line(y):
    return Tree(np.array([[y, 1.0], [y, 5]]), np.ones(2), np.array([-1, 0]), np.zeros(2, int))


def fill(project):
    """An object in every block, in a new class and a new set."""
    with project.transaction("fill"):
        squares = [Candidate(mask=square(y, x), name=f"{y} {x}") for y in (0, 128, 256) for x in (0, 128, 256, 384)]
        return project.accept(squares, (), project.add_class("cell").value, project.add_label_set("cells"))


def state(project):
    labels = [np.asarray(project.labels((), number)).tobytes() for number in range(len(project.label_sets))]
    return project.names(), project.class_values(), project.classes, project.label_sets, project.next_id, labels


def after_a_kill(path, tmp_path):
    shutil.rmtree(folder := tmp_path / "killed", ignore_errors=True)
    folder.mkdir()
    for file in path.parent.glob(f"{path.name}*"):
        shutil.copy(file, folder)
    with Project(folder / path.name) as survivor:
        return state(survivor)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch, tmp_path):
    monkeypatch.setattr(change, "BLOCKS_AT_ONCE", 5)
    monkeypatch.setattr(change, "ROWS_AT_ONCE", 7)
    monkeypatch.setattr(places, "autosave_folder", lambda: tmp_path / "autosaves")


@pytest.fixture
def path(tmp_path):
    Project.create(tmp_path / "p.graphseg", np.zeros(SHAPE)).close()
    return tmp_path / "p.graphseg"


@pytest.fixture
def viewer(path):
    with Project(path, autosave=True) as project:
        yield project


# In parts


def test_the_file_gets_all_parts_or_none_and_each_can_be_read(viewer, path, tmp_path):
    empty, heard = state(viewer), []
    staged = Staged(viewer, "fill", fill)
    staged.run()
    with Project.create(None, np.zeros(SHAPE)) as direct:
        fill(direct)
        labels = state(direct)[-1]
    viewer.listeners.append(lambda part: heard.append(len(part.blocks)))
    before, states = empty, []
    for begin in (staged.apply, viewer.undo_in_parts, viewer.redo_in_parts, viewer.undo_in_parts):
        shares = []
        for share in begin():
            shares.append(share)
            assert after_a_kill(path, tmp_path) == before
            for record in map(viewer.record, viewer.names()):
                assert record.name and viewer.label_sets[record.label_set] == "cells"
        assert len(shares) > 3 and shares == sorted(shares) and not viewer.history.is_in_parts
        states.append(before := state(viewer))
        assert after_a_kill(path, tmp_path) == before
    assert states[0] == states[2] and states[0][-1] == labels and states[1] == states[3] == empty
    assert max(heard) == 5 and (viewer.history.next_undo, viewer.history.next_redo) == (None, "fill")


@pytest.mark.parametrize("interruption", ["add", "undo", "snapshot", "close"])
def test_whatever_comes_between_two_parts_finishes_them(viewer, path, interruption):
    empty = state(viewer)
    fill(viewer)
    full = state(viewer)
    viewer.undo()
    next(parts := viewer.redo_in_parts())
    if interruption == "add":
        assert viewer.add([], square(50, 50)) == 13 and viewer.undo() == "accept object 13"
    elif interruption == "snapshot":
        with viewer.snapshot() as copy:
            assert state(copy) == full
    else:
        getattr(viewer, interruption)()
    assert not list(parts)
    with Project(path) as saved:
        assert state(saved) == (empty if interruption == "undo" else full)


def test_parts_that_the_file_refuses_at_last_are_all_taken_back(viewer, path):
    fill(viewer)
    full, heard = state(viewer), []
    viewer._database._file.execute("PRAGMA busy_timeout = 0")
    parts = viewer.undo_in_parts()
    viewer.listeners.append(heard.append)
    reader = sqlite3.connect(path, isolation_level=None)
    reader.execute("BEGIN").execute("SELECT * FROM objects").fetchall()
    with pytest.raises(gs.InputError, match="Another program"):
        list(parts)
    reader.close()
    assert state(viewer) == full and len(heard[-1].blocks) == 12
    assert viewer.add([], square(50, 50)) == 13


def test_parts_go_on_in_an_autosave_when_the_disk_fills(viewer):
    staged = Staged(viewer, "fill", lambda copy: (fill(copy), copy.set_loose_trees([line(y) for y in range(200)])))
    staged.run()
    viewer._database._file.execute("PRAGMA max_page_count = 1")
    list(staged.apply())
    with Project(*places.autosaves()) as saved:
        assert state(saved) == state(viewer) and len(saved.names()) == 12 and "is full" in viewer.remark


def test_a_staged_command_is_refused_if_its_objects_have_changed(viewer):
    first, second = (viewer.add([], square(0, x)) for x in (0, 9))
    staged = Staged(viewer, "merge", lambda copy: copy.merge([first, second]))
    staged.run()
    viewer.rename(second, "kept")
    with pytest.raises(gs.InputError, match="meanwhile"):
        list(staged.apply())
    assert viewer.names() == {1: "", 2: "kept"}


# Two programs


@pytest.mark.parametrize("autosave", [False, True])
def test_undo_never_takes_back_what_another_program_wrote(path, autosave):
    with Project(path, autosave) as viewer, Project(path) as script:
        viewer.set_loose_trees([line(1)])
        viewer.rename(viewer.add([], square(0, 0)), "ours")
        viewer.rename(viewer.add([], square(9, 9)), "first")
        viewer.rename(2, "second")
        script.rename(1, "theirs")
        script.set_loose_trees([*script.loose_trees(), line(7)])
        assert [viewer.undo() for _ in range(3)] == ["rename object 2", "rename object 2", "accept object 2"]
        with pytest.raises(gs.InputError, match="nothing to undo"):
            viewer.undo()
        assert viewer.names() == {1: "theirs"} and len(viewer.loose_trees()) == 2


def test_undo_does_not_join_a_deleted_object_to_another_program_s(viewer, path):
    viewer.paint_voxels((), [(1, 1)], 1)
    viewer.delete(1)
    with Project(path) as script:
        script.paint_voxels((), [(200, 200)], 1)
    with pytest.raises(gs.InputError, match="nothing to undo"):
        viewer.undo()


@pytest.mark.parametrize("autosave", [False, True])
def test_nothing_is_written_on_a_level_that_another_program_has_left(path, tmp_path, autosave):
    with Project(path, autosave) as viewer, Project(path) as script:
        viewer.add([], square(100, 100))
        script.change_level(ImageInfo(None, (130, 200), Scene((2, 2), ("",)), level=1))
        for command in (lambda: viewer.add([], square(0, 0)), lambda: viewer.save_copy(tmp_path / "copy")):
            with pytest.raises(gs.InputError, match="another level"):
                command()
        assert script.names() == {1: ""} and script.mask(1) == square(50, 50, 2)


# Arrays in the file


@pytest.mark.parametrize(
    "array", [np.eye(3, 40, dtype=">u2").T, np.zeros((0, 2)), np.array(3.5), np.array(["a", "µm"]), np.eye(9) > 0]
)
def test_an_array_is_a_npy_file_compressed_with_zlib(array):
    np.save(stream := BytesIO(), array)
    for copy in (np.load(BytesIO(zlib.decompress(pack(array)))), unpack(zlib.compress(stream.getvalue(), 1))):
        assert copy.dtype == array.dtype and np.array_equal(copy, array)


def test_a_damaged_array_is_refused():
    np.save(stream := BytesIO(), np.array([{}]))
    good = pack(np.arange(999))
    for blob in (good[:-9], good[:99] + bytes(9) + good[108:], b"", None, zlib.compress(stream.getvalue())):
        with pytest.raises(gs.InputError, match="damaged"):
            unpack(blob)
