"""The accepted objects as a list: measuring, finding, naming, deleting, merging and splitting them."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from psygnal import Signal
from scipy import ndimage as ndi

from ...errors import InputError
from ...grid import corners, extent
from ...io.image import Image
from ...io.project import Record
from ...io.project.export import rows_of
from ...io.table import Row, write_table
from ..connections import Connections
from ..layers.navigation import show_middle
from ..layers.objects import Move
from ..status import ACCEPT_KEY, CLEAR_KEY
from . import centrelines
from .keeper import Keeper
from .ledger import Origins, Records
from .provenance import measured_image

LARGEST_SPLIT = 2**25  # Voxels in the object's box.


class Catalogue:
    """An object is measured when its row is first asked for. Each change is one undo step of the widget in hand."""

    changed = Signal()

    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._workspace = keeper, keeper.workspace
        self.ids: list[int] = []
        self._rows: dict[int, Row | None] = {}
        self._image: Image | None = None
        self._connections = Connections()
        self._connections.add(keeper.objects_changed, self._update)
        self._update(None)

    def close(self) -> None:
        self._connections.close()

    def row(self, id: int) -> Row | None:
        """Of its first frame. None if it cannot be measured."""
        if id not in self._rows:
            self._rows[id] = None
            with suppress(InputError):
                self._rows[id] = next(self._measure(id), None)
        return self._rows[id]

    def frame_count(self, id: int) -> int | None:
        with suppress(InputError):
            if (ledger := self._keeper.ledger) is not None and ledger.project is not None:
                return len(ledger.project.frames_of(id))
        return None

    def save_table(self, path: Path, overwrite: bool = False) -> None:
        self._keeper.ensure_ledger().write()
        write_table(path, [row for id in self.ids for row in self._measure(id)], overwrite)

    def show(self, id: int) -> None:
        """Go to the object's voxel that is nearest its centroid, and make it the label that napari's brush paints."""
        ledger = self._keeper.ensure_ledger()
        frame, mask = ledger.nearest(id)
        show_middle(self._workspace.viewer, ledger.source, frame, mask.voxels())
        ledger.objects.layer.selected_label = id

    def rename(self, id: int, name: str) -> None:
        if name != (record := self._record(id)).name:
            self._change([], {id: replace(record, name=name)})

    def delete(self, ids: Sequence[int]) -> None:
        # The records stay, for napari's own undo brings back only voxels.
        moves, records = [move for id in ids for move in self._relabel(id, 0)], {id: self._record(id) for id in ids}
        origins = dict.fromkeys(key for key in self._keeper.ensure_ledger().origins() if key[0] in records)
        self._change(moves, records, origins)

    def merge(self, ids: Sequence[int]) -> None:
        """The first takes over the others."""
        if len(ids) < 2:
            raise InputError("Select two or more objects to merge: hold Ctrl or Shift and click their rows.")
        ledger = self._keeper.ensure_ledger()
        if len(frames := {ledger.nearest(id)[0] for id in ids}) > 1:
            raise InputError("Those objects lie in different frames. Only objects of one frame can be merged.")
        first, *others = records = [self._record(id).in_frame(min(frames)) for id in ids]
        merged = replace(
            first,
            name=next((record.name for record in records if record.name), ""),
            steps=tuple(step for record in records for step in record.steps),
            trees=tuple(tree for record in records for tree in record.trees),
            notes={},
        )
        moves = [move for other in others for move in self._relabel(other.id, first.id)]
        self._change(moves, {record.id: record for record in others} | {first.id: merged})

    def split(self, id: int) -> list[int]:
        """Into its pieces or, if it is one, at its necks. The largest part keeps the id. Returns all their ids."""
        from .splitting import parts_of  # Slow to import, and seldom needed.

        ledger = self._keeper.ensure_ledger()
        frame, mask = ledger.nearest(id)
        record = replace(self._record(id).in_frame(frame), notes={})
        if math.prod(extent(region := mask.region)) > LARGEST_SPLIT:
            raise InputError(f"Object {id} spans more than {LARGEST_SPLIT:,} voxels, too many to split at once.")
        parts = parts_of(mask.crop(region), ledger.source.spacing)
        if parts.max() < 2:
            raise InputError(
                f"Object {id} is one piece with no neck. Reopen it, tick “Several objects at once” and click each part."
            )
        crops, moves, records = ndi.find_objects(parts), [], {id: record}
        smaller = np.argsort(-np.bincount(parts[parts > 0])[1:], kind="stable")[1:].tolist()
        for new_id, index in enumerate(smaller, ledger.fresh_id()):
            voxels = np.argwhere(parts[crops[index]] == index + 1) + corners(crops[index])[0] + corners(region)[0]
            moves.append(Move(ledger.source.indices(frame, voxels), id, new_id))
            records[new_id] = Record(new_id, record.name, frame, record.steps)
        self._change(moves, records)
        return list(records)

    def _record(self, id: int) -> Record:
        ledger = self._keeper.ensure_ledger()
        ledger.write()
        if (record := ledger.record(id)) is None:
            raise InputError(f"There is no object {id}.")
        return record

    def _relabel(self, id: int, new_id: int) -> list[Move]:
        ledger = self._keeper.ensure_ledger()
        return [Move(ledger.source.indices(at, mask.voxels()), id, new_id) for at, mask in ledger.masks(id).items()]

    def _change(self, moves: Sequence[Move], records: Records, origins: Origins | None = None) -> None:
        workspace, ledger = self._workspace, self._keeper.ensure_ledger()
        for log in workspace.logs.values():
            if moves and (tag := log.reopened) is not None and tag.id in records:
                raise InputError(f"Object {tag.id} is reopened. Accept it ({ACCEPT_KEY}) or clear ({CLEAR_KEY}) first.")

        def show_trees() -> None:
            present = (ledger.record(id) for id in records if id in (ledger.project or ()))
            trees = {record.id: record.trees for record in present if record is not None}
            centrelines.recall(workspace, dict.fromkeys(records, ()) | trees)

        def undo() -> None:
            take_back()
            show_trees()

        take_back = ledger.change(moves, records, origins)
        show_trees()
        workspace.logs[workspace.task].retire((), on_undo=undo)

    def _measure(self, id: int) -> Iterator[Row]:
        if (ledger := self._keeper.ledger) is None or ledger.project is None:
            return iter(())
        self._image = self._image or measured_image(ledger.source)
        return rows_of(ledger.project, self._image, id)

    def _update(self, ids: set[int] | None) -> None:
        project = self._keeper.ledger.project if self._keeper.ledger else None
        with suppress(InputError):  # The keeper tells of a project that is out of reach.
            if ids is None or project is None:
                self.ids, self._rows, self._image = [], {}, None
                self.ids = list(project.names()) if project else []
            for id in ids or () if project else ():
                self._rows.pop(id, None)
                at = bisect_left(self.ids, id)
                self.ids[at : at + (self.ids[at : at + 1] == [id])] = [id] * (id in (project or ()))
        self.changed.emit()
