"""Free axes: inputs whose lengths and strides a program reads on each call, and the guards that go with that."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from ixir.frontend.errors import Restart, refusal, user_location
from ixir.frontend.ir.dtypes import INT64, NDArray
from ixir.frontend.ir.function import Pitch
from ixir.frontend.ir.graph import Dim, Extent, Shape, Value, bound
from ixir.frontend.ir.strides import Strides
from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.memory.spec import Spec
from ixir.frontend.mirror.guards import Guards, Source
from ixir.frontend.mirror.signatures import FLAGS
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.extents import Offset
from ixir.frontend.tracing.length_history import SHORTEST, Length
from ixir.frontend.tracing.sizes import Sizes, canonical
from ixir.frontend.tracing.specialisation import Example, Specialiser

_TYPICAL = 256  # what heuristics take a `Spec`'s free axis to be


@dataclass(eq=False)
class Symbol:
    """A free length: an input of the graph, and a variable of the guards. It stands for all of its `lengths`."""

    number: int
    extent: Extent
    example: int
    lengths: list[Length] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"s{self.number}"


class FreeLayout(NamedTuple):
    """An input with free axes."""

    shape: Shape
    strides: Strides  # with each free length at its bound
    pitches: tuple[Pitch, ...]
    byte_strides: tuple[Offset, ...]


class FreeAxes:
    """Makes a trace's symbols. `bind(source, value, number)` makes one an input of the graph."""

    def __init__(self, guards: Guards, bind: Callable[[Source, Value, int], None]) -> None:
        self._guards, self._bind, self._history = guards, bind, current().memory.lengths
        self._symbols: list[Symbol] = []
        self._named: dict[str, Symbol] = {}  # those of `Spec`s
        self._history.free = set()

    def has_free_axis(self, source: Source) -> bool:
        """Record an array's shape, and return whether any of its axes is free."""
        real = self._guards.objects[source.register]
        if self._history.dynamic is False or source.role == "static" or not isinstance(real, np.ndarray | DeviceArray):
            return False
        lengths = [Length(source.path, "length", axis, real.ndim) for axis in range(real.ndim)]
        for length, dim, stride in zip(lengths, real.shape, real.strides):
            self._history.see(length, dim)
            self._history.see(length._replace(kind="stride"), abs(stride) // real.itemsize)
        return real.size > 0 and any(map(self._history.may_be_free, lengths))

    def require_kind(self, source: Source) -> None:
        """Require of an array all that its signature does, but for its shape and its strides."""
        real, item, name = self._guards.objects[source.register], f"o{source.register}", self._guards.name
        dtype = name(real.dtype)
        kind = f"type({item}) is {name(type(real))} and ({item}.dtype is {dtype} or {item}.dtype == {dtype})"
        flags = f"{item}.flags.num & {FLAGS} == {real.flags.num & FLAGS}"
        self._guards.replace_signature(source, f"{kind} and {item}.ndim == {real.ndim} and {flags}")

    def layout(self, source: Source) -> FreeLayout:
        """Return the layout of an array whose strides are nested and not negative, and require it of later calls."""
        real: NDArray = self._guards.objects[source.register]
        item, steps = f"o{source.register}", [stride // real.itemsize for stride in real.strides]
        order = sorted(range(real.ndim), key=lambda axis: (steps[axis], real.shape[axis] != 1))
        leading = next(axis for axis in order[::-1] if real.shape[axis] > 1)
        dims: list[Symbol | int] = []
        for axis, dim in enumerate(real.shape):
            length, code = Length(source.path, "length", axis, real.ndim), f"{item}.shape[{axis}]"
            is_free = self._history.may_be_free(length)
            dims.append(self._symbol(source, length, code, dim, is_leading=axis == leading) if is_free else dim)

        pitches: dict[int, Pitch] = {}
        dense: Pitch = (1, ())  # the stride of an axis that follows the faster ones without a gap
        spans: list[str] = []
        for axis in order:
            stride, dim = Length(source.path, "stride", axis, real.ndim), dims[axis]
            if steps[axis] == self._example(dense):
                pitches[axis] = dense
            elif dim == 1 or not steps[axis] or not (dense[1] or self._history.has_varied(stride)):
                pitches[axis] = steps[axis], ()
            else:
                code = f"{item}.strides[{axis}] // {real.itemsize}"
                symbol = self._symbol(source, stride, code, steps[axis], least=2 * self._most(dense))
                pitches[axis] = 1, (symbol.number,)
            if dim != 1 and steps[axis]:
                if pitches[axis] != dense:
                    own, reach = self._code(pitches[axis]), " + ".join(spans) or "0"
                    self._guards.require_code(f"{reach} < {own} != {self._code(dense)}", source.path)
                factor, by = pitches[axis]
                spans.append(f"({_name(dim)} - 1) * {self._code(pitches[axis])}")
                dense = (factor * dim, by) if isinstance(dim, int) else (factor, (*by, dim.number))

        ordered = tuple(pitches[axis] for axis in range(real.ndim))
        in_bytes = [(factor * real.itemsize, by) for factor, by in ordered]
        shape, strides = ", ".join(map(_name, dims)), ", ".join(map(self._code, in_bytes))
        self._guards.require_code(f"{item}.shape == ({shape},) and {item}.strides == ({strides},)", source.path)
        extents_: list[Dim] = [dim if isinstance(dim, int) else dim.extent for dim in dims]
        return FreeLayout(tuple(extents_), (*map(self._most, ordered),), ordered, (*map(self._value, in_bytes),))

    def of_spec(self, source: Source) -> FreeLayout:
        """Return the layout of a `Spec`. Its free axes may have any length, since a module has no guards."""
        spec: Spec = self._guards.objects[source.register]
        dims = [dim if isinstance(dim, int) else self._declared(source, dim) for dim in spec.shape]
        free = (axis for axis, dim in enumerate(dims) if not isinstance(dim, int))
        self._history.declared.update(Length(source.path, "length", axis, len(dims)) for axis in free)
        pitches: list[Pitch] = [(1, ())]
        for dim in dims[:0:-1]:
            factor, by = pitches[0]
            pitches.insert(0, (factor * max(dim, 1), by) if isinstance(dim, int) else (factor, (*by, dim.number)))
        shape = tuple(dim if isinstance(dim, int) else dim.extent for dim in dims)
        return FreeLayout(shape, (*map(self._most, pitches),), tuple(pitches), ())

    def _declared(self, source: Source, name: str | None) -> Symbol:
        """Return the symbol of a name. One without gets a name that no identifier can spell."""
        name = name or f"?{len(self._symbols)}"
        if name not in self._named:
            low, most = self._history.spec_lengths
            count = Value((), INT64, interval=(low, most))
            self._named[name] = symbol = self._add(count, _TYPICAL)
            boxed = self._guards.constant(np.array(_TYPICAL), name)
            self._bind(boxed._replace(role=source.role), count, symbol.number)

            def refuse() -> None:
                axis = "a free axis" if name.startswith("?") else f"the free axis {name}"
                raise refusal(f"a use of the length of {axis} that Python needs now", "Give that axis a fixed length.")

            current().state(Specialiser).examples[count] = Example(np.array(_TYPICAL), refuse, boxed)
        return self._named[name]

    def _add(self, count: Value, example: int) -> Symbol:
        assert count.interval
        count.is_size = True
        current().state(Sizes).symbols.append(count)
        self._symbols.append(Symbol(len(self._symbols), Extent(count, count.interval[1]), example))
        return self._symbols[-1]

    def integer(self, source: Source) -> Value | None:
        """Return the symbol for an integer that gives a size, if it is free."""
        real, length = self._guards.objects[source.register], Length(source.path, "integer")
        if self._history.dynamic is False or type(real) not in (int, np.int64):
            return None
        self._history.see(length, int(real))
        if length not in self._history.sizes or not self._history.may_be_free(length):
            return None
        symbol = self._symbol(source, length, f"o{source.register}", int(real))
        self._guards.require_code(f"o{source.register} == {symbol.name}", source.path)
        return symbol.extent.count

    def gives_a_size(self, source: Source) -> None:
        """Record that an array's length depends on an integer, and restart if it may be free."""
        length = Length(source.path, "integer")
        is_integer = type(self._guards.objects[source.register]) in (int, np.int64)
        if is_integer and self._history.dynamic is not False and length not in self._history.sizes:
            self._history.sizes.add(length)
            if self._history.may_be_free(length):
                raise Restart

    def _symbol(
        self, source: Source, length: Length, code: str, example: int, *, is_leading: bool = True, least: int = 0
    ) -> Symbol:
        """Return the symbol for a length that the guards find by `code`. It is that of a twin, if there is one."""
        history = self._history
        history.free.add(length)
        for symbol in self._symbols if length.kind != "stride" else ():
            is_equal = symbol.example == example
            if is_equal and all(
                other.kind != "stride" and history.are_twins(length, other) for other in symbol.lengths
            ):
                symbol.lengths.append(length)
                return symbol
        most = max(history.bound(length, is_leading=is_leading and length.kind != "stride"), least)
        count = Value((), INT64, interval=(SHORTEST, most))
        symbol = self._add(count, example)
        symbol.lengths.append(length)
        self._guards.require_code(f"{SHORTEST} <= ({symbol.name} := {code}) <= {most}", f"the range of {length}")
        boxed = self._guards.boxed(symbol.name, example, source._replace(path=str(length).replace("`", "")))
        self._bind(boxed, count, symbol.number)

        def fix() -> None:
            reason = f"{user_location()} needs its value"
            history.fixed.update(dict.fromkeys(self._behind(symbol), reason))
            raise Restart

        current().state(Specialiser).examples[count] = Example(np.array(example), fix, boxed)
        return symbol

    def _behind(self, symbol: Symbol) -> list[Length]:
        """Return the lengths to fix for a symbol to go. A stride is free for as long as its array has a free axis."""
        first = symbol.lengths[0]
        if first.kind != "stride":
            return symbol.lengths
        return [Length(first.path, "length", axis, first.ndim) for axis in range(first.ndim)]

    def _example(self, pitch: Pitch) -> int:
        return pitch[0] * math.prod(self._symbols[number].example for number in pitch[1])

    def _most(self, pitch: Pitch) -> int:
        return pitch[0] * math.prod(bound(self._symbols[number].extent) for number in pitch[1])

    def _code(self, pitch: Pitch) -> str:
        return " * ".join([str(pitch[0]), *(self._symbols[number].name for number in pitch[1])])

    def _value(self, pitch: Pitch) -> Offset:
        total: Offset = pitch[0]
        total = reduce(extents.product, (self._symbols[number].extent for number in pitch[1]), total)
        return total if isinstance(total, int) else canonical(total)


def _name(dim: Symbol | int) -> str:
    return str(dim) if isinstance(dim, int) else dim.name
