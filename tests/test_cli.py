import json
import pkgutil
import shutil
import subprocess
import sys
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import CENTRES, TRUTH, run, write_boxes, write_cells, write_image
from scenes import ball, dice, photograph
from skimage.io import imread, imsave

import napari_graphseg as gs
from napari_graphseg.cli import main
from napari_graphseg.cli.options import COMMANDS
from napari_graphseg.io.project import Cut, ImageInfo, Mask, Project, Scene, export
from napari_graphseg.io.project.case import stacked
from napari_graphseg.io.prompts.shapes import flatten, group
from napari_graphseg.io.reading import read_image
from napari_graphseg.io.swc import read_swc

BOX = ("--box", "36,48:61,73")


@pytest.fixture(autouse=True)
def cells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_cells(Path("cells.tif"))


def test_help_names_every_setting_and_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "napari_graphseg.cli", "segment", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    assert all(f"--{setting.name.replace('_', '-')}" in done.stdout for setting in fields(gs.Settings))
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "argparse" in loaded and not loaded & {"numba", "scipy", "dask", "napari", "zarr"}


def test_rectangles_give_what_the_library_gives(capsys, cells):
    files = ["--table", "t.csv", "--overlay", "o.png", "--project", "p.graphseg"]
    code, report = run(capsys, "segment", cells, "--prompts", write_boxes(Path("b.csv")), "--smoothness", 2, *files)
    expected, image = np.zeros((70, 80), int), tifffile.imread(cells)
    for id, centre in enumerate(np.array(CENTRES), 1):
        result = gs.segment(image, [gs.Occupied(expected), gs.Box(centre - 12, centre + 13)], smoothness=2)
        expected[result.mask] = id
        assert report["objects"][id - 1]["certificates"][0]["energy"] == result.energy
        assert report["objects"][id - 1]["area"] == result.mask.sum() / 4
    assert code == 0 and np.array_equal(tifffile.imread("cells_labels.tif"), expected)
    assert read_image("cells_labels.tif").voxel_size == (0.5, 0.5)
    assert len(Path("t.csv").read_text("utf-8").splitlines()) == 4 and np.ptp(imread("o.png"), axis=2).any()
    assert run(capsys, "segment", cells, "--prompts", "p.graphseg", "-o", "again.tif")[0] == 0
    assert np.array_equal(tifffile.imread("again.tif"), expected)


def test_clicks_go_to_their_box_or_label(capsys, cells):
    Path("p.csv").write_text("index;axis-0;axis-1;label\n0;20,2;20;7\n1;20;39;=right\n2;48;67;Background\n3;17;20;7")
    code, report = run(capsys, "segment", cells, "--prompts", "p.csv", *BOX, "--click", "48,60")
    labels = tifffile.imread("cells_labels.tif")
    assert code == 0 and {found["id"]: found["name"] for found in report["objects"]} == {1: "=right", 2: "", 7: ""}
    assert [labels[at] for at in [*CENTRES, (48, 67)]] == [7, 1, 2, 0]


def test_rectangles_in_a_volume_are_one_object_if_they_lie_over_each_other_or_cross():
    def rectangle(low, high):
        return flatten("rectangle", np.array([low, high], float), (50, 99, 99))

    top, bottom = rectangle((5, 10, 10), (5, 30, 30)), rectangle((15, 12, 9), (15, 31, 28))
    neighbour, side = rectangle((9, 25, 25), (9, 45, 45)), rectangle((4, 40, 26), (14, 40, 44))
    far = rectangle((30, 80, 26), (40, 80, 44))
    beside = rectangle((5, 12, 12), (5, 28, 28))
    assert group([top, neighbour, far, bottom, side]) == [[far], [top, bottom], [neighbour, side]]
    assert group([top, beside]) == [[top], [beside]]


