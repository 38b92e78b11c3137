"""`vmap` and `pmap`, as they act inside a trace: trace one example, and then batch its graph."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.ir.batching.batcher import batched
from ixir.frontend.ir.builder import building, current_builder, emit_all
from ixir.frontend.ir.graph import Dim, Graph, Value, bound, is_static
from ixir.frontend.ir.primitives import broadcast
from ixir.frontend.ir.primitives.collective import Map
from ixir.frontend.ir.primitives.movement import move_axis
from ixir.frontend.ir.rules import MappedAxis
from ixir.frontend.tracing import context, extents
from ixir.frontend.tracing.array import Array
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
    name: str  # "vmap" or "pmap"
    in_axes: Any
    out_axes: Any
    axis_name: Hashable
    # For the outermost pmap on replicas, how many processes share its axis.
    processes: Callable[[], int] | None = None

    def __call__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        lifted_arguments: dict[Hashable, FunctionalArgument] = {}
        in_axes = self.in_axes if isinstance(self.in_axes, tuple) else [self.in_axes] * len(args)
        if len(in_axes) != len(args):
            raise ValueError(f"in_axes has {len(in_axes)} entries, and the call has {len(args)} positional arguments")
        rows = [self._lifted(axes, argument, lifted_arguments) for axes, argument in zip(in_axes, args)]
        keywords = {name: self._lifted(0, argument, lifted_arguments) for name, argument in kwargs.items()}
        rebuilt = [*(row for row, argument in zip(rows, args) if row is not argument), *keywords.values()]
        size = self._size([*lifted_arguments.values()])
        on_replicas = self.name == "pmap" and (scope.on_replicas or self.processes is not None)
        if on_replicas:
            size = extents.static(size, 'a pmap on "xla" over a length')
        axis = MappedAxis(self.axis_name, bound(size) * self.processes() if self.processes else size)

        aliases, failure, result = AliasCheck([*lifted_arguments.values()], self.name), None, None
        with building([lifted.value for lifted in lifted_arguments.values()], region=True) as body:
            with _inside(axis, on_replicas), context.current().journal() as journal:
                try:
                    result = call_keeping_containers(function, rows, keywords, rebuilt, self.name)
                except BaseException as error:
                    require_own(error)
                    failure = error  # the checks and writes that came before it still happen
            self._require_own(journal, [*lifted_arguments.values()])
            aliases.audit(journal)
            written = [lifted for lifted in lifted_arguments.values() if lifted.is_written]
            numeric = [leaf for leaf in pytrees.leaves(result) if pytrees.is_numeric(leaf)]
            body.outputs = [
                *(lifted.storage.value for lifted in written),
                *(pytrees.leaf_array(leaf).value for leaf in numeric),
            ]

        stacks = [broadcast(lifted.given, (size, *lifted.value.shape)) for lifted in lifted_arguments.values()]
        start = len(current_builder().graph.nodes)
        outputs = iter(_replicated(body, axis, bound(size), stacks) if on_replicas else batched(body, axis, stacks))
        write_back({lifted: broadcast(next(outputs)[0], lifted.given.shape) for lifted in written}, start)
        if failure:
            raise failure
        out_axes = _per_leaf(self.out_axes, result, "out_axes does not fit the result. It has")
        return pytrees.replaced(
            result,
            (
                _stacked(*next(outputs), size, place) if pytrees.is_numeric(leaf) else leaf
                for leaf, place in zip(pytrees.leaves(result), out_axes)
            ),
        )

    def _lifted(self, axes: Any, argument: Any, lifted_arguments: dict[Hashable, FunctionalArgument]) -> Any:
        """The argument as one example sees it."""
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
            if key not in lifted_arguments:
                lifted_arguments[key] = FunctionalArgument(leaf, place % array.ndim)
            rows.append(lifted_arguments[key].tracer)
        return pytrees.replaced(argument, rows)

    def _size(self, lifted_arguments: Sequence[FunctionalArgument]) -> Dim:
        if not lifted_arguments:
            raise ValueError(f"{self.name} needs at least one array to map over")
        size = lifted_arguments[0].owner.dims[0]
        for lifted in lifted_arguments:
            message = f"{self.name} needs mapped axes of one length, and got {{}} and {{}}"
            extents.require_equal(size, lifted.owner.dims[0], ValueError, message)
        return size

    def _require_own(self, written: Collection[Storage], lifted_arguments: Sequence[FunctionalArgument]) -> None:
        for storage in written:
            # A captured array gets its cell at its first use.
            if storage.serial < lifted_arguments[0].storage.serial or (
                storage.external and not isinstance(storage, ArgumentStorage)
            ):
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
