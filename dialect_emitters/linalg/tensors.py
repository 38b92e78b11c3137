"""The unfused module: a pure `@main` on tensors, with one operation for each node that computes an array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.declarations import declared_call, declared_names
from ixir.dialect_emitters.kernels.algebra import plus
from ixir.dialect_emitters.kernels.expr import Const, Element, Var, find, walk
from ixir.dialect_emitters.kernels.lowering import at, define
from ixir.dialect_emitters.kernels.sort_keys import sort_keys
from ixir.dialect_emitters.linalg import named
from ixir.dialect_emitters.linalg.dynamic import DynamicEmitter
from ixir.dialect_emitters.linalg.elements import Elements, loops_over, position, tensor_type
from ixir.dialect_emitters.linalg.inlining import inlined_values
from ixir.dialect_emitters.linalg.merge_sort import sorted_positions
from ixir.dialect_emitters.linalg.named import Run
from ixir.dialect_emitters.linalg.preparation import Compact, prepare
from ixir.dialect_emitters.linalg.scalars import constant, from_index, reduced, term
from ixir.dialect_emitters.linalg.structured import for_loop, if_else, while_loop
from ixir.dialect_emitters.linalg.writes import Write, combined
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir
from ixir.dialect_emitters.signature import free_axes, parameters, signature
from ixir.frontend.ir import primitives as p
from ixir.frontend.ir.dtypes import BOOL, INT32, INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, bounds, capacity, is_static
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.frontend.ir.passes.free_shapes import is_dynamic
from ixir.frontend.ir.passes.joins import Concatenate, Pad, SourceAccess
from ixir.frontend.ir.primitives.indexing import Selection
from ixir.frontend.ir.primitives.reduction import identity


def module_text(function: Function, *, locations: bool, checks: bool = True) -> str:
    with mlir.fresh_context():
        return mlir.text(emit(function, prepare(function, checks=checks)), locations=locations)


def emit(function: Function, static: StaticFunction) -> Module:
    module, graph = ir.Module.create(), static.graph
    module.operation.attributes["ixir.signature"] = mlir.attribute(signature(function, static))
    with ir.InsertionPoint(module.body):
        types = [*map(tensor_type, parameters(graph))]
        with mlir.block(mlir.function("main", types, [*map(tensor_type, graph.outputs)]), types) as arguments:
            emitter, axes = _Emitter(graph, inlines=not static.has_free_axes), free_axes(graph)
            lengths = [_length(arguments[axes[x][0]], axes[x][1]) for x in graph.inputs if x.is_size]
            emitter.nodes(graph, [*arguments, *lengths])
            mlir.create("func.return", [*map(emitter.output, graph.outputs)])
    # `canonicalize` would also merge accesses, and lose their schemas. These fold constants and drop what is dead.
    mlir.rewrite(module, {"arith.index_cast": _round_trip})
    mlir.run_passes(module, ["sccp", "cse"])
    return module


def _length(tensor: Handle, axis: int) -> Handle:
    return from_index(mlir.value("tensor.dim", [tensor, mlir.index_constant(axis)], mlir.index_type())).handle


def _round_trip(cast: Operation) -> list[Handle] | None:
    source = cast.operands[0]
    if isinstance(source, ir.OpResult) and source.owner.operation.name == cast.name:
        original = source.owner.operands[0]
        is_lossless = mlir.scalar_type(INT64) in (source.type, original.type)
        return [original] if is_lossless and original.type == cast.result.type else None
    return None


def _marked(node: Node, result: Handle) -> Handle:
    """Put an access's schema on the operation that has this result."""
    assert isinstance(node.op, Selection)
    if schema := node.op.schema.attribute(node.operands[0].shape):
        result.owner.attributes["ixir.index"] = mlir.attribute(schema)
    return result


def _marked_with_all(accesses: Sequence[SourceAccess], result: Handle) -> Handle:
    result.owner.attributes["ixir.fused"] = mlir.attribute(tuple(schema.attribute(shape) for schema, shape in accesses))
    return result


def _as_vector(matrix: Value, axis: int) -> Value:
    """Return the vector to which a reshape has added this axis, or else the matrix."""
    is_lifted = matrix.shape[axis] == 1 and isinstance(matrix.op, p.Reshape) and matrix.operands[0].ndim == 1
    return matrix.operands[0] if is_lifted else matrix


