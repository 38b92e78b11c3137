"""Tracing both arms of a branch, and joining what they leave."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from types import CellType
from typing import Any, NamedTuple, TypeAlias

from ixir.frontend.control.concrete_replay import decided_in_replay
from ixir.frontend.control.cond import Arms
from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.regions import Body, Region, Variables
from ixir.frontend.control.restart import attempt, call_site, with_assignments
from ixir.frontend.control.state_spec import TAG, StateSpec, blank
from ixir.frontend.control.state_variants import CarriedBuffer, Slot, StatePart
from ixir.frontend.control.union_merge import merge_unshared
from ixir.frontend.control.union_promotion import simplified
from ixir.frontend.errors import relays, user_location
from ixir.frontend.ir.builder import building
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.graph import Value, capacity, is_static
from ixir.frontend.ir.primitives import apply, cast, constant, literal, reshape, where
from ixir.frontend.mirror.classes import converted
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.numbers import length, number
from ixir.frontend.tracing.specialisation import can_specialise, specialise
from ixir.frontend.tracing.trace_memory import Reason, Site
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import ABSENT, TaggedUnion, narrowed, per_alternative, scalar_type, unions_in

Arm: TypeAlias = Callable[[], object]
Truth: TypeAlias = bool | Value

_WHERE = "under a condition that depends on data"
_RECURSIVE = Reason("it is recursive")
_RAGGED = Reason("its arms leave objects of different kinds or shapes")


def truth(item: Any) -> Truth:
    """`bool(item)`, left to run time where it is traced."""
    if isinstance(item, TaggedUnion):
        return truth(per_alternative(lambda one: as_bool(truth(one)), item))
    item = converted(item, "__bool__")
    if not isinstance(item, Tracer):
        return bool(item)
    if isinstance(item, DynamicSequence):
        return truth(length(item.dim) > 0)
    value = item.value
    if value.shape:
        if is_static(value.shape) and capacity(value.shape) != 1:
            return bool(item)
        message = "The truth value of an array with {} elements, and not {}, is ambiguous. Use any() or all()"
        extents.require_equal(extents.size(value.shape), 1, ValueError, message)
        return truth(item.any())  # type: ignore[attr-defined]
    return decided(cast(reshape(value, ()), BOOL))


def decided(condition: Value) -> Truth:
    """A condition as a bool, if the program is fixed on all that it depends on."""
    if (known := literal(condition)) is None and can_specialise(condition, freely=True):
        known = specialise(condition)
    return condition if known is None else bool(known)


def as_bool(condition: Truth) -> Any:
    return condition if isinstance(condition, bool) else number(condition)


def branch(condition: Truth, if_true: Arm, if_false: Arm, variables: Variables, reaches: Sequence[Any] = ()) -> None:
    """The user's `if`. It stays in the graph if it can, and otherwise the program is specialised on it."""
    condition = decided_in_replay(condition)
    if isinstance(condition, Value):
        trace, site = current(), call_site()
        is_optional = partial(can_specialise, condition)
        reason = trace.memory.reason_to_unroll(site) or (_RECURSIVE if _is_recursive(site) else None)
        if not (reason and is_optional()):
            test, arms = condition, (if_true, if_false)

            def join() -> bool:
                region = Region(variables, reaches or arms, _WHERE)
                return _join(region, site, test, arms, variables, is_optional=is_optional)

            with attempt(site, is_optional):
                is_kept = with_assignments(variables, site, is_optional, join)
            if is_kept:
                return merge_unshared(variables.live.values())
            reason = _RAGGED
        trace.note(user_location(), f"the program is specialised on the branch, because {reason.text}")
        condition = bool(specialise(condition))
    (if_true if condition else if_false)()


def _is_recursive(site: Site) -> bool:
    return any(isinstance(outer, tuple) and outer[:1] == site[:1] and outer != site for outer in current().regions)


