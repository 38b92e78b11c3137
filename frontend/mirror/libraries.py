"""What a trace sees of NumPy, the standard library and the builtins."""

from __future__ import annotations

import dataclasses
import enum
import logging
import numbers
import operator
import pathlib
import re
import sys
import types
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np

from ixir.frontend.control.either import Either, distributed
from ixir.frontend.control.lists import Sized
from ixir.frontend.dtypes import NAMES
from ixir.frontend.errors import refusal
from ixir.frontend.mirror.classes import converted
from ixir.frontend.mirror.containers import ListTwin
from ixir.frontend.mirror.guards import MISSING
from ixir.frontend.numpy.creation import scalar_type_call
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import is_traced
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.registry import FUNCTIONS
from ixir.frontend.tracing.standin import BINARY_OPERATORS, COMPARISONS, StandIn, dispatch

# Modules whose functions read no clock, file or generator, and keep no state beyond output.
_PURE_MODULES = frozenset(
    """__future__ abc bisect builtins cmath collections contextlib copy dataclasses decimal enum fractions
    functools heapq inspect itertools ixir json keyword logging math numbers operator pprint re statistics
    string struct sys textwrap traceback types typing warnings""".split()  # noqa: SIM905
)
_IMMUTABLE = (
    str, bytes, bool, range, frozenset, numbers.Number, enum.Enum, pathlib.PurePath, re.Pattern, np.dtype,
    np.generic, types.NoneType, types.EllipsisType, types.NotImplementedType,
)  # fmt: skip
_STATELESS = (
    logging.Logger, dataclasses.Field, np.finfo, np.iinfo, np.errstate, type(np.s_), operator.itemgetter,
    operator.attrgetter, types.GenericAlias, types.UnionType, type(np._NoValue),
)  # fmt: skip
_UNTRACEABLE = ("numpy.random", "numpy.ma", "numpy.ctypeslib", "numpy.matlib")
_OVERRIDES = ("__array_function__", "__array_ufunc__", "__array_wrap__")
_OUTSIDE = "Its result would be frozen into the program. Use it outside the jitted function, and pass in what it gives."


def is_immutable(item: Any) -> bool:
    return item is MISSING or isinstance(item, _IMMUTABLE)