def _while(head: Term, carried: list[Handle], trip: Callable[[list[Handle]], list[Handle]]) -> list[Handle]:
    """Emit a loop that runs while a flag is true. A trip gives the next flag, and then what is carried.

    IREE 3.14 matches a loop's results with its operands by position, even after dropping some. So the tensors go
    first, and the flag is an integer that the body reads, which nothing folds away.
    """
    order = sorted(range(len(carried)), key=lambda slot: not isinstance(carried[slot].type, ir.RankedTensorType))

    def restored(state: Sequence[Handle]) -> list[Handle]:
        return [state[order.index(slot)] for slot in range(len(carried))]

    def body(state: list[Handle]) -> list[Handle]:
        go, *results = trip(restored(state))
        return [*(results[slot] for slot in order), term(go, BOOL).where(term(state[-1], INT32), 0).handle]

    first = [*(carried[slot] for slot in order), head.convert(INT32).handle]
    return restored(while_loop(first, lambda state: term(state[-1], INT32).not_equal(0).handle, body).results)


class _Emitter(Elements):
    def __init__(self, graph: Graph, *, inlines: bool) -> None:
        super().__init__(inlined_values(graph) if inlines else set())
        self._declared = declared_names(graph)

    def nodes(self, graph: Graph, arguments: Sequence[Handle]) -> None:
        for value, argument in zip(graph.inputs, arguments):
            self.bind(value, argument)
        for node in graph.nodes:
            if not isinstance(node.op, p.Constant) and self.inlined.isdisjoint(node.results):
                with mlir.source(node.location):
                    for value, handle in zip(node.results, self._node(node)):
                        self.bind(value, handle)

    def output(self, value: Value) -> Handle:
        is_written = value.op is not None and bool(value.op.overwritten(value.operands))
        return DynamicEmitter(self).sized(value) if is_written and not is_static(value.shape) else self.tensor(value)

    def _region(self, graph: Graph, arguments: Sequence[Handle]) -> list[Handle]:
        with self.scope():
            self.nodes(graph, arguments)
            return [*map(self.carried, graph.outputs)]

    def _node(self, node: Node) -> Sequence[Handle]:
        if name := self._declared.get(node):
            operands = [*map(self.tensor, node.operands)]
            return list(declared_call(name, operands, [*map(tensor_type, node.results)]).results)
        if is_dynamic(node):
            return [DynamicEmitter(self).emit(node)]
        match node.op:
            case p.Loop() | p.While() | p.Cond():
                return self._control(node)
            case Compact():
                return self._compact(*node.operands)
            case p.Index(schema):
                return [_marked(node, self._read(node.result, schema, *node.operands))]
        return [self._plain(node) if capacity(node.result.shape) else self.tensor(node.result)]

    def _plain(self, node: Node) -> Handle:
        shape, dtype = bounds(node.result.shape), node.result.dtype
        match node.op, node.operands:
            case p.Update(), _:
                return Write(self, node, partial(_marked, node)).emit()
            case p.Transpose(perm), [x]:
                return named.transpose(self.tensor(x), perm)
            case p.Reshape(), [x]:
                return named.reshape(self.tensor(x), shape)
            case p.Broadcast(), [x]:
                return self._broadcast(x, shape)
            case p.Empty(), _:
                return named.fill(shape, constant(0, dtype).handle)
            case Concatenate(axis, writes), parts:
                return _marked_with_all(writes, named.concatenate([*map(self.tensor, parts)], axis, shape))
            case Pad(margins, writes), [x, item]:
                return _marked_with_all(writes, named.pad(self.tensor(x), margins, self.carried(item)))
            case p.Reduce(function, axes), [x]:
                return self._reduce(function, axes, x, shape)
            case p.Dot(), [a, _] if not capacity(a.shape):
                return named.fill(shape, constant(0, dtype).handle)
            case p.Dot(), [a, b]:
                return named.reshape(self._product(a, b, shape), shape)
            case p.Scan(function, axis), [x]:
                return self._scan(function, axis, x)
            case p.Sort(positions), [x]:
                return self._sort(x, positions=positions)
        loops = loops_over(node.result)
        expr = self.expanded(define(node, loops))
        return self.map(loops, expr) if loops else self(expr).handle

    def _read(self, result: Value, schema: p.Schema, x: Value, *keys: Value) -> Handle:
        loops = loops_over(result)
        if not (capacity(x.shape) and capacity(result.shape)):
            return self.map(loops, Const(0, x.dtype))
        places = self.places(schema, x, keys, loops)
        if loops:
            return self.map(loops, Element(x, places))
        return named.extract(self.tensor(x), [*map(self.index, places)])

    def _broadcast(self, x: Value, shape: Sequence[int]) -> Handle:
        if capacity(x.shape) == 1:
            return named.fill(shape, self(at(x, [Const(0)] * x.ndim)).handle)
        aligned = [1] * (len(shape) - x.ndim) + [*bounds(x.shape)]
        squeezed = named.reshape(self.tensor(x), [length for length in aligned if length != 1])
        return named.broadcast(squeezed, shape, [axis for axis, length in enumerate(aligned) if length == 1])

    def _reduce(self, function: str, axes: Sequence[int], x: Value, shape: Sequence[int]) -> Handle:
        start = constant(identity(function, x.dtype), x.dtype).handle
        if not capacity(x.shape):
            return named.fill(shape, start)
        loops = loops_over(x)
        expr, source = self.expanded(at(x, loops)), Element(x, loops)
        # An inlined test of one array's elements joins the body. Any other needs a tensor after all.
        arrays = [element for element in find(Element, [expr]) if element.value.shape]
        uses_position = any(isinstance(part, Var) for part in walk([expr], lambda part: part not in arrays))
        if (
            len(arrays) == 1
            and arrays[0].children == tuple(loops)
            and arrays[0].value.shape == x.shape
            and not uses_position
        ):
            source, tensor = arrays[0], self.tensor(arrays[0].value)
        else:
            expr, tensor = source, self.map(loops, expr)

        def step(item: Handle, total: Handle) -> Handle:
            with self.scope():
                self.terms[source] = term(item, source.dtype)
                return reduced(function, term(total, x.dtype), self(expr)).handle

        return named.reduce(tensor, axes, start, step)

    def _product(self, a: Value, b: Value, shape: Sequence[int]) -> Handle:
        """Emit a product with the ranks that linalg has: a vector is one again, and there is one batch axis at most."""
        if len(shape) > 2:
            left, right = (named.reshape(self.tensor(x), [capacity(shape[:-2]), *bounds(x.shape[-2:])]) for x in (a, b))
        else:
            left, right = self.tensor(_as_vector(a, 0)), self.tensor(_as_vector(b, 1))
        return named.product(left, right, constant(0, a.dtype).handle)

    def _scan(self, function: str, axis: int, x: Value) -> Handle:
        """Emit a loop that carries the running layer. Where that is one element, it is a scalar."""
        shape, source = bounds(x.shape), self.tensor(x)
        loop = Var(Const(shape[axis] - 1), shape[axis] - 1)

        def layer(place: Handle | int) -> list[Run]:
            return [Run(place) if a == axis else Run(0, length) for a, length in enumerate(shape)]

        def of_layers(state: list[Handle]) -> list[Handle]:
            runs = layer(self.index(plus(loop, 1)))
            running = combined(function, state[1], x.dtype, named.extract_slice(state[0], runs), x.dtype)
            return [named.insert_slice(running, state[0], runs), running]

        def of_elements(state: list[Handle]) -> list[Handle]:
            place = self.index(plus(loop, 1))
            running = updated(function, term(state[1], x.dtype), term(named.extract(state[0], [place]), x.dtype))
            return [named.insert(running.handle, state[0], place), running.handle]

        if capacity(shape) > shape[axis]:
            return self.loop(loop, [source, named.extract_slice(source, layer(0))], of_layers).results[0]
        line = named.reshape(source, [shape[axis]])
        scanned = self.loop(loop, [line, named.extract(line, [mlir.index_constant(0)])], of_elements).results[0]
        return named.reshape(scanned, shape)

    def _compact(self, mask: Value) -> list[Handle]:
        """Write each position after the true ones so far, where it stays only if it is true too."""
        (loop,), flags = loops_over(mask), self.tensor(mask)

        def step(state: list[Handle]) -> list[Handle]:
            count = position(state[0])
            is_true = term(named.extract(flags, [self.index(loop)]), mask.dtype)
            found = named.insert(self(loop).handle, state[1], count.handle)
            return [is_true.where(count + 1, count).handle, found]

        zeros = named.fill([loop.bound], constant(0).handle)
        count, positions = self.loop(loop, [mlir.index_constant(0), zeros], step).results
        return [from_index(count).handle, positions]

    def _sort(self, x: Value, *, positions: bool) -> Handle:
        loops = loops_over(x)

        def keys(coordinates: list[Handle]) -> list[Term]:
            with self.scope():
                self.positions.update(zip(loops, map(position, coordinates)))
                return [*map(self, sort_keys(at(x, loops)))]

        def precedes(first: list[Handle], second: list[Handle]) -> Term:
            *major, (a, b) = zip(keys(first), keys(second))
            return reduce(lambda rest, pair: pair[0].equal(pair[1]).where(rest, pair[0] < pair[1]), major[::-1], a < b)

        order = Value(x.shape, INT64)
        self.bind(order, sorted_positions(bounds(x.shape), precedes))
        return self.tensor(order) if positions else self.map(loops, at(x, [*loops[:-1], at(order, loops)]))

    def _control(self, node: Node) -> Sequence[Handle]:
        head, carried = at(node.operands[0]), [*map(self.carried, node.operands[1:])]
        match node.op:
            case p.Loop(body):
                loop = for_loop(self.index(head), carried, lambda i, state: self._region(body, [i.handle, *state]))
                return list(loop.results)
            case p.While(body):
                return _while(self(head), carried, partial(self._region, body))
        arms = (partial(self._region, region, carried) for region in node.op.regions.values())
        return list(if_else(self(head).handle, [handle.type for handle in carried], *arms).results)
