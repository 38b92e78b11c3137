"""The tracer of an `ndarray` or a NumPy scalar: a storage and a layout."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import DType, native
from ixir.frontend.ir.graph import Shape, Type, Value, capacity, is_static
from ixir.frontend.ir.primitives import apply
from ixir.frontend.ir.strides import Order, Strides, dense_strides, order_like
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.access import Access
from ixir.frontend.tracing.budget import Budget
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import active, current
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.registry import ATTRIBUTES, METHODS, SETTERS
from ixir.frontend.tracing.specialisation import concrete
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.text import shown
from ixir.frontend.tracing.tracer import (
    BINARY_OPERATORS,
    COMPARISONS,
    UNARY_OPERATORS,
    Tracer,
    define_operators,
    dispatch,
    operate,
)


class Array(Tracer):
    """A traced array: a `layout` into a `storage`.

    It holds no elements itself. Views share the storage, so each sees the others' writes as soon as they are traced.
    NumPy's methods and most attributes come from the registry.
    """

    __slots__ = ("foreign", "is_scalar", "layout", "storage", "writeable")

    def __init__(self, storage: Storage, layout: Layout, *, writeable: bool = True, is_scalar: bool = False) -> None:
        self.storage = storage
        self.layout = layout
        self.writeable = writeable
        self.is_scalar = is_scalar
        # Without `jit`, the class of another library that this array would have, if its methods are not NumPy's.
        self.foreign: type | None = None

    @staticmethod
    def of(value: Value, order: Order | None = None) -> Array:
        """Make an array that holds the value, in C order by default."""
        storage = Storage(value, dense_strides(value.shape, order))
        return Array(storage, Layout.whole(storage))

    @staticmethod
    def result(value: Value, order: Order | None = None) -> Array:
        """Make an array as `of` does, but a NumPy scalar if the value has no axes, as ufuncs and reductions do."""
        array = Array.of(value, order)
        array.is_scalar = not value.shape
        return array

    def viewed(self, layout: Layout, *, writeable: bool = True) -> Array:
        """Return another view of the same storage. A NumPy scalar shares none, so it is copied."""
        if self.is_scalar:
            view = Array.of(self.value).viewed(layout, writeable=writeable)
            view.is_scalar = not layout.axes
            return view
        return Array(self.storage, layout, writeable=self.writeable and writeable)

    def copied(self, value: Value, order: Order | None = None) -> Array:
        """Make an array that holds a value taken from this one, and keep the byte order, as NumPy's copies do."""
        array = Array.of(value, order)
        array.storage.dtype = self.dtype
        return array

    @property
    def value(self) -> Value:
        """The elements as they are now. Reading this emits the access."""
        return Access(self.storage, self.layout).read()

    def write(self, new: Value) -> None:
        """Set every element from a value of the same dtype that broadcasts to this shape."""
        self.require_writeable()
        Access(self.storage, self.layout).write(new)

    def require_writeable(self, role: str = "assignment destination") -> None:
        if not self.writeable:
            raise ValueError(f"{role} is read-only")
        if self.storage.frozen is not None:
            check(apply("logical_not", self.storage.frozen), ValueError, f"{role} is read-only")

    @property
    def dims(self) -> Shape:
        """The shape in the graph, with an extent for each run-time length."""
        return self.layout.shape

    @property
    def steps(self) -> Strides:
        """The strides in elements."""
        return self.layout.strides

    @property
    def byte_strides(self) -> tuple[extents.Offset, ...]:
        """The strides that NumPy's array has, which may depend on run-time lengths."""
        return self.layout.in_bytes(self.storage)[1]

    @property
    def order(self) -> Order:
        return order_like(self.dims, self.steps)

    @property
    def native_dtype(self) -> DType:
        return native(self.storage.dtype)

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(length, self.dims))

    @property
    def ndim(self) -> int:
        return len(self.layout.axes)

    @property
    def size(self) -> Any:
        return length(extents.size(self.dims))

    @property
    def graph_type(self) -> Type:
        return Type(self.dims, self.native_dtype)

    @property
    def real_type(self) -> type:
        return self.dtype.type if self.is_scalar else np.ndarray

    def concrete(self, use: str) -> Any:
        contents = concrete(self.value, use).astype(self.dtype)
        return contents[()] if self.is_scalar else contents

    def __getattr__(self, name: str) -> Any:
        if name in ATTRIBUTES:
            return ATTRIBUTES[name](self)
        if name.startswith("__") or not hasattr(self.real_type, name):
            raise AttributeError(f"'numpy.{self.real_type.__name__}' object has no attribute {name!r}")
        if name in METHODS or callable(getattr(self.real_type, name)):
            return partial(dispatch, getattr(np.ndarray, name, None) or getattr(self.real_type, name), self)
        raise refusal(f"ndarray.{name}", "Read it outside the jitted function.")

    def __setattr__(self, name: str, new: Any) -> None:
        if name in Array.__slots__:
            object.__setattr__(self, name, new)
        elif name in SETTERS:
            SETTERS[name](self, new)
        else:
            raise refusal(f"an assignment to ndarray.{name}", "Make a new array or view instead.")

    def __getitem__(self, key: Any) -> Any:
        item = dispatch(operator.getitem, self, key)
        current().state(Budget).subscripts += 1
        return item

    def __setitem__(self, key: Any, new: Any) -> None:
        dispatch(operator.setitem, self, key, new)

    def __delitem__(self, key: Any) -> None:
        raise (TypeError if self.is_scalar else ValueError)("cannot delete array elements")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return extents.static(self.dims[0], "a length")

    def __iter__(self) -> Iterator[Any]:
        if not self.ndim:
            raise TypeError("iteration over a 0-d array")
        return (self[i] for i in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        if self.is_scalar:
            raise TypeError(f"argument of type 'numpy.{self.real_type.__name__}' is not iterable")
        return bool(dispatch(np.any, dispatch(np.equal, self, item)))

    def __bool__(self) -> bool:
        if capacity(self.dims) != 1 and all(isinstance(dim, int) for dim in self.dims):
            raise ValueError("The truth value of an array is ambiguous unless it has one element. Use any() or all()")
        return super().__bool__()

    def _require_one_element(self) -> None:
        if is_static(self.dims) and capacity(self.dims) != 1:
            raise TypeError("only length-1 arrays can be converted to Python scalars")

    def __int__(self) -> int:
        self._require_one_element()
        return super().__int__()

    def __float__(self) -> float:
        self._require_one_element()
        return super().__float__()

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return super().__index__()

    def __hash__(self) -> int:
        if not self.is_scalar:
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(self.concrete("a dictionary key"))

    def __round__(self, digits: int | None = None) -> Any:
        if not hasattr(self.real_type, "__round__"):
            raise TypeError(f"type numpy.{self.real_type.__name__} doesn't define __round__ method")
        return round(self.item()) if digits is None else dispatch(np.round, self, digits)

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if _takes_over(other) else dispatch(np.matmul, self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return dispatch(np.matmul, other, self)

    def __imatmul__(self, other: Any) -> Any:
        return dispatch(np.matmul, self, other, out=self)

    def __divmod__(self, other: Any) -> Any:
        return dispatch(np.divmod, self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return dispatch(np.divmod, other, self)

    def __copy__(self) -> Any:
        return self if self.is_scalar else self.copy("K")

    def __deepcopy__(self, memo: object) -> Any:
        return self.__copy__()

    def __reduce_ex__(self, protocol: object) -> Any:
        raise refusal("pickling a traced array", "Return the array, and pickle the result.")

    def _text(self, make: Callable[[Any], str]) -> str:
        is_known = active.trace is self.storage.trace and self.value.is_constant
        return make(self.concrete("a string")) if is_known else shown(self, make)

    def __format__(self, spec: str) -> str:
        return self._text(lambda contents: format(contents, spec))

    def __repr__(self) -> str:
        return self._text(repr)

    def __str__(self) -> str:
        return self._text(str)


def _takes_over(item: Any) -> bool:
    """Say whether NumPy leaves an operator to the other operand, as it does to a sparse matrix."""
    if hasattr(kind := type(item), "__array_ufunc__"):
        return kind.__array_ufunc__ is None
    return hasattr(kind, "__array_priority__") and not isinstance(item, np.generic) and item.__array_priority__ > 0


def _binary(name: str, a: Any, b: Any, **out: Array) -> Any:
    if _takes_over(a) or _takes_over(b):
        return NotImplemented
    if name == "mul" and not out and any(isinstance(item, list | tuple | str) for item in (a, b)):
        scalar = a if isinstance(a, Array) else b
        if scalar.is_scalar:
            return NotImplemented  # an integer scalar repeats a sequence
    if name == "pow":
        return dispatch(operator.pow, a, b, **out)
    ufunc = (BINARY_OPERATORS | COMPARISONS)[name]
    return dispatch(ufunc, a, b, **out) if out else operate(ufunc, a, b)


def _in_place(name: str, a: Array, b: Any) -> Any:
    return NotImplemented if a.is_scalar else _binary(name, a, b, out=a)


define_operators(Array, _binary, lambda name, a: operate(UNARY_OPERATORS[name], a))
for _name in BINARY_OPERATORS:
    setattr(Array, f"__i{_name}__", lambda self, other, *, name=_name: _in_place(name, self, other))
