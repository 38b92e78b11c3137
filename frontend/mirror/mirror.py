"""The mirror, which gives the traced function a twin of each Python object that it reaches."""

from __future__ import annotations

import builtins
import enum
import functools
import inspect
import logging
import sys
import types
from collections import deque
from collections.abc import Callable, Iterable
from operator import attrgetter
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import NAMES
from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.memory.spec import Spec
from ixir.frontend.mirror.classes import Classes
from ixir.frontend.mirror.containers import (
    SetTwin,
    mirror_deque,
    mirror_dict,
    mirror_keys,
    mirror_list,
    mirror_set,
    mirror_tuple,
)
from ixir.frontend.mirror.foreign import imported, is_foreign_array, marked
from ixir.frontend.mirror.functions import Functions
from ixir.frontend.mirror.guards import Fetch, Guards, Source, same_value
from ixir.frontend.mirror.inputs import Inputs
from ixir.frontend.mirror.libraries import Forbidden, Twin, library_twin
from ixir.frontend.mirror.modules import LoadedModules, ModuleTwin
from ixir.frontend.mirror.mutations import Mutation
from ixir.frontend.mirror.outside_calls import OutsideCalls
from ixir.frontend.mirror.settings import guard_decimal_context
from ixir.frontend.mirror.wrappers import Memoised, wrapper_twin
from ixir.frontend.provenance import Owner, is_library, owner
from ixir.frontend.tracing.allowed_calls import Policy, policy
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.real_objects import is_immutable, original
from ixir.frontend.tracing.tracer import Tracer


class Language(NamedTuple):
    """How twins run Python. The folders that stage it lie above this one, so `capture/` passes them in."""

    builtins: dict[str, Any]  # the namespace of a twin function
    rewritten: Callable[[CodeType, dict[str, Any]], CodeType | None]  # its code, from the real code and globals
    appended_to: Callable[[Source], Any]  # what takes a caller's list's new items, if their number depends on data
    generator_twin: Callable[[Mirror, Source], Any]  # for a random generator and its kin, and otherwise None


