"""The description of a call to trace."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ixir.frontend.errors import (
    Location,
    user_location,
)


@dataclass(frozen=True)
class Request:
    """A call to trace. The last of `arguments` are passed by the names in `keywords`."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    keywords: Sequence[str] = ()
    static: Collection[int] = ()  # the positions of the arguments whose numbers are compiled in
    # Whether every leaf of the arguments becomes an input, used or not.
    eager: bool = False
    is_called: bool = False  # whether the program is about to run

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def split(self, items: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """Turn one item for each argument into `args` and `kwargs`."""
        count = len(items) - len(self.keywords)
        return items[:count], dict(zip(self.keywords, items[count:]))

    @property
    def names(self) -> list[str]:
        """The name of each argument, for messages."""
        try:
            parameters = list(signature_of(self.function).parameters.values())
        except (TypeError, ValueError):
            parameters = []
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        positional = len(self.arguments) - len(self.keywords)
        return [*(names[i] if i < len(names) else f"args[{i}]" for i in range(positional)), *self.keywords]

    @property
    def definition(self) -> Location:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return Location(code.co_filename, code.co_firstlineno) if code else user_location()


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Do as `inspect.signature`, which from Python 3.14 fails on an annotation that names what does not exist."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)
