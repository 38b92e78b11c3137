"""The graph's operations, and the functions that emit them.

Each is a frozen dataclass whose fields are its static parameters. Its rules for types, evaluation, folding, gradients
and batching are its methods. Start with `movement.py`, the simplest, and then `indexing.py`, whose `Index` and `Update`
carry every read and write.

A write is a pure operation, whose result is the new array:

>>> import numpy as np
>>> from ixir.frontend.ir.primitives import Schema, Update
>>> scatter_add = Update(Schema(operand_dims=(0,)), "add")
>>> x, new, indices = np.zeros(3), np.array([1.0, 2.0, 4.0]), np.array([0, -1, 0])
>>> scatter_add.evaluate(x, new, indices), x
(array([5., 0., 2.]), array([0., 0., 0.]))
"""

from ixir.frontend.ir.primitives.checks import Check
from ixir.frontend.ir.primitives.control import Cond, Loop, While
from ixir.frontend.ir.primitives.elementwise import Elementwise, apply, bitcast, cast, where
from ixir.frontend.ir.primitives.indexing import Index, Nonzero, Positions, Schema, Slice, Update, Window
from ixir.frontend.ir.primitives.movement import Broadcast, Reshape, Transpose, broadcast, reshape, transpose
from ixir.frontend.ir.primitives.reduction import Dot, Reduce, Scan, Sort
from ixir.frontend.ir.primitives.sources import Constant, Empty, Iota, constant, dim_value, iota, literal

__all__ = [
    "Broadcast", "Check", "Cond", "Constant", "Dot", "Elementwise", "Empty", "Index", "Iota", "Loop",
    "Nonzero", "Positions", "Reduce", "Reshape", "Scan", "Schema", "Slice", "Sort", "Transpose", "Update",
    "While", "Window", "apply", "bitcast", "broadcast", "cast", "constant", "dim_value", "iota",
    "literal", "reshape", "transpose", "where",
]  # fmt: skip
