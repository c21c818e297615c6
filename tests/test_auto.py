"""What the default method does beyond the rules that every method keeps."""

import itertools

import numpy as np
import pytest
from scenes import Recording, ball, box_around, dice, photograph
from scipy import ndimage as ndi
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries

import napari_graphseg as gs
from napari_graphseg.learned.view import NetworkInput
from napari_graphseg.terms.volume import Patch

DISC = ball((90, 100), (44, 50), 22)
LEFT, RIGHT = ball((70, 110), (35, 36), 19), ball((70, 110), (35, 73), 19)


def test_an_object_that_only_a_membrane_marks():
    membrane = ball(DISC.shape, (44, 50), 24) & ~DISC
    assert dice(gs.segment(photograph(~membrane, 0.15), [box_around(DISC, 5)]).mask, DISC) > 0.9


def test_an_object_that_only_texture_marks():
    image = np.random.default_rng(0).normal(size=DISC.shape) * np.where(DISC, 1, 0.25)
    assert dice(gs.segment(image, [box_around(DISC, 5)]).mask, DISC) > 0.9


def test_a_touching_twin_is_left_out():
    assert dice(gs.segment(photograph(LEFT | RIGHT), [box_around(LEFT, 5)]).mask, LEFT) > 0.93


@pytest.mark.parametrize("slack", [0, 8, 18, 100])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_box_may_be_tight_or_loose_and_the_object_bright_or_dark(slack, sign):
    assert dice(gs.segment(sign * photograph(DISC, 0.2), [box_around(DISC, slack)]).mask, DISC) > 0.93


@pytest.mark.parametrize(("radius", "is_taken"), [(13, True), (10, False)])
def test_a_doubtful_rim_is_taken_only_if_it_reaches_near_the_sides_of_the_box(radius, is_taken):
    shape = (32, 32)
    core, whole = ball(shape, 16, 6), ball(shape, 16, radius)
    shown = NetworkInput(Patch(np.float32([photograph(core)]), None), np.ones(shape, np.float32), shape)
    logits = np.select([core, whole], [5, -0.9], -5)
    assert np.array_equal(shown._filling(logits) > 0, whole if is_taken else core)


