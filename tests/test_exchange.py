"""Exports, as the formats' reference libraries read them, and imports of what other programs write."""

import json
import zipfile
from dataclasses import replace

import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
import roifile
import shapely
import slicerio
import tifffile
import trimesh
import zarr
from roifile import ROI_TYPE, ImagejRoi
from scipy import ndimage

from napari_graphseg import InputError, Project, read_image
from napari_graphseg.grid import whole_region
from napari_graphseg.io.classes import read_classes
from napari_graphseg.io.formats import ome_zarr
from napari_graphseg.io.formats.ome_labels import labels_folder, labels_in
from napari_graphseg.io.image import Image
from napari_graphseg.io.labels.exchange import export_formats, read_segmentation
from napari_graphseg.io.project import ImageInfo

SHAPE = (20, 70, 80)
ODD_NAME = 'a "b": c|d\\n/../é 肝 🙂\nSegment0_Name:=x'
TURNED = np.array([[0, -0.8, 0, 30], [0.7, 0, 0, -12], [0, 0, -2.5, 40], [0, 0, 0, 1.0]])


def blank(shape, axes=None):
    return Project.create(None, Image(np.zeros(shape, np.uint8), axes or "ZYX"[-len(shape) :]))


def on(path, level=0):
    image = read_image(path)
    project = Project.create(None, ImageInfo.of(image, level))
    project.attach(image)
    return project


def paint(project, labels, label_set=0, frame=()):
    project.paint(frame, whole_region(labels.shape), labels, label_set)


def state(project):
    classes = {own.value: (own.name, own.value, own.colour) for own in project.classes}
    objects = {
        id: (name, classes.get(project.class_of(id)), project.label_sets[project.set_of(id)])
        for id, name in project.names().items()
    }
    return objects, [np.asarray(project.labels((), number)).tolist() for number in range(len(project.label_sets))]


def annotate(project):
    """A liver with a hole at the image's edge, an object in two pieces, and a tumour in the liver."""
    organs, lesions = np.zeros((2, *project.image.shape), np.uint16)
    organs[..., :30, 40:] = 3
    organs[..., 10:14, 50:55] = 0
    organs[..., 40:45, 5:9] = organs[..., 60:68, 60:70] = 300
    lesions[..., 8:20, 45:60] = 7
    if organs.ndim == 3:
        organs[12:], lesions[:4], lesions[18:] = 0, 0, 0
    paint(project, organs)
    paint(project, lesions, project.add_label_set("lesions"))
    project.add_class("liver", 5, "#dd8265")
    project.add_class("tumour: viable", 9, "#102030")
    project.classify(3, "liver")
    project.classify(7, 9)
    project.rename(300, ODD_NAME)
    project.rename(7, "first")
    return organs, lesions


def scan(folder, affine=TURNED):
    nibabel.save(nibabel.Nifti1Image(np.zeros(SHAPE[::-1], np.int16), affine), folder / "ct.nii.gz")
    return folder / "ct.nii.gz"


def pyramid(folder, zarr_format=2):
    finest = Image(np.ones((70, 80), np.uint8), "YX", {"Y": 0.5, "X": 0.5}, "µm", header={"zarr_format": zarr_format})
    image = replace(finest, coarser=(finest.level_of(np.ones((35, 40), np.uint8)),))
    ome_zarr.write(folder / "slide.ome.zarr", image, np.dtype(np.uint8))
    attributes = zarr.open_group(folder / "slide.ome.zarr").attrs
    if zarr_format == 2:
        del attributes["image-label"]
    else:
        attributes["ome"] = {key: value for key, value in attributes["ome"].items() if key != "image-label"}
    return folder / "slide.ome.zarr"


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("suffix", [".seg.nrrd", ".nii.gz", ".ome.zarr", ".zip", ".geojson"])
def test_everything_comes_back_in_one_undo_step(tmp_path, suffix):
    (tmp_path / "elsewhere").mkdir()  # The images of one folder share their classes.
    with on(scan(tmp_path)) as project, on(scan(tmp_path / "elsewhere")) as other:
        annotate(project)
        files = [file for file in project.export_labels(tmp_path / f"out{suffix}") if file.name.endswith(suffix)]
        ids = [other.import_labels(file) for file in files]
        assert sorted(id for own in ids for id in own) == [3, 7, 300]
        assert state(other) == state(project)
        assert [other.undo() for _ in files] == ["import labels"] * len(files)
        assert (other.names(), other.classes, other.label_sets) == ({}, (), ("objects",))


