"""Calls that must round as NumPy's do.

Where a formula cancels, or exponentiates a logarithm, the last bit of a step is worth many of the result. Only
the same steps in the same library agree with NumPy then, so these calls carry a mark, and the CPU leaves them to C's
math library in place of its own vector code.
"""

from __future__ import annotations

from ixir.dialect_emitters.arithmetic.term import Term
from ixir.dialect_emitters.mlir import ir

MARK = "ixir.libm"


def call(x: Term, name: str, needed: Term | None = None) -> Term:
    """Emit a marked call. Where it is not `needed` the operand becomes 0, for which the CPU skips the call."""
    return _marked((x if needed is None else needed.where(x, 0)).call(name))


def arctan2(y: Term, x: Term) -> Term:
    return _marked(y.call("arctan2", x))


def _marked(result: Term) -> Term:
    result.handle.owner.attributes[MARK] = ir.BoolAttr.get(True)  # a portable artifact cannot hold a unit
    return result
