"""Following `@main` through its calls and regions, with one rule for each operation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from ixir.dialect_emitters.importer.inference import result_shapes
from ixir.dialect_emitters.importer.reading import Source, data
from ixir.dialect_emitters.mlir import DYNAMIC, Handle, Operation
from ixir.frontend import signals
from ixir.frontend.errors import TraceError
from ixir.frontend.ir.builder import building, located
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.graph import Graph, Type, Value, bounds, capacity
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.primitives.movement import filled

Sizes: TypeAlias = tuple[int, ...]
# Emits a region or a function on the values of its arguments, and returns its results.
Body: TypeAlias = Callable[..., list[Value]]
# Gets an `Op` and its operands, and emits its results.
Rule: TypeAlias = Callable[..., Value | Sequence[Value]]
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}
_REMEDY = "docs/modules.md lists the operations that ix.load runs."


def rule(*names: str) -> Callable[[R], R]:
    """Register the rule of some operations. A name without a dialect is StableHLO's."""

    def register(function: R) -> R:
        RULES.update({name if "." in name else f"stablehlo.{name}": function for name in names})
        return function

    return register


def sizes(x: Value) -> Sizes:
    return bounds(x.shape)


def to_graph(source: Source, shapes: Sequence[Sizes] = ()) -> Graph:
    """Import a module of StableHLO. The graph has the parameters and the results of its `main`.

    A module with dynamic tensors needs the `shapes` of its parameters.
    """
    kinds = source.interface[0]
    with building(
        map(Value, shapes or [bounds(kind.shape) for kind in kinds], (kind.dtype for kind in kinds))
    ) as graph:
        graph.outputs = _Frame(source, (source.main,)).region(source.main.regions[0], *graph.inputs)
    return prune(graph, carried=True)


class _Frame:
    """One call of a function: the graph's value for each of its own. `stack` has the functions that are running."""

    def __init__(self, source: Source, stack: tuple[Operation, ...]) -> None:
        self.source, self.stack = source, stack
        self._values: dict[Handle, Value] = {}

    def region(self, region: Any, *arguments: Value) -> list[Value]:
        if len(region.blocks) != 1:
            raise self.source.refusal("a function without a body, or with several blocks", _REMEDY, region.owner)
        self._values.update(zip(region.blocks[0].arguments, arguments))
        *operations, end = (view.operation for view in region.blocks[0].operations)
        for operation in operations:
            signals.checkpoint()
            with located(self.source.location(operation)):
                self._values.update(zip(operation.results, self._results(operation)))
        if end.name not in ("func.return", "stablehlo.return"):
            raise self.source.refusal(f"the operation `{end.name}`", _REMEDY, end)
        return [self._values[operand] for operand in end.operands]

    def _results(self, operation: Operation) -> Sequence[Value]:
        if operation.name not in RULES:
            raise self.source.refusal(f"the operation `{operation.name}`", _REMEDY, operation)
        operands = [self._values[operand] for operand in operation.operands]
        op = Op(operation, self, operands)
        if not any(capacity(kind.shape) for kind in op.types) and op.types:
            return [filled(0, *kind) for kind in op.types]
        found = RULES[operation.name](op, *operands)
        results = [found] if isinstance(found, Value) else found
        assert [x.type for x in results] == op.types, f"the rule of {operation.name} gives other types"
        return results


class Op:
    """What a rule sees of an operation: its attributes, the `types` of its results, and its regions."""

    def __init__(self, operation: Operation, frame: _Frame, operands: Sequence[Value]) -> None:
        self.operation, self.source, self._frame = operation, frame.source, frame
        self.name: str = operation.name.partition(".")[2]
        is_free = self.source.has_free_axes
        self.types = [self.source.type_of(x.type, operation, may_be_dynamic=is_free) for x in operation.results]
        if any(DYNAMIC in kind.shape for kind in self.types):
            self.types = [Type(shape, kind.dtype) for shape, kind in zip(result_shapes(self, operands), self.types)]
            if any(min(bounds(kind.shape), default=0) < 0 for kind in self.types):
                raise self.refusal("with a negative length")

    @property
    def attribute_names(self) -> list[str]:
        return [self.operation.attributes[place].name for place in range(len(self.operation.attributes))]

    def __getitem__(self, name: str) -> Any:
        return data(self.operation.attributes[name])

    def get(self, name: str, default: Any) -> Any:
        """Return an optional attribute. An empty list stands for the default too."""
        return default if name not in self.operation.attributes or self[name] == [] else self[name]

    @property
    def shape(self) -> Sizes:
        return bounds(self.types[0].shape)

    @property
    def dtype(self) -> DType:
        return self.types[0].dtype

    @property
    def regions(self) -> list[Body]:
        return [partial(self._frame.region, region) for region in self.operation.regions]

    def function(self, name: str) -> Body:
        found = self.source.functions.get(name)
        if found is None or not len(found.regions[0].blocks):
            raise self.refusal(f"of @{name}, which the module does not define")
        if found in self._frame.stack:
            raise self.refusal(f"of @{name}, which is recursive")
        return partial(_Frame(self.source, (*self._frame.stack, found)).region, found.regions[0])

    def refusal(self, detail: str) -> TraceError:
        return self.source.refusal(f"`{self.operation.name}` {detail}", _REMEDY, self.operation)
