"""Guards: finding again, on each call, every Python object that the trace read, and checking that it still fits."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations
from numbers import Number
from operator import is_, itemgetter
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias, cast

import numpy as np

from ixir.frontend.ir.function import Executable
from ixir.frontend.ir.strides import dense_strides
from ixir.frontend.memory.host import Group, overlap_groups
from ixir.frontend.mirror.signatures import FLAGS, signature
from ixir.frontend.tracing.real_objects import MISSING

Fetch: TypeAlias = Callable[[Any], Any]
Condition: TypeAlias = Callable[[Any], Any]
# How an object was reached. It decides which numbers are run-time values; see `Mirror.varies`.
Role: TypeAlias = Literal["argument", "captured", "static"]

_MOST_COMPARED_IN_PAIRS = 4
_MOST_BOXES = 4096
_C_ORDER = 0x1  # among an array's flags
FUNCTION_PARTS = ("__defaults__", "__kwdefaults__", "__dict__")


def same_value(a: Any, b: Any) -> bool:
    """Compare for equality, but tell 1 from 1.0 and 0.0 from -0.0, and find NaN equal to itself."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, float | complex | np.ndarray | np.generic):
        x, y = np.asarray(a), np.asarray(b)
        return bool(x.shape == y.shape and x.dtype == y.dtype and x.tobytes() == y.tobytes())
    if isinstance(a, tuple | list | set | frozenset):
        return len(a) == len(b) and (all(map(is_, a, b)) or all(map(same_value, a, b)))
    if isinstance(a, dict):
        return same_value([*a.items()], [*b.items()])
    if isinstance(a, int) or not isinstance(a, range | Number | np.dtype):
        return bool(a == b)
    # Equal ranges may end at different stops, equal decimals have different digits, and equal dtypes other types.
    return bool(a == b) and repr(a) == repr(b)


def picker(registers: Sequence[int]) -> Callable[[list[Any]], tuple[Any, ...]]:
    """Return an `itemgetter` that always gives a tuple."""
    if not registers:
        return lambda objects: ()
    if len(registers) == 1:
        return lambda objects: (objects[registers[0]],)
    return itemgetter(*registers)


def _listed(registers: Iterable[int]) -> str:
    return "".join(f"o{register}, " for register in registers)


class _Boxes(dict[int, Any]):
    """The array for each length that has been passed lately, since making one takes longer than all its guards."""

    def __missing__(self, length: int) -> Any:
        if len(self) >= _MOST_BOXES:
            self.clear()
        return self.setdefault(length, np.array(length, np.int64))


_boxes = _Boxes()


class Bind(Protocol):
    def __call__(self, arguments: Sequence[Any], run: Executable | None = None, /) -> list[Any] | str:
        """Return a call's objects by register, or the path of something that no longer fits.

        Given a program to `run`, return its outputs in place of the objects, which spares a short call some time.
        """


class Source(NamedTuple):
    """Where the trace found an object."""

    register: int  # its position in the list of a call's objects
    path: str  # such as "model.layers[0]", for messages
    role: Role


