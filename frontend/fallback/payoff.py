"""Whether a piece is worth calling: the Python and NumPy work that it saves, against the cost of a call.

Both are counted, and never timed, so the answer is the same on every run. The unit is about a microsecond.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.capture.effects import dry_run
from ixir.frontend.capture.traced import Traced
from ixir.frontend.errors import CapacityExceeded
from ixir.frontend.ir.graph import Dim, Graph, Node, Shape, capacity
from ixir.frontend.ir.interpreter import Interpreter
from ixir.frontend.ir.primitives import Elementwise, Index, Nonzero, Reduce, Scan, Update, While
from ixir.frontend.ir.primitives.checks import errors_of
from ixir.frontend.ir.primitives.effects import Callback, Draw

# What a call costs.
_CALL, _EACH_OBJECT, _EACH_INPUT, _EACH_OUTPUT, _EACH_BYTE_SAVED = 6.0, 0.12, 0.5, 0.8, 1e-4
_SESSION = 20.0  # saving the states of generators
# What a node saves. A subscript or an operator on scalars is a few nodes.
_SCALAR, _ARRAY, _EACH_ELEMENT = 0.04, 0.35, 4e-4
_DRAW, _CALLBACK = 0.3, -1.0  # a call back into Python costs more than the same call from Python
_MOST_STEPS, _MOST_ELEMENTS = 2000, 1 << 26  # that the count may take, after which a program is taken to be long


class Payoff(NamedTuple):
    pays: bool
    depends_on_data: bool  # whether other values in the same arrays might give another answer


def payoff(traced: Traced, objects: list[Any]) -> Payoff:
    """Judge a piece by running it in the interpreter on this call's data, only until it has paid."""
    function, inputs = traced.function, traced.inputs(objects)
    if any(one.on_gpu for one in function.inputs):
        return Payoff(True, False)
    cost = _CALL + _EACH_OBJECT * len(objects) + _EACH_INPUT * len(inputs)
    cost += _EACH_OUTPUT * (len(function.results) + len(traced.mutations))
    cost += _EACH_BYTE_SAVED * sum(inputs[position].nbytes for position in traced.saved)
    cost += _EACH_BYTE_SAVED * sum(2 * objects[copy].nbytes for copy, _ in traced.copies)
    cost += _SESSION * function.graph.has_effects
    try:
        with dry_run(objects):
            _Count(cost, function.open_bounds).run(function.graph, inputs)
    except _Decided as decided:
        return Payoff(decided.pays, False)
    except BaseException as error:
        if type(error) not in errors_of(function.graph.nodes):
            raise
        return Payoff(isinstance(error, CapacityExceeded), True)
    return Payoff(False, _has_varying_work(function.graph))


class _Decided(Exception):
    def __init__(self, pays: bool) -> None:
        self.pays = pays


class _Count(Interpreter):
    def __init__(self, cost: float, open_bounds: Container[int]) -> None:
        super().__init__()
        self._open_bounds = open_bounds
        self._cost, self._saved, self._steps, self._elements = cost, 0.0, 0, 0

    def step(self, node: Node) -> None:
        sizes = [self._size(value.shape) for value in node.operands]
        self._saved += self._saving(node, sizes)
        self._steps += 1
        self._elements += sizes[0] if isinstance(node.op, Update) else 0  # the interpreter copies the target
        is_long = self._steps > _MOST_STEPS or (self._elements > _MOST_ELEMENTS and self._steps > 100)
        if is_long or self._saved >= self._cost:
            raise _Decided(self._saved > 0)
        super().step(node)

    def _saving(self, node: Node, sizes: list[int]) -> float:
        if isinstance(node.op, Callback | Draw):
            return _DRAW if isinstance(node.op, Draw) else _CALLBACK
        if not node.operands or node.op.regions:
            return 0.0
        if isinstance(node.op, Index):  # a slice is a view, which costs NumPy no pass over memory
            is_view = not (node.op.schema.lists or any(key.shape for key in node.operands[1:]))
            elements = min(self._size(node.result.shape), 2) if is_view else self._size(node.result.shape)
        elif isinstance(node.op, Update):
            elements = sizes[1]
        elif isinstance(node.op, Elementwise | Reduce | Scan | Nonzero):
            elements = max(sizes)
        else:
            elements = min(max(sizes), 2)  # a product, a sort or a view is no quicker here
        return _SCALAR if elements <= 1 else _ARRAY + _EACH_ELEMENT * elements

    def _length(self, dim: Dim) -> int:
        """Give a list only the rows that the count can fill one by one."""
        return _MOST_STEPS if dim in self._open_bounds else super()._length(dim)

    def _size(self, shape: Shape) -> int:
        return capacity(map(self._length, shape))


def _has_varying_work(graph: Graph) -> bool:
    steered = (node for node in graph.walk() if node.op.regions or isinstance(node.op, Nonzero))
    return any(isinstance(node.op, While) or not node.operands[0].is_constant for node in steered)


def weight(items: Iterable[Any]) -> int:
    """Return the bits in all the sizes and counts among some values: a quick sign of more work than before."""
    total = 0
    for item in items:
        kind = type(item)
        if kind is np.ndarray:
            total += item.size.bit_length()
        elif kind is int:
            total += item.bit_length()
        elif kind is list or kind is dict:
            total += len(item).bit_length()
    return total
