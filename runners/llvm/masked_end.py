"""A vector loop whose last step has fewer iterations than lanes. Its spare lanes repeat the last iteration."""

from __future__ import annotations

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.linalg.scalars import from_index
from ixir.dialect_emitters.linalg.structured import if_else
from ixir.dialect_emitters.mlir import Handle
from ixir.frontend.ir.dtypes import INT32
from ixir.runners.llvm import vector_ops
from ixir.runners.llvm.vector_ops import StridedMemref, arith, as_term, splat, vector_type


class Rest:
    """The iterations from `start` on. Masked accesses are slow on some processors, so whole steps branch past them."""

    def __init__(self, start: Handle, end: Handle, width: int) -> None:
        self._start, self._width = start, width
        self._count = arith("minsi", arith("subi", end, start), width)
        self._is_whole = from_index(self._count).equal(width).handle

    def _narrow(self, positions: Handle) -> Handle:
        return mlir.value("arith.index_cast", [positions], vector_type(self._width, mlir.scalar_type(INT32)))

    def mask(self) -> Handle:
        """Emit which lanes have an iteration of their own."""
        pair = (vector_ops.series(self._width), splat(self._count, self._width))
        number, count = (as_term(self._narrow(x), INT32) for x in pair)
        return (number < count).handle

    def lanes(self) -> Handle:
        """Emit each lane's iteration, counted from `start`."""
        pair = vector_ops.series(self._width), splat(arith("subi", self._count, 1), self._width)
        return mlir.value("arith.index_castui", [arith("minsi", *map(self._narrow, pair))], pair[0].type)

    def load(self, view: StridedMemref) -> Handle:
        first, element = view.position(self._start), view.memory.type.element_type
        kind = vector_type(self._width, element)

        def masked() -> list[Handle]:
            last = mlir.value(
                "memref.load", [view.memory, arith("addi", first, arith("subi", self._count, 1))], element
            )
            return [mlir.value("vector.maskedload", [view.memory, first, self.mask(), splat(last, self._width)], kind)]

        return if_else(self._is_whole, [kind], lambda: [view.read(self._start, self._width)], masked).result

    def store(self, vector: Handle, view: StridedMemref) -> None:
        place = view.memory, view.position(self._start)

        def whole() -> None:
            mlir.create("vector.store", [vector, *place])

        def masked() -> None:
            mlir.create("vector.maskedstore", [*place, self.mask(), vector])

        if_else(self._is_whole, [], whole, masked)
