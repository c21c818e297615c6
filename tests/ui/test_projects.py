"""Nothing accepted is lost: autosaves, projects, exports and folders, with no window."""

import sqlite3
from contextlib import closing

import numpy as np
import tifffile
from napari.layers import Layer
from npe2 import PluginManager
from pictures import DISCS, FORK, FORKED, LEFT_BOX, RIGHT_BOX, ROOT, TIP, TWIG
from test_several import TOUCHING

import napari_graphseg as gs
from napari_graphseg.cli import main
from napari_graphseg.io.project import Project
from napari_graphseg.ui.keeping import autosaves
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.own_layers import Use
from napari_graphseg.ui.menus import reader
from napari_graphseg.ui.trace.controller import TraceController


def saved(desk):
    """The labels on the disk, as another process would find them."""
    desk.settle()
    with Project(desk.controller.keeper.path) as project:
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
    assert not autosaves.folder().exists()
    desk.accept_boxes(LEFT_BOX, RIGHT_BOX)
    layer = desk.workspace.objects.layer
    edits = [lambda: layer.paint((127, 127), 9), lambda: layer.fill((30, 24), 2), lambda: layer.paint((34, 70), 0)]
    for edit in (*edits, *[layer.undo] * 4, *[layer.redo] * 2, desk.controller.undo):
        before = layer.data.copy()
        edit()
        assert np.array_equal(saved(desk), layer.data) and not np.array_equal(before, layer.data)


def test_erasing_on_one_channel_erases_on_all_of_that_frame(desk):
    desk.open(np.tile(DISCS, (2, 3, 1, 1)), axis_labels=("t", "c", "y", "x"))
    desk.accept_boxes([(1, 0, *corner) for corner in LEFT_BOX])
    desk.workspace.objects.layer.paint((1, 2, 30, 24), 0)
    assert not saved(desk)[1, 30, 24] and not desk.objects[1, :, 30, 24].any()
    desk.workspace.objects.layer.undo()
    assert saved(desk)[1, 30, 24] and desk.objects[1, :, 30, 24].all() and not saved(desk)[0].any()


def test_an_autosave_is_offered_with_its_image_and_recovering_loses_nothing(desk, new_desk):
    desk.open(DISCS)
    desk.workspace.choose_spacing((2, 1))
    desk.accept_boxes(LEFT_BOX)
    other = new_desk()
    other.open(DISCS[::-1])
    assert other.controller.keeper.offer is None
    other.open(DISCS)
    keeper = other.controller.keeper
    assert "1 object," in keeper.offer.words and not other.objects.any()
    other.accept_boxes(RIGHT_BOX)
    meanwhile = other.objects.copy()
    keeper.take_offer()
    other.settle()
    assert np.array_equal(other.objects, desk.objects) and other.workspace.source().spacing == (2, 1)
    with Project(keeper.offer.path) as project:
        assert np.array_equal(project.labels(), meanwhile)
    keeper.decline_offer()
    assert len(list(autosaves.folder().rglob("*.graphseg"))) == 2


def test_two_windows_on_one_project_keep_each_its_objects(desk, new_desk, tmp_path):
    file = write(tmp_path / "discs.tif", DISCS)
    open_file(desk, file).controller.keeper.save_as(autosaves.beside(file))
    other = open_file(new_desk(), file)
    desk.accept_boxes(LEFT_BOX)
    other.accept_boxes(RIGHT_BOX)
    assert np.array_equal(saved(desk), desk.objects) and np.array_equal(saved(other), other.objects)
    assert "Another window" in other.controller.keeper.ledger.remark


def test_a_full_disk_is_named_and_what_waited_is_written_later(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX)
    ledger = desk.controller.keeper.ledger
    ledger.project._database.run("PRAGMA max_page_count = 1")
    desk.box(*RIGHT_BOX)
    desk.workspace.layer(Use.STROKES).data_setitem(np.nonzero(np.random.default_rng(0).random((64, 96)) < 0.3), 1)
    desk.workspace.find(Use.STROKES).refresh()
    desk.do("accept")
    assert "is full" in ledger.trouble and desk.objects.max() == 2 and saved(desk).max() == 1
    ledger.project._database.run("PRAGMA max_page_count = 100000")
    ledger.write()
    assert not ledger.trouble and np.array_equal(saved(desk), desk.objects) and ledger.record(2).steps


