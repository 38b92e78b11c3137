"""Checkify: making a function static and pure, as a module on tensors must be.

Extents are padded to their bounds, and checks become a *status* output. The status names only the check that failed.
A second function computes its *error payload*, the integers that fill the message, and runs only after a failure.
A function with effects cannot run again, so it hands the payload to its session as the check fails.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ixir.frontend.errors import Location
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT32, INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Primitive, Value, capacity, data_counts, is_static
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.padding import Padder
from ixir.frontend.ir.passes.size_classes import with_size_classes
from ixir.frontend.ir.passes.sums import block_sums
from ixir.frontend.ir.primitives import (
    Check,
    Cond,
    Index,
    Loop,
    Reduce,
    Update,
    While,
    apply,
    constant,
    iota,
    reshape,
    where,
)
from ixir.frontend.ir.primitives.collective import AllGather, AllReduce, agreed
from ixir.frontend.ir.primitives.effects import Callback, Effectful
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.ir.rules import MappedAxis
from ixir.frontend.ir.schema import VALID_ROWS
from ixir.frontend.ir.session import Session
from ixir.frontend.ir.verify import is_verifying, verify_graph, verify_static


@dataclass(frozen=True)
class StaticFunction:
    """A graph without extents, `Check` or `Nonzero`.

    Its outputs are each result followed by its counts, then the written inputs' new values, then the
    status: 0, or `n` where check `n - 1` was the first to fail. One that was made without checks has no status.
    """

    graph: Graph
    checks: list[tuple[Check, Location]]
    has_status: bool = True
    is_payload: bool = False  # whether it gives an error's payload in place of the results
    has_free_axes: bool = False  # then sizes are left as extents; see `free_shapes.py`

    def __post_init__(self) -> None:
        if is_verifying():
            (verify_graph if self.has_free_axes else verify_static)(self.graph)


def make_static(
    function: Function, replicas: int = 1, kind: type[Checkifier] | None = None, *, checks: bool = True
) -> StaticFunction:
    """Checkify a function. All replicas return the same status. `kind` lets a dialect bring its own subclass."""
    function = with_size_classes(function)
    checkifier = (kind or Checkifier)(function, checks=checks)
    with checkifier.running() as graph:
        if replicas > 1 and checkifier.checks:
            checkifier.status = emit(AllReduce((), "maximum", groups=(tuple(range(replicas)),)), checkifier.status)
        results = [value for result in function.results for value in (result, *data_counts(result.shape))]
        graph.outputs = [checkifier[value] for value in (*results, *function.new_values)]
        graph.outputs += [checkifier.status] if checks else []
    return checkifier.finished(graph)


def make_payload_function(function: Function, status: int, replicas: int = 1) -> StaticFunction:
    """Return a function that gives the error payload and then the status, for inputs that fail with this status."""
    function = with_size_classes(function)
    checks = [node for node in function.graph.walk() if isinstance(node.op, Check)]
    checkifier = Checkifier(function, checks[status - 1])
    with checkifier.running() as graph:
        passed, *payload = checkifier.payload
        if replicas > 1:
            gather = AllGather((MappedAxis(None, replicas),), groups=(tuple(range(replicas)),))
            payload = [_at_first_false(emit(gather, passed), emit(gather, detail)) for detail in payload]
        graph.outputs = [*payload, checkifier.status]
    return replace(checkifier.finished(graph), is_payload=True)


class Checkifier(Padder):
    """Turns checks into a status. Once it is not 0 it never changes, no input is written, and no loop or effect runs.

    With `checks=False` it drops them. Padding alone keeps every access in range.
    """

    status: Value
    payload: list[Value]  # whether the reported check has passed, and then its details

    def __init__(self, function: Function, reported: Node | None = None, *, checks: bool = True) -> None:
        super().__init__()
        self.checks: list[tuple[Check, Location]] = []
        self._function, self._reported, self._is_checking = function, reported, checks

    @contextmanager
    def running(self) -> Iterator[Graph]:
        """Emit the whole function, and leave the outputs to the caller."""
        with building(self.fresh_inputs(self._function.graph)) as graph:
            wanted = self._reported.operands if self._reported else ()
            self.status, self.payload = constant(0, INT32), [constant(1, detail.dtype) for detail in wanted]
            self.nodes(self._function.graph.nodes)
            yield graph

    def finished(self, graph: Graph) -> StaticFunction:
        return StaticFunction(prune(block_sums(prune(graph))), self.checks, self._is_checking)

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if isinstance(node.op, Check):
            if self._is_checking:
                self._check(node, node.op, operands[1:])
            return []
        if isinstance(node.op, Effectful):
            return self._effect(node, operands)
        if isinstance(node.op, Update) and (node, 0) in self._function.visible_writes:
            return [self.update(node, self._is_running())]
        return self._control(node, *operands) if node.op.regions else super().rewrite(node, operands)

    def _is_running(self) -> Value:
        return apply("equal", self.status, 0)

    def _effect(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        op = node.op
        if isinstance(op, Callback) and not all(is_static(x.shape) for x in (*node.operands, *node.results)):
            op = op.padded(node.operands)
            operands += [self.length(dim) for x in node.operands for dim in x.shape]
        return _only_if(self._is_running(), op, operands)

    def _check(self, node: Node, op: Check, details: list[Value]) -> None:
        ok = self.filled(node.operands[0], range(node.operands[0].ndim), True)
        passed = emit(Reduce("logical_and", tuple(range(ok.ndim))), ok)
        if node is self._reported:
            found = [passed, *(_at_first_false(ok, detail) for detail in details)]
            self.payload = [where(self._is_running(), new, old) for new, old in zip(found, self.payload)]
        if details and self._function.graph.has_effects:
            report = Callback("a failed check", -1 - len(self.checks), _keeping_details)
            fails = apply("logical_and", self._is_running(), apply("logical_not", passed))
            _only_if(fails, report, [_at_first_false(ok, detail) for detail in details])
        self.checks.append((op, node.location))
        self.status = where(self._is_running(), where(passed, 0, constant(len(self.checks), INT32)), self.status)

    def _control(self, node: Node, head: Value, *carried: Value) -> Sequence[Value]:
        """Carry the status and the payload through regions that can fail. A `Loop` that can fail becomes a `While`."""
        if self.status.interval != (0, 0):
            self.status = agreed(node, self.status)
        if isinstance(node.op, Loop | While):
            head = where(self._is_running(), head, 0)
        errors = [self.status, *self.payload] if node.can_fail and self._is_checking else []
        regions = {name: self._region(node, region, head, errors) for name, region in node.op.regions.items()}
        if isinstance(node.op, Loop) and errors:
            first = apply("greater", head, 0), constant(0, INT64)
            _, *results = emit_all(While(regions["body"]), *first, *carried, *errors)
        else:
            results = [*emit_all(replace(node.op, **regions), head, *carried, *errors)]
        if errors:
            self.status, *self.payload = results[len(carried) :]
        return results

    def _region(self, node: Node, region: Graph, head: Value, errors: list[Value]) -> Graph:
        if not errors:
            return self.graph(region, region=True)
        own = [Value((), value.dtype) for value in errors]
        self.status, *self.payload = own
        with building([*map(self.fresh, region.inputs), *own], region=True) as copy:
            self.nodes(region.nodes)
            outputs = [self[output] for output in region.outputs]
            if isinstance(node.op, Loop):
                following = apply("add", copy.inputs[0], 1)
                outputs = [apply("less", following, head), following, *outputs]
            if isinstance(node.op, Loop | While):
                self.status = agreed(node, self.status)
                outputs[0] = apply("logical_and", outputs[0], self._is_running())
            copy.outputs = [*outputs, self.status, *self.payload]
        return copy


def _only_if(condition: Value, op: Primitive, operands: Sequence[Value]) -> Sequence[Value]:
    """Emit an effect under a condition. Where it is skipped, its results are zeros."""
    if condition.interval == (1, 1):
        return emit_all(op, *operands)
    with building(region=True) as taken:
        taken.outputs += emit_all(op, *operands)
    taken.inputs, kept = ([Value(*x.type) for x in taken.outputs] for _ in range(2))
    return emit_all(Cond(taken, Graph(kept, [], [*kept])), condition, *(filled(0, *x.type) for x in kept))


def _keeping_details(session: Session) -> Callable[..., None]:
    return lambda *details: setattr(session, "details", [*map(int, details)])


def _at_first_false(ok: Value, detail: Value) -> Value:
    """Emit the element of `detail` at the first false element of `ok`."""
    if not detail.shape:
        return detail
    line = (capacity(ok.shape),)
    first = emit(Reduce("minimum", (0,)), where(reshape(ok, line), line[0] - 1, iota(line)))
    return emit(Index(VALID_ROWS), reshape(detail, line), first)
