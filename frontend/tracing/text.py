"""Strings made from run-time values. They may be printed, logged or raised, and nothing may read their characters.

Formatting is deferred to the run. Where Python must have a real `str` meanwhile, as from a `__repr__`, a *token* in it
stands for a deferred part. A log record or an exception's message is made while tracing, so it gets a *preview*, which
shows each traced value's type.
"""

from __future__ import annotations

import dis
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ixir.frontend.errors import refusal, traced_frames
from ixir.frontend.ir.graph import Type, Value
from ixir.frontend.provenance import is_mirrored
from ixir.frontend.tracing.context import active, current
from ixir.frontend.tracing.deferred import (
    Deferred,
    NotDeferrable,
    applied,
    deferred,
    deferred_call,
    fixed,
    type_text,
)
from ixir.frontend.tracing.tracer import COMPARISONS, Tracer

# The methods of `str` that give a string, which is then no more known than their own.
_EDITS = frozenset(
    """capitalize casefold center expandtabs format format_map join ljust lower lstrip removeprefix removesuffix
    replace rjust rstrip strip swapcase title translate upper zfill""".split()  # noqa: SIM905
)
_ENDS_A_STATEMENT = ("POP_TOP", "RESUME", "STORE_", "POP_JUMP", "JUMP", "RETURN_", "RAISE_", "FOR_ITER")
_TOKEN = re.compile(r"<ixir text (\d+)>")
# A field that would pad or cut a token, and not the text that it stands for.
_FITTING_FIELD = re.compile(r"%(\([^)]*\))?[#\- +]*[\d.*]+[sra]|![sra]:")


class _Placeholders(Enum):
    """What stands for a run-time value in a real string."""

    TOKENS = auto()
    PREVIEWS = auto()


class Formatting:
    """The state of formatting in one trace."""

    def __init__(self) -> None:
        self.placeholders: _Placeholders | None = None  # None where nothing would take them
        self.tokens: list[Text] = []
        # What is current when the trace starts stands for what is current in each call.
        self.streams = {"stdout": sys.stdout, "stderr": sys.stderr}
        self.print_options = dict(np.get_printoptions())


def _refuse(*_: Any) -> NoReturn:
    remedy = "It can only be printed, logged or raised. Return the value, and format it outside."
    raise refusal("this use of a string made from a traced value", remedy)


