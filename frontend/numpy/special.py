"""The special functions that are plain arithmetic here, so that they fuse and run on vectors, and on any device."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib import _function_base_impl

from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import apply, where
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.registry import implements


def _expit(x: Value) -> Value:
    """Never take the exponential of a positive number, whose overflow would spoil the gradient."""
    is_negative = apply("less", x, 0)
    small = apply("exp", where(is_negative, x, apply("negative", x)))
    ratio = apply("divide", where(is_negative, small, 1), apply("add", small, 1))
    return where(apply("less", x, -np.log(np.finfo(x.dtype).max)), 0, ratio)  # SciPy gives no subnormals there


_SCIPY: dict[str, Callable[..., Value]] = {"expit": _expit, "erf": partial(apply, "erf")}


def scipy_formula(ufunc: np.ufunc, inputs: list[Value]) -> Callable[..., Value] | None:
    """Return the formula for one of SciPy's ufuncs on these inputs, if it has one. This never imports SciPy."""
    is_scipys = getattr(sys.modules.get("scipy.special"), ufunc.__name__, None) is ufunc
    return _SCIPY.get(ufunc.__name__) if is_scipys and inputs[0].dtype.kind == "f" else None


@implements(np.i0)
def i0(x: Any) -> Any:
    """Run NumPy's two Chebyshev series, which are Python code, each on an operand in its own range."""
    array = as_array(x)
    if array.dtype.kind == "c":
        raise TypeError("i0 not supported for complex values")
    size, series = abs(array if array.dtype.kind == "f" else array.astype(float)), vars(_function_base_impl)
    is_small = size <= 8
    return np.where(
        is_small, series["_i0_1"](np.where(is_small, size, 0)), series["_i0_2"](np.where(is_small, 9, size))
    )


@implements(np.kaiser)
def kaiser(M: Any, beta: Any) -> Any:
    count, sharpness = float(M), as_array(beta, float)
    if count == 1:
        return as_array([1.0])
    middle = (count - 1) / 2
    return i0(sharpness * np.sqrt(1 - ((np.arange(count) - middle) / middle) ** 2)) / i0(sharpness)
