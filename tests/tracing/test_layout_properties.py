"""A chain of views gives a layout that names the elements that NumPy's view has, and stays inside its frame."""

import math
from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided
from support.brute_force import examples
from support.random_programs import laid_out

from ixir.frontend.ir.builder import building
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Extent, Value, bounds
from ixir.frontend.ir.interpreter import Interpreter
from ixir.frontend.ir.strides import is_nested, reach
from ixir.frontend.memory.host import address
from ixir.frontend.tracing import storage
from ixir.frontend.tracing.context import Trace, running
from ixir.frontend.tracing.extents import resolve_slice
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.trace_memory import TraceMemory


class Views:
    """One view twice: as a layout and as NumPy's, of an array whose elements are their own offsets."""

    def __init__(self, rng, graph, run_time):
        self.rng, self.graph, self.run_time, self.inputs = rng, graph, run_time, {}
        shape = [rng.choice([1, 2, 3, 4, 4, 6, 6, 8, 0]) for _ in range(rng.randint(0, 3))]
        kind = rng.choice(["c", "c", "fortran", "permuted", "gapped", "reversed"])
        self.base = self.array = laid_out(shape, INT64, kind, rng.randrange(100))
        strides = tuple(stride // 8 for stride in self.base.strides)
        self.base[...] = sum(map(np.multiply, np.indices(shape), strides))
        with mock.patch.multiple(storage, current=mock.DEFAULT, spend=mock.DEFAULT):
            self.storage = storage.Storage(Value(tuple(shape), INT64), strides)
        self.layout = Layout.whole(self.storage)

    def integer(self, number):
        if number is None or not self.run_time or self.rng.random() < 0.5:
            return number
        self.inputs[value := Value((), INT64)] = number
        return value

    def known(self, item):
        item = item.count if isinstance(item, Extent) else item
        if not isinstance(item, Value):
            return item
        interpreter = Interpreter()
        interpreter.values.update((value, np.array(number)) for value, number in self.inputs.items())
        interpreter.run_nodes(self.graph.nodes)
        return int(interpreter.values[item])

    def axis(self):
        return self.rng.randrange(self.array.ndim)

    def slice(self):
        axis = self.axis()
        length, step = self.array.shape[axis], self.rng.choice([1, 1, 1, -1, 2, -2, 3, 9])
        start, stop = (self.rng.choice([None, None, self.rng.randint(-length - 1, length + 1)]) for _ in range(2))
        span = resolve_slice(self.integer(start), self.integer(stop), step, self.layout.shape[axis])
        return self.layout.sliced(axis, span), self.array[(*[slice(None)] * axis, slice(start, stop, step))]

    def select(self):
        if not (length := self.array.shape[axis := self.axis()]):
            return self.layout, self.array
        position = self.rng.randrange(length)
        return self.layout.selected(axis, self.integer(position)), self.array[(*[slice(None)] * axis, position, ...)]

    def insert(self):
        axis = self.rng.randint(0, self.array.ndim)
        return self.layout.inserted(axis), np.expand_dims(self.array, axis)

    def transpose(self):
        perm = self.rng.sample(range(self.array.ndim), self.array.ndim)
        return self.layout.transposed(perm), self.array.transpose(perm)

    def broadcast(self):
        shape = (*[2] * self.rng.randint(0, 1), *(3 if dim == 1 else dim for dim in self.layout.shape))
        return self.layout.broadcast(shape), np.broadcast_to(self.array, [*map(self.known, shape)])

    def diagonal(self):
        first, second = self.axis(), self.axis()
        if first == second:
            return self.layout, self.array
        array = self.array.diagonal(0, first, second)
        return self.layout.diagonal(first, second, array.shape[-1]), array

    def nest(self):
        """A view of the view's own axes, placed within it."""
        outer = self.layout
        with mock.patch.multiple(storage, current=mock.DEFAULT, spend=mock.DEFAULT):
            self.layout = Layout.whole(storage.Storage(Value(outer.shape, INT64), outer.strides))
        inner, array = self.rng.choice([self.slice, self.select, self.transpose, self.diagonal])()
        return inner.within(outer), array

    def reshape(self):
        """A run-time length stays in its place, and the axes after the last one are regrouped."""
        kept = max((axis + 1 for axis, dim in enumerate(self.layout.shape) if isinstance(dim, Extent)), default=0)
        size, rest = math.prod(self.layout.shape[kept:]), []
        for _ in range(self.rng.randint(0, 3)):
            rest.append(self.rng.choice([n for n in range(1, 13) if size // math.prod(rest) % n == 0]))
        rest.insert(self.rng.randint(0, len(rest)), size // math.prod(rest))
        layout = self.layout.reshaped(self.storage, (*self.layout.shape[:kept], *rest))
        array = self.array.reshape(*self.array.shape[:kept], *rest)
        is_view = not array.size or np.shares_memory(array, self.base)
        assert is_view if layout else kept or not is_view
        return (layout, array) if layout else (self.layout, self.array)

    def step(self):
        of_an_axis = [self.slice, self.slice, self.slice, self.select, self.diagonal, self.nest]
        views = [self.insert, self.transpose, self.broadcast, self.reshape, self.reshape]
        self.layout, self.array = self.rng.choice(views + of_an_axis * bool(self.array.ndim))()

    def assert_alike(self):
        layout, array, frame = self.layout, self.array, self.layout.frame
        assert tuple(map(self.known, layout.shape)) == array.shape
        assert all(length <= most for length, most in zip(array.shape, bounds(layout.shape)))
        if not array.size:
            return
        places = np.indices(array.shape)
        offsets = self.known(layout.first()) + sum(map(np.multiply, places, layout.strides))
        np.testing.assert_array_equal(offsets, array)
        for k, (start, length) in enumerate(zip(layout.starts, frame.shape)):
            coordinates = self.known(start) + sum(place * axis.steps[k] for place, axis in zip(places, layout.axes))
            assert 0 <= np.min(coordinates) <= np.max(coordinates) < length
        first, strides = layout.in_bytes(self.storage)
        assert self.known(first) == address(array) - address(self.base)
        assert all(n == 1 or ours == theirs for n, ours, theirs in zip(array.shape, strides, array.strides))


@examples(500)
@given(st.randoms(use_true_random=True), st.booleans())
def test_a_chain_of_views(rng, run_time):
    with building() as graph, running(Trace(TraceMemory())):
        views = Views(rng, graph, run_time)
        for _ in range(rng.randint(1, 7)):
            views.step()
            views.assert_alike()


@examples(500)
@given(st.randoms(use_true_random=True))
def test_any_strides_that_stay_in_the_array(rng):
    with building() as graph:
        views = Views(rng, graph, run_time=False)
    shape = tuple(rng.randint(1, 4) for _ in range(rng.randint(1, 3)))
    strides = tuple(rng.choice([1, -1]) * rng.choice([0, 1, 1, 2, 3, 4, 6, 8]) for _ in shape)
    (low, high), (least, most) = reach(shape, strides), reach(views.storage.shape, views.storage.strides)
    if views.storage.is_dense and views.base.size and high - low <= most - least:
        first = rng.randint(least - low, most - high)
        views.layout = Layout.strided(views.storage, first, shape, strides)
        views.array = as_strided(views.base.ravel("K")[first:], shape, [8 * stride for stride in strides])
        views.assert_alike()


@examples(200)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 9)), max_size=3))
def test_the_reach_of_strides_and_whether_they_are_nested(axes):
    shape, strides = tuple(dim for dim, _ in axes), tuple(stride for _, stride in axes)
    offsets = np.ravel(sum(map(np.multiply, np.indices(shape), strides)))
    assert reach(shape, strides) == (offsets.min(), offsets.max())
    assert not is_nested(shape, strides) or len(set(offsets)) == len(offsets)
