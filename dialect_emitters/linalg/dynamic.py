"""The nodes whose tensors have dynamic shapes, in the forms that `frontend/ir/passes/free_shapes.py` leaves."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import compute
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.kernels.expr import Expr, Var
from ixir.dialect_emitters.kernels.lowering import at, define, length
from ixir.dialect_emitters.linalg import named
from ixir.dialect_emitters.linalg.elements import Elements, tensor_type
from ixir.dialect_emitters.linalg.named import Run
from ixir.dialect_emitters.linalg.scalars import constant, reduced, term
from ixir.dialect_emitters.linalg.structured import generic
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.ir import primitives as p
from ixir.frontend.ir.graph import Dim, Extent, Node, Shape, Value, bound
from ixir.frontend.ir.passes.free_shapes import Spare
from ixir.frontend.ir.primitives.reduction import identity


class DynamicEmitter:
    def __init__(self, elements: Elements) -> None:
        self._elements = elements

    def emit(self, node: Node) -> Handle:
        elements, result = self._elements, node.result
        match node.op, node.operands:
            case p.Reduce(function, axes), [x]:
                return self._reduce(function, axes, x, result)
            case p.Dot(), [a, b]:
                return self._product(a, b, result)
            case Spare(_, axes), [x]:
                widths = [int(axis in axes) for axis in range(x.ndim)]
                return named.pad_to(
                    elements.tensor(x), [0] * x.ndim, widths, constant(0, x.dtype).handle, tensor_type(result)
                )
            case p.Index(schema), [x, *starts] if schema.windows:
                runs = self._runs(schema.windows, starts)
                return named.sliced("extract", [elements.tensor(x)], runs, tensor_type(result))
            case p.Update(schema), [x, new, *starts] if schema.windows:
                return named.insert_slice(elements.tensor(new), elements.tensor(x), self._runs(schema.windows, starts))
            case p.Update(_, mode), [x, new, positions]:
                return self._scatter(mode, x, new, positions)
        loops = _loops(result.shape)
        return elements.map(loops, define(node, loops)) if loops else elements(define(node, loops)).handle

    def sized(self, value: Value) -> Handle:
        """Return a tensor that a loop has carried as a slice of itself, so that its lengths can be read off."""
        runs = [Run(0, self._size(dim)) for dim in value.shape]
        return named.sliced("extract", [self._elements.tensor(value)], runs, tensor_type(value))

    def _size(self, dim: Dim) -> Handle | int:
        return self._elements.index(length(dim)) if isinstance(dim, Extent) else dim

    def _runs(self, windows: Sequence[p.Window], starts: Sequence[Value]) -> list[Run]:
        firsts = [self._elements.index(at(start)) for start in starts]
        return [Run(first, self._size(window.length), window.step) for window, first in zip(windows, firsts)]

    def _filled(self, like: Value, item: object) -> Handle:
        return named.filled([*map(self._size, like.shape)], constant(item, like.dtype).handle)

    def _reduce(self, function: str, axes: Sequence[int], x: Value, result: Value) -> Handle:
        def step(item: Handle, total: Handle) -> Handle:
            return reduced(function, term(total, x.dtype), term(item, x.dtype)).handle

        start = self._filled(result, identity(function, x.dtype))
        return named.reduce_into(self._elements.tensor(x), axes, start, step)

    def _product(self, a: Value, b: Value, result: Value) -> Handle:
        left, right, zeros = self._elements.tensor(a), self._elements.tensor(b), self._filled(result, 0)
        if result.ndim <= 3:
            name = "matmul" if result.ndim == 2 else "batch_matmul"
            return mlir.named_linalg(name, [left, right], zeros, **mlir.segments(2, 1)).result

        def step(items: list[Handle], total: Handle) -> Handle:
            product = compute("multiply", a.dtype, *(term(item, a.dtype) for item in items))
            return reduced("add", term(total, a.dtype), product).handle

        *batch, i, j, k = map(ir.AffineDimExpr.get, range(result.ndim + 1))
        inputs = [(left, [*batch, i, k]), (right, [*batch, k, j])]
        return generic(inputs, (zeros, [*batch, i, j]), [*[False] * result.ndim, True], step).result

    def _scatter(self, mode: str, x: Value, new: Value, positions: Value) -> Handle:
        elements, (turn,) = self._elements, _loops(positions.shape)
        place: Expr = at(positions, [turn])

        def write(state: list[Handle]) -> list[Handle]:
            index, item = elements.index(place), elements(at(new, [turn]))
            old = term(named.extract(state[0], [index]), x.dtype)
            return [named.insert((item if mode == "set" else updated(mode, old, item)).handle, state[0], index)]

        return elements.loop(turn, [elements.tensor(x)], write).result


def _loops(shape: Shape) -> list[Var]:
    return [Var(length(dim), bound(dim)) for dim in shape]
