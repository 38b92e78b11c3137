"""Making syntax trees from short templates.

The rewriting is hygienic. Its own variables have names that no identifier can spell, and the user's names enter a
template only through holes.
"""

from __future__ import annotations

import ast
from collections.abc import Container, Iterable
from typing import Any

from ixir.frontend.control import producers, state_variants
from ixir.frontend.provenance import RUNTIME

JUMP, RESULT, TEST = "<jump>", state_variants.RESULT, "<test>"
BODY, OTHER_BODY = "<body>", "<other>"  # nested functions
CONSUME = "<consume>"  # the body of the loop that walks a generator
# By what a template calls them.
_HIDDEN = {
    "ix": RUNTIME,
    "pushing": producers.PUSHING,
    **{name: f"<{name}>" for name in ("jump", "result", "test", "item", "ended", "body", "other", "consume", "given")},
}
# Calls of these are rewritten in ways of their own, unless the user's code gives the name another meaning.
KNOWN_BUILTINS = frozenset(
    """all any dict dir enumerate eval exec list locals map max min reversed set sorted sum super tuple
    vars zip""".split()  # noqa: SIM905
)


class Builtin(ast.Name):
    """A name that is known to mean the builtin."""


Builtin.__name__ = "Name"  # visitors go by the class's name


def resolve_builtins(tree: ast.AST, shadowed: Container[str]) -> None:
    """Mark the names of `KNOWN_BUILTINS` that neither the scopes around the tree nor anything in it binds."""
    nodes = list(ast.walk(tree))
    loads = {node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    binders = (node for node in nodes if node not in loads and not isinstance(node, ast.keyword))
    rebound = {getattr(node, field, None) for node in binders for field in ("id", "arg", "name", "asname", "rest")}
    for node in loads:
        if node.id in KNOWN_BUILTINS and node.id not in rebound and node.id not in shadowed:
            node.__class__ = Builtin


def builtin_name(node: ast.AST) -> str | None:
    return node.id if isinstance(node, Builtin) else None


class _Filler(ast.NodeTransformer):
    """Replaces each hole. A list of statements replaces the statement that its hole stands in."""

    def __init__(self, holes: dict[str, Any]) -> None:
        self._holes = holes

    def visit_Name(self, node: ast.Name) -> Any:
        return self._holes.get(node.id, node)

    def visit_Expr(self, node: ast.Expr) -> Any:
        hole = self._holes.get(getattr(node.value, "id", ""))
        return hole if isinstance(hole, list) else self.generic_visit(node)


def statements(template: str, at: ast.AST, **holes: Any) -> list[ast.stmt]:
    """Return the template's statements, with a node or a list of them for each hole. Holes have capital letters.

    They take the place of `at` in the source. Where that spans lines, they take its first.
    """
    tree = ast.parse(template)
    for node in ast.walk(tree):
        fields = vars(node)
        for field in ("id", "arg", "name"):
            if fields.get(field) in _HIDDEN:
                fields[field] = _HIDDEN[fields[field]]
        if hasattr(node, "lineno"):
            placed(node, at)
    filled: ast.Module = _Filler(holes).visit(tree)
    return filled.body


def expression(template: str, at: ast.AST, **holes: Any) -> ast.expr:
    (statement,) = statements(f"[{template}]", at, **holes)
    assert isinstance(statement, ast.Expr) and isinstance(statement.value, ast.List)
    return statement.value.elts[0]


def placed(node: Any, at: ast.AST) -> Any:
    """Give a node the position of `at` in the source, for tracebacks and refusals."""
    line, column = getattr(at, "lineno", 1), getattr(at, "col_offset", 0)
    end = getattr(at, "end_col_offset", column) if getattr(at, "end_lineno", line) == line else column
    vars(node).update(lineno=line, end_lineno=line, col_offset=column, end_col_offset=end)
    return node


def loads(names: Iterable[str], at: ast.AST) -> list[ast.expr]:
    return [placed(ast.Name(name, ast.Load()), at) for name in names]


def stores(names: Iterable[str], at: ast.AST) -> list[ast.expr]:
    return [placed(ast.Name(name, ast.Store()), at) for name in names]
