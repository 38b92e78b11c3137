"""What a call in rewritten code reaches."""

from __future__ import annotations

import builtins
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from enum import EnumType
from functools import _lru_cache_wrapper, partial
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, MethodType, WrapperDescriptorType
from typing import Any

import numpy as np

from ixir.frontend.errors import call_as_written, raise_pending, side_effect
from ixir.frontend.mirror.containers import ListTwin, unwrapped
from ixir.frontend.mirror.libraries import library_twin
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.mirror.outside_calls import call_outside
from ixir.frontend.provenance import Owner, frame_owner, is_library, owner
from ixir.frontend.pybuiltins.introspection import inspected
from ixir.frontend.pybuiltins.list_creation import extend, to_list
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.allowed_calls import Policy, class_with, home, policy
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import Use, overrides, version_of
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import is_traced, tracers_in
from ixir.frontend.tracing.internal_errors import is_raised_by_statement, rejection
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.real_objects import look_alike, specialised
from ixir.frontend.tracing.registry import TAKES_UNIONS
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.text import Text, edited, formatted, making_text, placeholder_count, previewed
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import per_alternative

_PLAIN_CALLABLES = (type, FunctionType, MethodType, BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType)
_CONVERSION = re.compile(r"%(\([^)]*\))?[#0\- +]*\d*(?:\.\d+)?[diouxXeEfFgG%]")


def callee(function: Any) -> Any:
    kind = type(function)
    if kind is MethodType and _is_untraced(function.__func__):
        return MethodType(current().hooks.twin_of(function.__func__), function.__self__)
    if kind is partial and function.args and function.args[0] is np.ndarray.tolist:
        return partial(to_list, function.args[1])
    if kind is _lru_cache_wrapper and current().regions:
        return function.__wrapped__  # a cache would let a value out of its region
    if isinstance(kind, EnumType) and _is_untraced(call := vars(kind).get("__call__")):
        return MethodType(current().hooks.twin_of(call), function)
    if _is_untraced(function):
        return current().hooks.twin_of(function)
    if isinstance(function, type) and issubclass(function, BaseException):
        return partial(_new_exception, function)
    if not isinstance(function, _PLAIN_CALLABLES):
        return function
    if mirror().is_twin(function):
        return function
    return _library_callee(function)


def _is_untraced(function: Any) -> bool:
    """Whether a function of the user's has come by a way that has no twins, such as an enum's member."""
    namespace = function.__globals__ if type(function) is FunctionType else None
    return type(namespace) is dict and not is_library(namespace.get("__name__"))


def _library_callee(function: Any) -> Any:
    receiver = getattr(function, "__self__", None)
    whose = owner(function.__globals__.get("__name__") if type(function) is FunctionType else home(function))
    if whose is Owner.IXIR:
        is_split = type(function) is FunctionType and current().has_unions and function not in TAKES_UNIONS
        return partial(per_alternative, function) if is_split else function
    if isinstance(function, type) and issubclass(function, np.generic):
        return library_twin(function, "type")  # `x.dtype.type` is NumPy's own class, and not its twin
    if (whose is Owner.USER and not isinstance(function, BuiltinFunctionType)) or _wraps_traced_code(function):
        return function
    if type(receiver) is list and function == receiver.extend:
        return partial(extend, receiver)
    if isinstance(receiver, str) and class_with(function) is str:
        return partial(_with_tracers, partial(edited, function))
    if receiver is sys.stdout or receiver is sys.stderr:
        return partial(_message, function)
    if type(function) is not MethodType and (version := version_of(function)) is not function:
        return partial(_with_tracers, version)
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
            return partial(_message, function)
        case Policy.LOG:
            return partial(_log, function)
        case Policy.REPEATED:
            return partial(call_outside, function)
    return library_twin(function, call_as_written() or function.__name__)


def _wraps_traced_code(function: Any) -> bool:
    """Whether a library has made this function during the trace, as a decorator does."""
    return "<locals>" in getattr(getattr(getattr(function, "__func__", function), "__code__", None), "co_qualname", "")


