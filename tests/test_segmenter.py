import itertools
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from budgets import tightened
from scenes import Recording, ball, box_around, dice, photograph

import napari_graphseg as gs
from napari_graphseg.settings import METHODS
from napari_graphseg.solvers import prover

DISC = ball((64, 72), (30, 36), 14)
IMAGE, BOX, CLICK = photograph(DISC), box_around(DISC), gs.Seeds([(30, 36)])
every_method = pytest.mark.parametrize("method", METHODS)


def test_tighten_stops_when_its_seconds_are_spent_and_goes_on_from_there(monkeypatch):
    clock, solved = SimpleNamespace(now=0, perf_counter=lambda: clock.now), gs.segment(IMAGE, [BOX])

    def one_a_second(_):
        for clock.now in itertools.count(1):
            yield prover.Advance(solved.energy - 100 + clock.now)

    monkeypatch.setattr(prover, "time", clock)
    first = replace(solved, lower_bound=solved.energy - 100, prover=prover.Prover(one_a_second)).tighten(2.5)
    assert (first.gap, first.tighten(seconds=9.5).gap) == (97, 87)


def test_importing_loads_neither_qt_nor_numba():
    code = "import sys, napari_graphseg; assert not {'numba', 'qtpy', 'napari'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@every_method
@pytest.mark.parametrize("prompts", [[BOX], [CLICK], [BOX, CLICK], [gs.Outline(ball(DISC.shape, (30, 36), 19))]])
def test_a_disc_is_found_and_certified(method, prompts):
    result = tightened(gs.segment(IMAGE, prompts, method=method), 100)
    assert dice(result.mask, DISC) > 0.93
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)
    assert result.lower_bound <= result.evaluate(DISC)
    assert result.evaluate(np.ones_like(DISC)) == np.inf or result.region_labels.shape == DISC.shape
    np.testing.assert_array_equal(result.labels, result.mask)
    if method != "joint":
        assert (result.gap, result.relative_gap, result.is_optimal) == (0, 0, True)
        assert "optimal" in result.readout()


@every_method
def test_an_anisotropic_volume(method):
    truth = ball((14, 48, 48), (7, 24, 22), 13, (3, 1, 1))
    result = gs.segment(photograph(truth), [box_around(truth, 2)], spacing=(1.5, 0.5, 0.5), method=method)
    assert dice(result.mask, truth) > 0.9


@every_method
def test_earlier_solves_never_change_a_result(method):
    image, random = photograph(DISC, 0.5), np.random.default_rng(0)
    segmenter, prompts = gs.Segmenter(image, method=method), [BOX]
    for turn in range(7):
        prompts = prompts[:-1] if turn == 4 else [*prompts, gs.Seeds([random.integers(15, 45, 2)], turn % 2)]
        warm, cold = segmenter.solve(prompts), gs.segment(image, prompts, method=method)
        np.testing.assert_array_equal(warm.mask, cold.mask)
        assert (warm.energy, warm.lower_bound) == (cold.energy, cold.lower_bound)
        assert all(warm.mask[tuple(seed.points[0])] == seed.label for seed in prompts[1:])


def test_a_box_is_ordered_and_clipped():
    assert gs.Box((50, 3), (10, 60)) == gs.Box((10, 3), (50, 60))
    clipped = gs.segment(IMAGE, [gs.Box((50, 99), (-20, 18))])
    np.testing.assert_array_equal(clipped.mask, gs.segment(IMAGE, [gs.Box((0, 18), (50, 72))]).mask)


@every_method
def test_a_box_over_the_whole_image(method):
    crop = np.s_[10:50, 16:56]
    assert dice(gs.segment(IMAGE[crop], [gs.Box((0, 0), (40, 40))], method=method).mask, DISC[crop]) > 0.9


@every_method
def test_colours_that_never_occur_outside_the_box(method):
    image = np.zeros((40, 40, 3), np.uint8)
    image[10:30, 10:30] = 200, 30, 90
    mask = gs.segment(image, [gs.Box((10, 10), (30, 30))], channel_axis=-1, method=method).mask
    assert dice(mask, image[..., 0] > 0) > 0.9


@every_method
@pytest.mark.parametrize("value", [0, 7.5, np.nan])
@pytest.mark.parametrize("shape", [(64, 72), (1, 1), (3, 20, 20)])
def test_a_constant_image_gives_a_result(method, value, shape):
    origin = (0,) * len(shape)
    for prompts in ([gs.Box(origin, (15,) * len(shape))], [gs.Seeds([origin])]):
        result = gs.segment(np.full(shape, value), prompts, method=method)
        assert result.evaluate(result.mask) == result.energy < np.inf


@every_method
def test_the_later_seed_wins_and_the_region_grows_to_hold_a_seed(method):
    segmenter, against = gs.Segmenter(IMAGE, method=method), gs.Seeds([(30, 36)], 0)
    assert segmenter.solve([BOX, against, CLICK]).mask[30, 36]
    assert not segmenter.solve([BOX, CLICK, against]).mask[30, 36]
    half = gs.Box((12, 18), (48, 36))
    outline = gs.Outline(np.ones((36, 18)), origin=(12, 18))
    for roi in (half, outline):
        assert segmenter.solve([roi, gs.Seeds([(30, 48)])]).mask[30, 30:49].all()