def test_slicerio_reads_layers_names_colours_and_place(tmp_path):
    with on(scan(tmp_path)) as project:
        organs, lesions = annotate(project)
        project.export_labels(tmp_path / "a.seg.nrrd")
        project.export_labels(tmp_path / "b.seg.nrrd", by="class", label_set="lesions")
    found = slicerio.read_segmentation(str(tmp_path / "a.seg.nrrd"))
    assert np.array_equal(found["voxels"], [organs.T, lesions.T])
    assert np.allclose(found["ijkToLPS"], np.diag([-1, -1, 1, 1]) @ TURNED)
    liver, _, tumour = found["segments"]
    assert (liver["name"], liver["labelValue"], liver["extent"]) == ("liver", 3, [40, 79, 0, 29, 0, 11])
    assert np.allclose(liver["color"], np.array([0xDD, 0x82, 0x65]) / 255)
    assert (tumour["name"], tumour["layer"]) == ("first", 1)
    by_class = slicerio.read_segmentation(str(tmp_path / "b.seg.nrrd"))
    assert np.array_equal(by_class["voxels"], 9 * (lesions.T > 0))
    assert by_class["segments"][0]["name"] == "tumour: viable"


def test_a_cropped_and_flipped_slicer_file_with_layers_is_placed(tmp_path):
    voxels = np.zeros((3, 6, 5, 4), np.uint8)
    voxels[0, :2, :, :], voxels[1, 1:3, 0, 0], voxels[2, 1, 0, 0] = 1, 1, 1
    from_crop = np.array([[-1, 0, 0, 20], [0, 1, 0, 10], [0, 0, 1, 3], [0, 0, 0, 1]])
    segments = [
        {"id": name, "name": name, "labelValue": 1, "layer": layer, "color": [1, 0.5, 0]}
        for layer, name in enumerate(["kidney", "cyst", "Segment_3"])
    ]
    place = np.diag([-1, -1, 1, 1]) @ TURNED @ from_crop
    segmentation = {"voxels": voxels, "ijkToLPS": place, "segments": segments, "encoding": "gzip"}
    slicerio.write_segmentation(str(tmp_path / "a.seg.nrrd"), segmentation)
    with on(scan(tmp_path)) as project:
        assert project.import_labels(tmp_path / "a.seg.nrrd") == [1, 2, 3]
        assert project.names() == {1: "kidney", 2: "cyst", 3: ""}
        assert [(own.name, own.colour) for own in project.classes] == [("kidney", "#ff8000"), ("cyst", "#ff8000")]
        assert project.mask(1, ()).region == np.s_[3:7, 10:15, 19:21]
        assert project.mask(2, ()).voxels().tolist() == [[3, 10, 18], [3, 10, 19]]
        assert [project.set_of(id) for id in (1, 2, 3)] == [0, 1, 2]


def test_a_segment_that_was_renamed_in_slicer_has_its_new_name(tmp_path):
    with on(scan(tmp_path)) as project, on(tmp_path / "ct.nii.gz") as other:
        annotate(project)
        project.export_labels(tmp_path / "a.seg.nrrd")
        voxels, header = nrrd.read(str(tmp_path / "a.seg.nrrd"))
        nrrd.write(str(tmp_path / "a.seg.nrrd"), voxels, header | {"Segment2_Name": "second"})
        other.import_labels(tmp_path / "a.seg.nrrd")
        assert (other.names()[7], other.class_of(7)) == ("second", 9)


def test_nifti_has_a_label_file_that_is_kept_up_to_date(tmp_path):
    path, beside = tmp_path / "a.nii.gz", tmp_path / "a.label.txt"
    with on(scan(tmp_path)) as project:
        organs, lesions = annotate(project)
        project.delete(300)
        assert project.export_labels(path, by="class") == [path, beside]
        assert np.array_equal(nibabel.load(path).get_fdata().T, np.where(lesions, 9, 5 * (organs == 3)))
        assert np.allclose(nibabel.load(path).affine, TURNED)
        assert '    5 221 130 101   1   1   1 "liver"' in beside.read_text("utf-8").splitlines()
        path.unlink()
        project.classify(3, None)
        project.export_labels(path, label_set=0)
        assert [(own.name, own.value) for own in read_classes(beside)] == [("Segment_3", 3)]
        path.unlink()
        beside.write_text("Mine")
        with pytest.raises(InputError, match=r"a\.label\.txt exists"):
            project.export_labels(path, label_set=0)
        assert project.export_labels(path, label_set=0, label_file=False) == [path]
        assert beside.read_text() == "Mine"


