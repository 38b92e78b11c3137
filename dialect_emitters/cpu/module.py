"""The module that `jit` runs on a CPU: a function for each kernel, and a `@main` that calls them in order.

`@main` takes the inputs, the constants and the results of a fixed size as flat buffers, and then the scratch memory.
It returns the status.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.cpu import blas, calls, costs, threads, thresholds
from ixir.dialect_emitters.cpu.buffers import MainBuffers
from ixir.dialect_emitters.cpu.cold_code import cold_code
from ixir.dialect_emitters.cpu.functions import HINT, Hint, KernelFunctions, Memory, OnKernel, buffer_type, unaliased
from ixir.dialect_emitters.cpu.memory import MemoryMap, lay_out
from ixir.dialect_emitters.cpu.memrefs import memref_type, store
from ixir.dialect_emitters.cpu.nests import NestEmitter
from ixir.dialect_emitters.cpu.plan import Bands, CpuPlan, SharedRepeat
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.cpu.schedule import plan_for_cpu
from ixir.dialect_emitters.cpu.sorting import Levels
from ixir.dialect_emitters.cpu.views import views
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, find
from ixir.dialect_emitters.kernels.steps import (
    Branch,
    Clear,
    Handover,
    Kernel,
    KernelPlan,
    Move,
    NativeCalls,
    Repeat,
    RepeatWhile,
    RunChecks,
    SortRows,
    Step,
    Store,
    location,
    walk_steps,
)
from ixir.dialect_emitters.linalg.scalars import BYTE, constant, term, to_index
from ixir.dialect_emitters.linalg.structured import choose, for_loop, if_else, while_loop
from ixir.dialect_emitters.mlir import Handle, Module, Operation, ir
from ixir.frontend.ir.dtypes import INT32, INT64
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.primitives.indexing import Selection

# `@main` tells this function how much work a long loop is about to do. The runner may stop the program there.
PROGRESS = "ixir_progress"
# After the threads have run a loop, `@main` hands this function their watch. The runner may stop the program there too.
JOINED = "ixir_joined"
# `@main` asks this function for a larger block for one of the heap's slots. The runner stops it if there is none.
# A request for 0 bytes clears a sparse block.
RESERVE = "ixir_reserve"


def module_text(function: Function, *, locations: bool, exported: Function | None = None) -> str:
    with mlir.fresh_context():
        planned = plan_for_cpu(function)
        module = emit(planned, lay_out(planned))
        if exported and (found := tuple(views(function, exported))):
            module.operation.attributes["ixir.views"] = mlir.attribute(found)
        mlir.run_passes(module, ["cse"])
        return mlir.text(module, locations=locations)


def emit(plan: CpuPlan, memory: MemoryMap, *, schemas: bool = True, on_kernel: OnKernel = None) -> Module:
    """Return the module of a scheduled plan. With `schemas`, each call lists the accesses that were fused into it."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        _MainEmitter(plan, memory, schemas).main(on_kernel)
    return module


def _can_fail(steps: Sequence[Step]) -> bool:
    return any(isinstance(step, RunChecks) for step in walk_steps(steps))


