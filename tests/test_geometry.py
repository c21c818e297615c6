"""Values, axes and geometry, against each format's own library."""

import json
import struct
import sys
from dataclasses import replace

import imagecodecs
import mrcfile
import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from image_files import OBLIQUE, SAGITTAL, noise, write_itk, write_ome_zarr

import napari_graphseg as gs
from napari_graphseg.io.formats import mrc, nifti, tiff
from napari_graphseg.io.formats import nrrd as nrrd_format
from napari_graphseg.io.image import Image
from napari_graphseg.io.labels.label_image import read_ids
from napari_graphseg.io.placement import placed_like

SUFFIXES = [".tif", ".ome.tif", ".nii.gz", ".nrrd", ".ome.zarr"]
LPS = {"space": "left-posterior-superior"}


def write_ngff(path, levels, axes, transforms=None, **attributes):
    datasets = [
        {"path": str(n)} | ({"coordinateTransformations": transforms} if transforms else {}) for n in range(len(levels))
    ]
    pyramid = {"version": "0.4" if transforms else "0.3", "axes": axes, "datasets": datasets}
    group = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [pyramid], **attributes})
    for number, level in enumerate(levels):
        group.create_array(str(number), data=level)


def pyramid_of(path):
    return zarr.open_group(path).attrs["multiscales"][0]


def assert_same_place(first, second):
    first, second = sitk.ReadImage(first), sitk.ReadImage(second)
    assert first.GetSize() == second.GetSize()
    for part in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(first, part)() == pytest.approx(getattr(second, part)(), rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("fields", [{"unit": "um"}, {"unit": "micron"}, {}])
def test_imagej_with_dots_a_centimetre(tmp_path, fields):
    tags = {"resolution": (20000, 40000), "resolutionunit": "centimeter"}
    tifffile.imwrite(tmp_path / "a.tif", noise(9, 9), imagej=True, metadata=fields, **tags)
    image = gs.read_image(tmp_path / "a.tif")
    assert (image.voxel_size, image.unit) == ((0.25, 0.5), "µm")


def test_micro_manager_is_read_by_its_ome_xml(tmp_path, monkeypatch):
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 3}
    tifffile.imwrite(
        tmp_path / "a.ome.tif", noise(5, 9, 9), metadata=sizes, extratags=[(51123, "s", 0, '{"a": 1234}', False)]
    )
    index = {"MajorVersion": 0, "Summary": {"MicroManagerVersion": "2", "Frames": 1, "Slices": 5}}
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        index["IndexMap"] = np.array([[0, z, 0, 0, page.offset] for z, page in enumerate(file.pages)], np.uint32)
    monkeypatch.setattr(tifffile.tifffile, "read_micromanager_metadata", lambda *_, **__: index)
    with tifffile.TiffFile(tmp_path / "a.ome.tif") as file:
        assert file.series[0].kind == "mmstack"
    assert gs.read_image(tmp_path / "a.ome.tif").voxel_size == (3, 0.5, 0.5)


@pytest.mark.parametrize("largest", [0, 2**20])
@pytest.mark.parametrize(("offset", "dtype"), [(-32768, np.int16), (-33792, np.float32)])
def test_imagej_calibration(tmp_path, monkeypatch, largest, offset, dtype):
    monkeypatch.setattr(tiff, "LARGEST_LOADED", largest)
    values = noise(9, 9).astype(int) - 1000
    fields = {"cf": 0, "c0": offset, "c1": 1, "min": -160 - offset, "max": 240 - offset}
    tifffile.imwrite(tmp_path / "a.tif", (values - offset).astype(np.uint16), imagej=True, metadata=fields)
    image = gs.read_image(tmp_path / "a.tif")
    assert np.array_equal(image.data, values)
    assert (image.data.dtype, image.window) == (dtype, (-160, 240))


def test_a_project_on_uncalibrated_values_opens(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(9, 9), imagej=True, metadata={"cf": 0, "c0": -32768, "c1": 1})
    gs.Project.create(tmp_path / "a.tif.graphseg", Image(noise(9, 9), "YX", path=tmp_path / "a.tif")).close()
    with gs.Project(tmp_path / "a.tif") as project:
        assert np.array_equal(project.case.image.data, noise(9, 9))


