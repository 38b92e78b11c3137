"""Calling a ufunc: NumPy's own type resolution, broadcasting, `out` and `where`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ixir.frontend.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, limits, native
from ixir.frontend.ir.graph import Shape, Value, capacity
from ixir.frontend.ir.primitives import apply, broadcast, cast, constant, literal, where
from ixir.frontend.ir.primitives.elementwise import UFUNCS
from ixir.frontend.ir.strides import Order, is_contiguous, iteration_order
from ixir.frontend.numpy.library_loops import label_of, run_signalling
from ixir.frontend.numpy.outputs import as_output, require_cast
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.special import scipy_formula
from ixir.frontend.numpy.ufunc_errors import ufunc_flags
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import as_array, element
from ixir.frontend.tracing.float_errors import checked_cast, deferred, raising, signal, signal_cast
from ixir.frontend.tracing.numbers import Number, kind_of
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.registry import FUNCTIONS, implements
from ixir.frontend.tracing.sizes import require_static
from ixir.frontend.tracing.tracer import COMPARISONS

Formula = Callable[..., Value | Sequence[Value]]
SomeFormula = TypeVar("SomeFormula", bound=Formula)

_FORMULAS: dict[np.ufunc, Formula] = {}
_COMPARE = {ufunc: getattr(operator, name) for name, ufunc in COMPARISONS.items()}
_ON_BOOLS = {
    "add": "logical_or", "maximum": "logical_or", "fmax": "logical_or", "bitwise_or": "logical_or",
    "multiply": "logical_and", "minimum": "logical_and", "fmin": "logical_and",
    "bitwise_and": "logical_and", "bitwise_xor": "logical_xor", "invert": "logical_not",
}  # fmt: skip


def formula(*ufuncs: np.ufunc) -> Callable[[SomeFormula], SomeFormula]:
    """Register ufuncs as a function of graph values, which arrive in the dtypes of NumPy's inner loop."""

    def register(function: SomeFormula) -> SomeFormula:
        for ufunc in ufuncs:
            _FORMULAS[ufunc] = function
            FUNCTIONS[ufunc] = partial(call_ufunc, ufunc)
        return function

    return register


def is_among(ufunc: np.ufunc, names: Collection[str]) -> bool:
    """Return whether a ufunc is one of these of NumPy's. Another library's may have the same name."""
    return ufunc.__name__ in names and getattr(np, ufunc.__name__) is ufunc


def primitive_name(ufunc: np.ufunc, dtype: DType) -> str:
    """Return the elementwise function that computes one of the table's ufuncs on this dtype."""
    name = ufunc.__name__
    assert name in UFUNCS
    return _ON_BOOLS.get(name, name) if dtype == BOOL else name


def check_exponent(name: str, last: Value) -> None:
    """Check that an integer power has no negative exponent. `last` is the function's last operand."""
    if name == "power" and last.dtype.kind == "i":
        check(apply("greater_equal", last, 0), ValueError, "Integers to negative integer powers are not allowed")


def _primitive(ufunc: np.ufunc, *operands: Value) -> Value:
    if {operand.dtype for operand in operands} == {INT64, UINT64}:
        return _compare_signs(ufunc.__name__, *operands)
    name = primitive_name(ufunc, operands[0].dtype)
    if name.startswith("logical_"):
        operands = tuple(cast(operand, BOOL) for operand in operands)
    check_exponent(name, operands[-1])
    return _uniform_power(*operands) if name == "power" and _may_take_roots(*operands) else apply(name, *operands)


def _may_take_roots(x: Value, exponent: Value) -> bool:
    return since(2, 3) and x.dtype in (FLOAT32, FLOAT64) and bool(x.shape) and not exponent.shape


def _uniform_power(x: Value, exponent: Value) -> Value:
    """Raise an array to one exponent. For 0.5 NumPy takes roots, which differ at -0.0 and -inf."""
    is_root = apply("equal", exponent, 0.5)
    if (always := literal(is_root)) is not None:
        return apply("sqrt", x) if always else apply("power", x, exponent)
    base = where(apply("logical_and", is_root, apply("equal", x, -np.inf)), np.nan, x)
    power = apply("power", base, exponent)
    return where(is_root, apply("copysign", power, x), power)


def _compare_signs(name: str, x: Value, y: Value) -> Value:
    """Compare an int64 with a uint64, where neither holds the other."""
    signed = x if x.dtype == INT64 else y
    if_negative = getattr(np, name)(*((-1, 0) if signed is x else (0, -1)))
    return where(apply("less", signed, 0), constant(if_negative), apply(name, cast(x, UINT64), cast(y, UINT64)))


