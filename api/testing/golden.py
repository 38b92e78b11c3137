"""Comparing a program's text with a golden file."""

from __future__ import annotations

import difflib
import itertools
import os
import re
from pathlib import Path

from ixir.files import replacing
from ixir.program import Program
from ixir.version import __version__

_LONGEST_DIFF = 200
_STAMP = "// written by ixir "
_PLACE = re.compile(r'where = "(?:[^"\\]|\\.)*"')  # of a check, in `ixir.signature`


def assert_golden(
    program: Program,
    path: str | os.PathLike[str],
    dialect: str = "linalg",
    *,
    fuse: bool = False,
    update: bool | None = None,
) -> None:
    """Assert that the program's MLIR is the text in a file, but for source lines. `dialect="graph"` takes the graph.

    `update=True`, or `IXIR_UPDATE_GOLDEN=1` in the environment, writes the file instead.
    """
    __tracebackhide__ = True
    if dialect == "graph":
        lines = [line.rsplit("  # ", 1)[0] for line in str(program).splitlines()]
    else:
        lines = _placeless(program.mlir(dialect, fuse=fuse))
    file, remedy = Path(path), "If this is intended, run again with IXIR_UPDATE_GOLDEN=1."
    golden, writer = _read(file) if file.exists() else (None, __version__)
    if lines == golden:
        return
    if update is None:
        update = os.environ.get("IXIR_UPDATE_GOLDEN", "0") not in ("", "0")
    if update:
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as stream:
            stream.write("".join(f"{line}\n" for line in [_STAMP + __version__, *lines]).encode())
    elif golden is None:
        raise AssertionError(f"there is no golden file {file}. {remedy}")
    else:
        if writer != __version__:
            other = f"another version of ixir, {writer}" if writer else "an older version of ixir, or by another tool"
            remedy = f"It was written by {other}. This is {__version__}, whose IR may differ. {remedy}"
        diff = difflib.unified_diff(golden, lines, str(file), "the program", lineterm="")
        shown = list(itertools.islice(diff, _LONGEST_DIFF))
        if hidden := sum(1 for _ in diff):
            shown.append(f"... and {hidden} more lines")
        raise AssertionError("\n".join([f"the program differs from {file}. {remedy}", *shown]))


def _placeless(text: str) -> list[str]:
    return _PLACE.sub('where = "unknown"', text).rstrip("\n").splitlines()


def _read(file: Path) -> tuple[list[str], str | None]:
    """Return a golden's lines, and the version that wrote it. The first release left none."""
    lines = _placeless(file.read_text("utf-8"))
    return (lines[1:], lines[0].removeprefix(_STAMP)) if lines and lines[0].startswith(_STAMP) else (lines, None)
