"""What a trace sees of NumPy, the standard library and other packages' native code.

`library_twin` decides. A constant or a pure function is its own twin. What must be traced, or run again on each call,
gets a `Twin`. Anything else is `Forbidden`.
"""

from __future__ import annotations

import builtins
import copy
import dataclasses
import enum
import functools
import logging
import operator
import sys
import types
import typing
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NoReturn

import numpy as np

from ixir.frontend.errors import Location, TraceError, refusal
from ixir.frontend.ir.dtypes import NAMES
from ixir.frontend.mirror.members import converted
from ixir.frontend.mirror.outside_calls import call_outside
from ixir.frontend.numpy.assertions import assertion
from ixir.frontend.numpy.creation import scalar_type_call
from ixir.frontend.provenance import Owner, owner
from ixir.frontend.tracing.allowed_calls import Policy, home, policy
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import Use, version_of
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import is_traced
from ixir.frontend.tracing.real_objects import Proxy, is_immutable, original
from ixir.frontend.tracing.registry import FUNCTIONS
from ixir.frontend.tracing.text import placeholder
from ixir.frontend.tracing.tracer import BINARY_OPERATORS, COMPARISONS, dispatch
from ixir.frontend.tracing.union import per_alternative

# Instances of these are their own twins.
_STATELESS = (
    logging.Logger, dataclasses.Field, np.finfo, np.iinfo, type(np.s_), operator.itemgetter,
    operator.attrgetter, types.GenericAlias, types.UnionType, type(np._NoValue),
    type(getattr(functools, "Placeholder", None)), type(dataclasses.MISSING),  # a `sentinel` from Python 3.15
)  # fmt: skip
_INDEXERS = (np.mgrid, np.ogrid, np.r_, np.c_)
_SCALAR_TYPES = [np.dtype(code).type for code in "?bhilqBHILQefdgFDGmSUV"]  # all but `datetime64` and `object_`
_NUMPY_PROTOCOLS = ("__array_function__", "__array_ufunc__", "__array_wrap__")
_REMEDY = "Its result would be frozen into the program. Use it outside the jitted function, and pass in what it gives."


class Forbidden:
    """Stands for an object that the trace must not use. Merely holding one is fine."""

    def __init__(self, construct: str, remedy: str = _REMEDY) -> None:
        vars(self).update(_construct=construct, _remedy=remedy)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(self._construct, self._remedy)

    def refusal_at(self, location: Location) -> TraceError:
        return refusal(self._construct, self._remedy, location)

    def __repr__(self) -> str:
        return placeholder(f"<{self._construct}>")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and not name.startswith("__array"):
            raise AttributeError(name)
        is_dotted_name = " " not in self._construct  # and not a phrase
        raise refusal(f"{self._construct}.{name}" if is_dotted_name else self._construct, self._remedy)


# Python looks these up on the class, and never asks `__getattr__`.
for _name in (
    *"""call setattr delattr getitem setitem delitem iter next len contains bool enter exit index int float str
    format neg abs reduce_ex""".split(),  # noqa: SIM905
    *COMPARISONS,
    *(f"{side}{name}" for name in (*BINARY_OPERATORS, "matmul") for side in ("", "r")),
):
    setattr(Forbidden, f"__{_name}__", Forbidden._refuse)


class Twin(Proxy):
    """A library's object that behaves differently in a trace. It compares, hashes and prints as its original."""

    def __setattr__(self, name: str, new: Any) -> None:
        raise refusal(f"an assignment to `{name}` of {self!r}", "Do it outside the jitted function.")

    def __eq__(self, other: object) -> bool:
        return bool(self.__ixir_original__ == original(other))

    def __hash__(self) -> int:
        return hash(self.__ixir_original__)

    def __repr__(self) -> str:
        return repr(self.__ixir_original__)

    def __str__(self) -> str:
        return str(self.__ixir_original__)

    def __copy__(self) -> Twin:
        copy.copy(self.__ixir_original__)  # a module raises
        return self

    def __deepcopy__(self, memo: object) -> Twin:
        return self.__copy__()

    def __getattr__(self, name: str) -> Any:
        real = self.__ixir_original__
        # NumPy would take a class's twin for an array if it showed `__array_interface__` and the like.
        is_hidden = isinstance(real, type) and name.startswith("__array")
        found = getattr(object if is_hidden else real, name)
        if name.startswith("__") or type(found) in (tuple, list):
            return found
        return library_twin(found, f"{getattr(real, '__name__', real)}.{name}")


