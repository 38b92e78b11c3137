"""Guarding a loaded module, on buffers, so that a bad index or divisor raises an exception and spares the process.

`@main` gets one more parameter, in which a failed guard leaves its number before it returns.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.arithmetic import Term
from ixir.dialect_emitters.importer.reading import Source
from ixir.dialect_emitters.linalg.scalars import constant, from_index, term
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.dialect_emitters.mlir import DYNAMIC, Handle, Module, Operation, ir
from ixir.frontend.ir.dtypes import BOOL, INT32
from ixir.runners.cpu import interrupts

_UNSIGNED = ("arith.divui", "arith.remui", "arith.ceildivui", "index.divu", "index.remu", "index.ceildivu")
_SIGNED = (
    "arith.divsi", "arith.remsi", "arith.ceildivsi", "arith.floordivsi",
    "index.divs", "index.rems", "index.ceildivs", "index.floordivs",
)  # fmt: skip
_EQUAL = 0  # among arith's predicates
_OUTSIDE = IndexError, "the module reads or writes outside a tensor"


class Faults:
    """`errors` makes the exception of each guard."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.errors: list[Callable[[], Exception]] = []

    def guard(self, module: Module) -> None:
        main = interrupts.function_named(module, "main")
        body, kind = main.regions[0].blocks[0], ir.MemRefType.get([], mlir.scalar_type(INT32))
        self._fault = body.add_argument(kind, main.location)
        main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get([x.type for x in body.arguments], []))
        if "arg_attrs" in main.attributes:
            del main.attributes["arg_attrs"]
        ir.Context.current.dialects["cf"]
        rules: dict[str, mlir.Rule] = {
            "memref.load": lambda op: self._access(op, op.operands[0], list(op.operands)[1:]),
            "memref.store": lambda op: self._access(op, op.operands[1], list(op.operands)[2:]),
            "memref.subview": self._slice,
            "vector.transfer_read": partial(self._transfer, 0),
            "vector.transfer_write": partial(self._transfer, 1),
            "cf.assert": self._assertion,
            **dict.fromkeys((*_SIGNED, *_UNSIGNED), self._division),
        }
        mlir.rewrite(main, rules)

    def _unless(self, operation: Operation, tests: list[Term], error: type[Exception], message: str) -> None:
        if not (tests := [test for test in tests if test.known is None or not test.known]):
            return
        self.errors.append(partial(error, self._source.location(operation).cite(message)))

        def leave() -> None:
            mlir.create("memref.store", [constant(len(self.errors), INT32).handle, self._fault])
            mlir.create("cf.assert", [constant(False, BOOL).handle], attributes={"msg": ""})

        if_else((~reduce(lambda a, b: a & b, tests)).handle, [], leave)

    def _assertion(self, operation: Operation) -> list[Handle]:
        self._unless(operation, [term(operation.operands[0], BOOL)], AssertionError, operation.attributes["msg"].value)
        return []

    def _access(self, operation: Operation, buffer: Handle, positions: list[Handle]) -> None:
        tests = (
            _inside(from_index(at), buffer, axis) for axis, at in enumerate(positions) if not _is_safe(at, buffer, axis)
        )
        self._unless(operation, list(tests), *_OUTSIDE)

    def _slice(self, operation: Operation) -> None:
        buffer, given = operation.operands[0], map(from_index, list(operation.operands)[1:])
        lists = [list(operation.attributes[f"static_{name}"]) for name in ("offsets", "sizes", "strides")]
        if DYNAMIC not in (*lists[0], *lists[1], *lists[2]) and buffer.type.has_static_shape:
            return  # the verifier has checked it
        firsts, sizes, steps = ([next(given) if n == DYNAMIC else constant(n) for n in part] for part in lists)
        is_empty = reduce(lambda a, b: a | b, (size.equal(0) for size in sizes))
        tests = [size >= 0 for size in sizes]
        for axis, (first, size, step) in enumerate(zip(firsts, sizes, steps)):
            tests.append(is_empty | (_inside(first, buffer, axis) & _inside(first + (size - 1) * step, buffer, axis)))
        self._unless(operation, tests, *_OUTSIDE)

    def _transfer(self, place: int, operation: Operation) -> None:
        """Check where a vector starts, and where it ends if it claims to be in bounds. A mask is trusted."""
        buffer = operation.operands[place]
        vector = operation.operands[0] if place else operation.results[0]
        if buffer.type.element_type == mlir.scalar_type(BOOL):
            remedy = "A tensor has a byte for each, and a vector a bit. Leave that operation unvectorised."
            raise self._source.refusal(f"`{operation.name}` of bools", remedy, operation)
        if operation.attributes["operandSegmentSizes"][3]:
            return
        firsts = [*map(from_index, list(operation.operands)[place + 1 : place + 1 + buffer.type.rank])]
        lengths = dict.fromkeys(range(buffer.type.rank), 1)
        axes = operation.attributes["permutation_map"].value.results
        for axis, length, is_inside in zip(axes, vector.type.shape, operation.attributes["in_bounds"]):
            if isinstance(axis, ir.AffineDimExpr):
                lengths[axis.position] = length if is_inside.value else 0
        tests = [first >= 0 for first in firsts]
        tests += [_inside(firsts[axis] + (length - 1), buffer, axis) for axis, length in lengths.items() if length]
        self._unless(operation, tests, *_OUTSIDE)

    def _division(self, operation: Operation) -> None:
        x, y = operation.operands
        if _known(y) not in (None, 0, -1):
            return
        kind = x.type
        element = kind.element_type if isinstance(kind, ir.VectorType) else kind

        def equals(operand: Handle, number: int) -> Handle:
            item = ir.IntegerAttr.get(element, number)
            other = item if kind == element else ir.DenseElementsAttr.get_splat(kind, item)
            flags = mlir.scalar_type(BOOL) if kind == element else ir.VectorType.get(kind.shape, mlir.scalar_type(BOOL))
            return mlir.value(
                "arith.cmpi", [operand, mlir.value("arith.constant", [], kind, value=other)], flags, predicate=_EQUAL
            )

        self._unless(operation, [~_any(equals(y, 0))], ZeroDivisionError, "the module divides an integer by zero")
        if operation.name in _SIGNED:
            both = [equals(x, -(1 << (getattr(element, "width", 64) - 1))), equals(y, -1)]
            overflows = _any(mlir.value("arith.andi", both, both[0].type))
            self._unless(operation, [~overflows], OverflowError, "the module divides the least integer by -1")


