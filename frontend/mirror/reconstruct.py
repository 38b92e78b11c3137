"""Recipes that build real Python objects from a program's outputs: results, and what mutations store."""

from __future__ import annotations

import types
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from ixir.frontend.errors import Location, refusal
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.ir.graph import Value
from ixir.frontend.mirror.containers import stored_items
from ixir.frontend.mirror.instances import rebuild
from ixir.frontend.mirror.libraries import Forbidden, library_twin
from ixir.frontend.mirror.mirror import Mirror
from ixir.frontend.mirror.mutations import Mutation
from ixir.frontend.mirror.output_aliasing import OutputAliasing
from ixir.frontend.mirror.outputs import CallOutputs, MutationReplay, Outputs, Recipe
from ixir.frontend.numpy.attributes import Flags
from ixir.frontend.numpy.flat import Flat
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.numbers import Number
from ixir.frontend.tracing.real_objects import is_immutable, original
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.tracing.text import Text
from ixir.frontend.tracing.tracer import Assembled
from ixir.frontend.tracing.union import TaggedUnion


def _parts(item: Any, mirror: Mirror) -> list[Any]:
    if isinstance(item, Assembled):
        return item.parts()
    if isinstance(item, TaggedUnion):
        return list(item.alternatives)
    if not isinstance(item, dict | frozenset) and (children := tree.collections(item)) is not None:
        return [child for _, child in children]
    attributes = vars(item).values() if type(item) in mirror.classes.originals else ()
    return [*attributes, *chain.from_iterable(stored_items(item) if isinstance(item, dict) else ())]


def leaf_tracers(item: Any, mirror: Mirror, ancestors: tuple[int, ...] = ()) -> list[Array | Number | TaggedUnion]:
    """Return the tracers in a result, in order. A tagged union comes before its alternatives."""
    if isinstance(item, Array | Number) and not isinstance(item, Assembled):
        return [item]
    parts = [] if id(item) in ancestors else _parts(item, mirror)
    union = [item] if isinstance(item, TaggedUnion) else []
    return [*union, *(leaf for part in parts for leaf in leaf_tracers(part, mirror, (*ancestors, id(item))))]


def leaf_values(item: Any, mirror: Mirror) -> list[Value]:
    """Return the value of each tracer in a result. That of a tagged union is its tag."""
    return [leaf.tag if isinstance(leaf, TaggedUnion) else leaf.value for leaf in leaf_tracers(item, mirror)]