class _NumPyFunction(Twin):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = getattr(self.__ixir_original__, "__name__", "")
        return dispatch(self.__ixir_original__, *(_as_numpy_sees(item, name) for item in args), **kwargs)


def _as_numpy_sees(item: Any, function: str) -> Any:
    """Return the result of an instance's `__array__`, unless its class handles the function itself."""
    array = converted(item, "__array__")
    is_overridden = array is not item and any(hasattr(type(item), name) for name in (*_NUMPY_PROTOCOLS, function))
    return item if is_overridden else array


class _NumPyIndexer(Twin):
    """`np.mgrid`, `np.r_` and their kin."""

    def __getitem__(self, key: Any) -> Any:
        real = self.__ixir_original__
        return FUNCTIONS[real](key) if real in FUNCTIONS else dispatch(real.__getitem__, key)


class TypeTwin(Twin):
    """A class whose call goes to another function. In `isinstance`, in `|` and as a base it is its original."""

    __iter__ = None  # or Python would walk it by `__getitem__`

    def __init__(self, original: type, call: Callable[..., Any]) -> None:
        super().__init__(original)
        vars(self)["_call"] = call
        if issubclass(original, np.generic) and original in np.sctypeDict.values():
            vars(self)["dtype"] = np.dtype(original)  # how NumPy reads any object as a dtype

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __instancecheck__(self, item: Any) -> bool:
        return isinstance(item, self.__ixir_original__)

    def __subclasscheck__(self, cls: Any) -> bool:
        return issubclass(original(cls), self.__ixir_original__)

    def __or__(self, other: Any) -> Any:
        return self.__ixir_original__ | original(other)

    def __ror__(self, other: Any) -> Any:
        return other | self.__ixir_original__

    def __getitem__(self, parameters: Any) -> Any:
        return self.__ixir_original__[parameters]

    def __mro_entries__(self, bases: Any) -> tuple[type]:
        return (self.__ixir_original__,)


