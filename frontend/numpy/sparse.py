"""Products of a sparse matrix and a dense array, as a gather and a segment sum."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ixir.frontend.ir.builder import emit, hoisted
from ixir.frontend.ir.dtypes import BOOL, INT64, DType
from ixir.frontend.ir.graph import Dim, Value, bound, capacity
from ixir.frontend.ir.passes.segments import ROWS, segment_numbers
from ixir.frontend.ir.primitives import (
    Index,
    Reduce,
    Schema,
    Slice,
    Update,
    apply,
    broadcast,
    cast,
    reshape,
)
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.tracing.checks import check


class Entries(NamedTuple):
    """The stored elements of a matrix, and each one's row and column, which are in range."""

    shape: tuple[int, int]
    data: Value
    rows: Value
    columns: Value

    def transposed(self) -> Entries:
        return Entries(self.shape[::-1], self.data, self.columns, self.rows)


def checked_indices(indices: Value, count: int) -> Value:
    """Require indices from 0 up to `count`. SciPy trusts them, and would read outside its arrays."""
    if not capacity(indices.shape):
        return indices
    with hoisted(indices):  # a solver's loop multiplies by the same matrix again and again
        unsigned = cast(indices, np.dtype(f"u{indices.dtype.itemsize}"))  # a negative one becomes large, and none wraps
        ok = apply("less", cast(emit(Reduce("maximum", (0,)), unsigned), np.dtype(np.uint64)), count)
    check(ok, IndexError, f"a sparse matrix has an index that is out of bounds for an axis with size {count}")
    return unsigned


def expanded(pointers: Value, entries: int) -> Value:
    """Return the segment that each entry lies in, given where each segment starts and where the last one ends."""
    segments = bound(pointers.shape[0]) - 1

    def part(start: int, stop: int) -> Value:
        return emit(Index(Schema((Slice(0, start, stop, 1),))), pointers)

    with hoisted(pointers):
        ascends = emit(Reduce("logical_and", (0,)), apply("less_equal", part(0, segments), part(1, segments + 1)))
        first, last = (cast(reshape(part(k, k + 1), ()), INT64) for k in (0, segments))
        ends_fit = apply("logical_and", apply("equal", first, 0), apply("equal", last, entries))
        ok = apply("logical_and", ascends, ends_fit)
        found = segment_numbers(part(1, segments + 1), entries)
    check(ok, ValueError, "a sparse matrix's index pointer must ascend from 0 to its number of stored elements")
    return found


def segment_sum(terms: Value, segments: Value, count: Dim) -> Value:
    """Add each row of `terms` to its segment's, in the order of storage, as SciPy does."""
    total = filled(0, (count, *terms.shape[1:]), terms.dtype)
    if not capacity(terms.shape):
        return total
    return emit(Update(ROWS, "logical_or" if terms.dtype == BOOL else "add"), total, terms, segments)


def product(matrix: Entries, dense: Value) -> Value:
    """Emit `matrix @ dense`, where the dense operand's first axis fits."""
    dtype: DType = np.result_type(matrix.data.dtype, dense.dtype)
    dtype = np.dtype(np.float32) if dtype == np.float16 else dtype  # SciPy has no such loops
    if not (capacity(matrix.data.shape) and all(matrix.shape)):
        return filled(0, (matrix.shape[0], *dense.shape[1:]), dtype)
    taken = cast(emit(Index(ROWS), dense, matrix.columns), dtype)
    factors = reshape(cast(matrix.data, dtype), (*matrix.data.shape, *[1] * (dense.ndim - 1)))
    terms = apply("logical_and" if dtype == BOOL else "multiply", broadcast(factors, taken.shape), taken)
    return segment_sum(terms, matrix.rows, matrix.shape[0])
