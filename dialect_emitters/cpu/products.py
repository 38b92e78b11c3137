"""Recognising the kernels that are matrix products, which a CPU hands to BLAS tile by tile."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import Rewrite
from ixir.dialect_emitters.cpu.simplify import simplified
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, at_start, plus, run_time_stride, stride
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Const, Expr, Load, Reduction, Var, find, volume
from ixir.dialect_emitters.kernels.loops import offsets_in, replaced, strip_mined
from ixir.dialect_emitters.kernels.sizes import dense_buffer
from ixir.dialect_emitters.kernels.steps import Accumulate, Kernel, Store
from ixir.frontend.ir.dtypes import FLOAT16, DType
from ixir.frontend.ir.primitives import Dot

_NO_MATRIX = "the kernel is no plain product of two matrices"


class Matrix(NamedTuple):
    """Lines that are contiguous and `leading` apart: the rows, or the columns if it is `transposed`."""

    buffer: Buffer
    first: Expr
    leading: Expr  # a size
    transposed: bool = False


@dataclass(frozen=True, eq=False)
class Product(Kernel):
    """`c = a @ b` in each iteration, where `c` has `rows` and `columns`, and the sum runs over `inner`.

    A vector is an `a` with one row. If it is `symmetric`, it may leave out what lies above the diagonal.
    """

    a: Matrix
    b: Matrix
    c: Matrix
    rows: Var
    columns: Var
    inner: Var
    symmetric: bool = False
    is_shared: bool = True  # whether threads may take tiles of it

    @property
    def exprs(self) -> list[Expr]:
        operands = [Load(matrix.buffer, matrix.first) for matrix in (self.a, self.b)]
        return [
            *operands,
            self.c.first,
            self.rows,
            self.columns,
            self.inner,
            *(x.leading for x in (self.a, self.b, self.c)),
        ]

    @property
    def writes(self) -> list[Buffer]:
        return [self.c.buffer]

    @property
    def own_loops(self) -> tuple[Var, ...]:
        return self.rows, self.columns, self.inner

    @property
    def size(self) -> int:
        return super().size * self.rows.bound * self.columns.bound * self.inner.bound

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        a, b, c = (matrix._replace(first=change(matrix.first)) for matrix in (self.a, self.b, self.c))
        rows, columns, inner = change.loops([self.rows, self.columns, self.inner])
        loops = change.loops(self.loops) if loops is None else loops
        return replace(self, loops=loops, a=a, b=b, c=c, rows=rows, columns=columns, inner=inner)


class Routine(NamedTuple):
    """A function that sets `c = a @ b`. `runners/cpu/blas/` has its arguments."""

    dtype: DType
    is_vector: bool  # whether `a` is one contiguous row
    a_transposed: bool
    b_transposed: bool

    @staticmethod
    def of(product: Product) -> Routine:
        is_vector = product.rows.bound == 1
        return Routine(product.c.buffer.dtype, is_vector, product.a.transposed and not is_vector, product.b.transposed)

    @property
    def name(self) -> str:
        layouts = "".join("t" if transposed else "n" for transposed in (self.a_transposed, self.b_transposed))
        return f"ixir_{'gemv' if self.is_vector else 'gemm'}_{layouts}_{self.dtype.name}"

    @property
    def parts(self) -> int:
        """The real numbers in an element."""
        return 2 if self.dtype.kind == "c" else 1


ROUTINES = {
    routine.name: routine
    for routine in (
        Routine(np.dtype(code), *flags) for code in "fdFD" for flags in itertools.product((False, True), repeat=3)
    )
}


def to_blas(store: Store) -> Rewrite | None:
    """Turn a matrix product into calls of BLAS, after copies of any operand that BLAS cannot read where it lies."""
    found = _best_product(store)
    if isinstance(found, Rewrite):
        return _by_half(found)
    return Rewrite(store, f"no BLAS: {found}") if _is_dot(store) and find(Reduction, store.exprs) else None


def goes_to_blas(store: Store) -> bool:
    return isinstance(_best_product(store), Rewrite)


def _best_product(store: Store) -> Rewrite | str:
    """Return the better of two products: that of the simplified loops, and that of the loops as written.

    Merging loops can make a batch into one matrix. Splitting them can spare the copy of a reshaped operand, but it may
    also leave thin matrices, or none. BLAS uses each element many times, so then the copy costs less.
    """
    if not isinstance(store.value, Reduction):
        return _NO_MATRIX

    def thickness(found: Rewrite | str) -> int:
        if isinstance(found, str):
            return 0
        assert isinstance(found.kernel, Product)
        return min(found.kernel.rows.bound, found.kernel.columns.bound, thresholds.THICK_PRODUCT)

    return max(_as_product(simplified(store)), _as_product(store), key=thickness)


def _by_half(found: Rewrite) -> Rewrite:
    """Compute only the lower half of a matrix's product with its own transpose, and mirror that."""
    product = found.kernel
    assert isinstance(product, Product)
    a, b, c, side = product.a, product.b, product.c, product.rows.bound
    is_square = product.rows.is_regular and product.columns.length is product.rows.length
    if not (is_square and a == b._replace(transposed=not b.transposed)):
        return found
    if side < 2 * thresholds.SYMMETRIC_STRIP or product.inner.bound < thresholds.SYMMETRIC_STRIP:
        return found
    column = Var(product.rows.length, side)
    row = Var(column, side)
    above, below = (plus(c.first, apply("multiply", i, c.leading), j) for i, j in ((row, column), (column, row)))
    mirror = Store((*product.loops, column, row), product.nodes, c.buffer, above, Load(c.buffer, below))
    reason = f"{found.reason}, and the result is symmetric, so this kernel copies one half to the other"
    return Rewrite(mirror, reason, (*found.before, replace(product, symmetric=True)))


