"""Moving the kernels of a large module into modules of their own, which threads can compile side by side.

The parts depend only on the module, so the code is the same for any number of threads.
"""

from __future__ import annotations

import io
from typing import NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.functions import HINT, PARALLEL, TRIPS
from ixir.dialect_emitters.mlir import Module, Operation, ir

_KERNELS = 7  # in a part. Starting on a module takes about as long as one kernel


class Part(NamedTuple):
    """A module as bytecode, since threads cannot share a context, and the names of its kernels."""

    bytecode: bytes
    kernels: list[str]


def split_off(module: Module) -> list[Part]:
    """Leave in a module only the declarations of its kernels, unless they are few or will be inlined."""
    kernels = [*filter(_is_movable, mlir.functions(module))]
    count = len(kernels) // _KERNELS
    if count < 2:
        return []
    declarations = [x.operation for x in module.body if not x.regions[0].blocks]
    return [_moved_out(module, kernels[first::count], declarations) for first in range(count)]


def _is_movable(function: Operation) -> bool:
    attributes = function.attributes
    is_inlined = HINT in attributes and attributes[HINT].value == "inline"
    calls_others = TRIPS in attributes or PARALLEL in attributes or mlir.name_of(function) == "main"
    return bool(function.regions[0].blocks) and not (is_inlined or calls_others)


def _moved_out(module: Module, kernels: list[Operation], declarations: list[Operation]) -> Part:
    part, bytecode = ir.Module.create(), io.BytesIO()
    for declaration in declarations:
        declaration.clone(ir.InsertionPoint(part.body))
    for kernel in kernels:
        part.body.append(kernel)
        declared = {key: kernel.attributes[key] for key in ("sym_name", "function_type", "sym_visibility")}
        with ir.InsertionPoint(module.body):
            mlir.create("func.func", attributes=declared, regions=1)
    part.operation.write_bytecode(bytecode)
    return Part(bytecode.getvalue(), [*map(mlir.name_of, kernels)])
