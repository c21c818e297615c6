"""Keeps a project equal to an objects layer, change by change."""

import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from napari.components import ViewerModel
from psygnal import Signal

from ...errors import InputError
from ...grid import Array, Region, extent
from ...io.project import ImageInfo, Inferred, Mask, Project, Record, Scene, Station
from ...io.project.masks import BLOCK, ids_in
from ..layers.axes import Role
from ..layers.changes import Block, Changes
from ..layers.navigation import frame_on_show
from ..layers.objects import Move, Objects
from ..layers.own_layers import is_own
from ..layers.source import Frame, Source
from ..worker import Post
from . import autosaves
from .provenance import frames_in, info_of, scene_of

PROJECT = "graphseg_project"  # The key in a layer's metadata for its own id, its project's path, and the stamp.
STAMP, VIEW = "stamp", "view"  # Notes in a project: a mark of its latest change, and how the image was shown.
BLOCKS_A_TURN, ORIGINS_A_TURN = 24, 150  # Of a change that spans whole frames, so that the window stays alive.
MOVES_AT_ONCE = 64
Records = Mapping[int, Record | None]
Origins = Mapping[tuple[int, Station], Inferred | None]


class Change(NamedTuple):
    """Voxels to move, and records and origins to store, None for none."""

    moves: Sequence[Move]
    records: Records
    origins: Origins
    is_in_history: bool = True  # Whether napari's own undo hears of it.

    @classmethod
    def of_all(cls, changes: Sequence["Change"]) -> "Change":
        """One after the other."""
        return cls(
            [move for change in changes for move in change.moves],
            {id: record for change in changes for id, record in change.records.items()},
            {key: origin for change in changes for key, origin in change.origins.items()},
            all(change.is_in_history for change in changes),
        )


