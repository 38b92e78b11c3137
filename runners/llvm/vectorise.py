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
_INSTRUCTIONS = {"math.sqrt", "math.absf", *_ROUNDINGS}
# The only branch in a body is the one that sets a check's flag.
_STRUCTURE = {"linalg.index", "linalg.yield", "memref.load", "memref.prefetch", "scf.if"}
_FREE = {"arith.constant", "arith.index_cast", "linalg.index", "linalg.yield", "memref.prefetch"}
_DIVISIONS = {"arith.divsi", "arith.divui", "arith.remsi", "arith.remui"}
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
    """Return whether the processor or libm would take a vector's lanes one at a time."""
    if operation.name in _DIVISIONS:
        divisor = operation.operands[1]
        return not (isinstance(divisor, ir.OpResult) and divisor.owner.operation.name == "arith.constant")
    is_call = operation.name.startswith(("math.", "arith.remf")) and operation.name not in _INSTRUCTIONS
    return is_call and not is_expanded(operation)


def _reduction(body: list[Operation], old: Handle) -> list[Operation] | None:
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
    if old != body[-1].operands[0] or not (len(chain) == 1 or is_of_bools):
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


class _VectorLoop:
    """A `linalg.generic` with one loop, all of whose operations have vector forms."""

    def __init__(
        self, body: list[Operation], views: dict[Handle, StridedMemref], chain: list[Operation], streams: bool
    ) -> None:
        """`views` are by block argument, and the output's is last. `chain` is empty unless the loop reduces."""
        self._body, self._views, self._chain, self._streams = body, views, chain, streams
        *_, (self._old, self._output) = views.items()
        self._parts = _parts(self._old.type)
        self._trips = next(view.sizes[0] for view in views.values() if view.sizes)

    @staticmethod
    def of(generic: Operation) -> _VectorLoop | None:
        block = generic.regions[0].blocks[0]
        arguments, body = block.arguments, [inner.operation for inner in block.operations]
        views = {argument: view for argument, x in zip(arguments, generic.operands) if (view := StridedMemref.of(x))}
        if len(views) < len(arguments) or len(generic.attributes["iterator_types"]) != 1:
            return None
        if not (all(_fits_lanes(x.type) for x in arguments) and all(map(_has_vector_form, body))):
            return None
        *inputs, output = views.values()
        chain = [] if output.strides else _reduction(body, arguments[len(inputs)])
        is_scattered = output.strides not in ((), (1,))
        if chain is None or not all(view.strides for view in inputs):
            return None
        if is_scattered and is_complex(arguments[len(inputs)].type):
            return None
        loop = _VectorLoop(body, views, chain, STREAMING in generic.attributes)
        is_interleaved = any(1 < abs(view.strides[0]) <= thresholds.WIDEST_INTERLEAVED for view in inputs)
        is_short = isinstance(loop._trips, int) and loop._trips < thresholds.SHORTEST_VECTOR_LOOP
        only_moves = is_complex(loop._old.type) and not any(op.name.startswith("complex.") for op in body)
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
            return CACHE_LINE // _bytes(self._old.type)
        floats = [x.type for op in self._body for x in op.results if isinstance(x.type, ir.FloatType)]
        widest = max(map(_bytes, [*floats, *(argument.type for argument in self._views)]))
        waits = self._weight <= thresholds.HEAVY_BODY and (self._chain or self._weight > thresholds.LIGHT_BODY)
        step = 2 * thresholds.VECTOR_STEP if waits else thresholds.VECTOR_STEP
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
        return has_end and is_plain and not self._streams and any(map(is_expanded, self._body))

    def emit(self) -> None:
        trips, width, start = self._trips, self._width(), mlir.index_constant(0)
        if isinstance(trips, int):
            width = min(width, _power_of_two(trips))
        totals = [splat(self._identity(), width * self._parts)] if self._chain else []
        if self._has_masked_end(width):
            end = vector_ops.as_index(trips)
            totals = vector_ops.loop(
                start, end, width, totals, lambda at, carried: self._step(at, width, carried, Rest(at, end, width))
            )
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
                totals, start = self._run(start, end, narrower, [self._reduced_to(x, narrower) for x in totals]), end
        if totals:
            self._finish(self._reduced_to(totals[0], 1))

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
                is_old = view.memory == self._output.memory
                step.vectors[argument] = mlir.value("llvm.freeze", [read], read.type) if is_old else read
                step.loaded.add(argument)
        step.run([operation for operation in self._body[:-1] if operation not in self._chain])
        if not self._chain:
            result = step.vector(self._body[-1].operands[0])
            result = result if count == step.width else _picked(result, result, range(count), self._parts)
            operands = [result, self._output.memory, self._output.position(start)]
            if is_complex(self._old.type):
                complex_lanes.write(*operands)
            elif rest:
                rest.store(result, self._output)
            elif self._output.strides != (1,):
                self._output.scatter(result, start)
            elif self._streams and count * _bytes(self._old.type) % CACHE_LINE == 0:
                vector_ops.stream(*operands)
            else:
                mlir.create("vector.store", operands)
            return []
        (total,), items = totals, step.vector(self._combiner.operands[1])
        if is_complex(self._old.type):
            items = complex_lanes.joined(items, step.vector(self._chain[1].operands[1]))
        if count < (width := width_of(total) // self._parts):
            padding = splat(self._identity(), width_of(items))
            items = _picked(items, padding, (n if n < count else step.width for n in range(width)), self._parts)
        combined = self._combined(total, items)
        return [mlir.value("arith.select", [rest.mask(), combined, total], total.type) if rest else combined]

    @property
    def _combiner(self) -> Operation:
        return self._chain[0 if is_complex(self._old.type) else len(self._chain) // 2]

    def _combined(self, left: Handle, right: Handle) -> Handle:
        """Combine two totals without the licence to reorder, so that the order is the same on every machine."""
        flags = (
            {"fastmath": self._combiner.attributes["fastmath"]}
            if self._combiner.name.endswith(("imumf", "numf"))
            else {}
        )
        return mlir.value(self._combiner.name, [left, right], left.type, **flags)

    def _reduced_to(self, total: Handle, width: int) -> Handle:
        while (half := width_of(total) // 2) >= width * self._parts:
            total = self._combined(*(shuffle(total, total, range(first, first + half)) for first in (0, half)))
        return total

    def _before(self) -> Handle:
        """Return the total before the loop, as the combiner takes it."""
        old = mlir.value("memref.load", [self._output.memory, self._output.position()], self._old.type)
        if len(self._chain) == 1 or is_complex(old.type):
            return old
        zero = mlir.value("arith.constant", [], old.type, value=ir.IntegerAttr.get(old.type, 0))
        return _like(self._chain[0], [old, zero], self._chain[0].result.type)

    def _identity(self) -> Handle:
        kind, identity = self._combiner.result.type, _IDENTITIES.get(self._combiner.name)
        if identity is None:
            return self._before()
        attribute = ir.FloatAttr if isinstance(identity, float) else ir.IntegerAttr
        return mlir.value("arith.constant", [], kind, value=attribute.get(kind, identity))

    def _finish(self, lanes: Handle) -> None:
        before = complex_lanes.parts_of(self._before()) if is_complex(self._old.type) else [self._before()]
        parts = [self._combined(part, vector_ops.lane(lanes, number)) for number, part in enumerate(before)]
        total = parts[0] if len(self._chain) == 1 else _like(self._chain[-1], parts, self._old.type)
        mlir.create("memref.store", [total, self._output.memory, self._output.position()])


class _VectorBody:
    """A body's operations on vectors. What is the same in every lane stays a scalar until a vector needs it."""

    def __init__(self, start: Handle, count: int, rest: Rest | None) -> None:
        self._start, self._count, self.width, self._rest = start, count, _power_of_two(count), rest
        self._scalars: dict[Handle, Handle] = {}
        self.vectors: dict[Handle, Handle] = {}
        self.loaded: set[Handle] = set()  # what depends on the contents of memory

    def widened(self, vector: Handle, parts: int = 1) -> Handle:
        picks = (min(number, self._count - 1) for number in range(self.width))
        return vector if self._count == self.width else _picked(vector, vector, picks, parts)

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
                    lanes = self._rest.lanes() if self._rest else self.widened(vector_ops.series(self._count))
                    self.vectors[result] = arith("addi", splat(self._start, self.width), lanes)
                case "memref.load" if is_complex(result.type):
                    self.vectors[result] = complex_lanes.load_or_gather(operands[0], self.vector(operands[1]))
                case "memref.load":
                    read = (
                        vector_ops.gather
                        if operands[1] in self.loaded or self._count < 8
                        else vector_ops.load_or_gather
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
        for number in range(0, self._count, CACHE_LINE // _bytes(memory.type.element_type)):
            mlir.create(operation.name, [memory, arith("addi", first, number)], attributes=attributes)
