"""What the benchmark ran on, and how fast its memory is."""

import platform
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
from timing import median_time

from ixir.runners.threads import get_num_threads

# The bytes that a workload cannot avoid reading and writing, from its arguments.
TRAFFIC = {
    "embed_layernorm": lambda table, ids, *_: 2 * len(ids) * table[0].nbytes,
    "embed_backward": lambda table, ids, rows: rows.nbytes + 2 * len(np.unique(ids)) * table[0].nbytes,
    "upsample_nearest": lambda x: 5 * x.nbytes,
    "permuted_add": lambda a, b: 3 * a.nbytes,
    "masked_softmax": lambda scores, mask: 2 * scores.nbytes + mask.nbytes,
    "select_reduce": lambda x, i, w: x[:, i].nbytes,
    "stencil_in_place": lambda a, b: 4 * a.nbytes,
    "message_passing": lambda x, *edges: 2 * x.nbytes + sum(array.nbytes for array in edges),
    "bilinear_warp": lambda image, y, x: image.nbytes + 3 * y.nbytes,
    "cross_entropy": lambda logits, labels: logits.nbytes,
    "masked_update": lambda x, y: 3 * x.nbytes,
    "cache_write": lambda cache, position, keys: 2 * keys.nbytes,
}


@cache
def bandwidth(size=512 << 20):
    """Bytes read and written a second, when every core copies its share of an array far larger than the caches."""
    cores = get_num_threads()
    sources, targets = (np.array_split(np.ones(size, np.uint8), cores) for _ in range(2))
    with ThreadPoolExecutor(cores) as pool:
        return 2 * size / median_time(lambda: list(pool.map(np.copyto, targets, sources)))


def describe(packages):
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    versions = ", ".join(f"{package} {version(package)}" for package in dict.fromkeys(packages))
    processor = model[1] if model else platform.machine()
    return f"{get_num_threads()} cores of {processor}, Python {platform.python_version()}, {versions}"
