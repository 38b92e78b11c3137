"""Lowering a native operation to the calls of C functions that it makes."""

from __future__ import annotations

from collections.abc import Callable
from functools import singledispatch
from typing import NamedTuple

from ixir.dialect_emitters.kernels import policy
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, linear, run_time_stride, scaled, stride
from ixir.dialect_emitters.kernels.expr import Const, Expr, Load, Var
from ixir.dialect_emitters.kernels.loops import by_stride, merged, strip_mined
from ixir.dialect_emitters.kernels.steps import Call, NativeCalls, Place, Pointer
from ixir.frontend.ir.dtypes import INT32
from ixir.frontend.ir.graph import Dim, Node, Value, bound, capacity
from ixir.frontend.ir.primitives.inner_loops import LOCKING, MEMSET, TAKE_FLAGS
from ixir.frontend.ir.primitives.native import Native
from ixir.frontend.ir.primitives.ufunc import Ufunc


class Site(NamedTuple):
    """A native node, and where its values lie. An overwritten operand lies where its result does.

    An operand may have any strides, 0 included. A result is dense, and in C order unless the operation `keeps_order`.
    """

    node: Node
    operands: list[Place]
    results: list[Place]
    length: Callable[[Dim], Expr]  # of an axis of an operand or a result

    def scalar(self, position: int) -> Expr:
        """Return a scalar operand, to pass by value."""
        place = self.operands[position]
        return Load(place.buffer, Const(place.first))


@singledispatch
def lower(op: Native, site: Site) -> NativeCalls:
    """Return the kernel that runs an operation. Each kind of native operation registers its own."""
    raise NotImplementedError(op.name)


@lower.register
def _ufunc(op: Ufunc, site: Site) -> NativeCalls:
    """Call the inner loop on runs of the stack's fastest axis, or on one item at a time if its own flags are wanted."""
    nin, node, loop = op.ufunc.nin, site.node, op.loop
    values: list[Value] = [*node.operands[:nin], *node.results[op.overwrites :]]
    places, ranks = [*site.operands[:nin], *site.results[op.overwrites :]], [*map(len, loop.cores), 0]
    stack = [Var(site.length(dim), bound(dim)) if dim != 1 else ZERO for dim in op.stack([x.shape for x in values])]
    offsets = [place.offset(stack[: x.ndim - rank]) for x, place, rank in zip(values, places, ranks)]
    loops, offsets = merged(by_stride(tuple(x for x in stack if isinstance(x, Var)), offsets), offsets)

    cost = _cost(op)
    steps: list[Expr] = [ZERO] * len(offsets)
    run: Expr = Const(1)
    is_pooled = op.pools_flags and bool(loops) and stride(offsets[-1], loops[-1]) == 1
    if loops and loops[-1].bound and (is_pooled or not op.with_flags):
        *outer, fastest = loops
        steps = [run_time_stride(offset, fastest) or ZERO for offset in offsets]
        runs, within, _ = strip_mined(fastest, size := _run_length(fastest.bound, cost))
        offsets = [*map(Substitution({fastest: linear([(runs, size)])}), offsets)]
        loops, run, cost = (*outer, runs), within.length, cost * size

    is_read = [position < nin for position in range(len(places))]
    is_written = [position >= nin or position < op.overwrites for position in range(len(places))]
    pointers = [*map(Pointer, (place.buffer for place in places), offsets, is_read, is_written)]
    arrays = [*zip(places[: op.ufunc.nargs], ranks)]
    strides = [scaled(step, place.buffer.dtype.itemsize) for step, (place, _) in zip(steps, arrays)]
    for place, rank in arrays:
        strides += [scaled(step, place.buffer.dtype.itemsize) for step in place.strides[len(place.strides) - rank :]]
    lengths = map(site.scalar, range(nin, len(node.operands))) if op.is_padded else map(site.length, op.lengths)
    words = tuple(pointers[: len(arrays)]), (run, *lengths), tuple(strides)
    calls = [Call(loop.function, (loop.context, *words, loop.auxdata or ZERO))]
    if op.with_flags:
        calls = [Call(TAKE_FLAGS), *calls, Call(TAKE_FLAGS, returned=pointers[-1])]
    if is_pooled:
        calls.insert(0, Call(MEMSET, (pointers[-1], Const(0, INT32), scaled(run, INT32.itemsize))))
    largest = max((capacity(core) for core in op.cores() if len(core) > 1), default=0)
    least = policy.LOCKED_MATRIX if op.ufunc in LOCKING else 0
    return NativeCalls(loops, (node,), tuple(calls), cost, is_parallel=least <= largest < policy.THREADED_MATRIX)


def _cost(op: Ufunc) -> int:
    """Guess the operations for one item of the stack, as if it were a factorisation or a fast transform."""

    def passes(core: tuple[Dim, ...]) -> int:
        return min(map(bound, core)) if len(core) > 1 else capacity(core).bit_length()

    return policy.LIBRARY_CALL * (1 + 4 * len(op.lengths)) + sum(capacity(core) * passes(core) for core in op.cores())


def _run_length(items: int, cost: int) -> int:
    """Return the items for one call. Each call pays for a plan or a workspace, and an FFT takes lines in pairs."""
    size = max(-(-policy.CALL_WORK // cost), min(policy.CALL_ITEMS, -(-items // policy.FEWEST_CALLS)))
    return min(size + size % 2, items)
