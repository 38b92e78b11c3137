"""The back end for StableHLO on the CPU. It runs the module that `Program.mlir` prints, but for library calls.

`lowering.py` lists the stages from StableHLO to `linalg` on tensors, where the unfused back end takes over. Upstream's
passes do most of it. `leftovers.py` writes loops for the rest, and takes only the forms that ixir emits.

Upstream has no lowering of `sort`, so this one runs as such loops:

>>> import numpy as np
>>> import ixir as ix
>>> x = np.array([3, 1, 2])
>>> build(ix.trace(np.sort, x)._function, fuse=True)((x,))
[array([1, 2, 3])]
"""

from __future__ import annotations

from functools import partial

from ixir.dialect_emitters import mlir, stablehlo
from ixir.frontend.ir.function import Executable, Function
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.runners import pipeline
from ixir.runners.cpu.linalg import compile_tensors
from ixir.runners.cpu.stablehlo.lowering import TO_LINALG
from ixir.runners.tensor_executable import Run, TensorExecutable


def build(function: Function, fuse: bool) -> Executable:
    """Compile a function. There is one StableHLO module, whatever `fuse` says."""
    return TensorExecutable(function, partial(_compile, function), stablehlo.prepare)


def _compile(function: Function, static: StaticFunction) -> Run:
    with mlir.fresh_context(with_stablehlo=True):
        module = stablehlo.emit(function, static, for_cpu=True)
        pipeline.run(module, TO_LINALG)
        return compile_tensors(module, static.graph)
