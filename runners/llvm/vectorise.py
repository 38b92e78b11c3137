"""Each innermost `linalg.generic` as a loop on vectors.

LLVM's own vectoriser stops at a prefetch or a rare branch, waits on one chain of a polynomial at a time, and
multiplies the code by unrolling. It is better at interleaved elements and at loops of a few trips, so it keeps those.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.nests import STREAMING
from ixir.dialect_emitters.cpu.thresholds import CACHE_LINE
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir
from ixir.runners.llvm import complex_lanes, vector_ops
from ixir.runners.llvm.complex_lanes import is_complex
from ixir.runners.llvm.masked_end import Rest
from ixir.runners.llvm.vector_math import is_expanded
from ixir.runners.llvm.vector_ops import StridedMemref, arith, shuffle, splat, vector_type, width_of

_ROUNDINGS = {"math.floor", "math.ceil", "math.trunc", "math.roundeven"}
_INSTRUCTIONS = {"math.sqrt", "math.absf", "math.ctpop", "math.ipowi", *_ROUNDINGS}
# The only branch in a body is the one that sets a check's flag.
_STRUCTURE = {"linalg.index", "linalg.yield", "memref.load", "memref.prefetch", "scf.if"}
_FREE = {"arith.constant", "arith.index_cast", "linalg.index", "linalg.yield", "memref.prefetch"}
_IDENTITIES: dict[str, float] = {
    "arith.addf": -0.0, "arith.mulf": 1.0, "arith.maximumf": -math.inf, "arith.minimumf": math.inf,
    "arith.addi": 0, "arith.xori": 0, "arith.muli": 1,
}  # fmt: skip
# For these, the total so far serves as an identity.
_IDEMPOTENT = {"arith.andi", "arith.ori", "arith.maxsi", "arith.maxui", "arith.minsi", "arith.minui"}
_IDEMPOTENT |= {"arith.maxnumf", "arith.minnumf"}


def vectorise(module: Module) -> None:
    module.context.get_dialect_descriptor("vector")  # loads it
    for generic in mlir.operations(module, "linalg.generic"):
        if loop := _VectorLoop.of(generic):
            with ir.InsertionPoint(generic), generic.location:
                loop.emit()
            generic.erase()
        else:
            for prefetch in mlir.operations(generic, "memref.prefetch"):
                prefetch.erase()


def _fits_lanes(element: Any) -> bool:
    """Return whether a vector lies in memory as its elements do. An `i1` takes a byte, but only a bit of a vector."""
    return bool(getattr(element, "width", 64) > 1)


def _has_vector_form(operation: Operation) -> bool:
    if operation.name == "memref.load":
        return vector_ops.is_flat(operation.operands[0]) and _fits_lanes(operation.result.type)
    if _sees_complex(operation):
        return operation.name in complex_lanes.OPERATIONS or operation.name == "linalg.yield"
    return operation.name.startswith(("arith.", "math.")) or operation.name in _STRUCTURE


def _sees_complex(operation: Operation) -> bool:
    return any(is_complex(x.type) for x in (*operation.operands, *operation.results))


def _is_serial(operation: Operation) -> bool:
    """Return whether libm would take a vector's lanes one at a time."""
    is_call = operation.name.startswith(("math.", "arith.remf")) and operation.name not in _INSTRUCTIONS
    return is_call and not is_expanded(operation)


