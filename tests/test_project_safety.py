"""Nothing is lost or overwritten, and no certificate is trusted too far."""

import os
import sqlite3
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from annotation_model import square
from image_files import write_ome_set
from scenes import ball, box_around, photograph

import napari_graphseg as gs
from napari_graphseg.io.image import Image
from napari_graphseg.io.project import Candidate, Certificate, ImageInfo, Project, places
from napari_graphseg.io.project.records.proposals import Proposals
from napari_graphseg.io.project.storage import database
from napari_graphseg.tracing.tree import Tree

DISC = ball((60, 60), (30, 30), 10)


def line():
    return Tree(np.array([[1.0, 1], [5, 5]]), np.ones(2), np.array([-1, 0]), np.zeros(2, int))


@pytest.fixture(autouse=True)
def autosaves(tmp_path, monkeypatch):
    monkeypatch.setattr(places, "autosave_folder", lambda: tmp_path / "autosaves")


@pytest.fixture
def path(tmp_path):
    Project.create(tmp_path / "p.graphseg", np.zeros((300, 200))).close()
    return tmp_path / "p.graphseg"


@pytest.fixture
def small_slides(monkeypatch):
    """Frames of 2,000 x 2,000 count as large, and are sampled along their diagonal."""
    monkeypatch.setattr("napari_graphseg.io.project.records.image.WHOLE_UP_TO", 2**20)


def slide(seed):
    pixels = np.zeros((2000, 2000), np.float32)
    pixels[:60, 1900:1960] = photograph(DISC, seed=seed)
    return pixels


@pytest.mark.parametrize("autosave", [False, True])
def test_a_script_and_an_open_project_both_add(path, autosave):
    with Project(path, autosave) as viewer:
        viewer.add([], square(0, 0))
        with Project(path) as script:
            assert script.add([], square(10, 10), name="script") == 2
        assert viewer.add([], square(12, 12)) == 3
        viewer.undo(), viewer.undo()
        assert viewer.names() == {2: "script"} and viewer.mask(2, ()) == square(10, 10)
        with Project(path) as script:
            assert script.add([], square(50, 50)) == 3
        with pytest.raises(gs.InputError, match="nothing to redo"):
            viewer.redo()
    with Project(path) as project:
        assert list(project.names()) == [2, 3]


@pytest.mark.parametrize("autosave", [False, True])
def test_undo_spares_the_classes_and_sets_that_a_script_uses(path, autosave):
    with Project(path, autosave) as viewer, Project(path) as script:
        viewer.add_class("cell")
        viewer.add_label_set("nuclei")
        viewer.add([], square(0, 0))
        script.accept([Candidate(mask=square(0, 0))], (), script.add_class("nucleus").value, "nuclei")
        assert viewer.undo() == "accept object 1"
        with pytest.raises(gs.InputError, match="nothing to undo"):
            viewer.undo()
        script.add_class("spot")
        assert viewer.add_class("vessel").value == 4 and len(script.classes) == 4


@pytest.mark.parametrize("loss", ["full", "gone"])
def test_work_goes_on_in_a_private_autosave(path, tmp_path, loss):
    noise = np.random.default_rng(0).integers(2, 9, size=(200, 200))
    with Project(path, autosave=True) as project:
        project.add([], square(0, 0))
        if loss == "full":
            project._database._file.execute("PRAGMA max_page_count = 1")
        elif os.name == "nt":
            pytest.skip("Windows does not remove an open file.")
        else:
            path.unlink()
        project.paint((), np.s_[100:300, 0:200], noise)
        assert str(path) in project.remark and not project.trouble
        project.rename(1, "later")
        assert places.autosaves() == [project.path]
        assert os.name == "nt" or project.path.stat().st_mode & 0o777 == 0o600
        with Project(project.path) as saved:
            assert saved.names()[1] == "later" and np.array_equal(saved.labels()[100:], noise)
        project.save_as(tmp_path / "elsewhere.graphseg")
        assert not places.autosaves() and not project.remark
        project.undo(), project.undo()
    with Project(tmp_path / "elsewhere.graphseg") as project:
        assert project.names() == {1: ""}


def test_work_stays_in_memory_until_an_autosave_can_be_written(tmp_path):
    (tmp_path / "autosaves").touch()
    with Project.create(None, np.zeros((20, 20)), autosave=True) as project:
        project.add([], square(0, 0))
        assert "Cannot make the folder" in project.trouble
        (tmp_path / "autosaves").unlink()
        project.add([], square(9, 9))
        assert not project.trouble
    with Project(*places.autosaves()) as project:
        assert list(project.names()) == [1, 2]


def test_only_an_empty_autosave_is_removed():
    with Project.create(None, np.zeros((20, 20)), autosave=True) as project:
        project.delete(project.add([], square(0, 0)))
    assert not places.autosaves()
    with Project.create(None, np.zeros((20, 20)), autosave=True) as project:
        project.set_loose_trees([line()])
    with Project(*places.autosaves(), autosave=True) as project, Project(project.path) as script:
        project.set_loose_trees([])
        script.add([], square(0, 0))
    assert len(places.autosaves()) == 1


