"""Giving a pure module on tensors the behaviour of the function: writes, errors and run-time lengths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Extent, bounds
from ixir.frontend.ir.passes.checkify import StaticFunction, make_payload_function, make_static
from ixir.frontend.ir.session import SESSION
from ixir.runners.memory import allocator
from ixir.runners.stack import with_large_stack

# Runs a compiled `@main`: takes the inputs in C order, changes none, and gives the outputs.
Run: TypeAlias = Callable[[list[NDArray]], Sequence[NDArray]]


class TensorExecutable:
    """Runs a pure module on tensors, and then makes its writes to the arguments, even if a later check has failed."""

    def __init__(
        self,
        function: Function,
        compile: Callable[[StaticFunction], Run],
        prepare: Callable[[Function], StaticFunction] = make_static,
    ) -> None:
        static = prepare(function)
        self._function, self._compile, self._checks = function, compile, static.checks
        self._run = compile(static)
        self._payload_functions: dict[int, Run] = {}

    def __call__(self, inputs: tuple[NDArray, ...]) -> list[NDArray]:
        function, arguments = self._function, [*map(packed, inputs)]
        *outputs, status = self._run(arguments)
        error = self._error(int(status), arguments) if status else None
        for position, new in zip(function.written[::-1], outputs[::-1]):
            inputs[position][...] = new
        if error:
            raise error
        results, remaining = [], iter(outputs)
        for value, order in zip(function.results, function.orders):
            padded = next(remaining)
            if not (padded.flags.writeable and padded.flags.c_contiguous and order == tuple(range(value.ndim))):
                padded, given = allocator(bounds(value.shape), value.dtype, order)(), padded
                padded[...] = given
            lengths = [int(next(remaining)) if isinstance(dim, Extent) else dim for dim in value.shape]
            results.append(padded if tuple(lengths) == padded.shape else padded[tuple(map(slice, lengths))])
        return results

    def _error(self, status: int, arguments: list[NDArray]) -> BaseException:
        """Return a status's exception.

        Its payload, such as the bad index, comes from a module compiled on first need.
        """
        check, location = self._checks[status - 1]
        if not check.needs_details:
            return check.exception((), location)
        if self._function.graph.has_effects:  # it cannot run again, so it has reported them
            return check.exception(SESSION.get().details, location)
        if status not in self._payload_functions:
            self._payload_functions[status] = with_large_stack(
                self._compile, make_payload_function(self._function, status)
            )
        *details, _ = self._payload_functions[status](arguments)
        return check.exception([*map(int, details)], location)


def packed(array: NDArray) -> NDArray:
    """Return an array in C order, with each bool as 0 or 1. NumPy takes any byte but 0 as true, and `i1` does not."""
    return np.asarray(array.view(np.uint8) != 0 if array.dtype == bool else array, order="C")
