"""Taking a call's arguments apart into the parameters of `@main`, by the trees under the signature's `arguments`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from ixir.dialect_emitters.signature import DYNAMIC
from ixir.frontend.capture.structure import SEQUENCES, Node, constant_node, members
from ixir.frontend.ir.graph import Type
from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.mirror.foreign import imported, is_foreign_array
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import active
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.real_objects import MISSING, specialised
from ixir.frontend.tracing.union import TaggedUnion
from ixir.loading.convention import Convention, Parameter, malformed, require, spelled
from ixir.program import ArgumentMismatch

_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}  # a Python number converts to any dtype that is not lower
_USE = "an argument that a loaded module has compiled in"


class Call:
    """What one call's arguments hold: an array for each parameter, and the objects that have names."""

    def __init__(self) -> None:
        self.inputs: dict[int, Any] = {}
        self.named: dict[str, Any] = {}


# Checks an argument, or a part of one, and notes in the call what it holds.
Matcher: TypeAlias = Callable[[Any, Call], None]


class Arguments:
    """Binds calls. The parameters that no argument holds, as the captured ones, follow the arguments."""

    def __init__(self, convention: Convention) -> None:
        self._parameters, self._written = convention.parameters, convention.written
        self._following: dict[str, Parameter] = {}
        self._by_input: dict[int, Matcher] = {}
        self._matchers: dict[str, Matcher] = {}
        self.objects: set[str] = set()  # the names that a call gives
        self.positional: list[str] = []
        for entry in convention.arguments:
            match entry:
                case {"name": str(name), "value": node} if name not in self._matchers:
                    self._matchers[name] = self._matcher(node, name)
                    self.positional += [] if entry.get("keyword") else [name]
                case _:
                    raise malformed(entry)
        # The parameters themselves will do for the arguments, unless they can be mistaken for them.
        is_nested = any(not isinstance(e["value"], dict) or "input" not in e["value"] for e in convention.arguments)
        self._takes_parameters = is_nested and not convention.changes
        for place, parameter in enumerate(self._parameters):
            if place not in self._by_input:
                # A captured array's name may start with its function's or its object's.
                names = parameter.name.rpartition(".")[2], parameter.name, f"{parameter.name}#{place}"
                name = next((name for name in names if name not in self._matchers), names[-1])
                self._following[name] = parameter
                self._matchers[name] = self._input(place, None)
                self.positional.append(name)

    def __str__(self) -> str:
        named = {parameter.name: parameter for parameter in self._parameters} | self._following
        types = {name: f": {spelled(parameter.type)}" for name, parameter in named.items()}
        keywords = [name for name in self._matchers if name not in self.positional]
        names = [*self.positional, *(["*"] if keywords else []), *keywords]
        return f"({', '.join(name + types.get(name, '') for name in names)})"

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any], needed: set[str]) -> Call:
        """Match the arguments. `needed` are the named objects that the result refers to."""
        try:
            return self._bind(args, kwargs)
        except ArgumentMismatch:
            if self._takes_parameters and not kwargs and len(args) == len(self._parameters):
                with suppress(ArgumentMismatch):
                    call = Call()
                    for place, item in enumerate(args):
                        self._by_input[place](item, call)
                    if needed <= call.named.keys():
                        return call
            raise

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
        given, call = dict(zip(self.positional, args), **kwargs), Call()
        if len(given) != len(args) + len(kwargs) or given.keys() != self._matchers.keys():
            raise ArgumentMismatch(f"the module takes {self}, and {self._misfit(args, kwargs, given)}")
        for name, matcher in self._matchers.items():
            matcher(given[name], call)
        return call

    def _misfit(self, args: Sequence[Any], kwargs: Mapping[str, Any], given: Mapping[str, Any]) -> str:
        if len(args) > len(self.positional):
            return f"got {len(args)} arguments by position"
        if wrong := [name for name in kwargs if name not in self._matchers or name in self.positional[: len(args)]]:
            return f"got {wrong[0]} {'twice' if wrong[0] in self._matchers else 'too'}"
        missing = next(name for name in self._matchers if name not in given)
        is_captured = missing in self._following and self._following[missing].is_captured
        return f"{missing} is missing" + is_captured * ": a module does not hold the arrays that its function captured"

    def _matcher(self, node: Node, path: str) -> Matcher:
        match node:
            case {"kind": "input", "input": int(place)} if 0 <= place < len(self._parameters):
                require(place not in self._by_input, f"has input {place} among its arguments twice")
                return self._input(place, node.get("equals"))
            case {"kind": "argument", "name": str(name)} if name in self.objects:
                return _identical(name, path)
            case {"kind": str(kind), "items": tuple(items)}:
                name = node.get("name")
                self.objects.update([name] if isinstance(name, str) else [])
                return self._container(kind, node.get("keys"), items, path, name if isinstance(name, str) else None)
            case str() | int() | {"kind": "constant" | "opaque"}:
                return _equal(node, path)
        raise malformed(node)

    def _input(self, place: int, equals: Node) -> Matcher:
        parameter, is_written = self._parameters[place], place in self._written
        fixed = equals and _equal(equals, parameter.name)

        def match(item: Any, call: Call) -> None:
            call.named[parameter.name] = item
            array = call.inputs[place] = _conformed(item, parameter, is_written)
            if fixed:
                fixed(np.asarray(specialised(array, _USE)), call)

        self._by_input[place] = match
        self.objects.add(parameter.name)
        return match

    def _container(self, kind: str, keys: Any, items: Sequence[Node], path: str, name: str | None) -> Matcher:
        if kind in SEQUENCES:
            steps = [f"[{place}]" for place in range(len(items))]
        elif kind in ("dict", "object") and isinstance(keys, tuple) and len(keys) == len(items):
            require(kind == "dict" or all(type(key) is str for key in keys), "has an attribute without a name")
            steps = [f"[{_shown(key)}]" if kind == "dict" else f".{key}" for key in keys]
        else:
            raise malformed({"kind": kind, "keys": keys})
        matchers = [self._matcher(item, path + step) for item, step in zip(items, steps)]

        def match(item: Any, call: Call) -> None:
            parts = _parts(item, kind, keys)
            if parts is None or len(parts) != len(matchers):
                contents = f"{len(items)} items" if kind in SEQUENCES else ", ".join(map(_shown, keys)) or "nothing"
                raise ArgumentMismatch(
                    f"the module takes for {path} one {kind} with {contents}, not {_described(item)}"
                )
            if name:
                call.named[name] = item
            for matcher, part in zip(matchers, parts):
                matcher(part, call)

        return match


