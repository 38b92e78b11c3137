"""The machine instructions as StableHLO operations on whole tensors. A scalar operand is broadcast."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.term import COMPARISONS
from ixir.dialect_emitters.mlir import DYNAMIC, Handle, ir
from ixir.dialect_emitters.stablehlo.library import FORMULAS
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64, DType, NDArray

Sizes: TypeAlias = Sequence[int]
# The lengths of the dynamic tensors that an elementwise formula is being emitted for, to which its scalars stretch.
LENGTHS: ContextVar[Term] = ContextVar("lengths")

_NAMES = {
    "fmod": "remainder", "negative": "negate", "absolute": "abs", "left_shift": "shift_left", "where": "select",
    "bitcast": "bitcast_convert", "rint": "round_nearest_even", "exp": "exponential",
    "expm1": "exponential_minus_one", "log1p": "log_plus_one", "sin": "sine", "cos": "cosine", "arctan2": "atan2",
    "popcount": "popcnt",
}  # fmt: skip
_ON_BOOLS = {"minimum": "and", "maximum": "or"}
_DIRECTIONS = dict(zip(COMPARISONS, ("EQ", "NE", "LT", "LE", "GT", "GE")))


def tensor_type(shape: Sizes, dtype: DType) -> Any:
    """Return a tensor's type. Unlike `arith`, StableHLO tells unsigned integers by their type."""
    element = ir.IntegerType.get_unsigned(8 * dtype.itemsize) if dtype.kind == "u" else mlir.scalar_type(dtype)
    return ir.RankedTensorType.get(list(shape), element)


def dense(array: NDArray) -> Any:
    return mlir.dense(array, tensor_type(array.shape, array.dtype))


def shape_of(x: Term) -> tuple[int, ...]:
    return tuple(x.handle.type.shape)


def tensor(handle: Handle, dtype: DType) -> Term:
    return Term(TENSORS, handle, dtype)


def operation(name: str, operands: Sequence[Term], shape: Sizes, dtype: DType, /, **attributes: Any) -> Term:
    """Create a StableHLO operation that has one result and no region."""
    handles = [x.handle for x in operands]
    return tensor(mlir.value(f"stablehlo.{name}", handles, tensor_type(shape, dtype), **attributes), dtype)


def constant(data: Any, dtype: DType) -> Term:
    array = np.asarray(data, dtype)
    if not array.ndim:
        return Term.constant(TENSORS, array, dtype)
    return operation("constant", [], array.shape, dtype, value=dense(array))


def broadcast(x: Term, shape: Sizes, axes: Sequence[int] | None = None) -> Term:
    """Broadcast to a shape. `axes` says where each axis of `x` goes, and by default they align at the end."""
    if shape_of(x) == tuple(shape):
        return x
    axes = range(len(shape) - len(shape_of(x)), len(shape)) if axes is None else axes
    return operation("broadcast_in_dim", [x], shape, x.dtype, broadcast_dimensions=list(axes))


def stretched(x: Term, lengths: Term, shape: Sizes, axes: Sequence[int] | None = None) -> Term:
    """Broadcast to a dynamic shape, whose `lengths` are a vector. Only a static axis of length 1 is stretched."""
    own = shape_of(x)
    axes = [*(range(len(shape) - len(own), len(shape)) if axes is None else axes)]
    expanding = [axis for axis, length in enumerate(own) if length == 1 != shape[axes[axis]]]
    known = {"known_expanding_dimensions": expanding}
    known["known_nonexpanding_dimensions"] = [axis for axis in range(len(own)) if axis not in expanding]
    return operation("dynamic_broadcast_in_dim", [x, lengths], shape, x.dtype, broadcast_dimensions=axes, **known)


def vector(scalars: Sequence[Term]) -> Term:
    parts = [operation("reshape", [x], [1], x.dtype) for x in scalars]
    return operation("concatenate", parts, [len(parts)], parts[0].dtype, dimension=0) if parts[1:] else parts[0]


def length_of(x: Term, axis: int) -> Term:
    if x.dtype.kind == "u":  # IREE 3.14 cannot take the length of an unsigned tensor
        x = operation("bitcast_convert", [x], shape_of(x), np.dtype(f"i{x.dtype.itemsize}"))
    return operation("convert", [operation("get_dimension_size", [x], (), INT32, dimension=axis)], (), INT64)


class TensorMachine:
    def constant(self, value: np.generic) -> Handle:
        return operation("constant", [], (), value.dtype, value=dense(np.asarray(value))).handle

    def instruction(self, name: str, operands: Sequence[Term], dtype: DType) -> Handle:
        first, last = operands[0], operands[-1]
        if name in FORMULAS:
            return FORMULAS[name](*operands).handle
        if name in ("real", "imag") and getattr(first.handle.owner, "name", None) == "stablehlo.complex":
            real, imag = first.handle.owner.operands
            return real if name == "real" else imag
        if name == "xor" and last.known is not None and not ~last.known:
            name, operands = "not", [first]
        attributes = {}
        if name in COMPARISONS:
            attributes["comparison_direction"] = mlir.stablehlo.ComparisonDirectionAttr.get(_DIRECTIONS[name])
            name = "compare"
        elif name == "right_shift":
            name = "shift_right_arithmetic" if dtype.kind == "i" else "shift_right_logical"
        elif dtype == BOOL:
            name = _ON_BOOLS.get(name, name)
        shape = max(map(shape_of, operands), key=len)
        if DYNAMIC in shape:
            alike = [x if shape_of(x) else stretched(x, LENGTHS.get(), shape) for x in operands]
        else:
            alike = [broadcast(x, shape) for x in operands]
        return operation(_NAMES.get(name, name), alike, shape, dtype, **attributes).handle


TENSORS = TensorMachine()
