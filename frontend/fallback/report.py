"""The source of the functions that have run, with each line marked compiled or Python."""

from __future__ import annotations

import inspect
from collections.abc import Iterator

from ixir.frontend.errors import Location
from ixir.frontend.fallback.dispatcher import Attempt, Dispatcher, SplitFunction
from ixir.frontend.fallback.pieces import Piece

_COMPILED, _PYTHON, _NOT_RUN = "compiled", "Python", "not run"


def listing(dispatcher: Dispatcher) -> tuple[list[str], list[Piece]]:
    """Return the lines of the report, and the pieces that it calls compiled."""
    functions = [*filter(None, dispatcher.functions.values())]
    lines = [line for function in functions for line in _function_lines(function)]
    attempts: list[Attempt] = [attempt for function in functions for attempt in _attempts(function)]
    if not functions:
        attempts, whole = [dispatcher.opaque], dispatcher.opaque
        lines = [f"the function runs {_COMPILED if whole.ran else f'in {_PYTHON}: {whole.reason}'}"]
    return lines, [attempt.ran for attempt in attempts if attempt.ran]


def first_reason(dispatcher: Dispatcher) -> str | None:
    wholes = [function.whole for function in dispatcher.functions.values() if function]
    return (wholes or [dispatcher.opaque])[0].reason


def _attempts(function: SplitFunction) -> list[Attempt]:
    return [function.whole, *(function.sites if _is_split(function) else ())]


def _is_split(function: SplitFunction) -> bool:
    return bool(function.sites) and not (function.whole.ran or function.whole.is_light)


def _function_lines(function: SplitFunction) -> Iterator[str]:
    code, whole = function.code, function.whole
    yield f"{code.co_qualname} at {Location(code.co_filename, code.co_firstlineno)}"
    try:
        source, first = inspect.getsourcelines(code)
    except (OSError, SyntaxError):
        yield f"  runs {_COMPILED if whole.ran else f'in {_PYTHON}: {whole.reason}'}"
        return
    if _is_split(function):
        marks = _marks(function)
    else:
        reason = None if whole.ran else ", and ".join(filter(None, [whole.reason, function.obstacle]))
        marks = dict.fromkeys(range(first, first + len(source)), (_COMPILED if whole.ran else _PYTHON, None))
        marks[first] = marks[first][0], reason
    indent = len(source[0]) - len(source[0].lstrip())
    for line in sorted(marks):
        mark, reason = marks[line]
        if text := source[line - first][indent:].rstrip():
            yield f"{line:5} {mark:8} | {text}{f'  <- {reason}' if reason else ''}"


def _marks(function: SplitFunction) -> dict[int, tuple[str, str | None]]:
    """Return each line's mark and reason. An inner statement's replace those of the statement around it."""
    tree = function.tree
    marks: dict[int, tuple[str, str | None]] = {}
    compiled: set[int] = set()
    for number, (node, site) in enumerate(zip(tree.statements, function.sites)):
        if site.ran and number not in compiled:
            compiled.update(inner for outer in site.statements for inner in tree.inside(outer))
        mark = _COMPILED if number in compiled else _PYTHON if site.reason else _NOT_RUN
        marks.update(dict.fromkeys(range(node.lineno, (node.end_lineno or node.lineno) + 1), (mark, None)))
        if mark == _PYTHON:
            marks[node.lineno] = mark, site.reason
    return marks
