"""Placing reductions on a GPU: with a team for each row where that fits, and else in kernels of their own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar

from ixir.dialect_emitters.gpu.launches import BLOCK, WARP, Launch, Spread, TiledProduct, Write
from ixir.dialect_emitters.kernels.algebra import Substitution, stride, times, unravel
from ixir.dialect_emitters.kernels.expr import Apply, Expr, Load, Reduction, Var, volume, walk
from ixir.dialect_emitters.kernels.loops import Loops, by_stride, offsets_in, strip_mined
from ixir.dialect_emitters.kernels.sizes import dense_buffer
from ixir.dialect_emitters.kernels.steps import Accumulate, Kernel, Store

SHORT = 16  # a loop that one thread may run alone
LONGEST_RUN = 256  # elements that a thread adds in order; a longer run would cost accuracy
ENOUGH_THREADS = 1 << 17
WARP_ROW = 1024  # a longer row gets a block

K = TypeVar("K", bound=Kernel)


def flattened(loops: Loops) -> tuple[Var, Substitution]:
    """Return one loop in place of several, in the same order."""
    if len(loops) == 1:
        return loops[0], Substitution()
    lengths = [loop.length for loop in loops]
    position = Var(times(lengths), volume(loops))
    return position, Substitution(dict(zip(loops, unravel(position, lengths))))


def surrounding(expr: Expr, kernel: Kernel) -> Loops:
    """Return the loops that an expression depends on, outermost first."""
    inside = sorted(expr.free - set(kernel.loops), key=lambda loop: loop.serial)
    return (*(loop for loop in kernel.loops if loop in expr.free), *inside)


def long_reductions(exprs: Iterable[Expr]) -> list[Reduction]:
    """Return the reductions that are too long for one thread, each after those inside it.

    One in a loop's length is small, and is left to each thread.
    """
    found = (expr for expr in walk(exprs, lambda expr: not isinstance(expr, Var)) if isinstance(expr, Reduction))
    return sorted(
        (reduction for reduction in found if volume(reduction.loops) > SHORT), key=lambda reduction: reduction.serial
    )


def place_reductions(kernel: K) -> tuple[list[Launch], K | None]:
    """Return launches for a kernel's long reductions, and what is left of the kernel after them."""
    launches: list[Launch] = []
    while reductions := long_reductions(kernel.exprs):
        fitting = [reduction for reduction in reductions if _fits_a_row(reduction, kernel)]
        misfits = [
            reduction for reduction in reductions if reduction not in fitting or reduction.free != fitting[0].free
        ]
        if not misfits:
            assert isinstance(kernel, Store)
            return [*launches, _by_rows(kernel, reductions)], None
        reduction = long_reductions(misfits[:1])[0]
        around = surrounding(reduction, kernel)
        if together := _with_its_neighbours(reduction, around, kernel):
            launches.append(_by_rows(together, long_reductions([together.value])))
            kernel = kernel.substituted(Substitution({together.value: Load(together.buffer, together.offset)}))
            continue
        parts = _parts(reduction, around)
        if parts == 1 and _is_plain(kernel) and around == kernel.loops:
            assert isinstance(kernel, Store)
            if kernel.value is reduction:
                return [*launches, _alone(kernel)], None
        first, result = _staged(reduction, around, parts, kernel)
        launches.append(_alone(first))
        kernel = kernel.substituted(Substitution({reduction: result}))
    return launches, kernel


def write_of(store: Store) -> Write:
    return Write(store.buffer, store.offset, store.value, store.mode)


def _is_plain(kernel: Kernel) -> bool:
    return isinstance(kernel, Store) and not isinstance(kernel, Accumulate) and not kernel.ordered


def _team(width: int) -> int:
    return WARP if width <= WARP_ROW else BLOCK


