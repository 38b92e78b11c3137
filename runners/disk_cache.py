"""The folder in which native code outlives a process: a store of bytes by key.

Whoever can write there can run code as the user. So the folder and each entry must be the user's own and closed to
others, and an entry counts only if it has the digest of its key and its contents. Any trouble with the disk is a miss.
"""

from __future__ import annotations

import hashlib
import importlib
import logging
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from ixir.runners.diagnostics import DeviceError

MOST_BYTES = 256 << 20
MOST_ENTRIES = 4096

logger = logging.getLogger("ixir")
_root: ContextVar[str | None] = ContextVar("the folder of the cache on disk", default=None)


def chosen_root(cache: bool) -> str | None:
    """Return the folder that `cache=True` or `IXIR_CACHE_DIR` asks for, if any, or raise if it cannot work here."""
    given = os.environ.get("IXIR_CACHE_DIR")
    if not (cache or given):
        return None
    asked = "IXIR_CACHE_DIR" if given else "cache=True"
    if sys.platform != "linux":
        raise DeviceError(f"{asked} needs Linux")
    try:
        importlib.import_module("llvmlite.binding")
    except ImportError as error:
        raise ImportError(f"{asked} needs llvmlite: pip install 'ixir[cache]'") from error
    usual = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "ixir")
    return os.path.abspath(os.path.expanduser(given or usual))


@contextmanager
def using(root: str | None) -> Iterator[None]:
    """Keep what is compiled meanwhile under a folder, or nowhere."""
    token = _root.set(root)
    try:
        yield
    finally:
        _root.reset(token)


def is_used() -> bool:
    return _root.get() is not None


def read(key: bytes) -> bytes | None:
    """Return the contents of a sound entry, and note that it is in use."""
    with _optional("read"), _folder() as folder, _opened(folder, key.hex(), os.O_RDONLY | os.O_NONBLOCK) as file:
        status = os.fstat(file)
        if not (stat.S_ISREG(status.st_mode) and _is_private(status) and status.st_size <= MOST_BYTES):
            return None
        with open(file, "rb", closefd=False) as stream:
            digest, contents = stream.read(hashlib.sha256().digest_size), stream.read()
        if digest != _digest(key, contents):
            logger.info("the cache's entry %s is damaged", key.hex())
            return None
        with suppress(OSError):
            os.utime(file)
        return contents
    return None


def write(key: bytes, contents: bytes) -> None:
    """Add an entry, whole or not at all, and drop those that have gone unused the longest."""
    with _optional("write to"), _folder(create=True) as folder:
        draft = f"{key.hex()}.{os.urandom(8).hex()}"
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with _opened(folder, draft, flags) as file, open(file, "wb", closefd=False) as stream:
                stream.write(_digest(key, contents) + contents)
            os.replace(draft, key.hex(), src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
        _evict(folder)


@contextmanager
def _optional(action: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        pass
    except OSError as error:
        logger.info("cannot %s the cache: %s", action, error)


def _digest(key: bytes, contents: bytes) -> bytes:
    return hashlib.sha256(key + contents).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@contextmanager
def _opened(folder: int | None, name: str, flags: int) -> Iterator[int]:
    descriptor = os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _folder(*, create: bool = False) -> Iterator[int]:
    """Open the user's own folder under the root. By its descriptor it stays the one that was checked."""
    root = _root.get()
    assert root is not None
    path = os.path.join(root, f"native-{os.geteuid()}")
    if create:
        os.makedirs(path, 0o700, exist_ok=True)
    with _opened(None, path, os.O_RDONLY | os.O_DIRECTORY) as folder:
        if not _is_private(os.fstat(folder)):
            raise PermissionError(f"others may write to {path}")
        yield folder


def _evict(folder: int) -> None:
    entries = []
    for name in os.listdir(folder):
        with suppress(FileNotFoundError):  # another process is evicting too
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
            entries.append((status.st_mtime_ns, status.st_size, name))
    total = 0
    for count, (_, size, name) in enumerate(sorted(entries, reverse=True), 1):
        total += size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            with suppress(OSError):
                os.unlink(name, dir_fd=folder)
