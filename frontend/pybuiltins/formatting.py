"""Messages and strings in traced code: `print`, logging, exceptions, `%` and f-strings.

Output is an effect, which formats the real values when the program runs. A log record or a warning is made while
tracing. A string that holds a value which only the run knows is a `Text`.
"""

from __future__ import annotations

import builtins
import pprint
import re
import sys
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.ir.session import SESSION
from ixir.frontend.mirror.libraries import Forbidden
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.pybuiltins import deferring  # noqa: F401  (registers its rules)
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.context import allow_irreversible, current
from ixir.frontend.tracing.convert import is_traced
from ixir.frontend.tracing.deferred import Deferred, NotDeferrable, Unknown, applied, deferred
from ixir.frontend.tracing.effects import output
from ixir.frontend.tracing.text import (
    Formatting,
    Text,
    concatenated,
    formatted,
    making_text,
    previewed,
    settled,
    unsettled,
    untokenised,
    with_print_options,
)
from ixir.frontend.tracing.tracer import Tracer

_NUMERIC_FIELD = re.compile(r"%(?P<key>\([^)]*\))?[#0\- +]*\d*(?:\.\d+)?[diouxXeEfFgG%]")  # or an escaped "%"
_FIELD = re.compile(r"%(?P<key>\([^)]*\))?(?P<layout>[#0\- +]*\d*(?:\.\d+)?)[a-zA-Z%]")
_CONVERSIONS: dict[int, Callable[[Any], str]] = {ord("s"): str, ord("r"): repr, ord("a"): ascii}


def write_message(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `print`, `pprint`, or a method of the standard output or error."""
    if function is builtins.print:
        return _print(*args, **kwargs)
    if function in (pprint.pprint, pprint.pp):
        return _pretty_print(function, *args, **kwargs)
    allow_irreversible("output")
    name = function.__name__
    if name not in ("write", "writelines", "flush"):
        return function(*args, **kwargs)
    stream = _stream(getattr(function, "__self__", None))
    given = [[*lines] for lines in args] if name == "writelines" else args
    _output(f"a stream's {name}", lambda own, *texts: getattr(own, name)(*texts), stream, *map(_exact, given))
    return Forbidden("the number of characters that were written", "Leave it unused.") if name == "write" else None


def _pretty_print(function: Any, /, object: Any, stream: Any = None, *args: Any, **options: Any) -> None:
    defaults = {"sort_dicts": False} if function is pprint.pp else {}
    _print(unsettled(pprint.pformat, object, *args, **defaults | options), file=stream)


def write_log(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Log or warn, with a `stacklevel` that skips this frame, so that the record names the user's line."""
    allow_irreversible("a message")
    if isinstance(function, BuiltinFunctionType) and len(args) >= 3:  # warn(message, category, stacklevel)
        args = (*args[:2], args[2] + 1, *args[3:])
    else:
        kwargs["stacklevel"] = kwargs.get("stacklevel", 1) + 1
    with making_text():
        return function(*map(previewed, args), **kwargs)


@overrides(print, Use.NAME)
def _print(*args: Any, file: Any = None, **options: Any) -> None:
    stream = sys.stdout if file is None else file
    if not isinstance(stream, Forbidden) and mirror().is_twin(getattr(stream, "write", None)):
        return _print_to_twin(stream, args, options)
    allow_irreversible("output")
    if stream is not None:
        given = _stream(stream, is_default=file is None), _exact(options), *map(_printable, args)
        _output("print", lambda own, named, *items: builtins.print(*items, file=own, **named), *given)


def _output(what: str, write: Callable[..., Any], *parts: Deferred) -> None:
    try:
        output(what, with_print_options(applied(write, *parts)))
    except NotDeferrable:
        raise refusal(f"{what} under a `formatter` of np.printoptions", "Set it outside the function.") from None


def _stream(stream: Any, *, is_default: bool = False) -> Deferred:
    """Return how each call finds a stream: as one of the caller's objects, or by its name in `sys`."""
    if source := mirror().origin(stream):
        register = source.register
        return Deferred((), lambda _: SESSION.get().objects[register])
    names = [name for name, own in current().state(Formatting).streams.items() if own is stream]
    if not names:
        raise refusal(f"output to a {stream.__class__.__name__}", "Write to sys.stdout, sys.stderr or an open file.")
    if len(names) > 1 and not is_default:
        mirror().guards.require_state(lambda: sys.stdout is sys.stderr, "sys.stderr")
    return Deferred((), lambda _: getattr(sys, names[0]))


def _printable(item: Any) -> Deferred:
    try:
        return deferred(item)
    except NotDeferrable:
        return _exact(unsettled(str, item))


def _exact(item: Any) -> Deferred:
    try:
        return deferred(item)
    except NotDeferrable:
        remedy = "Only the trace has it. Print its numbers and arrays."
        raise refusal("the text of this object, or of it padded", remedy) from None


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
    with making_text(with_tokens=True):
        error = kind(*(str(item) if isinstance(item, Text) else item for item in args), **kwargs)
    texts = tuple(map(untokenised, error.args))
    if tree.holds(texts, Text):
        error.args = texts
    vars(error).update({name: untokenised(item) for name, item in vars(error).items()})
    return error


def modulo(left: Any, right: Any) -> Any:
    """Return `left % right`, which formats if `left` is a string."""
    return formatted(_percent, left, right) if type(left) is str else left % right


def _percent(left: str, right: Any) -> Any:
    if tree.holds(right, Unknown):
        left = _NUMERIC_FIELD.sub(_as_string_field, left)  # a preview is no number
    elif is_traced(right):  # beside an object of the user's, so each field is formatted by itself
        return _by_fields(left, right)
    return left % right


def _as_string_field(field: re.Match[str]) -> str:
    return field[0] if field[0].endswith("%") else f"%{field['key'] or ''}s"


def _by_fields(template: str, right: Any) -> str:
    if "%" in _FIELD.sub("", template):
        raise refusal(f"the format {template!r} of an object that holds traced values", "Use an f-string.")
    given = right if isinstance(right, tuple) else (right,)
    fields = _FIELD.findall(template.replace("%%", ""))
    if not any(key for key, _ in fields) and (fields or isinstance(right, tuple)):
        ("%s" * len(fields)) % (("",) * len(given))  # raises Python's error for too few or too many
    items = iter(given)

    def fill(field: re.Match[str]) -> str:
        if field[0] == "%%":
            return "%"
        item = right[field["key"][1:-1]] if field["key"] else next(items)
        if convert := _CONVERSIONS.get(ord(code := field[0][-1])):
            item, code = unsettled(convert, item), "s"
        if not isinstance(item, Tracer | str):
            return f"%{field['layout']}{code}" % (item,)
        return str(unsettled(_percent, f"%{field['layout']}{code}", (item,)))

    return _FIELD.sub(fill, template)


def format_field(value: Any, conversion: int, spec: Any) -> Any:
    """Format one field of an f-string. `conversion` is as in `ast.FormattedValue`."""
    if convert := _CONVERSIONS.get(conversion):
        value = unsettled(convert, value)
    return unsettled(format, value, settled(spec))


def joined(*pieces: Any) -> Any:
    """Join the pieces of an f-string. One that must wait for the run anyway is specialised on nothing."""
    return settled(concatenated(pieces))
