"""Twins of the user's functions: the same code over mirrored globals and closures."""

from __future__ import annotations

import builtins
import dis
import operator
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from ixir.frontend.errors import Location
from ixir.frontend.mirror.assignments import Assignment
from ixir.frontend.mirror.guards import FUNCTION_PARTS, Source
from ixir.frontend.mirror.libraries import LibraryModule
from ixir.frontend.mirror.modules import Globals, ModuleTwin
from ixir.frontend.mirror.mutations import Mutation, changes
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
    """Load a class body's globals first, since it looks them up without asking `Globals.__missing__`."""
    for name in body.__code__.co_names:
        with suppress(KeyError):
            body.__globals__[name]
    return builtins.__build_class__(body, *args, **kwargs)


def _evaluates_text(code: CodeType) -> bool:
    """Say whether code calls `eval` or `exec`, whose text looks up globals as a class's body does, and may name any."""
    names = {"eval", "exec"}.intersection(code.co_names)
    return bool(names) and any(op.opname == "LOAD_GLOBAL" and op.argval in names for op in dis.get_instructions(code))


class Functions:
    """One trace's twins of functions and modules. The functions of one module share its one `Globals`."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._globals: dict[int, Globals] = {}
        self._builtins = dict(mirror.language.builtins)

    def is_twin(self, item: Any) -> bool:
        """Say whether a function already runs over mirrored globals, as one defined during the trace does."""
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
        """Return a function's twin. The guards are on its code and contents, so a new closure on each call fits."""
        mirror, real = self._mirror, self._mirror.real(source)
        code = real.__code__
        mirror.guards.require_function(source)
        captured = source._replace(role="captured")
        cells, unfilled = self._closure(captured, code)
        new_code = self._code(real)
        closure = tuple(cells[name] for name in new_code.co_freevars)
        namespace = self._namespace(real.__globals__)
        twin = FunctionType(new_code, namespace, real.__name__, None, closure)
        mirror.remember(source, twin)
        if _evaluates_text(code):
            namespace.load_all()
            for name in vars(builtins).keys() - self._builtins.keys():
                namespace.get(name)
        # Only now, since a cell may hold the function itself.
        for cell, cell_source in unfilled:
            self._fill(cell, cell_source)
        for name in FUNCTION_PARTS:
            if getattr(real, name):
                setattr(twin, name, mirror.reach(captured, operator.attrgetter(name), f"{code.co_qualname}.{name}"))
        if not vars(real):
            mirror.watch(lambda: changes(source, {}, vars(twin), setattr, delattr))
        # From Python 3.14, reading `__annotations__` evaluates them, and they may name what does not exist.
        annotations = "__annotate__" if getattr(real, "__annotate__", None) else "__annotations__"
        for name in ("__qualname__", "__doc__", "__module__", annotations):
            setattr(twin, name, getattr(real, name))
        return twin

    def _code(self, real: FunctionType) -> CodeType:
        """Return the code that a function's twin runs, with a note for `explain()` if its loops cannot stay loops."""
        code = real.__code__
        rewritten = self._mirror.language.rewritten(code, real.__globals__)
        has_loop = _JUMP_BACKWARD in code.co_code[::2]
        if has_loop and rewritten is None:
            text = f"the loops of {code.co_name} are unrolled, because its source cannot be had"
            current().note(Location(code.co_filename, code.co_firstlineno), text)
        return rewritten or code

    def _closure(self, function: Source, code: CodeType) -> tuple[dict[str, CellType], list[tuple[CellType, Source]]]:
        """Return the twins of a function's cells by name, and those of them that are new and still empty."""
        mirror, cells, unfilled = self._mirror, {}, []
        for position, name in enumerate(code.co_freevars):
            source = mirror.guards.reach(function, partial(_closure_cell, position), f"{code.co_qualname}.{name}")
            if (cell := mirror.recall(source)) is None:
                cell = mirror.remember(source, CellType())
                unfilled.append((cell, source))
            cells[name] = cell
        return cells, unfilled

    def _fill(self, cell: CellType, source: Source) -> None:
        before = self._mirror.reach(source, _contents, source.path)
        if before is not MISSING:
            cell.cell_contents = before

        def rebound() -> Iterator[Mutation]:
            now = {} if _contents(cell) is MISSING else {"cell_contents": cell.cell_contents}
            assignment = None if before is MISSING else Assignment(cell, before, outlives_call=True)
            return changes(source, {"cell_contents": before}, now, setattr, delattr, assignment=lambda _: assignment)

        self._mirror.watch(rebound)

    def _namespace(self, real: dict[str, Any]) -> Globals:
        if id(real) not in self._globals:
            self._globals[id(real)] = Globals(self._mirror, real, self._builtins)
        return self._globals[id(real)]
