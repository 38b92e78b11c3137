"""The base class of tracers, and how their operators and NumPy's calls reach the trace."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import Type, Value
from ixir.frontend.tracing.context import current

BINARY_OPERATORS: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "lshift": np.left_shift,
    "rshift": np.right_shift, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
}  # fmt: skip
COMPARISONS: dict[str, np.ufunc] = {
    "eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
UNARY_OPERATORS: dict[str, np.ufunc] = {
    "neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert,
}  # fmt: skip
# On NumPy's scalars these operators are more than their ufuncs.
SCALAR_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul, np.negative: operator.neg,
    np.absolute: operator.abs,
}  # fmt: skip


def operate(ufunc: np.ufunc, *operands: Any) -> Any:
    """Apply the operator that stands for a ufunc."""
    return dispatch(SCALAR_OPERATORS.get(ufunc, ufunc), *operands)


def dispatch(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Trace a call of a NumPy function, once for each alternative of any unions among its arguments."""
    trace = current()
    if trace.has_unions:
        return trace.hooks.split_unions(partial(call_traced, function), args, kwargs)
    return trace.hooks.call_numpy(function, args, kwargs)


def call_traced(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Trace a call as `dispatch` does, on arguments that hold no `TaggedUnion`."""
    return current().hooks.call_numpy(function, args, kwargs)


class Tracer:
    """An object that traced code holds in place of a real one whose contents are known only at run time.

    Each use of it either emits nodes, specialises the program on its value under a guard, or is refused.
    """

    __slots__ = ()

    @property
    def value(self) -> Value:
        raise NotImplementedError

    @property
    def graph_type(self) -> Type:
        raise NotImplementedError

    @property
    def real_type(self) -> type:
        """The type that the user's code would see without `jit`."""
        raise NotImplementedError

    def concrete(self, use: str) -> Any:
        """Specialise on the value, and return the real object. `use` names the need for it in a refusal."""
        raise NotImplementedError

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and isinstance(args[0], np.generic) and not kwargs:  # a scalar's operator
            return operate(ufunc, *args)
        return dispatch(ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return dispatch(function, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        frozen = np.array(self.concrete("a call of untraced code on a value"), dtype)
        # A write to this copy would be lost.
        frozen.flags.writeable = bool(copy)
        return frozen

    def __bool__(self) -> bool:
        return bool(self.concrete("a condition"))

    def __index__(self) -> int:
        return operator.index(self.concrete("a Python integer"))

    def __int__(self) -> int:
        return int(self.concrete("a call of int()"))

    def __float__(self) -> float:
        return float(self.concrete("a conversion to a Python float"))

    def __complex__(self) -> complex:
        return complex(self.concrete("a conversion to a Python complex"))

    if TYPE_CHECKING:
        # `define_operators` gives each subclass these.
        def _binary(self, other: Any) -> Any: ...
        def _unary(self) -> Any: ...
        def __eq__(self, other: object) -> Any: ...
        def __ne__(self, other: object) -> Any: ...

        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __and__ = __or__ = __xor__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = _binary
        __neg__ = __pos__ = __abs__ = __invert__ = _unary


class Assembled:
    """A tracer that knows how to make its real object."""

    __slots__ = ()

    def parts(self) -> list[Any]:
        """Return what the real object is made from. Once the function has returned, these are always the same."""
        raise NotImplementedError

    def assembler(self) -> Callable[[list[Any]], Any]:
        """Return a function from the real parts to the real object. It must keep nothing of the trace alive."""
        raise NotImplementedError


def define_operators(cls: type, binary: Callable[[str, Any, Any], Any], unary: Callable[[str, Any], Any]) -> None:
    """Give a class Python's operators, each calling `binary` or `unary` with its name, such as "add"."""

    def define(method: str, name: str, *, reflected: bool = False) -> None:
        def apply(self: Any, other: Any, modulus: Any = None, /) -> Any:
            if modulus is not None:  # only Python's own ints take one
                base = self.concrete("pow()") if self.real_type is int else np.empty(0)
                return pow(base, other, modulus)
            return binary(name, other, self) if reflected else binary(name, self, other)

        setattr(cls, method, apply)

    for name in (*BINARY_OPERATORS, *COMPARISONS):
        define(f"__{name}__", name)
    for name in BINARY_OPERATORS:
        define(f"__r{name}__", name, reflected=True)
    for name in UNARY_OPERATORS:
        setattr(cls, f"__{name}__", lambda self, name=name: unary(name, self))
