"""The StableHLO module: a pure `@main` with static shapes, which other compilers can run.

`prepare`, from `slicing/`, makes a function static. Then start with `emitter.py`, which emits each node: `indexing.py`
does reads and writes, as a box of slices (`boxes.py`) and then the points in it (`points.py`). `machine.py` is the
`Machine` on tensors, `ops.py` has the other operations, and `artifact.py` writes portable bytecode.

A view is a `slice`, and only an index array makes a `gather`:

>>> import re
>>> import ixir as ix
>>> program = ix.trace(lambda x, rows: x[rows, 1:], ix.Spec((6, 4), "float32"), ix.Spec((3,), "int64"))
>>> text = module_text(program._function, locations=False)
>>> re.findall("%[0-9]+ = .?stablehlo.(slice|gather)", text)
['slice', 'gather']
"""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.stablehlo.emitter import emit
from ixir.dialect_emitters.stablehlo.slicing.preparation import prepare
from ixir.frontend.ir.function import Function

__all__ = ["emit", "module_text", "prepare"]


def module_text(function: Function, *, locations: bool, checks: bool = True) -> str:
    with mlir.fresh_context(with_stablehlo=True):
        return mlir.text(emit(function, prepare(function, checks=checks)), locations=locations)