def test_several_objects_are_solved_together_from_json(capsys, cells):
    seeds = [{"seeds": {"points": [centre], "label": label}} for label, centre in enumerate(CENTRES[:2], 1)]
    Path("p.json").write_text(json.dumps([[{"box": {"start": [7, 7], "stop": [33, 52]}}, *seeds]]))
    assert run(capsys, "segment", cells, "--prompts", "p.json", "--project", "p.graphseg")[0] == 0
    labels = tifffile.imread("cells_labels.tif")
    assert [labels[centre] for centre in CENTRES] == [1, 2, 0]
    assert run(capsys, "segment", cells, "--prompts", "p.graphseg", "-o", "again.tif")[0] == 0
    assert np.array_equal(tifffile.imread("again.tif"), labels) and run(capsys, "replay", "p.graphseg")[0] == 0


def test_a_prior_is_refined(capsys, cells):
    tifffile.imwrite("prior.tif", (TRUTH[0] + 2 * TRUTH[2]).astype(np.uint8))
    assert run(capsys, "segment", cells, "--prior", "prior.tif", "--click", "48,60", "--project", "p.graphseg")[0] == 0
    Path("prior.tif").unlink()
    assert (
        dice(tifffile.imread("cells_labels.tif") > 0, TRUTH[2]) > 0.95 and run(capsys, "replay", "p.graphseg")[0] == 0
    )


def test_a_rectangle_in_a_time_lapse_of_volumes_keeps_its_frame_and_gets_a_depth(capsys):
    truth = ball((30, 40, 40), (15, 20, 20), 10)
    movie = np.stack([np.stack([photograph(truth * time, seed=seed) for seed in (0, 1)], axis=1) for time in (0, 1)])
    write_image("movie.tif", movie, "TZCYX")
    boxes = write_boxes(Path("b.csv"), [(20, 20)], lead=(1, 15, 0))
    assert (
        run(capsys, "segment", "movie.tif", "--prompts", boxes, "--overlay", "o.png", "--project", "p.graphseg")[0] == 0
    )
    labels = tifffile.imread("movie_labels.tif")
    assert not labels[0].any() and dice(labels[1] == 1, truth) > 0.8
    assert run(capsys, "replay", "p.graphseg")[0] == 0
    assert "--time" in run(capsys, "segment", "movie.tif", "--click", "15,20,20", "--overwrite")[1]["error"]


def test_a_trace_is_written_as_labels_and_swc(capsys, monkeypatch):
    truth = np.zeros((40, 90), bool)
    truth[19:22, 4:86] = True
    write_image("fibre.tif", photograph(truth))
    code, report = run(capsys, "trace", "fibre.tif", "--click", "20,5", "--click", "20,85", "--project", "p.graphseg")
    (tree,), (found,) = read_swc("fibre_labels.swc").trees, report["objects"]
    assert code == 0 and found["length"] == pytest.approx(40, abs=2) == tree.length
    assert dice(tifffile.imread("fibre_labels.tif") > 0, truth) > 0.8
    monkeypatch.setattr(export, "LARGEST_DENSE", 50)  # Measured and written block by block.
    code, again = run(capsys, "replay", "p.graphseg", "-o", "again.tif")
    assert code == 0 and np.array_equal(tifffile.imread("again.tif"), tifffile.imread("fibre_labels.tif"))
    assert all(again["objects"][0][key] == pytest.approx(found[key]) for key in ("area", "centroid_x", "mean_1"))


