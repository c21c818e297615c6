import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import yaml
from image_files import noise, write_dicom, write_ome_zarr

from napari_graphseg.io.arrays import views
from napari_graphseg.io.formats import FORMATS, format_of
from napari_graphseg.io.labels.label_image import LABEL_FORMATS, LABEL_SUFFIXES, default_labels_suffix


def test_the_manifest_agrees_with_the_table():
    offers = yaml.safe_load((files("napari_graphseg") / "napari.yaml").read_text("utf-8"))["contributions"]
    (reader,) = (each for each in offers["readers"] if each["command"].endswith(".read_image"))
    (writer,) = (each for each in offers["writers"] if each["command"].endswith(".write_labels"))
    offered = [s for format in FORMATS if format.read and format.is_offered_to_napari for s in format.suffixes]
    outlines = [f for f in FORMATS if f.read_segments and not f.suffixes[0].endswith(tuple(offered))]
    offered += {s for format in outlines for s in format.suffixes + format.read_only_suffixes} - {".json"}
    assert set(reader["filename_patterns"]) == {f"*{suffix.removeprefix('.ome')}" for suffix in offered}
    assert sorted(writer["filename_extensions"]) == sorted(LABEL_SUFFIXES)


def test_every_format_has_one_for_its_labels():
    assert {format.labels or format.name for format in FORMATS if format.read} == set(LABEL_FORMATS)


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        ("a.OME.TIFF", ".ome.tiff"),
        ("a.b.tif", ".tif"),
        ("a.nii", ".nii"),
        ("a.nii.gz", ".nii.gz"),
        ("a.zarr", ".zarr"),
        ("a.jpg", ".tif"),
        ("a.lsm", ".ome.tif"),
        ("a.mhd", ".nrrd"),
        ("a.nhdr", ".nrrd"),
        ("a layer", ".ome.tif"),
    ],
)
def test_labels_default_to_the_nearest_format(name, suffix):
    assert default_labels_suffix(Path(name)) == suffix


def test_folders_are_told_by_their_content(tmp_path):
    write_ome_zarr(tmp_path / "converted.tif", noise(1, 2, 4, 4))
    write_dicom(tmp_path, noise(2, 4, 4))
    assert [format_of(path).name for path in (tmp_path / "converted.tif", tmp_path)] == ["OME-Zarr", "DICOM"]
    assert [default_labels_suffix(path) for path in (tmp_path / "converted.tif", tmp_path)] == [".ome.zarr", ".nrrd"]


def test_no_library_is_loaded_before_its_format_is_used(tmp_path):
    for name in ("a.tif", "b.nii.gz"):
        (tmp_path / name).touch()
    script = """
import pathlib, sys
from napari_graphseg.io import reading
from napari_graphseg.io.labels import label_image
folder = pathlib.Path(sys.argv[1])
print(len(reading.images_in(folder)), label_image.default_labels_suffix(folder / "c.dcm"))
print(*{"tifffile", "zarr", "nibabel", "SimpleITK", "PIL", "pydicom"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split() == ["2", ".nrrd"]


@pytest.mark.parametrize("key", [np.s_[::3, ::7, 1::5], np.s_[::-4, 3, ::2], np.s_[2, 1:, 30:2:-9]])
def test_a_sample_of_a_lazy_array_is_read_in_small_parts(monkeypatch, key):
    monkeypatch.setattr(views, "LARGEST_SAMPLED", 50)
    data, sizes = np.arange(9 * 20 * 33).reshape(9, 20, 33), []
    lazy = views.LazyArray(data.shape, data.dtype, lambda region: sizes.append(data[region].size) or data[region])
    assert np.array_equal(lazy[key], data[key])
    assert max(sizes) <= 50