def _with_tracers(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a library. If it rejects an argument, find out whether it would have taken the real object."""
    try:
        return function(*args, **kwargs)
    except TypeError as error:
        raise_pending()
        given = (*args, *kwargs.values())
        owners = [frame_owner(frame) for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
        is_ours = bool(owners) and owners[-1] is Owner.IXIR and is_raised_by_statement(error)
        tracers, has_twin = (
            [*tree.find(given, Tracer, tree.collections)],
            any(isinstance(item, ListTwin) for item in given),
        )
        if is_ours or Owner.USER in owners or not (tracers or has_twin or any(isinstance(x, Iterator) for x in given)):
            raise
        rejected = error
    if has_twin:
        return _with_tracers(function, *map(unwrapped, args), **{name: unwrapped(x) for name, x in kwargs.items()})
    try:
        positional, keywords = look_alike((args, kwargs))
    except LookupError:
        raise rejection(rejected) from None
    result = function(*positional, **keywords)  # a `TypeError` here is the one that Python gives
    if any(item.graph_type.shape or not can_specialise(item.value) for item in tracers):
        raise rejection(rejected) from None
    return result


def _with_values(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    positional, keywords = specialised((args, kwargs), f"`{call_as_written() or function.__name__}` of a value")
    return function(*positional, **keywords)


def _message(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if function is builtins.print:
        return traced_print(*args, **kwargs)
    with making_text():
        return function(*map(previewed, args), **kwargs)


def _log(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The record names the user's line, and not this one."""
    if not isinstance(function, BuiltinFunctionType) or len(args) < 3:
        kwargs["stacklevel"] = kwargs.get("stacklevel", 1) + 1
    else:
        args = (*args[:2], args[2] + 1, *args[3:])
    with making_text():
        return function(*map(previewed, args), **kwargs)


class _Prints:
    count = 0


@overrides(print, Use.NAME)
def traced_print(*args: Any, **kwargs: Any) -> None:
    """`print`, once for each time that Python would run it, however often the trace starts again."""
    trace, stream = current(), kwargs.get("file") or sys.stdout
    if mirror().is_twin(getattr(stream, "write", None)):
        return _print_to_twin(stream, *args, **kwargs)
    if trace.regions:
        raise side_effect("it calls print()", "in a loop or a branch that depends on data", "Print the results.")
    prints = trace.state(_Prints)
    prints.count += 1
    if prints.count > trace.memory.printed:
        trace.memory.printed = prints.count
        with making_text():
            builtins.print(*args, **kwargs)


def _print_to_twin(stream: Any, /, *args: Any, **kwargs: Any) -> None:
    """The stream is one of the function's own objects, which may read what it gets."""
    separator, end = (
        default if kwargs.get(key) is None else kwargs[key] for key, default in (("sep", " "), ("end", "\n"))
    )
    for position, item in enumerate(args):
        if position:
            stream.write(separator)
        stream.write(formatted(str, item))
    stream.write(end)
    if kwargs.get("flush"):
        stream.flush()


def _new_exception(kind: type[BaseException], /, *args: Any, **kwargs: Any) -> BaseException:
    """Its constructor runs untraced, and may format what it gets. Such a message is a `Text` like any other."""
    before = placeholder_count()
    with making_text():
        error = kind(*(str(item) if isinstance(item, Text) else item for item in args), **kwargs)
    if placeholder_count() > before:
        error.args = tuple(Text(item) if type(item) is str else item for item in error.args)
        vars(error).update({name: Text(item) for name, item in vars(error).items() if type(item) is str})
    return error


def modulo(left: Any, right: Any) -> Any:
    """`left % right`, which formats if `left` is a string."""
    if type(left) is not str or not is_traced(right):
        return left % right
    if not all(map(_has_digits, tracers_in(right))):
        # A placeholder is no number.
        left = _CONVERSION.sub(lambda found: found[0] if found[0].endswith("%") else f"%{found[1] or ''}s", left)
    return formatted(left.__mod__, right)


def _has_digits(item: Tracer) -> bool:
    """Whether `str` of a tracer gives its value."""
    if isinstance(item, Number):
        return can_specialise(item.value)
    return isinstance(item, Text) or (isinstance(item, Array) and item.value.is_constant)


def replacement(value: Any, conversion: int, spec: Any) -> Any:
    """A field of an f-string."""
    convert = {ord("s"): str, ord("r"): repr, ord("a"): ascii}.get(conversion)
    return formatted(lambda: format(convert(value) if convert else value, str(spec)))


def joined(*parts: Any) -> Any:
    """An f-string, from its pieces."""
    return edited("".join, parts)
