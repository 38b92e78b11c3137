"""Finding the syntax tree that a code object was compiled from."""

from __future__ import annotations
import __future__

import ast
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

Definition: TypeAlias = ast.FunctionDef | ast.Lambda
_Span: TypeAlias = tuple[tuple[int, int], tuple[int, int]]  # the line and the column of a start and of an end

FUTURE_FLAGS = __future__.annotations.compiler_flag


class Found(NamedTuple):
    node: Definition
    class_name: str | None  # that of the innermost class around it, which private names are mangled with


_generated: WeakKeyDictionary[CodeType, Found] = WeakKeyDictionary()


def register(code: CodeType, found: Found) -> CodeType:
    """Let `find` give the tree of code that ixir has made, and that no file holds."""
    _generated[code] = found
    return code


def find(code: CodeType, namespace: dict[str, Any]) -> Found | None:
    """Return a code object's definition, if the source is there and still compiles to exactly this code.

    The tree is cached, so copy it before any change.
    """
    if code in _generated:
        return _generated[code]
    text = "".join(linecache.getlines(code.co_filename, namespace))
    tree = _parsed(text)
    line = code.co_firstlineno
    top_level = tree.body if tree else []
    statement = next((one for one in top_level if _first_line(one) <= line <= (one.end_lineno or 0)), None)
    if statement is None:
        return None
    # A notebook compiles each statement by itself, and pytest rewrites assertions first.
    ways = [(None, False), (statement.lineno, False)]
    if "@pytest_ar" in namespace:
        ways.append((None, True))
    flags = code.co_flags & FUTURE_FLAGS
    if not any(code in _compiled(text, code.co_filename, flags, *way).get(line, ()) for way in ways):
        return None
    candidates = [found for found in _definitions(statement, None) if _defines(found.node, code)]
    return candidates[-1] if candidates else None


@lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError):
        return None


@lru_cache(maxsize=32)
def _compiled(text: str, file: str, flags: int, only_line: int | None, by_pytest: bool) -> dict[int, list[CodeType]]:
    """Compile a file, or only its statement at one line, and return the code objects by their first lines."""
    by_line: dict[int, list[CodeType]] = {}
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        if only_line is not None:
            tree.body = [statement for statement in tree.body if statement.lineno == only_line]
        if by_pytest and (rewriting := sys.modules.get("_pytest.assertion.rewrite")):
            rewriting.rewrite_asserts(tree, text.encode(), file)
        try:
            module = compile(tree, file, "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except SyntaxError:
            return {}
    for code in nested_code(module):
        by_line.setdefault(code.co_firstlineno, []).append(code)
    return by_line


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield the code objects inside one, each before those inside it."""
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def _first_line(node: ast.stmt | ast.expr) -> int:
    lines: list[int] = [decorator.lineno for decorator in getattr(node, "decorator_list", ())]
    return min([node.lineno, *lines])


def _definitions(node: ast.AST, class_name: str | None) -> Iterator[Found]:
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        yield Found(node, class_name)
    for child in ast.iter_child_nodes(node):
        yield from _definitions(child, node.name if isinstance(node, ast.ClassDef) else class_name)


def _defines(node: Definition, code: CodeType) -> bool:
    if _first_line(node) != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
        return False
    if isinstance(node, ast.FunctionDef):
        return True
    # One line may hold several lambdas, so see where the instructions come from.
    body = (node.body.lineno, node.body.col_offset), (node.body.end_lineno or 0, node.body.end_col_offset or 0)
    spans = [
        ((line, left or 0), (last, right)) for line, last, left, right in code.co_positions() if line and last and right
    ]
    has_own = any(_encloses(body, span) for span in spans)
    return has_own and all(_encloses(body, span) or _encloses(span, body) for span in spans)


def _encloses(outer: _Span, inner: _Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]
