"""The code that a function's twin runs: its own, rewritten so that loops and branches reach the tracer."""

from __future__ import annotations

import ast
import copy
import warnings
from collections.abc import Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

from ixir.frontend.control.producers import PUSHING
from ixir.frontend.errors import internal
from ixir.frontend.rewriting.source import FUTURE_FLAGS, Found, find, nested_code
from ixir.frontend.rewriting.statements import rewrite_function
from ixir.frontend.rewriting.templates import BODY, KNOWN_BUILTINS, OTHER_BODY, placed, resolve_builtins, statements


class _Namespace:
    """A module's globals, as an argument that plays no part in a cache's key."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._names = names

    def pop(self) -> dict[str, Any]:
        """Give them up, so that the cache does not keep them alive."""
        names, self._names = self._names, {}
        return names

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return True


@internal
def rewritten(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    """Return the rewritten code, or None if the source cannot be had. It has no free variable that the old lacks."""
    return _rewritten(code, code.co_filename, code.co_qualname, _shadowed(code, namespace), _Namespace(namespace))


def _shadowed(code: CodeType, namespace: dict[str, Any]) -> frozenset[str]:
    return frozenset(name for name in KNOWN_BUILTINS if name in namespace or name in code.co_freevars)


@lru_cache(maxsize=4096)
def _rewritten(
    code: CodeType, file: str, name: str, shadowed: frozenset[str], namespace: _Namespace
) -> CodeType | None:
    try:
        if (found := definition_of(code, namespace.pop())) is None:
            return None
        new = compiled(found._replace(node=rewrite_function(bare_definition(found.node))), code, code.co_freevars)
    except (RecursionError, SyntaxError):  # it nests more deeply than the visitors or Python can follow
        return None
    return new if {*new.co_freevars} <= {*code.co_freevars} else None


def definition_of(code: CodeType, namespace: dict[str, Any]) -> Found | None:
    """Return a copy of a function's syntax tree, with its builtins resolved."""
    if (found := find(code, namespace)) is None:
        return None
    node = copy.deepcopy(found.node)
    resolve_builtins(node, _shadowed(code, namespace))
    return found._replace(node=node)


def bare_definition(node: Any) -> Any:
    """Strip a definition of what runs outside its body. A function of the new code takes the real one's defaults."""
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.FunctionDef):
        vars(node).update(name=BODY, decorator_list=[], returns=None, type_params=[])
        for argument in ast.walk(node.args):
            vars(argument).update(annotation=None)
    return node


def compiled(found: Found, like: CodeType, free: Sequence[str]) -> CodeType:
    """Compile a bare definition in a function that has its `free` variables, inside a class of the right name."""
    node = found.node
    definition = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
    outer: Any = statements("def other():\n D", node, D=[definition])[0]
    outer.args.args = [placed(ast.arg(name), node) for name in free]
    body = [outer]
    if found.class_name:
        body = statements("class other:\n D", node, D=body)
        vars(body[0]).update(name=found.class_name)
    with warnings.catch_warnings(action="ignore"):
        module = compile(ast.Module(body, []), like.co_filename, "exec", like.co_flags & FUTURE_FLAGS, True)
    wrappers = 2 if found.class_name else 1
    return _named(list(nested_code(module))[wrappers], like.co_name, like.co_qualname)


def _named(code: CodeType, name: str, qualified: str) -> CodeType:
    """Give the bodies of loops and branches the name of their function, for tracebacks."""

    def inner(item: Any) -> Any:
        if not isinstance(item, CodeType):
            return item
        if item.co_name in (BODY, OTHER_BODY, PUSHING):
            return _named(item, name, qualified)
        return _named(item, item.co_name, f"{qualified}.<locals>.{item.co_name}")

    return code.replace(co_name=name, co_qualname=qualified, co_consts=tuple(map(inner, code.co_consts)))