def _any(flags: Handle) -> Term:
    if isinstance(flags.type, ir.VectorType):
        line = ir.VectorType.get([reduce(lambda a, b: a * b, flags.type.shape, 1)], flags.type.element_type)
        operands, kind = [mlir.value("vector.shape_cast", [flags], line)], ir.Attribute.parse("#vector.kind<or>")
        flags = mlir.value("vector.reduction", operands, line.element_type, kind=kind)
    return term(flags, BOOL)


def _inside(position: Term, buffer: Handle, axis: int) -> Term:
    if not buffer.type.is_dynamic_dim(axis):
        return position.unsigned < int(buffer.type.shape[axis])
    length = mlir.value("memref.dim", [buffer, mlir.index_constant(axis)], mlir.index_type())
    return position.unsigned < from_index(length).unsigned


def _known(number: Handle) -> int | None:
    if isinstance(number, ir.OpResult) and number.owner.operation.name == "arith.constant":
        return getattr(number.owner.attributes["value"], "value", None)
    return None


def _is_safe(position: Handle, buffer: Handle, axis: int) -> bool:
    """Return whether a position is a constant, or the counter of a static loop, that lies on the axis."""
    first = last = _known(position)
    if isinstance(position, ir.BlockArgument) and position.arg_number == 0:
        loop = position.owner.owner.operation
        if loop.name == "scf.for" and (stop := _known(loop.operands[1])) is not None:
            first, last = _known(loop.operands[0]), stop - 1
    return first is not None and last is not None and first >= 0 and last < buffer.type.shape[axis]
