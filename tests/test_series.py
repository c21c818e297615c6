import numpy as np
import pytest
from scenes import ball, dice, photograph

import napari_graphseg as gs

SHAPE = (70, 100)


def movie():
    """Object 7 drifts and grows, object 300 passes close by it, and object 9 is gone from frame 3."""
    labels = np.zeros((6, *SHAPE), np.uint16)
    for time, frame in enumerate(labels):
        frame[ball(SHAPE, (22 + time, 22 + 3 * time), 9 + 0.5 * time)] = 7
        frame[ball(SHAPE, (48, 50 - 2 * time), 9)] = 300
        frame[ball(SHAPE, (20, 82), 8)] = 9 * (time < 3)
    return np.stack([photograph(frame > 0, seed=time) for time, frame in enumerate(labels)]), labels


FRAMES, TRUTH = movie()


def test_objects_keep_their_ids_and_one_that_vanishes_ends():
    found = gs.propagate(FRAMES, TRUTH[0])
    assert found.dtype == TRUTH.dtype
    np.testing.assert_array_equal(found[0], TRUTH[0])
    assert min(dice(found[t] == n, TRUTH[t] == n) for t in range(6) for n in np.unique(TRUTH[t])) > 0.85
    assert not (found[3:] == 9).any()


def test_the_frame_where_an_object_vanishes_is_the_least_certain():
    steps = list(gs.follow(FRAMES, TRUTH[0]))
    assert max(steps, key=lambda step: step.doubt).frame == 3
    assert all(step.result.lower_bound <= step.result.energy for step in steps)


def test_it_runs_backwards_and_carries_on_from_a_correction():
    found = gs.propagate(FRAMES, {2: TRUTH[2], 4: np.where(TRUTH[4] == 7, 8, 0)})
    assert dice(found[0] == 9, TRUTH[0] == 9) > 0.85
    assert dice(found[3] == 7, TRUTH[3] == 7) > 0.85
    assert np.unique(found[5]).tolist() == [0, 8]


def test_volumes_with_channels():
    truth = np.stack([ball((14, 40, 40), (7, 16 + 2 * time, 20), 9, (2, 1, 1)) for time in range(3)])
    frames = np.stack([photograph(truth), photograph(truth, seed=1)], axis=1)
    assert dice(gs.propagate(frames, truth[0], (2, 1, 1), channel_axis=0)[2], truth[2]) > 0.8


@pytest.mark.parametrize(
    ("frames", "labels", "cause"),
    [
        (FRAMES, 0 * TRUTH[0], "frame 0 are empty"),
        (FRAMES, TRUTH[0, 1:], "frame 0 .* shape"),
        (FRAMES, {6: TRUTH[0]}, "frame 6"),
        ([FRAMES[0], FRAMES[1, 1:]], TRUTH[0], "Frame 1 differs"),
    ],
)
def test_bad_series_are_named(frames, labels, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.propagate(frames, labels)


@pytest.mark.parametrize(
    ("direction", "order"), [("forwards", [2, 4, 5]), ("backwards", [2, 0]), ("both", [2, 4, 5, 0])]
)
def test_directions(direction, order):
    assert [step.frame for step in gs.follow(FRAMES, {1: TRUTH[1], 3: TRUTH[3]}, direction=direction)] == order


@pytest.mark.parametrize("was_there", [False, True])
def test_a_new_lobe_is_taken_in_but_not_a_neighbour_that_was_there_before(was_there):
    body, lobe, nearby = (ball(SHAPE, (34, column), 11) for column in (30, 47, 56))
    first, later = body | (nearby & was_there), body | lobe
    frames = [photograph(mask, seed=seed) for seed, mask in enumerate((first, later, later))]
    found = gs.propagate(frames, body.astype(np.uint8))[2]
    assert dice(found > 0, body if was_there else later) > 0.85
