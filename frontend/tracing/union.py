"""Tagged unions: objects whose type or identity depends on the path that the program takes at run time."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import DType
from ixir.frontend.ir.graph import Type, Value
from ixir.frontend.ir.primitives import apply, where
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.context import active, current
from ixir.frontend.tracing.numbers import DTYPES, Number, WideInt
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.specialisation import can_specialise, concrete
from ixir.frontend.tracing.text import shown
from ixir.frontend.tracing.tracer import BINARY_OPERATORS, COMPARISONS, UNARY_OPERATORS, Tracer, dispatch

# A variable that has no value.
UNBOUND: Any = type("Unbound", (), {})()
# What a variable holds on a path where nothing can read it.
ABSENT: Any = type("Absent", (), {})()


def scalar_type(item: Any) -> tuple[DType, bool] | None:
    """Return a scalar's dtype, and whether it is a Python number. None for any other object."""
    if isinstance(item, Array):
        return (item.native_dtype, False) if item.is_scalar else None
    if isinstance(item, np.number | np.bool_):
        return item.dtype, False
    if isinstance(item, WideInt):
        return None
    kind = item.kind if isinstance(item, Number) else type(item)
    if kind is int and type(item) is int and not -(2**63) <= item < 2**63:
        return None
    return (DTYPES[kind], True) if kind in DTYPES else None


def per_alternative(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Split the unions among the arguments: call the function on each alternative, under a branch on the tag."""
    trace = current()
    return trace.hooks.split_unions(function, args, kwargs) if trace.has_unions else function(*args, **kwargs)


class TaggedUnion(Tracer):
    """The object `alternatives[tag]`, for a run-time `tag`. Each use is traced once for each alternative.

    A scalar among the alternatives also holds the value of each narrower one, converted. So a `total` that is first 0
    and then a float can be added to a float without a branch.
    """

    __slots__ = ("alternatives", "tag")

    def __init__(self, tag: Value, alternatives: Sequence[Any]) -> None:
        object.__setattr__(self, "tag", tag)
        object.__setattr__(self, "alternatives", tuple(alternatives))

    tag: Value
    alternatives: tuple[Any, ...]

    def selects(self, position: int) -> Value:
        """Emit the test that the tag selects this alternative."""
        return apply("equal", self.tag, position)

    def widened(self, dtype: DType) -> Array | None:
        """Return the value as a NumPy scalar of a dtype that all alternatives promote to, if that needs no branch."""
        types = [*map(scalar_type, self.alternatives)]
        if not all(types) or (dtype.kind not in "fc" and dtype != np.int64):
            return None
        held = (item for item, found in zip(self.alternatives, types) if found and found[0] == dtype)
        return next((Array.result(item.value) for item in held if isinstance(item, Tracer)), None)

    def merged(self) -> Array:
        """Return the selected elements as one array or NumPy scalar, for a use that needs no type or identity."""
        numeric = [item for item in self.alternatives if isinstance(item, Array) or scalar_type(item)]
        shapes = {item.dims if isinstance(item, Array) else () for item in self.alternatives}
        if len(numeric) < len(self.alternatives) or len(shapes) > 1:
            raise refusal("a value whose shape or kind depends on data", "Give it one shape and dtype on every path.")
        dtype = np.result_type(*map(_for_promotion, numeric))
        *rest, value = (dispatch(np.asarray, item, dtype).value for item in self.alternatives)
        for position, other in enumerate(rest):
            value = where(self.selects(position), other, value)
        first = self.alternatives[0]
        return Array.result(value, first.order if isinstance(first, Array) else None)

    @property
    def value(self) -> Value:
        return self.merged().value

    @property
    def graph_type(self) -> Type:
        return self.value.type

    @property
    def real_type(self) -> type:
        types = {*map(_real_type, self.alternatives)}
        return types.pop() if len(types) == 1 else _real_type(self.selected("a type"))

    def selected(self, use: str) -> Any:
        """Specialise on the tag, and return its alternative. `use` names the need for it in a refusal."""
        return self.alternatives[int(concrete(self.tag, use))]

    def concrete(self, use: str) -> Any:
        item = self.selected(use)
        return item.concrete(use) if isinstance(item, Tracer) else item

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if any(callable(getattr(kind, name, None)) for kind in map(_real_type, self.alternatives)):
            return lambda *args, **kwargs: per_alternative(Method(name), self, *args, **kwargs)
        if name in ("real", "imag") and all(isinstance(x, Array) and not x.is_scalar for x in self.alternatives):
            # These are lenses, which cannot leave a branch. Making one does no work, so it needs none.
            return TaggedUnion(self.tag, [getattr(item, name) for item in self.alternatives])
        return per_alternative(getattr, self, name)

    def __setattr__(self, name: str, new: Any) -> None:
        per_alternative(setattr, self, name, new)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return per_alternative(operator.call, self, *args, **kwargs)

    def __len__(self) -> int:
        return operator.index(per_alternative(len, self))

    def __iter__(self) -> Any:
        items = per_alternative(tuple, self)
        return iter(items.selected("a sequence's length") if isinstance(items, TaggedUnion) else items)

    def __hash__(self) -> int:
        return hash(self.selected("a dictionary key"))

    def _text(self, make: Callable[[Any], str]) -> str:
        if active.trace and can_specialise(self.tag):
            return make(self.selected("a string"))
        return shown(self, make, "<ixir traced value of one of several types>")

    def __repr__(self) -> str:
        return self._text(repr)

    def __format__(self, spec: str) -> str:
        return self._text(lambda item: format(item, spec))

    def __str__(self) -> str:
        return self._text(str)


def _for_promotion(item: Any) -> Any:
    """Return what `np.result_type` takes in place of an array or a number: a dtype, or a weak Python number."""
    if isinstance(item, Array | np.generic):
        return item.dtype
    return item.kind() if isinstance(item, Number) else item


def _real_type(item: Any) -> type:
    return item.real_type if isinstance(item, Tracer) else type(original(item))


def unions_in(item: Any) -> Iterator[TaggedUnion]:
    return tree.find(item, TaggedUnion, tree.plain_containers)


def narrowed(item: Any, union: TaggedUnion, position: int) -> Any:
    """Replace each union in `item` that shares the tag of `union` by its alternative at `position`."""

    def narrow(other: TaggedUnion) -> Any:
        is_same_choice = other.tag is union.tag and len(other.alternatives) == len(union.alternatives)
        return other.alternatives[position] if is_same_choice else other

    return tree.replaced(item, TaggedUnion, narrow)


@dataclass(frozen=True)
class Method:
    """Calls a method of its first argument."""

    name: str

    def __call__(self, item: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(item, self.name)(*args, **kwargs)


def _forward(name: str, function: Callable[..., Any]) -> None:
    setattr(TaggedUnion, f"__{name}__", lambda *args: per_alternative(function, *args))


def _forward_binary(name: str, function: Callable[[Any, Any], Any]) -> None:
    _forward(name, function)
    setattr(TaggedUnion, f"__r{name}__", lambda self, other: per_alternative(function, other, self))


for _name in (*BINARY_OPERATORS, "matmul"):
    _forward_binary(_name, getattr(operator, f"__{_name}__"))
    _forward(f"i{_name}", getattr(operator, f"__i{_name}__"))
for _name in (*COMPARISONS, *UNARY_OPERATORS, "getitem", "setitem"):
    _forward(_name, getattr(operator, f"__{_name}__"))
_forward_binary("divmod", divmod)
_forward("round", round)
