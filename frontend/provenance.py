"""Provenance: whether a module or a frame belongs to the user, ixir, NumPy or the standard library."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

RUNTIME = "<ixir>"  # the builtin by which rewritten code reaches the tracer

_STANDARD_LIBRARY = (
    os.path.dirname(os.path.realpath(os.__file__)),
    os.path.realpath(os.path.join(sys.base_prefix, "DLLs")),
)
_INSTALLED = {"site-packages", "dist-packages"}
_examples: set[str] = set()
_entry_points: set[CodeType] = set()


class Owner(Enum):
    USER = auto()  # other people's packages too: their Python is traced as the user's is
    IXIR = auto()
    NUMPY = auto()
    STANDARD_LIBRARY = auto()


def _package(module: str | None) -> Any:
    return sys.modules.get((module or "").partition(".")[0])


@cache
def owner(module: str | None) -> Owner:
    """Return whose code the module of this name is."""
    package = _package(module)
    if package is _package(__name__):
        return Owner.USER if module in _examples else Owner.IXIR
    if package is np:
        return Owner.NUMPY
    if (module or "").partition(".")[0] not in sys.stdlib_module_names:
        return Owner.USER
    # A user's module may hide one of the standard library.
    file = getattr(package, "__file__", None)
    if file is None or os.path.realpath(file).startswith(_STANDARD_LIBRARY):
        return Owner.STANDARD_LIBRARY
    return Owner.USER


def is_library(module: str | None) -> bool:
    """Return whether a module is ixir's, NumPy's or the standard library's."""
    return owner(module) is not Owner.USER


def frame_owner(frame: FrameType) -> Owner:
    return owner(frame.f_globals.get("__name__"))


def is_mirrored(frame: FrameType) -> bool:
    """Return whether a frame runs the twin of a function, over mirrored globals."""
    return type(frame.f_globals) is not dict


def is_rewritten(code: CodeType) -> bool:
    """Return whether code comes from a rewritten syntax tree, whose control flow calls the tracer."""
    return RUNTIME in code.co_names


def is_dependency(frame: FrameType, of: FrameType) -> bool:
    """Return whether a frame runs an installed package other than that of the frame `of`."""
    return is_installed_apart(frame.f_code.co_filename, *(one.f_globals.get("__name__") for one in (frame, of)))


def is_installed_apart(file: str, module: str | None, other: str | None) -> bool:
    """Say whether a module is of an installed package, and another than that of the module `other`."""
    return _package(module) is not _package(other) and not _INSTALLED.isdisjoint(PurePath(file).parts)


def count_as_users(module: str) -> None:
    """Treat one of ixir's modules as the user's code, so that its functions can be traced."""
    _examples.add(module)


def entry_point(function: F) -> F:
    """Mark the function that starts a command, whose callers are not the user's code."""
    _entry_points.add(function.__code__)
    return function


def frames(root: FrameType | None = None) -> Iterator[FrameType]:
    """Yield this thread's frames inside `root`, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not root and frame.f_code not in _entry_points:
        yield frame
        frame = frame.f_back


def user_frames(root: FrameType | None = None) -> Iterator[FrameType]:
    return (frame for frame in frames(root) if frame_owner(frame) is Owner.USER)
