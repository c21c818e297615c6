import shutil

import imagecodecs
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from dicom_files import AXIAL, OBLIQUE, SAGITTAL, enhanced, item, picture, save, save_all, slices, values
from pydicom import uid
from pydicom.encaps import encapsulate

import napari_graphseg as gs
from napari_graphseg.cli.files import listed_images
from napari_graphseg.io.image import Image
from napari_graphseg.io.reading import images_in

XRAY = {"kind": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX"}
ULTRASOUND = {"kind": uid.UltrasoundImageStorage, "Modality": "US"}


def assert_as_in_itk(image, volume):
    assert np.array_equal(image.data, sitk.GetArrayFromImage(volume))
    for voxel in [(0, 0, 0), (3, 0, 0), (0, 4, 0), (0, 0, 5)]:
        assert (image.affine @ (*voxel, 1))[2::-1] == pytest.approx(volume.TransformIndexToPhysicalPoint(voxel[::-1]))


def region(delta, units=3, **more):
    deltas = {"PhysicalDeltaX": delta, "PhysicalDeltaY": 2 * delta}
    return item(PhysicalUnitsXDirection=units, PhysicalUnitsYDirection=3, **deltas, **more)


@pytest.mark.parametrize("orientation", [AXIAL, SAGITTAL, OBLIQUE])
@pytest.mark.parametrize(
    ("dtype", "slope", "intercept", "kind"),
    [
        (np.int16, 1, -1024, uid.CTImageStorage),
        (np.uint16, 1, 0, uid.CTImageStorage),
        (np.uint16, 1.37, 0.1, uid.MRImageStorage),
        (np.uint8, -2, 7, uid.CTImageStorage),
    ],
)
def test_a_series_is_read_as_itk_reads_it(tmp_path, orientation, dtype, slope, intercept, kind):
    data = values(4, 5, 6, dtype=dtype)
    save_all(slices(data, orientation, kind=kind, RescaleSlope=slope, RescaleIntercept=intercept), tmp_path)
    volume = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    assert_as_in_itk(gs.read_image(tmp_path), volume)


@pytest.mark.parametrize("depths", [[0, 2, 4, 6], [6, 4, 2, 0]])
def test_an_enhanced_volume_keeps_the_order_of_its_frames(tmp_path, depths):
    image = gs.read_image(save(enhanced(values(4, 5, 6), depths), tmp_path / "a.dcm"))
    assert np.array_equal(image.data, values(4, 5, 6))
    assert [(image.affine @ (z, 0, 0, 1))[0] for z in range(4)] == depths


def test_what_a_series_says_about_itself(tmp_path):
    save_all(slices(values(3, 5, 6), WindowCenter=[40, 500], WindowWidth=[400, 2000]), tmp_path)
    image = gs.read_image(tmp_path)
    assert (image.is_medical, image.modality, image.window, image.is_inverted) == (True, "CT", (-160, 240), False)


def test_each_slice_and_frame_has_its_own_scale(tmp_path):
    data, slopes = np.full((3, 4, 4), 60000, np.uint16), [1, 2, 0.5]
    series = slices(data)
    for number, (dataset, slope) in enumerate(zip(series, slopes, strict=True)):
        dataset.RescaleSlope, dataset.RescaleIntercept = slope, 0
        save(dataset, tmp_path / "series" / str(number))
    groups = [{"PixelValueTransformationSequence": [item(RescaleSlope=s, RescaleIntercept=0)]} for s in slopes]
    for path in (tmp_path / "series", save(enhanced(data, [0, 1, 2], groups), tmp_path / "a.dcm")):
        assert gs.read_image(path).data[:, 0, 0].tolist() == [60000, 120000, 30000]


def test_a_table_of_values(tmp_path):
    table = item(LUTDescriptor=[3, 1, 16])
    table.add_new("LUTData", "US", [10, 300, 20])
    dataset = picture(np.array([[1, 2], [3, 1]], np.uint8), ModalityLUTSequence=[table])
    assert gs.read_image(save(dataset, tmp_path / "a.dcm")).data.tolist() == [[10, 300], [20, 10]]


@pytest.mark.parametrize(
    ("attributes", "size", "note"),
    [
        ({}, None, ""),
        ({"PixelSpacing": [0, 0]}, None, ""),
        ({"PixelSpacing": None, "ImagerPixelSpacing": [0.2, 0.1]}, (0.2, 0.1), "detector"),
        ({"PixelSpacing": [0.3, 0.3], "ImagerPixelSpacing": [0.2, 0.1]}, (0.3, 0.3), ""),
        ({"SequenceOfUltrasoundRegions": [region(0.7, units=4), region(0.025)]}, (0.5, 0.25), ""),
        ({"SequenceOfUltrasoundRegions": [region(0.025), region(0.05)]}, None, "differ in scale"),
        ({"SequenceOfUltrasoundRegions": [region(0.025, RegionLocationMaxX1=600)]}, None, "resized"),
    ],
)
def test_no_pixel_size_is_made_up(tmp_path, attributes, size, note):
    image = gs.read_image(save(picture(values(5, 6), **ULTRASOUND, **attributes), tmp_path / "a.dcm"))
    assert (image.axes, image.voxel_size, image.unit, image.is_medical) == ("YX", size, size and "mm", False)
    assert [note in own for own in image.notes] == [True] * bool(note)


def test_a_single_slice_is_flat_and_keeps_its_place(tmp_path):
    image = gs.read_image(save_all(slices(values(1, 5, 6), SAGITTAL), tmp_path))
    assert image.axes == "YX"
    assert image.affine[:3] @ (0, 2, 4, 1) == pytest.approx((29, -17, 10))


def test_monochrome1_keeps_its_values(tmp_path):
    image = gs.read_image(save(picture(values(5, 6), colours="MONOCHROME1", **XRAY), tmp_path / "a.dcm"))
    assert image.is_inverted
    assert np.array_equal(image.data, values(5, 6))


def test_colours(tmp_path):
    data = values(3, 5, 6, 3, dtype=np.uint8)
    image = gs.read_image(save_all(slices(data, colours="RGB"), tmp_path / "series"))
    assert (image.axes, image.data.tolist()) == ("ZYXS", data.tolist())
    red = picture(np.full((2, 2, 3), (76, 85, 255), np.uint8), colours="YBR_FULL")
    assert gs.read_image(save(red, tmp_path / "a.dcm")).data[0, 0] == pytest.approx((255, 0, 0), abs=1)
    indexed = picture(np.array([[0, 1], [1, 0]], np.uint8), colours="PALETTE COLOR")
    for colour, level in [("Red", 255), ("Green", 128), ("Blue", 3)]:
        indexed.add_new(f"{colour}PaletteColorLookupTableDescriptor", "US", [2, 0, 16])
        indexed.add_new(f"{colour}PaletteColorLookupTableData", "OW", np.array([0, level * 257], "<u2").tobytes())
    assert gs.read_image(save(indexed, tmp_path / "b.dcm")).data[0].tolist() == [[0, 0, 0], [255, 128, 3]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16])
