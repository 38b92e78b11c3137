"""NVVM kernels as code for this CPU. Only what a CPU lacks is replaced, and every access gets a bounds check."""

from __future__ import annotations

from typing import NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.gpu.module import AT_LEAST
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir, llvm_constant
from ixir.runners import pipeline
from ixir.runners.cuda.host import unpacking
from ixir.runners.cuda.simulator import grid
from ixir.runners.llvm.engine import NativeCode, append
from ixir.runners.pipeline import Stage

_BARRIER, _SHUFFLE = "nvvm.barrier", "nvvm.shfl.sync"
_POSITIONS = ("nvvm.read.ptx.sreg.ctaid.x", "nvvm.read.ptx.sreg.tid.x")
_LIBDEVICE = "__nv_"  # the rest of such a name is that of the C library's function


class KernelArgument(NamedTuple):
    size: int  # the bytes that a pointer must lead to; 0 for an integer
    alignment: int
    is_open: bool  # whether its size is known only at run time


class LoadedKernel(NamedTuple):
    name: str
    parameters: list[KernelArgument]
    most_threads: int
    shared_bytes: int


class Image:
    def __init__(self, text: str) -> None:
        with mlir.fresh_context():
            module = ir.Module.parse(text)
            self.kernels: dict[str, LoadedKernel] = {}
            pipeline.run(module, [Stage("simulated", self._adapt)])
            exports = {f"start_{name}": f"llvm.func @start_{name}(i64, i64, i64)" for name in self.kernels}
            self._code = NativeCode(module, exports, {name: grid.code().addresses[name] for name in grid.SERVICES}, 0)

    def entry(self, kernel: LoadedKernel) -> int:
        return self._code.addresses[f"start_{kernel.name}"]

    def _adapt(self, module: Module) -> None:
        arrays = mlir.operations(module, "llvm.mlir.global")
        shared = {_name(array): _array_bytes(array.attributes["global_type"].value) for array in arrays}
        sources = [*map(grid.declaration, grid.SERVICES)]
        for function in mlir.operations(module, "llvm.func"):
            if "nvvm.kernel" in function.attributes:
                sources.append(_starter(function))
                self.kernels[_name(function)] = _Adapter(function).adapt(shared)
            else:
                function.attributes["sym_name"] = mlir.attribute(_name(function).removeprefix(_LIBDEVICE))
        for call in mlir.operations(module, "llvm.call"):
            callee = call.attributes["callee"].value.removeprefix(_LIBDEVICE)
            call.attributes["callee"] = ir.FlatSymbolRefAttr.get(callee)
        for array in arrays:  # other threads change it, unseen by LLVM
            array.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<weak>")
        for atomic in mlir.operations(module, "llvm.atomicrmw", "llvm.cmpxchg"):
            del atomic.attributes["syncscope"]
        append(module, "\n".join(sources))


def _name(symbol: Operation) -> str:
    return str(symbol.attributes["sym_name"].value)


def _array_bytes(kind: Handle) -> int:
    length, _, element = str(kind).removeprefix("!llvm.array<").removesuffix(">").split()
    return int(length) * int(element[1:]) // 8


def _open(kernel: Operation) -> list[Handle]:
    """Return the pointers to buffers of a run-time size."""
    promises = kernel.attributes.get("arg_attrs", [])
    return [x for x, promise in zip(kernel.regions[0].blocks[0].arguments, promises) if AT_LEAST in promise]


def _starter(kernel: Operation) -> str:
    """Return the text of a function that calls a kernel with the words of a launch."""
    name, types = _name(kernel), [str(argument.type) for argument in kernel.regions[0].blocks[0].arguments]
    types += ["i64"] * len(_open(kernel))
    loads, words = unpacking(types)
    signature = ", ".join([*types, "i64", "i64"])
    return f"""
    llvm.func @{name}({signature})
    llvm.func @start_{name}(%address: i64, %block: i64, %thread: i64) {{
      %words = llvm.inttoptr %address : i64 to !llvm.ptr {loads}
      llvm.call @{name}({words}%block, %thread) : ({signature}) -> ()
      llvm.return
    }}"""


def _service(name: str, *operands: Handle) -> Handle:
    word = ir.IntegerType.get_signless(64)
    wide = [x if x.type == word else mlir.value("llvm.zext", [x], word) for x in operands]
    return mlir.llvm_call(name, wide, [word]).result


def _replace(operation: Operation, word: Handle) -> None:
    operation.result.replace_all_uses_with(mlir.value("llvm.trunc", [word], operation.result.type))


def _described_length(base: Handle) -> Handle:
    """Read a length from a memref's descriptor. Merged branches that differed only in their buffers leave one."""
    (descriptor,) = base.owner.operands
    return mlir.value("llvm.extractvalue", [descriptor], ir.IntegerType.get_signless(64), position=[3, 0])


