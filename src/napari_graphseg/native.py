"""How this package uses numba and threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.extending import intrinsic

from .kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and checks no index."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # Neither the package's folder nor the user's cache may be writable.
        compiled._cache = KernelCache(compiled)
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a part of a kernel, which Python cannot call. It is inlined, so naming it costs nothing."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(Function, numba.njit(**options)(function))


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([_pointer_type(member) for member in kind], kind.instance_class)
    return kind


def _pointer_value(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.BaseNamedTuple):
        members = [_pointer_value(context, builder, m, builder.extract_value(value, i)) for i, m in enumerate(kind)]
        return context.make_tuple(builder, _pointer_type(kind), members)
    return value


def _type_pointers(_: Any, kind: Any) -> Any:
    return _pointer_type(kind)(kind), lambda context, builder, _, args: _pointer_value(context, builder, kind, args[0])


# In a kernel: a contiguous array, or a NamedTuple of them, as bare pointers. Those are indexed without the test for
# negative indices and passed without reference counts. The kernel's caller must keep the arrays alive.
pointers: Callable[[Item], Item] = intrinsic(_type_pointers)


def _type_lowest_bit(_: Any, kind: Any) -> Any:
    return kind(kind), lambda context, builder, _, args: builder.cttz(args[0], context.get_constant(types.boolean, 0))


# In a kernel: the position of an integer's lowest set bit.
lowest_bit: Callable[[int], int] = intrinsic(_type_lowest_bit)


def core_count() -> int:
    """Those that this process may use, which on a cluster's node can be few of all."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


# Plain threads, as numba's own pool can abort the process beside napari's. Starting them anew would take a millisecond.
_HELPERS = ThreadPoolExecutor(core_count(), "graphseg helper")


def in_parallel(work: Callable[[Item], Outcome], items: Iterable[Item], threads: int | None = None) -> list[Outcome]:
    """`work` on each item. The caller takes items too, and waits for no helper that is busy elsewhere: calls nest."""
    waiting, outcomes, errors = deque(enumerate(items)), dict[int, Outcome](), dict[int, BaseException]()

    def take_items() -> None:
        while not errors:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                outcomes[index] = work(item)
            except BaseException as error:
                errors[index] = error

    helper_count = min(threads or core_count(), len(waiting)) - 1
    helpers = [_HELPERS.submit(copy_context().run, take_items) for _ in range(helper_count)]
    take_items()
    wait([helper for helper in helpers if not helper.cancel()])
    if errors:
        raise errors[min(errors)]
    return [outcomes[index] for index in range(len(outcomes))]
