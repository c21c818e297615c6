"""Each command of a project, on small images whose answers are plain."""

import json

import numpy as np
import pytest
import tifffile
from annotation_model import square
from scenes import ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.io.classes import read_classes
from napari_graphseg.io.image import Image
from napari_graphseg.io.project import Candidate, Certificate, ImageInfo, Mark, Mask, Project, Scene
from napari_graphseg.io.project.commands import class_list, classes
from napari_graphseg.io.project.interactive.cosegmenting import Hints
from napari_graphseg.io.project.interactive.marks import Reopened
from napari_graphseg.io.project.interactive.reopening import slice_mark
from napari_graphseg.io.project.records.proposals import Proposals
from napari_graphseg.prompts import KnownSlice
from napari_graphseg.tracing.tree import Tree


def mask_of(values):
    return Mask.of_crop(tuple(slice(0, size) for size in values.shape), values)


def add(project, mask, **options):
    return project.accept([Candidate(mask=mask)], **options)[0]


def holding(values, spacing=1):
    project = Project.create(None, ImageInfo(None, values.shape, Scene.of(values, spacing)))
    project.paint((), tuple(slice(0, size) for size in values.shape), values)
    return project


def labels(project, label_set=0):
    return np.asarray(project.labels((), label_set))


@pytest.fixture
def project():
    with Project.create(None, np.arange(200 * 150).reshape(200, 150)) as project:
        yield project


@pytest.fixture
def cases(tmp_path):
    for seed, name in enumerate("abc"):
        tifffile.imwrite(tmp_path / f"{name}.tif", np.random.default_rng(seed).integers(99, size=(30, 40), dtype="u1"))
    return [tmp_path / f"{name}.tif" for name in "abc"]


def listed(case):
    return {own.name: own.value for own in read_classes(class_list.folder_list(case))}


# Accepting, label sets and painting


def test_a_candidate_is_new_or_adds_to_an_object_or_replaces_it(project):
    assert project.accept(
        [Candidate(mask=square(0, 0)), Candidate(mask=square(0, 0)), Candidate(mask=square(2, 2))]
    ) == [1, 2]
    assert project.mask(2, ()) == square(2, 2) - square(0, 0)
    project.accept([Candidate(mask=square(20, 20), id=1)])
    assert project.mask(1, ()) == square(0, 0) | square(20, 20)
    project.accept([Candidate(mask=square(21, 21), id=1, replaces=True)])
    assert project.mask(1, ()) == square(21, 21)
    assert [project.undo() for _ in range(3)] == ["accept object 1", "accept object 1", "accept 2 objects"]
    assert project.is_empty


def test_objects_nest_in_label_sets(project, tmp_path):
    for name, value in ("cell", 5), ("nucleus", 9):
        project.add_class(name, value)
    cell = add(project, square(120, 120, 20), label_class="cell")
    with pytest.raises(gs.InputError, match=r"lies in object 1 \(cell\)"):
        add(project, square(126, 126))
    assert project.add_label_set("my nuclei") == 1
    inner, outer = (add(project, square(y, y), label_class="Nucleus", label_set="my nuclei") for y in (126, 0))
    assert {row.id: (row.container, row.label_class, row.label_set) for row in project.table()} == {
        cell: (None, "cell", "objects"),
        inner: (cell, "nucleus", "my nuclei"),
        outer: (None, "nucleus", "my nuclei"),
    }
    with pytest.raises(gs.InputError, match="different label sets"):
        project.merge([cell, inner])
    files = project.export_labels(tmp_path / "ids.tif")
    assert [file.name for file in files] == ["ids.tif", "ids_my_nuclei.tif"]
    assert all(np.array_equal(tifffile.imread(file), labels(project, number)) for number, file in enumerate(files))
    (file,) = project.export_labels(tmp_path / "classes.tif", by="class")
    assert np.array_equal(tifffile.imread(file), np.where(labels(project, 1), 9, 5 * (labels(project) > 0)))
    project.classify(cell, None)
    with pytest.raises(gs.InputError, match="no class"):
        project.export_labels(tmp_path / "bare.tif", by="class")
    assert project.export_labels(tmp_path / "bare.tif", by="class", label_set=1)
    with pytest.raises(gs.InputError, match="name of its own"):
        project.rename_label_set(1, " Objects")


