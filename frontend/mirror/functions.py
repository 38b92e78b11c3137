"""Twins of the user's functions: the same code over mirrored globals and closures."""

from __future__ import annotations

import builtins
import dis
import inspect
import operator
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from ixir.frontend.errors import Location
from ixir.frontend.mirror.assignments import Assignment
from ixir.frontend.mirror.effects import Effect, changes
from ixir.frontend.mirror.guards import FUNCTION_PARTS, Source
from ixir.frontend.mirror.libraries import LibraryModule
from ixir.frontend.mirror.modules import Globals, ModuleTwin
from ixir.frontend.provenance import is_library
from ixir.frontend.tracing.builtin_table import Use, overrides
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.real_objects import MISSING

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror


_IMPORT_NAME, _JUMP_BACKWARD = dis.opmap["IMPORT_NAME"], dis.opmap["JUMP_BACKWARD"]


def _closure_cell(position: int, function: Any) -> Any:
    return function.__closure__[position]


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


@overrides(builtins.__import__, Use.NAME)
def _import(name: str, namespace: Any = None, _: Any = None, names: Any = (), level: int = 0) -> Any:
    module = __import__(name, getattr(namespace, "real", namespace), None, names, level)
    # C code imports through the calling frame's builtins too, and must get the real module.
    frame = sys._getframe(1)
    by_statement = frame.f_code.co_code[frame.f_lasti] == _IMPORT_NAME
    return current().hooks.twin_of(module) if by_statement and isinstance(module, ModuleType) else module


@overrides(builtins.__build_class__, Use.NAME)
def _build_class(body: FunctionType, /, *args: Any, **kwargs: Any) -> Any:
    """A class's body looks its globals up without asking `Globals.__missing__`, so load them first."""
    for name in body.__code__.co_names:
        with suppress(KeyError):
            body.__globals__[name]
    return builtins.__build_class__(body, *args, **kwargs)


def _evaluates_text(code: CodeType) -> bool:
    """Such text looks its globals up as a class's body does, and may name any of them."""
    names = {"eval", "exec"}.intersection(code.co_names)
    return bool(names) and any(op.opname == "LOAD_GLOBAL" and op.argval in names for op in dis.get_instructions(code))


class Functions:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._globals: dict[int, Globals] = {}
        self._builtins = dict(mirror.language.builtins)

    def is_twin(self, item: Any) -> bool:
        """Whether a function already runs over mirrored globals, as one defined during the trace does."""
        function = getattr(item, "__func__", item)
        return isinstance(function, FunctionType) and isinstance(function.__globals__, Globals)

    def module(self, source: Source) -> Any:
        mirror, real = self._mirror, self._mirror.real(source)
        mirror.guards.require_identical(source)
        if not is_library(real.__name__):
            return mirror.remember(source, ModuleTwin(self._namespace(vars(real))), is_constant=True)

        def reach(name: str) -> Any:
            path = f"{real.__name__.replace('numpy', 'np', 1)}.{name}"
            if name not in vars(real):
                return mirror.reach(source, operator.attrgetter(name), path)
            return mirror.twin(mirror.guards.entry(vars(real), name, path))

        return mirror.remember(source, LibraryModule(real, reach), is_constant=True)

    def twin(self, source: Source) -> FunctionType:
        """A closure made anew for each call still fits, since only its code and its contents are guarded."""
        mirror, real = self._mirror, self._mirror.real(source)
        code, namespace = real.__code__, real.__globals__
        mirror.guards.require_function(source)
        own = source._replace(role="captured")
        cells = [
            self._cell(mirror.guards.reach(own, partial(_closure_cell, i), f"{code.co_qualname}.{name}"))
            for i, name in enumerate(code.co_freevars)
        ]
        runs = mirror.language.rewritten(code, namespace) or code
        if (runs is code or code.co_flags & inspect.CO_GENERATOR) and _JUMP_BACKWARD in code.co_code[::2]:
            reason = "it is a generator" if runs is not code else "its source cannot be had"
            text = f"the loops of {code.co_name} are unrolled, because {reason}"
            current().note(Location(code.co_filename, code.co_firstlineno), text)
        closure = tuple(cells[code.co_freevars.index(name)][0] for name in runs.co_freevars)
        twin = FunctionType(runs, self._namespace(namespace), real.__name__, None, closure)
        mirror.remember(source, twin)
        if _evaluates_text(code):
            self._namespace(namespace).whole()
            for name in vars(builtins).keys() - self._builtins.keys():
                self._namespace(namespace).get(name)
        for cell, place in cells:
            if place is not None:
                self._fill(cell, place)
        for name in FUNCTION_PARTS:
            if getattr(real, name):
                setattr(twin, name, mirror.reach(own, operator.attrgetter(name), f"{code.co_qualname}.{name}"))
        if not vars(real):
            mirror.watch(lambda: changes(source, {}, vars(twin), setattr, delattr))
        # From Python 3.14, reading `__annotations__` evaluates them, and they may name what does not exist.
        annotations = "__annotate__" if getattr(real, "__annotate__", None) else "__annotations__"
        for name in ("__qualname__", "__doc__", "__module__", annotations):
            setattr(twin, name, getattr(real, name))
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