def test_one_bad_prompt_does_not_drop_the_others(capsys, cells):
    code, report = run(capsys, "segment", cells, "--box", "90,90:99,99", *BOX)
    assert code == 3 and [found["id"] for found in report["objects"]] == [2]
    assert "--box 90,90" in report["problems"][0] and "outside the image" in report["problems"][0]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Nothing marks an object"),
        (("--box", "90,90:99,99"), "outside the image"),
        (("--click", "1,2,3"), "must be y,x"),
        (("--background", "1,2"), "no object to belong to"),
        ((*BOX, "--smoothness", "-1"), "from 0 to 100"),
        ((*BOX, "-o", "kept.tif"), "--overwrite"),
        ((*BOX, "-o", "cells.tif", "--overwrite"), "being read"),
        ((*BOX, "--prior", "prior.tif", "-o", "prior.tif", "--overwrite"), "being read"),
        ((*BOX, "--template", "prior.tif", "-o", "prior.tif", "--overwrite"), "being read"),
        ((*BOX, "--prompts", "b.csv", "--table", "b.csv", "--overwrite"), "being read"),
        ((*BOX, "--template", "mask.png", "--overlay", "mask.png", "--overwrite"), "being read"),
        *(((*BOX, flag, "cells.tif", "--overwrite"), "being read") for flag in ("--table", "--project", "--swc")),
        ((*BOX, "--by", "class"), "has no class"),
        (("--prior", "noise.tif"), "unlike labels"),
        ((*BOX, "--table", "kept.tif", "--overwrite"), "ends in .csv"),
        ((*BOX, "-o", "no/such.tif"), "folder does not exist"),
        ((*BOX, "-o", "labels.doc"), "cannot be saved"),
        (("--prompts", "missing.csv"), "Cannot read"),
        (("--prompts", "kept.tif"), "no header"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(capsys, cells, arguments, cause):
    Path("kept.tif").write_text("work")
    write_boxes(Path("b.csv"))
    tifffile.imwrite("prior.tif", TRUTH[2].astype(np.uint8))
    tifffile.imwrite("noise.tif", np.random.default_rng(0).integers(255, size=(70, 80), dtype=np.uint8))
    imsave("mask.png", 255 * TRUTH[2].astype(np.uint8))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["segment", str(cells), *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_replay_keeps_corrections_and_reports_differences(capsys, cells):
    run(capsys, "segment", cells, "--prompts", write_boxes(Path("b.csv")), "--project", "p.graphseg")
    with Project("p.graphseg") as project:
        project.delete(1)  # The second object was solved beside it.
        project.paint_voxels((), [(20, 39), (0, 0), (1, 1)], [0, 2, 9])
        project.split(3, Mask.of_crop(np.s_[0:48, 0:80], np.ones((48, 80))))
        saved = np.asarray(project.labels())
    code, report = run(capsys, "replay", "p.graphseg", "-o", "same.tif")
    assert code == 0 and np.array_equal(tifffile.imread("same.tif"), saved)
    assert {found["gap"] for found in report["objects"]} == {None}
    with Project("p.graphseg") as project:
        (cut,), hole = project.record(2).steps, Mask.of_voxels([(22, 40)])
        project.put(
            replace(project.record(2), steps=(replace(cut, mask=cut.mask - hole),)), project.masks(2)[()] - hole
        )
    before = Path("p.graphseg").read_bytes()
    code, report = run(capsys, "replay", "p.graphseg", "-o", "mended.tif")
    assert code == 4 and report["differences"] == [{"id": 2, "voxels": 1}]
    assert np.array_equal(tifffile.imread("mended.tif"), saved) and Path("p.graphseg").read_bytes() == before
    write_cells(cells, seed=1)
    assert "has changed" in run(capsys, "replay", "p.graphseg")[1]["error"]


def test_replay_finds_the_channels_that_were_used(capsys):
    channels = np.stack([photograph(truth) for truth in TRUTH]).astype(np.float32)
    write_image("three.tif", channels, "CYX")
    with Project.create("p.graphseg", ImageInfo(None, (70, 80), Scene.of(channels, None, 0))) as project:
        for used, centre in (([2, 0], (48, 60)), ([1], (20, 39))):
            prompts, settings = [gs.Seeds([centre])], gs.Settings()
            result = gs.segment(channels[used], prompts, (1, 2), 0, **asdict(settings))
            project.add([Cut.of(Scene.of(channels[used], (1, 2), 0), prompts, settings, result)])
    assert "--image" in run(capsys, "replay", "p.graphseg")[1]["error"]
    assert run(capsys, "replay", "p.graphseg", "--image", "three.tif")[0] == 0


def test_a_project_of_format_version_1_is_replayed(capsys):
    shutil.copytree(Path(__file__).parent / "fixtures/project-v1", "moved")
    code, report = run(capsys, "replay", "moved/cells.graphseg")
    # A later solver may find other masks.
    assert code in (0, 4) and [found["name"] for found in report["objects"]] == ["left", "right", "fibre", ""]


@pytest.mark.parametrize(("order", "is_object"), [(1, True), (-1, False)])
def test_the_later_of_two_clicks_wins(capsys, cells, order, is_object):
    first, second = [("--background", "48,66"), ("--click", "48,66")][::order]
    assert run(capsys, "segment", cells, *BOX, *first, *second)[0] == 0
    assert bool(tifffile.imread("cells_labels.tif")[48, 66]) == is_object


def test_a_bare_prior_keeps_each_id(capsys, cells):
    prior = np.select(TRUTH, [40, 7, 70_000]).astype(np.uint32)
    prior[60:66, 4:10] = 7  # A second piece.
    tifffile.imwrite("prior.tif", prior)
    code, report = run(capsys, "segment", cells, "--prior", "prior.tif", "--project", "p.graphseg")
    labels = tifffile.imread("cells_labels.tif")
    assert code == 0 and [found["id"] for found in report["objects"]] == [7, 40, 70_000]
    assert all(dice(labels == id, prior == id) > 0.95 for id in (7, 40, 70_000))
    assert run(capsys, "replay", "p.graphseg")[0] == 0


def test_an_object_on_several_frames_is_solved_in_each(capsys):
    write_image("movie.tif", photograph(np.stack(TRUTH)), "TYX")
    rows = [f"{time},{time},{y},{x},5" for time, (y, x) in enumerate(CENTRES)]
    Path("p.csv").write_text("\n".join(["index,axis-0,axis-1,axis-2,label", *rows]))
    assert run(capsys, "segment", "movie.tif", "--prompts", "p.csv", "--project", "p.graphseg")[0] == 0
    code, report = run(capsys, "segment", "movie.tif", "--prompts", "p.graphseg", "-o", "again.tif")
    assert code == 0 and [(found["id"], found["time"]) for found in report["objects"]] == [(5, 0), (5, 1), (5, 2)]
    assert np.array_equal(tifffile.imread("again.tif"), tifffile.imread("movie_labels.tif"))


def test_the_second_file_of_an_image_is_not_replaced(capsys):
    planes = "".join(
        f'<TiffData FirstC="{c}" IFD="0" PlaneCount="1"><UUID FileName="{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c in (0, 1)
    )
    sizes = 'DimensionOrder="XYCZT" Type="float" SizeX="80" SizeY="70" SizeC="2" SizeZ="1" SizeT="1"'
    for c in (0, 1):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{c}">'
            f'<Image ID="Image:0"><Pixels ID="Pixels:0" {sizes}>{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(f"{c}.ome.tif", photograph(TRUTH[2], seed=c).astype("f4"), description=xml, metadata=None)
    before = Path("1.ome.tif").read_bytes()
    assert run(capsys, "segment", "0.ome.tif", *BOX, "--project", "p.graphseg")[0] == 0
    for command in (("segment", "0.ome.tif", *BOX), ("export", "p.graphseg"), ("replay", "p.graphseg")):
        assert "being read" in run(capsys, *command, "-o", "1.ome.tif", "--overwrite")[1]["error"]
    assert Path("1.ome.tif").read_bytes() == before


@pytest.mark.parametrize(("spacing", "unit"), [("500,500", "nm"), ("0.00005,0.00005", "cm")])
def test_centrelines_are_in_micrometres(capsys, spacing, unit):
    truth = np.zeros((40, 90), bool)
    truth[19:22, 4:86] = True
    write_image("fibre.tif", photograph(truth))
    options = "--click", "20,5", "--click", "20,85", "--spacing", spacing, "--unit", unit, "--project", "p.graphseg"
    assert run(capsys, "trace", "fibre.tif", *options)[1]["objects"][0]["unit"] == unit
    assert run(capsys, "export", "p.graphseg", "--swc", "again.swc")[0] == 0
    for name in ("fibre_labels.swc", "again.swc"):
        assert read_swc(name).trees[0].length == pytest.approx(40, abs=2)


def test_a_class_has_one_value_in_a_folder(capsys, cells):
    for name, value in (("liver", 1), ("spleen", 2), ("Liver", 1)):
        assert run(capsys, "segment", cells, *BOX, "--class", name, "--by", "class", "--overwrite")[0] == 0
        assert tifffile.imread("cells_labels.tif")[48, 60] == value


def test_classes_and_label_sets_are_exported_replayed_and_reused(capsys, cells):
    Path("colours.txt").write_text("0 background 0 0 0 0\n5 cell 200 10 10 255\n9 nucleus 10 10 200 255\n")
    Path("p.csv").write_text("index,axis-0,axis-1,Class\n0,20,14,9.0\n")
    options = "--classes", "colours.txt", "--class", "cell", "--label-set", "cells", "--project", "p.graphseg"
    code, report = run(capsys, "segment", cells, *BOX, "--prompts", "p.csv", *options)
    assert code == 0 and [found["class"] for found in report["objects"]] == ["cell", "nucleus"]
    inner = "--box", "44,56:53,65", "--click", "48,60", "--class", "nucleus", "--label-set", "nuclei"
    code, report = run(
        capsys, "segment", cells, "--prompts", "p.graphseg", *inner, "-o", "a.tif", "--project", "q.graphseg"
    )
    expected = [(5, "cells", None), (9, "cells", None), (9, "nuclei", 1)]
    assert code == 0 and [(o["class_value"], o["label_set"], o["container"]) for o in report["objects"]] == expected
    assert [tifffile.imread(name)[48, 60] for name in ("a.tif", "a_nuclei.tif")] == [1, 3]
    before = Path("q.graphseg").read_bytes()
    for command in ("export", "replay"):
        files = "-o", "b.tif", "--table", "b.csv", "--overlay", "b.png", "--overwrite"
        code, again = run(capsys, command, "q.graphseg", "--by", "class", *files)
        assert code == 0 and again["objects"] == report["objects"] and len(again["files"]) == 3
        assert tifffile.imread("b.tif")[48, [60, 68]].tolist() == [9, 5]
    assert run(capsys, "export", "q.graphseg", "--label-set", "nuclei", "-o", "c.tif")[0] == 0
    assert np.array_equal(tifffile.imread("c.tif"), tifffile.imread("a_nuclei.tif"))
    assert run(capsys, "export", "q.graphseg", "--swc", "none.swc")[0] == 3
    assert Path("q.graphseg").read_bytes() == before


def test_replay_reads_further_files_and_leaves_out_ignored_channels(capsys, cells):
    write_image("second.tif", photograph(TRUTH[2], seed=3))
    info = ImageInfo.of(stacked([read_image(cells), read_image("second.tif")]))
    with Project.create("p.graphseg", replace(info, axes=None, more_files=("second.tif",), ignored=(0,))) as project:
        project.segment([gs.Seeds([(48, 60)])])
    code, report = run(capsys, "replay", "p.graphseg")
    assert code == 0 and "mean_2" in report["objects"][0]
    assert "being read" in run(capsys, "export", "p.graphseg", "-o", "second.tif", "--overwrite")[1]["error"]


def test_an_object_is_replayed_on_the_level_that_it_was_cut_on(capsys):
    pixels = photograph(TRUTH[2]).astype(np.float32)
    with tifffile.TiffWriter("slide.ome.tif") as file:
        file.write(pixels, subifds=1, metadata={"axes": "YX"})
        file.write(pixels[::2, ::2], subfiletype=1)
    image = read_image("slide.ome.tif")
    with Project.create("p.graphseg", ImageInfo.of(image, 1)) as project:
        project.segment([gs.Box((17, 23), (31, 37))])
        project.change_level(ImageInfo.of(image))
        saved = np.asarray(project.labels())
    code, report = run(capsys, "replay", "p.graphseg", "-o", "again.tif")
    assert code == 0 and not report["not_solved_again"] and np.array_equal(tifffile.imread("again.tif"), saved)
    assert "another level" in run(capsys, "segment", "slide.ome.tif", "--prompts", "p.graphseg")[1]["error"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_its_help_and_its_function(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"napari-graphseg {command}" in capsys.readouterr().out
    assert callable(pkgutil.resolve_name(f"napari_graphseg.cli.{COMMANDS[command].function}"))


def test_a_tilde_is_the_home_folder(tmp_path, capsys, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    write_cells(tmp_path / "a.tif")
    write_boxes(tmp_path / "a.csv")
    assert run(capsys, "batch", "~/a.tif", "--output=~/out")[0] == 0 and (tmp_path / "out/a_labels.tif").exists()
