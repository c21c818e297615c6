"""`learn`, and `batch` without prompts."""

import csv
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from commands import run, write_boxes, write_cells, write_image
from distributed import LocalCluster
from image_files import write_ome_zarr
from scenes import nuclei, spoiled_nuclei
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.cli import learn
from napari_graphseg.instances import tiles
from napari_graphseg.instances.finder import Instance
from napari_graphseg.instances.kind import Kind
from napari_graphseg.io.formats import ome_zarr
from napari_graphseg.io.project import Project
from napari_graphseg.io.reading import read_image
from napari_graphseg.io.tiled import job, tasks
from napari_graphseg.learned.network import trained
from napari_graphseg.learning import likeness
from napari_graphseg.learning.model import quantised
from napari_graphseg.terms.volume import Volume

pytestmark = pytest.mark.xdist_group("cluster")

STRIP, STRIP_TRUTH = nuclei((60, 3300))  # Several tiles long.


@pytest.fixture(scope="module")
def on_one_worker():
    """The options for a cluster in this process, whose tasks a test can reach."""
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        yield "--scheduler", cluster.scheduler_address


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """From one object, so that no network is tuned."""
    image, truth = nuclei((60, 90))
    gs.learn([gs.Example(image, truth == 1)]).save(path := tmp_path_factory.mktemp("model") / "model.npz")
    return path


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def taught(monkeypatch, model):
    """The examples that `learn` gathers."""
    examples = []
    monkeypatch.setattr(learn, "learn_model", lambda given, monitor: examples.extend(given) or gs.load_model(model))
    return examples


def rows_in(path):
    with Path(path).open(encoding="utf-8-sig") as table:
        return list(csv.DictReader(table))


def assert_finds(labels, truth):
    shared = np.unique([truth[(labels > 0) & (truth > 0)], labels[(labels > 0) & (truth > 0)]], axis=1)
    assert shared.shape[1] == len(set(shared[0])) == len(set(shared[1])) == labels.max() == truth.max()
    assert np.count_nonzero((labels > 0) != (truth > 0)) < 0.3 * np.count_nonzero(truth)


def test_a_folder_is_segmented_with_a_model_learned_from_it(on_one_worker, capsys):
    Path("cells").mkdir()
    scenes = [nuclei((90, 90), seed=seed) for seed in range(2)]
    for name, (image, _) in zip("ab", scenes, strict=True):
        write_image(f"cells/{name}.tif", image)
    tifffile.imwrite("cells/a_labels.tif", scenes[0][1] * (scenes[0][1] == 5))
    code, report = run(capsys, "learn", "cells", "-o", "nuclei.npz")
    assert (code, report["cases"]) == (0, ["a"])
    assert "exists" in run(capsys, "learn", "cells", "-o", "nuclei.npz")[1]["error"]

    mask = Path("cells/a_labels.tif").read_bytes()
    command = "batch", "cells", "-o", "cells", "--model", "nuclei.npz", "--overlay", "--class", "nucleus"
    code, report = run(capsys, *command, *on_one_worker)
    refused, done = report["images"]
    assert code == 3 and "a_labels.tif exists" in refused["problems"][0]
    assert Path("cells/a_labels.tif").read_bytes() == mask
    image = read_image("cells/b.tif")
    alone = gs.segment_all(image.data, None, image.voxel_size, model=gs.load_model("nuclei.npz"))
    assert np.array_equal(tifffile.imread("cells/b_labels.tif"), alone.labels)
    assert_finds(alone.labels, scenes[1][1])
    assert (done["count"], done["energy"], done["gap"]) == (9, alone.energy, alone.gap)
    for row in rows_in("cells/b_objects.csv"):
        found = alone.objects[int(row["id"])]
        assert (float(row["expected_dice"]), row["class"]) == (round(found.expected_dice, 3), "nucleus")
        assert float(row["area"]) == found.mask.sum() / 4

    tifffile.imwrite("cells/b_labels.tif", np.ones((90, 90), np.uint8))  # corrected in another program
    Path("cells/b_overlay.png").unlink()
    assert len(run(capsys, *command, *on_one_worker)[1]["images"]) == 2
    assert Path("cells/b_overlay.png").exists() and tifffile.imread("cells/b_labels.tif").all()
    assert run(capsys, *command, *on_one_worker)[1]["images"][1]["solved"] == 0


