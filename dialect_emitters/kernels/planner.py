"""Giving every stored value a place, in program order, and working in place wherever that is safe."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from ixir.dialect_emitters.dumps import dump
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, at_start, plus, run_time_stride, times
from ixir.dialect_emitters.kernels.boxing import Box, Unbox, box_ragged_slots
from ixir.dialect_emitters.kernels.calls import Site, lower
from ixir.dialect_emitters.kernels.checks import any_failure
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Element, Expr, Load, Var, find, volume, walk
from ixir.dialect_emitters.kernels.fusion import Draft, Fusion
from ixir.dialect_emitters.kernels.hazards import without_hazards
from ixir.dialect_emitters.kernels.heap import LARGE_IN_A_BRANCH
from ixir.dialect_emitters.kernels.lowering import FUSIBLE, length, open_loops
from ixir.dialect_emitters.kernels.networks import network_steps, suits_networks
from ixir.dialect_emitters.kernels.parallel_copy import as_move, changes_nothing, sequentialise
from ixir.dialect_emitters.kernels.printer import plan_text
from ixir.dialect_emitters.kernels.selection import ranks_read, selection_steps
from ixir.dialect_emitters.kernels.sizes import PADDED, buffer_like, can_follow_sizes, dense_place, exact_place
from ixir.dialect_emitters.kernels.sorting import FEW_RANKS, sort_steps, worth_selecting
from ixir.dialect_emitters.kernels.steps import (
    Accumulate,
    Branch,
    Compress,
    Condition,
    Handover,
    KernelPlan,
    Move,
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
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Value, bound, capacity, counts, is_fixed
from ixir.frontend.ir.primitives import Check, Cond, Constant, Empty, Loop, Nonzero, Scan, Sort, Update, While
from ixir.frontend.ir.primitives.native import Native
from ixir.frontend.ir.strides import Order, dense_strides, is_nested, reach

_SMALL = 64  # an empty array this small is zeroed, so that no register is ever undefined
_PADDED_IN_A_LOOP = 1 << 26  # bytes


class Fetched(NamedTuple):
    """A draft whose elements have become loads."""

    loops: tuple[Var, ...]
    coordinates: list[Expr]
    exprs: list[Expr]
    nodes: tuple[Node, ...]

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(load.buffer for load in find(Load, [*self.loops, *self.exprs])))

    def store(self, place: Place) -> Store:
        return Store(self.loops, self.nodes, place.buffer, place.offset(self.coordinates), self.exprs[0])

    def alias(self, value: Value) -> Place | None:
        """Return where the value already lies, if the kernel only copies distinct elements."""
        place = self.source()
        return place if place and is_nested(value.shape, place.widest_strides) else None

    def source(self) -> Place | None:
        """Return where the kernel reads, if it only copies elements that lie at even steps."""
        (load,) = self.exprs
        if not isinstance(load, Load):
            return None
        strides = [run_time_stride(load.offset, x) if isinstance(x, Var) else ZERO for x in self.coordinates]
        first = at_start(load.offset, *self.loops)
        return Place(load.buffer, tuple(filter(None, strides)), int(first.value)) if isinstance(first, Const) else None


def plan(function: Function, padded: int = PADDED) -> KernelPlan:
    """Fuse a graph into kernels, and give every stored value a place. One of up to `padded` bytes takes its bounds."""
    planned = _Planner(box_ragged_slots(function), padded).plan()
    dump("plan.txt", lambda: plan_text(planned))
    return verified(planned)


def new_place(value: Value, order: Order | None, reason: str) -> Place:
    """Return a new place for a value, padded to its bounds."""
    strides = tuple(map(Const, dense_strides(value.shape, order)))
    return Place(Buffer(value.dtype, capacity(value.shape), reason=reason), strides)


def _is_permutation(key: Value) -> bool:
    return isinstance(key.op, Sort) and key.op.positions and key.ndim == 1


class _Planner:
    """Walks the graph forwards. It overwrites a buffer only when it owns it and nothing later reads its contents."""

    def __init__(self, function: Function, padded: int) -> None:
        self._function, self._fusion, self._padded = function, Fusion(function), padded
        self._sizes: dict[Expr, Expr] = {}  # of the counts that the current region or one around it has made sizes of
        self._places: dict[Value, Place] = {}
        self._contents: dict[Buffer, list[Value]] = defaultdict(list)
        self._owned: set[Buffer] = set()  # what the current region may overwrite
        self._lent: set[Buffer] = set()  # those of them that it carries
        self._carried: dict[Value, Place] = {}  # where each output of a region must end
        self._steps: list[Step] = []
        self._in_loop = False  # whether one is around the current region
        self._blank: set[Buffer] = set()  # claimed for an empty array, and not yet handed to a step
        self._one_sided: set[Buffer] = set()  # the results of a branch that one arm leaves blank
        self._moved: set[Buffer] = set()  # these may end at another address, so they cannot be results
        details = (len(node.operands) - 1 for node in function.graph.walk() if isinstance(node.op, Check))
        self._report = Buffer(INT64, max(details, default=0), reason="the details of a failed check")

    def plan(self) -> KernelPlan:
        function, graph = self._function, self._function.graph
        inputs = self._inputs()
        self._owned = {inputs[position].buffer for position in function.written}
        self._nodes(graph)

        fetched = [self._fetched(draft) for draft in self._fusion.fetches[graph]]
        readers = Counter(buffer for output in fetched for buffer in output.buffers)
        self._owned = {buffer for buffer in self._owned - self._moved if readers[buffer] == 1}
        results = [*map(self._result, function.results, function.orders, fetched)]
        lengths = [count for result in function.results for count in counts(result.shape)]
        places = [inputs[position] for position in function.written]
        places += [new_place(count, None, "a result's run-time length") for count in lengths]
        self._assign(fetched[len(results) :], places)
        return KernelPlan(
            self._steps, inputs, results, [p.buffer for p in places[len(function.written) :]], self._report
        )

    def _inputs(self) -> list[Place]:
        pairs, symbols = [*zip(self._function.graph.inputs, self._function.inputs)], {}
        for value, described in pairs:
            if described.symbol is not None:
                self._put(
                    value, Place(Buffer(INT64, 1, "input", described.name, holds_size=True, typical=described.typical))
                )
                symbols[described.symbol] = self._sizes[Element(value)] = self._loaded(Element(value))
        for value, described in pairs:
            if described.symbol is None:
                low, high = reach(value.shape, described.strides)
                buffer = Buffer(value.dtype, high - low + 1 if capacity(value.shape) else 0, "input", described.name)
                scales = [times([Const(factor), *map(symbols.__getitem__, by)]) for factor, by in described.pitches]
                place = Place(buffer, tuple(scales or map(Const, described.strides)), -low)
                if described.pitches:
                    buffer.length = plus(place.offset([plus(self._size(dim), -1) for dim in value.shape]), 1)
                self._put(value, place)
        return [self._places[value] for value, _ in pairs]

    def _size(self, dim: Dim) -> Expr:
        """Return a length that some kernel is about to use, in a form that no later step changes."""
        count = length(dim)
        if isinstance(dim, Extent) and count not in self._sizes:
            size = self._resolver()(count)
            if not size.is_size:
                buffer = Buffer(INT64, 1, reason="the length of an axis", holds_size=True)
                self._add(Store((), (dim.count.node,) if dim.count.node else (), buffer, ZERO, size))
                size = Load(buffer, ZERO, dim.count)
            self._sizes[count] = apply("minimum", apply("maximum", size, ZERO), Const(dim.bound))
        return self._sizes.get(count, count)

    def _new_place(self, value: Value, order: Order | None, reason: str) -> Place:
        if not can_follow_sizes(value.dtype, capacity(value.shape), self._padded):
            return new_place(value, order, reason)
        return dense_place(value.dtype, [Var(self._size(dim), bound(dim)) for dim in value.shape], reason, order)

    def _result(self, value: Value, order: Order, fetched: Fetched) -> Place:
        place, alias = self._new_place(value, order, "a result"), fetched.alias(value)
        if alias and self._can_be_result(alias, place, fetched.coordinates):
            place = place._replace(buffer=alias.buffer)
            if alias.buffer in self._one_sided and alias.buffer.bytes >= LARGE_IN_A_BRANCH:
                alias.buffer.length = alias.buffer.length or Const(alias.buffer.size)  # so that its arm allocates it
        else:
            place = self._recycled(place, fetched, self._fusion.analysis.points[self._function.graph].position)
        place.buffer.kind, place.buffer.reason = "result", "a result"
        if not (alias and alias.buffer is place.buffer):
            self._add(fetched.store(place))
        return place

    def _can_be_result(self, alias: Place, place: Place, coordinates: Sequence[Expr]) -> bool:
        """Return whether a value already fills a scratch buffer, in the layout that its result must have."""
        buffer = alias.buffer
        is_free = buffer.kind == "scratch" and buffer not in self._moved
        is_alike = buffer.size == place.buffer.size and (buffer.length is None) == (place.buffer.length is None)
        return is_free and is_alike and alias.offset(coordinates) is place.offset(coordinates)

    def _recycled(self, place: Place, fetched: Fetched, position: int) -> Place:
        """Move a place into a buffer that this kernel is the last to read, and reads only where it writes, if any."""
        new, store = place.buffer, fetched.store(place)
        for old in fetched.buffers if new.size > _SMALL else ():
            fits = old in self._owned and (old.kind, old.dtype, old.size) == ("scratch", new.dtype, new.size)
            fits &= old.length is new.length
            in_step = fits and all(load.offset is store.offset for load in store.loads if load.buffer is old)
            if in_step and not self._needed(old, position):
                self._contents[old] = []
                return place._replace(buffer=old)
        return place

    def _needed(self, buffer: Buffer, position: int) -> list[Value]:
        """Return the values in a buffer that something reads after this position."""
        return [value for value in self._contents[buffer] if self._fusion.last_reads.get(value, 0) > position]

    def _put(self, value: Value, place: Place) -> None:
        self._places[value] = place
        self._contents[place.buffer].append(value)

    def _create(self, value: Value, order: Order | None, reason: str) -> Place:
        return self._adopt(value, self._new_place(value, order, reason))

    def _adopt(self, value: Value, place: Place) -> Place:
        self._owned.add(place.buffer)
        self._put(value, place)
        return place

    def _add(self, store: Store) -> None:
        if not (store.size and store.buffer.size) or changes_nothing(store):
            return
        *first, last = without_hazards(store)
        is_static = all(loop.is_static for loop in last.loops)
        if self._in_loop and is_static and first and last.reads == first[-1].writes:
            last = as_move(last)  # what has been set aside may be the whole of the new contents
        self._emit([*first, last])

    def _emit(self, stores: Iterable[Store]) -> None:
        for store in stores:
            self._steps.append(store)
            self._moved.update(store.buffers if isinstance(store, Move) else ())

    def _resolver(self) -> Substitution:
        return Substitution(self._sizes, self._loaded, self._fusion.definitions)

    def _loops_of(self, draft: Draft) -> list[Var]:
        """Return a draft's loops, with those of all that is inlined into it."""
        found: dict[Expr, None] = {}
        pending = [*draft.loops, *draft.exprs]
        while pending:
            new = [expr for expr in walk(pending, lambda expr: expr not in found) if expr not in found]
            found.update(dict.fromkeys(new))
            pending = [self._fusion.definitions[expr] for expr in new if expr in self._fusion.definitions]
        return [expr for expr in found if isinstance(expr, Var)]

    def _fetched(self, draft: Draft) -> Fetched:
        # A stage may give these loops a buffer. In a loop, a length is seldom worth a step of its own.
        loops = self._loops_of(draft)
        varying = [loop for loop in loops if isinstance(loop.length, Element)]
        most = self._padded if len(varying) > 1 or not self._in_loop else _PADDED_IN_A_LOOP
        if varying and volume(loops) * INT64.itemsize > most:
            for loop in varying:
                self._size(Extent(cast(Element, loop.length).value, loop.bound))
        resolve = self._resolver()
        exprs = [*map(resolve, draft.exprs)]
        return Fetched(resolve.loops(draft.loops), [*map(resolve, draft.coordinates)], exprs, tuple(draft.nodes))

    def _loaded(self, expr: Expr) -> Expr:
        if not isinstance(expr, Element):
            return expr
        value = expr.value
        if value not in self._places:
            assert isinstance(value.op, Constant)
            buffer = Buffer(value.dtype, capacity(value.shape), "constant", "a constant", value.op.array)
            self._places[value] = Place(buffer, tuple(map(Const, dense_strides(value.shape))))
        place = self._places[value]
        return Load(place.buffer, place.offset(expr.children), value)

    def _nodes(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.op.regions:
                self._control(node)
            elif isinstance(node.op, Native):
                self._native(node, node.op)
            elif isinstance(node.op, Box):
                self._box(node, node.op.box)
            elif isinstance(node.op, Unbox):
                self._unbox(node, node.op.box)
            elif draft := self._fusion.drafts.get(node):
                self._kernel(node, draft)

    def _kernel(self, node: Node, draft: Draft) -> None:
        if isinstance(node.op, Update):
            return self._update(node, node.op, draft)
        fetched = self._fetched(draft)
        match node.op:
            case Check():
                self._check(self._fusion.checks[node], fetched)
            case Nonzero():
                reason = "the positions of a mask"
                count, mask = self._create(node.results[0], None, reason), dense_place(INT64, fetched.loops, reason)
                lines = [
                    self._adopt(line, Place(buffer_like(INT64, mask.buffer, reason), (Const(1),)))
                    for line in node.results[1:]
                ]
                items = tuple((line.buffer, coordinate) for line, coordinate in zip(lines, fetched.coordinates))
                self._steps.append(Compress(fetched.loops, fetched.nodes, fetched.exprs[0], items, count.buffer))
            case Scan(function, axis):
                store = fetched.store(self._create(node.result, None, "it is a running result"))
                along = fetched.coordinates[axis]
                if isinstance(along, Var):
                    store = Accumulate(
                        store.loops, store.nodes, store.buffer, store.offset, store.value, function, (along,)
                    )
                self._add(store)
            case Sort(positions):
                self._sort(node, positions, fetched)
            case op if isinstance(op, FUSIBLE):
                place = self._new_place(node.result, draft.order, self._fusion.reasons[node.result])
                place = self._recycled(place, fetched, self._fusion.analysis.points[node].position)
                self._add(fetched.store(self._adopt(node.result, place)))
            case op:
                raise refusal(f"{op.name} for this device", "Do it outside the jitted function.", node.location)

    def _sort(self, node: Node, positions: bool, fetched: Fetched) -> None:
        """Sort in the cheapest way that gets those ranks right which are read."""
        along, last = fetched.coordinates[-1], node.result.ndim - 1
        if not (isinstance(along, Var) and along.bound > 1 and volume(fetched.loops)):
            copy = fetched.store(self._create(node.result, None, "it is sorted"))
            return self._add(replace(copy, value=ZERO) if positions else copy)
        spans = ranks_read(self._function.graph, node.result) or []
        if spans and suits_networks(fetched.loops, node.operands[0].dtype, positions, spans):
            copy = fetched.store(self._create(node.result, (last, *range(last)), "a network picks a few ranks"))
            return self._steps.extend(network_steps(copy, along, positions, spans))
        copy = fetched.store(self._create(node.result, None, "it is sorted"))
        ends = [self._rank(node, end, along) for end in fetched.exprs[1:]]
        wanted = [*zip(ends[::2], ends[1::2])] or worth_selecting(spans, along.bound)
        selected = selection_steps(copy, along, positions, spans) if spans else None
        self._steps += selected or sort_steps(copy, along, positions, wanted)

    def _rank(self, node: Node, rank: Expr, along: Var) -> Expr:
        """Store a rank that only the run knows. It lies in the row, unless that is empty."""
        rank = apply("maximum", apply("minimum", rank, plus(along.length, -1)), ZERO)
        buffer = Buffer(INT64, 1, reason=FEW_RANKS)
        self._add(Store((), (node,), buffer, ZERO, rank))
        return Load(buffer, ZERO, Value((), INT64, interval=(0, along.bound - 1)))

    def _native(self, node: Node, op: Native) -> None:
        drafts, slots = self._fusion.fetches[node], op.overwritten(node.operands)
        places = {slot: self._in_memory(node, slot) for slot in range(len(node.operands)) if slot not in slots}
        counted = {count: self._fetched(draft).exprs[0] for count, draft in zip(node.uses, drafts) if not count.shape}
        for slot, result in zip(slots, node.results):
            places[slot] = self._claim(node, slot, drafts[slot], {place.buffer for place in places.values()})
            self._blank.discard(places[slot].buffer)
            self._put(result, places[slot])
        for result in node.results[len(slots) :]:
            self._create(result, self._fusion.analysis.order(result), f"{op.title} writes it")

        def counted_length(dim: Dim) -> Expr:
            return counted[dim.count] if isinstance(dim, Extent) else Const(dim)

        results = [self._places[result] for result in node.results]
        self._steps.append(lower(op, Site(node, [places[slot] for slot in sorted(places)], results, counted_length)))

    def _in_memory(self, node: Node, slot: int) -> Place:
        """Return where a native operation can read an operand: where it lies, or else in a copy."""
        value, draft = node.operands[slot], self._fusion.fetches[node][slot]
        fetched = self._fetched(draft)
        if place := fetched.source():
            return place
        place = self._new_place(value, draft.order, f"{node.op.title} reads it")
        self._add(replace(fetched.store(place), nodes=fetched.nodes or (node,)))
        return place

    def _exact_place(self, value: Value) -> Place:
        lengths, reason = [*map(self._size, value.shape)], "a loop or a branch decides its lengths"
        return exact_place(value.dtype, capacity(value.shape), lengths, reason)

    def _box(self, node: Node, box: Buffer) -> None:
        """Hand over the buffer in which an array lies if nothing else needs that, and otherwise a copy."""
        (value,), (draft,) = node.operands, self._fusion.fetches[node]
        place = self._exact_place(value)
        fetched = self._fetched(draft)
        alias, position = fetched.alias(value) or place, self._fusion.analysis.points[node].position
        buffer, is_dense = alias.buffer, alias.offset(fetched.coordinates) is place.offset(fetched.coordinates)
        is_own = buffer in self._owned - self._lent and buffer.kind == "scratch" and buffer.length
        if is_own and is_dense and not self._needed(buffer, position):
            self._owned.remove(buffer)
        else:
            buffer = place.buffer
            self._emit([replace(fetched.store(place), nodes=fetched.nodes or (node,))])
        self._steps.append(Handover((), (node,), buffer, box))

    def _unbox(self, node: Node, box: Buffer) -> None:
        place = self._adopt(node.result, self._exact_place(node.result))
        self._moved.add(place.buffer)
        self._steps.append(Handover((), (node,), box, place.buffer))

    def _check(self, checks: list[Node], fetched: Fetched) -> None:
        exprs = iter(fetched.exprs)
        conditions = tuple(Condition(next(exprs), tuple(next(exprs) for _ in c.operands[1:])) for c in checks)
        flag = None
        if fetched.loops:
            # One fast pass says whether anything failed. Only then does a slow one look for the first.
            flag = Buffer(BOOL, 1, reason="whether a check failed")
            self._add(Store((), fetched.nodes, flag, ZERO, any_failure(fetched.loops, [x.ok for x in conditions])))
        self._steps.append(RunChecks(fetched.loops, fetched.nodes, conditions, tuple(checks), self._report, flag))

    def _update(self, node: Node, op: Update, draft: Draft) -> None:
        _, _, *keys = node.operands
        (initial,) = self._fusion.fetches[node]
        place = self._destination(node) or self._claim(node, 0, initial, set())
        fetched = self._fetched(draft)
        rank = len(op.schema.point_shape(keys))
        kept = op.schema.kept_axes(node.result.ndim)
        repeating = [rank + kept.index(positions.axis) for positions in op.schema.lists if positions.repeats]
        if not (op.schema.distinct or any(map(_is_permutation, keys[: len(op.schema.operand_dims)]))):
            repeating += range(rank)
        ordered = tuple(loop for loop in fetched.loops if loop in [fetched.coordinates[a] for a in repeating])
        value, *target = fetched.exprs
        self._add(Store(fetched.loops, fetched.nodes, place.buffer, place.offset(target), value, op.mode, ordered))
        self._blank.discard(place.buffer)
        self._put(node.result, place)

    def _destination(self, node: Node) -> Place | None:
        """Return the carried buffer that an update pads an array into, if it is free, so that no padding is copied."""
        place, (x, new, *_) = self._carried.get(node.result), node.operands
        if place is None or not isinstance(x.op, Empty) or is_fixed(new.shape) or place.buffer not in self._owned:
            return None
        if place.buffer.kind != "scratch" or self._needed(place.buffer, self._fusion.analysis.points[node].position):
            return None
        self._contents[place.buffer] = []
        return place

    def _claim(self, node: Node, slot: int, draft: Draft, taken: set[Buffer]) -> Place:
        """Return a place that holds an operand and that the node may overwrite: the operand's own, if possible."""
        value, fetched = node.operands[slot], self._fetched(draft)
        alias, position = fetched.alias(value), self._fusion.analysis.points[node].position
        if alias and alias.buffer in self._owned and alias.buffer not in taken:
            needed = self._needed(alias.buffer, position)
            visible = (node, slot) in self._function.visible_writes
            if visible or not (needed or alias.buffer.kind == "input"):
                for old in needed:
                    self._save(old, node)
                self._contents[alias.buffer] = []
                return alias
        place = self._new_place(value, draft.order, "it is written in place")
        self._owned.add(place.buffer)
        if isinstance(value.op, Empty) and place.buffer.size > _SMALL:
            self._blank.add(place.buffer)
        else:
            self._add(replace(fetched.store(place), nodes=fetched.nodes or (node,)))
        return place

    def _save(self, value: Value, node: Node) -> None:
        """Move a value out of the caller's array, which is about to change."""
        loops, coordinates = open_loops(value.shape, order := self._fusion.analysis.order(value))
        resolve = Substitution({length(dim): self._size(dim) for dim in value.shape})
        loops, coordinates = resolve.loops(loops), [*map(resolve, coordinates)]
        old = self._loaded(Element(value, coordinates))
        place = self._create(value, order, "it is needed after the array that held it is overwritten")
        self._add(Store(loops, (node,), place.buffer, place.offset(coordinates), old))

    def _control(self, node: Node) -> None:
        head, *initial = self._fusion.fetches[node]
        scalar = new_place(node.operands[0], None, f"it steers a {node.op.name}")
        self._add(replace(self._fetched(head).store(scalar), nodes=(node,)))
        # The caller's arrays choose first, since their writes must not go to a copy.
        slots = sorted(range(1, len(node.operands)), key=lambda s: (node, s) not in self._function.visible_writes)
        claimed: dict[int, Place] = {}
        for slot in slots:
            claimed[slot] = self._claim(node, slot, initial[slot - 1], {p.buffer for p in claimed.values()})
        carried = [claimed[slot] for slot in sorted(claimed)]
        blanks = tuple(place.buffer for place in carried if place.buffer in self._blank)
        self._blank.difference_update(blanks)
        was_in_loop = self._in_loop
        self._in_loop |= not isinstance(node.op, Cond)
        match node.op:
            case Loop(body):
                counter = Place(Buffer(INT64, 1, reason="it counts a loop"))
                self._put(body.inputs[0], counter)
                step: Repeat | RepeatWhile | Branch = Repeat(
                    node, scalar.buffer, counter.buffer, self._region(body, carried, carried)
                )
            case While(body):
                step = RepeatWhile(node, scalar.buffer, self._region(body, carried, [scalar, *carried]))
            case Cond(if_true, if_false):
                step = Branch(node, scalar.buffer, *(self._region(g, carried, carried) for g in (if_true, if_false)))
                for arm in bodies(step):
                    self._one_sided.update(set(blanks) - changed_by(arm))
        self._in_loop = was_in_loop
        self._steps.append(replace(step, blanks=blanks))
        for result, place in zip(node.results, carried):
            self._put(result, place)

    def _region(self, graph: Graph, carried: list[Place], outputs: list[Place]) -> list[Step]:
        outer = self._steps, self._owned, self._lent, self._sizes
        self._lent = {place.buffer for place in carried}
        self._steps, self._owned, self._sizes = [], {*self._lent}, {**self._sizes}
        for value, place in zip(graph.inputs[::-1], carried[::-1]):
            self._put(value, place)
        self._carried.update(zip(graph.outputs, outputs))
        self._nodes(graph)
        self._assign([self._fetched(draft) for draft in self._fusion.fetches[graph]], outputs)
        for place in carried:
            self._contents[place.buffer] = []
        steps, (self._steps, self._owned, self._lent, self._sizes) = self._steps, outer
        return steps

    def _assign(self, values: Sequence[Fetched], places: Sequence[Place]) -> None:
        stores = [value.store(place) for value, place in zip(values, places)]
        self._emit(sequentialise(stores, self._owned if self._in_loop else None))