class _MainEmitter:
    """Emits `@main`. Once a step has given a status other than 0, no later step runs."""

    def __init__(self, plan: CpuPlan, memory: MemoryMap, schemas: bool) -> None:
        self._plan, self._memory, self._schemas = plan, memory, schemas
        self._statuses = {check: status for status, check in enumerate(plan.checks, 1)}
        self._cold, self._outlined = cold_code(plan), costs.outlined_scalars(plan.kernels)
        self._is_hot = False  # whether the current step is in a loop that is short enough to inline

    def main(self, on_kernel: OnKernel) -> None:
        given = self._plan.parameters
        types = [*map(buffer_type, given), memref_type(BYTE, self._memory.size)]
        self._main = mlir.function("main", types, [mlir.scalar_type(INT32)], arg_attrs=unaliased(len(types)))
        if self._cold.has_main:
            self._main.attributes[HINT] = mlir.attribute("cold")
        self._functions = KernelFunctions(self._plan, self._main, on_kernel)
        with mlir.block(self._main, types) as (*handles, scratch):
            self._buffers = MainBuffers(self._plan, self._memory, dict(zip(given, handles)), scratch)
            mlir.create("func.return", [self._steps(self._plan.steps).handle])

    def _steps(self, steps: Sequence[Step]) -> Term:
        """Run steps until one fails, and give the status."""
        runs: list[list[Step]] = [[]]
        for step in steps:
            if _can_fail(runs[-1][-1:]):
                runs.append([])
            runs[-1].append(step)
        status = self._run(runs[0])
        for run in runs[1:]:
            status = choose(status.equal(0), INT32, lambda run=run: self._run(run), lambda failed=status: failed)  # type: ignore[misc]
        return status

    def _run(self, steps: Sequence[Step]) -> Term:
        status = None
        for step in steps:
            with mlir.source(location(step)):
                for buffer in self._memory.heap.before.get(step, ()):
                    self._buffers.allocate(buffer, self._length(buffer), self._reserve)
                status = self._step(step)
        return constant(0, INT32) if status is None else status

    def _length(self, buffer: Buffer) -> Term:
        return self._evaluate(buffer.length or Const(buffer.size))

    def _reserve(self, operands: list[Handle], block: Any) -> Handle:
        return self._functions.call_outside(RESERVE, operands, [block]).result

    def _step(self, step: Step) -> Term | None:
        match step:
            case SharedRepeat():
                return self._share(step)
            case Repeat() | RepeatWhile():
                return self._loop(step)
            case Branch(_, predicate, if_true, if_false):
                return choose(
                    self._buffers.read(predicate), INT32, lambda: self._steps(if_true), lambda: self._steps(if_false)
                )
            case RunChecks(flag=Buffer() as flag):
                return choose(self._buffers.read(flag), INT32, lambda: self._check(step), lambda: constant(0, INT32))
            case RunChecks():
                return self._check(step)
            case Product():
                part = self._functions.product_part(step, "cold" if step in self._cold.kernels else None)
                self._tasks(part, step, step.buffers, self._evaluate(blas.task_count(step)), threads.is_large(step))
            case NativeCalls() if threads.is_shared(step):
                total = self._evaluate(calls.task_count(step))
                self._tasks(self._functions.calls_part(step), step, step.buffers, total, threads.is_large(step))
            case Store(loops=(), buffer=Buffer(size=1) as scalar, value=Const() as known, mode="set"):
                self._buffers.write(scalar, constant(known.value, known.dtype))
            case Move():
                self._buffers.trade(*step.buffers)
            case Clear(buffer=buffer):
                self._buffers.clear(buffer, self._reserve)
            case Handover(source=source, target=target):
                self._buffers.trade_blocks(source, target)
                if target.length:
                    self._buffers.allocate(target, self._length(target), self._reserve)
            case SortRows() if step.wanted:
                part = self._functions.select_part(step)
                self._tasks(part, step, step.buffers, self._evaluate(step.rows), threads.is_large(step))
            case SortRows():
                self._sort(step)
            case _:
                self._launch(step)
        return None

    def _loop(self, step: Repeat | RepeatWhile, span: tuple[Term, Term] | None = None) -> Term:
        """Emit a loop, or of a counted one the `span` of trips that is given by its first and its length."""
        is_short = sum(1 for _ in walk_steps(step.body)) <= thresholds.LONG_BODY
        was_hot, self._is_hot = self._is_hot, is_short and not self._cold.has_main
        if isinstance(step, Repeat):
            status = self._repeat(step, *span or (None, self._buffers.read(step.trips)))
        else:
            status = self._repeat_while(step)
        self._is_hot = was_hot
        return status

    def _repeat(self, step: Repeat, start: Term | None, trips: Term) -> Term:
        can_fail, work = _can_fail(step.body), costs.unreported_work(step.body)

        def trip(count: Term) -> Term:
            self._buffers.write(step.counter, count if start is None else start + count)
            return self._steps(step.body)

        if costs.is_brief(step):
            return _count(trips, trip, can_fail)
        # Reporting once for a stretch of trips leaves a plain inner loop, which LLVM can vectorise.
        length = thresholds.STRETCH // work

        def stretch(number: Term) -> Term:
            first = number * length
            count = (trips - first).call("minimum", length)
            self._report(count * work)
            return trip(number) if length == 1 else _count(count, lambda done: trip(first + done), can_fail)

        return _count(_divided_up(trips, length), stretch, can_fail)

    def _repeat_while(self, step: RepeatWhile) -> Term:
        def trip(_: list[Handle]) -> list[Handle]:
            self._report(constant(costs.unreported_work(step.body)))
            return [self._steps(step.body).handle]

        def goes_on(carried: list[Handle]) -> Handle:
            return (term(carried[0], INT32).equal(0) & self._buffers.read(step.go)).handle

        return term(while_loop([constant(0, INT32).handle], goes_on, trip).result, INT32)

    def _share(self, step: SharedRepeat) -> Term:
        """Run a loop on the threads, or here if it is short. The first word of the `watch` takes a task's status."""
        trips, watch = self._buffers.read(step.trips), self._buffers.add(Buffer(INT64, 2))
        buffers = [*step.outer_buffers(self._plan.report), watch]
        is_cold = isinstance(step, Bands) and self._cold.has_main and costs.only_calls(step.body)
        part = self._functions.trips_part(
            buffers, partial(copy(self)._tasks_of, step, watch), "cold" if is_cold else None
        )

        def run(is_threaded: bool) -> Term:
            for word in range(watch.size):
                store(constant(0), self._buffers[watch], mlir.index_constant(word))
            total = to_index(_divided_up(trips, _task_trips(step, trips)))
            with self._buffers.shielded(buffers, step.targets) as handles:
                if is_threaded:
                    name = self._functions.parallel(part, buffers, thresholds.SHARED_PARTS_PER_THREAD)
                    mlir.call(name, [total, *handles])
                else:
                    mlir.call(part, [mlir.index_constant(0), total, *handles])
            self._functions.call_outside(JOINED, [self._buffers[watch]])
            return self._buffers.read(watch).convert(INT32)

        def again() -> Term:
            for target, backup in step.backups:
                self._buffers.copy(backup, target, self._length(target))
            return run(False)

        def threaded() -> Term:
            self._report(constant(thresholds.STRETCH))
            for target, backup in step.backups:
                self._buffers.copy(target, backup, self._length(target))
            status = run(True)
            return choose(status.equal(0), INT32, lambda: status, again) if _can_fail(step.body) else status

        if not step.least_trips:
            return threaded()
        # In a loop, a short one is inlined, since a call could take longer than its trips.
        return choose(
            trips >= step.least_trips,
            INT32,
            threaded,
            partial(self._loop, step) if self._is_hot else partial(run, False),
        )

    def _tasks_of(self, step: SharedRepeat, watch: Buffer, memory: Memory, limits: list[Term]) -> None:
        """Emit the function for some of a loop's tasks. They are the same whatever the number of threads."""
        own = KernelPlan([Repeat(step.node, step.trips, step.counter, step.body)], [], [], [], self._plan.report)
        (begin, end), scratch = limits, None
        if step.spill:
            part = step.spill.size // thresholds.MOST_TASKS
            scratch = mlir.value("memref.view", [memory[step.spill], to_index(begin * part)], memref_type(BYTE, part))
        self._memory, self._cold = MemoryMap(dict(step.spilled)), self._cold._replace(has_main=False)
        self._buffers = MainBuffers(own, self._memory, memory, scratch)
        trips = self._buffers.read(step.trips)
        size = _task_trips(step, trips)

        def task(number: Term) -> Term:
            first = (begin + number) * size
            return self._loop(step, (first, (trips - first).call("minimum", size)))

        status = _count(end - begin, task, _can_fail(step.body))
        if_else(status.not_equal(0).handle, [], lambda: self._buffers.write(watch, status.convert(INT64)))

    def _report(self, work: Term) -> None:
        self._functions.call_outside(PROGRESS, [work.handle])

    def _hint(self, kernel: Kernel) -> Hint:
        if costs.is_scalar(kernel):
            return None if kernel in self._outlined else "inline"
        if kernel in self._cold.kernels or (isinstance(kernel, RunChecks) and kernel.flag):
            return "cold"
        return "inline" if self._is_hot and costs.likely_work([kernel]) <= thresholds.SLOW_KERNEL else None

    def _whole(self, kernel: Kernel, results: Sequence[Any] = ()) -> Operation:
        hint = self._hint(kernel)
        name = self._functions.whole(kernel, hint)
        return self._call(name, kernel, [], kernel.buffers, results, is_inlined=hint == "inline")

    def _check(self, kernel: RunChecks) -> Term:
        found = term(self._whole(kernel, [mlir.scalar_type(INT32)]).result, INT32)
        return found.equal(0).where(0, found + (self._statuses[kernel.checks[0]] - 1))

    def _evaluate(self, expr: Expr) -> Term:
        return NestEmitter({load.buffer: self._buffers[load.buffer] for load in find(Load, [expr])})(expr)

    def _launch(self, kernel: Kernel) -> None:
        partition = self._plan.partitions.get(kernel)
        if partition is None:
            self._whole(kernel)
            return
        part, total = self._functions.part(kernel, partition), self._evaluate(partition.total)
        alone = (lambda: self._whole(kernel)) if self._hint(kernel) == "inline" else None
        # Threads that own rows each read all the indices, so finer parts would only add work.
        parts = 1 if partition.owner else thresholds.PARTS_PER_THREAD
        self._tasks(part, kernel, kernel.buffers, total, partition.is_large, parts, alone)

    def _sort(self, kernel: SortRows) -> None:
        levels, level = Levels.of(kernel), self._buffers.add(Buffer(INT64, 1))
        part = self._functions.sort_part(kernel, level)
        length, rows = self._evaluate(kernel.length), self._evaluate(kernel.rows)
        local, last = levels.of_run(length)

        def launch(count: Term, _: list[Handle]) -> None:
            self._buffers.write(level, count + local)
            total = levels.runs(length, count + local) * rows
            self._tasks(part, kernel, [level, *kernel.buffers], total, threads.is_large(kernel))

        for_loop(to_index(last - local + 1), [], launch)

    def _tasks(
        self,
        part: str,
        kernel: Kernel,
        buffers: Sequence[Buffer],
        total: Term,
        is_large: Expr,
        parts_per_thread: int = thresholds.PARTS_PER_THREAD,
        alone: Callable[[], object] | None = None,
    ) -> None:
        """Run `total` tasks of a function: on the threads if `is_large`, and else here, or by way of `alone`."""

        def threaded() -> None:
            if self._is_hot:
                self._report(constant(thresholds.STRETCH))
            self._call(self._functions.parallel(part, buffers, parts_per_thread), kernel, [to_index(total)], buffers)

        def here() -> None:
            if alone:
                alone()
            else:
                self._call(part, kernel, [mlir.index_constant(0), to_index(total)], buffers)

        if isinstance(is_large, Const):
            run = threaded if is_large.value else here
            run()
        else:
            if_else(self._evaluate(is_large).handle, [], threaded, here)

    def _call(
        self,
        name: str,
        kernel: Kernel,
        leading: list[Handle],
        buffers: Sequence[Buffer],
        results: Sequence[Any] = (),
        *,
        is_inlined: bool = False,
    ) -> Operation:
        if self._is_hot and not is_inlined:
            with self._buffers.shielded(buffers, kernel.writes) as handles:
                call = mlir.call(name, [*leading, *handles], results)
        else:
            call = mlir.call(name, [*leading, *(self._buffers[buffer] for buffer in buffers)], results)
        selections = [(n.op, n.operands[0]) for n in kernel.nodes if isinstance(n.op, Selection) and self._schemas]
        if selections:
            fused = ({"ixir.index": op.schema.attribute(x.shape)} for op, x in selections[::-1])
            call.attributes["ixir.fused"] = mlir.attribute(tuple(fused))
        return call


def _divided_up(trips: Term, size: Term | int) -> Term:
    return (trips > 0).where((trips - 1) / size + 1, 0)


def _task_trips(step: SharedRepeat, trips: Term) -> Term:
    return _divided_up(trips, thresholds.MOST_TASKS).call("maximum", step.grain)


def _count(trips: Term, trip: Callable[[Term], Term], can_fail: bool) -> Term:
    """Run trips until one gives a status other than 0, and give that."""
    if not can_fail:

        def body(count: Term, _: list[Handle]) -> None:
            trip(count)

        for_loop(to_index(trips), [], body)
        return constant(0, INT32)
    loop = while_loop(
        [constant(0).handle, constant(0, INT32).handle],
        lambda carried: ((term(carried[0], INT64) < trips) & term(carried[1], INT32).equal(0)).handle,
        lambda carried: [(term(carried[0], INT64) + 1).handle, trip(term(carried[0], INT64)).handle],
    )
    return term(loop.results[1], INT32)
