"""Walking a static graph, and emitting each node as the operations that a reader of StableHLO expects."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.declarations import declared_call, declared_names
from ixir.dialect_emitters.mlir import Module, ir
from ixir.dialect_emitters.signature import free_axes, parameters, signature, tensor_shape
from ixir.dialect_emitters.stablehlo import collectives, ops, reductions
from ixir.dialect_emitters.stablehlo.dynamic import DynamicEmitter
from ixir.dialect_emitters.stablehlo.indexing import AccessEmitter, marked, marked_with_all
from ixir.dialect_emitters.stablehlo.library_calls import Builtin, without_library_calls
from ixir.dialect_emitters.stablehlo.machine import broadcast, constant, length_of, operation, tensor, tensor_type
from ixir.dialect_emitters.stablehlo.slicing.primitives import Label
from ixir.frontend.errors import refusal
from ixir.frontend.ir import primitives as p
from ixir.frontend.ir.dtypes import INT32
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, bounds, capacity
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.frontend.ir.passes.free_shapes import is_dynamic
from ixir.frontend.ir.passes.joins import Concatenate, Pad
from ixir.frontend.ir.primitives.collective import AllGather, AllReduce, Permute, ReplicaId


def emit(function: Function, static: StaticFunction, *, for_cpu: bool = False) -> Module:
    """Return the module of a prepared function. The current context must have StableHLO.

    Only a module `for_cpu`, which ixir's own runner takes, may have native operations.
    """
    module, graph = ir.Module.create(), static.graph if for_cpu else without_library_calls(static.graph)
    module.operation.attributes["ixir.signature"] = mlir.attribute(signature(function, static))
    with ir.InsertionPoint(module.body):
        types = [*map(_type, parameters(graph))]
        with mlir.block(mlir.function("main", types, [*map(_type, graph.outputs)]), types) as handles:
            arguments = [tensor(handle, value.dtype) for handle, value in zip(handles, parameters(graph))]
            axes = free_axes(graph)
            arguments += [length_of(arguments[axes[x][0]], axes[x][1]) for x in graph.inputs if x.is_size]
            mlir.create("func.return", [x.handle for x in _Emitter(graph).graph(graph, *arguments)])
    mlir.run_passes(module, ["cse"])
    return module


def _type(value: Value) -> Any:
    return tensor_type(tensor_shape(value.shape), value.dtype)


class _Emitter:
    def __init__(self, graph: Graph) -> None:
        self._declared = declared_names(graph)
        self._tensors: dict[Value, Term] = {}

    def graph(self, graph: Graph, *arguments: Term) -> list[Term]:
        self._tensors.update(zip(graph.inputs, arguments))
        for node in graph.nodes:
            operands = [self._tensors[operand] for operand in node.operands]
            with mlir.source(node.location):
                if node in self._declared:
                    call = declared_call(
                        self._declared[node], [x.handle for x in operands], [*map(_type, node.results)]
                    )
                    results = [tensor(x, result.dtype) for x, result in zip(call.results, node.results)]
                elif is_dynamic(node):
                    results = [DynamicEmitter(self._tensors.__getitem__).emit(node, operands)]
                else:
                    results = self._control(node, *operands) if node.op.regions else [_plain(node, operands)]
            self._tensors.update(zip(node.results, results))
        return [self._tensors[output] for output in graph.outputs]

    def _control(self, node: Node, head: Term, *carried: Term) -> list[Term]:
        match node.op:
            case p.Loop(body):
                return ops.for_loop(0, head, carried, partial(self.graph, body))
            case p.While(body):
                # With the flag first, bufferization copies what is carried. If no trip reads it, IREE 3.14 crashes.
                def trip(*state: Term) -> list[Term]:
                    go, *results = self.graph(body, *state[:-1])
                    return [*results, go & state[-1]]

                return ops.while_loop([*carried, head], lambda *state: state[-1], trip)[:-1]
            case p.Cond(if_true, if_false):
                branches = [partial(self.graph, region, *carried) for region in (if_false, if_true)]
                return ops.case(head.convert(INT32), carried, branches)
        raise _unknown(node)


def _plain(node: Node, operands: Sequence[Term]) -> Term:
    shape, dtype = bounds(node.result.shape), node.result.dtype
    match node.op, operands:
        case p.Index(schema), [x, *keys]:
            return AccessEmitter(schema, node.operands[0], node.operands[1:], keys).read(x)
        case _ if isinstance(node.op, p.Empty) or not capacity(shape):
            return ops.full(shape, 0, dtype)
        case p.Update(schema, mode), [x, new, *keys]:
            return AccessEmitter(schema, node.operands[0], node.operands[2:], keys).write(x, new, mode)
        case p.Constant() as op, _:
            return constant(op.array, dtype)
        case p.Iota(axis=axis), _:
            return ops.iota(shape, axis)
        case p.Elementwise(function), _:
            return broadcast(compute(function, dtype, *operands), shape)
        case p.Reshape(), [x]:
            return ops.reshape(x, shape)
        case p.Transpose(perm), [x]:
            return ops.transpose(x, perm)
        case p.Broadcast(), [x]:
            return broadcast(x, shape)
        case Pad(margins, writes), [x, *fill]:
            return marked_with_all(ops.pad(x, margins, *fill), writes)
        case Concatenate(axis, writes), _:
            return marked_with_all(ops.concatenate(operands, axis), writes)
        case Label(traced), [x]:
            return marked(x, traced)
        case p.Reduce(function, axes), [x]:
            return reductions.reduce(function, x, axes)
        case p.Scan(function, axis), [x]:
            return reductions.scan(function, x, axis)
        case p.Sort(positions), [x]:
            return reductions.sort(x, positions=positions)
        case p.Dot(), [a, b]:
            return reductions.dot(a, b)
        case Builtin(name, _, attributes), _:
            return operation(name, operands, shape, dtype, **{key: ir.Attribute.parse(x) for key, x in attributes})
        case ReplicaId(), _:
            return collectives.replica_id()
        case AllReduce(function=function, groups=groups), [x]:
            return collectives.all_reduce(function, x, groups)
        case AllGather(groups=groups), [x]:
            return collectives.all_gather(x, groups)
        case Permute() as op, [x]:
            return collectives.permute(x, op.routes)
    raise _unknown(node)


def _unknown(node: Node) -> Exception:
    return refusal(f"`{node.op.name}` to StableHLO", 'Use dialect="linalg".', node.location)
