"""Comparing a program's text with a golden file."""

from __future__ import annotations

import difflib
import itertools
import os
from pathlib import Path

from ixir.files import replacing
from ixir.program import Program

_LONGEST_DIFF = 200


def assert_golden(
    program: Program,
    path: str | os.PathLike[str],
    dialect: str = "linalg",
    *,
    fuse: bool = False,
    update: bool | None = None,
) -> None:
    """Assert that the program's MLIR is the text in a file. `dialect="graph"` takes the graph, with no source lines.

    `update=True`, or `IXIR_UPDATE_GOLDEN=1` in the environment, writes the file instead.
    """
    __tracebackhide__ = True
    if dialect == "graph":
        lines = [line.rsplit("  # ", 1)[0] for line in str(program).splitlines()]
    else:
        lines = program.mlir(dialect, fuse=fuse).rstrip("\n").splitlines()
    file, remedy = Path(path), "If this is intended, run again with IXIR_UPDATE_GOLDEN=1."
    golden = file.read_text("utf-8").rstrip("\n").splitlines() if file.exists() else None
    if lines == golden:
        return
    if update is None:
        update = os.environ.get("IXIR_UPDATE_GOLDEN", "0") not in ("", "0")
    if update:
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as stream:
            stream.write("".join(f"{line}\n" for line in lines).encode())
    elif golden is None:
        raise AssertionError(f"there is no golden file {file}. {remedy}")
    else:
        diff = difflib.unified_diff(golden, lines, str(file), "the program", lineterm="")
        shown = list(itertools.islice(diff, _LONGEST_DIFF))
        if hidden := sum(1 for _ in diff):
            shown.append(f"... and {hidden} more lines")
        raise AssertionError("\n".join([f"the program differs from {file}. {remedy}", *shown]))
