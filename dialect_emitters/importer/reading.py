"""Parsing a module from text or bytecode, and reading its types and attributes as Python data."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.importer import bytecode
from ixir.dialect_emitters.mlir import Module, Operation, ir
from ixir.frontend.errors import Location, TraceError, refusal
from ixir.frontend.ir.dtypes import BOOL, INT64, NAMES, DType, NDArray
from ixir.frontend.ir.graph import Type, bounds, capacity

# JAX's text has operations of CHLO. The bindings load that dialect only for a pass that depends on it.
_LOADS_CHLO = "func.func(convert-torch-to-stablehlo)"
_UNNAMED = "-"  # the file in the locations that the parser gives
_MOST_BYTES, _MOST_AXES = 2**56, 32


class ModuleError(ValueError):
    """A module cannot be read, is not valid, or does not fit its signature."""


@dataclass
class Source:
    """A verified module, with the `name` that messages call it by."""

    module: Module
    name: str

    @cached_property
    def functions(self) -> dict[str, Operation]:
        found = (view.operation for view in self.module.body if view.operation.name == "func.func")
        return {function.attributes["sym_name"].value: function for function in found}

    @cached_property
    def main(self) -> Operation:
        """The function `@main`, or else the only public one."""
        defined = {name: f for name, f in self.functions.items() if len(f.regions[0].blocks)}
        public = [f for f in defined.values() if data(f.attributes).get("sym_visibility", "public") == "public"]
        if "main" not in defined and len(public) != 1:
            raise ModuleError(f"{self.name} has no function @main, and {len(public)} other public ones")
        return defined["main"] if "main" in defined else public[0]

    @cached_property
    def interface(self) -> tuple[list[Type], list[Type]]:
        """The types of `main`'s parameters and results. If a parameter has a `DYNAMIC` length, so may a result."""
        kind = self.main.attributes["function_type"].value
        inputs = [self.type_of(x, self.main, may_be_dynamic=True) for x in kind.inputs]
        is_free = any(mlir.DYNAMIC in x.shape for x in inputs)
        return inputs, [self.type_of(x, self.main, may_be_dynamic=is_free) for x in kind.results]

    @cached_property
    def has_free_axes(self) -> bool:
        return any(mlir.DYNAMIC in x.shape for x in self.interface[0])

    @property
    def signature(self) -> Any:
        attributes = self.module.operation.attributes
        return data(attributes["ixir.signature"]) if "ixir.signature" in attributes else None

    @cached_property
    def dialects(self) -> set[str]:
        return {x.name.partition(".")[0] for function in self.functions.values() for x in mlir.operations(function)}

    def location(self, operation: Operation) -> Location:
        found = re.search(r'"([^"]*)":(\d+):', str(operation.location))
        file, line = (found[1], int(found[2])) if found else (_UNNAMED, 0)
        return Location(self.name if file == _UNNAMED else file, line)

    def refusal(self, construct: str, remedy: str, operation: Operation) -> TraceError:
        return refusal(construct, remedy, self.location(operation))

    def type_of(self, kind: Any, owner: Operation, *, may_be_dynamic: bool = False) -> Type:
        """Return a static tensor's or a scalar's type. A signless integer counts as signed."""
        shape: tuple[int, ...] = ()
        element = kind
        if isinstance(kind, ir.RankedTensorType | ir.UnrankedTensorType):
            if not (kind.has_static_shape or (may_be_dynamic and kind.has_rank)):
                raise self.refusal(f"the dynamic shape of `{kind}`", "Export the module for fixed shapes.", owner)
            shape, element = tuple(kind.shape), kind.element_type
        if (dtype := _dtypes().get(str(element))) is None or len(shape) > _MOST_AXES:
            remedy = f"It takes tensors of bool, integers, f16, f32, f64 and complex, with up to {_MOST_AXES} axes."
            raise self.refusal(f"the type `{kind}`", remedy, owner)
        if capacity(n for n in shape if n > 0) * dtype.itemsize > _MOST_BYTES:
            raise MemoryError(f"{self.name} needs a {kind}")
        return Type(shape, dtype)

    def elements(self, constant: Operation) -> NDArray:
        """Return a constant's elements: only one, without axes, if it says that all are equal."""
        shape, dtype = self.type_of(constant.result.type, constant)
        if dtype.kind != "c":
            attribute = constant.attributes["value"]
            if isinstance(attribute, ir.IntegerAttr | ir.FloatAttr | ir.BoolAttr):
                return np.array(attribute.value).astype(dtype)
            if isinstance(attribute, ir.DenseElementsAttr):
                elements = np.asarray(attribute)
                return np.array(elements.flat[0] if attribute.is_splat else elements, dtype)
        # The bindings show complex numbers and resources only as text.
        text = constant.get_asm(print_generic_op_form=True, use_local_scope=True)
        found = re.search(r"value = (dense|dense_resource)<([^>]*)>", text)
        if not found:
            raise self.refusal("a constant that is not dense", "Write its elements out.", constant)
        if found[1] == "dense":
            return _complex(found[2], bounds(shape), dtype)
        content = bytes.fromhex(self._resources.get(found[2], ""))
        if len(content) != capacity(shape) * dtype.itemsize:
            raise ModuleError(f"{self.name} lacks the elements of the constant {found[2]}: print it without eliding")
        return np.frombuffer(content, dtype).reshape(bounds(shape))

    @cached_property
    def _resources(self) -> dict[str, str]:
        # Each blob starts with its alignment.
        return dict(re.findall(r'(\S+): "0x\w{8}(\w*)"', self.module.operation.get_asm().partition("\n{-#")[2]))


