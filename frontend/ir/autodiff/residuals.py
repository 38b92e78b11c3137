"""Deciding which values of a region the backward pass reads from a record, and which it computes again."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterable, Mapping, Sequence

from ixir.frontend.ir.autodiff.records import Record, defined_by, most_trips
from ixir.frontend.ir.autodiff.replay import draws
from ixir.frontend.ir.graph import Graph, Node, Value, bound, capacity, counts
from ixir.frontend.ir.passes.dependence import is_smooth
from ixir.frontend.ir.primitives import (
    Broadcast,
    Cond,
    Dot,
    Elementwise,
    Index,
    Loop,
    Reduce,
    Sort,
    Update,
    literal,
    ragged,
)
from ixir.frontend.ir.primitives.elementwise import COSTLY_UFUNCS
from ixir.frontend.ir.primitives.ufunc import Ufunc

_SMALL = 16  # elements, which cost no more to save than to select from
_SMALL_SLOT = 4096  # elements, up to which a ragged slot is saved with its padding
_MOST_ACTIVATIONS = 16  # a costly result is saved if it is no larger than so many copies of a loop's state
_COSTLY = 8  # operations an element
_LIBRARY_CALLS = COSTLY_UFUNCS - {"divide", "sqrt"}


def heavy_values(node: Node, region: Graph, outer: Collection[Value]) -> set[Value]:
    """Return the versions of the arrays that change in place, and take longer to copy than the region takes to run.

    The backward pass never has these. It has what was read from them. `outer` are those of the region around the node.
    Large ragged slots count among them, so that their padding is never saved.
    """
    most, heavy = max(_work(region), _SMALL), {*outer, *_large_slots(region)}
    for slot in range(-len(node.results), 0):
        old = region.inputs[slot]
        changes = any(body.inputs[slot] is not body.outputs[slot] for body in node.op.regions.values())
        if (changes and capacity(old.shape) > most) or (
            node.operands[slot] in outer and not (changes and _loops(node))
        ):
            heavy.add(old)
    for inner in region.nodes:
        slots = range(1) if inner.op.rearranges else inner.op.overwritten(inner.operands)
        heavy.update(new for slot, new in zip(slots, inner.results) if inner.operands[slot] in heavy)
    return heavy


def _large_slots(region: Graph) -> set[Value]:
    """Return the large ragged slots that a region takes or that its loops and branches give, and their sums."""
    given = (*region.inputs, *(x for node in region.nodes if node.op.regions for x in node.results))
    large = {x for x in given if capacity(x.shape) > _SMALL_SLOT}
    slots = large and large & ragged.cropped_slots(region)
    for node in region.nodes if slots else ():
        slots.update(() if slots.isdisjoint(ragged.terms_of(node)) else node.results)
    return slots


def _loops(node: Node) -> bool:
    return not isinstance(node.op, Cond)


def _work(graph: Graph) -> int:
    return sum(map(_work_of, graph.nodes))


def _work_of(node: Node) -> int:
    """Estimate how many elements a node touches. A part that may seldom run counts for little."""
    match node.op:
        case Loop(body):
            return _work(body) * (most_trips(node) or 1)
        case Cond(if_true, if_false):
            return _work(if_true) if literal(node.operands[0]) else min(_work(if_true), _work(if_false))
        case op if op.regions:
            return sum(map(_work, op.regions.values()))
        case Update():
            return capacity(node.operands[1].shape)
        case Index():
            return capacity(node.result.shape)
        case op if op.rearranges or isinstance(op, Broadcast):
            return 0
    return max((capacity(x.shape) for x in node.operands), default=0)


def _is_costly(node: Node, state: int) -> bool:
    """Return whether a loop that carries `state` elements had better save a node's results than compute them again."""
    size = sum(capacity(x.shape) for x in node.results)
    match node.op:
        case _ if size > _MOST_ACTIVATIONS * state:
            return False
        case Elementwise(function):  # on arrays these run in vectors
            return size == 1 and function in _LIBRARY_CALLS and is_smooth(node.result)
        case Dot():
            return bound(node.operands[0].shape[-1]) > _COSTLY
        case Reduce():
            return capacity(node.operands[0].shape) > _COSTLY * size
    return isinstance(node.op, Sort | Ufunc)


def choose_residuals(
    node: Node,
    record: Record,
    wanted: Iterable[Value],
    given: Container[Value],
    heavy: Collection[Value],
    records: Mapping[Node, Sequence[Record]],
) -> dict[Node, Sequence[Record]]:
    """Fill in what a region saves, and return the nodes that compute from that the rest of the `wanted` values.

    Each of those comes with the records that it then fills. The backward pass has the `given` inputs anyway.
    """
    needed, region, recomputed = set(wanted), record.region, {}
    state = sum(capacity(x.shape) for x in region.inputs if x not in heavy) if _loops(node) else 0

    def save(values: Iterable[Value]) -> None:
        for value in values:
            if value in needed:
                record.save(value)
                needed.update(counts(value.shape))

    for inner in reversed(region.nodes):
        own = [kept for kept in records.get(inner, ()) if not needed.isdisjoint(kept.handles)]
        if not own and needed.isdisjoint(inner.results):
            continue
        if any(x in heavy for x in inner.uses) or draws(inner) or (state and _is_costly(inner, state)):
            save(defined_by(inner, own)[::-1])
            record.inner |= {inner: own} if own else {}
        else:
            recomputed[inner] = own
            needed.update(inner.uses)
    save(x for x in region.inputs if x not in given)
    save(x for x in region.free_values() if x in heavy)
    return dict(reversed(recomputed.items()))
