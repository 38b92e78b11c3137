"""The words of a command line as a call: `FILE.py:FUNC`, and each `ARG`."""

from __future__ import annotations

import ast
import difflib
import functools
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.capture.request import signature_of
from ixir.frontend.ir.dtypes import NAMES, DType
from ixir.frontend.memory.spec import Spec

_DTYPES: dict[str, DType] = {spelling: dtype for dtype, name in NAMES.items() for spelling in (name, dtype.name)}
_TYPE = re.compile(r"([A-Za-z]\w*)\[(.*)\]")
# Not `__main__`, so that the file's main block stays out, and not the file's name, which may hide another module.
_MODULE = "__ixir_file__"


class UsageError(Exception):
    """The command line is wrong. The message is one line."""


class Call(NamedTuple):
    function: Callable[..., Any]
    args: list[Any]
    kwargs: dict[str, Any]


def parse_arguments(words: Sequence[str], *, allow_types: bool) -> tuple[list[Any], dict[str, Any]]:
    """Read the arguments. `allow_types` admits `f32[4,8]` for an array."""
    args, kwargs = [], {}
    for word in words:
        name, equals, text = word.partition("=")
        if not (equals and name.isidentifier()) or Path(word).is_file():
            args.append(_argument(word, allow_types))
        elif name in kwargs:
            raise UsageError(f"the argument {name} is given twice")
        else:
            kwargs[name] = _argument(text, allow_types)
    return args, kwargs


def parse_call(reference: str, words: Sequence[str], *, allow_types: bool) -> Call:
    """Load the function and its arguments, and check that they fit."""
    args, kwargs = parse_arguments(words, allow_types=allow_types)
    function = _function(reference)
    try:
        signature_of(function).bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"{reference}: {error}") from None
    except ValueError:
        pass  # a built-in with no signature
    return Call(function, args, kwargs)


def _function(reference: str) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    if not (file and name):
        raise UsageError(f"expected FILE.py:FUNC, not {reference!r}")
    if not Path(file).is_file():
        raise UsageError(f"no such file: {file}")
    module = _load(Path(file))
    try:
        found: object = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        close = difflib.get_close_matches(name, [key for key, item in vars(module).items() if callable(item)], 1)
        hint = f"; did you mean {close[0]!r}?" if close else ""
        raise UsageError(f"{file} has no function {name!r}{hint}") from None
    if not callable(found):
        raise UsageError(f"{name} in {file} is not a function: its type is {type(found).__name__}")
    return found


def _load(file: Path) -> ModuleType:
    """Run the file as `python FILE` would, with its neighbours importable."""
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = str(file)
    sys.path.insert(0, str(file.resolve().parent))
    try:
        exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except SystemExit:
        raise UsageError(f'{file} exits when it is loaded; put that part under `if __name__ == "__main__":`') from None
    return module


def _argument(word: str, allow_types: bool) -> Any:
    if word.endswith(".npy"):
        return _array(word)
    if match := _TYPE.fullmatch(word):
        if not allow_types:
            raise UsageError(f"{word} is a type, and running needs values: give a .npy file")
        return _spec(word, *match.groups())
    try:
        return ast.literal_eval(word)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        raise UsageError(f"{word!r} is not a .npy file, a Python literal or a type such as f32[4,8]") from None


def _array(file: str) -> Any:
    try:
        with open(file, "rb") as stream:
            return np.lib.format.read_array(stream, allow_pickle=False)
    except FileNotFoundError:
        raise UsageError(f"no such file: {file}") from None
    except Exception as error:  # NumPy's header parser lets errors of many types out
        reason = "it holds Python objects, which ixir never unpickles" if "Object arrays" in str(error) else error
        raise UsageError(f"cannot read {file} as an array: {reason}".splitlines()[0]) from None


def _spec(word: str, name: str, dims: str) -> Spec:
    if name not in _DTYPES:
        raise UsageError(f"{word}: the element type must be one of {', '.join(NAMES.values())}")
    sizes = [size.strip() for size in dims.split(",")] if dims.strip() else []
    if not all(size.isdecimal() or size.isidentifier() or size == "?" for size in sizes):
        raise UsageError(f"{word}: the sizes must be integers that are not negative, names or ?, as in f32[n,8]")
    return Spec([int(size) if size.isdecimal() else None if size == "?" else size for size in sizes], _DTYPES[name])