class _OutsideFunction(Twin):
    """A function that each call of the program runs again; see `outside_calls`."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_outside(self.__ixir_original__, *args, **kwargs)


class _Assertion(Twin):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return assertion(self.__ixir_original__, *args, **kwargs)


class LibraryModule(Twin):
    """A module of NumPy, ixir or the standard library. Each name is guarded, since a test may patch it."""

    def __init__(self, original: types.ModuleType, reach: Callable[[str], Any]) -> None:
        super().__init__(original)
        vars(self)["_reach"] = reach

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.__ixir_original__, name)  # this may import a submodule
        is_stream = found is sys.stdout or found is sys.stderr  # with no guard, since a redirection is no miss
        if name.startswith("__") or (is_stream and not current().memory.is_undoable):
            return found
        return vars(self).setdefault(name, self._reach(name))


def library_twin(item: Any, path: str) -> Any:
    """Return the twin of an object that the mirror cannot look into. `path` names it in a refusal."""
    if is_immutable(item) or isinstance(item, _STATELESS) or _is_sentinel(item):
        return item
    if item is sys.stdout or item is sys.stderr:
        return item
    if any(item is vars(builtins).get(name) for name in ("exit", "quit")):
        return sys.exit  # they would close the standard input too, and while tracing
    if isinstance(item, type):
        return _class_twin(item)
    if isinstance(item, np.ufunc) and item.types and "O" in item.types[0]:
        return Forbidden(f"`{path}`, which np.frompyfunc made")
    if isinstance(item, np.ufunc) or isinstance(getattr(item, "__self__", None), np.ufunc):
        return _NumPyFunction(item)
    if any(item is indexer for indexer in _INDEXERS):
        return _NumPyIndexer(item)
    whose, module = owner(home(item)), type(item).__module__
    if whose is Owner.IXIR or owner(module) is Owner.IXIR or module == typing.__name__:
        return item
    if type(item) is np.vectorize:
        return _NumPyFunction(item)
    if callable(item) and whose is Owner.USER:  # another package's native code
        return _OutsideFunction(item)
    if callable(item) and hasattr(item, "__name__") and _has_no_instance(item):
        return _function_twin(item, whose, path)
    return Forbidden(f"`{path}`, a {type(item).__name__}")


def _is_sentinel(item: Any) -> bool:
    """Say whether an object has nothing but its identity, as `object()` and `dataclasses.MISSING` do."""
    kind = type(item)
    if kind is object:
        return True
    if kind.__bases__ != (object,) or owner(home(kind)) is not Owner.STANDARD_LIBRARY or "__dict__" not in vars(kind):
        return False
    return not vars(item) and all(name.startswith("_") for name in vars(kind)) and not callable(item)


def _has_no_instance(function: Any) -> bool:
    """Say whether a function is bound to nothing that has state."""
    receiver = getattr(function, "__self__", None)
    return receiver is None or isinstance(receiver, types.ModuleType | type | str)


def _function_twin(function: Any, whose: Owner, path: str) -> Any:
    allowed = policy(function)
    if allowed is None:
        return Forbidden(path)
    if allowed is Policy.REPEATED:
        return _OutsideFunction(function)
    if allowed is Policy.ASSERTION:
        return _Assertion(function)
    return _NumPyFunction(function) if whose is Owner.NUMPY else version_of(function, Use.NAME)


@lru_cache(maxsize=1024)
def _class_twin(cls: type) -> Any:
    if cls is np.ndarray:
        return TypeTwin(cls, _new_ndarray)
    if cls is np.dtype:
        return TypeTwin(cls, _new_dtype)
    if any(cls is kind for kind in _SCALAR_TYPES):
        return TypeTwin(cls, partial(_new_scalar, cls))
    if (version := version_of(cls, Use.NAME)) is not cls:
        return version
    if issubclass(cls, BaseException | enum.Enum):
        return cls
    allowed = policy(cls)
    if allowed is Policy.REPEATED or owner(home(cls)) is Owner.USER:
        return TypeTwin(cls, _OutsideFunction(cls))
    if allowed is None:
        name = f"{cls.__module__.replace('numpy', 'np', 1)}.{cls.__name__}"
        return TypeTwin(cls, Forbidden(name)._refuse)
    return cls


def _new_scalar(kind: type[np.generic], /, *args: Any, **kwargs: Any) -> Any:
    if np.dtype(kind) not in NAMES:  # such as np.timedelta64, which needs the number itself
        return dispatch(kind, *args, **kwargs) if is_traced(args) else kind(*args, **kwargs)
    if is_traced(args) or any(map(np.ndim, args)):
        return per_alternative(scalar_type_call, kind, *args, **kwargs)
    return kind(*args, **kwargs)


def _new_dtype(dtype: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy takes the `dtype` of any object but an array, and wants a real list of fields."""
    if isinstance(dtype, list | tuple):
        return dispatch(np.dtype, dtype, *args, **kwargs)
    is_array = isinstance(dtype, Array) and not dtype.is_scalar
    return np.dtype(np.empty(0) if is_array else original(dtype), *args, **kwargs)


def _new_ndarray(shape: Any, dtype: Any = float, buffer: Any = None, *, order: Any = "C") -> Any:
    if buffer is not None:
        raise refusal("np.ndarray over a buffer", "Use reshape, view or as_strided on the array.")
    return dispatch(np.empty, shape, dtype, order)
