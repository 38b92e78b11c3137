"""StableHLO's operations on shapes and regions, with their result types worked out."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.mlir import Operation
from ixir.dialect_emitters.stablehlo.machine import Sizes, broadcast, constant, operation, shape_of, tensor, tensor_type
from ixir.frontend.ir.dtypes import INT64, DType
from ixir.frontend.ir.passes.joins import Margin

Body: TypeAlias = Callable[..., Sequence[Term]]


def full(shape: Sizes, item: Any, dtype: DType) -> Term:
    return broadcast(constant(item, dtype), shape) if math.prod(shape) else constant(np.empty(shape, dtype), dtype)


def iota(shape: Sizes, axis: int = 0) -> Term:
    return operation("iota", [], shape, INT64, iota_dimension=axis)


def reshape(x: Term, shape: Sizes) -> Term:
    return x if shape_of(x) == tuple(shape) else operation("reshape", [x], shape, x.dtype)


def transpose(x: Term, perm: Sequence[int]) -> Term:
    if list(perm) == sorted(perm):
        return x
    return operation("transpose", [x], [shape_of(x)[axis] for axis in perm], x.dtype, permutation=list(perm))


def reverse(x: Term, axes: Sequence[int]) -> Term:
    return operation("reverse", [x], shape_of(x), x.dtype, dimensions=list(axes)) if axes else x


def static_slice(x: Term, starts: list[int], limits: list[int], steps: list[int]) -> Term:
    shape = [*map(len, map(range, starts, limits, steps))]
    return operation("slice", [x], shape, x.dtype, start_indices=starts, limit_indices=limits, strides=steps)


def _positions(starts: Sequence[Term | int]) -> list[Term]:
    return [start if isinstance(start, Term) else constant(start, INT64) for start in starts]


def dynamic_slice(x: Term, starts: Sequence[Term | int], shape: Sizes) -> Term:
    return operation("dynamic_slice", [x, *_positions(starts)], shape, x.dtype, slice_sizes=list(shape))


def dynamic_update_slice(x: Term, new: Term, starts: Sequence[Term | int]) -> Term:
    return operation("dynamic_update_slice", [x, new, *_positions(starts)], shape_of(x), x.dtype)


def layer(x: Term, axis: int, position: Term | int) -> Term:
    """Return the elements at one position of an axis, which stays with length 1."""
    shape = shape_of(x)
    starts = [position if a == axis else 0 for a in range(len(shape))]
    return dynamic_slice(x, starts, (*shape[:axis], 1, *shape[axis + 1 :]))


def pad(x: Term, margins: Sequence[Margin], fill: Term | int = 0) -> Term:
    lows, highs, gaps = map(list, zip(*margins))
    padding = {"edge_padding_low": lows, "edge_padding_high": highs, "interior_padding": gaps}
    return operation("pad", [x, x.like(fill)], [*map(Margin.widened, margins, shape_of(x))], x.dtype, **padding)


def concatenate(parts: Sequence[Term], axis: int) -> Term:
    shape = list(shape_of(parts[0]))
    shape[axis] = sum(shape_of(part)[axis] for part in parts)
    return operation("concatenate", parts, shape, parts[0].dtype, dimension=axis)


def stack(parts: Sequence[Term]) -> Term:
    """Stack tensors of one shape along a new last axis."""
    shape = shape_of(parts[0])
    columns = [reshape(part, (*shape, 1)) for part in parts]
    return concatenate(columns, len(shape))


def _fill_region(owner: Operation, number: int, parameters: Sequence[tuple[Sizes, DType]], body: Body) -> None:
    with mlir.block(owner, [tensor_type(*parameter) for parameter in parameters], number) as handles:
        results = body(*(tensor(handle, dtype) for handle, (_, dtype) in zip(handles, parameters)))
        mlir.create("stablehlo.return", [x.handle for x in results])


def _with_regions(
    name: str,
    operands: Sequence[Term],
    results: Sequence[tuple[Sizes, DType]],
    parameters: Sequence[tuple[Sizes, DType]],
    bodies: Sequence[Body],
    attributes: dict[str, Any] | None = None,
) -> list[Term]:
    types = [tensor_type(*result) for result in results]
    created = mlir.create(f"stablehlo.{name}", [x.handle for x in operands], types, attributes, len(bodies))
    for number, body in enumerate(bodies):
        _fill_region(created, number, parameters, body)
    return [tensor(handle, dtype) for handle, (_, dtype) in zip(created.results, results)]


def _types(tensors: Sequence[Term]) -> list[tuple[Sizes, DType]]:
    return [(shape_of(x), x.dtype) for x in tensors]


def combining(
    name: str, operands: Sequence[Term], shape: Sizes, combine: Callable[[Term, Term], Term], /, **attributes: Any
) -> Term:
    """Emit an operation whose region combines two elements of its first operand's dtype."""
    dtype = operands[0].dtype
    body: Body = lambda a, b: [combine(a, b)]  # noqa: E731
    return _with_regions(name, operands, [(shape, dtype)], [((), dtype)] * 2, [body], attributes)[0]


def stable_sort(operands: Sequence[Term], before: Callable[[Term, Term], Term]) -> list[Term]:
    """Sort along the last axis, by the first operand."""
    parameters = [((), x.dtype) for x in operands for _ in range(2)]
    attributes = {"dimension": len(shape_of(operands[0])) - 1, "is_stable": True}
    return _with_regions("sort", operands, _types(operands), parameters, [lambda a, b, *_: [before(a, b)]], attributes)


def while_loop(carried: Sequence[Term], condition: Callable[..., Term], body: Body) -> list[Term]:
    return _with_regions("while", carried, _types(carried), _types(carried), [lambda *xs: [condition(*xs)], body])


def for_loop(start: int, stop: Term | int, carried: Sequence[Term], body: Body) -> list[Term]:
    """Emit a counted loop. `body` gets the int64 position, and then what is carried."""

    def trip(position: Term, *state: Term) -> list[Term]:
        results = body(position, *state)
        return [position + 1, *results]

    return while_loop([constant(start, INT64), *carried], lambda position, *_: position < stop, trip)[1:]


def case(index: Term, like: Sequence[Term], branches: Sequence[Body]) -> list[Term]:
    """Return the results of one of the branches, which have the types of `like`."""
    return _with_regions("case", [index], _types(like), [], branches)