def _is_dot(store: Store) -> bool:
    return any(isinstance(node.op, Dot) for node in store.nodes)


def _as_product(store: Store) -> Rewrite | str:
    """Return the store as a `Product`, or the reason why it is none."""
    total = store.value
    if total.dtype.kind not in "fc" or total.dtype == FLOAT16:
        return f"it has no routine for {total.dtype}"
    is_plain = store.mode == "set" and not store.ordered and not isinstance(store, Accumulate)
    if not (is_plain and isinstance(total, Reduction) and total.function == "add" and len(total.loops) == 1):
        return _NO_MATRIX
    if not (isinstance(total.body, Apply) and total.body.function == "multiply"):
        return _NO_MATRIX
    (inner,), (a, b) = total.loops, total.body.children
    columns = next((loop for loop in store.loops if stride(store.offset, loop) == 1), None)
    a, b = (b, a) if columns in a.free else (a, b)
    if columns is None or columns not in b.free - a.free or inner not in a.free & b.free:
        return _NO_MATRIX
    if only_in_a := [loop for loop in store.loops if loop in a.free - b.free and loop.bound > 1]:
        rows = max(only_in_a, key=lambda loop: loop.bound)
        c = Matrix(store.buffer, at_start(store.offset, rows, columns), run_time_stride(store.offset, rows) or ZERO)
        each, in_all = volume([rows, columns, inner]), store.size * inner.bound
        is_thin = sorted(x.bound for x in (rows, columns, inner))[1] <= thresholds.THIN_PRODUCT
        is_written_out = inner.bound <= thresholds.SHORT_ROW and columns.bound >= thresholds.SHORTEST_VECTOR_LOOP
        least = thresholds.BLAS_EACH_OF_MANY if is_written_out and in_all > each else thresholds.BLAS_EACH
        pays = each >= least and in_all >= thresholds.BLAS_IN_ALL and not is_thin
    else:
        rows, c = Var(Const(1), 1), Matrix(store.buffer, at_start(store.offset, columns), Const(columns.bound))
        pays = _pays_for_a_vector(store, b, inner, columns)
    if not pays:
        return "loops do as well at this size and layout"
    if not _fits(columns, c.leading) or store.buffer in store.reads:
        return "the result's rows overlap each other or an operand"
    is_long = inner.bound * columns.bound * b.dtype.itemsize >= thresholds.UNCACHED
    if is_long and not _matrix(b, inner, columns) and (width := _strip_width(rows, inner, columns, b.dtype)):
        strips, within, position = strip_mined(columns, width)
        loops = strips, *replaced(store.loops, columns, within)
        return _as_product(store.substituted(Substitution({columns: position}), loops))
    batch = tuple(loop for loop in store.loops if loop not in (rows, columns))
    copies = []

    def operand(item: Expr, down: Var, across: Var) -> Matrix:
        if matrix := _matrix(item, down, across):
            return matrix
        # The copy follows the memory that it reads, unless that is in neither order.
        offsets = [offset for offset in offsets_in([item]) if offset.free >= {down, across}]
        turns = down.bound > 1 and bool(offsets) and all(stride(offset, down) == 1 for offset in offsets)
        line, along = (across, down) if turns else (down, across)
        loops = (*(loop for loop in batch if loop in item.free), line, along)
        buffer, offset = dense_buffer(item.dtype, loops, "BLAS needs a matrix with contiguous lines")
        copies.append(Store(loops, store.nodes, buffer, offset, item))
        return Matrix(buffer, at_start(offset, down, across), run_time_stride(offset, line) or ZERO, turns)

    product = Product(batch, store.nodes, operand(a, rows, inner), operand(b, inner, columns), c, rows, columns, inner)
    reason = f"BLAS: {product.size} multiplications of floats are worth its calls"
    return Rewrite(product, reason).after(copies, to_blas)


