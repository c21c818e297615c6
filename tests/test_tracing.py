import numpy as np
import pytest
from budgets import tightened
from scenes import Recording, dice, photograph
from scipy import ndimage as ndi
from scipy.spatial import KDTree
from skimage.graph import MCP_Geometric

import napari_graphseg as gs
from napari_graphseg.terms.volume import Volume
from napari_graphseg.tracing import evidence, features, route, tracer


def tube(shape, line, radius, spacing=1):
    voxels = np.indices(shape).reshape(len(shape), -1).T
    return (KDTree(line * spacing).query(voxels * spacing, distance_upper_bound=radius)[0] <= radius).reshape(shape)


def arch(scale=1):
    turn = np.linspace(0, np.pi, 600)
    return scale * np.stack([60 - 45 * np.sin(turn), 50 - 38 * np.cos(turn)], axis=1)


SHAPE, LINE = (72, 100), arch()
TRUTH = tube(SHAPE, LINE, 2)
IMAGE, ENDS = photograph(TRUTH, 0.15), [(58, 13), (59, 87)]


def assert_follows(result, line, tolerance=1.5):
    assert KDTree(line).query(result.path)[0].max() <= tolerance
    assert np.abs(np.diff(result.path, axis=0)).max() == 1
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)
    pieces = ndi.label(result.mask)[0]
    assert pieces[tuple(result.path[0])] == pieces[tuple(result.path[-1])] > 0


@pytest.mark.parametrize("gain", [1, -1, 1e-7, -300])
def test_a_bright_or_dark_filament_is_followed_round_its_bend(gain):
    result = gs.trace(IMAGE * gain + 1000, ENDS, spacing=0.5)
    assert_follows(result, LINE)
    assert dice(result.mask, TRUTH) > 0.85
    assert result.length == pytest.approx(0.5 * np.linalg.norm(np.diff(LINE, axis=0), axis=1).sum(), rel=0.05)
    assert result.radii.mean() == pytest.approx(1, rel=0.25)
    np.testing.assert_array_equal(result.voxels, np.argwhere(result.mask))


def test_a_wide_filament_with_clicks_off_its_middle():
    truth = tube((216, 300), arch(3), 9)
    result = gs.trace(photograph(truth, 0.15), [(170, 40), (172, 260)])
    assert_follows(result, arch(3), 4)
    assert result.radii.mean() == pytest.approx(9, rel=0.2)
    assert dice(result.mask, truth) > 0.85


@pytest.mark.parametrize(("radius", "scale"), [(0.7, 1), (5, 2), (16, 4), (30, 7)])
def test_any_width_is_followed_and_measured(radius, scale):
    truth = tube((80 * scale, 100 * scale), arch(scale), radius)
    result = gs.trace(-photograph(truth, 0.1), arch(scale)[[30, -30]].round())
    assert_follows(result, arch(scale), 1.5 + radius / 4)
    assert result.radii.mean() == pytest.approx(radius, rel=0.15, abs=0.4)
    assert dice(result.mask, truth) > (0.85 if radius > 1 else 0.65)


def test_a_wide_tube_in_a_volume():
    line = np.linspace((32, 30, 0), (32, 50, 120), 200)
    truth = tube((64, 80, 120), line, 13)
    result = gs.trace(photograph(truth), line[[15, -15]].round())
    assert_follows(result, line, 4)
    assert result.radii.mean() == pytest.approx(13, rel=0.25)
    assert dice(result.mask, truth) > 0.8


def test_a_wide_trunk_at_one_click_does_not_blur_a_thin_branch_at_the_other():
    branch = np.linspace((40, 60), (130, 60), 200)
    image = photograph(tube((140, 160), np.linspace((40, 0), (40, 160), 200), 12) | tube((140, 160), branch, 1))
    result = gs.trace(image, [(40, 120), (125, 60)])
    assert np.abs(result.path[result.path[:, 0] > 60, 1] - 60).max() <= 1
    assert result.radii[-1] < 1.8


def test_a_dark_vessel_is_not_taken_for_its_bright_reflex():
    truth = tube((150, 200), arch(2), 5)
    image = 0.6 * photograph(tube(truth.shape, arch(2), 1), 0) - photograph(truth, 0.05)
    result = gs.trace(image, arch(2)[[20, -20]].round())
    assert_follows(result, arch(2), 4)
    assert dice(result.mask, truth) > 0.7