def fork(condition: Truth, if_true: Arm, if_false: Arm, variables: Variables, reaches: Sequence[Any]) -> None:
    """A branch of the tracer's own, which always stays in the graph."""
    if isinstance(condition, bool):
        (if_true if condition else if_false)()
        return

    def join() -> None:
        region = Region(variables, reaches, "on an object whose identity depends on data")
        _join(region, None, condition, (if_true, if_false), variables, speculate=True)

    with_assignments(variables, None, lambda: False, join)


def choose(condition: Truth, if_true: Arm, if_false: Arm, reaches: Sequence[Any] | None = None) -> Any:
    """The result of one of two functions. `reaches` is given for a choice of the tracer's own."""
    if isinstance(condition, bool):
        return if_true() if condition else if_false()
    result = CellType(ABSENT)

    def assigning(arm: Arm) -> Arm:
        return lambda: setattr(result, "cell_contents", arm())

    arms, variables = (assigning(if_true), assigning(if_false)), Variables({"<result>": result})
    if reaches is None:
        branch(condition, *arms, variables, (if_true, if_false))
    else:
        fork(condition, *arms, variables, reaches)
    return result.cell_contents


def select(condition: Truth, x: Any, y: Any) -> Any:
    """`x if condition else y`."""
    if isinstance(condition, Value) and (kind := scalar_type(x)) and kind == scalar_type(y):
        value = where(condition, *(item.value if isinstance(item, Tracer) else constant(item) for item in (x, y)))
        return number(value) if kind[1] else Array.result(value)
    return choose(condition, lambda: x, lambda: y, (x, y))


class _Outcome(NamedTuple):
    body: Body
    parts: list[StatePart]


@relays
def _join(
    region: Region,
    site: Hashable,
    condition: Value,
    arms: Sequence[Arm],
    variables: Variables,
    *,
    is_optional: Callable[[], bool] = lambda: False,
    speculate: bool = False,
) -> bool:
    """Emit a branch. False, with nothing changed, if it is optional and Python would decide it better."""
    spec, outcomes = StateSpec(region.scope), []
    for arm in arms:
        parts: list[StatePart] = []
        with region.body(site, (), {}) as body:
            arm()
            parts = spec.describe(variables.read())
        outcomes.append(_Outcome(body, parts))
    if spec.is_ragged and is_optional():
        return False

    wires: list[dict[Any, Value]] = []
    for body, parts in outcomes:
        with building(region=True) as tail:
            wires.append({**spec.flatten(parts)})
        body.graph.nodes += tail.nodes
    joined = Arms(condition, [body for body, _ in outcomes], wires, speculate=speculate).emit()
    failures = [body.failure for body, _ in outcomes if body.failure]
    if len(failures) == len(outcomes):
        raise failures[0]  # nothing after the branch can run, and the checks inside it come first
    slots = {slot: joined.get(slot) or blank(like) for slot, like in spec.inputs().items()}
    variables.finish(built(spec, variables, slots)[0])
    return True


def built(
    spec: StateSpec, variables: Variables, slots: Mapping[Slot, Value]
) -> tuple[dict[str, Any], dict[CarriedBuffer, Any]]:
    if any(role == TAG for _, role in slots if isinstance(role, str)):
        current().has_unions = True
    return spec.build(list(variables.live), slots)


def split_unions(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if next(unions_in((args, kwargs)), None) is None:
        return function(*args, **kwargs)
    args = simplified(function, args, kwargs)
    union = next(unions_in((args, kwargs)), None)
    if union is None:
        return function(*args, **kwargs)
    return _from_position(0, union, function, (args, kwargs))


def _from_position(position: int, union: TaggedUnion, function: Callable[..., Any], given: tuple[Any, Any]) -> Any:
    here = partial(split_unions, function, *narrowed(given, union, position))
    if position == len(union.alternatives) - 1:
        return here()
    rest = partial(_from_position, position + 1, union, function, given)
    return choose(decided(union.selects(position)), here, rest, given)


def negated(condition: Truth) -> Truth:
    return not condition if isinstance(condition, bool) else apply("logical_not", condition)
