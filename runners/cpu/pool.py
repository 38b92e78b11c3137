"""Starting the native thread pool of `pool.mlir`, on Python's portable threads and locks."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from typing import TYPE_CHECKING, Any

from ixir.dialect_emitters import headroom
from ixir.frontend import signals
from ixir.runners import threads
from ixir.runners.llvm import processor
from ixir.runners.llvm.kept_code import kept
from ixir.runners.once import once
from ixir.runners.stack import AMPLE, ample_stacks

if TYPE_CHECKING:
    from ixir.runners.llvm.engine import NativeCode

_THREADS, _ACQUIRE, _RELEASE, _YIELD, _GET_MODES, _SET_MODES, _JOB, _RECORDS = 0, 1, 2, 3, 4, 5, 8, 64
_RECORD_SIZE, _LOCK, _PTHREAD = 8, 2, 4
_PLACING = 56
_ON_LINUX = "sched_getcpu", "pthread_getaffinity_np", "pthread_setaffinity_np", "pthread_getcpuclockid", "clock_gettime"
_PLACERS = _ON_LINUX if sys.platform == "linux" else ()
_STATE_SIZE = _RECORDS + _RECORD_SIZE * threads.MOST_THREADS
_LEFT_FREE = 256 << 20  # under a limit on memory, arrays have more use for it than another thread's stack has
_POINTER = ctypes.c_void_p
_allocate_lock = ctypes.PYFUNCTYPE(_POINTER)(("PyThread_allocate_lock", ctypes.pythonapi))
_acquire_lock = ctypes.PYFUNCTYPE(ctypes.c_int, _POINTER, ctypes.c_int)(("PyThread_acquire_lock", ctypes.pythonapi))
_start_thread = ctypes.PYFUNCTYPE(ctypes.c_long, _POINTER, _POINTER)(("PyThread_start_new_thread", ctypes.pythonapi))


def _address(function: Any) -> int:
    return ctypes.cast(function, _POINTER).value or 0


def _compile() -> NativeCode:
    # A process that finds all its code on disk never loads MLIR.
    from ixir.dialect_emitters import mlir
    from ixir.runners.llvm.engine import NativeCode, bundled

    exports = {
        "state": f"llvm.mlir.global external @state() : !llvm.array<{_STATE_SIZE} x i64>",
        "worker": "llvm.func @worker(i64)",
        "parallel": "llvm.func @parallel(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64)",
    }
    hint = 'llvm.call_intrinsic "llvm.x86.sse2.pause"() : () -> ()' if processor.has("SSE2") else ""
    sources = [bundled(__package__, name) for name in ("pool.mlir", "cores.mlir")]
    text = "".join([*sources, f"llvm.func internal @pause() {{ {hint} llvm.return }}"])
    with mlir.fresh_context():
        return NativeCode(mlir.ir.Module.parse(text), exports, {}, level=0)


class _Pool:
    def __init__(self) -> None:
        self.code = kept(lambda: "the thread pool", lambda name: None, _compile)
        # Workers may still be running this code while the interpreter shuts down.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self.code))
        self._state = (ctypes.c_uint64 * _STATE_SIZE).from_address(self.code.addresses["state"])
        self._state[_ACQUIRE] = _address(ctypes.pythonapi.PyThread_acquire_lock)
        self._state[_RELEASE] = _address(ctypes.pythonapi.PyThread_release_lock)
        libm = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        self._state[_GET_MODES], self._state[_SET_MODES] = _address(libm.fegetenv), _address(libm.fesetenv)
        if sys.platform == "win32":
            self._state[_YIELD] = _address(ctypes.windll.kernel32.SwitchToThread)
        else:
            self._state[_YIELD] = _address(ctypes.CDLL(None).sched_yield)
            os.register_at_fork(after_in_child=self._restart)
        self._restart()
        threads.listeners.append(self._resize)

    def _restart(self) -> None:
        """Start afresh. A forked child has none of the workers, and perhaps half of a job."""
        self._state[_JOB:] = [0] * (_STATE_SIZE - _JOB)
        for word, name in enumerate(_PLACERS, _PLACING):
            self._state[word] = _address(ctypes.CDLL(None)[name])
        self._started, self._lock = 1, threading.Lock()
        self._resize()

    def _resize(self) -> None:
        with signals.held(), self._lock, ample_stacks():
            wanted = threads.get_num_threads()
            while self._started < wanted and headroom.is_free(AMPLE + _LEFT_FREE):
                record = _RECORDS + _RECORD_SIZE * self._started
                lock = self._state[record + _LOCK] = _allocate_lock()
                _acquire_lock(lock, 1)
                if (thread := _start_thread(self.code.addresses["worker"], self._started)) == -1:
                    break
                self._state[record + _PTHREAD] = thread if _PLACERS else 0
                self._started += 1
            self._state[_THREADS] = min(wanted, self._started)


@once
def _pool() -> _Pool:
    return _Pool()


def parallel_address() -> int:
    """Return the address of `@parallel`."""
    return _pool().code.addresses["parallel"]