class Results:
    """Makes the recipes for what a function returns and stores, and collects the outputs that they need.

    The recipes keep identity. A twin gives the caller's own object, and an object that occurs twice is built once.
    """

    def __init__(self, mirror: Mirror, roots: list[Any], location: Location) -> None:
        """`roots` are all the objects that recipes will be asked for."""
        self._mirror, self._location = mirror, location
        self.outputs = Outputs()
        self._arrays = OutputAliasing(self.outputs, mirror.inputs.bindings)
        self._recipes: dict[int, Recipe] = {}
        self._occurrences: Counter[int] = Counter()
        self._count(roots, set())

    @property
    def storages(self) -> Collection[Storage]:
        """The storage that the results hold."""
        return self._arrays.views.keys()

    def _parts(self, item: Any) -> list[Any]:
        return _parts(item, self._mirror) if self._mirror.origin(item) is None else []

    def _count(self, item: Any, ancestors: set[int]) -> None:
        """Count the occurrences of each object, and the views of each storage."""
        if id(item) in ancestors:
            raise refusal("a result that contains itself", "Return a tree of containers.", self._location)
        self._occurrences[id(item)] += 1
        if self._occurrences[id(item)] > 1:
            return
        if isinstance(item, Array):
            self._arrays.views.update(item.storage.lineage())
        for part in self._parts(item):
            self._count(part, ancestors | {id(item)})

    def shortcut(self, item: Any) -> Callable[[list[NDArray]], Any] | None:
        """Return a quicker form of an item's recipe, if it is None, an output as it is, or a tuple of such."""
        if item is None:
            return lambda outputs: None
        if isinstance(item, Array) and (position := self._arrays.scalars.get(id(item))) is not None:
            return lambda outputs: outputs[position][()]
        is_tuple = type(item) is tuple and len(item) > 1 and self._mirror.origin(item) is None
        positions = [self._arrays.plain.get(id(part)) for part in (item if is_tuple else [item])]
        return None if None in positions else itemgetter(*positions)

    def replay(self, mutation: Mutation) -> MutationReplay:
        """Return a function that makes a mutation on one call's real objects."""
        register, apply, arguments = mutation.target.register, mutation.apply, [*map(self.recipe, mutation.arguments)]
        return lambda call: apply(call.objects[register], *[argument(call) for argument in arguments])

    def recipe(self, item: Any) -> Recipe:
        key = id(item)
        if self._occurrences[key] < 2 or is_immutable(item):
            return self._new_recipe(item)
        if key not in self._recipes:
            build = self._new_recipe(item)

            def once(call: CallOutputs) -> Any:
                if key not in call.built:
                    call.built[key] = build(call)
                return call.built[key]

            self._recipes[key] = once
        return self._recipes[key]

    def _new_recipe(self, item: Any) -> Recipe:
        if isinstance(item, TaggedUnion):
            tag, recipes = self.outputs.integer(item.tag), [*map(self.recipe, item.alternatives)]
            return lambda call: recipes[tag(call)](call)
        if source := self._mirror.origin(item):
            register = source.register
            return lambda call: call.objects[register]
        if isinstance(item, Number) and not isinstance(item, Assembled):
            position = self.outputs.add(item.value)
            return lambda call: call.outputs[position].item()
        if isinstance(item, Array):
            return self._arrays.recipe(item)
        if isinstance(item, np.ndarray):
            return lambda call: item.copy("K")
        if isinstance(item, Text):
            remedy = "Return the value, and format it outside."
            raise refusal("a string made from a traced value", remedy, self._location)
        originals = self._mirror.classes.originals
        if make := _constructor(item, originals.get(type(item))):
            parts = [self.recipe(part) for part in self._parts(item)]
            return lambda call: make([part(call) for part in parts])
        real = originals.get(item, item) if isinstance(item, type) else original(item)
        if isinstance(item, Forbidden):
            raise item.refusal_at(self._location)
        is_traced = isinstance(item, Flags | Flat | types.FunctionType)
        if is_traced or (real is item and library_twin(real, "") is not real):
            raise refusal(
                f"a {type(item).__name__} that outlives the call",
                "Return or store only arrays, numbers, strings, containers and instances of your own classes.",
                self._location,
            )
        return lambda call: real


def _constructor(item: Any, cls: type | None) -> Callable[[list[Any]], Any] | None:
    """Return a function that makes a container or an instance of `cls` from its parts. None for any other object."""
    if isinstance(item, Assembled):
        return item.assembler()
    kind: Any = cls or type(item)
    if kind is tuple:
        return tuple
    if isinstance(item, tuple) or kind is slice:
        return lambda parts: tree.build(kind, dict(enumerate(parts)))
    if cls is not None:
        names, is_own = list(vars(item)), vars(item) is item
        return lambda parts: rebuild(kind, dict(zip(names, parts)), _paired(parts[len(names) :]), is_own_dict=is_own)
    if isinstance(item, dict):
        factory = [original(item.default_factory)] if isinstance(item, defaultdict) else []
        return lambda parts: kind(*factory, _paired(parts))
    if kind is deque:
        return partial(deque, maxlen=item.maxlen)
    return kind if kind in (list, set) else None


def _paired(parts: list[Any]) -> dict[Any, Any]:
    return dict(zip(parts[::2], parts[1::2]))