def test_a_killed_run_goes_on_with_other_workers_to_the_same_result(on_one_worker, model, capsys, monkeypatch):
    write_image("strip.tif", STRIP)
    command = "batch", "strip.tif", "--format", "ome.zarr", "--model"
    code, report = run(capsys, *command, model, "-o", "whole", *on_one_worker)
    assert code == 0 and (count := report["images"][0]["tiles"]) > 2
    assert_finds(labels := read_image("whole/strip_labels.ome.zarr").data[...], STRIP_TRUTH)
    assert [int(row["voxels"]) for row in rows_in("whole/strip_objects.csv")] == np.bincount(labels.flat)[1:].tolist()

    search, searched, stalled, killed = tasks.search_tile, [], threading.Event(), threading.Event()

    def stall(*arguments):
        if len(searched) == 2:
            stalled.set()
            killed.wait(120)
            raise gs.InputError("The run was killed.")
        searched.append(arguments)
        return search(*arguments)

    arguments = [sys.executable, "-m", "napari_graphseg.cli", *command, model, "-o", "out", *on_one_worker]
    with monkeypatch.context() as patch, subprocess.Popen(arguments) as process:
        patch.setattr(tasks, "search_tile", stall)
        assert stalled.wait(120)
        process.kill()
        process.wait()
        killed.set()
        assert not Path("out/strip_labels.ome.zarr").exists()

        first, *others = gs.load_model(model).parts
        gs.Model((replace(first, objects=7), *others)).save("other.npz")
        code, report = run(capsys, *command, "other.npz", "-o", "out", *on_one_worker)
        assert code == 3 and "unfinished run for another model" in report["images"][0]["problems"][0]
        write_image("strip.tif", STRIP[::-1])
        assert (
            "another image" in run(capsys, *command, model, "-o", "out", *on_one_worker)[1]["images"][0]["problems"][0]
        )

    write_image("strip.tif", STRIP)
    code, report = run(capsys, *command, model, "-o", "out", "--workers", 2)
    assert (code, report["images"][0]["resumed"], report["images"][0]["solved"]) == (0, 2, count - 2)
    assert np.array_equal(read_image("out/strip_labels.ome.zarr").data[...], labels)
    assert Path("out/strip_objects.csv").read_bytes() == Path("whole/strip_objects.csv").read_bytes()
    assert len(list(Path("out").iterdir())) == 3


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_volume_keeps_its_geometry_and_levels_and_long_objects(on_one_worker, capsys, monkeypatch, zarr_format):
    """A threshold stands in for the network."""

    def threshold(volume, tiling, tile, *_):
        labels, start = ndi.label(volume.read(view := tiling.view(tile))[0])[0], [span.start for span in view]
        objects = [
            (
                Instance(
                    tuple(slice(s.start + n, s.stop + n) for s, n in zip(box, start, strict=True)),
                    labels[box] == id,
                    1,
                    0.5,
                ),
                -9,
            )
            for id, box in enumerate(ndi.find_objects(labels), 1)
        ]
        return tiles.offers_from(tiling, tile, objects), 0

    monkeypatch.setattr(tasks, "search_tile", threshold)
    monkeypatch.setattr(job, "kind_for", lambda *_: Kind.plain(7, 3))
    monkeypatch.setitem(tiles.CORE_VOXELS, 3, 24)
    monkeypatch.setitem(tiles.HALO_CELLS, 3, 8)
    monkeypatch.setattr(ome_zarr, "CHUNK_VOXELS", 16**3)
    truth = nuclei((12, 48, 72), radius=4)[1]
    truth[0, 0, :] = truth.max() + 1
    write_ome_zarr(Path("stack.ome.zarr"), np.stack([truth > 0, 2 * (truth > 0)]).astype(np.uint8), zarr_format)
    code, report = run(capsys, "batch", "stack.ome.zarr", "-o", "out", "--all", *on_one_worker)
    image, labels = read_image("stack.ome.zarr"), read_image("out/stack_labels.ome.zarr")
    assert code == 0 and report["images"][0]["tiles"] == 6
    assert_finds(values := labels.data[...], truth)
    assert np.array_equal(labels.coarser[0].data[...], values[:, 1::2, 1::2])
    assert labels.unit == image.unit and labels.header["zarr_format"] == zarr_format
    assert np.array_equal(labels.affine, image.affine)
    assert np.array_equal(labels.coarser[0].affine, image.coarser[0].affine)
    rows = rows_in("out/stack_objects.csv")
    assert [int(row["voxels"]) for row in rows] == np.bincount(values.flat)[1:].tolist()
    assert {(row["mean_1"], row["mean_2"], row["expected_dice"]) for row in rows} == {("1", "2", "0.5")}


