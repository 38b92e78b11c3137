"""The values that a program must give back, and recipes, which make Python objects from them on each call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import Extent, Value
from ixir.frontend.ir.primitives.movement import inverse
from ixir.frontend.ir.strides import Order
from ixir.frontend.tracing.extents import Offset


class CallOutputs:
    """What the recipes of one call build from."""

    __slots__ = ("built", "objects", "outputs")

    def __init__(self, outputs: list[NDArray], objects: list[Any]) -> None:
        self.outputs = outputs
        self.objects = objects  # by register
        self.built: dict[int, Any] = {}  # an object that occurs twice is built once


Recipe: TypeAlias = Callable[[CallOutputs], Any]
MutationReplay: TypeAlias = Callable[[CallOutputs], None]


class Outputs:
    """The graph values that recipes have asked for, which become the program's results."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self.orders: list[Order] = []  # in memory

    def add(self, value: Value, order: Order | None = None) -> int:
        """Ask for a value, and return its position among the outputs."""
        self.values.append(value)
        self.orders.append(tuple(range(value.ndim)) if order is None else order)
        return len(self.values) - 1

    def integer(self, number: Offset | Extent) -> Recipe:
        """Return the recipe for an integer that may be known only at run time."""
        if isinstance(number, int):
            return lambda call: number
        position = self.add(number.count if isinstance(number, Extent) else number)
        return lambda call: int(call.outputs[position])

    def laid_out(self, contents: Sequence[NDArray]) -> list[NDArray]:
        """Copy the values' contents into the memory orders that a compiled program gives."""
        return [
            np.asarray(x).transpose(order).copy().transpose(inverse(order)) for x, order in zip(contents, self.orders)
        ]
