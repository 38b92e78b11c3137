"""The derivatives of the ufuncs that run a library's own loop, from formulas in NumPy on tracers.

A rule for matrices gives only the tangents, and its transpose gives the gradient. An elementwise one gives slopes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from ixir.frontend.ir.autodiff.replay import fresh
from ixir.frontend.ir.builder import building, emit_all
from ixir.frontend.ir.graph import Node, Value, no_derivative
from ixir.frontend.ir.primitives import apply, broadcast, cast
from ixir.frontend.ir.primitives.elementwise import summed, zero_wins
from ixir.frontend.ir.primitives.inner_loops import math_ufunc
from ixir.frontend.ir.primitives.ufunc import DERIVATIVES, Ufunc
from ixir.frontend.ir.rules import Tangents, Tape
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.float_errors import quietly
from ixir.frontend.transforms import fft_rules, linalg_rules, special_rules

Formula = Callable[..., Any]


def register_rules() -> None:
    """Fill the table of derivatives, for the libraries that the program has imported."""
    _register_numpy()
    if special := sys.modules.get("scipy.special"):
        _register_special(special)


@cache
def _register_numpy() -> None:
    transposes = linalg_rules.TRANSPOSES | fft_rules.TRANSPOSES
    for ufunc, formula in (linalg_rules.TANGENTS | dict.fromkeys(fft_rules.TRANSPOSES)).items():
        DERIVATIVES[ufunc] = _Linearised(formula, transposes.get(ufunc))
    DERIVATIVES.update((math_ufunc(name, len(own)), _Slopes(own)) for name, own in special_rules.OF_MATH.items())


@cache
def _register_special(special: Any) -> None:
    DERIVATIVES.update((ufunc, _Slopes(slopes)) for ufunc, slopes in special_rules.slopes(special).items())


def _arrays(values: Iterable[Value | None]) -> list[Array | None]:
    return [Array.of(value) if value else None for value in values]


def _outputs(node: Node) -> Sequence[Value]:
    assert isinstance(node.op, Ufunc)
    return node.results[: node.op.ufunc.nout]


def _typed(array: Any, like: Value) -> Value:
    return broadcast(cast(as_array(array).value, like.dtype), like.shape)


@dataclass(frozen=True)
class _Linearised:
    """The rules of a gufunc, from the formula of its tangents.

    `formula(*operands, *results, *tangents)` returns for each result a tangent, why it has none, or a `partial` that
    gives either if it is wanted. An operand's tangent may be None. Without a formula, the function is linear in its
    first operand. A formula that calls its own function on a tangent, or whose transpose has a better form, has a
    `transpose` for that operand: its position, and `(*operands, *results, cotangent) -> cotangent`.
    """

    formula: Formula | None
    transpose: tuple[int, Formula] | None

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value | None]:
        wanted = [*filter(tangents.wants, node.results)]
        found = dict(zip(wanted, self._tangents(node, [*map(tangents.get, node.operands)], wanted)))
        return [*map(found.get, node.results)]

    def gradient(self, node: Node, tape: Tape) -> None:
        operands, results = [*map(tape.wants, node.operands)], [*filter(tape.has, node.results)]
        cotangents, places = (
            [*map(tape.take, results)],
            [place for place, is_wanted in enumerate(operands) if is_wanted],
        )
        if self.transpose and places == [self.transpose[0]]:
            with quietly():
                found = self.transpose[1](*_arrays([*node.operands, *_outputs(node), *cotangents]))
            operand = node.operands[places[0]]
            return tape.add(operand, cast(found.value, operand.dtype))
        with building(fresh(node.operands[place] for place in places), region=True) as linear:
            given = dict(zip(places, linear.inputs))
            linear.outputs = self._tangents(node, [*map(given.get, range(len(operands)))], results)
        for place, cotangent in zip(places, tape.transposed(linear, cotangents)):
            tape.add(node.operands[place], cotangent)

    def _tangents(self, node: Node, given: Sequence[Value | None], wanted: Sequence[Value]) -> list[Value]:
        if not any(given):
            return []
        if self.formula is None:
            return [emit_all(node.op, *filter(None, given[:1]), *node.operands[1:])[0]]
        with quietly():
            found = dict(zip(node.results, self.formula(*_arrays([*node.operands, *_outputs(node), *given]))))
        for result in wanted:
            if isinstance(found[result], partial):
                found[result] = found[result]()
            if isinstance(found[result], str):
                raise no_derivative(f"{found[result]} of {node.op.title}", node)
        return [_typed(found[result], result) for result in wanted]


@dataclass(frozen=True)
class _Slopes:
    """The rules of an elementwise function, from `slope(result, *operands)` for each operand that has one."""

    slopes: Sequence[Formula | None]

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value | None]:
        given = [(place, tangent) for place, x in enumerate(node.operands) if (tangent := tangents.get(x))]
        terms = [zero_wins(self._scaled(node, place, tangent), tangent) for place, tangent in given]
        return [summed(terms) if terms else None]

    def gradient(self, node: Node, tape: Tape) -> None:
        cotangent = tape.take(node.results[0])
        for place, x in enumerate(node.operands):
            if tape.wants(x):
                tape.add(x, cast(tape.mask_nans(self._scaled(node, place, cotangent), cotangent), x.dtype))

    def _scaled(self, node: Node, place: int, factor: Value) -> Value:
        result, slope = node.results[0], self.slopes[place]
        if slope is None:
            raise no_derivative(f"{node.op.title} by its argument {place + 1}", node)
        with quietly():
            try:
                found = _typed(slope(*_arrays([result, *node.operands])), result)
            except TypeError:  # a function in the formula has no loop for complex numbers
                if result.dtype.kind != "c":
                    raise
                raise no_derivative(f"{node.op.title} of complex numbers", node) from None
        return apply("multiply", cast(factor, result.dtype), found)
