"""Native operations in a module on tensors: each is a call of a declared function, which the CPU's runner defines."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.mlir import Handle, Operation, ir
from ixir.frontend.ir.graph import Graph, Node
from ixir.frontend.ir.primitives.native import Native


def declared_names(graph: Graph) -> dict[Node, str]:
    """Return the name of each native node's function."""
    natives = (node for node in graph.walk() if isinstance(node.op, Native))
    return {node: re.sub(r"[^\w.]", "", f"{node.op.title}.{i}", flags=re.ASCII) for i, node in enumerate(natives)}


def declared_call(name: str, operands: Sequence[Handle], results: Sequence[Any]) -> Operation:
    """Emit a call, and declare its function at the start of the module."""
    call = module = mlir.call(name, operands, results)
    while module.parent is not None:
        module = module.parent
    with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
        mlir.function(name, [x.type for x in operands], results, sym_visibility="private")
    return call
