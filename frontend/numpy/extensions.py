"""The indexing operations that NumPy lacks. Each is NumPy code, so it runs both traced and on plain arrays."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import active
from ixir.frontend.tracing.convert import as_array, as_axis, as_sequence, is_integer, is_traced
from ixir.frontend.tracing.tracer import dispatch

_REDUCTIONS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum, "mean": np.add}


def _array(item: Any) -> Any:
    return as_array(item) if active.trace or is_traced(item) else np.asarray(item)


def _arange(length: Any) -> Any:
    return dispatch(np.arange, length) if active.trace else np.arange(length)


def _on_axis(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, item)


def _along(line: Any, axis: int, ndim: int) -> Any:
    """Return a 1-D array as one of `ndim` axes, lying on `axis`."""
    return line[tuple(slice(None) if other == axis else None for other in range(ndim))]


def _integers(indices: Any, caller: str) -> Any:
    array = _array(indices)
    if isinstance(indices, list | tuple | range) and not len(indices):
        return array.astype(np.intp)
    if array.dtype.kind not in "iu":
        raise IndexError(f"{caller} needs integer indices, not {array.dtype}")
    return array


def index(
    x: Any,
    *,
    starts: Sequence[Any] = (),
    ends: Sequence[Any] = (),
    steps: Sequence[Any] = (),
    dims: Sequence[int] = (),
    indices: Any = (),
    index_dims: Sequence[int] = (),
    operand_dims: Sequence[int] = (),
    dynamic_dims: Sequence[int] = (),
) -> Any:
    """Select by the indexing schema, keeping the rank.

    Axis `dims[k]` is sliced `starts[k]:ends[k]:steps[k]`, and `indices[k]` is a position on axis
    `index_dims[k]`, or on its only one. Positions on different axes form an outer product. Slices alone give a view.
    `operand_dims` and `dynamic_dims` must be empty. They let a whole static `ixir.index` attribute be passed back.
    """
    if len(operand_dims) or len(dynamic_dims):
        raise ValueError(
            "operand_dims and dynamic_dims name axes whose positions are run-time operands, which the schema does not "
            "hold. Index those axes with [] or ix.oindex"
        )
    x = _array(x)
    steps = steps if len(steps) else [1] * len(dims)
    if not len(starts) == len(ends) == len(steps) == len(dims):
        raise ValueError("starts, ends, steps and dims must have the same length")
    if len(index_dims) == 1 and len(indices):
        index_dims = [*index_dims] * len(indices)
    if len(indices) != len(index_dims):
        raise ValueError("indices and index_dims must have the same length")
    sliced = [as_axis(axis, x.ndim) for axis in dims]
    owners = np.array([*map(operator.index, index_dims)], np.intp)
    listed = {as_axis(axis, x.ndim) for axis in np.unique(owners)}
    named = [*sliced, *listed]
    if repeated := [axis for axis in named if named.count(axis) > 1]:
        raise ValueError(f"axis {repeated[0]} stands more than once in dims and index_dims")
    key: list[Any] = [slice(None)] * x.ndim
    for axis, start, end, step in zip(sliced, starts, ends, steps):
        key[axis] = slice(start, end, step)
    positions = _integers(indices, "ix.index")
    for axis in listed:
        key[axis] = positions[np.flatnonzero(owners % x.ndim == axis)] if len(listed) > 1 else positions
    return oindex(x)[(*key, ...)]


class oindex:
    """`ix.oindex(x)[key]` reads or writes with each index array, or 1-D mask, acting on its own axis."""

    def __init__(self, x: Any) -> None:
        self._array = _array(x)

    def __getitem__(self, key: Any) -> Any:
        view, lines, places = self._resolve(key)
        if not lines:
            return view[key]
        gathered = view[lines]
        first = _first_place(lines)
        return np.moveaxis(gathered, range(first, first + len(places)), places)

    def __setitem__(self, key: Any, new: Any) -> None:
        view, lines, places = self._resolve(key)
        if lines and (isinstance(new, list | tuple) or np.ndim(new)):
            new = _array(new) if isinstance(new, Array | np.ndarray) else _typed(new, view.dtype)
            rank = len(places) + sum(isinstance(line, slice) for line in lines)
            extra = max(new.ndim - rank, 0)
            new, first = new[(None,) * (rank - new.ndim)], _first_place(lines) + extra
            new = np.moveaxis(new, [place + extra for place in places], range(first, first + len(places)))
        view[lines or key] = new

    def _resolve(self, key: Any) -> tuple[Any, tuple[Any, ...], list[int]]:
        """Return a view, a NumPy key of only index arrays and whole slices, and the arrays' places in the result."""
        x = self._array
        items = list(key) if isinstance(key, tuple) else [key]
        arrays = {i: item for i, item in enumerate(items) if not _is_basic(item)}
        if not arrays:
            return x, (), []
        view = x[tuple(slice(None) if i in arrays else _as_scalar(item) for i, item in enumerate(items))]
        keeps_axis = [item is not ... and (i in arrays or not is_integer(item)) for i, item in enumerate(items)]
        by_axis, axis = {}, 0
        for i, item in enumerate(items):
            if i in arrays:
                by_axis[axis] = _positions(item, view, axis)
            if item is ...:
                axis += view.ndim - keeps_axis.count(True)
            elif keeps_axis[i]:
                axis += 1
        total = sum(array.ndim for array in by_axis.values())
        lines: list[Any] = []
        places: list[int] = []
        for axis in range(view.ndim):
            if axis not in by_axis:
                lines.append(slice(None))
                continue
            array, before = by_axis[axis], len(places)
            start = before + sum(isinstance(line, slice) for line in lines)
            places += range(start, start + array.ndim)
            lines.append(array[(*[None] * before, ..., *[None] * (total - before - array.ndim))])
        return view, tuple(lines), places


