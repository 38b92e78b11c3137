"""Specialisation: giving Python a traced value's contents now, and guarding the inputs that they depend on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import Node, Value, capacity, is_static
from ixir.frontend.ir.interpreter import Interpreter, ancestry, scalar_function
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.scalar_code import integer_function

_LARGEST_REMEMBERED = 1 << 16  # elements
# Limits on guards that evaluate a value again on each call.
_MANY_OUTCOMES = 1 << 30
_LONGEST_GUARD = 64  # nodes
_MOST_OUTCOMES = 16  # guards in a trace
FEW_SIZES = 16  # a size with more values than this would get a program for nearly each shape anyway


class Example(NamedTuple):
    """An input's example value: what it holds in the call that is being traced."""

    array: NDArray
    guard: Callable[[], None]  # requires later calls to bring the same
    source: Any  # how a guard finds this input in a later call
    gives_a_size: Callable[[], None] = lambda: None  # may restart, with an integer as a free length


class Specialiser:
    """Evaluates values on the example values. A guard keeps true every result that it has handed out."""

    def __init__(self, guard_outcome: Callable[[Sequence[Any], Callable[..., bool]], None] | None = None) -> None:
        """Take `guard_outcome(sources, holds)`, which adds a guard on a condition of several inputs."""
        self.examples: dict[Value, Example] = {}
        self._guard_outcome = guard_outcome
        self._outcomes = 0
        self._needs_data: set[Value] = set()  # values known to depend on array data
        self._needs_guard: set[Value] = set()  # values known to depend on an input that has no guard yet
        self._interpreter = Interpreter()

    @property
    def guards_outcomes(self) -> bool:
        """Whether a guard can be a condition on inputs. An exported module has no guards to rely on."""
        return self._guard_outcome is not None

    def example(self, value: Value) -> NDArray:
        """Return the contents that a value which can be specialised has in this call, and add no guard."""
        known, interpreter = self._interpreter.values, Interpreter()
        nodes, inputs = ancestry(value, known)
        interpreter.values.update((use, known[use]) for node in nodes for use in node.uses if use in known)
        interpreter.values.update((source, self.examples[source].array) for source in inputs)
        interpreter.run_nodes(nodes)
        return known[value] if value in known else interpreter.values[value]

    def inputs_of(self, value: Value) -> list[Value]:
        """Return the inputs that a value depends on, and that no guard fixes yet."""
        return ancestry(value, self._interpreter.values)[1]

    def fix_inputs(self, size: Value) -> None:
        """Restart with the free lengths behind a size static."""
        self.examples[ancestry(size)[1][0]].guard()

    def specialise(self, value: Value) -> NDArray | None:
        known = self._interpreter.values
        if not self.can_specialise(value, freely=False):
            return None
        nodes, inputs = ancestry(value, known)
        if inputs and self._depend_on_outcome(value, nodes, inputs):
            return known[value]
        for source in inputs:
            self._needs_guard.clear()
            known[source] = self.examples[source].array
            self.examples[source].guard()
        self._interpreter.run_nodes(nodes)
        contents = known[value]
        for result in (result for node in nodes for result in node.results):
            if capacity(result.shape) > _LARGEST_REMEMBERED:
                del known[result]
        return contents

    def _depend_on_outcome(self, value: Value, nodes: list[Node], inputs: list[Value]) -> bool:
        """Try to guard a value itself and not its inputs. Many `k` give the same `len(x[k : k + 4])`, for example."""
        low, high = value.interval or (0, _MANY_OUTCOMES)
        is_simple = 0 < len(nodes) <= _LONGEST_GUARD and not any(node.can_fail or node.op.regions for node in nodes)
        is_scalar = not any(item.shape for item in (*inputs, *(result for node in nodes for result in node.results)))
        is_few = high - low < _MANY_OUTCOMES and self._outcomes < _MOST_OUTCOMES
        if has_sizes := any(source.is_size for source in inputs):
            is_few = high - low < FEW_SIZES and (is_few or value.is_size)
            # Lengths often pass through small arrays, as the widths of `np.pad` do.
            is_small = all(is_static(x.shape) and capacity(x.shape) <= FEW_SIZES for n in nodes for x in n.results)
            is_scalar = is_small and not any(item.shape for item in (*inputs, value))
        if not (is_simple and is_scalar and is_few and self._guard_outcome):
            return False
        known, examples = self._interpreter.values, [self.examples[source] for source in inputs]
        fixed = {use: known[use] for node in nodes for use in node.uses if use in known}
        outcome = integer_function(value, nodes, inputs, fixed) or scalar_function(value, nodes, inputs, fixed)
        seen = outcome(*(example.array for example in examples))
        known[value] = np.asarray(seen, value.dtype)
        self._guard_outcome([example.source for example in examples], lambda *now: outcome(*now) == seen)
        self._outcomes += not has_sizes
        self._needs_guard.clear()
        return True

    def can_specialise(self, value: Value, freely: bool) -> bool:
        known, pending = self._interpreter.values, [value]
        blocked = self._needs_guard if freely else self._needs_data
        users: dict[Value, Value | None] = {value: None}
        for item in pending:
            if item.is_constant or item in known:
                continue
            if item in blocked or (item.node.has_effect if item.node else freely or item not in self.examples):
                # Remembering the way here keeps a long chain from being walked for each of its links.
                user: Value | None = item
                while user is not None:
                    blocked.add(user)
                    user = users[user]
                return False
            unseen = [use for use in (item.node.uses if item.node else ()) if use not in users]
            users.update(dict.fromkeys(unseen, item))
            pending += unseen
        return True


def specialise(value: Value) -> NDArray | None:
    """Return a value's contents, and guard the inputs behind it. None if it depends on array data."""
    return current().state(Specialiser).specialise(value)


def can_specialise(value: Value, *, freely: bool = False) -> bool:
    """Return whether `specialise` would succeed; with `freely`, whether it would without another guard."""
    return current().state(Specialiser).can_specialise(value, freely)


def known(value: Value) -> NDArray | None:
    """Return a value's contents if it depends on no input at all."""
    return specialise(value) if value.is_constant else None


def concrete(value: Value, use: str) -> NDArray:
    """Return a value's contents, for a `use` such as "a shape" that cannot wait until run time."""
    if (contents := specialise(value)) is None:
        raise refusal(
            f"{use} that depends on an array's data",
            "Python needs this value while tracing. Compute it outside the jitted function and pass it "
            "in, or keep it in arrays, as np.where does.",
        )
    return contents
