"""Choosing the function that a call in rewritten code reaches.

Every `f(x)` becomes `callee(f)(x)`. The user's functions run as twins. One of a library runs in ixir's version if it
has one, and otherwise as its `Policy` allows.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Callable, Iterator
from enum import EnumType
from functools import _lru_cache_wrapper, partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import Any

import numpy as np

from ixir.frontend.control.look_ahead import require_unspent
from ixir.frontend.errors import call_as_written, raise_pending
from ixir.frontend.mirror.containers import ListTwin, unwrapped
from ixir.frontend.mirror.libraries import library_twin
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.mirror.outside_calls import call_outside
from ixir.frontend.provenance import Owner, frame_owner, is_library, owner
from ixir.frontend.pybuiltins.attributes import inspected
from ixir.frontend.pybuiltins.formatting import new_exception, write_log, write_message
from ixir.frontend.pybuiltins.list_creation import extend, insert, to_list
from ixir.frontend.pybuiltins.subscripts import get
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.allowed_calls import Policy, class_with, home, policy
from ixir.frontend.tracing.builtin_table import version_of
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.internal_errors import is_raised_by_statement, rejection
from ixir.frontend.tracing.real_objects import look_alike, specialised
from ixir.frontend.tracing.registry import TAKES_UNIONS
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.text import edited, formatted
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import per_alternative

_PLAIN_CALLABLES = (type, FunctionType, MethodType, BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)


def callee(function: Any) -> Any:
    """Return what to call in a function's place."""
    kind = type(function)
    if kind is MethodType and _lacks_twin(function.__func__):
        return MethodType(current().hooks.twin_of(function.__func__), function.__self__)
    if kind is partial and function.args and function.args[0] is np.ndarray.tolist:  # a traced array's method
        return partial(to_list, function.args[1])
    if kind is _lru_cache_wrapper and current().regions:
        return function.__wrapped__  # a cache would let a value out of its region
    if isinstance(kind, EnumType) and _lacks_twin(call := vars(kind).get("__call__")):
        return MethodType(current().hooks.twin_of(call), function)
    if _lacks_twin(function):
        return current().hooks.twin_of(function)
    if isinstance(function, type) and issubclass(function, BaseException):
        return partial(new_exception, function)
    if isinstance(function, _PLAIN_CALLABLES) and not mirror().is_twin(function):
        return _library_callee(function)
    return function


def _lacks_twin(function: Any) -> bool:
    """Say whether this is a real function of the user's, reached through an object without a twin, such as an enum."""
    namespace = function.__globals__ if type(function) is FunctionType else None
    return type(namespace) is dict and not is_library(namespace.get("__name__"))


def _library_callee(function: Any) -> Any:
    receiver = getattr(function, "__self__", None)
    whose = owner(function.__globals__.get("__name__") if type(function) is FunctionType else home(function))
    if whose is Owner.IXIR:
        must_split = type(function) is FunctionType and current().has_unions and function not in TAKES_UNIONS
        return partial(per_alternative, function) if must_split else function
    if isinstance(function, type) and issubclass(function, np.generic):
        return library_twin(function, "type")  # `x.dtype.type` is NumPy's own class, and not its twin
    if (whose is Owner.USER and not isinstance(function, BuiltinFunctionType)) or _is_local(function):
        return function
    if type(receiver) is list and function in (receiver.extend, receiver.insert):
        return partial(extend if function == receiver.extend else insert, receiver)
    if type(receiver) is dict and function == receiver.get:
        return partial(get, receiver)
    if isinstance(receiver, str) and class_with(function) is str:
        return partial(_with_tracers, partial(edited, function))
    if receiver is sys.stdout or receiver is sys.stderr:
        return partial(write_message, function)
    if type(function) is not MethodType and (version := version_of(function)) is not function:
        return partial(_with_tracers, version)
    return _by_policy(function)


def _by_policy(function: Any) -> Any:
    match policy(function):
        case Policy.GENERIC:
            return partial(_with_tracers, function)
        case Policy.REFLECTIVE:
            return function
        case Policy.INSPECTING:
            return lambda item, /, *args, **kwargs: function(inspected(item), *args, **kwargs)
        case Policy.VALUES:
            return partial(_with_values, function)
        case Policy.TEXT:
            return partial(formatted, function)
        case Policy.MESSAGE:
            return partial(write_message, function)
        case Policy.LOG:
            return partial(write_log, function)
        case Policy.REPEATED:
            return partial(call_outside, function)
    # This refuses, unless the function is native code of another package.
    return library_twin(function, call_as_written() or function.__name__)


def _is_local(function: Any) -> bool:
    """Say whether a function was defined inside another, as the wrapper that a library's decorator makes is."""
    code = getattr(getattr(function, "__func__", function), "__code__", None)
    return "<locals>" in getattr(code, "co_qualname", "")


def _with_tracers(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a library. If it rejects an argument, find out whether it would have taken the real object."""
    require_unspent(args)
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        raise_pending()
        given = (*args, *kwargs.values())
        tracers = list(tree.find(given, Tracer, tree.collections))
        is_suspect = bool(tracers) or any(isinstance(item, ListTwin | Iterator) for item in given)
        if not (is_suspect and _is_from_library(error)):
            raise
        rejected = error
    if any(isinstance(item, ListTwin) for item in given):
        keywords = {name: unwrapped(item) for name, item in kwargs.items()}
        return _with_tracers(function, *map(unwrapped, args), **keywords)
    try:
        positional, keywords = look_alike((args, kwargs))
    except LookupError:
        raise rejection(rejected) from None
    result = function(*positional, **keywords)  # a `TypeError` here is the one that Python gives
    # The result stands only if each look-alike is the very scalar that the program is specialised on.
    if any(item.graph_type.shape or not can_specialise(item.value) for item in tracers):
        raise rejection(rejected) from None
    return result


def _is_from_library(error: TypeError) -> bool:
    """Say whether the library raised the error, and not the user's code that it called, nor ixir on purpose."""
    owners = [frame_owner(frame) for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
    is_ours = bool(owners) and owners[-1] is Owner.IXIR and is_raised_by_statement(error)
    return not is_ours and Owner.USER not in owners


def _with_values(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a library on real values, and specialise the program on them."""
    positional, keywords = specialised((args, kwargs), f"`{call_as_written() or function.__name__}` of a value")
    return function(*positional, **keywords)