def _typed(items: Any, dtype: Any) -> Any:
    return as_array(items, dtype) if active.trace else np.asarray(items, dtype)


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or isinstance(item, slice) or is_integer(item)


def _as_scalar(item: Any) -> Any:
    """Turn a 0-d index array into its element, with which NumPy gives a view and not a copy."""
    return item[()] if isinstance(item, Array | np.ndarray) else item


def _positions(item: Any, view: Any, axis: int) -> Any:
    array = _array(item)
    if array.dtype != bool:
        return _integers(item, "ix.oindex")
    if array.ndim != 1:
        raise IndexError("a mask in ix.oindex must have one axis")
    return _arange(view.shape[axis])[array]


def _first_place(lines: tuple[Any, ...]) -> int:
    """Return the position in the result at which NumPy puts the index arrays' axes."""
    axes = [axis for axis, line in enumerate(lines) if not isinstance(line, slice)]
    return axes[0] if axes[-1] - axes[0] < len(axes) else 0


def select(x: Any, dim: int, i: Any) -> Any:
    """The view of `x` at position `i` of axis `dim`, without that axis. `i` may be a run-time scalar."""
    x = _array(x)
    if not is_integer(i) or isinstance(i, bool):
        raise TypeError("ix.select needs one integer; for several, use ix.index_select")
    return x[(*_on_axis(as_axis(dim, x.ndim), _as_scalar(i)), ...)]


def index_select(x: Any, dim: int, indices: Any) -> Any:
    """A copy of the positions `indices` of axis `dim`."""
    x = _array(x)
    return x[(*_on_axis(as_axis(dim, x.ndim), _integers(indices, "ix.index_select")), ...)]


def PermutedDims(x: Any, perm: Sequence[int]) -> Any:
    """A lazy view whose axis `k` is axis `perm[k]` of `x`. Reads and writes go to `x`."""
    x = _array(x)
    axes = [operator.index(axis) for axis in perm]
    if sorted(axis + x.ndim if axis < 0 else axis for axis in axes) != list(range(x.ndim)):
        raise ValueError(f"{tuple(axes)} is not a permutation of the {x.ndim} axes of the array")
    return x.transpose(axes)


def materialize(view: Any) -> Any:
    """A fresh C-ordered array with the view's elements."""
    return np.copy(_array(view), order="C")


def view(x: Any, shape: Any) -> Any:
    """A reshape that shares memory with `x`. Raises `ValueError` where it would have to copy."""
    x = _array(x)
    if isinstance(x, Array):
        return x.reshape(shape, copy=False)
    reshaped = x.reshape(shape)
    if x.size and not np.may_share_memory(x, reshaped):
        raise ValueError("Unable to avoid creating a copy while reshaping")
    return reshaped


def type_as(x: Any, other: Any) -> Any:
    """`x` cast to the dtype of `other`, and `x` itself where they agree."""
    x = x if isinstance(x, np.generic) else _array(x)
    return x.astype(_array(other).dtype, copy=False)


