"""The graph's operations, each with its rules, and the functions that emit them."""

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
