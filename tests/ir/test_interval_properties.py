"""Every interval holds every value that the operation can give, on operands within theirs."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support.brute_force import examples

from ixir.frontend.ir import intervals
from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.dtypes import BOOL, INT64, limits
from ixir.frontend.ir.graph import PRIMITIVES, Extent, Primitive, Value
from ixir.frontend.ir.interpreter import Interpreter
from ixir.frontend.ir.primitives import (
    Broadcast,
    Constant,
    Elementwise,
    Index,
    Iota,
    Nonzero,
    Reduce,
    Reshape,
    Scan,
    Schema,
    Sort,
    Transpose,
    constant,
)
from ixir.frontend.ir.primitives.collective import ReplicaId
from ixir.frontend.ir.primitives.effects import Draw
from ixir.frontend.ir.primitives.elementwise import UFUNCS, result_dtype
from ixir.frontend.ir.primitives.reduction import REORDERABLE

DTYPES = [np.dtype(code) for code in ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")]
dtypes = st.sampled_from(DTYPES)


def has_loop(function, dtype):
    ufunc = getattr(np, function)
    return any(types.startswith(dtype.char * ufunc.nin + "->") for types in ufunc.types)


# Those with a loop of their own for some integers.
FUNCTIONS = sorted(function for function in UFUNCS if any(has_loop(function, dtype) for dtype in DTYPES))


@st.composite
def ranges(draw, dtype):
    """An interval and its members: all of a short one, and of a long one those near its ends and near 0."""
    low, high = limits(dtype)
    marks = [mark for mark in (0, 0, low, high, 8 * dtype.itemsize, high // 2, int(high**0.5)) if mark <= high]
    end = st.builds(lambda mark, step: min(max(mark + step, low), high), st.sampled_from(marks), st.integers(-4, 4))
    first = draw(end)
    first, last = sorted([first, draw(end | st.integers(first, min(first + 3, high)))])
    members = {mark + step for mark in (first, last, 0) for step in range(-4, 5)}
    return (first, last), sorted(member for member in members if first <= member <= last)


def assert_elementwise(op, operand_dtypes, drawn):
    """On every combination of members. What `fold` puts in the operation's place must give the same values."""
    grid = list(itertools.product(*(members for _, members in drawn)))
    columns = [np.array(column, dtype) for column, dtype in zip(zip(*grid), operand_dtypes)]
    with np.errstate(all="ignore"):
        results = op.evaluate(*columns)
    low, high = intervals.wrapped(intervals.exact(op.function, [interval for interval, _ in drawn]), op.dtype)
    assert low <= int(results.min()) <= int(results.max()) <= high
    inputs = [Value((len(grid),), dtype, interval=interval) for dtype, (interval, _) in zip(operand_dtypes, drawn)]
    with building(inputs) as graph:
        graph.outputs = [emit(op, *inputs)]
    np.testing.assert_array_equal(Interpreter().run(graph, columns)[0], results)


@pytest.mark.parametrize("function", FUNCTIONS)
@examples(40)
@given(st.data())
def test_a_ufunc(function, data):
    dtype = data.draw(st.sampled_from([dtype for dtype in DTYPES if has_loop(function, dtype)]))
    drawn = [data.draw(ranges(dtype)) for _ in range(getattr(np, function).nin)]
    assert_elementwise(Elementwise(function, result_dtype(function, dtype)), [dtype] * len(drawn), drawn)


@examples(150)
@given(st.data(), dtypes, dtypes)
def test_a_cast_a_choice_and_a_bounds_test(data, dtype, other):
    x, y = data.draw(ranges(dtype)), data.draw(ranges(dtype))
    assert_elementwise(Elementwise("cast", other), [dtype], [x])
    assert_elementwise(Elementwise("where", dtype), [BOOL, dtype, dtype], [data.draw(ranges(BOOL)), x, y])
    if dtype.kind == "i":
        size = data.draw(ranges(dtype).filter(lambda drawn: drawn[0][0] >= 0))
        assert_elementwise(Elementwise("in_range", BOOL), [dtype, dtype], [x, size])


