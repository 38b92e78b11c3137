"""The table of Python's own functions that traced code calls another version of. `pybuiltins/` fills it."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Use(Enum):
    """Where a version takes the function's place."""

    NAME = auto()  # wherever it is named, even in code that is not rewritten, so it must serve as a value too
    CALL = auto()  # where rewritten code calls it
    HEADER = auto()  # where a `for` calls it for its items, so that their number may be left to run time


_VERSIONS: dict[tuple[Any, Use], Callable[..., Any]] = {}


def overrides(function: Any, use: Use = Use.CALL) -> Callable[[F], F]:
    """Register the decorated function as the version of `function` for one use."""

    def register(version: F) -> F:
        _VERSIONS[function, use] = version
        return version

    return register


def version_of(function: Any, use: Use = Use.CALL) -> Any:
    """Return the function's version for one use, or else the function."""
    return _VERSIONS.get((function, use), function)
