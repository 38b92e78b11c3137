"""Where each stored value lies as planning goes on, and which buffers may be overwritten."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, cast

from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, at_start, run_time_stride
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Element, Expr, Load, Var, find, volume, walk
from ixir.dialect_emitters.kernels.fusion import Draft, Fusion
from ixir.dialect_emitters.kernels.hazards import without_hazards
from ixir.dialect_emitters.kernels.lowering import length, open_loops
from ixir.dialect_emitters.kernels.parallel_copy import as_move, changes_nothing, sequentialise
from ixir.dialect_emitters.kernels.sizes import can_follow_sizes, dense_place, exact_place
from ixir.dialect_emitters.kernels.steps import Handover, Move, Place, Step, Store
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Dim, Extent, Graph, Node, Value, bound, capacity, is_fixed
from ixir.frontend.ir.primitives import Constant, Empty
from ixir.frontend.ir.strides import Order, dense_strides, is_nested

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


def new_place(value: Value, order: Order | None, reason: str) -> Place:
    """Return a new place for a value, padded to its bounds."""
    strides = tuple(map(Const, dense_strides(value.shape, order)))
    return Place(Buffer(value.dtype, capacity(value.shape), reason=reason), strides)


class Placement:
    """Overwrites a buffer only if it owns it and nothing later reads its contents. `steps` are the open region's."""

    def __init__(self, function: Function, fusion: Fusion, padded: int) -> None:
        self._function, self._fusion, self._padded = function, fusion, padded
        self.sizes: dict[Expr, Expr] = {}  # of the counts that the current region or one around it has made sizes of
        self.places: dict[Value, Place] = {}
        self._contents: dict[Buffer, list[Value]] = defaultdict(list)
        self._owned: set[Buffer] = set()  # what the current region may overwrite
        self._lent: set[Buffer] = set()  # those of them that it carries
        self._carried: dict[Value, Place] = {}  # where each output of a region must end
        self.steps: list[Step] = []
        self._in_loop = False  # whether one is around the current region
        self.blank: set[Buffer] = set()  # claimed for an empty array, and not yet handed to a step
        self.moved: set[Buffer] = set()  # these may end at another address, so they cannot be results

    def own(self, buffers: Iterable[Buffer]) -> None:
        self._owned.update(buffers)

    def keep_for_results(self, buffers: Iterable[Buffer]) -> None:
        """Give up all buffers but those among these that can become results."""
        self._owned = self._owned.intersection(buffers) - self.moved

    def size(self, dim: Dim) -> Expr:
        """Return a length that some kernel is about to use, in a form that no later step changes."""
        count = length(dim)
        if isinstance(dim, Extent) and count not in self.sizes:
            size = self._resolver()(count)
            if not size.is_size:
                buffer = Buffer(INT64, 1, reason="the length of an axis", holds_size=True)
                self.add(Store((), (dim.count.node,) if dim.count.node else (), buffer, ZERO, size))
                size = Load(buffer, ZERO, dim.count)
            self.sizes[count] = apply("minimum", apply("maximum", size, ZERO), Const(dim.bound))
        return self.sizes.get(count, count)

    def place_for(self, value: Value, order: Order | None, reason: str) -> Place:
        if not can_follow_sizes(value.dtype, capacity(value.shape), self._padded):
            return new_place(value, order, reason)
        return dense_place(value.dtype, [Var(self.size(dim), bound(dim)) for dim in value.shape], reason, order)

    def recycled(self, place: Place, fetched: Fetched, position: int) -> Place:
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

    def put(self, value: Value, place: Place) -> None:
        self.places[value] = place
        self._contents[place.buffer].append(value)

    def create(self, value: Value, order: Order | None, reason: str) -> Place:
        return self.adopt(value, self.place_for(value, order, reason))

    def adopt(self, value: Value, place: Place) -> Place:
        self._owned.add(place.buffer)
        self.put(value, place)
        return place

    def add(self, store: Store) -> None:
        if not (store.size and store.buffer.size) or changes_nothing(store):
            return
        *first, last = without_hazards(store)
        is_static = all(loop.is_static for loop in last.loops)
        if self._in_loop and is_static and first and last.reads == first[-1].writes:
            last = as_move(last)  # what has been set aside may be the whole of the new contents
        self._emit([*first, last])

    def _emit(self, stores: Iterable[Store]) -> None:
        for store in stores:
            self.steps.append(store)
            self.moved.update(store.buffers if isinstance(store, Move) else ())

    def _resolver(self) -> Substitution:
        return Substitution(self.sizes, self.loaded, self._fusion.definitions)

    def _loops_of(self, draft: Draft) -> list[Var]:
        """Return a draft's loops, with those of all that is inlined into it."""
        found: dict[Expr, None] = {}
        pending = [*draft.loops, *draft.exprs]
        while pending:
            new = [expr for expr in walk(pending, lambda expr: expr not in found) if expr not in found]
            found.update(dict.fromkeys(new))
            pending = [self._fusion.definitions[expr] for expr in new if expr in self._fusion.definitions]
        return [expr for expr in found if isinstance(expr, Var)]

    def fetched(self, draft: Draft) -> Fetched:
        # A stage may give these loops a buffer. In a loop, a length is seldom worth a step of its own.
        loops = self._loops_of(draft)
        varying = [loop for loop in loops if isinstance(loop.length, Element)]
        most = self._padded if len(varying) > 1 or not self._in_loop else _PADDED_IN_A_LOOP
        if varying and volume(loops) * INT64.itemsize > most:
            for loop in varying:
                self.size(Extent(cast(Element, loop.length).value, loop.bound))
        resolve = self._resolver()
        exprs = [*map(resolve, draft.exprs)]
        return Fetched(resolve.loops(draft.loops), [*map(resolve, draft.coordinates)], exprs, tuple(draft.nodes))

    def loaded(self, expr: Expr) -> Expr:
        if not isinstance(expr, Element):
            return expr
        value = expr.value
        if value not in self.places:
            assert isinstance(value.op, Constant)
            buffer = Buffer(value.dtype, capacity(value.shape), "constant", "a constant", value.op.array)
            self.places[value] = Place(buffer, tuple(map(Const, dense_strides(value.shape))))
        place = self.places[value]
        return Load(place.buffer, place.offset(expr.children), value)

    def _exact_place(self, value: Value) -> Place:
        lengths, reason = [*map(self.size, value.shape)], "a loop or a branch decides its lengths"
        return exact_place(value.dtype, capacity(value.shape), lengths, reason)

    def box(self, node: Node, box: Buffer) -> None:
        """Hand over the buffer in which an array lies if nothing else needs that, and otherwise a copy."""
        (value,), (draft,) = node.operands, self._fusion.fetches[node]
        place = self._exact_place(value)
        fetched = self.fetched(draft)
        alias, position = fetched.alias(value) or place, self._fusion.analysis.points[node].position
        buffer, is_dense = alias.buffer, alias.offset(fetched.coordinates) is place.offset(fetched.coordinates)
        is_own = buffer in self._owned - self._lent and buffer.kind == "scratch" and buffer.length
        if is_own and is_dense and not self._needed(buffer, position):
            self._owned.remove(buffer)
        else:
            buffer = place.buffer
            self._emit([replace(fetched.store(place), nodes=fetched.nodes or (node,))])
        self.steps.append(Handover((), (node,), buffer, box))

    def unbox(self, node: Node, box: Buffer) -> None:
        place = self.adopt(node.result, self._exact_place(node.result))
        self.moved.add(place.buffer)
        self.steps.append(Handover((), (node,), box, place.buffer))

    def destination(self, node: Node, draft: Draft) -> Place | None:
        """Return the carried buffer that an update pads an array into, if it is free, so that no padding is copied."""
        place, (x, new, *_) = self._carried.get(node.result), node.operands
        if place is None or not isinstance(x.op, Empty) or is_fixed(new.shape) or place.buffer not in self._owned:
            return None
        if place.buffer.kind != "scratch" or self._needed(place.buffer, self._fusion.analysis.points[node].position):
            return None
        value, *target = self.fetched(draft).exprs
        if any(load.buffer is place.buffer and load.offset is not place.offset(target) for load in find(Load, [value])):
            return None  # it would be set aside and copied back, where a new buffer only trades addresses
        self._contents[place.buffer] = []
        return place

    def claim(self, node: Node, slot: int, draft: Draft, taken: set[Buffer]) -> Place:
        """Return a place that holds an operand and that the node may overwrite: the operand's own, if possible."""
        value, fetched = node.operands[slot], self.fetched(draft)
        alias, position = fetched.alias(value), self._fusion.analysis.points[node].position
        if alias and alias.buffer in self._owned and alias.buffer not in taken:
            needed = self._needed(alias.buffer, position)
            visible = (node, slot) in self._function.visible_writes
            if visible or not (needed or alias.buffer.kind == "input"):
                for old in needed:
                    self._save(old, node)
                self._contents[alias.buffer] = []
                return alias
        place = self.place_for(value, draft.order, "it is written in place")
        self._owned.add(place.buffer)
        if isinstance(value.op, Empty) and place.buffer.size > _SMALL:
            self.blank.add(place.buffer)
        else:
            self.add(replace(fetched.store(place), nodes=fetched.nodes or (node,)))
        return place

    def _save(self, value: Value, node: Node) -> None:
        """Move a value out of the caller's array, which is about to change."""
        loops, coordinates = open_loops(value.shape, order := self._fusion.analysis.order(value))
        resolve = Substitution({length(dim): self.size(dim) for dim in value.shape})
        loops, coordinates = resolve.loops(loops), [*map(resolve, coordinates)]
        old = self.loaded(Element(value, coordinates))
        place = self.create(value, order, "it is needed after the array that held it is overwritten")
        self.add(Store(loops, (node,), place.buffer, place.offset(coordinates), old))

    def assign(self, values: Sequence[Fetched], places: Sequence[Place]) -> None:
        stores = [value.store(place) for value, place in zip(values, places)]
        self._emit(sequentialise(stores, self._owned if self._in_loop else None))

    @contextmanager
    def region(
        self, graph: Graph, carried: list[Place], outputs: list[Place], *, repeats: bool
    ) -> Iterator[list[Step]]:
        """Open a region that owns only what it carries, and give its steps. Its outputs are stored at the end."""
        outer = self.steps, self._owned, self._lent, self.sizes, self._in_loop
        self._in_loop |= repeats
        self._lent = {place.buffer for place in carried}
        self.steps, self._owned, self.sizes = [], {*self._lent}, {**self.sizes}
        for value, place in zip(graph.inputs[::-1], carried[::-1]):
            self.put(value, place)
        self._carried.update(zip(graph.outputs, outputs))
        yield self.steps
        self.assign([self.fetched(draft) for draft in self._fusion.fetches[graph]], outputs)
        for place in carried:
            self._contents[place.buffer] = []
        self.steps, self._owned, self._lent, self.sizes, self._in_loop = outer
