"""Raising `FloatingPointError` where `np.errstate` asks for it.

NumPy reads the processor's status flags after each loop. Compiled code is reordered and fused, so its flags would
mean nothing. Each flag is computed from the operands and the result instead, as a bool value, and then checked:

    x / y    signals divide where isinf(x / y) & isfinite(x) & (y == 0)

Where nothing is set to "raise", nothing here emits a node.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import FLOAT64, INT32, INT64, UINT64, DType, component, limits
from ixir.frontend.ir.graph import Shape, Value, capacity
from ixir.frontend.ir.primitives import Reduce, apply, broadcast, cast
from ixir.frontend.tracing.checks import check

Kind: TypeAlias = Literal["divide", "over", "invalid"]
# For each kind of error, where it happens. A kind that cannot happen may be left out.
Flags: TypeAlias = dict[Kind, Value]

# In the order in which NumPy looks for them.
_WORDS: dict[Kind, str] = {"divide": "divide by zero", "over": "overflow", "invalid": "invalid value"}


class _Collector(threading.local):
    flags: Flags | None = None


_collector = _Collector()


def raising() -> list[Kind]:
    """List the kinds of error that the traced code has set to "raise"."""
    modes = np.geterr()
    return [kind for kind in _WORDS if modes[kind] == "raise"]


def quietly() -> np.errstate:
    """Return a context for work that NumPy does not do, or does without looking for errors."""
    return np.errstate(all="ignore")


def refuse_if_raising(construct: str) -> None:
    """Refuse an operation whose steps are not NumPy's, so that its errors would not be either."""
    if raising():
        remedy = 'Put `with np.errstate(all="ignore")` around it, and test its result with np.isfinite.'
        raise refusal(f'{construct} where np.errstate says "raise"', remedy)


def add_flag(flags: Flags, kind: Kind, where: Value) -> None:
    flags[kind] = apply("logical_or", flags[kind], where) if kind in flags else where


def anywhere(x: Value) -> Value:
    return emit(Reduce("logical_or", tuple(range(x.ndim))), x)


def signal(operation: str, flags: Flags, shape: Shape = (), mask: Value | None = None) -> None:
    """Raise for the errors of an operation on the elements of `shape` that `mask` selects."""
    for kind in raising():
        if kind not in flags or flags[kind].interval == (0, 0) or not capacity(shape):
            continue
        happened = anywhere(broadcast(flags[kind] if mask is None else apply("logical_and", flags[kind], mask), shape))
        if _collector.flags is None:
            check(apply("logical_not", happened), FloatingPointError, f"{_WORDS[kind]} encountered in {operation}")
        else:
            add_flag(_collector.flags, kind, happened)


@contextmanager
def collected() -> Iterator[Flags]:
    """Gather what is signalled meanwhile as one scalar for each kind, and raise nothing."""
    flags: Flags = {}
    outer, _collector.flags = _collector.flags, flags
    try:
        yield flags
    finally:
        _collector.flags = outer


@contextmanager
def deferred(operation: str) -> Iterator[None]:
    """Raise only at the end of the block, so that its writes stay, as they do after one of NumPy's loops."""
    with collected() as flags:
        yield
    signal(operation, flags)


def checked_cast(x: Value, dtype: DType) -> Value:
    """Cast a value as NumPy does for the user, with its errors."""
    signal_cast(x, dtype)
    return cast(x, dtype)


def signal_cast(x: Value, dtype: DType, mask: Value | None = None) -> None:
    if x.dtype != dtype and raising():
        signal("cast", _cast_flags(x, dtype), x.shape, mask)


def _cast_flags(x: Value, dtype: DType) -> Flags:
    flags: Flags = {}
    parts = [apply("real", x), apply("imag", x)] if x.dtype.kind == "c" else [x]
    if dtype.kind in "iu" and x.dtype.kind in "fc":
        flags["invalid"] = apply("logical_not", _is_convertible(parts[0], dtype))
    elif dtype.kind in "fc" and _largest(x.dtype) > _largest(dtype):
        for part in parts if dtype.kind == "c" else parts[:1]:
            is_lost = apply("isinf", cast(part, component(dtype)))
            add_flag(flags, "over", apply("logical_and", is_lost, apply("isfinite", part)))
    return flags


def _largest(dtype: DType) -> float:
    return float(np.finfo(dtype).max) if dtype.kind in "fc" else limits(dtype)[1]


def _is_convertible(x: Value, dtype: DType) -> Value:
    """Emit the mask of the floats that x86-64 converts without an error. It converts to int32 and int64 only."""
    low, high = limits(INT32 if np.can_cast(dtype, INT32) else INT64)
    if dtype == UINT64:
        high = limits(UINT64)[1]
    whole = apply("trunc", cast(x, FLOAT64))
    return apply("logical_and", apply("greater_equal", whole, float(low)), apply("less", whole, float(high + 1)))
