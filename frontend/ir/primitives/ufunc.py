"""The operation that runs a ufunc's own inner loop: LAPACK, an FFT, or another library's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.builder import emit_all
from ixir.frontend.ir.dtypes import INT32, NDArray
from ixir.frontend.ir.graph import Dim, Node, Shape, Type, Value, bound, no_derivative, require
from ixir.frontend.ir.primitives.elementwise import where
from ixir.frontend.ir.primitives.inner_loops import InnerLoop, as_registered
from ixir.frontend.ir.primitives.movement import leading
from ixir.frontend.ir.primitives.native import Native
from ixir.frontend.ir.rules import Batch, Tangents, Tape


class Derivative(Protocol):
    """The rules of one ufunc, which do what a primitive's do."""

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value | None]: ...
    def gradient(self, node: Node, tape: Tape) -> None: ...


# The rules are NumPy code on tracers, so `transforms/` fills this.
DERIVATIVES: dict[np.ufunc, Derivative] = {}


@dataclass(frozen=True)
class Ufunc(Native):
    """A ufunc or a gufunc on a stack of inputs. Each input has the whole stack's axes before its core axes, or none.

    The results are the first input's new value if it `overwrites` that, then the outputs, and then, `with_flags`, an
    int32 for each item of the stack, which holds the `FLAG_BITS` of its floating-point errors.
    """

    name = "ufunc"
    loop: InnerLoop
    label: str  # the function that the user has called
    lengths: Shape  # of the core axes, in the order of `loop.names`
    with_flags: bool = False
    overwrites: bool = False
    # Whether `lengths` are only bounds. The true ones are then scalar operands, after the inputs. Only padding sets it.
    is_padded: bool = False
    pools_flags: bool = False  # whether an item's flags may show at another item instead

    @property
    def ufunc(self) -> np.ufunc:
        return self.loop.ufunc

    @property
    def title(self) -> str:
        return self.label

    @property
    def keeps_order(self) -> bool:
        return all(len(core) <= 1 for core in self.loop.cores)

    def cores(self, lengths: Sequence[Any] | None = None) -> list[tuple[Any, ...]]:
        """Return the core shape of each input and output."""
        named = dict(zip(self.loop.names, self.lengths if lengths is None else lengths))
        return [tuple(named[name] for name in core) for core in self.loop.cores]

    def stack(self, shapes: Sequence[Shape]) -> Shape:
        """Return the stack's shape, given those of the operands."""
        stacks = (shape[: len(shape) - len(core)] for shape, core in zip(shapes[: self.ufunc.nin], self.loop.cores))
        return max(stacks, key=len)

    def infer(self, *operands: Value) -> list[Type]:
        stack, nin = self.stack([x.shape for x in operands]), self.ufunc.nin
        outputs = [Type((*stack, *core), dtype) for core, dtype in zip(self.cores()[nin:], self.loop.dtypes[nin:])]
        return [operands[0].type] * self.overwrites + outputs + [Type(stack, INT32)] * self.with_flags

    def verify(self, *operands: Value) -> None:
        stack, nin = self.stack([x.shape for x in operands]), self.ufunc.nin
        require(len(operands) == nin + self.is_padded * len(self.lengths), "has the wrong number of operands")
        for x, core, dtype in zip(operands[:nin], self.cores(), self.loop.dtypes):
            require(x.dtype == dtype and x.shape in (core, (*stack, *core)), "has an input that its loop does not take")

    def evaluate(self, *operands: NDArray) -> list[NDArray]:
        nin, stack = self.ufunc.nin, tuple(map(bound, self.stack([x.shape for x in operands])))
        inputs = [np.array(x) for x in operands[:nin]]
        outputs = [np.zeros((*stack, *core), dtype) for core, dtype in zip(self.cores()[nin:], self.loop.dtypes[nin:])]
        cores = self.cores([*map(int, operands[nin:])] if self.is_padded else None)
        padded: list[Any] = [*inputs, *outputs]
        arrays = [x[(..., *map(slice, core))] for x, core in zip(padded, cores)]
        flags = np.zeros(stack, INT32)
        if not self.with_flags:
            self.ufunc(*arrays, signature=as_registered(self.ufunc, self.loop.dtypes))
        for item in np.ndindex(stack) if self.with_flags else ():
            with np.errstate(all="call", call=lambda _, bits, item=item: flags.__setitem__(item, bits)):
                own = (x[(*item, ...)] if x.ndim > len(core) else x for x, core in zip(arrays, cores))
                self.ufunc(*own, signature=as_registered(self.ufunc, self.loop.dtypes))
        return inputs[:1] * self.overwrites + outputs + [flags] * self.with_flags

    def jvp(self, node: Node, tangents: Tangents) -> Sequence[Value | None]:
        return self._derivative(node).jvp(node, tangents)

    def gradient(self, node: Node, tape: Tape) -> None:
        self._derivative(node).gradient(node, tape)

    def _derivative(self, node: Node) -> Derivative:
        if self.is_padded:
            raise no_derivative(f"{self.label} of padded arrays, in a vmap over lengths that differ", node)
        if self.ufunc not in DERIVATIVES:
            raise no_derivative(self.label, node)
        return DERIVATIVES[self.ufunc]

    def batch(self, node: Node, batch: Batch) -> Sequence[Value]:
        inputs, lengths = node.operands[: self.ufunc.nin], node.operands[self.ufunc.nin :]
        if any(map(batch.varies, lengths)):
            remedy = "Give every example the same length, or call it in a loop over the examples."
            raise refusal(f"{self.label} of arrays whose length differs between the examples", remedy, node.location)
        stack, mapped = batch.shape(self.stack([x.shape for x in inputs])), []
        for position, (x, core) in enumerate(zip(inputs, self.cores())):
            is_shared = x.ndim == len(core) and not batch.varies(x) and not batch.is_shielding
            if is_shared and not (self.overwrites and position == 0):
                mapped.append(batch[x])
                continue
            new = batch.stretched(x, (*stack, *core))
            # What an example that is not running holds could keep a loop from ever converging.
            mapped.append(where(leading(batch.running, new.shape), new, 0) if batch.running else new)
        return emit_all(self, *mapped, *map(batch.__getitem__, lengths))

    def overwritten(self, operands: Sequence[Value]) -> range:
        return range(self.overwrites)

    def map_dims(self, convert: Callable[[Dim], Dim]) -> Self:
        return replace(self, lengths=tuple(map(convert, self.lengths)))

    def dims(self) -> Shape:
        return self.lengths

    def describe(self, *operands: Value) -> str:
        return f"loop={self.loop.function.name}" + " with_flags" * self.with_flags
