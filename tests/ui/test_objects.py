"""The table of objects, and changing them, with no window."""

import csv

import numpy as np
import pytest
from pictures import BALL, DISCS, FORKED, LEFT_BOX, RIGHT_BOX, ROOT, TIP, VOLUME, dice
from test_several_objects import FIRST, SECOND, TOUCHING

from napari_graphseg import InputError, read_image
from napari_graphseg.ui.layers.own_layers import Use


def test_the_table_measures_finds_and_exports(desk, tmp_path):
    desk.open(VOLUME, scale=(2, 0.5, 0.5), translate=(10, 0, 0), units="um")
    desk.accept_boxes(((15, 11, 19), (15, 33, 41)))
    desk.do(desk.session.objects.rename, 1, "=SEPT2")
    row, mask = desk.session.objects.measurements.row(1), desk.objects == 1
    assert (row.name, row.method, row.gap, row.unit) == ("=SEPT2", "auto", 0, "µm")
    assert [row.size, row.means[0]] == pytest.approx([0.5 * mask.sum(), VOLUME[mask].mean()])
    desk.viewer.dims.set_point(0, 10)
    desk.do(desk.session.objects.go_to, 1)
    assert abs(desk.viewer.dims.point[0] - row.centroid["Z"]) <= 1

    desk.workspace.layer(Use.OBJECTS).paint((2, 3, 4), 1)
    desk.do(desk.session.files.export_table, tmp_path / "table.csv")
    (saved,) = csv.DictReader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines())
    assert (saved["name"], saved["gap"], int(saved["voxels"])) == ("'=SEPT2", "", np.count_nonzero(desk.objects))


def test_a_level_of_a_colour_movie_is_measured_and_exported_where_it_lies(desk, tmp_path):
    movie = np.stack([DISCS[::-1], DISCS])[..., None] // np.uint8([1, 2, 4])
    levels = [movie.repeat(2, 1).repeat(2, 2), movie]
    image = desk.open(levels, multiscale=True, rgb=True, scale=(1, 3, 3), axis_labels=("t", "y", "x"))
    desk.workspace.choose_image(image, level=1)
    desk.settle()
    desk.accept_boxes(((1, 32, 20), (1, 88, 76)))
    row, mask = desk.session.objects.measurements.row(1), desk.objects == 1
    assert (row.time, row.size) == (1, pytest.approx(36 * mask.sum()))
    assert row.means == pytest.approx(movie[mask].mean(axis=0))
    centre = desk.workspace.layer(Use.OBJECTS).data_to_world(np.argwhere(mask).mean(axis=0))
    assert list(row.centroid.values()) == pytest.approx(centre[1:])
    desk.do(desk.session.files.export_labels, tmp_path / "labels.ome.tif")
    saved = read_image(tmp_path / "labels.ome.tif")
    assert np.array_equal(saved.data, desk.objects) and saved.voxel_size == pytest.approx((6, 6))
    desk.do("reopen", 1)
    assert np.array_equal(desk.preview, mask)


def test_reopening_keeps_the_id_the_name_the_settings_and_hand_corrections(desk):
    desk.open(DISCS)
    desk.do("configure", smoothness=2.0)
    desk.box(*LEFT_BOX)
    desk.click((30, 33), label=0)
    desk.do("accept")
    desk.do("configure", smoothness=1.0)
    desk.do("reopen", 1)
    assert desk.controller.settings.smoothness == 2 and np.array_equal(desk.preview, desk.objects)
    assert [mark.kind for mark in desk.controller.marks] == ["rectangle", "click"]
    desk.workspace.find(Use.PREVIEW).paint((10, 10), 1)
    desk.do("accept")
    desk.accept_boxes(RIGHT_BOX)
    desk.do(desk.session.objects.rename, 1, "left")
    desk.workspace.layer(Use.OBJECTS).data_setitem((np.array([30, 31]), np.array([20, 20])), 0)
    before = desk.objects.copy()

    desk.do("reopen", 1)
    assert [mark.kind for mark in desk.controller.marks] == ["rectangle", "click"]
    assert np.array_equal(desk.preview, before == 1) and np.array_equal(desk.objects, before)
    with pytest.raises(InputError, match="under way"):
        desk.controller.reopen(2)
    desk.edit("delete", 1)
    assert "reopened" in desk.problem
    desk.click((40, 24), label=0)
    desk.do("accept")
    assert [desk.objects[at] for at in ((40, 24), (30, 20), (10, 10), (24, 24), (34, 70))] == [0, 0, 1, 1, 2]
    assert desk.session.objects.measurements.row(1).name == "left"
    for _ in range(3):
        desk.do("undo")
    assert np.array_equal(desk.objects, before) and not desk.controller.marks


