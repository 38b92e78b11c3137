"""A function's compiled programs, and the path of a call through them."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ixir.frontend import progress
from ixir.frontend.capture.driver import trace
from ixir.frontend.capture.request import Request
from ixir.frontend.capture.traced import Traced
from ixir.frontend.errors import CapacityExceeded
from ixir.frontend.ir.function import Allocation, Executable, Function
from ixir.frontend.mirror.outside_calls import LOGS, forget_calls
from ixir.frontend.mirror.signatures import describe_signature, signature, without_shape
from ixir.frontend.tracing.length_history import Dynamic, LengthHistory
from ixir.frontend.tracing.trace_memory import TraceMemory

MOST_PROGRAMS = 128

Key: TypeAlias = tuple[Hashable, ...]  # the arguments' signatures, and then the keywords

logger = logging.getLogger("ixir")
# Tracing and compiling hold the GIL anyway, and this way two threads never compile the same thing.
_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_compiling.acquire,
        after_in_parent=_compiling.release,
        after_in_child=_compiling.release,
    )


class CacheInfo(NamedTuple):
    hits: int
    misses: int  # compilations
    maxsize: int
    currsize: int


class _Entry:
    """A compiled program. `used` is the cache's count of hits when it last ran."""

    __slots__ = ("executable", "key", "traced", "used")

    def __init__(self, key: Key, traced: Traced, executable: Executable, used: int) -> None:
        self.key, self.traced, self.executable, self.used = key, traced, executable, used


def _free_key(key: Key) -> Key:
    return (*map(without_shape, key), None)


