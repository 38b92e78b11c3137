"""The unfused module: a pure `@main` on tensors, with one operation for each node of the graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.declarations import declared_call, declared_names
from ixir.dialect_emitters.kernels.algebra import terms_of
from ixir.dialect_emitters.kernels.expr import Const, Element, Expr, Reduction, Var, find, walk
from ixir.dialect_emitters.kernels.lowering import at, define, selected
from ixir.dialect_emitters.kernels.sorting import sort_keys
from ixir.dialect_emitters.linalg.merge_sort import sorted_positions
from ixir.dialect_emitters.linalg.scalars import constant, from_index, reduced, term, to_index
from ixir.dialect_emitters.linalg.structured import (
    Evaluator,
    for_loop,
    generic,
    if_else,
    loop_position,
    while_loop,
)
from ixir.dialect_emitters.mlir import DYNAMIC, Handle, Module, Operation, ir
from ixir.dialect_emitters.signature import signature
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, bounds, capacity
from ixir.frontend.ir.passes.checkify import StaticFunction, make_static
from ixir.frontend.ir.primitives import Cond, Constant, Loop, Reshape, Scan, Sort, Transpose, Update, While
from ixir.frontend.ir.primitives.indexing import Selection
from ixir.frontend.ir.primitives.reduction import identity


def module_text(function: Function, *, locations: bool, checks: bool = True) -> str:
    with mlir.fresh_context():
        return mlir.text(emit(function, make_static(function, checks=checks)), locations=locations)


def emit(function: Function, static: StaticFunction) -> Module:
    module, graph = ir.Module.create(), static.graph
    module.operation.attributes["ixir.signature"] = mlir.attribute(signature(function, static))
    with ir.InsertionPoint(module.body):
        types = [*map(tensor_type, graph.inputs)]
        main = mlir.function("main", types, [*map(tensor_type, graph.outputs)])
        with mlir.block(main, types) as arguments:
            mlir.create("func.return", _Tensors(main, declared_names(graph)).graph(graph, arguments))
    return module


def tensor_type(value: Value, shape: Sequence[int] | None = None) -> Any:
    return ir.RankedTensorType.get(bounds(value.shape) if shape is None else shape, mlir.scalar_type(value.dtype))


def _loops(value: Value) -> list[Var]:
    return [Var(Const(length), length) for length in bounds(value.shape)]


def _extract(tensor: Handle, positions: Sequence[Handle] = ()) -> Handle:
    return mlir.value("tensor.extract", [tensor, *positions], tensor.type.element_type)


class _Tensors(Evaluator):
    def __init__(self, main: Operation, declared: dict[Node, str]) -> None:
        super().__init__()
        self._main, self._declared = main, declared
        self._tensors: dict[Value, Handle] = {}

    def graph(self, graph: Graph, arguments: Sequence[Handle]) -> list[Handle]:
        self._tensors.update(zip(graph.inputs, arguments))
        for node in graph.nodes:
            if not isinstance(node.op, Constant):
                with mlir.source(node.location), self.scope():
                    operation = self._node(node)
                if isinstance(node.op, Selection) and (schema := node.op.schema.attribute(node.operands[0].shape)):
                    operation.attributes["ixir.index"] = mlir.attribute(schema)
                self._tensors.update(zip(node.results[::-1], list(operation.results)[::-1]))
        return [self._tensor(output) for output in graph.outputs]

    def _tensor(self, value: Value) -> Handle:
        """Return a value's tensor. A constant becomes one only when something first needs it."""
        if value not in self._tensors:
            assert isinstance(value.op, Constant)
            kind = tensor_type(value)
            with ir.InsertionPoint.at_block_begin(self._main.regions[0].blocks[0]):
                made = (
                    mlir.value("arith.constant", [], kind, value=mlir.dense(value.op.array, kind))
                    if capacity(value.shape)
                    else mlir.value("tensor.empty", [], kind)
                )
            self._tensors[value] = made
        return self._tensors[value]

    def read(self, expr: Expr) -> Term:
        assert isinstance(expr, Element)
        return term(_extract(self._tensor(expr.value), [*map(self.index, expr.children)]), expr.dtype)

    def _node(self, node: Node) -> Operation:
        if name := self._declared.get(node):
            return declared_call(name, [*map(self._tensor, node.operands)], [*map(tensor_type, node.results)])
        match node.op:
            case Transpose(perm):
                return self._transpose(node, perm)
            case Reshape() if capacity(node.result.shape):
                return self._reshape(node)
            case Update() as op:
                return self._insert_slice(node, op) or self._scatter(node, op)
            case Scan(function, axis):
                return self._scan(node, function, axis)
            case Loop() | While() | Cond():
                return self._control(node)
            case Sort(positions):
                return self._sort(node, positions)
        loops = _loops(node.result)
        return self._generic(node.result, loops, define(node, loops))

    def _generic(self, result: Value, loops: list[Var], expr: Expr) -> Operation:
        output, inner = mlir.value("tensor.empty", [], tensor_type(result)), []
        reduction = expr if isinstance(expr, Reduction) else None
        if reduction:
            start = Const(identity(reduction.function, reduction.dtype), reduction.dtype)
            if not all(loop.bound for loop in reduction.loops) or not capacity(result.shape):
                return self._generic(result, loops, start)
            output, inner, expr = self._fill(output, start), list(reduction.loops), reduction.body
        dims = {loop: ir.AffineDimExpr.get(place) for place, loop in enumerate([*loops, *inner])}
        maps = {e: m for e in find(Element, [expr]) if (m := _affine(e, dims)) is not None}

        def body(elements: list[Handle], old: Handle) -> Handle:
            with self.scope():
                self.terms.update({element: term(item, element.dtype) for element, item in zip(maps, elements)})
                used = set(walk([expr], lambda e: e not in maps))
                self.terms.update({loop: loop_position(place) for place, loop in enumerate(dims) if loop in used})
                return (
                    reduced(reduction.function, term(old, result.dtype), self(expr)) if reduction else self(expr)
                ).handle

        inputs = [(self._tensor(element.value), indices) for element, indices in maps.items()]
        if reduction and not set(inner) <= {child for element in maps for child in element.children}:
            # Nothing else tells linalg how long the reduction's loops are.
            extent = mlir.value("tensor.empty", [], tensor_type(result, [loop.bound for loop in inner]))
            inputs.append((extent, [dims[loop] for loop in inner]))
        return generic(inputs, (output, [dims[loop] for loop in loops]), [loop in inner for loop in dims], body)

    def _fill(self, output: Handle, item: Const) -> Handle:
        return _named("linalg.fill", constant(item.value, item.dtype).handle, output, mlir.segments(1, 1)).result

    def _transpose(self, node: Node, perm: tuple[int, ...]) -> Operation:
        output = mlir.value("tensor.empty", [], tensor_type(node.result))
        return _named("linalg.transpose", self._tensor(node.operands[0]), output, {"permutation": list(perm)})

    def _reshape(self, node: Node) -> Operation:
        tensor, old, new = (
            self._tensor(node.operands[0]),
            bounds(node.operands[0].shape),
            bounds(node.result.shape),
        )
        if len(old) >= len(new) and (groups := _reassociation(old, new)) is not None:
            return mlir.create("tensor.collapse_shape", [tensor], [tensor_type(node.result)], {"reassociation": groups})
        if len(old) >= len(new) or _reassociation(new, old) is None:
            flat = (capacity(old),)
            groups = _reassociation(old, flat)
            tensor, old = (
                mlir.value("tensor.collapse_shape", [tensor], tensor_type(node.result, flat), reassociation=groups),
                flat,
            )
        attributes = {"reassociation": _reassociation(new, old), "static_output_shape": list(new)}
        return mlir.create("tensor.expand_shape", [tensor], [tensor_type(node.result)], attributes)

    def _insert_slice(self, node: Node, op: Update) -> Operation | None:
        (x, new, *keys), schema = node.operands, op.schema
        steps = {part.axis: part.step for part in schema.slices} | {w.axis: w.step for w in schema.windows}
        scatters = schema.lists or schema.drops or schema.point_shape(keys) or op.mode != "set"
        if scatters or any(step < 0 for step in steps.values()):
            return None
        if new.ndim < x.ndim and 1 in new.shape and any(step > 1 for step in steps.values()):
            return None  # upstream tells by their strides which axes of length 1 are dropped, and forgets the steps
        starts = selected(schema, x.shape, keys, [Const(0)] * new.ndim)
        sizes = dict(zip(schema.kept_axes(x.ndim), bounds(new.shape)))
        dynamic = [self.index(start) for start in starts if not isinstance(start, Const)]
        attributes = {
            "static_offsets": [int(start.value) if isinstance(start, Const) else DYNAMIC for start in starts],
            "static_sizes": [sizes.get(axis, 1) for axis in range(x.ndim)],
            "static_strides": [steps.get(axis, 1) for axis in range(x.ndim)],
            **mlir.segments(1, 1, len(dynamic), 0, 0),
        }
        operands = [self._tensor(new), self._tensor(x), *dynamic]
        return mlir.create("tensor.insert_slice", operands, [tensor_type(x)], attributes)

    def _scatter(self, node: Node, op: Update) -> Operation:
        x, new, *keys = node.operands
        loops = _loops(new)
        places = selected(op.schema, x.shape, keys, loops)

        def write(tensor: Handle) -> Operation:
            positions, item = [*map(self.index, places)], self(at(new, loops))
            old = term(_extract(tensor, positions), x.dtype) if op.mode != "set" or op.schema.drops else item
            item = item if op.mode == "set" else updated(op.mode, old, item)
            if op.schema.drops:
                item = (self(at(keys[0], loops[: keys[0].ndim])) < bounds(x.shape)[op.schema.operand_dims[0]]).where(
                    item, old
                )
            return mlir.create("tensor.insert", [item.handle, tensor, *positions], [tensor.type])

        return self._nest(loops, self._tensor(x), write)

    def _scan(self, node: Node, function: str, axis: int) -> Operation:
        (x,), loops = node.operands, _loops(node.result)

        def write(tensor: Handle) -> Operation:
            positions, item, along = [*map(self.index, loops)], self(at(x, loops)), self(loops[axis])
            before = [*positions[:axis], to_index((along - 1).call("maximum", 0)), *positions[axis + 1 :]]
            item = along.equal(0).where(item, updated(function, term(_extract(tensor, before), x.dtype), item))
            return mlir.create("tensor.insert", [item.handle, tensor, *positions], [tensor.type])

        return self._nest(loops, self._tensor(x), write)

    def _sort(self, node: Node, positions: bool) -> Operation:
        (x,), loops = node.operands, _loops(node.result)
        if not capacity(x.shape):
            return self._generic(node.result, loops, Const(0, node.result.dtype))

        def keys(coordinates: list[Handle]) -> list[Term]:
            with self.scope():
                self.terms.update(zip(loops, map(from_index, coordinates)))
                return [*map(self, sort_keys(at(x, loops)))]

        def precedes(first: list[Handle], second: list[Handle]) -> Term:
            *major, (a, b) = zip(keys(first), keys(second))
            return reduce(lambda rest, pair: pair[0].equal(pair[1]).where(rest, pair[0] < pair[1]), major[::-1], a < b)

        order = Value(x.shape, INT64)
        self._tensors[order] = sorted_positions(bounds(x.shape), x.ndim - 1, precedes)
        found = at(order, loops)
        return self._generic(node.result, loops, found if positions else at(x, [*loops[:-1], found]))

    def _nest(self, loops: Sequence[Var], tensor: Handle, write: Callable[[Handle], Operation]) -> Operation:
        """Emit loops in C order that carry a tensor."""
        if not loops:
            return write(tensor)

        def iteration(position: Term, carried: list[Handle]) -> list[Handle]:
            with self.scope():
                self.terms[loops[0]] = position
                return [self._nest(loops[1:], carried[0], write).result]

        return for_loop(mlir.index_constant(loops[0].bound), [tensor], iteration)

    def _control(self, node: Node) -> Operation:
        head, carried = self(at(node.operands[0])), [*map(self._tensor, node.operands[1:])]
        match node.op:
            case Loop(body):
                counter = tensor_type(body.inputs[0])
                return for_loop(
                    to_index(head),
                    carried,
                    lambda i, state: self.graph(
                        body, [mlir.value("tensor.from_elements", [i.handle], counter), *state]
                    ),
                )
            case While(body):

                def trip(state: list[Handle]) -> list[Handle]:
                    go, *rest = self.graph(body, state[1:])
                    return [_extract(go), *rest]

                return while_loop([head.handle, *carried], lambda state: state[0], trip)
        if_true, if_false = node.op.regions.values()
        types = [handle.type for handle in carried]
        return if_else(head.handle, types, lambda: self.graph(if_true, carried), lambda: self.graph(if_false, carried))