def as_operand(item: Any) -> Any:
    """Return a Python number as it is, since it promotes weakly, and anything else as a traced array."""
    kind = item.kind if isinstance(item, Number) else type(item)
    return item if kind in (int, float, complex) else as_array(item)


def operand_value(operand: Any, dtype: DType, shape: Shape) -> Value:
    value = checked_cast(operand.value, dtype) if isinstance(operand, Array) else element(operand, dtype)
    return broadcast(value, shape) if value.shape else value


def result_order(arrays: Sequence[Array], ndim: int, order: str = "K") -> Order:
    axes = tuple(range(ndim))
    match (order or "K").upper():
        case "K":
            return iteration_order(ndim, [(array.dims, array.steps) for array in arrays])
        case "A":
            return axes[::-1] if all(is_contiguous(array.dims[::-1], array.steps[::-1]) for array in arrays) else axes
        case "C" | "F" as fixed:
            return axes if fixed == "C" else axes[::-1]
    raise ValueError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")


def elementwise_result(value: Value, shape: Shape, arrays: Sequence[Array], order: str = "K") -> Array:
    result = Array.result(broadcast(value, shape), result_order(arrays, len(shape), order))
    result.storage.gathered = order == "K" and any(array.storage.gathered for array in arrays)
    return result


def call_ufunc(
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
    **options: Any,
) -> Any:
    signature = options.pop("sig" if "sig" in options else "signature", None)
    if options:
        raise TypeError(f"{ufunc.__name__}() got an unexpected keyword argument {next(iter(options))!r}")
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(f"{ufunc.__name__}() takes from {ufunc.nin} to {ufunc.nargs} positional arguments")
    operands = [as_operand(item) for item in args[: ufunc.nin]]
    outs = as_outputs(ufunc, args[ufunc.nin :], out)
    mask = None if where is True else as_mask(where)
    loop = resolved(ufunc, operands, outs, dtype, signature, casting)

    arrays = [item for item in (*operands, *outs, mask) if isinstance(item, Array)]
    shape = extents.broadcast_shapes(*(array.dims for array in arrays))
    for target in outs:
        if target is not None:
            message = f"non-broadcastable output operand with shape {extents.describe(target.dims)}"
            extents.require_broadcast(shape, target.dims, message)
            shape = target.dims
    if raising():
        _cast_small_operands(operands, loop, mask)

    results = []
    with deferred(ufunc.__name__):
        compared = _widened_comparison(ufunc, operands, shape) if signature is None else None
        for value, target in zip([compared] if compared else _computed(ufunc, operands, loop, shape, mask), outs):
            if target is not None:
                if raising():
                    signal_cast(broadcast(value, shape), target.native_dtype, _mask_value(mask, shape))
                value = cast(value, target.native_dtype)
            if mask is not None:
                value = _select(mask, shape, value, constant(0, value.dtype) if target is None else target.value)
            if target is not None:
                target.write(value)
            results.append(elementwise_result(value, shape, arrays, order) if target is None else target)
    return results[0] if ufunc.nout == 1 else tuple(results)


def _cast_small_operands(operands: list[Any], loop: tuple[DType, ...], mask: Array | None) -> None:
    """Raise for the casts that NumPy makes before its loop, and so before any write."""
    for operand, kind in zip(operands, loop):
        if isinstance(operand, Array):
            if raising() and operand.ndim <= 1 and operand.native_dtype != kind:
                require_static(operand.dims)
            if mask is None and operand.ndim <= 1 and capacity(operand.dims) <= np.getbufsize():
                signal_cast(operand.value, native(kind))
        elif kind.kind in "fc":
            element(operand, native(kind))


def _computed(
    ufunc: np.ufunc, operands: list[Any], loop: tuple[DType, ...], shape: Shape, mask: Array | None
) -> list[Value]:
    """Run the ufunc's inner loop, and signal its errors."""
    inputs = [operand_value(operand, native(kind), shape) for operand, kind in zip(operands, loop)]
    if mask is not None and ufunc is np.power:
        inputs[1] = _select(mask, shape, inputs[1], constant(0, inputs[1].dtype))
    if ufunc not in _FORMULAS:  # another library's
        if not raising() and (own := scipy_formula(ufunc, inputs)):
            return [own(*inputs)]
        return run_signalling(ufunc, label_of(ufunc), inputs, loop[ufunc.nin :], mask=_mask_value(mask, shape))
    values = _FORMULAS[ufunc](*inputs)
    results = [*map(cast, [values] if isinstance(values, Value) else values, loop[ufunc.nin :])]
    if raising():
        signal(ufunc.__name__, ufunc_flags(ufunc, results[0], *inputs), shape, _mask_value(mask, shape))
    return results


