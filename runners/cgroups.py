"""The share of the processors that Linux's control groups allow, as in a container."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def cpu_quota(process: Path = Path("/proc/self")) -> int | None:
    """Return the tightest quota on the process's group and those above it, rounded up to whole cores."""
    quotas = []
    with suppress(OSError, ValueError):
        for folder, files in _folders(process):
            # No quota is a missing file, "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in files for word in (folder / name).read_bytes().split())
                if quota > 0 and period > 0:
                    quotas.append(-(-quota // period))
    return min(quotas, default=None)


def _folders(process: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder that may hold a quota, with the files that give it and its period."""
    groups = {}  # by controller, which is "" in version 2
    for line in _lines(process / "cgroup"):
        _, controllers, path = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), PurePosixPath(path)))
    for line in _lines(process / "mountinfo"):
        _, _, _, root, mount, *_, kind, _, options = map(_unescaped, line.split(" "))
        if kind == "cgroup2" and "" in groups:
            group, files = groups[""], ["cpu.max"]
        elif kind == "cgroup" and "cpu" in options.split(",") and "cpu" in groups:
            group, files = groups["cpu"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        if group.is_relative_to(root) and ".." not in group.parts:
            inside = group.relative_to(root)
            yield from ((Path(mount, level), files) for level in (inside, *inside.parents))


def _lines(file: Path) -> list[str]:
    return [*map(os.fsdecode, file.read_bytes().splitlines())]


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)
