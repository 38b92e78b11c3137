"""NumPy's elementwise functions in terms of machine instructions, written once for every dialect.

Start with `term.py`. A dialect supplies a `Machine`, which emits a few dozen instructions on scalars, vectors or
tensors. `compute` looks a function up in `integers.py`, `floats.py` or `complexes.py`, whose rules spell out NumPy's
special cases in those instructions.

This machine only writes its instructions down. NumPy's `maximum` passes a NaN on:

>>> import numpy as np
>>> class Printer:
...     def instruction(self, name, operands, dtype):
...         return f"{name}({', '.join(x.handle for x in operands)})"
>>> x, y = (Term(Printer(), name, np.dtype("float64")) for name in "xy")
>>> compute("maximum", x.dtype, x, y).handle
'where(or(greater(x, y), not_equal(x, x)), x, y)'
"""

from __future__ import annotations

from ixir.dialect_emitters.arithmetic import casts, complexes, floats, integers
from ixir.dialect_emitters.arithmetic.term import Machine, Term
from ixir.frontend.errors import NOWHERE, refusal
from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, DType

__all__ = ["Machine", "Term", "compute"]

_RULES = {
    "b": integers.RULES,
    "i": integers.RULES,
    "u": integers.RULES,
    "f": floats.RULES,
    "c": complexes.RULES,
}


def compute(function: str, dtype: DType, *operands: Term) -> Term:
    """Emit a function of the graph's elementwise table, whose result has this dtype."""
    first = operands[0]
    match function:
        case "cast":
            return casts.cast(first, dtype)
        case "bitcast":
            return first.bitcast(dtype)
        case "where":
            return first.where(*operands[1:])
        case "zero_where":
            return first.where(0, operands[1])
        case "complex":
            return first.complex(operands[1])
    if first.dtype == FLOAT16 and function not in floats.ON_BITS:
        # NumPy computes in float32 and rounds once.
        operands = operands[::-1] if function in floats.EXTREMES else operands
        wide = compute(function, FLOAT32 if dtype == FLOAT16 else dtype, *(x.convert(FLOAT32) for x in operands))
        return wide.convert(dtype)
    rule = _RULES[first.dtype.kind].get(function)
    if rule is None:
        raise refusal(f"np.{function} of {first.dtype}", "Compute it outside the jitted function.", NOWHERE)
    return rule(*operands)
