"""A project: the one owner of an image's annotation. Every change is one of its commands."""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ...errors import InputError
from ...grid import Array, Region, corners, extent, region_around
from ...monitor import Monitor
from ...prompts import Occupied, Prompt
from ...settings import Settings
from ..atomic import check_not_source
from ..classes import LabelClass, read_classes, write_classes
from ..image import SPACE, Image
from ..images import read_image, reader_of
from ...tracing.tree import Tree
from . import class_list, export, levels, places
from .case import Case
from .codec import encode
from .database import SUFFIX, Database
from .excerpts import watch
from .fingerprint import is_sampled
from .history import History
from .inferred import Inferred, Station
from .marks import Mark
from .masks import Mask, ids_in
from .records import Candidate, Frame, ImageInfo, Record, Step, Traced, masks_in
from .store import Store, image_document
from .tables import Change, frame_key

if TYPE_CHECKING:
    from ..table import Row

PathLike = str | os.PathLike[str]

LARGEST_EDIT = 2**27  # Voxels in the box of an object that is reshaped.
SAMPLED_BLOCKS = 8  # Of a large image, whose values tell it from another.


class Project(Store):
    """Opens the project at `path` or, given an image file, the image's project, which is begun beside it if need be.

    There is no saving: a command is on the disk when it returns, and `undo` takes it back. One that raises `InputError`
    has changed nothing. Its cost depends on the voxels that it touches, and not on how many objects there are.

    With `autosave`, a project that has no file, or whose file fails, goes on in the autosave folder.

    Attributes:
        listeners: each is called with every `Change`, once that is saved.
        trouble: why the latest changes are in memory only; empty if they are saved.
        remark: why the project has left its file for an autosave.

    Example:
        with gs.Project("cells.tif") as project:
            project.add_class("nucleus")
            project.segment([gs.Box((10, 10), (40, 40))], label_class="nucleus")
            project.export_labels("nuclei.tif", by="class")
    """

    def __init__(self, path: PathLike, autosave: bool = False) -> None:
        path = Path(path).expanduser().absolute()
        if path.suffix.lower() == SUFFIX or reader_of(path) is None:
            self._open(Database(path, autosave), None, autosave)
            return
        image = read_image(path)
        found = project_of(path) or places.beside(path)
        if not found.exists():
            Project.create(found, image).close()
        self._open(Database(found, autosave), None, autosave)
        try:
            info = ImageInfo.of(read_image(path, self.image.axes) if self.image.axes else image, self.image.level)
            self.check_image(replace(info, frames=self.image.frames) if image.time_points == 1 else info)
            self.image = replace(self.image, path=path)
            self.join_folder()
        except BaseException:
            self.close()
            raise

    @classmethod
    def create(
        cls,
        path: PathLike | None,
        image: ImageInfo | Image | Array,
        overwrite: bool = False,
        notes: dict[str, Any] | None = None,
        autosave: bool = False,
    ) -> Self:
        """Begin a project, in memory if `path` is None. An array is an image with two or three spatial axes."""
        if not isinstance(image, ImageInfo | Image):
            if len(image.shape) not in (2, 3):
                raise InputError(f"An array of shape {image.shape} does not say what its axes are. Give a file.")
            image = Image(image, SPACE[-len(image.shape) :])
        project = cls.__new__(cls)
        project._open(Database(None, autosave), image if isinstance(image, ImageInfo) else ImageInfo.of(image), autosave)
        try:
            if isinstance(image, Image):
                project.attach(image)
            project.relink(project.image)
            for key, value in (notes or {}).items():
                project.set_note(key, value)
            if path is not None:
                project.save_as(path, overwrite)
        except BaseException:
            project.close()
            raise
        return project

    def _open(self, database: Database, image: ImageInfo | None, autosave: bool) -> None:
        try:
            Store.__init__(self, database, image)
        except BaseException:
            database.close()
            raise
        self.listeners: list[Callable[[Change], object]] = []
        self.trouble = self.remark = ""
        self.history = History(self._tables, len(self.image.shape), self._on_change)
        self._autosave = autosave
        self._is_in_folder = False

    def close(self) -> None:
        """An autosave that holds nothing is removed."""
        is_spare = False
        with suppress(InputError):
            is_spare = self._autosave and places.is_autosave(self.path) and self.is_empty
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
        return self.history.undo()

    def redo(self) -> str:
        return self.history.redo()

    # The file and the image

    def save_copy(self, path: PathLike, overwrite: bool = False) -> None:
        path = Path(path).expanduser().absolute()
        if self.path is None or path.resolve() != self.path.resolve():
            check_not_source(path, self.sources())
            self.history.catch_up()
            text, _ = image_document(self.image, path)
            change = "UPDATE documents SET json = ? WHERE key = 'image'", (text,)
            self._database.copy_to(path, overwrite, places.is_autosave(path), change)

    def save_as(self, path: PathLike, overwrite: bool = False) -> None:
        """Go on in a file at `path`. An autosave that it replaces is removed."""
        former, path = self.path, Path(path).expanduser().absolute()
        if former is not None and path.resolve() == former.resolve() and former.exists():
            return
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

    def sources(self) -> list[Path]:
        """The files that the image is read from, which nothing may replace."""
        files = [] if self.image.path is None else [self.image.path]
        files += [file.parent / name for file in files for name in self.image.more_files]
        with suppress(InputError):
            files += self.case.image.files
        return files

    def relink(self, image: ImageInfo) -> None:
        """Refer from now on to this image, which may have moved or changed, but not in shape."""
        self._check_shape(image)
        with self.history.transaction(is_recorded=False):
            then, now = set(self.image.scene.channels), set(image.scene.channels)
            if not (then <= now or now <= then):
                self._tables.store("samples", None)
                for (id, station), origin in self.inferred().items():
                    self.set_inferred(id, station, replace(origin, scene=origin.scene or self.image.scene))
            self._tables.put_document("image", image_document(image, self.path))
        if image is not self.image:
            self.image, self._case = image, None

    def change_level(self, image: ImageInfo) -> None:
        """Go on at another level of the image's pyramid, with every object and prompt. The history ends here.

        An object keeps the voxels that it was last changed in, so a visit to a coarser level loses no detail.
        """
        former, old, new = self.image, self.image.shape, image.shape
        with self.history.transaction(is_recorded=False):
            originals = {}
            kept = (int(key.partition("/")[2]) for key in self._tables.texts("original/"))
            for id in sorted({*self.names(), *kept}):
                masks, label_set = self.masks(id), self.set_of(id)
                original = self._tables.load(f"original/{id}")
                if original is None or masks != original["shown"]:
                    original = {"shape": old, "masks": masks, "set": label_set}
                originals[id] = original
                self._relabel(id, 0)
            self.image = image
            try:
                for id, original in originals.items():
                    for frame, mask in original["masks"].items():
                        there = levels.resampled(mask, original["shape"], new)
                        self._chunks(original["set"]).fill(frame, there - self.occupied(frame, there, original["set"]), id)
                    is_needed = original["masks"] and original["shape"] != new
                    self._tables.store(f"original/{id}", original | {"shown": self.masks(id)} if is_needed else None)
                for task in ("segment", "trace"):
                    self.set_marks(task, [levels.moved(mark, old, new) for mark in self.marks(task) if not mark.reopens])
                self._tables.store("samples", None)
                self._tables.put_document("image", image_document(image, self.path))
                self._case = None
            except BaseException:
                self.image = former
                raise
        self.history.forget()

    def is_of(self, image: Image) -> bool:
        """Whether these are the annotated voxels. Of a large image, that takes its file or the values under objects."""
        with suppress(InputError):
            case = Case(image, self.image)
            then, now = set(self.image.scene.channels), set(case.fingerprints(()))
            samples = self._tables.load("samples") or ()
            is_known = samples or not is_sampled(self.image.shape) or (image.path and image.path == self.image.path)
            is_alike = all(set(under) & set(case.under(mask, frame)) for frame, mask, under in samples)
            return bool(then & now and is_known and is_alike)
        return False

    # Making objects

    def segment(
        self,
        prompts: Iterable[Prompt],
        frame: Frame | int = (),
        *,
        name: str = "",
        label_class: str | int | None = None,
        label_set: str | int = 0,
        monitor: Monitor | None = None,
        **settings: Any,
    ) -> int:
        """Solve the prompts as `gs.segment` does, accept the object and return its id.

        If the prompts mark several objects, the others have the ids that follow.
        """
        from ...segmenter import Segmenter  # Loads numba.

        at, number = self._frame(frame), self.find_set(label_set)
        segmenter = Segmenter(*self.case.pixels(at), **settings)
        given = watch([Occupied(self.labels(at, number)), *prompts])
        found = Candidate.each(self.case.scene(at), given, Settings(**settings), segmenter.solve(given, monitor))
        return self.accept([replace(own, name=name) for own in found.values()], at, label_class, number)[0]

    def trace(
        self,
        points: ArrayLike,
        frame: Frame | int = (),
        *,
        name: str = "",
        label_class: str | int | None = None,
        label_set: str | int = 0,
        monitor: Monitor | None = None,
    ) -> int:
        """Trace a filament through the points as `gs.trace` does, accept it and return its id."""
        from ...tracing.tracer import trace  # Loads numba.

        at = self._frame(frame)
        pixels, spacing, channel_axis = self.case.pixels(at)
        step = Traced.of(self.case.scene(at), points, trace(pixels, points, spacing, channel_axis, monitor=monitor))
        coarseness = np.divide(self.case.image.spatial_shape, self.image.shape)
        return self.accept([Candidate((step,), name=name, trees=(step.tree(at, coarseness),))], at, label_class, label_set)[0]

    def accept(
        self,
        candidates: Iterable[Candidate],
        frame: Frame = (),
        label_class: str | int | None = None,
        label_set: str | int = 0,
    ) -> list[int]:
        """Make objects of the candidates, and return their ids. None takes a voxel of another object of its set.

        New objects get the class and lie in the set. One that would be empty is left out.
        """
        with self.transaction():
            value, number, ids = self.find_class(label_class), self.find_set(label_set), []
            wanted = Mask()
            for candidate in candidates:
                if candidate.id is not None and candidate.id in self:
                    record = self.record(candidate.id).in_frame(frame)
                else:
                    record = Record(candidate.id or self.next_id, frame=frame, label_class=value, label_set=number)
                steps = tuple(self._witnessed(step, frame) for step in candidate.steps)
                wanted = Record(0, steps=steps).solved if candidate.mask is None else candidate.mask
                own = self.mask(record.id, frame)
                if not wanted - (self.occupied(frame, wanted, record.label_set) - own):
                    continue
                record = replace(
                    record,
                    name=record.name or candidate.name,
                    steps=steps if candidate.replaces else record.steps + steps,
                    trees=record.trees if candidate.trees is None else candidate.trees,
                    notes=candidate.notes,
                )
                self._put(record, wanted if candidate.replaces else own | wanted)
                if candidate.replaces:
                    self.set_inferred(record.id, Station(frame), None)  # It is the annotator's from now on.
                ids.append(record.id)
            if not ids:
                owner = self.covering(frame, wanted, number)
                taken = "all of it lies in other objects" if owner is None else f"it lies in {self.title(owner)}"
                raise InputError(f"There is nothing to accept: {taken if wanted else 'no object was found there'}.")
            self.history.name_step(f"accept {_objects(ids)}")
        return ids

    def add(
        self,
        steps: Iterable[Step],
        mask: Mask | None = None,
        frame: Frame = (),
        name: str = "",
        trees: Iterable[Tree] = (),
        notes: dict[str, Any] | None = None,
    ) -> int:
        """`accept` one object under a fresh id, which is returned."""
        return self.accept([Candidate(tuple(steps), mask, name=name, trees=tuple(trees), notes=notes or {})], frame)[0]

    def put(self, record: Record, mask: Mask | None = None) -> None:
        """Add an object, or replace the one with its id in its frame.

        It gets the voxels of `mask`, or else of its steps, that belong to no other object.
        """
        with self.transaction(f"change object {record.id}"):
            self._put(record, record.solved if mask is None else mask)

    def paint(
        self,
        frame: Frame,
        region: Region,
        labels: ArrayLike,
        label_set: int = 0,
        where: Array | None = None,
        label_class: int = 0,
        renumbered: dict[int, int] | None = None,
    ) -> None:
        """Set the labels of a region, or of its voxels `where`, whatever was there: for edits by hand.

        New objects get `label_class`. An id that another set uses becomes a fresh one, which is noted in `renumbered`.
        """
        values, renumbered = np.asarray(labels), {} if renumbered is None else renumbered
        with self.transaction("paint"):
            self.find_set(label_set)
            ids = sorted(ids_in(values if where is None else values[where])) if values.dtype.kind in "biu" else []
            fresh = max([self.next_id, *(id + 1 for id in (*ids, *renumbered, *renumbered.values()))])
            for id in ids:
                if id not in renumbered and self.set_of(id) not in (None, label_set):
                    renumbered[id], fresh = fresh, fresh + 1
            if any(renumbered.get(id, id) != id for id in ids):
                painted, values = values, values.astype(np.int64)
                for id in renumbered.keys() & ids:
                    values[painted == id] = renumbered[id]
            new = [own for id in ids if (own := renumbered.get(id, id)) not in self] if label_class else []
            self._chunks(label_set).write(frame, region, values, where)
            self.classify([id for id in new if not self.class_of(id)], label_class)

    def paint_voxels(self, frame: Frame, voxels: ArrayLike, labels: ArrayLike, label_set: int = 0) -> None:
        """As `paint`, for (n, ndim) voxels and one label, or one for each."""
        points = np.asarray(voxels)
        ids = np.broadcast_to(labels, len(points))
        with self.transaction("paint"):
            for id in np.unique(ids).tolist():
                if self.set_of(id) not in (None, self.find_set(label_set)):
                    raise InputError(f"Object {id} lies in another label set. Paint it there, or use another id.")
                self._chunks(label_set).fill(frame, Mask.of_voxels(points[ids == id]), id)

    # Changing objects

    def title(self, id: int) -> str:
        """Such as “object 3 (liver)”."""
        name, _, value = self._tables.row(id) or ("", "", 0)
        known = name or next((own.name for own in self.classes if own.value == value), "")
        return f"object {id} ({known})" if known else f"object {id}"

    def rename(self, id: int, name: str) -> None:
        with self.transaction(f"rename object {id}"):
            _, frame, value = self._row(id)
            self._tables.put_row(id, (name, frame, value))

    def classify(self, ids: int | Iterable[int], label_class: str | int | None) -> None:
        """Give the objects the class of this name or value, or none."""
        chosen = _listed(ids)
        with self.transaction(f"classify {_objects(chosen)}"):
            value = self.find_class(label_class)
            for id in chosen:
                name, frame, _ = self._row(id)
                self._tables.put_row(id, (name, frame, value))

    def delete(self, ids: int | Iterable[int]) -> None:
        """From every frame. The ids are not used again."""
        chosen = _listed(ids)
        with self.transaction(f"delete {_objects(chosen)}"):
            for id in filter(self.__contains__, chosen):
                self._check_not_reopened(id)
                self._relabel(id, 0)
                self._forget(id)

    def merge(self, ids: Sequence[int]) -> None:
        """The first object takes the voxels, steps and trees of the others, in every frame."""
        with self.transaction(f"merge {_objects(ids)}"):
            records = [self.record(id) for id in dict.fromkeys(ids)]
            if len(records) < 2:
                raise InputError("It takes two or more objects to merge.")
            merged, *others = records
            if any(other.label_set != merged.label_set for other in others):
                raise InputError("Those objects lie in different label sets. Only objects of one set can be merged.")
            self._check_not_reopened(*ids)
            first_frame = merged.frame
            for other in others:
                for own in other.by_frame:
                    merged = merged.in_frame(own.frame)
                    merged = replace(merged, steps=merged.steps + own.steps)
                merged = replace(merged, name=merged.name or other.name, trees=merged.trees + other.trees)
                merged = replace(merged, label_class=merged.label_class or other.label_class)
                known = {station for _, station in self.inferred(merged.id)}
                for (_, station), origin in self.inferred(other.id).items():
                    if station not in known:
                        self.set_inferred(merged.id, station, origin)
                self._relabel(other.id, merged.id)
                self._forget(other.id)
            self._describe(merged.in_frame(first_frame))

    def split(self, id: int, part: Mask, new_id: int | None = None, frame: Frame | None = None) -> int:
        """Give an object's voxels in `part` a fresh id, and return it. Both keep the steps that found them."""
        with self.transaction(f"split object {id}"):
            self._check_not_reopened(id)
            record = self.record(id)
            record = record.in_frame(self.nearest_frame(id, record.frame if frame is None else frame))
            whole = self.mask(id, record.frame)
            if not (whole & part and whole - part):
                raise InputError(f"That does not split object {id}: one of the two parts would be empty.")
            if (new_id := new_id or self.next_id) in self:
                raise InputError(f"There is an object {new_id} already.")
            self._chunks(record.label_set).fill(record.frame, whole & part, new_id)
            self._describe(replace(record, id=new_id, trees=(), elsewhere={}))
        return new_id

    def separate(self, id: int, frame: Frame | None = None) -> list[int]:
        """Split an object into its pieces or, if it is one, at its necks. The largest part keeps the id.

        Returns the ids of all parts. Like the next commands, it works in the object's nearest frame to `frame`.
        """
        from .editing import parts_of  # Slow to import.

        at, region, mask = self._crop(id, frame)
        if (parts := parts_of(mask, self.image.scene.spacing)).max() < 2:
            raise InputError(f"Object {id} is one piece with no neck. Cut it along a line instead.")
        return self._divide(f"split object {id}", id, at, region, parts)

    def cut(self, id: int, line: ArrayLike, frame: Frame | None = None) -> list[int]:
        """Split an object along a line of (n, ndim) vertices. In a volume it cuts through all parallel slices."""
        from .editing import sides_of

        at, region, mask = self._crop(id, frame)
        vertices = np.array(line, float, ndmin=2)
        if vertices.shape[1:] != (mask.ndim,) or not (np.abs(vertices) <= 16 * max(self.image.shape)).all():
            raise InputError(f"A line must be a list of points near the image, with {mask.ndim} coordinates each.")
        parts = sides_of(mask, vertices - corners(region)[0])
        if len(ids_in(parts)) < 2:
            raise InputError(f"That line does not part object {id}. Draw it right across.")
        return self._divide(f"cut object {id}", id, at, region, parts)

    def grow(self, ids: int | Iterable[int], voxels: float = 1, frame: Frame | None = None) -> None:
        """By this many voxels of the finest axis, into free voxels only. A negative number shrinks."""
        from .editing import grown

        spacing, chosen = self.image.scene.spacing, _listed(ids)
        distance = voxels * min(spacing)
        with self.transaction(f"{'shrink' if voxels < 0 else 'grow'} {_objects(chosen)}"):
            for id in chosen:
                at, region, mask = self._crop(id, frame, np.ceil(abs(distance) / np.array(spacing)))
                self._reshape(id, at, Mask.of_crop(region, grown(mask, distance, spacing)))

    def fill_holes(self, ids: int | Iterable[int], frame: Frame | None = None) -> None:
        """Other objects keep their voxels."""
        from .editing import filled

        chosen = _listed(ids)
        with self.transaction(f"fill the holes of {_objects(chosen)}"):
            for id in chosen:
                at, region, mask = self._crop(id, frame)
                self._reshape(id, at, Mask.of_crop(region, filled(mask)))

    def set_inferred(self, id: int, station: Station, origin: Inferred | None) -> None:
        frame, axis, index = station
        with self.transaction():
            self._tables.store(f"inferred/{id}/{frame_key(frame)}/{json.dumps(axis)}/{index}", origin)

    # Trees

    def loose_trees(self) -> tuple[Tree, ...]:
        """Those that were loaded from a file, and have no mask."""
        return self._tables.load("trees") or ()

    def set_loose_trees(self, trees: Sequence[Tree], name: str = "load trees") -> None:
        with self.transaction(name):
            self._tables.store("trees", tuple(trees) or None)

    def trees(self) -> list[tuple[int | None, Tree]]:
        """Every tree in voxels of the full image, with the id of its object if it has one."""
        own = [(id, tree) for id in self.ids_with_trees() if id in self for tree in self.record(id).trees]
        return [*own, *((None, tree) for tree in self.loose_trees())]

    # Classes and label sets

    def add_class(
        self, name: str, value: int | None = None, colour: str | None = None, key: str | None = None
    ) -> LabelClass:
        """What is left out is chosen. If the class is there already, as from the folder's list, it is returned."""
        self.join_folder()
        for known in self.classes:
            if known.name.casefold() == name.strip().casefold() and value in (None, known.value):
                return known
        new = class_list.new_class(self.classes, name, value, colour, key)
        self._set_classes(f"add the class {new.name}", (*self.classes, new), {})
        return new

    def change_class(self, label_class: str | int, **changes: Any) -> None:
        """Change its `name`, `value`, `colour` or `key`. Its objects stay in it."""
        value = self.find_class(label_class)
        self.join_folder()
        classes = [replace(own, **changes) if own.value == value else own for own in self.classes]
        self._set_classes("change a class", classes, {value: changes.get("value", value)})

    def remove_class(self, label_class: str | int) -> None:
        """Its objects stay, with no class."""
        value = self.find_class(label_class)
        self._set_classes("remove a class", [own for own in self.classes if own.value != value], {value: 0})

    def load_classes(self, path: PathLike) -> None:
        """Take the list of a Slicer colour table, an ITK-SNAP label file, or our own JSON. Classes in use stay."""
        used = set(self.class_values().values())
        self._set_classes("load classes", *class_list.reconciled(self.classes, used, read_classes(Path(path))))

    def join_folder(self) -> None:
        """Take up the class list of the image's folder, and from now on keep that up to date."""
        self._is_in_folder = self.image.path is not None
        if self.image.path is not None and (path := class_list.folder_list(self.image.path)).exists():
            self.adopt_classes(read_classes(path))

    def adopt_classes(self, listed: Sequence[LabelClass]) -> None:
        """As `load_classes`, but it is no step of the history."""
        if tuple(listed) != self.classes:
            classes, values = class_list.reconciled(self.classes, set(self.class_values().values()), listed)
            if classes != self.classes:
                with self.history.transaction(is_recorded=False):
                    self._set_classes("", classes, values)
                if any(old != new for old, new in values.items()):
                    self.history.forget()  # Its steps hold the former values.

    def add_label_set(self, name: str | None = None) -> int:
        """Add a set above the others, and return its number."""
        with self.transaction("add a label set"):
            sets = self.label_sets
            self._name_sets((*sets, name or f"objects {len(sets) + 1}"))
        return len(sets)

    def rename_label_set(self, label_set: str | int, name: str) -> None:
        with self.transaction("rename a label set"):
            number = self.find_set(label_set)
            self._name_sets(tuple(name if at == number else own for at, own in enumerate(self.label_sets)))

    # Work under way

    def set_marks(self, task: str, marks: Sequence[Mark], name: str = "change the prompts") -> None:
        with self.transaction(name):
            before = self.marks(task)
            for index in range(max(len(before), len(marks))):
                key = f"marks/{task}/{index:06d}"
                if index >= len(marks):
                    self._tables.store(key, None)
                elif index >= len(before) or marks[index] is not before[index]:
                    self._tables.put_document(key, document := encode(marks[index]))
                    self._marks[key] = document[0], marks[index]

    def set_note(self, key: str, value: object) -> None:
        """Keep anything that `Record.notes` can hold, outside the history. None removes it."""
        with self.transaction():
            self._tables.store(f"note/{key}", value)

    # Exports

    def table(self) -> list["Row"]:
        """A row for each object and frame."""
        return [row for id in self.names() for row in export.rows_of(self, id)]

    def export_table(self, path: PathLike, overwrite: bool = False) -> None:
        from ..table import write_table

        write_table(self._destination(path), self.table(), overwrite)

    def export_labels(
        self, path: PathLike, by: str = "id", label_set: str | int | None = None, overwrite: bool = False
    ) -> list[Path]:
        """Write labels that overlay the image, and return the files.

        Args:
            by: "id", or "class" for the value of each object's class.
            label_set: None for all. By class they make one file, in which a higher set covers a lower. By id, each
                further set goes to a file of its own, whose name ends with the set's.
        """
        from ..labels import check_destination, write_labels

        if by not in ("id", "class"):
            raise InputError(f'Labels are exported by "id" or by "class", not by {by!r}.')
        path = self._destination(path)
        sets = range(len(self.label_sets)) if label_set is None else [self.find_set(label_set)]
        files: Mapping[Path, Sequence[int]] = {path: sets} if by == "class" else export.files_for(self, path, sets)
        image, may_replace = self.case.image, overwrite and path.exists()
        for file in files:
            check_destination(self._destination(file), image, overwrite if file == path else may_replace)
        for file, own in files.items():
            write_labels(file, export.labels_of(self, own, by == "class"), image, overwrite)
        return list(files)

    def export_swc(self, path: PathLike, overwrite: bool = False) -> None:
        from ..swc import write_swc

        write_swc(self._destination(path), export.swc_of(self), overwrite)

    # The steps of the commands

    def _destination(self, path: PathLike) -> Path:
        self.history.catch_up()
        check_not_source(file := Path(path).expanduser(), [*self.sources(), *filter(None, [self.path])])
        return file

    def _frame(self, frame: Frame | int) -> Frame:
        at = frame if isinstance(frame, tuple) else (frame,)
        if math.prod(self.image.frames) == 1 and not any(at):
            return (0,) * len(self.image.frames)
        if len(at) != len(self.image.frames):
            raise InputError(f"The image has {math.prod(self.image.frames)} time point(s). Say which frame is meant.")
        return at

    def _witnessed(self, step: Step, frame: Frame) -> Step:
        if self._case is None:
            return step
        return replace(step, scene=self._case.witnessed(step.scene, frame, step.mask))

    def _row(self, id: int) -> tuple[str, str, int]:
        if id not in self:
            raise InputError(f"{self.name} has no object {id}.")
        return self._tables.row(id) or ("", frame_key(self.frames_of(id)[0]), 0)

    def _put(self, record: Record, mask: Mask) -> None:
        if record.id < 1:
            raise InputError(f"An object's id must be at least 1, not {record.id}.")
        own = self.set_of(record.id)
        number = self.find_set(record.label_set) if own is None else own
        chunks, before = self._chunks(number), self.mask(record.id, record.frame)
        chunks.fill(record.frame, before - mask, 0)
        chunks.fill(record.frame, mask - self.occupied(record.frame, mask, number), record.id)
        if record.id not in self:
            raise InputError("The object is empty, or all of it lies in other objects.")
        self._describe(record)

    def _describe(self, record: Record) -> None:
        self._tables.put_row(record.id, (record.name, frame_key(record.frame), record.label_class))
        document = {name: getattr(record, name) for name in ("steps", "trees", "notes", "elsewhere")}
        self._tables.store(f"object/{record.id}", document)

    def _relabel(self, id: int, new_id: int) -> None:
        chunks = self._chunks(self.set_of(id) or 0)
        for frame, mask in self.masks(id).items():
            chunks.fill(frame, mask, new_id)

    def _forget(self, id: int) -> None:
        self._tables.put_row(id, ("", "[]", 0))  # The row stays, so that the id is not used again.
        self._tables.clear([f"object/{id}", f"original/{id}", *self._tables.texts(f"inferred/{id}/")])

    def _check_not_reopened(self, *ids: int) -> None:
        for mark in self.marks("segment")[:1]:
            if mark.reopens is not None and mark.reopens.id in ids:
                raise InputError(f"Object {mark.reopens.id} is reopened. Accept it or clear its prompts first.")

    def _crop(self, id: int, frame: Frame | None, margin: ArrayLike = 0) -> tuple[Frame, Region, Array]:
        self._check_not_reopened(id)
        mask = self.mask(id, at := self.nearest_frame(id, frame))
        region = region_around(*corners(mask.region), margin, self.image.shape)
        if math.prod(extent(region)) > LARGEST_EDIT:
            raise InputError(f"Object {id} spans more than {LARGEST_EDIT:,} voxels, too many to reshape at once.")
        return at, region, mask.crop(region)

    def _divide(self, name: str, id: int, frame: Frame, region: Region, parts: Array) -> list[int]:
        smaller = sorted(masks_in(region, parts).values(), key=lambda mask: -mask.count)[1:]
        with self.transaction(name):
            return [id, *(self.split(id, part, frame=frame) for part in smaller)]

    def _reshape(self, id: int, frame: Frame, mask: Mask) -> None:
        if not mask:
            raise InputError(f"Nothing would be left of object {id}. Delete it instead.")
        self._put(self.record(id).in_frame(frame), mask)

    def _set_classes(self, name: str, classes: Sequence[LabelClass], values: Mapping[int, int]) -> None:
        """`values` has the new value for the objects of each old one."""
        class_list.check_distinct(classes)
        with self.transaction(name):
            self._tables.store("classes", tuple(classes) or None)
            if any(old != new for old, new in values.items()):
                for id, own_name, frame, value in self._database.read("SELECT * FROM objects WHERE class != 0"):
                    self._tables.put_row(id, (own_name, frame, values.get(value, value)))

    def _name_sets(self, names: tuple[str, ...]) -> None:
        names = tuple(name.strip() for name in names)
        if not all(names) or len({name.casefold() for name in names}) < len(names):
            raise InputError("Give each label set a name of its own.")
        self._tables.store("sets", names)

    def _on_change(self, change: Change) -> None:
        if self._is_in_folder and "classes" in change.documents and self.image.path is not None:
            with suppress(InputError):  # In a folder that is write-protected, each project keeps its own list.
                write_classes(class_list.folder_list(self.image.path), self.classes, overwrite=True)
        self.secure()
        for listener in list(self.listeners):
            listener(change)
        if change.blocks and self._case is not None and is_sampled(self.image.shape):
            self._take_sample(change)

    def _take_sample(self, change: Change) -> None:
        """Remember the values under some labels, since two large images may agree wherever a fingerprint looks."""
        samples = self._tables.load("samples") or ()
        place, (_, blob) = next(iter(change.blocks.items()))
        if len(samples) < SAMPLED_BLOCKS and blob is not None:
            with suppress(InputError):
                mask = Mask({place.origin: place.block(blob) != 0})
                if np.ptp(np.asarray(self.case.pixels(place.frame).pixels[mask.region]).astype(float)):
                    with self.history.transaction(is_recorded=False):
                        self._tables.store("samples", (*samples, (place.frame, mask, self.case.under(mask, place.frame))))


_GOES_ON = " Your work goes on in an autosave, which will be offered with the image."


def project_of(image: Path) -> Path | None:
    """The project that opens together with this file: the viewer's, or else one that a batch made."""
    if places.beside(image).exists():
        return places.beside(image)
    for path in places.batch_projects(image):
        with suppress(InputError), Project(path) as project:
            if project.image.path is not None and project.image.path.resolve() == image.resolve():
                return path
    return None


def _listed(ids: int | Iterable[int]) -> list[int]:
    return [int(id) for id in dict.fromkeys(ids)] if isinstance(ids, Iterable) else [int(ids)]


def _objects(ids: Sequence[int]) -> str:
    return f"object {ids[0]}" if len(ids) == 1 else f"{len(ids):,} objects"
