import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from annotation_model import square

import napari_graphseg as gs
from napari_graphseg.io.project import FORMAT_VERSION, Cut, ImageInfo, Mask, Project, Record, Scene, Traced, watch
from napari_graphseg.io.project.codec import decode, encode
from napari_graphseg.io.project.records.excerpts import paste
from napari_graphseg.io.swc import Tree


def info_of(image, path=None, **more):
    return ImageInfo(path, image.shape, Scene.of(image), **more)


def whole(shape):
    return tuple(slice(0, size) for size in shape)


@pytest.fixture
def project(tmp_path):
    with Project.create(tmp_path / "day 1 #2?.graphseg", info_of(np.zeros((300, 200)))) as project:
        yield project


@pytest.fixture
def discs():
    y, x = np.indices((60, 90))
    inside = (np.hypot(y - 30, x - 30) < 14) | (np.hypot(y - 30, x - 55) < 14)
    return 100.0 * inside + np.random.default_rng(0).normal(0, 5, y.shape)


def test_crops_with_steps_are_pasted_where_they_meet():
    values, draw = np.arange(1, 41), random.Random(0)
    for _ in range(3000):
        wanted, held = (range(draw.randrange(30), draw.randrange(41), draw.randint(1, 6)) for _ in range(2))
        target = np.zeros(len(wanted), int)
        paste(target, (wanted,), values[list(held)], (held,))
        assert target.tolist() == [values[index] * (index in held) for index in wanted]


@pytest.mark.parametrize("shape", [(140, 270), (20, 70, 130)])
def test_labels_agree_with_an_array_under_random_edits(tmp_path, shape):
    draw, expected = np.random.default_rng(0), np.zeros((2, *shape), np.uint32)
    with Project.create(tmp_path / "p", info_of(expected[0], frames=(2,))) as project, project.transaction():
        for action in draw.integers(4, size=60):
            frame, start = int(draw.integers(2)), draw.integers(shape)
            region = tuple(map(slice, start, np.minimum(start + draw.integers(1, 90, len(shape)), shape)))
            crop, id = expected[frame][region], draw.choice([0, 1, 2, 300, 70000])
            marked = draw.random(crop.shape) < 0.3
            if action == 0:
                crop[marked] = id
                project.paint((frame,), region, crop)
            elif action == 1:
                crop[marked] = id
                project.paint_voxels((frame,), np.argwhere(marked) + start, id)
            elif action == 2 and id:
                expected[expected == id] = 0
                project.delete(id)
            elif (free := marked & (crop == 0)).any():
                crop[free] = project.add([], Mask.of_crop(region, marked), (frame,))
        assert np.array_equal(project.labels(), expected)
        assert np.array_equal(project.labels()[1, 3::7, 2:99:3], expected[1, 3::7, 2:99:3])
        assert list(project.names()) == np.unique(expected)[1:].tolist()
        loaded = np.zeros_like(expected)
        for frame, region, labels in project.chunks():
            loaded[frame][region] = labels
        assert np.array_equal(loaded, expected)


def test_naming_replacing_merging_and_splitting(project):
    first, second = project.add([], square(126, 126), name="=µ; DROP"), project.add([], square(128, 128))
    assert project.masks(second) == {(): square(128, 128) - square(126, 126)}
    project.paint_voxels((), [(0, 0)], 9)
    project.rename(9, "painted")
    assert project.names() == {1: "=µ; DROP", 2: "", 9: "painted"}
    project.put(project.record(9), square(10, 10))
    assert project.masks(9) == {(): square(10, 10)}
    project.merge([second, first])
    assert project.names() == {2: "=µ; DROP", 9: "painted"}
    assert project.masks(project.split(2, square(120, 120, 8))) == {(): square(126, 126, 2)}
    assert project.masks(2)[()].count == 16 + 16 - 4 - 4


def test_a_change_that_is_refused_changes_nothing(project):
    project.add([], square(0, 0))
    project.add([], square(20, 20))
    before = project.path.read_bytes()
    for change, cause in [
        (lambda: project.put(Record(2), square(0, 0)), "lies in other objects"),
        (lambda: project.add([], square(298, 0)), "outside the image"),
        (lambda: project.add([], square(50, 50), frame=(1,)), "no frame"),
        (lambda: project.add([], square(50, 50), notes={"a": object()}), "cannot hold"),
        (lambda: project.merge([1, 7]), "no object 7"),
        (lambda: project.split(1, square(0, 0)), "would be empty"),
        (lambda: project.paint_voxels((), [(1, 1)], -1), "ids from 0"),
        (lambda: Project.create(project.path, project.image), "exists"),
    ]:
        with pytest.raises(gs.InputError, match=cause):
            change()
    assert project.path.read_bytes() == before


