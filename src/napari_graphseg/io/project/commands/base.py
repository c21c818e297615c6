"""What every command rests on: transactions and undo, the file or autosave, and the link to the image."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Self

from ....errors import InputError
from ...atomic import check_not_source
from ...formats import is_zarr
from ...image import Image
from .. import places
from ..case import Case
from ..reader import ProjectReader, image_document
from ..records.image import ImageInfo, are_alike, is_sampled
from ..records.inferred import FrameIndex, Inferred
from ..records.masks import Mask
from ..storage.change import Change
from ..storage.database import Database
from ..storage.history import History
from ..storage.keys import inferred_key

PathLike = str | os.PathLike[str]

SAMPLED_BLOCKS = 8  # Of a large image, whose values tell it from another.
_GOES_ON = " Your work goes on in an autosave, which will be offered with the image."


class BaseCommands(ProjectReader):
    """The part of `Project` that all its commands go through."""

    def _open(self, database: Database, image: ImageInfo | None, autosave: bool) -> None:
        try:
            ProjectReader.__init__(self, database, image)
        except BaseException:
            database.close()
            raise
        self.listeners: list[Callable[[Change], object]] = []
        self.trouble = self.remark = ""
        self.history = History(self._tables, len(self.image.shape), self._before_commit, self._on_change)
        self._autosave = autosave
        self._has_left_level = False  # Whether another program has taken the file to another level of the pyramid.

    def close(self) -> None:
        """Let go of the file. An autosave that holds nothing is removed."""
        is_spare = False
        with suppress(InputError):
            self.history.finish()
            if self._autosave and places.is_autosave(self.path):
                is_spare = self.is_empty and not self._database.is_stale()
        self._database.close()
        if is_spare and self.path is not None:
            self.path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # History

    @contextmanager
    def transaction(self, name: str = "", group: object = None) -> Iterator[None]:
        """Makes the commands inside it one: all are saved or none, and one `undo` takes them back.

        `name` is what `undo` says, such as "merge 2 objects". Transactions that follow each other with the same `group`
        are saved apart, but undone together.
        """
        with self.history.transaction(name, group):
            yield

    def undo(self) -> str:
        """Take back the last command, and return its name."""
        return self.history.undo(in_parts=False)[0]

    def redo(self) -> str:
        """Make again what was last undone, and return its name."""
        return self.history.redo(in_parts=False)[0]

    def undo_in_parts(self) -> Iterator[float]:
        """As `undo`, for a window: this makes a first short part, and the iterator the others, if there are any.

        It yields the share that is done. The file gets all parts or none, and any other command first finishes them.
        """
        return self.history.undo(in_parts=True)[1]

    def redo_in_parts(self) -> Iterator[float]:
        """As `undo_in_parts`."""
        return self.history.redo(in_parts=True)[1]

    # The file

    def save_copy(self, path: PathLike, overwrite: bool = False) -> None:
        """Write a copy of the project. The work goes on in this one; see `save_as`."""
        path = Path(path).expanduser().absolute()
        if self.path is None or path.resolve() != self.path.resolve():
            check_not_source(path, self.sources())
            self._catch_up()
            text, _ = image_document(self.image, path)
            change = "UPDATE documents SET json = ? WHERE key = 'image'", (text,)
            self._database.copy_to(path, overwrite, places.is_autosave(path), change)

    def snapshot(self, catches_up: bool = True) -> Self:
        """A copy in memory, which another thread can read or export while this project changes.

        Unless it `catches_up` with other programs and unfinished parts, no listener is called, so any thread may ask.
        """
        if catches_up:
            self._catch_up()
        copy = type(self).__new__(type(self))
        copy._open(self._database.in_memory(), self.image, autosave=False)
        copy._case, copy._learned, copy._models = self._case, dict(self._learned), self._models
        return copy

    def save_as(self, path: PathLike, overwrite: bool = False) -> None:
        """Go on in a file at `path`. An autosave that it replaces is removed."""
        former, path = self.path, Path(path).expanduser().absolute()
        if former is not None and path.resolve() == former.resolve() and former.exists():
            return
        self._catch_up()
        self._database.path = None
        try:
            self.save_copy(path, overwrite)
        finally:
            self._database.path = former
        self._database.move_to(path)
        self.trouble = self.remark = self._database.loss = ""
        if former is not None and former != path and places.is_autosave(former):
            former.unlink(missing_ok=True)

    def secure(self) -> None:
        """If the project is to be autosaved and has no file, give it one. `trouble` tells if that fails."""
        if self._autosave and self.path is None and (not self.is_empty or self._database.loss):
            loss = self._database.loss or self.remark.removesuffix(_GOES_ON)
            try:
                self.save_as(places.new_autosave(self.image))
            except InputError as error:
                self.trouble = f"{loss} {error}".strip()
            else:
                self.remark = loss and loss + _GOES_ON

    def set_note(self, key: str, value: object) -> None:
        """Keep anything that `Record.notes` can hold, outside the history. None removes it."""
        with self.transaction():
            self._tables.store(f"note/{key}", value)

    # The image

    def sources(self) -> list[Path]:
        """The files that the image is read from, which nothing may replace."""
        files = [] if self.image.path is None else [self.image.path]
        files += [file.parent / name for file in files for name in self.image.more_files]
        with suppress(InputError):
            if own := self.case.image.files:  # An OME-Zarr folder also holds labels, which may be written again.
                files = [*(file for file in files if not is_zarr(file)), *own]
        return files

    def relink(self, image: ImageInfo) -> None:
        """Refer from now on to this image, which may have moved or changed, but not in shape."""
        self._check_shape(image)
        with self.history.transaction(is_recorded=False):
            if not are_alike(self.image.scene.channels, image.scene.channels):
                self._tables.store("samples", None)
                for (id, at), origin in self.inferred().items():
                    self.set_inferred(at, {id: replace(origin, scene=origin.scene or self.image.scene)})
            self._tables.put_document("image", image_document(image, self.path))
        if image is not self.image:
            self.image, self._case = image, None

    def set_inferred(self, at: FrameIndex, origins: Mapping[int, Inferred | None]) -> None:
        """Record how each of these objects came about on a frame or slice. None removes the record."""
        with self.transaction():
            for id, origin in origins.items():
                self._tables.store(inferred_key(id, at), origin)

    def is_of(self, image: Image) -> bool:
        """Whether these are the annotated voxels. Of a large image, that takes its file or the values under objects."""
        try:
            case, samples = Case(image, self.image), self._tables.load("samples") or ()
            is_same_file = image.path is not None and image.path == self.image.path
            if is_sampled(self.image.shape) and not (samples or is_same_file):
                return False
            return are_alike(self.image.scene.channels, case.fingerprints(())) and all(
                are_alike(under, case.under(mask, frame)) for frame, mask, under in samples
            )
        except InputError:
            return False

    # Around each command

    def _catch_up(self) -> None:
        """Before reading outside a transaction, which does this by itself."""
        self.history.finish()
        self.history.catch_up()
        self._check_level()

    def _check_level(self) -> None:
        if self._has_left_level:
            raise InputError(f"Another program has taken {self.name} to another level of the image. Open it again.")

    def _before_commit(self, change: Change) -> None:
        self._check_level()

    def _on_change(self, change: Change) -> None:
        if change.is_foreign:
            self._has_left_level = self._stored_image().shape != self.image.shape
            if self._has_left_level:
                self.history.forget()
                return
        is_whole = not self.history.is_in_parts  # Otherwise a write would have to finish the parts.
        if is_whole:
            self.secure()
        for listener in list(self.listeners):
            listener(change)
        if is_whole and change.blocks and not change.is_foreign and is_sampled(self.image.shape):
            self._take_sample(change)

    def _take_sample(self, change: Change) -> None:
        """Remember the values under some labels, since two large images may agree wherever a fingerprint looks."""
        samples = self._tables.load_frozen("samples") or ()
        if len(samples) >= SAMPLED_BLOCKS:
            return
        known = {(frame, origin) for frame, mask, _ in samples for origin in mask.blocks}
        labelled = ((place, blob) for place, (_, blob) in change.blocks.items() if blob is not None)
        with suppress(InputError):
            for place, blob in islice(labelled, SAMPLED_BLOCKS):
                mask = Mask({place.origin: place.block(blob) != 0})
                if (place.frame, place.origin) not in known and self.case.varies(mask, place.frame):
                    sample = place.frame, mask, self.case.under(mask, place.frame)
                    with self.history.transaction(is_recorded=False):
                        self._tables.store("samples", (*samples, sample))
                    return
