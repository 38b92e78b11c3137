"""Calls, which are inlined, and loops and branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ixir.dialect_emitters.importer.walker import Body, Op, rule
from ixir.frontend.ir import intervals
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import INT64, limits
from ixir.frontend.ir.graph import Graph, Value
from ixir.frontend.ir.interpreter import ancestry
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Cond, Elementwise, Empty, Loop, While, apply, cast, constant, literal, where

# Hints for a compiler that spreads arrays over devices.
_SHARDING = frozenset({"Sharding", "LayoutConstraint"})
# For `counter OP limit`: the way that the counter must go, and whether it may equal the limit.
_BOUNDS = {"less": (1, 0), "less_equal": (1, 1), "greater": (-1, 0), "greater_equal": (-1, 1)}


@rule("func.call")
def _call(op: Op, *operands: Value) -> list[Value]:
    return op.function(op["callee"])(*operands)


@rule("composite")
def _composite(op: Op, *operands: Value) -> list[Value]:
    return op.function(op["decomposition"])(*operands)


@rule("optimization_barrier")
def _barrier(op: Op, *operands: Value) -> Sequence[Value]:
    return operands


@rule("custom_call")
def _custom_call(op: Op, *operands: Value) -> Sequence[Value]:
    if op["call_target_name"] not in _SHARDING or [x.type for x in operands] != op.types:
        raise op.refusal(f"of @{op['call_target_name']}")
    return operands


def _fresh(values: Sequence[Value]) -> list[Value]:
    return [Value(*x.type) for x in values]


def _graph(body: Body, like: Sequence[Value] = ()) -> Graph:
    with building(_fresh(like), region=True) as graph:
        graph.outputs = body(*graph.inputs)
    return graph


@rule("if")
def _if(op: Op, condition: Value) -> Sequence[Value]:
    return _branch(condition, *op.regions)


@rule("case")
def _case(op: Op, index: Value) -> Sequence[Value]:
    """An index out of range takes the last branch."""

    def among(branches: list[Body], first: int) -> Body:
        if len(branches) == 1:
            return branches[0]
        half = len(branches) // 2
        is_low = apply("logical_and", apply("greater_equal", index, 0), apply("less", index, first + half))
        return lambda: _branch(is_low, among(branches[:half], first), among(branches[half:], first + half))

    return among(op.regions, 0)()


def _branch(condition: Value, if_true: Body, if_false: Body) -> list[Value]:
    """Emit a `cond`. It carries each array that an arm updates, so that the update can be in place."""
    if (known := literal(condition)) is not None:
        return if_true() if known else if_false()
    arms = _graph(if_true), _graph(if_false)
    carried: list[Value] = []
    for results in zip(*(arm.outputs for arm in arms)):
        origins = (x for x in map(_updated_by, arms, results) if x is not None and x.shape and x not in carried)
        carried.append(next(origins, None) or emit(Empty(*results[0].type)))

    def rebuilt(arm: Graph) -> Graph:
        with building(_fresh(carried), region=True) as graph:
            copy = Rewriter()
            copy.values.update((old, new) for old, new in zip(carried, graph.inputs) if not isinstance(old.op, Empty))
            graph.outputs = copy.inline(arm, ())
        return graph

    return list(emit_all(Cond(*map(rebuilt, arms)), condition, *carried))


def _updated_by(arm: Graph, result: Value) -> Value | None:
    """Return the array from outside that an arm turns into this result by writing to it, if there is one."""
    own = set(arm.nodes)
    while result.node is not None and result.node in own:
        if not (slots := result.node.op.overwritten(result.operands)):
            return None
        result = result.operands[slots[result.node.results.index(result)]]
    return result


class _Counter(NamedTuple):
    slot: int
    step: int
    trips: Value


@rule("while")
def _while(op: Op, *operands: Value) -> list[Value]:
    """Emit a loop of what changes. One that counts is a `loop`, which has a gradient and bounds on its counter."""
    block = op.operation.regions[1].blocks[0]
    ends = zip(block.arguments, block.operations[len(block.operations) - 1].operands)
    changing = [slot for slot, (old, new) in enumerate(ends) if old != new]

    def whole(state: Sequence[Value]) -> list[Value]:
        return list((dict(enumerate(operands)) | dict(zip(changing, state))).values())

    def step(*state: Value) -> list[Value]:
        results = op.regions[1](*whole(state))
        return [results[slot] for slot in changing]

    initial = [operands[slot] for slot in changing]
    test, body = _graph(lambda *state: op.regions[0](*whole(state)), initial), _graph(step, initial)
    if counter := _counter(test, body, initial):
        return whole(_counted(body, initial, counter))
    with building(_fresh(initial), region=True) as trip:
        state = Rewriter().inline(body, trip.inputs)
        trip.outputs = [*Rewriter().inline(test, state), *state]
    return whole(emit_all(While(trip), *Rewriter().inline(test, initial), *initial))


def _counter(test: Graph, body: Graph, initial: list[Value]) -> _Counter | None:
    """Find the integer that goes by a constant step until it reaches a fixed limit, and emit the number of trips."""
    (go,) = test.outputs
    if not isinstance(go.op, Elementwise) or go.op.function not in _BOUNDS or go.operands[0].dtype.kind not in "iu":
        return None
    (way, inclusive), (counter, limit) = _BOUNDS[go.op.function], go.operands
    if counter not in test.inputs:
        way, counter, limit = -way, limit, counter
    if counter not in test.inputs or not set(test.inputs).isdisjoint(ancestry(limit)[1]):
        return None
    slot, on_entry = test.inputs.index(counter), Rewriter()
    (enters,), step = on_entry.inline(test, initial), _step(body.inputs[slot], body.outputs[slot])
    low, high = on_entry[limit].interval or limits(limit.dtype)
    beyond = step + (inclusive - 1) * way  # how far past the limit the counter may end, where it must not wrap
    if step * way <= 0 or not intervals.within((low + beyond, high + beyond), limits(limit.dtype)):
        return None
    ends = [cast(x, INT64) for x in (on_entry[limit], initial[slot])]
    distance = apply("subtract", *ends[::way])
    trips = apply("add", apply("floor_divide", apply("subtract", distance, 1 - inclusive), abs(step)), 1)
    return _Counter(slot, step, apply("maximum", where(enters, trips, 0), 0))


def _step(old: Value, new: Value) -> int:
    """Return the constant by which an integer grows, or else 0."""
    match new.op, [literal(x) if x is not old else "old" for x in new.operands]:
        case Elementwise("add"), ["old", int(step)] | [int(step), "old"]:
            return step if step < 2**31 else 0
        case Elementwise("subtract"), ["old", int(step)]:
            return -step if step < 2**31 else 0
    return 0


def _counted(body: Graph, initial: list[Value], counter: _Counter) -> list[Value]:
    slot, step, trips = counter
    others, most = [*initial[:slot], *initial[slot + 1 :]], (trips.interval or limits(INT64))[1]

    def state(turn: Value, rest: Sequence[Value]) -> list[Value]:
        position = apply("add", cast(initial[slot], INT64), apply("multiply", turn, constant(step, INT64)))
        return [*rest[:slot], cast(position, initial[slot].dtype), *rest[slot:]]

    with building([Value((), INT64, interval=(0, max(most - 1, 0))), *_fresh(others)], region=True) as trip:
        results = Rewriter().inline(body, state(trip.inputs[0], trip.inputs[1:]))
        trip.outputs = [*results[:slot], *results[slot + 1 :]]
    return state(trips, emit_all(Loop(trip), trips, *others))
