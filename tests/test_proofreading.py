"""Finding and mending the errors of another program's labels."""

import numpy as np
import pytest
import tifffile
from scenes import Recording, dice, spoiled_nuclei

import napari_graphseg as gs
from napari_graphseg.instances import tiles
from napari_graphseg.io.image import Image

WANTED = {"merge": (1,), "split": (5, 30), "miss": (), "spurious": (31,)}


def errors_of(suspicions):
    return {found.error: tuple(sorted(found.ids)) for found in list(suspicions)[:4]}


def is_truth(labels, truth):
    ids = np.unique(truth[truth > 0])
    own = [dice(labels == np.bincount(labels[truth == id]).argmax(), truth == id) for id in ids]
    return len(np.unique(labels)) == len(ids) + 1 and min(own) > 0.75


@pytest.fixture
def project(tmp_path):
    image, _, labels = spoiled_nuclei(2)
    tifffile.imwrite(tmp_path / "cells.tif", image.astype(np.float32))
    tifffile.imwrite(tmp_path / "masks.tif", labels)
    with gs.Project(tmp_path / "cells.tif") as project:
        project.import_labels(tmp_path / "masks.tif")
        yield project


@pytest.mark.parametrize("ndim", [2, 3])
def test_the_four_errors_come_first_and_their_mends_give_the_truth(ndim):
    image, truth, labels = spoiled_nuclei(ndim)
    estimates, suspicions = gs.proofread(image, labels)
    assert errors_of(suspicions) == WANTED
    assert estimates.keys() == set(np.unique(labels)) - {0}
    assert set(sorted(estimates, key=estimates.get)[:4]) == {1, 5, 30, 31}
    for found in suspicions[:4]:
        labels[np.isin(labels, found.ids)] = 0
        labels[found.region][found.parts > 0] = labels.max() + found.parts[found.parts > 0]
    assert is_truth(labels, truth)


def test_tiles_find_each_error_once_and_labels_may_be_huge_numbers(monkeypatch):
    monkeypatch.setitem(tiles.CORE_CELLS, 2, 80)
    monkeypatch.setitem(tiles.HALO_CELLS, 2, 30)
    image, _, labels = spoiled_nuclei(2)
    found = gs.proofread(image, labels.astype(np.uint64) * np.uint64(2**55))
    sure = [own for own in found.suspicions if own.score > 0.3]
    assert sorted((own.error, *sorted(own.ids)) for own in sure) == sorted(
        (error, *(id * 2**55 for id in ids)) for error, ids in WANTED.items()
    )


def test_of_a_slide_only_the_tiles_with_objects_are_read(monkeypatch):
    monkeypatch.setitem(tiles.CORE_CELLS, 2, 400)
    image, _, labels = spoiled_nuclei(2)
    slide = Recording((40_000, 40_000), np.pad(image, (0, 500)), (20_000, 20_000))
    with gs.Project.create(None, Image(slide, "YX")) as project:
        project.paint((), tuple(slice(20_000, 20_000 + size) for size in labels.shape), labels)
        project.case.scene(())
        slide.voxels_read = 0
        assert errors_of(project.proofread()) == WANTED
        assert slide.voxels_read < 2e6


def test_a_few_objects_are_each_judged_alone():
    image, truth, _ = spoiled_nuclei(2)
    labels = np.where(truth == 4, 4, 0) + np.roll(truth == 8, 9, axis=1) * 8
    estimates, suspicions = gs.proofread(image, labels)
    assert estimates[8] < 0.8 < estimates[4] and not suspicions
    assert gs.proofread(image, 0 * labels) == ({}, [])


@pytest.mark.parametrize("labels", [np.ones((9, 8), int), np.ones((9, 9)), -np.ones((9, 9), int)])
def test_bad_labels_are_refused(labels):
    with pytest.raises(gs.InputError, match=r"[Ll]abels"):
        gs.proofread(np.zeros((9, 9)), labels)


def test_each_mend_is_one_undo_step(project):
    _, truth, labels = spoiled_nuclei(2)
    project.add_class("nucleus")
    project.classify(project.names(), "nucleus")
    step, suspicions = project.history.latest, project.proofread()[:4]
    assert errors_of(suspicions) == WANTED and project.history.latest is step
    assert all(row.expected_dice is not None for row in project.table())
    for found in suspicions:
        project.mend(found)
    assert is_truth(project.labels()[:], truth) and set(project.class_values().values()) == {1}
    for _ in suspicions:
        project.undo()
    assert (project.labels()[:] == labels).all() and errors_of(project.suspicions()) == WANTED


def test_findings_go_when_their_place_changes(project):
    found = {own.error: own for own in reversed(project.proofread())}
    project.grow(1)
    project.paint_voxels((), [found["miss"].middle], 99)
    assert not {"merge", "miss"} & errors_of(project.suspicions()).keys()
    assert project.account(project.record(1), ()).expected_dice is None
    with pytest.raises(gs.InputError, match="out of date"):
        project.mend(found["merge"])
    for _ in range(3):
        project.undo()
    assert not list(project.suspicions())


def test_declining_is_remembered(project):
    for found in project.proofread():
        project.decline(found)
    with gs.Project(project.path) as again:
        assert again.is_reviewed(1) and not list(again.suspicions()) and not again.proofread()


def test_a_mend_leaves_the_other_frames_alone():
    image, truth, labels = spoiled_nuclei(2)
    with gs.Project.create(None, Image(np.stack([image, image]), "TYX")) as project:
        for time in (0, 1):
            project.paint((time,), tuple(slice(0, size) for size in labels.shape), labels)
        for found in [own for own in project.proofread() if own.frame == (1,)][:4]:
            project.mend(found)
        assert (project.labels((0,))[:] == labels).all() and is_truth(project.labels((1,))[:], truth)
