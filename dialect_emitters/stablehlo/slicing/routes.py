"""Finding the route of an access: a small graph of slices, pads, reshapes, broadcasts and joins that reads it.

An affine position is a strided view. Any other is taken apart until it is affine: a division splits a loop in two, a
comparison cuts it into pieces, and either of them on a sum is first done for every value that the sum can have.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ixir.dialect_emitters.kernels import algebra
from ixir.dialect_emitters.kernels.algebra import Substitution, division, linear, plus, scaled, terms_of
from ixir.dialect_emitters.kernels.expr import Apply, Const, Expr, Var, find
from ixir.dialect_emitters.stablehlo.slicing.formulas import (
    Addresses,
    NeedsGather,
    coordinate,
    exact,
    is_negative,
    loop,
)
from ixir.dialect_emitters.stablehlo.slicing.grids import Grid, Name
from ixir.dialect_emitters.stablehlo.slicing.primitives import sliced
from ixir.dialect_emitters.stablehlo.slicing.strides import Walk, reach, strided
from ixir.frontend.ir.builder import building
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Graph, Type, Value, bound, capacity, unaliased
from ixir.frontend.ir.passes.dead_code import prune

_MOST_STEPS = 48
# No array on a route is more than so many times the source and the selection together.
_MOST_GROWTH = 16


def find_route(source: Type, addresses: Addresses, value: Callable[[Expr], Value], *, inside: bool) -> Graph:
    """Return the graph that reads some addresses, or raise `NeedsGather`.

    `value` emits a formula without loops. Unless all are `inside`, a position beyond the source reads anything.
    """
    x, loops = Value(*source), [axis for axis in addresses.axes if isinstance(axis, Var)]
    lengths = (axis.bound if isinstance(axis, Var) else x.shape[axis] for axis in addresses.axes)
    most = _MOST_GROWTH * (capacity(x.shape) + capacity(lengths))
    with building([x], region=True) as route:
        grid = _Router(value, most).select(Grid(x, tuple(range(x.ndim))), addresses.positions, loops, inside)
        selected = grid.arranged(addresses.axes).value
        # The schema needs an operation to stand on.
        route.outputs = [sliced(selected, 0, range(bound(selected.shape[0]))) if unaliased(selected) is x else selected]
    if any(capacity(node.result.shape) > most for node in prune(route).nodes):
        raise NeedsGather
    return route


def _ordered(loops: frozenset[Var]) -> list[Var]:
    return sorted(loops, key=lambda variable: variable.serial)


def _is_affine(expr: Expr) -> bool:
    return all(isinstance(term, Var) or not term.free for term in terms_of(expr)[0])


def _single(expr: Expr) -> tuple[Var, int, int] | None:
    """Return `(v, a, b)` where the expression is `a * v + b`."""
    terms, constant = terms_of(expr)
    (term, factor), *others = terms.items()
    return (term, factor, constant) if isinstance(term, Var) and not others else None


class _Router:
    """Each step replaces axes of a grid by loops. `inside` says that every position lies within its axis."""

    def __init__(self, value: Callable[[Expr], Value], most: int) -> None:
        self._value, self._most, self._steps = value, most, 0

    def select(self, grid: Grid, positions: Mapping[Any, Expr], loops: Sequence[Var], inside: bool) -> Grid:
        """Read each axis at its position. Axes that share a loop are read as one, and those that shrink most first."""
        groups: list[tuple[list[Name], frozenset[Var]]] = []
        for axis in sorted(positions, key=grid.names.index):
            linked = [group for group in groups if group[1] & positions[axis].free]
            axes = sorted([axis, *(name for names, _ in linked for name in names)], key=grid.names.index)
            groups = [group for group in groups if group not in linked]
            groups.append((axes, frozenset().union(*(positions[name].free for name in axes))))
        groups.sort(key=lambda group: capacity(v.bound for v in group[1]) / capacity(map(grid.length, group[0])))
        for axes, _ in groups:
            position = algebra.ravel([positions[axis] for axis in axes], [Const(grid.length(axis)) for axis in axes])
            grid = self._take(grid.merged(axes, axes[0]), axes[0], position, inside)
        return self._with(grid, loops)

    @staticmethod
    def _with(grid: Grid, loops: Sequence[Var], home: int = 0) -> Grid:
        """Add the loops that no position depends on, each next to its neighbour, or else as the axis `home`."""
        for place, variable in enumerate(loops):
            if variable not in grid.names:
                later = [grid.names.index(other) for other in loops if other in grid.names]
                axis = grid.names.index(loops[place - 1]) + 1 if place else min(later, default=home)
                grid = grid.stretched(variable, variable.bound, axis)
        return grid

    def _take(self, grid: Grid, axis: Name, position: Expr, inside: bool) -> Grid:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise NeedsGather
        if _is_affine(position):
            return self._affine(grid, axis, position, inside)
        obstacles = [
            found
            for found in find(Apply, [position])
            if found.free and (found.function == "less" or _divisor(found)) and _is_affine(found.children[0])
        ]
        for obstacle in obstacles:
            match _single(exact(obstacle.children[0])), _divisor(obstacle):
                case (variable, factor, constant), 0:
                    first = constant < 0
                    at = bisect_left(range(variable.bound), True, key=lambda i: (factor * i + constant < 0) != first)
                    return self._pieces(grid, axis, position, variable, at, inside)
                case (variable, 1, constant), size if constant % size + variable.bound < 2 * size:
                    return self._pieces(grid, axis, position, variable, size - constant % size, inside)
                case (variable, 1, constant), size:
                    return self._blocks(grid, axis, position, variable, size, constant % size)
        return self._table(grid, axis, position, obstacles)

    def _affine(self, grid: Grid, axis: Name, position: Expr, inside: bool) -> Grid:
        terms, constant = terms_of(position)
        walks = [Walk(variable, terms[variable], variable.bound) for variable in _ordered(position.free)]
        if len(walks) == len(terms):
            return strided(grid, axis, constant, walks)
        back, span = reach(walks)
        lowest = linear(((term, factor) for term, factor in terms.items() if not term.free), constant + back)
        # A dynamic slice that sticks out is moved inside, so the axis is padded to hold all that can matter.
        overhangs = (0, 0) if inside else (-lowest.range[0], lowest.range[1] + span - grid.length(axis))
        low, high = (min(max(overhang, 0), span - 1) for overhang in overhangs)
        grid = grid.padded(axis, low, max(high, span - low - grid.length(axis)))
        return strided(grid.window(axis, self._value(plus(lowest, low)), span), axis, -back, walks)

    def _instead(self, grid: Grid, axis: Name, position: Expr, old: Var, new: Expr, inside: bool, *own: Var) -> Grid:
        """Return the elements with a formula of its `own` loops in place of one loop."""
        loops = [part for other in _ordered(position.free) for part in (own if other is old else [other])]
        return self._with(
            self._take(grid, axis, Substitution({old: new})(position), inside), loops, grid.names.index(axis)
        )

    def _pieces(self, grid: Grid, axis: Name, position: Expr, variable: Var, at: int, inside: bool) -> Grid:
        """Read a loop in two pieces, cut at a position, and join them."""
        head, tail = (
            self._instead(grid, axis, position, variable, plus(coordinate(v), start), inside, v).renamed(v, variable)
            for v, start in ((loop(at), 0), (loop(variable.bound - at), at))
        )
        return head.joined(variable, tail)

    def _blocks(self, grid: Grid, axis: Name, position: Expr, variable: Var, size: int, skipped: int) -> Grid:
        """Read whole blocks that cover the loop, which starts so many positions into the first."""
        outer, inner = loop(-(-(skipped + variable.bound) // size)), loop(size)
        new = plus(scaled(outer, size), inner, -skipped)
        grid = self._instead(grid, axis, position, variable, new, False, outer, inner)
        return grid.merged([outer, inner], variable).cut(variable, skipped, variable.bound)

    def _table(self, grid: Grid, axis: Name, position: Expr, obstacles: list[Apply]) -> Grid:
        """Return the elements for every value of a sum, or of a scalar condition, and then those for its own values."""
        if obstacles:
            key = obstacles[0].children[0]
            low, high = key.range
            if high - low > self._most:
                raise NeedsGather
            row = loop(high - low + 1)
            tabled, key = _replaced(position, key, plus(row, low)), plus(key, -low)
        else:
            choices = (x.children[0] for x in find(Apply, [position]) if x.function == "where" and x.free)
            if (condition := next((choice for choice in choices if not choice.free), None)) is None:
                raise NeedsGather
            row, key = loop(2), algebra.apply("cast", condition, dtype=INT64)
            tabled = Substitution({condition: is_negative(scaled(row, -1))})(position)
        table = self._with(self._take(grid, axis, tabled, False), [row])
        positions: dict[Name, Expr] = {row: key}
        for variable in _ordered(key.free & tabled.free):
            name = object()
            table, positions[name] = table.renamed(variable, name), variable
        return self.select(table, positions, [], True)


def _divisor(expr: Expr) -> int:
    """Return the divisor of a quotient or a remainder by a constant, and 0 for anything else."""
    found = division(expr)
    return found[1] if found else 0


def _replaced(root: Expr, old: Expr, new: Expr) -> Expr:
    """Return `root` with an affine expression replaced, by solving it for its finest loop."""
    terms, _ = terms_of(old)
    pivot = min(_ordered(old.free), key=lambda variable: abs(terms[variable]))

    def rule(expr: Expr) -> Expr:
        times, rest = divmod(terms_of(expr)[0].get(pivot, 0), terms[pivot]) if expr.dtype == INT64 else (0, 0)
        return linear([(expr, 1), (old, -times), (new, times)]) if times and not rest else expr

    return Substitution(rule=rule)(root)
