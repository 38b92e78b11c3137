"""Describing a call's Python objects as data: how its arguments hold the inputs, and its result the outputs.

The descriptions are the trees of `ixir.signature`, which docs/calling-convention.md defines. A node is a string, an int
or a dict with a `kind`. As for `mlir.attribute`, tuples hold nodes and lists hold ints.
"""

from __future__ import annotations

import enum
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, takewhile
from typing import Any, TypeAlias

import numpy as np

from ixir.frontend.capture.request import Request, signature_of
from ixir.frontend.control import list_items
from ixir.frontend.control.list_capacity import plan_columns
from ixir.frontend.control.state_variants import FixedObject, ScalarVariant
from ixir.frontend.ir.dtypes import NAMES
from ixir.frontend.ir.function import Function
from ixir.frontend.mirror.containers import stored_items
from ixir.frontend.mirror.instances import stored, stored_names
from ixir.frontend.mirror.mirror import Mirror
from ixir.frontend.mirror.mutations import Mutation
from ixir.frontend.mirror.reconstruct import leaf_tracers
from ixir.frontend.pybuiltins.dynamic_list import DynamicList, DynamicTuple
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import Number, WideInt
from ixir.frontend.tracing.real_objects import MISSING, original
from ixir.frontend.tracing.union import TaggedUnion

Node: TypeAlias = Any
SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, deque, set, frozenset, slice)}


def constant_node(item: Any) -> Node:
    """Describe an object that holds nothing traced. One that is no plain data is `opaque`, and has only a name."""
    item = original(item)
    if type(item) is str or (type(item) is int and -(2**63) <= item < 2**63):
        return item
    if item is None or item is ... or type(item) in (bool, int, float, complex, bytes):
        return {"kind": "constant", "type": type(item).__name__, "value": _spelled(item)}
    if isinstance(item, np.dtype) and item in NAMES:
        return {"kind": "constant", "type": "dtype", "value": item.name}
    if isinstance(item, np.ndarray | np.generic) and item.dtype in NAMES:
        shape = {"shape": list(item.shape)} if isinstance(item, np.ndarray) else {}
        elements = " ".join(map(_spelled, item.ravel().tolist()))
        return {"kind": "constant", "type": "numpy", "dtype": item.dtype.name, "value": elements, **shape}
    if type(item) is range:
        return {"kind": "constant", "type": "range", "value": f"{item.start} {item.stop} {item.step}"}
    if type(item) in (tuple, frozenset):
        return _sequence(type(item), [*map(constant_node, item)])
    is_plain = isinstance(item, enum.Enum | str | int | float | np.generic | np.dtype)
    return {"kind": "opaque", "name": repr(item) if is_plain else _title(item)}


def _spelled(item: Any) -> str:
    return item.hex() if isinstance(item, bytes) else repr(item)


def _title(item: Any) -> str:
    return str(getattr(item, "__qualname__", None) or getattr(item, "__name__", None) or f"a {type(item).__name__}")


def _sequence(kind: type, items: Sequence[Node]) -> Node:
    base = next(base for base in SEQUENCES.values() if issubclass(kind, base))
    named = {"class": kind.__name__, "fields": tuple(kind._fields)} if hasattr(kind, "_fields") else {}
    # A set's order differs between processes.
    return {
        "kind": base.__name__,
        "items": tuple(sorted(items, key=repr) if base in (set, frozenset) else items),
        **named,
    }


def _mapping(keys: Iterable[Any], items: Iterable[Node], cls: type = dict) -> Node:
    kind = {"kind": "dict"} if issubclass(cls, dict) else {"kind": "object", "class": cls.__name__}
    return {**kind, "keys": tuple(map(constant_node, keys)), "items": tuple(items)}


def members(item: Any) -> list[Any]:
    """Return what one of the `SEQUENCES` holds."""
    return [item.start, item.stop, item.step] if isinstance(item, slice) else list(item)


def plain_returns(results: int) -> Node:
    """Return the tree that a signature without `returns` stands for."""
    leaves = tuple({"kind": "result", "result": position} for position in range(results))
    return {"kind": "tuple", "items": leaves} if results > 1 else leaves[0] if results else constant_node(None)


