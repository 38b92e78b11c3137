"""Python's builtins and `math` on traced scalars. Each takes plain values too."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from ixir.frontend.control.branches import as_bool, select, truth
from ixir.frontend.ir.dtypes import COMPLEX128, FLOAT64
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import apply, cast, constant
from ixir.frontend.mirror.members import converted
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import overrides, version_of
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.numbers import Number, WideInt, as_float, kind_of, number, to_integer
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import per_alternative

# Each function of `math`, with the elementwise function that computes it.
_MATH = {
    **{name: name for name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh".split()},  # noqa: SIM905
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **{name: name for name in ("copysign", "fmod", "isnan", "isinf", "isfinite")},
    "fabs": "absolute",
    "pow": "power",
}
_NEVER_FAILING = frozenset({"cbrt", "tanh", "arctan", "arcsinh", "arctan2", "copysign", "absolute"})
_NEVER_INFINITE = frozenset({"sqrt", "sin", "cos", "tan", "arcsin", "arccos", "arccosh", "fmod"})  # on finite operands
_OVERFLOWING = frozenset({"exp", "exp2", "expm1", "sinh", "cosh", "power"})


def on_scalars(original: Callable[..., Any], *arities: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a version of `original` for real scalars, one of which only the run knows. Python does the rest."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            if original in (int, float) and len(args) == 1:
                args = (converted(args[0], f"__{original.__name__}__"),)
            if original in (int, float) and len(args) == 1 and isinstance(args[0], WideInt) and not kwargs:
                return args[0] if original is int else as_float(args[0])
            fits = not kwargs and len(args) in arities and all(map(_is_real, args))
            traced = [item for item in args if isinstance(item, Tracer)] if fits else []
            is_run_time = not all(can_specialise(item.value, freely=True) for item in traced)
            return function(*args) if is_run_time else original(*args, **kwargs)

        overrides(original)(partial(per_alternative, call))
        return function

    return register


def _is_real(item: Any) -> bool:
    if isinstance(item, Array | np.generic):
        return not item.ndim and item.dtype.kind in "biuf"
    return kind_of(item) in (bool, int, float)


def _float(item: Any) -> Value:
    return cast(item.value, FLOAT64) if isinstance(item, Tracer) else constant(float(item))


def _rounded(rounding: str, item: Tracer) -> Any:
    value = item.value
    return number(to_integer(apply(rounding, value) if value.dtype.kind == "f" else value))


def _math(function: str, *args: Any) -> Any:
    """Emit a function of `math`, with Python's errors for a NaN or an infinity that no operand explains."""
    operands = [*map(_float, args)]
    result = apply(function, *operands)
    if function in _NEVER_FAILING or result.dtype != FLOAT64:
        return number(result)

    def some(test: str) -> Value:
        return reduce(partial(apply, "logical_or"), (apply(test, operand) for operand in operands))

    was_nan = some("isnan")
    check(apply("logical_or", was_nan, apply("equal", result, result)), ValueError, "math domain error")
    if function not in _NEVER_INFINITE:
        is_fine = apply("logical_or", some("isinf"), apply("logical_not", apply("isinf", result)))
        if function == "power":
            check(apply("logical_or", is_fine, apply("not_equal", operands[0], 0)), ValueError, "math domain error")
        if function in _OVERFLOWING:
            check(is_fine, OverflowError, "math range error")
        else:
            check(is_fine, ValueError, "math domain error")
    return number(result)


for _name, _function in _MATH.items():
    _arity = 2 if _function in ("copysign", "fmod", "power", "arctan2") else 1
    on_scalars(getattr(math, _name), _arity)(partial(_math, _function))
for _name in ("floor", "ceil", "trunc"):
    on_scalars(getattr(math, _name), 1)(partial(_rounded, _name))
on_scalars(int, 1)(partial(_rounded, "trunc"))
on_scalars(float, 1)(lambda item: number(_float(item)))
on_scalars(math.degrees, 1)(lambda item: number(_float(item)) * (180 / math.pi))
on_scalars(math.radians, 1)(lambda item: number(_float(item)) * (math.pi / 180))


@on_scalars(math.log, 1, 2)
def _logarithm(item: Any, base: Any = None) -> Any:
    return _math("log", item) if base is None else _math("log", item) / _math("log", base)


@on_scalars(complex, 1, 2)
def _complex(real: Any, imag: Any = 0.0) -> Any:
    return number(apply("complex", _float(real), _float(imag)))


def _any_complex(of_reals: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Let `complex` take a traced complex scalar too."""
    if len(args) == 1 and not kwargs and isinstance(args[0], Number | Array):
        shape, dtype = args[0].graph_type
        if dtype.kind == "c" and not shape:
            return number(cast(args[0].value, COMPLEX128))
    return of_reals(*args, **kwargs)


overrides(complex)(partial(_any_complex, version_of(complex)))


@overrides(pow)
def _power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    return pow(*(item.concrete("pow()") if isinstance(item, Number) else item for item in (base, exp, mod)))


def keep_extreme(beats: Callable[[Any, Any], Any], best: Any, item: Any) -> Any:
    """Take one step of `min` or `max`, which keep the first of equals and never replace a NaN."""
    return select(truth(beats(item, best)), item, best)


@overrides(bool)
def _bool(item: Any = False, /) -> Any:
    return as_bool(truth(item))


@overrides(operator.index)
def _index(item: Any, /) -> Any:
    return version_of(int)(item) if _is_integer(item) else operator.index(item)


def _is_integer(item: Any) -> bool:
    return isinstance(item, Array | Number) and _is_real(item) and item.graph_type.dtype.kind in "iu"