@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless])
def test_compressed_pixels(tmp_path, syntax, dtype):
    data = (values(40, 48, dtype=int) - 100).astype(dtype)
    dataset, bits = picture(data), data.view(f"u{data.itemsize}")
    if syntax == uid.RLELossless:
        dataset.compress(syntax)
    else:
        encoded = {
            uid.JPEGLosslessSV1: imagecodecs.jpeg8_encode(bits, lossless=True, bitspersample=8 * data.itemsize),
            uid.JPEGLSLossless: imagecodecs.jpegls_encode(bits),
            uid.JPEG2000Lossless: imagecodecs.jpeg2k_encode(data, codecformat="j2k"),
        }
        dataset.PixelData, dataset.file_meta.TransferSyntaxUID = encapsulate([bytes(encoded[syntax])]), syntax
    assert np.array_equal(gs.read_image(save(dataset, tmp_path / "a.dcm")).data, data)


@pytest.mark.parametrize("has_times", [True, False])
def test_an_enhanced_file_with_two_times(tmp_path, has_times):
    data = values(2, 3, 5, 6)
    order = [(1, 0), (0, 2), (0, 0), (1, 2), (1, 1), (0, 1)] if has_times else list(np.ndindex(2, 3))
    groups = [{"FrameContentSequence": [item(TemporalPositionIndex=t + 1)]} if has_times else {} for t, _ in order]
    dataset = enhanced(np.array([data[place] for place in order]), [2 * z for _, z in order], groups)
    image = gs.read_image(save(dataset, tmp_path / "a.dcm"))
    assert (image.axes, image.spacing, len(image.notes)) == ("TZYX", {"Z": 2, "Y": 0.5, "X": 0.75}, not has_times)
    assert np.array_equal(image.data, data)


@pytest.mark.parametrize(("depth", "axes"), [(1, "TYX"), (2, "TZYX")])
@pytest.mark.parametrize(
    ("keyword", "times", "interval"),
    [("TriggerTime", [0, 40, 80], 0.04), ("AcquisitionTime", ["115959", "120001", "120003"], 2)],
)
def test_a_cine_folder_is_a_time_lapse(tmp_path, depth, axes, keyword, times, interval):
    data = values(3, depth, 5, 6)
    for frame, time in zip(data, times, strict=True):
        save_all(slices(frame, **{keyword: time}), tmp_path)
    image = gs.read_image(tmp_path)
    assert (image.axes, image.spacing["T"]) == (axes, pytest.approx(interval))
    assert np.array_equal(image.data, data.squeeze())
    assert listed_images([tmp_path]) == [tmp_path]


