"""Combining an element that is stored with one that arrives."""

from __future__ import annotations

from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.frontend.ir.primitives.elementwise import result_dtype


def updated(mode: str, old: Term, new: Term) -> Term:
    """Return what an `Update` or a `Scan` stores: `mode` computed in the new element's dtype, in order."""
    result = compute(mode, result_dtype(mode, new.dtype), compute("cast", new.dtype, old), new)
    return compute("cast", old.dtype, result)
