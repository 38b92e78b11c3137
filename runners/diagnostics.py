"""Looking inside a compilation: the files of `IXIR_DUMP`, and a reproducer when the compiler itself fails."""

from __future__ import annotations

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from ixir.frontend import signals
from ixir.frontend.errors import CompilerError, TraceError
from ixir.frontend.ir.function import Function
from ixir.frontend.reproducers import file_name, report
from ixir.runners.stack import with_room

T = TypeVar("T")


class DeviceError(RuntimeError):
    """A device cannot be used here. The message says what is missing."""

    __module__ = "ixir"


class _DumpError(OSError):
    """The folder that `IXIR_DUMP` names cannot be written."""


_NOT_BUGS = (TraceError, MemoryError, ImportError, DeviceError, CompilerError, _DumpError)


class _Record:
    """Takes the texts of one compilation, in order."""

    def __init__(self, folder: Path | None) -> None:
        self.folder, self.count = folder, 0
        self.last: tuple[str, str] | None = None
        self.pending: str | None = None  # the pass pipeline that is running on the last text

    def add(self, name: str, text: str) -> None:
        self.last, self.pending = (name, text), None
        if self.folder:
            with _dumping():
                file = self.folder / f"{self.count:02}-{file_name(name)}"
                file.write_text(text.rstrip("\n") + "\n", "utf-8", "backslashreplace")
        self.count += 1


class _Current(threading.local):
    record: _Record | None = None


_current = _Current()


def dump(name: str, text: Callable[[], str]) -> None:
    """Keep a stage's output under a file name such as "loops.mlir". `text` is called only if someone is looking."""
    if _current.record:
        _current.record.add(name, text())


def announce(pipeline: str) -> None:
    """Say which passes run next on the text dumped last, for the reproducer."""
    if _current.record:
        _current.record.pending = pipeline


@signals.watched()
def compiling(function: Function, purpose: str, work: Callable[[], T]) -> T:
    """Do some compiling, with dumps if they are asked for. A failure that is ixir's becomes a `CompilerError`."""
    return with_room(lambda: _compiled(function, purpose, work))


def _compiled(function: Function, purpose: str, work: Callable[[], T]) -> T:
    try:
        with _recording(_dump_record(function)):
            return work()
    except _NOT_BUGS:
        raise
    except Exception as cause:
        raise _report(function, purpose, work, cause) from cause


@contextmanager
def _recording(record: _Record | None) -> Iterator[None]:
    outer, _current.record = _current.record, record
    try:
        yield
    finally:
        _current.record = outer


@contextmanager
def _dumping() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _DumpError(error.errno, f"cannot write to IXIR_DUMP: {error.strerror}", error.filename) from None


def _dump_record(function: Function) -> _Record | None:
    if not (root := os.environ.get("IXIR_DUMP")):
        return None
    with _dumping():
        os.makedirs(root, exist_ok=True)
        # Whoever makes a folder owns it, so processes can share the root.
        for number in itertools.count(1):
            folder = Path(root, f"{file_name(function.name)}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
    record = _Record(folder)
    record.add("graph.txt", str(function))
    return record


def _report(function: Function, purpose: str, work: Callable[[], object], cause: Exception) -> CompilerError:
    signals.checkpoint()
    # Printing each stage is slow, so only a compilation that has failed is recorded, by doing it again.
    record = _Record(None)
    with _recording(record), suppress(Exception):
        work()
    facts = [*(f"{i.kind} {i.name}: strides {i.strides}" for i in function.inputs), str(function)]
    name, text = record.last or ("", "")
    if not name.endswith(".mlir"):
        facts, text = [*facts, text], ""
    if record.pending:
        # The form that `mlir-opt --run-reproducer` reads.
        text += f'\n{{-#\n  external_resources: {{ mlir_reproducer: {{ pipeline: "{record.pending}" }} }}\n#-}}\n'
    return report(function.name, purpose, cause, facts, text, ".mlir")
