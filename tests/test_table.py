import csv
import itertools
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from image_files import OBLIQUE, noise, write_itk
from scipy import ndimage
from skimage.measure import perimeter_crofton, regionprops
from skimage.morphology import convex_hull_image

import napari_graphseg as gs
from napari_graphseg.grid import extent, region_around, whole_region
from napari_graphseg.io import table
from napari_graphseg.io.image import Image
from napari_graphseg.io.table import ObjectMask, measure_blocks, object_row, object_rows, write_table

CORNER = np.s_[0:2, 0:2]


def saved(tmp_path, rows):
    write_table(tmp_path / "objects.csv", rows)
    with (tmp_path / "objects.csv").open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def measured(mask, spacing=None, unit=None):
    axes = "ZYX"[-mask.ndim :]
    image = Image(np.zeros(mask.shape, np.uint8), axes, dict(zip(axes, spacing or (), strict=False)), unit)
    return object_row(image, whole_region(mask.shape), mask, id=1)


def blob(shape, seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2) > 0.03


def ellipsoid(radii, spacing):
    places = np.ix_(*(np.arange(-r - 0.3 * step, r + step, step) / r for r, step in zip(radii, spacing, strict=True)))
    return sum(place**2 for place in places) <= 1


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
    row = object_row(
        image.with_channel_names(["DAPI", ""]), np.s_[10:12, 20:22], [[1, 1], [1, 0]], **options, shape=False
    )
    assert saved(tmp_path, [replace(row, label_class="neurite", class_value=4, label_set="cells", container=3)]) == [
        {"id": "7", "name": "axon", "class": "neurite", "class_value": "4", "label_set": "cells", "container": "3"}
        | {"time": "2", "voxels": "3", "area": "13.5", "centroid_y": "31", "centroid_x": "30.5", "length": "4.5"}
        | dict.fromkeys(["perimeter", "axis_major", "axis_minor", "solidity"], "")
        | {"channel_1": "DAPI", "mean_1": "2", "sd_1": "1", "min_1": "1", "max_1": "3", "sum_1": "4"}
        | dict.fromkeys(["channel_2", "mean_2", "sd_2", "min_2", "max_2", "sum_2"], "")
        | {"touches_border": "False", "unit": "µm", "method": "trace", "gap": "0"}
        | {"expected_dice": "", "reviewed": "False"}
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("shape", "spacing"), [((40, 31), (0.7, 0.2)), ((37, 14, 19), (3, 0.5, 0.8))])
def test_measurements_agree_with_scikit_image(shape, spacing, seed):
    mask, data, axes = blob(shape, seed), noise(*shape), "ZYX"[-len(shape) :]
    row = object_row(Image(data, axes, dict(zip(axes, spacing, strict=True))), whole_region(shape), mask, id=1)
    (known,) = regionprops(mask.astype(int), data, spacing=spacing)
    assert (row.size, *row.centroid.values()) == pytest.approx((known.area, *known.centroid))
    assert (row.axis_lengths[0], row.axis_lengths[-1]) == pytest.approx(
        (known.axis_major_length, known.axis_minor_length)
    )
    assert row.means + row.sds + row.minima + row.maxima == pytest.approx(
        (known.intensity_mean, known.intensity_std, known.intensity_min, known.intensity_max)
    )
    assert row.solidity == mask.sum() / convex_hull_image(mask, offset_coordinates=False).sum()


def test_a_perimeter_is_croftons():
    mask = blob((40, 31), 0)
    assert measured(mask).boundary == pytest.approx(perimeter_crofton(mask))


@pytest.mark.parametrize(
    ("radii", "spacing", "boundary"),
    [
        ((20, 20), (1, 0.25), 2 * np.pi * 20),
        ((20, 40), (2, 0.2), 193.77),
        ((15, 15, 15), (1, 1, 1), 4 * np.pi * 15**2),
        ((15, 15, 15), (2.5, 0.5, 0.5), 4 * np.pi * 15**2),
        ((10, 30, 30), (2, 0.4, 0.4), 6828.6),
        ((30, 10, 10), (2, 0.4, 0.4), 3089.4),
    ],
)
def test_ellipsoids_on_any_grid(radii, spacing, boundary):
    row = measured(ellipsoid(radii, spacing), spacing)
    assert row.boundary == pytest.approx(boundary, rel=0.02)
    assert row.axis_lengths == pytest.approx(sorted(2 * np.array(radii), reverse=True), rel=0.02)
    assert row.solidity == 1


def test_a_narrow_object_across_long_pixels():
    assert measured(np.ones((40, 3)), (8, 1)).boundary == pytest.approx(2 * (320 + 3), rel=0.16)


def test_a_flat_object_is_a_slice_thick():
    row = measured(ellipsoid((60, 60), (0.5, 0.5))[None], (2.5, 0.5, 0.5))
    assert row.axis_lengths[-1] == pytest.approx(2.5)
    assert row.boundary == pytest.approx(2 * np.pi * 60 * (60 + 2.5), rel=0.1)
    assert (row.solidity, measured(np.pad([[[0]]], ((0, 0), (1, 1), (1, 1)), constant_values=1)).solidity) == (1, 8 / 9)


@pytest.mark.parametrize("spacing", [(2, 0.5), (3, 0.5, 1), (1e4, 1e-3, 1e-3)])
def test_one_voxel_and_a_slanted_line(spacing):
    row = measured(np.ones((1,) * len(spacing)), spacing)
    assert row.axis_lengths == pytest.approx(sorted(spacing, reverse=True))
    assert (row.solidity, row.sds) == (1, (0,))
    assert row.boundary > 0
    line = np.zeros((40,) * len(spacing), bool)
    line[(np.arange(0, 40, 3),) * len(spacing)] = True
    assert measured(line, spacing).solidity == 14 / 40


