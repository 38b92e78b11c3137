"""`if`: tracing both arms of a branch and joining what they leave, and union splitting, which is built on that."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import CellType
from typing import Any, TypeAlias

from ixir.frontend.control.concrete_replay import decided_in_replay
from ixir.frontend.control.cond import Arms
from ixir.frontend.control.list_tracking import DynamicSequence
from ixir.frontend.control.regions import Region, Variables
from ixir.frontend.control.restart import call_site, restart_on_refusal, with_assignments
from ixir.frontend.control.state_spec import StateSpec, blank
from ixir.frontend.control.state_variants import StatePart
from ixir.frontend.control.union_promotion import simplified
from ixir.frontend.control.unshared import merge_unshared
from ixir.frontend.errors import relays, user_location
from ixir.frontend.ir.builder import building
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.graph import Value, capacity, is_static
from ixir.frontend.ir.primitives import apply, cast, constant, literal, reshape, where
from ixir.frontend.mirror.members import converted
from ixir.frontend.tracing import extents, sizes
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.numbers import length, number
from ixir.frontend.tracing.specialisation import can_specialise, specialise
from ixir.frontend.tracing.trace_memory import Reason, Site
from ixir.frontend.tracing.tracer import Tracer
from ixir.frontend.tracing.union import ABSENT, TaggedUnion, narrowed, per_alternative, scalar_type, unions_in

Arm: TypeAlias = Callable[[], object]
Truth: TypeAlias = bool | Value  # a condition, known now or only at run time

_WHERE = "under a condition that depends on data"
_RECURSIVE = Reason("it is recursive")
_POLYMORPHIC = Reason("its arms leave objects of different kinds or shapes")


def truth(item: Any) -> Truth:
    """Return `bool(item)`, as a graph value if only the run knows it."""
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
    """Return the condition as a bool if guards already fix all that it depends on, and otherwise as it is."""
    condition = sizes.decided(condition)
    if (known := literal(condition)) is None and can_specialise(condition, freely=True):
        known = specialise(condition)
    return condition if known is None else bool(known)


def as_bool(condition: Truth) -> Any:
    """Return the condition as traced code sees a Python bool."""
    return condition if isinstance(condition, bool) else number(condition)


def negated(condition: Truth) -> Truth:
    return not condition if isinstance(condition, bool) else apply("logical_not", condition)


def branch(condition: Truth, if_true: Arm, if_false: Arm, variables: Variables, reaches: Sequence[Any] = ()) -> None:
    """Trace the user's `if`. It stays in the graph if it can, and otherwise the program is specialised on it."""
    condition = decided_in_replay(condition)
    if isinstance(condition, Value):
        trace, site = current(), call_site()
        is_specialisable = partial(can_specialise, condition)
        reason = trace.memory.reason_to_unroll(site) or (_RECURSIVE if _is_recursive(site) else None)
        if not (reason and is_specialisable()):
            test, arms = condition, (if_true, if_false)

            def join() -> bool:
                region = Region(variables, reaches or arms, _WHERE)
                return _join(region, site, test, arms, variables, is_specialisable=is_specialisable)

            with restart_on_refusal(site, is_specialisable):
                is_kept = with_assignments(variables, site, is_specialisable, join)
            if is_kept:
                return merge_unshared(variables.live.values())
            reason = _POLYMORPHIC
        trace.note(user_location(), f"the program is specialised on the branch, because {reason.text}")
        condition = bool(specialise(condition))
    (if_true if condition else if_false)()


def _is_recursive(site: Site) -> bool:
    """Say whether the same statement is being traced in a caller too."""
    return any(isinstance(outer, tuple) and outer[:1] == site[:1] and outer != site for outer in current().regions)


def fork(condition: Truth, if_true: Arm, if_false: Arm, variables: Variables, reaches: Sequence[Any]) -> None:
    """Trace a branch of ixir's own, such as one on a union's tag. It always stays in the graph."""
    if isinstance(condition, bool):
        (if_true if condition else if_false)()
        return

    def join() -> None:
        region = Region(variables, reaches, "on an object whose identity depends on data")
        _join(region, None, condition, (if_true, if_false), variables, speculate=True)

    with_assignments(variables, None, lambda: False, join)


def choose(condition: Truth, if_true: Arm, if_false: Arm, reaches: Sequence[Any] | None = None) -> Any:
    """Return the result of one of two functions. With `reaches` the choice is a `fork`, and without it a `branch`."""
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


def enclosed(body: Arm, reaches: Sequence[Any], where: str) -> Any:
    """Return the result of a function, traced into a region of its own: the arm of a branch that is always taken."""
    result = CellType(ABSENT)
    variables, arms = Variables({"<result>": result}), (lambda: setattr(result, "cell_contents", body()), None)

    def join() -> None:
        _join(Region(variables, reaches, where), None, constant(True), arms, variables)

    with_assignments(variables, None, lambda: False, join)
    return result.cell_contents


def select(condition: Truth, x: Any, y: Any) -> Any:
    """Return `x if condition else y`. Two scalars of one type need no branch."""
    if isinstance(condition, Value) and (kind := scalar_type(x)) and kind == scalar_type(y):
        _, is_python = kind
        value = where(condition, *(item.value if isinstance(item, Tracer) else constant(item) for item in (x, y)))
        return number(value) if is_python else Array.result(value)
    return choose(condition, lambda: x, lambda: y, (x, y))


@relays
def _join(
    region: Region,
    site: Hashable,
    condition: Value,
    arms: Sequence[Arm | None],
    variables: Variables,
    *,
    is_specialisable: Callable[[], bool] = lambda: False,
    speculate: bool = False,
) -> bool:
    """Emit a branch and rebind its variables. Return False, with nothing changed, if specialising on it is better."""
    spec = StateSpec(region.scope)
    bodies, ends = [], []
    for arm in arms:
        end: list[StatePart] = []  # stays empty if the arm raises, or is None because it never runs
        with region.body(site, (), {}) as body:
            if arm:
                arm()
                end = spec.describe(variables.read())
        bodies.append(body)
        ends.append(end)
    if spec.is_polymorphic and is_specialisable():
        return False

    # An arm's slots depend on the variants of both, so they are emitted only now.
    left = []
    for body, end in zip(bodies, ends):
        with building(region=True) as tail:
            left.append(spec.flatten(end))
        body.graph.nodes += tail.nodes
    joined = Arms(condition, bodies, left, speculate=speculate).emit()
    failures = [body.failure for body in bodies if body.failure]
    if len(failures) == len(bodies) - arms.count(None):
        raise failures[0]  # nothing after the branch can run, and the checks inside it come first
    slots = {slot: joined.get(slot) or blank(like) for slot, like in spec.inputs().items()}
    variables.finish(spec.unflatten(variables.live, slots)[0])
    return True


def split_unions(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Call a function once for each alternative of the tagged unions among its arguments, and join the results."""
    if next(unions_in((args, kwargs)), None) is None:
        return function(*args, **kwargs)
    args = simplified(function, args, kwargs)
    union = next(unions_in((args, kwargs)), None)
    if union is None:
        return function(*args, **kwargs)
    return _split_union(0, union, function, (args, kwargs))


def _split_union(position: int, union: TaggedUnion, function: Callable[..., Any], given: tuple[Any, Any]) -> Any:
    """Emit a chain of branches with a call for each alternative from `position` on."""
    here = partial(split_unions, function, *narrowed(given, union, position))
    if position == len(union.alternatives) - 1:
        return here()
    rest = partial(_split_union, position + 1, union, function, given)
    return choose(decided(union.selects(position)), here, rest, given)
