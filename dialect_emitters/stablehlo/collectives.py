"""Operations across replicas."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.arithmetic.floats import isnan
from ixir.dialect_emitters.stablehlo import ops
from ixir.dialect_emitters.stablehlo.machine import dense, operation, shape_of
from ixir.frontend.ir.dtypes import INT32
from ixir.frontend.ir.primitives.collective import Groups


def replica_id() -> Term:
    return operation("replica_id", [], (), np.dtype(np.uint32)).convert(INT32)


def all_reduce(function: str, x: Term, groups: Groups) -> Term:
    table = dense(np.array(groups, np.int64))
    result = ops.combining("all_reduce", [x], shape_of(x), lambda a, b: a.call(function, b), replica_groups=table)
    if x.dtype.kind != "f" or function == "add":
        return result
    # Libraries of collectives let a number win against NaN.
    return (all_reduce("maximum", compute("cast", INT32, isnan(x)), groups) > 0).where(np.nan, result)


def all_gather(x: Term, groups: Groups) -> Term:
    shape, table = shape_of(x), dense(np.array(groups, np.int64))
    row = ops.reshape(x, (1, *shape))
    return operation("all_gather", [row], (len(groups[0]), *shape), x.dtype, all_gather_dim=0, replica_groups=table)


def permute(x: Term, routes: Sequence[tuple[int, int]]) -> Term:
    table = dense(np.array(routes, np.int64))
    return operation("collective_permute", [x], shape_of(x), x.dtype, source_target_pairs=table)
