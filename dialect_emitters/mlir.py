"""The MLIR bindings, and short ways to build with them.

This is the only module that imports `torch_mlir`, LLVM's own wheel of MLIR and StableHLO. It needs no PyTorch.
"""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ixir.dialect_emitters import headroom
from ixir.frontend import signals
from ixir.frontend.errors import NOWHERE, Location
from ixir.frontend.ir.dtypes import DType, NDArray, component
from ixir.frontend.ir.printer import encodable

# The bindings cannot be imported a second time, so the first must not be cut short.
headroom.require(256 << 20, "load MLIR")
with signals.held():
    from torch_mlir import ir
    from torch_mlir._mlir_libs import _stablehlo as stablehlo
    from torch_mlir._mlir_libs import _torchMlir  # which registers StableHLO's passes
    from torch_mlir._mlir_libs._mlir import globals as _bindings
    from torch_mlir.passmanager import PassManager

__all__ = ["PassManager", "ir", "stablehlo"]

# The bindings have no usable type information.
Handle: TypeAlias = Any  # an SSA value
Operation: TypeAlias = Any
Module: TypeAlias = Any
# Emits what stands for an operation's results, or returns None to leave it.
Rule: TypeAlias = Callable[[Operation], Sequence[Handle] | None]

DYNAMIC = -(2**63)
_DIALECTS = ["arith", "complex", "func", "linalg", "llvm", "math", "memref", "scf", "tensor"]

# The bytes that one step of a compilation may take: about twice what has been seen.
_STEP_BYTES, _BYTES_PER_OPERATION, _COPIES_OF_CONSTANTS = 16 << 20, 4 << 10, 6
_PLENTY = 512 << 20  # where this much more is free, counting the operations is not worth its time
_OPERATIONS_BETWEEN_CHECKPOINTS = 256
_created = itertools.count()


class _Context(ir.Context):  # type: ignore[misc]
    constant_bytes = 0


@contextmanager
def _generic_operations() -> Iterator[None]:
    """Keep the bindings from importing each dialect's Python classes, which takes longer than a compilation."""
    searched, _bindings.dialect_search_modules = _bindings.dialect_search_modules, []
    try:
        yield
    finally:
        if searched:  # otherwise an outer context, or another thread's, restores them
            _bindings.dialect_search_modules = searched


@contextmanager
def fresh_context(*, with_stablehlo: bool = False) -> Iterator[None]:
    """Enter a context for one module, since none frees its constants. Ctrl-C in it waits for a `checkpoint`."""
    checkpoint()
    with (
        signals.held(),
        _generic_operations(),
        _Context(load_on_create_dialects=_DIALECTS) as context,
        ir.Location.unknown(),
    ):
        context.enable_multithreading(False)
        if with_stablehlo:
            stablehlo.register_dialect(context)
        yield


def handed_over(text: str) -> Module:
    """Parse a module for a user, in an ordinary context: one with every upstream dialect, and StableHLO."""
    checkpoint()
    with signals.held():
        context = ir.Context()
        stablehlo.register_dialect(context)
        return ir.Module.parse(text, context)


def checkpoint(module: Module | None = None) -> None:
    """Stop here, where that is safe, after Ctrl-C or if memory is too short for a step on this module."""
    signals.checkpoint()
    size = _STEP_BYTES
    if module is not None:
        size += _COPIES_OF_CONSTANTS * getattr(module.context, "constant_bytes", 0)
        if not headroom.is_free(size + _PLENTY):
            size += _BYTES_PER_OPERATION * len(operations(module))
    headroom.require(size, "compile")


def source(location: Location) -> Any:
    """Return a user's line, without the directory, so that the IR is the same on every machine."""
    if location == NOWHERE:
        return ir.Location.unknown()
    return ir.Location.file(encodable(os.path.basename(location.file)), location.line, 0)


def index_type() -> Any:
    return ir.IndexType.get()


def scalar_type(dtype: DType) -> Any:
    """Return a dtype's type. Integers are signless, as `arith` needs them."""
    if dtype.kind == "c":
        return ir.ComplexType.get(scalar_type(component(dtype)))
    if dtype.kind == "f":
        return {2: ir.F16Type, 4: ir.F32Type, 8: ir.F64Type}[dtype.itemsize].get()
    return ir.IntegerType.get_signless(1 if dtype.kind == "b" else 8 * dtype.itemsize)


def attribute(item: Any) -> Any:
    """Return Python data as an attribute. A list of ints is a dense array, and a tuple a plain one."""
    match item:
        case bool():
            return ir.BoolAttr.get(item)
        case int():
            return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), item)
        case str():
            return ir.StringAttr.get(encodable(item))
        case list():
            return ir.DenseI64ArrayAttr.get(item)
        case tuple():
            return ir.ArrayAttr.get([*map(attribute, item)])
        case dict():
            return ir.DictAttr.get({name: attribute(part) for name, part in item.items()})
    return item


def dense(array: NDArray, tensor_type: Any) -> Any:
    if array.nbytes > _BYTES_PER_OPERATION:
        headroom.require(_STEP_BYTES + 2 * array.nbytes, "compile")
        if isinstance(context := tensor_type.context, _Context):
            context.constant_bytes += array.nbytes
    return ir.DenseElementsAttr.get(np.frombuffer(array.tobytes(), np.uint8), type=tensor_type)


