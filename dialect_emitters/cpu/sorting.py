"""Sorting on a CPU: a merge sort whose steps are bitonic networks on vectors, so that no branch depends on a key."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.memrefs import load, store
from ixir.dialect_emitters.kernels.steps import SortRows
from ixir.dialect_emitters.linalg.scalars import constant, term, to_index
from ixir.dialect_emitters.linalg.structured import for_loop, if_else
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import BOOL, INT64, limits

_EQUAL, _LESS = 0, 2  # arith.cmpi's predicates

Block = list[Handle]  # consecutive records, as a vector for each of their words


class Levels(NamedTuple):
    """Level 0 sorts runs of two blocks, and each further level merges pairs of runs."""

    block: int
    local: int  # the last level of the first launch. Each later one is a launch of its own
    last: int

    @staticmethod
    def of(step: SortRows) -> Levels:
        record = sum(key.dtype.itemsize for key in step.keys)
        block = min(thresholds.SORT_BLOCK // record, 1 << (step.bound - 1).bit_length() - 1)
        block = 1 << block.bit_length() - 1

        def reaching(length: int) -> int:
            return (-(-length // (2 * block)) - 1).bit_length()

        longest = (
            thresholds.CACHED_RUN
            if step.rows.range[1] > 1
            else min(max(step.bound // 4, thresholds.SHARED_RUN), thresholds.CACHED_RUN)
        )
        return Levels(block, reaching(min(step.bound, longest)), reaching(step.bound))

    def of_run(self, length: Term) -> tuple[Term, Term]:
        """Return `local` and `last` for the length that the rows have in this run."""
        last = constant(0)
        for level in range(self.last):
            last += (length > 2 * self.block << level).convert(INT64)
        return last.call("minimum", self.local), last

    def run(self, level: Term) -> Term:
        return constant(2 * self.block) << level

    def runs(self, length: Term, level: Term) -> Term:
        """Return how many runs a row has after this level."""
        return (self.run(level) + length.call("maximum", 1) - 1) / self.run(level)


class MergeSort:
    """Emits the tasks of a `SortRows`. Runs move between the two halves of a row's pitch, and end in the first."""

    def __init__(self, step: SortRows, keys: Sequence[Handle], evaluate: Callable[..., Term]) -> None:
        ir.Context.current.dialects["vector"]
        self._length, self._pitch, self._first_row = map(evaluate, (step.length, step.pitch, step.first_row))
        self._keys, self._levels = keys, Levels.of(step)
        self._block, self._dtype = self._levels.block, step.keys[0].dtype
        self._vector = ir.VectorType.get([self._block], mlir.scalar_type(self._dtype))

    def task(self, task: Term, level: Term) -> None:
        """Make one of the runs that there are after a launch that ends at this level."""
        levels, pair = self._levels, 2 * self._block
        runs, width = levels.runs(self._length, level), levels.run(level)
        local, last = levels.of_run(self._length)
        row, begin = (self._first_row + task / runs) * self._pitch, task % runs * width
        end = (begin + width).call("minimum", (self._length + (pair - 1)) / pair * pair)

        def half(level: Term) -> Term:
            return row + ((last - level) & 1) * (self._pitch / 2)

        def start() -> None:
            largest = constant(limits(self._dtype)[1], self._dtype)
            for padding in _range(self._length.call("maximum", begin), end, constant(1)):
                for key in self._keys:
                    store(largest, key, to_index(row + padding))
            for at in _range(begin, end, constant(pair)):
                stages = [stage for bits in range(1, pair.bit_length()) for stage in _merging(bits)]
                low, high = _network(self._load(row + at), self._load(row + at + self._block), stages)
                self._store(low, half(constant(0)) + at)
                self._store(high, half(constant(0)) + at + self._block)

        is_first = level.equal(local)
        if_else(is_first.handle, [], start)
        if levels.last:
            for current in _range(is_first.where(1, level), level + 1, constant(1)):
                source, target, run = half(current - 1), half(current), levels.run(current)
                for at in _range(begin, end, run):
                    middle, stop = (source + (at + part).call("minimum", end) for part in (run / 2, run))
                    self._merge(source + at, middle, stop, target + at)

    def _merge(self, first: Term, middle: Term, end: Term, target: Term) -> None:
        """Hold the largest block so far, and merge it with the block whose head is the smaller of the two next."""

        def head(position: Term) -> list[Handle]:
            return [load(key, to_index(position.call("minimum", end - 1)), self._dtype).handle for key in self._keys]

        def step(count: Term, carried: list[Handle]) -> list[Handle]:
            left, right = (term(handle, INT64) for handle in carried[:2])
            takes_right = (left >= middle) | ((right < end) & term(less(head(right), head(left)), BOOL))
            merging = _merging(self._block.bit_length())
            low, high = _network(carried[2:], self._load(takes_right.where(right, left)), merging)
            self._store(low, target + count * self._block)
            moved = takes_right.convert(INT64) * self._block
            return [(left + self._block - moved).handle, (right + moved).handle, *high]

        carried = [(first + self._block).handle, middle.handle, *self._load(first)]
        loop = for_loop(to_index((end - first) / self._block - 1), carried, step)
        self._store(list(loop.results)[2:], target + (end - first) - self._block)

    def _load(self, position: Term) -> Block:
        return [mlir.value("vector.load", [key, to_index(position)], self._vector) for key in self._keys]

    def _store(self, block: Block, position: Term) -> None:
        for word, key in zip(block, self._keys):
            mlir.create("vector.store", [word, key, to_index(position)])


