"""Replacing calls of NumPy's loops by StableHLO's `fft`, `cholesky` and `triangular_solve`, for other compilers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]
from numpy.linalg import _umath_linalg

from ixir.dialect_emitters.stablehlo.slicing.primitives import padded, sliced
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.graph import Graph, Node, Primitive, Type, Value, bound, capacity
from ixir.frontend.ir.passes import decompositions
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.decompositions import invalid_where, places, reduced, spread, swapped
from ixir.frontend.ir.passes.joins import Concatenate, Margin, Private
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import apply, broadcast, reshape
from ixir.frontend.ir.primitives.elementwise import Symbolic
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.ir.primitives.native import refuse_native
from ixir.frontend.ir.primitives.ufunc import Ufunc


@dataclass(frozen=True)
class Builtin(Private, Primitive):
    """One operation of StableHLO's, with the text of each attribute."""

    operation: str
    result: Type
    attributes: tuple[tuple[str, str], ...]

    def infer(self, *operands: Value) -> Type:
        return self.result


_where: Any = np.where  # on `Symbolic` operands


def _builtin(operation: str, result: Type, *operands: Any, **attributes: str) -> Any:
    return Symbolic(emit(Builtin(operation, result, tuple(attributes.items())), *(x.value for x in operands)))


def _resized(x: Any, length: int) -> Any:
    """Cut the last axis, or extend it with zeros."""
    axis, have = x.value.ndim - 1, x.value.shape[-1]
    return Symbolic(padded(sliced(x.value, axis, range(min(have, length))), axis, Margin(0, max(length - have, 0))))


def _fft(kind: str, node: Node, x: Any, factor: Any, *, parity: int = 0) -> list[Value]:
    result, size = node.results[0].type, bound(node.results[0].shape[-1])
    points = 2 * (size - 1) + parity if kind == "RFFT" else size
    x = _resized(x, points // 2 + 1 if kind == "IRFFT" else points)
    lines = _builtin("fft", result, x, fft_type=f"#stablehlo<fft_type {kind}>", fft_length=f"array<i64: {points}>")
    # StableHLO's inverse transforms divide by the number of points themselves.
    scale = spread(factor * points if kind.startswith("I") else factor, lines)
    if result.dtype.kind != "c":
        return [(lines * scale).value]
    return [apply("complex", (lines.real * scale).value, (lines.imag * scale).value)]


def _diagonal(x: Any) -> Any:
    return reduced("add", _where(places(x, -1) == places(x, -2), x, 0))


def _cholesky(node: Node, a: Any, *, is_lower: bool) -> list[Value]:
    is_kept = places(a, -2) >= places(a, -1) if is_lower else places(a, -2) <= places(a, -1)
    hermitian = _where(is_kept, a, np.conjugate(swapped(a)))
    factor = _where(is_kept, _builtin("cholesky", a.value.type, hermitian, lower=str(is_lower).lower()), 0)
    has_nan = reduced("logical_or", hermitian != hermitian, 2)
    return [factor.value, invalid_where(~reduced("logical_and", _diagonal(factor).real > 0) & ~has_nan)]


def _solve(node: Node, a: Any, b: Any) -> list[Value]:
    shape = node.results[0].shape
    assert isinstance(node.op, Ufunc)
    stack = node.op.stack([x.shape for x in node.operands])
    size, last = a.value.shape[-1], len(stack) + 1
    right = reshape(broadcast(b.value, shape), (*stack, size, capacity(shape[last:])))
    both, _ = decompositions.eliminated(
        Symbolic(emit(Concatenate(last), broadcast(a.value, (*stack, size, size)), right))
    )
    upper, rest = (
        Symbolic(sliced(both.value, last, part)) for part in (range(size), range(size, both.value.shape[-1]))
    )
    options = {"left_side": "true", "lower": "false", "unit_diagonal": "false"}
    x = _builtin(
        "triangular_solve", right.type, upper, rest, transpose_a="#stablehlo<transpose NO_TRANSPOSE>", **options
    )
    is_singular = reduced("logical_or", _diagonal(upper) == 0)
    return [reshape(_where(spread(is_singular, x), np.nan, x).value, shape), invalid_where(is_singular)]


def _inv(node: Node, a: Any) -> list[Value]:
    return _solve(node, a, (places(a, -1) == places(a, -2)).astype(a.dtype))[: len(node.results)]


def _det(node: Node, a: Any) -> list[Value]:
    upper, is_odd = decompositions.eliminated(a)
    product = reduced("multiply", _diagonal(upper))
    return [_where(is_odd, 0 - product, product).value]


def _slogdet(node: Node, a: Any) -> list[Value]:
    upper, is_odd = decompositions.eliminated(a)
    sign = reduced("multiply", np.sign(_diagonal(upper)))
    return [_where(is_odd, 0 - sign, sign).value, reduced("add", np.log(abs(_diagonal(upper)))).value]


def _svd(node: Node, a: Any) -> list[Value]:
    return decompositions.singular_values(a, node.results[0].shape[-1])


# A rule gives the outputs, and then the flags if it knows them.
_RULES: dict[np.ufunc, Callable[..., list[Value]]] = {
    _pocketfft_umath.fft: partial(_fft, "FFT"),
    _pocketfft_umath.ifft: partial(_fft, "IFFT"),
    _pocketfft_umath.rfft_n_even: partial(_fft, "RFFT"),
    _pocketfft_umath.rfft_n_odd: partial(_fft, "RFFT", parity=1),
    _pocketfft_umath.irfft: partial(_fft, "IRFFT"),
    _umath_linalg.cholesky_lo: partial(_cholesky, is_lower=True),
    _umath_linalg.cholesky_up: partial(_cholesky, is_lower=False),
    _umath_linalg.solve: _solve,
    _umath_linalg.solve1: _solve,
    _umath_linalg.inv: _inv,
    _umath_linalg.det: _det,
    _umath_linalg.slogdet: _slogdet,
    _umath_linalg.svd: _svd,
}


def _inside(op: Ufunc, x: Any, core: tuple[Value, ...]) -> Any:
    """Replace the padding of a matrix by zeros, or for a square one that is factored, by the identity's elements."""
    is_inside = Symbolic(filled(1, x.value.shape, BOOL))
    for axis, length in enumerate(core, -len(core)):
        is_inside = is_inside & (places(x, axis) < Symbolic(length))
    is_square = len(core) == 2 and op.ufunc is not _umath_linalg.svd and core[0] is core[1]
    return _where(is_inside, x, (places(x, -1) == places(x, -2)).astype(x.dtype) if is_square else 0)


class _Replacer(Rewriter):
    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        op = node.op
        if not (isinstance(op, Ufunc) and op.ufunc in _RULES) or (op.is_padded and op.keeps_order):
            return super().rewrite(node, operands)
        inputs = [*map(Symbolic, operands[: op.ufunc.nin])]
        if op.is_padded:
            inputs = [*map(partial(_inside, op), inputs, op.cores(operands[op.ufunc.nin :]))]
        if not all(capacity(x.shape) for x in node.results[: op.ufunc.nout]):
            return [filled(0, x.shape, x.dtype) for x in node.results]
        results = _RULES[op.ufunc](node, *inputs)
        return results if len(results) == len(node.results) else super().rewrite(node, operands)


def without_library_calls(graph: Graph) -> Graph:
    """Return a static graph that any compiler of StableHLO can run, or refuse the call that it cannot have."""
    if any(isinstance(node.op, Ufunc) for node in graph.walk()):
        graph = prune(_Replacer().graph(graph))
    refuse_native(graph, "in StableHLO for another compiler")
    return graph
