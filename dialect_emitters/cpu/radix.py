"""Sorting long rows by their digits, the lowest first. Keys that lie close together have few digits.

Each pass counts the digits in every part of a row, turns the counts into places, and deals the records out to those.
"""

from __future__ import annotations

import numpy as np

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan, Deal, Passes, blocks
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, linear, plus, quotient, remainder, scaled
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Reduction, Var
from ixir.dialect_emitters.kernels.loops import in_parts
from ixir.dialect_emitters.kernels.sizes import dense_place, typical_trips
from ixir.dialect_emitters.kernels.steps import Accumulate, Branch, SortRows, Step, Store, location
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.primitives import Loop

_UNSIGNED = np.dtype(np.uint32)
_REASON = "a radix sort counts in it"


def sort_by_digits(plan: CpuPlan) -> None:
    for steps, _ in blocks(plan.steps):
        steps[:] = [new for old in steps for new in (_RadixSort(old).steps(plan) if _pays(old) else [old])]  # type: ignore[arg-type]


def _pays(step: Step) -> bool:
    """Return whether a sort has long rows of a 32-bit key and a position. Vectors merge plain values faster."""
    if not isinstance(step, SortRows) or step.wanted or len(step.keys) > 1 or not step.ends_in_position:
        return False
    along = Var(step.length, step.bound)
    return along.is_regular and typical_trips([along]) >= thresholds.RADIX_ROW


class _RadixSort:
    """Builds the steps. Records move between the two halves of a row's pitch, and end in the first."""

    def __init__(self, sort: SortRows) -> None:
        self._sort, (self._keys,), self._nodes = sort, sort.keys, sort.nodes
        self._along = Var(sort.length, sort.bound)
        self._rows = () if sort.rows is Const(1) else (Var(sort.rows, sort.rows.range[1]),)
        self._steps: list[Step] = []

    def steps(self, plan: CpuPlan) -> list[Step]:
        loops, key = (*self._rows, self._along), _key(self._record(ZERO))
        low, high = (self._scalar(Reduction(function, loops, key)) for function in ("minimum", "maximum"))

        def exceeds(width: Expr) -> Expr:
            return apply("not_equal", _bits_from(high, low, width), Const(0, _UNSIGNED))

        starts = range(0, 32, thresholds.WIDE_DIGIT)
        trips = self._scalar(plus(*(apply("cast", exceeds(Const(start)), dtype=INT64) for start in starts)))
        narrow, wide = Const(thresholds.NARROW_DIGIT), Const(thresholds.WIDE_DIGIT)
        width = self._scalar(apply("where", exceeds(scaled(trips, thresholds.NARROW_DIGIT)), wide, narrow))
        counter = Buffer(INT64, 1, reason="it counts a radix sort's passes")
        done = Load(counter, ZERO, Value((), INT64, interval=(0, len(starts) - 1)))
        node = Node(Loop(Graph()), (Value((), INT64, interval=trips.range),), location(self._sort))
        loop = Passes(node, trips.buffer, counter, self._pass(done, low, width))
        plan.reasons[loop].append("a radix sort: its rows are long, so it takes a pass for each digit that varies")
        is_odd = self._scalar(apply("cast", remainder(trips, 2), dtype=BOOL))
        back = Store(loops, self._nodes, self._keys, self._offset(ZERO, self._along), self._record(Const(1)))
        return [*self._steps, loop, Branch(self._nodes[0], is_odd.buffer, [back])]

    def _pass(self, done: Expr, low: Expr, width: Expr) -> list[Step]:
        rows, record = self._rows, self._record(half := remainder(done, 2))
        most = 1 << thresholds.WIDE_DIGIT
        values = apply(
            "where",
            apply("equal", width, Const(thresholds.WIDE_DIGIT)),
            Const(most),
            Const(1 << thresholds.NARROW_DIGIT),
        )
        bits = _bits_from(_key(record), low, apply("multiply", done, width))
        digit = apply("cast", apply("bitwise_and", bits, apply("cast", plus(values, -1), dtype=_UNSIGNED)), dtype=INT64)

        count = self._parts()
        part, inner, position = in_parts(self._along, count, Const(1))
        record, digit = map(Substitution({self._along: position}), (record, digit))
        every_part, every_digit = Var(Const(count), count), Var(values, most)
        counts, places = (dense_place(INT32, (*rows, every_part, Var(Const(most), most)), _REASON) for _ in range(2))

        # In the order of the output: by digit, and then by part.
        entry = Var(scaled(values, count), most * count)
        here, before = (
            [*rows, remainder(x, count), quotient(x, count)] for x in (entry, apply("maximum", plus(entry, -1), ZERO))
        )
        earlier = apply(
            "where", apply("equal", entry, ZERO), Const(0, INT32), Load(counts.buffer, counts.offset(before))
        )
        place = apply("cast", Load(places.buffer, places.offset([*rows, part, digit])), dtype=INT64)
        target, loops, nodes = self._offset(linear([(half, -1)], 1), place), (*rows, part, inner), self._nodes
        return [
            Store(
                (*rows, every_part, every_digit),
                nodes,
                counts.buffer,
                counts.offset([*rows, every_part, every_digit]),
                Const(0, INT32),
            ),
            Store(loops, nodes, counts.buffer, counts.offset([*rows, part, digit]), Const(1, INT32), "add", (inner,)),
            Accumulate((*rows, entry), nodes, places.buffer, places.offset(here), earlier, "add", (entry,)),
            Deal(loops, nodes, self._keys, target, record, "set", (inner,), places=places.buffer),
        ]

    def _parts(self) -> int:
        """Return into how many parts threads divide a row: a power of 2."""
        wanted = min(
            thresholds.ENOUGH_TASKS // typical_trips(self._rows), typical_trips([self._along]) // thresholds.RADIX_PART
        )
        return 1 << max(wanted.bit_length() - 1, 0)

    def _offset(self, half: Expr, position: Expr) -> Expr:
        pitch = self._sort.pitch
        return plus(
            *(apply("multiply", row, pitch) for row in self._rows),
            apply("multiply", half, quotient(pitch, 2)),
            position,
        )

    def _record(self, half: Expr) -> Expr:
        return Load(self._keys, self._offset(half, self._along))

    def _scalar(self, value: Expr) -> Load:
        buffer = Buffer(value.dtype, 1, reason=_REASON)
        self._steps.append(Store((), self._nodes, buffer, ZERO, value))
        return Load(buffer, ZERO, Value((), value.dtype, interval=value.interval))


def _key(record: Expr) -> Expr:
    """Return what must be sorted of a record. A pass keeps the order of ties, so its position need not be."""
    return apply("cast", apply("right_shift", record, Const(32)), dtype=INT32)


def _bits_from(key: Expr, low: Expr, start: Expr) -> Expr:
    """Return how far a key is above the lowest, without its bits before `start`."""
    above, start = (apply("cast", x, dtype=_UNSIGNED) for x in (apply("subtract", key, low), start))
    return apply("right_shift", above, start)
