"""A program's host side as native code: one call makes all its launches, with the GIL released.

Upstream's `gpu-to-llvm` calls wrappers that print a driver's error and carry on, so launches are lowered here.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from ctypes import c_int32, c_uint64, c_void_p
from functools import partial
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.gpu.memory import GLOBAL, HOST, Memory, memory_type
from ixir.dialect_emitters.linalg.scalars import constant, from_index, term
from ixir.dialect_emitters.mlir import Handle, Module, ir
from ixir.frontend.ir.dtypes import INT32, INT64
from ixir.runners import pipeline
from ixir.runners.cuda.device import Device, DeviceBlock, Kernels
from ixir.runners.cuda.driver import Driver
from ixir.runners.llvm.engine import NativeCode, append, bundled
from ixir.runners.once import once
from ixir.runners.pipeline import Stage

_SIZES = 6  # a launch's first operands: three for the grid, and three for a block
_CALLS = ("cuLaunchKernel", "cuMemcpyDtoHAsync_v2", "cuStreamSynchronize")  # as host.mlir numbers them
_PYTHON = {
    name: ctypes.pythonapi[name]
    for name in ("PyGILState_Ensure", "PyGILState_Release", "PyErr_CheckSignals", "PyErr_Fetch")
}
_raise = ctypes.PYFUNCTYPE(None, c_void_p, c_void_p, c_void_p)(("PyErr_Restore", ctypes.pythonapi))
_RUNTIME = {
    "ixir_launch": "llvm.func @ixir_launch(!llvm.ptr, i32, i32, i32, !llvm.ptr)",
    "ixir_read": "llvm.func @ixir_read(!llvm.ptr, !llvm.ptr, i64, i64)",
    "ixir_block": "llvm.func @ixir_block(!llvm.ptr, i64, i64) -> i64",
}
_Reserve = ctypes.CFUNCTYPE(c_uint64, c_uint64, c_uint64)
TO_LLVM = Stage(
    "host llvm",
    [
        "convert-scf-to-cf",
        "convert-func-to-llvm{use-bare-ptr-memref-call-conv}",
        "finalize-memref-to-llvm",
        "convert-arith-to-llvm",
        "convert-cf-to-llvm",
        "reconcile-unrealized-casts",
        "canonicalize",
    ],
)


class _Session(ctypes.Structure):
    _fields_ = (
        ("stream", c_void_p),
        ("functions", c_void_p),
        ("error", c_int32),
        ("call", c_int32),
        ("reads", c_uint64),
        ("raised", c_void_p * 3),
        ("reserve", _Reserve),
    )


class HeapBlocks(dict[int, DeviceBlock]):
    """The blocks that one call has asked for, by key. The program calls this object to get one."""

    def __init__(self, device: Device, sparse: Mapping[int, int]) -> None:
        """`sparse` has the addresses of the blocks that are there already."""
        self._device, self._sparse = device, sparse
        self.failure: BaseException | None = None

    def __call__(self, slot: int, size: int) -> int:
        if slot in self._sparse:
            return self._sparse[slot]
        try:
            if slot not in self or self[slot].size < size:
                self.pop(slot, None)  # the kernels that still use it come first in the stream
                self[slot] = self._device.allocate(size)
            return self[slot].address
        except BaseException as error:  # which cannot pass through the host's code
            self.failure = error
            return 0


class HostCode:
    def __init__(self, module: Module, names: Sequence[str], device: Device, kernels: Kernels) -> None:
        self._device, self._kernels = device, kernels
        given = mlir.functions(module)[0].attributes["function_type"].value.inputs
        words = [f"!llvm.ptr<{GLOBAL}>" if isinstance(kind, ir.MemRefType) else "i64" for kind in given]
        pipeline.run(module, [Stage("driver calls", partial(_call_driver, names=names)), TO_LLVM])
        append(module, _entry(words))
        exports = {"entry": "llvm.func @entry(!llvm.ptr, !llvm.ptr)"}
        self._code = NativeCode(module, exports, _runtime(device.driver).addresses, level=0)
        self._entry = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)(self._code.addresses["entry"])

    def __call__(self, words: Sequence[int], heap: HeapBlocks) -> None:
        """Queue the kernels. They may still be running afterwards."""
        session = _Session(self._device.stream, ctypes.addressof(self._kernels.table))
        session.reserve = _Reserve(heap)
        self._entry(ctypes.byref(session), (c_uint64 * len(words))(*words))
        if heap.failure:
            raise heap.failure
        if session.raised[0]:
            _raise(*session.raised)
        if session.error:
            raise self._device.driver.error(_CALLS[session.call], session.error)


@once
def _runtime(driver: Driver) -> NativeCode:
    with mlir.fresh_context():
        module = ir.Module.parse(bundled(__package__, "host.mlir"))
        imports = {name: ctypes.cast(function, c_void_p).value or 0 for name, function in _PYTHON.items()}
        return NativeCode(module, _RUNTIME, imports | {name: driver.addresses[name] for name in _CALLS}, level=1)


def _address(memory: Handle) -> Handle:
    return from_index(mlir.address(memory)).handle


def _as_memref(address: Handle, kind: Any) -> Handle:
    """Return device memory as a memref, by way of the descriptor that it is lowered to."""
    pointer = f"!llvm.ptr<{GLOBAL}>"
    start = mlir.value("llvm.inttoptr", [address], ir.Type.parse(pointer))
    descriptor = ir.Type.parse(f"!llvm.struct<({pointer}, {pointer}, i64, array<1 x i64>, array<1 x i64>)>")
    filled = mlir.value("llvm.mlir.zero", [], descriptor)
    for field in (0, 1):
        filled = mlir.value("llvm.insertvalue", [filled, start], descriptor, position=[field])
    return mlir.value("builtin.unrealized_conversion_cast", [filled], kind)


def _call_driver(module: Module, names: Sequence[str]) -> None:
    """Replace each launch, copy and allocation by a call into host.mlir, and give `@main` the session too."""
    (main, *declared), launches = mlir.functions(module), mlir.operations(module, "gpu.launch_func")
    entry, pointer, numbers = main.regions[0].blocks[0], ir.Type.parse("!llvm.ptr"), {n: i for i, n in enumerate(names)}
    session = entry.add_argument(pointer, ir.Location.unknown())
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([x.type for x in entry.arguments], []))

    def call(name: str, host_memory: Handle, before: Sequence[Handle] = (), after: Sequence[Handle] = ()) -> None:
        operands = [session, *before, mlir.value("llvm.inttoptr", [_address(host_memory)], pointer), *after]
        mlir.llvm_call(name, operands)

    most = max((len(launch.operands) - _SIZES for launch in launches), default=0)
    with ir.InsertionPoint.at_block_begin(entry):
        words, parameters = (
            Memory(mlir.value("memref.alloca", [], memory_type(INT64, most, HOST), **mlir.segments(0, 0)), INT64)
            for _ in range(2)
        )
        for slot in range(most):
            parameters.store(constant(slot), term(_address(words.handle), INT64) + slot * INT64.itemsize)
    for launch in launches:
        with ir.InsertionPoint(launch):
            for slot, operand in enumerate(list(launch.operands)[_SIZES:]):
                word = _address(operand) if isinstance(operand.type, ir.MemRefType) else operand
                words.store(constant(slot), term(word, INT64))
            kernel = constant(numbers[launch.attributes["kernel"].value[-1]], INT32)
            shape = (from_index(size).convert(INT32) for size in (launch.operands[0], launch.operands[3]))
            call("ixir_launch", parameters.handle, before=[x.handle for x in (kernel, *shape)])
        launch.erase()
    for copy in mlir.operations(module, "gpu.memcpy"):
        target, source = copy.operands
        with ir.InsertionPoint(copy):
            call("ixir_read", target, after=[_address(source), constant(target.type.element_type.width // 8).handle])
        copy.erase()
    for reserve in mlir.operations(main, "func.call"):
        with ir.InsertionPoint(reserve):
            block = mlir.llvm_call("ixir_block", [session, *reserve.operands], [reserve.operands[0].type]).result
            reserve.result.replace_all_uses_with(_as_memref(block, reserve.result.type))
        reserve.erase()
    for unused in (*declared, *mlir.operations(module, "gpu.module")):
        unused.erase()
    append(module, "\n".join(_RUNTIME.values()))


def unpacking(types: Sequence[str]) -> tuple[str, str]:
    """Return text that loads one value of each type from the 64-bit `%words`, and their names, each with a comma."""
    loads = "".join(
        f"""
      %slot{i} = llvm.getelementptr %words[{i}] : (!llvm.ptr) -> !llvm.ptr, i64
      %word{i} = llvm.load %slot{i} : !llvm.ptr -> {kind}"""
        for i, kind in enumerate(types)
    )
    return loads, "".join(f"%word{i}, " for i in range(len(types)))


def _entry(given: Sequence[str]) -> str:
    types, (loads, words) = ", ".join([*given, "!llvm.ptr"]), unpacking(given)
    return f"""
    llvm.func @main({types})
    llvm.func @entry(%session: !llvm.ptr, %words: !llvm.ptr) {{ {loads}
      llvm.call @main({words}%session) : ({types}) -> ()
      llvm.return
    }}"""
