"""Comparing a compiled call with the plain one."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from ixir.frontend.capture.driver import trace
from ixir.frontend.capture.request import Request
from ixir.frontend.capture.traced import Traced
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.function import Function
from ixir.frontend.memory.host import overlap
from ixir.frontend.tracing.trace_memory import TraceMemory
from ixir.jitted import Jitted, disabled, jit
from ixir.leaves import named_leaves
from ixir.testing.comparison import Outcome, assert_same
from ixir.testing.copying import copy_with_layout


def assert_matches_numpy(
    fn: Callable[..., Any], /, *args: Any, rtol: float | None = None, atol: float | None = None, **kwargs: Any
) -> None:
    """Assert that `fn(*args, **kwargs)` does the same compiled as under plain NumPy.

    That covers the results, the writes, what shares memory with what, and the type of any exception, which is
    then raised. Each side gets its own copy of the arguments, with the same strides and overlaps. A jitted `fn`
    keeps its device. By default floats may differ as a reordered sum does; `rtol=0, atol=0` asks for equality.
    """
    __tracebackhide__ = True
    if isinstance(fn, MethodType):
        args, fn = (fn.__self__, *args), fn.__func__
    compiled = fn if isinstance(fn, Jitted) else jit(fn)
    arguments = copy_with_layout((*args, *kwargs.values()))
    request = Request(compiled, arguments, tuple(kwargs), compiled._static(len(args), list(kwargs)))
    traced, objects = trace(request, TraceMemory())
    rtol = _rounding(traced.function) if rtol is None else rtol
    captured = _captured_targets(traced, objects, arguments)
    before = copy.deepcopy(captured)

    def observe(function: Callable[..., Any]) -> tuple[Outcome, dict[str, NDArray]]:
        try:
            return Outcome.of(function, *copy_with_layout((args, kwargs))), copy.deepcopy(captured)
        finally:
            for name, array in captured.items():
                array[...] = before[name]

    with disabled():
        expected, written = observe(compiled)
    # Through the cache, since under IXIR_DISABLE a plain call would compare NumPy with itself.
    outcome, ours = observe(lambda *args, **kwargs: compiled._cache.call(args, kwargs))
    outcome.assert_like(expected, rtol, atol)
    for name in captured:
        assert_same(ours[name], written[name], rtol, atol, name)
    if expected.error is not None:
        # Agreeing on a slip in the test, such as a missing argument, must not pass for a check.
        raise expected.error


def _rounding(function: Function) -> float:
    """Return the default tolerance, which is that of the narrowest float that the function computes with."""
    dtypes = {value.dtype for node in function.graph.walk() for value in node.results}
    return max((float(np.finfo(dtype).eps) ** 0.7 for dtype in dtypes if dtype.kind in "fc"), default=0.0)


def _captured_targets(traced: Traced, objects: list[Any], arguments: Sequence[Any]) -> dict[str, NDArray]:
    """Return the arrays of globals and closures that the call writes to. Both sides must find them alike."""
    inputs = traced.inputs(objects)
    names = {id(inputs[position]): traced.function.inputs[position].name for position in traced.function.written}
    written = [inputs[position] for position in traced.function.written]
    written += [objects[handle] for _, handle in traced.copies]
    given = {id(leaf) for _, leaf in named_leaves(arguments, "")}
    return {
        names.get(id(array), f"captured array {number}"): array
        for number, array in enumerate(traced.arrays(objects))
        if id(array) not in given and array.flags.writeable and any(overlap(array, target) for target in written)
    }
