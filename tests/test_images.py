import sys

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from image_files import OBLIQUE, noise, write_dicom, write_itk, write_ome_set, write_ome_zarr

import napari_graphseg as gs
from napari_graphseg.io.arrays.views import view
from napari_graphseg.io.formats import tiff
from napari_graphseg.io.image import Image
from napari_graphseg.io.reading import images_in


@pytest.mark.parametrize("unit", ["micron", "um", "\\u00B5m", "Microns"])
def test_imagej(tmp_path, unit):
    data, fields = (
        noise(2, 5, 3, 12, 14),
        {"axes": "TZCYX", "spacing": 2.5, "unit": unit, "finterval": 2, "tunit": "min"},
    )
    tifffile.imwrite(tmp_path / "a.TIF", data, imagej=True, resolution=(4, 2), metadata=fields | {"xorigin": 8})
    image = gs.read_image(tmp_path / "a.TIF")
    assert (image.axes, image.unit, image.origin) == ("TZCYX", "µm", {"X": -2})
    assert image.spacing == {"T": 120, "Z": 2.5, "Y": 0.5, "X": 0.25}
    pixels, spacing, channel_axis = image.frame(1)
    assert np.array_equal(pixels, np.moveaxis(data[1], 1, -1))
    assert (spacing, channel_axis) == ((2.5, 0.5, 0.25), 3)
    for time in (None, 2, -1):
        with pytest.raises(gs.InputError, match="from 0 to 1"):
            image.frame(time)


