import csv

import numpy as np
import pytest
import SimpleITK as sitk
from image_files import OBLIQUE, noise, write_itk

import napari_graphseg as gs
from napari_graphseg.io.images import Image
from napari_graphseg.io.table import object_row, write_table

CORNER = np.s_[0:2, 0:2]


def saved(tmp_path, rows):
    write_table(tmp_path / "objects.csv", rows)
    with (tmp_path / "objects.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def test_measurements_agree_with_simpleitk(tmp_path):
    data, region = noise(6, 7, 8), np.s_[1:5, 2:7, 3:6]
    volume, mask = write_itk(tmp_path / "a.nrrd", data, OBLIQUE), np.zeros(data.shape, np.uint8)
    mask[region] = data[region] > 2000
    labels, oracle = sitk.GetImageFromArray(mask), sitk.LabelIntensityStatisticsImageFilter()
    labels.CopyInformation(volume)
    oracle.Execute(labels, volume)
    row = object_row(gs.read_image(tmp_path / "a.nrrd"), region, mask[region], id=1)
    assert row.size == pytest.approx(oracle.GetPhysicalSize(1))
    assert [row.centroid[letter] for letter in "XYZ"] == pytest.approx(oracle.GetCentroid(1))
    assert row.means == pytest.approx([oracle.GetMean(1)])


def test_a_row_reads_only_its_region_and_skips_missing_values(tmp_path):
    class Huge:
        shape, dtype = (3, 2, 10**6, 10**6), np.dtype(float)

        def __getitem__(self, key):
            assert [(span.start, span.stop) for span in key] == [(2, 3), (0, 2), (10, 12), (20, 22)]
            return np.array([[[[1, 3], [np.nan, 100]], np.full((2, 2), np.nan)]])

    image = Image(Huge(), "TCYX", {"Y": 3, "X": 1.5}, "µm")
    options = {"id": 7, "name": "axon", "time": 2, "length": 4.5, "method": "trace", "gap": 0.0}
    assert saved(tmp_path, [object_row(image, np.s_[10:12, 20:22], [[1, 1], [1, 0]], **options)]) == [
        {"id": "7", "name": "axon", "time": "2", "voxels": "3", "area": "13.5", "centroid_y": "31"}
        | {"centroid_x": "30.5", "length": "4.5", "unit": "µm", "mean_1": "2", "mean_2": "", "method": "trace"}
        | {"gap": "0"}
    ]


def test_names_stay_text(tmp_path):
    risky = ["=1+1", "+A1", "-2", "@SUM(A1)", "\t1", " =1", "007", "1-2", "1e5", "SEPT2", "March 1", "TRUE"]
    plain = ["", "nucleus 3", 'a, "b"\nc', "Zellkern ü", "marrow", "marker 2", "核"]
    image = Image(noise(2, 2), "YX")
    rows = [object_row(image, CORNER, np.eye(2), id=1, name=name) for name in [*risky, *plain, "a;=1+1"]]
    assert [row["name"] for row in saved(tmp_path, rows)] == [*(f"'{name}" for name in risky), *plain, "a;'=1+1"]


def test_refusals(tmp_path):
    image = Image(noise(2, 2), "YX")
    for mask, cause in ((np.zeros((2, 2)), "no voxels"), (np.ones((3, 2)), "has shape")):
        with pytest.raises(gs.InputError, match=cause):
            object_row(image, CORNER, mask, id=1)
    assert saved(tmp_path, []) == []
    with pytest.raises(gs.InputError, match="exists"):
        write_table(tmp_path / "objects.csv", [])
