"""The CUDA driver's C functions for a simulated GPU, with the real one's rules and limits.

Work waits in its stream until something needs it, so a missing synchronisation gives a wrong result here too.
"""

from __future__ import annotations

import ctypes
import itertools
import signal
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int, c_uint64, c_void_p
from functools import partial
from typing import Any

from ixir.runners.cuda.driver import SIGNATURES, CudaConstant, Driver, Result, prototype
from ixir.runners.cuda.simulator import grid
from ixir.runners.cuda.simulator.kernels import Image, LoadedKernel
from ixir.runners.cuda.simulator.memory import DeviceMemory
from ixir.runners.memory import can_map_sparsely

# The limits of every compute capability from 7.5 on.
MOST_BLOCKS = (2**31 - 1, 65535, 65535)
MOST_SHARED_BYTES = 48 * 1024
MOST_PARAMETER_BYTES = 4096

_LEGACY_STREAM, _CONTEXT = 1, 3
_MOST_QUEUED = 64
_WITHOUT_CONTEXT = ("cuInit", "cuGetError", "cuDevice", "cuCtxPush")
_FAULTS = {
    grid.Fault.OUT_OF_BOUNDS: (Result.ILLEGAL_ADDRESS, "went outside a buffer"),
    grid.Fault.DIVERGED: (Result.LAUNCH_FAILED, "has threads that do not all reach a barrier or a shuffle"),
}


class _Failure(Exception):
    """Ends a call with an error code and a reason."""


def _require(condition: object, code: Result, reason: str) -> None:
    if not condition:
        raise _Failure(code, reason)


class _Stream:
    def __init__(self) -> None:
        self.work: deque[Callable[[], object]] = deque()
        self.queued = self.done = 0

    def add(self, work: Callable[[], object]) -> None:
        self.work.append(work)
        self.queued += 1
        self.finish(self.queued - _MOST_QUEUED)

    def finish(self, count: int | None = None) -> None:
        while self.done < (self.queued if count is None else count):
            self.done += 1
            self.work.popleft()()


class _CallerState(threading.local):
    contexts = 0
    reason = b""
    surprise: BaseException | None = None  # such as KeyboardInterrupt, which cannot pass through C

    def __init__(self) -> None:
        self.interrupts: list[Callable[[], object]] = []

    def deliver(self) -> None:
        pending, self.interrupts = self.interrupts, []
        for handle in pending[:1]:
            handle()