@pytest.mark.parametrize(
    ("name", "line"), [("m.txt", '4 255 0 0 1 1 1 "left lung"'), ("m_ColorTable.ctbl", "4 left_lung 255 0 0 255")]
)
def test_a_mask_in_another_voxel_order_is_read_with_its_list(tmp_path, name, line):
    mask = np.zeros(SHAPE[::-1], np.float32)
    mask[5:9, 1:3, 2:4] = 4
    nibabel.save(nibabel.as_closest_canonical(nibabel.Nifti1Image(mask, TURNED)), tmp_path / "m.nii.gz")
    (tmp_path / name).write_text(line)
    with on(scan(tmp_path)) as project:
        assert project.import_labels(tmp_path / "m.nii.gz") == [4]
        assert np.array_equal(project.labels(), mask.T)
        assert [(own.name, own.value, own.colour) for own in project.classes] == [("left lung", 4, "#ff0000")]


def test_imported_objects_take_no_id_or_voxel_of_those_that_are_there(tmp_path):
    mine, theirs = np.zeros((2, 20, 20), np.uint8)
    mine[:5, :5], theirs[4:8, 4:8], theirs[10:, 10:] = 2, 1, 2
    tifffile.imwrite(tmp_path / "m.tif", theirs)
    (tmp_path / "m.txt").write_text("Notes on the case")
    with blank((20, 20)) as project:
        paint(project, mine)
        assert project.import_labels(tmp_path / "m.tif") == [1, 3]
        assert np.array_equal(project.labels(), mine + 3 * (theirs == 2))
        assert np.array_equal(project.labels((), 1), theirs == 1)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_labels_go_into_their_ome_zarr_image_and_harm_nothing(tmp_path, zarr_format):
    from ome_zarr_models import v04, v05

    path = pyramid(tmp_path, zarr_format)
    with on(path) as project:
        organs, _ = annotate(project)
        folder = labels_folder(project.case.image)
        project.export_labels(folder / "theirs", label_set=1)
        before = {file: data for file, data in contents(path).items() if file.parent != folder}
        for target in (folder / "theirs", folder, folder / "zarr.json", folder / ".zattrs", path / "0", path):
            with pytest.raises(InputError):
                project.export_labels(target, overwrite=target.name != "theirs")
        project.export_labels(folder / "mine")
        project.export_labels(folder / "mine", overwrite=True)
    assert before.items() <= contents(path).items()
    assert labels_in(read_image(path)) == [folder / name for name in ("mine", "mine_lesions", "theirs")]
    models = v04 if zarr_format == 2 else v05
    listed = zarr.open_group(folder, mode="r").attrs.asdict()
    assert len(models.labels.LabelsAttrs.model_validate(listed.get("ome", listed)).labels) == 3
    group = zarr.open_group(folder / "mine", mode="r")
    described = models.image_label.ImageLabelAttrs.model_validate(group.attrs.get("ome", dict(group.attrs))).image_label
    if zarr_format == 3:  # The library's models of whole groups of version 0.4 fail to build with a new pydantic.
        assert v05.Image.from_zarr(zarr.open_group(path, mode="r")).labels is not None
    assert (described.colors[0].label_value, described.colors[0].rgba) == (3, (0xDD, 0x82, 0x65, 255))
    assert (described.properties[1].name, described.source.image) == (ODD_NAME, "../../")
    assert np.array_equal(group["0"], organs)
    assert np.array_equal(group["1"], organs[1::2, 1::2])


@pytest.mark.parametrize("name", ["a.geojson", "a.zip", "a.ome.tif", "slide.ome.zarr/labels/a"])
def test_a_coarse_level_is_exported_in_its_true_place(tmp_path, name):
    labels = np.zeros((35, 40), np.uint8)
    labels[3:9, 20:] = 1
    with on(path := pyramid(tmp_path), level=1) as project, on(path, level=1) as coarse, on(path) as fine:
        paint(project, labels)
        project.export_labels(tmp_path / name)
        for other, factor in ((coarse, 1), (fine, 2)):
            other.import_labels(tmp_path / name)
            assert np.array_equal(other.labels(), np.kron(labels, np.ones((factor, factor))))