def _parts(item: Any, kind: str, keys: Any) -> list[Any] | None:
    """Return what a container holds, in the signature's order, or None if it is of another kind or has other keys."""
    if kind == "object":
        parts = [getattr(item, key, MISSING) for key in keys]
        return None if any(part is MISSING for part in parts) else parts
    if kind == "dict":
        held = {repr(constant_node(key)): part for key, part in item.items()} if isinstance(item, Mapping) else None
        wanted = [*map(repr, keys)]
        return [held[key] for key in wanted] if held is not None and held.keys() == set(wanted) else None
    if not isinstance(item, SEQUENCES[kind]):
        return None
    return sorted(item, key=lambda part: repr(constant_node(part))) if "set" in kind else members(item)


def _identical(name: str, path: str) -> Matcher:
    def match(item: Any, call: Call) -> None:
        if item is not call.named[name]:
            raise ArgumentMismatch(f"the module was traced with one object as {name} and as {path}")

    return match


def _equal(node: Node, path: str) -> Matcher:
    def match(item: Any, call: Call) -> None:
        if (found := constant_node(specialised(item, _USE))) != node:
            raise ArgumentMismatch(f"the module was traced for {path}={_shown(node)}, not {_shown(found)}")

    return match


def _shown(node: Node) -> str:
    return str(node.get("value", node.get("name", node.get("kind"))))[:80] if isinstance(node, dict) else repr(node)


def _described(item: Any) -> str:
    if type(item) in (np.ndarray, DeviceArray) or isinstance(item, np.generic):
        return spelled(Type(item.shape, item.dtype))
    if isinstance(item, Array):
        return spelled(item.graph_type)
    if isinstance(item, Mapping):
        return f"one with {', '.join(map(repr, item)) or 'nothing'}"
    name = item.kind.__name__ if isinstance(item, Number) else item.__class__.__name__
    return f"a {name}" + (f" of {len(item)}" if isinstance(item, tuple | list) else "")


def _conformed(item: Any, parameter: Parameter, is_written: bool) -> Any:
    """Return an argument as an array of the parameter's type. Only Python's own numbers and lists are converted."""
    shape, dtype = parameter.type
    array: Any = item.merged() if isinstance(item, TaggedUnion) and not is_written else item
    is_scalar = isinstance(array, np.generic) or (isinstance(array, Array) and array.is_scalar)
    if is_written and (is_scalar or isinstance(array, int | float | complex | list | tuple | Number)):
        raise ArgumentMismatch(f"the module writes to {parameter.name}, so it needs an array, not {_described(item)}")
    convert: Any = as_array if active.trace else np.asarray
    if isinstance(array, int | float | complex | list | tuple | Number) and not is_scalar:
        with suppress(ValueError):  # a ragged list
            natural = convert(array)
            fits = _RANKS.get(natural.dtype.kind, 4) <= _RANKS[dtype.kind] or not natural.size
            array = convert(array, dtype) if fits else natural
    elif is_scalar or type(array) in (np.ndarray, np.memmap):
        array = convert(array)
    elif not isinstance(array, np.ndarray | Array | DeviceArray) and is_foreign_array(array):
        array = imported(array)
    if type(array) in (np.ndarray, Array, DeviceArray):
        found = array.dtype.newbyteorder("=")
        is_alike = found == dtype or (parameter.is_signless and found == f"u{dtype.itemsize}")
        dims = array.dims if isinstance(array, Array) else array.shape
        if is_alike and len(dims) == len(shape) and all(want in (have, DYNAMIC) for have, want in zip(dims, shape)):
            return array if found == dtype else array.astype(dtype)
        item = item if isinstance(item, int | float | complex | Number) else array
    raise ArgumentMismatch(f"the module takes {spelled(parameter.type)} for {parameter.name}, not {_described(item)}")
