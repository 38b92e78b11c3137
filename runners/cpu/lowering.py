"""The pipelines from `linalg` to the LLVM dialect."""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.linalg.functions import HINT
from ixir.dialect_emitters.linalg.structured import generic
from ixir.dialect_emitters.mlir import Module, ir
from ixir.runners.cpu import libm, vector_math
from ixir.runners.cpu.vectorise import vectorise
from ixir.runners.pipeline import Stage

_LLVM_HINTS = {"inline": ["always_inline"], "cold": ["no_inline", "optimize_none"], None: ["no_inline"]}


def _keep_arguments(module: Module) -> None:
    """Bufferization would otherwise update the caller's arrays at will."""
    for function in mlir.operations(module, "func.func"):
        count = len(function.attributes["function_type"].value.inputs)
        if count and function.attributes["sym_name"].value == "main":
            function.attributes["arg_attrs"] = mlir.attribute(({"bufferization.writable": False},) * count)


def _copies_as_loops(module: Module) -> None:
    """A strided `memref.copy` would call a runtime library that the wheel lacks."""
    for copy in mlir.operations(module, "memref.copy"):
        source, target = copy.operands
        dims = [ir.AffineDimExpr.get(axis) for axis in range(source.type.rank)]
        with ir.InsertionPoint(copy), copy.location:
            generic([(source, dims)], (target, dims), [False] * len(dims), lambda elements, _: elements[0])
        copy.erase()


def _mark_functions(module: Module) -> None:
    """Only the entry point is exported, and a kernel with loops is compiled once, not at every call."""
    for function in mlir.operations(module, "llvm.func"):
        attributes = function.attributes
        if function.regions[0].blocks:
            attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
            for name in _LLVM_HINTS[attributes[HINT].value if HINT in attributes else None]:
                attributes[name] = ir.UnitAttr.get()


BUFFERIZE = [
    Stage("keep arguments", _keep_arguments),
    Stage(
        "bufferize",
        [
            "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
            " function-boundary-type-conversion=identity-layout-map}",
            "buffer-results-to-out-params{modify-public-functions}",
            "func.func(buffer-loop-hoisting,promote-buffers-to-stack{max-alloc-size-in-bytes=64})",
            "buffer-deallocation-pipeline",
            "convert-bufferization-to-memref",
        ],
    ),
    Stage("inline helpers", ["inline", "symbol-dce"]),
    Stage("copies", _copies_as_loops),
    Stage("views", ["expand-strided-metadata"]),
]

TO_LLVM = [
    Stage("vectorise", vectorise),
    Stage("libm", libm.call_marked),
    Stage("vector math", vector_math.expand),
    Stage("loops", ["convert-linalg-to-loops", "lower-affine", "cse"]),
    Stage(
        "llvm",
        [
            "convert-scf-to-cf",
            "convert-math-to-llvm{approximate-log1p=0}",
            "convert-math-to-libm",
            "convert-vector-to-llvm",
            "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
            "finalize-memref-to-llvm",
            "convert-complex-to-llvm",
            "convert-arith-to-llvm",
            "convert-cf-to-llvm",
            "convert-ub-to-llvm",
            "reconcile-unrealized-casts",
        ],
    ),
    Stage("linkage", _mark_functions),
]
