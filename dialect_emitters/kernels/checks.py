"""The fast pass of a check, which says only whether anything fails."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, plus, stride
from ixir.dialect_emitters.kernels.expr import Apply, Expr, Sum, Var
from ixir.dialect_emitters.kernels.lowering import reduce_over
from ixir.frontend.ir.dtypes import INT64

_all = partial(reduce, partial(apply, "logical_and"))


def any_failure(loops: tuple[Var, ...], conditions: Sequence[Expr]) -> Expr:
    """Return whether a condition is false anywhere. An index that steps evenly is tested only at its two ends."""
    *outer, loop = loops
    if outer or not all(_is_convex(ok, loop) for ok in conditions):
        return reduce_over("logical_or", loops, apply("logical_not", _all(conditions)))
    ends = (Substitution({loop: end}) for end in (ZERO, plus(loop.length, -1)))
    failed = apply("logical_not", _all([at(ok) for at in ends for ok in conditions]))
    return apply("logical_and", apply("greater", loop.length, ZERO), failed)


def _is_convex(ok: Expr, loop: Var) -> bool:
    if not (isinstance(ok, Apply) and ok.function == "in_range"):
        return False
    index, size = ok.children
    is_exact = index.dtype == INT64 and (not isinstance(index, Sum) or index.is_exact)
    return is_exact and stride(index, loop) is not None and loop not in size.free
