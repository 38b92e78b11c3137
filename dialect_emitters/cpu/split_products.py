"""Splitting a matrix product's long sum into parts, where its result is too small to give the threads tiles."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan
from ixir.dialect_emitters.cpu.products import Matrix, Product
from ixir.dialect_emitters.cpu.threads import least_shared
from ixir.dialect_emitters.kernels.algebra import apply, dense_offset, plus, scaled
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Reduction, Var
from ixir.dialect_emitters.kernels.loops import strip_mined
from ixir.dialect_emitters.kernels.steps import Step, Store, replace_steps


def split_products(plan: CpuPlan) -> None:
    """Make each such product a batch of shorter ones, and a sum of their results."""
    replace_steps(plan.steps, lambda step: _split(plan, step))


def _part_length(product: Product) -> int | None:
    """Return how much of the sum a part takes. Its result must be small beside what it reads."""
    rows, columns, inner = product.own_loops
    if product.loops or product.symmetric or not all(loop.is_static for loop in product.own_loops):
        return None
    if rows.bound > 1:
        unit, least = thresholds.GEMM_DEPTH, thresholds.PRODUCT_PART * max(rows.bound, columns.bound)
        pays = product.size >= least_shared(product)
    else:
        unit, least = thresholds.GEMV_LINES, thresholds.GEMV_PART
        pays = not product.b.transposed and product.size >= thresholds.UNCACHED
    length = -(-max(least, inner.bound // thresholds.MOST_TASKS) // unit) * unit
    return length if pays and inner.bound >= thresholds.FEWEST_BANDS * length else None


def _split(plan: CpuPlan, step: Step) -> Iterator[Step]:
    if not isinstance(step, Product) or (length := _part_length(step)) is None:
        yield step
        return
    (part, inner, _), rows, columns = strip_mined(step.inner, length), step.rows, step.columns
    start, size = scaled(part, length), rows.bound * columns.bound
    partials = Buffer(step.c.buffer.dtype, part.bound * size, reason="the partial results of a matrix product")
    a, b = _from(step.a, start, across_lines=step.a.transposed), _from(step.b, start, not step.b.transposed)
    c = Matrix(partials, scaled(part, size), Const(columns.bound))
    shares = replace(step, loops=(part,), a=a, b=b, c=c, inner=inner)
    plan.reasons[shares] = plan.reasons.pop(step, [])
    loops = (rows, columns) if rows.bound > 1 else (columns,)
    offset = plus(_from(step.c, rows, True).first, columns) if rows.bound > 1 else plus(step.c.first, columns)
    each = Var(part.length, part.bound)
    total = Reduction("add", (each,), Load(partials, dense_offset((each, *loops))))
    store = Store(loops, step.nodes, step.c.buffer, offset, total)
    plan.reasons[store].append(f"split product: its sum is long, so it adds {part.bound} partial results")
    yield from (shares, store)


def _from(matrix: Matrix, start: Expr, across_lines: bool) -> Matrix:
    """Return the matrix that begins so many lines further on, or so far along each."""
    skipped = apply("multiply", start, matrix.leading) if across_lines else start
    return matrix._replace(first=plus(matrix.first, skipped))
