import itertools

import numpy as np
import pytest
from scenes import ball, nuclei
from scipy import ndimage as ndi

import napari_graphseg as gs
from napari_graphseg.grid import corners
from napari_graphseg.instances import finder, tiles
from napari_graphseg.instances.finder import Instance
from napari_graphseg.instances.tiles import Numbering, Seams, Tiling, offers_from
from napari_graphseg.terms.volume import Volume


def offered(tiling, seen_by, cost_of=lambda: -500):
    """Each tile's offers, if it finds the objects of `seen_by(tile)`, labels of the whole image."""
    offers = {}
    for tile in tiling:
        view, objects = tiling.view(tile), []
        labels = seen_by(tile)[view]
        for label, bounds in enumerate(ndi.find_objects(labels), 1):
            if bounds is not None:
                region = tuple(map(slice, *(corners(bounds) + corners(view)[0]).tolist()))
                objects.append((Instance(region, labels[bounds] == label, 0.9, 0.9), cost_of()))
        offers[tile] = offers_from(tiling, tile, objects)
    return offers


def assembled(tiling, offers):
    """The labels, their energy and its bound, with each tile settled apart."""
    settled = [Seams(tiling, offers.__getitem__).settle(tile) for tile in tiling]
    numbering, labels = Numbering(link for own in settled for link in own.links), np.zeros(tiling.shape, int)
    pieces = [piece for own in settled for piece in own.pieces]
    for piece in pieces:
        assert not labels[piece.found.region][piece.found.mask].any()
        labels[piece.found.region][piece.found.mask] = numbering.id_of(piece.key)
    return labels, sum(piece.cost for piece in pieces), sum(own.bound for own in settled)


