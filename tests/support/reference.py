"""StableHLO's reference interpreter, on anybody's module whose results are not complex."""

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.stablehlo.machine import dense


def reference(text, args):
    with mlir.fresh_context(with_stablehlo=True):
        results = mlir.stablehlo.eval_module(mlir.ir.Module.parse(text), [*map(dense, args)])
        return [np.array(x) for x in results]