def test_every_prompt_comes_back():
    prompts = (
        gs.Box((1, 2), (3, 4), label=2),
        gs.Outline(np.eye(3), (4, 5)),
        gs.Seeds([(1, 2)], 0),
        gs.Connect((1, 2), width=2.5),
        gs.Star([(3, 4)], geodesic=True),
        {"energy": np.inf, (1, 2): np.float32(0.5)},
    )
    text, arrays = encode(prompts)
    assert repr(decode(text, arrays.__getitem__)[:-1]) == repr(prompts[:-1])
    assert decode(text, arrays.__getitem__)[-1] == prompts[-1]
    with pytest.raises(gs.InputError, match="Update"):
        decode('{"Popen": {"args": "ls"}}', arrays.__getitem__)


@pytest.mark.parametrize("with_prior", [False, True])
def test_a_cut_is_solved_again_whatever_became_of_its_neighbours(tmp_path, discs, with_prior):
    others, prior = np.zeros(discs.shape, np.uint8), (discs > 50).astype(np.float32)
    others[:, 36:] = 3
    given = [gs.Occupied(others), *[gs.Prior(prior)] * with_prior]
    segmenter = gs.Segmenter(discs, smoothness=2)
    segmenter.solve([*given, gs.Seeds([(30, 28)])])  # What is cached must be recorded too.
    prompts = watch([*given, gs.Seeds([(30, 28)])])
    result = segmenter.solve(prompts)
    with Project.create(tmp_path / "p", info_of(discs)) as project:
        project.add([Cut.of(Scene.of(discs), prompts, gs.Settings(smoothness=2), result)])
    others[:], prior[:] = 0, 0
    with Project(tmp_path / "p") as project:
        record = project.record(1)
        (cut,) = record.steps
        again = gs.segment(discs, cut.prompts, **cut.settings)
        assert np.array_equal(again.labels, project.labels()) and again.mask.any() and not again.mask[:, 36:].any()
        assert (cut.certificate.energy, cut.certificate.gap) == (again.energy, again.gap)
        assert not project.is_edited(record)
        project.paint_voxels((), [(0, 0)], 1)
        assert project.is_edited(record)
    with pytest.raises(gs.InputError, match="watch"):
        Cut.of(Scene.of(discs), given, gs.Settings(), result)


def test_a_record_from_before_objects_were_followed_is_read(project):
    id = project.add([], square(4, 4), name="old")
    with closing(sqlite3.connect(project.path)) as connection, connection:
        text = encode({"steps": (), "trees": (), "notes": {}})[0]
        connection.execute("UPDATE documents SET json = ? WHERE key = ?", (text, f"object/{id}"))
    assert project.account(project.record(id), ()).methods == ("painted",) and not project.inferred()


def test_a_trace_keeps_its_path_and_tree(tmp_path):
    image = np.random.default_rng(0).normal(0, 0.05, (40, 60))
    image[19:22] += 1
    clicks = [(20, 5), (20, 55)]
    trace = gs.trace(image, clicks, 0.5)
    tree = Tree(trace.path, trace.radii, np.arange(len(trace.path)) - 1, np.zeros(len(trace.path), int))
    with Project.create(tmp_path / "p", info_of(image)) as project:
        record = project.record(project.add([Traced.of(Scene.of(image, 0.5), clicks, trace)], trees=[tree]))
        assert np.array_equal(project.labels(), trace.labels)
    (step,) = record.steps
    assert step.length == trace.length and record.trees[0].length == tree.length
    assert np.array_equal(step.path, trace.path) and np.array_equal(step.radii, trace.radii)


def test_a_project_moves_with_its_image_or_without_it(tmp_path):
    (tmp_path / "a/images").mkdir(parents=True)
    (image := tmp_path / "a/images/cells.tif").touch()
    with Project.create(tmp_path / "a/p", info_of(np.zeros((9, 9)), image)) as project:
        project.add([], square(1, 1))
        project.save_copy(tmp_path / "copy")
    shutil.copy(tmp_path / "a/p", tmp_path / "alone")
    for name in ("alone", "copy"):
        with Project(tmp_path / name) as project:
            assert project.image.path == image.resolve() and 1 in project
    (tmp_path / "a").rename(tmp_path / "b")
    with Project(tmp_path / "b/p") as project:
        assert project.image.path == (tmp_path / "b/images/cells.tif").resolve()


def test_a_changed_image_is_noticed(tmp_path):
    image = np.random.default_rng(0).integers(200, size=(20, 30), dtype=np.uint8)
    with Project.create(tmp_path / "p", info_of(image)) as project:
        project.check_image(info_of(image.astype(float)))
        project.check_image(replace(project.image, scene=Scene.of(np.stack([image.T.T + 1, image]), None, 0)))
        with pytest.raises(gs.InputError, match=r"shape \(20, 30\)"):
            project.check_image(info_of(image.T))
        image[3, 4] += 1
        with pytest.raises(gs.InputError, match="has changed"):
            project.check_image(info_of(image))
        project.relink(info_of(image))
    with Project(tmp_path / "p") as project:
        project.check_image(info_of(image))


