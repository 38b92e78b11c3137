"""What `@main`'s parameters and results mean: read from `ixir.signature`, or assumed where there is none."""

from __future__ import annotations

import builtins
import string
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ixir.dialect_emitters.signature import DYNAMIC, FREE_VERSION, VERSION
from ixir.frontend.capture.structure import Node, plain_arguments, plain_returns
from ixir.frontend.errors import NOWHERE
from ixir.frontend.ir.dtypes import INT32, INT64, NAMES
from ixir.frontend.ir.graph import Type
from ixir.frontend.ir.primitives import Check

DTYPES = {dtype.name: dtype for dtype in NAMES}
UNKNOWN_STATUS = Check(RuntimeError, "the module has failed with the status {}, which its signature does not list")
_CLASSES = vars(builtins) | {"LinAlgError": np.linalg.LinAlgError, "AxisError": np.exceptions.AxisError}


class BadSignature(Exception):
    """A signature is malformed or does not fit `@main`. The message completes a sentence about it."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise BadSignature(problem)


def malformed(node: object) -> BadSignature:
    return BadSignature(f"has an entry that cannot be read: {repr(node)[:200]}")


def spelled(kind: Type) -> str:
    return f"{NAMES.get(kind.dtype, kind.dtype)}[{','.join('?' if n == DYNAMIC else str(n) for n in kind.shape)}]"


class Parameter(NamedTuple):
    name: str
    type: Type
    is_captured: bool = False
    is_signless: bool = False  # whether it takes an integer of either sign
    axes: tuple[object, ...] = ()  # as the signature has them, where a free one has a name


@dataclass
class Convention:
    """Each output is named by its position among the results of `@main`."""

    parameters: list[Parameter]
    outputs: list[Type]
    results: dict[int, dict[int, int]] = field(default_factory=dict)  # for each, its counts by axis
    written: dict[int, int] = field(default_factory=dict)  # the output for each written parameter
    status: int | None = None
    errors: dict[int, Check] = field(default_factory=dict)  # by status
    arguments: Node = None
    returns: Node = None
    changes: Node = ()

    def __post_init__(self) -> None:
        self.arguments = plain_arguments([given.name for given in self.parameters if not given.is_captured])


def assumed(inputs: list[Type], outputs: list[Type], *, is_signless: bool) -> Convention:
    """Return the convention of a module without a signature."""
    parameters = [
        Parameter(f"arg{i}", kind, False, is_signless and kind.dtype.kind == "i") for i, kind in enumerate(inputs)
    ]
    return Convention(parameters, outputs, {i: {} for i in range(len(outputs))}, returns=plain_returns(len(outputs)))


def decoded(signature: Any, inputs: list[Type], outputs: list[Type], *, is_signless: bool) -> Convention:
    """Read a signature, and check it against the types of `@main`."""

    def checked(said: Type, found: Type, what: str) -> Type:
        signed = np.dtype(f"i{said.dtype.itemsize}") if is_signless and said.dtype.kind == "u" else said.dtype
        require(found in (said, Type(said.shape, signed)), f"has {spelled(said)} for {what}, which is {spelled(found)}")
        return said

    require(isinstance(signature, dict), "is no dictionary")
    version = FREE_VERSION if any(DYNAMIC in kind.shape for kind in inputs) else VERSION
    require(signature.get("version") == version, f"has the version {signature.get('version')}, and not {version}")
    for key, types in (("inputs", inputs), ("outputs", outputs), ("errors", None)):
        require(isinstance(signature.get(key), tuple), f"has no list of {key}")
        if types is not None:
            require(len(signature[key]) == len(types), f"has {len(signature[key])} {key}, and @main has {len(types)}")
    parameters = []
    for place, (entry, kind) in enumerate(zip(signature["inputs"], inputs)):
        match entry:
            case {"name": str(name), "kind": "array" | "scalar" | "captured" as role}:
                said = checked(_type(entry), kind, f"input {place}")
                parameters.append(Parameter(name, said, role == "captured", axes=tuple(entry["shape"])))
            case _:
                raise malformed(entry)
    convention = Convention(parameters, [])
    for place, (entry, kind) in enumerate(zip(signature["outputs"], outputs)):
        convention.outputs.append(checked(_output(convention, entry, place), kind, f"output {place}"))
    convention.errors = dict(map(_error, signature["errors"]))
    convention.arguments = signature.get("arguments", convention.arguments)
    convention.returns = signature.get("returns", plain_returns(len(convention.results)))
    convention.changes = signature.get("changes", ())
    require(isinstance(convention.arguments, tuple) and isinstance(convention.changes, tuple), "lacks a list")
    return convention


def _type(entry: Any) -> Type:
    match entry:
        case {"dtype": str(name), "shape": [*shape]} if name in DTYPES and all(type(n) in (int, str) for n in shape):
            return Type(tuple(n if type(n) is int else DYNAMIC for n in shape), DTYPES[name])
    raise malformed(entry)


def _output(convention: Convention, entry: Any, place: int) -> Type:
    """Note what an output means, and return the type that it must have."""
    results, parameters = list(convention.results), convention.parameters
    match entry:
        case {"kind": "result"}:
            convention.results[place] = {}
            return _type(entry)
        case {"kind": "count", "result": int(number), "axis": int(axis)} if 0 <= number < len(results):
            if 0 <= axis < len(convention.outputs[results[number]].shape):
                convention.results[results[number]][axis] = place
                return Type((), INT64)
        case {"kind": "written", "input": int(number)} if 0 <= number < len(parameters):
            if convention.written.setdefault(number, place) == place:
                return parameters[number].type
        case {"kind": "status"} if convention.status is None:
            convention.status = place
            return Type((), INT32)
    raise malformed(entry)


def _error(entry: Any) -> tuple[int, Check]:
    """Return a status with its check. The module does not give the values for the message's fields."""
    match entry:
        case {"status": int(status), "error": str(name), "message": str(message), "where": str(where)} if (
            0 < status < 2**31
        ):
            with suppress(ValueError):
                parts = string.Formatter().parse(message)
                text = "".join(words + "?" * (field is not None) for words, field, _, _ in parts)
                if where != str(NOWHERE):
                    text += f"\n  at {where}"
                check = Check(_error_class(name, entry.get("base")), text.replace("{", "{{").replace("}", "}}"))
                return status, check
    raise malformed(entry)


def _error_class(name: str, base: object) -> type[BaseException]:
    """Return one of Python's or NumPy's exceptions. Any other gets a new class, since a file must import nothing."""
    found = _CLASSES.get(name if base is None else str(base))
    known = found if isinstance(found, type) and issubclass(found, BaseException) else RuntimeError
    for cls in known.__mro__:
        with suppress(TypeError):  # a few take more than a message
            cls("")
            break
    return cls if cls.__name__ == name and base is None else type(name, (cls,), {"__module__": "ixir"})
