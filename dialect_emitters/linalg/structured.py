"""Building `linalg.generic` and `scf` operations, and evaluating expressions inside them."""

from __future__ import annotations

import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term, compute
from ixir.dialect_emitters.arithmetic.term import COMPARISONS
from ixir.dialect_emitters.kernels.expr import Apply, Const, Expr, Load, Sum
from ixir.dialect_emitters.linalg.scalars import constant, from_index, term, to_index
from ixir.dialect_emitters.mlir import Handle, Operation, ir
from ixir.frontend.ir import intervals
from ixir.frontend.ir.dtypes import INT32, INT64, UINT64, DType, limits


class Evaluator:
    """Emits each expression once in a block. A subclass says how memory is read."""

    def __init__(self) -> None:
        self.terms: ChainMap[Expr, Term] = ChainMap()

    @contextmanager
    def scope(self) -> Iterator[None]:
        self.terms = self.terms.new_child()
        try:
            yield
        finally:
            self.terms = self.terms.parents

    def __call__(self, root: Expr) -> Term:
        pending = [root]
        while pending:
            expr = pending[-1]
            if expr in self.terms:
                pending.pop()
            elif waiting := [part for part in _operands(expr) if part not in self.terms]:
                pending += waiting[::-1]
            else:
                self.terms[expr] = self._emit(expr)
        return self.terms[root]

    def index(self, expr: Expr) -> Handle:
        return mlir.index_constant(int(expr.value)) if isinstance(expr, Const) else to_index(self(expr))

    def read(self, expr: Expr) -> Term:
        """Emit any expression that is not plain arithmetic."""
        raise NotImplementedError

    def _emit(self, expr: Expr) -> Term:
        match expr:
            case Const():
                return constant(expr.value, expr.dtype)
            case Sum() if _adds_widened(expr):
                # Vectors multiply int64 slowly, and hold half as many.
                scale = math.gcd(*(factor for _, factor in expr.terms))
                terms = tuple((part, factor // scale) for part, factor in expr.terms)
                dtype = INT32 if _fits_32_bits(Sum(terms, 0)) else INT64
                first, *rest = (self(part).convert(dtype) * factor for part, factor in terms)
                return sum(rest, first).convert(INT64) * scale + expr.constant
            case Sum():
                first, *rest = (self(part) if factor == 1 else self(part) * factor for part, factor in expr.terms)
                total = sum(rest, first)
                return total + expr.constant if expr.constant else total
            case Apply() if expr.function in COMPARISONS and (side := _widened_side(expr)) is not None:
                return self._compare_narrow(expr, side)
            case Apply():
                operands = [self(child) for child in expr.children]
                is_narrow = bool(expr.free) and all(map(_fits_32_bits, expr.children))
                if _divides_counts(expr):
                    unsigned = np.dtype(np.uint32) if is_narrow else UINT64
                    x, y = (z.convert(unsigned) if z.known is None else constant(z.known, unsigned) for z in operands)
                    divisor = y if expr.children[1].range[0] else y.call("maximum", 1)
                    result = (x / divisor if expr.function == "floor_divide" else x % divisor).convert(INT64)
                    return result if divisor is y else y.equal(0).where(0, result)
                if is_narrow and (expr.function in COMPARISONS or (expr.function == "cast" and expr.dtype.kind == "f")):
                    operands = [operand.convert(INT32) for operand in operands]
                return compute(expr.function, expr.dtype, *operands)
        return self.read(expr)

    def _compare_narrow(self, test: Apply, side: int) -> Term:
        """Compare in the array's own dtype. A scalar that this cannot hold gives every element the same answer."""
        element, scalar = self(test.children[side].children[0]), self(test.children[1 - side])

        def compared(item: Term, limit: Term) -> Term:
            return compute(test.function, test.dtype, *(item, limit)[:: -1 if side else 1])

        narrow = scalar.convert(element.dtype)
        return narrow.convert(INT64).equal(scalar).where(compared(element, narrow), compared(scalar.like(0), scalar))


def _operands(expr: Expr) -> Sequence[Expr]:
    """Return what is evaluated just before an expression. A loop does that, as gathers nest too deep to recurse."""
    is_computed = isinstance(expr, Load) and not isinstance(expr.offset, Const)
    return expr.children if is_computed or isinstance(expr, Apply | Sum) else ()


def _divides_counts(expr: Apply) -> bool:
    """Return whether an int64 division has no sign to correct."""
    is_division = expr.function in ("floor_divide", "remainder") and expr.dtype == INT64
    return is_division and all(child.range[0] >= 0 for child in expr.children)


def _adds_widened(total: Sum) -> bool:
    """Return whether a sum is of several arrays of narrower integers, as in a filter on an image."""
    return len(total.terms) > 1 and all(
        isinstance(part, Apply) and part.function == "cast" and bool(part.free) and abs(factor) < 2**31
        for part, factor in total.terms
    )


def _widened_side(test: Apply) -> int | None:
    """Return which operand is an array of narrower integers, if the other is an int64 that only the run knows."""
    for side, (array, scalar) in enumerate((test.children, test.children[::-1])):
        if isinstance(array, Apply) and array.function == "cast" and array.dtype == INT64 and array.free:
            source = array.children[0].dtype
            is_narrow = source.kind in "iu" and source.itemsize < INT64.itemsize
            if is_narrow and not scalar.free and not isinstance(scalar, Const):
                return side
    return None


def _fits_32_bits(expr: Expr) -> bool:
    """Return whether an int64 fits int32, which vectors compare, divide and convert several times faster."""
    return expr.dtype == INT64 and intervals.within(expr.range, limits(INT32))


def generic(
    inputs: Sequence[tuple[Handle, Sequence[Any]]],
    output: tuple[Handle, Sequence[Any]],
    reductions: Sequence[bool],
    body: Callable[[list[Handle], Handle], Handle],
) -> Operation:
    """Emit a `linalg.generic`. Each operand comes with its affine indices. The body gets elements, and gives one."""
    return generic_with_outputs(inputs, [output], reductions, lambda elements, old: [body(elements, *old)])


def generic_with_outputs(
    inputs: Sequence[tuple[Handle, Sequence[Any]]],
    outputs: Sequence[tuple[Handle, Sequence[Any]]],
    reductions: Sequence[bool],
    body: Callable[[list[Handle], list[Handle]], list[Handle]],
) -> Operation:
    """Emit the same for several outputs. The body gets their old elements, and gives the new."""
    operands = [*inputs, *outputs]
    kinds = (f"#linalg.iterator_type<{'reduction' if reduces else 'parallel'}>" for reduces in reductions)
    attributes = {
        "indexing_maps": tuple(
            ir.AffineMapAttr.get(ir.AffineMap.get(len(reductions), 0, list(m))) for _, m in operands
        ),
        "iterator_types": tuple(map(ir.Attribute.parse, kinds)),
        **mlir.segments(len(inputs), len(outputs)),
    }
    results = [output.type for output, _ in outputs if isinstance(output.type, ir.RankedTensorType)]
    operation = mlir.create("linalg.generic", [handle for handle, _ in operands], results, attributes, 1)
    with mlir.block(operation, [handle.type.element_type for handle, _ in operands]) as elements:
        mlir.create("linalg.yield", body(elements[: len(inputs)], elements[len(inputs) :]))
    return operation


def loop_position(dimension: int) -> Term:
    """Emit the position of one of the loops of the enclosing `linalg.generic`."""
    return from_index(mlir.value("linalg.index", [], mlir.index_type(), dim=dimension))


def range_loop(
    span: Sequence[Handle], carried: Sequence[Handle], body: Callable[[Handle, list[Handle]], Sequence[Handle] | None]
) -> Operation:
    """Emit an `scf.for` whose `span` is its start, stop and step. The body gets the position and what is carried."""
    types = [handle.type for handle in carried]
    operation = mlir.create("scf.for", [*span, *carried], types, regions=1)
    with mlir.block(operation, [span[0].type, *types]) as (position, *arguments):
        mlir.create("scf.yield", body(position, arguments) or [])
    return operation


def for_loop(
    count: Handle, carried: Sequence[Handle], body: Callable[[Term, list[Handle]], Sequence[Handle] | None]
) -> Operation:
    span = mlir.index_constant(0), count, mlir.index_constant(1)
    return range_loop(span, carried, lambda position, arguments: body(from_index(position), arguments))


def annotate(loop: Operation, hints: str) -> None:
    """Tell LLVM how to treat an `scf.for`, in the words of `#llvm.loop_annotation`."""
    loop.attributes["loop_annotation"] = ir.Attribute.parse(f"#llvm.loop_annotation<{hints}>")


def while_loop(
    carried: Sequence[Handle],
    condition: Callable[[list[Handle]], Handle],
    body: Callable[[list[Handle]], Sequence[Handle]],
) -> Operation:
    types = [handle.type for handle in carried]
    operation = mlir.create("scf.while", carried, types, regions=2)
    with mlir.block(operation, types, 0) as arguments:
        mlir.create("scf.condition", [condition(arguments), *arguments])
    with mlir.block(operation, types, 1) as arguments:
        mlir.create("scf.yield", body(arguments))
    return operation


def if_else(
    condition: Handle,
    types: Sequence[Any],
    if_true: Callable[[], Sequence[Handle] | None],
    if_false: Callable[[], Sequence[Handle] | None] | None = None,
) -> Operation:
    operation = mlir.create("scf.if", [condition], types, regions=2)
    for region, branch in enumerate((if_true, if_false)):
        if branch is not None:
            with mlir.block(operation, region=region):
                mlir.create("scf.yield", branch() or [])
    return operation


def choose(condition: Term, dtype: DType, if_true: Callable[[], Term], if_false: Callable[[], Term]) -> Term:
    """Emit an `scf.if` that gives one scalar."""
    types = [mlir.scalar_type(dtype)]
    chosen = if_else(condition.handle, types, lambda: [if_true().handle], lambda: [if_false().handle])
    return term(chosen.result, dtype)
