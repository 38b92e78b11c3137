"""Recognising the kernels that are matrix products, which a CPU hands to BLAS tile by tile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from ixir.dialect_emitters.kernels.algebra import Substitution, dense_offset, linear, stride
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Const, Expr, Load, Reduction, Var
from ixir.dialect_emitters.kernels.steps import Accumulate, Kernel, Store
from ixir.frontend.ir.dtypes import FLOAT16
from ixir.frontend.ir.primitives import Dot

_FEWEST_MULTIPLICATIONS = 512  # in one matrix; a call of BLAS costs more than fewer do
_FEWEST_IN_ALL = 4096  # nor is BLAS worth compiling for fewer
_SMALL_MATRIX = 1 << 14  # elements


class Matrix(NamedTuple):
    """Lines that are contiguous and `leading` apart: the rows, or the columns if it is `transposed`."""

    buffer: Buffer
    first: Expr
    leading: int
    transposed: bool = False


@dataclass(frozen=True, eq=False)
class Product(Kernel):
    """`c = a @ b` in each iteration, where `c` has `rows` and `columns`, and the sum runs over `inner`.

    A vector is an `a` with one row.
    """

    a: Matrix
    b: Matrix
    c: Matrix
    rows: Var
    columns: Var
    inner: Var

    @property
    def exprs(self) -> list[Expr]:
        operands = [Load(matrix.buffer, matrix.first) for matrix in (self.a, self.b)]
        return [*operands, self.c.first, self.rows, self.columns, self.inner]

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


def as_product(store: Store) -> tuple[list[Store], Product] | None:
    """The kernel as a product, after those that copy any operand which BLAS cannot read where it lies."""
    total = store.value
    is_plain = store.mode == "set" and not store.ordered and not isinstance(store, Accumulate)
    if not (is_plain and isinstance(total, Reduction) and total.function == "add" and len(total.loops) == 1):
        return None
    is_float = total.dtype.kind in "fc" and total.dtype != FLOAT16
    if not (is_float and isinstance(total.body, Apply) and total.body.function == "multiply"):
        return None
    (inner,), (a, b) = total.loops, total.body.children
    columns = next((loop for loop in store.loops if stride(store.offset, loop) == 1), None)
    a, b = (b, a) if columns in a.free else (a, b)
    rows = max(
        (loop for loop in store.loops if loop in a.free - b.free and loop.bound > 1),
        key=lambda loop: loop.bound,
        default=None,
    )
    if columns is None or columns not in b.free - a.free or inner not in a.free & b.free:
        return None
    if rows is None:
        rows, c = Var(Const(1), 1), Matrix(store.buffer, linear([(store.offset, 1), (columns, -1)]), columns.bound)
        pays = _pays_for_a_vector(store, b, inner, columns)
    else:
        each, leading = rows.bound * columns.bound * inner.bound, stride(store.offset, rows) or 0
        c = Matrix(store.buffer, linear([(store.offset, 1), (rows, -leading), (columns, -1)]), leading)
        pays = each >= _FEWEST_MULTIPLICATIONS and store.size * inner.bound >= _FEWEST_IN_ALL
    if not (pays and columns.bound <= c.leading) or any(load.buffer is store.buffer for load in store.loads):
        return None

    batch = tuple(loop for loop in store.loops if loop not in (rows, columns))
    copies = []

    def operand(item: Expr, down: Var, across: Var) -> Matrix:
        if matrix := _matrix(item, down, across):
            return matrix
        loops = (*(loop for loop in batch if loop in item.free), down, across)
        offset = dense_offset(loops)
        buffer = Buffer(item.dtype, offset.range[1] + 1, reason="BLAS needs a matrix with contiguous lines")
        copies.append(Store(loops, store.nodes, buffer, offset, item))
        return Matrix(buffer, linear([(offset, 1), (down, -across.bound), (across, -1)]), across.bound)

    return copies, Product(
        batch, store.nodes, operand(a, rows, inner), operand(b, inner, columns), c, rows, columns, inner
    )


def _pays_for_a_vector(store: Store, matrix: Expr, inner: Var, columns: Var) -> bool:
    """Loops do as well on a small matrix, and better on one that they can fuse or must split along the sum.

    A sum that the user wrote as one stays a sum, which is more accurate.
    """
    found = _matrix(matrix, inner, columns)
    if found is None or not inner.is_static or not any(isinstance(node.op, Dot) for node in store.nodes):
        return False
    return columns.bound >= (8 if found.transposed else 256) and inner.bound >= max(16, _SMALL_MATRIX // columns.bound)


def _matrix(item: Expr, down: Var, across: Var) -> Matrix | None:
    if not isinstance(item, Load):
        return None
    steps = stride(item.offset, down) or 0, stride(item.offset, across) or 0
    first = linear([(item.offset, 1), (down, -steps[0]), (across, -steps[1])])
    if steps[1] == 1 and down.bound == 1:
        return Matrix(item.buffer, first, across.bound)
    if steps[1] == 1 and across.bound <= steps[0]:
        return Matrix(item.buffer, first, steps[0])
    if steps[0] == 1 and down.bound <= steps[1]:
        return Matrix(item.buffer, first, steps[1], transposed=True)
    return None
