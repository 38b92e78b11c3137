"""The one elementwise operation, and the table of what it can compute."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir import intervals
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, INT32, NAMES, DType, NDArray, component, limits
from ixir.frontend.ir.graph import Node, Primitive, Type, Value, require
from ixir.frontend.ir.intervals import Interval
from ixir.frontend.ir.primitives.derivatives import DERIVATIVES, SELECTING, TAME, TANGENTS, Rule
from ixir.frontend.ir.primitives.movement import Broadcast, broadcast
from ixir.frontend.ir.primitives.sources import Constant, Iota, constant, literal
from ixir.frontend.ir.rules import Batch, Tangents, Tape

# These mean what NumPy's ufunc of the same name means, on operands of one dtype.
CHEAP_UFUNCS = frozenset(
    """add subtract multiply negative absolute sign conjugate minimum maximum fmin fmax copysign signbit
    floor ceil trunc rint isnan isinf isfinite equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_xor logical_not bitwise_and bitwise_or bitwise_xor invert left_shift
    right_shift""".split()  # noqa: SIM905
)
COSTLY_UFUNCS = frozenset(
    """divide floor_divide remainder fmod power sqrt cbrt hypot exp exp2 expm1 log log2 log10 log1p erf
    logaddexp logaddexp2 sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh arctanh""".split()  # noqa: SIM905
)
UFUNCS = CHEAP_UFUNCS | COSTLY_UFUNCS - {"erf"}  # which is SciPy's, for real floats only

_IS_GREATER = {"greater": True, "greater_equal": True, "less": False, "less_equal": False}


def _complex(real: NDArray, imag: NDArray) -> NDArray:
    out = np.empty(np.broadcast_shapes(real.shape, imag.shape), f"c{2 * real.itemsize}")
    out.real, out.imag = real, imag
    return out


# The rest of the table, beside "cast" and "bitcast".
_OTHERS: dict[str, Callable[..., Any]] = {
    "where": np.where,
    "zero_where": lambda flag, x: np.where(flag, np.zeros_like(x), x),
    "real": np.real,
    "imag": np.imag,
    "complex": _complex,
    "erf": lambda x: np.vectorize(math.erf, otypes=[x.dtype])(x),
    "popcount": lambda x: np.bitwise_count(x).astype(x.dtype),  # of unsigned integers
    "in_range": lambda index, size: (-size <= index) & (index < size),
}


def defined_cast(x: NDArray, dtype: DType) -> NDArray:
    """Cast as NumPy does, with a defined result for a float that an integer dtype cannot hold.

    To 8 or 16 bits it wraps within int32's range, and gives 0 beyond. To more bits it saturates. NaN gives 0.
    """
    if x.dtype.kind == "c" and dtype.kind in "iuf":
        x = np.asarray(x.real)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    low, high = limits(dtype)
    wide = x.astype(np.float64)
    if dtype.itemsize < INT32.itemsize:
        return np.where(abs(wide) < 2**31, wide, 0).astype(INT32).astype(dtype)
    inside = np.where((wide > low) & (wide < high + 1), wide, 0).astype(dtype)
    return np.where(wide <= low, dtype.type(low), np.where(wide >= high + 1, dtype.type(high), inside))


@dataclass(frozen=True)
class Elementwise(Primitive):
    """A function of each element. The operands have one shape, or are scalars."""

    name = "elementwise"
    is_arithmetic = True
    function: str
    dtype: DType

    def infer(self, *operands: Value) -> Type:
        shapes = {operand.shape for operand in operands if operand.shape}
        assert len(shapes) <= 1, f"{self.function} needs operands of one shape"
        return Type(shapes.pop() if shapes else (), self.dtype)

    def verify(self, *operands: Value) -> None:
        first, *rest = operands
        if self.function == "bitcast":
            require(first.dtype.itemsize == self.dtype.itemsize, "changes the size of an element")
        elif self.function in ("where", "zero_where"):
            require(first.dtype == BOOL and all(x.dtype == self.dtype for x in rest), "mixes dtypes")
        elif self.function != "cast":
            require(all(x.dtype == first.dtype for x in rest), "mixes dtypes")
            require(self.dtype == result_dtype(self.function, first.dtype), f"cannot give {NAMES[self.dtype]}")

    def evaluate(self, *operands: NDArray) -> Any:
        if self.function == "cast":
            return defined_cast(operands[0], self.dtype)
        if self.function == "bitcast":
            return operands[0].view(self.dtype)
        if self.function == "power" and self.dtype.kind == "i":
            return np.power(operands[0], np.maximum(operands[1], 0))
        return (_OTHERS.get(self.function) or getattr(np, self.function))(*operands)

    def jvp(self, node: Node, tangents: Tangents) -> Value | None:
        if self.function == "bitcast":
            raise _from_bits(node)
        return tangent_of(self.function, map(tangents.get, node.operands), node.result, *node.operands)

    def gradient(self, node: Node, tape: Tape) -> None:
        if self.function == "bitcast":
            raise _from_bits(node)
        cotangent = tape.take(node.result)
        for slot, operand in enumerate(node.operands):
            if not tape.wants(operand):
                continue
            if part := derivative(self.function, slot, cotangent, node.result, *node.operands):
                part = part if _is_tame(self.function, slot, node.operands) else tape.mask_nans(part, cotangent)
                tape.add(operand, part, masked=self.function in SELECTING)

    def batch(self, node: Node, batch: Batch) -> Value:
        return emit(self, *(batch.operand(x, batch.shape(node.result.shape)) for x in node.operands))

    def interval(self, *operands: Value) -> Interval | None:
        return intervals.exact(self.function, [operand.interval for operand in operands])

    def fold(self, *operands: Value) -> Value | None:
        shape = self.infer(*operands).shape
        if self.function in ("cast", "bitcast") and operands[0].dtype == self.dtype:
            return operands[0]
        scalars = tuple(map(unsplat, operands))
        if scalars != operands:
            return broadcast(emit(self, *scalars), shape)
        ops = [operand.op for operand in operands]
        if not shape and all(isinstance(op, Constant) for op in ops):
            with np.errstate(all="ignore"):
                return constant(self.evaluate(*(op.evaluate() for op in ops if op)), self.dtype)
        known = intervals.wrapped(self.interval(*operands), self.dtype)
        if known and known[0] == known[1]:
            return broadcast(constant(known[0], self.dtype), shape)
        if self.function == "where" and (extreme := _as_extreme(*operands)):
            return extreme
        same = self._unchanged_operand(operands)
        return broadcast(same, shape) if same else None

    def _unchanged_operand(self, operands: tuple[Value, ...]) -> Value | None:
        """Return the operand that the result is known to equal, as `x` in `x + 0`."""
        if self.function == "where":
            choice = literal(operands[0])
            return None if choice is None else operands[1 if choice else 2]
        if len(operands) != 2 or self.dtype != operands[0].dtype:
            return None
        for x, y in (operands, operands[::-1]):
            if x.interval is None or y.interval is None:
                return None
            match self.function:
                case "add" | "logical_or" if y.interval == (0, 0):
                    return x
                case "multiply" | "logical_and" if y.interval == (1, 1):
                    return x
                case "minimum" if x.interval[1] <= y.interval[0]:
                    return x
                case "maximum" if x.interval[0] >= y.interval[1]:
                    return x
        neutral = {"subtract": 0, "floor_divide": 1}.get(self.function)
        return operands[0] if operands[1].interval == (neutral, neutral) else None

    @property
    def title(self) -> str:
        return self.function

    def describe(self, *operands: Value) -> str:
        return ""


def _as_extreme(condition: Value, x: Value, y: Value) -> Value | None:
    """Emit a choice of the larger or the smaller integer as such, which has a tighter interval."""
    if not (isinstance(condition.op, Elementwise) and x.dtype.kind in "iu" and {*condition.operands} == {x, y}):
        return None
    takes_larger = _IS_GREATER.get(condition.op.function)
    if takes_larger is None:
        return None
    return apply("maximum" if takes_larger == (condition.operands[0] is x) else "minimum", x, y)


def _from_bits(node: Node) -> Exception:
    return refusal(
        "the derivative of a float that is made from another's bits",
        "Use astype, real and imag in place of a view as another dtype, or give it a rule with ix.custom_vjp.",
        node.location,
    )


def unsplat(x: Value) -> Value:
    """Return the scalar that `x` broadcasts, or `x` itself if it is no such broadcast."""
    return x.operands[0] if isinstance(x.op, Broadcast) and not x.operands[0].shape else x


@cache
def result_dtype(function: str, dtype: DType) -> DType:
    """Return the dtype that a function gives on operands of this dtype."""
    match function:
        case "where" | "zero_where" | "erf" | "popcount":
            return dtype
        case "in_range":
            return BOOL
        case "real" | "imag":
            return component(dtype)
        case "complex":
            return np.dtype(f"c{2 * dtype.itemsize}")
    ufunc = getattr(np, function)
    result: DType = ufunc.resolve_dtypes((*[dtype] * ufunc.nin, None))[-1]
    return result


def _typed(operands: tuple[Value | complex, ...]) -> list[Value]:
    dtype = next(operand.dtype for operand in operands if isinstance(operand, Value))
    return [operand if isinstance(operand, Value) else constant(operand, dtype) for operand in operands]


def apply(function: str, *operands: Value | complex) -> Value:
    """Emit a function of the table. A Python number takes the other operands' dtype."""
    values = _typed(operands)
    return emit(Elementwise(function, result_dtype(function, values[0].dtype)), *values)


