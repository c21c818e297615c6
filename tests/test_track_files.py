"""Tracks as Cell Tracking Challenge folders and as GEFF, and the command that makes them."""

import csv
import shutil

import geff
import networkx as nx
import numpy as np
import pytest
import tifffile
import zarr
from commands import run, write_image
from families import MOVIE, PARENTS, TRUTH, painted, relabelled
from geff_spec import Axis, RelatedObject
from traccuracy import run_metrics
from traccuracy.loaders import load_ctc_data, load_geff_data
from traccuracy.matchers import CTCMatcher
from traccuracy.metrics import CTCMetrics

from napari_graphseg import InputError
from napari_graphseg.io.image import Image
from napari_graphseg.io.project import Project

LIST = "1 0 2 0\n2 0 5 0\n3 0 3 0\n4 3 5 1\n5 3 5 1\n6 2 5 0\n"


@pytest.fixture
def reference(tmp_path):
    """The truth as the challenge gives it."""
    (folder := tmp_path / "TRA").mkdir()
    (folder / "man_track.txt").write_text(LIST)
    for time, labels in enumerate(TRUTH):
        tifffile.imwrite(folder / f"man_track{time:03}.tif", labels.astype(np.uint16))
    return folder


def imported(path, image=MOVIE, axes="TYX"):
    with Project.create(None, Image(image, axes)) as project:
        try:
            project.import_tracks(path)
        except InputError:
            assert project.is_empty and not project.has_lineage
            raise
        return np.array(project.labels()).tolist(), project.lineage().parents


@pytest.mark.filterwarnings("ignore:.res_boxes")  # traccuracy's own GEFF reader measures no boxes.
def test_traccuracy_finds_both_formats_perfect(tmp_path, reference):
    with painted(spacing={"T": 60, "Y": 2, "X": 2}, unit="µm") as project:
        project.export_tracks(tmp_path / "RES")
        project.export_tracks(graph := tmp_path / "tracks.geff")
    for written in (
        load_ctc_data(str(tmp_path / "RES")),
        load_geff_data(str(graph), seg_path=str(graph / "labels"), seg_property="label"),
    ):
        (result,), _ = run_metrics(load_ctc_data(str(reference)), written, CTCMatcher(), [CTCMetrics()])
        assert result["results"]["TRA"] == 1 and len(written.get_divisions()) == 1
    axes = geff.GeffMetadata.read(graph).axes
    assert [(axis.scale, axis.scaled_unit) for axis in axes] == [(60, "second"), *[(2, "micrometer")] * 2]
    assert imported(reference) == (TRUTH.tolist(), PARENTS)


@pytest.mark.parametrize("name", ["RES", "tracks.geff"])
def test_a_volume_with_a_gap_comes_back_as_it_was(tmp_path, name):
    volumes = np.stack([MOVIE] * 3, axis=1)
    labels = np.stack([TRUTH] * 3, axis=1)
    labels[1][labels[1] == 1] = 0
    with Project.create(None, Image(volumes, "TZYX")) as project:
        for time, own in enumerate(labels):
            project.paint((time,), tuple(slice(0, side) for side in own.shape), own)
        project.divide([4, 5], 3)
        project.export_tracks(tmp_path / name)
    assert imported(tmp_path / name, volumes, "TZYX") == (labels.tolist(), PARENTS)
    if name == "RES":
        assert len(load_ctc_data(str(tmp_path / name)).get_divisions()) == 1


def test_large_ids_are_renumbered_for_the_challenge_and_taken_ids_on_import(tmp_path):
    with painted(relabelled({1: 70_000}), {4: 70_000, 5: 70_000}) as project:
        project.export_tracks(tmp_path / "RES")
        assert (tmp_path / "RES/res_track.txt").read_text() == LIST
        ids = project.import_tracks(tmp_path / "RES")
        assert project.lineage(1).parents == {ids[3]: 1, ids[4]: 1} and len(project.lineage().times) == 6


def test_only_earlier_tracks_are_replaced(tmp_path, reference):
    with painted() as project:
        project.export_tracks(tmp_path / "RES")
        with pytest.raises(InputError, match="exists"):
            project.export_tracks(tmp_path / "RES")
        project.export_tracks(tmp_path / "RES", overwrite=True)
        for folder in (tmp_path, reference):
            with pytest.raises(InputError, match="not replaced"):
                project.export_tracks(folder, overwrite=True)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("2 0 5 0", "2 0 five 0", "Line 2 of man_track.txt must be four"),
        ("2 0 5 0", "1 0 5 0", "one of its own"),
        ("2 0 5 0", "2 5 0 0", "before it begins"),
        ("2 0 5 0", "2 0 5 9", "not listed"),
        ("2 0 5 0", "2 0 5 2", "does not end before"),
        ("2 0 5 0", "2 0 4 0", "whether time point 5 has track 2"),
        ("2 0 5 0", "2 0 99999999999 0", "no mask of time point 6"),
        (LIST, "", "no tracks"),
    ],
)
def test_a_bad_list_of_tracks_is_refused(reference, old, new, words):
    (reference / "man_track.txt").write_text(LIST.replace(old, new))
    with pytest.raises(InputError, match=words):
        imported(reference)


