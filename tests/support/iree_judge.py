"""IREE as two back ends, "iree-linalg" and "iree-stablehlo", which importing this offers to the harness."""

from functools import partial

import numpy as np
from iree import compiler, runtime

from ixir.cache import Cache
from ixir.dialect_emitters import mlir, stablehlo
from ixir.dialect_emitters.linalg import tensors
from ixir.frontend.ir.graph import bounds
from ixir.runners.tensor_executable import TensorExecutable
from support.harness import ALL_BACK_ENDS

# By default IREE computes float64 as float32.
FLAGS = ["--iree-llvmcpu-target-cpu=generic", "--iree-input-demote-f64-to-f32=false"]
DIALECTS = {"linalg": (tensors.prepare, tensors.emit), "stablehlo": (stablehlo.prepare, stablehlo.emit)}
_ALIVE = []  # IREE's runtime has aborted on freeing a call's buffers


def _compile(dialect, function, static):
    with mlir.fresh_context(with_stablehlo=True):
        text = mlir.text(DIALECTS[dialect][1](function, static))
    binary = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=FLAGS)
    main = runtime.load_vm_flatbuffer(binary, driver="local-sync").main

    def run(inputs):
        _ALIVE.append((main, inputs, outputs := main(*inputs)))
        outputs = outputs if isinstance(outputs, tuple) else [outputs]
        # linalg's integers are signless.
        pairs = zip(outputs, static.graph.outputs, strict=True)
        return [np.array(x.to_host()).view(value.dtype).reshape(bounds(value.shape)) for x, value in pairs]

    return run


def on_iree(dialect, function):
    def build(traced):
        return TensorExecutable(traced, partial(_compile, dialect, traced), DIALECTS[dialect][0])

    cache = Cache(function, build)
    return lambda *args, **kwargs: cache.call(args, kwargs)


ALL_BACK_ENDS.update({f"iree-{dialect}": partial(on_iree, dialect) for dialect in DIALECTS})
