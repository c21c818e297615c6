"""Projects of format 1 open whole, and outlast whatever happens while they are upgraded."""

import csv
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import tifffile

import napari_graphseg as gs
from napari_graphseg.io.image import Image
from napari_graphseg.io.project import Cut, Project, places

FIXTURES = Path(__file__).parent / "fixtures/project-v1"
NAMES = sorted(path.stem for path in FIXTURES.glob("expected/*.json"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "autosave_folder", lambda: tmp_path / "autosaves")
    return Path(shutil.copytree(FIXTURES, tmp_path / "day #1 100%"))


def expected(name):
    return json.loads((FIXTURES / f"expected/{name}.json").read_text("utf-8"))


def version_of(path):
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return connection.execute("PRAGMA user_version").fetchone()[0]


def as_json(value):
    return json.loads(json.dumps(value))


def rows_in(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def check_whole(project, name):
    wanted = expected(name)
    assert np.array_equal(project.labels(), tifffile.imread(FIXTURES / f"expected/{name}_labels.tif"))
    assert project.names() == {own["id"]: own["name"] for own in wanted["objects"]}
    assert project.next_id == wanted["next_id"]
    for own in wanted["objects"]:
        record = project.record(own["id"])
        trees = [{"frame": [*tree.frame], "nodes": len(tree.points), "length": tree.length} for tree in record.trees]
        assert trees == [tree | {"length": pytest.approx(tree["length"])} for tree in own["trees"]]
        assert as_json(project.frames_of(record.id)) == [there["frame"] for there in own["frames"]]
        for there in own["frames"]:
            check_frame(project, record.in_frame(tuple(there["frame"])), there)


def proof_of(certificate):
    fields = asdict(certificate)
    assert fields.pop("expected_dice") is None  # Format 1 held no estimate.
    return fields


def check_frame(project, record, wanted):
    account = project.account(record, record.frame)
    found = account.mask.count, [*account.methods], account.is_edited, account.gap
    assert found == (wanted["voxels"], wanted["methods"], wanted["edited"], wanted["gap"])
    assert len(record.notes.get("marks", ())) == len(wanted["marks"])
    for step, own in zip(record.steps, wanted["steps"], strict=True):
        assert (step.mask.count, proof_of(step.certificate)) == (own["voxels"], own["certificate"])
        if isinstance(step, Cut):
            kinds = [type(prompt).__name__ for prompt in step.prompts]
            assert (kinds, step.settings, step.label) == (own["prompts"], own["settings"], own["label"])
        else:
            assert (step.clicks.tolist(), step.length) == (own["clicks"], own["length"])
    inferred = {
        (frame_index.axis, frame_index.slice): (
            own.method,
            own.way,
            own.doubt,
            own.certificate and proof_of(own.certificate),
        )
        for (_, frame_index), own in project.inferred(record.id, record.frame).items()
    }
    assert inferred == {
        (own["axis"], own["slice"]): (own["method"], own["way"], own["doubt"], own["certificate"])
        for own in wanted["inferred"]
    }


@pytest.mark.parametrize("autosave", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_reading_leaves_the_file_alone_and_the_first_change_upgrades_it(folder, name, autosave):
    path = folder / expected(name)["project"]
    before = path.read_bytes()
    with Project(path, autosave) as project:
        check_whole(project, name)
        assert {key: as_json(project.note(key)) for key in expected(name)["notes"]} == expected(name)["notes"]
        with pytest.raises(gs.InputError):
            project.merge([1, 999])
        assert path.read_bytes() == before
        project.add_label_set("nuclei")
    assert version_of(path) == 2
    with Project(path) as project:
        check_whole(project, name)
        assert project.label_sets == ("objects", "nuclei")


@pytest.mark.parametrize("name", NAMES)
def test_the_exports_are_those_of_version_0_1(folder, name):
    wanted, before = expected(name), (folder / expected(name)["project"]).read_bytes()
    with Project(folder / wanted["project"]) as project:
        if not wanted["image"]["has_path"]:
            steps = dict(zip("YX", wanted["image"]["spacing"], strict=True))
            project.attach(Image(tifffile.imread(folder / f"{name}.tif"), "TYX", steps))
        project.export_labels(folder / "labels.tif")
        project.export_table(folder / "table.csv")
        lengths = {str(id): tree.scaled(project.image.scene.spacing).length for id, tree in project.trees()}
        if (FIXTURES / f"expected/{name}.swc").exists():
            project.export_swc(folder / "trees.swc")
            assert np.allclose(*map(np.loadtxt, (folder / "trees.swc", FIXTURES / f"expected/{name}.swc")))
    assert np.array_equal(*map(tifffile.imread, (folder / "labels.tif", FIXTURES / f"expected/{name}_labels.tif")))
    for row, old in zip(rows_in(folder / "table.csv"), rows_in(FIXTURES / f"expected/{name}.csv"), strict=True):
        if old["method"] == "trace" and row["length"] != old["length"]:
            old["length"] = lengths[old["id"]]  # Version 0.1 gave only what one trace had added to a loaded tree.
        for column, cell in old.items():
            if column != "name" and row[column] != cell:  # Fewer names are escaped now.
                assert float(row[column]) == pytest.approx(float(cell)), column
    assert (folder / wanted["project"]).read_bytes() == before


@pytest.mark.parametrize("name", [name for name in NAMES if name != "autosave"])
def test_an_image_opens_with_its_old_project(folder, name):
    wanted = expected(name)
    before = (folder / wanted["project"]).read_bytes()
    with Project(folder / wanted["image"]["file"]) as project:
        assert project.path.name == wanted["project"] and project.is_of(project.case.image)
        check_whole(project, name)
    assert (folder / wanted["project"]).read_bytes() == before


@pytest.mark.parametrize("autosave", [False, True])
@pytest.mark.parametrize(("pragma", "cause"), [("max_page_count = 1", "is full"), ("query_only = 1", "protected")])
def test_an_upgrade_that_cannot_be_written_leaves_the_old_file(folder, pragma, cause, autosave):
    path = folder / "edits.tif.graphseg"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("VACUUM")  # No spare pages.
    before = path.read_bytes()
    with Project(path, autosave) as project:
        project._database._file.execute(f"PRAGMA {pragma}")
        if autosave:
            project.add_label_set()
            assert cause in project.remark and places.is_autosave(project.path)
            with Project(project.path) as saved:
                check_whole(saved, "edits")
                assert len(saved.label_sets) == 2
        else:
            with pytest.raises(gs.InputError, match=cause):
                project.rename(1, "new")
            check_whole(project, "edits")
        assert path.read_bytes() == before
        if not autosave:
            project._database._file.executescript("PRAGMA max_page_count = 99999; PRAGMA query_only = 0")
            project.add_label_set()
            assert version_of(path) == 2


def test_a_write_protected_project_is_read(folder):
    (path := folder / "volume.tif.graphseg").chmod(0o444)
    folder.chmod(0o555)
    try:
        with Project(path) as project:
            check_whole(project, "volume")
    finally:
        folder.chmod(0o755)


UPGRADER = """
import sys
from napari_graphseg.io.project import Project

def pause(statement):
    if statement.startswith(sys.argv[2]):
        print("paused", flush=True)
        sys.stdin.read()

project = Project(sys.argv[1])
project._database._file.execute("PRAGMA cache_size = 1")  # Pages reach the file before the commit.
project._database._file.set_trace_callback(pause)
project.rename(1, "new")
"""


@pytest.mark.parametrize("statement", ["ALTER TABLE new_chunks", "COMMIT"])
def test_a_kill_during_the_upgrade_loses_nothing(folder, statement):
    path = folder / "movie.tif.graphseg"
    command = [sys.executable, "-c", UPGRADER, str(path), statement]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as upgrader:
        assert upgrader.stdout.readline().strip() == b"paused"
        upgrader.kill()
    assert Path(f"{path}-journal").exists()
    with Project(path) as project:
        check_whole(project, "movie")
        project.add_label_set()
    assert version_of(path) == 2


def test_two_programs_that_opened_the_old_file_both_write(folder):
    with Project(folder / "cells.graphseg") as first, Project(folder / "cells.graphseg", autosave=True) as second:
        first.rename(1, "a")
        second.rename(2, "b")
        first.rename(3, "c")
    with Project(folder / "cells.graphseg") as project:
        assert project.names() == {1: "a", 2: "b", 3: "c", 7: ""}


def test_the_program_in_the_manual_of_version_0_1_runs(tmp_path):
    from napari_graphseg.io.project import Cut, ImageInfo, Project, Scene, watch
    from napari_graphseg.samples import touching_nuclei

    sample = touching_nuclei()
    scene, segmenter = Scene.of(sample.image, sample.spacing), gs.Segmenter(sample.image, sample.spacing)
    with Project.create(str(tmp_path / "nuclei.graphseg"), ImageInfo(None, sample.image.shape, scene)) as project:
        for marks in sample.prompts:
            prompts = watch([gs.Occupied(project.labels()), *marks])
            project.add([Cut.of(scene, prompts, gs.Settings(), segmenter.solve(prompts))])
        project.rename(1, "first nucleus")
        project.merge([2, 3])
        assert project.names()[1] == "first nucleus" and 3 not in project.names()
        assert project.record(1).steps[0].certificate.verdict and len(project.record(2).steps) == 2
