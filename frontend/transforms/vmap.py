"""`vmap` and `pmap`, as they act inside a trace: trace one example, and then batch its graph."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.ir.batching.batcher import batched
from ixir.frontend.ir.batching.in_turn import in_turn, is_better_in_turn
from ixir.frontend.ir.builder import building, current_builder, emit_all
from ixir.frontend.ir.graph import Dim, Graph, Value, bound, is_static
from ixir.frontend.ir.primitives import broadcast
from ixir.frontend.ir.primitives.collective import Map
from ixir.frontend.ir.primitives.movement import move_axis
from ixir.frontend.ir.rules import MappedAxis
from ixir.frontend.tracing import context, extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.derivatives import is_differentiating
from ixir.frontend.tracing.internal_errors import require_own
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.transforms import pytrees
from ixir.frontend.transforms.functionalise import (
    AliasCheck,
    ArgumentStorage,
    FunctionalArgument,
    call_keeping_containers,
)
from ixir.frontend.transforms.write_back import write_back


class _Scope(threading.local):
    axes: tuple[MappedAxis, ...] = ()  # outermost first
    on_replicas = False


scope = _Scope()


@contextmanager
def _inside(axis: MappedAxis, on_replicas: bool) -> Iterator[None]:
    outer = scope.axes, scope.on_replicas
    scope.axes, scope.on_replicas = (*scope.axes, axis), scope.on_replicas or on_replicas
    try:
        yield
    finally:
        scope.axes, scope.on_replicas = outer


@dataclass(frozen=True, eq=False)
class Mapping:
    """`vmap` or `pmap` with its options. Calling it traces a function on one example, and emits it for all."""

    name: str  # "vmap" or "pmap"
    in_axes: Any
    out_axes: Any
    axis_name: Hashable
    # For the outermost pmap on replicas, how many processes share its axis.
    processes: Callable[[], int] | None = None

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        mapped: dict[Hashable, FunctionalArgument] = {}
        in_axes = self.in_axes if isinstance(self.in_axes, tuple) else [self.in_axes] * len(args)
        if len(in_axes) != len(args):
            raise ValueError(f"in_axes has {len(in_axes)} entries, and the call has {len(args)} positional arguments")
        rows = [self._example_of(axes, argument, mapped) for axes, argument in zip(in_axes, args)]
        keywords = {name: self._example_of(0, argument, mapped) for name, argument in kwargs.items()}
        rebuilt = [*(row for row, argument in zip(rows, args) if row is not argument), *keywords.values()]
        arguments = [*mapped.values()]
        size = self._size(arguments)
        on_replicas = self.name == "pmap" and (scope.on_replicas or self.processes is not None)
        if on_replicas:
            size = extents.static(size, 'a pmap on "xla" over a length')
        axis = MappedAxis(self.axis_name, bound(size) * self.processes() if self.processes else size)

        aliases = AliasCheck(arguments, self.name)
        failure = result = None
        with building([argument.value for argument in arguments], region=True) as body:
            with _inside(axis, on_replicas), context.current().journal() as journal:
                try:
                    result = call_keeping_containers(function, rows, keywords, rebuilt, self.name)
                except BaseException as error:
                    require_own(error)
                    failure = error  # the checks and writes that came before it still happen
            self._require_mapped_writes(journal, arguments)
            aliases.verify(journal)
            written = [argument for argument in arguments if argument.is_written]
            numeric = [leaf for leaf in pytrees.leaves(result) if pytrees.is_numeric(leaf)]
            body.outputs = [
                *(argument.storage.value for argument in written),
                *(pytrees.leaf_array(leaf).value for leaf in numeric),
            ]

        stacks = [broadcast(argument.given, (size, *argument.value.shape)) for argument in arguments]
        start = len(current_builder().graph.nodes)
        if on_replicas:
            outputs = iter(_replicated(body, axis, bound(size), stacks))
        elif body.has_effects or is_better_in_turn(body, axis, context.current().open_bounds):
            outputs = iter(in_turn(body, axis, stacks, [*map(arguments.index, written)]))
        else:
            outputs = iter(batched(body, axis, stacks, is_differentiated=is_differentiating()))
        write_back({argument: broadcast(next(outputs)[0], argument.given.shape) for argument in written}, start)
        if failure:
            raise failure
        out_axes = _per_leaf(self.out_axes, result, "out_axes does not fit the result. It has")
        stacked = (
            _stacked(*next(outputs), size, place) if pytrees.is_numeric(leaf) else leaf
            for leaf, place in zip(pytrees.leaves(result), out_axes)
        )
        return pytrees.replaced(result, stacked)

    def _example_of(self, axes: Any, argument: Any, mapped: dict[Hashable, FunctionalArgument]) -> Any:
        """Return the argument as one example sees it, and add its mapped arrays to `mapped`."""
        if axes is None:
            return argument
        rows = []
        places = _per_leaf(axes, argument, "in_axes does not fit the arguments. It has")
        for leaf, place in zip(pytrees.leaves(argument), places):
            if place is None or leaf is None:
                rows.append(leaf)
                continue
            if not pytrees.is_numeric(leaf):
                raise TypeError(f"{self.name} cannot map over a {leaf.__class__.__name__}. Give it None in in_axes")
            array = pytrees.leaf_array(leaf)
            if not -array.ndim <= place < array.ndim:
                shape = extents.describe(array.dims)
                raise ValueError(
                    f"{self.name} cannot map over axis {place} of a value of shape {shape}. "
                    "Give None in in_axes for what the examples share"
                )
            key = array.storage, array.layout, array.writeable, place % array.ndim
            if key not in mapped:
                mapped[key] = FunctionalArgument(leaf, place % array.ndim)
            rows.append(mapped[key].tracer)
        return pytrees.replaced(argument, rows)

    def _size(self, mapped: Sequence[FunctionalArgument]) -> Dim:
        if not mapped:
            raise ValueError(f"{self.name} needs at least one array to map over")
        size = mapped[0].outer.dims[0]
        for argument in mapped:
            message = f"{self.name} needs mapped axes of one length, and got {{}} and {{}}"
            extents.require_equal(size, argument.outer.dims[0], ValueError, message)
        return size

    def _require_mapped_writes(self, written: Collection[Storage], mapped: Sequence[FunctionalArgument]) -> None:
        """Refuse a write to an array that is older than the call and is not mapped."""
        for storage in written:
            # A captured array gets its storage at its first use, which may be inside the call.
            is_captured = storage.external and not isinstance(storage, ArgumentStorage)
            if is_captured or storage.serial < mapped[0].storage.serial:
                raise refusal(
                    f"a write under {self.name} to an array that is not mapped",
                    "Every example would write to it. Map over it, write to a copy, or return the values.",
                )


def _per_leaf(axes: Any, tree: Any, mismatch: str) -> list[int | None]:
    return [axis for axis, part in pytrees.paired(axes, tree, mismatch) for _ in pytrees.leaves(part)]


def _replicated(body: Graph, axis: MappedAxis, rows: int, stacks: Sequence[Value]) -> list[tuple[Value, bool]]:
    if not all(is_static(value.shape) for value in (*body.inputs, *body.outputs)):
        raise refusal(
            'an argument or a result of run-time length in a pmap on "xla"',
            "Use an array of fixed length with a mask or a count.",
        )
    return [(result, True) for result in emit_all(Map(axis, rows, body), *stacks)]


def _stacked(value: Value, varies: bool, size: Dim, place: int | None) -> Array:
    if place is None:
        if varies:
            raise ValueError("out_axes is None for a result that differs between the examples")
        return Array.result(value)
    value = value if varies else broadcast(value, (size, *value.shape))
    if not -value.ndim <= place < value.ndim:
        raise ValueError(f"out_axes names axis {place} of a result that has {value.ndim}")
    return Array.of(move_axis(value, 0, place % value.ndim))
