import errno
import os
import sys
import tracemalloc
from pathlib import Path

import dask.array
import numpy as np
import psutil
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from image_files import FLIPPED, OBLIQUE, SAGITTAL, noise, write_itk, write_ome_set, write_ome_zarr

import napari_graphseg as gs
from napari_graphseg.io.arrays import blocks
from napari_graphseg.io.formats import nifti, tiff
from napari_graphseg.io.image import Image

SUFFIXES = [".tif", ".ome.tif", ".nii", ".nii.gz", ".nrrd", ".ome.zarr"]


def corners_of(volume):
    return np.array(
        [volume.TransformIndexToPhysicalPoint(index) for index in [(0, 0, 0), *(9 * np.eye(3, dtype=int)).tolist()]]
    )


@pytest.mark.parametrize("direction", [FLIPPED, OBLIQUE, SAGITTAL])
@pytest.mark.parametrize("source", [".nii.gz", ".mha"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_labels_overlay_a_medical_volume(tmp_path, direction, source, suffix):
    labels = noise(3, 5, 4)
    volume = write_itk(tmp_path / f"image{source}", labels, direction)
    image = gs.read_image(tmp_path / f"image{source}")
    gs.write_labels(tmp_path / f"labels{suffix}", labels, image)
    back = gs.read_image(tmp_path / f"labels{suffix}")
    assert np.array_equal(back.data, labels)
    assert (back.axes, back.unit, back.is_labels) == ("ZYX", image.unit, True)
    assert back.affine == pytest.approx(image.affine, abs=1e-5)
    if suffix.startswith(".n"):
        assert corners_of(sitk.ReadImage(tmp_path / f"labels{suffix}")) == pytest.approx(corners_of(volume), abs=1e-4)


def test_nifti_keeps_both_of_its_transforms(tmp_path):
    write_itk(tmp_path / "image.nii", noise(3, 5, 4), OBLIQUE)
    source = bytearray((tmp_path / "image.nii").read_bytes())
    source[254:256], source[292:296] = np.int16(4).tobytes(), np.float32(55).tobytes()  # An sform in an atlas's space.
    (tmp_path / "image.nii").write_bytes(source)
    gs.write_labels(tmp_path / "labels.nii", noise(3, 5, 4), gs.read_image(tmp_path / "image.nii"))
    assert (tmp_path / "labels.nii").read_bytes()[252:328] == source[252:328]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("axes", ["YX", "TYX", "TZYX"])
def test_labels_overlay_a_microscope_image(tmp_path, suffix, axes):
    shape = tuple({"T": 2, "Z": 3, "Y": 5, "X": 4}[letter] for letter in axes)
    spacing = {letter: {"T": 30, "Z": 2, "Y": 0.325, "X": 0.25}[letter] for letter in axes}
    image = Image(noise(*shape, 3), f"{axes}S", spacing, "µm", {"Y": 100.0, "X": -40.0})
    gs.write_labels(tmp_path / f"labels{suffix}", noise(*shape), image)
    back = gs.read_image(tmp_path / f"labels{suffix}")
    assert np.array_equal(np.squeeze(back.data), noise(*shape))
    assert {letter: back.spacing[letter] for letter in axes} == pytest.approx(spacing)
    assert back.unit == "µm"
    assert back.affine == pytest.approx(image.affine, abs=1e-4)


def test_tifffile_sees_the_calibration(tmp_path):
    image = Image(noise(3, 5, 4), "ZYX", {"Z": 2, "Y": 0.5, "X": 0.25}, "µm")
    for name in ("a.tif", "a.ome.tif"):
        gs.write_labels(tmp_path / name, image.data, image)
    with tifffile.TiffFile(tmp_path / "a.tif") as file:
        assert (file.series[0].axes, file.pages.first.resolution) == ("ZYX", (4, 2))
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (2, "micron")
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        assert [pixels[f"PhysicalSize{letter}"] for letter in "ZYX"] == [2, 0.5, 0.25]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_labels_have_the_levels_of_their_image(tmp_path, monkeypatch, zarr_format):
    monkeypatch.setattr(blocks, "BLOCK_VOXELS", 64)
    write_ome_zarr(tmp_path / "image.zarr", noise(2, 4, 16, 15), zarr_format)
    image, labels = gs.read_image(tmp_path / "image.zarr"), noise(4, 16, 15)
    gs.write_labels(tmp_path / "labels.zarr", labels, image)
    back = gs.read_image(tmp_path / "labels.zarr")
    assert back.data.metadata.zarr_format == zarr_format
    assert np.array_equal(back.levels[1], labels[:, 1::2, ((np.arange(8) + 0.5) * 15 / 8).astype(int)])
    gs.write_labels(tmp_path / "coarse.nrrd", back.levels[1], image)
    for level in (back.coarser[0], gs.read_image(tmp_path / "coarse.nrrd")):
        assert np.array_equal(level.affine, image.coarser[0].affine)


@pytest.mark.parametrize("wrap", [np.asarray, zarr.array, dask.array.from_array])
def test_labels_on_any_channel_and_in_any_order(tmp_path, wrap):
    labels = noise(4, 2, 5, 6)
    gs.write_labels(tmp_path / "a.tif", wrap(labels), Image(labels, "XCYZ"))
    assert np.array_equal(tifffile.imread(tmp_path / "a.tif"), labels.max(axis=1).T)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("largest", [True, 256, 65536, 2**32 - 1, 7.0])
def test_ids_never_wrap(tmp_path, suffix, largest):
    labels = np.eye(4, dtype=type(largest)) * largest
    gs.write_labels(tmp_path / f"a{suffix}", labels)
    assert np.array_equal(gs.read_image(tmp_path / f"a{suffix}").data, labels)


@pytest.mark.parametrize("value", [-1, 0.5, np.nan, np.inf])
def test_what_is_no_id(tmp_path, value):
    with pytest.raises(gs.InputError, match="whole numbers"):
        gs.write_labels(tmp_path / "a.tif", np.full((3, 3), value))


def test_refusals_harm_nothing(tmp_path):
    labels = noise(3, 5, 4)
    write_itk(tmp_path / "image.nrrd", labels)
    (tmp_path / "work.zarr").mkdir()
    (tmp_path / "work.zarr" / "thesis.txt").touch()
    image, before = gs.read_image(tmp_path / "image.nrrd"), sorted(tmp_path.rglob("*"))
    causes = {"image.nrrd": "image itself", "a.png": "End the name", "work.zarr": "other files", "no/a.tif": "No such"}
    for name, cause in causes.items():
        with pytest.raises(gs.InputError, match=cause):
            gs.write_labels(tmp_path / name, labels, image, overwrite=True)
    with pytest.raises(gs.InputError, match="do not fit"):
        gs.write_labels(tmp_path / "a.tif", labels.T, image)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_old_labels_go_only_when_asked_and_the_new_are_whole(tmp_path, monkeypatch, suffix):
    def full_disk(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path, labels = tmp_path / f"a{suffix}", noise(5, 4)
    gs.write_labels(path, labels)
    with pytest.raises(gs.InputError, match="exists"):
        gs.write_labels(path, labels + 1)
    with monkeypatch.context() as patch, pytest.raises(gs.InputError, match="disk is full"):
        patch.setattr(os, "fsync", full_disk)
        gs.write_labels(path, labels + 1, overwrite=True)
    gs.write_labels(path, gs.read_image(path).data, overwrite=True)
    assert np.array_equal(gs.read_image(path).data, labels)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".nii.gz", ".nrrd", ".zarr"])
def test_lazy_labels_are_streamed(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(blocks, "BLOCK_VOXELS", 2**18)
    labels = zarr.create_array(tmp_path / "store", shape=(128, 256, 256), chunks=(4, 256, 256), dtype="uint32")
    labels[70:75, 9:20, 100:140] = 70000
    write = gs.write_labels
    tracemalloc.start()
    write(tmp_path / f"a{suffix}", labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < labels.nbytes / 2
    assert np.array_equal(gs.read_image(tmp_path / f"a{suffix}").data[68:77], labels[68:77])


@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {}, {"shards": (128,) * 3}])
def test_a_sparse_terabyte(tmp_path, layout):
    labels = zarr.create_array(
        tmp_path / "store", name="in/0", shape=(10**4,) * 3, chunks=(64,) * 3, dtype="i4", **layout
    )
    labels[9990:, 5000:5010, 60:70] = 3
    gs.write_labels(tmp_path / "a.zarr", labels)
    assert gs.read_image(tmp_path / "a.zarr").data[9980:, 4990:5020, 50:80].sum() == 3000


def test_no_part_of_an_ome_set_is_replaced(tmp_path):
    first, second = write_ome_set(tmp_path, noise(2, 9, 9))
    before = second.read_bytes()
    with pytest.raises(gs.InputError, match="being read"):
        gs.write_labels(second, noise(9, 9), gs.read_image(first), overwrite=True)
    assert second.read_bytes() == before


def test_labels_may_be_saved_again_inside_their_zarr_image(tmp_path):
    write_ome_zarr(tmp_path / "a.zarr", noise(2, 4, 8, 8))
    image = gs.read_image(tmp_path / "a.zarr")
    for _ in range(2):
        gs.write_labels(tmp_path / "a.zarr" / "cells.zarr", noise(4, 8, 8), image, overwrite=True)
    with pytest.raises(gs.InputError, match="image itself"):
        gs.write_labels(tmp_path / "a.zarr", noise(4, 8, 8), image, overwrite=True)


@pytest.mark.skipif(sys.platform == "darwin", reason="It does not list the files that are mapped.")
@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".nii"])
def test_large_labels_are_saved_over_their_own_file_as_windows_allows(tmp_path, monkeypatch, suffix):
    def replace_unless_open(draft, target):
        process = psutil.Process()
        if str(target) in [file.path for file in (*process.open_files(), *process.memory_maps())]:
            raise PermissionError(errno.EACCES, "Access is denied")
        os.replace(draft, target)  # noqa: PTH105

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    for module in (tiff, nifti):
        monkeypatch.setattr(module, "LARGEST_LOADED", 0)
    path, labels = tmp_path / f"a{suffix}", noise(9, 16, 16)
    gs.write_labels(path, labels)
    opened = gs.read_image(path)
    gs.write_labels(path, opened.data, overwrite=True)
    assert np.array_equal(opened.data[2:4], labels[2:4])
    gs.write_labels(path, dask.array.from_array(opened.data) // 100, overwrite=True)
    assert np.array_equal(gs.read_image(path).data, labels // 100)
    assert np.array_equal(opened.data, labels if suffix == ".nii" else labels // 100)