def _reduction(body: list[Operation], old: Handle, new: Handle) -> list[Operation] | None:
    """Return the operations from the old total to the new, if they may be reordered: a combiner, and a bool's casts."""
    if is_complex(old.type):
        return complex_lanes.additions(body, old)
    chain: list[Operation] = []
    while len(uses := list(old.uses)) == 1 and uses[0].operand_number == 0 and uses[0].owner.operation != body[-1]:
        chain.append(uses[0].owner.operation)
        if len(chain[-1].results) != 1:
            return None
        old = chain[-1].result
    is_of_bools = len(chain) == 3 and (chain[0].name, chain[2].name) == ("arith.cmpi", "arith.extui")
    if old != new or not (len(chain) == 1 or is_of_bools):
        return None
    combiner = chain[len(chain) // 2]
    if combiner.name in ("arith.addf", "arith.mulf") and "reassoc" not in str(combiner.attributes["fastmath"]):
        return None
    return chain if combiner.name in _IDENTITIES or combiner.name in _IDEMPOTENT else None


def _like(operation: Operation, operands: list[Handle], result: Any) -> Handle:
    attributes = {name: operation.attributes[name] for name in operation.attributes}
    return ir.Operation.create(operation.name, [result], operands, attributes).result


def _bytes(element: Any) -> int:
    if is_complex(element):
        return 2 * _bytes(element.element_type)
    return max(int(getattr(element, "width", 64)) // 8, 1)


def _parts(element: Any) -> int:
    """Return the lanes that one element takes."""
    return 2 if is_complex(element) else 1


def _picked(first: Handle, second: Handle, picks: Iterable[int], parts: int) -> Handle:
    return shuffle(first, second, (pick * parts + part for pick in picks for part in range(parts)))


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


class _Total:
    """An output that a loop reduces into. A vector of totals stands for it until the loop ends."""

    def __init__(self, old: Handle, view: StridedMemref, chain: list[Operation]) -> None:
        self._kind, self._view, self.chain, self._parts = old.type, view, chain, _parts(old.type)
        self._combiner = chain[0 if is_complex(old.type) else len(chain) // 2]

    def start(self, width: int) -> Handle:
        return splat(self._identity(), width * self._parts)

    def advanced(self, total: Handle, step: _VectorBody) -> Handle:
        items = step.vector(self._combiner.operands[1])
        if is_complex(self._kind):
            items = complex_lanes.joined(items, step.vector(self.chain[1].operands[1]))
        if step.count < (width := width_of(total) // self._parts):
            padding = splat(self._identity(), width_of(items))
            items = _picked(items, padding, (n if n < step.count else step.width for n in range(width)), self._parts)
        combined = self._combined(total, items)
        return mlir.value("arith.select", [step.rest.mask(), combined, total], total.type) if step.rest else combined

    def _combined(self, left: Handle, right: Handle) -> Handle:
        """Combine two totals without the licence to reorder, so that the order is the same on every machine."""
        name = self._combiner.name
        flags = {"fastmath": self._combiner.attributes["fastmath"]} if name.endswith(("imumf", "numf")) else {}
        return mlir.value(name, [left, right], left.type, **flags)

    def reduced_to(self, total: Handle, width: int) -> Handle:
        while (half := width_of(total) // 2) >= width * self._parts:
            total = self._combined(*(shuffle(total, total, range(first, first + half)) for first in (0, half)))
        return total

    def _before(self) -> Handle:
        """Return the total before the loop, as the combiner takes it."""
        old = mlir.value("memref.load", [self._view.memory, self._view.position()], self._kind)
        if len(self.chain) == 1 or is_complex(old.type):
            return old
        zero = mlir.value("arith.constant", [], old.type, value=ir.IntegerAttr.get(old.type, 0))
        return _like(self.chain[0], [old, zero], self.chain[0].result.type)

    def _identity(self) -> Handle:
        kind, identity = self._combiner.result.type, _IDENTITIES.get(self._combiner.name)
        if identity is None:
            return self._before()
        attribute = ir.FloatAttr if isinstance(identity, float) else ir.IntegerAttr
        return mlir.value("arith.constant", [], kind, value=attribute.get(kind, identity))

    def finish(self, total: Handle) -> None:
        lanes = self.reduced_to(total, 1)
        before = complex_lanes.parts_of(self._before()) if is_complex(self._kind) else [self._before()]
        parts = [self._combined(part, vector_ops.lane(lanes, number)) for number, part in enumerate(before)]
        result = parts[0] if len(self.chain) == 1 else _like(self.chain[-1], parts, self._kind)
        mlir.create("memref.store", [result, self._view.memory, self._view.position()])


class _VectorLoop:
    """A `linalg.generic` with one loop, all of whose operations have vector forms."""

    def __init__(
        self, body: list[Operation], views: dict[Handle, StridedMemref], totals: list[_Total], streams: bool
    ) -> None:
        """`views` are by block argument, with the outputs' last. Either all of those have `totals`, or none."""
        self._body, self._views, self._totals, self._streams = body, views, totals, streams
        self._outputs = [*views.values()][-len(body[-1].operands) :]
        self._trips = next(view.sizes[0] for view in views.values() if view.sizes)

    @staticmethod
    def of(generic: Operation) -> _VectorLoop | None:
        block = generic.regions[0].blocks[0]
        arguments, body = [*block.arguments], [inner.operation for inner in block.operations]
        views = {argument: view for argument, x in zip(arguments, generic.operands) if (view := StridedMemref.of(x))}
        if len(views) < len(arguments) or len(generic.attributes["iterator_types"]) != 1:
            return None
        if not (all(_fits_lanes(x.type) for x in arguments) and all(map(_has_vector_form, body))):
            return None
        news = [*body[-1].operands]
        inputs, olds = [views[x] for x in arguments[: -len(news)]], arguments[-len(news) :]
        reduced = [(old, _reduction(body, old, new)) for old, new in zip(olds, news) if not views[old].strides]
        totals = [_Total(old, views[old], chain) for old, chain in reduced if chain]
        is_scattered = any(views[old].strides not in ((), (1,)) for old in olds)
        if len(totals) != len(reduced) or len(totals) not in (0, len(olds)) or not all(x.strides for x in inputs):
            return None
        has_complex = any(is_complex(old.type) for old in olds)
        if has_complex and (is_scattered or olds[1:]):
            return None
        loop = _VectorLoop(body, views, totals, STREAMING in generic.attributes)
        is_interleaved = any(1 < abs(view.strides[0]) <= thresholds.WIDEST_INTERLEAVED for view in inputs)
        is_short = isinstance(loop._trips, int) and loop._trips < thresholds.SHORTEST_VECTOR_LOOP
        only_moves = has_complex and not any(op.name.startswith("complex.") for op in body)
        # Taking bytes into lanes one by one costs more than all else in a light body.
        looks_up_bytes = any(op.name == "memref.load" and _bytes(op.result.type) == 1 for op in body)
        is_awkward = (
            (looks_up_bytes and loop._weight <= thresholds.GATHER_LANES)
            or is_scattered
            or is_interleaved
            or is_short
            or only_moves
            or any(map(_is_serial, body))
        )
        return None if is_awkward and not any(map(is_expanded, body)) else loop

    def _width(self) -> int:
        """Return enough lanes to hide the latency of a chain, unless the body is long or reads lane by lane."""
        is_strided = any(abs(stride) > 1 for view in self._views.values() for stride in view.strides)
        if is_strided or any(op.name == "memref.load" or _is_serial(op) for op in self._body):
            return thresholds.GATHER_LANES
        if self._streams:
            return CACHE_LINE // _bytes(self._body[-1].operands[0].type)
        floats = [x.type for op in self._body for x in op.results if isinstance(x.type, ir.FloatType)]
        widest = max(map(_bytes, [*floats, *(argument.type for argument in self._views)]))
        has_chain = len(self._totals) == 1 or (not self._totals and self._weight > thresholds.LIGHT_BODY)
        step = thresholds.VECTOR_STEP * (2 if has_chain and self._weight <= thresholds.HEAVY_BODY else 1)
        return min(step // widest, thresholds.MOST_LANES)

    @property
    def _weight(self) -> int:
        """Roughly the body's instructions."""
        return sum(thresholds.POLYNOMIAL if is_expanded(op) else 1 for op in self._body if op.name not in _FREE)

    def _has_masked_end(self, width: int) -> bool:
        """Return whether the last few iterations share the others' code, which is too long to compile twice."""
        has_end = not isinstance(self._trips, int) or (self._trips > width and self._trips % width > 0)
        is_plain = all(
            view.strides in ((), (1,)) and not is_complex(x.type) and _bytes(x.type) >= 4
            for x, view in self._views.items()
        )
        return has_end and is_plain and not self._streams and sum(map(is_expanded, self._body)) > 1

    def _fits_registers(self, trips: int) -> bool:
        """Return whether the loop updates a short row of totals. Written out, that stays in registers across rows."""
        old, view = [*self._views.items()][-1]
        is_on_stack = isinstance(view.memory, ir.OpResult) and view.memory.owner.operation.name == "memref.alloca"
        is_small = trips * _bytes(old.type) <= thresholds.REGISTER_ROW and self._weight <= thresholds.LIGHT_BODY
        return is_on_stack and is_small and any(old.uses) and not self._totals

    def emit(self) -> None:
        trips, width, start = self._trips, self._width(), mlir.index_constant(0)
        if isinstance(trips, int):
            width = min(width, _power_of_two(trips))
        totals = [total.start(width) for total in self._totals]
        if self._has_masked_end(width):
            end = vector_ops.as_index(trips)
            totals = vector_ops.loop(
                start, end, width, totals, lambda at, carried: self._step(at, width, carried, Rest(at, end, width))
            )
        elif isinstance(trips, int) and self._fits_registers(trips):
            for first in range(0, trips, width):
                self._step(mlir.index_constant(first), min(width, trips - first), [])
        elif isinstance(trips, int):
            end = mlir.index_constant(trips - trips % width)
            if trips >= width:
                totals = self._run(start, end, width, totals)
            if trips % width:
                totals = self._step(end, trips % width, totals)
        else:
            is_short = self._weight <= thresholds.LIGHT_BODY and width > thresholds.GATHER_LANES
            for narrower in (width, 4, 1) if is_short else (width, 1):
                end = arith("andi", trips, -narrower)
                totals = [total.reduced_to(vector, narrower) for total, vector in zip(self._totals, totals)]
                totals, start = self._run(start, end, narrower, totals), end
        for total, vector in zip(self._totals, totals):
            total.finish(vector)

    def _run(self, begin: Handle, end: Handle, width: int, totals: list[Handle]) -> list[Handle]:
        return vector_ops.loop(begin, end, width, totals, lambda start, carried: self._step(start, width, carried))

    def _step(self, start: Handle, count: int, totals: list[Handle], rest: Rest | None = None) -> list[Handle]:
        """Emit `count` iterations at once. LLVM handles odd widths badly, so spare lanes repeat the last iteration."""
        step = _VectorBody(start, count, rest)
        for argument, view in self._views.items():
            if view.strides and any(argument.uses):
                if is_complex(argument.type):
                    read = step.widened(complex_lanes.read(view, start, count), 2)
                else:
                    read = rest.load(view) if rest else step.widened(view.read(start, count))
                # Seeing an old element stored back, LLVM would mask the store, which is slow on AMD's cores.
                is_old = any(view.memory == output.memory for output in self._outputs)
                step.vectors[argument] = mlir.value("llvm.freeze", [read], read.type) if is_old else read
                step.loaded.add(argument)
        step.run([x for x in self._body[:-1] if not any(x in total.chain for total in self._totals)])
        for new, output in () if self._totals else zip(self._body[-1].operands, self._outputs):
            self._store(new, output, step)
        return [total.advanced(vector, step) for total, vector in zip(self._totals, totals)]

    def _store(self, new: Handle, output: StridedMemref, step: _VectorBody) -> None:
        result, count = step.vector(new), step.count
        result = result if count == step.width else _picked(result, result, range(count), _parts(new.type))
        operands = [result, output.memory, output.position(step.start)]
        if is_complex(new.type):
            complex_lanes.write(*operands)
        elif step.rest:
            step.rest.store(result, output)
        elif output.strides != (1,):
            output.scatter(result, step.start)
        elif self._streams and count * _bytes(new.type) % CACHE_LINE == 0:
            vector_ops.stream(*operands)
        else:
            mlir.create("vector.store", operands)


class _VectorBody:
    """A body's operations on vectors. What is the same in every lane stays a scalar until a vector needs it."""

    def __init__(self, start: Handle, count: int, rest: Rest | None) -> None:
        self.start, self.count, self.width, self.rest = start, count, _power_of_two(count), rest
        self._scalars: dict[Handle, Handle] = {}
        self.vectors: dict[Handle, Handle] = {}
        self.loaded: set[Handle] = set()  # what depends on the contents of memory

    def widened(self, vector: Handle, parts: int = 1) -> Handle:
        picks = (min(number, self.count - 1) for number in range(self.width))
        return vector if self.count == self.width else _picked(vector, vector, picks, parts)

    def vector(self, value: Handle) -> Handle:
        if value in self.vectors:
            return self.vectors[value]
        repeated = complex_lanes.repeated if is_complex(value.type) else splat
        return repeated(self._scalars.get(value, value), self.width)

    def run(self, operations: list[Operation]) -> None:
        for operation in operations:
            operands = list(operation.operands)
            if operation.name == "memref.prefetch":
                self._prefetch(operation)
                continue
            if operation.name == "scf.if":
                self._set_flag(operation)
                continue
            result = operation.result
            if operation.name == "memref.load" or not self.loaded.isdisjoint(operands):
                self.loaded.add(result)
            match operation.name:
                case "linalg.index":
                    lanes = self.rest.lanes() if self.rest else self.widened(vector_ops.series(self.count))
                    self.vectors[result] = arith("addi", splat(self.start, self.width), lanes)
                case "memref.load" if is_complex(result.type):
                    self.vectors[result] = complex_lanes.load_or_gather(operands[0], self.vector(operands[1]))
                case "memref.load":
                    read = (
                        vector_ops.gather if operands[1] in self.loaded or self.count < 8 else vector_ops.load_or_gather
                    )
                    self.vectors[result] = read(operands[0], self.vector(operands[1]))
                case _ if _sees_complex(operation) and any(operand in self.vectors for operand in operands):
                    self.vectors[result] = complex_lanes.on_vectors(operation, [*map(self.vector, operands)])
                case _ if any(operand in self.vectors for operand in operands):
                    kind = vector_type(self.width, result.type)
                    self.vectors[result] = _like(operation, [*map(self.vector, operands)], kind)
                case _:
                    self._scalars[result] = _like(operation, [self._scalars.get(x, x) for x in operands], result.type)

    def _set_flag(self, branch: Operation) -> None:
        operands = [self._scalars.get(x, x) for x in mlir.operations(branch, "memref.store")[0].operands]

        def store() -> None:
            mlir.create("memref.store", operands)

        if_else(vector_ops.across("or", self.vector(branch.operands[0])), [], store)

    def _prefetch(self, operation: Operation) -> None:
        """Emit one prefetch a cache line, since the positions are neighbours."""
        memory, position = operation.operands
        first = vector_ops.lane(self.vector(position), 0)
        attributes = {name: operation.attributes[name] for name in operation.attributes}
        for number in range(0, self.count, CACHE_LINE // _bytes(memory.type.element_type)):
            mlir.create(operation.name, [memory, arith("addi", first, number)], attributes=attributes)
