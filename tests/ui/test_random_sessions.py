"""Random gestures, commands, undo, redo, brush strokes, reopening and kills: layers, list, exports and file agree.

The worker's answers arrive only when the desk settles, so no outcome depends on the timing of threads.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from annotation_model import Annotation
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from pictures import photograph
from scenes import ball

from napari_graphseg.io.project import Candidate, Mask, Project
from napari_graphseg.ui.layers.own_layers import OUTLINE, Use, is_own

SETS, FRAMES, SHAPE = 2, 2, (28, 150)  # Two blocks, which meet at x = 128.
CENTRES = [(14, x) for x in (80, 104, 128)]
PICTURE = photograph(sum(ball(SHAPE, centre, 8) for centre in CENTRES) > 0)


@st.composite
def rectangles(draw):
    mask, y, x = np.zeros(SHAPE, bool), draw(st.integers(0, 20)), draw(st.integers(95, 140))
    mask[y : y + draw(st.integers(1, 8)), x : x + draw(st.integers(1, 12))] = True
    return mask


frames, sets, picks = st.integers(0, FRAMES - 1), st.integers(0, SETS - 1), st.integers(0, 99)
values, centres = st.sampled_from([3, 8, 0]), st.sampled_from(CENTRES)
with_objects = precondition(lambda self: self.model.ids)


class Annotator(RuleBasedStateMachine):
    def __init__(self, new_desk):
        super().__init__()
        self.new_desk, self.folder = new_desk, Path(tempfile.mkdtemp())
        self.model, self.file = Annotation(SETS, FRAMES, SHAPE), self.folder / "image.tif"
        tifffile.imwrite(self.file, np.stack([PICTURE] * FRAMES), imagej=True, metadata={"axes": "TYX"})
        with Project(self.file) as project:
            project.add_class("cell", 3)
            project.add_class("nucleus", 8)
            project.add_label_set()
        self.start()

    def start(self):
        self.desk = self.new_desk()
        self.desk.open_file(self.file)

    def teardown(self):
        self.desk.close()
        shutil.rmtree(self.folder)

    workspace = property(lambda self: self.desk.workspace)

    def pick(self, number):
        return self.model.ids[number % len(self.model.ids)]

    def layer(self, label_set):
        return self.workspace.shown.layer(label_set)

    def note_marks(self):
        self.model.state.marks = tuple(mark.uid for mark in self.desk.controller.marks)

    @rule(frame=frames, centre=centres, is_box=st.booleans())
    def draw(self, frame, centre, is_box):
        with self.model.step():
            if is_box:
                self.desk.box((frame, *np.subtract(centre, 11)), (frame, *np.add(centre, 11)))
            else:
                self.desk.click((frame, *centre))
            self.note_marks()

    @precondition(lambda self: self.model.state.marks)
    @rule(label_set=sets, value=values, is_hasty=st.booleans())
    def accept(self, label_set, value, is_hasty):
        desk, before = self.desk, self.model.state.marks
        desk.do("choose_class", value)
        desk.do("choose_label_set", label_set)
        (frame,) = desk.controller.marks[-1].frame
        mask, others = desk.preview[frame] == 1, [mark.uid for mark in desk.controller.marks if mark.frame != (frame,)]
        if is_hasty:
            desk.do("solve", settle=False)
        desk.do("accept")
        with self.model.step():
            is_accepted = self.model.accept(mask, frame, label_set, value)
            self.model.state.marks = tuple(others) if is_accepted else before

    @rule()
    def clear(self):
        with self.model.step():
            self.desk.do("clear")
            self.model.state.marks = ()

    @rule(mask=rectangles(), frame=frames, label_set=sets, number=picks, is_silent=st.booleans())
    def paint(self, mask, frame, label_set, number, is_silent):
        choices = [0, self.model.next_id, *self.model.ids]
        id, layer = choices[number % len(choices)], self.layer(label_set)
        self.desk.do("choose_class", 0)
        if is_silent:
            layer.data[frame][mask] = id
            layer.refresh()
        else:
            layer.data_setitem((np.full(mask.sum(), frame), *np.nonzero(mask)), id)
        self.desk.settle()
        with self.model.step():
            self.model.paint(mask, id, frame, label_set)

    @with_objects
    @rule(number=picks, action=st.sampled_from(["delete", "grow", "fill_holes"]))
    def edit(self, number, action):
        self.desk.viewer.dims.set_point(0, 0)
        self.desk.edit(action, id := self.pick(number))
        with self.model.step():
            getattr(self.model, action)(id)

    @with_objects
    @rule(first=picks, second=picks)
    def merge(self, first, second):
        ids = sorted({self.pick(first), self.pick(second)})
        self.desk.edit("merge", *ids)
        if len(ids) == 2 and len(set(map(self.model.set_of, ids))) == 1:
            with self.model.step():
                self.model.merge(*ids)
        else:
            assert self.desk.problem

    @with_objects
    @rule(number=picks, value=values)
    def classify(self, number, value):
        self.desk.do("select", [id := self.pick(number)])
        self.desk.do(self.desk.session.objects.choose_class, value)
        with self.model.step():
            self.model.classify(id, value)

    @rule(action=st.sampled_from(["undo", "undo", "redo"]))
    def undo_or_redo(self, action):
        self.desk.do(action)
        if self.model.done if action == "undo" else self.model.undone:
            getattr(self.model, action)()
        else:
            assert "nothing to" in self.desk.problem

    @rule(mask=rectangles(), frame=frames, label_set=sets)
    def add_from_a_script(self, mask, frame, label_set):
        if (mask & (self.model.labels[label_set, frame] == 0)).any():
            with self.model.foreign(), Project(self.file) as script:
                whole = np.s_[0 : SHAPE[0], 0 : SHAPE[1]]
                script.accept([Candidate(mask=Mask.of_crop(whole, mask))], (frame,), label_set=label_set)
                self.model.accept(mask, frame, label_set)

    @rule(number=picks)
    def remove_a_layer_of_results(self, number):
        layers = [x for x in self.desk.viewer.layers if is_own(x) and x.name not in (Use.BOXES, Use.CLICKS)]
        if layers:
            self.desk.viewer.layers.remove(layers[number % len(layers)])
        self.desk.do("solve")

    @rule()
    def reopen_the_dock(self):
        self.desk.close()
        self.desk.open_dock()
        self.model.reopen()

    @rule()
    def kill(self):
        """What is on the disk is all that a new viewer has."""
        survivor = (path := self.desk.project.path).read_bytes()
        self.desk.close()
        path.write_bytes(survivor)
        self.model.reopen()
        self.start()

    @rule()
    def export(self):
        self.model.check_exports(self.workspace.project_layers(everything=True).project, self.folder)

    @invariant()
    def all_agree_with_the_model(self):
        desk, model = self.desk, self.model
        model.check(desk.project)
        desk.settle()
        with Project(desk.project.path) as project:
            model.check(project)
        for label_set, labels in enumerate(model.labels):
            assert np.array_equal(self.layer(label_set).data, labels)
        first_rows = {row[0]: row for row in reversed(model.rows())}
        listed = map(desk.session.objects.measurements.row, desk.session.objects.ids)
        assert {
            row.id: (row.id, row.name, row.class_value or 0, row.time, row.voxels, row.container) for row in listed
        } == first_rows
        drawn = (self.workspace.find(use) for use in (Use.BOXES, Use.CLICKS))
        assert sum(len(layer.data) for layer in drawn if layer is not None) == len(model.state.marks)
        if not model.state.marks and self.workspace.find(Use.PREVIEW) is not None:
            assert np.isin(desk.preview, (0, OUTLINE)).all()


def test_any_session_agrees_with_the_model(new_desk):
    quick = settings(
        max_examples=8,
        stateful_step_count=40,
        derandomize=True,
        phases=[Phase.generate],  # Shrinking a failure takes minutes.
        report_multiple_bugs=False,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Annotator(new_desk), settings=quick)
