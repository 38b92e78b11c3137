"""Running expressions and stores one element at a time, as the oracle for the property tests.

IXIR_TEST_EXAMPLES=n draws that many examples for each property, and other ones on each run.
"""

import os

import numpy as np
from hypothesis import HealthCheck, settings

from ixir.dialect_emitters.kernels.expr import Apply, Const, Load, Reduction, Sum
from ixir.frontend.ir.primitives import Elementwise
from ixir.frontend.ir.primitives.reduction import identity

_EXAMPLES = int(os.environ.get("IXIR_TEST_EXAMPLES", "0"))


def examples(count):
    return settings(
        max_examples=_EXAMPLES or count,
        derandomize=not _EXAMPLES,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def int64(number):
    return (number + 2**63) % 2**64 - 2**63


def value_of(expr, known, memory=None):
    """An integer expression's value, given those of its variables. It must lie in the expression's interval."""
    if expr in known:
        return known[expr]
    match expr:
        case Const():
            found = int(expr.value)
        case Sum():
            found = int64(expr.constant + sum(factor * value_of(term, known, memory) for term, factor in expr.terms))
        case Apply():
            operands = [np.array(value_of(child, known, memory), child.dtype) for child in expr.children]
            with np.errstate(all="ignore"):
                found = int(Elementwise(expr.function, expr.dtype).evaluate(*operands))
        case Load():
            offset = value_of(expr.offset, known, memory)
            assert 0 <= offset < expr.buffer.size
            found = memory[expr.buffer][offset]
        case Reduction():
            items = [value_of(expr.body, point, memory) for point in points(expr.loops, known, memory)]
            start = identity(expr.function, expr.dtype)
            found = int(getattr(np, expr.function).reduce(np.array(items, expr.dtype), initial=start))
    assert expr.range[0] <= found <= expr.range[1]
    return found


def points(loops, known=None, memory=None):
    """The values of the variables in each iteration, in order."""
    if not loops:
        yield dict(known or {})
        return
    length = value_of(loops[0].length, known or {}, memory)
    assert length <= loops[0].bound
    for position in range(length):
        yield from points(loops[1:], {**(known or {}), loops[0]: position}, memory)


def run(store, memory, *, reading=None, backwards=False):
    """Do a store in place. It reads from `reading` where that is given, and so sees none of its own writes."""
    source, target = reading or memory, memory.setdefault(store.buffer, [None] * store.buffer.size)
    iterations = list(points(store.loops, {}, source))
    if backwards:
        iterations.sort(key=lambda point: [point[v] if v in store.ordered else -point[v] for v in store.loops])
    for point in iterations:
        offset, item = value_of(store.offset, point, source), value_of(store.value, point, source)
        assert 0 <= offset < store.buffer.size
        target[offset] = item if store.mode == "set" else int64(target[offset] + item)
