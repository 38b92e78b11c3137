"""Twins of the user's functions and modules: the same code over mirrored globals and closures."""

from __future__ import annotations

import builtins
import dis
import inspect
import operator
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from ixir.frontend.control import runtime
from ixir.frontend.control.places import Assignment, assignment_to
from ixir.frontend.control.rewriting import rewritten
from ixir.frontend.control.syntax import RUNTIME
from ixir.frontend.errors import Location
from ixir.frontend.mirror.effects import Effect, changes
from ixir.frontend.mirror.guards import MISSING, Source
from ixir.frontend.mirror.libraries import BUILTINS
from ixir.frontend.tracing.context import current

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror


_IMPORT_NAME, _JUMP_BACKWARD = dis.opmap["IMPORT_NAME"], dis.opmap["JUMP_BACKWARD"]


class Globals(dict[str, Any]):
    """A module's namespace, mirrored name by name as the code asks."""

    def __init__(self, mirror: Mirror, real: dict[str, Any], builtin_twins: dict[str, Any]) -> None:
        super().__init__(__name__=real.get("__name__"), __package__=real.get("__package__"), __builtins__=builtin_twins)
        self._mirror, self._real = mirror, real
        self._loaded = dict(self)
        mirror.watch(self._changes)

    def __missing__(self, name: str) -> Any:
        if name in self._loaded or self._on_entry(name) is MISSING:
            raise KeyError(name)
        return self.setdefault(name, self._loaded[name])

    def _on_entry(self, name: str) -> Any:
        if name not in self._loaded:
            # The root's slot holds MISSING, which becomes the default.
            self._loaded[name] = self._mirror.reach(self._mirror.root, partial(self._real.get, name), name)
        return self._loaded[name]

    def _changes(self) -> Iterator[Effect]:
        real = self._real
        # The warnings module keeps its registry in the caller's globals.
        now = {name: twin for name, twin in self.items() if name != "__warningregistry__"}
        return changes(
            self._mirror.root,
            self._loaded,
            now,
            lambda _, name, new: real.update({name: new}),
            lambda _, name: real.pop(name),
            id(real),
            assignment_to(self, self._on_entry),
        )


class ModuleTwin:
    def __init__(self, namespace: Globals) -> None:
        object.__setattr__(self, "_ixir_namespace", namespace)

    def __getattr__(self, name: str) -> Any:
        namespace = self._ixir_namespace
        try:
            return namespace[name]
        except KeyError:
            if name.startswith("__") or "__getattr__" not in namespace._real:
                raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}") from None
        return namespace["__getattr__"](name)

    def __setattr__(self, name: str, new: Any) -> None:
        self._ixir_namespace[name] = new


def _optional_parts(function: Any) -> tuple[bool, ...]:
    return not function.__defaults__, not function.__kwdefaults__, not function.__dict__


def _closure_cell(position: int, function: Any) -> Any:
    return function.__closure__[position]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _build_class(body: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """A class's body looks its globals up without asking `Globals.__missing__`, so load them first."""
    for name in body.__code__.co_names:
        with suppress(KeyError):
            body.__globals__[name]
    return builtins.__build_class__(body, *args, **kwargs)


class Functions:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = current().host = mirror
        self._globals: dict[int, Globals] = {}
        own = {
            "__import__": self._import,
            "__build_class__": _build_class,
            "print": runtime.traced_print,
            "id": self._id,
        }
        self._builtins = {**vars(builtins), **BUILTINS, **own, RUNTIME: runtime}

    def is_twin(self, item: Any) -> bool:
        """Whether a function already runs over mirrored globals, as one defined during the trace does."""
        function = getattr(item, "__func__", item)
        return isinstance(function, FunctionType) and isinstance(function.__globals__, Globals)

    def module(self, source: Source) -> ModuleTwin:
        self._mirror.guards.require_identical(source)
        twin: ModuleTwin = self._mirror.remember(source, ModuleTwin(self._namespace(vars(self._mirror.real(source)))))
        return twin

    def twin(self, source: Source) -> FunctionType:
        """A closure made anew for each call still fits, since only its code and its contents are guarded."""
        mirror, real = self._mirror, self._mirror.real(source)
        code, namespace = real.__code__, real.__globals__
        has = _optional_parts(real)
        mirror.guards.require(
            source, lambda f: f.__code__ is code and f.__globals__ is namespace and _optional_parts(f) == has
        )
        own = source._replace(role="captured")
        cells = [
            self._cell(mirror.guards.reach(own, partial(_closure_cell, i), f"{code.co_qualname}.{name}"))
            for i, name in enumerate(code.co_freevars)
        ]
        runs = rewritten(code, namespace) or code
        if (runs is code or code.co_flags & inspect.CO_GENERATOR) and _JUMP_BACKWARD in code.co_code[::2]:
            reason = "it is a generator" if runs is not code else "its source cannot be had"
            text = f"the loops of {code.co_name} are unrolled, because {reason}"
            current().note(Location(code.co_filename, code.co_firstlineno), text)
        closure = tuple(cells[code.co_freevars.index(name)][0] for name in runs.co_freevars)
        twin = FunctionType(runs, self._namespace(namespace), real.__name__, None, closure)
        mirror.remember(source, twin)
        for cell, place in cells:
            if place is not None:
                self._fill(cell, place)
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            if getattr(real, name):
                setattr(twin, name, mirror.reach(own, operator.attrgetter(name), f"{code.co_qualname}.{name}"))
        if not vars(real):
            mirror.watch(lambda: changes(source, {}, vars(twin), setattr, delattr))
        twin.__qualname__, twin.__doc__ = real.__qualname__, real.__doc__
        return twin

    def _cell(self, source: Source) -> tuple[CellType, Source | None]:
        """A closure cell's twin, and its source if it is still to be filled."""
        if (cell := self._mirror.recall(source)) is not None:
            return cell, None
        return self._mirror.remember(source, CellType()), source

    def _fill(self, cell: CellType, source: Source) -> None:
        before = self._mirror.reach(source, _contents, source.path)
        if before is not MISSING:
            cell.cell_contents = before

        def rebound() -> Iterator[Effect]:
            now = {} if _contents(cell) is MISSING else {"cell_contents": cell.cell_contents}
            assignment = None if before is MISSING else Assignment(cell, before, is_callers=True)
            return changes(source, {"cell_contents": before}, now, setattr, delattr, assignment=lambda _: assignment)

        self._mirror.watch(rebound)

    def _namespace(self, real: dict[str, Any]) -> Globals:
        if id(real) not in self._globals:
            self._globals[id(real)] = Globals(self._mirror, real, self._builtins)
        return self._globals[id(real)]

    def _id(self, item: Any, /) -> int:
        if (source := self._mirror.origin(item)) is None:
            return id(item)
        self._mirror.guards.require_identical(source)
        return id(self._mirror.real(source))

    def _import(self, name: str, namespace: Any = None, _: Any = None, names: Any = (), level: int = 0) -> Any:
        module = __import__(name, getattr(namespace, "_real", namespace), None, names, level)
        # C code imports through the calling frame's builtins too, and must get the real module.
        frame = sys._getframe(1)
        by_statement = frame.f_code.co_code[frame.f_lasti] == _IMPORT_NAME
        return self._mirror.fixed(module) if by_statement and isinstance(module, ModuleType) else module