def _mask_value(mask: Array | None, shape: Shape) -> Value | None:
    return None if mask is None else broadcast(mask.value, shape)


def as_outputs(ufunc: np.ufunc, positional: tuple[Any, ...], out: Any) -> list[Array | None]:
    given = (*positional, *[None] * (ufunc.nout - len(positional)))
    if out is not None:
        if positional:
            raise TypeError("cannot specify 'out' as both a positional and keyword argument")
        if ufunc.nout > 1 and not isinstance(out, tuple):
            raise TypeError("'out' must be a tuple of arrays")
        given = out if isinstance(out, tuple) else (out,)
        if len(given) != ufunc.nout:
            raise ValueError("The 'out' tuple must have exactly one entry per ufunc output")
    return [None if item is None else as_output(item) for item in given]


def as_mask(item: Any) -> Array:
    """Convert a `where` argument."""
    mask = as_array(item, None if isinstance(item, Array | np.ndarray) else BOOL)
    require_cast(mask.dtype, BOOL, "safe")
    return mask


def _select(mask: Array, shape: Shape, chosen: Value, other: Value) -> Value:
    return where(operand_value(mask, BOOL, shape), chosen, other)


def resolved(
    ufunc: np.ufunc, operands: list[Any], outs: list[Array | None], dtype: Any, signature: Any, casting: Any
) -> tuple[DType, ...]:
    """Return the dtypes of the inner loop that NumPy picks."""
    if dtype is not None:
        if signature is not None:
            raise TypeError("cannot specify both 'signature' and 'dtype'")
        signature = (*[None] * ufunc.nin, *[np.dtype(dtype)] * ufunc.nout)
    kinds: list[Any] = [item.native_dtype if isinstance(item, Array) else kind_of(item) for item in operands]
    targets = [None if target is None else target.native_dtype for target in outs]
    if isinstance(signature, tuple):
        signature = tuple(original(item) for item in signature)
    fixed = {} if signature is None else {"signature": signature}
    if not fixed and (not any(isinstance(x, Array) for x in operands) or ufunc.__name__.startswith("logical_")):
        kinds = [np.dtype(kind) for kind in kinds]
    if casting == "no":  # which even a change of byte order breaks
        kinds = [item.dtype if isinstance(item, Array) else kind for item, kind in zip(operands, kinds)]
        targets = [None if target is None else target.dtype for target in outs]
    if casting == "equiv" and any(isinstance(kind, type) for kind in kinds):
        # `resolve_dtypes` crashes the process on a Python number with this rule, so a call must judge it.
        dummies = (kind() if isinstance(kind, type) else np.empty(0, kind) for kind in kinds)
        ufunc(*dummies, *(kind if kind is None else np.empty(0, kind) for kind in targets), casting=casting, **fixed)
        casting = "safe"
    return ufunc.resolve_dtypes((*kinds, *targets), casting=casting, **fixed)


def _widened_comparison(ufunc: np.ufunc, operands: list[Any], shape: Shape) -> Value | None:
    """Compare integers with a Python int that their dtype may not hold, as NumPy does. None for other calls."""
    if ufunc not in _COMPARE:
        return None
    if all(kind_of(item) is int for item in operands):
        return as_array(_COMPARE[ufunc](*operands)).value
    for array, number in (operands, operands[::-1]):
        if not (isinstance(array, Array) and array.dtype.kind in "iu" and kind_of(number) is int):
            continue
        if isinstance(number, Number):
            wide = UINT64 if array.native_dtype == UINT64 else INT64
            return _primitive(ufunc, *(operand_value(x, wide if x is array else INT64, shape) for x in operands))
        low, high = limits(array.native_dtype)
        if not low <= number <= high:
            return constant(ufunc(*(array.dtype.type(0) if x is array else x for x in operands)))
    return None


@implements(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    if ufunc.nin != 2:
        raise ValueError("outer product only supported for binary functions")
    if since(2, 6) and (kind_of(a) or kind_of(b)):  # Python's numbers stay weak
        return call_ufunc(ufunc, a, b, **options)
    columns = as_array(b)
    return call_ufunc(ufunc, as_array(a)[(..., *[None] * columns.ndim)], columns, **options)


def promoted(*operands: Any) -> DType:
    """Return `np.result_type` of traced arrays and weak Python numbers."""
    dummies = (item.native_dtype if isinstance(item, Array) else (kind_of(item) or int)() for item in operands)
    return native(np.result_type(*dummies))


for _name in sorted(UFUNCS):
    formula(getattr(np, _name))(partial(_primitive, getattr(np, _name)))
