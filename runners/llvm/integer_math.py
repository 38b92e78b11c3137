"""Integer division and powers on vectors, for which processors have no instructions."""

from __future__ import annotations

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.linalg.structured import while_loop
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64, INT32, INT64
from ixir.runners.llvm.vector_ops import as_term, in_any_lane, rarely

_DIVISIONS = ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui")
_EXACT = 2**49  # dividends below which two roundings cannot move a float64 quotient past an integer
_SHIFTER = np.float64(1.5 * 2**52)  # in whose last bits a small integer lies as it is


def expand(module: Module) -> None:
    mlir.rewrite(module, {**dict.fromkeys(_DIVISIONS, _divide), "math.ipowi": _power})


def _operands(operation: Operation, kind: str) -> list[Term]:
    element = getattr(operation.result.type, "element_type", operation.result.type)
    return [as_term(x, np.dtype(f"{kind}{element.width // 8}")) for x in operation.operands]


def _is_constant(handle: Handle) -> bool:
    source = handle.owner.operation if isinstance(handle, ir.OpResult) else None
    if source is not None and source.name == "vector.broadcast":
        return _is_constant(source.operands[0])
    return source is not None and source.name == "arith.constant"


def _divide(operation: Operation) -> list[Handle] | None:
    """Divide as floats. LLVM does better by a constant, and computes the reciprocal of a loop's invariant once."""
    kind = operation.result.type
    if not isinstance(kind, ir.VectorType) or kind.shape[0] < 4 or _is_constant(operation.operands[1]):
        return None
    if getattr(kind.element_type, "width", 0) < 8:
        return None
    x, y = _operands(operation, "i" if operation.name.endswith("si") else "u")
    if x.dtype.itemsize < 4 or x.dtype == INT32:
        real = FLOAT64 if x.dtype == INT32 else FLOAT32
        quotient = _ratio(*(z.convert(INT32).convert(real) for z in (x, y))).convert(INT32).convert(x.dtype)
    else:
        bits = int(_SHIFTER.view(INT64))
        wide = (z.convert(INT64) for z in (x, y))
        ratio = _ratio(*((z + bits).bitcast(FLOAT64) - float(_SHIFTER) for z in wide)).call("trunc")
        quotient = ((ratio + float(_SHIFTER)).bits - bits).convert(x.dtype)
    if x.dtype.itemsize == 8:
        a, b = (z + _EXACT if z.dtype.kind == "i" else z for z in (x, y))
        quotient = rarely(((a | b).bits & -2 * _EXACT).not_equal(0), lambda: x / y, quotient)
    return [(quotient if operation.name.startswith("arith.div") else x - quotient * y).handle]


def _ratio(x: Term, y: Term) -> Term:
    """Return what truncates to the quotient. Half a unit keeps an exact one away from the edge."""
    return (x + (x < 0).where(x.like(-0.5), 0.5)) * (1 / y)


def _power(operation: Operation) -> list[Handle]:
    """Square and multiply, for as many bits as the largest exponent has."""
    base, exponent = _operands(operation, "i")

    def step(carried: list[Handle]) -> list[Handle]:
        result, x, y = (as_term(handle, base.dtype) for handle in carried)
        return [(y & 1).equal(0).where(result, result * x).handle, (x * x).handle, (y >> 1).handle]

    start = [base.like(1).handle, base.handle, exponent.handle]
    return [while_loop(start, lambda carried: in_any_lane(as_term(carried[2], base.dtype) > 0), step).results[0]]
