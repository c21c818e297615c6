"""Going through cases, and masks beside an image."""

import json

import napari
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from image_files import noise, write_itk, write_ome_zarr
from magicgui.widgets import Dialog
from napari.layers import Labels
from npe2 import PluginManager
from pictures import DISCS, LEFT, LEFT_BOX, RIGHT
from scenes import ball
from test_window import open_window, scrolled  # noqa: F401

import napari_graphseg as gs
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.geometry import coincide
from napari_graphseg.ui.layers.own_layers import Use, is_own
from napari_graphseg.ui.widgets import files

SHAPE = (10, 48, 32)
NEAR, FAR = ball(SHAPE, (5, 12, 16), 4), ball(SHAPE, (5, 35, 16), 4)
SCAN = (noise(*SHAPE) % 20 + 200 * (NEAR | FAR)).astype(np.int16)


@pytest.fixture(autouse=True)
def plugins(desk, monkeypatch):
    PluginManager.instance().discover()
    monkeypatch.setattr(napari, "current_viewer", lambda: desk.viewer)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cases").mkdir()
    return tmp_path / "cases"


def write_flipped(path, values, like, shift=0):
    image = sitk.GetImageFromArray(values)
    image.CopyInformation(like)
    image.SetOrigin(np.add(like.GetOrigin(), shift))
    sitk.WriteImage(sitk.Flip(image, [False, True, False]), path)
    return path


def open_file(desk, path, plugin="napari-graphseg"):
    layers = desk.viewer.open(path, plugin=plugin)
    desk.settle()
    return layers


def theirs(desk):
    return [layer for layer in desk.viewer.layers if not is_own(layer)]


def test_cases_come_with_their_channels_and_masks_and_leave_nothing(desk, folder):
    for name in ("p1", "p2", "p3"):
        like = write_itk(folder / f"{name}_t1.nii.gz", SCAN)
        write_flipped(folder / f"{name}_t2.nii.gz", SCAN + 50 * NEAR.astype(np.int16), like)
    write_flipped(folder / "p2_seg.nii.gz", 7 * NEAR.astype(np.uint8), like)
    cases, masks = desk.session.cases, desk.session.masks
    desk.do(cases.open_folder, folder)
    assert np.array_equal(desk.workspace.source().pixels(())[()], np.stack([SCAN, SCAN + 50 * NEAR], axis=-1))
    desk.do(cases.toggle_done)
    desk.do(cases.step, 1)
    assert [layer.name for layer in theirs(desk)] == ["p2_t1", "p2_t2", "p2_seg"] and "p2_seg" in masks.offer
    assert np.array_equal(desk.viewer.layers["p2_seg"].data, 7 * NEAR)
    desk.do(masks.take_in)
    assert np.array_equal(desk.objects, 7 * NEAR) and not masks.offer
    desk.do(cases.step, 1)
    names = [layer.name for layer in desk.viewer.layers]
    assert names == ["p3_t1", "p3_t2", "p3_t1 objects", "preview", "clicks", "boxes"]
    assert [case.state for case in cases.listing.cases] == ["done", "begun", "not begun"]
    desk.do(cases.step, -1)
    assert np.array_equal(desk.objects, 7 * NEAR) and not masks.offer and not desk.viewer.layers["p2_seg"].visible
    desk.do(cases.export, folder.parent / "set", "nnunet")
    assert "Exported 2 cases" in desk.session.message.message and "p3: It is not begun" in desk.session.message.message
    assert json.loads((folder.parent / "set/dataset.json").read_text())["channel_names"] == {"0": "t1", "1": "t2"}


def test_channels_that_the_annotator_joined_carry_on_and_quick_steps_add_up(desk, folder):
    for number, name in enumerate("abc"):
        for stain in ("nuclei", "walls"):
            tifffile.imwrite(folder / f"{name}_{stain}.tif", DISCS + number + len(stain))
    [first], [second] = (open_file(desk, folder / f"a_{stain}.tif") for stain in ("nuclei", "walls"))
    desk.do("choose_image", first)
    desk.do("assign", second, Use.CHANNEL)
    desk.accept_boxes(LEFT_BOX)
    desk.do(desk.session.cases.step, 1, settle=False)
    desk.do(desk.session.cases.step, 1)
    assert [layer.name for layer in desk.workspace.source().layers] == ["c_nuclei", "c_walls"]
    desk.do(desk.session.cases.choose, desk.session.cases.listing.cases[0])
    assert len(theirs(desk)) == 2 and desk.session.objects.ids == [1]


@pytest.mark.parametrize(
    ("name", "plugin"), [("x.nii", "napari"), ("x.nii.gz", "napari-graphseg"), ("x_seg.nrrd", "napari-graphseg")]
)
def test_a_mask_in_another_voxel_order_lies_on_its_object(desk, folder, name, plugin):
    like = write_itk(folder / "scan.nrrd", SCAN)
    [image] = open_file(desk, folder / "scan.nrrd")
    open_file(desk, write_flipped(folder / name, 3 * NEAR.astype(np.uint8), like), plugin)
    [_, mask] = theirs(desk)
    assert desk.workspace.image is image and isinstance(mask, Labels) and coincide(mask, image)
    assert np.array_equal(mask.data, 3 * NEAR) and mask in desk.session.masks.layers_over(image)
    desk.do(desk.session.masks.take_in)
    assert np.array_equal(desk.objects, 3 * NEAR) and theirs(desk) == [image]
    desk.do("undo")
    assert not desk.objects.any()