class Inputs:
    """Graph inputs with intervals and run-time lengths, and arrays that fit them."""

    def __init__(self, data):
        self.draw, self.arrays = data.draw, {}

    def shape(self, least=1):
        return tuple(self.dim() for _ in range(self.draw(st.integers(least, 3))))

    def dim(self):
        most = self.draw(st.integers(0, 4))
        if not most or self.draw(st.booleans()):
            return most
        count = Value((), INT64, interval=(0, most))
        self.arrays[count] = self.draw(st.integers(0, most))
        return Extent(count, most)

    def length(self, dim):
        return self.arrays[dim.count] if isinstance(dim, Extent) else dim

    def array(self, shape, dtype=None):
        dtype = dtype or self.draw(dtypes)
        interval, members = self.draw(ranges(dtype))
        value, lengths = Value(shape, dtype, interval=interval), tuple(map(self.length, shape))
        self.arrays[value] = self.draw(arrays.arrays(dtype, lengths, elements=st.sampled_from(members)))
        return value


def gather(inputs):
    """Its indices may be out of range, as they are between a failed check and the end of its kernel."""
    x = inputs.array(inputs.shape())
    axis = inputs.draw(st.integers(0, x.ndim - 1))
    return Index(Schema(operand_dims=(axis,))), x, inputs.array(inputs.shape(0), INT64)


def reduction(inputs):
    x = inputs.array(inputs.shape())
    functions = sorted(function for function in REORDERABLE if "logical" not in function or x.dtype == BOOL)
    axes = inputs.draw(st.sets(st.integers(0, x.ndim - 1), min_size=1))
    return Reduce(inputs.draw(st.sampled_from(functions)), tuple(sorted(axes))), x


def literal(inputs):
    return (constant(inputs.draw(arrays.arrays(dtypes, st.integers(0, 3)))).op,)


CALLS = {
    Constant: literal,
    Iota: lambda inputs: (Iota(shape := inputs.shape(), inputs.draw(st.integers(0, len(shape) - 1))),),
    Reshape: lambda inputs: (Reshape((*(shape := inputs.shape())[::-1], 1)), inputs.array(shape)),
    Transpose: lambda inputs: (Transpose((1, 0)), inputs.array((inputs.dim(), inputs.dim()))),
    Broadcast: lambda inputs: (Broadcast((inputs.dim(), *(shape := inputs.shape(0)))), inputs.array(shape)),
    Index: gather,
    Reduce: reduction,
    Scan: lambda inputs: (Scan(inputs.draw(st.sampled_from(["add", "maximum"])), 0), inputs.array(inputs.shape())),
    Sort: lambda inputs: (Sort(inputs.draw(st.booleans())), inputs.array(inputs.shape())),
    Nonzero: lambda inputs: (Nonzero(), inputs.array(inputs.shape(), BOOL)),
}


@pytest.mark.parametrize("primitive", CALLS, ids=lambda primitive: primitive.name)
@examples(60)
@given(st.data())
def test_a_primitive(primitive, data):
    inputs = Inputs(data)
    with building() as graph:
        graph.outputs = list(emit_all(*CALLS[primitive](inputs)))
    graph.inputs = list(inputs.arrays)
    for value, array in zip(graph.outputs, Interpreter().run(graph, list(inputs.arrays.values()))):
        assert all(value.interval[0] <= int(item) <= value.interval[1] for item in array.flat)


def test_every_rule_for_intervals_is_tried():
    """A replica's number cannot be evaluated alone, nor can a draw. The tests of `pmap` and of effects cover them."""
    ruled = {primitive for primitive in PRIMITIVES if primitive.interval is not Primitive.interval}
    assert ruled <= {*CALLS, Elementwise, ReplicaId, Draw}
