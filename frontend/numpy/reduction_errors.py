"""Which floating-point errors the sums and products of many elements signal."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives import Cond, Reduce, Scan, apply, broadcast, constant, iota, reshape, transpose, where
from ixir.frontend.ir.primitives.elementwise import Symbolic
from ixir.frontend.ir.primitives.indexing import shifted
from ixir.frontend.ir.primitives.reduction import identity
from ixir.frontend.numpy.ufunc_errors import ufunc_flags
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.float_errors import anywhere, collected, raising, signal


def signal_reduction(
    ufunc: np.ufunc, x: Value, axes: tuple[int, ...], start: Value | None, mask: Value | None, result: Value
) -> None:
    """Signal the errors of combining the elements one by one, and those of the order that gave the result.

    `x` already holds the identity where `mask` is false.
    """

    def find() -> None:
        kept = [axis for axis in range(x.ndim) if axis not in axes]
        shape = (*(x.shape[axis] for axis in kept), extents.size(x.shape[axis] for axis in axes))
        lines, chosen = (item and reshape(transpose(item, [*kept, *axes]), shape) for item in (x, mask))
        assert lines
        _signal_in_order(ufunc, lines, len(kept), start, chosen)
        _signal_by_outcome(result, lambda test: _throughout(test, x, axes) & test(Symbolic(start or constant(0.0))))

    if _may_raise(ufunc, x):
        _unless_finite("reduce", result, find)


def signal_accumulation(ufunc: np.ufunc, x: Value, axis: int, result: Value) -> None:
    if _may_raise(ufunc, x):
        _unless_finite("accumulate", result, lambda: _signal_in_order(ufunc, x, axis, None, None))


def signal_matrix_product(a: Value, b: Value, result: Value) -> None:
    """Signal the errors that the product of `[..., m, k]` and `[..., k, n]` has in any order of adding."""

    def holds_throughout(test: Callable[[Any], Any]) -> Any:
        *batch, m, n = result.shape
        rows = reshape(_throughout(test, a, (a.ndim - 1,)).value, (*batch, m, 1))
        columns = reshape(_throughout(test, b, (b.ndim - 2,)).value, (*batch, 1, n))
        return Symbolic(broadcast(rows, result.shape)) & Symbolic(broadcast(columns, result.shape))

    if _may_raise(np.add, a):
        _unless_finite("matmul", result, lambda: _signal_by_outcome(result, holds_throughout))


def _may_raise(ufunc: np.ufunc, x: Value) -> bool:
    is_arithmetic = ufunc in (np.add, np.multiply) and x.dtype.kind in "fc"
    return is_arithmetic and capacity(x.shape) > 0 and bool({"over", "invalid"} & {*raising()})


def _unless_finite(operation: str, result: Value, find: Callable[[], None]) -> None:
    """Look for errors only if the result has an infinity or a NaN, since each error here leaves one."""
    kinds = raising()
    with building([Value((), BOOL) for _ in kinds], region=True) as search, collected() as flags:
        find()
        search.outputs += [flags.get(kind, clear) for kind, clear in zip(kinds, search.inputs)]
    with building([Value((), BOOL) for _ in kinds], region=True) as skip:
        skip.outputs += skip.inputs
    is_suspect = anywhere(apply("logical_not", apply("isfinite", result)))
    signal(operation, dict(zip(kinds, emit_all(Cond(search, skip), is_suspect, *[constant(False)] * len(kinds)))))


def _signal_in_order(ufunc: np.ufunc, x: Value, axis: int, start: Value | None, mask: Value | None) -> None:
    name, is_first = ufunc.__name__, apply("equal", iota(x.shape, axis), 0)
    running = emit(Scan(name, axis), x if start is None else where(is_first, apply(name, start, x), x))
    before = shifted(running, axis, 1, identity(name, x.dtype))
    if start is None:
        mask = apply("logical_not", is_first)
    else:
        before = where(is_first, start, before)
    signal(name, ufunc_flags(ufunc, running, before, x), x.shape, mask)


def _throughout(test: Callable[[Any], Any], x: Value, axes: tuple[int, ...]) -> Any:
    return Symbolic(emit(Reduce("logical_and", axes), test(Symbolic(x)).value))


def _signal_by_outcome(result: Value, holds_throughout: Callable[[Callable[[Any], Any]], Any]) -> None:
    """Signal an overflow where finite elements gave no finite result, and invalid where numbers gave NaN."""
    outcome: Any = Symbolic(result)
    over = ~np.isfinite(outcome) & holds_throughout(np.isfinite)
    invalid = np.isnan(outcome) & holds_throughout(lambda x: ~np.isnan(x))
    signal("reduce", {"over": over.value, "invalid": invalid.value}, result.shape)