def test_a_newer_format_and_a_changed_image_are_named_and_left_alone(desk, new_desk, tmp_path):
    file = write(tmp_path / "discs.tif", DISCS)
    open_file(desk, file).accept_boxes(LEFT_BOX)
    desk.controller.keeper.save_as(path := autosaves.beside(file))
    assert not list(autosaves.folder().iterdir())
    write(file, DISCS // 2)
    content, other = path.read_bytes(), open_file(new_desk(), file)
    assert "changed" in other.controller.keeper.offer.words
    assert not other.objects.any() and path.read_bytes() == content
    other.controller.keeper.take_offer()
    assert np.array_equal(other.objects, desk.objects)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    content, third = path.read_bytes(), open_file(new_desk(), file)
    assert "format version 99" in third.controller.keeper.news
    third.accept_boxes(RIGHT_BOX)
    assert saved(third).any() and path.read_bytes() == content


def test_a_moved_project_opens_its_image_with_the_chosen_axes_and_its_trees(tracer, new_desk, tmp_path):
    (folder := tmp_path / "here").mkdir()
    tifffile.imwrite(folder / "movie.tif", np.stack([FORKED] * 2), photometric="minisblack")
    open_file(tracer, folder / "movie.tif").workspace.choose_roles((Role.TIME, Role.SPACE, Role.SPACE))
    tracer.settle()
    tracer.add(Use.TRACE_CLICKS, (1, *ROOT), (1, *TIP))
    tracer.do("accept")
    tracer.listing().do("save_project", folder / "work.graphseg")
    labels, (tree,) = tracer.objects.copy(), tracer.controller.trees
    tracer.close()
    other = new_desk(TraceController)
    other.listing().do("open_project", folder.rename(tmp_path / "there") / "work.graphseg")
    assert np.array_equal(other.objects, labels) and labels[1].any()
    assert np.array_equal(other.controller.trees[0].points, tree.points)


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
    desk.add(Use.OBJECT_CLICKS, (96, 36), (96, 58))
    desk.do("accept")
    for id, place in ((1, (24, 20)), (3, (90, 30))):
        desk.do("reopen", id)
        desk.click(place, label=0)
        desk.do("accept")
    tracer = new_desk(TraceController, beside=desk)
    tracer.add(Use.TRACE_CLICKS, *np.add([ROOT, FORK, TWIG], (128, 0)))
    tracer.do("accept")
    desk.workspace.objects.layer.paint((30, 18), 0)
    listing = desk.listing()
    listing.do("save_project", path := tmp_path / "two.graphseg")
    listing.do("export_labels", tmp_path / "shown.nii.gz")
    with Project(path) as project:
        assert [len(project.record(id).steps) for id in project.names()] == [1, 1, 1, 1, 2]
    assert main(["replay", str(path), "-o", str(tmp_path / "again.tif")]) == 0
    assert np.array_equal(tifffile.imread(tmp_path / "again.tif"), desk.objects)
    exported = gs.read_image(tmp_path / "shown.nii.gz")
    assert np.array_equal(np.squeeze(exported.data), desk.objects)


def test_stepping_through_a_folder_saves_on_the_way(desk, tmp_path):
    files = [write(tmp_path / name, DISCS + n) for n, name in enumerate(("cell2.tif", "cell10.tif"))]
    (tmp_path / "cell5.tif").write_bytes(b"cut short")
    listing = open_file(desk, files[0]).listing()
    desk.box(*LEFT_BOX)
    listing.do("step", 1)
    assert "under way" in listing.problem
    desk.do("accept")
    first = desk.objects.copy()
    listing.do("export_labels", tmp_path / "cell2_labels.tif")
    listing.do("step", 1)
    assert "cell5.tif" in desk.controller.keeper.news and autosaves.beside(files[0]).exists()
    assert desk.workspace.image.name == "cell10" and not desk.objects.any()
    assert [layer.name for layer in desk.viewer.layers] == ["cell10", "cell10 objects", "preview", "boxes"]
    desk.accept_boxes(RIGHT_BOX)
    listing.do("step", 1)
    assert "last image" in listing.controller.status.message and autosaves.beside(files[1]).exists()
    listing.do("step", -1)
    assert np.array_equal(desk.objects, first) and listing.controller.catalogue.ids == [1]


def test_naparis_own_reader_still_gives_the_spacing(desk, tmp_path):
    PluginManager.instance().discover()
    desk.viewer.open(write(tmp_path / "discs.tif", DISCS), plugin="napari")
    desk.settle()
    assert desk.workspace.source().spacing == (0.5, 0.5)
