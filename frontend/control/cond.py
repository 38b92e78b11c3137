"""Emitting two traced arms as one `Cond`, or as selects where the arms are trivial."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ixir.frontend.control.regions import Body
from ixir.frontend.control.state_spec import blank
from ixir.frontend.control.state_variants import Slot
from ixir.frontend.errors import internal
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.graph import Graph, Node, Value, unaliased
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Check, Cond, Constant, Elementwise, Transpose, apply, reshape, transpose, where
from ixir.frontend.ir.primitives.elementwise import CHEAP_UFUNCS
from ixir.frontend.ir.primitives.movement import inverse
from ixir.frontend.tracing.budget import spend_on_copy
from ixir.frontend.tracing.context import current

# Computing these on the path not taken costs little, and cannot put a NaN into a gradient.
_HARMLESS = (CHEAP_UFUNCS - {"multiply"}) | {"cast", "where", "in_range"}
_MOST_SPECULATED = 16


@internal
class Arms:
    """The two traced arms of a branch.

    Only what an arm computes or writes passes through the `Cond`. A slot that both arms fill from outside is a select.
    """

    def __init__(
        self, condition: Value, bodies: Sequence[Body], slots: Sequence[Mapping[Slot, Value]], *, speculate: bool
    ) -> None:
        """`slots` are what each arm leaves. With `speculate`, any scalar arithmetic may run on both paths."""
        self._condition, self._bodies, self._speculate = condition, bodies, speculate
        self._storages = list(dict.fromkeys(storage for body in bodies for storage in body.written))
        self._slots = [dict(own) for own in slots]
        for body, own in zip(bodies, self._slots):
            body.graph.outputs = [*own.values(), *body.written.values()]
            prune(body.graph)
            spend_on_copy(current(), sum(1 for _ in body.graph.walk()))

    def emit(self) -> dict[Slot, Value]:
        """Emit the branch and rebind the storage that it writes. Return the slots' values after it."""
        if not self._storages and all(self._is_trivial(body.graph) for body in self._bodies):
            self._inline()
        inner = {result for body in self._bodies for node in body.graph.nodes for result in node.results}
        joined: dict[Slot, Value] = {}
        carried: dict[tuple[Value | None, ...], list[Slot]] = {}  # slots with the same two values share one result
        for slot in dict.fromkeys(slot for own in self._slots for slot in own):
            pair = tuple(_hoisted(own.get(slot), inner) for own in self._slots)
            given = [value for value in pair if value is not None]
            if not inner.isdisjoint(given):
                carried.setdefault(pair, []).append(slot)
            elif given[0] is given[-1]:
                joined[slot] = given[0]
            else:
                joined[slot] = where(self._condition, *given)
        if carried or self._storages or any(body.graph.nodes for body in self._bodies):
            for slots, result in zip(carried.values(), self._cond(list(carried))):
                joined.update(dict.fromkeys(slots, result))
        return joined

    def _is_trivial(self, graph: Graph) -> bool:
        """Say whether an arm may run whichever way the branch goes."""
        if any(value.shape for node in graph.nodes for value in (*node.operands, *node.results)):
            return False
        work = [node for node in graph.nodes if not isinstance(node.op, Constant)]
        if self._speculate:
            return all(isinstance(node.op, Elementwise | Check) for node in work)
        return len(work) <= _MOST_SPECULATED and all(
            isinstance(node.op, Elementwise) and (node.op.function in _HARMLESS or node.op.dtype.kind in "iu")
            for node in work
        )

    def _inline(self) -> None:
        """Move both arms' nodes in front of the branch."""
        skips = apply("logical_not", self._condition), self._condition
        for body, own, skipped in zip(self._bodies, self._slots, skips):
            own.update(zip(list(own), _Speculator(skipped).inline(body.graph, ())))
            body.graph.nodes = []

    def _cond(self, pairs: Sequence[tuple[Value | None, ...]]) -> Sequence[Value]:
        likes = [next(value for value in pair if value is not None) for pair in pairs]
        operands = [*map(blank, likes), *(storage.value for storage in self._storages)]
        regions = [self._region(body, [pair[k] for pair in pairs], operands) for k, body in enumerate(self._bodies)]
        results = emit_all(Cond(*regions), self._condition, *operands)
        for result, pair in zip(results, pairs):
            if intervals := [value.interval for value in pair if value is not None and value.interval]:
                ends = [end for interval in intervals for end in interval]
                if None in pair:
                    ends.append(0)  # what the slot holds after the arm that leaves it alone
                result.interval = min(ends), max(ends)
        for storage, result in zip(self._storages, results[len(pairs) :]):
            storage.value = result
        return results

    def _region(self, body: Body, values: Sequence[Value | None], operands: Sequence[Value]) -> Graph:
        """Copy an arm so that it reads each written storage through an input, and its writes can stay in place."""
        inputs = [Value(*operand.type) for operand in operands]
        rewriter, free = Rewriter(), body.graph.free_values()
        with building(inputs, region=True) as graph:
            own = dict(zip(self._storages, inputs[len(values) :]))
            # Two storages may hold one value. The caller's array comes last, so that its chain of writes is whole.
            for storage in sorted(own, key=lambda storage: (storage.external, storage in body.written)):
                if storage.shape or storage.external:
                    root = _unmoved(storage.value, own[storage])
                    same = (value for value in free if unaliased(value) is unaliased(storage.value))
                    rewriter.values.update({value: _moved(value, root) for value in same})
            rewriter.nodes(body.graph.nodes)
            graph.outputs = [given if value is None else rewriter[value] for value, given in zip(values, inputs)]
            graph.outputs += [
                rewriter[body.written[storage]] if storage in body.written else own[storage] for storage in own
            ]
        return prune(graph)


def _hoisted(value: Value | None, inner: set[Value]) -> Value | None:
    """Emit an arm's constant again in front of the branch. Return any other value as it is."""
    if value is not None and value in inner and isinstance(value.op, Constant):
        return emit(value.op)
    return value


def _unmoved(value: Value, counterpart: Value) -> Value:
    """Return the counterpart of `unaliased(value)`, by undoing the value's transposes and reshapes on its own."""
    while value is not unaliased(value):
        (source,) = value.operands
        if isinstance(value.op, Transpose):
            counterpart = transpose(counterpart, inverse(value.op.perm))
        else:
            counterpart = reshape(counterpart, source.shape)
        value = source
    return counterpart


def _moved(value: Value, root: Value) -> Value:
    """Return the counterpart of a value, given that of `unaliased(value)`."""
    if value.op is None or value is unaliased(value):
        return root
    return emit(value.op, _moved(value.operands[0], root))


class _Speculator(Rewriter):
    """Copies an arm out of its branch. Its checks pass in the runs that would have skipped it."""

    def __init__(self, skipped: Value) -> None:
        super().__init__()
        self._skipped = skipped

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, Check):
            operands[0] = apply("logical_or", self._skipped, operands[0])
        return super().rewrite(node, operands)