class Mirror:
    """The twins of one trace.

    The function never touches a real object, so tracing changes nothing and other threads see nothing. A mutable
    object has exactly one twin, by whichever path it is reached. Every read leaves a guard, and every change to a
    twin becomes a mutation that each call replays.
    """

    def __init__(self, guards: Guards, inputs: Inputs, language: Language, *, eager: bool) -> None:
        self.guards, self.inputs, self.language = guards, inputs, language
        # Whether every leaf of the arguments becomes an input, used or not.
        self.eager = eager
        self.functions, self.classes = Functions(self), Classes(self)
        self.root = Source(guards.root, "", "captured")  # the parent of what no object leads to, such as a global
        self.repeats_an_array = False  # whether one array is among the arguments twice
        self.argument_types: list[str] = []  # each leaf, as a compiled `Program` must find it again
        self._captured_numbers = current().memory.numbers
        self._is_undoable = current().memory.is_undoable
        self._twins: dict[int, tuple[Any, Source]] = {}  # by the real object's id
        self._origins: dict[int, Source] = {}  # by the twin's id
        self._aliases: dict[int, tuple[Any, Source]] = {}  # the twins of immutable objects, likewise
        self.posing_classes = (ModuleTwin, LoadedModules, Memoised, SetTwin)  # see `pybuiltins.introspection`
        current().install(OutsideCalls(self))
        self._watchers: list[Callable[[], Iterable[Mutation]]] = []

    def real(self, source: Source) -> Any:
        return self.guards.objects[source.register]

    def reach(self, parent: Source, fetch: Fetch, path: str) -> Any:
        """Return the twin of what `fetch` finds in the parent's real object."""
        return self.twin(self.guards.reach(parent, fetch, path))

    def fixed(self, item: Any) -> Any:
        """Return the twin of an object that is the same on every call, such as the jitted function."""
        if self.is_twin(item):
            return item
        if id(item) in self._twins:
            return self._twins[id(item)][0]
        return self.twin(self.guards.constant(item, getattr(item, "__qualname__", type(item).__name__)))

    def is_twin(self, item: Any) -> bool:
        """Say whether an object belongs to this trace already, as all that the traced code makes does."""
        if isinstance(item, functools.partial):
            return any(map(self.is_twin, (item.func, *item.args, *item.keywords.values())))
        known = id(item) in self._origins or isinstance(item, Twin | Tracer)
        return known or self.functions.is_twin(item) or self.classes.is_twin(item)

    def origin(self, twin: Any) -> Source | None:
        """Return where the real object of a mutable twin was found. None for any other object."""
        return self._origins.get(id(twin))

    def alias_of(self, twin: Any) -> Source | None:
        """Return where the real object of an immutable twin was found. One number or tuple may have several twins."""
        return self._aliases.get(id(twin), (None, None))[1]

    def remember(self, source: Source, twin: Any, *, is_constant: bool = False) -> Any:
        """Pair a mutable object with its twin, before its contents can lead back to it."""
        self._twins[id(self.real(source))] = twin, source
        self._origins[id(twin)] = source
        if not is_constant:
            self.guards.require_distinct(source)
        return twin

    def _aliased(self, source: Source, twin: Any) -> Any:
        if twin is not self.real(source):
            self._aliases[id(twin)] = twin, source
        return twin

    def recall(self, source: Source) -> Any:
        """Return the twin of an object that was reached before by another path, or None."""
        twin, first = self._twins.get(id(self.real(source)), (None, source))
        if first is not source:
            self.guards.require_same(source, first)
            self.repeats_an_array |= isinstance(twin, Tracer) and source.role == "argument"
        return twin

    def real_class(self, item: Any) -> Any:
        """Return the class that an object has without `jit`."""
        if isinstance(item, Tracer):
            return (isinstance(item, Array) and item.foreign) or item.real_type
        if (source := self.origin(item)) is not None:
            return type(self.real(source))
        kind = type(self.classes.originals.get(item, item) if isinstance(item, type) else original(item))
        return self.classes.originals.get(kind, kind)

    def watch(self, changes: Callable[[], Iterable[Mutation]]) -> None:
        """Register a function that compares a twin with how it began, and gives the differences as mutations."""
        self._watchers.append(changes)

    def mutations(self) -> list[Mutation]:
        """Return what the function has done to the twins so far."""
        return [mutation for changes in self._watchers for mutation in changes()]

    def twin(self, source: Source) -> Any:
        """Return the twin of the object at a source, and guard all that the twin shows of it."""
        real = self.real(source)
        if self.eager and source.role != "captured" and (leaf_type := _leaf_type(real, source.role)):
            self.argument_types.append(f"{source.path}: {leaf_type}")
        if (twin := self.recall(source)) is not None:
            return twin
        if isinstance(real, Tracer):
            raise refusal(f"`{source.path}`, a traced value that has escaped its trace", "Return it instead.")
        if type(real) in (int, float, complex) or (isinstance(real, np.generic) and real.dtype in NAMES):
            return self._aliased(source, self._number(source))
        if isinstance(real, Spec):
            return self.inputs.array(source)
        if isinstance(real, np.ndarray | DeviceArray):
            return self._array(source)
        if self._is_undoable and _is_pythons(real):
            self.guards.require_signature(source)
            return self.remember(source, Forbidden(f"`{source.path}`", "It runs in Python."))
        guard_decimal_context(self.guards, real)
        if isinstance(real, logging.Logger):
            level = self.guards.reach(source, _level, source.path)
            self.guards.require_equal(level, self.real(level))
        if is_immutable(real):
            return self._immutable(source, real)
        self.guards.require_signature(source)
        return self._composite(source, real)

    def _immutable(self, source: Source, real: Any) -> Any:
        # A record is a view of its array.
        self.guards.require_equal(source, real.copy() if isinstance(real, np.void) else real)
        if type(real) is frozenset and not all(map(is_immutable, real)):
            return self._aliased(source, frozenset(mirror_keys(self, source)))
        if not is_library(type(real).__module__) and not isinstance(real, enum.Enum):
            # An instance of the user's subclass of `float` or `str` may have attributes.
            self.guards.require_equal(self.guards.reach(source, _attributes, source.path), _attributes(real))
        return real

    def varies(self, source: Source, numbers: Any) -> bool:
        """Say whether to read numbers at run time: an argument always, and what is captured once it has changed."""
        if source.role != "captured":
            return source.role == "argument"
        if not same_value(self._captured_numbers.setdefault(source.path, numbers), numbers):
            self._captured_numbers[source.path] = None  # from now on it varies
        return self._captured_numbers[source.path] is None

    def _number(self, source: Source) -> Any:
        real = self.real(source)
        fits = type(real) is not int or -(2**63) <= real < 2**63
        if self.varies(source, real) and fits:
            return self.inputs.number(source)
        self.guards.require_equal(source, real)
        return real

    def _array(self, source: Source) -> Any:
        real = self.real(source)
        if type(real) in (np.ndarray, np.memmap, DeviceArray) and np.dtype(real.dtype.type) in NAMES:
            return self.remember(source, self.inputs.array(source))
        self.guards.require_signature(source)
        kind = f"an array of dtype {real.dtype}" if type(real) is np.ndarray else f"a {type(real).__name__}"
        remedy = "Pass a plain ndarray of bool, integers, float16 to float64, complex64 or complex128."
        if source.role == "argument" and not self._is_undoable:
            raise refusal(f"`{source.path}`, {kind}", remedy)
        return self.remember(source, Forbidden(f"`{source.path}`, {kind}", remedy))

    def _composite(self, source: Source, real: Any) -> Any:
        kind, path = type(real), source.path
        if isinstance(real, tuple):
            return self._aliased(source, mirror_tuple(self, source))
        if real is sys.modules:
            self.guards.require_identical(source)
            return self.remember(source, LoadedModules(self), is_constant=True)
        if kind is list:
            return mirror_list(self, source)
        if isinstance(real, dict) and is_library(kind.__module__):
            return mirror_dict(self, source)
        if sys.version_info >= (3, 15) and kind is builtins.frozendict:
            return self._aliased(source, kind(self.reach(source, dict, path)))
        if kind is deque:
            return mirror_deque(self, source)
        if kind is set:
            return mirror_set(self, source)
        if kind is slice:
            parts = (self.reach(source, attrgetter(part), f"{path}.{part}") for part in ("start", "stop", "step"))
            return self._aliased(source, slice(*parts))
        if (twin := self.language.generator_twin(self, source)) is not None:
            return twin
        if (rebuilt := wrapper_twin(self, source)) is not None:
            return rebuilt if self.origin(rebuilt) else self._aliased(source, rebuilt)
        if kind is types.FunctionType and not is_library(real.__globals__.get("__name__")):
            return self.functions.twin(source)
        if kind is types.FunctionType and _decorates_user_code(real):
            return self.functions.twin(source)
        if isinstance(real, types.ModuleType) and (kind is types.ModuleType or not is_library(real.__name__)):
            return self.functions.module(source)
        if is_foreign_array(real):
            return self.remember(source, marked(self.reach(source, imported, path), kind))
        if (twin := self.classes.twin(source)) is not None:
            return twin
        twin = library_twin(real, path)
        if isinstance(twin, Forbidden):
            return self.remember(source, twin)
        self.guards.require_identical(source)
        for name in ("stdout", "stderr"):
            if real is getattr(sys, name):  # the program writes to whichever stream has that name
                self.guards.require(source, functools.partial(_is_stream, name))
        return twin