class Text(Tracer):
    """A `str` whose characters depend on data: its `pieces`, joined. Unless it `is_exact`, it has only a preview."""

    __slots__ = ("is_exact", "pieces")

    def __init__(self, *pieces: Deferred, is_exact: bool = True) -> None:
        self.pieces, self.is_exact = pieces, is_exact

    @property
    def preview(self) -> str:
        return "".join(str(piece.preview()) for piece in self.pieces)

    @property
    def real_type(self) -> type:
        return str

    @property
    def value(self) -> Value:
        _refuse()

    @property
    def graph_type(self) -> Type:
        _refuse()

    def concrete(self, use: str) -> Any:
        _refuse()

    def __str__(self) -> str:
        return _placeholder(self)

    def __repr__(self) -> str:
        return _placeholder(self._edited(repr))

    def __format__(self, spec: str) -> str:
        return _placeholder(self._edited(format, spec))

    def __add__(self, other: Any) -> Any:
        return concatenated([self, other]) if isinstance(other, str | Text) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return concatenated([other, self]) if isinstance(other, str) else NotImplemented

    def __mul__(self, other: Any) -> Any:
        return Text(*self.pieces * other, is_exact=self.is_exact)

    def __rmul__(self, other: Any) -> Any:
        return self * other

    def __getattr__(self, name: str) -> Any:
        if name not in _EDITS:
            return _refuse if hasattr(str, name) else object.__getattribute__(self, name)
        return partial(self._edited, getattr(str, name))

    def _edited(self, edit: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        args = _listed(args) if edit is str.join else args
        with suppress(NotDeferrable):
            return Text(deferred_call(edit, (self, *args), kwargs))
        with making_text():
            return _inexact(edit(self.preview, *map(previewed, args), **kwargs))


for _name in (*COMPARISONS, "hash", "len", "iter", "getitem", "contains", "mod", "rtruediv", "reduce_ex"):
    setattr(Text, f"__{_name}__", _refuse)


@deferred.register
def _(text: Text) -> Deferred:
    if not text.is_exact:
        raise NotDeferrable
    return applied(lambda *pieces: "".join(pieces), *text.pieces)


def _inexact(preview: str) -> Text:
    return Text(fixed(preview), is_exact=False)


def concatenated(parts: Sequence[str | Text]) -> Any:
    """Join strings and texts."""
    texts = [part for part in parts if isinstance(part, Text)]
    if not texts:
        return "".join(map(str, parts))
    pieces = (piece for part in parts for piece in (part.pieces if isinstance(part, Text) else [fixed(part)]))
    return Text(*pieces, is_exact=all(text.is_exact for text in texts))


def settled(text: Any) -> Any:
    """Return a text as a real string if it shows only constants and Python numbers that can be specialised on."""
    is_known = isinstance(text, Text) and text.is_exact and all(piece.is_specialisable for piece in text.pieces)
    return text.preview if is_known else text


def untokenised(item: Any) -> Any:
    """Return a string that holds tokens as a `Text`, and anything else unchanged."""
    tokens = current().state(Formatting).tokens
    if not (tokens and isinstance(item, str) and _TOKEN.search(item)):
        return item
    return concatenated([tokens[int(part)] if k % 2 else part for k, part in enumerate(_TOKEN.split(item))])


def _placeholder(text: Text) -> str:
    """Return what stands for a text in a real string. Refuse unless a `Text` or a message takes that."""
    state = current().state(Formatting)
    if (state.placeholders or _placeholders_of_statement() or _refuse()) is _Placeholders.PREVIEWS:
        return text.preview
    state.tokens.append(text)
    return f"<ixir text {len(state.tokens) - 1}>"


def placeholder(preview: str) -> str:
    """Return what stands in a string for an object whose text not even the run has."""
    return _placeholder(_inexact(preview)) if active.trace else preview


def shown(item: Tracer, make: Callable[[Any], str], preview: str = "") -> str:
    """Return what stands in a string for `make(item)`."""
    if active.trace:
        with suppress(NotDeferrable):
            return _placeholder(Text(with_print_options(applied(make, deferred(item)))))
    return placeholder(preview or type_text(item.graph_type))


def previewed(item: Any) -> Any:
    return item.preview if isinstance(item, Text) else item


@contextmanager
def making_text(*, with_tokens: bool = False) -> Iterator[None]:
    """Allow placeholders in the block, whose caller makes a message of the string, or else calls `untokenised`."""
    state = current().state(Formatting)
    outer, state.placeholders = state.placeholders, _Placeholders.TOKENS if with_tokens else _Placeholders.PREVIEWS
    try:
        yield
    finally:
        state.placeholders = outer


def with_print_options(call: Deferred) -> Deferred:
    """Make a deferred call under NumPy's print options of now, if the function has set any."""
    options, outer = np.get_printoptions(), current().state(Formatting).print_options
    changed = {name: setting for name, setting in options.items() if setting != outer[name]}
    if not changed:
        return call
    if any(isinstance(setting, dict) or callable(setting) for setting in changed.values()):
        raise NotDeferrable  # a formatter is a twin
    build = call.build

    def under_options(contents: Sequence[Any]) -> Any:
        with np.printoptions(**changed):  # type: ignore[arg-type]
            return build(contents)

    return call._replace(build=under_options)


def formatted(make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that makes a string, such as `repr`. Return a `Text` if only the run can."""
    return settled(unsettled(make, *args, **kwargs))


def unsettled(make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Do as `formatted`, but specialise on nothing that can wait for the run."""
    with suppress(NotDeferrable):
        if (call := deferred_call(make, args, kwargs)).values:
            return Text(with_print_options(call))
    # The user's own code makes part of the string, so it must be traced.
    count = len(current().state(Formatting).tokens)
    with making_text(with_tokens=True):
        made = make(*args, **kwargs)
    if count == len(current().state(Formatting).tokens):
        return made
    template = args[0] if args and isinstance(args[0], str) else None
    keeps_tokens = make in (str, repr, ascii, format) or (template is not None and not _FITTING_FIELD.search(template))
    text = untokenised(made)
    return text if keeps_tokens else _inexact(previewed(text))


def edited(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of a real `str`, whose arguments may be `Text`s."""
    name, receiver = method.__name__, getattr(method, "__self__", None)
    if name not in _EDITS or not isinstance(receiver, str):
        return method(*args, **kwargs)
    if name == "join":
        args = _listed(args)
        if len(args) == 1 and any(isinstance(part, Tracer) for part in args[0]):
            return settled(concatenated([piece for part in args[0] for piece in (receiver, _as_text(part))][1:]))
    if name.startswith("format") or any(isinstance(item, Text) for item in args):
        return formatted(getattr(str, name), receiver, *args, **kwargs)
    return method(*args, **kwargs)


def _as_text(item: Any) -> Any:
    """Return an item that is to be joined, which may be a tagged union of strings."""
    if not issubclass(kind := item.real_type if isinstance(item, Tracer) else type(item), str):
        raise TypeError(f"sequence item: expected str instance, {kind.__name__} found")
    return item if isinstance(item, str | Text) else unsettled(str, item)


def _listed(iterables: Sequence[Any]) -> tuple[list[Any], ...]:
    """Return the arguments of `join` as lists. A `map` of `str` among them makes strings as it goes."""
    with making_text(with_tokens=True):
        return tuple([*map(untokenised, items)] for items in iterables)


def _placeholders_of_statement() -> _Placeholders | None:
    """Return what code that could not be rewritten takes, if it is in a `raise`, or prints, logs or warns."""
    frame = next((frame for frame in traced_frames() if is_mirrored(frame)), None)
    if frame is None:
        return None
    instructions = list(dis.get_instructions(frame.f_code))
    ends = [k for k, one in enumerate(instructions) if one.opname.startswith(_ENDS_A_STATEMENT)]
    first = max((k + 1 for k in ends if instructions[k].offset < frame.f_lasti), default=0)
    last = next((k for k in ends if k >= first), -1)
    if instructions[last].opname != "POP_TOP":
        return _Placeholders.PREVIEWS if instructions[last].opname == "RAISE_VARARGS" else None
    name = next((one.argval for one in instructions[first:] if one.opname.startswith("LOAD_")), None)
    head = frame.f_globals.get(name, frame.f_builtins.get(name)) if isinstance(name, str) else None
    head = getattr(head, "__ixir_original__", head)
    if head is frame.f_builtins.get("print"):
        return None if any(map(_may_spoil_a_token, instructions[first:last])) else _Placeholders.TOKENS
    is_sink = isinstance(head, logging.Logger) or any(head is sink for sink in (logging, warnings))
    return _Placeholders.PREVIEWS if is_sink else None


def _may_spoil_a_token(instruction: dis.Instruction) -> bool:
    if not isinstance(operand := instruction.argval, str):
        return False
    if instruction.opname == "LOAD_CONST":
        return bool(_FITTING_FIELD.search(operand))
    return instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and operand in _EDITS - {"format", "join"}
