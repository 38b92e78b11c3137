"""The frame around every compilation: it starts the dumps, and turns an internal error into a reproducer."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ixir.dialect_emitters import dumps
from ixir.frontend import signals
from ixir.frontend.errors import CompilerError, TraceError
from ixir.frontend.ir.function import Function
from ixir.frontend.reproducers import report
from ixir.runners.stack import with_large_stack

T = TypeVar("T")


class DeviceError(RuntimeError):
    """A device cannot be used here. The message says what is missing."""

    __module__ = "ixir"


_NOT_BUGS = (TraceError, MemoryError, ImportError, DeviceError, CompilerError, dumps.DumpError)


@signals.watched()
def compiling(function: Function, purpose: str, work: Callable[[], T]) -> T:
    """Do some compiling, with dumps if they are asked for. A failure that is ixir's becomes a `CompilerError`."""
    return with_large_stack(lambda: _compiled(function, purpose, work))


def _compiled(function: Function, purpose: str, work: Callable[[], T]) -> T:
    try:
        with dumps.recording(dumps.requested_log(function)):
            return work()
    except _NOT_BUGS:
        raise
    except Exception as cause:
        raise _report(function, purpose, work, cause) from cause


def _report(function: Function, purpose: str, work: Callable[[], object], cause: Exception) -> CompilerError:
    signals.checkpoint()
    # Printing each stage is slow, so only a compilation that has failed is recorded, by doing it again.
    log = dumps.DumpLog(None)
    with dumps.recording(log), suppress(Exception):
        work()
    facts = [*(f"{i.kind} {i.name}: strides {i.strides}" for i in function.inputs), str(function)]
    name, text = log.last or ("", "")
    if not name.endswith(".mlir"):
        facts, text = [*facts, text], ""
    if log.pending:
        # The form that `mlir-opt --run-reproducer` reads.
        text += f'\n{{-#\n  external_resources: {{ mlir_reproducer: {{ pipeline: "{log.pending}" }} }}\n#-}}\n'
    return report(function.name, purpose, cause, facts, text, ".mlir")
