"""Building a call's result, and making its changes, by the trees under the signature's `returns` and `changes`."""

from __future__ import annotations

import operator
from collections import namedtuple
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ixir.frontend.capture.structure import SEQUENCES, Node
from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Type
from ixir.frontend.mirror.instances import setter
from ixir.frontend.tracing.context import active
from ixir.loading.convention import DTYPES, Convention, malformed, require

_REMEDY = "Pass signature=False to ix.load, to get the results of @main as they are."
_ACTIONS: dict[tuple[str, int], Callable[..., object]] = {
    ("setitem", 2): operator.setitem,
    ("delitem", 1): operator.delitem,
    ("extend", 1): lambda target, items: target.extend(items),
    ("setattr", 2): lambda target, name, item: setter(type(target))(target, name, item),
    ("delattr", 1): delattr,
}
_READERS: dict[str, Callable[[str], Any]] = {
    "NoneType": lambda text: None,
    "ellipsis": lambda text: ...,
    "bool": {"False": False, "True": True}.__getitem__,
    "int": int,
    "float": float,
    "complex": complex,
    "bytes": bytes.fromhex,
    "dtype": DTYPES.__getitem__,
    "range": lambda text: range(*map(int, text.split())),
}


class Outcome(NamedTuple):
    results: Sequence[Any]  # each with its run-time lengths
    named: dict[str, Any]  # the objects among the arguments


Builder: TypeAlias = Callable[[Outcome], Any]


class Results:
    """Turns the outputs of `@main` into what its function did. They are arrays, or tracers inside a trace."""

    def __init__(self, convention: Convention, objects: set[str]) -> None:
        self._counts, self._objects = convention.results, objects
        self._types = [convention.outputs[place] for place in convention.results]
        self.needed: set[str] = set()  # the objects that the trees refer to
        self._result = self._builder(convention.returns)
        self._changes = [*map(self._change, convention.changes)]

    def __call__(self, outputs: Sequence[Any], named: dict[str, Any]) -> Any:
        results = [_cut(outputs[place], counts, outputs) for place, counts in self._counts.items()]
        outcome = Outcome(results, named)
        for change in self._changes:
            change(outcome)
        return self._result(outcome)

    def _change(self, entry: Node) -> Builder:
        match entry:
            case {"action": str(action), "target": {"name": str(name)} as target, "operands": tuple(operands)}:
                if (apply := _ACTIONS.get((action, len(operands)))) is None:
                    raise refusal(f"a module whose function changes {f'`{name}`' if name else 'a global'}", _REMEDY)
                parts = [*map(self._builder, (target, *operands))]
                return lambda outcome: apply(*(part(outcome) for part in parts))
        raise malformed(entry)

    def _builder(self, node: Node, rank: int = 0) -> Builder:
        """`rank` is the number of axes that an enclosing node has taken from each result."""
        match node:
            case {"kind": "result", "result": int(number)} if 0 <= number < len(self._types):
                has_axes = len(self._types[number].shape) > rank
                form = _FORMS.get("array" if has_axes else str(node.get("as")), _scalar)
                return lambda outcome: form(outcome.results[number])
            case {"kind": "argument", "name": str(name)} if name in self._objects:
                self.needed.add(name)
                return lambda outcome: outcome.named[name]
            case {"kind": "choice", "tag": int(tag), "alternatives": tuple(alternatives)} if alternatives:
                require(self._types[tag : tag + 1] == [Type((), INT64)], f"has result {tag} as a tag")
                builders = [self._builder(alternative, rank) for alternative in alternatives]
                return lambda outcome: _chosen(outcome.results[tag], builders, outcome)
            case {"kind": "rows", "columns": [*columns], "alternatives": tuple(alternatives)} if alternatives:
                return self._rows(columns, node.get("tag"), [self._builder(kind, 1) for kind in alternatives])
            case {"kind": "opaque", "name": str(name)}:
                raise refusal(f"a module whose function gives `{name}`, which a module cannot hold", _REMEDY)
            case {"kind": str(), "items": tuple(items)}:
                make, parts = self._maker(node), [self._builder(item, rank) for item in items]
                return lambda outcome: make([part(outcome) for part in parts])
        fixed = _constant(node)
        return (lambda outcome: fixed.copy()) if isinstance(fixed, np.ndarray) else lambda outcome: fixed

    def _maker(self, node: Node) -> Callable[[list[Any]], Any]:
        count = len(node["items"])
        match node:
            case {"kind": "tuple", "class": str(name), "fields": tuple(fields)} if len(fields) == count:
                try:
                    return namedtuple(name, fields, rename=True)._make  # type: ignore[attr-defined, no-any-return]
                except ValueError:
                    raise malformed(node) from None
            case {"kind": "slice"} if count == 3:
                return lambda parts: slice(*parts)
            case {"kind": kind} if kind in SEQUENCES and kind != "slice":
                return SEQUENCES[kind]  # type: ignore[no-any-return]
            case {"kind": "dict", "keys": tuple(nodes)} if len(nodes) == count:
                keys = [*map(_key, nodes)]
                return lambda parts: dict(zip(keys, parts))
            case {"kind": "object", "keys": tuple(names)} if [*map(type, names)] == [str] * count:
                return lambda parts: _namespace()(**dict(zip(names, parts)))
        raise malformed(node)

    def _rows(self, columns: list[Any], tag: Any, builders: list[Builder]) -> Builder:
        with_rows = [number for number, kind in enumerate(self._types) if kind.shape]
        require(columns and all(n in with_rows for n in columns) and tag in (None, *columns), "has a list without rows")

        def build(outcome: Outcome) -> list[Any]:
            if active.trace:
                remedy = "Call it outside the jitted function."
                raise refusal("a loaded module that gives a list whose length depends on data", remedy)
            items, results = [], list(outcome.results)
            tables = {number: np.asarray(results[number]) for number in columns}
            for position in range(min(map(len, tables.values()))):
                for number, table in tables.items():
                    results[number] = table[position, ...].copy()
                items.append(_chosen(0 if tag is None else results[tag], builders, outcome._replace(results=results)))
            return items

        return build


