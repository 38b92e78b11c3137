"""Native code that runs a grid of threads on one core, and takes the place of barriers and shuffles.

Each thread is a coroutine. A warp runs alone until its next barrier, and blocks, warps and lanes run out of
order, so that a kernel that counts on an order, or lacks a barrier, goes wrong here too.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.gpu.flow import as_long_as, count
from ixir.dialect_emitters.gpu.launches import WARP
from ixir.dialect_emitters.gpu.memory import HOST, Memory, memory_type
from ixir.dialect_emitters.linalg.scalars import constant, term
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.dialect_emitters.mlir import ir
from ixir.frontend.ir.dtypes import INT64
from ixir.runners import pipeline
from ixir.runners.cuda.host import TO_LLVM
from ixir.runners.llvm.engine import NativeCode, append
from ixir.runners.once import ProcessLock, once

MOST_THREADS = 1024
SHUFFLES = ("bfly", "up", "down", "idx")

# The number of int64 parameters of what a kernel may call. Each gives an int64.
SERVICES = {"sim_checked": 2, "sim_frame": 2, "sim_barrier": 2, "sim_shuffle": 7, "sim_received": 1}
_EXPORTS = {**SERVICES, "sim_run": 4}
_FRAME_ALIGNMENT = 64
_lock = ProcessLock()  # there is one set of threads, and one copy of each kernel's shared memory

_CALLS = """
llvm.func @realloc(i64, i64) -> i64
llvm.func internal @start(%kernel: i64, %parameters: i64, %block: i64, %thread: i64) {
  %function = llvm.inttoptr %kernel : i64 to !llvm.ptr
  llvm.call %function(%parameters, %block, %thread) : !llvm.ptr, (i64, i64, i64) -> ()
  llvm.return
}
llvm.func internal @resume(%frame: i64) {
  %handle = llvm.inttoptr %frame : i64 to !llvm.ptr
  llvm.intr.coro.resume %handle : !llvm.ptr
  llvm.return
}
"""


class Fault(IntEnum):
    OUT_OF_BOUNDS = 1
    DIVERGED = 2


def declaration(name: str) -> str:
    return f"llvm.func @{name}({', '.join(['i64'] * _EXPORTS[name])}) -> i64"


@once
def code() -> NativeCode:
    with mlir.fresh_context():
        module = ir.Module.create()
        append(module, _CALLS)
        with ir.InsertionPoint(module.body):
            _define()
        pipeline.run(module, [TO_LLVM])
        return NativeCode(module, {name: declaration(name) for name in _EXPORTS}, {}, level=1)


def run(kernel: int, parameters: Sequence[int], blocks: int, threads: int) -> Fault | None:
    words = (ctypes.c_uint64 * len(parameters))(*parameters)
    entry = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_uint64] * 4)(code().addresses["sim_run"])
    with _lock():
        fault = entry(kernel, ctypes.addressof(words), blocks, threads)
    return Fault(fault) if fault else None


class _ThreadTables:
    """A word for each thread. Its `site` is 0 once it has ended, a barrier's number, or minus a shuffle's."""

    NAMES = ("site", "sent", "source", "received", "frame", "allocation", "fault")

    def __init__(self) -> None:
        kind = memory_type(INT64, MOST_THREADS, HOST)
        tables = (mlir.value("memref.get_global", [], kind, name=ir.FlatSymbolRefAttr.get(n)) for n in self.NAMES)
        memories = [Memory(table, INT64) for table in tables]
        self.site, self.sent, self.source, self.received, self.frame, self.allocation, self._fault = memories

    @property
    def fault(self) -> Term:
        return self._fault.load(constant(0))

    def set_fault(self, fault: int) -> None:
        self._fault.store(constant(0), constant(fault))

    def require(self, condition: Term, fault: Fault) -> None:
        if_else((~condition & self.fault.equal(0)).handle, [], lambda: self.set_fault(fault))


@contextmanager
def _function(name: str) -> Iterator[tuple[_ThreadTables, list[Term]]]:
    types = [mlir.scalar_type(INT64)] * _EXPORTS[name]
    with mlir.block(mlir.function(name, types, types[:1]), types) as arguments:
        yield _ThreadTables(), [term(argument, INT64) for argument in arguments]


def _give(result: Term) -> None:
    mlir.create("func.return", [result.handle])


def _define() -> None:
    kind = memory_type(INT64, MOST_THREADS, HOST)
    zeros = ir.Attribute.parse(f"dense<0> : tensor<{MOST_THREADS}xi64>")
    for name in _ThreadTables.NAMES:
        described = {"sym_visibility": "private", "type": ir.TypeAttr.get(kind), "initial_value": zeros}
        mlir.create("memref.global", attributes={"sym_name": name, **described})

    with _function("sim_checked") as (state, (index, size)):
        state.require(is_inside := index.unsigned < size.unsigned, Fault.OUT_OF_BOUNDS)
        _give(is_inside.where(index, 0))

    with _function("sim_frame") as (state, (thread, size)):
        operands = [state.allocation.load(thread).handle, (size + _FRAME_ALIGNMENT).handle]
        memory = term(mlir.llvm_call("realloc", operands, [size.handle.type]).result, INT64)
        state.allocation.store(thread, memory)
        state.frame.store(thread, frame := (memory + _FRAME_ALIGNMENT - 1) & -_FRAME_ALIGNMENT)
        _give(frame)

    with _function("sim_barrier") as (state, (thread, site)):
        state.site.store(thread, site)
        _give(site)

    with _function("sim_shuffle") as (state, (thread, site, mode, members, value, b, c)):
        state.require(members.equal(2**WARP - 1), Fault.DIVERGED)
        state.site.store(thread, -site)
        state.sent.store(thread, value)
        state.source.store(thread, (thread & -WARP) + _source_lane(thread & (WARP - 1), mode, b, c))
        _give(site)

    with _function("sim_received") as (state, (thread,)):
        _give(state.received.load(thread))

    with _function("sim_run") as (state, (kernel, parameters, blocks, threads)):
        state.set_fault(0)
        _backwards(constant(0), blocks, lambda block: _run_block(state, kernel, parameters, block, threads))
        _give(state.fault)


def _source_lane(lane: Term, mode: Term, b: Term, c: Term) -> Term:
    """Apply the rule of PTX's `shfl.sync`, in which `c` packs a clamp and a segment mask."""
    b, segment = b & (WARP - 1), (c >> 8) & (WARP - 1)
    limit = (lane & segment) | (c & (WARP - 1) & ~segment)
    wanted = {"bfly": lane ^ b, "up": lane - b, "down": lane + b, "idx": (lane & segment) | (b & ~segment)}
    source = lane
    for number, name in enumerate(SHUFFLES):
        is_valid = wanted[name] >= limit if name == "up" else wanted[name] <= limit
        source = (mode.equal(number) & is_valid).where(wanted[name], source)
    return source


