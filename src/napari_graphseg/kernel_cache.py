"""Keeps compiled kernels between runs, each under a digest of all that went into it."""

import hashlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys


class KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, keyed on all that is compiled. Its own key misses steps and constants from other files."""

    def __init__(self, compiled: Any) -> None:
        super().__init__(compiled.py_func)
        self._compiled, self._cache_file = compiled, _FilePerKey(self.cache_path)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """numba's own first imports all that it could compile, which would be a fifth of a small command's time."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def _index_key(self, signature: Any, codegen: Any) -> str:
        packages = {_package_of(self._py_func), _package_of(KernelCache)}
        platform = sys.implementation.cache_tag, numba.__version__, codegen.magic_tuple()
        parts = _describe((self._compiled, tuple(signature), platform), packages, set())
        return f"{self._py_func.__name__}-{hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:20]}"


class _FilePerKey:
    """Under one name, numba's index could point at old code while another process writes the new, or after a kill."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def load(self, key: str) -> Any:
        return IndexDataCacheFile(self._folder, key, key).load(key)

    def save(self, key: str, compiled: Any) -> None:
        IndexDataCacheFile(self._folder, key, key).save(key, compiled)


def _describe(value: Any, packages: set[str], seen: set[int]) -> Iterator[object]:
    """All that numba freezes of a value, alike in every process. Functions of `packages` are followed."""
    parts: Iterable[object] = ()
    if isinstance(value, types.BaseNamedTuple):
        parts = value.instance_class, *value
    elif isinstance(value, types.Type):
        yield str(value)
        parts = value if isinstance(value, types.BaseTuple) else ()
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, value.tobytes()
    elif isinstance(value, tuple | list):
        yield len(value), getattr(value, "_fields", None)
        parts = value
    elif isinstance(value, dict):
        parts = value.items()
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_names, value.co_varnames, value.co_exceptiontable
        parts = value.co_consts
    elif inspect.ismodule(value):
        yield value.__name__
    elif not callable(value):
        yield repr(value)
    else:
        yield getattr(value, "__module__", None), getattr(value, "__name__", None)
        if _package_of(value) in packages and id(value) not in seen:
            seen.add(id(value))
            parts = _ingredients(value, packages)
    for part in parts:
        yield from _describe(part, packages, seen)


def _ingredients(value: Any, packages: set[str]) -> list[object]:
    """Of a class: its fields or members. Of a function, step or intrinsic: its code, and the values that it names."""
    if inspect.isclass(value):
        return [getattr(value, name, None) for name in ("_fields", "_field_defaults", "_member_map_")]
    function = inspect.unwrap(value)
    names = sorted(_names_in(function.__code__))
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    named += [cell.cell_contents for cell in function.__closure__ or ()]
    modules = [module for module in named if inspect.ismodule(module) and module.__name__.split(".")[0] in packages]
    named += [getattr(module, name) for module in modules for name in names if hasattr(module, name)]
    return [function.__code__, function.__defaults__, getattr(value, "targetoptions", None), *named]


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _package_of(function: Any) -> str:
    return str(getattr(function, "__module__", None)).split(".")[0]
