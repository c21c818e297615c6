"""The planes, their orientation and the display window, without a window."""

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from napari.utils.colormaps.standardize_color import transform_color
from pictures import MARKERS, write_patient

from napari_graphseg.io.image import Image
from napari_graphseg.io.project.interactive import prompt_kinds as kinds
from napari_graphseg.ui.layers import contrast
from napari_graphseg.ui.layers.axes import Role
from napari_graphseg.ui.layers.own_layers import Use
from napari_graphseg.ui.layers.placing import axis_without_step, image_of
from napari_graphseg.ui.layers.slices import paint, slice_of
from napari_graphseg.ui.status import short_number

RADIOLOGICAL = {"Axial": "APRL", "Coronal": "SIRL", "Sagittal": "SIAP"}  # Top, bottom, left and right.
SIZE = (90, 120)


def viewport(desk, plane):
    return desk.session.planes.viewport(plane, SIZE, desk.session.planes.place)


def values_in(desk, plane, layer=None):
    image = desk.workspace.image
    covered, values = slice_of(layer or image, image, viewport(desk, plane)).read()
    whole = np.zeros(SIZE)
    whole[covered] = values
    return whole


def side_of(down, right):
    """0 to 3: top, bottom, left or right."""
    return int(down > 0) if abs(down) > abs(right) else 2 + int(right > 0)


def on_canvas(desk, letter):
    """The side of napari's canvas on which a marker lies, from the layer's transform and the camera."""
    image, viewer = desk.workspace.image, desk.viewer
    place = np.argwhere(np.asarray(image.data) == MARKERS[letter]).mean(axis=0)
    offset = (image.data_to_world(place) - image.extent.world.mean(axis=0))[list(viewer.dims.displayed)]
    down, right = viewer.scene.camera.orientation2d
    return side_of(*offset * [1 if down == "down" else -1, 1 if right == "right" else -1])


def letters(desk):
    return desk.session.planes.letters


@pytest.mark.parametrize(
    ("stored", "turn"),
    [("LPS", 0), ("RAS", 0), ("PLI", 0), ("PIL", 0), ("RSA", 0), ("IRP", 0), ("LAS", 20), ("ASR", 20)],
)
def test_a_patient_is_upright_in_every_plane_however_stored(desk, tmp_path, stored, turn):
    desk.open_file(write_patient(tmp_path / "a.nrrd", stored, turn))
    planes, image, rolled = desk.session.planes, desk.workspace.image, []
    image.interpolation2d = "nearest"
    for plane in planes.planes:
        assert plane.letters == RADIOLOGICAL[plane.name]
        values = values_in(desk, plane)
        middles = [np.argwhere(values == MARKERS[letter]).mean(axis=0) for letter in plane.letters]
        assert [side_of(*middle - np.divide(SIZE, 2)) for middle in middles] == [0, 1, 2, 3]
        tall, wide = middles[1][0] - middles[0][0], middles[3][1] - middles[2][1]
        assert tall == pytest.approx(wide, rel=0.1)  # The markers are equally far apart in millimetres.
    for _ in range(4):
        rolled.append(planes.main.name)
        assert letters(desk) == RADIOLOGICAL[planes.main.name]
        assert [on_canvas(desk, letter) for letter in letters(desk)] == [0, 1, 2, 3]
        assert desk.viewer.dims.order == (planes.main.normal, *planes.main.axes)
        desk.viewer.dims.transpose()
        assert [on_canvas(desk, letter) for letter in letters(desk)] == [0, 1, 2, 3]
        desk.viewer.dims.roll()
    assert rolled == ["Axial", "Sagittal", "Coronal", "Axial"]
    file = sitk.ReadImage(tmp_path / "a.nrrd")
    for saved in (image_of(image), desk.project.image):
        assert np.allclose(saved.direction[::-1, ::-1].ravel(), file.GetDirection(), atol=1e-5)
        assert np.allclose([saved.origin[letter] for letter in "XYZ"], file.GetOrigin(), atol=1e-4)


