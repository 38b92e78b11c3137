"""A call of a `custom_vjp` function under a derivative.

Its two rules are traced for one order of derivatives fewer. So they may call the function itself, as they often do.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.ir.autodiff.replay import fresh
from ixir.frontend.ir.builder import building, current_builder, emit, emit_all
from ixir.frontend.ir.graph import Graph, Node, Value
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.dependence import is_smooth
from ixir.frontend.ir.primitives.markers import CustomRule, Surrogate
from ixir.frontend.ir.primitives.movement import filled
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.derivatives import nested
from ixir.frontend.transforms import pytrees
from ixir.frontend.transforms.differentiated import fitted, float_outputs, like_result

Function = Callable[..., Any]


def call_with_rule(forward: Function, backward: Function, fixed: Collection[int], args: Sequence[Any]) -> Any:
    """Trace `forward(*args)`, and mark its result with the rule `backward`. `fixed` arguments get no gradient."""
    free = tuple(x for number, x in enumerate(args) if number not in fixed)
    structure, given = float_outputs(free)
    with _apart() as own:
        # New values, by which the arguments can be told from the same ones captured.
        copies = [emit(Surrogate(), value, value) for value in given]
        rest = iter(pytrees.with_floats(free, copies))
        passed = [x if number in fixed else next(rest) for number, x in enumerate(args)]
        with _without_writes():
            pair = forward(*passed)
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise TypeError("the forward rule of a custom_vjp must return a pair: (result, residuals)")
        result, residuals = pair
        outputs = float_outputs(result)[1]

    with building(fresh(outputs), region=True) as rule:
        cotangent = like_result(result, map(Array.result, rule.inputs))
        with _without_writes(rule.inputs):
            found = backward(*(args[number] for number in fixed), residuals, cotangent)
        rule.outputs = _gradients(structure, given, found)
    marked = emit_all(CustomRule(prune(rule)), *outputs, *given, *_captured(own.nodes, copies, outputs))
    return pytrees.with_floats(result, marked)


@contextmanager
def _apart() -> Iterator[Graph]:
    """Emit nodes in line, but merge none with an earlier one."""
    nodes = current_builder().graph.nodes
    try:
        with building() as own:
            yield own
    finally:
        for node in own.nodes:
            nodes.append(node)


@contextmanager
def _without_writes(own: Collection[Value] = ()) -> Iterator[None]:
    """Trace a rule, and refuse it if it writes to an array that is not its own. No gradient would account for that."""
    trace = current()
    older = trace.storages
    with trace.journal() as written, nested(-1):
        yield
    for storage, before in written.items():
        if (storage.external or storage.serial < older) and before not in own:
            raise refusal(
                "a write by a custom_vjp function to an array that it has not made, under a derivative",
                "Write to a copy, and return it.",
            )


def _gradients(structure: tuple[Any, ...], arguments: Sequence[Value], found: Any) -> list[Value]:
    """Return each argument's gradient from what a backward rule has returned, in which None stands for zeros."""
    if not (isinstance(found, tuple | list) and len(found) == len(structure)):
        count = len(structure)
        raise TypeError(f"the backward rule of a custom_vjp must return a tuple of {count}, one gradient an argument")
    parts: dict[int, Any] = {}
    for places, gradient in zip(structure, found):
        if gradient is not None:
            parts |= dict(
                pytrees.paired(places, gradient, "the gradient must have its argument's structure, which has")
            )
    return [
        filled(0, *x.type) if parts.get(place) is None else fitted(parts[place], x, "gradient", "argument")
        for place, x in enumerate(arguments)
    ]


def _captured(nodes: Sequence[Node], arguments: Collection[Value], outputs: Sequence[Value]) -> list[Value]:
    """Return the floats from before these nodes on which the outputs depend, other than through the arguments."""
    needed = dict.fromkeys(outputs)
    for node in reversed(nodes):
        reached = [needed.pop(result) for result in node.results if result in needed]
        if reached and node.results[0] not in arguments:
            needed |= dict.fromkeys(filter(is_smooth, node.op.differentiated(node)))
    return [value for value in needed if not value.is_constant]
