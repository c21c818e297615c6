"""Random commands, undo, a second writer, reopening and kills: the project, its exports and its file always agree."""

import shutil
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import tifffile
from annotation_model import Annotation
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import napari_graphseg as gs
from napari_graphseg.io.project import Candidate, Mark, Mask, Project, places
from napari_graphseg.io.project.storage import change

SETS, FRAMES, SHAPE = 2, 2, (12, 140)  # Two blocks, which meet at x = 128.
WHOLE = np.s_[0 : SHAPE[0], 0 : SHAPE[1]]


@st.composite
def rectangles(draw):
    mask, y, x = np.zeros(SHAPE, bool), draw(st.integers(0, 9)), draw(st.integers(118, 134))
    mask[y : y + draw(st.integers(1, 8)), x : x + draw(st.integers(1, 12))] = True
    return mask


frames, sets = st.integers(0, FRAMES - 1), st.integers(0, SETS - 1)
values, picks = st.sampled_from([3, 8, 3, 8, 0]), st.integers(0, 99)
with_objects = precondition(lambda self: self.model.ids)


def refused_if(condition):
    return pytest.raises(gs.InputError) if condition else nullcontext()


class Session(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.model = Path(tempfile.mkdtemp()), Annotation(SETS, FRAMES, SHAPE)
        self.project = None

    @initialize(autosave=st.booleans())
    def begin(self, autosave):
        pixels = np.random.default_rng(0).integers(99, size=(FRAMES, *SHAPE), dtype=np.uint8)
        tifffile.imwrite(self.folder / "image.tif", pixels, imagej=True, metadata={"axes": "TYX"})
        with Project(self.folder / "image.tif") as project:
            project.add_class("cell", 3)
            project.add_class("nucleus", 8)
            project.add_label_set()
        self.project = Project(self.folder / "image.tif", autosave)

    def teardown(self):
        if self.project is not None:
            self.project.close()
        shutil.rmtree(self.folder)

    def chosen(self, pick):
        return self.model.ids[pick % len(self.model.ids)]

    @rule(mask=rectangles(), frame=frames, label_set=sets, value=values)
    def accept(self, mask, frame, label_set, value):
        with self.model.step():
            id = self.model.accept(mask, frame, label_set, value)
        with refused_if(id is None):
            assert self.project.accept([Candidate(mask=Mask.of_crop(WHOLE, mask))], (frame,), value, label_set) == [id]

    @rule(mask=rectangles(), frame=frames, label_set=sets, value=values)
    def accept_in_a_script(self, mask, frame, label_set, value):
        if (self.model.labels[label_set, frame][mask] == 0).any():
            with self.model.foreign(), Project(self.project.path) as script:
                ids = script.accept([Candidate(mask=Mask.of_crop(WHOLE, mask))], (frame,), value, label_set)
                assert ids == [self.model.accept(mask, frame, label_set, value)]
            self.project.history.catch_up()

    @rule(mask=rectangles(), id=st.sampled_from([0, 0, 1, 2, 3, 300]), frame=frames, label_set=sets)
    def paint(self, mask, id, frame, label_set):
        with self.model.step():
            self.model.paint(mask, id, frame, label_set)
        self.project.paint((frame,), WHOLE, np.full(SHAPE, id), label_set, mask)

    @with_objects
    @rule(pick=picks, command=st.sampled_from(["delete", "grow", "fill_holes"]))
    def edit(self, pick, command):
        id = self.chosen(pick)
        with self.model.step():
            getattr(self.model, command)(id)
        getattr(self.project, command)(id)

    @with_objects
    @rule(pick=picks, name=st.sampled_from(["", "a", "µ, 5HT"]), value=values)
    def describe(self, pick, name, value):
        with self.model.step(), self.project.transaction("describe"):
            for target in (self.model, self.project):
                target.rename(self.chosen(pick), name)
                target.classify(self.chosen(pick), value)

    @with_objects
    @rule(first=picks, second=picks)
    def merge(self, first, second):
        ids = [self.chosen(first), self.chosen(second)]
        with refused_if(ids[0] == ids[1] or len(set(map(self.model.set_of, ids))) > 1), self.model.step():
            self.project.merge(ids)
            self.model.merge(*ids)

    @with_objects
    @rule(pick=picks, part=rectangles())
    def split(self, pick, part):
        id = self.chosen(pick)
        with self.model.step():
            new = self.model.split(id, part)
        with refused_if(new is None):
            assert self.project.split(id, Mask.of_crop(WHOLE, part), frame=(0,)) == new

    @rule(dropped=st.integers(0, 1))
    def mark(self, dropped):
        marks = (*self.project.marks("segment")[dropped:], Mark("object clicks", "click", (0,), np.ones((1, 2))))
        with self.model.step():
            self.model.state.marks = tuple(mark.uid for mark in marks)
        self.project.set_marks("segment", marks)

    @rule(undone=st.integers(1, 3), redone=st.integers(0, 3), in_parts=st.booleans())
    def undo_and_redo(self, undone, redone, in_parts):
        for command in ["undo"] * undone + ["redo"] * redone:
            with refused_if(not (self.model.done if command == "undo" else self.model.undone)):
                if in_parts:
                    list(getattr(self.project, f"{command}_in_parts")())
                else:
                    assert getattr(self.project, command)()
                getattr(self.model, command)()
            self.model.check(self.project)

    @rule(autosave=st.booleans())
    def reopen(self, autosave):
        self.project.close()
        self.project = Project(self.project.path, autosave)
        self.model.reopen()

    @rule(at=st.integers(0, 40))
    def kill_in_a_transaction(self, at):
        """The files as they are before a statement, or else before the commit, open without any of the transaction."""
        file, statements = self.project._database._file or self.project._database.connection, []
        (killed := self.folder / "killed").mkdir()

        def copy(statement):
            statements.append(statement)
            if len(statements) <= at + 1 and "COMMIT" not in statements[:-1]:
                for path in self.folder.glob("*.graphseg*"):
                    shutil.copy(path, killed)

        file.execute("PRAGMA cache_size = 1")  # Pages reach the file before the commit.
        file.set_trace_callback(copy)
        with self.project.transaction():
            self.project.set_note("noise", np.random.default_rng(at).random(9999))
            self.project.delete(self.model.ids)
        file.set_trace_callback(None)
        with Project(killed / self.project.path.name) as survivor:
            self.model.check(survivor)
        shutil.rmtree(killed)
        with self.model.step():
            for id in self.model.ids:
                self.model.delete(id)
        if self.model.done:
            self.model.undo()
            self.project.undo()

    @rule()
    def export(self):
        self.model.check_exports(self.project, self.folder)

    @invariant()
    def project_and_file_agree_with_the_model(self):
        self.model.check(self.project)
        with Project(shutil.copy(self.project.path, self.folder / "copy")) as survivor:  # As after a kill.
            self.model.check(survivor)


def test_any_session_agrees_with_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "autosave_folder", lambda: tmp_path)
    monkeypatch.setattr(change, "BLOCKS_AT_ONCE", 1)
    monkeypatch.setattr(change, "ROWS_AT_ONCE", 1)
    quick = settings(
        max_examples=12,
        stateful_step_count=40,
        derandomize=True,
        phases=[Phase.generate],  # Shrinking a failure takes minutes.
        report_multiple_bugs=False,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Session, settings=quick)
