"""NumPy's elementwise functions in terms of machine instructions, written once for every dialect."""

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
    """A function of the graph's elementwise table, whose result has this dtype."""
    first = operands[0]
    match function:
        case "cast":
            return casts.cast(first, dtype)
        case "bitcast":
            return first.bitcast(dtype)
        case "where":
            return first.where(*operands[1:])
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