def test_paint_renumbers_the_ids_of_other_sets(project):
    add(project, square(0, 0))
    project.add_label_set("above")
    project.add_class("spot")
    renumbered = {}
    for x in (0, 10):
        project.paint((), np.s_[0:1, x : x + 2], [[1, 2]], "above", label_class=1, renumbered=renumbered)
    assert renumbered == {1: 3} and labels(project, 1)[0, [0, 1, 10, 11]].tolist() == [3, 2, 3, 2]
    assert project.class_values() == {1: 0, 2: 1, 3: 1}
    project.undo(), project.undo()
    assert [add(project, square(y, 50)) for y in (0, 10)] == [2, 3]
    project.paint((), np.s_[0:1, 0:1], [[1]], 1, renumbered=renumbered)
    assert labels(project, 1)[0, 0] == 4


def test_the_id_of_an_erased_object_is_not_used_again(project):
    project.paint_voxels((), [(1, 1)], 7)
    project.paint((), np.s_[0:2, 0:2], np.zeros((2, 2), int), where=[[0, 0], [0, 1]])
    assert not project.names() and add(project, square(0, 0)) == 8


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (lambda project: project.paint_voxels((), [(1, 1)], 1.5), "integers"),
        (lambda project: project.paint_voxels((), [(1, 1, 1)], 1), "shape"),
        (lambda project: project.paint((), np.s_[0:1, 0:1], np.full((1, 1), 2**63, "u8")), "no id above"),
        (lambda project: project.paint((), np.s_[0:1, 0:1], [[1]], 3), "no label set"),
        (lambda project: project.grow(1, np.nan), "up to"),
        (lambda project: project.grow(1, -2), "Nothing would be left"),
        (lambda project: project.cut(1, [(50, 0), (50, 9)]), "does not part"),
        (lambda project: project.cut(1, [(1, 1)]), "does not part"),
        (lambda project: project.cut(1, [(0, np.inf), (1, 1)]), "near the image"),
        (lambda project: project.separate(1), "no neck"),
        (lambda project: project.classify([1, 2], None), "no object 2"),
        (lambda project: project.classify(1, "liver"), "no class"),
        (lambda project: project.redo(), "nothing to redo"),
    ],
)
def test_a_refused_command_changes_nothing(project, command, cause):
    add(project, square(1, 1))
    with pytest.raises(gs.InputError, match=cause):
        command(project)
    assert mask_of(labels(project)) == square(1, 1) and project.undo() == "accept object 1"


def test_a_frame_may_be_a_number_and_a_set_a_name():
    with Project.create(None, Image(np.zeros((3, 20, 20)), "TYX")) as project:
        id = add(project, square(0, 0), frame=1, label_set=project.add_label_set("above"))
        assert np.asarray(project.labels(1, "above")).sum() == project.mask(id, 1).count == 16
        with pytest.raises(gs.InputError, match="which frame"):
            project.mask(id)
        with pytest.raises(gs.InputError, match="no frame"):
            project.labels(3)


def test_adding_to_an_object_keeps_its_notes(project):
    project.accept([Candidate(mask=square(9, 9), id=project.add([], square(0, 0), notes={"a": 1}))])
    assert project.record(1).notes == {"a": 1}


def test_many_objects_are_deleted_or_merged_with_one_write_of_their_block():
    with holding(np.arange(400).reshape(20, 20)) as project:
        statements = []
        project._database.connection.set_trace_callback(statements.append)
        project.merge(range(1, 200))
        project.delete(range(200, 400))
        assert sum(statement.startswith("UPDATE chunks") for statement in statements) == 2
        assert list(project.names()) == [1] and project.mask(1).count == 199


def test_proposals_stay_in_their_class_when_its_value_changes(project):
    found = np.eye(4, dtype="u1"), np.ones(2), Certificate(0, 0, 0, "", "", ""), project.image.scene
    project.set_proposals(Proposals((), (0, 0), *found, project.add_class("cell").value))
    project.change_class("cell", value=5)
    project.add_class("debris", 1)
    assert project.class_of(*project.accept_proposals()) == 5


