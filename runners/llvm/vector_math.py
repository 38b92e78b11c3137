"""The elementary functions as plain arithmetic, on scalars and on vectors. A call into libm has one lane.

An element's result is the same in any lane of any vector, and as a scalar.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, floats
from ixir.dialect_emitters.mlir import Module, Operation, ir
from ixir.frontend.ir.dtypes import FLOAT32, FLOAT64, DType
from ixir.runners.llvm import angles, exponentials
from ixir.runners.llvm.vector_ops import as_term, rarely


def _in_float64(function: Callable[..., Term]) -> Callable[..., Term]:
    """With AVX-512, NumPy's own float32 results are up to 4 ULP off, which leaves no room for another error."""

    def expansion(*operands: Term) -> Term:
        precision = operands[0].dtype
        return function(*(x.convert(FLOAT64) for x in operands), precision).convert(precision)

    return expansion


def _power(x: Term, y: Term) -> Term:
    """Skip the logarithm where every lane has an exponent that needs none, as an argument such as `p=2` gives."""
    plain: dict[float, Callable[[], Term]] = {n: partial(floats.power, x, x.like(n)) for n in (1, 2, 3, -1)}
    plain[0.5] = lambda: (x.equal(0) | x.equal(-math.inf)).where(abs(x), x).call("sqrt")
    is_plain = reduce(operator.or_, map(y.equal, plain))

    def by_cases() -> Term:
        return reduce(lambda result, case: rarely(y.equal(case), plain[case], result), plain, x)

    return rarely(is_plain, by_cases, rarely(~is_plain, partial(_in_float64(exponentials.power), x, y), x))


_EXPANSIONS: dict[str, Callable[..., Term]] = {
    "math.exp": exponentials.exp,
    "math.expm1": exponentials.expm1,
    "math.tanh": exponentials.tanh,
    "math.log": exponentials.log,
    "math.log1p": exponentials.log1p,
    "math.sin": angles.sin,
    "math.cos": angles.cos,
    "math.exp2": _in_float64(exponentials.exp2),
    "math.log2": _in_float64(exponentials.log2),
    "math.log10": _in_float64(exponentials.log10),
    "math.powf": _power,
    "math.cbrt": _in_float64(exponentials.cbrt),
    "math.sinh": _in_float64(exponentials.sinh),
    "math.cosh": _in_float64(exponentials.cosh),
    "math.asinh": _in_float64(exponentials.arcsinh),
    "math.acosh": _in_float64(exponentials.arccosh),
    "math.atanh": _in_float64(exponentials.arctanh),
    "math.tan": _in_float64(angles.tan),
    "math.asin": _in_float64(angles.arcsin),
    "math.acos": _in_float64(angles.arccos),
    "math.atan": _in_float64(angles.arctan),
    "math.atan2": _in_float64(angles.arctan2),
    "arith.remf": angles.fmod,
}


def _dtype(operation: Operation) -> DType | None:
    """Return the dtype of an operation that has an expansion."""
    if operation.name not in _EXPANSIONS:
        return None
    kind = operation.result.type
    kind = kind.element_type if isinstance(kind, ir.VectorType) else kind
    return next((dtype for dtype in (FLOAT32, FLOAT64) if mlir.scalar_type(dtype) == kind), None)


def is_expanded(operation: Operation) -> bool:
    return _dtype(operation) is not None


def expand(module: Module) -> None:
    for operation in mlir.operations(module, *_EXPANSIONS):
        if (dtype := _dtype(operation)) is not None:
            with ir.InsertionPoint(operation), operation.location:
                expanded = _EXPANSIONS[operation.name](*(as_term(x, dtype) for x in operation.operands))
            operation.result.replace_all_uses_with(expanded.handle)
            operation.erase()
