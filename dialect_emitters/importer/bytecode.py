"""Turning bytecode into text in another process, since MLIR's reader crashes or hangs on some damaged files."""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from ixir.dialect_emitters import mlir

MAGIC = b"ML\xefR"
_SECONDS, _BYTES_A_SECOND = 30, 1 << 20  # far more time than a sound file takes
_SCRIPT = """
import importlib, sys

sys.path.insert(0, sys.argv[1])
ir, stablehlo, manager, _ = map(importlib.import_module, sys.argv[2:6])
content = sys.stdin.buffer.read()
with ir.Context(load_on_create_dialects=["func"]) as context, ir.Location.unknown():
    context.allow_unregistered_dialects = True
    context.emit_error_diagnostics = True
    stablehlo.register_dialect(context)
    manager.PassManager.parse(sys.argv[6]).run(ir.Module.create().operation)
    try:
        if content[5:].startswith(b"StableHLO_v"):  # the producer, after the format's version
            module = stablehlo.deserialize_portable_artifact(context, content)
        else:
            module = ir.Module.parse(content)
    except (ir.MLIRError, ValueError):
        sys.exit(1)
    sys.stdout.buffer.write(module.operation.get_asm(binary=True, enable_debug_info=True, print_generic_op_form=True))
"""


class Unreadable(Exception):
    """Bytecode is damaged, or too new. The message says what the reader has found."""


def as_text(content: bytes, loading_pass: str) -> bytes:
    """Return bytecode, portable or not, as text. `loading_pass` runs first, for the dialects that it loads."""
    package = mlir.ir.__name__.partition(".")[0]
    modules = mlir.ir.__name__, mlir.stablehlo.__name__, f"{package}.passmanager", f"{package}._mlir_libs._torchMlir"
    folder = str(Path(mlir.ir.__file__).parents[1])
    command = [sys.executable, "-P", "-c", _SCRIPT, folder, *modules, f"builtin.module({loading_pass})"]
    try:
        done = subprocess.run(
            command, input=content, capture_output=True, timeout=_SECONDS + len(content) / _BYTES_A_SECOND
        )
    except subprocess.TimeoutExpired:
        raise Unreadable("it is damaged, and MLIR's reader does not finish") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").partition("error: ")[2].partition("\n")[0][:400]
        raise Unreadable(f"it is cut short, damaged or too new ({said or 'MLIR has crashed on it'})")
    return done.stdout