def test_thick_slices_open_as_acquired_and_other_images_as_ever(desk, tmp_path):
    desk.open_file(write_patient(tmp_path / "a.nrrd", "PIL", steps=(5, 1, 1)))
    assert letters(desk) == "SIAP"
    desk.viewer.scene.camera.orientation2d = ("down", "left")
    assert [on_canvas(desk, letter) for letter in letters(desk)] == [0, 1, 2, 3]
    desk.open(np.zeros((12, 20, 20)))
    assert letters(desk) == "" and desk.viewer.scene.camera.orientation == ("towards", "down", "right")
    assert [plane.name for plane in desk.session.planes.sides] == ["XZ", "YZ"]


class Counted:
    """A lazy array that counts the voxels that are read."""

    def __init__(self, data):
        self.data, self.shape, self.dtype, self.ndim, self.size, self.read = (
            data,
            data.shape,
            data.dtype,
            data.ndim,
            data.size,
            0,
        )

    def __getitem__(self, key):
        self.read += self.data[key].size
        return self.data[key]


def test_a_side_view_reads_one_plane_of_the_level_that_suits_it(desk):
    fine = np.broadcast_to(np.arange(2, dtype=np.uint8)[:, None, None, None] + 1, (2, 64, 480, 480))
    levels = [Counted(fine), Counted(fine[:, ::4, ::4, ::4] + 10)]
    desk.open(levels, multiscale=True, axis_labels=tuple("tzyx"), contrast_limits=(0, 20))
    desk.viewer.dims.set_point(0, 1)
    plane, before = desk.session.planes.sides[0], [level.read for level in levels]
    assert set(np.unique(values_in(desk, plane))) == {0, 12}
    assert [level.read for level in levels] == [before[0], before[1] + 16 * 120]
    desk.viewer.scene.camera.zoom *= 8
    assert values_in(desk, plane)[45, 60] == 2
    assert 0 < levels[0].read - before[0] < 64 * 80


def test_a_picture_has_the_colours_of_the_layers(desk):
    ones = np.ones((12, 16, 16))
    layers = desk.viewer.add_image(
        np.stack([ones, ones / 2]), channel_axis=0, colormap=["red", "blue"], contrast_limits=[(0, 1)] * 2
    )
    ids = np.zeros(ones.shape, np.uint8)
    ids[2:10, :, 2:6], ids[2:10, :, 10:14] = 3, 4
    labels = desk.viewer.add_labels(ids, opacity=1)
    desk.settle()
    view = viewport(desk, desk.session.planes.sides[0])
    picture = paint(SIZE, [(x, *slice_of(x, layers[0], view).read()) for x in (*layers, labels)], {labels: [4]})
    background, third, fourth = (picture[tuple(view.pixels([6, 7, x]).astype(int))] for x in (8, 4, 12))
    assert np.allclose(background, (255, 0, 128), atol=1)
    assert np.allclose(
        [third, fourth], transform_color([labels.get_color(3), labels.get_color(4)])[:, :3] * 255, atol=1
    )
    rim = np.argwhere((picture == 255).all(axis=-1))
    assert np.allclose(view.places(np.array([rim.min(axis=0), rim.max(axis=0)]))[:, 2], (9.5, 13.5), atol=0.3)


def test_the_crosshair_follows_prompts_and_objects_without_slicing_again(desk):
    z, y, x = np.ogrid[:20, :40, :40]
    desk.open(
        ((z - 9) ** 2 + (y - 10) ** 2 + (x - 28) ** 2 < 30) + np.random.default_rng(0).normal(0, 0.05, (20, 40, 40))
    )
    planes, sliders = desk.session.planes, desk.viewer.dims.point
    desk.box((9, 2, 20), (9, 18, 36))
    assert planes.place.tolist() == [9, 10, 28] and desk.viewer.dims.point == sliders
    desk.do("accept")
    for _ in range(2):
        planes.move(np.array([9.0, 30, 5]))
        desk.do(desk.session.objects.go_to, 1)
        assert np.allclose(planes.place, [9, 10, 28], atol=1)
    planes.move(np.array([3.0, 30, 5]))
    planes.step(planes.sides[0], 100)
    assert planes.place.tolist() == [3, 39, 5] and desk.viewer.dims.point[0] == 3
    desk.viewer.dims.roll()
    assert desk.viewer.dims.point == (3, 39, 5) and planes.main.name == "YZ"


