"""Rewriting some steps as a loop over bands, once `bands.py` has chosen them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.band_analysis import Division, in_plane, is_scalar
from ixir.dialect_emitters.cpu.plan import Bands, CpuPlan, SetConstant, Streamed
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, linear, plus, quotient, scaled
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, Load, Var
from ixir.dialect_emitters.kernels.loops import replaced
from ixir.dialect_emitters.kernels.steps import (
    Branch,
    Kernel,
    Move,
    Repeat,
    RepeatWhile,
    SortRows,
    Step,
    Store,
    bodies,
    buffers_of,
    location,
    walk_steps,
    written_by,
)
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.primitives import Loop

Control: TypeAlias = Repeat | RepeatWhile | Branch


class Usage(NamedTuple):
    """How many steps touch each buffer, and how many of those read it."""

    touches: Counter[Buffer]
    reads: Counter[Buffer]

    @staticmethod
    def of(steps: Sequence[Step]) -> Usage:
        inside = list(walk_steps(steps))
        touches, reads = (Counter(b for step in inside for b in set(of(step))) for of in (buffers_of, _read_by))
        return Usage(touches, reads)


def _read_by(step: Step) -> list[Buffer]:
    if isinstance(step, Kernel):
        builds_on_it = isinstance(step, Store) and step.mode != "set"
        return [b for b in buffers_of(step) if builds_on_it or b in step.reads or b not in step.writes]
    return [buffer for buffer in buffers_of(step) if buffer not in written_by(step)]


def _exposed(steps: Sequence[Step], defined: set[Buffer]) -> Iterator[Buffer]:
    """Yield the buffers that the steps may read before they write them. What they surely write joins `defined`."""
    for step in steps:
        yield from (buffer for buffer in _read_by(step) if buffer not in defined)
        defined.update(written_by(step))
        inside = [set(defined) for _ in bodies(step)]
        for body, own in zip(bodies(step), inside):
            yield from _exposed(body, own)
        if isinstance(step, Branch):
            defined.update(inside[0] & inside[1])


class BandLoop:
    """Builds the loop. Each band has its own copy of the scalars that the steps write."""

    def __init__(self, plan: CpuPlan, run: Sequence[Step], division: Division, widths: Mapping[Kernel, int]) -> None:
        self._plan, self._run, self._division, self._widths = plan, run, division, widths
        counts = (quotient(plus(x.loop.length, widths[x.kernel] - 1), widths[x.kernel]) for x in division.cuts.values())
        self._count = reduce(partial(apply, "maximum"), dict.fromkeys(counts))
        self._counter = Buffer(INT64, 1, reason="it counts bands")
        self._band = Load(self._counter, ZERO, Value((), INT64, interval=(0, self._count.range[1] - 1)))
        self._inside = Usage.of(run)
        self._private: dict[Buffer, Buffer] = {}

    def steps(self, usage: Usage, in_loop: bool) -> list[Step]:
        """Return what takes the run's place, given the whole plan's use of buffers."""
        written = list(dict.fromkeys(buffer for step in walk_steps(self._run) for buffer in written_by(step)))
        scalars = [buffer for buffer in written if buffer.size == 1]
        self._private = {scalar: Buffer(scalar.dtype, 1, reason=scalar.reason) for scalar in scalars}
        self._contract([b for b in self._division.stretches if usage.touches[b] == self._inside.touches[b]])
        carried = [buffer for buffer in dict.fromkeys(_exposed(self._run, set())) if buffer in scalars]
        nodes = self._run[0].nodes[:1]
        starts = [Store((), nodes, self._private[scalar], ZERO, Load(scalar, ZERO)) for scalar in carried]

        trips, count = Buffer(INT64, 1, reason="it steers a loop"), Value((), INT64, interval=self._count.range)
        node = Node(Loop(Graph()), (count,), location(self._run[0]))
        targets = tuple(buffer for buffer in written if buffer not in self._private)
        body = [*starts, *map(self._banded, self._run)]
        loop = Bands(node, trips, self._counter, body, blanks=targets, targets=targets)
        reason = "in bands: threads take each through all these kernels while it is in cache"
        self._plan.reasons[loop].append(reason)
        # The scalars' final values come from one more pass, without the arrays.
        outlives = any(b.kind != "scratch" or usage.reads[b] > self._inside.reads[b] for b in scalars)
        last = _scalars_of(self._run) if outlives or (in_loop and carried) else []
        setting = SetConstant if isinstance(self._count, Const) else Store
        return [setting((), nodes, trips, ZERO, self._count), loop, *last]

    def _pitch(self, buffer: Buffer) -> int:
        stretch = self._division.stretches[buffer]
        return stretch.step * self._widths[stretch.cut.kernel]

    def _contract(self, buffers: Sequence[Buffer]) -> None:
        """Shrink the buffers that nothing else uses to one band, as far as a stack has room."""
        matrices = {b for kernel in self._division.cuts if isinstance(kernel, Product) for b in kernel.buffers}
        room = thresholds.STACK
        for buffer in buffers:
            period = self._division.stretches[buffer].period
            size = self._pitch(buffer) * (-(-buffer.size // period) if period else 1)
            band = Buffer(buffer.dtype, size, reason=f"{buffer.reason}, a band at a time")
            if buffer.kind == "scratch" and band.bytes <= room and not (period and buffer in matrices):
                self._private[buffer], room = band, room - band.bytes
        for sort in self._division.cuts:
            if isinstance(sort, SortRows) and not all(key in self._private for key in sort.keys):
                self._private = {old: new for old, new in self._private.items() if old not in sort.keys}

    def _moved(self, buffer: Buffer, offset: Expr) -> tuple[Buffer, Expr]:
        if buffer in self._private and (stretch := self._division.stretches.get(buffer)):
            (plane, within), pitch = in_plane(offset, stretch.period), self._pitch(buffer)
            offset = linear([(plane, pitch), (within, 1), (self._band, -pitch)], -stretch.first)
        return self._private.get(buffer, buffer), offset

    def _banded(self, step: Step) -> Step:
        new: Step
        if isinstance(step, SortRows):
            keys, width = tuple(self._private.get(key, key) for key in step.keys), self._widths[step]
            first = scaled(self._band, width) if keys == step.keys else ZERO
            new = replace(step, keys=keys, rows=self._within(step).length, first_row=first)
        elif isinstance(step, Store | Product):
            new = self._relocated(step)
            if step in self._division.cuts:
                new = self._narrowed(new, step)
        else:
            assert not isinstance(step, Kernel)
            new = _with_bodies(step, [[*map(self._banded, body)] for body in bodies(step)])
            own = {name: self._private.get(x, x) for name, x in vars(step).items() if isinstance(x, Buffer)}
            new = replace(new, blanks=tuple(self._private.get(x, x) for x in step.blanks), **own)  # type: ignore[arg-type]
        self._plan.reasons[new] = [*self._plan.reasons[step]]
        return new

    def _relocated(self, kernel: Store | Product) -> Store | Product:
        """Return a kernel that uses the band's own buffers."""

        def moved(expr: Expr) -> Expr:
            is_moved = isinstance(expr, Load) and expr.buffer in self._private
            return Load(*self._moved(expr.buffer, expr.offset), expr.version) if is_moved else expr  # type: ignore[attr-defined]

        kernel = kernel.substituted(Substitution(rule=moved))
        if isinstance(kernel, Product):
            places = ((x, *self._moved(x.buffer, x.first)) for x in (kernel.a, kernel.b, kernel.c))
            a, b, c = (matrix._replace(buffer=buffer, first=first) for matrix, buffer, first in places)
            return replace(kernel, a=a, b=b, c=c, is_shared=False)
        buffer, offset = self._moved(kernel.buffer, kernel.offset)
        # A band's buffers cannot trade addresses, and what it reads again must not pass the caches.
        if isinstance(kernel, Move) or (isinstance(kernel, Streamed) and self._inside.touches[kernel.buffer] > 1):
            return Store(kernel.loops, kernel.nodes, buffer, offset, kernel.value)
        return replace(kernel, buffer=buffer, offset=offset)

    def _within(self, kernel: Kernel) -> Var:
        """Return a loop over one band of a kernel. The last bands may be short, or even empty."""
        loop, width = self._division.cuts[kernel].loop, self._widths[kernel]
        left = apply("minimum", linear([(loop.length, 1), (self._band, -width)]), Const(width))
        return Var(apply("maximum", left, ZERO), width)

    def _narrowed(self, kernel: Store | Product, original: Kernel) -> Store | Product:
        """Return a kernel that does one band's iterations."""
        loop, width, within = self._division.cuts[original].loop, self._widths[original], self._within(original)
        if isinstance(kernel, Product) and loop not in kernel.loops:
            cut = self._division.cuts[original]
            matrices = zip((kernel.c, kernel.a, kernel.b), cut.accesses)
            c, a, b = (
                matrix._replace(first=linear([(matrix.first, 1), (self._band, width * cut.stride(access.offset))]))
                for matrix, access in matrices
            )
            rows, columns = (within if side is loop else side for side in (kernel.rows, kernel.columns))
            return replace(kernel, a=a, b=b, c=c, rows=rows, columns=columns)
        change = Substitution({loop: linear([(self._band, width), (within, 1)])})
        return kernel.substituted(change, change.loops(replaced(kernel.loops, loop, within)))


def _with_bodies(step: Control, new: Sequence[list[Step]]) -> Control:
    if isinstance(step, Branch):
        return replace(step, if_true=new[0], if_false=new[1])
    return replace(step, body=new[0])


def _scalars_of(steps: Sequence[Step]) -> list[Step]:
    """Return the steps without their arrays."""
    return [
        step if isinstance(step, Kernel) else replace(_with_bodies(step, [*map(_scalars_of, bodies(step))]), blanks=())
        for step in steps
        if is_scalar(step) or not isinstance(step, Kernel)
    ]
