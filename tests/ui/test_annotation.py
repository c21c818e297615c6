"""One annotation behind the layers: classes, label sets, editing, redo, and nothing lost."""

import csv

import numpy as np
import pytest
import tifffile
import zarr
from pictures import DISCS, FORKED, LEFT, LEFT_BOX, RIGHT, RIGHT_BOX, ROOT, TIP, dice, photograph
from scenes import ball
from test_projects import open_file, saved, write

import napari_graphseg as gs
from napari_graphseg.io.project import Cut, Mask, places
from napari_graphseg.io.swc import read_swc
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.own_layers import OUTLINE, Use
from napari_graphseg.ui.sync import labels as label_sync

CELL, NUCLEUS = ball((64, 96), (32, 40), 24), ball((64, 96), (32, 40), 7)
NESTED = photograph(CELL) // 2 + 110 * NUCLEUS.astype(np.uint8)


def table(desk, folder):
    desk.do(desk.session.files.export_table, folder / "table.csv", overwrite=True)
    return list(csv.DictReader((folder / "table.csv").read_text("utf-8-sig").splitlines()))


def exported(desk, folder, **options):
    desk.do(desk.session.files.export_labels, folder / "out.tif", overwrite=True, **options)
    return tifffile.imread(folder / "out.tif")


def test_accepting_seals_the_prompts_at_any_speed(desk):
    desk.open(DISCS)
    desk.project.add_class("left")
    desk.do("choose_class", 1, settle=False)
    desk.click((30, 24), settle=False)
    desk.do("accept", settle=False)
    desk.do("choose_class", 0, settle=False)
    desk.click((34, 70), settle=False)
    desk.do("accept", settle=False)
    desk.click((5, 45), label=0)
    assert dice(desk.objects == 1, LEFT) > 0.75 and dice(desk.objects == 2, RIGHT) > 0.75
    assert desk.project.class_values() == {1: 1, 2: 0} and len(desk.controller.marks) == 1
    for name in ("draw a click", "accept object 2", "draw a click", "accept object 1"):
        desk.do("undo")
        assert desk.workspace.news == f"Undid: {name}."
    assert desk.workspace.find(Use.CLICKS).data.tolist() == [[30, 24]] and not desk.objects.any()
    desk.do("redo")
    assert desk.workspace.news == "Redid: accept object 1." and dice(desk.objects, LEFT) > 0.75


def test_a_sealed_prompt_that_finds_nothing_does_not_join_the_next(desk):
    desk.open(DISCS)
    desk.click((5, 5), label=0, settle=False)
    desk.do("accept", settle=False)
    desk.click((34, 70))
    assert [mark.value for mark in desk.controller.marks] == [1] and not desk.objects.any()


@pytest.mark.parametrize("is_large", [False, True])
def test_what_a_script_writes_to_the_layer_is_exported_and_saved(desk, tmp_path, monkeypatch, is_large):
    monkeypatch.setattr(label_sync, "SCANNED_AT_ONCE", 0 if is_large else 2**24)
    for number in (1, 2):
        write(tmp_path / f"{number}.tif", DISCS + number)
    open_file(desk, tmp_path / "1.tif").accept_boxes(LEFT_BOX)
    desk.objects[:4] = 5
    desk.workspace.layer(Use.OBJECTS).refresh()
    assert [row["id"] for row in table(desk, tmp_path)] == ["1", "5"]
    desk.objects[-4:] = 6
    shown = desk.objects.copy()
    for by in (1, -1):
        desk.do(desk.session.cases.step, by)
    assert np.array_equal(desk.objects, shown)


def test_replacing_the_layers_array_is_one_undo_step(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX, RIGHT_BOX)
    before = desk.objects.copy()
    desk.workspace.layer(Use.OBJECTS).data = np.zeros_like(before)
    assert not saved(desk).any()
    desk.do("undo")
    assert np.array_equal(desk.objects, before) and desk.session.objects.measurements.row(2).gap == 0


def test_a_scripts_object_and_the_viewers_are_both_kept(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX)
    desk.box(*RIGHT_BOX)
    with gs.Project(desk.project.path) as script:
        script.add([], Mask.of_voxels([(1, 1)]))
    desk.do("accept")
    assert desk.session.objects.ids == [1, 2, 3] and desk.objects[1, 1] == 2
    assert np.array_equal(saved(desk), desk.objects)


