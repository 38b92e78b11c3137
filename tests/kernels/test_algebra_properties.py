"""The index algebra simplifies without changing any value, even where int64 wraps."""

import math
import operator

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.brute_force import examples, int64, points, value_of

from ixir.dialect_emitters.kernels.algebra import Substitution, apply, linear, ravel, stride, unravel
from ixir.dialect_emitters.kernels.expr import Const, Element, Parameter, Var, find
from ixir.dialect_emitters.kernels.loops import merged, replaced, strip_mined, undivided
from ixir.dialect_emitters.kernels.lowering import selected
from ixir.frontend.ir.dtypes import INT64, limits
from ixir.frontend.ir.graph import Extent, Value
from ixir.frontend.ir.primitives import Positions, Schema

FUNCTIONS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": lambda x, y: x // y if y else 0,
    "remainder": lambda x, y: x % y if y else 0,
    "minimum": min,
    "maximum": max,
}
LOW, HIGH = limits(INT64)
SMALL = [*[2, 3, 4, 6, 8, 12, 24] * 4, *range(-13, 14)]
HUGE = [LOW, LOW + 1, HIGH, HIGH - 1, 2**62, 2**31, 3 * 2**60, -(2**62)]
randoms = st.randoms(use_true_random=True)


def formula_of(rng, numbers, depth=3):
    """A tree such as `("add", "i", 3)`, rich in the divisions and the digits that reshapes make."""
    if not depth or rng.random() < 0.1:
        return rng.choice([*"iiijjp", rng.choice(numbers)])
    x, y, number = formula_of(rng, numbers, depth - 1), formula_of(rng, numbers, depth // 2), rng.choice(numbers)
    quotient, remainder = ("floor_divide", x, number), ("remainder", x, number)
    return rng.choice(
        [
            *[quotient, remainder, ("add", ("multiply", x, number), y)] * 2,
            ("add", ("multiply", quotient, number ^ (rng.random() < 0.2)), remainder),
            (rng.choice(sorted(FUNCTIONS)), x, rng.choice([y, number])),
        ]
    )


def built(formula, variables):
    if isinstance(formula, tuple):
        return apply(formula[0], *(built(part, variables) for part in formula[1:]))
    return variables[formula] if isinstance(formula, str) else Const(formula)


def computed(formula, values):
    if isinstance(formula, tuple):
        return int64(FUNCTIONS[formula[0]](*(computed(part, values) for part in formula[1:])))
    return values.get(formula, formula)


def loop(length):
    return Var(Const(length), length)


def space_of(rng, numbers):
    """Two loops and a parameter by name, and all their values."""
    i, j = loop(rng.randint(1, 9)), loop(rng.randint(1, 5))
    p = Parameter(tuple(sorted(rng.choices(numbers, k=2))))
    samples = {*p.range, rng.randint(*p.range)}
    return {"i": i, "j": j, "p": p}, [point for sample in samples for point in points((i, j), {p: sample})]


def by_name(variables, point):
    return {name: point[variable] for name, variable in variables.items()}


@examples(1000)
@given(randoms, st.sampled_from([SMALL, SMALL + HUGE * 3]))
def test_simplifying_keeps_the_value_and_a_stride_is_the_step_between_neighbours(rng, numbers):
    formula, (variables, everywhere) = formula_of(rng, numbers), space_of(rng, numbers)
    expr, i = built(formula, variables), variables["i"]
    step = stride(expr, i)
    for point in everywhere:
        values = by_name(variables, point)
        assert value_of(expr, point) == computed(formula, values)
        assert step is None or computed(formula, values) == int64(
            computed(formula, values | {"i": 0}) + step * point[i]
        )


@examples(150)
@given(randoms, st.sampled_from([SMALL, SMALL + HUGE * 3]))
def test_substituting_is_composing(rng, numbers):
    outer, inner = formula_of(rng, numbers, 2), formula_of(rng, numbers, 2)
    (variables, everywhere), hole = space_of(rng, numbers), Parameter((LOW, HIGH))
    expr = Substitution({hole: built(inner, variables)})(built(outer, variables | {"i": hole}))
    for point in everywhere:
        values = by_name(variables, point)
        assert value_of(expr, point) == computed(outer, values | {"i": computed(inner, values)})


@st.composite
def shapes_of(draw, size):
    shape = []
    for _ in range(draw(st.integers(0, 3))):
        shape.append(draw(st.sampled_from([n for n in range(1, size + 1) if size // math.prod(shape) % n == 0])))
    return [*shape, size // math.prod(shape)]


@examples(100)
@given(st.data(), st.sampled_from([12, 24, 30, 36, 64]))
def test_a_chain_of_reshapes_and_transposes_reads_what_numpy_reads(data, size):
    """From the result backwards, as fusion substitutes coordinates."""
    position, expected, chain = loop(size), np.arange(size), []
    for _ in range(data.draw(st.integers(1, 4))):
        shape = data.draw(shapes_of(size))
        chain.append((shape, data.draw(st.permutations(range(len(shape))))))
        expected = expected.reshape(shape).transpose(chain[-1][1]).ravel()
    offset = position
    for shape, perm in reversed(chain):
        coordinates = unravel(offset, [Const(shape[axis]) for axis in perm])
        offset = ravel([coordinates[perm.index(axis)] for axis in range(len(shape))], [*map(Const, shape)])
    assert [value_of(offset, point) for point in points([position])] == expected.tolist()
    if all(perm == sorted(perm) for _, perm in chain):
        assert offset is position


@examples(150)
@given(randoms, st.integers(1, 5), st.booleans())
def test_reshaping_loops_keeps_the_order_of_the_values(rng, size, is_dense):
    formula, (variables, (known, *_)) = formula_of(rng, SMALL, 2), space_of(rng, SMALL)
    i, j, p = variables.values()
    expr = built(formula, variables | ({"i": linear([(i, j.bound), (j, 1)]), "j": p} if is_dense else {}))
    strip, within, position = strip_mined(i, size)
    nests = [merged((i, j), [expr]), undivided((i, j), [expr])]
    nests.append((replaced((i, j), i, strip, within), [Substitution({i: position})(expr)]))
    expected = [value_of(expr, point) for point in points((i, j), {p: known[p]})]
    for loops, (changed,) in nests:
        assert [value_of(changed, point) for point in points(loops, {p: known[p]})] == expected


@examples(200)
@given(st.data(), st.sampled_from(["i1", "i2", "i4", "i8", "u1", "u4", "u8"]).map(np.dtype), st.booleans())
def test_a_gather_reads_what_a_good_index_names_and_stays_inside_for_a_bad_one(data, dtype, is_ragged):
    low, high = limits(dtype)
    most = data.draw(st.sampled_from([n for n in (1, 2, 5, 100, 127, 255, 2**31 - 1, 2**31, 2**40) if n <= high]))
    length = data.draw(st.integers(0, most)) if is_ragged else most
    marks = st.sampled_from([0, length, -length, most, -most, low, high, 2**32, -(2**32)])
    indices = st.builds(lambda mark, step: min(max(mark + step, low), high), marks, st.integers(-2, 2))
    samples = data.draw(st.lists(indices, min_size=1, max_size=4))
    key, count = Value((), dtype, interval=(min(samples), max(samples))), Value((), INT64, interval=(0, most))
    (place,) = selected(Schema(operand_dims=(0,)), (Extent(count, most) if is_ragged else most,), [key], [])
    for index in samples:
        found = value_of(place, {Element(key): index, Element(count): length})
        assert found == index % length if -length <= index < length else 0 <= found < max(length, 1)


@examples(150)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=6), st.integers(1, 3), st.integers(1, 3), st.integers(0, 5))
def test_a_static_list_as_a_formula(entries, repeats, cycles, first):
    line = np.tile(np.repeat(entries, repeats), cycles) + first
    position = loop(line.size)
    (place,) = selected(Schema(lists=(Positions.of(0, line),)), (9,), [], [position])
    if not find(Element, [place]):
        assert [value_of(place, point) for point in points([position])] == line.tolist()
