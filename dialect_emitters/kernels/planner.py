"""Turning a fused graph's nodes into steps, in program order. `placement.py` says where their values lie."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ixir.dialect_emitters.dumps import dump
from ixir.dialect_emitters.kernels.algebra import ZERO, apply, plus, times
from ixir.dialect_emitters.kernels.boxing import Box, Unbox, box_ragged_slots
from ixir.dialect_emitters.kernels.calls import Site, lower
from ixir.dialect_emitters.kernels.checks import any_failure
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Element, Expr, Load, Var, volume
from ixir.dialect_emitters.kernels.fusion import Draft, Fusion
from ixir.dialect_emitters.kernels.heap import LARGE_IN_A_BRANCH
from ixir.dialect_emitters.kernels.lowering import FUSIBLE
from ixir.dialect_emitters.kernels.networks import network_steps, suits_networks
from ixir.dialect_emitters.kernels.placement import Fetched, Placement, new_place
from ixir.dialect_emitters.kernels.printer import plan_text
from ixir.dialect_emitters.kernels.selection import ranks_read, selection_steps
from ixir.dialect_emitters.kernels.sizes import PADDED, buffer_like, dense_place
from ixir.dialect_emitters.kernels.sorting import FEW_RANKS, sort_steps, worth_selecting
from ixir.dialect_emitters.kernels.steps import (
    Accumulate,
    Branch,
    Compress,
    Condition,
    KernelPlan,
    Place,
    Repeat,
    RepeatWhile,
    RunChecks,
    Step,
    Store,
    bodies,
    changed_by,
)
from ixir.dialect_emitters.kernels.verify import verified
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import BOOL, INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Value, capacity, counts
from ixir.frontend.ir.primitives import Check, Cond, Loop, Nonzero, Scan, Sort, Update, While
from ixir.frontend.ir.primitives.native import Native
from ixir.frontend.ir.strides import Order, reach


def plan(function: Function, padded: int = PADDED) -> KernelPlan:
    """Fuse a graph into kernels, and give every stored value a place. One of up to `padded` bytes takes its bounds."""
    planned = _Planner(box_ragged_slots(function), padded).plan()
    dump("plan.txt", lambda: plan_text(planned))
    return verified(planned)


def _is_permutation(key: Value) -> bool:
    return isinstance(key.op, Sort) and key.op.positions and key.ndim == 1


class _Planner:
    """Walks the graph forwards."""

    def __init__(self, function: Function, padded: int) -> None:
        self._function, self._fusion = function, Fusion(function)
        self._memory = Placement(function, self._fusion, padded)
        self._one_sided: set[Buffer] = set()  # the results of a branch that one arm leaves blank
        details = (len(node.operands) - 1 for node in function.graph.walk() if isinstance(node.op, Check))
        self._report = Buffer(INT64, max(details, default=0), reason="the details of a failed check")

    def plan(self) -> KernelPlan:
        function, graph = self._function, self._function.graph
        inputs = self._inputs()
        self._memory.own(inputs[position].buffer for position in function.written)
        self._nodes(graph)

        fetched = [self._memory.fetched(draft) for draft in self._fusion.fetches[graph]]
        readers = Counter(buffer for output in fetched for buffer in output.buffers)
        self._memory.keep_for_results(buffer for buffer, count in readers.items() if count == 1)
        results = [*map(self._result, function.results, function.orders, fetched)]
        lengths = [count for result in function.results for count in counts(result.shape)]
        places = [inputs[position] for position in function.written]
        places += [new_place(count, None, "a result's run-time length") for count in lengths]
        self._memory.assign(fetched[len(results) :], places)
        return KernelPlan(
            self._memory.steps, inputs, results, [p.buffer for p in places[len(function.written) :]], self._report
        )

    def _inputs(self) -> list[Place]:
        pairs, symbols = [*zip(self._function.graph.inputs, self._function.inputs)], {}
        for value, described in pairs:
            if described.symbol is not None:
                self._memory.put(
                    value, Place(Buffer(INT64, 1, "input", described.name, holds_size=True, typical=described.typical))
                )
                symbols[described.symbol] = self._memory.sizes[Element(value)] = self._memory.loaded(Element(value))
        for value, described in pairs:
            if described.symbol is None:
                low, high = reach(value.shape, described.strides)
                buffer = Buffer(value.dtype, high - low + 1 if capacity(value.shape) else 0, "input", described.name)
                scales = [times([Const(factor), *map(symbols.__getitem__, by)]) for factor, by in described.pitches]
                place = Place(buffer, tuple(scales or map(Const, described.strides)), -low)
                if described.pitches:
                    buffer.length = plus(place.offset([plus(self._memory.size(dim), -1) for dim in value.shape]), 1)
                self._memory.put(value, place)
        return [self._memory.places[value] for value, _ in pairs]

    def _result(self, value: Value, order: Order, fetched: Fetched) -> Place:
        place, alias = self._memory.place_for(value, order, "a result"), fetched.alias(value)
        if alias and self._can_be_result(alias, place, fetched.coordinates):
            place = place._replace(buffer=alias.buffer)
            if alias.buffer in self._one_sided and alias.buffer.bytes >= LARGE_IN_A_BRANCH:
                alias.buffer.length = alias.buffer.length or Const(alias.buffer.size)  # so that its arm allocates it
        else:
            place = self._memory.recycled(place, fetched, self._fusion.analysis.points[self._function.graph].position)
        place.buffer.kind, place.buffer.reason = "result", "a result"
        if not (alias and alias.buffer is place.buffer):
            self._memory.add(fetched.store(place))
        return place

    def _can_be_result(self, alias: Place, place: Place, coordinates: Sequence[Expr]) -> bool:
        """Return whether a value already fills a scratch buffer, in the layout that its result must have."""
        buffer = alias.buffer
        is_free = buffer.kind == "scratch" and buffer not in self._memory.moved
        is_alike = buffer.size == place.buffer.size and (buffer.length is None) == (place.buffer.length is None)
        return is_free and is_alike and alias.offset(coordinates) is place.offset(coordinates)

    def _nodes(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.op.regions:
                self._control(node)
            elif isinstance(node.op, Native):
                self._native(node, node.op)
            elif isinstance(node.op, Box):
                self._memory.box(node, node.op.box)
            elif isinstance(node.op, Unbox):
                self._memory.unbox(node, node.op.box)
            elif draft := self._fusion.drafts.get(node):
                self._kernel(node, draft)

    def _kernel(self, node: Node, draft: Draft) -> None:
        if isinstance(node.op, Update):
            return self._update(node, node.op, draft)
        fetched = self._memory.fetched(draft)
        match node.op:
            case Check():
                self._check(self._fusion.checks[node], fetched)
            case Nonzero():
                reason = "the positions of a mask"
                count, mask = (
                    self._memory.create(node.results[0], None, reason),
                    dense_place(INT64, fetched.loops, reason),
                )
                lines = [
                    self._memory.adopt(line, Place(buffer_like(INT64, mask.buffer, reason), (Const(1),)))
                    for line in node.results[1:]
                ]
                items = tuple((line.buffer, coordinate) for line, coordinate in zip(lines, fetched.coordinates))
                self._memory.steps.append(Compress(fetched.loops, fetched.nodes, fetched.exprs[0], items, count.buffer))
            case Scan(function, axis):
                store = fetched.store(self._memory.create(node.result, None, "it is a running result"))
                along = fetched.coordinates[axis]
                if isinstance(along, Var):
                    store = Accumulate(
                        store.loops, store.nodes, store.buffer, store.offset, store.value, function, (along,)
                    )
                self._memory.add(store)
            case Sort(positions):
                self._sort(node, positions, fetched)
            case op if isinstance(op, FUSIBLE):
                place = self._memory.place_for(node.result, draft.order, self._fusion.reasons[node.result])
                place = self._memory.recycled(place, fetched, self._fusion.analysis.points[node].position)
                self._memory.add(fetched.store(self._memory.adopt(node.result, place)))
            case op:
                raise refusal(f"{op.name} for this device", "Do it outside the jitted function.", node.location)

    def _sort(self, node: Node, positions: bool, fetched: Fetched) -> None:
        """Sort in the cheapest way that gets those ranks right which are read."""
        along, last = fetched.coordinates[-1], node.result.ndim - 1
        if not (isinstance(along, Var) and along.bound > 1 and volume(fetched.loops)):
            copy = fetched.store(self._memory.create(node.result, None, "it is sorted"))
            return self._memory.add(replace(copy, value=ZERO) if positions else copy)
        spans = ranks_read(self._function.graph, node.result) or []
        if spans and suits_networks(fetched.loops, node.operands[0].dtype, positions, spans):
            copy = fetched.store(self._memory.create(node.result, (last, *range(last)), "a network picks a few ranks"))
            return self._memory.steps.extend(network_steps(copy, along, positions, spans))
        copy = fetched.store(self._memory.create(node.result, None, "it is sorted"))
        ends = [self._rank(node, end, along) for end in fetched.exprs[1:]]
        wanted = [*zip(ends[::2], ends[1::2])] or worth_selecting(spans, along.bound)
        selected = selection_steps(copy, along, positions, spans) if spans else None
        self._memory.steps += selected or sort_steps(copy, along, positions, wanted)

    def _rank(self, node: Node, rank: Expr, along: Var) -> Expr:
        """Store a rank that only the run knows. It lies in the row, unless that is empty."""
        rank = apply("maximum", apply("minimum", rank, plus(along.length, -1)), ZERO)
        buffer = Buffer(INT64, 1, reason=FEW_RANKS)
        self._memory.add(Store((), (node,), buffer, ZERO, rank))
        return Load(buffer, ZERO, Value((), INT64, interval=(0, along.bound - 1)))

    def _native(self, node: Node, op: Native) -> None:
        drafts, slots = self._fusion.fetches[node], op.overwritten(node.operands)
        places = {slot: self._in_memory(node, slot) for slot in range(len(node.operands)) if slot not in slots}
        counted = {
            count: self._memory.fetched(draft).exprs[0] for count, draft in zip(node.uses, drafts) if not count.shape
        }
        for slot, result in zip(slots, node.results):
            places[slot] = self._memory.claim(node, slot, drafts[slot], {place.buffer for place in places.values()})
            self._memory.blank.discard(places[slot].buffer)
            self._memory.put(result, places[slot])
        for result in node.results[len(slots) :]:
            self._memory.create(result, self._fusion.analysis.order(result), f"{op.title} writes it")

        def counted_length(dim: Dim) -> Expr:
            return counted[dim.count] if isinstance(dim, Extent) else Const(dim)

        results = [self._memory.places[result] for result in node.results]
        self._memory.steps.append(
            lower(op, Site(node, [places[slot] for slot in sorted(places)], results, counted_length))
        )

    def _in_memory(self, node: Node, slot: int) -> Place:
        """Return where a native operation can read an operand: where it lies, or else in a copy."""
        value, draft = node.operands[slot], self._fusion.fetches[node][slot]
        fetched = self._memory.fetched(draft)
        if place := fetched.source():
            return place
        place = self._memory.place_for(value, draft.order, f"{node.op.title} reads it")
        self._memory.add(replace(fetched.store(place), nodes=fetched.nodes or (node,)))
        return place

    def _check(self, checks: list[Node], fetched: Fetched) -> None:
        exprs = iter(fetched.exprs)
        conditions = tuple(Condition(next(exprs), tuple(next(exprs) for _ in c.operands[1:])) for c in checks)
        flag = None
        if fetched.loops:
            # One fast pass says whether anything failed. Only then does a slow one look for the first.
            flag = Buffer(BOOL, 1, reason="whether a check failed")
            self._memory.add(
                Store((), fetched.nodes, flag, ZERO, any_failure(fetched.loops, [x.ok for x in conditions]))
            )
        self._memory.steps.append(
            RunChecks(fetched.loops, fetched.nodes, conditions, tuple(checks), self._report, flag)
        )

    def _update(self, node: Node, op: Update, draft: Draft) -> None:
        _, _, *keys = node.operands
        (initial,) = self._fusion.fetches[node]
        place = self._memory.destination(node, draft) or self._memory.claim(node, 0, initial, set())
        fetched = self._memory.fetched(draft)
        rank = len(op.schema.point_shape(keys))
        kept = op.schema.kept_axes(node.result.ndim)
        repeating = [rank + kept.index(positions.axis) for positions in op.schema.lists if positions.repeats]
        if not (op.schema.distinct or any(map(_is_permutation, keys[: len(op.schema.operand_dims)]))):
            repeating += range(rank)
        ordered = tuple(loop for loop in fetched.loops if loop in [fetched.coordinates[a] for a in repeating])
        value, *target = fetched.exprs
        self._memory.add(
            Store(fetched.loops, fetched.nodes, place.buffer, place.offset(target), value, op.mode, ordered)
        )
        self._memory.blank.discard(place.buffer)
        self._memory.put(node.result, place)

    def _control(self, node: Node) -> None:
        head, *initial = self._fusion.fetches[node]
        scalar = new_place(node.operands[0], None, f"it steers a {node.op.name}")
        self._memory.add(replace(self._memory.fetched(head).store(scalar), nodes=(node,)))
        # The caller's arrays choose first, since their writes must not go to a copy.
        slots = sorted(range(1, len(node.operands)), key=lambda s: (node, s) not in self._function.visible_writes)
        claimed: dict[int, Place] = {}
        for slot in slots:
            claimed[slot] = self._memory.claim(node, slot, initial[slot - 1], {p.buffer for p in claimed.values()})
        carried = [claimed[slot] for slot in sorted(claimed)]
        blanks = tuple(place.buffer for place in carried if place.buffer in self._memory.blank)
        self._memory.blank.difference_update(blanks)
        match node.op:
            case Loop(body):
                counter = Place(Buffer(INT64, 1, reason="it counts a loop"))
                self._memory.put(body.inputs[0], counter)
                step: Repeat | RepeatWhile | Branch = Repeat(
                    node, scalar.buffer, counter.buffer, self._region(body, carried, carried, repeats=True)
                )
            case While(body):
                step = RepeatWhile(node, scalar.buffer, self._region(body, carried, [scalar, *carried], repeats=True))
            case Cond(if_true, if_false):
                step = Branch(node, scalar.buffer, *(self._region(g, carried, carried) for g in (if_true, if_false)))
                for arm in bodies(step):
                    self._one_sided.update(set(blanks) - changed_by(arm))
        self._memory.steps.append(replace(step, blanks=blanks))
        for result, place in zip(node.results, carried):
            self._memory.put(result, place)

    def _region(self, graph: Graph, carried: list[Place], outputs: list[Place], *, repeats: bool = False) -> list[Step]:
        with self._memory.region(graph, carried, outputs, repeats=repeats) as steps:
            self._nodes(graph)
        return steps
