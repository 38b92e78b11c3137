"""Setting the diagonal of a table that has just been computed, as code on all pairs of points does.

As a write, it needs the whole table in memory. As a select, it fuses with what makes the table and what reads it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ixir.frontend.ir.dtypes import INT32
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Node, Value, capacity, unaliased
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Elementwise, Iota, Reduce, Update, apply, broadcast, cast, iota, where

_LARGE = 1 << 14  # elements


def select_diagonals(function: Function) -> Function:
    writes = {node for node in function.graph.walk() if _sets_a_diagonal(node)}
    return replace(function, graph=prune(_Selector(writes).graph(function.graph))) if writes else function


def _sets_a_diagonal(node: Node) -> bool:
    if not (isinstance(node.op, Update) and node.op.mode == "set" and node.op.schema.operand_dims == (0, 1)):
        return False
    table, new, rows, columns, *_ = node.operands
    is_diagonal = rows is columns and isinstance(rows.op, Iota) and table.shape == rows.shape * 2 == new.shape * 2
    is_fresh = isinstance(unaliased(table).op, Elementwise | Reduce)
    return is_diagonal and is_fresh and _LARGE <= capacity(table.shape) < 2**62


class _Selector(Rewriter):
    def __init__(self, writes: set[Node]) -> None:
        super().__init__()
        self._writes = writes

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node not in self._writes:
            return super().rewrite(node, operands)
        table, new, *_ = operands
        rows, columns = (cast(iota(table.shape, axis), INT32) for axis in (0, 1))
        return [where(apply("equal", rows, columns), broadcast(cast(new, table.dtype), table.shape), table)]