def where(condition: Value, x: Value | complex, y: Value | complex) -> Value:
    values = _typed((x, y))
    return emit(Elementwise("where", values[0].dtype), condition, *values)


def clamped(x: Value, low: int, high: int) -> Value:
    return apply("maximum", apply("minimum", x, high), low)


def cast(x: Value, dtype: DType) -> Value:
    return emit(Elementwise("cast", dtype), x)


def bitcast(x: Value, dtype: DType) -> Value:
    """Reinterpret the bits as another integer or float dtype of the same size."""
    return emit(Elementwise("bitcast", dtype), x)


def derivative(function: str, slot: int, cotangent: Value, result: Value, *operands: Value) -> Value | None:
    """Emit the cotangent of the operand at `slot`, in the result's shape. None stands for zeros."""
    return _applied(DERIVATIVES[function][slot], cotangent, result, *operands)


def tangent_of(function: str, tangents: Iterable[Value | None], result: Value, *operands: Value) -> Value | None:
    """Emit the tangent of a function's result, given one for each operand. None stands for zeros."""
    parts = []
    for slot, (rule, tangent) in enumerate(zip(TANGENTS.get(function) or DERIVATIVES[function], tangents)):
        if tangent and (part := _applied(rule, tangent, result, *operands)):
            parts.append(part if _is_tame(function, slot, operands) else zero_wins(part, tangent))
    return broadcast(summed(parts), result.shape) if parts else None


