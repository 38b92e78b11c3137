"""Fourier transforms and Cholesky factors by NumPy's own loops, and triangular systems by substitution."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]
from numpy.linalg import _umath_linalg

from ixir.dialect_emitters.importer.walker import Op, rule
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import DType, component
from ixir.frontend.ir.graph import Shape, Value
from ixir.frontend.ir.passes.decompositions import substituted, swapped
from ixir.frontend.ir.primitives import cast, constant
from ixir.frontend.ir.primitives.elementwise import Symbolic
from ixir.frontend.ir.primitives.inner_loops import inner_loop
from ixir.frontend.ir.primitives.movement import move_axis
from ixir.frontend.ir.primitives.ufunc import Ufunc


def _called(ufunc: np.ufunc, label: str, lengths: Shape, dtype: DType, *inputs: Value) -> Value:
    return emit(Ufunc(inner_loop(ufunc, (*(x.dtype for x in inputs), dtype), label), label, lengths), *inputs)


@rule("fft")
def _fft(op: Op, x: Value) -> Value:
    """Transform one axis at a time. The real transform is that of the last."""
    kind, lengths = str(op["fft_type"]).removesuffix(">").split()[-1].lower(), op["fft_length"]
    axes = range(x.ndim - len(lengths), x.ndim)
    for axis in axes if kind == "irfft" else reversed(axes):
        points, is_last = lengths[axis - x.ndim], axis == x.ndim - 1
        name = kind if is_last else kind.replace("r", "")
        ufunc = getattr(_pocketfft_umath, f"rfft_n_{'odd' if points % 2 else 'even'}" if name == "rfft" else name)
        factor = constant(1 / points if kind.startswith("i") else 1, component(op.dtype))
        sizes, dtype = (x.shape[axis], op.shape[axis]), op.dtype if is_last else x.dtype
        lines = _called(ufunc, "stablehlo.fft", sizes, dtype, move_axis(x, axis, x.ndim - 1), factor)
        x = move_axis(lines, x.ndim - 1, axis)
    return x


@rule("cholesky")
def _cholesky(op: Op, a: Value) -> Value:
    ufunc = _umath_linalg.cholesky_lo if op.get("lower", False) else _umath_linalg.cholesky_up
    dtype = np.promote_types(a.dtype, np.float32)
    return cast(_called(ufunc, "stablehlo.cholesky", a.shape[-1:], dtype, cast(a, dtype)), op.dtype)


@rule("triangular_solve")
def _triangular_solve(op: Op, a: Value, b: Value) -> Value:
    how, is_left = str(op["transpose_a"]).removesuffix(">").split()[-1], op["left_side"]
    triangle: Any = np.conjugate(Symbolic(a)) if how == "ADJOINT" else Symbolic(a)
    # `x @ a = b` is `a.T @ x.T = b.T`.
    flips = (how != "NO_TRANSPOSE") == is_left
    x = substituted(
        swapped(triangle) if flips else triangle,
        Symbolic(b) if is_left else swapped(Symbolic(b)),
        is_lower=op["lower"] != flips,
        has_unit_diagonal=op["unit_diagonal"],
    )
    solved: Value = (x if is_left else swapped(x)).value
    return solved
