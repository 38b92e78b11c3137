"""Strings made from run-time values. They may be printed, logged or raised, and nothing may read their characters."""

from __future__ import annotations

import dis
import logging
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from ixir.frontend.errors import refusal, traced_frames
from ixir.frontend.ir.dtypes import NAMES
from ixir.frontend.ir.graph import Type, Value
from ixir.frontend.provenance import is_mirrored
from ixir.frontend.tracing.context import active, current
from ixir.frontend.tracing.tracer import COMPARISONS, Tracer

# The methods of `str` that give a string, which is then no more known than their own.
_EDITS = frozenset(
    """capitalize casefold center expandtabs format format_map join ljust lower lstrip removeprefix removesuffix
    replace rjust rstrip strip swapcase title translate upper zfill""".split()  # noqa: SIM905
)
_ENDS_A_STATEMENT = ("POP_TOP", "RESUME", "STORE_", "POP_JUMP", "JUMP", "RETURN_", "RAISE_", "FOR_ITER")


class _Formatting:
    is_open = False  # whether a `Text` or a message takes the placeholders that are made now
    placeholders = 0


def placeholder_count() -> int:
    return current().state(_Formatting).placeholders


def _refuse(*_: Any) -> NoReturn:
    remedy = "It can only be printed, logged or raised. Return the value, and format it outside."
    raise refusal("this use of a string made from a traced value", remedy)


class Text(Tracer):
    """A `str` whose characters depend on data. Its `preview` shows each traced value's type in its place."""

    __slots__ = ("preview",)

    def __init__(self, preview: str) -> None:
        self.preview = preview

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
        return placeholder(self.preview)

    def __repr__(self) -> str:
        return placeholder(repr(self.preview))

    def __format__(self, spec: str) -> str:
        return placeholder(format(self.preview, spec))

    def __add__(self, other: Any) -> Any:
        return Text(self.preview + previewed(other))

    def __radd__(self, other: Any) -> Any:
        return Text(other + self.preview)

    def __mul__(self, other: Any) -> Any:
        return Text(self.preview * other)

    def __rmul__(self, other: Any) -> Any:
        return self * other

    def __getattr__(self, name: str) -> Any:
        if name not in _EDITS:
            return _refuse if hasattr(str, name) else object.__getattribute__(self, name)
        return lambda *args, **kwargs: Text(previewed(edited(getattr(self.preview, name), *args, **kwargs)))


for _name in (*COMPARISONS, "hash", "len", "iter", "getitem", "contains", "mod", "rtruediv", "reduce_ex"):
    setattr(Text, f"__{_name}__", _refuse)


def placeholder(shown: str) -> str:
    """Return the text that stands for a run-time value in a string. Refuse unless a `Text` or a message takes it."""
    if trace := active.trace:
        if not (trace.state(_Formatting).is_open or _is_in_a_plain_message()):
            _refuse()
        trace.state(_Formatting).placeholders += 1
    return shown


def previewed(item: Any) -> Any:
    return item.preview if isinstance(item, Text) else item


@contextmanager
def making_text() -> Iterator[None]:
    """Allow placeholders in the block, whose caller turns the string into a `Text` or a message."""
    state = current().state(_Formatting)
    outer, state.is_open = state.is_open, True
    try:
        yield
    finally:
        state.is_open = outer


def formatted(make: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function that makes a string, such as `repr`. Return a `Text` if the string holds a placeholder."""
    before = placeholder_count()
    with making_text():
        made = make(*args, **kwargs)
    return made if placeholder_count() == before else Text(previewed(made))


def edited(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of a real `str`, whose arguments may be `Text`s."""

    def real(item: Any) -> Any:
        return str(item) if isinstance(item, Text) else item

    def call() -> Any:
        given = [[*map(real, part)] for part in args] if method.__name__ == "join" else map(real, args)
        return method(*given, **kwargs)

    return formatted(call) if method.__name__ in _EDITS else method(*args, **kwargs)


def _is_in_a_plain_message() -> bool:
    """Return whether code that could not be rewritten is in a `raise`, or in a statement that prints, logs or warns."""
    frame = next((frame for frame in traced_frames() if is_mirrored(frame)), None)
    if frame is None:
        return False
    instructions = list(dis.get_instructions(frame.f_code))
    ends = [k for k, one in enumerate(instructions) if one.opname.startswith(_ENDS_A_STATEMENT)]
    first = max((k + 1 for k in ends if instructions[k].offset < frame.f_lasti), default=0)
    last = next((instructions[k].opname for k in ends if k >= first), "")
    if last != "POP_TOP":
        return last == "RAISE_VARARGS"
    name = next((one.argval for one in instructions[first:] if one.opname.startswith("LOAD_")), None)
    head = frame.f_globals.get(name, frame.f_builtins.get(name)) if isinstance(name, str) else None
    head = getattr(head, "__ixir_original__", head)
    sinks = (frame.f_builtins.get("print"), logging, warnings, sys)
    return isinstance(head, logging.Logger) or any(head is sink for sink in sinks)


def shown(item: Tracer) -> str:
    """Return the placeholder for a number or an array."""
    shape, dtype = item.graph_type
    dims = ",".join(str(dim) if isinstance(dim, int) else "?" for dim in shape)
    return placeholder(f"<ixir traced {NAMES[dtype]}[{dims}]>")
