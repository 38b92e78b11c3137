"""Loops and branches on terms, and a plan's control flow, which the host and a lone thread run alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.kernels.expr import Buffer
from ixir.dialect_emitters.kernels.steps import Branch, Kernel, Repeat, RepeatWhile, Step, location
from ixir.dialect_emitters.linalg.scalars import constant, term
from ixir.dialect_emitters.linalg.structured import choose, if_else, while_loop
from ixir.frontend.ir.dtypes import BOOL, INT64

Body = Callable[[Term, list[Term]], Sequence[Term] | None]


def count(start: Term, stop: Term, step: int, carried: Sequence[Term], body: Body) -> list[Term]:
    """Emit an `scf.for` that carries terms, and return their last values."""
    handles = [item.handle for item in carried]
    types = [handle.type for handle in handles]
    loop = mlir.create("scf.for", [start.handle, stop.handle, constant(step).handle, *handles], types, regions=1)
    with mlir.block(loop, [start.handle.type, *types]) as (position, *arguments):
        results = body(term(position, INT64), [term(x, item.dtype) for x, item in zip(arguments, carried)])
        mlir.create("scf.yield", [result.handle for result in results or ()])
    return [term(result, item.dtype) for result, item in zip(loop.results, carried)]


def as_long_as(condition: Callable[[], Term], body: Callable[[], None]) -> None:
    def trip(_: object) -> list[mlir.Handle]:
        body()
        return []

    while_loop([], lambda _: condition().handle, trip)


class Flow:
    """Emits a plan's loops and branches. A subclass says how a scalar is read and how a kernel runs."""

    patience = 1  # the trips of a counted loop between two looks at the status

    def scalar(self, buffer: Buffer) -> Term:
        raise NotImplementedError

    def is_running(self) -> Term:
        """Emit whether nothing has failed. After a failure, the scalars that steer hold anything."""
        raise NotImplementedError

    def set_counter(self, buffer: Buffer, trip: Term) -> None:
        raise NotImplementedError

    def kernel(self, kernel: Kernel) -> None:
        raise NotImplementedError

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            with mlir.source(location(step)):
                self._step(step)

    def _step(self, step: Step) -> None:
        match step:
            case Repeat():
                self._repeat(step)
            case RepeatWhile(_, go, body):
                as_long_as(lambda: self.scalar(go) & self.is_running(), lambda: self.run(body))
            case Branch(_, predicate, if_true, if_false):
                if_else(self.scalar(predicate).handle, [], lambda: self.run(if_true), lambda: self.run(if_false))
            case Kernel():
                self.kernel(step)

    def _repeat(self, step: Repeat) -> None:
        trips = self.scalar(step.trips)

        def goes_on(carried: list[mlir.Handle]) -> mlir.Handle:
            trip = term(carried[0], INT64)
            is_due = (trip & (self.patience - 1)).equal(0)
            is_inside, true = trip < trips, constant(True, BOOL)
            return (is_inside & choose(is_due, BOOL, self.is_running, lambda: true)).handle

        def body(carried: list[mlir.Handle]) -> list[mlir.Handle]:
            self.set_counter(step.counter, term(carried[0], INT64))
            self.run(step.body)
            return [(term(carried[0], INT64) + 1).handle]

        while_loop([constant(0).handle], goes_on, body)