@pytest.mark.parametrize("suffix", [".zip", ".geojson"])
@pytest.mark.parametrize(("axes", "shape"), [("YX", (40, 140)), ("TYX", (3, 9, 9)), ("TZYX", (2, 3, 9, 70))])
def test_outlines_of_noise_enclose_exactly_its_voxels(tmp_path, suffix, axes, shape):
    labels = np.random.default_rng(0).choice(3, shape, p=(0.25, 0.6, 0.15))
    with blank(shape, axes) as project, blank(shape, axes) as other:
        for frame in np.ndindex(*project.image.frames):
            paint(project, labels[frame], frame=frame)
        (path,) = project.export_labels(tmp_path / f"a{suffix}")
        assert other.import_labels(path) == [1, 2]
        assert np.array_equal(other.labels(), labels)
    planes = labels.reshape(*(dict(zip(axes, shape, strict=True)).get(letter, 1) for letter in "TZYX"))
    y, x = np.indices(shape[-2:]) + 0.5
    drawn = np.zeros_like(planes)
    if suffix == ".geojson":
        for feature in json.loads(path.read_text())["features"]:
            area, plane = shapely.geometry.shape(feature["geometry"]), feature["geometry"]["plane"]
            assert area.is_valid
            drawn[plane["t"], plane["z"]] += feature["properties"]["measurements"]["id"] * shapely.contains_xy(
                area, x, y
            )
    else:
        for roi in roifile.roiread(path):
            inside = sum(shapely.contains_xy(shapely.Polygon(ring), x, y) for ring in roi.coordinates(multi=True)) % 2
            place = (roi.t_position - 1, roi.z_position - 1) if roi.z_position else (max(roi.position - 1, 0), 0)
            drawn[place] += int(roi.name.removeprefix("Segment_")) * inside
    assert np.array_equal(drawn, planes)


def test_names_stay_text_and_classes_have_their_colours(tmp_path):
    with blank((70, 80)) as project:
        annotate(project)
        project.export_labels(tmp_path / "a.zip")
        project.export_labels(tmp_path / "a.geojson")
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert not any(set(name) & set('/\\:"\n') for name in archive.namelist())
    liver, _, tumour = roifile.roiread(tmp_path / "a.zip")
    assert (liver.name, liver.hexcolor(liver.stroke_color), tumour.roitype) == ("liver", "#dd8265", ROI_TYPE.TRACED)
    liver, odd, _ = (own["properties"] for own in json.loads((tmp_path / "a.geojson").read_text())["features"])
    assert (liver["classification"], odd["name"]) == ({"name": "liver", "color": [0xDD, 0x82, 0x65]}, ODD_NAME)


def test_fiji_shapes(tmp_path):
    arc = 10 * 0.5523  # Of the cubic curves with which Java draws a circle.
    curved = [0, 40, 50, 3, 40, 50 + arc, 30 + arc, 60, 30, 60, 1, 30, 50, 4, 0, 2, 2, 1, 4, 2, 1, 4, 4, 1, 2, 4, 4]
    rois = [
        ImagejRoi(roitype=ROI_TYPE.OVAL, left=10, top=5, right=41, bottom=25, position=2, name="0002-0015-0025"),
        ImagejRoi(roitype=ROI_TYPE.RECT, left=-3, top=10, right=20, bottom=12, z_position=2, t_position=1, name="bar"),
        ImagejRoi(roitype=ROI_TYPE.RECT, multi_coordinates=np.array(curved), shape_roi_size=27, name="0003-0001-0001"),
        ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9, name="ruler"),
    ]
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois)
    y, x = np.indices((70, 80)) + 0.5
    with blank((3, 70, 80)) as project:
        found = read_segmentation(tmp_path / "RoiSet.zip", project.case.image)
        assert "1 shape(s)" in found.remarks[0]
        project.import_labels(found)
        assert project.names() == {1: "", 2: "bar", 3: ""}
        assert np.array_equal(project.labels()[1], ((x - 25.5) / 15.5) ** 2 + ((y - 15) / 10) ** 2 <= 1)
        assert (project.set_of(2), project.mask(2, ()).region) == (1, np.s_[1:2, 10:12, 0:20])
        quarter = (np.hypot(x - 30, y - 50) < 10) & (x > 30) & (y > 50)
        assert np.array_equal(project.labels()[2], 3 * (quarter | ((abs(x - 3) < 1) & (abs(y - 3) < 1))))


