"""Native code for functions that arrive by pickle.

A cluster's worker unpickles the same function for task after task, and each copy starts with an empty cache. A copy
must be traced, since what it captures may differ, but the same graph need not be compiled again.
"""

from __future__ import annotations

import hashlib
import io
import pickle
from collections import OrderedDict
from collections.abc import Hashable

from ixir.frontend.ir.function import Executable, Function
from ixir.runners import Target

_MOST_BUILDS = 32
_builds: OrderedDict[Hashable, Executable] = OrderedDict()


class _Fingerprinter(pickle.Pickler):
    """A pickler whose output is equal only for equal graphs. Classes count by identity: a name can be bound again."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: dict[type, int] = {}

    def persistent_id(self, item: object) -> int | None:
        return self.classes.setdefault(item, len(self.classes)) if isinstance(item, type) else None


def shared_build(target: Target, function: Function, *, cache: bool = False) -> Executable:
    """Compile as `target.build` does, unless an equal graph has been. The caller holds the lock on compiling."""
    file = io.BytesIO()
    fingerprinter = _Fingerprinter(file)
    try:
        fingerprinter.dump(function)
    except (pickle.PicklingError, AttributeError, TypeError, RecursionError):
        return target.builder(cache)(function)
    key = target, hashlib.sha256(file.getvalue()).digest(), *fingerprinter.classes
    if key not in _builds:
        _builds[key] = target.builder(cache)(function)
    _builds.move_to_end(key)
    if len(_builds) > _MOST_BUILDS:
        _builds.popitem(last=False)
    return _builds[key]