class SimulatedDriver(Driver):
    """`calls` counts each function's calls. `fail` makes one of them fail."""

    def __init__(self, *, memory: int = 16 << 30, devices: int = 1, capability: int = 80) -> None:
        self.memory, self.calls = DeviceMemory(memory), Counter[str]()
        self._devices, self._capability = devices, capability
        self._objects: dict[int, Any] = {_LEGACY_STREAM: _Stream()}
        self._handles = itertools.count(0x1000, 0x10)
        self._planned: dict[tuple[str, int], int] = {}
        self._fatal: _Failure | None = None
        self._is_initialised = False
        self._lock, self._thread = threading.RLock(), _CallerState()
        self._callbacks = {name: prototype(name)(partial(self._dispatch, name)) for name in SIGNATURES}
        super().__init__(lambda name: ctypes.cast(self._callbacks[name], c_void_p).value or 0)

    def fail(self, name: str, code: int, *, after: int = 0) -> None:
        """Let `after` more calls of a function succeed, and the next one fail."""
        self._planned[name, self.calls[name] + after + 1] = code

    def error(self, name: str, code: int) -> BaseException:
        surprise, self._thread.surprise = self._thread.surprise, None
        return surprise or super().error(name, code)

    @contextmanager
    def session(self) -> Iterator[None]:
        """Hold Ctrl-C back until a call is under way, since Python drops an exception that is raised as C calls it."""
        handler, state = signal.getsignal(signal.SIGINT), self._thread
        if state.contexts or not callable(handler) or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, lambda *arguments: state.interrupts.append(partial(handler, *arguments)))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, handler)
            state.deliver()

    def _dispatch(self, name: str, *arguments: Any) -> int:
        try:
            with self._lock:
                self.calls[name] += 1
                if name in ("cuLaunchKernel", "cuStreamSynchronize"):
                    self._thread.deliver()
                if code := self._planned.pop((name, self.calls[name]), 0):
                    raise _Failure(code, "a planned failure")
                is_allowed = self._is_initialised or name.startswith(("cuInit", "cuGetError"))
                _require(is_allowed, Result.NOT_INITIALIZED, "cuInit has not been called")
                if not name.startswith(_WITHOUT_CONTEXT):
                    _require(self._thread.contexts, Result.INVALID_CONTEXT, "this thread has no context")
                    if self._fatal and name != "cuCtxPopCurrent_v2":
                        raise _Failure(*self._fatal.args)
                getattr(self, name)(*(argument or 0 for argument in arguments))
        except _Failure as failure:
            self._thread.reason = failure.args[1].encode()
            return int(failure.args[0])
        except BaseException as surprise:
            self._thread.surprise = surprise
            return Result.UNKNOWN
        return 0

    def _create(self, out: int, item: object) -> None:
        c_void_p.from_address(out).value = handle = next(self._handles)
        self._objects[handle] = item

    def _find(self, handle: int, kind: type) -> Any:
        _require(isinstance(self._objects.get(handle), kind), Result.INVALID_HANDLE, f"{handle:#x} is no such handle")
        return self._objects[handle]

    def _stream(self, handle: int) -> _Stream:
        stream: _Stream = self._find(handle or _LEGACY_STREAM, _Stream)
        return stream

    def _queue(self, handle: int, work: Callable[[], object]) -> None:
        """Work in any stream comes after what the legacy stream holds."""
        stream, legacy = self._stream(handle), self._stream(_LEGACY_STREAM)
        if legacy.work and stream is not legacy:
            stream.add(partial(legacy.finish, legacy.queued))
        stream.add(work)

    def _locate(self, start: int, size: int, code: Result = Result.INVALID_VALUE) -> int:
        found = self.memory.locate(start, size)
        _require(found, code, f"the {size} bytes at {start:#x} are not in one allocation")
        return found or 0

    def cuInit(self, flags: int) -> None:
        _require(not flags, Result.INVALID_VALUE, "the flags must be 0")
        _require(self._devices, Result.NO_DEVICE, "there is no device")
        self._is_initialised = True

    def cuGetErrorName(self, code: int, out: int) -> None:
        _require(code in _NAMES, Result.INVALID_VALUE, "")
        c_void_p.from_address(out).value = ctypes.cast(_NAMES[code], c_void_p).value

    def cuGetErrorString(self, code: int, out: int) -> None:
        _require(code in _NAMES, Result.INVALID_VALUE, "")
        c_void_p.from_address(out).value = ctypes.cast(ctypes.c_char_p(self._thread.reason), c_void_p).value

    def cuDeviceGetCount(self, out: int) -> None:
        c_int.from_address(out).value = self._devices

    def cuDeviceGet(self, out: int, ordinal: int) -> None:
        _require(0 <= ordinal < self._devices, Result.INVALID_DEVICE, "there is no such device")
        c_int.from_address(out).value = ordinal

    def cuDeviceGetAttribute(self, out: int, attribute: int, device: int) -> None:
        known: dict[int, int] = {
            CudaConstant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: self._capability // 10,
            CudaConstant.DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: self._capability % 10,
            CudaConstant.DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS: can_map_sparsely(),
        }
        _require(attribute in known, Result.INVALID_VALUE, "that attribute is not simulated")
        c_int.from_address(out).value = known[attribute]

    def cuDevicePrimaryCtxRetain(self, out: int, device: int) -> None:
        c_void_p.from_address(out).value = _CONTEXT

    def cuCtxPushCurrent_v2(self, context: int) -> None:
        _require(context == _CONTEXT, Result.INVALID_CONTEXT, "there is no such context")
        self._thread.contexts += 1

    def cuCtxPopCurrent_v2(self, out: int) -> None:
        self._thread.contexts -= 1
        c_void_p.from_address(out).value = _CONTEXT

    def cuCtxSynchronize(self) -> None:
        for stream in [item for item in self._objects.values() if isinstance(item, _Stream)]:
            stream.finish()

    def cuStreamCreate(self, out: int, flags: int) -> None:
        self._create(out, _Stream())

    def cuStreamSynchronize(self, stream: int) -> None:
        self._stream(stream).finish()

    def cuStreamWaitEvent(self, stream: int, event: int, flags: int) -> None:
        for wait in self._find(event, list):
            self._queue(stream, wait)

    def cuEventCreate(self, out: int, flags: int) -> None:
        self._create(out, [])

    def cuEventRecord(self, event: int, handle: int) -> None:
        stream = self._stream(handle)
        self._find(event, list)[:] = [partial(stream.finish, stream.queued)]

    def cuEventDestroy_v2(self, event: int) -> None:
        self._find(event, list)
        del self._objects[event]

    def cuMemAlloc_v2(self, out: int, size: int) -> None:
        _require(size, Result.INVALID_VALUE, "the size is 0")
        start = self.memory.allocate(size)
        _require(start, Result.OUT_OF_MEMORY, "out of memory")
        c_uint64.from_address(out).value = start or 0

    def cuMemAllocManaged(self, out: int, size: int, flags: int) -> None:
        _require(size and flags == CudaConstant.MEM_ATTACH_GLOBAL, Result.INVALID_VALUE, "that is not simulated")
        c_uint64.from_address(out).value = self.memory.map(size)

    def cuMemFree_v2(self, start: int) -> None:
        self.cuCtxSynchronize()
        _require(self.memory.free(start), Result.INVALID_VALUE, f"{start:#x} is not an allocation")

    def cuMemcpyHtoDAsync_v2(self, target: int, source: int, size: int, stream: int) -> None:
        staged = bytes((ctypes.c_char * size).from_address(source))
        self._queue(stream, partial(ctypes.memmove, self._locate(target, size), staged, size))

    def cuMemcpyDtoHAsync_v2(self, target: int, source: int, size: int, stream: int) -> None:
        """Copy at once, as the real driver does to pageable memory."""
        self._queue(stream, lambda: None)
        self.cuStreamSynchronize(stream)
        ctypes.memmove(target, self._locate(source, size), size)

    def cuMemcpyDtoDAsync_v2(self, target: int, source: int, size: int, stream: int) -> None:
        self._queue(stream, partial(ctypes.memmove, self._locate(target, size), self._locate(source, size), size))

    def cuMemsetD8Async(self, target: int, byte: int, size: int, stream: int) -> None:
        self._queue(stream, partial(ctypes.memset, self._locate(target, size), byte, size))

    def cuPointerGetAttribute(self, out: int, attribute: int, pointer: int) -> None:
        is_known = attribute == CudaConstant.POINTER_ATTRIBUTE_DEVICE_ORDINAL
        _require(is_known, Result.INVALID_VALUE, "that attribute is not simulated")
        self._locate(pointer, 1)
        c_int.from_address(out).value = 0

    def cuModuleLoadDataEx(self, out: int, text: int, count: int, options: int, values: int) -> None:
        image = Image(ctypes.string_at(text).decode())
        for name, parameters, _, shared in image.kernels.values():
            _require(shared <= MOST_SHARED_BYTES, Result.INVALID_PTX, f"{name} uses {shared} bytes of shared memory")
            _require(8 * len(parameters) <= MOST_PARAMETER_BYTES, Result.INVALID_PTX, f"{name} has too many parameters")
        self._create(out, image)

    def cuModuleUnload(self, module: int) -> None:
        image = self._find(module, Image)
        functions = [handle for handle, item in self._objects.items() if isinstance(item, tuple) and item[0] is image]
        for handle in (module, *functions):
            del self._objects[handle]

    def cuModuleGetFunction(self, out: int, module: int, name: int) -> None:
        image, wanted = self._find(module, Image), ctypes.string_at(name).decode()
        _require(wanted in image.kernels, Result.NOT_FOUND, f"the module has no {wanted}")
        self._create(out, (image, image.kernels[wanted]))

    def cuLaunchKernel(self, function: int, *arguments: int) -> None:
        image, kernel = self._find(function, tuple)
        blocks, threads, (dynamic, stream, parameters, extra) = arguments[:3], arguments[3:6], arguments[6:]
        _require(
            all(0 < n <= most for n, most in zip(blocks, MOST_BLOCKS)), Result.INVALID_VALUE, f"a grid of {blocks}"
        )
        fits = 0 < threads[0] <= min(kernel.most_threads, grid.MOST_THREADS)
        _require(fits, Result.INVALID_VALUE, f"a block of {threads}")
        _require(kernel.shared_bytes + dynamic <= MOST_SHARED_BYTES, Result.INVALID_VALUE, "too much shared memory")
        is_simulated = {*blocks[1:], *threads[1:]} == {1} and not extra
        _require(is_simulated, Result.INVALID_VALUE, "only one axis, and no `extra`, is simulated")
        words = [c_uint64.from_address(at).value for at in (c_uint64 * len(kernel.parameters)).from_address(parameters)]
        self._queue(stream, partial(self._run, image, kernel, words, blocks[0], threads[0]))

    def _run(self, image: Image, kernel: LoadedKernel, words: list[int], blocks: int, threads: int) -> None:
        """Run a kernel. As on a GPU, its fault spoils the context for good."""
        try:
            for slot, (size, alignment, is_open) in enumerate(kernel.parameters):
                if is_open:
                    words.append(size := max(self.memory.room(words[slot]), 1))
                if size:
                    _require(
                        words[slot] % alignment == 0, Result.MISALIGNED_ADDRESS, f"{kernel.name} got an odd address"
                    )
                    words[slot] = self._locate(words[slot], size, Result.ILLEGAL_ADDRESS)
            if fault := grid.run(image.entry(kernel), words, blocks, threads):
                code, reason = _FAULTS[fault]
                raise _Failure(code, f"{kernel.name} {reason}")
        except _Failure as failure:
            self._fatal = failure
            raise


_NAMES = {int(result): ctypes.create_string_buffer(f"CUDA_ERROR_{result.name}".encode()) for result in Result}
