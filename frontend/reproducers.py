"""Turning an internal error into a `CompilerError`, with a reproducer file to report."""

from __future__ import annotations

import platform
import re
import tempfile
import traceback
from collections.abc import Iterable
from pathlib import Path

from ixir.frontend import signals
from ixir.frontend.errors import CompilerError

_COMMENTS = {".mlir": "//", ".py": "#"}


def file_name(name: str) -> str:
    """Make a function's name safe to use in a file's name."""
    return re.sub(r"[^\w.]+", "-", name).strip("-.")[:80] or "function"


def report(
    name: str, purpose: str, cause: BaseException, facts: Iterable[str], text: str, suffix: str
) -> CompilerError:
    """Write a reproducer, and return the error that names it.

    The file holds the versions, the traceback and the `facts` as comments, and then the `text`.
    """
    signals.checkpoint()  # what Ctrl-C has caused is no bug
    summary = f"{type(cause).__name__}: {cause}".splitlines()[0]
    message = f"ixir failed to compile {name} ({purpose}), which is a bug in ixir: {summary}"
    header = [message, _versions(), "".join(traceback.format_exception(cause)), *facts]
    lines = (f"{_COMMENTS[suffix]} {line}".rstrip() + "\n" for part in header for line in [*part.splitlines(), ""])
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
