"""The functions that rewritten code calls. Templates name this module `ix`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from types import BuiltinFunctionType, CellType, FunctionType
from typing import Any

import numpy as np

from ixir.frontend.control.branches import Arm, as_bool, branch, choose, negated, truth
from ixir.frontend.control.context_managers import managed
from ixir.frontend.control.deferred_errors import UNBOUND_MESSAGE, as_local_error
from ixir.frontend.control.iterables import flat_items
from ixir.frontend.control.list_tracking import DynamicSequence, lists
from ixir.frontend.control.look_ahead import require_unspent
from ixir.frontend.control.loops import NORMAL, Jumps, LoopStatement
from ixir.frontend.control.producers import Consumer, producing, wants_pushing
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.streams import Nested, Stream, mapped
from ixir.frontend.control.unshared import merge_unshared
from ixir.frontend.errors import refusal, user_location
from ixir.frontend.ir.primitives import apply, cast
from ixir.frontend.provenance import user_frames
from ixir.frontend.pybuiltins.attributes import attribute, holder
from ixir.frontend.pybuiltins.comparisons import compare
from ixir.frontend.pybuiltins.formatting import format_field, joined, modulo
from ixir.frontend.pybuiltins.introspection import is_same
from ixir.frontend.pybuiltins.library_calls import callee
from ixir.frontend.pybuiltins.list_creation import as_item, comprehension, listed, unzipped
from ixir.frontend.pybuiltins.subscripts import assignable, lookup, stepped, stepped_view
from ixir.frontend.pybuiltins.tables import position_of
from ixir.frontend.rewriting.patterns import field, is_instance, is_mapping, is_sequence, other_entries
from ixir.frontend.rewriting.templates import JUMP, RESULT
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.builtin_table import Use, version_of
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import active, current
from ixir.frontend.tracing.convert import is_traced
from ixir.frontend.tracing.handlers import Trying
from ixir.frontend.tracing.internal_errors import require_own
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.text import Text
from ixir.frontend.tracing.union import ABSENT, UNBOUND, TaggedUnion, per_alternative, scalar_type

# Those that other modules define.
__all__ = [
    "ABSENT",
    "Nested",
    "Stream",
    "Trying",
    "as_item",
    "assignable",
    "attribute",
    "compare",
    "comprehension",
    "field",
    "flat_items",
    "format_field",
    "holder",
    "is_instance",
    "is_mapping",
    "is_sequence",
    "joined",
    "listed",
    "lookup",
    "managed",
    "modulo",
    "other_entries",
    "stepped",
    "stepped_view",
    "unzipped",
    "wants_pushing",
]  # fmt: skip


@contextmanager
def _statement() -> Iterator[None]:
    try:
        yield
    except NameError as error:
        raise as_local_error(error) from None


def variables(live: Any, dead: Any, unread: Any, *local: str) -> Variables:
    """Collect a statement's variables. Each of the three lambdas names some, and so holds their cells."""

    def cells(function: FunctionType) -> dict[str, CellType]:
        return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))

    # An array that several variables share is kept under the first, which had better be one that a loop reads.
    last = (*unread.__code__.co_freevars, RESULT)
    ordered = sorted(cells(live).items(), key=lambda item: item[0] in last)
    return Variables(dict(ordered), cells(dead), unread=last, local=local)


def with_consumer(own: Variables, consumer: Consumer) -> Variables:
    """Return the variables of a generator's statement that yields, and so runs the body of its loop."""
    return own.beside(consumer.variables)


def note_generator() -> None:
    """Say in `explain()` that Python runs the calling generator."""
    if active.trace:
        name, reason = next(user_frames()).f_code.co_name, "it is a generator that Python advances"
        current().note(user_location(), f"the loops of {name} are unrolled, because {reason}")


def _jumps(changed: Variables) -> Jumps:
    return Jumps(changed.live.get(JUMP), changed.live.get(RESULT))


@_statement()
def if_(test: Any, body: Arm, orelse: Arm, changed: Variables) -> None:
    branch(truth(test), body, orelse, changed)


@_statement()
def unless_jumped(body: Arm, changed: Variables) -> None:
    """Run the statements that follow one that may `break`, `continue` or `return`."""
    jumps = _jumps(changed)

    def resume() -> None:
        jumps.clear()
        body()

    branch(truth(jumps.pending == NORMAL), resume, lambda: None, changed, [body])


@_statement()
def for_(iterable: Any, body: Callable[[Any], None], changed: Variables) -> Any:
    """Run a `for`, and say whether its `else` runs."""
    jumps = _jumps(changed)
    LoopStatement(changed, jumps, [body]).run_for(iterable, body)
    merge_unshared(changed.live.values())
    return jumps.leave_loop()