def _strip_width(rows: Var, inner: Var, columns: Var, dtype: DType) -> int | None:
    """Return how many columns of a wide `b` to copy at a time, so that bands can use each strip from the cache."""
    column = inner.bound * dtype.itemsize
    most = min(thresholds.BAND // column, columns.bound // thresholds.FEWEST_BANDS)
    if not (columns.is_static and rows.bound > 1 and rows.bound * column <= thresholds.GEMM_BLOCK):
        return None  # each strip reads all of `a`
    # Bands need equal strips. A round width also leaves the operand's indices without divisions.
    widths = (width for width in range(thresholds.THICK_PRODUCT, most + 1, 8) if columns.bound % width == 0)
    return max(widths, key=lambda width: (width & -width, width), default=None)


def _pays_for_a_vector(store: Store, matrix: Expr, inner: Var, columns: Var) -> bool:
    """Return whether `gemv` beats loops.

    Loops do as well on a small matrix, and better on one that they can fuse or must split along the sum. A sum that the
    user wrote as one stays a sum, which is more accurate.
    """
    found = _matrix(matrix, inner, columns)
    if found is None or not inner.is_regular or not _is_dot(store):
        return False
    fewest = thresholds.GEMV_DOTS if found.transposed else thresholds.GEMV_ROW
    if columns.bound < fewest:
        return False
    return inner.bound >= max(thresholds.GEMV_DEPTH, thresholds.GEMV_MATRIX // columns.bound)


def _matrix(item: Expr, down: Var, across: Var) -> Matrix | None:
    """Return the matrix that an expression loads, if BLAS can read it where it lies."""
    if not isinstance(item, Load):
        return None
    steps = run_time_stride(item.offset, down) or ZERO, run_time_stride(item.offset, across) or ZERO
    first, one = at_start(item.offset, down, across), Const(1)
    if steps[1] is one and down.bound == 1:
        return Matrix(item.buffer, first, Const(across.bound))
    if steps[1] is one and _fits(across, steps[0]):
        return Matrix(item.buffer, first, steps[0])
    if steps[0] is one and _fits(down, steps[1]):
        return Matrix(item.buffer, first, steps[1], transposed=True)
    return None


def _fits(line: Var, leading: Expr) -> bool:
    """Return whether lines so far apart do not overlap. Those of a run-time size are laid out to fit."""
    return line.bound <= leading.range[1]
