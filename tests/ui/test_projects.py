"""Nothing accepted is lost: autosaves, projects, exports and folders, with no window."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import tifffile
from napari.layers import Layer
from npe2 import PluginManager
from pictures import DISCS, FORK, FORKED, LEFT_BOX, RIGHT_BOX, ROOT, TIP, TWIG
from test_several_objects import TOUCHING

import napari_graphseg as gs
from napari_graphseg.cli import main
from napari_graphseg.io.project import Project, places
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.own_layers import Use
from napari_graphseg.ui.menus import reader


def saved(desk):
    """The labels on the disk, as another process would find them."""
    desk.settle()
    with Project(desk.project.path) as project:
        return np.asarray(project.labels())


def write(path, data, axes="YX"):
    tifffile.imwrite(path, data, imagej=True, resolution=(2, 2), metadata={"axes": axes, "unit": "um"})
    return path


def open_file(desk, path):
    for data in reader.read(str(path)):
        desk.viewer.add_layer(Layer.create(*data))
    desk.settle()
    return desk


def test_accepting_painting_and_every_undo_reach_the_autosave(desk):
    desk.open(np.tile(DISCS, (3, 2)))
    assert not places.autosave_folder().exists()
    desk.accept_boxes(LEFT_BOX, RIGHT_BOX)
    layer = desk.workspace.layer(Use.OBJECTS)
    edits = [lambda: layer.paint((127, 127), 9), lambda: layer.fill((30, 24), 2), lambda: layer.paint((34, 70), 0)]
    for edit in (*edits, *[layer.undo] * 3, *[layer.redo] * 2, desk.workspace.undo):
        before = layer.data.copy()
        edit()
        assert np.array_equal(saved(desk), layer.data) and not np.array_equal(before, layer.data)


def test_erasing_on_one_channel_erases_on_all_of_that_frame(desk):
    desk.open(np.tile(DISCS, (2, 3, 1, 1)), axis_labels=("t", "c", "y", "x"))
    desk.accept_boxes([(1, 0, *corner) for corner in LEFT_BOX])
    desk.workspace.layer(Use.OBJECTS).paint((1, 2, 30, 24), 0)
    assert not saved(desk)[1, 30, 24] and not desk.objects[1, :, 30, 24].any()
    desk.workspace.layer(Use.OBJECTS).undo()
    assert saved(desk)[1, 30, 24] and desk.objects[1, :, 30, 24].all() and not saved(desk)[0].any()


def test_an_autosave_is_offered_with_its_image_and_recovering_loses_nothing(desk, new_desk):
    desk.open(DISCS)
    desk.workspace.choose_spacing((2, 1))
    desk.accept_boxes(LEFT_BOX)
    other = new_desk()
    other.open(DISCS[::-1])
    assert other.workspace.offer is None
    other.open(DISCS)
    keeper = other.workspace
    assert "1 object," in keeper.offer.words and not other.objects.any()
    other.accept_boxes(RIGHT_BOX)
    meanwhile = other.objects.copy()
    keeper.take_offer()
    other.settle()
    assert np.array_equal(other.objects, desk.objects) and other.workspace.source().spacing == (2, 1)
    (earlier,) = set(places.autosaves()) - {other.project.path}
    with Project(earlier) as project:
        assert np.array_equal(project.labels(), meanwhile)
    third = new_desk()
    third.open(DISCS)
    third.workspace.decline_offer()
    assert len(places.autosaves()) == 1 and len(list(places.autosave_folder().rglob("*.graphseg"))) == 2


def test_two_windows_on_one_project_keep_all_objects(desk, new_desk, tmp_path):
    file = write(tmp_path / "discs.tif", DISCS)
    open_file(desk, file).project.save_as(places.beside(file))
    other = open_file(new_desk(), file)
    desk.accept_boxes(LEFT_BOX)
    other.accept_boxes(RIGHT_BOX)
    assert np.unique(saved(desk)).tolist() == [0, 1, 2]
    assert np.array_equal(saved(desk), desk.objects) and np.array_equal(desk.objects, other.objects)
    desk.do("undo")
    assert np.unique(other.objects).tolist() == [0, 2]


@pytest.mark.parametrize("failure", ["full", "gone"])
def test_work_goes_on_in_an_autosave_when_the_disk_fails(desk, new_desk, tmp_path, failure):
    (disk := tmp_path / "disk").mkdir()
    open_file(desk, file := write(tmp_path / "discs.tif", DISCS)).accept_boxes(LEFT_BOX)
    desk.project.save_as(disk / "work.graphseg")
    if failure == "full":
        desk.project._database._file.execute("PRAGMA max_page_count = 1")
    else:
        shutil.rmtree(disk)
    desk.box(*RIGHT_BOX)
    desk.workspace.layer(Use.STROKES).data_setitem(np.nonzero(np.random.default_rng(0).random((64, 96)) < 0.3), 1)
    desk.workspace.find(Use.STROKES).refresh()
    desk.do("accept")
    labels = desk.objects.copy()
    assert "autosave" in desk.project.remark and labels.max() == 2
    desk.close()
    other = open_file(new_desk(), file)
    other.do("take_offer")
    assert np.array_equal(other.objects, labels) and other.project.record(2).steps


def test_work_that_no_disk_takes_is_named_and_outlives_the_dock(desk, tmp_path):
    places.autosave_folder().write_text("not a folder")
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX)
    assert "autosaves" in desk.project.trouble
    desk.close()
    desk.open_dock()
    places.autosave_folder().unlink()
    desk.do(desk.session.files.try_saving_again)
    assert not desk.project.trouble and saved(desk).any() and desk.project.record(1).steps


def test_a_newer_format_and_a_changed_image_are_named_and_left_alone(desk, new_desk, tmp_path):
    file = write(tmp_path / "discs.tif", DISCS)
    open_file(desk, file).accept_boxes(LEFT_BOX)
    desk.project.save_as(path := places.beside(file))
    assert not list(places.autosave_folder().iterdir())
    write(file, DISCS // 2)
    content, other = path.read_bytes(), open_file(new_desk(), file)
    assert "changed" in other.workspace.offer.words
    assert not other.objects.any() and path.read_bytes() == content
    other.workspace.take_offer()
    assert np.array_equal(other.objects, desk.objects)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    content, third = path.read_bytes(), open_file(new_desk(), file)
    assert "format version 99" in third.workspace.news
    third.accept_boxes(RIGHT_BOX)
    assert saved(third).any() and path.read_bytes() == content


def test_a_moved_project_opens_its_image_with_the_chosen_axes_and_its_trees(tracer, new_desk, tmp_path):
    (folder := tmp_path / "here").mkdir()
    tifffile.imwrite(folder / "movie.tif", np.stack([FORKED] * 2), photometric="minisblack")
    open_file(tracer, folder / "movie.tif").workspace.choose_roles((Role.TIME, Role.SPACE, Role.SPACE))
    tracer.settle()
    tracer.add("trace clicks", (1, *ROOT), (1, *TIP))
    tracer.do("accept")
    tracer.do(tracer.session.files.save_project, folder / "work.graphseg")
    labels, (tree,) = tracer.objects.copy(), tracer.controller.trees
    tracer.close()
    other = new_desk()
    other.do(other.session.files.open_project, folder.rename(tmp_path / "there") / "work.graphseg")
    assert np.array_equal(other.objects, labels) and labels[1].any()
    assert np.array_equal(other.session.trace.trees[0].points, tree.points)


def test_replay_gives_the_viewers_masks_bit_for_bit(desk, new_desk, tmp_path):
    picture = np.vstack([DISCS, TOUCHING, FORKED[:, :96]])
    file = write(tmp_path / "two.tif", np.stack([picture, picture // 2 + 9]), "CYX")
    open_file(desk, file).box(*LEFT_BOX)
    desk.click((30, 33), label=0)
    desk.do("accept")
    desk.click((34, 70))
    desk.click((30, 45))
    desk.workspace.find(Use.PREVIEW).paint((5, 80), 1)
    desk.do("accept")
    desk.do("choose", several=True)
    desk.add("object clicks", (96, 36), (96, 58))
    desk.do("accept")
    for id, place in ((1, (24, 20)), (3, (90, 30))):
        desk.do("reopen", id)
        desk.click(place, label=0)
        desk.do("accept")
    desk.add("trace clicks", *np.add([ROOT, FORK, TWIG], (128, 0)))
    desk.do("accept")
    desk.workspace.layer(Use.OBJECTS).paint((30, 18), 0)
    desk.do(desk.session.files.save_project, path := tmp_path / "two.graphseg")
    desk.do(desk.session.files.export_labels, tmp_path / "shown.nii.gz")
    with Project(path) as project:
        assert [len(project.record(id).steps) for id in project.names()] == [1] * 5
    assert main(["replay", str(path), "-o", str(tmp_path / "again.tif")]) == 0
    assert np.array_equal(tifffile.imread(tmp_path / "again.tif"), desk.objects)
    exported = gs.read_image(tmp_path / "shown.nii.gz")
    assert np.array_equal(np.squeeze(exported.data), desk.objects)


def test_stepping_through_a_folder_saves_on_the_way(desk, tmp_path):
    files = [write(tmp_path / name, DISCS + n) for n, name in enumerate(("cell2.tif", "cell10.tif"))]
    (tmp_path / "cell5.tif").write_bytes(b"cut short")
    open_file(desk, files[0])
    desk.box(*LEFT_BOX)
    desk.do(desk.session.cases.step, 1)
    desk.do(desk.session.cases.step, -1)
    desk.do("accept")
    first = desk.objects.copy()
    desk.do(desk.session.files.export_labels, tmp_path / "cell2_labels.tif")
    desk.do(desk.session.cases.step, 1)
    assert "cell5.tif" in desk.workspace.news and places.beside(files[0]).exists()
    assert desk.workspace.image.name == "cell10" and not desk.objects.any()
    assert [layer.name for layer in desk.viewer.layers] == ["cell10", "cell10 objects", "preview", "clicks", "boxes"]
    desk.accept_boxes(RIGHT_BOX)
    desk.do(desk.session.cases.step, 1)
    assert "last case" in desk.workspace.news and places.beside(files[1]).exists()
    desk.do(desk.session.cases.step, -1)
    assert np.array_equal(desk.objects, first) and desk.session.objects.ids == [1]


def test_naparis_own_reader_still_gives_the_spacing(desk, tmp_path):
    PluginManager.instance().discover()
    desk.viewer.open(write(tmp_path / "discs.tif", DISCS), plugin="napari")
    desk.settle()
    assert desk.workspace.source().spacing == (0.5, 0.5)
