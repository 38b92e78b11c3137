"""Selection on a CPU: a quicksort that leaves every part alone in which no rank is wanted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import TypeAlias

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.memrefs import load, memref_type, store
from ixir.dialect_emitters.cpu.sorting import less
from ixir.dialect_emitters.kernels.steps import SortRows
from ixir.dialect_emitters.linalg.scalars import constant, term, to_index
from ixir.dialect_emitters.linalg.structured import annotate, for_loop, if_else, while_loop
from ixir.dialect_emitters.mlir import Handle
from ixir.frontend.ir.dtypes import BOOL, INT64, UINT64

Record: TypeAlias = list[Term]  # its words

_DEEPEST = 64  # parts that wait. The shorter of two goes first, so each is at most half the one before


class Quickselect:
    """Emits the tasks of a `SortRows` that has `wanted` ranks. Each task is a row."""

    def __init__(self, step: SortRows, keys: Sequence[Handle], evaluate: Callable[..., Term]) -> None:
        self._keys, self._dtype = keys, step.keys[0].dtype
        self._length, self._pitch = evaluate(step.length), evaluate(step.pitch)
        self._first_row = evaluate(step.first_row)
        self._wanted = [(evaluate(low), evaluate(high)) for low, high in step.wanted]
        self._waiting = mlir.value("memref.alloca", [], memref_type(INT64, 2 * _DEEPEST), **mlir.segments(0, 0))

    def task(self, row: Term) -> None:
        first = (self._first_row + row) * self._pitch

        def pushed(count: Term, begin: Term, end: Term) -> Term:
            store(begin, self._waiting, to_index(count * 2))
            store(end, self._waiting, to_index(count * 2 + 1))
            meets = reduce(or_, ((begin <= first + high) & (first + low < end) for low, high in self._wanted))
            return count + (meets & (end - begin > 1)).convert(INT64)

        def step(carried: list[Handle]) -> list[Handle]:
            count = term(carried[0], INT64) - 1
            begin, end = (load(self._waiting, to_index(count * 2 + word), INT64) for word in (0, 1))

            def finish() -> list[Handle]:
                self._sort_by_insertion(begin, end)
                return [count.handle]

            def divide() -> list[Handle]:
                below, above = self._partition(begin, end)
                is_longer = below - begin > end - above
                longer = is_longer.where(begin, above), is_longer.where(below, end)
                shorter = is_longer.where(above, begin), is_longer.where(end, below)
                return [pushed(pushed(count, *longer), *shorter).handle]

            is_short = end - begin <= thresholds.INSERTION_SORT
            return list(if_else(is_short.handle, [count.handle.type], finish, divide).results)

        start = pushed(constant(0), first, first + self._length)
        while_loop([start.handle], lambda carried: (term(carried[0], INT64) > 0).handle, step)

    def _partition(self, begin: Term, end: Term) -> tuple[Term, Term]:
        """Return the end of the records that are below a pivot, and the start of those that may be above it."""
        pivot = self._pivot(begin, end)
        below = self._move_forward(begin, end, lambda record: _less(record, pivot))
        # Where nothing is below it, its equals go first, so that ties too shorten the rest.
        above = self._move_forward(below, below.equal(begin).where(end, below), lambda record: ~_less(pivot, record))
        return below, above

    def _pivot(self, begin: Term, end: Term) -> Record:
        """Return the median of three records at scattered places, which no regular order defeats."""
        size, seed = (end - begin).convert(UINT64), (begin * 0x9E3779B1 + end).convert(UINT64)
        mixers = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
        a, b, c = (self._load(begin + (((seed * mixer) >> 16) % size).convert(INT64)) for mixer in mixers)
        low, high = _chosen(_less(b, a), b, a), _chosen(_less(b, a), a, b)
        return _chosen(_less(c, low), low, _chosen(_less(high, c), high, c))

    def _move_forward(self, begin: Term, end: Term, passes: Callable[[Record], Term]) -> Term:
        """Move the records that pass a test to the front, with no branch, and return where they end."""

        def step(count: Term, carried: list[Handle]) -> list[Handle]:
            front, record = term(carried[0], INT64), self._load(begin + count)
            self._store(self._load(front), begin + count)
            self._store(record, front)
            return [(front + passes(record).convert(INT64)).handle]

        loop = for_loop(to_index(end - begin), [begin.handle], step)
        annotate(loop, "unroll = <count = 4 : i32>")
        return term(loop.result, INT64)

    def _sort_by_insertion(self, begin: Term, end: Term) -> None:
        def insert(count: Term, _: list[Handle]) -> None:
            record = self._load(begin + count)

            def is_before(carried: list[Handle]) -> Handle:
                gap = term(carried[0], INT64)
                return ((gap > begin) & _less(record, self._load((gap - 1).call("maximum", begin)))).handle

            def shift(carried: list[Handle]) -> list[Handle]:
                gap = term(carried[0], INT64)
                self._store(self._load(gap - 1), gap)
                return [(gap - 1).handle]

            self._store(record, term(while_loop([(begin + count).handle], is_before, shift).result, INT64))

        annotate(for_loop(to_index(end - begin), [], insert), "unroll = <disable = true>")

    def _load(self, position: Term) -> Record:
        return [load(key, to_index(position), self._dtype) for key in self._keys]

    def _store(self, record: Record, position: Term) -> None:
        for word, key in zip(record, self._keys):
            store(word, key, to_index(position))


def _less(a: Record, b: Record) -> Term:
    return term(less([word.handle for word in a], [word.handle for word in b]), BOOL)


def _chosen(condition: Term, a: Record, b: Record) -> Record:
    return [condition.where(x, y) for x, y in zip(a, b)]
