"""Making sure of memory before native code needs it. MLIR and LLVM end the process when an allocation fails."""

from __future__ import annotations

import mmap
import threading

# Shared memory does not count against `ulimit -d`.
_PRIVATE = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
# glibc maps this much to give another thread a heap. Failing that, each small allocation takes a whole page.
_THREAD_HEAP = 128 << 20


def is_free(size: int) -> bool:
    """Return whether the process may map so many more bytes. No page is touched, so asking takes microseconds."""
    try:
        mmap.mmap(-1, size, **_PRIVATE).close()
    except (OSError, OverflowError):
        return False
    return True


def require(size: int, purpose: str) -> None:
    """Raise `MemoryError` unless the process may map so many more bytes."""
    if threading.current_thread() is not threading.main_thread():
        size += _THREAD_HEAP
    if not is_free(size):
        raise MemoryError(f"ixir wants {size >> 20} MiB to {purpose}, and the process may not have that much more")
