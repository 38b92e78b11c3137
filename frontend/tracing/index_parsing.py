"""Parsing an index once: its basic part into a layout, and its advanced part into picks."""

from __future__ import annotations

import operator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.dtypes import INT32, INT64, NDArray
from ixir.frontend.ir.graph import Dim, Shape, Value, bound, capacity, counts, is_static
from ixir.frontend.ir.primitives import Constant, Nonzero, apply, broadcast, cast, constant, dim_value, reshape
from ixir.frontend.ir.primitives.elementwise import is_formula
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.access import Picks
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import as_array, as_offset, is_integer, is_traced, plain
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.numbers import kind_of
from ixir.frontend.tracing.sizes import is_inside
from ixir.frontend.tracing.specialisation import known

_OUT_OF_BOUNDS = "index {} is out of bounds for axis %d with size {}"
_VALID = "only integers, slices (`:`), ellipsis (`...`), numpy.newaxis (`None`) and integer or boolean arrays"
# A computed constant longer than this stays a formula, which fuses, and is not listed in the schema.
_LONGEST_COMPUTED_LIST = 4096
_MOST_AXES = 64


@dataclass
class Key:
    """A parsed index: the layout that its basic part gives, and its index arrays, which only `picks` checks."""

    layout: Layout
    gives_scalar: bool = False
    gives_copy: bool = False
    arrays: list[Array] = field(default_factory=list)
    points: dict[int, Value] = field(default_factory=dict)  # by the axis of `layout`
    user_axes: dict[int, int] = field(default_factory=dict)
    point_shape: Shape = ()
    position: int = 0
    masks_only: bool = True

    @property
    def rest(self) -> Shape:
        """The lengths of the axes that no index array takes."""
        return tuple(dim for axis, dim in enumerate(self.layout.shape) if axis not in self.points)

    @property
    def shape(self) -> Shape:
        return (*self.rest[: self.position], *self.point_shape, *self.rest[self.position :])

    def picks(self) -> Picks | None:
        """Check the index arrays against their axes, and return them. None if the index is basic."""
        if not self.points:
            return None
        lengths = self.layout.shape
        points = {axis: _narrowed(index, lengths[axis]) for axis, index in self.points.items()}
        for axis, index in points.items():
            # NumPy checks no index that broadcasts to nothing.
            used = index if _has_points(self.point_shape) else broadcast(index, self.point_shape)
            if capacity(self.point_shape):
                check_bounds(used, lengths[axis], self.user_axes[axis])
        lists = _outer_lists(points, self.point_shape, lengths)
        distinct = self.masks_only and len(self.arrays) == 1
        inside = all(is_formula(index) and is_inside(index, lengths[axis]) for axis, index in points.items())
        return Picks(points, self.point_shape, self.position, distinct, lists, inside)


def parse(array: Array, key: Any) -> Key:
    """Parse the index of `array[key]`, with NumPy's errors."""
    items = [_classified(item) for item in (key if isinstance(key, tuple) else (key,))]
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    used = sum(map(_axes_used, items))
    if used > array.ndim:
        raise IndexError(f"too many indices for array: array is {array.ndim}-dimensional, but {used} were indexed")
    parsed = Key(array.layout)
    parsed.gives_scalar = used == array.ndim and all(map(_is_single, items))
    _check_masks(array, items, array.ndim - used)

    axis = user_axis = 0
    advanced: list[int] = []  # which items count as advanced, and where the first one stands
    for place, item in enumerate(items):
        if _is_single(item) or isinstance(item, Array):
            if not advanced:
                parsed.position = axis
            advanced.append(place)
        if item is ...:
            axis, user_axis = axis + array.ndim - used, user_axis + array.ndim - used
            continue
        if item is None:
            parsed.layout = parsed.layout.inserted(axis)
            axis += 1
        elif isinstance(item, slice):
            parsed.layout = parsed.layout.sliced(axis, resolve(item, array.dims[user_axis]))
            axis += 1
        elif _is_single(item):
            parsed.gives_copy |= isinstance(item, Array) and not item.is_scalar
            parsed.layout = parsed.layout.selected(axis, position(item, array.dims[user_axis], user_axis))
        else:
            axis += _add_array(parsed, item, axis, user_axis)
        user_axis += _axes_used(item)
    if advanced and advanced[-1] - advanced[0] >= len(advanced):
        parsed.position = 0
    shapes = (index.shape for index in parsed.points.values())
    parsed.point_shape = extents.broadcast_shapes(*shapes, error=IndexError)
    # NumPy's iterator takes the index arrays, and the result too where no other axis is left.
    iterated = len(parsed.points) + (1 if capacity(parsed.rest) == 1 else 0)
    if max(len(parsed.shape), iterated) > _MOST_AXES:
        raise IndexError(f"too many indices for array: NumPy has at most {_MOST_AXES} axes")
    return parsed


