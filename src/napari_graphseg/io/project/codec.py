"""Records as JSON, with their arrays apart. Reading builds only the types that are listed here."""

import hashlib
import io
import json
import math
import zlib
from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_args

import numpy as np

from ...errors import InputError
from ...grid import Array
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
from .records.proposals import Proposals

SMALL_ARRAY = 16  # Values. Up to here an array of numbers is written out, as a click's or a box's is.
_RECORDS = Certificate, Cut, Excerpt, ImageInfo, Inferred, LabelClass, Mark, Mask, Reopened, Scene
_TRACES = Traced, TracedTree, Tree, TreeClicks
_LEARNING = Learned, Proposals, StoredModel
_TYPES = {kind.__name__: kind for kind in (*get_args(Prompt), *_RECORDS, *_TRACES, *_LEARNING)}


def pack(array: Array) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return zlib.compress(stream.getbuffer(), 1)


def unpack(blob: bytes) -> Array:
    array: Array = np.load(io.BytesIO(zlib.decompress(blob)), allow_pickle=False)
    return array


def encode(value: object) -> tuple[str, dict[str, bytes]]:
    """JSON text, and the packed arrays that it refers to by their digests."""
    arrays: dict[str, bytes] = {}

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
                blob = pack(item)
                arrays[digest := hashlib.sha256(blob).hexdigest()[:32]] = blob
                return {"array": digest}
        if type(item) not in _TYPES.values():
            raise InputError(f"A project cannot hold a {type(item).__name__}.")
        return {type(item).__name__: {field.name: plain(getattr(item, field.name)) for field in fields(item)}}

    return json.dumps(plain(value), allow_nan=False, separators=(",", ":")), arrays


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
        return _TYPES[kind](**{name: built(part) for name, part in content.items()})

    try:
        return built(json.loads(text))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"The project holds something that this version does not know ({error}). Update napari-graphseg."
        ) from error
