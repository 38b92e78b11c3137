"""Selection: where only a few ranks of a sort are read, as by a median, only their neighbours are sorted.

A span of ranks near one end gets a tournament. Any other gets two keys from a sample that enclose it. The elements
between such keys are listed and sorted, and counting the others says where they belong. So each rank that is read holds
just what the whole sort would put there.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from ixir.dialect_emitters.kernels.algebra import (
    ZERO,
    Substitution,
    apply,
    clamped,
    dense_offset,
    linear,
    plus,
    scaled,
    unravel,
)
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Nest, Reduction, Var, find, volume
from ixir.dialect_emitters.kernels.hazards import spill
from ixir.dialect_emitters.kernels.sort_keys import sort_keys
from ixir.dialect_emitters.kernels.sorting import FEW_RANKS, Rows, sort_steps, worth_selecting
from ixir.dialect_emitters.kernels.steps import Accumulate, Branch, Compress, Step, Store
from ixir.dialect_emitters.kernels.tournament import suits_tournament, tournament_steps
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64, limits
from ixir.frontend.ir.graph import Graph, Node, Value, bound, capacity
from ixir.frontend.ir.interpreter import Interpreter, ancestry
from ixir.frontend.ir.passes.sort_ends import LARGE_SORT, SMALLEST_SELECTED, PartialSort
from ixir.frontend.ir.primitives import Index, Transpose

_MOST_SPANS = 4
_LIKELY_SHARE, _LARGEST_SHARE = 8, 4  # one in so many elements may be listed: on average, and in any one run
_SAMPLED = 32  # one in so many elements is in the sample
_LARGEST_SAMPLE = 1 << 14
_DEVIATIONS = 3.5  # of a rank's place in the sample, by which the keys lie outside it


def ranks_read(graph: Graph, sorted_: Value) -> list[range] | None:
    """Return spans along the last axis of a large sort, outside which nothing reads it, if there are such."""
    length, spans = bound(sorted_.shape[-1]), []
    if isinstance(sorted_.op, PartialSort):
        return list(sorted_.op.spans) or None
    if capacity(sorted_.shape) < SMALLEST_SELECTED or not isinstance(sorted_.shape[-1], int):
        return None
    axes = {sorted_: sorted_.ndim - 1}  # of the ranks, in the result and in its transposes
    for node in graph.walk():
        if not any(operand in axes for operand in node.operands):
            continue
        if isinstance(node.op, Transpose):
            axes[node.result] = node.op.perm.index(axes[node.operands[0]])
        elif isinstance(node.op, Index) and not any(key in axes for key in node.operands[1:]):
            spans += _spans(node, node.op, axes[node.operands[0]], length)
        else:
            return None
    regions = (region for node in graph.walk() for region in node.op.regions.values())
    if any(output in axes for region in (graph, *regions) for output in region.outputs):
        return None
    joined: list[range] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if joined and span.start <= joined[-1].stop + length // _LARGEST_SAMPLE + 1:
            joined[-1] = range(joined[-1].start, max(span.stop, joined[-1].stop))
        else:
            joined.append(span)
    return joined if 0 < len(joined) <= _MOST_SPANS else None


def _spans(node: Node, op: Index, axis: int, length: int) -> list[range]:
    for part in op.schema.slices:
        if part.axis == axis:
            walk = range(part.start, part.stop, part.step)
            return [range(min(walk[0], walk[-1]), max(walk[0], walk[-1]) + 1)] if walk else []
    ranks = next((positions.array for positions in op.schema.lists if positions.axis == axis), None)
    if key := op.schema.split(node.operands[1:])[0].get(axis):
        low, high = key.interval or limits(INT64)
        if low >= 0 and high < length and high - low <= length // _LIKELY_SHARE:
            return [range(low, high + 1)]
        if key.is_constant and capacity(key.shape) < LARGE_SORT:
            (interpreter := Interpreter()).run_nodes(ancestry(key)[0])
            ranks = interpreter.values[key].astype(INT64)
    if ranks is None or not ((-length <= ranks) & (ranks < length)).all():
        return [range(length)]
    return [range(rank, rank + 1) for rank in np.unique(ranks % length).tolist()]


class _Bracket(NamedTuple):
    """Keys of each row that enclose a span of ranks."""

    ranks: range
    low: Expr
    high: Expr

    def holds(self, key: Expr) -> Expr:
        return apply("logical_and", apply("greater_equal", key, self.low), apply("less_equal", key, self.high))


def selection_steps(copy: Store, along: Var, positions: bool, spans: Sequence[range]) -> list[Step] | None:
    """Return steps that store some spans of what `sort_steps` would, unless sorting it all is likely to be as fast."""
    length, is_static = along.bound, all(loop.is_static for loop in copy.loops)
    if copy.value.dtype.kind == "c" or not LARGE_SORT <= copy.size < 2**31 or not is_static:
        return None
    ends = [span for span in spans if suits_tournament(span, length)]
    others = [span for span in spans if span not in ends]
    if sum(_listed_by_sample(span, length) for span in others) * _LIKELY_SHARE > length:
        return None
    first: list[Store] = []
    if find(Nest, [copy.value]) or ((others or ends[1:]) and not isinstance(copy.value, Load)):
        first, copy = spill(copy, [copy.value], FEW_RANKS)
    middle = _Selection(copy, along).steps(others, positions) if others else []
    return [*first, *middle, *(step for span in ends for step in tournament_steps(copy, along, positions, span))]


def _sample_size(length: int) -> int:
    return min(length // _SAMPLED, _LARGEST_SAMPLE)


def _in_sample(span: range, length: int) -> tuple[int, int]:
    """Return two ranks in a sorted sample that very likely enclose a span. They may lie outside the sample."""
    size = _sample_size(length)

    def margin(share: float) -> float:
        return _DEVIATIONS * math.sqrt(size * share * (1 - share)) + 3

    low, high = span.start / length, span.stop / length
    return math.floor(low * size - margin(low)), math.ceil(high * size + margin(high))


def _listed_by_sample(span: range, length: int) -> float:
    low, high = _in_sample(span, length)
    return (high - low) * length / max(_sample_size(length), 1)


class _Selection:
    """Builds the steps. Expressions are in the loops of `copy`, of which the last runs `along` a row."""

    def __init__(self, copy: Store, along: Var) -> None:
        self._copy, self._along, self._rows = copy, along, copy.loops[:-1]
        (self._key,) = sort_keys(copy.value)
        self._steps: list[Step] = []
        self._sample: Expr | None = None
        size = max(_sample_size(along.bound), 1)
        self._drawn = Var(Const(size), size)

    def steps(self, spans: Sequence[range], positions: bool) -> list[Step]:
        copy, key = self._copy, self._key
        brackets = [*map(self._bracket, spans)]
        tests = [bracket.holds(key) for bracket in brackets]
        # A sample can mislead. Its row is then listed whole.
        doubts = [doubt for bracket in brackets for doubt in self._doubts(bracket)]
        keep = reduce(lambda a, b: apply("logical_or", a, b), [*tests, *doubts])
        count, places = Buffer(INT64, 1, reason=FEW_RANKS), Buffer(np.dtype(np.uint32), copy.size, reason=FEW_RANKS)
        place = apply("cast", dense_offset(copy.loops), dtype=places.dtype)
        self._steps.append(Compress(copy.loops, copy.nodes, keep, ((places, place),), count))
        most, is_few = (
            copy.size // _LARGEST_SHARE,
            Buffer(BOOL, 1, reason="whether ties leave a selection few elements"),
        )
        self._steps.append(Store((), copy.nodes, is_few, ZERO, apply("less_equal", Load(count, ZERO), Const(most))))
        before, self._steps = self._steps, []
        self._place(brackets, keep, Var(Load(count, ZERO), most), places, positions)
        otherwise = sort_steps(copy, self._along, positions, worth_selecting(spans, self._along.bound))
        return [*before, Branch(copy.nodes[0], is_few, self._steps, otherwise)]

    def _stored(self, value: Expr, *inner: Var) -> Load:
        loops = (*self._rows, *inner)
        buffer = Buffer(value.dtype, volume(loops), reason=FEW_RANKS)
        self._steps.append(Store(loops, self._copy.nodes, buffer, dense_offset(loops), value))
        return Load(buffer, dense_offset(loops))

    def _at(self, position: Expr, expr: Expr) -> Expr:
        return Substitution({self._along: position})(expr)

    def _count(self, condition: Expr) -> Load:
        return self._stored(Reduction("add", (self._along,), apply("cast", condition, dtype=INT64)))

    def _bracket(self, span: range) -> _Bracket:
        return _Bracket(span, *map(self._from_sample, _in_sample(span, self._along.bound)))

    def _from_sample(self, rank: int) -> Expr:
        drawn, dtype = self._drawn, self._key.dtype
        if not 0 <= rank < drawn.bound:
            return Const(limits(dtype)[rank > 0], dtype)
        if self._sample is None:
            # A place that moves within each stretch keeps periodic data from deceiving the sample.
            stretch = self._along.bound // drawn.bound
            hashed = apply(
                "floor_divide", apply("remainder", scaled(drawn, 0x9E3779B1), Const(2**32)), Const(2**32 // stretch + 1)
            )
            sampled = self._at(plus(scaled(drawn, stretch), hashed), self._key)
            steps, self._sample = Rows(replace(self._copy, loops=(*self._rows, drawn)), drawn).sorted([sampled])
            self._steps += steps
        return self._stored(Substitution({drawn: Const(rank)})(self._sample))

    def _doubts(self, bracket: _Bracket) -> Iterator[Expr]:
        yield apply("greater", self._count(apply("less", self._key, bracket.low)), Const(bracket.ranks.start))
        yield apply("less", self._count(apply("less_equal", self._key, bracket.high)), Const(bracket.ranks.stop))

    def _place(self, brackets: Sequence[_Bracket], keep: Expr, entry: Var, places: Buffer, positions: bool) -> None:
        """Sort the listed elements by row, key and position, and store each span from there."""
        copy, along = self._copy, self._along

        def listed(number: Expr) -> Substitution:
            place = apply("minimum", Load(places, number), Const(copy.size - 1, places.dtype))
            coordinates = unravel(apply("cast", place, dtype=INT64), [loop.length for loop in copy.loops])
            return Substitution(dict(zip(copy.loops, coordinates)))

        keys = [apply("cast", dense_offset(self._rows), dtype=INT32)] if self._rows else []
        steps, found = Rows(replace(copy, loops=(entry,)), entry).ordered([*map(listed(entry), (*keys, self._key))])
        self._steps += steps
        start = self._row_start(keep)
        for ranks, low, _ in brackets:
            step = Var(Const(len(ranks)), len(ranks))
            rank = plus(step, ranks.start)
            left_out = self._count(apply("logical_and", apply("logical_not", keep), apply("less", self._key, low)))
            number = linear([(start, 1), (rank, 1), (left_out, -1)])
            # Whatever another thread does to the input meanwhile, no access leaves its buffer.
            origin = Substitution({entry: clamped(number, entry.bound)})(found)
            value = listed(clamped(origin, entry.bound))(along if positions else copy.value)
            self._steps.append(
                Store((*self._rows, step), copy.nodes[:1], copy.buffer, self._at(rank, copy.offset), value)
            )

    def _row_start(self, keep: Expr) -> Expr:
        """Return where each row's elements start in the list."""
        if not self._rows:
            return ZERO
        kept = self._count(keep)
        row, ends = Var(Const(kept.buffer.size), kept.buffer.size), Buffer(INT64, kept.buffer.size, reason=FEW_RANKS)
        self._steps.append(Accumulate((row,), self._copy.nodes, ends, row, Load(kept.buffer, row), "add", (row,)))
        return linear([(Load(ends, kept.offset), 1), (kept, -1)])
