from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from dicom_files import AXIAL, OBLIQUE, SAGITTAL, enhanced, picture, save, save_all, slices, values
from highdicom.color import CIELabColor
from pydicom import uid
from pydicom.sr.coding import Code

import napari_graphseg as gs
from napari_graphseg.io.image import Image
from napari_graphseg.io.labels.exchange import read_segmentation, write_segmentation
from napari_graphseg.io.labels.segmentation import Segment, Segmentation

LIVER = Code("10200004", "SCT", "Liver")
PATIENT = dict.fromkeys(["PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"])
COMPLETE = PATIENT | {"StudyDate": None, "StudyTime": None, "SliceThickness": 2.5}
SEGMENTS = (
    Segment(3, 0, "Läsion \\ " + "long " * 20, "#dd8265", "tumour", 7),
    Segment(300, 0),
    Segment(4, 1, "core", "#00ff00"),
)


def two_layers(shape):
    """The first and last planes of a stack stay empty."""
    layers = np.zeros((2, *shape), np.uint16)
    planes = layers.reshape(2, -1, *shape[-2:])
    filled = planes[:, 1:-1] if planes.shape[1] > 2 else planes
    filled[0, :, :3, 1:4], filled[0, -1, -1, -2:], filled[1, 0, 1:4, :2] = 3, 300, 4
    return layers


def exported(source, path):
    like = gs.read_image(source)
    layers = two_layers(like.data.shape)
    write_segmentation(
        path, Segmentation(tuple(replace(like, data=own) for own in layers), SEGMENTS, ("organs", "parts")), like
    )
    return like, layers


def foreign(sources, pixels, kind="BINARY", count=2, **options):
    colour = CIELabColor.from_rgb(200, 30, 40)
    descriptions = [
        hd.seg.SegmentDescription(n + 1, f"part {n + 1}", LIVER, LIVER, "MANUAL", display_color=colour)
        for n in range(count)
    ]
    return hd.seg.Segmentation(sources, pixels, kind, descriptions, hd.UID(), 1, hd.UID(), 1, *"abcd", **options)


def some_labels():
    labels = np.zeros((7, 8, 9), np.uint8)
    labels[1, :3, 2:5], labels[3, 4:, 1], labels[5, 2, 2:] = 1, 1, 2
    return labels


SOURCES = {
    "series": lambda folder: save_all(slices(values(5, 5, 7), OBLIQUE), folder),
    "tilted": lambda folder: save_all(slices(values(5, 5, 7), step=(0, 1, 2)), folder),
    "enhanced": lambda folder: save(enhanced(values(4, 5, 7), [6, 4, 2, 0]), folder / "a.dcm"),
    "two times": lambda folder: save(enhanced(values(6, 5, 7), [0, 2, 4] * 2), folder / "a.dcm"),
    "slice": lambda folder: save_all(slices(values(1, 5, 7), SAGITTAL), folder),
    "x-ray": lambda folder: save(picture(values(5, 7), uid.ComputedRadiographyImageStorage), folder / "a.dcm"),
    "movie": lambda folder: save(
        picture(values(5, 5, 7), uid.UltrasoundMultiFrameImageStorage, FrameTime=20), folder / "a.dcm"
    ),
}


@pytest.mark.parametrize("source", SOURCES)
def test_out_and_back_in(tmp_path, source):
    like, layers = exported(SOURCES[source](tmp_path / "image"), path := tmp_path / "a.dcm")
    found = read_segmentation(path, like)
    assert (found.segments, found.layer_names) == (SEGMENTS, ("organs", "parts"))
    assert np.array_equal([layer.data for layer in found.layers], layers)

    seg = hd.seg.segread(path)
    sources = [pydicom.dcmread(file) for file in like.files]
    assert {own for *_, own in seg.get_source_image_uids()} == {own.SOPInstanceUID for own in sources}
    if len(sources) == 1 and (count := sources[0].get("NumberOfFrames", 1)) > 1:
        options = {"assert_missing_frames_are_empty": True}
        masks = seg.get_pixels_by_source_frame(sources[0].SOPInstanceUID, range(1, count + 1), **options)
    else:
        ordered = [own for plane in like.data.reshape(-1, 5, 7) for own in sources if (own.pixel_array == plane).all()]
        masks = seg.get_pixels_by_source_instance([own.SOPInstanceUID for own in ordered])
    expected = np.stack([layers[segment.layer] == segment.label for segment in SEGMENTS], axis=-1)
    assert np.array_equal(masks.reshape(expected.shape), expected)


def test_what_other_programs_see(tmp_path):
    patient = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Jörg", "StudyDescription": "Schädel"}
    folder = save_all(slices(values(5, 5, 7), OBLIQUE, PatientID="17", **patient), tmp_path / "series")
    like, layers = exported(folder, tmp_path / "a.dcm")
    seg = hd.seg.segread(tmp_path / "a.dcm")
    assert (seg.PatientName, seg.PatientID, seg.StudyDescription) == ("Müller^Jörg", "17", "Schädel")
    assert (seg.StudyInstanceUID, seg.FrameOfReferenceUID) == ("1.2.3", "1.2.3.9")
    assert seg.SeriesInstanceUID != seg.ReferencedSeriesSequence[0].SeriesInstanceUID == "1.2.3.1"
    first = seg.get_segment_description(1)
    assert (first.segment_label[:13], first.segmented_property_type.meaning) == ("Läsion / long", "tumour")
    assert CIELabColor.from_dicom_value(first.RecommendedDisplayCIELabValue).to_rgb() == (0xDD, 0x82, 0x65)
    volume = seg.get_volume(segment_numbers=[1], combine_segments=True)
    theirs = volume.map_indices_to_reference(np.argwhere(volume.array))
    ours = np.argwhere(layers[0] == 3) @ like.affine[2::-1, :3].T + like.affine[2::-1, 3]
    assert np.array_equal(*(np.unique(points.round(3), axis=0) for points in (theirs, ours)))


