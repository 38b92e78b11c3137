"""Dependence analysis for bands: whether some steps can each be cut along one loop, so that no two cuts meet.

Band `t` is iterations `t * width` to `(t + 1) * width` of one loop of every kernel. The bands are independent if each
has its own stretch of every buffer that the steps write. Kernels of one scalar are not cut: each band repeats them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, TypeAlias

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.plan import Deal, Passes, SharedRepeat
from ixir.dialect_emitters.cpu.products import Matrix, Product
from ixir.dialect_emitters.kernels.algebra import ZERO, apply, dense_offset, linear, plus, stride, terms_of
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, FusedCheck, Load, Nest, Var, find, walk
from ixir.dialect_emitters.kernels.sizes import typical_trips
from ixir.dialect_emitters.kernels.steps import Kernel, SortRows, Step, Store, buffers_of, walk_steps, written_by


class Access(NamedTuple):
    buffer: Buffer
    offset: Expr


@dataclass(frozen=True, eq=False)
class Cut:
    """A kernel, and the loop along which it is cut. A product's first accesses are to `c`, `a` and `b`.

    It keeps what it finds, since each longer run of steps asks again.
    """

    kernel: Store | Product | SortRows
    loop: Var
    accesses: list[Access]
    _reaches: dict[tuple[Expr, int | None], tuple[int, int] | None] = field(default_factory=dict)

    @cached_property
    def trips(self) -> int:
        return typical_trips([self.loop])

    @cached_property
    def work(self) -> int:
        return costs.likely_work([self.kernel])

    def stride(self, offset: Expr) -> int:
        return terms_of(offset)[0].get(self.loop, 0)

    def reach(self, offset: Expr, period: int | None) -> tuple[int, int] | None:
        """Return an access's lowest offset in the first iteration and its highest in the one before, if it advances."""
        if (offset, period) not in self._reaches:
            within = in_plane(offset, period)[1]
            step = self.stride(within)
            low, high = linear([(within, 1), (self.loop, -step)]).range
            stays_in_plane = not period or 0 <= within.range[0] <= within.range[1] < period
            self._reaches[offset, period] = (low, high - step) if step > 0 and stays_in_plane else None
        return self._reaches[offset, period]


_Touches: TypeAlias = list[tuple[Cut, Expr]]  # the offsets at which one buffer is accessed


class Stretch(NamedTuple):
    """How the bands share a buffer: from `first` on, each iteration of a cut takes `step` elements.

    With a `period`, the buffer is planes of so many elements, and the bands share each plane in that way.
    """

    cut: Cut
    first: int
    step: int
    period: int | None


class Pieces(NamedTuple):
    """A cut loop is typically at most `number` independent pieces of `grain` iterations."""

    grain: int
    number: int


class Division(NamedTuple):
    cuts: dict[Kernel, Cut]
    pieces: dict[Kernel, Pieces]
    stretches: dict[Buffer, Stretch]  # of the buffers that are written


def is_scalar(step: Step) -> bool:
    return type(step) is Store and not step.loops and step.buffer.size == 1 and not find(Nest, step.exprs)


def sets_a_size(step: Step) -> bool:
    return any(buffer.holds_size for buffer in written_by(step))


def cuts_of(step: Step, depth: int) -> list[Cut] | None:
    """Return the cuts of the kernels that a step is or holds, unless one can be neither cut nor repeated.

    A store is cut along its outermost long loop, or with a `depth`, so many further in.
    """
    cuts = []
    for inner in walk_steps([step]):
        if isinstance(inner, SharedRepeat | Passes) or sets_a_size(inner):
            return None
        if isinstance(inner, Kernel) and not is_scalar(inner):
            if not (cut := _cut(inner, depth)):
                return None
            cuts.append(cut)
    return cuts


def _cut(kernel: Kernel, depth: int) -> Cut | None:
    if isinstance(kernel, SortRows):
        return _cut_sort(kernel)
    if not isinstance(kernel, Store | Product) or isinstance(kernel, Deal) or not kernel.size:
        return None
    if isinstance(kernel, Product):
        return _cut_product(kernel)
    long = [loop for loop in kernel.loops if _is_long(loop) and loop not in kernel.ordered]
    # Bands of an innermost loop would be short runs.
    loop = next(iter(long[depth:-1] if depth else long), None)
    if loop is None or not loop.is_regular or find(FusedCheck, kernel.exprs):
        return None
    outermost = walk(kernel.exprs, lambda expr: not isinstance(expr, Nest))
    repeated = [nest for nest in outermost if isinstance(nest, Nest) and loop not in nest.free]
    if costs.work(repeated, typical_trips) > thresholds.TASK_WORK // 8:
        return None
    loads = (Access(load.buffer, load.offset) for load in kernel.loads)
    return Cut(kernel, loop, [Access(kernel.buffer, kernel.offset), *loads])


def _is_long(loop: Var) -> bool:
    return typical_trips([loop]) >= thresholds.FEWEST_BANDS


