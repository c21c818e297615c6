import napari
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from image_files import FLIPPED, OBLIQUE, SAGITTAL, TURNED, noise, write_dicom, write_itk, write_ome_zarr
from napari.components import ViewerModel
from napari.layers import Labels
from npe2 import PluginManager

import napari_graphseg as gs
from napari_graphseg.ui.layers import file_metadata
from napari_graphseg.ui.layers.geometry import coincide
from napari_graphseg.ui.layers.placing import image_of
from napari_graphseg.ui.menus import reader

BALL = (((np.indices((12, 36, 40)).T - (6, 14, 24)) * (2, 0.75, 0.5)) ** 2).sum(axis=-1).T < 5**2


@pytest.fixture(autouse=True)
def plugins():
    PluginManager.instance().discover()


def open_in(viewer, path):
    return viewer.open(path, plugin="napari-graphseg")


def save(layer, path):
    layer.save(str(path), plugin="napari-graphseg")


def write_hyperstack(path):
    fields = {"axes": "TZCYX", "spacing": 2.0, "unit": "um", "finterval": 5}
    tifffile.imwrite(path, noise(2, 5, 2, 20, 24), imagej=True, resolution=(4, 4), metadata=fields)


def test_a_hyperstack_needs_no_question(desk, tmp_path):
    write_hyperstack(tmp_path / "a.tif")
    assert [layer.name for layer in open_in(desk.viewer, tmp_path / "a.tif")] == ["a [1]", "a [2]"]
    desk.settle()
    source = desk.workspace.unchecked_source()
    source.check()
    assert (source.spacing, desk.project.image.unit, source.channel_count) == ((2, 0.25, 0.25), "µm", 2)
    assert np.array_equal(source.pixels((1,))[()], np.moveaxis(noise(2, 5, 2, 20, 24)[1], 1, -1))


@pytest.mark.parametrize("direction", [FLIPPED, TURNED, OBLIQUE, SAGITTAL])
def test_from_a_box_to_labels_that_overlay_the_file(desk, tmp_path, monkeypatch, direction):
    monkeypatch.setattr(napari, "current_viewer", lambda: desk.viewer)
    volume = write_itk(tmp_path / "a.nii.gz", noise(*BALL.shape) // 100 + 200 * BALL.astype(np.uint16), direction)
    open_in(desk.viewer, tmp_path / "a.nii.gz")
    desk.settle()
    desk.box((6, 5, 11), (6, 23, 37))
    desk.do("accept")
    [objects] = [layer for layer in desk.viewer.layers if isinstance(layer, Labels) and np.any(layer.data)]
    save(objects, tmp_path / "labels.nrrd")
    saved = sitk.ReadImage(tmp_path / "labels.nrrd")
    assert ((sitk.GetArrayFromImage(saved) > 0) & BALL).sum() > 0.7 * BALL.sum()
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(saved, part)() == pytest.approx(getattr(volume, part)(), abs=1e-5)
    with pytest.raises(OSError, match="image itself"):
        save(objects, tmp_path / "a.nii.gz")


@pytest.mark.parametrize("direction", [FLIPPED, TURNED])
def test_a_layer_lies_where_its_file_says(tmp_path, direction):
    volume = write_itk(tmp_path / "a.mha", noise(4, 5, 6), direction)
    [layer] = open_in(ViewerModel(), tmp_path / "a.mha")
    assert layer.data_to_world((3, 2, 1))[::-1] == pytest.approx(volume.TransformIndexToPhysicalPoint((1, 2, 3)))


def test_a_corrected_spacing_is_saved_with_the_hidden_tilt(tmp_path):
    write_itk(tmp_path / "a.nii", noise(4, 5, 6), OBLIQUE)
    [layer], filed = open_in(ViewerModel(), tmp_path / "a.nii"), gs.read_image(tmp_path / "a.nii")
    layer.scale = (7, 0.75, 0.5)
    assert image_of(layer).affine == pytest.approx(filed.affine * (3.5, 1, 1, 1), abs=1e-5)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".nii.gz", ".nrrd", ".ome.zarr"])
def test_saved_labels_open_as_labels_and_can_be_corrected(tmp_path, suffix):
    write_itk(tmp_path / "a.nii", noise(4, 5, 6), OBLIQUE)
    viewer, image, path = ViewerModel(), gs.read_image(tmp_path / "a.nii"), tmp_path / f"labels{suffix}"
    gs.write_labels(path, noise(4, 5, 6), image)
    [below], [labels] = open_in(viewer, image.path), open_in(viewer, path)
    assert coincide(labels, below)
    labels.data_setitem(tuple(np.array([[1], [2], [3]])), 9999)
    save(labels, path)
    assert gs.read_image(path).data[1, 2, 3] == 9999
    assert gs.read_image(path).affine == pytest.approx(image.affine, abs=1e-4)


def test_labels_with_no_image_keep_their_own_place(tmp_path):
    labels = ViewerModel().add_labels(noise(5, 6), scale=(200, 0.1), translate=(1000, 3), units=("nm", "um"))
    save(labels, tmp_path / "a.ome.tif")
    saved = gs.read_image(tmp_path / "a.ome.tif")
    assert (saved.unit, saved.voxel_size) == ("µm", pytest.approx((0.2, 0.1)))
    assert saved.affine[1:3, 3] == pytest.approx((1, 3))


def test_a_pyramid_stays_lazy(tmp_path):
    write_ome_zarr(tmp_path / "a.zarr", noise(2, 4, 16, 16))
    second = open_in(ViewerModel(), tmp_path / "a.zarr")[1]
    assert second.multiscale
    assert not isinstance(second.data[0], np.ndarray)
    assert np.array_equal(second.data[1], noise(2, 4, 16, 16)[1, :, ::2, ::2])
    assert len(image_of(second).levels) == 2


def test_what_the_reader_takes(tmp_path):
    assert reader.reader_for(str(tmp_path)) is None
    write_dicom(tmp_path, noise(3, 8, 8))
    assert reader.reader_for(str(tmp_path)) is reader.read


def test_the_widget_gets_the_spacing_that_naparis_reader_drops(desk, tmp_path):
    colours = noise(40, 48, 3).astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", colours, imagej=True, resolution=(4, 2), metadata={"unit": "um"})
    desk.viewer.open(tmp_path / "a.tif", plugin="napari")
    desk.settle()
    source = desk.workspace.unchecked_source()
    assert (source.spacing, desk.project.image.unit, source.channel_count) == ((0.5, 0.25), "µm", 3)


def test_a_file_from_naparis_reader_gets_its_geometry(tmp_path):
    write_hyperstack(tmp_path / "a.tif")
    viewer = ViewerModel()
    layer, twin, moved = (viewer.open(tmp_path / "a.tif", plugin="napari")[0] for _ in range(3))
    moved.scale = (1, 3, 1, 1, 1)
    clicks = viewer.add_points(ndim=5)
    for image in (layer, moved):
        file_metadata.import_file_geometry(image, viewer.layers)
    assert (image_of(layer).axes, image_of(layer).voxel_size) == ("TZCYX", (2, 0.25, 0.25))
    assert tuple(layer.scale) == (5, 2, 1, 0.25, 0.25)
    assert coincide(clicks, layer)
    assert coincide(twin, layer)
    assert tuple(moved.scale) == (1, 3, 1, 1, 1)
