"""What a jitted function has in place of one cache under `fallback=True`: a dispatcher, and a cache for each piece."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

from ixir.cache import MOST_PROGRAMS, Cache, CacheInfo
from ixir.explaining import kernels_of
from ixir.frontend.capture.traced import Traced
from ixir.frontend.fallback import report
from ixir.frontend.fallback.dispatcher import Dispatcher
from ixir.frontend.fallback.pieces import Admit
from ixir.frontend.ir.function import Allocation, Executable, Function

Build: TypeAlias = Callable[[Function], Executable]
Static: TypeAlias = Callable[[int, Sequence[str]], Collection[int]]


class _UndoableCache(Cache):
    """The programs of a piece. One that fails has done nothing, so Python can run the piece instead."""

    def __init__(
        self,
        function: Callable[..., Any],
        build: Build,
        static: Static,
        admit: Admit,
        dynamic: bool | None,
        allocation: Allocation,
    ) -> None:
        super().__init__(function, build, static, dynamic=dynamic, allocation=allocation)
        self._memory.is_undoable = True
        self._test = admit

    def _admit(self, traced: Traced, objects: list[Any]) -> None:
        self._test(traced, objects)


class Fallback:
    """The state of one `jit(fallback=True)`."""

    def __init__(
        self,
        function: Callable[..., Any],
        build: Build,
        static: Static,
        unwrap: Callable[[Any], Any],
        dynamic: bool | None,
        allocation: Allocation,
    ) -> None:
        self._function, self._build, self._static, self._unwrap = function, build, static, unwrap
        self._dynamic, self._allocation = dynamic, allocation
        self.is_unreviewed = True  # until a call has returned
        self.clear()

    def clear(self) -> None:
        self._caches: list[Cache] = []
        self.dispatcher = Dispatcher(self._function, self._new_cache, self._unwrap)

    def _new_cache(self, applier: Callable[..., Any], admit: Admit) -> Cache:
        is_entry = getattr(applier, "__code__", None) is getattr(self._function, "__code__", None)

        def static(count: int, keywords: Sequence[str]) -> Collection[int]:  # the first argument is the function
            return {position + 1 for position in self._static(count - 1, keywords)} if is_entry else ()

        self._caches.append(
            cache := _UndoableCache(applier, self._build, static, admit, self._dynamic, self._allocation)
        )
        return cache

    def info(self) -> CacheInfo:
        """Add up the statistics of all the pieces."""
        infos = [cache.info() for cache in self._caches]
        hits, misses, _, size = map(sum, zip((0, 0, 0, 0), *infos))
        return CacheInfo(hits, misses, MOST_PROGRAMS, size)

    def explain(self) -> str:
        lines, pieces = report.listing(self.dispatcher)
        traces = (piece.programs.latest() for piece in pieces)
        return "\n\n".join(["\n".join(lines), *(kernels_of(traced) for traced in traces if traced)])

    def warn_if_idle(self) -> None:
        self.is_unreviewed = False
        if not self.dispatcher.hits:
            name = getattr(self._function, "__qualname__", type(self._function).__name__)
            reason = report.first_reason(self.dispatcher)
            message = f"all of `{name}` ran in Python: {reason}. Its explain() gives each line's reason"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