def masked_fill(x: Any, mask: Any, value: Any, *, nonzero: bool = False) -> Any:
    """A copy of `x` with `value` wherever the mask, which broadcasts, is true."""
    x, mask = _array(x), _array(mask)
    if mask.dtype != bool and not nonzero:
        raise TypeError(
            f"ix.masked_fill needs a bool mask, not {mask.dtype}. Compare it yourself, as in `mask != 0` or "
            "`mask.astype(bool)`, or pass nonzero=True"
        )
    fill = np.empty_like(x, shape=np.shape(value))
    fill[...] = value
    mask = mask if mask.dtype == bool else mask != 0
    return np.where(np.broadcast_to(mask, x.shape), np.broadcast_to(fill, x.shape), x)


def masked_select(x: Any, mask: Any) -> Any:
    """The elements of `x` where the mask is true, as a 1-D array. The two broadcast together."""
    x, mask = _array(x), _array(mask)
    if mask.dtype != bool:
        raise TypeError(f"ix.masked_select needs a bool mask, not {mask.dtype}. Compare it, as in `mask != 0`")
    mask = mask & np.ones_like(x, bool)
    return np.broadcast_to(x, np.shape(mask))[mask]


def scatter_elements(data: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none") -> Any:
    """ONNX's ScatterElements: a copy of `data` with `updates` placed along `axis` at `indices`.

    `reduction` is "none" (the last write wins), "add", "mul", "min", "max" or "mean". A mean is of the old
    value and its updates, and rounds down for integers.
    """
    out, indices = materialize(data), _integers(indices, "ix.scatter_elements")
    casting = "same_kind" if isinstance(updates, Array | np.ndarray) else "unsafe"
    updates = _array(updates).astype(out.dtype, casting=casting, copy=False)
    if reduction != "none" and reduction not in _REDUCTIONS:
        raise ValueError(f"reduction must be 'none', 'add', 'mul', 'min', 'max' or 'mean', not {reduction!r}")
    if indices.ndim != out.ndim or indices.shape != updates.shape:
        raise ValueError("indices and updates must have the same shape, and the rank of data")
    axis = as_axis(axis, out.ndim)
    key = tuple(indices if a == axis else _along(_arange(n), a, out.ndim) for a, n in enumerate(indices.shape))
    if reduction == "none":
        out[key] = updates
    elif reduction != "mean":
        _REDUCTIONS[reduction].at(out, key, updates)
    else:
        return _scatter_mean(out, key, updates)
    return out


def _scatter_mean(data: Any, key: tuple[Any, ...], updates: Any) -> Any:
    exact = data.dtype.kind in "biu"
    counts = np.ones_like(data, np.uint64 if data.dtype.kind == "u" else np.int64)
    np.add.at(counts, key, counts.dtype.type(1))
    if not exact:
        sums = data.astype(np.promote_types(data.dtype, np.float32))
        np.add.at(sums, key, updates.astype(sums.dtype))
        return np.where(counts > 1, sums / counts.astype(sums.dtype), data).astype(data.dtype)
    # Summing quotients and remainders apart cannot overflow.
    quotients, remainders = np.divmod(data.astype(counts.dtype), counts)
    more, left = np.divmod(updates.astype(counts.dtype), counts[key])
    np.add.at(quotients, key, more)
    np.add.at(remainders, key, left)
    return (quotients + remainders // counts).astype(data.dtype)


def scatter(data: Any, indices: Any, updates: Any, axis: int = 0) -> Any:
    """ONNX's older Scatter: `scatter_elements` without a reduction."""
    return scatter_elements(data, indices, updates, axis)


def upsample_nearest(x: Any, scale: Any) -> Any:
    """Repeat along every axis after the first two. `scale` is one integer, or one for each such axis."""
    x = _array(x)
    if x.ndim < 3:
        raise ValueError(f"ix.upsample_nearest needs at least 3 axes, not {x.ndim}")
    scales = [operator.index(factor) for factor in as_sequence(scale)]
    if is_integer(scale):
        scales *= x.ndim - 2
    if len(scales) != x.ndim - 2 or min(scales) < 1:
        raise ValueError(f"scale must be a positive integer, or {x.ndim - 2} of them, not {scale!r}")
    lines = (_arange(n * factor) // factor for n, factor in zip(x.shape[2:], scales))
    return materialize(oindex(x)[(slice(None), slice(None), *lines)])
