"""Sharing a compilation's work among threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from ixir.dialect_emitters import headroom
from ixir.frontend import signals
from ixir.runners.stack import ample_stacks
from ixir.runners.threads import get_num_threads

T = TypeVar("T")

_MOST_HELPERS = 8
_BYTES_PER_HELPER = 512 << 20  # far more than one takes, since LLVM ends the process when memory is short


class Jobs:
    """Calls that helper threads start on at once. Those that no helper has taken are made by `finish`."""

    def __init__(self, helpers: ThreadPoolExecutor | None) -> None:
        self._helpers = helpers
        self._waiting: list[Callable[[], None]] = []

    def start(self, job: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._waiting.append(partial(copy_context().run, _settle, future, job))
        if self._helpers:
            with suppress(RuntimeError), ample_stacks():  # no thread can start
                self._helpers.submit(self._take)
        return future

    def _take(self) -> None:
        with suppress(IndexError):
            self._waiting.pop(0)()

    def finish(self) -> None:
        while self._waiting:
            self._take()

    def abandon(self) -> None:
        self._waiting.clear()


def _settle(future: Future[Any], job: Callable[[], Any]) -> None:
    try:
        future.set_result(job())
    except BaseException as error:
        future.set_exception(error)


@contextmanager
def jobs() -> Iterator[Jobs]:
    """Open a set of jobs. No helper outlives the block."""
    count = min(get_num_threads() - 1, _MOST_HELPERS)
    has_helpers = count and headroom.is_free((count + 1) * _BYTES_PER_HELPER)
    with signals.held(), ThreadPoolExecutor(max(count, 1), "ixir compiler") as helpers:
        opened = Jobs(helpers if has_helpers else None)
        try:
            yield opened
        finally:
            opened.abandon()