def mosaic(rng, shape, count):
    """Objects that fill the image."""
    seeds = np.zeros(shape, int)
    seeds.flat[rng.choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    return seeds[tuple(ndi.distance_transform_edt(seeds == 0, return_distances=False, return_indices=True))]


def are_same_objects(one, other):
    pairs = np.unique([one.ravel(), other.ravel()], axis=1)
    return np.array_equal(one > 0, other > 0) and pairs.shape[1] == len(np.unique(one)) == len(np.unique(other))


@pytest.mark.parametrize(("shape", "count"), [((90, 100), 120), ((40, 45, 50), 90)])
def test_tiles_that_agree_give_the_objects_of_the_whole(shape, count):
    truth, tiling = (
        mosaic(np.random.default_rng(0), shape, count),
        Tiling(shape, (25,) * len(shape), (12,) * len(shape)),
    )
    labels, _, _ = assembled(tiling, offered(tiling, lambda _: truth))
    assert are_same_objects(labels, truth)
    assert labels.max() == count


def test_an_object_longer_than_any_view_has_one_id():
    truth, tiling = np.zeros((100, 100), int), Tiling((100, 100), (25, 25), (8, 8))
    truth[ball(truth.shape, (50, 50), 40) & ~ball(truth.shape, (50, 50), 35)] = 1
    truth[47:52, 20:80] = 2
    assert are_same_objects(assembled(tiling, offered(tiling, lambda _: truth))[0], truth)


@pytest.mark.parametrize("seed", range(4))
def test_tiles_that_disagree_neither_lose_nor_double_an_object(seed):
    """Each tile sees the objects shifted, so that it may take a centre on the seam for its neighbour's."""
    rng, tiling, truth = np.random.default_rng(seed), Tiling((96, 96), (32, 32), (14, 14)), np.zeros((96, 96), int)
    centres = list(itertools.product(range(8, 90, 12), repeat=2))
    for label, centre in enumerate(centres, 1):
        truth[ball(truth.shape, centre, 5)] = label
    offers = offered(tiling, lambda _: np.roll(truth, rng.integers(-1, 2, 2), (0, 1)), lambda: -rng.integers(1, 700))
    labels = assembled(tiling, offers)[0]
    assert sorted(labels[centre] for centre in centres) == list(range(1, labels.max() + 1))


@pytest.mark.parametrize("costs", [*itertools.permutations((-300, -400, -500))])
def test_no_half_is_lost_when_one_tile_merges_what_the_other_splits(costs):
    tiling, split = Tiling((20, 60), (20, 30), (16, 16)), np.zeros((20, 60), int)
    split[5:15, 25:33], split[5:15, 33:41] = 1, 2
    offers = offered(tiling, lambda tile: split.clip(0, 1) if tile[1] else split, iter(costs).__next__)
    assert np.array_equal(assembled(tiling, offers)[0] > 0, split > 0)


@pytest.mark.parametrize("seed", range(12))
def test_the_bound_holds_for_every_choice_of_offers(seed):
    rng, tiling = np.random.default_rng(seed), Tiling((16, 16), (8, 8), (5, 5))
    offers = offered(tiling, lambda _: mosaic(rng, (16, 16), 3), lambda: -int(rng.integers(1, 700)))
    _, energy, bound = assembled(tiling, offers)
    seams, listed = Seams(tiling, offers.__getitem__), [*itertools.chain(*offers.values())]
    choices = (own for size in range(len(listed) + 1) for own in itertools.combinations(listed, size))
    least = min(sum(offer.cost for offer in own) for own in choices if seams.are_compatible(own))
    assert bound <= least <= energy


@pytest.mark.parametrize("radius", [3, 12, 60])
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_view_does_not_grow_with_the_image(ndim, radius):
    sizes = []
    for side in (10**4, 10**5):
        tiling = Tiling.of(Volume(np.broadcast_to(0, (side,) * ndim)), radius)
        sizes.append(np.diff(corners(tiling.view((1,) * ndim)), axis=0).max())
    assert sizes[1] < 1.4 * sizes[0]


def test_segment_all_by_tiles_finds_the_same_objects_with_a_true_certificate(monkeypatch):
    image, truth = nuclei((200, 230))
    model = gs.learn([gs.Example(image, truth == 1)])
    whole = gs.segment_all(image, truth == 1, model=model)
    monkeypatch.setattr(finder, "CELLS_AT_ONCE", 0)
    monkeypatch.setitem(tiles.CORE_VOXELS, 2, 60)
    monkeypatch.setitem(tiles.HALO_CELLS, 2, 48)
    tiled = gs.segment_all(image, truth == 1, model=model)
    assert tiled.scope == tiles.SCOPE
    assert tiled.labels.max() == whole.labels.max() == truth.max()
    assert np.array_equal(tiled.labels == 1, truth == 1)
    for label, found in tiled.objects.items():
        own = tiled.labels == label
        other = whole.labels == np.bincount(whole.labels[own]).argmax()
        assert (own & other).sum() > 0.8 * (own | other).sum()
        assert own[found.region].sum() == found.mask.sum() == own.sum()
    assert tiled.lower_bound <= tiled.evaluate(tiled.labels) == tiled.energy
    assert tiled.energy < tiled.evaluate(tiled.labels * (tiled.labels != 2)) < 0
    assert tiled.evaluate(np.where(tiled.labels == 2, 3, tiled.labels)) == np.inf


def test_an_image_whose_labels_cannot_be_held_is_refused_with_the_command():
    with pytest.raises(gs.InputError, match="napari-graphseg batch"):
        gs.segment_all(np.broadcast_to(np.uint8(0), (100_000, 100_000)))


def test_the_only_tissue_of_a_slide_is_found(monkeypatch):
    monkeypatch.setitem(tiles.PART_SIDE, 2, 50)
    slide = np.zeros((500, 500))
    slide[150:200, 400:450] = nuclei((50, 50))[0]
    assert np.array_equal(tiles.busiest_part(Volume(slide)).read(np.s_[:, :])[0], slide[150:200, 400:450])
