"""`ixir doctor`: what is installed, and which devices work."""

from __future__ import annotations

import operator
import os
import platform
from importlib import metadata

import numpy as np

from ixir.program import trace
from ixir.runners import TARGETS, Target
from ixir.runners.llvm import processor
from ixir.runners.threads import get_num_threads
from ixir.version import __version__

_PACKAGES = {
    "numpy": "",
    "torch-mlir": "MLIR, LLVM and StableHLO",
    "jaxlib": 'for device="xla"',
    "llvmlite": "for PTX",
}


def run() -> bool:
    """Print the report, and return whether the default device works."""
    _row("ixir", __version__)
    _row("Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}")
    for package, purpose in _PACKAGES.items():
        _row(package, _version(package) + (f" ({purpose})" if purpose else ""))
    _row("vector width", _vector_width())
    _row("threads", _threads())
    for name in sorted(name for name in os.environ if name.startswith("IXIR_")):
        _row("setting", f"{name}={os.environ[name]}")
    print()
    problems = {}
    for target in TARGETS:
        problem = problems[target] = _problem(target)
        _row(f"{target.device} ({target.dialect})", f"not usable: {problem}" if problem else "usable")
    return problems[Target.of(None, "cpu")] is None


def _row(name: str, fact: str) -> None:
    print(f"{name:<19}{fact}", flush=True)


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _vector_width() -> str:
    vectors = processor.vectors()
    return f"{vectors.bits} bits ({vectors.name})"


def _threads() -> str:
    try:
        return f"{get_num_threads()}, on a machine with {os.cpu_count()} cores"
    except ValueError as error:
        return str(error)


def _problem(target: Target) -> str | None:
    """Compile and run a small gather, and return why it fails, if it does. Nothing less proves that a device works."""
    table, rows = np.arange(12, dtype=np.float32).reshape(4, 3), np.array([3, 0, 3])
    try:
        program = trace(operator.getitem, table, rows)
        result = program.compile(dialect=target.dialect, device=target.device)(table, rows)
    except Exception as error:
        return " ".join(str(error).split()) or type(error).__name__
    return None if np.array_equal(result, table[rows]) else "a test program gave a wrong result"
