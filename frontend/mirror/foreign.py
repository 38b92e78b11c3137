"""Other libraries' arrays, taken without a copy: on the CPU as NumPy arrays, and on a GPU as device arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import NAMES, NDArray, component
from ixir.frontend.ir.strides import is_nested
from ixir.frontend.memory import dlpack
from ixir.frontend.memory.device_array import Allocation, DeviceArray
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current


def is_foreign_array(item: Any) -> bool:
    kind = type(item)
    offers = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
    return not isinstance(item, type) and (offers or "__cuda_array_interface__" in getattr(item, "__dict__", ()))


def marked(array: Any, kind: type) -> Any:
    """Mark the tracer of another library's array as foreign, if its class may have methods that are not NumPy's."""
    follows_numpy = any(hasattr(kind, name) for name in ("__array_function__", "__array_namespace__"))
    if isinstance(array, Array) and not follows_numpy:
        has_methods = any(hasattr(kind, name) for name in ("__add__", "__getitem__"))
        array.foreign = kind if has_methods else None
        current().has_foreign_arrays |= has_methods
    return array


def foreign_attribute(array: Array, name: str) -> Any:
    """Return an attribute that means the same as NumPy's, or that only NumPy has. Refuse any other."""
    kind = array.foreign
    if name in _CONVERSIONS and hasattr(kind, name):
        return partial(_CONVERSIONS[name], array)
    if name in _AGREED or not hasattr(kind, name):
        return getattr(array, name) if hasattr(np.ndarray, name) else getattr(np.empty(0), name)

    def call(*args: Any, **kwargs: Any) -> Any:
        return refuse() if args or kwargs else getattr(array, name)()

    def refuse() -> NoReturn:
        construct = f"`{name}` of a {getattr(kind, '__name__', '')}, which may not mean what NumPy's does"
        raise refusal(construct, "Take np.asarray of it first.")

    return call if name in _AGREED_WITHOUT_ARGUMENTS else refuse()


def _plain_view(array: Array) -> Array:
    return array.viewed(array.layout)


_AGREED = frozenset(
    """T mT all any argmax argmin argsort clip conj cumprod cumsum diagonal dot dtype imag item itemsize mean nbytes
    ndim prod ravel real reshape shape squeeze sum swapaxes tolist trace""".split()  # noqa: SIM905
)
_AGREED_WITHOUT_ARGUMENTS = frozenset({"flatten", "max", "min", "round"})
_CONVERSIONS: dict[str, Callable[[Array], Any]] = {
    "numpy": _plain_view,
    "cpu": lambda array: array,
    "detach": lambda array: array[...],
    "clone": lambda array: array.copy(),
}


def imported(item: Any) -> NDArray | DeviceArray:
    """Return a NumPy array or a device array over another library's memory."""
    try:
        # PyTorch negates and conjugates lazily, and DLPack hands over the memory as it is.
        if any(getattr(item, name, bool)() for name in ("is_neg", "is_conj")):
            raise ValueError("its negation or conjugation is still to be applied")
        if not hasattr(item, "__dlpack__"):
            return _from_interface(item)
        if item.__dlpack_device__()[0] not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
            return np.from_dlpack(item)
        ghost = dlpack.ghost(item)
        return _checked(DeviceArray.like(ghost, Allocation(ghost.base)))
    except (AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError) as error:
        problem = f"a {type(item).__name__} whose memory it cannot use ({error})"
        raise refusal(problem, "Pass a NumPy array, or a plain array on the GPU.") from None


def _from_interface(item: Any) -> DeviceArray:
    interface = item.__cuda_array_interface__
    (address, is_read_only), stream = interface["data"], interface.get("stream")
    if stream == 0:
        raise ValueError("the stream 0 is ambiguous")
    if interface.get("mask") is not None:
        raise ValueError("it has a mask")
    dtype, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    if dtype not in NAMES:
        raise TypeError(f"its dtype is {dtype}")
    if not address and all(shape):
        raise ValueError("its address is 0")
    described = {"version": 3, "shape": shape, "strides": interface.get("strides"), "typestr": dtype.str}
    ghost = np.asarray(SimpleNamespace(__array_interface__={**described, "data": (dtype.itemsize, is_read_only)}))
    return _checked(DeviceArray.like(ghost, Allocation(item, stream=stream), address or 0))


def _checked(array: DeviceArray) -> DeviceArray:
    """Reject an unaligned array, and make one read-only if it overlaps itself."""
    moving = [(dim, stride) for dim, stride in zip(array.shape, array.strides) if dim > 1]
    size = array.dtype.itemsize
    if array.size and (array.address % component(array.dtype).itemsize or any(stride % size for _, stride in moving)):
        raise ValueError("it is not aligned")
    if array.size and not is_nested(tuple(dim for dim, _ in moving), tuple(stride // size for _, stride in moving)):
        array.flags.writeable = False  # its elements share memory, as those of a broadcast do
    return array
