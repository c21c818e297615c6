import itertools
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from commands import run
from image_files import OBLIQUE, noise, write_itk

import napari_graphseg as gs
from napari_graphseg.io.image import Image
from napari_graphseg.io.placement import placed_like

ORIENTATIONS = ["".join(own) for ends in ("LPS", "RAI", "LAI") for own in itertools.permutations(ends)]


def saved(path, volume):
    sitk.WriteImage(volume, path)
    return gs.read_image(path)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_any_voxel_order_is_undone_without_a_copy(tmp_path, orientation):
    volume = write_itk(tmp_path / "a.nrrd", noise(4, 5, 6), OBLIQUE)
    like, other = gs.read_image(tmp_path / "a.nrrd"), saved(tmp_path / "b.nii", sitk.DICOMOrient(volume, orientation))
    placed = placed_like(other, like, is_labels=False)
    assert np.array_equal(placed.data, like.data)
    assert np.shares_memory(placed.data, other.data)
    assert not placed.remarks
    lazy = placed_like(replace(other, data=zarr.array(other.data)), like, is_labels=True).data
    assert np.array_equal(lazy[1:3, ::-2, 4], like.data[1:3, ::-2, 4])


@pytest.mark.parametrize("is_labels", [True, False])
@pytest.mark.parametrize("direction", [np.eye(3), OBLIQUE])
def test_another_grid_is_resampled_as_by_itk(tmp_path, is_labels, direction):
    volume = write_itk(tmp_path / "a.nrrd", noise(8, 20, 24).astype(np.float32), np.eye(3))
    grid = sitk.Image(9, 10, 11, sitk.sitkUInt8)
    grid.SetSpacing((0.93, 1.17, 1.31))
    grid.SetOrigin((-27.03, 14.01, 6.07))
    grid.SetDirection(direction.ravel())
    placed = placed_like(gs.read_image(tmp_path / "a.nrrd"), saved(tmp_path / "b.nrrd", grid), is_labels)
    expected = sitk.Resample(volume, grid, interpolator=sitk.sitkNearestNeighbor if is_labels else sitk.sitkLinear)
    assert placed.data.any()
    assert placed.data == pytest.approx(sitk.GetArrayFromImage(expected), abs=0.01)
    assert "resampled" in placed.remarks[0]


def test_a_crop_in_another_unit_keeps_its_time_and_channels():
    like = Image(noise(8, 9), "YX", {"Y": 0.5, "X": 0.5}, "µm", {"Y": 10, "X": 0})
    other = Image(noise(2, 3, 4, 2), "TYXC", {"Y": 500, "X": 500}, "nm", {"Y": 11000, "X": 500})
    expected = np.pad(other.data, [(0, 0), (2, 3), (1, 4), (0, 0)])
    assert np.array_equal(placed_like(other, like, is_labels=True).data, expected)


def test_one_slice_goes_to_its_place(tmp_path):
    volume = write_itk(tmp_path / "a.nrrd", noise(4, 5, 6), OBLIQUE)
    placed = placed_like(saved(tmp_path / "b.nii", volume[:, :, 2:3]), gs.read_image(tmp_path / "a.nrrd"), True)
    assert np.array_equal(placed.data, noise(4, 5, 6) * (np.arange(4) == 2)[:, None, None])


def test_files_that_are_apart_or_only_touch_are_refused():
    like = Image(noise(20, 20, 20), "ZYX", dict.fromkeys("ZYX", 1), "mm", dict.fromkeys("ZYX", 0))
    for other in (replace(like, origin={"X": 40}), replace(like, direction=np.diag([1, -1, -1]))):
        with pytest.raises(gs.InputError, match="does not overlap"):
            placed_like(other, like, is_labels=True)


def test_without_a_position_only_the_same_field_fits():
    like = Image(noise(3, 8, 8), "TYX", {"Y": 0.5, "X": 0.5}, "µm", {"Y": 900, "X": 70})
    assert placed_like(Image(like.data, "QYX"), like, is_labels=True).axes == "TYX"
    halved = Image(noise(4, 4), "YX", {"Y": 1, "X": 1}, "µm")
    assert np.array_equal(placed_like(halved, like, is_labels=True).data, halved.data.repeat(2, 0).repeat(2, 1))
    for other in (Image(noise(4, 4), "YX"), replace(halved, spacing=like.spacing)):
        with pytest.raises(gs.InputError, match="does not state where it lies"):
            placed_like(other, like, is_labels=True)


@pytest.mark.parametrize("use", ["prior", "propagate", "slice"])
def test_a_mirrored_mask_marks_its_own_ball(tmp_path, capsys, use):
    z, y, x = np.indices((9, 40, 20))
    first, second = ((z - 4) ** 2 + (y - centre) ** 2 + (x - 10) ** 2 < 14 for centre in (9, 30))
    write_itk(tmp_path / "a.nrrd", noise(*z.shape) // 200 + 200 * (first | second).astype(np.uint16))
    mask = write_itk(tmp_path / "b.nrrd", (first if use == "prior" else first & (z == 4)).astype(np.uint8))
    sitk.WriteImage(sitk.DICOMOrient(mask[:, :, 4:5] if use == "slice" else mask, "LPS"), tmp_path / "b.nii.gz")
    command, *given = ["segment", "--method", "grabcut", "--prior"] if use == "prior" else ["propagate"]
    run(capsys, command, tmp_path / "a.nrrd", *given, tmp_path / "b.nii.gz", "-o", tmp_path / "c.tif")
    found = tifffile.imread(tmp_path / "c.tif") > 0
    assert found[first].mean() > 0.5
    assert not found[second].any()
