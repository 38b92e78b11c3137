"""Variables of any type, as memrefs of rank 0."""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.mlir import Handle


def read(variable: Handle) -> Handle:
    return mlir.value("memref.load", [variable], variable.type.element_type)


def write(variable: Handle, item: Handle) -> None:
    mlir.create("memref.store", [item, variable])


def swap(first: Handle, second: Handle) -> None:
    for variable, item in zip((first, second), (read(second), read(first))):
        write(variable, item)
