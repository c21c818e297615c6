"""Records as JSON, with their arrays apart. Reading builds only the types that are listed here."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from ...errors import InputError
from ...prompts import Prompt
from ...tracing.growth import TreeClicks
from ...tracing.tree import Tree
from ..classes import LabelClass
from .interactive.marks import Mark, Reopened
from .records.excerpts import Excerpt
from .records.image import ImageInfo, Scene
from .records.inferred import Inferred
from .records.masks import Mask
from .records.models import Learned, StoredModel
from .records.objects import Certificate, Cut, Traced, TracedTree
from .records.packing import PackedArrays, pack, unpack
from .records.proposals import Proposals

SMALL_ARRAY = 16  # Values. Up to here an array of numbers is written out, as a click's or a box's is.
# The names of these classes and of their fields are part of the file format.
_RECORDS = Certificate, Cut, Excerpt, ImageInfo, Inferred, LabelClass, Mark, Mask, Reopened, Scene
_TRACES = Traced, TracedTree, Tree, TreeClicks
_LEARNING = Learned, Proposals, StoredModel
_TYPES = {kind.__name__: kind for kind in (*get_args(Prompt), *_RECORDS, *_TRACES, *_LEARNING)}
_FIELDS = {kind: [field.name for field in fields(kind)] for kind in _TYPES.values()}
_LAZY = {"Mask": "blocks", "Excerpt": "crops"}  # Fields whose arrays may be large, and are unpacked only when read.
_to_json = json.JSONEncoder(allow_nan=False, separators=(",", ":"), check_circular=False).encode


def encode(value: object) -> tuple[str, dict[str, bytes]]:
    """JSON text, and the packed arrays that it refers to by their digests."""
    arrays: dict[str, bytes] = {}

    def reference(blob: bytes) -> object:
        arrays[digest := hashlib.sha256(blob).hexdigest()[:32]] = blob
        return {"array": digest}

    def plain(item: Any) -> object:
        match item:
            case np.generic():
                return plain(item.item())
            case float() if not math.isfinite(item):
                return {"float": str(item)}
            case None | int() | float() | str():
                return item
            case tuple() | list():
                return [plain(part) for part in item]
            case dict():
                return {"dict": plain(list(item.items()))}
            case range():
                return {"range": [item.start, item.stop, item.step]}
            case np.ndarray() if 0 < item.size <= SMALL_ARRAY and item.dtype in (np.int64, np.float64):
                return {item.dtype.name: plain(item.tolist())}
            case np.ndarray():
                return reference(pack(item))
        if isinstance(item, PackedArrays):
            return {"dict": [[plain(key), reference(blob)] for key, blob in item.blobs.items()]}
        if type(item) not in _FIELDS:
            raise InputError(f"A project cannot hold a {type(item).__name__}.")
        return {type(item).__name__: {name: plain(getattr(item, name)) for name in _FIELDS[type(item)]}}

    return _to_json(plain(value)), arrays


def decode(text: str, blob_of: Callable[[str], bytes]) -> Any:
    """Lists come back as tuples."""

    def built(item: Any) -> Any:
        if isinstance(item, list):
            return tuple(map(built, item))
        if not isinstance(item, dict):
            return item
        ((kind, content),) = item.items()
        match kind:
            case "float":
                return float(content)
            case "dict":
                return dict(built(content))
            case "range":
                return range(*content)
            case "int64" | "float64":
                return np.array(built(content), kind)
            case "array":
                return unpack(blob_of(content))
        lazy = _LAZY.get(kind)
        return _TYPES[kind](**{name: packed(part) if name == lazy else built(part) for name, part in content.items()})

    def packed(item: Any) -> Any:
        if not all("array" in value for _, value in item["dict"]):
            return built(item)
        return PackedArrays({built(key): blob_of(value["array"]) for key, value in item["dict"]})

    try:
        return built(json.loads(text))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"The project holds something that this version does not know ({error}). Update napari-graphseg."
        ) from error