def _split(width: int, results: int, team: int, shortest: int = SHORT, longest: int = LONGEST_RUN) -> int:
    """Return into how many parts to cut each reduction, so that the device is busy and no thread's run is long."""
    part = team * min(max(width * results // ENOUGH_THREADS, shortest), longest)
    return 1 if width <= 2 * part else -(-width // part)


def _parts(reduction: Reduction, around: Loops) -> int:
    width, results = volume(reduction.loops), volume(around)
    if _factors(reduction, around):
        return _split(width, results * BLOCK // TiledProduct.side**2, 1, LONGEST_RUN, max(width, LONGEST_RUN))
    return _split(width, results, 1 if _column(reduction, around) else _team(width))


def _fits_a_row(reduction: Reduction, kernel: Kernel) -> bool:
    rows, inner = kernel.loops[: len(reduction.free)], kernel.loops[len(reduction.free) :]
    if not _is_plain(kernel) or set(rows) != reduction.free or _column(reduction, rows) or _factors(reduction, rows):
        return False
    width = max(volume(reduction.loops), volume(inner))
    return _split(width, volume(rows), _team(width)) == 1


def _by_rows(store: Store, reductions: Sequence[Reduction]) -> Spread:
    rows, inner = store.loops[: len(reductions[0].free)], store.loops[len(reductions[0].free) :]
    team = _team(max(volume(inner), *(volume(reduction.loops) for reduction in reductions)))
    return Spread(rows, store.nodes, (write_of(store),), inner, tuple(reductions), team=team)


def _column(reduction: Reduction, around: Loops) -> Var | None:
    """Return the loop around a reduction along which its memory is contiguous, if there is one."""
    offsets = [offset for offset in offsets_in([reduction.body]) if not offset.free.isdisjoint(reduction.loops)]
    for loop in (loop for loop in around[::-1] if loop.bound >= SHORT):
        if any(stride(offset, loop) in (1, -1) for offset in offsets):
            return loop
    return None


def _factors(reduction: Reduction, around: Loops) -> tuple[Var, Var, Expr, Expr] | None:
    """Return the two loops of a matrix product that is worth tiling, and the factor that varies along each."""
    body = reduction.body
    if not (
        reduction.function == "add"
        and len(reduction.loops) == 1
        and isinstance(body, Apply)
        and body.function == "multiply"
    ):
        return None
    x, y = body.children
    own = [[loop for loop in around if loop in a.free - b.free and loop.bound >= SHORT] for a, b in ((x, y), (y, x))]
    if not all(own):
        return None
    i, j = own[0][-1], own[1][-1]
    return (i, j, x, y) if around.index(i) < around.index(j) else (j, i, y, x)


def _with_its_neighbours(reduction: Reduction, around: Loops, kernel: Kernel) -> Store | None:
    """Return one kernel for a part with several reductions of a row, such as a log-sum-exp, so the row is read once."""
    outermost = walk(kernel.exprs, lambda expr: expr.free != reduction.free and not isinstance(expr, Var))
    for part in (expr for expr in outermost if expr.free == reduction.free):
        store, reductions = _stored(part, around, kernel), long_reductions([part])
        if (
            reduction in reductions
            and len(reductions) > 1
            and all(f.free == reduction.free and _fits_a_row(f, store) for f in reductions)
        ):
            return store
    return None


def _stored(part: Expr, around: Loops, kernel: Kernel) -> Store:
    place = dense_buffer(part.dtype, around, "a reduction needs a grid of another shape")
    return Store(around, kernel.nodes, *place, part)


def _staged(reduction: Reduction, around: Loops, parts: int, kernel: Kernel) -> tuple[Store, Expr]:
    """Return a kernel that stores a reduction's whole or partial results, and the reduction in terms of those."""
    if parts == 1:
        store = _stored(reduction, around, kernel)
        return store, Load(store.buffer, store.offset)
    whole, flatten = flattened(reduction.loops)
    part, inside, position = strip_mined(whole, -(-whole.bound // parts // WARP) * WARP)
    partial = Reduction(reduction.function, (inside,), Substitution({whole: position})(flatten(reduction.body)))
    # The partial results lie so that the second stage reads them as the first read its input.
    loops = (part, *around) if _column(reduction, around) or _factors(reduction, around) else (*around, part)
    place = dense_buffer(reduction.dtype, loops, "the partial results of a reduction")
    return Store(loops, kernel.nodes, *place, partial), Reduction(reduction.function, (part,), Load(*place))


def _alone(store: Store) -> Launch:
    """Return the launch for a kernel whose value is one reduction."""
    reduction, outputs = store.value, (write_of(store),)
    assert isinstance(reduction, Reduction)
    if factors := _factors(reduction, store.loops):
        down, across, *_ = factors
        return TiledProduct(tile_loops(store.loops, down, across, TiledProduct.side), store.nodes, outputs, *factors)
    if _column(reduction, store.loops):
        return Spread(by_stride(store.loops, offsets_in([reduction.body])), store.nodes, outputs, team=1)
    return Spread(store.loops, store.nodes, outputs, (), (reduction,), team=_team(volume(reduction.loops)))


def tile_loops(loops: Loops, down: Var, across: Var, side: int) -> Loops:
    others = (loop for loop in loops if loop not in (down, across))
    return (*others, strip_mined(down, side)[0], strip_mined(across, side)[0])