def test_tracks_of_another_image_are_refused(reference, tmp_path):
    for path, image, words in (
        (reference, MOVIE[:4], "6 time points"),
        (reference, MOVIE[:, :40], "have shape"),
        (tmp_path, MOVIE, "holds no tracks"),
        (tmp_path / "gone", MOVIE, "Cannot read"),
    ):
        with pytest.raises(InputError, match=words):
            imported(path, image)


def write_foreign(folder, edges):
    """Beside its labels, which are numbered anew in each frame."""
    labels = np.stack([TRUTH[2] == 1, (TRUTH[3] == 4) + 2 * (TRUTH[3] == 5), 2 * (TRUTH[4] == 4)]).astype(np.uint8)
    zarr.open_group(folder, mode="w").create_array("masks", data=labels)
    graph = nx.DiGraph(edges)
    graph.add_nodes_from((n, {"time": t, "seg": s}) for n, (t, s) in enumerate([(0, 1), (1, 1), (1, 2), (2, 2)]))
    metadata = geff.GeffMetadata(
        directed=True,
        axes=[Axis(name="time", type="time")],
        node_props_metadata={},
        edge_props_metadata={},
        related_objects=[RelatedObject(type="labels", path="../masks", node_prop="seg")],
    )
    geff.write(graph, folder / "tracks.geff", metadata, zarr_format=3)
    return folder


def test_another_program_s_geff(tmp_path):
    labels, parents = imported(write_foreign(tmp_path / "a.zarr", [(0, 1), (0, 2), (1, 3)]), MOVIE[2:5])
    assert parents == {3: 1, 2: 1} and np.array_equal(labels[2], 3 * (TRUTH[4] == 4))
    for edges, words in (([(1, 3), (2, 3)], "two cells merge"), ([(1, 2)], "within one time point")):
        with pytest.raises(InputError, match=words):
            imported(write_foreign(tmp_path / "a.zarr", edges), MOVIE[2:5])
    for part, words in (("masks", "labels of tracks.geff are not at"), ("tracks.geff/nodes", "as GEFF")):
        shutil.rmtree(tmp_path / "a.zarr" / part)
        with pytest.raises(InputError, match=words):
            imported(tmp_path / "a.zarr", MOVIE[2:5])


def test_the_command_line_imports_and_exports_tracks(tmp_path, reference, capsys):
    movie = write_image(tmp_path / "movie.tif", MOVIE, "TYX")
    assert run(capsys, "import", movie, reference)[1]["ids"] == [1, 2, 3, 4, 5, 6]
    assert run(capsys, "export", f"{movie}.graphseg", "--tracks", tmp_path / "RES")[0] == 0
    assert (tmp_path / "RES/res_track.txt").read_text() == LIST


def test_the_command_line_tracks_a_folder_of_movies(tmp_path, capsys):
    (folder := tmp_path / "movies").mkdir()
    write_image(folder / "a.tif", MOVIE, "TYX")
    write_image(folder / "b.tif", MOVIE, "TYX")
    tifffile.imwrite(folder / "a_first.tif", TRUTH[0].astype(np.uint8))
    out = tmp_path / "out"
    code, report = run(capsys, "track", folder, "--labels", "{folder}/{stem}_first.tif", "-o", out, "--geff")
    assert code == 3 and "b_first.tif" in report["problems"][0] and report["movies"][0]["divisions"] == 1
    with (out / "a_objects.csv").open(encoding="utf-8-sig") as stream:
        rows = list(csv.DictReader(stream))
    assert {row["parent"] for row in rows} == {"", "1"} and rows[0]["speed_unit"] == "µm/frame"
    with Project(out / "a.graphseg") as project:
        assert imported(out / "a.geff") == (tifffile.imread(out / "a_labels.tif").tolist(), project.lineage().parents)


def test_the_command_line_tracks_a_folder_of_frames_with_no_labels(tmp_path, capsys):
    (folder := tmp_path / "01").mkdir()
    for time, frame in enumerate(MOVIE):
        tifffile.imwrite(folder / f"t{time + 8}.tif", frame)
    code, report = run(capsys, "track", folder, "-o", tmp_path, "--ctc")
    assert code == 0 and (report["movies"][0]["tracks"], report["movies"][0]["divisions"]) == (6, 1)
    assert len(load_ctc_data(str(tmp_path / "01_RES")).get_divisions()) == 1
