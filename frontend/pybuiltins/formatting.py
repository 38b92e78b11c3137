"""Messages and strings in traced code: `print`, logging, exceptions, `%` and f-strings.

A value that only the run knows shows as a placeholder, and a string that holds one is a `Text`.
"""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from ixir.frontend.errors import side_effect
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.context import allow_irreversible, current
from ixir.frontend.tracing.convert import is_traced, tracers_in
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.specialisation import can_specialise
from ixir.frontend.tracing.text import Text, edited, formatted, making_text, placeholder_count, previewed
from ixir.frontend.tracing.tracer import Tracer

_NUMERIC_FIELD = re.compile(r"%(?P<key>\([^)]*\))?[#0\- +]*\d*(?:\.\d+)?[diouxXeEfFgG%]")  # or an escaped "%"
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def write_message(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that writes its arguments out, such as `pprint`."""
    if function is builtins.print:
        return _print(*args, **kwargs)
    allow_irreversible("output")
    with making_text():
        return function(*map(previewed, args), **kwargs)


def write_log(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Log or warn, with a `stacklevel` that skips this frame, so that the record names the user's line."""
    allow_irreversible("a message")
    if isinstance(function, BuiltinFunctionType) and len(args) >= 3:  # warn(message, category, stacklevel)
        args = (*args[:2], args[2] + 1, *args[3:])
    else:
        kwargs["stacklevel"] = kwargs.get("stacklevel", 1) + 1
    with making_text():
        return function(*map(previewed, args), **kwargs)


class _Prints:
    count = 0  # the calls of `print` in this trace


@overrides(print, Use.NAME)
def _print(*args: Any, **kwargs: Any) -> None:
    """Print once for each time that Python would, however often the trace restarts."""
    trace, stream = current(), kwargs.get("file") or sys.stdout
    if mirror().is_twin(getattr(stream, "write", None)):
        return _print_to_twin(stream, args, kwargs)
    allow_irreversible("output")
    if trace.regions:
        raise side_effect("it calls print()", "in a loop or a branch that depends on data", "Print the results.")
    prints = trace.state(_Prints)
    prints.count += 1
    if prints.count > trace.memory.printed:
        trace.memory.printed = prints.count
        with making_text():
            builtins.print(*args, **kwargs)


def _print_to_twin(stream: Any, items: tuple[Any, ...], options: dict[str, Any]) -> None:
    """Print to an object of the user's. It may read what it gets, so it gets `Text`s and not bare placeholders."""
    separator, end = options.get("sep"), options.get("end")
    for position, item in enumerate(items):
        if position:
            stream.write(" " if separator is None else separator)
        stream.write(formatted(str, item))
    stream.write("\n" if end is None else end)
    if options.get("flush"):
        stream.flush()


def new_exception(kind: type[BaseException], /, *args: Any, **kwargs: Any) -> BaseException:
    """Make an exception. Its constructor runs untraced, so if it formats a tracer, its strings become `Text`s."""
    before = placeholder_count()
    with making_text():
        error = kind(*(str(item) if isinstance(item, Text) else item for item in args), **kwargs)
    if placeholder_count() > before:
        error.args = tuple(Text(item) if type(item) is str else item for item in error.args)
        vars(error).update({name: Text(item) for name, item in vars(error).items() if type(item) is str})
    return error


def modulo(left: Any, right: Any) -> Any:
    """Return `left % right`, which formats if `left` is a string."""
    if type(left) is not str or not is_traced(right):
        return left % right
    if not all(map(_has_digits, tracers_in(right))):
        left = _NUMERIC_FIELD.sub(_as_string_field, left)  # a placeholder is no number
    return formatted(left.__mod__, right)


def _as_string_field(field: re.Match[str]) -> str:
    return field[0] if field[0].endswith("%") else f"%{field['key'] or ''}s"


def _has_digits(item: Tracer) -> bool:
    """Say whether `str` of a tracer gives its value."""
    if isinstance(item, Number):
        return can_specialise(item.value)
    return isinstance(item, Text) or (isinstance(item, Array) and item.value.is_constant)


def format_field(value: Any, conversion: int, spec: Any) -> Any:
    """Format one field of an f-string. `conversion` is as in `ast.FormattedValue`."""
    convert = _CONVERSIONS.get(conversion)
    return formatted(lambda: format(convert(value) if convert else value, str(spec)))


def joined(*pieces: Any) -> Any:
    """Join the pieces of an f-string."""
    return edited("".join, pieces)
