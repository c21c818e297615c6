"""Commands that are made beside the window and in parts. Here every command counts as long."""

import numpy as np
import pytest
import tifffile
from pictures import DISCS, LEFT, LEFT_BOX, RIGHT, RIGHT_BOX, dice

from napari_graphseg.io.project import Project
from napari_graphseg.io.project.storage import change
from napari_graphseg.ui.controllers import object_list, objects, segment
from napari_graphseg.ui.layers.own_layers import Use
from napari_graphseg.ui.sync import labels

WIDE = np.tile(DISCS, (1, 4))  # Three blocks.


@pytest.fixture(autouse=True)
def all_is_long(monkeypatch):
    for module, name, value in (
        (segment, "MOST_VOXELS_AT_ONCE", 0),
        (objects, "MOST_OBJECTS_AT_ONCE", 0),
        (object_list, "RANKED_AT_ONCE", 2),
        (change, "BLOCKS_AT_ONCE", 1),
        (change, "ROWS_AT_ONCE", 1),
        (labels, "COMPARED_AT_ONCE", 128 * 128),
        (labels, "SHADED_AT_ONCE", 128 * 128),
    ):
        monkeypatch.setattr(module, name, value)


def stripes(desk):
    """Twelve objects in a row, each touching the next."""
    desk.open(WIDE)
    ids = np.tile(np.arange(384) // 32 + 1, (64, 1))
    desk.project.paint((), np.s_[0:64, 0:384], ids)
    desk.settle()
    return ids


def test_gestures_and_keys_wait_for_a_large_accept(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.do("accept", settle=False)
    assert not desk.objects.any() and "accept" in desk.workspace.long_actions.notice
    desk.box(*RIGHT_BOX, settle=False)
    desk.do("accept")
    assert dice(desk.objects == 1, LEFT) > 0.8 and dice(desk.objects == 2, RIGHT) > 0.8
    assert not desk.controller.marks and not desk.workspace.long_actions.notice
    desk.do("undo")
    assert desk.objects.max() == 1 and dice(desk.preview, RIGHT) > 0.8 and desk.workspace.news.startswith("Undid")


@pytest.mark.parametrize("leave", ["close", "remove the image", "another image"])
def test_leaving_finishes_a_large_accept(desk, tmp_path, leave):
    image = desk.open(DISCS)
    desk.do(desk.session.files.save_project, path := tmp_path / "discs.graphseg")
    desk.box(*LEFT_BOX)
    desk.do("accept", settle=False)
    if leave == "remove the image":
        desk.viewer.layers.remove(image)
    elif leave == "another image":
        desk.workspace.choose_image(desk.viewer.add_image(WIDE))
    desk.close()
    desk.settle()
    with Project(path) as project:
        assert dice(project.labels(), LEFT) > 0.8 and not project.marks("segment")


def test_a_command_is_made_again_if_the_project_has_changed_under_it(desk):
    desk.open(DISCS)
    desk.box(*LEFT_BOX)
    desk.do("accept", settle=False)
    desk.project.paint_voxels((), [(1, 1)], [1])
    desk.settle()
    assert desk.objects[1, 1] == 1 and dice(desk.objects == 2, LEFT) > 0.8


def test_a_refusal_lets_the_next_action_go_on(desk):
    desk.open(DISCS)
    desk.accept_boxes(LEFT_BOX)
    desk.do("select", [1])
    desk.do(desk.session.objects.grow, -100, settle=False)
    desk.do("select", ())
    assert desk.problem and not desk.workspace.selection and dice(desk.objects, LEFT) > 0.8


def test_the_list_and_the_colours_follow_undo_in_parts(desk):
    ids, listing = stripes(desk), desk.session.objects
    layer = desk.workspace.layer(Use.OBJECTS)
    desk.do("select", listing.ids)
    desk.do(listing.choose_class, desk.project.add_class("cell").value)
    colours = np.array([layer.get_color(id) for id in range(1, 13)])
    assert (np.abs(np.diff(colours, axis=0)).max(axis=1) > 0.25).all() and len(np.unique(colours, axis=0)) == 2
    desk.edit("delete", *range(1, 13))
    assert not listing.ids and not desk.objects.any()
    desk.do("undo")
    assert listing.ids == list(range(1, 13)) and np.array_equal(desk.objects, ids)
    assert np.array_equal([layer.get_color(id) for id in range(1, 13)], colours)
    desk.do(listing.review_next)
    assert desk.workspace.selection == (1,) and "11 more" in desk.workspace.news


def test_an_export_has_what_was_written_unseen_and_nothing_done_later(desk, tmp_path):
    ids = stripes(desk)
    desk.objects[5, 300] = ids[5, 300] = 0
    desk.do(desk.session.files.export_labels, path := tmp_path / "labels.tif", settle=False)
    assert desk.workspace.long_actions.is_busy
    desk.do(desk.project.delete, 1)
    assert np.array_equal(tifffile.imread(path), ids) and 1 not in desk.project


def test_progress_alone_does_not_make_the_dock_show_itself_again(desk):
    desk.open(DISCS)
    heard = []

    def work(monitor):
        for step in range(50):
            monitor.report("Counting", step / 50)

    desk.session.said.connect(lambda: heard.append(desk.session.message.message))
    desk.do(desk.session.files.export, "nothing", work, lambda _: "Done.")
    assert heard == ["Saving nothing…", "Done."]
