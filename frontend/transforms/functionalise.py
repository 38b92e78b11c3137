"""Lending arguments to a transformed function.

The function gets each array in a cell of its own, so that the transform can tell it from an equal value
that comes by another way.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.graph import Placeholder, bounds, is_static
from ixir.frontend.ir.strides import dense_strides, is_nested
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import advance
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.transforms.pytrees import leaf_array, leaves


class ArgumentStorage(Storage):
    """The memory of an argument's stand-in."""


class FunctionalArgument:
    """`tracer` holds a new input, `value`, that stands for an argument, or for one position on its `axis`.

    `owner` is the argument with that axis first.
    """

    def __init__(self, argument: Any, axis: int | None = None) -> None:
        owner, by_rows = leaf_array(argument), axis is not None
        self.is_copy = owner is not argument
        if axis:
            owner = owner.viewed(owner.layout.transposed([axis, *(a for a in range(owner.ndim) if a != axis)]))
        self.owner, self.given = owner, owner.value
        shape, strides = owner.dims[by_rows:], owner.steps[by_rows:]
        self.value = Placeholder(shape, self.given)
        # The strides decide whether a reshape is a view.
        strides = strides if is_static(shape) and is_nested(shape, strides) else dense_strides(shape)
        self.storage = ArgumentStorage(self.value, strides, external=owner.storage.root.external)
        self.storage.dtype = owner.dtype
        is_scalar = not shape if by_rows else owner.is_scalar
        self.tracer = Array(self.storage, Layout.whole(self.storage), writeable=owner.writeable, is_scalar=is_scalar)

    @property
    def is_written(self) -> bool:
        return self.storage.value is not self.value

    def owned(self, view: Array) -> Array:
        """A view of the stand-in as the same view of the owner, or a copy where the owner cannot be viewed so."""
        owner = self.owner
        if view is self.tracer:
            return owner
        if self.storage.strides != owner.steps or not (
            is_static(owner.storage.shape) and owner.storage.has_true_strides
        ):
            return Array.of(view.value)
        first = advance(owner.layout.first(), 1, view.layout.first())
        return owner.viewed(Layout.strided(owner.storage, first, view.dims, view.steps), writeable=view.writeable)


class AliasCheck:
    """Refuses a call in which the loans' own cells would hide a write from another name for the same memory."""

    def __init__(self, lifted_arguments: Sequence[FunctionalArgument], transform: str) -> None:
        self._loans, self._transform = lifted_arguments, transform
        self._reads = [lifted.owner.storage.root.reads for lifted in lifted_arguments]

    def audit(self, written: Collection[Storage]) -> None:
        for lifted, reads in zip(self._loans, self._reads):
            root = lifted.owner.storage.root
            if lifted.is_written and lifted.is_copy:
                raise refusal(
                    f"a write under {self._transform} to an array that depends on a branch, or that untraced code made",
                    "Pass a copy, and return it.",
                )
            if root in written or (lifted.is_written and (root.reads != reads or self._overlaps(lifted))):
                raise refusal(
                    f"a write under {self._transform} to an array that the function also reaches by another name",
                    "Pass a copy for one of them.",
                )

    def _overlaps(self, lifted: FunctionalArgument) -> bool:
        owner = lifted.owner
        others = [
            other.owner
            for other in self._loans
            if other is not lifted and other.owner.storage.root is owner.storage.root
        ]
        return not is_nested(owner.dims, owner.steps) or any(_may_share(owner, other) for other in others)


def call_keeping_containers(function: Callable[..., Any], args: Any, kwargs: Any, rebuilt: Any, transform: str) -> Any:
    """Call the function, which must not change the `rebuilt` containers: the caller's own would not follow."""
    before = leaves(rebuilt)
    result = function(*args, **kwargs)
    after = leaves(rebuilt)
    if len(before) != len(after) or any(old is not new for old, new in zip(before, after)):
        raise refusal(
            f"a change to a list, dict or dataclass that {transform} acts on",
            "Write into its arrays, as in `params['w'][...] = new`, or return the new values.",
        )
    return result


def _may_share(a: Array, b: Array) -> bool:
    firsts = [first for array in (a, b) if isinstance(first := array.layout.first(), int)]
    if a.storage is not b.storage or len(firsts) < 2:
        return True
    # Views at the same offsets from one byte, which are compared and never read.
    origin = np.empty(1, np.uint8)
    x, y = (
        np.lib.stride_tricks.as_strided(origin, (2, *bounds(array.dims)), (first, *array.steps))[1, ...]
        for array, first in zip((a, b), firsts)
    )
    return bool(np.shares_memory(x, y))
