"""The attributes and small methods of `ndarray` and of NumPy's scalars."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import COMPLEX128, FLOAT64, INT64, native
from ixir.frontend.ir.primitives import apply, broadcast, cast, constant
from ixir.frontend.numpy.axes import as_ndarray, flattened, require
from ixir.frontend.numpy.creation import c_or_f_order
from ixir.frontend.numpy.shapes import reshape, swapaxes, transpose
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array, as_axes
from ixir.frontend.tracing.numbers import Number, length, number, to_integer
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.registry import SETTERS, implements
from ixir.frontend.tracing.reinterpret import swapped_bytes, view_as, view_of_part
from ixir.frontend.tracing.reshaping import can_view, is_unbroken, view_or_copy
from ixir.frontend.tracing.text import placeholder

implements(np.shape)(lambda a: as_array(a).shape)
implements(np.ndim)(lambda a: as_array(a).ndim)
implements(attribute="itemsize")(lambda a: a.dtype.itemsize)
implements(attribute="nbytes")(lambda a: a.size * a.dtype.itemsize)
implements(attribute="device")(lambda a: "cpu")


@implements(attribute="__array_namespace__")
def array_namespace(a: Array) -> Callable[..., Any]:
    """Return the method that finds `numpy`, as the trace sees that module."""
    return lambda *, api_version=None: current().hooks.twin_of(np.empty(0).__array_namespace__(api_version=api_version))


@implements(np.size)
def size(a: Any, axis: Any = None) -> Any:
    array = as_array(a)
    return array.size if axis is None else length(extents.size(array.dims[k] for k in as_axes(axis, array.ndim)))


@implements(np.matrix_transpose, np.linalg.matrix_transpose, attribute="mT")
def matrix_transpose(x: Any, /) -> Array:
    if as_array(x).ndim < 2:
        raise ValueError("matrix transpose with ndim < 2 is undefined")
    return swapaxes(x, -1, -2)


@implements(attribute="strides")
def strides(a: Array) -> tuple[Any, ...]:
    return tuple(stride if isinstance(stride, int) else number(stride) for stride in a.byte_strides)


@implements(attribute="flags")
class Flags:
    """`ndarray.flags`, as far as it describes the layout."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @property
    def c_contiguous(self) -> Any:
        return number(is_unbroken(self._array))

    @property
    def f_contiguous(self) -> Any:
        return number(is_unbroken(transpose(self._array)))

    @property
    def fnc(self) -> Any:
        return self.f_contiguous > self.c_contiguous

    @property
    def forc(self) -> Any:
        return self.f_contiguous | self.c_contiguous

    @property
    def writeable(self) -> Any:
        array = self._array
        if array.is_scalar or not array.writeable:
            return False
        return array.storage.frozen is None or number(apply("logical_not", array.storage.frozen))

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        if allowed != self.writeable and (allowed or self._array.storage.external):
            raise refusal("this change to ndarray.flags.writeable", "Set the flag outside the jitted function.")
        self._array.writeable = bool(allowed)

    def __repr__(self) -> str:
        return placeholder("<the flags of a traced array>")

    contiguous, fortran = c_contiguous, f_contiguous

    def __getitem__(self, name: str) -> Any:
        return getattr(self, {"C": "contiguous", "F": "fortran", "W": "writeable"}.get(name, name.lower()))

    def __getattr__(self, name: str) -> Any:
        if not hasattr(np.empty(0).flags, name):
            raise AttributeError(f"'numpy.flagsobj' object has no attribute {name!r}")
        raise refusal(f"ndarray.flags.{name}", "Read it outside the jitted function.")


def _set_shape(a: Array, shape: Any) -> None:
    if a.storage.external:
        raise refusal("an assignment to the shape of the caller's array", "Use x = x.reshape(shape).")
    dims = reshape(a, shape, copy=True).dims
    message = "Incompatible shape for in-place modification. Use `.reshape()` to make a copy."
    check(can_view(a, dims), AttributeError, message)
    view = view_or_copy(a, dims, constant(True))
    a.storage, a.layout = view.storage, view.layout