def _backwards(first: Term, end: Term, body: Callable[[Term], object]) -> None:
    def step(position: Term, _: list[Term]) -> None:
        body(first + end - 1 - position)

    count(first, end, 1, [], step)


def _run_block(state: _ThreadTables, kernel: Term, parameters: Term, block: Term, threads: Term) -> None:
    warps = (threads + WARP - 1) / WARP

    def start(thread: Term) -> None:
        state.site.store(thread, constant(0))
        mlir.llvm_call("start", [x.handle for x in (kernel, parameters, block, thread)])

    def resume(thread: Term) -> None:
        state.site.store(thread, constant(0))
        mlir.llvm_call("resume", [state.frame.load(thread).handle])

    def together(first: Term, end: Term, waits: Callable[[Term], Term], release: Callable[[], None]) -> None:
        """Release some threads for as long as they wait, which they must all do at one place."""

        def all_wait() -> Term:
            site = state.site.load(first)
            _backwards(first, end, lambda thread: state.require(state.site.load(thread).equal(site), Fault.DIVERGED))
            return waits(site) & state.fault.equal(0)

        as_long_as(all_wait, release)

    def up_to_a_barrier(advance: Callable[[Term], None]) -> None:
        def run_warp(number: Term) -> None:
            first = (block & 1).equal(0).where(number, warps - 1 - number) * WARP
            end = (first + WARP).call("minimum", threads)

            def shuffle() -> None:
                state.require((end - first).equal(WARP), Fault.DIVERGED)
                _backwards(first, end, lambda t: state.received.store(t, state.sent.load(state.source.load(t))))
                _backwards(first, end, resume)

            _backwards(first, end, advance)
            together(first, end, lambda site: site < 0, shuffle)

        _backwards(constant(0), warps, run_warp)

    up_to_a_barrier(start)
    together(constant(0), threads, lambda site: site > 0, lambda: up_to_a_barrier(resume))
