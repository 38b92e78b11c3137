"""From MLIR's standard dialects to native code for this processor.

Start with `lowering.py`, the list of stages. `vectorise.py` makes vector loops, `vector_math.py` expands the elementary
functions by the formulas of `exponentials.py` and `angles.py`, and `libm.py` calls C's library where the rounding must
be NumPy's. `engine.py` hands the result to LLVM:

>>> import ctypes
>>> from ixir.dialect_emitters import mlir
>>> from ixir.runners.llvm.engine import NativeCode
>>> from ixir.runners.llvm.lowering import LLVM_DIALECT
>>> text = "func.func @twice(%x: i32) -> i32 { %y = arith.addi %x, %x : i32  return %y : i32 }"
>>> with mlir.fresh_context():
...     module = mlir.ir.Module.parse(text)
...     mlir.run_passes(module, LLVM_DIALECT)
...     code = NativeCode(module, {"twice": "llvm.func @twice(i32) -> i32"}, {}, level=0)
>>> ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)(code.addresses["twice"])(21)
42
"""