class Forbidden:
    """Stands for an object that the trace must not use. Merely holding one is fine."""

    def __init__(self, construct: str, remedy: str = _OUTSIDE) -> None:
        vars(self).update(_construct=construct, _remedy=remedy)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise refusal(self._construct, self._remedy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and not name.startswith("__array"):
            raise AttributeError(name)
        raise refusal(f"{self._construct}.{name}" if " " not in self._construct else self._construct, self._remedy)


for _name in (
    *"call setattr getitem setitem delitem iter next len contains bool enter exit index float str format neg".split(),  # noqa: SIM905
    *COMPARISONS,
    *(f"{side}{name}" for name in (*BINARY_OPERATORS, "matmul") for side in ("", "r")),
):
    setattr(Forbidden, f"__{_name}__", Forbidden._refuse)


class Twin:
    """A library object that behaves differently in a trace, and is otherwise its original."""

    def __init__(self, original: Any) -> None:
        self.__ixir_original__ = original

    def __eq__(self, other: object) -> bool:
        return bool(self.__ixir_original__ == original(other))

    def __hash__(self) -> int:
        return hash(self.__ixir_original__)

    def __repr__(self) -> str:
        return repr(self.__ixir_original__)

    def __getattr__(self, name: str) -> Any:
        real = self.__ixir_original__
        found = getattr(real, name)
        if name.startswith("__"):
            return found
        return library_twin(found, f"{getattr(real, '__name__', real)}.{name}")


def original(item: Any) -> Any:
    return item.__ixir_original__ if isinstance(item, Twin) else item


class _NumPyFunction(Twin):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        name = self.__ixir_original__.__name__
        return dispatch(self.__ixir_original__, *(_as_numpy_sees(item, name) for item in args), **kwargs)


def _as_numpy_sees(item: Any, function: str) -> Any:
    """An instance's `__array__`, unless its class has its own way with the function."""
    array = converted(item, "__array__")
    is_overridden = array is not item and any(hasattr(type(item), name) for name in (*_OVERRIDES, function))
    return item if is_overridden else array


class _NumPyIndexer(Twin):
    """`np.mgrid`, `np.r_` and their kin."""

    def __getitem__(self, key: Any) -> Any:
        real = self.__ixir_original__
        return FUNCTIONS[real](key) if real in FUNCTIONS else dispatch(real.__getitem__, key)


class _Type(Twin):
    """A class whose call must be traced."""

    def __init__(self, original: type, call: Callable[..., Any]) -> None:
        super().__init__(original)
        self._call = call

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


@cache
def _scalar_type(kind: type[np.generic]) -> _Type:
    def call(*args: Any, **kwargs: Any) -> Any:
        if np.dtype(kind) not in NAMES:  # such as np.timedelta64, which needs the number itself
            return dispatch(kind, *args, **kwargs) if is_traced(args) else kind(*args, **kwargs)
        is_array = is_traced(args) or any(map(np.ndim, args))
        return distributed(scalar_type_call, kind, *args, **kwargs) if is_array else kind(*args, **kwargs)

    twin = _Type(kind, call)
    vars(twin)["dtype"] = np.dtype(kind)  # how NumPy reads any object as a dtype
    return twin


def _new_ndarray(shape: Any, dtype: Any = float, buffer: Any = None, *, order: Any = "C") -> Any:
    if buffer is not None:
        raise refusal("np.ndarray over a buffer", "Use reshape, view or as_strided on the array.")
    return dispatch(np.empty, shape, dtype, order)


_NDARRAY = _Type(np.ndarray, _new_ndarray)


def _is_scalar_type(item: Any) -> bool:
    return isinstance(item, type) and any(item is dtype.type for dtype in map(np.dtype, "?bhilqBHILQefdgFDGmMSUV"))


def library_twin(item: Any, path: str) -> Any:
    """The twin of an object that is not the user's own."""
    if is_immutable(item) or isinstance(item, _STATELESS) or item is sys.stdout or item is sys.stderr:
        return item
    if item is np.ndarray or _is_scalar_type(item):
        return _NDARRAY if item is np.ndarray else _scalar_type(item)
    if isinstance(item, type) and issubclass(item, BaseException | enum.Enum):
        return item
    module = _home(item)
    if module.startswith(_UNTRACEABLE):
        return Forbidden(path.replace("numpy.", "np."))
    if isinstance(item, np.ufunc) and item.__name__.endswith("(vectorized)"):
        return Forbidden(f"`{path}`, which np.frompyfunc made")
    if isinstance(item, np.ufunc) or isinstance(getattr(item, "__self__", None), np.ufunc):
        return _NumPyFunction(item)
    if module.partition(".")[0] == "numpy":
        if isinstance(item, types.ModuleType):
            return Twin(item)
        if isinstance(item, type):
            return item
        if callable(item) and hasattr(item, "__name__"):
            return _NumPyFunction(item)
        if any(item is indexer for indexer in (np.mgrid, np.ogrid, np.r_, np.c_)):
            return _NumPyIndexer(item)
    is_code = isinstance(item, types.ModuleType | type) or (callable(item) and _is_unbound(item))
    if module.partition(".")[0] in ("ixir", "typing") or (
        is_code and module.lstrip("_").partition(".")[0] in _PURE_MODULES
    ):
        return BUILTINS.get(getattr(item, "__name__", ""), item) if module == "builtins" else item
    if path.startswith("numpy.") and isinstance(item, tuple | dict):
        return item
    return Forbidden(path if is_code else f"`{path}`, a {type(item).__name__}")


def _is_unbound(function: Any) -> bool:
    owner = getattr(function, "__self__", None)
    return hasattr(function, "__name__") and (owner is None or isinstance(owner, types.ModuleType | type | str))


def _home(item: Any) -> str:
    """The name of the module that defines an object."""
    if isinstance(item, types.ModuleType):
        return item.__name__
    if type(item).__module__.startswith("ixir"):
        return "ixir"
    if isinstance(item, types.FunctionType):
        # functools.wraps overwrites __module__, so ask the globals.
        home = str(item.__globals__.get("__name__"))
        return "collections" if home.startswith("namedtuple_") else home
    owner = getattr(item, "__objclass__", None) or getattr(item, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return (owner if isinstance(owner, type) else type(owner)).__module__
    return getattr(item, "__module__", None) or type(item).__module__


def class_of(item: Any) -> Any:
    """`item.__class__`."""
    return _type(item) if isinstance(item, StandIn | np.generic) else item.__class__


def _type(*args: Any) -> Any:
    if len(args) == 1 and isinstance(args[0], StandIn | ListTwin | np.generic):
        (item,) = args
        return library_twin(item.real_type if isinstance(item, StandIn) else item.__class__, "type")
    return type(*args)


def _isinstance(item: Any, classes: Any) -> Any:
    if isinstance(item, Either):
        return distributed(_isinstance, item, classes)
    return issubclass(item.real_type, classes) if isinstance(item, StandIn) else isinstance(original(item), classes)


def _len(item: Any) -> Any:
    if isinstance(item, Either):
        return distributed(_len, item)
    if isinstance(item, Sized):
        return length(item.dim)
    if (own := converted(item, "__len__")) is not item:
        return own if isinstance(own, StandIn) else operator.index(own)
    return item.shape[0] if isinstance(item, Array) and item.ndim else len(item)


BUILTINS: dict[str, Any] = {
    "type": _Type(type, _type),
    "isinstance": _isinstance,
    "issubclass": lambda cls, classes: issubclass(original(cls), classes),
    "len": _len,
    "open": Forbidden("open()"),
    "input": Forbidden("input()"),
}
