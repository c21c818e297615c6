"""The files in which tiles keep their offers and pieces."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...grid import corners, extent
from ...instances.finder import Instance
from ...instances.tiles import Offer, Tile
from ..atomic import atomic


def tile_path(folder: Path, tile: Tile, suffix: str = ".npz") -> Path:
    """A folder for each row, so that none grows long."""
    return folder.joinpath(*map(str, tile)).with_suffix(suffix)


def save_offers(path: Path, offers: Sequence[Offer], **notes: Any) -> None:
    """All or nothing. `notes` are anything that JSON holds."""
    facts = [
        (own.key, *(ends.tolist() for ends in corners(own.found.region)), own.cost, own.is_cut, own.is_spare)
        for own in offers
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path, overwrite=True) as draft:
        np.savez_compressed(
            draft,
            notes=np.bytes_(json.dumps(notes)),
            facts=np.bytes_(json.dumps(facts)),
            ratings=np.array([(own.found.probability, own.found.expected_dice) for own in offers]),
            masks=np.packbits(np.concatenate([np.zeros(0, bool), *(own.found.mask for own in offers)], axis=None)),
        )


def load_notes(path: Path) -> dict[str, Any]:
    with np.load(path) as arrays:
        return dict(json.loads(arrays["notes"].item()))


def load_offers(path: Path) -> list[Offer]:
    with np.load(path) as arrays:
        facts, ratings, masks = json.loads(arrays["facts"].item()), arrays["ratings"].tolist(), arrays["masks"]
    offers, bits, end = [], np.unpackbits(masks).view(bool), 0
    for (key, start, stop, *rest), rating in zip(facts, ratings, strict=True):
        region = tuple(map(slice, start, stop))
        begin, end = end, end + math.prod(extent(region))
        offers.append(Offer(tuple(key), Instance(region, bits[begin:end].reshape(extent(region)), *rating), *rest))
    return offers
