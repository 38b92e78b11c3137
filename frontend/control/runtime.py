"""What rewritten code calls."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import EnumType
from functools import _lru_cache_wrapper, partial, reduce
from types import BuiltinFunctionType, CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from ixir.frontend.control.branches import Arm, as_bool, branch, choose, negated, truth
from ixir.frontend.control.either import ABSENT, UNBOUND, Either, distributed, scalar_type
from ixir.frontend.control.folds import fold
from ixir.frontend.control.listing import as_item, comprehension, extend, listed, to_list
from ixir.frontend.control.lists import Sized
from ixir.frontend.control.loops import NORMAL, Jumps, Looping
from ixir.frontend.control.owners import merge_unshared
from ixir.frontend.control.patterns import field, is_instance, is_mapping, is_sequence, other_entries
from ixir.frontend.control.raising import UNBOUND_MESSAGE, as_local_error, reporting
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.scalars import TRACED
from ixir.frontend.control.sequences import IN_HEADER
from ixir.frontend.control.statements import RESULT, SIGNAL
from ixir.frontend.control.subscripts import assignable, lookup, stepped
from ixir.frontend.errors import is_library, refusal
from ixir.frontend.faults import raise_if_fault
from ixir.frontend.mirror.libraries import class_of, library_twin, original
from ixir.frontend.mirror.untwinned import attribute, holder
from ixir.frontend.primitives import apply, cast
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.numbers import Number

# The rest of what it calls.
__all__ = [
    "ABSENT", "as_item", "assignable", "class_of", "comprehension", "field", "fold", "holder", "is_instance",
    "is_mapping", "is_sequence", "listed", "lookup", "other_entries", "stepped",
]  # fmt: skip


@contextmanager
def _statement() -> Iterator[None]:
    try:
        yield
    except NameError as error:
        raise as_local_error(error) from None


def variables(live: Any, dead: Any, unread: Any) -> Variables:
    """Each argument is a lambda that names some variables, and so holds their cells."""

    def cells(function: FunctionType) -> dict[str, CellType]:
        return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))

    # An array that several variables share is kept under the first, which had better be one that a loop reads.
    last = (*unread.__code__.co_freevars, RESULT)
    return Variables(dict(sorted(cells(live).items(), key=lambda item: item[0] in last)), cells(dead), last)


def _jumps(assigned: Variables) -> Jumps:
    return Jumps(assigned.live.get(SIGNAL), assigned.live.get(RESULT))


@_statement()
def if_(test: Any, body: Arm, orelse: Arm, assigned: Variables) -> None:
    branch(truth(test), body, orelse, assigned)


@_statement()
def unless_jumped(body: Arm, assigned: Variables) -> None:
    jumps = _jumps(assigned)

    def resume() -> None:
        jumps.clear()
        body()

    branch(truth(jumps.now == NORMAL), resume, lambda: None, assigned, [body])


@_statement()
def for_(iterable: Any, body: Callable[[Any], None], assigned: Variables) -> Any:
    Looping(assigned, jumps := _jumps(assigned), [body]).run_for(iterable, body)
    merge_unshared(assigned.live.values())
    return jumps.leave_loop()


@_statement()
def while_(test: Arm, body: Arm, assigned: Variables) -> Any:
    Looping(assigned, jumps := _jumps(assigned), [test, body]).run_while(test, body)
    merge_unshared(assigned.live.values())
    return jumps.leave_loop()


def bound(item: Any, name: str) -> Any:
    """A variable's value, with a check where some paths leave it unbound."""
    if not isinstance(item, Either) or not any(one is UNBOUND for one in item.alternatives):
        return item
    missing = next(position for position, one in enumerate(item.alternatives) if one is UNBOUND)
    check(apply("not_equal", item.tag, missing), UnboundLocalError, UNBOUND_MESSAGE.format(name))
    rest = [one for one in item.alternatives if one is not UNBOUND]
    tag = apply("subtract", item.tag, cast(apply("greater", item.tag, missing), item.tag.dtype))
    return Either(tag, rest) if len(rest) > 1 else rest[0]


def handling() -> None:
    """Starts each `except`, which must not take a bug of ixir's for the function's own exception."""
    raise_if_fault(sys.exception())