def test_an_swc_file_has_the_projects_trees(tracer, tmp_path):
    tracer.open(FORKED)
    for clicks in ((ROOT, (40, 50)), ((40, 70), TIP)):
        tracer.add("trace clicks", *clicks)
        tracer.do("accept")
    tracer.viewer.layers.remove(tracer.workspace.shown.centrelines)
    for _ in range(3):
        tracer.do("undo")
    tracer.do("save", tmp_path / "a.swc")
    assert len(read_swc(tmp_path / "a.swc").trees) == 1


def test_a_merged_object_reopens_whole(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX, RIGHT_BOX)
    desk.project.merge([1, 2])
    before = desk.objects.copy()
    desk.do("reopen", 1)
    desk.do("accept")
    assert np.array_equal(desk.objects, before)


def test_a_lasso_is_stored_once_and_reopens_to_the_same_mask(desk):
    desk.open(DISCS)
    desk.workspace.layer(Use.BOXES).add([np.array([(15, 9), (15, 39), (45, 39), (45, 9)])], shape_type="ellipse")
    desk.do("accept")
    record = desk.project.record(1)
    desk.do("reopen", 1)
    assert not record.notes and np.array_equal(desk.preview, desk.objects)
    assert desk.controller.status.result.energy == record.steps[0].certificate.energy


def test_objects_carry_over_to_another_level(desk, tmp_path):
    image = desk.open([DISCS.repeat(2, 0).repeat(2, 1), DISCS], multiscale=True)
    desk.do("choose_image", image, 1)
    desk.accept_boxes(((32, 20), (88, 76)))
    coarse = desk.objects.copy()
    desk.do("choose_image", image, 0)
    desk.accept_boxes(((40, 112), (96, 168)))
    assert np.array_equal(exported(desk, tmp_path)[::2, ::2] == 1, coarse == 1)
    assert [row["id"] for row in table(desk, tmp_path)] == ["1", "2"]
    assert sum("objects" in layer.name for layer in desk.viewer.layers) == 1


