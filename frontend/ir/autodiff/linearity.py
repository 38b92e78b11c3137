"""Linear graphs. The transpose of one turns a rule of either mode into a rule of the other."""

from __future__ import annotations

from collections.abc import Container

from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.primitives import Dot, Elementwise, Index, Reduce, Scan, Update, literal
from ixir.frontend.ir.primitives.elementwise import unsplat
from ixir.frontend.ir.primitives.movement import Movement

_ADDITIVE = frozenset(("add", "subtract", "negative", "conjugate", "cast", "real", "imag", "complex"))


def is_linear(graph: Graph) -> bool:
    """Return whether each step from the graph's inputs to its outputs is plainly linear in them."""
    linear, other = set(graph.inputs), set[Value]()
    for node in graph.nodes:
        if not other.isdisjoint(node.uses):
            other.update(node.results)
        elif not linear.isdisjoint(node.uses):
            (linear if _keeps_linear(node, linear) else other).update(node.results)
    return not graph.has_effects and all(x in linear or _is_zero(x) for x in graph.outputs)


def _keeps_linear(node: Node, linear: Container[Value]) -> bool:
    terms = [x in linear or _is_zero(x) for x in node.operands]
    factors = [x in linear for x in node.operands]
    match node.op:
        case Elementwise("multiply") | Dot():
            return sum(factors) == 1
        case Elementwise("divide"):
            return not factors[1]
        case Elementwise("where"):
            return all(terms[1:])
        case Elementwise(function, dtype):
            return function in _ADDITIVE and all(terms) and dtype.kind in "fc"
        case Update(mode="set" | "add" | "subtract"):
            return all(terms[:2])
        case Reduce("add") | Scan("add") | Index() | Movement():
            return True
    return False


def _is_zero(x: Value) -> bool:
    return bool(literal(unsplat(x)) == 0)