def reported(make: Arm) -> Any:
    with reporting():
        return make()


def as_truth(item: Any) -> Any:
    return as_bool(truth(item))


def negation(item: Any) -> Any:
    return as_bool(negated(truth(item)))


def conditional(test: Any, if_true: Arm, if_false: Arm) -> Any:
    return choose(truth(test), if_true, if_false)


def both(first: Any, second: Arm) -> Any:
    return choose(truth(first), second, lambda: first)


def either(first: Any, second: Arm) -> Any:
    return choose(truth(first), lambda: first, second)


def chained(left: Any, *links: tuple[Callable[[Any, Any], Any], Arm]) -> Any:
    """`a < b < c`."""
    (compare, operand), *rest = links
    result = compare(left, right := operand())
    return both(result, lambda: chained(right, *rest)) if rest else result


def same(a: Any, b: Any) -> Any:
    """`a is b`."""
    return distributed(_same, a, b) if isinstance(a, Either) or isinstance(b, Either) else _same(a, b)


def _same(a: Any, b: Any) -> Any:
    if a is b:
        return True
    if scalar_type(a) == scalar_type(b) and (kind := scalar_type(a)) and kind[0] == np.bool_:
        return as_truth(a == b)  # each bool is one object
    if isinstance(a, Array) and isinstance(b, Array):
        for array in (a, b):
            current().record_write(array.cell)  # so that no loop passes it by value
    return original(a) is original(b)


def contains(item: Any, container: Any) -> Any:
    """`item in container`."""
    if isinstance(container, Sized):
        return fold(any, container, lambda one: (True, lambda: one == item))
    if isinstance(container, Array):
        return as_truth(np.any(container == item))
    if isinstance(item, Number | Array | Either) and isinstance(container, tuple | list | set | frozenset | range):
        if isinstance(container, range) and container.step == 1:
            return as_truth((container.start <= item) & (item < container.stop) & (item // 1 == item))
        return reduce(lambda found, one: either(found, lambda: one is item or as_truth(one == item)), container, False)
    return item in container


def callee(function: Any) -> Any:
    """What a call in the user's code reaches."""
    kind = type(function)
    if kind is BuiltinFunctionType or kind is type:
        if function.__name__ == "extend" and type(getattr(function, "__self__", None)) is list:
            return partial(extend, function.__self__)
        if function is getattr:
            return attribute
        if function in TRACED:
            return TRACED[function]
        # `x.dtype.type` is NumPy's own class, and not its twin.
        return library_twin(function, "type") if kind is type and issubclass(function, np.generic) else function
    if kind is MethodType and _is_untraced(function.__func__):
        return MethodType(current().mirror(function.__func__), function.__self__)
    if kind is partial and function.args and function.args[0] is np.ndarray.tolist:
        return partial(to_list, function.args[1])
    if kind is _lru_cache_wrapper and current().regions:
        return function.__wrapped__  # a cache would let a value out of its region
    if isinstance(kind, EnumType) and _is_untraced(call := vars(kind).get("__call__")):
        return MethodType(current().mirror(call), function)
    if _is_untraced(function):
        return current().mirror(function)
    if kind is FunctionType and current().distribute and function.__globals__["__name__"].startswith("ixir.frontend."):
        return partial(distributed, function)
    return function


def _is_untraced(function: Any) -> bool:
    """Whether a function of the user's has come by a way that has no twins, such as an enum's member."""
    namespace = function.__globals__ if type(function) is FunctionType else None
    return type(namespace) is dict and not is_library(namespace.get("__name__"))


def in_header(function: Any) -> Any:
    real = original(function)
    return IN_HEADER.get(real, function) if type(real) is type else callee(function)


def traced_print(*args: Any, **kwargs: Any) -> None:
    """`print`, once for each time that Python would run it, however often the trace starts again."""
    trace = current()
    if trace.regions:
        raise refusal("Python work in a loop or a branch that depends on data: it calls print()", "Print the results.")
    trace.printed += 1
    if trace.printed > trace.attempts.printed:
        trace.attempts.printed = trace.printed
        builtins.print(*args, **kwargs)
