"""The CPU's cost model: roughly how long expressions and steps take, in scalar operations."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Const, Expr, Nest, Var, find, volume, walk
from ixir.dialect_emitters.kernels.steps import Branch, Kernel, Repeat, RunChecks, SortRows, Step
from ixir.frontend.ir.primitives.elementwise import COSTLY_UFUNCS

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


def work(exprs: Iterable[Expr]) -> int:
    """Return roughly how many operations one evaluation takes, counting the loops inside."""
    return sum(map(own_work, walk(exprs, lambda expr: not isinstance(expr, Nest))))


def own_work(expr: Expr) -> int:
    """Return the work of a whole nest, or of one operation."""
    return volume(expr.loops) * _inner_work(expr) if isinstance(expr, Nest) else operations(expr)


def _inner_work(nest: Nest) -> int:
    """Return the work that a nest's loops repeat. The rest is hoisted out of them."""
    own = set(nest.loops)
    inside = walk([nest.body], lambda expr: not isinstance(expr, Nest) and not own.isdisjoint(expr.free))
    return 1 + sum(own_work(expr) for expr in inside if not own.isdisjoint(expr.free))


def is_static(kernel: Kernel) -> bool:
    """Return whether the length of each of the kernel's loops is known at compile time."""
    lengths_are_known = all(loop.is_static for loop in find(Var, [*kernel.loops, *kernel.exprs]))
    return lengths_are_known and not (isinstance(kernel, SortRows) and kernel.loads)


def most_work(kernel: Kernel) -> int:
    return kernel.size * work(kernel.exprs)


def is_brief(loop: Repeat) -> bool:
    """Return whether the loop is sure to end soon, so that it need not report its own work."""
    return _most_trips(loop) * unreported_work(loop.body) <= thresholds.STRETCH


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
            total = _most_trips(step) * unreported_work(step.body)
            return total if total <= thresholds.STRETCH else 0
    return 0


def _most_trips(loop: Repeat) -> int:
    interval = loop.node.operands[0].interval
    assert interval is not None
    return max(interval[1], 0)