@pytest.mark.parametrize(
    ("tool", "kind"), [(kinds.BOX, "rectangle"), (kinds.LASSO, "polygon"), (kinds.OBJECT_BRUSH, "stroke")]
)
def test_a_drag_in_a_side_plane_is_an_ordinary_mark(desk, tool, kind):
    desk.open(np.random.default_rng(0).random((20, 30, 30)))
    desk.session.tools.choose(tool)
    desk.session.tools.drag_through(np.array([[-3.0, 12, 5], [4, 12, 20], [15, 12, 22]]), (0, 2))
    [mark] = desk.project.marks("segment")
    assert mark.kind == kind and set(mark.points[:, 1]) == {12} and desk.viewer.dims.nsteps == (20, 30, 30)
    desk.do("undo")
    assert not desk.project.marks("segment") and not desk.workspace.layer(Use.BOXES).data


def test_only_hounsfield_values_are_taken_for_ct():
    rng, body = np.random.default_rng(0), np.pad(np.ones((8, 20, 20)), ((0, 0), (6, 6), (6, 6)))
    scan = np.where(body, 40, -1000) + rng.normal(0, 15, body.shape)
    padded = np.pad(scan, ((0, 0), (4, 4), (4, 4)), constant_values=-3024)
    assert contrast.is_ct(None, scan) and contrast.is_ct(None, padded.astype(np.int16))
    others = scan + 1100, scan / 500, rng.normal(0, 500, body.shape), np.full(body.shape, np.nan)
    assert not any(contrast.is_ct(None, other) for other in others)
    assert not contrast.is_ct(Image(scan, "ZYX", modality="MR"), scan)
    stated = Image(scan, "ZYX", window=(-50, 90), is_inverted=True)
    assert contrast.display_for(stated, scan) == {"contrast_limits": (-50, 90), "colormap": "gray_r"}


def test_a_window_goes_on_to_the_next_ct_and_stays_with_its_project(desk, tmp_path):
    def turn_to(name):
        desk.viewer.layers.clear()
        desk.settle()
        desk.open_file(tmp_path / name)
        return desk.workspace.image.contrast_limits

    for name in "ab":
        write_patient(tmp_path / f"{name}.nii.gz")
    tifffile.imwrite(tmp_path / "cells.tif", np.arange(400, dtype=np.uint16).reshape(20, 20))
    assert turn_to("a.nii.gz") == [-160, 240]
    desk.project.save_as(tmp_path / "a.nii.gz.graphseg")
    desk.session.contrast.choose_preset("Lung")
    assert turn_to("b.nii.gz") == [-1350, 150]
    desk.session.contrast.drag(-contrast.DRAG_PIXELS, 0)
    assert desk.session.contrast.caption == "W 750  L -600"
    assert turn_to("cells.tif") == [0, 399]
    assert turn_to("a.nii.gz") == [-1350, 150] and desk.project.history.next_undo is None


def test_a_window_of_other_values_goes_on_in_proportion(desk, tmp_path):
    for name, gain in (("a.tif", 1), ("b.tif", 10)):
        tifffile.imwrite(tmp_path / name, np.repeat([100, 300], 200).reshape(20, 20).astype(np.uint16) * gain)
    desk.open_file(tmp_path / "a.tif")
    desk.workspace.image.contrast_limits = 150, 200
    desk.open_file(tmp_path / "b.tif")
    assert desk.workspace.image.contrast_limits == [1500, 2000]


def test_a_slice_step_is_unknown_until_it_is_given(desk, tmp_path):
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(tmp_path / "a.ome.tif", np.zeros((10, 12, 12), np.uint8), metadata=sizes)
    desk.open_file(tmp_path / "a.ome.tif")
    desk.project.save_as(tmp_path / "a.ome.tif.graphseg")
    desk.do("choose_spacing", (1, 0.4, 0.4))
    assert desk.project.case.image.lacks_slice_step
    desk.do("confirm_slice_step")
    assert not desk.project.case.image.lacks_slice_step
    desk.viewer.layers.clear()
    desk.settle()
    desk.open_file(tmp_path / "a.ome.tif")
    assert axis_without_step(desk.workspace.image, [Role.SPACE] * 3) is None


def test_numbers_fit_their_column():
    numbers = 0.0, 0.00001234, 0.01234, 82.734, 999.99, 12345.6, 881_432.0, 3.2e12
    assert list(map(short_number, numbers)) == [
        "0",
        "1.2e-5",
        "0.0123",
        "82.73",
        "1,000",
        "12,346",
        "8.81e5",
        "3.20e12",
    ]
