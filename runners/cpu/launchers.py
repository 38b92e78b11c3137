"""Putting calls of the thread pool in place of each function that is only an `scf.forall` over a kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.functions import PARALLEL
from ixir.dialect_emitters.mlir import Module
from ixir.runners.cpu import interrupts
from ixir.runners.llvm.engine import append

_COLD, _NEXT_WORD = "{no_inline, optimize_none}", "(!llvm.ptr) -> !llvm.ptr, !llvm.ptr"
_WAITING = f"llvm.func internal @waiting(%context: !llvm.ptr) attributes {_COLD} {{ llvm.return }}"
_WATCHING = f"""
    llvm.func @ixir_watch(!llvm.ptr) -> i1
    llvm.func internal @watching(%context: !llvm.ptr) attributes {_COLD} {{
      %slot = llvm.getelementptr %context[1] : {_NEXT_WORD}
      %watch = llvm.load %slot : !llvm.ptr -> !llvm.ptr
      %fine = llvm.call @ixir_watch(%watch) : (!llvm.ptr) -> i1
      llvm.return
    }}"""
_PARALLEL = "llvm.func @ixir_parallel(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)"


class Launch(NamedTuple):
    name: str
    kernel: str
    buffers: int
    parts_per_thread: int
    has_watch: bool  # as its last buffer


def detach(module: Module) -> list[Launch]:
    """Empty each `scf.forall` function. The thread pool takes its place after lowering."""
    launches = []
    loops = {function.attributes["sym_name"].value for function in interrupts.loop_functions(module)}
    for function in mlir.functions(module):
        if PARALLEL in function.attributes:
            attributes, described = function.attributes, function.attributes[PARALLEL]
            buffers = len(attributes["function_type"].value.inputs) - 1
            name, kernel, parts = (
                x.value for x in (attributes["sym_name"], described["kernel"], described["parts_per_thread"])
            )
            launches.append(Launch(name, kernel, buffers, parts, kernel in loops))
            mlir.operations(function, "scf.forall")[0].erase()
    return launches


def attach(module: Module, launches: Sequence[Launch]) -> None:
    """Define again, in the LLVM dialect, the functions that `detach` has emptied."""
    replaced = {launch.name for launch in launches}
    for function in mlir.functions(module):
        if mlir.name_of(function) in replaced:
            function.erase()
    if launches:
        append(module, "\n".join(_launchers(launches)))


def _launchers(launches: Sequence[Launch]) -> Iterator[str]:
    """Yield the functions' text. Kernels share most of it, since LLVM takes a while over each function."""
    yield _PARALLEL
    yield from dict.fromkeys(_WATCHING if launch.has_watch else _WAITING for launch in launches)
    yield from map(_shared_launcher, sorted({launch.buffers for launch in launches}))
    for name, kernel, count, parts, has_watch in launches:
        buffers, pointers = [f"%buffer{i}" for i in range(count)], ", ".join(["!llvm.ptr"] * count)
        yield f"""
        llvm.func @{kernel}(i64, i64, {pointers})
        llvm.func internal @{name}(%total: i64, {", ".join(f"{x}: !llvm.ptr" for x in buffers)})
            attributes {{always_inline}} {{
          %kernel = llvm.mlir.addressof @{kernel} : !llvm.ptr
          %waiting = llvm.mlir.addressof @{"watching" if has_watch else "waiting"} : !llvm.ptr
          %parts = llvm.mlir.constant({parts} : i64) : i64
          llvm.call @launch_{count}(%waiting, %total, %parts, {", ".join(buffers)}, %kernel)
            : (!llvm.ptr, i64, i64, {pointers}, !llvm.ptr) -> ()
          llvm.return
        }}"""


def _shared_launcher(count: int) -> str:
    """Return the text that launches any kernel of so many buffers. Its context has the kernel, and them backwards."""
    words, pointers = [f"%word{i}" for i in range(count + 1)][::-1], ", ".join(["!llvm.ptr"] * count)
    slots = " ".join(f"%slot{i} = llvm.getelementptr %context[{i}] : {_NEXT_WORD}" for i in range(count + 1))
    return f"""
    llvm.func internal @part_{count}(%context: !llvm.ptr, %begin: i64, %end: i64) attributes {_COLD} {{
      {slots} {" ".join(f"%word{i} = llvm.load %slot{i} : !llvm.ptr -> !llvm.ptr" for i in range(count + 1))}
      llvm.call %word0(%begin, %end, {", ".join(words[:-1])}) : !llvm.ptr, (i64, i64, {pointers}) -> ()
      llvm.return
    }}
    llvm.func internal @launch_{count}(
      %waiting: !llvm.ptr, %total: i64, %parts: i64, {", ".join(f"{word}: !llvm.ptr" for word in words)}
    ) attributes {_COLD} {{
      %count = llvm.mlir.constant({count + 1} : i64) : i64
      %context = llvm.alloca %count x !llvm.ptr : (i64) -> !llvm.ptr
      {slots} {" ".join(f"llvm.store %word{i}, %slot{i} : !llvm.ptr, !llvm.ptr" for i in range(count + 1))}
      %part = llvm.mlir.addressof @part_{count} : !llvm.ptr
      llvm.call @ixir_parallel(%part, %waiting, %context, %total, %parts)
        : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64) -> ()
      llvm.return
    }}"""