@pytest.mark.parametrize(("ndim", "radius"), [(2, 5), (2, 25), (2, 120), (3, 6), (3, 20)])
def test_one_click_finds_an_object_of_any_size(ndim, radius):
    centre = 2 * radius + 10
    truth = ball((2 * centre,) * ndim, centre, radius)
    mask = gs.segment(photograph(truth), [gs.Seeds([(centre + radius // 4,) * ndim])]).mask
    # The small ball comes out over half a voxel too wide.
    assert dice(mask, truth) > (0.84 if (ndim, radius) == (3, 6) else 0.88)


def test_a_second_click_far_away_widens_the_search():
    truth = ball((80, 300), (40, 40), 14) | ball((80, 300), (40, 110), 14)
    truth[34:47, 40:110] = True
    assert dice(gs.segment(photograph(truth), [gs.Seeds([(40, 40)]), gs.Seeds([(40, 110)])]).mask, truth) > 0.9


def test_one_click_reads_little_of_a_lazy_volume():
    truth = ball((80, 80, 80), 40, 9)
    image = Recording((10_000,) * 3, photograph(truth), (5000,) * 3)
    result = gs.segment(image, [gs.Seeds([(5040,) * 3])])
    assert image.voxels_read < 2 * 10**6
    assert result.region_labels.sum() == pytest.approx(truth.sum(), rel=0.2)


def test_a_click_removes_a_lobe_and_leaves_the_far_side_alone():
    segmenter, box = gs.Segmenter(photograph(LEFT | RIGHT, 0.2)), box_around(LEFT | RIGHT)
    before, after = segmenter.solve([box]).mask, segmenter.solve([box, gs.Seeds([(35, 80)], 0)]).mask
    assert (before & ~after).sum() > 100
    np.testing.assert_array_equal(before[:, :28], after[:, :28])
    assert not (after & ~before).any()


def test_a_click_against_all_evidence_takes_more_than_its_voxel():
    image, box = photograph(DISC, 0.02), box_around(DISC, 12)
    assert gs.segment(image, [box, gs.Seeds([(15, 21)])]).mask[10:21, 16:27].sum() > 4
    assert (~gs.segment(image, [box, gs.Seeds([(44, 50)], 0)]).mask[39:50, 45:56]).sum() > 4


@pytest.mark.parametrize("rois", [[], [box_around(LEFT | RIGHT)]])
def test_painted_strokes(rois):
    painted = [gs.Seeds(np.argwhere(ball(LEFT.shape, (35, x), 14)), label) for x, label in ((36, 1), (73, 0))]
    assert dice(gs.segment(photograph(LEFT | RIGHT), [*rois, *painted]).mask, LEFT) > 0.9


@pytest.mark.parametrize("has_roi", [True, False])
@pytest.mark.parametrize("scale", [1, 4])
def test_many_clicks_give_the_same_result_warm_or_cold(has_roi, scale):
    truth, random = ball((50 * scale,) * 2, 25 * scale, 16 * scale), np.random.default_rng(0)
    image, points = photograph(truth, 0.6), random.integers(8 * scale, 42 * scale, (34, 2))
    prompts = [box_around(truth) if has_roi else gs.Seeds([(25 * scale,) * 2])]
    prompts += [gs.Seeds([point], int(truth[tuple(point)])) for point in points]
    segmenter = gs.Segmenter(image)
    for count in (3, 31, 35, 2, 30):
        warm, cold = segmenter.solve(prompts[:count]), gs.segment(image, prompts[:count])
        assert (warm.region, warm.energy) == (cold.region, cold.energy)
        np.testing.assert_array_equal(warm.mask, cold.mask)


def test_an_overruled_seed_leaves_no_trace():
    image, box, click = photograph(DISC, 0.5), box_around(DISC), gs.Seeds([(44, 60)])
    overruled = gs.segment(image, [box, gs.Seeds(click.points, 0), click])
    assert overruled.energy == gs.segment(image, [box, click]).energy


def test_a_patch_of_missing_voxels_is_no_hole():
    image = photograph(DISC)
    image[38:50, 44:56] = np.nan
    mask = gs.segment(image, [box_around(DISC, 8)]).mask
    assert mask[38:50, 44:56].all()
    assert dice(mask, DISC) > 0.95


def test_a_stack_of_three_slices():
    truth = np.stack([DISC] * 3)
    assert dice(gs.segment(photograph(truth), [box_around(truth)], spacing=(5, 1, 1)).mask, truth) > 0.93


def test_a_box_that_cuts_through_an_object_takes_the_part_inside():
    truth = ball((40, 40, 40), 20, 13)
    mask = gs.segment(photograph(truth), [gs.Box((17, 4, 4), (23, 37, 37))]).mask
    assert dice(mask[17:23], truth[17:23]) > 0.9


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(("thickness", "depth"), [(1, 8), (1, 22), (3, 14)])
def test_a_flat_box_is_deepened_to_the_object(axis, thickness, depth):
    slices = 90 // thickness
    truth = ball((slices, 50, 50), (slices // 2, 25, 25), 14, (thickness * 14 / depth, 1, 1))
    order = np.insert([1, 2], axis, 0)
    segmenter = gs.Segmenter(photograph(truth).transpose(order), np.array([thickness, 1, 1])[order])
    start, stop = np.array([[slices // 2, 8, 8], [slices // 2 + 1, 43, 43]])[:, order]
    deep = segmenter.deepen(gs.Box(start, stop), axis)
    first, end = deep.start[axis], deep.stop[axis]
    assert deep == gs.Box(np.insert([8, 8], axis, first), np.insert([43, 43], axis, end))
    assert truth[first:end].sum() > 0.98 * truth.sum()
    assert end - first < 1.6 * truth.any(axis=(1, 2)).sum()


def cell_mosaic(shape, width):
    """Labels of cells that fill the image, and an image of their bright walls."""
    random = np.random.default_rng(0)
    sites = np.stack(np.meshgrid(*(np.arange(width / 2, size, width) for size in shape)), -1).reshape(-1, len(shape))
    sites += random.uniform(-0.25, 0.25, sites.shape) * width
    labels = 1 + KDTree(sites).query(np.moveaxis(np.indices(shape), 0, -1))[1]
    walls = ndi.gaussian_filter(find_boundaries(labels).astype(float), 0.8)
    return labels, walls + random.normal(0, 0.1, shape)


@pytest.mark.parametrize("shape", [(110, 110), (66, 66, 66)])
def test_a_cell_among_others_with_bright_walls(shape):
    labels, image = cell_mosaic(shape, 22)
    middle = tuple(size // 2 for size in shape)
    truth = labels == labels[middle]
    assert dice(gs.segment(image, [box_around(truth, 3)]).mask, truth) > 0.88
    assert dice(gs.segment(image, [gs.Seeds([middle])]).mask, truth) > 0.8


def test_a_branched_object():
    truth = np.zeros((60, 60, 60), bool)
    for tip in ((6, 8, 10), (52, 12, 30), (30, 53, 8), (40, 45, 53)):
        for centre in np.linspace((30, 30, 30), tip, 20):
            truth |= ball(truth.shape, centre, 3.5)
    assert dice(gs.segment(photograph(truth, 0.2), [box_around(truth, 2)]).mask, truth) > 0.85


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_click_at_the_boundary_changes_only_its_neighbourhood(ndim):
    truth = ball((70,) * ndim, 35, 28)
    segmenter, box = gs.Segmenter(photograph(truth, 0.8)), box_around(truth)
    before = segmenter.solve([box]).mask
    point = np.argwhere(before)[0]
    changed = np.argwhere(segmenter.solve([box, gs.Seeds([point], 0)]).mask != before)
    assert len(changed)
    assert np.linalg.norm(changed - point, axis=1).max() < 12


def test_no_click_of_a_long_run_changes_the_far_side():
    truth = ball((120, 120), 60, 45)
    segmenter, prompts = gs.Segmenter(photograph(truth, 0.8)), [box_around(truth)]
    first = segmenter.solve(prompts).mask
    prompts += [gs.Seeds([point], 0) for point in np.argwhere(first & ~ndi.binary_erosion(first))[:40]]
    last = segmenter.solve(prompts).mask
    assert last.sum() <= first.sum() - 40
    np.testing.assert_array_equal(last[60:], first[60:])


def test_a_click_in_a_gap_among_accepted_objects_does_not_flood():
    labels = np.zeros((300, 300), int)
    for number, centre in enumerate(itertools.product(range(20, 300, 52), repeat=2), 1):
        labels[ball(labels.shape, centre, 9)] = number
    result = gs.segment(photograph(labels > 0), [gs.Seeds([(150, 150)]), gs.Occupied(labels)])
    assert result.mask.sum() < 0.1 * labels.size


@pytest.mark.parametrize("point", [(150, 150), (100, 122)])
def test_a_click_that_hits_nothing_takes_little(point):
    truth = ball((300, 300), 100, 15)
    assert gs.segment(photograph(truth), [gs.Seeds([point])]).mask.sum() < 2 * truth.sum()


def test_a_search_is_repeated_when_the_accepted_objects_change():
    labels, image = cell_mosaic((110, 110), 22)
    segmenter, click = gs.Segmenter(image), gs.Seeds([(55, 55)])
    segmenter.solve([click, gs.Occupied(np.zeros_like(labels))])
    prompts = [click, gs.Occupied(labels * (labels != labels[55, 55]))]
    warm, cold = segmenter.solve(prompts), gs.segment(image, prompts)
    assert (warm.region, warm.energy) == (cold.region, cold.energy)


def test_a_flat_box_among_touching_nuclei_gets_the_whole_depth():
    shape, spacing = (40, 60, 60), (2, 1, 1)
    centres = itertools.product((10, 20, 30), (10, 30, 50), (10, 30, 50))
    nuclei = np.any([ball(shape, centre, 9.5, spacing) for centre in centres], axis=0)
    image = photograph(ndi.gaussian_filter(nuclei.astype(float), 1))
    deep = gs.Segmenter(image, spacing).deepen(gs.Box((20, 19, 19), (21, 42, 42)), 0)
    assert 12 <= deep.start[0] <= 16
    assert 25 <= deep.stop[0] <= 29
