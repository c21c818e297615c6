"""Vectors of 16-bit integers, for kernels. LLVM maps them onto whatever registers the processor has.

numba widens integer arithmetic to 64 bits and has none that saturates, so it cannot make such code from a plain loop.
"""

from collections.abc import Callable
from typing import Any, NewType

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from ...grid import Array

LANES = 32
Vector = NewType("Vector", object)
_NARROW, _WIDE = (ir.VectorType(ir.IntType(bits), LANES) for bits in (16, 32))


class _VectorType(types.Type):  # type: ignore[misc]
    pass


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _NARROW)


register_model(_VectorType)(_VectorModel)
_VECTOR = _VectorType(f"int16 x {LANES}")


def _address(builder: Any, pointer: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), _NARROW.as_pointer())


def _load(_: Any, pointer: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, *args), align=2)

    return _VECTOR(pointer, types.intp), build


def _store(_: Any, pointer: Any, index: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(builder, *args[:2]), align=2)

    return types.none(pointer, types.intp, _VECTOR), build


def _repeat(_: Any, number: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_NARROW(ir.Undefined), args[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _WIDE(None))

    return _VECTOR(types.int16), build


def _fraction(_: Any, vector: Any, factor: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(*(builder.sext(arg, _WIDE) for arg in args))
        return builder.trunc(builder.ashr(product, _WIDE([16] * LANES)), _NARROW)

    return _VECTOR(_VECTOR, _VECTOR), build


def _operation(llvm_name: str) -> Callable[[Vector, Vector], Vector]:
    def operation(_: Any, first: Any, second: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            kind, name = ir.FunctionType(_NARROW, [_NARROW, _NARROW]), f"llvm.{llvm_name}.v{LANES}i16"
            return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

        return _VECTOR(_VECTOR, _VECTOR), build

    compiled: Callable[[Vector, Vector], Vector] = intrinsic(operation)
    return compiled


# The entries from an index onwards, of an int16 array that has gone through `native.pointers`.
load: Callable[[Array, int], Vector] = intrinsic(_load)
store: Callable[[Array, int, Vector], None] = intrinsic(_store)
# One number in every lane.
repeat: Callable[[int], Vector] = intrinsic(_repeat)
# vector · factor / 2¹⁶, rounded down.
fraction: Callable[[Vector, Vector], Vector] = intrinsic(_fraction)
# Sums and differences stop at the ends of int16's range.
add, subtract = _operation("sadd.sat"), _operation("ssub.sat")
minimum, maximum = _operation("smin"), _operation("smax")
