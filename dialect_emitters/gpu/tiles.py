"""The kernels that stage tiles in shared memory: transpositions, matrix products and sorts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from itertools import product
from operator import and_

from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.gpu.flow import count
from ixir.dialect_emitters.gpu.launches import BLOCK, Exchange, SortTile, Tiled, TiledProduct, Transposition
from ixir.dialect_emitters.gpu.memory import Memory
from ixir.dialect_emitters.gpu.teams import barrier
from ixir.dialect_emitters.gpu.thread import Thread, split
from ixir.dialect_emitters.kernels.algebra import stride
from ixir.dialect_emitters.kernels.expr import Expr, Reduction, Var
from ixir.dialect_emitters.kernels.loops import offsets_in
from ixir.dialect_emitters.linalg.scalars import constant
from ixir.dialect_emitters.linalg.structured import choose

DEPTH = 16  # of the slices of a product's factors that shared memory holds
_GRID = 16  # a product's block is a square of threads, each with several results in registers


def _corner(thread: Thread, launch: Tiled) -> tuple[Term, Term]:
    return thread(launch.loops[-2]) * launch.side, thread(launch.loops[-1]) * launch.side


def _bind(thread: Thread, positions: Mapping[Var, Term]) -> Term:
    """Put some loops at positions, in the current scope, and say whether those are within their lengths."""
    thread.terms.update(positions.items())
    return reduce(and_, (position < thread(loop.length) for loop, position in positions.items()))


def _cover(thread: Thread, height: int, width: int, body: Callable[[Term, Term], None]) -> None:
    """Emit a body for each element of a tile, with neighbouring threads along its width."""

    def turn(number: Term, _: list[Term]) -> None:
        with thread.scope():
            body(*split(number * BLOCK + thread.id, width))

    count(constant(0), constant(height * width // BLOCK), 1, [], turn)


def transposition(thread: Thread, launch: Transposition) -> None:
    side, pitch = launch.side, launch.side + 1  # the padding spreads a column over all the banks
    tiles = {load: thread.shared(load.dtype, side * pitch) for load in launch.staged}
    top, left = _corner(thread, launch)

    def at(row: Term, column: Term, action: Callable[[Term], None]) -> None:
        inside = _bind(thread, {launch.down: top + row, launch.across: left + column})
        thread.when(inside, lambda: action(column * pitch + row))

    def fetch(slot: Term) -> None:
        for load, tile in tiles.items():
            tile.store(slot, thread(load))

    def finish(slot: Term) -> None:
        thread.terms.update({load: tile.load(slot) for load, tile in tiles.items()})
        thread.write(launch.outputs)

    _cover(thread, side, side, lambda column, row: at(row, column, fetch))
    barrier()
    _cover(thread, side, side, lambda row, column: at(row, column, finish))
    barrier()


def matrix_product(thread: Thread, launch: TiledProduct) -> None:
    reduction = launch.outputs[0].value
    assert isinstance(reduction, Reduction)
    (inner,), dtype, side, pitch = reduction.loops, reduction.dtype, launch.side, launch.side + 1
    corner, seat, zero = _corner(thread, launch), split(thread.id, _GRID), constant(0, dtype)
    tiles = [thread.shared(dtype, DEPTH * pitch) for _ in range(2)]
    places = [[first + offset for offset in range(0, side, _GRID)] for first in seat]

    def fetch(tile: Memory, factor: Expr, loop: Var, origin: Term, start: Term) -> None:
        def slot(depth: Term, place: Term) -> None:
            inside = _bind(thread, {loop: origin + place, inner: start + depth})
            tile.store(depth * pitch + place, choose(inside, dtype, lambda: thread(factor), lambda: zero))

        if any(stride(offset, inner) in (1, -1) for offset in offsets_in([factor])):
            _cover(thread, side, DEPTH, lambda place, depth: slot(depth, place))
        else:
            _cover(thread, DEPTH, side, slot)

    def accumulate(depth: Term, totals: list[Term]) -> list[Term]:
        lines = ([tile.load(depth * pitch + place) for place in own] for tile, own in zip(tiles, places))
        return [_multiply_add(x, y, total) for (x, y), total in zip(product(*lines), totals)]

    def one_slice(start: Term, totals: list[Term]) -> list[Term]:
        for parts in zip(tiles, (launch.left, launch.right), (launch.down, launch.across), corner):
            fetch(*parts, start)
        barrier()
        totals = count(constant(0), constant(DEPTH), 1, totals, accumulate)
        barrier()
        return totals

    totals = count(constant(0), thread(inner.length), DEPTH, [zero] * (side // _GRID) ** 2, one_slice)
    for (row, column), total in zip(product(*places), totals):
        with thread.scope():
            thread.terms[reduction] = total
            inside = _bind(thread, {launch.down: corner[0] + row, launch.across: corner[1] + column})
            thread.when(inside, partial(thread.write, launch.outputs))


def _multiply_add(x: Term, y: Term, total: Term) -> Term:
    if x.dtype.kind == "f" and x.dtype.itemsize > 2:
        return x.call("multiply_add", y, total)
    return compute("add", x.dtype, total, compute("multiply", x.dtype, x, y))


def _compare_and_swap(
    thread: Thread, keys: Sequence[Memory], base: Term, length: Term, pair: Term, level: Term, step: Term
) -> None:
    """Put one pair of records in order.

    A level's first step pairs records from opposite ends, so that every run ascends. A missing record counts as
    infinite.
    """
    below = (constant(1) << step) - 1
    low = ((pair & ~below) << 1) | (pair & below)
    high = low ^ step.equal(level - 1).where(below * 2 + 1, below + 1)

    def order() -> None:
        pairs = [(key.load(base + low), key.load(base + high)) for key in keys]
        is_after = pairs[-1][0] > pairs[-1][1]
        for x, y in pairs[-2::-1]:
            is_after = x.equal(y).where(is_after, x > y)

        def swap() -> None:
            for key, (x, y) in zip(keys, pairs):
                key.store(base + low, y)
                key.store(base + high, x)

        thread.when(is_after, swap)

    thread.when(high < length, order)


def exchange(thread: Thread, launch: Exchange, level: Term, step: Term) -> None:
    sort, (row, pair) = launch.sort, map(thread, launch.loops)
    keys = [thread.memory[key] for key in sort.keys]
    _compare_and_swap(thread, keys, row * thread(sort.pitch), thread(sort.length), pair, level, step)


def sort_tile(thread: Thread, launch: SortTile, first_level: Term, last_level: Term) -> None:
    sort, size, (row, tile) = launch.sort, 1 << launch.span, map(thread, launch.loops)
    homes, copies = [thread.memory[key] for key in sort.keys], [thread.shared(key.dtype, size) for key in sort.keys]
    base, length = row * thread(sort.pitch) + tile * size, (thread(sort.length) - tile * size).call("minimum", size)

    def together(stop: Term, body: Callable[[Term], None]) -> None:
        count(thread.id, stop, launch.team, [], lambda position, _: body(position))
        barrier()

    def fetch(position: Term) -> None:
        for home, copy in zip(homes, copies):
            copy.store(position, home.load(base + position))

    def put_back(position: Term) -> None:
        for home, copy in zip(homes, copies):
            home.store(base + position, copy.load(position))

    def merge(level: Term, _: list[Term]) -> None:
        steps = level.call("minimum", launch.span)

        def one_round(done: Term, _: list[Term]) -> None:
            swap = partial(_compare_and_swap, thread, copies, constant(0), length, level=level, step=steps - 1 - done)
            together(constant(size // 2), swap)

        count(constant(0), steps, 1, [], one_round)

    together(length, fetch)
    count(first_level, last_level + 1, 1, [], merge)
    together(length, put_back)