def plain_arguments(names: Sequence[str]) -> tuple[Node, ...]:
    """Return the entries that a signature without `arguments` stands for."""
    return tuple({"name": name, "value": {"kind": "input", "input": place}} for place, name in enumerate(names))


def describe(
    request: Request, mirror: Mirror, function: Function, returned: Any, mutations: Sequence[Mutation]
) -> dict[str, Any]:
    """Return the keys `arguments`, `returns` and `changes`, less those that say what a reader assumes anyway."""
    arguments = _Arguments(mirror, function)
    entries = arguments.entries(request)
    outputs = _Outputs(mirror, arguments)
    found = {"arguments": entries, "returns": outputs.node(returned), "changes": tuple(map(outputs.change, mutations))}
    assumed = plain_arguments(list(arguments.inputs)), plain_returns(len(function.results)), ()
    return {key: tree for (key, tree), default in zip(found.items(), assumed) if tree != default}


class _Arguments:
    """Describes the caller's real arguments, and finds the inputs in them by their paths."""

    def __init__(self, mirror: Mirror, function: Function) -> None:
        self._classes, self._fixed = set(mirror.classes.originals.values()), mirror.inputs.specialised_on
        self._dtypes = [value.dtype for value in function.graph.inputs]
        self.inputs = {
            given.name: place
            for place, given in enumerate(function.inputs)
            if given.kind != "captured" and given.symbol is None
        }
        self.written = set(function.written)
        self.nodes: dict[int, tuple[str, Node]] = {}  # each mutable object's path and node, by its id

    def entries(self, request: Request) -> tuple[Node, ...]:
        """Return the arguments in the order of the parameters. Those that follow a gap can only be named."""
        nodes = {name: self._node(item, name) for name, item in zip(request.names, request.arguments)}
        names = request.names[: len(nodes) - len(request.keywords)]
        if request.keywords:
            names += takewhile(nodes.__contains__, _positional(request.function)[len(names) :])
        by_position = [{"name": name, "value": nodes.pop(name)} for name in names]
        return (*by_position, *({"name": name, "value": node, "keyword": True} for name, node in nodes.items()))

    def _node(self, item: Any, path: str) -> Node:
        if path in self.inputs:
            node = {"kind": "input", "input": self.inputs[path]}
            if path in self._fixed:
                node["equals"] = constant_node(np.asarray(self._fixed[path], self._dtypes[self.inputs[path]]))
            if not isinstance(item, int | float | complex | np.generic):
                self.nodes[id(item)] = path, node
            return node
        if id(item) in self.nodes:
            return self.reference(item)
        is_instance = type(item) in self._classes and not isinstance(item, tuple | dict)
        if not (is_instance or isinstance(item, (dict, *SEQUENCES.values()))):
            return constant_node(item)
        node = {}
        if not isinstance(item, tuple | slice | frozenset):
            self.nodes[id(item)] = path, node
        if is_instance:
            held = {name: stored(name, item) for name in stored_names(item) if stored(name, item) is not MISSING}
            node |= _mapping(held, [self._node(part, f"{path}.{name}") for name, part in held.items()], type(item))
        elif isinstance(item, dict):
            node |= _mapping(item, [self._node(part, f"{path}[{key!r}]") for key, part in item.items()])
        else:
            fields = ("start", "stop", "step") if isinstance(item, slice) else ()
            steps = [f".{name}" for name in fields] or [f"[{place}]" for place in range(len(item))]
            node |= _sequence(type(item), [self._node(part, path + step) for step, part in zip(steps, members(item))])
        return node

    def reference(self, item: Any) -> Node:
        """Refer to an object among the arguments. A container's node gets a name for that."""
        path, node = self.nodes[id(item)]
        if "input" not in node:
            node["name"] = path
        return {"kind": "argument", "name": path}