@implements(method="fill")
def fill(a: Array, value: Any) -> None:
    if as_array(value).ndim:
        raise ValueError("setting an array element with a sequence.")
    a[...] = value


@implements(method="item")
def item(a: Array, *position: Any) -> Any:
    if position:
        key = position[0] if len(position) == 1 else position
        a = a[key] if isinstance(key, tuple) else flattened(a)[key]
    message = "can only convert an array of size {1} to a Python scalar"
    extents.require_equal(extents.size(a.dims), 1, ValueError, message)
    value = a[(0,) * a.ndim].value
    if value.dtype.kind in "iu":
        return number(to_integer(value, INT64))
    return number(cast(value, {"f": FLOAT64, "c": COMPLEX128}.get(value.dtype.kind, value.dtype)))


@implements(method="tolist")
def tolist(a: Array) -> Any:
    return [tolist(row) for row in a] if a.ndim else item(a)


@implements(method="view")
def view(a: Array, dtype: Any = None, type: Any = None) -> Array:
    given = [original(item) for item in (dtype, type)]
    wanted = [item for item in given if item is not None and item is not np.ndarray]
    if any(inspect.isclass(item) and issubclass(item, np.ndarray) for item in wanted):
        raise refusal("a view as a subclass of ndarray", "Make the view outside the jitted function.")
    new = np.dtype(wanted[0]) if wanted else a.dtype
    if new == a.dtype:
        return a.viewed(a.layout)
    if native(new).itemsize != a.itemsize:
        _require_resizable(a, new.itemsize)
    return view_as(as_ndarray(a), new)[()] if a.is_scalar else view_as(a, new)


@implements(method="byteswap")
def byteswap(a: Array, inplace: bool = False) -> Array:
    target = a if inplace else as_ndarray(a).copy("A")
    target.write(swapped_bytes(a.value))
    return target[()] if a.is_scalar else target


def _require_resizable(a: Array, itemsize: int) -> None:
    if not a.ndim:
        raise ValueError("Changing the dtype of a 0d array is only supported if the itemsize is unchanged")
    is_unbroken_row = (strides(a)[-1] == a.itemsize) | (a.shape[-1] == 1) | (a.size == 0)
    require(is_unbroken_row, ValueError, "To change to a dtype of a different size, the last axis must be contiguous")
    message = "the new dtype's size must be a divisor of the total size in bytes of the last axis"
    require(itemsize < a.itemsize or a.shape[-1] % (itemsize // a.itemsize) == 0, ValueError, message)


def _component(name: str, val: Any) -> Any:
    """Return the real or imaginary part."""
    if isinstance(val, Number):
        if val.kind is complex:
            return number(apply(name, val.value))
        return {"real": +val, "imag": 0.0 if val.kind is float else 0}[name]
    array = as_array(val)
    if array.dtype.kind != "c":
        if name == "real":
            return array
        zeros = array.copied(broadcast(constant(0, array.native_dtype), array.dims), c_or_f_order(array))
        zeros.is_scalar, zeros.writeable = array.is_scalar, False
        return zeros
    return Array.result(apply(name, array.value)) if array.is_scalar else view_of_part(array, name)


def _set_component(name: str, a: Array, new: Any) -> None:
    if name == "imag" and a.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    _component(name, a)[...] = new


for _name in ("real", "imag"):
    implements(getattr(np, _name), attribute=_name)(partial(_component, _name))
    SETTERS[_name] = partial(_set_component, _name)
SETTERS["shape"] = _set_shape


def conjugate(a: Array, out: Any = None, /) -> Any:
    return np.conjugate(a, out) if a.dtype.kind == "c" or out is not None else a


implements(method="conj")(conjugate)
implements(method="conjugate")(conjugate)
