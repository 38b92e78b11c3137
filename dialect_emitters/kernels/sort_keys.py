"""Integers that sort as the elements of any dtype do."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ixir.dialect_emitters.kernels.algebra import apply, linear
from ixir.dialect_emitters.kernels.expr import Const, Expr
from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, INT32, INT64, DType, limits


def sort_keys(item: Expr) -> list[Expr]:
    """Return signed integers whose lexicographic order is NumPy's order of the elements.

    Equal elements get equal keys.
    """
    if item.dtype.kind in "biu":
        return [key_of(item)]
    if item.dtype.kind == "f":
        key = key_of(apply("add", item, Const(0, item.dtype)))
        return [apply("where", apply("isnan", item), Const(limits(key.dtype)[1], key.dtype), key)]
    parts = [apply("real", item), apply("imag", item)]
    nans = linear((apply("cast", apply("isnan", part), dtype=INT64), rank) for part, rank in zip(parts, (2, 1)))
    return [apply("cast", nans, dtype=INT32), *(key for part in parts for key in sort_keys(part))]


def _word(dtype: DType) -> DType:
    return INT64 if dtype.itemsize == 8 else INT32


def key_of(item: Expr) -> Expr:
    """Return a one-to-one key of a real number, in which -0.0 is below 0.0 and every NaN is above infinity."""
    word = _word(item.dtype)
    if item.dtype.kind != "f":
        return _unsigned_flipped(apply("cast", item, dtype=word), item.dtype)
    wide = apply("cast", item, dtype=FLOAT32) if item.dtype == FLOAT16 else item
    return apply("subtract", _negatives_flipped(apply("bitcast", wide, dtype=word)), _negative_nans(wide.dtype))


def from_key(key: Expr, dtype: DType) -> Expr:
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


def packed(words: Sequence[Expr]) -> list[Expr]:
    """Return the same order in int64 words. Where two narrow words share one, a cast gives the second back."""
    joined: list[Expr] = []
    for word in words:
        if joined and joined[-1].dtype == word.dtype == INT32:
            word = linear([(apply("cast", joined.pop(), dtype=INT64), 2**32), (apply("cast", word, dtype=INT64), 1)])
        joined.append(word)
    return [apply("cast", word, dtype=INT64) for word in joined]


def is_zero(number: Expr) -> Expr:
    return apply("equal", number, Const(0, number.dtype))
