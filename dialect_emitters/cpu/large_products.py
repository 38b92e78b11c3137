"""Leaving to NumPy's own BLAS a program that is little but large matrix products.

That library is tuned for each processor. Its threads spin for a while after each of NumPy's products, so ixir's would
share their cores with them. They also spin after these calls, which is why a program with other work makes none.
"""

from __future__ import annotations

from typing import TypeGuard

import numpy as np

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.kernels.algebra import ZERO, scaled
from ixir.dialect_emitters.kernels.expr import Const, Expr, volume
from ixir.dialect_emitters.kernels.steps import Call, NativeCalls, Pointer, Step, replace_steps
from ixir.frontend.ir.primitives.inner_loops import inner_loop


def call_numpy(plan: CpuPlan) -> None:
    if not any(map(_is_large, plan.kernels)):
        return
    work = {True: 0, False: 0}
    for kernel, times in costs.likely_runs(plan.steps):
        own = kernel.size // thresholds.GEMM_SPEED if isinstance(kernel, Product) else costs.likely_work([kernel])
        work[_is_large(kernel)] += times * own
    if work[True] >= thresholds.PRODUCTS_OVER_REST * work[False]:
        replace_steps(plan.steps, lambda step: [_called(plan, step) if _is_large(step) else step])


def _is_large(step: Step) -> TypeGuard[Product]:
    if not isinstance(step, Product) or step.symmetric or not costs.is_static(step):
        return False
    is_thick = min(loop.bound for loop in step.own_loops) >= thresholds.THICK_PRODUCT
    return is_thick and volume(step.own_loops) >= thresholds.LARGE_PRODUCT


def _called(plan: CpuPlan, product: Product) -> NativeCalls:
    dtype, matrices = product.c.buffer.dtype, (product.a, product.b, product.c)
    loop, item = inner_loop(np.matmul, (dtype,) * 3, "np.matmul"), Const(dtype.itemsize)
    pointers = tuple(Pointer(x.buffer, x.first, x is not product.c, x is product.c) for x in matrices)
    lengths = Const(1), product.rows.length, product.inner.length, product.columns.length
    strides: list[Expr] = [ZERO] * 3
    for matrix in matrices:
        strides += [scaled(matrix.leading, dtype.itemsize), item][:: -1 if matrix.transposed else 1]
    call = Call(loop.function, (loop.context, pointers, lengths, tuple(strides), loop.auxdata or ZERO))
    calls = NativeCalls(product.loops, product.nodes, (call,), volume(product.own_loops))
    plan.reasons[calls].append("NumPy's BLAS: large products are nearly all of the program's work")
    return calls
