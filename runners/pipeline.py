"""A pipeline is a list of named stages, each some MLIR passes or a Python function on the module."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ixir.dialect_emitters import dumps, mlir
from ixir.dialect_emitters.mlir import Module


class Stage(NamedTuple):
    name: str
    action: Sequence[str] | Callable[[Module], None]


def run(module: Module, stages: Sequence[Stage]) -> None:
    # Not `mlir.text`: a module is worth seeing even when it does not verify.
    text = module.operation.get_asm
    dumps.dump("input.mlir", text)
    for name, action in stages:
        if callable(action):
            mlir.checkpoint(module)
            action(module)
        else:
            dumps.announce(f"builtin.module({','.join(action)})")
            mlir.run_passes(module, action)
        dumps.dump(f"{name}.mlir", text)
