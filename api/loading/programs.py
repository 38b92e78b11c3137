"""The ways to run `@main`. Each takes an array for each parameter, writes, raises, and then gives the outputs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from ixir.cache import MOST_PROGRAMS, Cache
from ixir.frontend.errors import NOWHERE
from ixir.frontend.ir.builder import located
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import Graph, Value
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Check, apply
from ixir.frontend.ir.verify import VerificationError, verify_writes
from ixir.frontend.memory.host import overlap
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check, emit_check
from ixir.frontend.tracing.context import active
from ixir.frontend.tracing.handlers import catcher
from ixir.frontend.transforms.functionalise import may_share
from ixir.loading.convention import UNKNOWN_STATUS, Convention
from ixir.program import ArgumentMismatch
from ixir.runners import Target
from ixir.runners.tensor_executable import Run, packed

Shapes: TypeAlias = tuple[tuple[int, ...], ...]


def _require_writeable(
    convention: Convention, inputs: Sequence[Any], is_writeable: Callable[[Any], bool], share: Callable[..., bool]
) -> None:
    names = [parameter.name for parameter in convention.parameters]
    for place in convention.written:
        if not is_writeable(inputs[place]):
            raise ArgumentMismatch(f"the module writes to {names[place]}, which is read-only")
        for other, array in enumerate(inputs):
            if other != place and share(inputs[place], array):
                problem = f"the module writes to {names[place]}, which shares memory with {names[other]}"
                raise ArgumentMismatch(f"{problem}: it takes separate arrays, so copy one of them")


class GraphProgram:
    """Imported StableHLO. A trace gets its nodes, and any other caller has it compiled as `jit` would."""

    def __init__(self, name: str, graph: Graph, convention: Convention, target: Target) -> None:
        self.__name__ = self.__qualname__ = name
        self._graph, self._convention, self._cache = graph, convention, Cache(self, target.build)

    def __call__(self, *inputs: Any) -> Any:
        return self._inline(inputs) if active.trace else self._cache.call(inputs, {})

    def _inline(self, arrays: Sequence[Array]) -> tuple[Array | None, ...]:
        convention = self._convention
        _require_writeable(convention, arrays, lambda array: array.writeable, _share_memory)
        outputs = Rewriter().inline(self._graph, [array.value for array in arrays])
        for place, output in convention.written.items():
            _write(arrays[place], outputs[output])
        if convention.status is not None:
            status = outputs[convention.status]
            with located(NOWHERE):  # each message names its own line
                for number, op in convention.errors.items():
                    _check(op, apply("not_equal", status, number))
                _check(UNKNOWN_STATUS, apply("equal", status, 0), status)
        consumed = {*convention.written.values(), convention.status}
        return tuple(None if place in consumed else Array.of(value) for place, value in enumerate(outputs))


def _check(op: Check, ok: Value, *details: Value) -> None:
    """Leave even a certain failure to the run, unless the caller catches it. The tracer would take some for its own."""
    if catcher(op.error):
        check(ok, op.error, op.message, *details)
    elif ok.interval != (1, 1):
        emit_check(op, ok, *details)


def _share_memory(a: Array, b: Array) -> bool:
    return a.storage.root is b.storage.root and may_share(a, b)


def _write(array: Array, new: Value) -> None:
    """Write a whole array. If the module has made the new value by updates of the old, those are the only writes."""
    array.require_writeable()
    if array.storage.parent is None and array.value is array.storage.value:
        with suppress(VerificationError):
            verify_writes([array.value], [new])
            array.storage.value = new
            return
    array.write(new)


class NativeProgram:
    """A compiled module of linalg, whose outputs are copied into the written arguments."""

    def __init__(self, run: Run, convention: Convention) -> None:
        self._run, self._convention = run, convention

    def __call__(self, *inputs: NDArray) -> Sequence[NDArray]:
        convention = self._convention
        if not all(isinstance(x, np.ndarray) for x in inputs):
            raise ArgumentMismatch("a module of linalg runs on the CPU, so copy its arguments to the host")
        _require_writeable(convention, inputs, lambda array: array.flags.writeable, overlap)
        outputs = self._run([packed(np.require(x, x.dtype.newbyteorder("="), "A")) for x in inputs])
        for place, output in convention.written.items():
            inputs[place][...] = outputs[output]
        if convention.status is not None and (status := int(outputs[convention.status])):
            raise convention.errors.get(status, UNKNOWN_STATUS).exception([status], NOWHERE)
        return outputs


class FreeProgram:
    """A module with free axes. Each call runs the program that `specialise` makes for its shapes."""

    def __init__(self, convention: Convention, specialise: Callable[[Shapes], Callable[..., Any]]) -> None:
        self._parameters, self._specialise = convention.parameters, lru_cache(MOST_PROGRAMS)(specialise)

    def __call__(self, *inputs: Any) -> Any:
        shapes = tuple(tuple(map(operator.index, x.shape)) for x in inputs)
        named: dict[object, tuple[int, str]] = {}
        for parameter, shape in zip(self._parameters, shapes):
            for axis, length in zip(parameter.axes, shape):
                first, owner = named.setdefault(axis, (length, parameter.name))
                if first != length and axis != "?":
                    raise ArgumentMismatch(f"the axis {axis} is {first} in {owner}, and {length} in {parameter.name}")
        return self._specialise(shapes)(*inputs)