def _cut_sort(sort: SortRows) -> Cut | None:
    if not (isinstance(sort.rows, Const) and isinstance(sort.pitch, Const)) or sort.loads:
        return None
    row, record = (Var(size, int(size.value)) for size in (sort.rows, sort.pitch))
    return Cut(sort, row, [Access(key, dense_offset([row, record])) for key in sort.keys]) if _is_long(row) else None


def _cut_product(product: Product) -> Cut | None:
    """Cut along the batch, or else the rows. Each band of rows packs `b` again, so that must be small."""
    rows, columns, inner = product.rows, product.columns, product.inner
    loop = next(filter(_is_long, product.loops), None)
    if loop is None and rows.bound == 1 and product.b.transposed:
        loop = columns
    elif loop is None and columns.bound * inner.bound * product.b.buffer.dtype.itemsize <= thresholds.GEMM_BLOCK:
        loop = rows
    if loop is None or not (_is_long(loop) and loop.is_regular) or product.symmetric:
        return None
    sides = [(product.c, rows, columns), (product.a, rows, inner), (product.b, inner, columns)]
    matrices = [Access(matrix.buffer, _element(matrix, down, across)) for matrix, down, across in sides]
    scalars = find(Load, [*product.loops, *product.own_loops, *(matrix.offset for matrix in matrices)])
    if loop not in product.loops and any(stride(matrix.offset, loop) is None for matrix in matrices):
        return None
    return Cut(product, loop, [*matrices, *(Access(load.buffer, load.offset) for load in scalars)])


def _element(matrix: Matrix, down: Var, across: Var) -> Expr:
    line, along = (across, down) if matrix.transposed else (down, across)
    return plus(matrix.first, apply("multiply", line, matrix.leading), along)


def in_plane(offset: Expr, period: int | None) -> tuple[Expr, Expr]:
    """Return an offset as its number of whole periods, and the rest."""
    if period is None:
        return ZERO, offset
    terms, constant = terms_of(offset)
    plane = linear(((t, f // period) for t, f in terms.items() if f % period == 0), constant // period)
    return plane, linear([(offset, 1), (plane, -period)])


def divide(steps: Sequence[Step], cuts: Sequence[Cut]) -> Division | None:
    """Return how the steps fall into independent pieces, if they do."""
    touching: dict[Buffer, _Touches] = {buffer: [] for cut in cuts for buffer in cut.kernel.writes}
    for cut in cuts:
        for buffer, offset in cut.accesses:
            touching.get(buffer, []).append((cut, offset))
    scalars = (step for step in walk_steps(steps) if is_scalar(step))
    if any(buffer in touching for step in scalars for buffer in buffers_of(step)):
        return None
    stretches = {}
    for buffer, touches in touching.items():
        cut, offset = touches[0]
        span = cut.stride(offset) * cut.loop.bound if cut.loop.is_static else 0
        stretch = _stretch(touches, None) or (_stretch(touches, span) if 0 < span < buffer.size else None)
        if stretch is None:
            return None
        stretches[buffer] = stretch
    pieces = _pieces(cuts, touching.values())
    return Division({cut.kernel: cut for cut in cuts}, pieces, stretches) if pieces else None


def _stretch(touches: _Touches, period: int | None) -> Stretch | None:
    """Return a buffer's stretch, if no access of one band comes as far as any of the next does."""
    lows, highs = [], []
    for cut, offset in touches:
        if not (reach := cut.reach(offset, period)):
            return None
        lows.append(reach[0])
        highs.append(reach[1])
    cut, offset = touches[0]
    return Stretch(cut, min(lows), cut.stride(offset), period) if max(highs) < min(lows) else None


def _pieces(cuts: Sequence[Cut], buffers: Iterable[_Touches]) -> dict[Kernel, Pieces] | None:
    """Find the fewest iterations of each kernel in which all that touch a buffer move equally far through it."""
    ratios: dict[Kernel, list[tuple[Kernel, Fraction]]] = defaultdict(list)
    for (first, start), *others in buffers:
        own = first.stride(start)
        for other, step in dict.fromkeys((other, other.stride(offset)) for other, offset in others):
            ratio = Fraction(own, step)
            ratios[first.kernel].append((other.kernel, ratio))
            ratios[other.kernel].append((first.kernel, 1 / ratio))
    lengths: dict[Kernel, int] = {cut.kernel: cut.trips for cut in cuts}
    pieces: dict[Kernel, Pieces] = {}
    for root in lengths:
        if root in pieces:
            continue
        paces, linked = {root: Fraction(1)}, [root]
        for kernel in linked:
            for neighbour, ratio in ratios[kernel]:
                if neighbour not in paces:
                    linked.append(neighbour)
                if paces.setdefault(neighbour, paces[kernel] * ratio) != paces[kernel] * ratio:
                    return None
        scale = math.lcm(*(pace.denominator for pace in paces.values()))
        grains = {kernel: int(pace * scale) for kernel, pace in paces.items()}
        count = max(-(-lengths[kernel] // grain) for kernel, grain in grains.items())
        pieces |= {kernel: Pieces(grain, count) for kernel, grain in grains.items()}
    return pieces