class _Adapter:
    """Gives a kernel its block and thread as two more arguments, and makes it a coroutine if it ever waits."""

    def __init__(self, function: Operation) -> None:
        self._function, self._entry = function, function.regions[0].blocks[0]
        self._given = list(self._entry.arguments)
        # A pointer to a run-time size is followed, after all the others, by the bytes that are left in its block.
        self._rooms = {
            x: self._entry.add_argument(ir.IntegerType.get_signless(64), function.location) for x in _open(function)
        }
        self._position = [
            self._entry.add_argument(ir.IntegerType.get_signless(64), function.location) for _ in _POSITIONS
        ]

    def adapt(self, shared: dict[str, int]) -> LoadedKernel:
        function, attributes = self._function, self._function.attributes
        promises = attributes["arg_attrs"] if "arg_attrs" in attributes else [{}] * len(self._given)
        sizes = [p["llvm.dereferenceable"].value if "llvm.dereferenceable" in p else 0 for p in promises]
        extents = dict(zip(self._given, sizes))
        arrays = {
            use.result: use.attributes["global_name"].value for use in mlir.operations(function, "llvm.mlir.addressof")
        }
        widths = self._check_accesses(extents | {use: shared[name] for use, name in arrays.items()})
        parameters = [KernelArgument(extents[x], widths.get(x, 1), x in self._rooms) for x in self._given]
        described = LoadedKernel(
            _name(function), parameters, attributes["nvvm.maxntid"][0], sum(shared[n] for n in {*arrays.values()})
        )

        for read in mlir.operations(function, *_POSITIONS):
            with ir.InsertionPoint(read):
                _replace(read, self._position[_POSITIONS.index(read.name)])
            read.erase()
        if waits := mlir.operations(function, _BARRIER, _SHUFFLE):
            self._suspend_at(waits)
        for name in [name for name in attributes if name.startswith(("nvvm.", "gpu.", "arg_attrs"))]:
            del attributes[name]
        types = ", ".join(str(argument.type) for argument in self._entry.arguments)
        attributes["function_type"] = ir.TypeAttr.get(ir.Type.parse(f"!llvm.func<void ({types})>"))
        return described

    def _check_accesses(self, extents: dict[Handle, int]) -> dict[Handle, int]:
        """Give each access a bounds check, and return the width of the elements that each pointer leads to."""
        widths = {}
        for step in mlir.operations(self._function, "llvm.getelementptr"):
            base, element = step.operands[0], step.attributes["elem_type"].value
            if not isinstance(element, ir.IntegerType | ir.FloatType):  # from a shared array to its first element
                extents[step.result] = extents[base]
                continue
            widths[base] = element.width // 8
            with ir.InsertionPoint(step):
                index = (
                    step.operands[1]
                    if len(step.operands) > 1
                    else llvm_constant(step.attributes["rawConstantIndices"][0])
                )
                if base in self._rooms:
                    room = self._rooms[base]
                    length = mlir.value("llvm.udiv", [room, llvm_constant(widths[base])], room.type)
                else:
                    length = (
                        llvm_constant(extents[base] // widths[base]) if base in extents else _described_length(base)
                    )
                safe = _service("sim_checked", index, length)
                layout = {
                    "elem_type": ir.TypeAttr.get(element),
                    "rawConstantIndices": ir.DenseI32ArrayAttr.get([-(2**31)]),
                }
                step.result.replace_all_uses_with(mlir.value("llvm.getelementptr", [base, safe], base.type, **layout))
            step.erase()
        return widths

    def _suspend_at(self, waits: list[Operation]) -> None:
        function, thread = self._function, self._position[1]
        pointer, token = ir.Type.parse("!llvm.ptr"), ir.Type.parse("token")
        function.attributes["passthrough"] = mlir.attribute(("presplitcoroutine",))
        with ir.InsertionPoint.at_block_begin(self._entry):
            null, none = mlir.value("llvm.mlir.zero", [], pointer), mlir.value("llvm.mlir.none", [], token)
            identity = mlir.value("llvm.intr.coro.id", [llvm_constant(0, 32), null, null, null], token)
            frame = _service("sim_frame", thread, mlir.value("llvm.intr.coro.size", [], thread.type))
            handle = mlir.value(
                "llvm.intr.coro.begin", [identity, mlir.value("llvm.inttoptr", [frame], pointer)], pointer
            )
        returns, leave = mlir.operations(function, "llvm.return"), function.regions[0].blocks.append()
        with ir.InsertionPoint(leave):
            mlir.create("llvm.intr.coro.end", [handle, llvm_constant(0, 1), none], [ir.IntegerType.get_signless(1)])
            mlir.create("llvm.return")
        for operation in returns:
            ir.Operation.create("llvm.br", successors=[leave], ip=ir.InsertionPoint(operation))
            operation.erase()
        for site, wait in enumerate(waits, 1):
            before, after = _split_at(wait)
            with ir.InsertionPoint(before):
                if wait.name == _BARRIER:
                    _service("sim_barrier", thread, llvm_constant(site))
                else:
                    mode = next(i for i, name in enumerate(grid.SHUFFLES) if name in str(wait.attributes["kind"]))
                    _service("sim_shuffle", thread, llvm_constant(site), llvm_constant(mode), *wait.operands)
                state = mlir.value(
                    "llvm.intr.coro.suspend", [none, llvm_constant(0, 1)], ir.IntegerType.get_signless(8)
                )
                resumed = mlir.value(
                    "llvm.icmp", [state, llvm_constant(0, 8)], ir.IntegerType.get_signless(1), predicate=0
                )
                ir.Operation.create("llvm.cond_br", [], [resumed], mlir.segments(1, 0, 0), [after, leave])
            if wait.name == _SHUFFLE:
                with ir.InsertionPoint(wait):
                    _replace(wait, _service("sim_received", thread))
            wait.erase()


def _split_at(operation: Operation) -> tuple[Handle, Handle]:
    """Return the operation's block, now without a terminator, and a new block that starts with the operation."""
    before = operation.block
    after, operations = before.create_after(), [each.operation for each in before]
    for moved in operations[operations.index(operation) :]:
        after.append(moved)
    return before, after
