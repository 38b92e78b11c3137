"""Functionalisation: giving a transformed function its array arguments as new inputs.

Each gets a storage of its own, so that the transform can tell it from an equal value that arrives another way. The
alias check refuses a call in which that would hide a write, and `write_back.py` passes the writes on to the caller.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.graph import Placeholder, bounds, is_fixed, is_static
from ixir.frontend.ir.strides import dense_strides, is_contiguous, is_nested, order_like
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.extents import advance
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.sizes import require_static
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.transforms.pytrees import leaf_array, leaves


class ArgumentStorage(Storage):
    """The storage that a transformed function sees in place of an argument's own."""


class FunctionalArgument:
    """An argument, or one position on its `axis`, as the new input `value`. The function sees `tracer`.

    `outer` is the caller's array with that axis first, and `given` is its value at the call.
    """

    def __init__(self, argument: Any, axis: int | None = None) -> None:
        outer = leaf_array(argument)
        self.is_copy = outer is not argument
        if axis:
            outer = outer.viewed(outer.layout.transposed([axis, *(a for a in range(outer.ndim) if a != axis)]))
        self.outer, self.given = outer, outer.value
        shape, strides = outer.dims, outer.steps
        if axis is not None:
            shape, strides = shape[1:], strides[1:]
        self.value = Placeholder(shape, self.given)
        # The strides decide whether a reshape is a view.
        if not is_contiguous(shape, strides, order_like(shape, strides)):
            require_static(shape)
        strides = strides if is_fixed(shape) and is_nested(shape, strides) else dense_strides(shape)
        self.storage = ArgumentStorage(self.value, strides, external=outer.storage.root.external)
        self.storage.dtype = outer.dtype
        is_scalar = outer.is_scalar if axis is None else not shape
        self.tracer = Array(self.storage, Layout.whole(self.storage), writeable=outer.writeable, is_scalar=is_scalar)

    @property
    def is_written(self) -> bool:
        return self.storage.value is not self.value

    def outer_view(self, view: Array) -> Array:
        """Turn a view of `tracer` into the same view of `outer`, or into a copy if `outer` has no such view."""
        outer = self.outer
        if view is self.tracer:
            return outer
        storage = outer.storage
        require_static(storage.shape)
        if self.storage.strides != outer.steps or not (is_static(storage.shape) and storage.has_true_strides):
            return Array.of(view.value)
        first = advance(outer.layout.first(), 1, view.layout.first())
        return outer.viewed(Layout.strided(storage, first, view.dims, view.steps), writeable=view.writeable)


class AliasCheck:
    """Refuses a call in which an argument's separate storage would hide a write from an alias of it.

    Make it before the call, and `verify` it after.
    """

    def __init__(self, arguments: Sequence[FunctionalArgument], transform: str) -> None:
        self._arguments, self._transform = arguments, transform
        self._reads = [argument.outer.storage.root.reads for argument in arguments]

    def verify(self, written: Collection[Storage]) -> None:
        """Refuse the call if an argument and an alias may have diverged. `written` is the call's journal."""
        for argument, reads in zip(self._arguments, self._reads):
            root = argument.outer.storage.root
            if argument.is_written and argument.is_copy:
                raise refusal(
                    f"a write under {self._transform} to an array that depends on a branch, or that untraced code made",
                    "Pass a copy, and return it.",
                )
            if root in written or (argument.is_written and (root.reads != reads or self._overlaps(argument))):
                raise refusal(
                    f"a write under {self._transform} to an array that the function also reaches by another name",
                    "Pass a copy for one of them.",
                )

    def _overlaps(self, argument: FunctionalArgument) -> bool:
        outer = argument.outer
        if not is_nested(outer.dims, outer.steps):
            return True
        others = (other.outer for other in self._arguments if other is not argument)
        return any(other.storage.root is outer.storage.root and may_share(outer, other) for other in others)


def call_keeping_containers(function: Callable[..., Any], args: Any, kwargs: Any, rebuilt: Any, transform: str) -> Any:
    """Call the function, and refuse it if it changes the `rebuilt` containers, which are copies of the caller's."""
    before = leaves(rebuilt)
    result = function(*args, **kwargs)
    after = leaves(rebuilt)
    if len(before) != len(after) or any(old is not new for old, new in zip(before, after)):
        raise refusal(
            f"a change to a list, dict or object that {transform} acts on",
            "Write into its arrays, as in `params['w'][...] = new`, or return the new values.",
        )
    return result


def may_share(a: Array, b: Array) -> bool:
    """Return whether two views of one storage may have an element in common."""
    firsts = [first for array in (a, b) if isinstance(first := array.layout.first(), int)]
    if a.storage is not b.storage or len(firsts) < 2 or not a.storage.has_true_strides:
        return True
    # Views at the same offsets from one byte, which are compared and never read.
    origin = np.empty(1, np.uint8)
    x, y = (
        np.lib.stride_tricks.as_strided(origin, (2, *bounds(array.dims)), (first, *array.steps))[1, ...]
        for array, first in zip((a, b), firsts)
    )
    return bool(np.shares_memory(x, y))