def test_later_neighbours_do_not_change_what_is_reopened(desk):
    desk.open(TOUCHING)
    desk.accept_boxes(((18, 22), (46, 52)), ((18, 42), (46, 72)))
    before, energy = desk.objects.copy(), desk.project.record(1).steps[0].certificate.energy
    desk.viewer.cursor.position = (32, 36)
    desk.do("reopen", desk.session.objects.under_cursor())
    assert np.array_equal(desk.preview, before == 1) and desk.controller.status.result.energy == energy
    desk.click((19, 47))
    assert desk.preview[19, 47] and not desk.preview[before == 2].any()


def test_a_cleared_reopening_leaves_the_object_and_the_next_is_new(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX)
    before = desk.objects.copy()
    desk.do("reopen", 1)
    desk.do("clear")
    desk.accept_boxes(RIGHT_BOX)
    assert np.array_equal(desk.objects == 1, before == 1) and desk.objects.max() == 2


def test_an_object_that_was_only_painted_reopens_as_it_is(desk):
    desk.open(VOLUME)
    layer = desk.workspace.layer(Use.OBJECTS)
    speckles = np.random.default_rng(0).random(BALL.shape) < 0.02
    layer.data_setitem(np.nonzero(np.roll(BALL, 3, axis=2) ^ (speckles & BALL)), 7)
    desk.do("reopen", 7)
    assert np.array_equal(desk.preview, layer.data == 7)


def test_merge_split_and_delete_are_undone_one_by_one(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX, RIGHT_BOX)
    desk.do(desk.session.objects.rename, 2, "right")
    catalogue, states = desk.session.objects, []
    for action, argument, ids in (("merge", [1, 2], [1]), ("split", [1], [1, 3]), ("delete", [1], [3])):
        states.append((desk.objects.copy(), list(catalogue.ids)))
        desk.edit(action, *argument)
        assert catalogue.ids == ids == np.unique(desk.objects)[1:].tolist()
    desk.edit("split", 3)
    assert "no neck" in desk.problem
    for labels, ids in reversed(states):
        desk.do("undo")
        assert np.array_equal(desk.objects, labels) and catalogue.ids == ids
    assert [catalogue.measurements.row(id).name for id in (1, 2)] == ["", "right"]


def test_touching_objects_are_split_at_their_neck_or_by_clicks(desk):
    desk.open(TOUCHING)
    desk.workspace.layer(Use.OBJECTS).data_setitem(np.nonzero(FIRST | SECOND), 1)
    for by_clicks in (False, True):
        if by_clicks:
            desk.do("undo")
            desk.do("reopen", 1)
            desk.do("choose", several=True)
            desk.add("object clicks", (32, 36), (32, 58))
            desk.do("accept")
        else:
            desk.edit("split", 1)
        assert desk.session.objects.ids == [1, 2]
        assert all(dice(desk.objects == desk.objects[32, x], part) > 0.8 for x, part in ((36, FIRST), (58, SECOND)))


def test_a_traced_object_has_a_length_and_takes_its_centreline_with_it(tracer):
    tracer.open(FORKED, scale=(2, 2))
    tracer.add("trace clicks", ROOT, TIP)
    tracer.do("accept")
    row = tracer.session.objects.measurements.row(1)
    assert row.method == "trace" and row.length == pytest.approx(204, rel=0.05)
    tracer.edit("delete", 1)
    assert not tracer.controller.trees
    tracer.do("undo")
    assert len(tracer.controller.trees) == 1 and tracer.objects.any()
