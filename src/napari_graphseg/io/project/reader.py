"""What a project holds, and reading it. `Project` adds the commands."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...grid import Array, Region
from ...tracing.tree import Tree
from ..classes import LabelClass
from ..image import Image
from .case import Case, read_case
from .codec import encode
from .interactive.marks import Mark
from .records.image import Frame, ImageInfo, Scene, are_alike
from .records.inferred import Account, FrameIndex, Inferred, account_for
from .records.masks import Mask, Origin, ids_in
from .records.models import NOTHING_LEARNED, Learned, StoredModel
from .records.objects import Record
from .records.packing import unpack_shared
from .records.proposals import Proposals
from .storage.change import ObjectRow, Place, frame_key, frame_of
from .storage.chunks import Chunks, LabelsView
from .storage.database import Database
from .storage.keys import PROPOSALS, REJECTED_PROPOSALS, inferred_key, key_in_frame, mother_key, subject_of
from .storage.tables import Tables

FIRST_SET = "objects"
_HAS_TREE = '{"Tree":'  # In the JSON of a record.


class ProjectReader:
    """Regions, voxels and masks are in the spatial axes of one frame. An id is used in one label set only."""

    def __init__(self, database: Database, image: ImageInfo | None = None) -> None:
        self._database, self._tables = database, Tables(database)
        self.image: ImageInfo = image or self._stored_image()
        self._case: Case | None = None
        self._learned: dict[str, Learned] = {}  # By class, what was chosen since opening. It may not be saved yet.
        self._models: dict[str, StoredModel] = {}  # By digest, those that solves were given.

    @property
    def path(self) -> Path | None:
        """None while the project is in memory only."""
        return self._database.path

    @property
    def name(self) -> str:
        return self._database.name

    # The image

    @property
    def case(self) -> Case:
        """The image's voxels. They are read from its file unless they were given with `attach`."""
        if self._case is None:
            self._case = Case(read_case(self.image, self.name), self.image)
        return self._case

    def attach(self, image: Image) -> None:
        """Use these voxels, which have all the channels, for solving, measuring and exporting."""
        self._case = Case(image, self.image)

    def check_image(self, image: ImageInfo) -> None:
        """Raise `InputError` unless this is the image that was annotated, with perhaps fewer or more channels."""
        self._check_shape(image)
        if not are_alike(self.image.scene.channels, image.scene.channels):
            raise InputError(
                f"The values of {_name(image)} are not those that {self.name} was made on: the image has "
                "changed, or is another. The project is unchanged. Open it with the original image."
            )

    # Labels

    @property
    def label_sets(self) -> tuple[str, ...]:
        """Their names, the lowest first. Objects of different sets may overlap."""
        return self._tables.load_frozen("sets") or (FIRST_SET,)

    def labels(self, frame: Frame | int = (), label_set: str | int = 0) -> LabelsView:
        """A lazy array of one frame or, without one, of the shape (*frames, *shape). `np.asarray` reads all of it."""
        number = self.find_set(label_set) if isinstance(label_set, str) else label_set
        return LabelsView(self._chunks(number), frame if isinstance(frame, tuple) else self._frame(frame))

    def chunks(self, label_set: str | int = 0) -> Iterator[tuple[Frame, Region, Array]]:
        """The blocks of labels that are not empty, each with its frame and region."""
        return iter(self._chunks(self.find_set(label_set) if isinstance(label_set, str) else label_set))

    def places(self, label_set: int, frame: Frame | None = None) -> list[Place]:
        """Where those blocks lie, in one frame or in all."""
        return self._chunks(label_set).places(frame)

    def occupied(self, frame: Frame, mask: Mask, label_set: int = 0) -> Mask:
        """The voxels of `mask` that belong to any object of the set."""
        return mask & Mask({origin: block != 0 for origin, block in self._chunks(label_set).blocks(frame, mask.blocks)})

    def covering(self, frame: Frame, mask: Mask, label_set: int = 0) -> int | None:
        """The object of the set that holds more than half of `mask`."""
        counts = Counter[int]()
        for origin, block in self._chunks(label_set).blocks(frame, mask.blocks):
            owners = block * mask.blocks[origin]
            counts.update({id: int(np.count_nonzero(owners == id)) for id in ids_in(owners)})
        return next((id for id, count in counts.most_common(1) if 2 * count > mask.count), None)

    def container(self, id: int, frame: Frame) -> int | None:
        """The object that holds most of this one, in the nearest set below that has any."""
        if not (own := self.set_of(id)):
            return None
        mask = self.mask(id, frame)
        return next(filter(None, (self.covering(frame, mask, below) for below in reversed(range(own)))), None)

    # Objects

    @property
    def next_id(self) -> int:
        """Never that of a deleted object."""
        return 1 + max(self._chunks(0).highest_id, self._database.value("SELECT max(id) FROM objects") or 0)

    @property
    def is_empty(self) -> bool:
        """Whether it has no objects, prompts, proposals or trees."""
        kinds = "marks/", "proposals/", "trees", "original/"
        return not (self._chunks(0).highest_id or any(map(self._tables.first, kinds)))

    def __contains__(self, id: int) -> bool:
        return self.set_of(id) is not None

    def ids(self) -> set[int]:
        """Every id that has voxels."""
        return self._tables.ids()

    def is_taken(self, id: int) -> bool:
        """Whether an object has this id, even one too small to have a voxel on this level of the pyramid."""
        return id in self or self._tables.text(f"original/{id}") is not None

    def names(self) -> dict[int, str]:
        """Every id that has voxels, in order, with its name. Objects that were only painted are among them."""
        return {id: name or "" for id, name in self._listed("name")}

    def class_values(self) -> dict[int, int]:
        """Every id that has voxels, with the value of its class or 0."""
        return {id: value or 0 for id, value in self._listed("class")}

    def class_of(self, id: int) -> int:
        """The value of the object's class, or 0."""
        return (self._tables.row(id) or ObjectRow()).label_class

    def title(self, id: int) -> str:
        """Such as “object 3 (liver)”."""
        name, _, value = self._tables.row(id) or ObjectRow()
        known = name or next((own.name for own in self.classes if own.value == value), "")
        return f"object {id} ({known})" if known else f"object {id}"

    def latest_of_class(self, value: int) -> int | None:
        """The highest id of the class with this value."""
        query = "SELECT id FROM objects WHERE class = ? AND id IN (SELECT id FROM holdings) ORDER BY id DESC LIMIT 1"
        return next((id for (id,) in self._database.read(query, value)), None)

    def latest_alike(self, value: int, label_set: int, most: int) -> list[int]:
        """The latest objects of a set that have the class of this value, or none for 0."""
        query = """SELECT id FROM objects WHERE class = ? AND (SELECT label_set FROM holdings JOIN chunks
            ON chunk = number WHERE holdings.id = objects.id LIMIT 1) = ? ORDER BY id DESC LIMIT ?"""
        return [id for (id,) in self._database.read(query, value, label_set, most)]

    def set_of(self, id: int) -> int | None:
        """The number of the object's label set; None if it has no voxels."""
        query = "SELECT label_set FROM holdings JOIN chunks ON chunk = number WHERE id = ? LIMIT 1"
        return next((own for (own,) in self._database.read(query, id)), None)

    def record(self, id: int) -> Record:
        """The object's name, class, prompts, certificates and trees. Raises `InputError` if there is no such object.

        A record outlives the erasing of its voxels by hand, in case they are painted again.
        """
        row, document, label_set = self._tables.row(id), self._tables.load(f"object/{id}"), self.set_of(id)
        if document is None and label_set is None:
            raise InputError(f"{self.name} has no object {id}.")
        name, frame, value = row or ObjectRow()
        own = self.frames_of(id)[0] if document is None else frame_of(frame)
        return Record(int(id), name, own, **(document or {}), label_class=value, label_set=label_set or 0)

    def ids_with_trees(self) -> list[int]:
        """In order, with those whose voxels were erased by hand."""
        return sorted(int(key.partition("/")[2]) for key in self._tables.texts("object/", _HAS_TREE))

    def masks(self, id: int, only: Frame | None = None) -> dict[Frame, Mask]:
        """An object's voxels as they are now, in each frame that has any or `only` in one."""
        query = """SELECT label_set, frame, z, y, x, data FROM holdings CROSS JOIN chunks ON chunk = number
            WHERE id = ? AND ? IN ('', frame)"""
        found: dict[Frame, dict[Origin, Array]] = {}
        for *columns, data in self._database.read(query, id, "" if only is None else frame_key(only)):
            place = Place.of(columns, len(self.image.shape))
            found.setdefault(place.frame, {})[place.origin] = unpack_shared(data) == int(id)
        return {frame: Mask(blocks) for frame, blocks in found.items()}

    def mask(self, id: int, frame: Frame | int = ()) -> Mask:
        """The object's voxels in that frame, which may be none."""
        at = frame if frame and isinstance(frame, tuple) else self._frame(frame)
        return self.masks(id, at).get(at, Mask())

    def frames_of(self, id: int) -> list[Frame]:
        """The frames in which the object has voxels, in order."""
        query = "SELECT DISTINCT frame FROM holdings JOIN chunks ON chunk = number WHERE id = ?"
        return sorted(frame_of(frame) for (frame,) in self._database.read(query, id))

    def nearest_frame(self, id: int, frame: Frame | None = None) -> Frame:
        """Of those that hold the object: the nearest to `frame`, or else the first."""
        if not (frames := self.frames_of(id)):
            raise InputError(f"{self.name} has no object {id}.")
        return frames[0] if frame is None else min(frames, key=lambda own: np.abs(np.subtract(own, frame)).sum())

    def mother_of(self, id: int) -> int | None:
        """The cell that this one divided from, as long as that ends before this one begins."""
        if (descent := self._tables.load(mother_key(id))) is None:
            return None
        hers, own = self.frames_of(descent[0]), self.frames_of(id)
        return int(descent[0]) if hers and own and hers[-1] < own[0] else None

    def inferred(
        self, id: int | None = None, frame: Frame | None = None, method: str = ""
    ) -> dict[tuple[int, FrameIndex], Inferred]:
        """How voxels came about without prompts, by id and frame: for all objects, for one, or for one in one frame."""
        prefix = "inferred/" + ("" if id is None else f"{id}/") + ("" if frame is None else f"{frame_key(frame)}/")
        texts = self._tables.texts(prefix, method and method_text(method))
        return {subject_of(key): self._tables.decode(text) for key, text in texts.items()}

    def inferred_at(self, id: int, at: FrameIndex) -> Inferred | None:
        origin: Inferred | None = self._tables.load(inferred_key(id, at))
        return origin

    def account(self, record: Record, frame: Frame) -> Account:
        """The object's voxels in a frame, with the methods, the gap and the expected Dice that hold for them now.

        It has no gap for a mask that was proven on other values. Without the image, only frame 0 is checked.
        """

        def is_current(scene: Scene, mask: Callable[[], Mask]) -> bool:
            with suppress(InputError):
                return self.case.shows(scene, frame, mask)
            return any(frame) or are_alike(scene.channels, self.image.scene.channels)

        inferred = {at: origin for (_, at), origin in self.inferred(record.id, frame).items()}
        own = account_for(self.mask(record.id, frame), record.in_frame(frame), inferred, self.image.shape, is_current)
        if own.expected_dice is None and (judged := self._tables.load(key_in_frame("estimate", record.id, frame))):
            digest, dice, scene = judged
            if digest == own.mask.digest() and is_current(scene, lambda: own.mask):
                return own._replace(expected_dice=dice)
        return own

    def expected_dice(self, record: Record, frame: Frame) -> float | None:
        """As in `account`, but the voxels are read only if there is an estimate that they could have outdated."""
        keys = (key_in_frame(kind, record.id, frame) for kind in ("inferred", "estimate"))
        may_have_one = record.in_frame(frame).steps or any(map(self._tables.first, keys))
        return self.account(record, frame).expected_dice if may_have_one else None

    def is_edited(self, record: Record) -> bool:
        """Whether its voxels differ from those that were solved, so that its certificates are not about them."""
        frames = {*self.frames_of(record.id), *(own.frame for own in record.by_frame)}
        return any(self.account(record, frame).is_edited for frame in frames)

    def is_reviewed(self, id: int, frame: Frame = ()) -> bool:
        """Whether a person has looked at the object's voxels in this frame, as they are now."""
        digest = self._tables.load(key_in_frame("reviewed", id, frame))
        return digest is not None and digest == self.mask(id, frame).digest()

    def reviewed_frames(self, id: int) -> list[Frame]:
        """Those in which the object was ever marked as reviewed."""
        return [frame_of(key.split("/")[2]) for key in self._tables.keys(f"reviewed/{int(id)}/")]

    def ids_with_history(self, value: int, method: str) -> list[int]:
        """Of a class, in order: those that have a record or a review, or were inferred by this method."""
        query = """SELECT id FROM objects WHERE class = ? AND id IN (SELECT id FROM holdings) AND id IN (
            SELECT CAST(substr(key, instr(key, '/') + 1) AS INT) FROM documents
            WHERE key GLOB 'object/*' OR key GLOB 'reviewed/*' OR (key GLOB 'inferred/*' AND instr(json, ?))
        ) ORDER BY id"""
        return [id for (id,) in self._database.read(query, value, method_text(method))]

    # Proposals and models

    @property
    def proposals(self) -> Proposals | None:
        """Those that wait to be accepted, with any that no longer stand."""
        proposals: Proposals | None = self._tables.load_frozen(PROPOSALS)
        return proposals

    def standing(self) -> Array:
        """For each number of a proposal, whether it is neither rejected nor shares a voxel with an object."""
        if (proposals := self.proposals) is None:
            return np.zeros(1, bool)
        stands = np.ones(proposals.count + 1, bool)
        stands[[0, *(self._tables.load(REJECTED_PROPOSALS) or ())]] = False
        for place in self.places(proposals.label_set, proposals.frame):
            stands[proposals.numbers_under(place.origin, self._tables.blob(place))] = False
        return stands

    def rejections(self, value: int) -> tuple[tuple[Frame, Mask, int], ...]:
        """For each time that a class's proposals were accepted: the frame, the rejected ones' voxels, and how many."""
        return self._tables.load(self._rejections_key(value)) or ()

    def learned(self, value: int = 0) -> Learned:
        """Of the class with this value."""
        key = self._class_key(value)
        return self._learned.get(key) or self._tables.load_frozen(f"note/learned/{key}") or NOTHING_LEARNED

    def model_for(self, task: str, value: int) -> StoredModel | None:
        """That of a class, if it is in use for "masks" or "traces"."""
        if (model := self.learned(value).model) is None or task not in model.tasks:
            return None
        return self._models.setdefault(model.digest, model)

    def stored_model(self, digest: str) -> StoredModel | None:
        """The one that a step names."""
        if not digest:
            return None
        known = [self._models.get(digest), self._tables.load_frozen(f"model/{digest}")]
        known += [self.learned(value).model for value in (0, *(own.value for own in self.classes))]
        if (model := next((own for own in known if own and own.digest == digest), None)) is None:
            raise InputError(f"{self.name} lacks the model that an object was solved with. Give it with use_model.")
        return model

    @property
    def holds_models(self) -> bool:
        """Whether any object was solved with one."""
        return self._tables.first("model/") is not None

    # Classes, sets, trees and prompts

    @property
    def classes(self) -> tuple[LabelClass, ...]:
        """Each with its name, value, colour and key."""
        return self._tables.load_frozen("classes") or ()

    def find_class(self, name: str | int | None) -> int:
        """The value of the class with this name or value. None and 0 are no class."""
        if not name:
            return 0
        for known in self.classes:
            if known.value == name or known.name.casefold() == str(name).strip().casefold():
                return known.value
        listed = ", ".join(known.name for known in self.classes) or "none yet"
        raise InputError(f"There is no class {name!r}. The classes are: {listed}.")

    def find_set(self, name: str | int) -> int:
        """The number of the label set with this name or number."""
        for number, known in enumerate(self.label_sets):
            if name in (number, known):
                return number
        raise InputError(f"There is no label set {name!r}. The sets are: {', '.join(self.label_sets)}.")

    def loose_trees(self) -> tuple[Tree, ...]:
        """Those that were loaded from a file, and have no mask."""
        return self._tables.load("trees") or ()

    def trees(self) -> list[tuple[int | None, Tree]]:
        """Every tree in voxels of the full image, with the id of its object if it has one."""
        own = [(id, tree) for id in self.ids_with_trees() if id in self for tree in self.record(id).trees]
        return [*own, *((None, tree) for tree in self.loose_trees())]

    def trees_of(self, id: int) -> tuple[Tree, ...]:
        """As in its record, which is not read if it has none."""
        return self.record(id).trees if _HAS_TREE in (self._tables.text(f"object/{id}") or "") else ()

    def marks(self, task: str) -> tuple[Mark, ...]:
        """The prompts under way for "segment" or "trace", in order."""
        texts = self._tables.texts(f"marks/{task}/")
        return tuple(self._tables.decode_frozen(key, text) for key, text in texts.items())

    def note(self, key: str) -> Any:
        """What `set_note` stored, or None."""
        return self._tables.load(f"note/{key}")

    def _frame(self, frame: Frame | int) -> Frame:
        """A frame as a caller may give it: also as a number, or as () if there is only one."""
        at, lengths = tuple(frame) if isinstance(frame, tuple | list) else (frame,), self.image.frames
        if math.prod(lengths) == 1 and not any(at):
            return (0,) * len(lengths)
        if not at:
            raise InputError(f"The image has {math.prod(lengths)} time points. Say which frame is meant.")
        if len(at) != len(lengths) or not all(index in range(n) for index, n in zip(at, lengths, strict=True)):
            sizes = " by ".join(map(str, lengths or [1]))
            raise InputError(f"There is no frame {', '.join(map(str, at))}. The image has {sizes} time point(s).")
        return tuple(map(int, at))

    def _class_key(self, value: int) -> str:
        """It outlasts a change of the class's name or value."""
        return next((own.uid.encode().hex() for own in self.classes if own.value == value and own.uid), str(value))

    def _rejections_key(self, value: int) -> str:
        return f"rejected/{self._class_key(value)}"

    def _chunks(self, label_set: int) -> Chunks:
        return Chunks(self._tables, label_set, self.image.frames, self.image.shape)

    def _listed(self, column: str) -> list[Any]:
        query = f"SELECT id, {column} FROM (SELECT DISTINCT id FROM holdings) LEFT JOIN objects USING (id) ORDER BY id"
        return self._database.read(query)

    def _check_shape(self, image: ImageInfo) -> None:
        then, now = ((*info.frames, *info.shape) for info in (self.image, image))
        if then != now or image.frames != self.image.frames:
            raise InputError(
                f"{self.name} was made on an image of shape {then}, but {_name(image)} has {now}. "
                "The project is unchanged. Open it with the original image."
            )

    def _stored_image(self) -> ImageInfo:
        stored: tuple[ImageInfo, str | None, str] = self._tables.load("image")
        info, relative, absolute = stored
        if relative is None or self.path is None:
            return info
        # The image moved with the project, or else stayed behind.
        places = [Path(os.path.normpath(self.path.resolve().parent / relative)), Path(absolute)]
        return replace(info, path=next((place for place in places if place.exists()), places[0]))


def method_text(method: str) -> str:
    """What the JSON of an `Inferred` of this method contains, so that it can be found without decoding."""
    return f'"method":"{method}"'


def image_document(image: ImageInfo, project: Path | None) -> tuple[str, dict[str, bytes]]:
    """What a project at that path stores of its image."""
    relative = absolute = None
    if image.path is not None:
        # Not resolved to the end: a link beside the project moves with it.
        place = image.path.absolute().parent.resolve() / image.path.name
        relative = absolute = place.as_posix()
        if project is not None and place.drive == (folder := project.resolve().parent).drive:
            relative = Path(os.path.relpath(place, folder)).as_posix()
    return encode((replace(image, path=None), relative, absolute))


def _name(image: ImageInfo) -> str:
    return "this image" if image.path is None else image.path.name
