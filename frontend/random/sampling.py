"""Choosing and shuffling with NumPy's generators. They draw positions, and the graph gathers, so gradients pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import INT64, NAMES
from ixir.frontend.ir.graph import Dim, Type, bounds, is_static
from ixir.frontend.ir.primitives import apply, dim_value
from ixir.frontend.pybuiltins.dynamic_list import DynamicList
from ixir.frontend.pybuiltins.subscripts import lookup
from ixir.frontend.random.distributions import as_size, drawn, integers, sized
from ixir.frontend.random.generators import NUMPYS, Generator, Method, traces
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import as_array, as_axis, as_dim, as_offset, is_integer, is_traced, plain
from ixir.frontend.tracing.numbers import length, number
from ixir.frontend.tracing.tracer import dispatch
from ixir.frontend.tracing.union import scalar_type


def count_of(items: Any) -> Dim:
    """Return the length of a sequence, traced or not."""
    if isinstance(items, DynamicList):
        return items.dim
    return items.dims[0] if isinstance(items, Array) and items.ndim else len(items)


def item_at(items: Any, position: Array) -> Any:
    """Return the item of any sequence at a traced position."""
    if isinstance(items, range):
        return items.start + items.step * number(position.value)
    return items[position] if isinstance(items, Array | DynamicList) else lookup(list(items), position)


def items_at(items: Any, positions: Array) -> list[Any]:
    """Return a list of a sequence's items at traced positions."""
    if isinstance(items, list | tuple) and len(kinds := {*map(scalar_type, items)}) == 1 and (kind := kinds.pop()):
        dtype, is_python = kind
        return [number(item.value) if is_python else item for item in as_array(list(items), dtype)[positions]]
    return [item_at(items, position) for position in positions]


def rearrange(items: Any, positions: Array) -> None:
    """Put the items of a list or the rows of an array in a new order."""
    if isinstance(items, DynamicList):
        for rows in items.all_rows():
            rows[...] = rows[positions]
    elif isinstance(items, Array):
        items[...] = items[positions]
    elif isinstance(items, list):
        items[:] = items_at(items, positions)
    else:
        raise refusal(f"a shuffle of a {items.__class__.__name__}", "Shuffle a list or an array.")


def _permutation(method: Method, count: Dim) -> Array:
    return Array.of(method.other("permutation").call(Type((count,), INT64), [length(count)], {}, is_valid=True))


def _axis(method: Method, array: Array, rest: Sequence[Any], named: dict[str, Any]) -> int:
    """Return the axis that only the new generator takes."""
    axes = [*rest, *named.values()]
    if {*named} - {"axis"} or len(axes) > (method.kind is Generator):
        raise TypeError(f"{method.name}() got an unexpected argument")
    return as_axis(axes[0] if axes else 0, array.ndim)


@traces(NUMPYS, "shuffle")
def _shuffle(method: Method, /, x: Any, *rest: Any, **named: Any) -> None:
    count = count_of(x)
    if isinstance(x, Array):
        x.require_writeable("array")
        x = x.swapaxes(0, _axis(method, x, rest, named))
        if 0 in (extents.static(dim, "a shuffle of rows of a length") for dim in x.dims[1:]):
            return  # NumPy then draws nothing
        count = x.dims[0]
    elif rest or named:
        method.trial([], *rest, **named)
    rearrange(x, _permutation(method, count))


@traces(NUMPYS, "permutation")
def _permuted_copy(method: Method, /, x: Any, *rest: Any, **named: Any) -> Any:
    if is_integer(x) and not (isinstance(x, Array) and not x.is_scalar):
        return _permutation(method, as_dim(number(apply("maximum", dim_value(as_offset(x)), 0))))
    array = dispatch(np.asarray, x)
    axis = _axis(method, array, rest, named)
    return array[(slice(None),) * axis + (_permutation(method, array.dims[axis]),)]


@traces(NUMPYS, "permuted")
def _permuted(method: Method, /, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    array = dispatch(np.asarray, x)
    if out is None:
        out = array.copy("K")
    elif not isinstance(out, Array) or not extents.are_alike(out.dims, array.dims):
        raise (ValueError if isinstance(out, Array) else TypeError)("out must be an array of the same shape as x")
    else:
        dispatch(np.copyto, out, array, casting="safe")
    if axis is None:  # all elements, in the order of memory where that is Fortran's
        target = out.T if out.flags.f_contiguous else out
        flat = target.ravel()
        target[...] = flat[_permutation(method, flat.dims[0])].reshape(target.shape)
        return out
    axis = as_axis(axis, out.ndim)
    along = np.broadcast_to(dispatch(np.arange, out.shape[axis])[(..., *[None] * (out.ndim - 1 - axis))], out.shape)
    positions = Array.of(method.call(Type(out.dims, INT64), [along], {"axis": axis}, is_valid=True))
    out[...] = dispatch(np.take_along_axis, out, positions, axis)
    return out


@traces(NUMPYS, "choice")
def _choice(
    method: Method, /, a: Any, size: Any = None, replace: Any = True, p: Any = None, *rest: Any, **named: Any
) -> Any:
    options = dict(zip(("axis", "shuffle"), rest)) | named
    if options:
        method.trial(1, None, True, None, *[0] * len(rest), **dict.fromkeys(named, 0))  # only to judge the names
    axis, population = options.pop("axis", 0), None
    if not is_integer(a):
        population = dispatch(np.asarray, a) if is_traced(a) else np.asarray(plain(a))
        if not population.ndim or (population.ndim > 1 and method.kind is not Generator):
            raise ValueError("a must be an integer or have one axis")
        axis = as_axis(axis, population.ndim)
        a = population.shape[axis]
    shape = sized(size)
    if replace is True and p is None and is_static(shape) and 0 not in bounds(shape):
        check(apply("greater", dim_value(as_offset(a)), 0), ValueError, "a must be positive, or not be empty")
        positions = integers(method, 0, a, as_size(shape, size))
    else:
        positions = method.call(Type(shape, INT64), (a, as_size(shape, size), replace, p), options)
    if population is None:
        return drawn(positions, size)
    if population.dtype not in NAMES:  # such as strings
        if size is not None or population.ndim > 1:
            raise refusal(f"{method.what} of an array of dtype {population.dtype}", "Choose positions instead.")
        return item_at(population, Array.result(positions))
    chosen = as_array(population).take(Array.result(positions), axis)
    return chosen if size is None else dispatch(np.asarray, chosen)
