"""The CPU's cost model: roughly how long expressions and steps take, in scalar operations."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, plus, times
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Const, Expr, Load, Nest, Var, find, volume, walk
from ixir.dialect_emitters.kernels.sizes import typical_trips
from ixir.dialect_emitters.kernels.steps import Branch, Kernel, Move, Repeat, RunChecks, SortRows, Step, Store, bodies
from ixir.frontend.ir.dtypes import INT64, limits
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives.elementwise import COSTLY_UFUNCS

Trips: TypeAlias = Callable[[Iterable[Var]], int]  # counts the iterations of some loops

POLYNOMIALS = COSTLY_UFUNCS - {"divide", "sqrt", "hypot"}
_LONG_POLYNOMIALS = {"power", "cbrt", "log2", "log10", "logaddexp", "logaddexp2", "arcsinh", "arccosh", "arctanh"}
_PLAIN_EXPONENTS = (-1.5, -1, -0.5, 1, 1.5, 2, 2.5, 3, 4)  # which take only products and roots


def operations(expr: Expr) -> int:
    """Return roughly what an expression costs once its children are known."""
    is_costly = isinstance(expr, Apply) and expr.function in COSTLY_UFUNCS and expr.dtype.kind in "fc"
    return thresholds.COSTLY_FUNCTION if is_costly else 1


def polynomials(expr: Expr) -> int:
    """Return how many times the work of `exp` an operation takes on vectors."""
    if not isinstance(expr, Apply) or expr.function not in POLYNOMIALS or expr.dtype.kind not in "fc":
        return 0
    if expr.function == "power" and isinstance(y := expr.children[1], Const) and y.value in _PLAIN_EXPONENTS:
        return 0
    return 2 if expr.dtype.kind == "c" or expr.function in _LONG_POLYNOMIALS else 1


def work(exprs: Iterable[Expr], trips: Trips = volume) -> int:
    """Return roughly how many operations one evaluation takes, counting the loops inside."""
    return sum(own_work(expr, trips) for expr in walk(exprs, lambda expr: not isinstance(expr, Nest)))


def own_work(expr: Expr, trips: Trips = volume) -> int:
    """Return the work of a whole nest, or of one operation."""
    return trips(expr.loops) * _inner_work(expr, trips) if isinstance(expr, Nest) else operations(expr)


def _inner_work(nest: Nest, trips: Trips) -> int:
    """Return the work that a nest's loops repeat. The rest is hoisted out of them."""
    own = set(nest.loops)
    inside = walk([nest.body], lambda expr: not isinstance(expr, Nest) and not own.isdisjoint(expr.free))
    return 1 + sum(own_work(expr, trips) for expr in inside if not own.isdisjoint(expr.free))


def run_time_work(kernel: Kernel) -> Expr:
    """Return the work of a kernel from the lengths that its loops have in this run."""
    own = set(kernel.loops)
    parts = [_iterations(kernel.loops)]
    for part in walk(kernel.exprs):
        if part.free <= own and not isinstance(part, Const | Var):
            depth = max((place for place, loop in enumerate(kernel.loops, 1) if loop in part.free), default=0)
            parts.append(times([_iterations(kernel.loops[:depth]), _run_time_work(part)]))
    return plus(*parts)


def _run_time_work(expr: Expr) -> Expr:
    if not isinstance(expr, Nest):
        return Const(operations(expr))
    own = set(expr.loops)
    inside = walk([expr.body], lambda part: not isinstance(part, Nest) and not own.isdisjoint(part.free))
    each = plus(1, *(_run_time_work(part) for part in inside if not own.isdisjoint(part.free)))
    return times([_iterations(expr.loops), each])


def _iterations(loops: Iterable[Var]) -> Expr:
    """Return about how often some loops run. One inside a strip counts as it does in the first strip."""

    def first(loop: Var) -> Expr:
        length = Substitution(dict.fromkeys(loop.length.free, ZERO))(loop.length)
        is_known = length.is_size or length is loop.length
        return length if is_known and not isinstance(length, Const) else Const(loop.bound)

    return times(map(first, loops))


def is_static(kernel: Kernel) -> bool:
    """Return whether the length of each of the kernel's loops is known at compile time."""
    lengths_are_known = all(loop.is_static for loop in find(Var, [*kernel.loops, *kernel.exprs]))
    return lengths_are_known and not (isinstance(kernel, SortRows) and kernel.loads)


def most_work(kernel: Kernel) -> int:
    return kernel.size * work(kernel.exprs)


def is_instant(steps: Sequence[Step]) -> bool:
    """Return whether some steps surely end within a few microseconds, and call nothing."""
    kernels = [step for step in steps if isinstance(step, Store | RunChecks) and is_static(step)]
    return len(kernels) == len(steps) and sum(map(most_work, kernels)) <= thresholds.INSTANT_WORK