@pytest.mark.parametrize(("pixel", "step"), [(0.25, 1), (250, 250)])
def test_a_missing_slice_step_is_asked_for(tmp_path, pixel, step):
    fields = {"axes": "ZYX", "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 9, 9), imagej=True, resolution=(1 / pixel,) * 2, metadata=fields)
    image = gs.read_image(tmp_path / "a.tif")
    assert "Z" not in image.spacing
    assert image.frame().spacing == pytest.approx((step, pixel, pixel))
    assert image.lacks_slice_step
    assert "no distance between slices" in image.notes[0]


def test_ome_with_mixed_units_and_a_pyramid(tmp_path):
    data = noise(5, 32, 32)
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 300, "PhysicalSizeZUnit": "nm"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        writer.write(data, subifds=1, metadata={"axes": "ZYX", **sizes})
        writer.write(data[:, ::2, ::2], subfiletype=1)
    image = gs.read_image(tmp_path / "a.ome.tif")
    assert image.voxel_size == pytest.approx((0.3, 0.5, 0.5))
    assert np.array_equal(image.levels[1], data[:, ::2, ::2])
    assert image.coarser[0].voxel_size == pytest.approx((0.3, 1, 1))


@pytest.mark.parametrize(("dots", "unit", "spacing"), [(300, "inch", {}), (20000, "centimeter", {"Y": 0.5, "X": 0.5})])
def test_a_print_resolution_is_no_spacing(tmp_path, dots, unit, spacing):
    tifffile.imwrite(tmp_path / "a.tif", noise(9, 9), resolution=(dots, dots), resolutionunit=unit)
    assert gs.read_image(tmp_path / "a.tif").spacing == spacing


@pytest.mark.parametrize("options", [{"photometric": "minisblack"}, {"photometric": "rgb", "planarconfig": "separate"}])
def test_a_stack_of_three_is_not_guessed(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", noise(3, 12, 12), **options)
    with pytest.raises(gs.InputError, match=r"a\.tif.*length 3 is depth"):
        gs.read_image(tmp_path / "a.tif").frame()
    assert gs.read_image(tmp_path / "a.tif", axes="cyx").frame().channel_axis == 2
    with pytest.raises(gs.InputError, match="do not fit"):
        gs.read_image(tmp_path / "a.tif", axes="YX")


def test_a_long_plain_stack_is_depth(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(9, 12, 12))
    image = gs.read_image(tmp_path / "a.tif")
    assert image.axes == "ZYX"
    assert "taken for depth" in image.notes[0]


def test_channels_and_colours_merge_without_alpha():
    data = noise(2, 6, 7, 4)
    pixels, _, channel_axis = Image(zarr.array(data), "CYXS").frame()
    assert (pixels.shape, channel_axis) == ((6, 7, 6), 2)
    assert np.array_equal(pixels[1:3, ::2, :], np.concatenate(data[..., :3], axis=-1)[1:3, ::2])


@pytest.mark.parametrize("key", [np.s_[...], np.s_[-1], np.s_[1:, ..., 2], np.s_[::-1, 1:4:2], np.s_[3:1], (0, 1, 2)])
def test_a_view_is_sliced_like_an_array(key):
    data = noise(4, 2, 5, 6)
    assert np.array_equal(view(zarr.array(data), "XTYZ", "ZYX", {"T": 1})[key], data[:, 1].T[key])


@pytest.mark.parametrize("options", [{}, {"compression": "lzw"}, {"byteorder": ">"}, {"tile": (16, 16)}])
def test_a_large_tiff_is_lazy(tmp_path, monkeypatch, options):
    monkeypatch.setattr(tiff, "LARGEST_LOADED", 0)
    data = noise(9, 32, 32)
    tifffile.imwrite(tmp_path / "a.tif", data, **options)
    pixels = gs.read_image(tmp_path / "a.tif").frame().pixels
    assert type(pixels) is not np.ndarray
    assert np.array_equal(pixels[2:5, 3:20, :], data[2:5, 3:20])


@pytest.mark.parametrize("largest", [0, 10**6])
@pytest.mark.parametrize("compression", [None, "tiff_lzw", "jpeg"])
def test_a_tiff_of_luma_and_chroma_is_read_as_rgb(tmp_path, monkeypatch, compression, largest):
    monkeypatch.setattr(tiff, "LARGEST_LOADED", largest)
    colour = (200, 60, 120)
    PIL.Image.new("RGB", (32, 16), colour).convert("YCbCr").save(tmp_path / "a.tif", compression=compression)
    pixels = gs.read_image(tmp_path / "a.tif").frame().pixels
    assert pixels.shape == (16, 32, 3)
    assert np.allclose(pixels[2:5, 3:20, :], colour, atol=3)


@pytest.mark.parametrize(
    ("mode", "suffix", "axes"),
    [("I;16", "png", "YX"), ("LA", "png", "YX"), ("P", "png", "YXS"), ("RGBA", "png", "YXS"), ("CMYK", "jpg", "YXS")],
)
def test_pictures(tmp_path, mode, suffix, axes):
    PIL.Image.new(mode, (7, 5)).save(tmp_path / f"a.{suffix}")
    image = gs.read_image(tmp_path / f"a.{suffix}")
    assert (image.axes, image.frame().pixels.shape) == (axes, (5, 7, 3)[: len(axes)])


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_medical_geometry(tmp_path, suffix):
    data = noise(4, 5, 6)
    volume = write_itk(tmp_path / f"ä b{suffix}", data, OBLIQUE)
    image = gs.read_image(tmp_path / f"ä b{suffix}")
    assert np.array_equal(image.data, data)
    assert (image.axes, image.unit, image.is_medical) == ("ZYX", "mm", True)
    assert (image.affine @ (3, 2, 1, 1))[2::-1] == pytest.approx(volume.TransformIndexToPhysicalPoint((1, 2, 3)), 1e-5)


def test_nifti_that_is_sheared_scaled_and_beside_its_namesake(tmp_path):
    affine, data = np.array([[1, 0, 0.5, 10], [0, 2, 0, 20], [0, 0, 3, 30], [0, 0, 0, 1]]), noise(6, 5, 4)
    nibabel.save(nibabel.Nifti1Image(data, np.eye(4)), tmp_path / "a.nii")
    file = nibabel.Nifti1Image(data, affine)
    file.header.set_slope_inter(2, -1000)
    nibabel.save(file, tmp_path / "a.nii.gz")
    image = gs.read_image(tmp_path / "a.nii.gz")
    assert np.array_equal(image.data, 2.0 * data.T - 1000)
    assert image.affine @ (2, 1, 1, 1) == pytest.approx((36, -22, -12, 1))


def test_nifti_colours_and_vectors(tmp_path):
    data = noise(4, 5, 6, 3).astype(np.uint8)
    colours = data.view([(colour, "u1") for colour in "RGB"])[..., 0].T
    for stored, axes in ((colours, "ZYXS"), (data.transpose(2, 1, 0, 3)[:, :, :, None], "CZYX")):
        nibabel.save(nibabel.Nifti1Image(stored, np.eye(4)), tmp_path / "a.nii")
        image = gs.read_image(tmp_path / "a.nii")
        assert image.axes == axes
        assert np.array_equal(image.frame().pixels, data)


def test_dicom_is_sorted_by_position_from_a_folder_or_any_slice(tmp_path):
    data = noise(5, 8, 9)
    files = write_dicom(tmp_path, data)
    (tmp_path / "notes.txt").write_text("not a slice")
    for path in (tmp_path, files[2]):
        image = gs.read_image(path)
        assert np.array_equal(image.data, data)
        assert (image.voxel_size, image.unit) == ((2.5, 0.5, 0.5), "mm")
    write_dicom(tmp_path, data[:3], series="2")
    assert gs.read_image(files[0]).data.shape == data.shape
    with pytest.raises(gs.InputError, match="2 DICOM series"):
        gs.read_image(tmp_path)


def test_a_tilted_gantry(tmp_path):
    write_dicom(tmp_path, noise(5, 8, 9), step=(0, 1, 2))
    assert gs.read_image(tmp_path).affine[:3] @ (4, 0, 0, 1) == pytest.approx((8, 4, 0))


def test_a_missing_dicom_slice(tmp_path):
    write_dicom(tmp_path, noise(5, 8, 9))[2].unlink()
    with pytest.raises(gs.InputError, match=r"2\.5 to 5 mm apart"):
        gs.read_image(tmp_path)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_a_cut_dicom_slice(tmp_path, share):
    last = write_dicom(tmp_path, noise(5, 64, 64))[-1]
    last.write_bytes(last.read_bytes()[: int(share * last.stat().st_size)])
    with pytest.raises(gs.InputError, match=last.name):
        gs.read_image(tmp_path)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ome_zarr(tmp_path, zarr_format):
    data = noise(2, 4, 16, 16)
    write_ome_zarr(tmp_path / "a.ome.zarr", data, zarr_format)
    image = gs.read_image(tmp_path / "a.ome.zarr")
    assert isinstance(image.data, zarr.Array)
    assert (image.axes, image.unit, image.voxel_size) == ("CZYX", "µm", (2, 0.5, 0.5))
    assert image.origin == {"Z": 10, "Y": 20, "X": 30}
    assert np.array_equal(image.levels[1], data[..., ::2, ::2])
    assert np.array_equal(image.frame().pixels[1:3, 2:5, 4:9, :], np.moveaxis(data, 0, -1)[1:3, 2:5, 4:9])


WRITERS = {
    "plain.tif": lambda path, data: tifffile.imwrite(path, data, metadata=None),
    "zlib.tif": lambda path, data: tifffile.imwrite(path, data, compression="zlib", metadata=None),
    "imagej.tif": lambda path, data: tifffile.imwrite(path, data, imagej=True),
    "a.ome.tif": tifffile.imwrite,
    "a.png": lambda path, data: PIL.Image.fromarray(data[0]).save(path),
    **dict.fromkeys(["a.nii", "a.nii.gz", "a.nrrd", "a.mha"], write_itk),
    **dict.fromkeys(
        ["zip.nrrd", "zip.mha"], lambda path, data: sitk.WriteImage(sitk.GetImageFromArray(data), path, True)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("share", [0, 0.002, 0.3, 0.6, 0.97])
def test_a_cut_file_is_named(tmp_path, name, share):
    path = tmp_path / name
    WRITERS[name](path, noise(10, 32, 32))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(gs.InputError, match=name):
        gs.read_image(path)


def test_what_is_no_image(tmp_path):
    (tmp_path / "a.txt").write_text("words")
    zarr.create_group(tmp_path / "plate.zarr")
    for name, cause in (("a.txt", "known format"), ("b.tif", "No such file"), ("plate.zarr", "one image in it")):
        with pytest.raises(gs.InputError, match=cause):
            gs.read_image(tmp_path / name)


def test_a_missing_extra_gives_the_command(tmp_path, monkeypatch):
    write_itk(tmp_path / "a.mha", noise(3, 4, 5))
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    with pytest.raises(gs.InputError, match="pip install SimpleITK"):
        gs.read_image(tmp_path / "a.mha")


def test_images_in_a_folder(tmp_path):
    for name in ("b10.tif", "B2.nii.gz", "._b1.tif", "notes.txt"):
        (tmp_path / name).touch()
    assert [path.name for path in images_in(tmp_path)] == ["B2.nii.gz", "b10.tif"]


def test_channel_names_of_tiffs(tmp_path):
    names = ["DAPI", "GFP"]
    tifffile.imwrite(tmp_path / "a.ome.tif", noise(3, 2, 9, 9), metadata={"axes": "ZCYX", "Channel": {"Name": names}})
    for name, labels in {"fiji.tif": names * 3, "planes.tif": [f"c:{c} z:{z}" for z in "123" for c in "12"]}.items():
        tifffile.imwrite(tmp_path / name, noise(3, 2, 9, 9), imagej=True, metadata={"axes": "ZCYX", "Labels": labels})
    for name in ("a.ome.tif", "fiji.tif"):
        assert gs.read_image(tmp_path / name).channel_names == ("DAPI", "GFP")
        assert gs.read_image(tmp_path / name, axes="TCYX").channel_names == ("DAPI", "GFP")
        assert gs.read_image(tmp_path / name, axes="CZYX").channel_names == ()
    assert gs.read_image(tmp_path / "planes.tif").channel_names == ()


def test_channel_names_of_every_zarr_level(tmp_path):
    write_ome_zarr(tmp_path / "a.zarr", noise(2, 4, 8, 8), zarr_format=2)
    zarr.open_group(tmp_path / "a.zarr").attrs["omero"] = {"channels": [{"color": "FF0000"}, {"label": "actin"}]}
    image = gs.read_image(tmp_path / "a.zarr")
    assert image.channel_names == image.coarser[0].channel_names == ("", "actin")


def test_colours_name_themselves_in_the_order_of_a_frame(tmp_path):
    PIL.Image.new("RGBA", (7, 5)).save(tmp_path / "a.png")
    assert gs.read_image(tmp_path / "a.png").channel_names == ("red", "green", "blue")
    image = Image(noise(2, 5, 7, 3), "CYXS").with_channel_names(["HE", "IHC"])
    assert np.array_equal(image.frame().pixels[..., image.channel_names.index("IHC red")], image.data[1, ..., 0])


@pytest.mark.parametrize("companion", [False, True])
def test_the_files_of_an_ome_set(tmp_path, companion):
    files = write_ome_set(tmp_path, noise(3, 9, 9), companion)
    image = gs.read_image(files[1])
    assert sorted(image.files) == sorted(files)
    assert image.channel_names == ("dye 0", "dye 1", "dye 2")


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_the_files_of_a_volume(tmp_path, suffix):
    write_itk(tmp_path / f"a b{suffix}", noise(3, 4, 5))
    assert sorted(gs.read_image(tmp_path / f"a b{suffix}").files) == sorted(tmp_path.iterdir())


@pytest.mark.parametrize("listed", ["s%02d.raw 1 3 1", "LIST\ns01.raw\ns02.raw\ns03.raw"])
@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.nhdr", "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 2 2 3\nencoding: raw\ndata file: "),
        ("a.mhd", "ObjectType = Image\nNDims = 3\nDimSize = 2 2 3\nElementType = MET_UCHAR\nElementDataFile = "),
    ],
)
def test_the_files_of_a_header_with_a_file_for_each_slice(tmp_path, name, header, listed):
    for number in (1, 2, 3):
        (tmp_path / f"s0{number}.raw").write_bytes(bytes([number] * 4))
    (tmp_path / name).write_text(f"{header}{listed}\n")
    assert sorted(gs.read_image(tmp_path / name).files) == sorted(tmp_path.iterdir())


def test_the_files_of_a_dicom_series(tmp_path):
    files = write_dicom(tmp_path, noise(3, 4, 5))
    assert sorted(gs.read_image(tmp_path).files) == sorted(files)
    write_dicom(tmp_path, noise(3, 4, 5), series="2")
    assert sorted(gs.read_image(files[1]).files) == sorted(files)
