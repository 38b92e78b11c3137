"""The Python script that goes with the report of a bug in tracing."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ixir.frontend.memory.spec import Spec


def script(function: Callable[..., Any], args: Iterable[Any], kwargs: Mapping[str, Any]) -> str:
    """Return Python that traces a function again on the arguments' types. What else it reaches is left out."""
    plain = inspect.unwrap(function)
    try:
        source = textwrap.dedent(inspect.getsource(getattr(plain, "__code__", plain)))
    except Exception:  # whatever is wrong with the source, the bug must be reported
        source = "# The function's source cannot be had.\n"
    name = getattr(getattr(plain, "__code__", None), "co_name", "")
    arguments = [name if name.isidentifier() else "...", *map(_typed, args)]
    arguments += [f"{keyword}={_typed(item)}" for keyword, item in kwargs.items()]
    return f"import numpy as np\n\nimport ixir as ix\n\n\n{source}\n\nix.trace({', '.join(arguments)})\n"


def _typed(item: Any, depth: int = 4) -> str:
    """Return an argument as source, without any array's data."""
    if isinstance(item, np.ndarray | Spec):
        return f"ix.Spec({item.shape}, {str(item.dtype)!r})"
    if depth and type(item) in (tuple, list):
        parts = "".join(f"{_typed(part, depth - 1)}, " for part in item).rstrip()
        return f"({parts})" if type(item) is tuple else f"[{parts}]"
    if depth and type(item) is dict:
        return "{" + ", ".join(f"{_typed(key, 0)}: {_typed(part, depth - 1)}" for key, part in item.items()) + "}"
    return repr(item) if item is None or isinstance(item, int | float | complex | str | np.number) else "..."