def is_scalar(kernel: Kernel) -> bool:
    return not (kernel.loops or kernel.own_loops or find(Nest, kernel.exprs))


def outlined_scalars(kernels: Sequence[Kernel]) -> set[Kernel]:
    """Return the scalar kernels that have `exp` or its kin, if LLVM would take long to inline so many."""
    scalars = [kernel for kernel in kernels if isinstance(kernel, Store) and is_scalar(kernel)]
    if len(scalars) <= thresholds.LONG_BODY:
        return set()
    costly: set[Kernel] = {kernel for kernel in scalars if any(map(polynomials, walk(kernel.exprs)))}
    return costly if len(costly) > thresholds.LONG_BODY else set()


def only_calls(steps: Sequence[Step]) -> bool:
    """Return whether the code between some steps' kernels takes no time beside them."""
    return all(isinstance(x, Kernel) and (is_scalar(x) or likely_work([x]) > thresholds.SLOW_KERNEL) for x in steps)


def is_brief(loop: Repeat) -> bool:
    """Return whether the loop is sure to end soon, so that it need not report its own work."""
    return most_trips(loop) * unreported_work(loop.body) <= thresholds.STRETCH


def unreported_work(steps: Sequence[Step]) -> int:
    """Return the work of one pass over the steps, apart from the long loops among them."""
    return min(1 + sum(map(_unreported, steps)), thresholds.STRETCH)


def _unreported(step: Step) -> int:
    match step:
        case RunChecks(flag=Buffer()):
            return 1
        case Kernel():
            return most_work(step) if is_static(step) else min(most_work(step), thresholds.UNCERTAIN_WORK)
        case Branch():
            return max(unreported_work(step.if_true), unreported_work(step.if_false))
        case Repeat():
            total = most_trips(step) * unreported_work(step.body)
            return total if total <= thresholds.STRETCH else 0
    return 0


def most_trips(loop: Repeat) -> int:
    interval = loop.node.operands[0].interval
    assert interval is not None
    return max(interval[1], 0)


def likely_work(steps: Sequence[Step]) -> int:
    """Return a guess at the work of one pass over the steps, where bounds would say too much."""
    return 1 + sum(map(_likely, steps))


def _likely(step: Step) -> int:
    match step:
        case RunChecks(flag=Buffer()) | Move():
            return 0
        case Kernel():
            loops = (*step.loops, *step.own_loops)
            return step.size // max(volume(loops), 1) * _likely_trips(loops) * work(step.exprs, _likely_trips)
        case Branch():
            return (likely_work(step.if_true) + likely_work(step.if_false)) // 2
        case Repeat():
            return likely_count(step.node.operands[0]) * likely_work(step.body)
    return thresholds.LIKELY_TRIPS * likely_work(step.body)


def likely_runs(steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Kernel, int]]:
    """Yield each kernel with how often it is likely to run."""
    for step in steps:
        if isinstance(step, Kernel):
            yield step, times
        trips = likely_count(step.node.operands[0]) if isinstance(step, Repeat) else thresholds.LIKELY_TRIPS
        for body in bodies(step):
            yield from likely_runs(body, times * (1 if isinstance(step, Branch) else max(trips, 1)))


def _likely_trips(loops: Iterable[Var]) -> int:
    return math.prod(loop.bound if loop.is_static else _likely_length(loop) for loop in loops)


def _likely_length(loop: Var) -> int:
    if loop.is_regular:
        return typical_trips([loop])
    sources = [load.version for load in find(Load, [loop.length]) if load.version]
    # A length that only other loops change is that of a strip, which is nearly always whole.
    return _guess(loop.bound, is_data=any(map(comes_from_data, sources))) if sources else loop.bound


def likely_count(count: Value) -> int:
    low, high = count.interval or limits(INT64)
    return max(low, _guess(high, is_data=comes_from_data(count)), 0)


def _guess(most: int, *, is_data: bool) -> int:
    """Guess a length. Half the bound suits a triangle, but a sparse row has the whole matrix for its bound."""
    if is_data:
        return min(most, thresholds.LIKELY_TRIPS)
    return (most + 1) // 2 if most < 2**31 else thresholds.LIKELY_COUNT


def comes_from_data(count: Value) -> bool:
    """Return whether a scalar depends on an array's elements, and not only on counters and arguments."""
    seen, pending = {count}, [count]
    while pending:
        value = pending.pop()
        if value.shape:
            return True
        fresh = {operand for operand in value.operands if operand not in seen}
        seen |= fresh
        pending += fresh
    return False
