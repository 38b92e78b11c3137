"""Printing a graph as text, one operation a line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ixir.frontend.ir.dtypes import NAMES
from ixir.frontend.ir.graph import Extent, Graph, Node, Value


class Printer:
    """Numbers each value at its first appearance."""

    def __init__(self) -> None:
        self._names: dict[Value, str] = {}

    def name(self, value: Value) -> str:
        return self._names.setdefault(value, f"%{len(self._names)}")

    def type(self, value: Value) -> str:
        dims = (f"{self.name(d.count)}<={d.bound}" if isinstance(d, Extent) else str(d) for d in value.shape)
        return f"{NAMES[value.dtype]}[{','.join(dims)}]"

    def lines(self, title: str, graph: Graph, indent: str = "") -> Iterator[str]:
        yield f"{indent}{title}({self._declare(graph.inputs)}):"
        for node in graph.nodes:
            yield f"{indent}  {self._statement(node)}  # {node.location}"
            for name, region in node.op.regions.items():
                yield from self.lines(name, region, indent + "    ")
        yield f"{indent}  return {', '.join(map(self.name, graph.outputs))}".rstrip()

    def _declare(self, values: Iterable[Value]) -> str:
        return ", ".join(f"{self.name(value)}: {self.type(value)}" for value in values)

    def _statement(self, node: Node) -> str:
        results = f"{self._declare(node.results)} = " if node.results else ""
        call = f"{node.op.title}({', '.join(map(self.name, node.operands))})"
        return " ".join(filter(None, [results + call, node.op.describe(*node.operands)]))


def encodable(text: str) -> str:
    """Escape the bytes of a file's name that are not UTF-8, which Python holds as lone surrogates."""
    return text.encode(errors="backslashreplace").decode()