def test_a_mask_that_lies_elsewhere_is_refused(desk, folder):
    like = write_itk(folder / "scan.nrrd", SCAN)
    [image] = open_file(desk, folder / "scan.nrrd")
    [mask] = open_file(desk, write_flipped(folder / "x.nii", NEAR.astype(np.uint8), like, shift=900))
    assert "does not overlap" in desk.problem and not mask.visible and desk.workspace.image is image
    desk.do("assign", mask, Use.PRIOR)
    assert desk.workspace.used_as(Use.PRIOR) is None


@pytest.mark.parametrize("use", [Use.PRIOR, Use.CHANNEL])
def test_a_chosen_layer_is_placed_by_its_file(desk, folder, use):
    like = write_itk(folder / "scan.nrrd", SCAN)
    [image] = open_file(desk, folder / "scan.nrrd")
    [other] = open_file(desk, write_flipped(folder / "x.nii", (0.02 + 0.96 * NEAR).astype(np.float32), like))
    desk.do("choose_image", image)
    assert use in desk.workspace.possible_uses(other)
    desk.do("assign", other, use)
    assert desk.workspace.use_of(other) == use and np.array_equal(other.data > 0.5, NEAR) and coincide(other, image)


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".geojson", ".zip"])
def test_names_and_colours_come_back(desk, folder, suffix):
    tifffile.imwrite(folder / "a.tif", DISCS)
    with gs.Project.create(None, gs.read_image(folder / "a.tif")) as project:
        project.add_class("cell", colour="#00ff00")
        project.paint((), (slice(0, 64), slice(0, 96)), 4 * LEFT + 9 * RIGHT)
        project.classify([4, 9], "cell")
        project.rename(9, "right")
        project.export_labels(folder / f"drawn{suffix}")
    open_file(desk, folder / "a.tif")
    open_file(desk, folder / f"drawn{suffix}")
    [_, mask] = theirs(desk)
    assert mask.get_color(9)[:3] == pytest.approx((0, 1, 0))
    desk.do(desk.session.masks.take_in)
    assert np.array_equal(desk.objects, 4 * LEFT + 9 * RIGHT) and desk.project.names()[9] == "right"


def test_an_ome_zarr_opens_with_its_own_labels(desk, folder):
    write_ome_zarr(folder / "a.zarr", noise(2, 4, 16, 16))
    with gs.Project.create(None, gs.read_image(folder / "a.zarr")) as project:
        project.paint((), (slice(1, 3), slice(2, 6), slice(2, 6)), np.full((2, 4, 4), 5))
        project.export_labels(folder / "a.zarr/labels/cells")
    open_file(desk, folder / "a.zarr")
    desk.do(desk.session.masks.take_in)
    assert (desk.objects == 5).sum() == 32


def test_a_mask_that_was_open_before_the_dock_and_was_painted_on(desk, folder):
    desk.close()
    tifffile.imwrite(folder / "a.tif", DISCS)
    tifffile.imwrite(folder / "b.tif", DISCS + 1)
    tifffile.imwrite(folder / "guess.tif", 255 * LEFT.astype(np.uint8))
    for name in ("a.tif", "guess.tif"):
        desk.viewer.open(folder / name, plugin="napari")
    desk.open_dock()
    assert desk.workspace.image.name == "a" and desk.session.masks.offer
    (mask := desk.viewer.layers["guess"]).paint((2, 2), 1)
    desk.do(desk.session.cases.step, 1)
    assert mask in desk.viewer.layers and not mask.visible and "painted on" in desk.workspace.news


def test_the_buttons_and_the_menu_in_a_window(open_window, folder, monkeypatch):  # noqa: F811
    for number, name in enumerate("ab"):
        tifffile.imwrite(folder / f"{name}.tif", DISCS + number)
    tifffile.imwrite(folder / "b_cp_masks.tif", (LEFT + 2 * RIGHT).astype(np.uint16))
    hand = open_window(DISCS)
    chooser, menu = hand.dock.cases, hand.dock.files.view
    monkeypatch.setattr(files, "ask_for_folder", lambda *_: folder)
    hand.pick(menu, "Open a folder")
    hand.push(chooser.next)
    hand.push(hand.dock.messages.take_in)
    hand.push(chooser.done)
    assert np.array_equal(hand.objects, LEFT + 2 * RIGHT) and scrolled(hand.dock)[0] == 0
    chooser.list.native.menu().aboutToShow.emit()
    assert [action.text()[0] for action in chooser.list.native.menu().actions()] == ["1", "○", "✓"]
    monkeypatch.setattr(Dialog, "exec", lambda _: True)
    hand.pick(menu, "Export all")
    assert np.array_equal(tifffile.imread(folder / "cases_cellpose/b_masks.tif"), hand.objects)
    hand.pick(menu, "Names of")
    hand.pick(chooser.list, "○")
    assert hand.workspace.image.name == "a" and chooser.list.text.startswith("1/2")


def test_a_cases_mask_waits_for_the_axes(desk, folder):
    tifffile.imwrite(folder / "a.tif", np.stack([DISCS] * 5))
    tifffile.imwrite(folder / "a_masks.tif", np.stack([LEFT.astype(np.uint8)] * 5))
    desk.do(desk.session.cases.open_folder, folder)
    desk.do("choose_roles", [Role.TIME, Role.SPACE, Role.SPACE])
    desk.do(desk.session.masks.take_in)
    assert (desk.objects == LEFT).all()
