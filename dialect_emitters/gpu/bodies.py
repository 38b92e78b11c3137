"""The body of each kind of launch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.arithmetic.updates import updated
from ixir.dialect_emitters.gpu import launches, teams, tiles
from ixir.dialect_emitters.gpu.flow import Flow, count
from ixir.dialect_emitters.gpu.launches import Launch, Prefix, Solo, Spread, Statement
from ixir.dialect_emitters.gpu.thread import Thread
from ixir.dialect_emitters.kernels.expr import Buffer, Var
from ixir.dialect_emitters.kernels.steps import Kernel
from ixir.dialect_emitters.linalg.scalars import constant
from ixir.dialect_emitters.linalg.structured import choose
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.primitives.reduction import identity


def emit_body(thread: Thread, launch: Launch, numbers: Sequence[Term], status: Buffer | None) -> None:
    """Emit what a thread does in a launch.

    `status` is there if the program has checks. Only a lone thread changes it, so a whole grid sees one value.
    """
    flow = _LoneFlow(thread, status)
    if isinstance(launch, Solo):
        flow.run(launch.steps)
    elif status:
        thread.when(flow.is_running(), lambda: thread.each_point(lambda: _point(thread, launch, numbers)))
    else:
        thread.each_point(lambda: _point(thread, launch, numbers))


def _point(thread: Thread, launch: Launch, numbers: Sequence[Term]) -> None:
    match launch:
        case Spread():
            _spread(thread, launch)
        case Prefix():
            (_scan_in_order if launch.team == 1 else _scan_together)(thread, launch)
        case launches.Transposition():
            tiles.transposition(thread, launch)
        case launches.TiledProduct():
            tiles.matrix_product(thread, launch)
        case launches.Exchange():
            tiles.exchange(thread, launch, *numbers)
        case _:
            assert isinstance(launch, launches.SortTile)
            tiles.sort_tile(thread, launch, *numbers)


def _spread(thread: Thread, launch: Spread) -> None:
    for reduction in launch.reductions:
        mine = thread.share_of(reduction, thread.rank, launch.team)
        thread.terms[reduction] = teams.reduce(thread, launch.team, reduction.function, mine)
    if launch.inner:
        thread.hoist(launch.exprs)
        thread.sweep(launch.inner, thread.rank, launch.team, [], lambda _: thread.write(launch.outputs))
    elif launch.team > 1:
        thread.when(thread.rank.equal(0), lambda: thread.write(launch.outputs))
    else:
        thread.write(launch.outputs)


def _scan_in_order(thread: Thread, launch: Prefix) -> None:
    item, along = launch.running.children

    def step(carried: list[Term]) -> list[Term]:
        result = thread(along).equal(0).where(thread(item), updated(launch.function, carried[0], thread(item)))
        thread.terms[launch.running] = result
        thread.write(launch.outputs)
        return [result]

    thread.hoist([item])
    thread.sweep([cast(Var, along)], constant(0), 1, [constant(0, item.dtype)], step)


def _scan_together(thread: Thread, launch: Prefix) -> None:
    assert launch.carry
    item, along = launch.running.children
    length, neutral = thread(cast(Var, along).length), constant(identity(launch.function, item.dtype), item.dtype)

    def stretch(start: Term, carried: list[Term]) -> list[Term]:
        with thread.scope():
            thread.terms[along] = position = start + thread.rank
            with thread.scope():
                mine = choose(position < length, item.dtype, lambda: thread(item), lambda: neutral)
            thread.terms[launch.running], carry = teams.scan(thread, launch.team, launch.function, mine, *carried)
            thread.when(position < length, lambda: thread.write(launch.outputs))
        return [carry]

    thread.hoist([item])
    count(constant(0), length, launch.team, [thread(launch.carry)], stretch)


class _LoneFlow(Flow):
    def __init__(self, thread: Thread, status: Buffer | None) -> None:
        self._thread, self._status = thread, status

    def scalar(self, buffer: Buffer) -> Term:
        return self._thread.memory[buffer].load(constant(0))

    def is_running(self) -> Term:
        return self.scalar(self._status).equal(0) if self._status else constant(True, BOOL)

    def set_counter(self, buffer: Buffer, trip: Term) -> None:
        self._thread.memory[buffer].store(constant(0), trip)

    def kernel(self, kernel: Kernel) -> None:
        assert isinstance(kernel, Statement)
        thread = self._thread

        def run() -> None:
            if kernel.condition:
                thread.when(thread(kernel.condition), lambda: thread.write(kernel.outputs))
            else:
                thread.write(kernel.outputs)

        if self._status:
            thread.when(self.is_running(), run)
        else:
            with thread.scope():
                run()