def test_a_segmentation_in_the_folder_of_its_series(tmp_path):
    like, layers = exported(save_all(slices(values(5, 5, 7)), tmp_path), tmp_path / "a.dcm")
    again = gs.read_image(tmp_path)
    assert np.array_equal(again.data, like.data)
    assert again.files == like.files
    labels = gs.read_image(tmp_path / "a.dcm")
    assert labels.is_labels
    assert np.array_equal(labels.data, np.where(layers[1], layers[1], layers[0])[1:-1])
    assert labels.affine @ (0, 0, 0, 1) == pytest.approx(like.affine @ (1, 0, 0, 1))


def test_what_cannot_be_written(tmp_path):
    plain = Image(np.ones((4, 4), np.uint8), "YX")
    with pytest.raises(gs.InputError, match="was not read from any"):
        write_segmentation(tmp_path / "a.dcm", Segmentation((plain,)), plain)
    like = gs.read_image(SOURCES["series"](tmp_path))
    with pytest.raises(gs.InputError, match="at least one object"):
        write_segmentation(tmp_path / "a.dcm", Segmentation((like.blank("ZYX"),)), like)


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(
    ("kind", "syntax"),
    [("BINARY", uid.ExplicitVRLittleEndian), ("LABELMAP", uid.JPEGLSLossless), ("FRACTIONAL", uid.RLELossless)],
)
def test_from_another_program(tmp_path, kind, syntax, has_source):
    sources, labels = slices(values(7, 8, 9), OBLIQUE, **COMPLETE), some_labels()
    pixels = np.stack([np.where(labels == n, 0.6, 0.4) for n in (1, 2)], -1) if kind == "FRACTIONAL" else labels
    foreign(sources, pixels, kind, transfer_syntax_uid=syntax).save_as(tmp_path / "a.dcm")
    like = gs.read_image(save_all(sources, tmp_path / "series"))
    found = read_segmentation(tmp_path / "a.dcm", like if has_source else replace(like, path=None))
    assert found.segments == tuple(Segment(n, 0, f"part {n}", "#c81e28", "Liver") for n in (1, 2))
    assert np.array_equal([layer.data for layer in found.layers], [labels])


def test_overlapping_segments_of_another_program_get_layers(tmp_path):
    sources, labels = slices(values(7, 8, 9), **COMPLETE), some_labels()
    foreign(sources, np.stack([labels > 0, labels == 2], -1)).save_as(tmp_path / "a.dcm")
    found = read_segmentation(tmp_path / "a.dcm", gs.read_image(save_all(sources, tmp_path / "series")))
    assert np.array_equal([layer.data for layer in found.layers], [labels > 0, 2 * (labels == 2)])


def test_another_grid_is_placed_by_geometry(tmp_path):
    sources, labels = slices(values(7, 8, 9), AXIAL, **COMPLETE), some_labels()
    like = gs.read_image(save_all(sources, tmp_path / "series"))
    volume = hd.Volume(labels, like.affine[[2, 1, 0, 3]], "PATIENT", frame_of_reference_uid="1.2.3.9")
    for number, moved in enumerate(
        [volume.flip_spatial([0, 1]), volume.permute_spatial_axes([2, 0, 1]), volume[1:, :, 1:]]
    ):
        foreign(sources, moved).save_as(path := tmp_path / f"{number}.dcm")
        assert np.array_equal(read_segmentation(path, like).layers[0].data, labels)
    elsewhere = replace(like, origin={"Z": 900, "Y": 0, "X": 0}, path=None)
    with pytest.raises(gs.InputError, match="does not overlap"):
        read_segmentation(path, elsewhere)


def test_a_segmentation_that_is_cut_short(tmp_path):
    like, _ = exported(SOURCES["series"](tmp_path / "series"), path := tmp_path / "a.dcm")
    path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(gs.InputError, match="cut short"):
        read_segmentation(path, like)


def test_a_project_goes_out_and_into_another(tmp_path):
    like, layers = exported(SOURCES["series"](tmp_path / "series"), tmp_path / "a.dcm")
    for source, target in [("a.dcm", "b.seg.dcm"), ("b.seg.dcm", "c.dcm")]:
        with gs.Project.create(None, like) as project:
            project.import_labels(tmp_path / source)
            assert project.names() == {segment.label: segment.name for segment in SEGMENTS}
            assert project.class_values()[3] == 7
            assert np.array_equal([project.labels(label_set=n)[:, :, :] for n in (0, 1)], layers)
            project.export_labels(tmp_path / target)


def test_a_segmentation_of_another_scan_on_the_same_grid_is_remarked_on(tmp_path):
    like, _ = exported(save_all(slices(values(5, 5, 7)), tmp_path / "a"), tmp_path / "a.seg.dcm")
    other = gs.read_image(save_all(slices(values(5, 5, 7), FrameOfReferenceUID="1.2.4"), tmp_path / "b"))
    assert not read_segmentation(tmp_path / "a.seg.dcm", like).remarks
    assert "another scan" in read_segmentation(tmp_path / "a.seg.dcm", other).remarks[0]
