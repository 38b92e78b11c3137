"""A typed value in some dialect, with operators that each emit one machine instruction."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np

from ixir.frontend.ir.dtypes import BOOL, DType, component

COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
# What C's math library computes on float32 and float64, under NumPy's names.
LIBRARY = (
    "sqrt", "cbrt", "floor", "ceil", "trunc", "rint", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p",
    "sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh", "arcsinh", "arccosh",
    "arctanh", "power",
)  # fmt: skip


class Machine(Protocol):
    """A dialect's instructions. Beside `COMPARISONS` and `LIBRARY` they are:

    - add, subtract, multiply; divide and fmod, which truncate integers and need a divisor that cannot trap
    - minimum and maximum, which propagate NaN; negative and absolute of floats
    - and, or, xor; popcount; left_shift and right_shift by less than the width
    - where; convert, which needs a float in the integer's range, and never gives bool; bitcast
    - real, imag and complex, the only ones beside `where` that see complex numbers
    """

    def constant(self, value: np.generic) -> Any: ...

    def instruction(self, name: str, operands: Sequence[Term], dtype: DType) -> Any: ...


Operand: TypeAlias = "Term | complex"
Rules: TypeAlias = dict[str, Callable[..., "Term"]]


def _binary(name: str, *, swapped: bool = False) -> Callable[[Term, Operand], Term]:
    def operator(self: Term, other: Operand) -> Term:
        pair = (self.like(other), self) if swapped else (self, self.like(other))
        return self.emit(name, pair, BOOL if name in COMPARISONS else self.dtype)

    return operator


@dataclass(frozen=True, eq=False)
class Term:
    """An SSA value with its NumPy dtype, which MLIR's signless types do not tell.

    Each operator emits one of its machine's instructions at the current insertion point. A term has no truth value.
    """

    machine: Machine
    handle: Any
    dtype: DType
    known: Any = None  # a constant's value

    @staticmethod
    def constant(machine: Machine, value: Any, dtype: DType) -> Term:
        with np.errstate(all="ignore"):
            scalar: Any = np.asarray(value, dtype)[()]
        return Term(machine, machine.constant(scalar), dtype, scalar)

    def like(self, other: Operand) -> Term:
        """Return a number as a constant of this dtype."""
        return other if isinstance(other, Term) else Term.constant(self.machine, other, self.dtype)

    def emit(self, name: str, operands: Sequence[Term], dtype: DType) -> Term:
        return Term(self.machine, self.machine.instruction(name, operands, dtype), dtype)

    def call(self, name: str, *others: Operand) -> Term:
        return self.emit(name, [self, *map(self.like, others)], self.dtype)

    __add__, __radd__ = _binary("add"), _binary("add", swapped=True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", swapped=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", swapped=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", swapped=True)
    __mod__, __lshift__, __rshift__ = _binary("fmod"), _binary("left_shift"), _binary("right_shift")
    __and__, __or__, __xor__ = _binary("and"), _binary("or"), _binary("xor")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    equal, not_equal = _binary("equal"), _binary("not_equal")

    def __neg__(self) -> Term:
        return self.call("negative") if self.dtype.kind == "f" else 0 - self

    def __abs__(self) -> Term:
        return self.call("absolute")

    def __invert__(self) -> Term:
        return self.call("xor", np.invert(self.dtype.type(0)))

    def __bool__(self) -> bool:
        raise TypeError("a term has no value yet; use where")

    def where(self, chosen: Operand, other: Operand) -> Term:
        model = chosen if isinstance(chosen, Term) else other
        assert isinstance(model, Term)
        return self.emit("where", [self, model.like(chosen), model.like(other)], model.dtype)

    def convert(self, dtype: DType) -> Term:
        return self if dtype == self.dtype else self.emit("convert", [self], dtype)

    def bitcast(self, dtype: DType) -> Term:
        return self if dtype == self.dtype else self.emit("bitcast", [self], dtype)

    @property
    def bits(self) -> Term:
        """The same bits as a signed integer."""
        return self.bitcast(np.dtype(f"i{self.dtype.itemsize}"))

    @property
    def unsigned(self) -> Term:
        return self.bitcast(np.dtype(f"u{self.dtype.itemsize}"))

    @property
    def real(self) -> Term:
        return self.emit("real", [self], component(self.dtype))

    @property
    def imag(self) -> Term:
        return self.emit("imag", [self], component(self.dtype))

    def complex(self, imag: Operand) -> Term:
        return self.emit("complex", [self, self.like(imag)], np.dtype(f"c{2 * self.dtype.itemsize}"))


def instructions(*names: str) -> Rules:
    """Return rules for the functions that are one instruction of the same name."""

    def rule(name: str) -> Callable[..., Term]:
        return lambda x, *rest: x.emit(name, [x, *rest], BOOL if name in COMPARISONS else x.dtype)

    return {name: rule(name) for name in names}
