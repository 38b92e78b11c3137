"""What the benchmarks share: timing a call, and writing a table into a page."""

import math
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PERFORMANCE = ROOT / "docs" / "performance.md"
# With these, glibc keeps freed memory mapped, so that no system pays for page faults on its results.
KEEP_MAPPED = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "8000000000", "MALLOC_ARENA_MAX": "1"}
_SHORTEST_SAMPLE = 2e-4
_BEYOND_CACHES = 256 << 20


def timed(call):
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def median_time(call, budget=0.25):
    """The median seconds a call, over about `budget` seconds. Make the first call, which compiles, beforehand.

    There are at least five samples, or three of over 50 ms, or one of over a second. Fast calls go in batches.
    """
    once = timed(call)[1]
    if once > 1:
        return once
    batch = range(math.ceil(_SHORTEST_SAMPLE / min(once, timed(call)[1])) if once < _SHORTEST_SAMPLE else 1)
    samples, end = [once] if once > 0.05 else [], time.perf_counter() + budget
    while len(samples) < (3 if once > 0.05 else 5) or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in batch:
            call()
        samples.append((time.perf_counter() - start) / len(batch))
    return statistics.median(samples)


def paused_time(call, pause=0.02, budget=0.15):
    """The median seconds of a call that follows some busy Python, in which idle threads go to sleep."""
    seconds, end = [], time.perf_counter() + budget
    while time.perf_counter() < end:
        resume = time.perf_counter() + pause
        while time.perf_counter() < resume:
            pass
        seconds.append(timed(call)[1])
    return statistics.median(seconds)


def cold_time(call, samples=7):
    """The median seconds of a call whose arrays are in no cache, as they are when they are too large for one."""
    filler, seconds = np.ones(_BEYOND_CACHES, np.uint8), []
    for _ in range(samples):
        filler += 1
        seconds.append(timed(call)[1])
    return statistics.median(seconds)


def keep_memory_mapped():
    """Run this script again under `KEEP_MAPPED`, which glibc reads only as a process starts."""
    if not KEEP_MAPPED.items() <= os.environ.items():
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=os.environ | KEEP_MAPPED))


def figure(number):
    """Three significant digits, with no exponent."""
    return f"{number:.{max(2 - math.floor(math.log10(number)), 0)}f}" if number > 0 else "0"


def milliseconds(seconds):
    return "-" if seconds is None else figure(seconds * 1e3)


def ratio(number):
    return f"{figure(number)}\N{MULTIPLICATION SIGN}"


def table(header, rows):
    """Markdown, with every column but the first aligned right."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(4, *map(len, column)) for column in zip(*cells)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells)
    return "\n".join(f"| {' | '.join(row)} |" for row in padded)


def publish(name, text, write=False, page=PERFORMANCE):
    """Print a result. With `write`, also put it between `<!-- bench:NAME -->` and `<!-- /bench:NAME -->`."""
    print(f"\n{text}", flush=True)
    if write:
        region = re.compile(f"(<!-- bench:{name} -->).*?(<!-- /bench:{name} -->)", re.DOTALL)
        new, found = region.subn(lambda match: f"{match[1]}\n{text}\n{match[2]}", page.read_text(encoding="utf-8"))
        if not found:
            raise LookupError(f"{page} has no region {name!r}")
        page.write_text(new, encoding="utf-8")
