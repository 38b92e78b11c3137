"""A stable sort of any dtype, as a sort of integer records with ordinary kernels before and after it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, linear, plus, quotient, scaled, times
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Var, volume
from ixir.dialect_emitters.kernels.lowering import reduce_over
from ixir.dialect_emitters.kernels.sizes import buffer_like, dense_place, size_of
from ixir.dialect_emitters.kernels.sort_keys import from_key, is_zero, key_of, packed, sort_keys
from ixir.dialect_emitters.kernels.steps import Branch, Compress, Ranks, SortRows, Step, Store
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64, limits
from ixir.frontend.ir.passes.sort_ends import SHORTEST_SELECTED

FEW_RANKS = "only a few ranks of a sort are read"
GRAIN = 64  # rows are padded to a multiple of this, or to a smaller power of two, for sorting networks
_FEW_FLOATS = 256  # below this, sorting positions costs less than compiling the repair of zeros' signs
_MANY_INTEGERS = 1 << 15  # from here, a second sort for narrow keys is worth compiling
_LONG_ROW = 32  # from here, sorting costs more than the passes around it


def worth_selecting(spans: Sequence[range], length: int) -> list[Ranks]:
    """Return the spans as the ranks that a sort is asked for, or none if it had better do them all."""
    is_few = length >= SHORTEST_SELECTED and 2 * sum(map(len, spans)) < length
    return [(Const(span[0]), Const(span[-1])) for span in spans if is_few]


def sort_steps(copy: Store, along: Var, positions: bool, wanted: Sequence[Ranks] = ()) -> list[Step]:
    """Return steps that store what `copy` does, sorted along its innermost loop, or the positions that sort it.

    If only some ranks are `wanted`, the others may be left unwritten.
    """
    item, rows = copy.value, Rows(copy, along, tuple(wanted))
    if wanted:
        return _partly(rows, item, positions)
    if not positions and (item.dtype.kind in "biu" or (item.dtype.kind == "f" and copy.size >= _FEW_FLOATS)):
        return _by_keys(rows, item)
    keys = sort_keys(item)
    if positions and [key.dtype for key in keys] == [INT64] and rows.suit_two_passes:
        return _by_halves(rows, keys[0])
    steps, found = rows.ordered(keys)
    return [*steps, rows.result(found if positions else rows.at(found, item))]


class Rows:
    """The lines that a sort works on. Expressions are in the loops of `copy`."""

    def __init__(self, copy: Store, along: Var, wanted: tuple[Ranks, ...] = ()) -> None:
        self.copy, self._along, self._wanted = copy, along, wanted
        self._position = apply("cast", along, dtype=INT32 if along.bound < 2**31 else INT64)
        self.suit_two_passes = along.bound >= _LONG_ROW and self._position.dtype == INT32

    def at(self, position: Expr, expr: Expr) -> Expr:
        return Substitution({self._along: position})(expr)

    def result(self, value: Expr) -> Store:
        return Store(self.copy.loops, self.copy.nodes[:1], self.copy.buffer, self.copy.offset, value)

    def wanted_results(self, value: Expr) -> list[Store]:
        """Return the parts of `result` that store the wanted ranks."""
        stores = []
        for low, high in self._wanted:
            end = apply("minimum", plus(high, 1), self._along.length)
            count = apply("maximum", linear([(end, 1), (low, -1)]), ZERO)
            step = Var(count, min(count.range[1], self._along.bound))
            change = Substitution({self._along: plus(low, step)})
            stores.append(self.result(value).substituted(change, (*self.copy.loops[:-1], step)))
        return stores

    def sorted(self, words: Sequence[Expr], *, ends_in_position: bool = False) -> tuple[list[Step], Expr]:
        """Return steps that sort records, and the last word of each afterwards."""
        copy, along = self.copy, self._along
        grain = min(GRAIN, 1 << (along.bound - 1).bit_length())
        padded = scaled(quotient(plus(size_of(along), grain - 1), grain), 2 * grain)
        line, outer = Var(padded, 2 * grain * -(-along.bound // grain)), copy.loops[:-1]
        place = dense_place(words[0].dtype, [*outer, line], "the keys of a sort")
        is_padded, offset = place.buffer.length is None, place.offset([*outer, along])
        rows = Const(volume(outer)) if is_padded else times(map(size_of, outer))
        pitch = Const(line.bound) if is_padded else padded
        keys = tuple(buffer_like(word.dtype, place.buffer, place.buffer.reason) for word in words)
        stores = (Store(copy.loops, copy.nodes, key, offset, word) for key, word in zip(keys, words))
        sort = SortRows(
            (), copy.nodes[:1], keys, rows, pitch, along.length, along.bound, self._wanted, ends_in_position
        )
        return [*stores, sort], Load(keys[-1], offset)

    def ordered(self, keys: Sequence[Expr]) -> tuple[list[Step], Expr]:
        """Return steps that sort by some keys and then by position, and where each record came from."""
        steps, last = self.sorted(
            packed([*keys, self._position]), ends_in_position=self._position.dtype == keys[-1].dtype == INT32
        )
        return steps, apply("cast", apply("cast", last, dtype=self._position.dtype), dtype=INT64)


def _partly(rows: Rows, item: Expr, positions: bool) -> list[Step]:
    """Return steps that store the wanted ranks. Only if one of those is a zero do they need the others."""
    if positions or item.dtype.kind == "c":
        steps, found = rows.ordered(sort_keys(item))
        return [*steps, *rows.wanted_results(found if positions else rows.at(found, item))]
    steps, key = rows.sorted([key_of(item)])
    stores = rows.wanted_results(value := from_key(key, item.dtype))
    if item.dtype.kind != "f":
        return [*steps, *stores]
    zeros = (reduce_over("logical_or", store.loops, is_zero(store.value)) for store in stores)
    needed, nodes = Buffer(BOOL, 1, reason="a rank that is read may be 0.0 or -0.0"), rows.copy.nodes[:1]
    test = Store((), nodes, needed, ZERO, reduce(partial(apply, "logical_or"), zeros))
    # The other ranks are in no order, but each rank that is wanted has as many zeros before it as it should.
    return [*steps, *stores, test, Branch(nodes[0], needed, [rows.result(value), *_zeros_in_order(rows.copy)])]


def _by_keys(rows: Rows, item: Expr) -> list[Step]:
    """Return steps that sort the elements by keys that stand for them one to one."""
    steps, key = rows.sorted([key_of(item)])
    steps.append(rows.result(from_key(key, item.dtype)))
    if item.dtype.kind == "f":
        return steps + _zeros_in_order(rows.copy)
    if item.dtype != INT64 or rows.copy.size < _MANY_INTEGERS:
        return steps
    any_wide = _any_wide(rows, item)
    narrow, key = rows.sorted([apply("cast", item, dtype=INT32)])
    return [
        any_wide,
        Branch(any_wide.nodes[0], any_wide.buffer, steps, [*narrow, rows.result(from_key(key, INT64))]),
    ]


def _any_wide(rows: Rows, key: Expr) -> Store:
    """Return a kernel that finds whether any key needs more than 32 bits. Few labels, counts or positions do."""
    is_wide = apply("not_equal", key, apply("cast", apply("cast", key, dtype=INT32), dtype=INT64))
    flag = Buffer(BOOL, 1, reason="whether a sort's keys need their high halves")
    return Store((), rows.copy.nodes, flag, ZERO, reduce_over("logical_or", rows.copy.loops, is_wide))


def _by_halves(rows: Rows, key: Expr) -> list[Step]:
    """Return the positions that sort a wide key: by its low half, and then by its high half if that tells any apart.

    A half and a position fit one word, and two sorts of such records take half the time of one with two words.
    """
    any_wide, low = _any_wide(rows, key), apply("cast", key, dtype=INT32)
    # Beneath a high half, the low one has no sign.
    sign = apply("where", Load(any_wide.buffer, ZERO), Const(limits(INT32)[0], INT32), Const(0, INT32))
    first, by_low = rows.ordered([apply("bitwise_xor", low, sign)])
    second, by_high = rows.ordered([apply("cast", apply("right_shift", rows.at(by_low, key), Const(32)), dtype=INT32)])
    wide = [*second, rows.result(rows.at(by_high, by_low))]
    return [any_wide, *first, Branch(any_wide.nodes[0], any_wide.buffer, wide, [rows.result(by_low)])]


def _zeros_in_order(copy: Store) -> list[Step]:
    """Return steps that put zeros back in the order in which they came. The keys put -0.0 before 0.0."""
    nodes, item, stored = copy.nodes[:1], copy.value, Load(copy.buffer, copy.offset)
    reason = "a sort keeps the order of 0.0 and -0.0"
    needed, count = Buffer(BOOL, 1, reason=reason), Buffer(INT64, 1, reason=reason)
    zeros, places = (buffer_like(dtype, copy.buffer, reason) for dtype in (item.dtype, INT64))

    each = Var(Load(count, ZERO), copy.size)
    repair: list[Step] = [
        Compress(copy.loops, copy.nodes, is_zero(item), ((zeros, item),), count),
        Compress(copy.loops, nodes, is_zero(stored), ((places, copy.offset),), count),
        Store((each,), nodes, copy.buffer, Load(places, each), Load(zeros, each)),
    ]
    any_negative = reduce_over(
        "logical_or", copy.loops, apply("logical_and", is_zero(stored), apply("signbit", stored))
    )
    return [Store((), nodes, needed, ZERO, any_negative), Branch(nodes[0], needed, repair)]