@_statement()
def while_(test: Arm, body: Arm, changed: Variables) -> Any:
    """Run a `while`, and say whether its `else` runs."""
    jumps = _jumps(changed)
    LoopStatement(changed, jumps, [test, body]).run_while(test, body)
    merge_unshared(changed.live.values())
    return jumps.leave_loop()


def assigned(item: Any, name: str) -> Any:
    """Return a variable's value, with a check if some paths leave it unbound."""
    if not isinstance(item, TaggedUnion) or not any(one is UNBOUND for one in item.alternatives):
        return item
    missing = next(position for position, one in enumerate(item.alternatives) if one is UNBOUND)
    check(apply("not_equal", item.tag, missing), UnboundLocalError, UNBOUND_MESSAGE.format(name))
    rest = [one for one in item.alternatives if one is not UNBOUND]
    # The alternatives after the missing one move down.
    tag = apply("subtract", item.tag, cast(apply("greater", item.tag, missing), item.tag.dtype))
    return TaggedUnion(tag, rest) if len(rest) > 1 else rest[0]


def unpacked(items: Any) -> Any:
    require_unspent([items])
    return items


def handling() -> None:
    """Start an `except` block, which must see only the function's own exceptions."""
    if (error := sys.exception()) is not None:
        require_own(error)


def failed_assertion(*message: Any) -> Any:
    return callee(AssertionError)(*message)


def as_truth(item: Any) -> Any:
    return as_bool(truth(item))


def negation(item: Any) -> Any:
    return as_bool(negated(truth(item)))


def conditional(test: Any, if_true: Arm, if_false: Arm) -> Any:
    return choose(truth(test), if_true, if_false)


def both(first: Any, second: Arm) -> Any:
    """Return `first and second()`."""
    return choose(truth(first), second, lambda: first)


def either(first: Any, second: Arm) -> Any:
    """Return `first or second()`."""
    return choose(truth(first), lambda: first, second)


def chained(left: Any, *links: tuple[Callable[[Any, Any], Any], Arm]) -> Any:
    """Return `a < b < c`. Each link is a comparison, and a function that computes its right operand."""
    (compare, operand), *rest = links
    right = operand()
    result = compare(left, right)
    return both(result, lambda: chained(right, *rest)) if rest else result


def same(a: Any, b: Any) -> Any:
    """Return `a is b`."""
    return per_alternative(_same, a, b) if isinstance(a, TaggedUnion) or isinstance(b, TaggedUnion) else _same(a, b)


def _same(a: Any, b: Any) -> Any:
    if a is b:
        return True
    if scalar_type(a) == scalar_type(b) and (kind := scalar_type(a)) and kind[0] == np.bool_:
        return as_truth(a == b)  # each bool is one object
    if isinstance(a, Array) and isinstance(b, Array):
        for array in (a, b):
            if lists().is_copy(array):
                raise refusal("`is` on an array from a list that is walked at run time", "Compare their positions.")
            current().record_write(array.storage)  # so that no loop passes it by value
    return is_same(a, b)


def contains(item: Any, container: Any) -> Any:
    """Return `item in container`."""
    if isinstance(container, DynamicSequence):
        return version_of(any)(mapped(lambda one: one == item, container))
    if isinstance(container, set | frozenset) and isinstance(item, Array) and not item.is_scalar:
        hash(item)  # raises, as a set would
    if isinstance(container, Array) and not container.is_scalar:
        return as_truth(np.any(container == item))
    if isinstance(item, Text):
        item.concrete("a search")  # refuses
    if (found := position_of(item, container)) is not None:
        return as_truth(found.is_found)
    if type(item) is tuple and is_traced(item) and isinstance(container, tuple | list):
        return reduce(lambda found, one: either(found, lambda: as_truth(compare("eq", one, item))), container, False)
    if isinstance(item, Number | Array | TaggedUnion) and isinstance(container, tuple | list | set | frozenset | range):
        if isinstance(container, range) and container.step == 1:
            return as_truth((container.start <= item) & (item < container.stop) & (item // 1 == item))
        return reduce(lambda found, one: either(found, lambda: one is item or as_truth(one == item)), container, False)
    return item in container


def walks(function: Any) -> bool:
    """Say whether a function has a version that takes or gives what a `for` can walk at run time."""
    real = original(function)
    return type(real) in (type, BuiltinFunctionType) and version_of(real, Use.HEADER) is not real


def in_header(function: Any) -> Any:
    """Do as `callee`, for the call that gives a `for` its items."""
    return version_of(original(function), Use.HEADER) if walks(function) else producing(callee(function))
