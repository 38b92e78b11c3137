"""What one thread of a kernel does: evaluate expressions, run loops, and write."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.gpu.flow import count
from ixir.dialect_emitters.gpu.launches import Launch, Write
from ixir.dialect_emitters.gpu.memory import SHARED, Memory, memory_type
from ixir.dialect_emitters.kernels.expr import Buffer, Expr, Load, Reduction, Var, volume, walk
from ixir.dialect_emitters.linalg.scalars import constant, from_index
from ixir.dialect_emitters.linalg.structured import Evaluator, if_else
from ixir.dialect_emitters.mlir import Operation, ir
from ixir.frontend.ir.dtypes import INT64, UINT64, DType
from ixir.frontend.ir.primitives.reduction import identity

Visit = Callable[[list[Term]], Sequence[Term] | None]


def combined(function: str, x: Term, y: Term) -> Term:
    """Emit one step of a reduction. The hardware's own minimum and maximum give the same bits either way round."""
    is_extreme = x.dtype.kind == "f" and x.dtype.itemsize == 4 and function in ("minimum", "maximum")
    return x.call(function, y) if is_extreme else compute(function, x.dtype, x, y)


def split(position: Term, size: int) -> tuple[Term, Term]:
    """Emit the quotient and remainder by a power of two."""
    return position >> (size.bit_length() - 1), position & (size - 1)


class Thread(Evaluator):
    """Emits into the body of a `gpu.func`. Buffers among the `scalars` come by value."""

    def __init__(
        self, function: Operation, launch: Launch, memory: Mapping[Buffer, Memory], scalars: Mapping[Buffer, Term]
    ) -> None:
        super().__init__()
        self.memory, self._scalars, self._function, self._launch = memory, scalars, function, launch
        dimension = ir.Attribute.parse("#gpu<dim x>")
        self.id, self._block = (
            from_index(mlir.value(name, [], mlir.index_type(), dimension=dimension))
            for name in ("gpu.thread_id", "gpu.block_id")
        )
        self.rank = self.id & (launch.team - 1)  # in its team

    def shared(self, dtype: DType, size: int) -> Memory:
        attributes, entry = self._function.attributes, self._function.regions[0].blocks[0]
        handle = entry.add_argument(memory_type(dtype, size, SHARED), ir.Location.current)
        attributes["workgroup_attributions"] = mlir.attribute(
            len(entry.arguments) - len(attributes["function_type"].value.inputs)
        )
        return Memory(handle, dtype)

    def each_point(self, body: Callable[[], None]) -> None:
        """Emit a body for each point of the launch's loops that falls to this team. Its threads take the same turns."""
        launch = self._launch
        teams = launch.threads // launch.team
        first = self._block * teams + split(self.id, launch.team)[0] if teams > 1 else self._block
        self.sweep(launch.loops, first, launch.blocks * teams, [], lambda _: body())

    def sweep(self, loops: Sequence[Var], first: Term, step: int, carried: Sequence[Term], body: Visit) -> list[Term]:
        """Emit a body for every `step`th point of some loops."""
        lengths = [self(loop.length) for loop in loops]
        total = lengths[0] if lengths else constant(1)
        for length in lengths[1:]:
            total = total * length
        narrow = np.dtype(np.uint32) if volume(loops) < 2**32 else UINT64  # a GPU divides 64 bits in software

        def visit(position: Term, state: list[Term]) -> Sequence[Term] | None:
            with self.scope():
                rest = position.convert(narrow) if len(loops) > 1 else position
                for loop, length in zip(loops[:0:-1], lengths[:0:-1]):
                    divisor = length.convert(narrow)
                    rest, self.terms[loop] = rest / divisor, (rest % divisor).convert(INT64)
                self.terms.update(dict.fromkeys(loops[:1], rest.convert(INT64)))
                return body(state)

        return count(first, total, step, carried, visit)

    def when(self, condition: Term, body: Callable[[], None]) -> None:
        with self.scope():
            if_else(condition.handle, [], body)

    def hoist(self, roots: Sequence[Expr]) -> None:
        """Evaluate now the reductions that a loop about to open would repeat. LLVM moves the rest."""
        for expr in walk(roots, lambda expr: expr not in self.terms):
            if isinstance(expr, Reduction) and all(loop in self.terms for loop in expr.free):
                self(expr)

    def share_of(self, reduction: Reduction, first: Term, step: int) -> Term:
        """Emit the reduction of every `step`th element."""
        self.hoist([reduction.body])
        start = constant(identity(reduction.function, reduction.dtype), reduction.dtype)

        def add_one(carried: list[Term]) -> list[Term]:
            return [combined(reduction.function, carried[0], self(reduction.body))]

        return self.sweep(reduction.loops, first, step, [start], add_one)[0]

    def read(self, expr: Expr) -> Term:
        if isinstance(expr, Reduction):
            return self.share_of(expr, constant(0), 1)
        assert isinstance(expr, Load), "a variable is used outside its loop"
        if expr.buffer in self._scalars:
            return self._scalars[expr.buffer]
        return self.memory[expr.buffer].load(self(expr.offset))

    def write(self, writes: Sequence[Write]) -> None:
        for write in writes:
            if write.guard:
                self.when(self(write.guard), partial(self._write, write))
            else:
                self._write(write)

    def _write(self, write: Write) -> None:
        target, position, item = self.memory[write.buffer], self(write.offset), self(write.value)
        if write.is_atomic:
            target.update_atomically(position, write.mode, item)
        else:
            target.store(position, item if write.mode == "set" else updated(write.mode, target.load(position), item))
