"""Any strided view of an axis, by slices, pads, reshapes and broadcasts whose number does not depend on its size."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

from ixir.dialect_emitters.stablehlo.slicing.grids import Grid, Name


class Walk(NamedTuple):
    """An axis of the view."""

    name: Name
    stride: int
    length: int


def reach(walks: Sequence[Walk]) -> tuple[int, int]:
    """Return the offset of the view's lowest element from its first, and the span from there through its highest."""
    moves = [walk.stride * (walk.length - 1) for walk in walks]
    return sum(min(move, 0) for move in moves), sum(map(abs, moves)) + 1


def strided(grid: Grid, axis: Name, start: int, walks: Sequence[Walk]) -> Grid:
    """Return the grid with the walks in place of an axis. Each has a stride, and more than one position."""
    if not walks:
        return grid.cut(axis, start, 1).split(axis, {})
    if len(walks) == 1:
        return grid.cut(axis, start, walks[0].length, walks[0].stride).renamed(axis, walks[0].name)
    grid = _forwards(grid, axis, start + reach(walks)[0], [walk._replace(stride=abs(walk.stride)) for walk in walks])
    for walk in walks:
        grid = grid.cut(walk.name, walk.length - 1, walk.length, -1) if walk.stride < 0 else grid
    return grid


def _forwards(grid: Grid, axis: Name, start: int, walks: list[Walk]) -> Grid:
    walks = sorted(walks, key=lambda walk: walk.stride)
    # Two walks that overlap along one line are windows of it. Taking the line first drops what lies between.
    for fine, coarse in permutations(walks, 2):
        step, rest = divmod(coarse.stride, fine.stride)
        if not rest and step < fine.length:
            line = Walk(object(), fine.stride, fine.length + step * (coarse.length - 1))
            grid = strided(grid, axis, start, [line, *(walk for walk in walks if walk not in (fine, coarse))])
            return _rows(grid, line.name, 0, coarse._replace(stride=step), fine.length).renamed(line.name, fine.name)
    *inner, outer = walks
    return strided(_rows(grid, axis, start, outer, reach(inner)[1]), axis, 0, inner)


def _rows(grid: Grid, axis: Name, start: int, walk: Walk, width: int) -> Grid:
    """Return the next `width` elements at each position of a walk. They keep the axis's name."""
    name, stride, length = walk
    blocks, block = -(-width // stride), object()
    grid = grid.cut(axis, start, (length + blocks - 1) * stride).split(axis, {name: length + blocks - 1, axis: stride})
    if blocks > 1:
        line = object()
        grid = _shifted_copies(grid.renamed(name, line), line, Walk(name, 1, length), Walk(block, 1, blocks))
        grid = grid.merged([block, axis], axis)
    return grid.cut(axis, 0, width)


def _shifted_copies(grid: Grid, line: Name, *walks: Walk) -> Grid:
    """Return `line[i + j]`. Copies of a line, cut into rows that are one longer, each start one later."""
    few, many = sorted(walks, key=lambda walk: walk.length)
    copies = grid.stretched(few.name, few.length, grid.names.index(line)).merged([few.name, line], line)
    return _rows(copies, line, 0, few._replace(stride=grid.length(line) + 1), many.length).renamed(line, many.name)
