"""Running native code that has effects: it holds its generators' locks, and calls back into Python."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from functools import partial
from itertools import islice
from operator import methodcaller
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ixir.dialect_emitters.kernels.effects import CALL_PYTHON
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import Graph, Node, Type
from ixir.frontend.ir.primitives.effects import Callback, is_number
from ixir.frontend.ir.primitives.native import symbol
from ixir.frontend.ir.session import SESSION, Session
from ixir.runners.once import once
from ixir.runners.stack import with_large_stack

if TYPE_CHECKING:
    from ixir.runners.llvm.engine import NativeCode

A = TypeVar("A")
R = TypeVar("R")

_ACQUIRE, _RELEASE = methodcaller("acquire"), methodcaller("release")
_DECLARATION = "llvm.func @ixir_call_python(i64, i64, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> i8"
_REENTRANT = type(threading.RLock())


class _Table(dict[int, Any]):
    """One run's functions by their numbers, each bound at its first call. Native code adds what one raises."""

    def __init__(self, nodes: dict[int, Node], session: Session) -> None:
        self._nodes, self._session = nodes, session

    def __missing__(self, number: int) -> Callable[..., Any]:
        node = self._nodes[number]
        assert isinstance(node.op, Callback)
        function = node.op.bind(self._session)
        if not all(is_number(x.type) for x in (*node.operands, *node.results[1:])):
            function = _OnArrays(function, [x.type for x in node.operands], node.op.gives)
        # Python may draw too, and before NumPy 2.4 a thread cannot take a lock again.
        if locks := [lock for lock in self._session.locks if not isinstance(lock, _REENTRANT)]:
            function = partial(_between, _RELEASE, _ACQUIRE, locks, function)
        return self.setdefault(number, function)  # type: ignore[no-any-return]

    def __setitem__(self, number: int, error: BaseException) -> None:
        self._session.raised.append(error)


_TABLE: ContextVar[_Table] = ContextVar("callbacks")


def with_effects(graph: Graph, entry: Callable[[A], R]) -> Callable[[A], R]:
    """Return the entry of a graph's native code, with what the graph's effects need around it."""
    if not graph.has_effects:
        return entry
    nodes = {node.op.number: node for node in graph.walk() if isinstance(node.op, Callback)}

    def run(arrays: A) -> R:
        session = SESSION.get()
        token = _TABLE.set(_Table(nodes, session))
        try:
            return _between(_ACQUIRE, _RELEASE, session.locks, entry, arrays)
        finally:
            _TABLE.reset(token)

    # A lock belongs to the thread that takes it, so that must be the one that runs the code.
    return partial(with_large_stack, run)


def _between(before: Any, after: Any, locks: Sequence[Any], function: Callable[..., R], *args: Any) -> R:
    """Do one thing to each lock, call a function, and do another. Each sweep is one C call, so Ctrl-C splits none."""
    first, last = map(before, locks), map(after, locks)
    try:
        tuple(first)
        return function(*args)
    finally:
        tuple(last)


class _OnArrays:
    """Calls a function on the words that native code passes; see `kernels/effects.py`."""

    def __init__(self, function: Callable[..., Any], takes: list[Type], gives: Type | None) -> None:
        self._function, self._count = function, len(takes)
        self._types = [*takes, *([gives] if gives and not is_number(gives) else [])]
        self._takes_numbers = any(map(is_number, takes))
        self._words: tuple[Any, ...] = ()
        self._items: list[Any] = []

    def __call__(self, *words: Any) -> Any:
        # A loop often passes the same memory again. Equal floats may differ in sign, so numbers are never reused.
        if words != self._words or self._takes_numbers:
            self._words, rest = words, iter(words)
            self._items = [next(rest) if is_number(kind) else _array(kind, rest) for kind in self._types]
        result = self._function(*self._items[: self._count])
        for out in self._items[self._count :]:
            out[...] = result
        return result


def _array(kind: Type, words: Iterator[int]) -> NDArray:
    data, shape, strides = (next(words), False), *(tuple(islice(words, len(kind.shape))) for _ in range(2))
    described = {"version": 3, "data": data, "shape": shape, "strides": strides, "typestr": kind.dtype.str}
    return np.asarray(SimpleNamespace(__array_interface__=described))


@once
def _trampoline() -> NativeCode:
    # A process that finds all its code on disk never loads MLIR.
    from ixir.dialect_emitters import mlir
    from ixir.runners.llvm.engine import NativeCode, bundled

    with mlir.fresh_context():
        module = mlir.ir.Module.parse(bundled(__package__, "callbacks.mlir"))
        names = (operation.attributes["sym_name"].value for operation in module.body)
        imports = {x: ctypes.cast(ctypes.pythonapi[x], ctypes.c_void_p).value or 0 for x in names if x.startswith("Py")}
        return NativeCode(module, {CALL_PYTHON.name: _DECLARATION}, {**imports, "ixir_callbacks": id(_TABLE)}, 1)


symbol(CALL_PYTHON.name, lambda: _trampoline().addresses[CALL_PYTHON.name])
