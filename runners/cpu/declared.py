"""Defining the functions that a module on tensors declares for its native operations."""

from __future__ import annotations

from functools import partial
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.calls import CallEmitter
from ixir.dialect_emitters.cpu.functions import buffer_type
from ixir.dialect_emitters.declarations import declared_names
from ixir.dialect_emitters.kernels.calls import Site, lower
from ixir.dialect_emitters.kernels.expr import Const
from ixir.dialect_emitters.kernels.placement import new_place
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir
from ixir.frontend.ir.graph import Graph, Node, bound
from ixir.frontend.ir.primitives.native import Native
from ixir.runners.cpu.bufferize import BUFFERIZE
from ixir.runners.cpu.interrupts import function_named
from ixir.runners.pipeline import Stage


def to_buffers(graph: Graph) -> list[Stage]:
    """Return the stages that bufferize a graph's module, with its native operations."""
    nodes = {name: node for node, name in declared_names(graph).items()}
    if not nodes:
        return BUFFERIZE
    return [Stage("pass buffers", partial(_pass_buffers, nodes)), *BUFFERIZE, Stage("define", partial(_define, nodes))]


def _allocated(tensor: Any) -> Handle:
    """Allocate for a tensor's type. An empty one gets a vector, since only that has static strides."""
    kind = ir.MemRefType.get([1] if 0 in tensor.shape else tensor.shape, tensor.element_type)
    return mlir.value("memref.alloc", [], kind, **mlir.segments(0, 0))


def _to_buffer(tensor: Handle) -> Handle:
    if 0 in tensor.type.shape:
        return _allocated(tensor.type)
    kind = ir.MemRefType.get(tensor.type.shape, tensor.type.element_type)
    return mlir.value("bufferization.to_buffer", [tensor], kind, read_only=ir.UnitAttr.get())


def _to_tensor(buffer: Handle, kind: Any) -> Handle:
    if 0 in kind.shape:
        return mlir.value("tensor.empty", [], kind)
    return mlir.value("bufferization.to_tensor", [buffer], kind, restrict=ir.UnitAttr.get(), writable=ir.UnitAttr.get())


def _pass_buffers(nodes: dict[str, Node], module: Module) -> None:
    """Give each call its operands' buffers, and then new ones for its results."""
    ir.Context.current.dialects["bufferization"]

    def rule(call: Operation) -> list[Handle] | None:
        if (name := call.attributes["callee"].value) not in nodes:
            return None
        given, new = [*map(_to_buffer, call.operands)], [_allocated(x.type) for x in call.results]
        for slot, result in zip(nodes[name].op.overwritten(nodes[name].operands), new):
            mlir.create("memref.copy", [given[slot], result])
        mlir.call(name, [*given, *new])
        signature = ir.FunctionType.get([x.type for x in (*given, *new)], [])
        function_named(module, name).attributes["function_type"] = ir.TypeAttr.get(signature)
        return [_to_tensor(x, result.type) for x, result in zip(new, call.results)]

    mlir.rewrite(module, {"func.call": rule})


def _define(nodes: dict[str, Node], module: Module) -> None:
    for function in mlir.operations(module, "func.func"):
        if node := nodes.get(function.attributes["sym_name"].value):
            with function.location, mlir.block(function, function.attributes["function_type"].value.inputs) as given:
                _body(node, function, given)


def _body(node: Node, function: Operation, given: list[Handle]) -> None:
    places = [new_place(x, None, "") for x in (*node.operands, *node.results)]
    memory = {place.buffer: _flat(x, buffer_type(place.buffer)) for place, x in zip(places, given)}
    operands, results = places[: len(node.operands)], places[len(node.operands) :]
    for slot, result in zip(node.op.overwritten(node.operands), results):
        operands[slot] = result
    assert isinstance(node.op, Native)
    kernel = lower(node.op, Site(node, operands, results, lambda dim: Const(bound(dim))))
    CallEmitter(kernel, memory, function).all_tasks()
    mlir.create("func.return")


def _flat(buffer: Handle, kind: Any) -> Handle:
    """View a dense buffer as the fused module would have it: with one axis, and with bools as bytes."""
    layout = {"static_offsets": [0], "static_sizes": kind.shape, "static_strides": [1], **mlir.segments(1, 0, 0, 0)}
    flat = mlir.value(
        "memref.reinterpret_cast", [buffer], ir.MemRefType.get(kind.shape, buffer.type.element_type), **layout
    )
    return flat if flat.type == kind else mlir.value("builtin.unrealized_conversion_cast", [flat], kind)