def test_a_shape_is_the_same_however_the_image_is_turned():
    mask = blob((9, 14, 19), 0)
    image = Image(noise(*mask.shape), "ZYX", {"Z": 3, "Y": 0.5, "X": 0.8})
    turned = replace(image, data=image.data.T, axes="XYZ", direction=OBLIQUE)
    first = object_row(image, whole_region(mask.shape), mask, id=1)
    second = object_row(turned, whole_region(mask.T.shape), mask.T, id=1)
    assert (first.boundary, first.solidity, *first.axis_lengths) == pytest.approx(
        (second.boundary, second.solidity, *second.axis_lengths)
    )


def test_the_border_is_the_images_and_a_single_slice_has_none():
    image, middle = Image(noise(1, 5, 6), "ZYX"), np.pad([[[1]]], ((0, 0), (1, 1), (1, 1)))
    for region, mask, touches in [
        (np.s_[0:1, 0:3, 3:6], middle, False),
        (np.s_[0:1, 1:4, 1:4], np.ones((1, 3, 3)), False),
        (np.s_[0:1, 0:1, 2:3], [[[1]]], True),
        (np.s_[0:1, 2:3, 4:6], [[[0, 1]]], True),
    ]:
        assert object_row(image, region, mask, id=1).touches_border is touches


def test_millilitres_are_for_medical_volumes():
    cube = np.ones((10, 10, 10))
    assert [measured(cube, (2, 1, 1), unit).cells()["volume_ml"] for unit in ("mm", "cm")] == pytest.approx([2, 2000])
    assert "volume_ml" not in measured(cube, (2, 1, 1), "µm").cells() | measured(cube[0], (1, 1), "mm").cells()


@pytest.mark.parametrize("value", [True, np.uint8(255), np.int16(-32768), np.float16(60000), np.uint64(2**63)])
def test_no_type_overflows(value):
    row = object_row(Image(np.full((300, 300), value), "YX"), np.s_[0:300, 0:300], np.ones((300, 300)), id=1)
    assert row.sums + row.means + row.sds + row.minima == (90000 * int(value), int(value), 0, int(value))


def test_blocks_add_up_to_the_whole():
    mask, data = blob((12, 18, 24), 1), 1e6 + noise(12, 18, 24, 2)
    data[:6, ..., 0], data[:, ::3, :, 1] = np.nan, np.inf
    image = Image(data, "ZYXC", {"Z": 3, "Y": 0.5, "X": 0.8}, "mm", {"X": 5}, OBLIQUE)
    mask[:6, :6] = False
    regions = itertools.product(*([slice(at, at + 6) for at in range(0, size, 6)] for size in mask.shape))
    row = measure_blocks(image, ((region, mask[region]) for region in regions), id=1, time=None)
    whole = object_row(image, whole_region(mask.shape), mask, id=1)
    assert row.cells() == pytest.approx(whole.cells() | {"surface": None, "solidity": None})


def test_only_what_a_spreadsheet_would_change_is_escaped(tmp_path):
    risky = ["=1+1", "+A1", "-2", "@SUM(A1)", "\t1", " =1", "007", "1-2", "1e5", "SEPT2", "March 1", "TRUE", "#N/A"]
    risky += ["1.50", "50%", "(3)", "$5", "12:30", "5 pm", "2-Mar", "2310009E13", "1234567890123456"]
    plain = ["", "nucleus 3", 'a, "b"\nc', "Zellkern ü", "marrow", "marker 2", "核", "May", "#3", "(left)", "?"]
    plain += ["5HT", "5-HT2A", "3T3", "53BP1", "2nd cell", "4E-BP1", "1a", "488", "488 nm"]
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


@pytest.mark.parametrize("shape", [(40, 50), (12, 20, 30)])
def test_a_batch_gives_each_objects_own_row_in_order(shape, monkeypatch):
    monkeypatch.setattr(table, "BATCH_OBJECTS", 25)
    monkeypatch.setattr(table, "READ_SIDES", {2: 8, 3: 8})
    rng, axes, objects = np.random.default_rng(0), "ZYX"[-len(shape) :], []
    image = Image(noise(2, *shape), f"T{axes}", dict(zip(axes, (3, 0.5, 1), strict=False)))
    for id in range(1, 61):
        starts = rng.integers(0, shape)
        region = region_around(starts, starts + rng.integers(1, 12, len(shape)), 0, shape)
        mask = rng.random(extent(region)) < rng.random()
        mask.flat[rng.integers(mask.size)] = True
        objects.append(ObjectMask(id, id % 2, region, mask))
    for row, own in zip(object_rows(image, objects), objects, strict=True):
        assert row.cells() == pytest.approx(object_row(image, own.region, own.mask, id=own.id, time=own.time).cells())
        assert row.sums == (image.data[own.time][own.region][own.mask].sum(),)
        points = np.argwhere(own.mask)
        if np.linalg.matrix_rank(points - points[0]) == len(shape):
            assert row.solidity == len(points) / convex_hull_image(own.mask, offset_coordinates=False).sum()


def test_a_cell_in_a_sagittal_cine_moves_towards_the_head():
    sagittal = np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]])
    image = Image(noise(2, 9, 9), "TYX", {"Y": 2, "X": 2}, "mm", {"Z": 50, "Y": 0, "X": 7}, sagittal)
    first, second = (object_row(image, np.s_[y : y + 1, 1:2], [[1]], id=1, time=t) for t, y in enumerate((4, 1)))
    assert second.centroid == {"Z": 48, "Y": 2, "X": 7}
    assert second.in_track((), first, 0.5).speed == 12
