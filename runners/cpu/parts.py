"""Moving the kernels of a large module into modules of their own, which threads can compile side by side.

The parts depend only on the module, so the code is the same for any number of threads.
"""

from __future__ import annotations

import io
from collections.abc import Callable
from typing import NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu import costs
from ixir.dialect_emitters.cpu.functions import hint_of
from ixir.dialect_emitters.cpu.plan import CpuPlan
from ixir.dialect_emitters.mlir import Operation, ir

# The kernels in a part, by their hint. Starting on a module takes about as long as one that is optimised.
_KERNELS = {None: 4, "cold": 32}
_WORTH_SPLITTING = 14  # kernels


class Part(NamedTuple):
    """A module as bytecode, since threads cannot share a context, and the names of its kernels."""

    bytecode: bytes
    kernels: list[str]


class Splitter:
    """Takes a module's kernels as they are emitted, and starts on each part once it is full."""

    def __init__(self, start: Callable[[Part], object]) -> None:
        self._start = start
        self._waiting: dict[str | None, list[Operation]] = {hint: [] for hint in _KERNELS}
        self._moved: set[str] = set()

    def add(self, function: Operation) -> None:
        if (hint := hint_of(function)) != "inline":
            self._waiting[hint].append(function)
            if len(self._waiting[hint]) == _KERNELS[hint]:
                self._move_out(hint)

    def finish(self) -> None:
        for hint in _KERNELS:
            if self._waiting[hint]:
                self._move_out(hint)

    def _move_out(self, hint: str | None) -> None:
        """Leave only the declarations of the waiting kernels."""
        kernels, self._waiting[hint] = self._waiting[hint], []
        part, bytecode = ir.Module.create(), io.BytesIO()
        for symbol in kernels[0].parent.regions[0].blocks[0]:
            if not symbol.regions[0].blocks and mlir.name_of(symbol) not in self._moved:
                symbol.operation.clone(ir.InsertionPoint(part.body))
        for kernel in kernels:
            declared = {key: kernel.attributes[key] for key in ("sym_name", "function_type", "sym_visibility")}
            with ir.InsertionPoint(kernel):
                mlir.create("func.func", attributes=declared, regions=1)
            part.body.append(kernel)
        part.operation.write_bytecode(bytecode)
        self._moved.update(names := [*map(mlir.name_of, kernels)])
        self._start(Part(bytecode.getvalue(), names))


def is_worth_splitting(plan: CpuPlan) -> bool:
    return sum(not costs.is_scalar(kernel) for kernel in plan.kernels) >= _WORTH_SPLITTING