def _on_host(x: Any) -> Any:
    return x if active.trace else np.asarray(x)


def _scalar(x: Any) -> Any:
    return x[()]


_FORMS: dict[str, Callable[[Any], Any]] = {"array": lambda x: x, "python": lambda x: _on_host(x).item()}


def _cut(padded: Any, counts: dict[int, int], outputs: Sequence[Any]) -> Any:
    if not counts:
        return padded
    ends = (_on_host(outputs[counts[axis]]).item() if axis in counts else None for axis in range(padded.ndim))
    return padded[tuple(map(slice, ends))].copy()


def _chosen(tag: Any, builders: Sequence[Builder], outcome: Outcome, first: int = 0) -> Any:
    """Build the alternative that a tag selects. The last takes any other tag."""
    own, others = partial(builders[first], outcome), partial(_chosen, tag, builders, outcome, first + 1)
    if first == len(builders) - 1:
        return own()
    if trace := active.trace:
        return trace.hooks.choose(tag == first, own, others)
    return own() if np.asarray(tag) == first else others()


def _namespace() -> Any:
    return active.trace.hooks.twin_of(SimpleNamespace) if active.trace else SimpleNamespace


def _key(node: Node) -> Any:
    match node:
        case {"kind": "tuple" | "frozenset" as kind, "items": tuple(items)}:
            return SEQUENCES[kind](map(_key, items))
        case {"kind": "opaque", "name": str(name)}:
            raise refusal(f"a module whose function gives the key `{name}`, which a module cannot hold", _REMEDY)
        case {"shape": _}:
            raise malformed(node)
    return _constant(node)


def _constant(node: Node) -> Any:
    try:
        match node:
            case str() | int():
                return node
            case {"kind": "constant", "type": "numpy", "dtype": str(name), "value": str(text)}:
                read = _READERS[type(DTYPES[name].type(0).item()).__name__]
                array = np.array([*map(read, text.split())], DTYPES[name]).reshape(node.get("shape", ()))
                return array if "shape" in node else array[()]
            case {"kind": "constant", "type": str(name), "value": str(text)}:
                return _READERS[name](text)
    except (KeyError, OverflowError, TypeError, ValueError):
        pass
    raise malformed(node)
