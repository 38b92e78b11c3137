"""ixir's own `gemm` and `gemv`, each compiled for this processor when a program first needs it.

They start no thread, allocate nothing and keep no state. So any number of threads may call them, and no setting of
another library changes their bits. Start with `gemm.py`, whose innermost part is `tiles.py`. Both routines are written
in the loops and loads of `pointers.py`.

A routine takes `m`, `n` and `k`, each matrix's address and leading length, and a *reach*. It may leave out all but the
first `reach + i` columns of row `i`, so a reach of 1 asks for a triangle, and one of `n` for the whole:

>>> import ctypes
>>> import numpy as np
>>> x, matrix, y = np.array([1.0, 10.0]), np.array([[1.0, 2.0], [3.0, 4.0]]), np.empty(2)
>>> routine = Routine(x.dtype, is_vector=True, a_transposed=False, b_transposed=False)
>>> call = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 10)(address(routine))
>>> call(1, 2, 2, x.ctypes.data, 2, matrix.ctypes.data, 2, y.ctypes.data, 2, 2)
>>> y
array([31., 42.])
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.products import Routine
from ixir.dialect_emitters.mlir import ir
from ixir.frontend.ir.dtypes import DType, component
from ixir.runners.cpu.blas import gemm, gemv, tiles
from ixir.runners.cpu.blas.pointers import INTEGER, POINTER, Lines, function
from ixir.runners.llvm.engine import NativeCode, append
from ixir.runners.llvm.kept_code import Code, kept
from ixir.runners.llvm.lowering import LLVM_DIALECT
from ixir.runners.once import once

_TYPES = (*[INTEGER] * 3, *[POINTER, INTEGER] * 3, INTEGER)


def address(routine: Routine) -> int:
    return _routine(routine).addresses[routine.name]


def stack_bytes(routine: Routine) -> int:
    return 0 if routine.is_vector else gemm.STACK_BYTES


@once
def _routine(routine: Routine) -> Code:
    dtype = component(routine.dtype)

    def define() -> None:
        with function(routine.name, _TYPES, dtype) as (m, n, k, *operands, reach):
            a, b, c = (Lines(first, leading * routine.parts) for first, leading in zip(operands[::2], operands[1::2]))
            if routine.is_vector:
                gemv.multiply(routine, n, k, a.first, b, c.first)
            else:
                gemm.multiply(routine, m, n, k, a, b, c, reach)

    imports = {} if routine.is_vector else _strip(dtype).addresses
    return kept(lambda: routine.name, imports.get, lambda: _compiled(routine.name, _TYPES, define, imports))


@once
def _strip(dtype: DType) -> Code:
    define = partial(tiles.define_strip, dtype)
    return kept(
        lambda: f"{tiles.STRIP} {dtype}",
        lambda name: None,
        partial(_compiled, tiles.STRIP, tiles.STRIP_TYPES, define, {}),
    )


def _compiled(name: str, types: Sequence[str], define: Callable[[], None], imports: Mapping[str, int]) -> NativeCode:
    with mlir.fresh_context():
        ir.Context.current.dialects["vector"]
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            define()
        append(module, f"func.func private @{tiles.STRIP}({', '.join(tiles.STRIP_TYPES)})")
        mlir.run_passes(module, LLVM_DIALECT)
        for defined in mlir.functions(module):
            if defined.regions[0].blocks:
                defined.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
                defined.attributes["no_inline"] = ir.UnitAttr.get()
        return NativeCode(module, {name: f"llvm.func @{name}({', '.join(types)})"}, imports, level=1)
