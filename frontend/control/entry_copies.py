"""The arrays that enter a loop as copies, because its body replaces them, as in `x = f(x)`.

Such a variable then has one variant, and not one for the first iteration and another for the rest. An unshared array is
*moved*: its copy takes its place for good. Any other passes *by value* only while the body cannot tell, and a flag says
whether the variable ends as the original.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ixir.frontend.control.branches import decided, select
from ixir.frontend.control.state_variants import (
    CarriedBuffer,
    Case,
    ContainerVariant,
    FixedObject,
    Path,
    Slot,
    StatePart,
    Variant,
    ViewVariant,
    contents,
)
from ixir.frontend.control.unshared import copy_like
from ixir.frontend.errors import internal
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import constant, where
from ixir.frontend.ir.strides import dense_strides
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.storage import Storage

_Variants: TypeAlias = Mapping[Path, Sequence[Variant]]


class EntryCopies:
    def __init__(self, entry: dict[str, Any], unshared: Collection[Path]) -> None:
        """`entry` has the variables before the loop. At the `unshared` paths are arrays that nothing else can reach."""
        self._entry, self._unshared = entry, unshared
        self._moved: dict[Path, Any] = {}
        self._by_value: dict[Path, Array] = {}
        # What the latest pass has got for the arrays that pass by value: their storage, and those that are variables.
        self._buffers: dict[CarriedBuffer, Storage] = {}
        self._arrays: dict[Path, Any] = {}

    @property
    def flags(self) -> list[Slot]:
        """A slot for each array that passes by value, which says whether an iteration has replaced it."""
        return [(path, bool) for path in self._by_value]

    def variables(self) -> dict[str, Any]:
        """Return the variables as they enter the loop."""
        return {name: self._with_copies((name,), item) for name, item in self._entry.items()}

    def _with_copies(self, path: Path, item: Any) -> Any:
        if path in self._by_value:
            return item.copied(item.value, item.order)
        if path in self._moved:
            return self._moved[path]
        if not any(inner[: len(path)] == path for inner in (*self._by_value, *self._moved)):
            return item
        children = contents(item) or {}
        variant = ContainerVariant.of(item, children)
        copies = {key: self._with_copies((*path, variant, key), child) for key, child in children.items()}
        return tree.build(type(item), copies)

    def watch(self, items: Mapping[str, Any], buffers: Mapping[CarriedBuffer, Storage]) -> None:
        """Note what a pass starts with. No other array may be kept, or a loop in the body would find it shared."""
        self._buffers = {buffer: storage for buffer, storage in buffers.items() if buffer.path in self._by_value}
        self._arrays = {path: items[str(path[0])] for path in self._by_value if len(path) == 1}

    def new_flags(self, end: Sequence[StatePart], inputs: Mapping[Slot, Value]) -> dict[Slot, Value]:
        """Emit the flags after an iteration that leaves the variables so."""
        flags = dict.fromkeys(self.flags, constant(True))
        for path, union, cases in end:
            for position, case in enumerate(cases):
                if path in self._arrays and case.item is self._arrays[path]:
                    old, others = inputs[path, bool], flags[path, bool]
                    flags[path, bool] = old if union is None else where(union.selects(position), old, others)
        return flags

    def restore(self, items: dict[str, Any], slots: Mapping[Slot, Value]) -> None:
        """Put back the original arrays, where nothing has replaced their copies."""
        for name, is_replaced in {str(flag[0][0]): slots[flag] for flag in self.flags}.items():
            items[name] = select(decided(is_replaced), items[name], self._entry[name])

    @internal
    def revise(
        self, variants: _Variants, end: Sequence[StatePart], touched: Collection[Storage], *, is_first: bool
    ) -> bool:
        """Choose the copies for the next pass, from how this one has ended. Say whether they have changed."""
        before, left = (len(self._moved), len(self._by_value)), [*_all_cases(end)]
        self._move(variants)
        if is_first:
            self._pass_by_value(variants, left, touched)
        else:
            self._withdraw(left, touched)
        return before != (len(self._moved), len(self._by_value))

    def _move(self, variants: _Variants) -> None:
        for path in self._unshared:
            item: Any = self._entry
            for key in path[::2]:
                item = item[key]
            for view in (variant for variant in variants[path] if isinstance(variant, ViewVariant)):
                if path not in self._moved and (copy := copy_like(item, view)) is not None:
                    self._moved[path] = copy

    def _pass_by_value(self, variants: _Variants, left: list[tuple[Path, Case]], touched: Collection[Storage]) -> None:
        for path in (path for path in variants if path not in self._moved):
            match variants[path]:
                case [FixedObject(_, Array() as array) as first, ViewVariant() as view]:
                    # Only a whole variable has a flag of its own, by which the original may stay in it.
                    is_kept = any(case.variant == first and (place != path or path[1:]) for place, case in left)
                    if not (is_kept or array.storage in touched) and _is_like(array, view, path):
                        self._by_value[path] = array

    def _withdraw(self, left: list[tuple[Path, Case]], touched: Collection[Storage]) -> None:
        """Stop passing by value each array that the body could tell from its copy."""
        elsewhere = (case for path, case in left if case.item is not self._arrays.get(path))
        seen = {*touched, *(case.item.storage for case in elsewhere if isinstance(case.variant, ViewVariant))}
        observed = {buffer.path for buffer, storage in self._buffers.items() if storage in seen}
        self._by_value = {
            path: array for path, array in self._by_value.items() if not (path in observed or array.storage in touched)
        }


def _all_cases(parts: Sequence[StatePart]) -> Iterator[tuple[Path, Case]]:
    for part in parts:
        for case in part.cases:
            yield part.path, case
            yield from _all_cases(case.children)


def _is_like(array: Array, view: ViewVariant, path: Path) -> bool:
    """Say whether the view is a whole new array that nothing but its address tells from this one."""
    buffer = view.memory
    return (
        isinstance(buffer, CarriedBuffer)
        and buffer.path == path
        and view.layout.shape == buffer.shape == array.dims
        and buffer.dtype == array.dtype
        and view.layout.strides == array.steps == dense_strides(array.dims, array.order)
        and array.writeable
    )
