"""The expected Dice of masks, and the review queue that it orders."""

import csv

import numpy as np
import pytest

import napari_graphseg as gs
from napari_graphseg.cli.report import describe
from napari_graphseg.io.image import Image
from napari_graphseg.io.project.export import facts_of
from napari_graphseg.io.project.interactive.assessment import unusual_size
from napari_graphseg.result import LIKELY_GOOD
from napari_graphseg.series.propagation import follow

ROWS, COLUMNS = np.indices((64, 160))
CLEAR, FAINT = (np.hypot(ROWS - 32, COLUMNS - column) < 15 for column in (30, 90))
IMAGE = CLEAR + 0.03 * FAINT + np.random.default_rng(0).normal(0, 0.1, CLEAR.shape)
CLEAR_BOX, FAINT_BOX = gs.Box((14, 12), (50, 48)), gs.Box((10, 66), (56, 130))


def dice(found, wanted):
    return 2 * (found & wanted).sum() / (found.sum() + wanted.sum())


@pytest.mark.parametrize(
    ("prompts", "settings"),
    [
        ([CLEAR_BOX], {}),
        ([gs.Seeds([(32, 30)])], {}),
        ([gs.Outline(np.hypot(ROWS - 32, COLUMNS - 30) < 19)], {}),
        ([CLEAR_BOX, gs.Seeds([(32, 43)]), gs.Seeds([(16, 14)], 0)], {}),
        ([gs.Prior(CLEAR), gs.Seeds([(32, 30)])], {}),
        ([CLEAR_BOX], {"one_piece": True}),
        ([CLEAR_BOX], {"method": "grabcut"}),
        ([CLEAR_BOX], {"max_megavoxels": 0.001}),
    ],
)
def test_a_plain_object_is_likely_good_however_it_was_found(prompts, settings):
    result = gs.segment(IMAGE, prompts, **settings)
    assert dice(result.mask, CLEAR) > 0.9
    assert LIKELY_GOOD < result.expected_dice < 1
    assert result.estimates == {1: result.expected_dice}


def test_a_wrong_mask_is_doubted_although_it_is_optimal():
    guess = gs.segment(IMAGE, [FAINT_BOX])
    assert guess.is_optimal and dice(guess.mask, FAINT) < 0.8 and guess.expected_dice < LIKELY_GOOD
    assert "Dice" in guess.readout() and "Dice" not in guess.proof()
    result = gs.segment(IMAGE, [CLEAR_BOX])
    half = result.region_labels * (COLUMNS[result.region] < 30)
    assert result.with_labels(half, result.score(half)).expected_dice < LIKELY_GOOD < result.expected_dice


def test_another_reading_has_an_estimate_of_its_own():
    usual, other = gs.propose(IMAGE, [FAINT_BOX], count=2)
    assert 0 < other.expected_dice < LIKELY_GOOD and other.expected_dice != usual.expected_dice


def test_each_of_several_objects_has_its_own_estimate():
    boxes = [gs.Box(box.start, box.stop, label) for label, box in ((2, CLEAR_BOX), (5, FAINT_BOX))]
    result = gs.segment(IMAGE, boxes)
    assert result.estimates[5] < LIKELY_GOOD < result.estimates[2]
    assert result.expected_dice == pytest.approx(np.mean(list(result.estimates.values())))
    taken_over = gs.segment(IMAGE, [gs.Prior(7 * CLEAR + 300 * FAINT)])
    assert taken_over.estimates[300] < taken_over.estimates[7]


def test_the_estimate_depends_on_neither_earlier_solves_nor_later_objects():
    segmenter, others = gs.Segmenter(IMAGE), np.zeros(IMAGE.shape, int)
    assert segmenter.solve([CLEAR_BOX, gs.Seeds([(32, 30)], 0)]).expected_dice
    result = segmenter.solve([gs.Occupied(others), CLEAR_BOX])
    others[:] = result.labels
    assert result.expected_dice == gs.segment(IMAGE, [CLEAR_BOX]).expected_dice


def test_a_volume_and_a_followed_frame_have_estimates():
    ball = np.linalg.norm(np.indices((24, 24, 100)).T - (12, 12, 50), axis=-1).T < 9
    volume = ball + np.random.default_rng(0).normal(0, 0.1, ball.shape)
    assert gs.segment(volume, [gs.Box((2, 2, 40), (23, 23, 61))]).expected_dice > LIKELY_GOOD
    (step,) = follow([IMAGE, np.roll(IMAGE, 2, 1)], CLEAR.astype(int))
    assert step.result.expected_dice > LIKELY_GOOD


@pytest.fixture
def project(tmp_path):
    with gs.Project.create(tmp_path / "discs.graphseg", IMAGE) as project:
        project.segment([CLEAR_BOX])
        project.segment([FAINT_BOX])
        project.paint_voxels((), [(1, 150), (1, 151)], 3)
        yield project


def waiting(project):
    return [item.id for item in project.review_queue()]


def test_the_queue_has_the_doubtful_then_the_unknown_then_the_good(project):
    assert waiting(project) == [2, 3, 1]
    project.mark_reviewed([2, 3])
    with gs.Project(project.path) as again:
        assert waiting(again) == [1] and again.is_reviewed(2)
    project.mark_reviewed(3, is_reviewed=False)
    assert waiting(project) == [3, 1]
    project.undo()
    project.undo()
    assert waiting(project) == [2, 3, 1]
    with pytest.raises(gs.InputError, match="no object 9"):
        project.mark_reviewed([1, 9])
    assert not project.is_reviewed(1)


def test_an_edit_ends_the_estimate_and_the_review_until_it_is_undone(project):
    project.mark_reviewed(1)
    before = project.table()[0]
    assert before.is_reviewed and before.expected_dice > LIKELY_GOOD
    project.grow(1)
    assert (project.table()[0].expected_dice, project.is_reviewed(1)) == (None, False)
    project.undo()
    assert project.table()[0] == before


def test_the_table_and_the_report_carry_the_estimate(project, tmp_path):
    project.mark_reviewed(2)
    project.export_table(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig") as stream:
        good, bad, painted = csv.DictReader(stream)
    assert float(bad["expected_dice"]) < float(good["expected_dice"]) and painted["expected_dice"] == ""
    assert (good["reviewed"], bad["reviewed"]) == ("False", "True")
    lines = describe({"notes": [], "files": {}, "objects": [facts_of(project, row) for row in project.table()]})
    assert [("estimated Dice" in line, "check this" in line) for line in lines] == [(1, 0), (1, 1), (0, 0)]


def test_tracked_objects_keep_their_own_estimates():
    frames = Image(np.stack([IMAGE, np.roll(IMAGE, 2, 1)]), "TYX")
    with gs.Project.create(None, frames) as project:
        project.track(0, 9 * CLEAR + 4 * (np.hypot(ROWS - 32, COLUMNS - 90) < 15), finds="shapes")
        estimates = {(item.id, item.frame): item.expected_dice for item in project.review_queue()}
        assert estimates[9, (0,)] is None and estimates[9, (1,)] > max(LIKELY_GOOD, estimates[4, (1,)])


def test_a_size_is_unusual_only_far_outside_the_examples():
    assert unusual_size([20_000], [90, 100, 120]) == 200
    assert unusual_size([100, 10], [90, 100, 120]) == 0.1
    assert unusual_size([20_000], [100, 100]) is None
    assert unusual_size([20_000], [90, 100, 9_000]) is None
