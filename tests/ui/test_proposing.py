"""Other readings, templates, and finding more like an object, with no window."""

import numpy as np
import tifffile
from pictures import DISCS, LEFT, LEFT_BOX, RIGHT, RIGHT_BOX, dice, photograph
from scenes import ball
from scipy import ndimage

from napari_graphseg import Reading, Template, cli

FLOCK = sum(ball((80, 110), centre, 9) for centre in [(18, 18), (20, 55), (22, 92), (58, 25), (60, 80)]) > 0
SWARM = sum(ball((20, 32, 72), centre, 6) for centre in [(10, 15, 12), (9, 17, 36), (11, 15, 60)]) > 0


def open_file(desk, folder, pixels):
    tifffile.imwrite(folder / "image.tif", pixels)
    desk.open_file(folder / "image.tif")


def replays(desk, folder):
    desk.project.save_as(folder / "image.graphseg")
    return cli.main(["replay", str(folder / "image.graphseg"), "-o", str(folder / "again.tif")]) == 0


def prompts_of(desk, id):
    return desk.project.record(id).steps[0].prompts


def test_a_reading_is_a_prompt_like_any_other(desk, tmp_path):
    open_file(
        desk,
        tmp_path,
        (photograph(ball((64, 64), (32, 32), 20)) // 2 + 70 * ball((64, 64), (32, 32), 8)).astype(np.uint8),
    )
    desk.do("next_reading")
    assert "first" in desk.problem
    desk.click((32, 32))
    usual = desk.preview.copy()
    desk.do("next_reading")
    other, count = desk.preview.copy(), desk.controller.marks[0].reading[1]
    assert desk.controller.status.message.startswith("Candidate 2 of") and dice(other, usual != 0) < 0.9
    desk.do("undo")
    assert np.array_equal(desk.preview, usual)
    desk.do("next_reading")
    desk.do("accept")
    assert prompts_of(desk, 1)[-1] == Reading(1) and replays(desk, tmp_path)
    desk.do("reopen", 1)
    assert np.array_equal(desk.preview, other)
    for _ in range(count - 1):
        desk.do("next_reading")
    assert np.array_equal(desk.preview, usual)


def test_an_accepted_object_serves_as_the_shape(desk, tmp_path):
    open_file(desk, tmp_path, DISCS)
    desk.do("take_shape")
    assert "Accept one object first" in desk.problem
    desk.accept_boxes(LEFT_BOX)
    desk.do("take_shape")
    desk.accept_boxes(RIGHT_BOX)
    (template,) = (prompt for prompt in prompts_of(desk, 2) if isinstance(prompt, Template))
    assert template.mask.sum() == (desk.objects == 1).sum() and dice(desk.objects, LEFT | RIGHT) > 0.85
    assert replays(desk, tmp_path)
    desk.do("take_shape", False)
    desk.do("reopen", 2)
    assert np.array_equal(desk.preview != 0, desk.objects == 2)
    assert np.array_equal(desk.controller.options.shape[1].mask, template.mask)


def test_matches_are_accepted_skipped_corrected_and_undone(desk, tmp_path):
    open_file(desk, tmp_path, photograph(FLOCK))
    desk.accept_boxes(((6, 6), (30, 30)))
    desk.do("find_more")
    first = desk.preview.copy()
    assert desk.controller.status.message.startswith("Match 1 of 4")
    desk.do("accept")
    assert np.array_equal(desk.objects == 2, first != 0) and "Match 2" in desk.controller.status.message
    desk.do("undo")
    assert np.array_equal(desk.preview, first) and desk.objects.max() == 1
    desk.do("skip")
    edge = tuple(np.argwhere(desk.preview)[0])
    desk.click(edge, label=0)
    desk.do("accept_all")
    assert desk.objects.max() == 4 and not desk.objects[first != 0].any() and not desk.objects[edge]
    assert dice(desk.objects + first, FLOCK) > 0.85 and replays(desk, tmp_path)
    last = desk.objects == 4
    desk.do("reopen", 4)
    assert np.array_equal(desk.preview != 0, last)
    for _ in range(2):
        desk.do("undo")
    assert desk.objects.max() == 1 and "Match 2" in desk.controller.status.message
    desk.do("clear")
    assert desk.controller.review is None and not desk.preview.any()


def test_matches_in_a_frame_of_a_volume(desk):
    options = {"scale": (1, 0.5, 0.5, 0.5), "translate": (0, 9, -4, 2)}
    desk.open(np.stack([photograph(SWARM, 1), photograph(SWARM)]), axis_labels=("t", "z", "y", "x"), **options)
    desk.accept_boxes(((1, 10, 6, 3), (1, 10, 24, 21)))
    desk.do("find_more")
    assert desk.preview[desk.viewer.dims.current_step[:2]].any()
    for _ in range(2):
        desk.do("accept")
    assert "last match" in desk.controller.status.message and not desk.objects[0].any()
    assert dice(desk.objects[1], SWARM) > 0.8 and ndimage.label(desk.objects[1])[1] == 3
