"""The text that each stage of a compilation leaves, for `IXIR_DUMP` and for reproducers."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ixir.frontend.ir.function import Function
from ixir.frontend.reproducers import file_name


class DumpError(OSError):
    """The folder that `IXIR_DUMP` names cannot be written."""


class DumpLog:
    """Takes the texts of one compilation, in order. It remembers the last, and writes all if it has a folder."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.count = folder, 0
        self.last: tuple[str, str] | None = None
        self.pending: str | None = None  # the pass pipeline that is running on the last text

    def add(self, name: str, text: str) -> None:
        self.last, self.pending = (name, text), None
        if self.folder:
            with _writing():
                file = self.folder / f"{self.count:02}-{file_name(name)}"
                file.write_text(text.rstrip("\n") + "\n", "utf-8", "backslashreplace")
        self.count += 1


class _CurrentLog(threading.local):
    log: DumpLog | None = None


_current = _CurrentLog()


def dump(name: str, text: Callable[[], str]) -> None:
    """Keep a stage's output under a file name such as "loops.mlir". `text` is called only while a log records."""
    if _current.log:
        _current.log.add(name, text())


def is_recording() -> bool:
    return _current.log is not None


def announce(pipeline: str) -> None:
    """Say which passes run next on the text dumped last, for the reproducer."""
    if _current.log:
        _current.log.pending = pipeline


@contextmanager
def recording(log: DumpLog | None) -> Iterator[None]:
    """Send this thread's dumps to a log, or nowhere."""
    outer, _current.log = _current.log, log
    try:
        yield
    finally:
        _current.log = outer


def requested_log(function: Function) -> DumpLog | None:
    """If `IXIR_DUMP` is set, return a log in a new folder there, which starts with the function's graph."""
    if not (root := os.environ.get("IXIR_DUMP")):
        return None
    with _writing():
        os.makedirs(root, exist_ok=True)
        # Whoever makes a folder owns it, so processes can share the root.
        for number in itertools.count(1):
            folder = Path(root, f"{file_name(function.name)}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    log = DumpLog(folder)
    log.add("graph.txt", str(function))
    return log


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DumpError(error.errno, f"cannot write to IXIR_DUMP: {error.strerror}", error.filename) from None
