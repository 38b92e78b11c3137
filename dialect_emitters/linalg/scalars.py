"""The machine instructions as `arith`, `math` and `complex` operations on scalars."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.arithmetic.term import COMPARISONS, LIBRARY
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir.dtypes import BOOL, INT64, DType

BYTE = np.dtype(np.uint8)
# For floats, signed and unsigned integers.
_ARITH = {
    "add": ("addf", "addi", "addi"),
    "subtract": ("subf", "subi", "subi"),
    "multiply": ("mulf", "muli", "muli"),
    "divide": ("divf", "divsi", "divui"),
    "fmod": ("remf", "remsi", "remui"),
    "minimum": ("minimumf", "minsi", "minui"),
    "maximum": ("maximumf", "maxsi", "maxui"),
    "right_shift": ("", "shrsi", "shrui"),
}
_NAMES = {
    **{name: f"math.{name.replace('arc', 'a')}" for name in LIBRARY},
    "rint": "math.roundeven", "power": "math.powf", "absolute": "math.absf", "negative": "arith.negf",
    "and": "arith.andi", "or": "arith.ori", "xor": "arith.xori", "left_shift": "arith.shli",
    "real": "complex.re", "imag": "complex.im", "complex": "complex.create",
    "multiply_add": "llvm.intr.fmuladd", "exact_multiply_add": "math.fma", "popcount": "math.ctpop",
}  # fmt: skip
# The values of arith's predicates, in the order of COMPARISONS: oeq une olt ole ogt oge, and so on.
_PREDICATES = ((1, 13, 4, 5, 2, 3), (0, 1, 2, 3, 4, 5), (0, 1, 6, 7, 8, 9))


class ScalarMachine:
    def type_of(self, dtype: DType) -> Any:
        return mlir.scalar_type(dtype)

    def constant(self, value: np.generic) -> Handle:
        kind = mlir.scalar_type(value.dtype)
        if isinstance(value, np.complexfloating):
            return mlir.value("complex.create", [self.constant(value.real), self.constant(value.imag)], kind)
        if isinstance(value, np.floating):
            return mlir.value("arith.constant", [], kind, value=ir.FloatAttr.get(kind, float(value)))
        if isinstance(value, np.bool_):
            return mlir.value("arith.constant", [], kind, value=bool(value))
        signed = int(value.view(f"i{value.itemsize}").item())
        return mlir.value("arith.constant", [], kind, value=ir.IntegerAttr.get(kind, signed))

    def instruction(self, name: str, operands: Sequence[Term], dtype: DType) -> Handle:
        first, handles, kind = operands[0], [x.handle for x in operands], self.type_of(dtype)
        column = {"f": 0, "i": 1}.get(first.dtype.kind, 2)
        if name in COMPARISONS:
            predicate = _PREDICATES[column][COMPARISONS.index(name)]
            return mlir.value("arith.cmpi" if column else "arith.cmpf", handles, kind, predicate=predicate)
        if name == "where":
            return mlir.value("arith.select", handles, handles[1].type)
        if name in ("convert", "bitcast"):
            if first.handle.type == kind:
                return first.handle
            return mlir.value(f"arith.{name if name == 'bitcast' else _conversion(first.dtype, dtype)}", handles, kind)
        return mlir.value(f"arith.{_ARITH[name][column]}" if name in _ARITH else _NAMES[name], handles, kind)


def _conversion(old: DType, new: DType) -> str:
    widens = new.itemsize > old.itemsize or old.kind == "b"
    if old.kind == new.kind == "f":
        return "extf" if widens else "truncf"
    if old.kind == "f":
        return "fptosi" if new.kind == "i" else "fptoui"
    if new.kind == "f":
        return "sitofp" if old.kind == "i" else "uitofp"
    if widens:
        return "extsi" if old.kind == "i" else "extui"
    return "trunci"


SCALARS = ScalarMachine()


def term(handle: Handle, dtype: DType) -> Term:
    return Term(SCALARS, handle, dtype)


def constant(value: Any, dtype: DType = INT64) -> Term:
    return Term.constant(SCALARS, value, dtype)


def to_index(number: Term) -> Handle:
    if number.known is not None:
        return mlir.index_constant(int(number.known))
    return mlir.value("arith.index_cast", [number.handle], mlir.index_type())


def from_index(handle: Handle) -> Term:
    return term(mlir.value("arith.index_cast", [handle], mlir.scalar_type(INT64)), INT64)


def from_memory(handle: Handle, dtype: DType) -> Term:
    """Return a loaded element as a term. A bool takes a byte, and any byte but 0 is true, as in NumPy."""
    return term(handle, BYTE).not_equal(0) if dtype == BOOL else term(handle, dtype)


def for_memory(item: Term) -> Handle:
    return (item.convert(BYTE) if item.dtype == BOOL else item).handle


def reduced(function: str, total: Term, item: Term) -> Term:
    """Emit one step of a reduction, in a form that LLVM may reorder and so vectorise."""
    if total.dtype.kind == "c" and function == "add":
        return reduced("add", total.real, item.real).complex(reduced("add", total.imag, item.imag))
    if total.dtype.kind != "f" or function not in ("add", "multiply", "minimum", "maximum"):
        return compute(function, total.dtype, total, item)
    result = total.call(function, item)
    # Which of two zeros is the maximum depends on the order in NumPy too.
    licence = "reassoc" if function in ("add", "multiply") else "nsz"
    result.handle.owner.attributes["fastmath"] = ir.Attribute.parse(f"#arith.fastmath<{licence}>")
    return result