def test_files_that_cannot_be_used_are_named_and_left_alone(project, tmp_path):
    project.add([], square(0, 0))
    good = project.path.read_bytes()
    with closing(sqlite3.connect(project.path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    cases = {project.path.read_bytes(): "Update", good[:9000]: "damaged", b"": "not a", b"id,name\n" * 99: "not a"}
    for content, cause in cases.items():
        (path := tmp_path / "other.graphseg").write_bytes(content)
        with pytest.raises(gs.InputError, match=f"other.graphseg.*{cause}"):
            Project(path)
        assert path.read_bytes() == content
    with pytest.raises(gs.InputError, match="no project"):
        Project(tmp_path / "missing")


def test_a_full_disk_loses_only_the_change_that_did_not_fit(project):
    project.add([], square(0, 0))
    before, noise = project.path.read_bytes(), np.random.default_rng(0).integers(9, size=(300, 200))
    project._database.read("PRAGMA max_page_count = 1")  # The file may not grow.
    with pytest.raises(gs.InputError, match="is full"):
        project.paint((), whole(noise.shape), noise)
    assert project.path.read_bytes() == before
    project._database.read("PRAGMA max_page_count = 9999")
    project.paint((), whole(noise.shape), noise)
    assert np.array_equal(project.labels(), noise)


def test_the_2000th_object_takes_no_more_work_than_the_tenth(tmp_path):
    with Project.create(tmp_path / "p", ImageInfo(None, (12800, 12800), Scene((1, 1), ("",)))) as project:

        def instructions(y):
            counted = []
            project._database.connection.set_progress_handler(lambda: counted.append(1), 1)
            first, second = (project.add([], square(y, x), notes={"a": np.eye(2)}) for x in (0, 8))
            project.rename(first, "a")
            project.put(project.record(second), square(y, 9))
            project.merge([first, second])
            project.delete(project.split(first, square(y, 0)))
            project.labels()[y : y + 9, :99]
            project._database.connection.set_progress_handler(None, 0)
            return len(counted)

        work = []
        for rows in (range(1), range(1, 20)):
            with project.transaction():
                for y, x in ((128 * row, 128 * column) for row in rows for column in range(100 if row else 10)):
                    project.add([], square(y, x), notes={"a": np.eye(2)})
            work.append(instructions(128 * (50 + len(work))))
    assert work[1] <= 1.05 * work[0]


WRITER = """
import sys
import numpy as np
from napari_graphseg.io.project import Mask, Project

with Project(sys.argv[1]) as project:
    while True:
        row = project.next_id
        mask = Mask.of_crop(np.s_[row : row + 1, 0:1000], np.ones((1, 1000)))
        print(project.add([], mask, name=f"row {row}", notes={"noise": np.random.default_rng(row).random(999)}))
"""


def test_a_process_that_is_killed_loses_nothing_that_was_accepted(tmp_path):
    path, draw = tmp_path / "p", random.Random(0)
    Project.create(path, ImageInfo(None, (100_000, 1000), Scene((1, 1), ("",)))).close()
    for _ in range(5):
        with subprocess.Popen([sys.executable, "-uc", WRITER, os.fspath(path)], stdout=subprocess.PIPE) as writer:
            first = writer.stdout.readline()
            time.sleep(draw.uniform(0, 0.1))
            writer.kill()
            accepted = int((first + writer.stdout.read()).split()[-1])
        with Project(path) as project:
            count = project.next_id - 1
            assert count in (accepted, accepted + 1)
            assert project.names() == {row: f"row {row}" for row in range(1, count + 1)}
            assert (project.labels()[: count + 2] == np.r_[: count + 1, 0][:, None]).all()
            assert project.record(count).notes["noise"].shape == (999,)


def test_format_version_1_is_read():
    with Project(Path(__file__).parent / "fixtures/project-v1/cells.graphseg") as project:
        assert project.image.path.name == "cells.tif" and project.image.path.exists()
        assert project.names() == {1: "left", 2: "right", 3: "fibre", 7: ""}
        left, right, fibre = map(project.record, (1, 2, 3))
        assert left.steps[0].prompts[-1] == gs.Box((4, 4), (32, 32)) and left.steps[0].certificate.gap == 0
        assert [project.is_edited(record) for record in (left, right, fibre)] == [False, True, False]
        assert right.steps[0].prompts[0].labels[18:19, 26:27].all()
        assert fibre.steps[0].length == pytest.approx(0.8 * (len(fibre.steps[0].path) - 1))
        assert [project.labels()[at] for at in [(18, 18), (18, 42), (50, 30), (60, 2), (0, 0)]] == [1, 2, 3, 7, 0]
