"""Twins of the user's modules and of their namespaces."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ixir.frontend.errors import refusal
from ixir.frontend.mirror.assignments import assignment_to
from ixir.frontend.mirror.mutations import Mutation, changes
from ixir.frontend.provenance import RUNTIME
from ixir.frontend.tracing.real_objects import MISSING

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror


class Globals(dict[str, Any]):
    """A module's namespace. Each name is mirrored at its first use, and what then differs from it is a mutation."""

    def __init__(self, mirror: Mirror, real: dict[str, Any], builtin_twins: dict[str, Any]) -> None:
        super().__init__(__name__=real.get("__name__"), __package__=real.get("__package__"), __builtins__=builtin_twins)
        self._mirror, self.real = mirror, real
        self._loaded = dict(dict.items(self))
        mirror.watch(self._changes)

    def __missing__(self, name: str) -> Any:
        if name != RUNTIME and name not in self._loaded and self._on_entry(name) is not MISSING:
            return dict.setdefault(self, name, self._loaded[name])
        twins = dict.__getitem__(self, "__builtins__")
        if name not in twins and name in vars(builtins):  # a program may add its own
            twins[name] = self._mirror.twin(self._mirror.guards.entry(vars(builtins), name, name))
        raise KeyError(name)

    def __contains__(self, name: Any) -> bool:
        return self.get(name, MISSING) is not MISSING

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def setdefault(self, name: str, default: Any = None) -> Any:
        self.get(name)
        return dict.setdefault(self, name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self.get(name)
        return dict.pop(self, name, *default)

    def __delitem__(self, name: str) -> None:
        self.pop(name)

    def load_all(self) -> Globals:
        """Mirror every name, and guard that there are no others."""
        real, names = self.real, list(self.real)
        module = self._mirror.root._replace(path=str(self["__name__"]))
        self._mirror.guards.require(module, lambda _: list(real) == names)
        for name in names:
            self.get(name)
        return self

    def _on_entry(self, name: str) -> Any:
        """Return the twin of what a name held when the call began, or `MISSING`."""
        if name not in self._loaded:
            self._loaded[name] = self._mirror.twin(self._mirror.guards.entry(self.real, name, name))
        return self._loaded[name]

    def _changes(self) -> Iterator[Mutation]:
        real = self.real
        # The warnings module keeps its registry in the caller's globals.
        now = {name: twin for name, twin in dict.items(self) if name != "__warningregistry__"}
        return changes(
            self._mirror.root,
            self._loaded,
            now,
            lambda _, name, new: real.update({name: new}),
            lambda _, name: real.pop(name),
            id(real),
            assignment_to(self, self._on_entry),
        )


def _after_loading(method: Any) -> Any:
    return lambda namespace: method(namespace.load_all())


for _name in ("__iter__", "keys", "values", "items", "copy"):
    setattr(Globals, _name, _after_loading(getattr(dict, _name)))


class ModuleTwin:
    __slots__ = ("_ixir_namespace",)

    def __init__(self, namespace: Globals) -> None:
        object.__setattr__(self, "_ixir_namespace", namespace)

    def __getattr__(self, name: str) -> Any:
        namespace = self._ixir_namespace
        try:
            return namespace[name]
        except KeyError:
            if name.startswith("__") or "__getattr__" not in namespace.real:
                raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}") from None
        return namespace["__getattr__"](name)

    @property
    def __dict__(self) -> Globals:  # type: ignore[override]
        namespace: Globals = self._ixir_namespace
        return namespace

    def __repr__(self) -> str:
        return repr(sys.modules.get(self._ixir_namespace["__name__"]))

    def __reduce_ex__(self, protocol: object) -> Any:
        raise TypeError("cannot pickle 'module' object")

    def __dir__(self) -> list[str]:
        return list(self._ixir_namespace)

    def __setattr__(self, name: str, new: Any) -> None:
        self._ixir_namespace[name] = new


class LoadedModules(Mapping[str, Any]):
    """`sys.modules`, mirrored name by name."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror

    def __getitem__(self, name: str) -> Any:
        if (module := self._mirror.twin(self._mirror.guards.entry(sys.modules, name, name))) is MISSING:
            raise KeyError(name)
        return module

    def __iter__(self) -> Iterator[str]:
        raise refusal("a walk over `sys.modules`", "Look a module up by its name.")

    def __len__(self) -> int:
        return sum(1 for _ in self)