class Cache:
    """The programs of one function, looked up by the arguments' signatures and then by their guards.

    A program runs only on a call for which all its guards hold. Past `MOST_PROGRAMS` the least recently used one goes.
    A program with free lengths lies under a key without shapes, and the oldest of those that fit is the one that runs.
    So a call gets the same program, and the same bits, whichever calls came before it.
    Lookups take no lock, so the entries of a key are a tuple that is replaced whole.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        build: Callable[[Function], Executable],
        static: Callable[[int, Sequence[str]], Collection[int]] = lambda count, keywords: (),
        approve: Callable[[Traced], None] | None = None,
        dynamic: Dynamic = False,
        allocation: Allocation = "padded",
    ) -> None:
        """`static` returns the positions of a call's static arguments. `approve` may raise to reject a new trace."""
        self._function, self._build, self._static, self._approve = function, build, static, approve
        self._dynamic, self._allocation = dynamic, allocation
        self.clear()

    def clear(self) -> None:
        self._entries: dict[Key, tuple[_Entry, ...]] = {}
        self._latest: _Entry | None = None  # the one that ran last
        self._likely: _Entry | None = None  # the same, if it is kept and was called without keywords
        self._memory = TraceMemory(lengths=LengthHistory(self._dynamic), allocation=self._allocation)
        self._hits = self._misses = 0

    def info(self) -> CacheInfo:
        return CacheInfo(self._hits, self._misses, MOST_PROGRAMS, sum(map(len, list(self._entries.values()))))

    def latest(self) -> Traced | None:
        """Return the trace of the latest call."""
        return self._latest.traced if self._latest else None

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], reason: str = "") -> Any:
        """Run the program for these arguments, compiling it first if there is none. `reason` is for the log."""
        try:
            try:
                # A call is most often like the one before, and then it needs no key.
                if not kwargs and (entry := self._likely) is not None:
                    traced = entry.traced
                    entry.used = self._hits = self._hits + 1  # first, since the program may raise
                    if result := traced.direct_result:
                        if type(outputs := traced.bind(args, entry.executable)) is list:
                            return result(outputs)
                    elif type(objects := traced.bind(args)) is list:
                        return traced.call(entry.executable, objects)
                    self._hits -= 1
                arguments = (*args, *kwargs.values())
                key = (*map(signature, arguments), *kwargs)
                entry, objects = self._find(key, arguments) or self._compiled(key, arguments, tuple(kwargs), reason)
                self._latest, self._likely = entry, entry if not kwargs and self._comes_first(entry) else None
                return entry.traced.call(entry.executable, objects)
            except CapacityExceeded as exceeded:
                assert entry is not None
                with _compiling:
                    self._memory.grow(exceeded)
                    self._remove(entry)
            return self.call(args, kwargs, "a run-time length outgrew its capacity")
        finally:
            if LOGS:
                forget_calls()

    def _comes_first(self, entry: _Entry) -> bool:
        """Return whether a program is kept, and is the one to run on every call that passes its guards."""
        return not entry.traced.failure and (not entry.traced.free_lengths or self._misses == 1)

    def _find(self, key: Key, arguments: Sequence[Any]) -> tuple[_Entry, list[Any]] | None:
        return self._among(key, arguments) or self._among(_free_key(key), arguments)

    def _among(self, key: Key, arguments: Sequence[Any]) -> tuple[_Entry, list[Any]] | None:
        for entry in self._entries.get(key, ()):
            if isinstance(objects := entry.traced.bind(arguments), list):
                entry.used = self._hits = self._hits + 1
                return entry, objects
        return None

    def _compiled(
        self, key: Key, arguments: Sequence[Any], keywords: tuple[str, ...], reason: str
    ) -> tuple[_Entry, list[Any]]:
        try:
            return self._compile(key, arguments, keywords, reason)
        except CapacityExceeded as exceeded:  # an open capacity does not suit the back end
            self._memory.grow(exceeded)
        return self._compiled(key, arguments, keywords, "its lists and lengths need capacities")

    def _compile(
        self, key: Key, arguments: Sequence[Any], keywords: tuple[str, ...], reason: str
    ) -> tuple[_Entry, list[Any]]:
        name = getattr(self._function, "__qualname__", self._function)
        with _compiling, progress.doing(f"still compiling {name}"):
            if found := self._find(key, arguments):
                return found
            static = self._static(len(arguments) - len(keywords), keywords)
            request = Request(
                self._function, arguments, keywords, static, eager=self._approve is not None, is_called=True
            )
            if logger.isEnabledFor(logging.INFO):
                logger.info("compiling %s: %s", name, reason or self._reason(key, request))
            fixed = {*self._memory.lengths.fixed}
            traced, objects = trace(request, self._memory)
            for length, why in self._memory.lengths.fixed.items():
                if length not in fixed:
                    logger.info("specialising %s on %s: %s", name, length, why)
            self._admit(traced, objects)
            if traced.failure is not None:
                # What came before the exception still happens, but this program is of no further use.
                graph = traced.function.graph
                executable = self._build(traced.function) if graph.nodes or graph.outputs else lambda inputs: []
                return _Entry(key, traced, executable, 0), objects
            return self.add(key, traced), objects

    def _admit(self, traced: Traced, objects: list[Any]) -> None:
        if self._approve:
            self._approve(traced)

    def add(self, key: Key, traced: Traced) -> _Entry:
        """Compile a trace and keep it."""
        with _compiling:
            key = _free_key(key) if traced.free_lengths else key
            entry = _Entry(key, traced, self._built(traced), self._hits)
            self._misses += 1
            if self.info().currsize >= MOST_PROGRAMS:
                oldest_first = (other for group in self._entries.values() for other in reversed(group))
                self._remove(min(oldest_first, key=lambda other: other.used))
            others = self._entries.get(key, ())
            self._entries[key] = (*others, entry) if traced.free_lengths else (entry, *others)
            return entry

    def _built(self, traced: Traced) -> Executable:
        with progress.doing(f"making native code for {sum(1 for _ in traced.function.graph.walk()):,} operations"):
            return self._build(traced.function)

    def _remove(self, entry: _Entry) -> None:
        self._likely = None
        if rest := tuple(other for other in self._entries.pop(entry.key, ()) if other is not entry):
            self._entries[entry.key] = rest

    def _reason(self, key: Key, request: Request) -> str:
        """Say why no program fits, by comparing the call with the one that ran last."""
        key = key if key in self._entries or _free_key(key) not in self._entries else _free_key(key)
        entries = self._entries.get(key) or [entry for group in self._entries.values() for entry in group]
        if not entries:
            return "the first call"
        latest = max(entries, key=lambda entry: entry.used)
        if latest.key == key:
            changed = str(latest.traced.bind(request.arguments))
            return f"{changed} has changed" if " " in changed else f"`{changed}` has changed"
        if len(latest.key) == len(key) + bool(latest.traced.free_lengths):
            for name, now, before in zip(
                request.names, _free_key(key) if latest.traced.free_lengths else key, latest.key
            ):
                if now != before:
                    return f"`{name}` is {describe_signature(now, before)}, and was {describe_signature(before, now)}"
        return "the arguments are passed in a new way"
