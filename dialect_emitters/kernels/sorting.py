"""A stable sort of any dtype, as a sort of integer records with ordinary kernels before and after it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, linear, plus, quotient, scaled, times
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Var, volume
from ixir.dialect_emitters.kernels.lowering import reduce_over
from ixir.dialect_emitters.kernels.sizes import buffer_like, dense_place, size_of
from ixir.dialect_emitters.kernels.steps import Branch, Compress, SortRows, Step, Store
from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, INT32, INT64, DType, limits

GRAIN = 64  # rows are padded to a multiple of this, or to a smaller power of two, for sorting networks
_FEW_FLOATS = 256  # below this, sorting positions costs less than compiling the repair of zeros' signs
_MANY_INTEGERS = 1 << 15  # from here, a second sort for narrow keys is worth compiling
_LONG_ROW = 32  # from here, sorting costs more than the passes around it


def sort_steps(copy: Store, along: Var, positions: bool) -> list[Step]:
    """Return steps that store what `copy` does, sorted along its innermost loop, or the positions that sort it."""
    item, rows = copy.value, Rows(copy, along)
    if not positions and (item.dtype.kind in "biu" or (item.dtype.kind == "f" and copy.size >= _FEW_FLOATS)):
        return _by_keys(rows, item)
    keys = sort_keys(item)
    if positions and [key.dtype for key in keys] == [INT64] and rows.suit_two_passes:
        return _by_halves(rows, keys[0])
    steps, found = rows.ordered(keys)
    return [*steps, rows.result(found if positions else rows.at(found, item))]


class Rows:
    """The lines that a sort works on. Expressions are in the loops of `copy`."""

    def __init__(self, copy: Store, along: Var) -> None:
        self.copy, self._along = copy, along
        self._position = apply("cast", along, dtype=INT32 if along.bound < 2**31 else INT64)
        self.suit_two_passes = along.bound >= _LONG_ROW and self._position.dtype == INT32

    def at(self, position: Expr, expr: Expr) -> Expr:
        return Substitution({self._along: position})(expr)

    def result(self, value: Expr) -> Store:
        return Store(self.copy.loops, self.copy.nodes[:1], self.copy.buffer, self.copy.offset, value)

    def sorted(self, words: Sequence[Expr]) -> tuple[list[Step], Expr]:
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
        sort = SortRows((), copy.nodes[:1], keys, rows, pitch, along.length, along.bound)
        return [*stores, sort], Load(keys[-1], offset)

    def ordered(self, keys: Sequence[Expr]) -> tuple[list[Step], Expr]:
        """Return steps that sort by some keys and then by position, and where each record came from."""
        steps, last = self.sorted(_packed([*keys, self._position]))
        return steps, apply("cast", apply("cast", last, dtype=self._position.dtype), dtype=INT64)


def _by_keys(rows: Rows, item: Expr) -> list[Step]:
    """Return steps that sort the elements by keys that stand for them one to one."""
    steps, key = rows.sorted([_key(item)])
    steps.append(rows.result(_from_key(key, item.dtype)))
    if item.dtype.kind == "f":
        return steps + _zeros_in_order(rows.copy)
    if item.dtype != INT64 or rows.copy.size < _MANY_INTEGERS:
        return steps
    any_wide = _any_wide(rows, item)
    narrow, key = rows.sorted([apply("cast", item, dtype=INT32)])
    return [
        any_wide,
        Branch(any_wide.nodes[0], any_wide.buffer, steps, [*narrow, rows.result(_from_key(key, INT64))]),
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


def sort_keys(item: Expr) -> list[Expr]:
    """Return signed integers whose lexicographic order is NumPy's order of the elements.

    Equal elements get equal keys.
    """
    if item.dtype.kind in "biu":
        return [_key(item)]
    if item.dtype.kind == "f":
        key = _key(apply("add", item, Const(0, item.dtype)))
        return [apply("where", apply("isnan", item), Const(limits(key.dtype)[1], key.dtype), key)]
    parts = [apply("real", item), apply("imag", item)]
    nans = linear((apply("cast", apply("isnan", part), dtype=INT64), rank) for part, rank in zip(parts, (2, 1)))
    return [apply("cast", nans, dtype=INT32), *(key for part in parts for key in sort_keys(part))]


def _word(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else INT32


def _key(item: Expr) -> Expr:
    """Return a one-to-one key of a real number, in which -0.0 is below 0.0 and every NaN is above infinity."""
    word = _word(item.dtype)
    if item.dtype.kind != "f":
        return _unsigned_flipped(apply("cast", item, dtype=word), item.dtype)
    wide = apply("cast", item, dtype=FLOAT32) if item.dtype == FLOAT16 else item
    return apply("subtract", _negatives_flipped(apply("bitcast", wide, dtype=word)), _negative_nans(wide.dtype))


def _from_key(key: Expr, dtype: DType) -> Expr:
    if dtype.kind != "f":
        return apply("cast", _unsigned_flipped(key, dtype), dtype=dtype)
    wide = FLOAT32 if dtype == FLOAT16 else dtype
    bits = _negatives_flipped(apply("add", key, _negative_nans(wide)))
    return apply("cast", apply("bitcast", bits, dtype=wide), dtype=dtype)


def _unsigned_flipped(word: Expr, dtype: DType) -> Expr:
    fills_word = dtype.kind == "u" and dtype.itemsize == word.dtype.itemsize
    return apply("bitwise_xor", word, Const(limits(word.dtype)[0], word.dtype)) if fills_word else word


def _negatives_flipped(bits: Expr) -> Expr:
    sign = apply("right_shift", bits, Const(8 * bits.dtype.itemsize - 1, bits.dtype))
    return apply("bitwise_xor", bits, apply("bitwise_and", sign, Const(limits(bits.dtype)[1], bits.dtype)))


def _negative_nans(dtype: DType) -> Const:
    """Return how many negative NaNs there are. Subtracting that from every key wraps them round to the top."""
    return Const(2 ** np.finfo(dtype).nmant - 1, _word(dtype))


def _packed(words: Sequence[Expr]) -> list[Expr]:
    """Return the same order in int64 words. Where two narrow words share one, a cast gives the second back."""
    packed: list[Expr] = []
    for word in words:
        if packed and packed[-1].dtype == word.dtype == INT32:
            word = linear([(apply("cast", packed.pop(), dtype=INT64), 2**32), (apply("cast", word, dtype=INT64), 1)])
        packed.append(word)
    return [apply("cast", word, dtype=INT64) for word in packed]


def _zeros_in_order(copy: Store) -> list[Step]:
    """Return steps that put zeros back in the order in which they came. The keys put -0.0 before 0.0."""
    nodes, item, stored = copy.nodes[:1], copy.value, Load(copy.buffer, copy.offset)
    reason = "a sort keeps the order of 0.0 and -0.0"
    needed, count = Buffer(BOOL, 1, reason=reason), Buffer(INT64, 1, reason=reason)
    zeros, places = (buffer_like(dtype, copy.buffer, reason) for dtype in (item.dtype, INT64))

    def is_zero(number: Expr) -> Expr:
        return apply("equal", number, Const(0, number.dtype))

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
