"""What a transaction has changed. It is both the step that undo takes back and the news that listeners hear."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from ....grid import Array
from ..records.image import Frame
from ..records.masks import BLOCK, Origin
from ..records.packing import unpack

# What is written and drawn in about 10 ms.
BLOCKS_AT_ONCE, ROWS_AT_ONCE = 48, 600

Document: TypeAlias = tuple[str, dict[str, bytes]]  # JSON, and its packed arrays by digest.
K = TypeVar("K")
V = TypeVar("V")


def frame_key(frame: Frame) -> str:
    """The frame as it stands in the file: a JSON list."""
    return str([int(index) for index in frame])


def frame_of(key: str) -> Frame:
    """The way back from `frame_key`."""
    return tuple(json.loads(key))


class Place(NamedTuple):
    """Where a block of labels lies."""

    label_set: int
    frame: Frame
    origin: Origin

    @classmethod
    def of(cls, columns: Sequence[Any], ndim: int) -> "Place":
        """The way back from `columns`."""
        return cls(columns[0], frame_of(columns[1]), tuple(columns[-ndim:]))

    @property
    def columns(self) -> tuple[object, ...]:
        """Its `label_set, frame, z, y, x` in the file."""
        return (self.label_set, frame_key(self.frame), *(0, *self.origin)[-3:])

    def block(self, blob: bytes | None) -> Array:
        """The labels that a blob at this place holds."""
        return np.zeros(BLOCK[len(self.origin)], np.uint8) if blob is None else unpack(blob)


class ObjectRow(NamedTuple):
    """An id that has a row is not given to another object, even if it has no voxels."""

    name: str = ""
    frame: str = "[]"  # The `frame_key` of its record's steps.
    label_class: int = 0


@dataclass
class Change:
    """Pairs of what was there before and what is there after, with None for nothing.

    Attributes:
        holdings: the ids in each of the blocks.
        ids: the objects whose voxels or records differ.
        is_foreign: whether another program made it. Any object or document may then differ, and only `blocks` is given.
    """

    blocks: dict[Place, tuple[bytes | None, bytes | None]] = field(default_factory=dict)
    holdings: dict[Place, tuple[set[int], set[int]]] = field(default_factory=dict)
    documents: dict[str, tuple[Document | None, Document | None]] = field(default_factory=dict)
    objects: dict[int, tuple[ObjectRow | None, ObjectRow | None]] = field(default_factory=dict)
    ids: set[int] = field(default_factory=set)
    is_foreign: bool = False

    def __bool__(self) -> bool:
        return bool(self.blocks or self.documents or self.objects or self.is_foreign)

    def touches(self, prefix: str) -> bool:
        """Whether a document whose key begins so may differ."""
        return self.is_foreign or any(key.startswith(prefix) for key in self.documents)

    def extend(self, later: "Change") -> None:
        """Take in a change that followed this one."""
        _chain(self.blocks, later.blocks)
        _chain(self.holdings, later.holdings)
        _chain(self.documents, later.documents)
        _chain(self.objects, later.objects)
        self.ids |= later.ids

    def inverse(self) -> "Change":
        """The change that takes this one back."""
        blocks, holdings = _swapped(self.blocks), _swapped(self.holdings)
        return Change(blocks, holdings, _swapped(self.documents), _swapped(self.objects), self.ids)

    def parts(self) -> list["Change"]:
        """Small changes that together make this one: the classes and sets, rows, other documents, and then blocks.

        So the project can be read between any two, or between any two of their inverses in the opposite order.
        """
        if len(self.blocks) <= BLOCKS_AT_ONCE and len(self.documents) + len(self.objects) <= ROWS_AT_ONCE:
            return [self]
        lists = {key: pair for key, pair in self.documents.items() if key in ("classes", "sets")}
        others = {key: pair for key, pair in self.documents.items() if key not in lists}
        parts = [Change(documents=lists)] if lists else []
        parts += [Change(objects=rows) for rows in _batches(self.objects, ROWS_AT_ONCE)]
        parts += [Change(documents=documents) for documents in _batches(others, ROWS_AT_ONCE)]
        for blocks in _batches(self.blocks, BLOCKS_AT_ONCE):
            parts.append(Change(blocks, {place: self.holdings[place] for place in blocks}, ids=self.ids))
        return parts


def _chain(earlier: dict[K, tuple[V, V]], later: dict[K, tuple[V, V]]) -> None:
    for key, pair in later.items():
        earlier[key] = (earlier[key][0], pair[1]) if key in earlier else pair


def _swapped(pairs: dict[K, tuple[V, V]]) -> dict[K, tuple[V, V]]:
    return {key: (after, before) for key, (before, after) in pairs.items()}


def _batches(whole: dict[K, V], size: int) -> Iterator[dict[K, V]]:
    items = iter(whole.items())
    while batch := dict(islice(items, size)):
        yield batch
