"""Telling that two kernels are the same but for the buffers that they are given."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import fields
from typing import Any

import numpy as np

from ixir.dialect_emitters.kernels.expr import Buffer, Expr
from ixir.dialect_emitters.kernels.steps import Kernel

# What says where a kernel or an expression came from, and not what it computes.
_HISTORY = frozenset({"nodes", "checks", "kinds", "serial", "free", "version", "visits"})


def structural_key(kernel: Kernel) -> Hashable:
    """Return a key that is equal for kernels that one function can run, given each one's `buffers`."""
    buffers = {buffer: place for place, buffer in enumerate(kernel.buffers)}
    numbers: dict[Expr, int] = {}
    met: list[Expr] = []

    def described(item: Any) -> Hashable:
        match item:
            case Expr():
                if item not in numbers:
                    numbers[item] = len(met)
                    met.append(item)
                return numbers[item]
            case Buffer():
                return buffers.get(item), item.dtype, item.size
            case tuple() | list():
                return tuple(map(described, item))
        return item.tobytes() if isinstance(item, np.generic) else item

    own = [described(getattr(kernel, field.name)) for field in fields(kernel) if field.name not in _HISTORY]
    # Describing an expression meets its children, so the list grows as it is read.
    exprs = [(type(e), *(described(part) for name, part in vars(e).items() if name not in _HISTORY)) for e in met]
    return type(kernel), *own, *exprs