def test_a_time_point_that_lacks_a_slice_is_refused(tmp_path):
    data = values(5, 5, 6)
    save_all([*slices(data[:3], TriggerTime=0), *slices(data[3:], TriggerTime=40)], tmp_path)
    with pytest.raises(gs.InputError, match="1 to 2 images each"):
        gs.read_image(tmp_path)


def test_a_movie_in_one_file(tmp_path):
    dataset = picture(values(4, 5, 6), uid.UltrasoundMultiFrameImageStorage, Modality="US", FrameTime=25)
    image = gs.read_image(save(dataset, tmp_path / "a.dcm"))
    assert (image.axes, image.spacing, image.notes) == ("TYX", {"T": 0.025}, [])


def test_echoes_are_channels(tmp_path):
    data = values(2, 3, 5, 6)
    save_all(
        [*slices(data[0], EchoTime=4.6, InstanceNumber=1), *slices(data[1], EchoTime=12, InstanceNumber=2)], tmp_path
    )
    image = gs.read_image(tmp_path)
    assert image.channel_names == ("TE 4.6 ms", "TE 12 ms")
    assert np.array_equal(image.frame().pixels, np.moveaxis(data, 0, -1))


def test_a_second_copy_of_a_slice_is_not_a_time_point(tmp_path):
    save_all(slices(values(3, 5, 6)), tmp_path)
    shutil.copy(next(tmp_path.iterdir()), tmp_path / "copy")
    assert np.array_equal(gs.read_image(tmp_path).data, values(3, 5, 6))


def test_separate_pictures_are_an_image_each(tmp_path):
    files = [save(picture(values(5, 6) + n, **XRAY), tmp_path / f"{n}.dcm") for n in range(3)]
    assert images_in(tmp_path) == listed_images([tmp_path]) == files
    assert gs.read_image(files[1]).files == (files[1],)
    with pytest.raises(gs.InputError, match=r"3 DICOM series or separate images.*0\.dcm"):
        gs.read_image(tmp_path)


def test_a_dicom_file_hides_no_other_images(tmp_path):
    files = [save(slices(values(1, 5, 6))[0], tmp_path / "a.dcm"), tmp_path / "b.tif"]
    tifffile.imwrite(files[1], values(5, 6))
    assert listed_images([tmp_path]) == files


def test_scouts_are_apart(tmp_path):
    data = values(5, 5, 6)
    save_all([*slices(data[:3]), *slices(data[3:4], SAGITTAL), *slices(data[4:], OBLIQUE)], tmp_path)
    with pytest.raises(gs.InputError, match="3 DICOM series"):
        gs.read_image(tmp_path)
    assert sorted(gs.read_image(file).axes for file in images_in(tmp_path)) == ["YX", "YX", "ZYX"]
    dataset = enhanced(data[:2], [0, 1], [{}, {"PlaneOrientationSequence": [item(ImageOrientationPatient=SAGITTAL)]}])
    with pytest.raises(gs.InputError, match="differ in orientation"):
        gs.read_image(save(dataset, tmp_path / "a.dcm"))


def test_reports_beside_a_series_are_left_out(tmp_path):
    save_all(slices(values(3, 5, 6)), tmp_path)
    structures = item(SOPClassUID=uid.RTStructureSetStorage, SOPInstanceUID="1.2.4", SeriesInstanceUID="1.2.5")
    structures.save_as(tmp_path / "structures.dcm", implicit_vr=True)
    assert gs.read_image(tmp_path).data.shape == (3, 5, 6)
    with pytest.raises(gs.InputError, match="without an image: RT Structure Set"):
        gs.read_image(tmp_path / "structures.dcm")


def test_a_project_that_was_made_on_inverted_values_with_a_depth_of_one(tmp_path):
    path = save(picture(values(5, 6), colours="MONOCHROME1", RescaleSlope=0.7, RescaleIntercept=9), tmp_path / "a.dcm")
    then = Image(sitk.GetArrayFromImage(sitk.ReadImage(path)), "ZYX", dict.fromkeys("ZYX", 1.0), "mm", path=path)
    gs.Project.create(tmp_path / "a.dcm.graphseg", then).close()
    with gs.Project(path) as project:
        assert project.case.image.data == pytest.approx(then.data)


def test_the_other_series_of_a_folder_are_read_only_once(tmp_path, monkeypatch):
    def written(name, series):
        return save(slices(values(2, 4, 5), SeriesInstanceUID=f"1.2.{series}")[name == "b"], tmp_path / f"{name}.dcm")

    paths = [written(name, series) for name, series in zip("abcd", (1, 2, 3, 4), strict=True)]
    assert gs.read_image(paths[0]).axes == "YX"
    read, dcmread = [], pydicom.dcmread
    monkeypatch.setattr(pydicom, "dcmread", lambda path, **options: read.append(path) or dcmread(path, **options))
    gs.read_image(paths[2])
    assert set(read) == {paths[2]}
    for name in "ab":
        written(name, 1000)
    assert gs.read_image(paths[0]).axes == "ZYX"
