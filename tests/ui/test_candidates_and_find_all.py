"""Next candidate, templates and Find all, with no window."""

import dask.array
import numpy as np
import tifffile
from pictures import DISCS, LEFT, LEFT_BOX, RIGHT, RIGHT_BOX, dice, photograph
from scenes import ball
from scipy import ndimage

from napari_graphseg import Reading, Template, cli
from napari_graphseg.ui.layers.own_layers import Use

CENTRES = [(18, 18), (20, 55), (22, 92), (58, 25), (60, 78)]
FLOCK = sum(ball((80, 110), centre, 9) for centre in CENTRES) > 0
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
    desk.do("next_candidate")
    assert "first" in desk.problem
    desk.click((32, 32))
    usual = desk.preview.copy()
    desk.do("next_candidate")
    other, count = desk.preview.copy(), desk.controller.marks[0].reading[1]
    assert desk.controller.status.message.startswith("Candidate 2 of") and dice(other, usual != 0) < 0.9
    desk.do("undo")
    assert np.array_equal(desk.preview, usual)
    desk.do("next_candidate")
    desk.do("accept")
    assert prompts_of(desk, 1)[-1] == Reading(1) and replays(desk, tmp_path)
    desk.do("reopen", 1)
    assert np.array_equal(desk.preview, other)
    for _ in range(count - 1):
        desk.do("next_candidate")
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


def proposed(desk):
    """What the layer's outlines enclose."""
    return ndimage.binary_fill_holes(desk.workspace.find(Use.PROPOSALS).data)


def test_all_are_proposed_and_then_rejected_added_to_and_accepted(desk, tmp_path):
    open_file(desk, tmp_path, photograph(FLOCK))
    session = desk.session
    desk.do(session.proposals.find_all)
    assert session.message.message.startswith("5 proposals") and dice(proposed(desk), FLOCK) > 0.85
    for centre in CENTRES[:4]:
        session.tools.click_at(np.array(centre, float))
    desk.do("undo")
    assert [bool(proposed(desk)[centre]) for centre in CENTRES] == [False] * 3 + [True] * 2
    assert not desk.controller.marks
    desk.box((6, 6), (30, 30))
    desk.box((8, 43), (32, 67))
    assert desk.objects[CENTRES[0]] == 1 and len(desk.controller.marks) == 1
    desk.do(session.proposals.accept)
    assert [bool(desk.objects[centre]) for centre in CENTRES] == [True, True, False, True, True]
    assert not proposed(desk).any() and replays(desk, tmp_path)
    assert all(0.5 < item.expected_dice <= 1 for item in desk.project.review_queue())
    desk.do("undo")
    assert desk.objects.max() == 1 and proposed(desk)[CENTRES[3]] and desk.preview[CENTRES[1]]
    desk.do("redo")
    desk.do("reopen", 4)
    assert np.array_equal(desk.preview != 0, desk.objects == 4)


def test_a_box_replaces_a_proposal_and_the_rest_outlast_the_dock(desk, tmp_path):
    open_file(desk, tmp_path, photograph(FLOCK))
    desk.do(desk.session.proposals.find_all)
    desk.box((6, 6), (30, 30))
    desk.do(desk.session.accept)
    desk.close()
    desk.open_dock()
    assert desk.objects[CENTRES[0]] and desk.session.message.message.startswith("4 proposals")
    desk.viewer.layers.remove(desk.workspace.find(Use.PROPOSALS))
    desk.settle()
    assert proposed(desk)[CENTRES[1]]
    desk.do(desk.session.clear)
    assert desk.objects.max() == 1 and not proposed(desk).any() and not desk.project.rejections(0)


def test_among_proposals_a_click_in_the_box_corrects_and_one_beyond_begins_the_next(desk):
    desk.open(photograph(FLOCK))
    desk.do(desk.session.proposals.find_all)
    desk.project.reject_proposals(range(1, 6))
    desk.box((6, 6), (30, 30))
    desk.click((6, 6))
    assert len(desk.controller.marks) == 2 and not desk.objects.any()
    desk.do("undo")
    desk.click(CENTRES[1])
    assert desk.objects[CENTRES[0]] and desk.preview[CENTRES[1]]


def test_all_in_a_frame_of_a_volume(desk):
    options = {"scale": (1, 0.5, 0.5, 0.5), "translate": (0, 9, -4, 2)}
    desk.open(np.stack([photograph(SWARM, 1), photograph(SWARM)]), axis_labels=("t", "z", "y", "x"), **options)
    desk.viewer.dims.set_current_step(0, 1)
    desk.accept_boxes(((1, 10, 6, 3), (1, 10, 24, 21)))
    desk.do(desk.session.proposals.find_all)
    desk.box((1, 10, 13, 10), (1, 10, 17, 14))  # In the accepted object.
    desk.do(desk.session.proposals.accept)
    assert not desk.controller.marks and desk.project.proposals is None
    assert dice(desk.objects[1], SWARM) > 0.8 and desk.objects.max() == 3 and not desk.objects[0].any()


def test_a_lazy_image_is_searched_in_the_view_without_the_objects_that_it_cuts(desk):
    image = desk.open(dask.array.from_array(photograph(FLOCK)))
    image.corner_pixels = np.array([(0, 0), (79, 91)])
    desk.do(desk.session.proposals.find_all)
    assert [bool(proposed(desk)[centre]) for centre in CENTRES] == [True, True, False, True, True]
    assert "in the view" in desk.workspace.news