def _positional(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = signature_of(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


class _Outputs:
    """Describes what the function returns and stores. It numbers the traced values as `leaf_tracers` orders them."""

    def __init__(self, mirror: Mirror, arguments: _Arguments) -> None:
        self._mirror, self._arguments = mirror, arguments
        self._positions = count()

    def change(self, mutation: Mutation) -> Node:
        target, operands = self._mirror.real(mutation.target), tuple(map(self.node, mutation.arguments))
        if id(target) not in self._arguments.nodes:
            return {"action": "other", "target": {"kind": "opaque", "name": mutation.target.path}, "operands": operands}
        return {"action": _action(mutation, target), "target": self._arguments.reference(target), "operands": operands}

    def node(self, item: Any) -> Node:
        source = self._mirror.origin(item)
        found = self._arguments.nodes.get(id(self._mirror.real(source))) if source else None
        # An array that is only read stays a result, so that an edit of the module can change it.
        if source and found and ("input" not in found[1] or found[1]["input"] in self._arguments.written):
            self._skip(item)
            return self._arguments.reference(self._mirror.real(source))
        if isinstance(item, WideInt):
            tag, *readings = (next(self._positions) for _ in item.parts())
            lost = {"kind": "opaque", "name": "an int past 64 bits"}
            return {"kind": "choice", "tag": tag, "alternatives": (*(_result(k, "python") for k in readings), lost)}
        if isinstance(item, Array | Number):
            is_array = isinstance(item, Array) and not (item.is_scalar or item.ndim)
            return _result(next(self._positions), "python" if isinstance(item, Number) else "array" if is_array else "")
        if isinstance(item, TaggedUnion):
            tag = next(self._positions)
            return {"kind": "choice", "tag": tag, "alternatives": tuple(map(self.node, item.alternatives))}
        if isinstance(item, DynamicTuple):
            self._skip(item)
            return {"kind": "opaque", "name": "a tuple whose length depends on data"}
        if isinstance(item, DynamicList):
            return self._rows(item)
        cls = self._mirror.classes.originals.get(type(item))
        if source is None or isinstance(item, dict | list):
            if isinstance(item, dict) and not (cls and vars(item)):
                entries = dict(stored_items(item))
                return _mapping(entries, [*map(self.node, entries.values())])
            if isinstance(item, tuple(SEQUENCES.values())):
                return _sequence(cls or type(item), [*map(self.node, members(item))])
            if cls and not isinstance(item, dict):
                return _mapping(vars(item), [*map(self.node, vars(item).values())], cls)
        self._skip(item)
        return {"kind": "opaque", "name": source.path} if source else constant_node(item)

    def _skip(self, item: Any) -> None:
        for _ in leaf_tracers(item, self._mirror):
            next(self._positions)

    def _rows(self, items: DynamicList) -> Node:
        columns = dict(zip(plan_columns(items._plan), self._positions))
        kinds = tuple(_row(kind, (columns[column] for column in list_items.columns(kind))) for kind in items.kinds)
        tag = {"tag": columns[list_items.TAGS]} if list_items.TAGS in columns else {}
        return {"kind": "rows", "columns": list(columns.values()), "alternatives": kinds, **tag}


def _result(position: int, form: str) -> Node:
    return {"kind": "result", "result": position, **({"as": form} if form else {})}


def _row(kind: list_items.Kind, columns: Iterator[int]) -> Node:
    if isinstance(kind, FixedObject):
        return constant_node(kind.item)
    if isinstance(kind, list_items.ArrayKind) and kind.listed:
        return {"kind": "opaque", "name": f"lists that are the rows of result {next(columns)}"}
    if not isinstance(kind, list_items.RecordKind):
        is_python = isinstance(kind, ScalarVariant) and kind.is_python
        is_array = isinstance(kind, list_items.ArrayKind) and not kind.shape
        return _result(next(columns), "python" if is_python else "array" if is_array else "")
    cls, fields = kind.container.kind, [_row(field, columns) for field in kind.fields]
    is_sequence = issubclass(cls, tuple(SEQUENCES.values()))
    return _sequence(cls, fields) if is_sequence else _mapping(kind.container.keys, fields, cls)


def _action(mutation: Mutation, target: Any) -> str:
    """Name what a mutation does, as the statement that would do it."""
    known: dict[Any, str] = {operator.setitem: "setitem", list.extend: "extend"}
    known |= {object.__setattr__: "setattr", object.__delattr__: "delattr"}
    for cls in type(target).__mro__:
        known |= {vars(cls).get(f"__{name}__"): name for name in ("setitem", "delitem", "setattr")}
    return known.get(mutation.apply, "other")