def test_no_gap_on_a_later_frame_that_has_changed(tmp_path):
    movie = np.stack([photograph(DISC, seed=seed) for seed in range(2)]).astype("f4")
    tifffile.imwrite(tmp_path / "m.tif", movie, imagej=True, metadata={"axes": "TYX"})
    with Project(tmp_path / "m.tif") as project:
        for time in range(2):
            project.segment([box_around(DISC)], time, method="graphcut")
        assert [row.gap for row in project.table()] == [0, 0]
    movie[1, 30, 30] += 1
    tifffile.imwrite(tmp_path / "m.tif", movie, imagej=True, metadata={"axes": "TYX"})
    with Project(tmp_path / "m.tif") as project:
        assert [row.gap for row in project.table()] == [0, None]


def test_no_gap_after_relinking_to_other_values():
    with Project.create(None, photograph(DISC)) as project:
        record = project.record(project.segment([box_around(DISC)], method="graphcut"))
        for seed, gap in (1, None), (0, 0):
            project.relink(ImageInfo.of(image := Image(photograph(DISC, seed=seed), "YX")))
            assert project.account(record, ()).gap == gap
            project.attach(image)
            assert project.table()[0].gap == gap


def test_large_slides_are_told_apart_by_the_values_under_objects(small_slides):
    first, second = (Image(slide(seed), "YX") for seed in range(2))
    with Project.create(None, first) as project:
        project.check_image(ImageInfo.of(second))  # The fingerprints agree.
        for y in range(0, 1280, 128):
            project.add([], square(y, 500))  # On blank ground.
        assert not project.is_of(second)
        id = project.segment([gs.Box((15, 1915), (45, 1945))], method="graphcut")
        assert project.is_of(first) and not project.is_of(second)
        assert project.account(project.record(id), ()).gap == 0
        project.attach(second)
        assert project.account(project.record(id), ()).gap is None


def test_an_accepted_proposal_loses_its_gap_with_the_values_under_it(small_slides):
    with Project.create(None, slide(0)) as project:
        certificate = Certificate(0, 0, 0, "", "", "")
        project.set_proposals(Proposals((), (0, 1900), DISC.astype("u1"), np.ones(2), certificate, project.image.scene))
        record = project.record(*project.accept_proposals())
        assert project.account(record, ()).gap == 0
        project.attach(Image(slide(1), "YX"))
        assert project.account(record, ()).gap is None


def test_a_blank_channel_does_not_make_images_alike():
    first, second = (Image(np.stack([photograph(DISC, seed=seed), 0 * DISC]), "CYX") for seed in range(2))
    with Project.create(None, first) as project:
        assert project.is_of(first) and not project.is_of(second)


@pytest.mark.parametrize("writer", ["export_labels", "export_table", "export_swc", "save_copy", "save_as"])
def test_no_writer_replaces_a_file_that_is_read(tmp_path, writer):
    write_ome_set(tmp_path, np.random.default_rng(0).integers(99, size=(2, 20, 30), dtype=np.uint16))
    first = min(tmp_path.glob("*.tif"))
    image = gs.read_image(first)
    tifffile.imwrite(tmp_path / "more.tif", np.ones(image.data.shape, "u1"))
    sources = {file: file.read_bytes() for file in tmp_path.glob("*.tif")}
    with Project.create(tmp_path / "p.tif", replace(ImageInfo.of(image), more_files=("more.tif",))) as project:
        project.set_loose_trees([line()])
        for file in [*sources, *[project.path] * writer.startswith("export")]:
            with pytest.raises(gs.InputError, match="being read"):
                getattr(project, writer)(file, overwrite=True)
    assert len(sources) > 2 and all(file.read_bytes() == content for file, content in sources.items())


def test_a_path_is_never_taken_for_a_uri(tmp_path, monkeypatch):
    connect, given = sqlite3.connect, []
    monkeypatch.setattr(database.sqlite3, "connect", lambda *at, **how: given.append(how) or connect(*at, **how))
    folder = tmp_path / ("a #1 %20 [x]" + ("" if os.name == "nt" else "?mode=ro"))
    folder.mkdir()
    tifffile.imwrite(folder / "a%23#.tif", DISC.astype("u1"))
    # As in a UNC path, two slashes would make the first folder a URI's authority.
    with Project(folder / "a%23#.tif" if os.name == "nt" else Path(f"/{folder}/a%23#.tif")) as project:
        project.add([], square(0, 0))
    with Project(folder / "a%23#.tif") as project:
        assert 1 in project
    assert given and not any(how.get("uri") for how in given)


def test_the_table_has_every_channel_under_its_own_number(tmp_path):
    channels = np.stack([10 * number + DISC for number in range(1, 5)]).astype("u1")
    tifffile.imwrite(tmp_path / "a.tif", channels[:3], imagej=True, metadata={"axes": "CYX"})
    tifffile.imwrite(tmp_path / "flair.tif", channels[3])
    with Project(tmp_path / "a.tif") as project:
        project.relink(replace(project.image, more_files=("flair.tif",), ignored=(0, 1)))
        assert np.asarray(project.case.pixels(()).pixels[np.s_[0:1, 0:1]]).tolist() == [[[30, 40]]]
        project.segment([box_around(DISC)], method="graphcut")
    with Project(tmp_path / "a.tif") as project:
        (row,) = project.table()
        assert [row.cells()[f"mean_{number}"] for number in range(1, 5)] == [11, 21, 31, 41]
        assert row.cells()["channel_4"] == "flair" and row.gap == 0
