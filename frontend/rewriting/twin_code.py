"""The code that a function's twin runs: its own, rewritten so that loops and branches reach the tracer."""

from __future__ import annotations

import ast
import copy
import warnings
from functools import lru_cache
from types import CodeType
from typing import Any

from ixir.frontend.errors import internal
from ixir.frontend.rewriting.source import FUTURE_FLAGS, Found, find, nested_code
from ixir.frontend.rewriting.statements import rewrite_function
from ixir.frontend.rewriting.templates import BODY, KNOWN_BUILTINS, OTHER_BODY, placed, resolve_builtins, statements


class _Namespace:
    """A module's globals, as an argument that plays no part in a cache's key."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names = names

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return True


@internal
def rewritten(code: CodeType, namespace: dict[str, Any]) -> CodeType | None:
    """Return the rewritten code, or None if the source cannot be had. It has no free variable that the old lacks."""
    wanted: dict[str, Any] = {
        name: namespace[name] for name in ("__name__", "__loader__", "__spec__", "@pytest_ar") if name in namespace
    }
    shadowed = frozenset(name for name in KNOWN_BUILTINS if name in namespace or name in code.co_freevars)
    return _rewritten(code, code.co_filename, code.co_qualname, shadowed, _Namespace(wanted))


@lru_cache(maxsize=4096)
def _rewritten(
    code: CodeType, file: str, name: str, shadowed: frozenset[str], namespace: _Namespace
) -> CodeType | None:
    try:
        found = find(code, namespace.names)
        new = found and _compile(found, code, shadowed)
    except RecursionError:  # an expression that nests more deeply than the visitors can follow
        return None
    return _named(new, code.co_name, name) if new and {*new.co_freevars} <= {*code.co_freevars} else None


def _compile(found: Found, code: CodeType, shadowed: frozenset[str]) -> CodeType | None:
    """Compile the definition in a function that has its free variables, inside a class of the right name."""
    node = copy.deepcopy(found.node)
    resolve_builtins(node, shadowed)
    # The twin takes its defaults from the real function.
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    if isinstance(node, ast.FunctionDef):
        vars(node).update(name=BODY, decorator_list=[], returns=None, type_params=[])
        for argument in ast.walk(node.args):
            vars(argument).update(annotation=None)
    node = rewrite_function(node)
    definition = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
    outer: Any = statements("def other():\n D", node, D=[definition])[0]
    outer.args.args = [placed(ast.arg(name), node) for name in code.co_freevars]
    body = [outer]
    if found.class_name:
        body = statements("class other:\n D", node, D=body)
        vars(body[0]).update(name=found.class_name)
    try:
        with warnings.catch_warnings(action="ignore"):
            module = compile(ast.Module(body, []), code.co_filename, "exec", code.co_flags & FUTURE_FLAGS, True)
    except SyntaxError:  # such as a limit of Python's on nesting
        return None
    wrappers = 2 if found.class_name else 1
    return list(nested_code(module))[wrappers]


def _named(code: CodeType, name: str, qualified: str) -> CodeType:
    """Give the bodies of loops and branches the name of their function, for tracebacks."""

    def inner(item: Any) -> Any:
        if not isinstance(item, CodeType):
            return item
        if item.co_name in (BODY, OTHER_BODY):
            return _named(item, name, qualified)
        return _named(item, item.co_name, f"{qualified}.<locals>.{item.co_name}")

    return code.replace(co_name=name, co_qualname=qualified, co_consts=tuple(map(inner, code.co_consts)))