def test_a_filtered_copy_or_a_mask_does_not_take_the_place_of_the_image(desk):
    image = desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX)
    for other in (DISCS // 2, RIGHT.astype(np.uint8)):
        desk.open(other)
        assert desk.workspace.image is image and desk.session.objects.ids == [1]
        assert "Still on" in desk.workspace.news


@pytest.mark.parametrize("change", ["choose", "ignore", "ignore the first", "remove", "remove the first"])
def test_the_table_has_every_channel_under_its_own_number(desk, tmp_path, change):
    channels = np.stack([DISCS // (n + 1) for n in range(3)])
    open_file(desk, write(tmp_path / "three.tif", channels, "CYX"))
    first, second, third = desk.workspace.images()
    if change == "choose":
        desk.do("choose_image", third)
    elif change.startswith("ignore"):
        desk.do("assign", first if "first" in change else second, Use.IGNORED)
    else:
        desk.viewer.layers.remove(first if "first" in change else second)
    desk.settle()
    desk.accept_boxes(LEFT_BOX)
    (row,) = table(desk, tmp_path)
    assert [float(row[f"mean_{n}"]) for n in (1, 2, 3)] == pytest.approx(channels[:, desk.objects == 1].mean(axis=1))
    assert len(desk.project.record(1).steps[0].scene.channels) == (3 if change == "choose" else 2) and row["gap"] == "0"


def test_files_that_were_set_as_channels_are_kept_and_saved(desk, new_desk, tmp_path):
    files = [write(tmp_path / f"{name}.tif", photograph(LEFT, seed)) for seed, name in enumerate(("t1", "t2", "flair"))]
    for file in files:
        open_file(desk, file)
    first, *others = desk.workspace.images()
    desk.do("choose_image", first)
    for layer in others:
        desk.do("assign", layer, Use.CHANNEL)
    desk.do("assign", others[0], Use.IGNORED)
    desk.accept_boxes(LEFT_BOX)
    desk.do("choose_image", desk.open(FORKED))
    desk.do("choose_image", first)
    assert desk.workspace.source().used == [first, others[1]]
    desk.do(desk.session.files.export_labels, files[2], overwrite=True)
    assert desk.problem and np.array_equal(tifffile.imread(files[2]), others[1].data)
    desk.project.save_as(places.beside(files[0]))
    again = open_file(new_desk(), files[0])
    assert [layer.name for layer in again.workspace.source().used] == ["t1", "flair"]
    with gs.Project(files[0]) as script:
        assert script.table()[0].means == again.session.objects.measurements.row(1).means and script.table()[0].gap == 0


def test_an_autosave_is_offered_though_the_axes_were_set_by_hand(desk, new_desk):
    for movie in (np.stack([DISCS + n for n in range(count)]) for count in (3, 12)):
        desk.viewer.layers.clear()
        desk.open(movie)
        desk.do("choose_roles", (Role.TIME, Role.SPACE, Role.SPACE))
        desk.accept_boxes([(2, *corner) for corner in LEFT_BOX])
        other = new_desk()
        other.open(movie)
        other.do("take_offer")
        assert np.array_equal(other.objects, desk.objects) and other.workspace.source().roles[0] is Role.TIME


def test_objects_and_names_survive_a_change_of_axes(desk):
    desk.open(np.stack([DISCS] * 12))
    desk.accept_boxes([(2, *corner) for corner in LEFT_BOX])
    desk.project.rename(1, "first")
    desk.box((4, 20, 56), (4, 48, 84))
    before = desk.objects.copy()
    desk.do("choose_roles", (Role.TIME, Role.SPACE, Role.SPACE))
    assert np.array_equal(saved(desk), before) and desk.project.names() == {1: "first"}
    assert dice(desk.preview[4], RIGHT) > 0.8 and len(places.autosaves()) == 1


def test_a_second_objects_layer_joins_the_project(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX)
    labels = desk.viewer.add_labels(RIGHT + 2 * NUCLEUS * ~RIGHT, name="mine")
    desk.do("assign", labels, Use.OBJECTS)
    with gs.Project(desk.project.path) as project:
        assert project.label_sets == ("objects", "mine") and len(project.names()) == 3
        assert np.array_equal(project.labels(label_set=1), labels.data) and np.array_equal(labels.data == 2, NUCLEUS)


def test_prompts_come_back_after_closing_the_dock_or_quitting(desk, new_desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.click((30, 33), label=0)
    desk.workspace.layer(Use.STROKES).paint((30, 38), 1)
    desk.settle()
    before = desk.preview.copy()
    desk.close()
    desk.open_dock()
    assert np.array_equal(desk.preview, before) and len(desk.workspace.find(Use.CLICKS).data) == 1
    desk.close()
    other = new_desk()
    other.open(DISCS)
    assert "3 prompts" in other.workspace.offer.words
    other.do("take_offer")
    assert np.array_equal(other.preview, before)


def test_prompts_come_back_with_their_options_and_class(desk):
    desk.open(DISCS)
    desk.do("choose_class", desk.project.add_class("cell", 4).value)
    desk.do("choose", several=True)
    desk.add("object clicks", (30, 24), (34, 70))
    desk.close()
    desk.open_dock()
    desk.do("accept")
    assert desk.project.class_values() == {1: 4, 2: 4}


def test_paint_while_the_dock_is_closed_is_kept(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX)
    layer = desk.workspace.layer(Use.OBJECTS)
    desk.close()
    layer.paint((5, 80), 9)
    desk.open_dock()
    assert desk.workspace.layer(Use.OBJECTS) is layer and list(desk.project.names()) == [1, 9]


def test_the_labels_of_a_huge_layer_are_taken_in(desk):
    shape, chunks = (5000, 512, 512), (16, 128, 128)
    labels = zarr.zeros(shape, chunks=chunks, dtype=np.uint16)
    labels[3, 100:110, 100:110], labels[4000, 300:310, 9:19] = 3, 4
    desk.open(zarr.zeros(shape, chunks=chunks, dtype=np.uint8), contrast_limits=(0, 1))
    news = []
    desk.workspace.noted.connect(lambda: news.append(desk.workspace.news))
    desk.do("assign", desk.viewer.add_labels(labels, visible=False), Use.OBJECTS)
    assert desk.session.objects.ids == [3, 4] and any("Taking in" in words for words in news)


def test_a_read_only_array_is_copied(desk):
    desk.open(DISCS)
    (frozen := RIGHT.astype(np.uint8)).flags.writeable = False
    desk.do("assign", desk.viewer.add_labels(frozen), Use.OBJECTS)
    desk.accept_boxes(LEFT_BOX)
    assert np.unique(desk.objects).tolist() == [0, 1, 2] and frozen.max() == 1


def test_many_clicks_are_reopened_with_one_change_of_their_layer(desk):
    desk.open(DISCS)
    clicks = [gs.Seeds([voxel], int(LEFT[tuple(voxel)])) for voxel in np.argwhere(DISCS)[::3][:2000]]
    result = gs.segment(DISCS, clicks[:700])
    cut = Cut.of(desk.project.case.scene(()), clicks, gs.Settings(), result)
    desk.project.add([cut])
    events = []
    desk.workspace.layer(Use.CLICKS).events.data.connect(events.append)
    desk.do("reopen", 1, settle=False)
    assert len(desk.workspace.find(Use.CLICKS).data) == 2000 and len(events) == 2


def test_a_nucleus_is_nested_in_its_cell_and_both_keep_their_class(desk, tmp_path):
    for number in (1, 2):
        write(tmp_path / f"{number}.tif", NESTED + number)
    open_file(desk, tmp_path / "1.tif")
    cell, nucleus = (desk.project.add_class(name, value).value for name, value in (("cell", 5), ("nucleus", 9)))
    desk.do(desk.session.objects.choose_class, cell)
    desk.box((5, 13), (59, 67))
    desk.click((32, 40))
    desk.click((32, 22))
    desk.do("accept")
    desk.do(desk.session.objects.choose_class, nucleus)
    desk.box((23, 31), (41, 49))
    assert "belong to object 1 (cell)" in desk.session.message.message
    desk.do("nest")
    desk.do("accept")
    assert dice(desk.objects, NUCLEUS) > 0.8
    assert [(row["class"], row["container"]) for row in table(desk, tmp_path)] == [("cell", ""), ("nucleus", "1")]
    labels = exported(desk, tmp_path, by="class")
    assert (labels[32, 40], labels[32, 22], labels[0, 0]) == (9, 5, 0)
    layer = desk.workspace.layer(Use.OBJECTS)
    colour = layer.get_color(2)[:3]
    assert colour / colour.max() == pytest.approx(np.array([0x3A, 0x9B, 0xE6]) / 0xE6, abs=0.02)
    desk.do(desk.session.objects.choose_class, cell)
    assert desk.workspace.label_set == 0
    layer.paint((2, 2), 1)
    desk.settle()
    assert layer.data[2, 2] == 3 and "object 3" in desk.workspace.news
    desk.do(desk.session.cases.step, 1)
    assert [(own.name, own.value) for own in desk.project.classes] == [("cell", 5), ("nucleus", 9)]
    assert len(desk.project.label_sets) == 2 and desk.workspace.label_class == cell


def test_the_selection_is_outlined_classified_and_edited(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX, RIGHT_BOX)
    objects, before = desk.session.objects, desk.objects.copy()
    desk.session.tools.picked.emit(1, False)
    desk.settle()
    rim = desk.preview == OUTLINE
    assert 40 < rim.sum() < 120 and (before[rim] == 1).all()
    desk.do(objects.grow, 2)
    assert (desk.objects == 1).sum() > (before == 1).sum() + 100 and not (desk.preview == OUTLINE)[rim].any()
    desk.do("undo")
    desk.session.tools.picked.emit(2, True)
    desk.do(objects.choose_class, desk.project.add_class("cell").value)
    assert desk.project.class_values() == {1: 1, 2: 1} and not desk.preview.any()
    desk.do(objects.cut, (), np.array([(10.0, 24.0), (30, 26), (50, 24)]))
    assert objects.ids == [1, 2, 3] and np.array_equal(desk.objects != 0, before != 0) and desk.project.class_of(3) == 1
    styles = []
    for _ in range(3):
        desk.do(objects.cycle_masks)
        styles.append((desk.workspace.layer(Use.OBJECTS).contour, desk.workspace.layer(Use.OBJECTS).visible))
    assert styles == [(1, True), (0, False), (0, True)]


def test_a_typed_spacing_and_unit_reach_the_table_and_the_project(desk, new_desk, tmp_path):
    tifffile.imwrite(file := tmp_path / "plain.tif", DISCS)
    open_file(desk, file).accept_boxes(LEFT_BOX)
    desk.do("choose_spacing", (0.5, 0.25), "µm")
    (row,) = table(desk, tmp_path)
    assert (row["unit"], float(row["area"])) == ("µm", pytest.approx(np.count_nonzero(desk.objects) / 8))
    desk.project.save_as(places.beside(file))
    assert table(open_file(new_desk(), file), tmp_path) == [row]


def test_there_is_no_gap_once_the_pixels_have_changed(desk):
    movie = np.stack([DISCS] * 2)
    image = desk.open(movie, axis_labels=tuple("tyx"))
    desk.accept_boxes(*([(time, *corner) for corner in LEFT_BOX] for time in (0, 1)))
    image.data = movie // np.uint8([1, 2])[:, None, None]
    desk.settle()
    assert [desk.session.objects.measurements.row(id).gap for id in (1, 2)] == [0, None]