def _named(name: str, source: Handle, output: Handle, attributes: dict[str, Any]) -> Operation:
    """Emit a named linalg operation whose body passes its input through."""
    operation = mlir.create(name, [source, output], [output.type], attributes, 1)
    with mlir.block(operation, [output.type.element_type] * 2) as (element, _):
        mlir.create("linalg.yield", [element])
    return operation


def _affine(element: Element, dims: dict[Var, Any]) -> list[Any] | None:
    """Return the element's coordinates as an indexing map, where they are ascending and affine."""
    indices = []
    for coordinate in element.children:
        terms, first = terms_of(coordinate)
        if not all(isinstance(loop, Var) and loop.bound and step > 0 for loop, step in terms.items()):
            return None
        parts = [dims[loop] * step for loop, step in terms.items() if isinstance(loop, Var)]
        indices.append(reduce(lambda a, b: a + b, parts, ir.AffineConstantExpr.get(first)))
    # linalg would take a bare loop variable to span its whole axis.
    spans = zip(element.children, bounds(element.value.shape))
    return indices if all(not isinstance(c, Var) or c.bound == length for c, length in spans) else None


def _reassociation(fine: Sequence[int], coarse: Sequence[int]) -> tuple[tuple[int, ...], ...] | None:
    """Return, for each coarse axis, the run of fine axes that make it."""
    groups: list[list[int]] = []
    axes = list(range(len(fine)))
    for place, length in enumerate(coarse):
        groups.append([])
        while axes and (not groups[-1] or capacity(fine[a] for a in groups[-1]) < length or place == len(coarse) - 1):
            groups[-1].append(axes.pop(0))
        if not groups[-1] or capacity(fine[a] for a in groups[-1]) != length:
            return None
    return tuple(map(tuple, groups))