def _dtypes() -> dict[str, DType]:
    table = {"i1": BOOL, "index": INT64, "complex<f32>": np.dtype("c8"), "complex<f64>": np.dtype("c16")}
    return table | {name.replace("u", "ui"): dtype for dtype, name in NAMES.items() if dtype.kind in "iuf"}


def _complex(text: str, shape: tuple[int, ...], dtype: DType) -> NDArray:
    """Parse complex numbers as pairs of floats."""
    shape, part = () if text.startswith("(") else shape, dtype.itemsize // 2
    kind = f"tensor<{'x'.join(map(str, (*shape, 2)))}xf{8 * part}>"
    pairs = ir.Attribute.parse(f"dense<{text.replace('(', '[').replace(')', ']')}> : {kind}")
    return np.array(pairs, f"f{part}", order="C").view(dtype).reshape(shape)


def data(attribute: Any) -> Any:
    """Return an attribute as Python data, as the inverse of `mlir.attribute`. An enum of StableHLO's is its name."""
    match attribute:
        case ir.BoolAttr() | ir.IntegerAttr() | ir.FloatAttr() | ir.FlatSymbolRefAttr():
            return attribute.value
        case ir.StringAttr():
            return attribute.value_bytes.decode(errors="replace")
        case ir.DenseI64ArrayAttr() | ir.DenseBoolArrayAttr():
            return list(attribute)
        case ir.DenseIntElementsAttr() if len(attribute) <= 2 * _MOST_AXES:
            return np.asarray(attribute).tolist() if len(attribute) else []
        case ir.ArrayAttr():
            return tuple(map(data, attribute))
        case ir.DictAttr() | ir.OpAttributeMap():
            return {item.name: data(item.attr) for item in map(attribute.__getitem__, range(len(attribute)))}
    enums = (mlir.stablehlo.ComparisonDirectionAttr, mlir.stablehlo.ComparisonTypeAttr)
    return next((kind(attribute).value for kind in enums if kind.isinstance(attribute)), attribute)


@contextmanager
def parsed(content: str | bytes, name: str) -> Iterator[Source]:
    """Parse and verify a module, in a context that lasts for the block."""
    text = content.encode(errors="replace") if isinstance(content, str) else content
    try:
        text = bytecode.as_text(text, _LOADS_CHLO) if text.startswith(bytecode.MAGIC) else text
    except bytecode.Unreadable as problem:
        raise ModuleError(f"cannot read {name}: {problem}") from None
    if b"\0" in text:
        raise ModuleError(f"{name} is neither MLIR's text nor its bytecode")
    with mlir.fresh_context(with_stablehlo=True):
        ir.Context.current.allow_unregistered_dialects = True  # so that their operations are refused by name
        mlir.run_passes(ir.Module.create(), [_LOADS_CHLO])
        try:
            # The bindings cannot pass on a message that is not UTF-8.
            module = ir.Module.parse(text.decode(errors="replace"))
        except ir.MLIRError as error:
            raise ModuleError(f"cannot read {name}: {diagnosis(error)}") from None
        yield Source(module, name)


def diagnosis(error: Exception) -> str:
    """Return the first thing that MLIR has to say of a failure, with the line if it knows one."""
    for found in getattr(error, "error_diagnostics", ()):
        line = re.search(f'"{_UNNAMED}":([1-9][0-9]*):', str(found.location))
        message = (f"line {line[1]}: " if line else "") + str(found.message).partition("\n")[0][:400]
        culprit = re.search(r'"(\w+\.[\w.]+)"\(', "".join(note.message for note in found.notes))
        return message + (f" (`{culprit[1]}`)" if culprit and culprit[1] not in message else "")
    return str(error)
