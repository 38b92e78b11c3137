"""Compiling anybody's module of linalg on tensors, as it stands: its loops, tiles and vectors are what runs.

Nothing is known of its forms, so it goes through upstream's general passes, without the short cuts of `bufferize.py`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.thresholds import STACK_BUFFER
from ixir.dialect_emitters.importer.reading import Source, diagnosis
from ixir.dialect_emitters.mlir import Module, Operation, ir
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import INT32, NDArray
from ixir.frontend.ir.graph import Type, bounds
from ixir.runners import pipeline
from ixir.runners.cpu import bufferize, interrupts
from ixir.runners.cpu.faults import Faults
from ixir.runners.cpu.native import compile_main
from ixir.runners.llvm.engine import append
from ixir.runners.memory import allocator
from ixir.runners.pipeline import Stage
from ixir.runners.tensor_executable import Run

_DIALECTS = frozenset(
    {"affine", "arith", "bufferization", "complex", "index", "linalg", "math", "scf", "tensor", "ub", "vector"}
)
_OTHERS = frozenset({"builtin.unrealized_conversion_cast", "cf.assert", "func.call", "func.func", "func.return"})
_OUTSIDE = frozenset({"bufferization.to_buffer", "bufferization.to_tensor", "vector.print"})  # of the world of values
# The step of a schedule that decomposes each, and the operations that it gives.
_DECOMPOSITIONS = {
    "linalg.softmax": ("decompose_interface", [""]),
    "linalg.pack": ("lower_pack", ["tensor.pad", "tensor.expand_shape", "linalg.transpose"]),
    "linalg.unpack": (
        "lower_unpack",
        ["tensor.empty", "linalg.transpose", "tensor.collapse_shape", "tensor.extract_slice", "linalg.copy"],
    ),
}
_REMEDY = "ix.load runs linalg on tensors, or StableHLO alone. docs/modules.md lists their operations."


def compile_source(source: Source, outputs: Sequence[Type]) -> Run:
    """Compile a module, which this changes. `outputs` tells which of its results are unsigned."""
    module, faults, parameters = source.module, Faults(source), len(source.interface[0])
    try:
        pipeline.run(module, [Stage("inline", lambda _: _leave_only_main(source)), *_stages(faults)])
        entry = compile_main(module, [0] * (parameters + len(outputs) + 1))
    except (ir.MLIRError, RuntimeError) as error:
        left = (x for x in mlir.operations(module) if not x.name.startswith(("llvm.", "builtin.")))
        if not isinstance(error, ir.MLIRError) and (operation := next(left, None)):
            raise source.refusal(f"the operation `{operation.name}`", _REMEDY, operation) from None
        raise refusal(f"{source.name}, which MLIR cannot lower: {diagnosis(error)}", _REMEDY) from None
    allocators, errors = [allocator(bounds(shape), dtype) for shape, dtype in outputs], faults.errors

    def run(inputs: list[NDArray]) -> Sequence[NDArray]:
        results, fault = [allocate() for allocate in allocators], np.zeros((), INT32)
        entry((*inputs, *results, fault))
        if fault:
            raise errors[int(fault) - 1]()
        return results

    return run


def _leave_only_main(source: Source) -> None:
    """Inline the calls, and drop all else, such as a transform schedule. Refuse what cannot run."""
    module, main = source.module, source.main
    for operation in [view.operation for view in module.body]:
        if operation.name != "func.func" and "sym_name" not in operation.attributes:
            operation.erase()
        elif operation != main:
            operation.attributes["sym_visibility"] = mlir.attribute("private")
    main.attributes["sym_visibility"] = mlir.attribute("public")
    mlir.run_passes(module, ["inline{default-pipeline= }", "symbol-dce"])
    for operation in mlir.operations(main):
        name = operation.name
        if name == "func.call":
            callee = operation.attributes["callee"]
            raise source.refusal(f"a call of {callee}, which is recursive or not in the module", _REMEDY, operation)
        if name in _OUTSIDE or not (name.partition(".")[0] in _DIALECTS or name in _OTHERS):
            raise source.refusal(f"the operation `{name}`", _REMEDY, operation)
        for result in operation.results:
            if (
                isinstance(result.type, ir.RankedTensorType)
                and math.prod(n for n in result.type.shape if n > 0) > 2**56
            ):
                raise MemoryError(f"{source.name} needs a {result.type}")
    main.attributes["sym_name"] = mlir.attribute("main")
    for name in ("arg_attrs", "res_attrs", "llvm.emit_c_interface"):
        if name in main.attributes:
            del main.attributes[name]
    if any(getattr(getattr(x.type, "element_type", None), "is_unsigned", False) for x in _interface(main)):
        mlir.run_passes(module, ["stablehlo-convert-to-signless", "reconcile-unrealized-casts"])


def _interface(main: Operation) -> list[mlir.Handle]:
    body = main.regions[0].blocks[0]
    return [*body.arguments, *body.operations[len(body.operations) - 1].operands]


def _box_scalars(module: Module) -> None:
    """Pass each scalar parameter and result as a tensor without axes."""
    body = interrupts.function_named(module, "main").regions[0].blocks[0]
    end = body.operations[len(body.operations) - 1]
    for argument in body.arguments:
        if not isinstance(element := argument.type, ir.RankedTensorType):
            argument.set_type(ir.RankedTensorType.get([], element))
            with ir.InsertionPoint.at_block_begin(body):
                read = mlir.create("tensor.extract", [argument], [element])
            argument.replace_all_uses_except(read.result, read)
    for place, result in enumerate(list(end.operands)):
        if not isinstance(result.type, ir.RankedTensorType):
            with ir.InsertionPoint(end):
                end.operands[place] = mlir.value(
                    "tensor.from_elements", [result], ir.RankedTensorType.get([], result.type)
                )


def _decompose(module: Module) -> None:
    """Rewrite the operations that have no loops of their own. Upstream offers that only to a schedule."""
    handle = "!transform.any_op"
    steps: list[str] = []
    for name, (step, results) in _DECOMPOSITIONS.items():
        if mlir.operations(module, name):
            kind, found = f'!transform.op<"{name}">', f"%found{len(steps)}"
            types = ", ".join(f'!transform.op<"{result}">' if result else handle for result in results)
            steps.append(f"""{found} = transform.structured.match ops{{["{name}"]}} in %root : ({handle}) -> {kind}
                transform.structured.{step} {found} : ({kind}) -> ({types})""")
    if steps:
        body = "\n".join([*steps, "transform.yield"])
        schedule = f"transform.named_sequence @__transform_main(%root: {handle} {{transform.readonly}}) {{ {body} }}"
        module.operation.attributes["transform.with_named_sequence"] = ir.UnitAttr.get()
        append(module, f"module attributes {{transform.with_named_sequence}} {{ {schedule} }}")
        mlir.run_passes(module, ["transform-interpreter"])
        mlir.operations(module, "transform.named_sequence")[0].erase()


def _flatten_math(module: Module) -> None:
    """Give each function of `math` a vector with one axis, which is what `runners/llvm/` expands."""

    def flattened(operation: Operation) -> list[mlir.Handle] | None:
        kind = operation.results[0].type
        if not isinstance(kind, ir.VectorType) or kind.rank == 1 or len(operation.results) > 1:
            return None

        def line(old: ir.VectorType) -> ir.VectorType:
            return ir.VectorType.get([math.prod(old.shape)], old.element_type)

        operands = [mlir.value("vector.shape_cast", [x], line(x.type)) for x in operation.operands]
        return [mlir.value("vector.shape_cast", [mlir.value(operation.name, operands, line(kind))], kind)]

    if rules := {x.name: flattened for x in mlir.operations(module) if x.name.startswith("math.")}:
        mlir.rewrite(module, rules)


def _stages(faults: Faults) -> list[Stage]:
    return [
        Stage("decompose", _decompose),
        Stage("scalar parameters", _box_scalars),
        Stage("arguments", bufferize.prepare_arguments),
        Stage("scalars", bufferize.unwrap_scalars),
        Stage(
            "bufferize",
            [
                "convert-elementwise-to-linalg",
                "lower-affine",
                "canonicalize",
                "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
                " function-boundary-type-conversion=identity-layout-map}",
                "buffer-results-to-out-params{modify-public-functions}",
                "scf-forall-to-for",
                "canonicalize",
            ],
        ),
        Stage(
            "free",
            [
                f"func.func(buffer-loop-hoisting,promote-buffers-to-stack{{max-alloc-size-in-bytes={STACK_BUFFER}}})",
                "buffer-deallocation-pipeline",
                "convert-bufferization-to-memref",
                "inline",
                "symbol-dce",
            ],
        ),
        Stage("copies", bufferize.copies_as_loops),
        Stage("progress", interrupts.report_progress),
        Stage(
            "loops",
            [
                "convert-linalg-to-loops",
                "func.func(lower-vector-mask,lower-vector-multi-reduction)",
                "lower-affine",
            ],
        ),
        Stage("faults", faults.guard),
        Stage("flat math", _flatten_math),
        Stage(
            "simple operations",
            [
                "convert-vector-to-scf{full-unroll}",
                "expand-strided-metadata",
                "lower-affine",
                "convert-complex-to-standard",
                "convert-index-to-llvm",
            ],
        ),
    ]