class Ledger:
    """The layer changes first. What cannot be written then waits, with `trouble` saying why, for the next try.

    A project is begun among the autosaves as soon as there is something to keep.
    """

    changed = Signal(object)  # The ids whose voxels or records are new in the project.

    def __init__(self, objects: Objects, source: Source, viewer: ViewerModel, post: Post) -> None:
        self.objects, self.source, self._viewer, self._post = objects, source, viewer, post
        self.project: Project | None = None
        self.trouble = self.remark = ""
        self._stamp: str | None = None
        self._waiting: dict[int, Record | None] = {}
        self._waiting_origins: dict[tuple[int, Station], Inferred | None] = {}
        self._origins: dict[tuple[int, Station], Inferred | None] | None = None  # Read when first needed.
        self._scenes: dict[Frame, Scene] = {}
        self._is_posted = self._is_closed = self._is_in_parts = False
        self._shown = self._view()
        block = iter(BLOCK[len(source.spatial_shape)])
        axes = zip(source.roles, source.shape, strict=True)
        sides = tuple(next(block) if role is Role.SPACE else 1 if role is Role.TIME else size for role, size in axes)
        self._changes = Changes(objects.layer, sides, viewer, self._write_soon)
        self._resume()
        if self.project is not None or not objects.is_unused:
            self._changes.suspect_all()

    def close(self) -> None:
        self._changes.notice_undo()
        self._try_to_write()
        self._is_closed = True
        self._changes.close()
        if self.project is not None:
            self.project.close()
            self.project = None

    def follow(self, source: Source) -> None:
        """The image's voxels, channels or spacing may have changed, but not its axes."""
        self.source, self._scenes = source, {}
        self._write_soon()

    def scene(self, frame: Frame) -> Scene:
        if frame not in self._scenes:
            self._scenes[frame] = scene_of(self.source, frame)
        return self._scenes[frame]

    def info(self) -> ImageInfo:
        return info_of(self.source, self.scene((0,) * len(frames_in(self.source))))

    def fresh_id(self) -> int:
        """Never that of a deleted object, which napari's undo can bring back."""
        known = [self.objects.highest_id(), *(id for id, record in self._waiting.items() if record)]
        with suppress(InputError):
            known.append(self.project.next_id - 1 if self.project else 0)
        return max(known) + 1

    def record(self, id: int) -> Record | None:
        if id in self._waiting:
            return self._waiting[id]
        with suppress(InputError):
            return self.project.record(id) if self.project else None
        return None

    def masks(self, id: int) -> dict[Frame, Mask]:
        return self._holding(id).masks(id)

    def nearest(self, id: int) -> tuple[Frame, Mask]:
        """The object in the frame on show or, if it is not there, in the nearest that has it."""
        project, here = self._holding(id), frame_on_show(self._viewer, self.source)
        frame = min(project.frames_of(id), key=lambda frame: math.dist(frame, here))
        return frame, project.mask(id, frame)

    def origins(self) -> dict[tuple[int, Station], Inferred]:
        """A copy of what is known about the voxels that came from other frames or images."""
        return {key: origin for key, origin in self._known_origins().items() if origin is not None}

    def change(self, moves: Sequence[Move], records: Records, origins: Origins | None = None) -> Callable[[], object]:
        """`apply` as one step of napari's history too. Returns what takes that back."""
        return partial(self.apply, self.apply(Change(moves, records, origins or {})))

    def apply(self, change: Change) -> Change:
        """Returns the change that takes it back."""
        records = {id: self.record(id) for id in change.records}
        origins = {key: self._known_origins().get(key) for key in change.origins}
        move = self.objects.move if change.is_in_history else self.objects.move_unrecorded
        done = move(change.moves) if change.moves else []
        for first in () if change.is_in_history else range(0, len(done), MOVES_AT_ONCE):
            axes = zip(*(made.indices for made in done[first : first + MOVES_AT_ONCE]), strict=True)
            self._changes.note(tuple(map(np.concatenate, axes)))
        self._waiting |= change.records
        self._waiting_origins |= change.origins
        if self._origins is not None:
            self._origins |= change.origins
        if change.is_in_history or change.records:
            self._try_to_write()
        else:
            self._is_in_parts = True
            self._write_soon()
            self.changed.emit(set())
        return Change([made.reverse() for made in reversed(done)], records, origins, change.is_in_history)

    def load(self, project: Project) -> None:
        """Fill the layer, which is empty, from a project of this image, and go on with that project."""
        source = self.source
        crops = ((source.key(frame, region), source.spread(labels)) for frame, region, labels in project.chunks())
        self.objects.load(crops, project.next_id - 1)
        self._changes.blocks.clear()
        self._origins = None
        self._use(project)

    def save_as(self, path: Path, overwrite: bool) -> None:
        """Go on in a project at `path`. An autosave that it replaces is removed."""
        former = self.project
        self._changes.suspect_all()  # Scripts can write to the array unseen.
        if former is None:
            self._use(Project.create(path, self.info(), overwrite))
        elif path.resolve() != former.path.resolve():
            former.save_copy(path, overwrite)
            self._use(Project(path))
        self.write()
        if former is not None and former is not self.project and autosaves.is_autosave(former.path):
            former.path.unlink(missing_ok=True)

    def write(self, in_part: bool = False) -> None:
        """Raises `InputError` unless the project is up to date afterwards or, `in_part`, nearer to that."""
        is_moved = self.project is not None and self._shown != self._view()
        if self._is_closed or not (self._changes.blocks or self._waiting or self._waiting_origins or is_moved):
            return
        ids: set[int] = set()
        in_part &= not self._waiting  # Records are written with all their voxels.
        try:
            if self.objects.layer.data.shape != self.source.shape:
                raise InputError(f"“{self.objects.layer.name}” no longer has the image's shape.")
            is_needed = self.project is not None or self._waiting or self.objects.highest_id()
            project = self._own_project() if is_needed else None
            blocks = sorted(self._changes.blocks)[: BLOCKS_A_TURN if in_part else None]
            origins = dict(islice(self._waiting_origins.items(), ORIGINS_A_TURN if in_part else None))
            if project is not None:
                ids = self._write_to(project, blocks, origins)
            self._changes.blocks.difference_update(blocks)
            for key in origins:
                del self._waiting_origins[key]
            self._waiting, self.trouble = {}, ""
            self._is_in_parts = bool(self._changes.blocks or self._waiting_origins)
            if self._is_in_parts:
                self._write_soon()
        except InputError as error:
            self.trouble = str(error)
            raise
        finally:
            self.changed.emit(ids)

    def _holding(self, id: int) -> Project:
        self.write()
        if self.project is None or id not in self.project:
            raise InputError(f"There is no object {id}.")
        return self.project

    def _known_origins(self) -> Origins:
        if self._origins is None:
            with suppress(InputError):  # Without them, all voxels count as the annotator's.
                self._origins = {**(self.project.inferred() if self.project else {}), **self._waiting_origins}
        return self._origins or self._waiting_origins

    def _write_soon(self) -> None:
        if not self._is_posted:
            self._is_posted = True
            self._post(lambda: self._try_to_write(self._is_in_parts))

    def _try_to_write(self, in_part: bool = False) -> None:
        self._is_posted = False
        with suppress(InputError):
            self.write(in_part)

    def _write_to(self, project: Project, blocks: list[Block], origins: Origins) -> set[int]:
        ids, stamp, view = set(self._waiting), uuid.uuid4().hex, self._view()
        with project.transaction():
            for block in blocks:
                ids |= self._write_block(project, self._changes.key(block))
            for id, record in self._waiting.items():
                if record is None and id not in project:
                    project.delete(id)
                else:
                    project.describe(record or Record(id, frame=project.frames_of(id)[0]))
            for (id, station), origin in origins.items():
                project.set_inferred(id, station, origin)
                ids.add(id)
            if view != self._shown:
                scene = replace(project.image.scene, spacing=self.source.spacing)
                project.relink(replace(info_of(self.source, scene), path=project.image.path))
            project.set_note(VIEW, view)
            project.set_note(STAMP, stamp)
        self._shown = view
        self._remember(project, stamp)
        return ids

    def _write_block(self, project: Project, key: Region) -> set[int]:
        source, layer = self.source, self.objects.layer
        space, frame = source.axes(Role.SPACE), tuple(key[axis].start for axis in source.axes(Role.TIME))
        region = tuple(key[axis] for axis in space)
        old = project.labels(frame)[region]
        channels: Array = np.moveaxis(np.asarray(layer.data[key]), space, range(len(space))).reshape(*old.shape, -1)
        new = channels[..., 0] if channels.shape[-1] == 1 else channels.max(axis=-1)
        if is_own(layer) and channels.shape[-1] > 1 and (channels != new[..., None]).any():
            # napari's brush and eraser reach one channel, but an object lies on all.
            new = np.take_along_axis(channels, (channels != old[..., None]).argmax(axis=-1)[..., None], -1)[..., 0]
            layer.data[key] = np.broadcast_to(source.spread(new), extent(key))
        if not (differs := old != new).any():
            return set()
        project.paint(frame, region, new)
        return ids_in(old[differs]) | ids_in(new[differs])

    def _own_project(self) -> Project:
        """The project, or a copy if another window has changed it: each would overwrite the other's objects."""
        if self.project is None:
            info = self.info()
            return self._use(Project.create(autosaves.fresh_path(info), info))
        if self.project.note(STAMP) == self._stamp:
            return self.project
        self.project.save_copy(copy := autosaves.fresh_path(self.project.image))
        self.remark = f"Another window has changed {self.project.path.name}, so this one is autosaved apart from it."
        self._changes.suspect_all()
        return self._use(Project(copy))

    def _resume(self) -> None:
        """Go on with the project that the layer had, if that still fits."""
        layer = self.objects.layer
        layer_id, path, stamp = layer.metadata.get(PROJECT, (None, None, None))
        with suppress(InputError):
            if layer_id == layer.unique_id:
                project = Project(path)
                if (project.image.frames, project.image.shape) == (frames_in(self.source), self.source.spatial_shape):
                    self._remember(self._use(project), stamp)
                else:
                    project.close()

    def _use(self, project: Project) -> Project:
        if self.project is not None:
            self.project.close()
        self.project = project
        self._remember(project, project.note(STAMP))
        return project

    def _remember(self, project: Project, stamp: str | None) -> None:
        self._stamp = stamp
        self.objects.layer.metadata[PROJECT] = self.objects.layer.unique_id, project.path, stamp

    def _view(self) -> dict[str, object]:
        image = self.source.image
        return {
            "shape": tuple(image.level_shapes[0][: image.ndim].tolist()),
            "roles": tuple(role.value for role in self.source.roles),
            "scale": tuple(image.scale.tolist()),
        }
