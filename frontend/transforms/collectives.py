"""Collectives: how the examples of a named axis communicate under `vmap` or `pmap`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, INT64
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import apply, cast, constant, dim_value
from ixir.frontend.ir.primitives.collective import AllGather, AllReduce, Permute
from ixir.frontend.ir.rules import MappedAxis
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import kind_of, length
from ixir.frontend.transforms import pytrees
from ixir.frontend.transforms.vmap import scope


def axis_index(name: Hashable) -> Any:
    """This example's position on a named axis, as int32. Over a tuple of names, the first is the slowest."""
    axes, index = _axes(name), constant(0, INT64)
    for axis in axes:
        index = apply("add", apply("multiply", index, dim_value(axis.size)), axis.index)
    return Array.result(cast(index, INT32))


def psum(x: Any, name: Hashable) -> Any:
    """The sum over one named axis or a tuple of them. `psum(1, name)` is the number of examples, a Python int."""
    axes = _axes(name)

    def summed(leaf: Any) -> Any:
        if type(leaf) in (bool, int, float, complex):
            return leaf * length(extents.size(axis.size for axis in axes))
        return _each(lambda value: cast(_sum(value, axes), INT64 if value.dtype == BOOL else value.dtype), leaf)

    return pytrees.mapped(summed, x)


def pmean(x: Any, name: Hashable) -> Any:
    """The mean over one named axis or a tuple of them. That of integers is float64."""
    axes = _axes(name)

    def mean(value: Value) -> Value:
        value = value if value.dtype.kind in "fc" else cast(value, FLOAT64)
        summed, count = _sum(value, axes), dim_value(extents.size(axis.size for axis in axes))
        return cast(apply("divide", summed, cast(count, summed.dtype)), value.dtype)

    return _each(mean, x)


def pmax(x: Any, name: Hashable) -> Any:
    """The maximum over one named axis or a tuple of them."""
    return _extreme("maximum", x, _axes(name))


def pmin(x: Any, name: Hashable) -> Any:
    """The minimum over one named axis or a tuple of them."""
    return _extreme("minimum", x, _axes(name))


def all_gather(x: Any, name: Hashable) -> Any:
    """Every example's `x`, stacked on a new first axis."""
    return _each(AllGather((_axis(name),)).on, x)


def ppermute(x: Any, name: Hashable, pairs: Iterable[tuple[int, int]]) -> Any:
    """For each `(source, target)`, example `target` gets the `x` of example `source`. The others get zeros."""
    axis = _axis(name)
    size = extents.static(axis.size, "ppermute over a length")
    routes = tuple((operator.index(source), operator.index(target)) for source, target in pairs)
    for ends in zip(*routes):
        if len(set(ends)) < len(ends) or not all(0 <= end < size for end in ends):
            raise ValueError(f"ppermute needs distinct sources and distinct targets in range({size}), not {routes}")
    return _each(Permute((axis,), routes).on, x)


def _axis(name: Hashable) -> MappedAxis:
    """Return the innermost axis of that name."""
    if isinstance(name, tuple):
        raise TypeError(f"this collective takes one axis name, not the tuple {name!r}")
    named = [axis for axis in scope.axes if axis.name is not None]
    for axis in reversed(named):
        if axis.name == name:
            return axis
    hint = f"The names here are {', '.join(map(repr, named))}" if named else "Name one with pmap's or vmap's axis_name"
    raise NameError(f"the axis name {name!r} is unbound. {hint}")


def _axes(name: Hashable) -> tuple[MappedAxis, ...]:
    axes = tuple(map(_axis, name if isinstance(name, tuple) else (name,)))
    if not axes or len(set(axes)) < len(axes):
        raise ValueError(f"a tuple of axis names needs at least one, and none twice, not {name!r}")
    return axes


def _each(function: Callable[[Value], Value], tree: Any) -> Any:
    def convert(leaf: Any) -> Array | None:
        if leaf is None:
            return None
        result = Array.of(function(pytrees.leaf_array(leaf).value))
        result.is_scalar = not result.ndim and bool(kind_of(leaf) or not isinstance(leaf, Array) or leaf.is_scalar)
        return result

    return pytrees.mapped(convert, tree)


def _sum(value: Value, axes: tuple[MappedAxis, ...]) -> Value:
    return AllReduce(axes, "add").on(cast(value, {BOOL: INT64, FLOAT16: FLOAT32}.get(value.dtype, value.dtype)))


def _extreme(function: str, tree: Any, axes: tuple[MappedAxis, ...]) -> Any:
    def extreme(value: Value) -> Value:
        if value.dtype.kind == "c":
            raise TypeError(f"the {function} over a named axis needs real values, not {value.dtype}")
        working = {BOOL: np.dtype(np.uint8), FLOAT16: FLOAT32}.get(value.dtype, value.dtype)
        return cast(AllReduce(axes, function).on(cast(value, working)), value.dtype)

    return _each(extreme, tree)
