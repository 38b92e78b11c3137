"""Turning a bug of ixir's into a `CompilerError`, with a file to report."""

from __future__ import annotations

import inspect
import platform
import re
import tempfile
import textwrap
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ixir.frontend import signals
from ixir.frontend.errors import CompilerError
from ixir.frontend.mirror.outlines import Spec

_COMMENTS = {".mlir": "//", ".py": "#"}


def file_name(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:80] or "function"


def report(
    name: str, purpose: str, cause: BaseException, facts: Iterable[str], text: str, suffix: str
) -> CompilerError:
    """The reproducer has the versions, the traceback and the `facts` as comments, and then the `text`."""
    signals.checkpoint()  # what Ctrl-C has caused is no bug
    summary = f"{type(cause).__name__}: {cause}".splitlines()[0]
    message = f"ixir failed to compile {name} ({purpose}), which is a bug in ixir: {summary}"
    story = [message, _versions(), "".join(traceback.format_exception(cause)), *facts]
    lines = (f"{_COMMENTS[suffix]} {line}".rstrip() + "\n" for part in story for line in [*part.splitlines(), ""])
    try:
        descriptor, path = tempfile.mkstemp(suffix, f"ixir-reproducer-{file_name(name)}-")
        with open(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write("".join(lines) + text)
    except OSError as problem:
        return CompilerError(f"{message}\n  No reproducer could be written: {problem}")
    error = CompilerError(f"{message}\n  Please report it with the reproducer {path}")
    error.reproducer = Path(path)
    return error


def _versions() -> str:
    from importlib import metadata

    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in ("ixir", "numpy", "torch-mlir")}
    versions = [f"{name} {found.version}" for name, found in installed.items() if found]
    return ", ".join([*versions, f"Python {platform.python_version()}", platform.platform()])


def script(function: Callable[..., Any], args: Iterable[Any], kwargs: Mapping[str, Any]) -> str:
    """Python that traces a function again on the arguments' types. What else the function reaches is left out."""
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
    """An argument as source, without any array's data."""
    if isinstance(item, np.ndarray | Spec):
        return f"ix.Spec({item.shape}, {str(item.dtype)!r})"
    if depth and type(item) in (tuple, list):
        parts = "".join(f"{_typed(part, depth - 1)}, " for part in item).rstrip()
        return f"({parts})" if type(item) is tuple else f"[{parts}]"
    if depth and type(item) is dict:
        return "{" + ", ".join(f"{_typed(key, 0)}: {_typed(part, depth - 1)}" for key, part in item.items()) + "}"
    return repr(item) if item is None or isinstance(item, int | float | complex | str | np.number) else "..."
