"""Reads and writes of evenly spaced elements, which need no `gather` and no `scatter`."""

from __future__ import annotations

from typing import NamedTuple

from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.stablehlo import ops
from ixir.dialect_emitters.stablehlo.machine import shape_of
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.passes.joins import Margin


class Run(NamedTuple):
    """`length` positions on an axis, from `start`, `step` apart."""

    start: Term | int
    step: int
    length: int


class StridedBox:
    """A run on each axis of a tensor. An axis that is not named is taken whole."""

    def __init__(self, source: tuple[int, ...], named: dict[int, Run]) -> None:
        runs = [named.get(axis, Run(0, 1, length)) for axis, length in enumerate(source)]
        runs = [run if run.length > 1 else run._replace(step=1) for run in runs]
        self.is_whole = not named
        self._shape = [run.length for run in runs]
        self._backward = [axis for axis, run in enumerate(runs) if run.step < 0]
        self._steps = [abs(run.step) for run in runs]
        self._spans = [abs(step) * (length - 1) + 1 for _, step, length in runs]
        self._lowest = [start + step * (length - 1) if step < 0 else start for start, step, length in runs]

    def read(self, x: Term) -> tuple[Term, Term]:
        """Return the elements, and the result of the operation that takes them from `x`."""
        taken = elements = self._cut(x, self._steps)
        if list(shape_of(taken)) != self._shape:
            elements = ops.static_slice(taken, [0] * len(self._spans), self._spans, self._steps)
        return ops.reverse(elements, self._backward), taken

    def write(self, x: Term, new: Term) -> Term:
        new = ops.reverse(ops.reshape(new, self._shape), self._backward)
        if self._spans != self._shape:
            gaps = [Margin(gap=step - 1) for step in self._steps]
            chosen = ops.pad(ops.full(self._shape, True, BOOL), gaps)
            new = chosen.where(ops.pad(new, gaps), self._cut(x, [1] * len(gaps)))
        return ops.dynamic_update_slice(x, new, self._lowest)

    def _cut(self, x: Term, steps: list[int]) -> Term:
        """Slice out the span of the runs. Only a static slice can take the steps as well."""
        starts = [start for start in self._lowest if isinstance(start, int)]
        if len(starts) < len(self._lowest):
            return ops.dynamic_slice(x, self._lowest, self._spans)
        return ops.static_slice(x, starts, [start + span for start, span in zip(starts, self._spans)], steps)