# Reshaping


@pytest.mark.parametrize("shape", [(40, 70), (1, 40, 70), (30, 40, 70)])
def test_separating_parts_at_a_neck(shape):
    middle = [size // 2 for size in shape[:-1]]
    large, small = ball(shape, (*middle, 22), 13), ball(shape, (*middle, 43), 10)
    with holding(large | small) as project:
        assert project.separate(1) == [1, 2]
        assert np.array_equal(labels(project) > 0, large | small)
        assert dice(labels(project) == 1, large) > 0.95 < dice(labels(project) == 2, small)
        assert project.undo() == "split object 1" and list(project.names()) == [1]


def test_separating_keeps_a_slanted_filament_whole():
    values = np.eye(30, dtype=int)
    values[10:12] = 0
    with holding(values) as project:
        assert [project.mask(id, ()).count for id in project.separate(1)] == [18, 10]


@pytest.mark.parametrize(
    "line", [[(0, 20), (39, 20)], [(18, 20), (22, 20)], [(2, 2), (38, 38)], [(0, 9), (20, 20), (39, 9)]]
)
def test_a_cut_gives_two_sides_and_loses_no_voxel(line):
    disc = ball((40, 40), (20, 20), 14)
    with holding(disc) as project:
        assert project.cut(1, line) == [1, 2]
        found = labels(project)
        assert np.array_equal(found > 0, disc) and {found[22, 9], found[18, 31]} == {1, 2}


def test_a_cut_across_one_arm_leaves_the_other():
    values = np.zeros((40, 40), int)
    values[5:35, 5:35], values[5:28, 12:28] = 1, 0
    with holding(values) as project:
        assert project.cut(1, [(15, 2), (15, 15)]) == [1, 2]
        assert labels(project)[8, [8, 30]].tolist() == [2, 1]
        project.undo()
        assert project.cut(1, [(15, 2), (15, 38)]) == [1, 2, 3]


@pytest.mark.parametrize("line", [[(10, 0, 14), (10, 23, 14)], [(0, 12, 14), (19, 12, 15)]])
def test_a_cut_goes_through_all_parallel_slices(line):
    values = ball((20, 24, 24), (10, 12, 12), 8)
    with holding(values) as project:
        project.cut(1, line)
        found = labels(project)
        assert np.array_equal(found[..., :14], values[..., :14]) and np.array_equal(
            found[..., 16:], 2 * values[..., 16:]
        )


def test_growing_follows_the_spacing_and_spares_neighbours():
    values = np.zeros((9, 15, 15), int)
    values[4, 7, 7], values[4, 7, 9] = 1, 2
    with holding(values, (3, 1, 1)) as project:
        project.grow(1, 3)
        assert np.array_equal(labels(project) == 1, ball(values.shape, (4, 7, 7), 3, (3, 1, 1)) & (values != 2))
        assert project.undo() == "grow object 1"


def test_shrinking_leaves_the_side_at_the_border(project):
    add(project, square(0, 10, 6))
    project.grow([1], -1)
    assert project.mask(1, ()).region == np.s_[0:5, 11:15] and project.undo() == "shrink object 1"


@pytest.mark.parametrize("shape", [(12, 12), (1, 12, 12)])
def test_filling_spares_what_lies_in_the_hole_and_bridges_nothing(shape):
    values = np.zeros(shape, int)
    values[..., 1:8, 1:8], values[..., 3:6, 3:6], values[..., 4, 4] = 1, 0, 2
    values[..., 10, [1, 5]], values[..., 11, 11] = 3, 4
    with holding(values) as project:
        project.fill_holes([1, 2, 3, 4])
        values[..., 3:6, 3:6], values[..., 4, 4] = 1, 2
        assert np.array_equal(labels(project), values)


def test_merging_and_deleting_reach_every_frame():
    with Project.create(None, Image(np.zeros((3, 20, 20)), "TYX")) as project:
        project.add_class("cell")
        add(project, square(0, 0), frame=(0,))
        add(project, square(8, 8), frame=(1,), label_class="cell")
        project.paint_voxels((2,), [(1, 1)], 2)
        project.merge([1, 2])
        assert project.frames_of(1) == [(0,), (1,), (2,)] and project.class_values() == {1: 1}
        project.delete(1)
        assert not labels(project).any() and project.next_id == 3


def test_deleting_in_one_frame_takes_the_tree_there():
    with Project.create(None, Image(np.zeros((2, 20, 20)), "TYX")) as project:
        line = np.array([[5.0, 1], [5, 9]]), np.ones(2), np.array([-1, 0]), np.zeros(2, int)
        project.merge(project.add_trees([Tree(*line, (0,)), Tree(*line, (1,))]))
        project.delete_from(1, 0)
        assert [tree.frame for _, tree in project.trees()] == [(1,)]


def test_the_gap_of_a_lineage_goes_with_any_change_of_its_labels():
    with Project.create(None, Image(np.zeros((2, 20, 20)), "TYX")) as project:
        for time in (0, 1, 1):
            with project.transaction():  # As tracking writes a frame, the last time with the gap that it had.
                add(project, square(project.next_id, 0), frame=time)
                project.note_tracked((time,), 0, (), (), float(time == 0))
        project.rename(1, "first")
        assert project.lineage_gap() == 1
        project.paint_voxels(1, project.mask(2, 1).voxels(), 0)
        assert project.lineage_gap() is None
        project.undo()
        assert project.lineage_gap() == 1


# History and marks


def test_a_group_is_undone_together_and_a_new_command_ends_redo(project):
    stroke = object()
    for x in range(3):
        with project.transaction("a stroke", stroke):
            project.paint_voxels((), [(0, x)], 1)
    project.set_note("view", 1)
    assert (project.undo(), project.names(), project.note("view")) == ("a stroke", {}, 1)
    assert project.redo() == "a stroke" and project.mask(1, ()).count == 3
    project.undo()
    add(project, square(0, 0))
    assert project.history.next_redo is None


def test_marks_are_saved_and_go_with_their_acceptance(tmp_path):
    marks = [Mark("object clicks", "click", (), np.array([[index % 50, index // 50]])) for index in range(2000)]
    with Project.create(tmp_path / "p", np.zeros((50, 50))) as project:
        project.set_marks("segment", marks[:-1])
        written = project._database.connection.total_changes
        project.set_marks("segment", [*project.marks("segment"), marks[-1]])
        assert project._database.connection.total_changes == written + 1
        with project.transaction():
            add(project, square(0, 0))
            project.set_marks("segment", [])
        assert project.undo() == "accept object 1"
    with Project(tmp_path / "p") as project:
        assert [mark.uid for mark in project.marks("segment")] == [mark.uid for mark in marks]
        assert not project.marks("trace") and not project.is_empty


def test_a_reopened_object_is_left_alone(project):
    add(project, square(0, 0))
    project.set_marks("segment", [Mark("boxes", "rectangle", (), np.eye(2), reopens=Reopened(1))])
    with pytest.raises(gs.InputError, match="reopened"):
        project.delete(1)


# Levels


def level(shape, number, frames=()):
    return ImageInfo(None, shape, Scene((1,) * len(shape), ("",)), frames, number)


@pytest.mark.parametrize(
    ("coarse", "fine"), [((70, 90), (280, 360)), ((67, 75), (201, 301)), ((20, 35, 35), (20, 70, 70))]
)
def test_objects_and_marks_go_to_a_finer_level(coarse, fine):
    values = np.random.default_rng(0).integers(4, size=coarse)
    with Project.create(None, level(coarse, 1)) as project:
        project.paint((), tuple(map(slice, [0] * 3, coarse)), values)
        project.set_marks("segment", [Mark("object clicks", "click", (), np.array([coarse]) / 2 - 0.5)])
        project.change_level(level(fine, 0))
        nearest = [((np.arange(new) + 0.5) / (new / old)).astype(int) for old, new in zip(coarse, fine, strict=True)]
        assert np.array_equal(labels(project), values[np.ix_(*nearest)])
        assert np.allclose(project.marks("segment")[0].points, np.divide(fine, 2) - 0.5)
        assert project.history.next_undo is None and project.next_id == 4


def test_a_visit_to_a_coarser_level_loses_no_detail(tmp_path):
    values = np.zeros((2, 160, 160), int)
    values[:, ball((160, 160), (50, 50), 21)], values[:, ball((160, 160), (50, 88), 19)] = 1, 2
    values[0, 0, 0] = 3  # Too small for the coarse level.
    with Project.create(tmp_path / "p", level((160, 160), 0, (2,))) as project:
        for time in range(2):
            project.paint((time,), np.s_[0:160, 0:160], values[time])
        project.change_level(level((40, 40), 2, (2,)))
        assert list(project.names()) == [1, 2] and add(project, square(30, 30), frame=(0,)) == 4
        project.paint_voxels((1,), [(39, 39)], 1)
    with Project(tmp_path / "p") as project:
        project.change_level(level((80, 80), 1, (2,)))
        project.change_level(level((160, 160), 0, (2,)))
        values[0, 120:136, 120:136] = 4
        found = labels(project)
        assert np.array_equal(found[0], values[0]) and np.array_equal(found[1] == 2, values[1] == 2)
        assert (found[1, 156:, 156:] == 1).all()


def test_a_slice_marked_right_never_becomes_a_stroke():
    with Project.create(None, level((8, 20, 20), 1)) as project:
        project.set_marks("segment", [slice_mark(KnownSlice(np.ones((2, 2)), 0, 3, (0, 0)), (), (8, 20, 20))])
        assert not Hints.of(project, ()).marks
        project.change_level(level((8, 40, 40), 0))
        assert not project.marks("segment")


def test_imported_tracks_spare_an_object_that_is_too_small_for_the_level(tmp_path):
    with Project.create(None, Image(np.zeros((2, 40, 40)), "TYX")) as source:
        add(source, square(20, 20), frame=0)
        source.export_tracks(tmp_path / "tracks")
    with Project.create(None, level((160, 160), 0, (2,))) as project:
        project.paint_voxels(0, [(0, 0)], 1)
        project.change_level(level((40, 40), 0, (2,)))
        project.attach(Image(np.zeros((2, 40, 40)), "TYX"))
        assert project.import_tracks(tmp_path / "tracks") == [2]
        project.change_level(level((160, 160), 0, (2,)))
        assert project.mask(1, 0).count == 1


# Classes


def test_a_class_has_one_value_in_every_case(cases, tmp_path):
    for case, names in zip(cases, [("liver", "lesion"), ("lesion",), ("kidney", "liver")], strict=True):
        with Project(case) as project:
            for row, name in enumerate(names):
                add(project, square(10 * row, 0), label_class=project.add_class(name).name)
    assert listed(cases[0]) == {"liver": 1, "lesion": 2, "kidney": 3}
    with Project(cases[1]) as project:
        project.change_class("liver", name="Leber", value=7)
        project.change_class("lesion", value=1)
    with Project(tmp_path / "a.tif.graphseg") as project:
        (file,) = project.export_labels(tmp_path / "out.tif", by="class")
        assert tifffile.imread(file)[[0, 10], 0].tolist() == [7, 1]
        assert [row.label_class for row in project.table()] == ["Leber", "lesion"]


def test_undoing_a_class_leaves_those_of_other_cases(cases):
    with Project(cases[0]) as first, Project(cases[1]) as second:
        first.add_class("liver")
        second.add_class("kidney")
        assert first.undo() == "add the class liver"
        assert listed(cases[0]) == {"kidney": 2}


def test_a_class_in_use_outlives_its_removal_in_another_case(cases):
    with Project(cases[0]) as project:
        add(project, square(0, 0), label_class=project.add_class("liver").value)
    with Project(cases[1]) as project:
        project.remove_class("liver")
        project.add_class("kidney")
    with Project(cases[0]) as project:
        assert project.class_values() == {1: 2} and listed(cases[0]) == {"kidney": 1, "liver": 2}


def test_undo_never_brings_back_a_value_that_now_means_another_class(cases):
    with Project(cases[0]) as first, Project(cases[1]) as second:
        first.delete(add(first, square(0, 0), label_class=first.add_class("liver").value))
        second.remove_class("liver")
        second.add_class("kidney")
        first.join_folder()
        assert first.history.next_undo is None


def test_classes_are_kept_where_the_folder_cannot_be_written(cases, monkeypatch):
    def refuse(*_, **__):
        raise gs.InputError("write-protected")

    class_list.folder_list(cases[0]).write_text(json.dumps([{"name": "liver", "value": 4, "colour": "#102030"}]))
    monkeypatch.setattr(classes, "write_classes", refuse)
    with Project(cases[0]) as project:
        project.add_class("kidney")
        project.add_class("spleen")
        assert [(own.name, own.value) for own in project.classes] == [("liver", 4), ("kidney", 1), ("spleen", 2)]


def test_conflicting_classes_are_refused(project):
    project.add_class("liver", 3)
    project.add_class("kidney")
    for change, cause in [
        (lambda: project.add_class("spleen", 3), "value 3 already"),
        (lambda: project.add_class("Liver", 4), "name Liver already"),
        (lambda: project.change_class("kidney", key=project.classes[0].key), "key"),
        (lambda: project.change_class("kidney", color="#000000"), "no color"),
        (lambda: project.add_class("spleen", 0), "from 1"),
    ]:
        with pytest.raises(gs.InputError, match=cause):
            change()
    assert [own.value for own in project.classes] == [3, 1]


@pytest.mark.parametrize(
    "text", ["1 left_kidney 9 9 9 255\n5 Liver 1 2 3 255\n", '1 9 9 9 1 1 1 "left kidney"\n5 1 2 3 1 1 1 "Liver"\n']
)
def test_another_program_s_list_renumbers_the_objects(cases, tmp_path, text):
    (tmp_path / "list.txt").write_text(text)
    with Project(cases[0]) as project:
        for row, name in enumerate(["tumour", "liver"]):
            add(project, square(10 * row, 0), label_class=project.add_class(name).name)
        project.add_class("unused")
        project.load_classes(tmp_path / "list.txt")
        assert listed(cases[0]) == {"left kidney": 1, "Liver": 5, "tumour": 2}
        assert project.class_values() == {1: 2, 2: 5}
        project.undo()
        assert project.class_values() == {1: 1, 2: 2} and listed(cases[0]) == {"tumour": 1, "liver": 2, "unused": 3}


# Scripts


def test_a_script_segments_traces_classifies_and_exports(tmp_path):
    cell, nucleus = ball((90, 90), (35, 45), 28), ball((90, 90), (35, 45), 8)
    truth = 0.5 * cell + nucleus
    truth[79:82] = 1
    tifffile.imwrite(tmp_path / "image.tif", photograph(truth, 0.03).astype("f4"))
    with gs.Project(str(tmp_path / "image.tif")) as project:
        project.add_class("cell")
        assert project.segment([box_around(cell)], name="big", label_class="cell") == 1
        with pytest.raises(gs.InputError, match=r"object 1 \(big\)"):
            project.segment([box_around(nucleus)])
        project.segment([box_around(nucleus)], label_set=project.add_label_set("nuclei"), method="graphcut")
        project.classify([2, project.trace([(80, 5), (80, 85)])], project.add_class("other").name)
        project.export_table(tmp_path / "table.csv")
        project.export_swc(tmp_path / "trees.swc")
    with gs.Project(tmp_path / "image.tif") as project:
        assert dice(labels(project) == 1, cell) > 0.9 < dice(labels(project, 1) == 2, nucleus)
        rows = project.table()
        assert [(row.class_value, row.container) for row in rows] == [(1, None), (2, 1), (2, None)]
        assert rows[1].gap == 0 and rows[2].length == pytest.approx(80, abs=2)
    assert np.allclose(np.loadtxt(tmp_path / "trees.swc")[:, 3], 80, atol=1)


def test_a_script_must_name_the_frame_of_a_movie():
    disc = ball((40, 40), (20, 20), 9)
    with gs.Project.create(None, Image(np.stack([photograph(disc, seed=seed) for seed in (0, 1)]), "TYX")) as project:
        with pytest.raises(gs.InputError, match="which frame"):
            project.segment([box_around(disc)])
        with pytest.raises(gs.InputError, match="no frame"):
            project.segment([box_around(disc)], 2)
        assert project.frames_of(project.segment([box_around(disc)], 1)) == [(1,)]
