"""Strides and memory orders as NumPy chooses them. They decide whether a later reshape is a view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from ixir.frontend.ir.graph import Shape, bound, bounds

Order: TypeAlias = tuple[int, ...]  # axes, slowest first
Strides: TypeAlias = tuple[int, ...]  # in elements, or see `in_units`


def dense_strides(shape: Shape, order: Order | None = None) -> Strides:
    """Return the strides of a contiguous array, by default in C order. An extent counts as its bound."""
    strides, stride = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = stride
        stride *= max(bound(shape[axis]), 1)
    return tuple(strides)


def in_units(shape: Shape, byte_strides: Sequence[int], itemsize: int) -> tuple[Strides, int]:
    """Return strides in elements, or in bytes if elements do not divide them, and the size of that unit in bytes."""
    whole = 0 in shape or all(dim == 1 or stride % itemsize == 0 for dim, stride in zip(shape, byte_strides))
    unit = itemsize if whole else 1
    return tuple(stride // unit for stride in byte_strides), unit


def is_contiguous(shape: Shape, strides: Strides, order: Order | None = None) -> bool:
    expected = dense_strides(shape, order)
    return 0 in shape or all(dim == 1 or a == b for dim, a, b in zip(shape, strides, expected))


def order_like(shape: Shape, strides: Strides) -> Order:
    """Return the order of `copy(order="K")`."""
    axes = tuple(range(len(shape)))
    for candidate in (axes, axes[::-1]):
        if is_contiguous(shape, strides, candidate):
            return candidate
    return tuple(sorted(axes, key=lambda axis: -abs(strides[axis])))


def iteration_order(ndim: int, operands: Sequence[tuple[Shape, Strides]]) -> Order:
    """Return the order of a ufunc's result: the operands' own where they agree, and C order where they do not."""
    columns = [
        [0] * (ndim - len(shape)) + [0 if dim == 1 else abs(stride) for dim, stride in zip(shape, strides)]
        for shape, strides in operands
    ]
    fastest_first: list[int] = []
    for axis in reversed(range(ndim)):
        place = len(fastest_first)
        for candidate in reversed(range(place)):
            other = fastest_first[candidate]
            votes = [column[axis] < column[other] for column in columns if column[axis] and column[other]]
            if votes and not all(votes):
                break
            if votes:
                place = candidate
        fastest_first.insert(place, axis)
    return tuple(fastest_first[::-1])


def reach(shape: Shape, strides: Strides) -> tuple[int, int]:
    """Return the lowest and highest offset of any element from the first."""
    spans = [stride * max(dim - 1, 0) for dim, stride in zip(bounds(shape), strides)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


def is_nested(shape: Shape, strides: Strides) -> bool:
    """Return whether each axis steps over all the faster ones, which proves that no two elements overlap."""
    covered = 0
    for stride, dim in sorted(zip(map(abs, strides), bounds(shape))):
        if dim > 1 and stride <= covered:
            return 0 in shape
        covered += stride * (dim - 1)
    return True
