"""Exporting a folder of cases, and importing labels, from the command line."""

import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from commands import run, write_image
from image_files import OBLIQUE, noise, write_itk
from scenes import ball

import napari_graphseg as gs
from napari_graphseg.io.project import Mask

SHAPE = (6, 20, 24)
FIRST, SECOND = ball(SHAPE, (2, 6, 6), 2), ball(SHAPE, (3, 13, 16), 2)


def annotate(path, *objects):
    with gs.Project(path) as project:
        for mask, name, value in objects:
            if name and all(known.name != name for known in project.classes):
                project.add_class(name, value=value)
            project.classify(project.add([], Mask.of_voxels(np.argwhere(mask))), name)


def write_flipped(path, values, like):
    """In the same place, with the rows stored the other way round."""
    image = sitk.GetImageFromArray(values)
    image.CopyInformation(like)
    sitk.WriteImage(sitk.Flip(image, [False, True, False]), path)


@pytest.fixture
def scans(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for name in "abcd":
        like = write_itk(folder / f"{name}_t1.nii.gz", noise(*SHAPE), OBLIQUE)
        if name != "c":
            write_flipped(folder / f"{name}_t2.nii.gz", noise(*SHAPE) // 2, like)
    annotate(folder / "a_t1.nii.gz", (FIRST, "liver", 4), (SECOND, "spleen", 9))
    annotate(folder / "b_t1.nii.gz", (FIRST, "spleen", 9))
    annotate(folder / "c_t1.nii.gz", (FIRST, "liver", 4))
    return folder


@pytest.fixture
def cells(tmp_path):
    (folder := tmp_path / "cells").mkdir()
    for name in ("a", "b", "c"):
        for channel in (1, 2):
            write_image(folder / f"{name}_ch{channel}.tif", noise(20, 24) + channel)
    annotate(folder / "a_ch2.tif", (FIRST[2], None, 0), (SECOND[3], None, 0))
    tifffile.imwrite(folder / "b_masks.tif", 7 * FIRST[2].astype(np.uint16))
    return folder


def test_an_nnunet_data_set_of_volumes(scans, tmp_path, capsys):
    out = tmp_path / "Dataset001_Organs"
    code, report = run(capsys, "export", scans, "-o", out, "--layout", "nnunet", "--table", out / "objects.csv")
    assert (code, report["exported"]) == (3, ["a", "b"])
    assert "one channel" in report["left_out"]["c_t1"] and "not begun" in report["left_out"]["d"]
    assert json.loads((out / "dataset.json").read_text()) == {
        "channel_names": {"0": "t1", "1": "t2"},
        "labels": {"background": 0, "liver": 1, "spleen": 2},
        "numTraining": 2,
        "file_ending": ".nii.gz",
    }
    assert len([*(out / "imagesTr").iterdir()]) == 4 and "liver 4 is 1" in report["notes"][0]
    source = sitk.ReadImage(scans / "a_t1.nii.gz")
    for name, values in (("imagesTr/a_0001", noise(*SHAPE) // 2), ("labelsTr/a", FIRST + 2 * SECOND)):
        written = sitk.ReadImage(out / f"{name}.nii.gz")
        assert np.array_equal(sitk.GetArrayFromImage(written), values)
        for part in ("GetOrigin", "GetSpacing", "GetDirection"):
            assert getattr(written, part)() == pytest.approx(getattr(source, part)(), abs=1e-4)
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(out / "labelsTr/b.nii.gz")), 2 * FIRST)
    rows = [*csv.DictReader((out / "objects.csv").read_text("utf-8-sig").splitlines())]
    assert [(row["case"], row["class"], row["channel_2"]) for row in rows] == [
        ("a", "liver", "t2"),
        ("a", "spleen", "t2"),
        ("b", "spleen", "t2"),
    ]
    assert [case["channels"] for case in run(capsys, "cases", out)[1]["cases"]] == [["0000", "0001"]] * 2


def test_an_nnunet_data_set_of_pictures(cells, tmp_path, capsys):
    assert run(capsys, "export", cells, "-o", tmp_path / "set", "--layout", "nnunet")[0] == 0
    image, labels = (sitk.ReadImage(tmp_path / "set" / f"{name}.nii.gz") for name in ("imagesTr/a_0000", "labelsTr/a"))
    assert image.GetSize() == labels.GetSize() == (24, 20)
    assert np.array_equal(sitk.GetArrayFromImage(image), noise(20, 24) + 1)
    assert np.array_equal(sitk.GetArrayFromImage(labels), FIRST[2] | SECOND[3])


def test_pairs_hold_ids_and_only_masks_that_were_asked_for(cells, tmp_path, capsys):
    report = run(capsys, "export", cells, "-o", cells / "pairs", "--layout", "cellpose")[1]
    assert report["exported"] == ["a"] and "has a mask" in report["left_out"]["b"]
    assert np.array_equal(tifffile.imread(cells / "pairs/a.tif"), noise(20, 24)[..., None] + [1, 2])
    assert np.array_equal(tifffile.imread(cells / "pairs/a_masks.tif"), FIRST[2] + 2 * SECOND[3])
    listed = run(capsys, "cases", cells, "--done", "b", "c")[1]["cases"]
    assert [case["state"] for case in listed] == ["begun", "done", "done"]
    report = run(capsys, "export", cells, "-o", tmp_path / "s", "--layout", "stardist", "--cases", "done")[1]
    assert report["exported"] == ["b", "c"] and tifffile.imread(tmp_path / "s/images/b.tif").shape == (20, 24, 2)
    assert np.array_equal(tifffile.imread(tmp_path / "s/masks/b.tif"), 7 * FIRST[2])
    assert not tifffile.imread(tmp_path / "s/masks/c.tif").any()


def test_cellpose_gets_slices_and_a_damaged_case_is_named(scans, tmp_path, capsys):
    (scans / "a_t2.nii.gz").write_bytes(b"cut short")
    code, report = run(capsys, "export", scans, "-o", tmp_path / "out", "--layout", "cellpose")
    assert (code, report["failed"]) == (3, ["a"]) and "a_t2.nii.gz" in report["left_out"]["a"]
    assert np.array_equal(tifffile.imread(tmp_path / "out/b_z002_masks.tif"), FIRST[2])


def test_an_export_replaces_only_an_export(cells, tmp_path, capsys):
    def export(to, *more):
        return run(capsys, "export", cells, "-o", to, "--layout", "cellpose", *more)[0]

    before = {path: path.read_bytes() for path in cells.iterdir()}
    assert [export(to, "--overwrite") for to in (cells, tmp_path, cells / "b_masks.tif")] == [2, 2, 2]
    assert [export(tmp_path / "out"), export(tmp_path / "out"), export(tmp_path / "out", "--overwrite")] == [0, 2, 0]
    (tmp_path / "out" / "model").touch()
    assert export(tmp_path / "out", "--overwrite") == 2 and (tmp_path / "out" / "model").exists()
    assert before == {path: path.read_bytes() for path in cells.iterdir()}


def test_labels_are_imported_where_they_lie(scans, tmp_path, capsys):
    image = scans / "d_t1.nii.gz"
    write_flipped(tmp_path / "other.nii.gz", (5 * FIRST + 8 * SECOND).astype(np.uint8), sitk.ReadImage(image))
    assert run(capsys, "import", image, tmp_path / "other.nii.gz", tmp_path / "none.tif")[0] == 2
    assert not [*scans.glob("d*.graphseg")]
    assert run(capsys, "import", image, tmp_path / "other.nii.gz")[1]["ids"] == [5, 8]
    assert run(capsys, "export", f"{image}.graphseg", "-o", tmp_path / "d.seg.nrrd")[0] == 0
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(tmp_path / "d.seg.nrrd")), 5 * FIRST + 8 * SECOND)
