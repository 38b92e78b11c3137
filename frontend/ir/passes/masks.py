"""Turning a masked read that is written back under the same mask into one select.

`x[m] = f(y[m])` becomes `x[...] = where(m, f(y), x)`, so that no list of positions is made. No elementwise
function traps, so computing the unselected elements is harmless. Gradients are taken before this pass.
"""

from __future__ import annotations

from collections.abc import Sequence

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.graph import Graph, Node, Shape, Value, capacity, data_counts, is_fixed
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import (
    Broadcast,
    Elementwise,
    Index,
    Nonzero,
    Reduce,
    Schema,
    Transpose,
    Update,
    broadcast,
    constant,
    reshape,
    transpose,
    where,
)
from ixir.frontend.ir.primitives.movement import inverse
from ixir.frontend.ir.primitives.reduction import identity

_LONG_ROW = 64  # elements. Skipping such rows pays for listing the others


def select_masks(graph: Graph) -> Graph:
    """Rewrite the writes and the reductions of masked reads as selects over the whole array."""
    if not any(isinstance(node.op, Nonzero) for node in graph.walk()):
        return graph
    return prune(_MaskRewriter().graph(graph))


class _MaskRewriter(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._masks: dict[Value, Value] = {}  # by the count of their true elements
        self._spread: dict[Value, Value] = {}  # each compressed value, computed for all of its mask instead

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, Update) and (selected := self._select(op, *operands)):
            return [selected]
        if isinstance(op, Reduce) and (reduced := self._reduce(op, *operands)):
            return [reduced]
        results = super().rewrite(node, operands)
        if isinstance(op, Nonzero) and is_fixed(operands[0].shape):
            self._masks[results[0]] = operands[0]
        elif len(results) == 1 and results[0] not in self._spread and (whole := self._expand(results[0])):
            self._spread[results[0]] = whole
        return results

    def _mask_axis(self, shape: Shape) -> tuple[int, Value] | None:
        """Return a shape's only run-time axis and the mask that it counts, if there are such."""
        found = data_counts(shape)
        if len(found) != 1 or found[0] not in self._masks:
            return None
        return next(axis for axis, dim in enumerate(shape) if not is_fixed([dim])), self._masks[found[0]]

    def _masked_axes(self, schema: Schema, source: Value, keys: Sequence[Value]) -> Value | None:
        """Return the mask whose positions the keys are, if they index axes of its own shape."""
        node = keys[0].node if schema.operand_dims else None
        if node is None or not isinstance(node.op, Nonzero) or node.results[0] not in self._masks:
            return None
        if tuple(keys[: len(schema.operand_dims)]) != node.results[1:] or schema.lists or schema.windows:
            return None
        mask = node.operands[0]
        return mask if tuple(source.shape[axis] for axis in schema.operand_dims) == mask.shape else None

    def _expand(self, value: Value) -> Value | None:
        """Emit a compressed value for all of its mask, whose axes replace the run-time one. None if that cannot be."""
        found = self._mask_axis(value.shape)
        if found is None:
            return None
        axis, mask = found
        shape = (*value.shape[:axis], *mask.shape, *value.shape[axis + 1 :])
        match value.op, value.operands:
            case Index(schema), [source, *keys] if self._masked_axes(schema, source, keys):
                sliced = emit(Index(Schema(schema.slices)), source)
                return transpose(sliced, [*schema.operand_dims, *schema.kept_axes(source.ndim)])
            case Elementwise() as op, operands if all(x in self._spread or not x.shape for x in operands):
                return emit(op, *(self._spread.get(x, x) for x in operands))
            case Transpose(perm), [x] if x in self._spread:
                return transpose(self._spread[x], _expanded_axes(perm, perm[axis], mask.ndim))
            case Broadcast(), [x] if is_fixed(x.shape):
                own = (1,) * (value.ndim - x.ndim) + x.shape
                if own[axis] == 1:
                    lifted = reshape(x, (*own[:axis], *[1] * mask.ndim, *own[axis + 1 :])) if x.shape else x
                    return broadcast(lifted, shape)
        return None

    def _select(self, op: Update, x: Value, new: Value, *keys: Value) -> Value | None:
        mask = self._masked_axes(op.schema, x, keys)
        if mask is None or op.mode != "set" or new not in self._spread:
            return None
        if op.schema.operand_dims[-1] < x.ndim - 1 and capacity(new.shape[1:]) >= _LONG_ROW:
            return None
        sliced = Schema(op.schema.slices)
        back = inverse([*op.schema.operand_dims, *op.schema.kept_axes(x.ndim)])
        whole = self._spread[new]
        chosen = transpose(_stretched(mask, 0, whole.shape), back)
        return emit(Update(sliced), x, where(chosen, transpose(whole, back), emit(Index(sliced), x)))

    def _reduce(self, op: Reduce, x: Value) -> Value | None:
        found = self._mask_axis(x.shape)
        if found is None or x not in self._spread or found[0] not in op.axes:
            return None
        axis, mask = found
        whole = self._spread[x]
        neutral = constant(identity(op.function, x.dtype))
        masked = where(_stretched(mask, axis, whole.shape), whole, neutral)
        return emit(Reduce(op.function, tuple(_expanded_axes(op.axes, axis, mask.ndim))), masked)


def _expanded_axes(axes: Sequence[int], split: int, count: int) -> list[int]:
    """Renumber some axes for a shape in which the axis `split` has become `count` axes."""
    expanded: list[int] = []
    for axis in axes:
        if axis == split:
            expanded += range(split, split + count)
        else:
            expanded.append(axis if axis < split else axis + count - 1)
    return expanded


def _stretched(mask: Value, axis: int, shape: Shape) -> Value:
    """Broadcast the mask to a shape in which its own axes start at `axis`."""
    return broadcast(reshape(mask, (*mask.shape, *[1] * (len(shape) - axis - mask.ndim))), shape)