def _is_tame(function: str, slot: int, operands: Sequence[Value]) -> bool:
    """Return whether the rule for one operand keeps a zero a zero."""
    if function == "multiply" or (function == "divide" and slot == 0):
        scale = literal(unsplat(operands[1 - slot]))
        return bool(scale and np.isfinite(scale))
    return function in TAME


def _applied(rule: Rule | None, *arguments: Value) -> Value | None:
    found = rule and rule(*map(Symbolic, arguments))
    return found.value if found else None


def summed(terms: Iterable[Value]) -> Value:
    return reduce(partial(apply, "add"), terms)


def zero_wins(product: Value, factor: Value) -> Value:
    """Emit a product with 0 for each NaN at which this factor is 0, and so stands for "not used"."""
    is_zero = apply("equal", factor, 0)
    if literal(unsplat(is_zero)) == 0:
        return broadcast(product, product.shape or factor.shape)
    return emit(Elementwise("zero_where", product.dtype), is_zero, product)


def times(a: Value, b: Value) -> Value:
    """Emit a product that is 0 wherever a factor is, even if the other is infinite."""
    return zero_wins(zero_wins(apply("multiply", a, b), a), b)


class Symbolic(np.lib.mixins.NDArrayOperatorsMixin):
    """Wraps a graph value so that NumPy's operators, ufuncs and `where` emit nodes. `&`, `|` and `~` are for bools."""

    def __init__(self, value: Value) -> None:
        self.value, self.dtype = value, value.dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *items: Any, **options: Any) -> Symbolic:
        operands = [item.value if isinstance(item, Symbolic) else item for item in items]
        name = "logical_not" if ufunc is np.invert else ufunc.__name__.replace("bitwise", "logical")
        if name == "multiply":
            # The first cotangent is 1, and often stays so.
            for one, other in (operands, operands[::-1]):
                if isinstance(one, Value) and isinstance(other, Value) and literal(unsplat(one)) == 1:
                    return Symbolic(broadcast(other, one.shape or other.shape))
        return Symbolic(apply(name, *operands))

    def __array_function__(self, function: Any, types: Any, items: Any, options: Any) -> Symbolic:
        assert function is np.where
        condition, x, y = (item.value if isinstance(item, Symbolic) else item for item in items)
        return Symbolic(where(condition, x, y))

    def astype(self, dtype: DType) -> Symbolic:
        return Symbolic(cast(self.value, dtype))

    @property
    def real(self) -> Symbolic:
        return Symbolic(apply("real", self.value))

    @property
    def imag(self) -> Symbolic:
        return Symbolic(apply("imag", self.value))


def is_formula(x: Value, depth: int = 8) -> bool:
    """Return whether an array follows from positions and sizes by a few operations, and so needs no memory."""
    if x.is_constant or x.is_size or isinstance(x.op, Iota):
        return True
    is_plain = isinstance(x.op, Elementwise | Broadcast) or (x.op is not None and x.op.rearranges)
    operands = x.operands
    if isinstance(x.op, Elementwise) and x.op.function in ("add", "subtract") and x.dtype.kind == "i" and x.shape:
        operands = tuple(y for y in operands if y.shape)  # any scalar may shift positions
    return is_plain and depth > 0 and all(is_formula(operand, depth - 1) for operand in operands)