@every_method
def test_gain_offset_and_type_do_not_change_the_mask(method):
    levels = np.clip(120 * photograph(DISC, 0.3) + 70, 0, 255).astype(np.uint8)
    expected = gs.segment(levels, [BOX], method=method).mask
    for image in (levels.astype(">u2") * 16, levels.astype(np.int16) * 8 - 1024, levels * 1e-9, levels * 0.37 + 1e7):
        np.testing.assert_array_equal(gs.segment(image, [BOX], method=method).mask, expected)


@every_method
def test_hot_and_missing_voxels_do_not_spoil_the_object(method):
    image = IMAGE.copy()
    image[[14, 31, 40], [20, 33, 40]] = 1e6
    image[[25, 45, 28], [36, 50, 30]] = np.nan, np.inf, -np.inf
    assert dice(gs.segment(image, [BOX], method=method).mask, DISC) > 0.93


@every_method
@pytest.mark.parametrize("channels", [2, 5])
def test_channels_are_used_together(method, channels):
    image = np.stack([*(photograph(0 * DISC, seed=seed) for seed in range(1, channels)), IMAGE])
    first = gs.segment(image, [BOX], channel_axis=0, method=method).mask
    assert dice(first, DISC) > 0.9
    np.testing.assert_array_equal(first, gs.segment(image.swapaxes(0, 1), [BOX], None, 1, method).mask)


@every_method
def test_accepted_objects_are_kept_out(method):
    accepted = np.zeros(DISC.shape, np.uint16)
    accepted[:, :30] = 300
    mask = gs.segment(IMAGE, [gs.Occupied(accepted), BOX], method=method).mask
    assert not mask[:, :30].any()
    assert dice(mask, DISC & (accepted == 0)) > 0.9


def test_a_lazy_volume_is_read_only_near_the_object():
    truth = ball((64, 64, 64), 32, 10)
    image = Recording((10_000,) * 3, photograph(truth), (5000,) * 3)
    result = gs.segment(image, [gs.Box((5019,) * 3, (5046,) * 3)])
    assert image.voxels_read < 10**6
    assert result.region_labels.sum() == pytest.approx(truth.sum(), rel=0.15)


@every_method
def test_a_region_that_is_too_large_is_refused_before_it_is_read(method):
    image = Recording((10_000,) * 3, np.zeros((2, 2, 2)), (0, 0, 0))
    with pytest.raises(gs.InputError, match="would fit"):
        gs.segment(image, [gs.Box((0, 0, 0), (9000, 9000, 9000))], method=method)
    assert image.voxels_read == 0


@every_method
def test_a_cancelled_segmenter_still_gives_the_right_result(method):
    segmenter = gs.Segmenter(IMAGE, method=method)
    monitor = gs.Monitor(lambda progress: progress.stage == "Cutting" and monitor.cancel())
    with pytest.raises(gs.Cancelled):
        segmenter.solve([BOX], monitor)
    np.testing.assert_array_equal(segmenter.solve([BOX]).mask, gs.segment(IMAGE, [BOX], method=method).mask)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: gs.segment(IMAGE, []), "Nothing marks the object"),
        (lambda: gs.segment(IMAGE, [gs.Seeds([(3, 3)], 0)]), "Nothing marks the object"),
        (lambda: gs.segment(IMAGE, BOX), "as a list"),
        (lambda: gs.segment(IMAGE, [(3, 3)]), "not a prompt"),
        (lambda: gs.segment(IMAGE, [gs.Box((70, 80), (90, 99))]), "outside the image"),
        (lambda: gs.segment(IMAGE, [gs.Box((5, 5), (5.2, 5.3))]), "empty"),
        (lambda: gs.segment(IMAGE, [BOX, gs.Seeds([(3, -1)])]), r"Prompt 2 .* \(3, -1\) outside"),
        (lambda: gs.segment(IMAGE, [gs.Outline(np.zeros(DISC.shape))]), "encloses no voxel"),
        (lambda: gs.segment(IMAGE, [gs.Outline(np.ones((3, 3)))]), "shape"),
        (lambda: gs.segment(IMAGE, [gs.Occupied(DISC), CLICK]), "already accepted"),
        (lambda: gs.segment(np.dstack([IMAGE] * 3), [BOX]), "channel_axis"),
        (lambda: gs.Seeds([(np.nan, 1)]), "finite"),
        (lambda: gs.Seeds([(1, 1)], -1), "label"),
        (lambda: gs.Star(np.empty((0, 2))), "at least one centre"),
        (lambda: gs.Box((0, 0), (1, 1, 1)), "same number"),
        (lambda: gs.Segmenter(np.zeros((2, 2, 2, 2))), "spatial axes"),
        (lambda: gs.Segmenter(IMAGE.astype(complex)), "complex"),
        (lambda: gs.Segmenter(IMAGE, channel_axis=2), "not an axis"),
        (lambda: gs.Segmenter(IMAGE, spacing=(1, 0)), "positive"),
        (lambda: gs.Segmenter(IMAGE, spacing=(1, 1, 1)), "2 numbers"),
        (lambda: gs.Segmenter(IMAGE, method="magic"), "must be one of"),
        (lambda: gs.Segmenter(IMAGE, smoothness=-1), "smoothness"),
        (lambda: gs.Segmenter(IMAGE, smothness=1), "no setting 'smothness'"),
        (lambda: gs.segment(IMAGE, [BOX]).evaluate(np.zeros((2, 2))), "shape"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(gs.InputError, match=cause):
        call()
