"""Deciding what a call of a NumPy function does during a trace: trace it, fold it, or refuse it."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import call_as_written, refusal
from ixir.frontend.ir.dtypes import NAMES, NDArray
from ixir.frontend.numpy.axes import as_ndarray
from ixir.frontend.numpy.releases import since
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.allowed_calls import policy
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array, is_traced, tracers_in
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.registry import CREATORS, FUNCTIONS, METHODS
from ixir.frontend.tracing.specialisation import specialise
from ixir.frontend.tracing.tracer import SCALAR_OPERATORS, Tracer

# What NumPy has as the default of an argument for which None means something.
UNSET: Any = vars(np)["_NoValue"]
_OPERATORS = (operator.getitem, operator.pow, *SCALAR_OPERATORS.values())


class Raveled:
    """An object that NumPy's functions take as its base's elements in C order."""

    def __init__(self, base: Array) -> None:
        self.base = base


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Trace a call of a NumPy function. One without a tracing version or a traced argument is folded or refused."""
    if current().has_foreign_arrays and (kind := _foreign_class(args)):
        return _call_on_foreign(kind, function, args, kwargs)
    args, kwargs = tuple(map(_unraveled, args)), {name: _unraveled(item) for name, item in kwargs.items()}
    implementation = _implementation(function)
    if implementation is None or not (function in CREATORS or is_traced((args, kwargs)) or _writes(function, kwargs)):
        return _folded(function, args, kwargs)
    if function in CREATORS:
        np.empty(0, device=kwargs.get("device"))  # only to judge the device
        kwargs = {name: item for name, item in kwargs.items() if not _is_default_place(name, item)}
    if kwargs.get("out") is ... and since(2, 3):
        return _as_ndarrays(call(function, args, {name: item for name, item in kwargs.items() if name != "out"}))
    try:
        return implementation(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ and error.__traceback__.tb_next is None and _accepts(function, args, kwargs):
            given = f"the keywords {', '.join(kwargs)}" if kwargs else f"{len(args)} arguments"
            raise refusal(f"{_name(function)} with {given}", "See docs/numpy.md for what it takes.") from None
        raise


def _foreign_class(args: tuple[Any, ...]) -> type | None:
    return next((item.foreign for item in args if isinstance(item, Array) and item.foreign), None)


def _call_on_foreign(kind: type, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Trace a call on another library's array. Operators, ufuncs and methods keep its class; functions do not."""
    views = [item.viewed(item.layout) if isinstance(item, Array) and item.foreign else item for item in args]
    result = call(function, tuple(views), kwargs)
    is_kept = isinstance(function, np.ufunc) or hasattr(function, "__objclass__") or function in _OPERATORS
    if is_kept and isinstance(result, Array) and not result.is_scalar:
        result.foreign = kind
    return result


def _unraveled(item: Any) -> Any:
    if isinstance(item, list) and type(item) is not list:  # a mirrored list only poses as one
        item = list(item)
    if type(item) in (list, tuple) and any(isinstance(part, Raveled) for part in item):
        return type(item)(map(_unraveled, item))
    return item.base.ravel() if isinstance(item, Raveled) else item


def _implementation(function: Any) -> Callable[..., Any] | None:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        if owner.signature:
            return partial(_rejected, function)
        method = FUNCTIONS.get(getattr(np.ufunc, function.__name__))
        return method and partial(method, owner)
    if getattr(function, "__objclass__", None) is np.ndarray:
        return METHODS.get(function.__name__)
    if isinstance(function, np.ufunc) and function not in FUNCTIONS:
        return partial(FUNCTIONS[np.ufunc.__call__], function)
    if isinstance(function, np.vectorize):
        return partial(FUNCTIONS[np.vectorize.__call__], function)
    return FUNCTIONS.get(function)


def _rejected(method: Any, *args: Any, **kwargs: Any) -> Any:
    """Let NumPy raise its error for a method of a generalised ufunc, which it has whatever the operands."""
    return method(*[np.zeros((1, 1), int)] * len(args))


def _as_ndarrays(result: Any) -> Any:
    """Turn scalar results into arrays, as `out=...` asks."""
    return tuple(map(as_ndarray, result)) if isinstance(result, tuple) else as_ndarray(result)


def _is_default_place(keyword: str, item: Any) -> bool:
    """Return whether a keyword only asks for an ordinary array in memory."""
    return keyword == "device" or (keyword == "like" and (item is None or is_traced(item)))


def _writes(function: Any, kwargs: dict[str, Any]) -> bool:
    return function.__name__ == "at" or kwargs.get("out") is not None


def _accepts(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Return whether NumPy's own function takes these arguments, as far as can be told."""
    try:
        signature = inspect.signature(function)
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:
        return True
    return {*kwargs} <= {*signature.parameters}


def _name(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    ufunc = owner if isinstance(owner, np.ufunc) else function
    if isinstance(ufunc, np.ufunc) and getattr(np, ufunc.__name__, None) is not ufunc:  # another package's
        return f"`{call_as_written() or ufunc.__name__}`"
    if isinstance(owner, np.ufunc):
        return f"np.{owner.__name__}.{function.__name__}"
    if hasattr(function, "__objclass__"):
        return f"ndarray.{function.__name__}"
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module.replace('numpy', 'np', 1)}.{function.__name__}"


def _folded(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Constant-fold a call: let NumPy compute on values that are fixed for this program, as in `np.hanning(8)`."""
    fixed = all(
        item.value.is_constant or (not item.graph_type.shape and specialise(item.value) is not None)
        for item in tracers_in((args, kwargs))
    )
    if not fixed or policy(function) is None:
        raise refusal(_name(function), "Call it outside the jitted function; docs/numpy.md lists what compiles.")
    copies: list[tuple[Any, Any]] = []

    def lower(item: Any) -> Any:
        if isinstance(item, Tracer):
            contents = item.concrete("an argument")
            if isinstance(contents, np.ndarray):
                copies.append((contents, contents.tobytes()))
            return contents
        return original(item)

    positional, keywords = tree.mapped(lower, (args, kwargs))
    result = function(*positional, **keywords)
    if any(contents.tobytes() != before for contents, before in copies):
        raise refusal(f"{_name(function)}, which writes in place", "Assign with indexing instead.")
    return tree.replaced(result, np.ndarray, partial(_lifted, [x for x, _ in copies], function), tree.sequences)


def _lifted(arguments: list[Any], function: Any, result: NDArray) -> Any:
    if np.dtype(result.dtype.type) not in NAMES:
        return result
    if any(np.may_share_memory(result, argument) for argument in arguments):
        raise refusal(f"{_name(function)}, which returns a view", "Make the view with indexing instead.")
    array = as_array(result)
    array.writeable = result.flags.writeable
    return array