def test_qupath_features(tmp_path):
    ring = shapely.Point(20.3, 20.1).buffer(15).difference(shapely.box(18, 18, 22, 22))
    cell, nucleus = shapely.box(10, 8, 16, 14), shapely.box(12, 10, 14, 12)
    features = [
        {"geometry": cell, "nucleusGeometry": nucleus, "properties": {"classification": {"names": ["Tumor", "1+"]}}},
        {"geometry": ring, "properties": {"name": "rim", "classification": {"name": "Stroma", "colorRGB": -6895466}}},
        {"geometry": shapely.Point(1, 1), "properties": None},
    ]
    text = json.dumps([{"type": "Feature", **own} for own in features], default=shapely.geometry.mapping)
    (tmp_path / "a.json").write_text(text, "utf-8-sig")
    y, x = np.indices((40, 40)) + 0.5
    with blank((40, 40)) as project:
        project.import_labels(tmp_path / "a.json")
        assert np.array_equal(project.labels(), 3 * shapely.contains_xy(ring, x, y))
        assert project.record(3).name == "rim"
        assert {own.name: own.colour for own in project.classes}["Stroma"] == "#96c896"
        assert project.class_of(1) == project.find_class("Tumor: 1+")
        assert (project.container(1, ()), project.container(2, ())) == (3, 1)


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj"])
@pytest.mark.parametrize("mirror", [1, -1])
def test_meshes_are_closed_outward_and_in_world_coordinates(tmp_path, suffix, mirror):
    affine = TURNED * [mirror, 1, 1, 1]
    labels = np.zeros((70, 12, 14), np.uint8)
    labels[:, :8, :6], labels[30:36, 3:5, 2:4], labels[20:53, :8, 6:] = 1, 0, 2
    nibabel.save(nibabel.Nifti1Image(labels.T, affine), tmp_path / "ct.nii")
    with on(tmp_path / "ct.nii") as project:
        paint(project, labels)
        project.rename(1, ODD_NAME)
        mesh = trimesh.load_mesh(project.export_labels(tmp_path / f"a{suffix}")[0])
    assert mesh.is_volume
    assert mesh.volume == pytest.approx(np.count_nonzero(labels) * 0.7 * 0.8 * 2.5, rel=0.03)
    middle = nibabel.affines.apply_affine(affine, ndimage.center_of_mass(labels.T > 0))
    assert np.allclose(mesh.center_mass, middle * [-1, -1, 1], atol=0.2)


def test_the_mesh_of_noise_is_closed(tmp_path):
    with blank((40, 9, 9)) as project:
        paint(project, np.random.default_rng(0).integers(0, 3, (40, 9, 9)))
        assert trimesh.load_mesh(project.export_labels(tmp_path / "a.stl")[0]).is_volume


def test_png_masks(tmp_path):
    with blank((70, 80)) as project, blank((70, 80)) as other:
        layers = annotate(project)
        for file, labels in zip(project.export_labels(tmp_path / "a.png"), layers, strict=True):
            with PIL.Image.open(file) as picture:
                assert np.array_equal(picture, labels)
            other.import_labels(file)
        assert state(other)[1] == state(project)[1]


@pytest.mark.parametrize(
    ("shape", "axes", "suffix", "reason"),
    [
        ((30_000, 30_000), "YX", ".png", "too many"),
        ((30_000, 30_000), "YX", ".seg.nrrd", "more than"),
        ((9, 9), "YX", ".stl", "flat"),
        ((9, 9, 9), "ZYX", ".png", "one plane"),
        ((2, 9, 9), "TYX", ".seg.nrrd", "no time axis"),
    ],
)
def test_a_format_that_cannot_hold_the_image_is_refused_and_not_offered(tmp_path, shape, axes, suffix, reason):
    image = Image(np.broadcast_to(np.uint8(0), shape), axes)
    with Project.create(None, image) as project, pytest.raises(InputError, match=reason):
        project.export_labels(tmp_path / f"a{suffix}")
    assert suffix not in export_formats(image).values()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".zip", ".geojson"])
def test_an_object_across_a_slide_needs_no_array_of_its_size(tmp_path, suffix):
    image = Image(np.broadcast_to(np.uint8(0), (100_000, 100_000)), "YX")
    with Project.create(None, image) as project, Project.create(None, image) as other:
        project.paint_voxels((), [(0, 0), (99_999, 99_999), (70_000, 5)], 2**40)
        other.import_labels(project.export_labels(tmp_path / f"a{suffix}")[0])
        assert other.masks(2**40) == project.masks(2**40)