def segments(*sizes: int) -> dict[str, Any]:
    return {"operandSegmentSizes": ir.DenseI32ArrayAttr.get(sizes)}


def create(
    name: str,
    operands: Sequence[Handle] = (),
    results: Sequence[Any] = (),
    attributes: Mapping[str, Any] | None = None,
    regions: int = 0,
) -> Operation:
    if next(_created) % _OPERATIONS_BETWEEN_CHECKPOINTS == 0:
        checkpoint()
    converted = {key: attribute(item) for key, item in attributes.items()} if attributes else None
    return ir.Operation.create(name, list(results), list(operands), converted, regions=regions)


def value(name: str, operands: Sequence[Handle], result: Any, /, **attributes: Any) -> Handle:
    """Create an operation that has one result, and give that."""
    return create(name, operands, [result], attributes).result


@contextmanager
def block(operation: Operation, types: Sequence[Any] = (), region: int = 0) -> Iterator[list[Handle]]:
    """Build inside a new block of an operation, and get its arguments."""
    added = operation.regions[region].blocks.append(*types, arg_locs=[ir.Location.current] * len(types))
    with ir.InsertionPoint(added):
        yield list(added.arguments)


def function(name: str, inputs: Sequence[Any], results: Sequence[Any], **attributes: Any) -> Operation:
    signature = ir.TypeAttr.get(ir.FunctionType.get(list(inputs), list(results)))
    return create("func.func", attributes={"sym_name": name, "function_type": signature, **attributes}, regions=1)


def call(callee: str, operands: Sequence[Handle], results: Sequence[Any] = ()) -> Operation:
    return create("func.call", operands, results, {"callee": ir.FlatSymbolRefAttr.get(callee)})


def llvm_call(name: str, operands: Sequence[Handle], results: Sequence[Any] = ()) -> Operation:
    bundles = {"op_bundle_sizes": ir.DenseI32ArrayAttr.get([]), **segments(len(operands), 0)}
    return create("llvm.call", operands, results, {"callee": ir.FlatSymbolRefAttr.get(name), **bundles})


def index_constant(number: int) -> Handle:
    return value("arith.constant", [], index_type(), value=ir.IntegerAttr.get(index_type(), number))


def llvm_constant(number: int, bits: int = 64) -> Handle:
    kind = ir.IntegerType.get_signless(bits)
    return value("llvm.mlir.constant", [], kind, value=ir.IntegerAttr.get(kind, number))


def address(memref: Handle) -> Handle:
    """Emit the address of a memref's memory, as an `index`."""
    return value("memref.extract_aligned_pointer_as_index", [memref], index_type())


def named_linalg(name: str, inputs: Sequence[Handle], output: Handle, **attributes: Any) -> Operation:
    """Create a named `linalg` operation on tensors, with the body that upstream gives it."""
    from torch_mlir._mlir_libs._mlirDialectsLinalg import fill_builtin_region

    operation = create(f"linalg.{name}", [*inputs, output], [output.type], attributes, 1)
    fill_builtin_region(operation)
    return operation


def operations(root: Operation, *names: str) -> list[Operation]:
    """Return the operations inside, of the given names if there are any."""
    found, advance = [], ir.WalkResult.ADVANCE

    def visit(operation: Operation) -> Any:
        if not names or operation.name in names:
            found.append(operation)
        return advance

    root.operation.walk(visit)
    return found


def functions(module: Module) -> list[Operation]:
    """Return a module's functions, without the walk through their bodies that `operations` makes."""
    return [x.operation for x in module.body if x.operation.name in ("func.func", "llvm.func")]


def name_of(symbol: Operation) -> str:
    return str(symbol.attributes["sym_name"].value)


def rewrite(root: Operation, rules: Mapping[str, Rule]) -> None:
    """Replace the operations inside by their names' rules, the inner ones before the one that holds them."""
    for operation in operations(root, *rules):
        with ir.InsertionPoint(operation), operation.location:
            replacements = rules[operation.name](operation)
        if replacements is not None:
            for result, replacement in zip(operation.results, replacements):
                result.replace_all_uses_with(replacement)
            operation.erase()


def run_passes(module: Module, passes: Sequence[str]) -> None:
    """Run passes, verifying once before them. Doing so after each would take longer than the passes."""
    checkpoint(module)
    module.operation.verify()
    manager = PassManager.parse(f"builtin.module({','.join(passes)})")
    manager.enable_verifier(False)
    manager.run(module.operation)


def text(module: Module, *, locations: bool = False) -> str:
    checkpoint(module)
    module.operation.verify()
    return str(module.operation.get_asm(enable_debug_info=locations, assume_verified=True))


def c_library() -> ctypes.CDLL:
    """Return the library with MLIR's C interface, which the bindings have loaded."""
    return ctypes.CDLL(str(next(Path(_torchMlir.__file__).parent.glob("*TorchMLIRAggregateCAPI.*"))))


def c_handle(module: Module) -> int:
    """Return a module as the C interface takes it."""
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return int(unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(module._CAPIPtr, b"torch_mlir.ir.Module._CAPIPtr"))


def llvm_ir(module: Module) -> str:
    """Return a module of the `llvm` and `nvvm` dialects as LLVM IR. Any other operation crashes the process."""
    from torch_mlir._mlir_libs._mlirDialectsLLVM import translate_module_to_llvmir

    return str(translate_module_to_llvmir(module.operation))