def test_plain_nuclei_need_no_model_and_a_model_of_other_images_is_refused(on_one_worker, model, capsys):
    image, truth = nuclei((60, 90))
    write_image("a.tif", image)
    write_image("blank.tif", np.zeros((40, 40)))
    write_image("two.tif", np.stack([image, image]), "CYX")
    assert run(capsys, "batch", "a.tif", "blank.tif", "-o", "out", "--all", *on_one_worker)[0] == 0
    assert_finds(tifffile.imread("out/a_labels.tif"), truth)
    assert not tifffile.imread("out/blank_labels.tif").any() and not rows_in("out/blank_objects.csv")
    code, report = run(capsys, "batch", "two.tif", "-o", "out", "--model", model, *on_one_worker)
    assert code == 3 and "2 channel(s)" in report["images"][0]["problems"][0]
    assert "--trace" in run(capsys, "batch", "a.tif", "-o", "out", "--all", "--trace")[1]["error"]
    assert "not a model" in run(capsys, "batch", "a.tif", "-o", "out", "--model", "a.tif")[1]["error"]


def test_a_mask_is_placed_by_its_geometry_and_split_by_class(taught, capsys):
    image, truth = nuclei((24, 24, 36), radius=4)
    classes = np.where(truth > 0, 1 + (truth > 2), 0).astype(np.uint8)
    flipped = np.diag([-1.0, 1, 1, 1])
    flipped[0, 3] = 35
    nibabel.save(nibabel.Nifti1Image(image.T.astype(np.float32), np.eye(4)), "scan.nii.gz")
    nibabel.save(nibabel.Nifti1Image(classes.T[::-1], flipped), "scan_seg.nii.gz")
    command = "learn", "scan.nii.gz", "-o", "model.npz", "--by", "class"
    assert "these are 1, 2" in run(capsys, *command)[1]["error"]
    assert "no objects of the class 3" in run(capsys, *command, "--class", 3)[1]["error"]
    assert run(capsys, *command, "--class", 1)[0] == 0
    (example,) = taught
    assert_finds(example.labels_in(np.s_[0:24, 0:24, 0:36]), truth * (truth <= 2))


def test_projects_teach_and_a_bad_case_is_reported(taught, capsys):
    write_cells("cells.tif")
    command = "segment", "cells.tif", "--prompts", write_boxes(Path("boxes.csv")), "--class", "cell"
    assert run(capsys, *command, "--project", "cells.graphseg", "-o", "ids.nrrd")[0] == 0
    Path("bad.graphseg").write_text("no project")
    code, report = run(capsys, "learn", "cells.graphseg", "bad.graphseg", "-o", "model.npz")
    assert code == 3 and report["cases"] == ["cells"] and report["problems"][0].startswith("bad: ")
    assert np.array_equal(taught[0].labels, read_image("ids.nrrd").data)


def test_prompts_are_solved_with_the_model_and_replay(on_one_worker, model, capsys):

    image = read_image(write_cells("cells.tif"))
    places = np.array([(20, 20), (20, 39), (48, 60)])
    textures = np.array([likeness.texture(Volume(image.data), place) for place in places])
    masks = replace(gs.load_model(model).parts[0], weights=quantised(trained(2).arrays), arrays={"textures": textures})
    (tuned := gs.Model((masks,))).save("tuned.npz")
    boxes = "--prompts", write_boxes(Path("cells.csv"))
    assert run(capsys, "segment", "cells.tif", *boxes, "--model", "tuned.npz", "--project", "own.graphseg")[0] == 0
    assert run(capsys, "batch", "cells.tif", *boxes, "--model", "tuned.npz", "-o", "out", *on_one_worker)[0] == 0
    Path("tuned.npz").unlink()
    for path in ("own.graphseg", "out/cells.graphseg"):
        with Project(path) as project:
            assert project.record(1).steps[0].model == tuned.digest
        assert run(capsys, "replay", path)[0] == 0
    gs.Model().save("empty.npz")
    assert run(capsys, "batch", "cells.tif", *boxes, "--model", "empty.npz", "-o", "out", *on_one_worker)[0] == 3
    report = run(capsys, "segment", "cells.tif", *boxes, "--model", "empty.npz", "-o", "b.tif")[1]
    assert "shipped network" in report["notes"][0]


def test_proofread_lists_the_errors_of_a_file(capsys):
    image, _, labels = spoiled_nuclei(2)
    tifffile.imwrite("ids.tif", labels)
    code, report = run(capsys, "proofread", write_image("a.tif", image), "ids.tif", "--table", "rated.csv")
    assert code == 0 and {5, 30} in [set(own["ids"]) for own in report["suspicions"] if own["error"] == "split"]
    assert all(row["expected_dice"] for row in rows_in("rated.csv"))