@pytest.mark.parametrize("suffix", [".tif", ".ome.tif", ".nii.gz", ".nrrd", ".seg.nrrd"])
def test_large_planes_are_written_in_bands(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("napari_graphseg.io.arrays.blocks.BLOCK_VOXELS", 3000)
    with blank(SHAPE) as project:
        organs, _ = annotate(project)
        path = project.export_labels(tmp_path / f"a{suffix}", label_set=0)[0]
    assert np.array_equal(read_image(path).data, organs)


def test_a_time_lapse_with_its_axes_in_another_order_comes_back(tmp_path):
    labels = np.random.default_rng(0).integers(0, 3, (2, 70, 5, 20))
    with blank(labels.shape, "TYXZ") as project, blank(labels.shape, "TYXZ") as other:
        for time, frame in enumerate(labels):
            paint(project, frame, frame=(time,))
        (path,) = project.export_labels(tmp_path / "a.ome.tif")
        assert np.array_equal(tifffile.imread(path), labels.transpose(0, 3, 1, 2))
        other.import_labels(path)
        assert np.array_equal(other.labels(), labels)


def square(x=1, **more):
    return json.dumps(shapely.geometry.mapping(shapely.box(x, 1, x + 2, 3)) | more)


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.geojson", square()[:-9], "as GeoJSON"),
        ("a.json", '{"name": 1}', "not GeoJSON"),
        ("a.geojson", '{"type": "Polygon"}', "lacks 'coordinates'"),
        ("a.geojson", square(500), "outside"),
        ("a.geojson", square(plane={"z": 4}), "slice 5"),
        ("a.geojson", '{"type": "Point", "coordinates": [1, 1]}', "only points"),
        ("a.geojson", "[]", "no objects"),
        ("a.zip", "text", "as Fiji ROI set"),
        ("a.stl", "solid", "cannot be read"),
    ],
)
def test_a_bad_file_is_explained_and_changes_nothing(tmp_path, name, text, reason):
    (tmp_path / name).write_text(text)
    with blank((9, 9)) as project:
        with pytest.raises(InputError, match=reason):
            project.import_labels(tmp_path / name)
        assert project.is_empty


def test_no_export_replaces_its_source_and_a_failure_leaves_the_old_file(tmp_path):
    PIL.Image.new("L", (9, 9)).save(tmp_path / "a.png")
    (tmp_path / "b.png").write_text("old")
    with on(tmp_path / "a.png") as project:
        project.paint_voxels((), [(1, 1)], 70_000)
        before = contents(tmp_path)
        for name, reason in (("a.png", "image itself"), ("b.png", "65,535")):
            with pytest.raises(InputError, match=reason):
                project.export_labels(tmp_path / name, overwrite=True)
        assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
def test_itk_lays_the_default_export_and_a_slicer_file_over_their_source(tmp_path, suffix):
    itk = pytest.importorskip("SimpleITK")
    itk.WriteImage(source := itk.ReadImage(scan(tmp_path)), tmp_path / f"source{suffix}")
    with on(tmp_path / f"source{suffix}") as project:
        annotate(project)
        for ending in (next(iter(export_formats(project.case.image).values())), ".seg.nrrd"):
            labels = itk.ReadImage(project.export_labels(tmp_path / f"a{ending}")[0])
            assert labels.IsSameImageGeometryAs(source, 1e-4, 1e-4)


def test_a_mesh_makes_up_no_slice_step(tmp_path):
    with Project.create(None, Image(np.zeros((6, 7, 8), np.uint8), "ZYX", {"Y": 0.2, "X": 0.2}, "µm")) as project:
        paint(project, np.pad(np.ones((4, 5, 6), np.uint8), 1))
        project.export_labels(tmp_path / "a.stl")
    assert b"UNIT=none" in (tmp_path / "a.stl").read_bytes()
    assert trimesh.load(tmp_path / "a.stl").extents == pytest.approx((6, 5, 4), abs=0.1)


def test_a_label_file_with_a_damaged_note_keeps_its_names(tmp_path):
    with blank(SHAPE) as project:
        annotate(project)
        project.export_labels(tmp_path / "a.nii.gz")
        listing = tmp_path / "a.label.txt"
        listing.write_text(listing.read_text("utf-8").replace("label=", "label=x"), "utf-8")
        assert read_segmentation(tmp_path / "a.nii.gz", project.case.image).segments[0].name == "liver"