def test_the_other_polarity_is_tried_when_the_clicks_tell_the_wrong_one():
    wrong = evidence.Evidence(evidence.BinnedImage(Volume(IMAGE), 1), np.array([-1.0]))
    course = tracer.follow([wrong], np.array(ENDS), gs.Monitor())
    assert course.evidence.weights[0] > 0
    assert TRUTH[tuple(course.bins().T)].all()


def test_a_route_keeps_straight_on_at_crossings():
    turn = np.linspace(0, np.pi, 99)
    bend = np.stack([30 - 11 * np.sin(turn), 40 - 11 * np.cos(turn)], axis=1)
    line = np.concatenate([np.linspace((70, 29), (30, 29), 99), bend, np.linspace((30, 51), (70, 51), 99)])
    shortcut = np.linspace((32, 0), (32, 80), 200)
    image = photograph(tube((72, 80), np.concatenate([line, shortcut]), 1.2), 0.05)
    assert_follows(gs.trace(image, [(42, 29), (42, 51)]), line, 2)


def test_the_channel_that_shows_the_filament_is_found():
    shortcut = tube(SHAPE, np.linspace((52, 22), (52, 78), 99), 2)
    channels = np.stack([5000 * photograph(shortcut, seed=1), IMAGE, np.zeros(SHAPE)])
    assert_follows(gs.trace(channels, ENDS, channel_axis=0), LINE)


def test_a_step_edge_is_not_followed():
    image = IMAGE.copy()
    image[64:] += 6
    assert_follows(gs.trace(image, ENDS), LINE, 2.5)


def test_side_branches_stay_out_of_the_mask():
    branch = tube(SHAPE, np.linspace((15, 50), (45, 50), 99), 2)
    result = gs.trace(photograph(TRUTH | branch), ENDS)
    assert not result.mask[21:50, 45:55].any()


def test_a_gap_is_bridged_and_its_cost_is_proven():
    image = photograph(TRUTH & (np.abs(np.arange(100) - 50) > 5), 0.05)
    result = gs.trace(image, ENDS)
    assert_follows(result, LINE, 3)
    assert result.gap > 0
    assert tightened(result, 200).relative_gap < 0.1


def test_a_click_between_chooses_the_branch():
    chord = np.linspace(LINE[0], LINE[-1], 99)
    image = photograph(TRUTH | tube(SHAPE, chord, 2))
    assert gs.trace(image, ENDS).path[:, 0].min() > 54
    result = gs.trace(image, [ENDS[0], (16, 50), ENDS[1]])
    assert_follows(result, LINE, 2.5)
    assert np.abs(result.path[result.clicks[1]] - (15, 50)).max() <= 2


def test_an_anisotropic_volume_in_several_pieces(monkeypatch):
    line, spacing = np.column_stack([np.linspace(3, 12, 600), LINE]), np.array([2.5, 1, 1])
    truth = tube((16, *SHAPE), line, 2.6, spacing)
    monkeypatch.setattr(tracer, "PIECE_VOXELS", 10_000)
    result = tightened(gs.trace(photograph(truth), [(3, 58, 13), (12, 59, 87)], spacing), 10)
    assert_follows(result, line, 2)
    assert dice(result.mask, truth) > 0.75
    assert result.evaluate(ndi.binary_dilation(result.mask, iterations=12)) == np.inf


def test_the_thick_axis_may_come_last():
    line, spacing = np.column_stack([np.linspace(3, 12, 600), LINE]), np.array([3, 1, 1])
    image, clicks = photograph(tube((16, *SHAPE), line, 2.6, spacing)), np.array([(3, 58, 13), (12, 59, 87)])
    first, last = gs.trace(image, clicks, spacing), gs.trace(np.moveaxis(image, 0, 2), clicks[:, [1, 2, 0]], (1, 1, 3))
    assert dice(np.moveaxis(first.mask, 0, 2), last.mask) > 0.97