class Guards:
    """Writes the function `bind`, which repeats the trace's reads on a later call and tests what it finds.

    Every call runs it, so it is straight-line Python. Each object has a *register*, the variable `o<n>`: first the
    arguments, and then the result of each fetch. A fetch comes after the tests that make it safe. If all tests pass,
    tracing again would give the same program.
    """

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.objects: list[Any] = [*arguments, MISSING]  # as the trace saw them; the last is any global's parent
        self.root = len(arguments)
        self._names: dict[str, Any] = {"ndarray": np.ndarray, "signature": signature, f"o{self.root}": MISSING}
        self._lines = [
            f"try: [{_listed(range(self.root))}] = arguments",
            "except ValueError: return 'the number of arguments'",
        ]
        self._signature_lines: dict[int, int | None] = {}  # by register, the line that tests its signature
        self._distinct: list[int] = []  # the registers that must hold different objects
        for register in range(self.root):
            self.require_signature(Source(register, "an argument", "argument"))

    def name(self, item: Any) -> str:
        """Return the name by which `bind` refers to a constant."""
        name = f"c{len(self._names)}"
        self._names[name] = item
        return name

    def _test(self, condition: str, path: str) -> None:
        self._lines.append(f"if not ({condition}): return {path!r}")

    def reach(self, parent: Source, fetch: Fetch, path: str) -> Source:
        """Give a register to `fetch(parent)`, which runs now and on each later call."""
        return self.reach_together([parent], fetch, path)

    def reach_together(self, parents: Sequence[Source], fetch: Callable[..., Any], path: str) -> Source:
        self.objects.append(fetch(*(self.objects[parent.register] for parent in parents)))
        given = _listed(parent.register for parent in parents)
        self._lines.append(f"o{len(self.objects) - 1} = {self.name(fetch)}({given})")
        return Source(len(self.objects) - 1, path, parents[0].role)

    def entry(self, namespace: Mapping[str, Any], name: str, path: str) -> Source:
        """Give a register to what a module or a class holds under a name, or to `MISSING`."""
        if sys.version_info >= (3, 15) and isinstance(lazy := namespace.get(name), types.LazyImportType):
            cast(dict[str, Any], namespace)[name] = lazy.resolve()  # as Python does at the name's first use
        self.objects.append(namespace.get(name, MISSING))
        self._lines.append(f"o{len(self.objects) - 1} = {self.name(namespace)}.get({name!r}, o{self.root})")
        return Source(len(self.objects) - 1, path, "captured")

    def constant(self, item: Any, path: str) -> Source:
        """Give a register to an object that is the same on every call."""
        register = len(self.objects)
        self.objects.append(item)
        self._names[f"o{register}"] = item
        if not isinstance(item, np.ndarray):
            self._signature_lines[register] = None
        return Source(register, path, "captured")

    def require(self, source: Source, holds: Condition) -> None:
        self.require_together([source], holds)

    def require_state(self, holds: Callable[[], Any], path: str) -> None:
        """Require a condition on something that is in no register, such as a setting."""
        self._test(f"{self.name(holds)}()", path)

    def require_together(self, sources: Sequence[Source], holds: Callable[..., Any]) -> None:
        self._test(f"{self.name(holds)}({_listed(source.register for source in sources)})", sources[0].path)

    def require_identical(self, source: Source) -> None:
        if self._signature_lines.get(source.register) == len(self._lines) - 1:
            self._lines.pop()  # identity implies the signature
        self._test(f"o{source.register} is {self.name(self.objects[source.register])}", source.path)

    def require_equal(self, source: Source, seen: Any) -> None:
        item, name = f"o{source.register}", self.name(seen)
        self._test(f"{item} is {name} or {self.name(same_value)}({item}, {name})", source.path)

    def require_function(self, source: Source) -> None:
        """Require the same code over the same globals, with nothing in the parts that are empty now."""
        item, seen = f"o{source.register}", self.objects[source.register]
        parts = ["__code__"] if item in self._names else ["__code__", "__globals__"]  # which cannot be assigned
        same = [f"{item}.{name} is {self.name(getattr(seen, name))}" for name in parts]
        empty = [f"not {item}.{name}" for name in FUNCTION_PARTS if not getattr(seen, name)]
        self._test(" and ".join([*same, *empty]), source.path)

    def require_signature(self, source: Source) -> None:
        if source.register in self._signature_lines:
            return
        item, seen = f"o{source.register}", signature(self.objects[source.register])
        test = f"signature({item}) == {self.name(seen)}"
        # The common cases are tested inline, which saves the call.
        if isinstance(self.objects[source.register], np.ndarray) and isinstance(seen, tuple):
            dtype, shape, strides, flags = seen
            same, mask = f"{item}.dtype is {self.name(dtype)} and {item}.shape == {shape}", FLAGS
            if min(shape, default=2) > 1 and strides == tuple(dtype.itemsize * x for x in dense_strides(shape)):
                mask, flags = mask | _C_ORDER, flags | _C_ORDER  # which then implies the strides
            else:
                same += f" and {item}.strides == {strides}"
            test = f"type({item}) is ndarray and {same} and {item}.flags.num & {mask} == {flags} or {test}"
        elif seen is int:
            test = f"type({item}) is int and {-(2**63)} <= {item} < {2**63}"
        elif isinstance(seen, type):
            test = f"type({item}) is {self.name(seen)}"
        self._signature_lines[source.register] = len(self._lines)
        self._test(test, source.path)

    def replace_signature(self, source: Source, condition: str) -> None:
        """Require a weaker condition in place of an array's signature."""
        line = self._signature_lines.get(source.register)
        self._test(condition, source.path)
        if line is None:
            self._signature_lines[source.register] = None
        else:
            self._lines[line] = self._lines.pop()

    def require_code(self, condition: str, path: str) -> None:
        """Require a Python expression to hold. It may use the registers, and assign variables for later ones."""
        self._test(condition, path)

    def boxed(self, variable: str, example: int, like: Source) -> Source:
        """Give a register to an integer variable of the guards, as an array."""
        self.objects.append(np.array(example, np.int64))
        self._lines.append(f"o{len(self.objects) - 1} = {self.name(_boxes)}[{variable}]")
        return like._replace(register=len(self.objects) - 1)

    def require_distinct(self, source: Source) -> None:
        self._distinct.append(source.register)

    def require_same(self, source: Source, first: Source) -> None:
        self._test(f"o{source.register} is o{first.register}", source.path)

    def require_overlaps(self, registers: Sequence[int], written: Sequence[int]) -> tuple[Group, ...]:
        """Require these arrays to overlap the written ones, given by their positions, as they do now."""
        groups = overlap_groups([self.objects[register] for register in registers], written)
        if written and len(registers) > 1:
            arrays = [f"o{register}" for register in registers]
            test = f"{self.name(overlap_groups)}([{', '.join(arrays)}], {list(written)}) == {groups}"
            # Distinct arrays that own their memory cannot overlap.
            owners = " and ".join(f"{array}.base is None" for array in arrays)
            self._test(test if groups else f"{owners} or {test}", "how the arrays overlap")
        return groups

    def compile(self, inputs: Iterable[int]) -> Bind:
        """End the trace, whose program reads these registers. The function keeps alive only what it compares with."""
        self._test_distinct()
        last = f"return [{_listed(range(len(self.objects)))}] if run is None else run(({_listed(inputs)}))"
        exec("\n    ".join(["def bind(arguments, run=None):", *self._lines, last]), self._names)
        bind: Bind = self._names.pop("bind")
        return bind

    def _test_distinct(self) -> None:
        """Objects of different types are distinct anyway, so test each type's by themselves."""
        by_type: dict[type, list[str]] = {}
        for register in self._distinct:
            item = self.objects[register]
            by_type.setdefault(np.ndarray if isinstance(item, np.ndarray) else type(item), []).append(f"o{register}")
        for names in by_type.values():
            if len(names) > _MOST_COMPARED_IN_PAIRS:
                ids = ", ".join(f"id({name})" for name in names)
                self._test(f"len({{{ids}}}) == {len(names)}", "which objects are the same")
            elif len(names) > 1:
                pairs = (f"{a} is not {b}" for a, b in combinations(names, 2))
                self._test(" and ".join(pairs), "which objects are the same")
