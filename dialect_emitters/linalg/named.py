"""The operations of `tensor`, and the named ones of `linalg`, with their result types worked out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.mlir import DYNAMIC, Handle, ir
from ixir.frontend.ir.graph import capacity
from ixir.frontend.ir.passes.joins import Margin

# By the operands' ranks.
_PRODUCTS = {(1, 1): "dot", (1, 2): "vecmat", (2, 1): "matvec", (2, 2): "matmul", (3, 3): "batch_matmul"}
_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")


def _type(shape: Sequence[int], element: Any) -> Any:
    return ir.RankedTensorType.get(list(shape), element)


def empty(shape: Sequence[Handle | int], element: Any) -> Handle:
    return mlir.value("tensor.empty", [n for n in shape if not isinstance(n, int)], _type(_static(shape), element))


def extract(tensor: Handle, positions: Sequence[Handle] = ()) -> Handle:
    return mlir.value("tensor.extract", [tensor, *positions], tensor.type.element_type)


def insert(item: Handle, tensor: Handle, position: Handle) -> Handle:
    """Write an element of a vector. IREE 3.14 puts one of a higher rank in the wrong place, so none is offered."""
    return mlir.value("tensor.insert", [item, tensor, position], tensor.type)


def fill(shape: Sequence[int], item: Handle) -> Handle:
    if not shape:
        return mlir.value("tensor.from_elements", [item], _type((), item.type))
    return filled(shape, item)


def filled(shape: Sequence[Handle | int], item: Handle) -> Handle:
    return mlir.named_linalg("fill", [item], empty(shape, item.type), **mlir.segments(1, 1)).result


def transpose(tensor: Handle, perm: Sequence[int]) -> Handle:
    output = empty([tensor.type.shape[axis] for axis in perm], tensor.type.element_type)
    return mlir.named_linalg("transpose", [tensor], output, permutation=list(perm)).result


def broadcast(tensor: Handle, shape: Sequence[int], added: Sequence[int]) -> Handle:
    """Emit a tensor of this shape, whose axes are the given one's and the `added` ones."""
    return mlir.named_linalg("broadcast", [tensor], empty(shape, tensor.type.element_type), dimensions=added).result


def reduce(tensor: Handle, axes: Sequence[int], start: Handle, step: Callable[[Handle, Handle], Handle]) -> Handle:
    """Emit a reduction. `step` gets an element and the total so far."""
    output = filled([length for axis, length in enumerate(tensor.type.shape) if axis not in axes], start)
    return reduce_into(tensor, axes, output, step)


def reduce_into(
    tensor: Handle, axes: Sequence[int], output: Handle, step: Callable[[Handle, Handle], Handle]
) -> Handle:
    operation = mlir.create("linalg.reduce", [tensor, output], [output.type], {"dimensions": list(axes)}, 1)
    with mlir.block(operation, [tensor.type.element_type, output.type.element_type]) as (item, total):
        mlir.create("linalg.yield", [step(item, total)])
    return operation.result


def product(a: Handle, b: Handle, zero: Handle) -> Handle:
    name, shape = _PRODUCTS[a.type.rank, b.type.rank], [*a.type.shape[:-1], *b.type.shape[1:][-1:]]
    return mlir.named_linalg(name, [a, b], filled(shape, zero), **mlir.segments(2, 1)).result


def concatenate(parts: Sequence[Handle], axis: int, shape: Sequence[int]) -> Handle:
    return mlir.value("tensor.concat", parts, _type(shape, parts[0].type.element_type), dim=axis)


def pad(tensor: Handle, margins: Sequence[Margin], item: Handle) -> Handle:
    kind = _type([*map(Margin.widened, margins, tensor.type.shape)], item.type)
    return pad_to(tensor, [margin.low for margin in margins], [margin.high for margin in margins], item, kind)


def pad_to(tensor: Handle, lows: list[int], highs: list[int], item: Handle, kind: Any) -> Handle:
    widths = {"static_low": lows, "static_high": highs}
    operation = mlir.create("tensor.pad", [tensor], [kind], widths | mlir.segments(1, 0, 0), 1)
    with mlir.block(operation, [mlir.index_type()] * len(lows)):
        mlir.create("tensor.yield", [item])
    return operation.result


def reshape(tensor: Handle, new: Sequence[int]) -> Handle:
    """Reshape a tensor that has elements. One that is a reshape already is passed over."""
    if tensor.type.shape == list(new):
        return tensor
    if isinstance(tensor, ir.OpResult) and tensor.owner.operation.name in _RESHAPES:
        return reshape(tensor.owner.operands[0], new)
    return _regrouped(tensor, new)


def _regrouped(tensor: Handle, new: Sequence[int]) -> Handle:
    old, element = tensor.type.shape, tensor.type.element_type
    if len(old) > len(new) and (groups := _reassociation(old, new)) is not None:
        return mlir.value("tensor.collapse_shape", [tensor], _type(new, element), reassociation=groups)
    if len(old) < len(new) and (groups := _reassociation(new, old)) is not None:
        attributes = {"reassociation": groups, "static_output_shape": list(new)}
        return mlir.value("tensor.expand_shape", [tensor], _type(new, element), **attributes)
    return _regrouped(_regrouped(tensor, [capacity(old)]), new)


def _reassociation(fine: Sequence[int], coarse: Sequence[int]) -> tuple[tuple[int, ...], ...] | None:
    """Return, for each coarse axis, the run of fine axes that make it."""
    groups: list[list[int]] = []
    axes = list(range(len(fine)))
    for place, length in enumerate(coarse):
        groups.append([])
        while axes and (not groups[-1] or capacity(fine[a] for a in groups[-1]) < length or place == len(coarse) - 1):
            groups[-1].append(axes.pop(0))
        if not groups[-1] or capacity(fine[a] for a in groups[-1]) != length:
            return None
    return tuple(map(tuple, groups))


class Run(NamedTuple):
    """What a slice takes of one axis. A number that is no int is an `index`."""

    offset: Handle | int
    size: Handle | int = 1
    stride: int = 1


def extract_slice(tensor: Handle, runs: Sequence[Run]) -> Handle:
    """Emit a slice without its axes of length 1. Were some kept, upstream would have to guess which."""
    shape = [size for size in _static([run.size for run in runs]) if size != 1]
    return sliced("extract", [tensor], runs, _type(shape, tensor.type.element_type))


def insert_slice(part: Handle, tensor: Handle, runs: Sequence[Run]) -> Handle:
    """Write a part that has the shape of the runs, with or without all the axes of length 1."""
    return sliced("insert", [part, tensor], runs, tensor.type)


def sliced(verb: str, tensors: list[Handle], runs: Sequence[Run], result: Any) -> Handle:
    offsets, sizes, strides = zip(*runs) if runs else ((), (), ())
    dynamic = [[number for number in numbers if not isinstance(number, int)] for numbers in (offsets, sizes)]
    attributes = {"static_offsets": _static(offsets), "static_sizes": _static(sizes), "static_strides": list(strides)}
    attributes |= mlir.segments(*[1] * len(tensors), *map(len, dynamic), 0)
    return mlir.value(f"tensor.{verb}_slice", [*tensors, *dynamic[0], *dynamic[1]], result, **attributes)


def _static(numbers: Sequence[Handle | int]) -> list[int]:
    return [number if isinstance(number, int) else DYNAMIC for number in numbers]
