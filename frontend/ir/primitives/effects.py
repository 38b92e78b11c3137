"""The operations that have effects: a call into Python, and a draw from a bit generator.

An effect happens exactly once each time that the program reaches it, in program order with the other effects and with
the checks. So no pass may merge, drop, move or repeat one.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Self

import numpy as np

from ixir.frontend.errors import Location, refusal
from ixir.frontend.ir.dtypes import BOOL, FLOAT64, INT64, NDArray
from ixir.frontend.ir.graph import Dim, Graph, Node, Primitive, Shape, Type, Value, bounds, capacity, is_static, require
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.primitives.checks import Check
from ixir.frontend.ir.primitives.native import Native, Symbol, symbol
from ixir.frontend.ir.rules import Batch, Tangents, Tape
from ixir.frontend.ir.session import SESSION, Session


@dataclass(frozen=True)
class Effectful(Native):
    """An operation with an effect."""

    is_deterministic = False
    has_effect = True
    what: str  # as the user would say it, such as "print"

    @property
    def title(self) -> str:
        return self.what

    def describe(self, *operands: Value) -> str:
        return ""

    def jvp(self, node: Node, tangents: Tangents) -> None:
        raise self._no_derivative(node)

    def gradient(self, node: Node, tape: Tape) -> None:
        if any(map(tape.wants, node.operands)):
            raise self._no_derivative(node)

    def _no_derivative(self, node: Node) -> Exception:
        remedy = "Scale and shift a draw with fixed parameters, or use ix.stop_gradient or ix.custom_vjp."
        return refusal(f"the derivative of {self.what} by its parameters", remedy, node.location)

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        raise refusal(f"{self.what} for all examples at once", "Do it outside the mapped function.", node.location)


def is_number(kind: Type) -> bool:
    """Say whether a callback passes a value of this type as a Python int or float. Any other is an array."""
    return not kind.shape and kind.dtype in (INT64, FLOAT64)


@dataclass(frozen=True)
class Callback(Effectful):
    """`callback(*operands) -> (ok, result)`: call the Python function that `bind` gives for the running session.

    The function may not change or keep the arrays that it gets. If it raises, `ok` is false, and the `Reraise` that
    follows stops the program. There is a result only if it `gives` one.
    """

    name = "callback"
    number: int  # by which native code asks for the function
    bind: Callable[[Session], Callable[..., Any]]
    gives: Type | None = None

    def infer(self, *operands: Value) -> list[Type]:
        return [Type((), BOOL), *([self.gives] if self.gives else [])]

    def map_dims(self, convert: Callable[[Dim], Dim]) -> Self:
        return replace(self, gives=self.gives and Type(tuple(map(convert, self.gives.shape)), self.gives.dtype))

    def dims(self) -> Shape:
        return self.gives.shape if self.gives else ()

    def evaluate(self, *operands: NDArray) -> list[Any]:
        session, given = SESSION.get(), [x.item() if is_number(Type(x.shape, x.dtype)) else x for x in operands]
        try:
            return [True, np.array(self.bind(session)(*given))][: 1 + bool(self.gives)]
        except BaseException as error:
            session.raised.append(error)
            return [False, np.zeros(bounds(self.dims()))]

    def padded(self, operands: Sequence[Value]) -> Callback:
        """Return the callback on arrays that are padded to their bounds. The length of each of their axes follows."""
        ranks, bind, gives = [x.ndim for x in operands], self.bind, self.gives
        padded = gives and Type(bounds(gives.shape), gives.dtype)

        def call(function: Callable[..., Any], *given: Any) -> Any:
            lengths = iter(given[len(ranks) :])
            cut = (x[tuple(slice(next(lengths)) for _ in range(n))] if n else x for x, n in zip(given, ranks))
            result = function(*cut)
            if not (padded and padded.shape):
                return result
            return np.pad(result, [(0, most - n) for most, n in zip(bounds(padded.shape), np.shape(result))])

        return replace(self, bind=lambda session: partial(call, bind(session)), gives=padded)


@dataclass(frozen=True)
class Reraise(Check):
    """The check after a callback, which raises what its function has."""

    others: tuple[type[BaseException], ...] = ()

    @property
    def errors(self) -> tuple[type[BaseException], ...]:
        return self.error, *self.others

    def exception(self, details: Sequence[object], location: Location) -> BaseException:
        error = SESSION.get().raised.pop()
        error.add_note(location.cite("Raised by compiled code"))
        return error

    def describe(self, *operands: Value) -> str:
        return "reraise"


@dataclass(frozen=True)
class Draw(Effectful):
    """`draw(address, *parameters)`: call one of NumPy's C routines on a bit generator, for each element in C order."""

    name = "draw"
    routine: str
    gives: Type
    between: Interval | None = None

    @property
    def function(self) -> Symbol:
        return symbol(self.routine, partial(_routine_address, self.routine))

    def infer(self, *operands: Value) -> Type:
        return self.gives

    def verify(self, *operands: Value) -> None:
        require(is_static(self.gives.shape), "has a run-time length")
        require(all(not x.shape and x.dtype.kind == "i" for x in operands), "needs integer scalars")

    def interval(self, *operands: Value) -> Interval | None:
        return self.between

    def evaluate(self, *operands: NDArray) -> NDArray:
        address, *parameters = map(int, operands)
        shape, dtype = self.gives
        types = map(np.ctypeslib.as_ctypes_type, (dtype, *(x.dtype for x in operands)))
        routine = ctypes.PYFUNCTYPE(*types)(_routine_address(self.routine))
        address = SESSION.get().addresses.get(address, address)
        return np.array([routine(address, *parameters) for _ in range(capacity(shape))], dtype).reshape(bounds(shape))


@cache
def _routine_address(name: str) -> int:
    """Return the address of a function of NumPy's C API for random numbers."""
    from numpy.random import _generator

    return ctypes.cast(ctypes.CDLL(_generator.__file__)[name], ctypes.c_void_p).value or 0


def gives_values(op: Primitive) -> bool:
    """Say whether an operation has an effect whose result the program may compute with, as a draw's."""
    return isinstance(op, Callback | Draw) and op.gives is not None


def refuse_effects(graph: Graph, place: str) -> None:
    """Refuse a graph that has an effect. `place` completes the message, as in "in an exported module"."""
    if node := next((node for node in graph.walk() if node.op.has_effect), None):
        remedy = "It needs this Python process. Draw numbers outside and pass them in, and print what is returned."
        raise refusal(f"{node.op.title} {place}", remedy, node.location)
