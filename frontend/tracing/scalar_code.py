"""Integer arithmetic of a graph as a Python function, which is quick enough for a guard to run on every call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ixir.frontend.ir.dtypes import BOOL, INT64, NDArray, limits
from ixir.frontend.ir.graph import Node, Value
from ixir.frontend.ir.primitives import Elementwise, literal

_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "logical_and": "and",
    "logical_or": "or",
}
_TEMPLATES = {name: f"{{0}} {symbol} {{1}}" for name, symbol in _OPERATORS.items()} | {
    "floor_divide": "{1} and {0} // {1}",
    "remainder": "{1} and {0} % {1}",
    "minimum": "min({0}, {1})",
    "maximum": "max({0}, {1})",
    "logical_not": "not {0}",
    "where": "{1} if {0} else {2}",
    "in_range": "-{1} <= {0} < {1}",
}


def integer_function(
    value: Value, nodes: Sequence[Node], inputs: Sequence[Value], fixed: Mapping[Value, NDArray]
) -> Callable[..., Any] | None:
    """Return the function that computes a value from 0-d arrays, if Python's integers give just what int64 does."""
    names = {source: f"v{number}" for number, source in enumerate(inputs)}
    lines = [f"def outcome({', '.join(names.values())}):", *(f"{name} = {name}.item()" for name in names.values())]
    if any(x.shape or x.dtype not in (INT64, BOOL) for x in (*inputs, *fixed, *(r for n in nodes for r in n.results))):
        return None
    names |= {use: f"({contents.item()})" for use, contents in fixed.items()}
    for node in nodes:
        if (number := literal(node.result)) is not None:
            names[node.result] = f"({number})"
            continue
        template = _TEMPLATES.get(node.op.function) if isinstance(node.op, Elementwise) else None
        is_logic = template and all(x.dtype == BOOL for x in node.operands) == node.op.title.startswith("logical")
        if template is None or not is_logic or node.result.interval == limits(INT64):  # it may wrap
            return None
        names[node.result] = f"v{len(names)}"
        lines.append(f"{names[node.result]} = {template.format(*(names[x] for x in node.operands))}")
    namespace: dict[str, Any] = {}
    exec("\n    ".join([*lines, f"return {names[value]}"]), namespace)
    function: Callable[..., Any] = namespace["outcome"]
    return function
