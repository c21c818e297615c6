"""Arrays as a project stores them: a .npy file, compressed with zlib."""

import io
import math
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from tokenize import TokenError
from typing import Any, TypeVar

import imagecodecs
import numpy as np

from ....errors import InputError
from ....grid import Array

LEVEL = 2  # Of zlib-ng, which then packs labels as tightly as Python's zlib at level 1, and three times as fast.
_LEAD = 10  # Bytes of a .npy file before its header. The last two hold the header's length.
_MOST_RATIO = 1032  # By which zlib can compress.

K = TypeVar("K")


def pack(array: Array) -> bytes:
    if array.dtype.hasobject:
        raise InputError("A project cannot hold an array of Python objects.")
    return bytes(imagecodecs.zlibng_encode(_header_for(array.dtype, array.shape) + array.tobytes(), level=LEVEL))


def unpack(blob: bytes) -> Array:
    try:
        # zlib-ng must be told the size, or it would ask for ever more memory for a blob that is cut short.
        header = (stream := zlib.decompressobj()).decompress(blob, _LEAD)
        header += stream.decompress(stream.unconsumed_tail, int.from_bytes(header[-2:], "little"))
        shape, is_fortran, dtype = _parsed(header)
        if dtype.hasobject or (size := len(header) + math.prod(shape) * dtype.itemsize) > _MOST_RATIO * len(blob):
            raise ValueError("The header does not fit the data.")
        if len(imagecodecs.zlibng_decode(blob, out=(content := bytearray(size)))) != size:
            raise ValueError("The data are too short.")
    except (imagecodecs.ZlibngError, zlib.error, SyntaxError, TokenError, TypeError, ValueError) as error:
        raise InputError("The project is damaged or incomplete. Copy it again from where it came.") from error
    return np.ndarray(shape, dtype, content, len(header), order="F" if is_fortran else "C")


@lru_cache(64)
def unpack_shared(blob: bytes) -> Array:
    """Read-only, for a block of labels that is read again for each object in it."""
    (array := unpack(blob)).flags.writeable = False
    return array


class PackedArrays(Mapping[K, Array]):
    """Arrays that are unpacked only when they are read, and can be stored again without being packed again."""

    def __init__(self, blobs: dict[K, bytes]) -> None:
        self.blobs = blobs
        self._arrays: dict[K, Array] = {}

    @classmethod
    def of(cls, arrays: Mapping[K, Array]) -> "PackedArrays[K]":
        return arrays if isinstance(arrays, cls) else cls({key: pack(array) for key, array in arrays.items()})

    def __getitem__(self, key: K) -> Array:
        if key not in self._arrays:
            self._arrays[key] = unpack(self.blobs[key])
        return self._arrays[key]

    def __contains__(self, key: object) -> bool:
        return key in self.blobs

    def __iter__(self) -> Iterator[K]:
        return iter(self.blobs)

    def __len__(self) -> int:
        return len(self.blobs)


# NumPy takes longer over a header than zlib over a block of labels, and nearly all headers are alike.


@lru_cache(64)
def _header_for(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    stream, fields = io.BytesIO(), {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False}
    np.lib.format.write_array_header_1_0(stream, fields | {"shape": shape})
    return stream.getvalue()


@lru_cache(64)
def _parsed(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    np.lib.format.read_magic(stream := io.BytesIO(header))
    return np.lib.format.read_array_header_1_0(stream)