def _is_stream(name: str, item: Any) -> bool:
    return item is getattr(sys, name)


def _is_pythons(item: Any) -> bool:
    """Say whether an object is better left to Python, since compiled code differs as the manual states."""
    if is_foreign_array(item):
        return not isinstance(item, DeviceArray)  # what is computed from it would be NumPy's
    modules = [sys.modules.get(name) for name in ("logging", "warnings", "traceback", "decimal")]
    is_output = any(item is one for one in (*filter(None, modules), sys.stdout, sys.stderr)) or isinstance(
        item, logging.Logger
    )
    return is_output or (
        isinstance(item, types.FunctionType | types.BuiltinFunctionType) and policy(item) is Policy.LOG
    )


def _level(logger: Any) -> int | None:
    return logger.getEffectiveLevel() if isinstance(logger, logging.Logger) else None


def _attributes(item: Any) -> list[tuple[str, Any]]:
    held = getattr(item, "__dict__", {}).items()
    return [(name, part.copy() if isinstance(part, np.ndarray | list | dict) else part) for name, part in held]


def _decorates_user_code(function: Any) -> bool:
    """Say whether a library's function, such as one from `contextmanager`, wraps one of the user's."""
    inner = getattr(inspect.unwrap(function), "__globals__", None)
    is_ours = owner(function.__globals__.get("__name__")) is Owner.IXIR
    return inner is not None and not is_library(inner.get("__name__")) and not is_ours


def _leaf_type(item: Any, role: str) -> str | None:
    """Describe a leaf of the arguments, as in "f64[3]". None for a container."""
    if isinstance(item, np.ndarray | Spec | DeviceArray):
        dims = ",".join("?" if dim is None else str(dim) for dim in item.shape)
        return f"{NAMES.get(item.dtype.newbyteorder('='), item.dtype)}[{dims}]"
    if role == "argument" and (type(item) in (int, float, complex) or isinstance(item, np.generic)):
        return type(item).__name__
    return repr(item) if is_immutable(item) else None


def mirror() -> Mirror:
    """Return the running trace's mirror."""
    return current().state(Mirror)
