"""Edits and known slices."""

import itertools
import json

import numpy as np
import pytest
from scenes import ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.io.project.batch.planning import _from_json
from napari_graphseg.io.project.codec import decode, encode
from napari_graphseg.io.project.records.excerpts import detach, watch

SHAPE = (32, 40, 44)
BALL = ball(SHAPE, (15, 20, 22), 9)
VOLUME, BOX = photograph(BALL), box_around(BALL)


@pytest.mark.parametrize("method", ["auto", "grabcut"])
def test_an_edit_changes_its_own_voxels_alone(method):
    segmenter = gs.Segmenter(VOLUME, method=method)
    expected = segmenter.solve([BOX]).mask.copy()
    prompts = [BOX, gs.Edit(np.ones((1, 5, 6)), (30, 1, 2)), gs.Edit(np.ones((4, 1, 4)), (13, 20, 20), 0)]
    expected[30, 1:6, 2:8], expected[13:17, 20, 20:24] = True, False
    result = segmenter.solve(prompts)
    assert np.array_equal(result.mask, expected)
    assert result.gap == 0 and result.evaluate(expected) == result.energy
    assert 0 < result.expected_dice <= 1
    assert result.doubt().uncertainty.shape == result.region_labels.shape
    assert segmenter.solve([*prompts, gs.Seeds([(14, 20, 21)])]).mask[14, 20, 21]


def test_the_bound_holds_for_every_mask_that_obeys_the_edits():
    image = np.random.default_rng(0).random((3, 3))
    prompts = [gs.Box((0, 0), (3, 3)), gs.Edit([[1, 1]], (0, 0)), gs.Edit([[1]], (1, 1), 0)]
    result = gs.segment(image, prompts, method="graphcut")
    energies = [result.evaluate(np.reshape(bits, (3, 3))) for bits in itertools.product((0, 1), repeat=9)]
    assert min(energies) == result.lower_bound == result.energy
    assert np.isfinite(energies).sum() <= 2**6


@pytest.mark.parametrize(("axis", "method"), [(0, "auto"), (1, "onecut"), (2, "joint")])
def test_a_known_slice_stays_whatever_comes_later(axis, method):
    wanted = np.roll(BALL.take(18, axis), 8, axis=1)  # Partly beyond the box.
    on, off = (np.insert(np.argwhere(part)[:1], axis, 18, axis=1) for part in (wanted, ~wanted))
    later = [gs.Seeds(on, 0), gs.Seeds(off), gs.Edit(np.ones((3, 3, 3)), (17, 17, 17), 0)]
    for prompts in ([], later):
        result = gs.segment(VOLUME, [BOX, gs.KnownSlice(wanted, axis, 18), *prompts], method=method)
        assert np.array_equal(result.mask.take(18, axis), wanted)
        assert result.gap == 0 and result.evaluate(result.mask) == result.energy


def test_marking_a_slice_with_an_edit_beyond_the_box_changes_no_other():
    prompts = [BOX, gs.Edit(np.ones((1, 4, 14)), (15, 18, 30))]
    before = gs.segment(VOLUME, prompts).mask
    assert (gs.segment(VOLUME, [*prompts, gs.KnownSlice(before[15], 0, 15)]).mask != before).sum() <= 8


def test_a_click_between_known_slices_still_corrects_more_than_its_voxel():
    prompts = [BOX, *(gs.KnownSlice(BALL[z], 0, z) for z in (12, 18))]
    before, after = (gs.segment(VOLUME, [*prompts, *more]).mask for more in ([], [gs.Seeds([(15, 20, 29)], 0)]))
    assert (before & ~after).sum() > 5


@pytest.mark.parametrize("first", [[], [BOX], [gs.Seeds([(15, 20, 22)])]])
def test_known_slices_fill_in_an_object_that_the_image_does_not_show(first):
    noise = np.random.default_rng(0).random(SHAPE)
    result = gs.segment(noise, [*first, *(gs.KnownSlice(BALL[:, y], 1, y) for y in range(12, 29, 4))])
    assert dice(result.mask[:, 12:29], BALL[:, 12:29]) > 0.9


def test_known_slices_at_the_ends_leave_the_middle_and_accepted_objects_alone():
    others = np.zeros(SHAPE, bool)
    others[7, 20, 22] = True
    known = [gs.KnownSlice(BALL[z], 0, z) for z in (2, 7, 23)]
    result = gs.segment(VOLUME, [gs.Occupied(others), BOX, *known])
    plain = gs.segment(VOLUME, [gs.Occupied(others), BOX])
    assert dice(result.mask[13:18], plain.mask[13:18]) > 0.99 and not result.mask[7, 20, 22]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: [gs.KnownSlice(BALL[0], 0, 32)], "no slice 32"),
        (lambda: [gs.KnownSlice(BALL[15], 1, 15)], "slice's shape"),
        (lambda: [gs.KnownSlice(BALL, 0, 15)], "two axes"),
        (lambda: [gs.KnownSlice(BALL[15], 3, 15)], "axis 0, 1 or 2"),
        (lambda: [gs.Edit(BALL, label=2)], "must be 1"),
        (lambda: [gs.Edit(BALL), gs.Seeds([(1, 1, 1)], 2)], "one object at a time"),
    ],
)
def test_bad_input_is_named(make, words):
    with pytest.raises(gs.InputError, match=words):
        gs.segment(VOLUME, [BOX, *make()])


def test_they_are_read_from_a_file_of_prompts_and_stored(tmp_path):
    known = {"knownslice": {"mask": [[1, 1], [1, 0]], "axis": 0, "index": 15, "origin": [20, 22]}}
    (path := tmp_path / "prompts.json").write_text(
        json.dumps([[known, {"edit": {"mask": [[[1]]], "origin": [1] * 3}}]])
    )
    (task,) = _from_json(path, 0, False)
    text, arrays = encode(task.prompts)
    mask = gs.segment(VOLUME, decode(text, arrays.__getitem__)).mask
    assert mask[15].sum() == 3 and mask[1, 1, 1]


def test_a_recorded_solve_tells_accepted_objects_apart():
    labels, whole = np.arange(12).reshape(3, 4), np.s_[0:3, 0:4]
    (watched,) = watch([gs.Occupied(labels)])
    assert np.array_equal(watched.labels[whole], labels)
    assert np.array_equal(detach(watched).labels[whole], labels)
