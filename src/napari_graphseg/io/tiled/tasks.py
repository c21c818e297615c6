"""What is done for one tile or block. A task needs memory for a few tiles, and may be done twice."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...grid import Array, Region, extent, within
from ...instances.features import Contrast
from ...instances.finder import search_tile
from ...instances.kind import Kind
from ...instances.tiles import Numbering, Offer, Seams, Tile, Tiling
from ...monitor import Monitor
from ...result import LIKELY_GOOD
from ...terms.volume import Volume
from ..arrays.views import LazyArray
from ..image import Image
from ..table import ObjectMask, Row, measure_blocks, object_rows, write_table
from .pyramid import Pyramid
from .store import load_notes, load_offers, save_offers, tile_path

METHOD = "all objects"
_LOADED: dict[Path, Image] = {}  # The last image that had to be read whole, by the scratch folder of its run.


@dataclass(frozen=True)
class Tiles:
    """One run over the tiles of an image.

    Attributes:
        offers: the folder of the searches, which a later run goes on from.
        scratch: the folder of all else. It is this run's alone, since workers may still be busy with a killed one.
    """

    open_image: Callable[[], Image]
    time: int
    tiling: Tiling
    offers: Path
    scratch: Path

    def image(self) -> Image:
        image = _LOADED.get(self.scratch) or self.open_image()
        _LOADED.clear()
        if type(image.data) is np.ndarray:
            _LOADED[self.scratch] = image
        return image

    def search(self, contrast: Contrast, kind: Kind, may_replace: bool, tile: Tile) -> bool:
        """Whether an earlier run has done it."""
        image, view, path = self.image(), self.tiling.view(tile), tile_path(self.offers, tile)
        volume = Volume(*self._with_loaded(image, view).frame())
        digest = hashlib.sha256(repr(view).encode() + volume.read(view).astype("<f4").tobytes()).hexdigest()
        if path.exists():
            if load_notes(path)["pixels"] == digest:
                return True
            if not may_replace:
                raise InputError("Its pixels have changed since the run that was stopped. Give --overwrite to go on.")
        offers, slack = search_tile(volume, self.tiling, tile, contrast, kind, Monitor())
        if self.scratch.exists():  # Otherwise another run has taken over, perhaps with another model.
            save_offers(path, offers, pixels=digest, slack=slack)
        return False

    def settle(self, tile: Tile) -> None:
        pieces, links, bound = Seams(self.tiling, lambda own: load_offers(tile_path(self.offers, own))).settle(tile)
        costs = [(piece.key, piece.cost) for piece in pieces]
        bound -= load_notes(tile_path(self.offers, tile))["slack"]
        save_offers(tile_path(self.scratch, tile), pieces, costs=costs, links=links, bound=bound)

    def number(self) -> tuple[int, int, int]:
        """Give each piece its id. Returns the number of objects, their energy and its lower bound."""

        def notes() -> Iterator[tuple[Tile, dict[str, Any]]]:
            return ((tile, load_notes(tile_path(self.scratch, tile))) for tile in self.tiling)

        numbering = Numbering((tuple(one), tuple(other)) for _, own in notes() for one, other in own["links"])
        energy = bound = 0
        for tile, own in notes():
            ids = [numbering.id_of(tuple(key)) for key, _ in own["costs"]]
            tile_path(self.scratch, tile, ".ids").write_text(json.dumps(ids))
            energy, bound = energy + sum(cost for _, cost in own["costs"]), bound + own["bound"]
        for id, keys in numbering.joined.items():
            (self.scratch / f"{id}.joined").write_text(json.dumps(keys))
        return numbering.next_id - 1, energy, bound

    def measure(self, label_class: str, tile: Tile) -> tuple[float, int]:
        """Write the rows of the objects that begin in the tile. Returns their summed Dice, and how many to check."""
        if not (pieces := self._pieces(tile)):
            return 0, 0
        whole, rows, unjoined = self.image(), dict[int, Row](), {}
        image = self._with_loaded(whole, self.tiling.view(tile))
        for id, piece in pieces:
            joined = self.scratch / f"{id}.joined"
            keys = [*map(tuple, json.loads(joined.read_text()))] if joined.exists() else [piece.key]
            if keys == [piece.key]:
                unjoined[id] = piece.found
            elif keys[0] == piece.key:
                rows[id] = self._joined_row(image, id, sorted({key[:-1] for key in keys}))
        for row in object_rows(image, (ObjectMask(id, None, own.region, own.mask) for id, own in unjoined.items())):
            rows[row.id] = replace(row, expected_dice=unjoined[row.id].expected_dice)
        time = self.time if "T" in whole.axes else None
        if table := [replace(rows[id], time=time, method=METHOD, label_class=label_class) for id in sorted(rows)]:
            write_table(tile_path(self.scratch, tile, ".csv"), table, overwrite=True)
        estimates = [row.expected_dice or 0 for row in table]
        return sum(estimates), sum(dice < LIKELY_GOOD for dice in estimates)

    def paint(self, pyramid: Pyramid, block: Region) -> None:
        pyramid.write(0, block, self.labels_in(block, pyramid.dtype))

    def labels_in(self, region: Region, dtype: Any) -> Array:
        labels = np.zeros(extent(region), dtype)
        for id, piece in (pair for tile in self.tiling.seeing(region) for pair in self._pieces(tile)):
            own = piece.found.region
            if all(a.start < b.stop and b.start < a.stop for a, b in zip(own, region, strict=True)):
                labels[within(own, region)][piece.found.mask[within(region, own)]] = id
        return labels

    def join_tables(self, path: Path) -> None:
        parts = filter(Path.exists, (tile_path(self.scratch, tile, ".csv") for tile in self.tiling))
        with path.open("wb") as table:
            for part in parts:
                with part.open("rb") as rows:
                    if table.tell():
                        rows.readline()
                    shutil.copyfileobj(rows, table)
        if not path.stat().st_size:
            write_table(path, [], overwrite=True)

    def _joined_row(self, image: Image, id: int, tiles: list[Tile]) -> Row:
        """Its expected Dice is that of its worst piece."""
        estimates = []

        def blocks() -> Iterator[tuple[Region, Array]]:
            for found in (piece.found for tile in tiles for own, piece in self._pieces(tile) if own == id):
                estimates.append(found.expected_dice)
                yield found.region, found.mask

        return replace(measure_blocks(image, blocks(), id=id), expected_dice=min(estimates))

    def _pieces(self, tile: Tile) -> list[tuple[int, Offer]]:
        ids = json.loads(tile_path(self.scratch, tile, ".ids").read_text())
        return list(zip(ids, load_offers(tile_path(self.scratch, tile)), strict=True)) if ids else []

    def _with_loaded(self, image: Image, view: Region) -> Image:
        """The time point alone, with `view` in memory, so that its chunks are not decoded again for each object."""
        pixels, _, channel_axis = image.frame(self.time)
        loaded, ndim = np.asarray(pixels[view]), len(view)

        def read(region: Region) -> Array:
            is_loaded = all(b.start <= a.start and a.stop <= b.stop for a, b in zip(region, view, strict=False))
            return np.asarray(loaded[(*within(region[:ndim], view), *region[ndim:])] if is_loaded else pixels[region])

        axes = image.spatial_axes + ("" if channel_axis is None else "C")
        return replace(image, data=LazyArray(pixels.shape, pixels.dtype, read), axes=axes, coarser=())
