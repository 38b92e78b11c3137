"""Giving a generator function a second form, which hands each item to the loop that walks it.

That form is an ordinary function, so its loops and branches can stay in the graph. `control/producers.py` asks for it.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable
from typing import Any

from ixir.frontend.rewriting.liveness import own_nodes, parameters
from ixir.frontend.rewriting.templates import CONSUME, loads, placed, statements


def yields(nodes: Iterable[ast.AST]) -> list[ast.AST]:
    return [node for node in own_nodes(nodes) if isinstance(node, ast.Yield | ast.YieldFrom)]


def consumes(nodes: Iterable[ast.AST]) -> bool:
    """Say whether some nodes of the second form hand over an item."""
    return any(isinstance(node, ast.Name) and node.id == CONSUME for node in own_nodes(nodes))


def prologue(generator: ast.FunctionDef) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """Return the definition of the second form, if there can be one, and the statements that start the generator."""
    has_loop = any(isinstance(node, ast.For | ast.While) for node in own_nodes(generator.body))
    note = statements("ix.note_generator()" if has_loop else "", generator)
    if not _only_gives_items(generator.body):
        return [], note
    names = parameters(generator.args)
    body = [_Pusher().visit(statement) for statement in copy.deepcopy(generator.body)]
    definition: Any = statements("def pushing(consume):\n B", generator, B=body)[0]
    definition.args.args[:0] = [placed(ast.arg(name), generator) for name in names]
    offer = statements("if ix.wants_pushing():\n yield pushing, [A]\n return", generator, A=loads(names, generator))
    return [definition], [*offer, *note]


def _only_gives_items(body: list[ast.stmt]) -> bool:
    """Say whether nothing takes a value from a `yield`, and nothing around one would see the loop's exceptions."""
    nodes = [*own_nodes(body)]
    whole = {node.value for node in nodes if isinstance(node, ast.Expr)}
    guarded = yields(node for node in nodes if isinstance(node, ast.Try | ast.TryStar | ast.With))
    return whole.issuperset(yields(body)) and not guarded


class _Pusher(ast.NodeTransformer):
    """Replaces each `yield` by a call, which says whether the loop has ended."""

    def visit_Expr(self, node: ast.Expr) -> Any:
        match node.value:
            case ast.Yield(value):
                return statements(f"if consume({'V' if value else None}):\n return", node, V=value)[0]
            case ast.YieldFrom(items):
                return statements("for given in A:\n if consume(given):\n  return", node, A=items)[0]
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef  # type: ignore[assignment]
