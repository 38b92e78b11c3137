"""The `out` argument, and the casts that a function may make."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import require_equal
from ixir.frontend.tracing.float_errors import checked_cast, deferred


def deliver(result: Array, out: Any, casting: Any = "same_kind") -> Array:
    """Return a function's result, or write it to the `out` argument and return that."""
    if out is None:
        return result
    target = as_output(out)
    require_cast(result.dtype, target.dtype, casting)
    if target.ndim != result.ndim:
        raise ValueError(f"the output has {target.ndim} dimensions, and the result has {result.ndim}")
    for have, want in zip(target.dims, result.dims):
        require_equal(have, want, ValueError, "the output has a length of {}, and the result one of {}")
    with deferred("cast"):
        target.write(checked_cast(result.value, target.native_dtype))
    return target


def deliver_as_is(result: Array, out: Any) -> Array:
    """Deliver as `take` and `argmax` do, which first view `out` in the result's dtype."""
    if out is not None:
        require_cast(as_output(out).dtype, result.dtype, "safe")
    return deliver(result, out, "unsafe")


def require_cast(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"Cannot cast array data from {source!r} to {target!r} according to the rule {casting!r}")


def as_output(out: Any) -> Array:
    """Check that an argument is a traced array that a function may write to, and return it."""
    (target,) = out if isinstance(out, tuple) else (out,)
    if isinstance(target, np.ndarray):
        raise refusal(
            "a write to an array that untraced code made",
            "Make the array with a NumPy function inside the jitted function, or pass it as an argument.",
        )
    if not isinstance(target, Array) or target.is_scalar:
        raise TypeError("return arrays must be of ArrayType")
    target.require_writeable("output array")
    return target