def _range(start: Term, stop: Term, step: Term) -> Iterator[Term]:
    """Emit an `scf.for`, whose body is that of a Python `for` statement."""
    loop = mlir.create("scf.for", [start.handle, stop.handle, step.handle], regions=1)
    with mlir.block(loop, [start.handle.type]) as (position,):
        yield term(position, INT64)
        mlir.create("scf.yield")


def _merging(bits: int) -> list[int]:
    """Return the stages that merge sorted halves of `2 ** bits` records.

    In each, record `i` meets record `i ^ stage`.
    """
    return [2**bits - 1, *(2**bit for bit in reversed(range(bits - 1)))]


def _network(low: Block, high: Block, stages: Sequence[int]) -> tuple[Block, Block]:
    """Emit a sorting network on two blocks.

    Each stage lines up its pairs lane by lane, moving as few records as it can. Only the end restores the order.
    """
    size = low[0].type.shape[0]
    lanes, apart = list(range(2 * size)), size  # the record in each lane, and the bit that is set in all of `high`

    def picked(records: Sequence[int]) -> Block:
        mask = [lanes.index(record) for record in records]
        return [mlir.value("vector.shuffle", [a, b], a.type, mask=mask) for a, b in zip(low, high)]

    for stage in stages:
        bit = 1 << stage.bit_length() - 1
        firsts = [record ^ bit ^ apart if record & bit else record for record in lanes[:size]]
        seconds = [record ^ stage for record in firsts]
        low, high = _ordered(picked(firsts), picked(seconds))
        lanes, apart = firsts + seconds, bit
    return picked(range(size)), picked(range(size, 2 * size))


def _ordered(a: Block, b: Block) -> tuple[Block, Block]:
    swaps = less(b, a)

    def chosen(swapped: Block, kept: Block) -> Block:
        return [mlir.value("arith.select", [swaps, x, y], x.type) for x, y in zip(swapped, kept)]

    return chosen(b, a), chosen(a, b)


def less(a: Sequence[Handle], b: Sequence[Handle]) -> Handle:
    """Compare records lexicographically, as scalars or lane by lane."""
    truth: Any = mlir.scalar_type(BOOL)
    if isinstance(a[0].type, ir.VectorType):
        truth = ir.VectorType.get(a[0].type.shape, truth)
    is_less = mlir.value("arith.cmpi", [a[0], b[0]], truth, predicate=_LESS)
    if len(a) == 1:
        return is_less
    equal = mlir.value("arith.cmpi", [a[0], b[0]], truth, predicate=_EQUAL)
    return mlir.value("arith.ori", [is_less, mlir.value("arith.andi", [equal, less(a[1:], b[1:])], truth)], truth)