def _classified(item: Any) -> Any:
    """Convert one item of an index to None, `...`, a slice, an integer, or an array of integers or bools."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if kind_of(item) is int or isinstance(item, np.integer):
        return item
    if not (is_traced(item) or isinstance(item, bool)):
        if is_integer(item) and not isinstance(item, np.ndarray | np.bool_):
            return operator.index(item)
        data = np.asarray(plain(item))
        item = data.astype(np.intp) if not data.size and not isinstance(item, np.ndarray) else data
        if item.dtype.kind not in "biu":
            raise IndexError(f"{_VALID} are valid indices")
    array = as_array(item)
    if array.dtype.kind not in "biu":
        raise IndexError(f"{_VALID} are valid indices")
    return array


def _is_single(item: Any) -> bool:
    return not (item is None or item is ... or isinstance(item, slice)) and is_integer(item)


def _is_mask(item: Any) -> bool:
    return isinstance(item, Array) and item.dtype.kind == "b"


def _axes_used(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return item.ndim if _is_mask(item) else 1


def _check_masks(array: Array, items: list[Any], skipped: int) -> None:
    axis = 0
    for item in items:
        for offset, dim in enumerate(item.dims if _is_mask(item) else ()):
            message = (
                f"boolean index did not match indexed array along axis {axis + offset}; "
                "size of axis is {} but size of corresponding boolean axis is {}"
            )
            own, length = array.dims[axis + offset], dim_value(dim)
            if (length.interval or (0, 0))[0] > 0:
                extents.require_equal(own, dim, IndexError, message)
            elif dim not in (0, own):  # NumPy lets an empty mask stand on any axis.
                fits = apply("logical_or", apply("equal", dim_value(own), length), apply("equal", length, 0))
                check(fits, IndexError, message, dim_value(own), length)
        axis += skipped if item is ... else _axes_used(item)


def _add_array(parsed: Key, item: Array, axis: int, user_axis: int) -> int:
    """Record an index array or a mask, and return how many axes of the layout it takes."""
    parsed.arrays.append(item)
    if _is_mask(item) and not item.ndim:
        parsed.layout = parsed.layout.inserted(axis)
    indices = nonzero(item.value) if _is_mask(item) else [item.value]
    parsed.masks_only &= _is_mask(item)
    for offset, index in enumerate(indices):
        parsed.points[axis + offset] = index
        parsed.user_axes[axis + offset] = user_axis + offset
    return len(indices)


def nonzero(mask: Value) -> list[Value]:
    """Emit the coordinates of a mask's true elements. A scalar counts as an axis of length 1."""
    mask = mask if mask.shape else reshape(mask, (1,))
    contents = known(mask) if capacity(mask.shape) else np.zeros([0] * mask.ndim, bool)
    if contents is not None:
        return [constant(line, INT64) for line in np.nonzero(contents)]
    return list(emit_all(Nonzero(), mask)[1:])


def resolve(key: slice, dim: Dim) -> extents.ResolvedSlice:
    parts = (key.start, key.stop, key.step)
    if not all(part is None or is_integer(part) for part in parts):
        raise TypeError("slice indices must be integers or None or have an __index__ method")
    start, stop = (None if part is None else as_offset(part) for part in parts[:2])
    return extents.resolve_slice(start, stop, 1 if key.step is None else operator.index(key.step), dim)


def position(item: Any, dim: Dim, axis: int) -> Offset:
    """Check one integer index, and return it counted from the start of the axis."""
    index = as_offset(item)
    if isinstance(index, int):
        if isinstance(dim, int) and -dim <= index < dim:
            return index % dim
        if not -(2**63) <= index < 2**63:
            raise IndexError("cannot fit 'int' into an index-sized integer")
        index = constant(index, INT64)
    if is_inside(index, dim):
        return extents.offset(index)
    check_bounds(index, dim, axis)
    return extents.offset(from_end(index, dim_value(dim)))


def check_bounds(index: Value, dim: Dim, axis: int) -> None:
    if is_inside(index, dim):
        return
    size = dim_value(dim)
    check(apply("in_range", index, cast(size, index.dtype)), IndexError, _OUT_OF_BOUNDS % axis, index, size)


def _has_points(shape: Shape) -> bool:
    """Return whether no run-time length can leave a shape without elements."""
    return all(count.interval and count.interval[0] > 0 for count in counts(shape))


def _narrowed(index: Value, dim: Dim) -> Value:
    """Cast an index to int32 if that loses nothing, since twice as many fit in a vector, and else to int64."""
    return cast(index, INT32 if np.can_cast(index.dtype, INT32) and bound(dim) < 2**30 else INT64)


def _outer_lists(points: dict[int, Value], shape: Shape, lengths: Shape) -> dict[int, NDArray] | None:
    """Return one list of positions for each axis, if the index arrays are constant and form an outer product."""
    varying: dict[int, list[int]] = {}
    for axis, index in points.items():
        if not (index.is_constant and is_static((*index.shape, lengths[axis]))):
            return None
        if capacity(index.shape) > _LONGEST_COMPUTED_LIST and not _is_literal(index):
            return None
        varying[axis] = [len(shape) - index.ndim + a for a, dim in enumerate(index.shape) if dim != 1]
    order = sorted(points, key=varying.__getitem__)
    walked = [a for axis in order for a in varying[axis]]
    if walked != sorted(set(walked)) or (len(points) > 1 and not capacity(shape)):
        return None
    lists = {axis: np.ravel(np.asarray(known(points[axis]), np.int64)) for axis in order}
    return {axis: np.where(line < 0, line + bound(lengths[axis]), line) for axis, line in lists.items()}


def _is_literal(index: Value) -> bool:
    while len(index.operands) == 1:
        index = index.operands[0]
    return isinstance(index.op, Constant)