def test_one_search_gives_the_cheapest_route_to_each_goal_in_turn():
    shape, spacing, start = (20, 40, 50), (2, 1, 1), np.array([3, 5, 40])
    image = ndi.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1.5)
    seen = evidence.Evidence(evidence.BinnedImage(Volume(image, spacing), 1), np.ones(1))
    tolls = route.tolls(seen.at(np.argwhere(np.ones(shape)))).reshape(shape)
    costs = MCP_Geometric(tolls.astype(float), sampling=spacing).find_costs([start])[0]
    search = route.RouteSearch(seen, start, gs.Monitor())
    assert search.route_to(np.array([19, 39, 0]), ceiling=0.99 * costs[19, 39, 0]) is None
    for goal in [(15, 35, 45), (19, 39, 0), (4, 6, 38), (3, 5, 40)]:
        found = search.route_to(np.array(goal))
        assert found.cost == pytest.approx(costs[goal], rel=1e-5)
        np.testing.assert_array_equal(found.path[[0, -1]], [start, goal])


def test_binned_evidence_is_interpolated_between_the_middles_of_its_bins():
    seen = evidence.Evidence(evidence.BinnedImage(Volume(IMAGE), 2), np.ones(1))
    whole = seen.at(np.argwhere(np.ones((36, 50))))[features.MASK].reshape(36, 50)
    expected = ndi.zoom(whole, 2, order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(seen.interpolate(np.argwhere(TRUTH), features.MASK), expected[TRUTH], atol=1e-4)


class Diagonal:
    """A lazy volume of 2,000³ with one filament along its diagonal."""

    shape, dtype, voxels_read = (2000,) * 3, np.dtype(np.uint8), 0

    def __getitem__(self, key):
        z, y, x = np.ogrid[key]
        block = 200 * ((z - y) ** 2 + (y - x) ** 2 + (x - z) ** 2 <= 14).astype(np.uint8)
        self.voxels_read += block.size
        return block


def test_reading_grows_with_the_length_of_the_filament():
    reads = []
    for steps in (150, 600):
        volume = Diagonal()
        result = gs.trace(volume, [(700,) * 3, (700 + steps,) * 3])
        assert result.length == pytest.approx(steps * 3**0.5, rel=0.03)
        reads.append(volume.voxels_read)
    assert reads[1] < 4.5 * reads[0]


@pytest.mark.parametrize("image", [np.zeros((30, 40)), np.full((30, 40), np.nan), np.ones((1, 40), bool)])
@pytest.mark.parametrize("clicks", [[(0, 3), (0, 30)], [(0, 3), (0, 3)], [(0, 3), (0, 9), (0, 3)]])
def test_blank_images_and_coinciding_clicks_give_a_result(image, clicks):
    result = tightened(gs.trace(image, clicks), 5)
    assert result.mask[tuple(result.path[-1])]
    assert len(result.radii) == len(result.path)
    assert result.lower_bound <= result.energy == result.evaluate(result.mask)


def test_hot_and_missing_voxels_do_not_derail_it():
    image = IMAGE.copy()
    image[[50, 40, 15], [20, 50, 50]] = 1e9, np.inf, np.nan
    assert_follows(gs.trace(image, ENDS), LINE, 2)


@pytest.mark.parametrize(
    ("clicks", "cause"),
    [([(1, 1)], "2 to"), ([(1, 1, 1), (2, 2, 2)], "2 coordinates"), ([(1, 1), (1, 100)], r"Click 2, at \(1, 100\)")],
)
def test_bad_clicks_are_named(clicks, cause):
    with pytest.raises(gs.InputError, match=cause):
        gs.trace(IMAGE, clicks)


def test_a_trace_can_be_cancelled():
    monitor = gs.Monitor(lambda _: monitor.cancel())
    with pytest.raises(gs.Cancelled):
        gs.trace(IMAGE, ENDS, monitor=monitor)


def test_clicks_with_no_filament_between_them_do_not_flood_the_volume(monkeypatch):
    monkeypatch.setattr(route, "PATIENCE", 0)
    volume = Recording((2000,) * 3, np.random.default_rng(0).random((31, 37, 41)), (0, 0, 0))
    assert len(gs.trace(volume, [(900, 900, 900), (900, 900, 1000)]).path) > 90
    assert volume.voxels_read < 30 * 10**6