@pytest.mark.parametrize("samples", [2, 3, 4])
def test_a_png_of_16_bits(tmp_path, samples):
    data = noise(5, 7, samples)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(data))
    assert np.array_equal(gs.read_image(tmp_path / "a.png").data, data[..., 0] if samples == 2 else data)


@pytest.mark.parametrize("suffix", [".tif", ".png", ".bmp"])
def test_a_palette_gives_colours_to_an_image_and_ids_to_labels(tmp_path, suffix):
    picture = PIL.Image.fromarray(noise(9, 9, 3).astype(np.uint8)).quantize(20)
    picture.save(tmp_path / f"a{suffix}")
    image = gs.read_image(tmp_path / f"a{suffix}")
    assert np.array_equal(image.data, picture.convert("RGB"))
    assert np.array_equal(read_ids(image), picture)


def test_a_ramp_only_tints(tmp_path):
    green = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", noise(9, 9).astype(np.uint8), colormap=green)
    assert gs.read_image(tmp_path / "a.tif").axes == "YX"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_nothing_is_measured_or_written_with_an_unknown_step(tmp_path, suffix):
    tifffile.imwrite(
        tmp_path / "a.ome.tif", noise(5, 9, 9), metadata={"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    )
    with gs.Project(tmp_path / "a.ome.tif") as project:
        project.paint((), np.s_[1:3, 1:3, 1:3], np.ones((2, 2, 2), int))
        assert [(row.size, row.unit) for row in project.table()] == [(8, "px")]
        project.export_labels(tmp_path / f"b{suffix}")
    back = gs.read_image(tmp_path / f"b{suffix}")
    assert (back.lacks_slice_step, back.unit, back.spacing["X"]) == (True, "µm", 0.5)


@pytest.mark.parametrize("step", [1, 3])
def test_a_project_keeps_the_step_that_it_was_given(tmp_path, step):
    tifffile.imwrite(
        tmp_path / "a.ome.tif", noise(5, 9, 9), metadata={"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    )
    image = gs.read_image(tmp_path / "a.ome.tif").with_spacing({"Z": step}, "µm")
    with gs.Project.create(tmp_path / "a.graphseg", image) as project:
        project.paint((), np.s_[1:3, 1:3, 1:3], np.ones((2, 2, 2), int))
    with gs.Project(tmp_path / "a.graphseg") as project:
        assert [(row.size, row.unit) for row in project.table()] == [(pytest.approx(2 * step), "µm")]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_labels_get_no_unit_that_their_image_lacks(tmp_path, suffix):
    gs.write_labels(tmp_path / f"a{suffix}", noise(5, 9, 9), Image(noise(5, 9, 9), "ZYX", dict.fromkeys("ZYX", 2)))
    back = gs.read_image(tmp_path / f"a{suffix}")
    assert (back.unit, back.is_medical) == (None, False)


def test_what_a_nifti_tells(tmp_path):
    file = nibabel.Nifti1Image(noise(4, 5, 6), np.diag([2, 2, 2, 1]))
    file.header["cal_min"], file.header["cal_max"] = -160, 240
    nibabel.save(file, tmp_path / "a.nii.gz")
    (tmp_path / "a.json").write_text(json.dumps({"Modality": "CT"}))
    image = gs.read_image(tmp_path / "a.nii.gz")
    assert (image.unit, image.is_medical, image.modality, image.window) == ("mm", True, "CT", (-160, 240))


def test_a_large_scaled_nifti_is_lazy(tmp_path, monkeypatch):
    monkeypatch.setattr(nifti, "LARGEST_LOADED", 0)
    nibabel.save(nibabel.Nifti1Image(noise(4, 5, 6) / 7 - 99, np.eye(4), dtype=np.int16), tmp_path / "a.nii")
    data = gs.read_image(tmp_path / "a.nii").data
    assert not isinstance(data, np.ndarray)
    assert data[2:4] == pytest.approx(nibabel.load(tmp_path / "a.nii").get_fdata().T[2:4], abs=1e-3)


@pytest.mark.parametrize("labels", ["b.nrrd", "b.nii"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nii"])
def test_micrometres_overlay_in_itk(tmp_path, name, labels):
    affine = nibabel.affines.from_matvec(np.diag([0.5, 0.5, 2]), [10, 20, 30])
    file = nibabel.Nifti1Image(noise(4, 5, 6), affine)
    file.header.set_xyzt_units("micron")
    nibabel.save(file, tmp_path / "a.nii")
    place = {"space directions": affine[:3, :3], "space origin": affine[:3, 3], "space units": ["um"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), noise(4, 5, 6), LPS | place)
    image = gs.read_image(tmp_path / name)
    gs.write_labels(tmp_path / labels, image.data, image)
    assert_same_place(tmp_path / name, tmp_path / labels)
    back = gs.read_image(tmp_path / labels)
    assert back.affine[:3] * {"mm": 1000, "µm": 1}[back.unit] == pytest.approx(image.affine[:3])


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("labels", ["b.nrrd", "b.nii"])
def test_one_slice_is_flat_and_keeps_its_place(tmp_path, suffix, labels):
    write_itk(tmp_path / f"a{suffix}", noise(1, 5, 6), OBLIQUE)
    image = gs.read_image(tmp_path / f"a{suffix}")
    assert (image.axes, image.frame().spacing) == ("YX", pytest.approx((0.75, 0.5)))
    for shape in ((5, 6), (1, 5, 6)):
        gs.write_labels(tmp_path / labels, noise(*shape), image, overwrite=True)
        assert_same_place(image.path, tmp_path / labels)


def test_zarr_axes_of_length_one(tmp_path):
    data = noise(1, 2, 1, 8, 8)
    write_ngff(tmp_path / "a.zarr", [data, data[..., ::2, ::2]], list("tczyx"))
    image = gs.read_image(tmp_path / "a.zarr")
    assert image.axes == image.coarser[0].axes == "CYX"
    assert np.array_equal(image.frame().pixels[2:5, 1:4], np.moveaxis(data.squeeze(), 0, -1)[2:5, 1:4])
    assert np.array_equal(gs.read_image(tmp_path / "a.zarr", "TCZYX").data, data)
    gs.write_labels(tmp_path / "b.zarr", data[0, 0, 0], image)
    assert np.array_equal(zarr.open_group(tmp_path / "b.zarr")["0"], data[:, 0])
    scales = [own["coordinateTransformations"][0]["scale"] for own in pyramid_of(tmp_path / "b.zarr")["datasets"]]
    assert scales == [[1, 1, 1, 1], [1, 1, 2, 2]]


def test_a_project_that_counts_an_axis_of_length_one_opens(tmp_path):
    write_itk(tmp_path / "a.nii", noise(1, 5, 6))
    with gs.Project.create(tmp_path / "a.nii.graphseg", gs.read_image(tmp_path / "a.nii", "ZYX")) as project:
        project.paint((), np.s_[0:1, 1:3, 1:3], np.ones((1, 2, 2), int))
    for name in ("a.nii", "a.nii.graphseg"):
        with gs.Project(tmp_path / name) as project:
            assert [row.voxels for row in project.table()] == [4]


def test_zarr_labels_repeat_the_time_transform_and_take_any_id(tmp_path):
    axes = [{"name": "t", "type": "time", "unit": "minute"}, *({"name": a, "type": "space"} for a in "yx")]
    transforms = [{"type": "scale", "scale": [5, 0.5, 0.5]}, {"type": "translation", "translation": [20, 0, 0]}]
    write_ngff(tmp_path / "a.zarr", [noise(2, 4, 4)], axes, transforms)
    gs.write_labels(tmp_path / "b.zarr", np.full((2, 4, 4), 2**32), gs.read_image(tmp_path / "a.zarr"))
    pyramid = pyramid_of(tmp_path / "b.zarr")
    assert (pyramid["axes"], pyramid["datasets"][0]["coordinateTransformations"]) == (axes, transforms)
    assert zarr.open_group(tmp_path / "b.zarr")["0"][1, 2, 3] == 2**32


def test_a_plate_and_its_wells(tmp_path):
    plate = zarr.create_group(
        tmp_path / "p.zarr", attributes={"ome": {"plate": {"wells": [{"path": "A/1"}, {"path": "B/2"}]}}}
    )
    for number, well in enumerate(("A/1", "B/2")):
        plate.create_group(well, attributes={"ome": {"well": {"images": [{"path": "0"}]}}})
        write_ome_zarr(tmp_path / "p.zarr" / well / "0", noise(2, 2, 4, 4) + number)
    first, second = gs.read_image(tmp_path / "p.zarr"), gs.read_image(tmp_path / "p.zarr/B/2")
    assert np.array_equal(first.data[...] + 1, second.data)
    assert "2 wells, of which A/1 is read" in first.notes[0]
    assert not second.notes


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2", "ascii"])
@pytest.mark.parametrize("dtype", ["<i2", ">f4"])
def test_nrrd_needs_no_extra(tmp_path, monkeypatch, encoding, dtype):
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    monkeypatch.setattr(nrrd_format, "LARGEST_LOADED", 0)
    data, fields = noise(4, 5, 6).astype(dtype), {"space": "RAS", "space directions": np.diag([1, 2, 3])}
    nrrd.write(str(tmp_path / "a.nrrd"), data, fields | {"encoding": encoding}, index_order="C")
    image = gs.read_image(tmp_path / "a.nrrd")
    assert np.array_equal(image.data, data)
    assert np.array_equal(np.diag(image.affine), (3, -2, -1, 1))
    assert (type(image.data) is np.ndarray) == (encoding != "raw")


@pytest.mark.parametrize(
    ("name", "axis", "kind", "letter"),
    [("a", 3, "time", "T"), ("a.seq", 0, "list", "T"), ("a.seq", 3, "list", "T"), ("a", 0, "vector", "C")],
)
def test_the_fourth_axis_of_a_nrrd(tmp_path, name, axis, kind, letter):
    data, kinds = noise(6, 5, 4, 3), ["domain"] * 3
    kinds.insert(axis, kind)
    fields = LPS | {"kinds": kinds, "space directions": np.insert(np.diag([1.0, 2, 3]), axis, np.nan, 0)}
    if "seq" in name:
        fields |= {
            f"axis {axis} index {key}": value
            for key, value in (("type", "numeric"), ("values", "0 40 80"), ("unit", "ms"))
        }
    nrrd.write(str(tmp_path / f"{name}.nrrd"), np.moveaxis(data, 3, axis), fields)
    image = gs.read_image(tmp_path / f"{name}.nrrd")
    assert np.array_equal(np.moveaxis(image.data, image.axes.index(letter), 0), data.T)
    assert (image.voxel_size, image.spacing.get("T")) == ((3, 2, 1), 0.04 if "seq" in name else None)


@pytest.mark.parametrize("dtype", ["i1", ">i2", "f2", "f4"])
@pytest.mark.parametrize("largest", [0, 2**20])
def test_mrc(tmp_path, monkeypatch, dtype, largest):
    monkeypatch.setattr(mrc, "LARGEST_LOADED", largest)
    data = (noise(4, 5, 6) % 100).astype(dtype)
    with mrcfile.new(tmp_path / "a.mrc", data) as file:
        file.set_extended_header(np.zeros(24, "V1"))
        file.voxel_size, file.header.origin = (2, 3, 4), (10, 20, 30)
    image = gs.read_image(tmp_path / "a.mrc")
    assert np.array_equal(image.data, data)
    assert (image.voxel_size, image.unit, image.origin) == ((4, 3, 2), "Å", {"Z": 30, "Y": 20, "X": 10})
    assert (type(image.data) is np.ndarray) == bool(largest)


def test_mrc_in_another_order_with_the_unsigned_bytes_of_imod(tmp_path):
    data = noise(4, 5, 6).astype(np.uint8)
    with mrcfile.new(tmp_path / "a.rec", data.view(np.int8)) as file:
        file.header.mapc, file.header.mapr, file.header.maps = 3, 1, 2
    with (tmp_path / "a.rec").open("r+b") as stream:
        stream.seek(152)
        stream.write(struct.pack("<ii", 1146047817, 0))
    image = gs.read_image(tmp_path / "a.rec")
    assert np.array_equal(image.data, data.transpose(2, 0, 1))
    assert (image.voxel_size, image.unit) == (None, None)


@pytest.mark.parametrize("suffix", ["czi", "nd2", "lif"])
def test_a_makers_format_names_what_to_install(tmp_path, monkeypatch, suffix):
    monkeypatch.setitem(sys.modules, "bioio", None)
    (tmp_path / f"a.{suffix}").touch()
    with pytest.raises(gs.InputError, match=f"pip install bioio bioio-{suffix}$"):
        gs.read_image(tmp_path / f"a.{suffix}")


def test_czi(tmp_path):
    pytest.importorskip("bioio_czi", reason="It needs the microscopy extra.")
    from pylibCZIrw import czi

    data = noise(2, 3, 8, 9)
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for channel, depth in np.ndindex(2, 3):
            file.write(data[channel, depth, ..., None], plane={"C": channel, "Z": depth})
        file.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, scale_x=5e-7, scale_y=5e-7, scale_z=2e-6)
    image = gs.read_image(tmp_path / "a.czi")
    assert np.array_equal(image.data, data)
    assert (image.axes, image.unit, image.channel_names) == ("CZYX", "µm", ("DAPI", "GFP"))
    assert image.voxel_size == pytest.approx((2, 0.5, 0.5))


def test_a_new_spacing_keeps_the_levels_over_each_other():
    image = Image(noise(64, 64), "YX", origin={"Y": 10, "X": 0})
    image = replace(image, coarser=(image.level_of(noise(4, 4)),)).with_spacing({"Y": 0.25, "X": 0.5}, "µm")
    assert image.coarser[0].affine @ (0, 1, 0, 1) == pytest.approx(image.affine @ (0, 23.5, 7.5, 1))


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("axes", ["YX", "TYX"])
@pytest.mark.parametrize("thickness", [{}, {"Z": 5.0}])
def test_labels_of_a_sagittal_plane_come_back(tmp_path, suffix, axes, thickness):
    labels, origin = noise(*(3, 6, 7)[-len(axes) :]), {"Z": 30.0, "Y": -4.0, "X": 9.0}
    like = Image(labels, axes, {"Y": 0.3, "X": 0.7, **thickness}, "mm", origin, SAGITTAL[::-1, ::-1], is_medical=True)
    gs.write_labels(tmp_path / f"a{suffix}", labels, like)
    back = gs.read_image(tmp_path / f"a{suffix}")
    assert back.affine[:, 1:] == pytest.approx(like.affine[:, 1:], abs=1e-5)
    assert np.array_equal(placed_like(back, like, is_labels=True).data[...], labels)


@pytest.mark.parametrize(
    ("shape", "fields"),
    [
        ((4, 5, 6), {"sform_code": 1, "pixdim": [1, 0.5, 0.25, 2, 1, 1, 1, 1]}),
        ((4, 5), {"sform_code": 1, "srow_x": [0.5, 0, 0, 0], "srow_y": [0, 0.25, 0, 0]}),
        ((4, 5), {"xyzt_units": 130, "pixdim": [1, 0.5, 0.25, 1, 1, 1, 1, 1]}),
    ],
)
def test_a_nifti_with_a_careless_header(tmp_path, shape, fields):
    file = nibabel.Nifti1Image(noise(*shape), None)
    for name, value in fields.items():
        file.header[name] = value
    nibabel.save(file, tmp_path / "a.nii")
    image = gs.read_image(tmp_path / "a.nii")
    assert (image.voxel_size[-2:], image.unit) == ((0.25, 0.5), "mm")
    assert abs(np.linalg.det(image.direction)) == 1
    gs.write_labels(tmp_path / "a.nrrd", image.data, image)


def test_a_metaimage_states_no_seconds(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(noise(2, 3, 4, 5), isVector=False), tmp_path / "a.mha")
    image = gs.read_image(tmp_path / "a.mha")
    assert (image.axes, image.spacing.get("T")) == ("TZYX", None)


def test_what_is_transparent_in_a_mask_is_background(tmp_path):
    painted = np.full((5, 6, 4), (255, 255, 255, 0), np.uint8)
    painted[1:3, 2:5, 3] = 255
    PIL.Image.fromarray(painted).save(tmp_path / "a.png")
    assert np.array_equal(read_ids(gs.read_image(tmp_path / "a.png")), painted[..., 3])
