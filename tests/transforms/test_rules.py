"""Each primitive's gradient against finite differences, and its batching against a Python loop."""

import functools
import itertools

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS
from support.transform_cases import CASES, arguments
from support.transform_oracles import assert_close, finite_differences, floats, interpreted, looped, weighted

import ixir as ix
from ixir.frontend.ir.graph import PRIMITIVES, Primitive
from ixir.frontend.ir.primitives.derivatives import DERIVATIVES
from ixir.frontend.ir.primitives.elementwise import UFUNCS

# test_pmap.py and test_replicas.py have these.
ACROSS_EXAMPLES = {"all_reduce", "all_gather", "permute", "replica_id", "map"}
# test_library_rules.py and test_loop_gradients.py have these.
NATIVE = {"ufunc", "draw", "callback"}
# These never leave a transform. test_custom_rules.py has them.
MARKERS = {"surrogate", "custom_rule"}
COMPOUND = [name for name in CASES if name.removeprefix("complex ") not in UFUNCS]


def stacked_arguments(name, in_axes):
    examples = [arguments(name, seed) for seed in range(4)]
    return [rows[0] if axis is None else np.stack(rows, axis) for rows, axis in zip(zip(*examples), in_axes)]


@pytest.mark.parametrize("primitive", PRIMITIVES, ids=lambda primitive: primitive.name)
def test_every_primitive_has_its_rules(primitive):
    for rule in ("infer", "jvp", "gradient", "batch"):
        assert getattr(primitive, rule) is not getattr(Primitive, rule), f"{primitive.name} has no {rule} rule"


def test_every_function_of_floats_has_a_derivative():
    for name in UFUNCS:
        ufunc = getattr(np, name)
        if any(signature[-1] in "dD" for signature in ufunc.types):
            assert len(DERIVATIVES[name]) == ufunc.nin


def test_the_cases_reach_every_primitive():
    programs = (ix.trace(CASES[name][0], *arguments(name)) for name in COMPOUND)
    reached = {node.op.name for program in programs for node in program._function.graph.walk()}
    assert reached | ACROSS_EXAMPLES | NATIVE | MARKERS == {primitive.name for primitive in PRIMITIVES}


@pytest.mark.parametrize("name", CASES)
def test_first_and_second_derivatives(name):
    args, loss = arguments(name), weighted(CASES[name][0])
    gradient = ix.grad(loss, floats(args))
    assert_close(interpreted(gradient)(*args), finite_differences(loss, args))
    slope = weighted(lambda *args: np.concatenate([np.ravel(part) for part in gradient(*args)]))
    assert_close(interpreted(ix.grad(slope, floats(args)))(*args), finite_differences(interpreted(slope), args), 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_forward_mode_agrees_with_reverse_mode_to_second_order(name):
    args, loss = arguments(name), weighted(CASES[name][0])
    numbers, directions = floats(args), arguments(name, seed=1)

    def along(function, *args):
        def of_floats(*own):
            return function(*(own[numbers.index(i)] if i in numbers else x for i, x in enumerate(args)))

        return ix.jvp(of_floats, [args[i] for i in numbers], [directions[i] for i in numbers])[1]

    def by_reverse(*args):
        return sum([(g * directions[i]).real.sum() for i, g in zip(numbers, ix.grad(loss, numbers)(*args))])

    def all_ways(*args):
        slope = functools.partial(along, loss)
        second = ix.grad(slope, numbers)(*args), along(ix.grad(loss, numbers), *args)
        return slope(*args), by_reverse(*args), *second, ix.grad(by_reverse, numbers)(*args)

    forward, reverse, reverse_of_forward, forward_of_reverse, twice_reverse = interpreted(all_ways)(*args)
    assert_close([forward, reverse_of_forward, forward_of_reverse], [reverse, twice_reverse, twice_reverse], 1e-9)


@pytest.mark.parametrize("name", CASES)
def test_batching_of_each_subset_of_the_arguments(name):
    function, *kinds = CASES[name]
    for in_axes in itertools.product((0, None), repeat=len(kinds)):
        if 0 in in_axes:
            in_axes = tuple(-1 if axis == 0 and None in in_axes else axis for axis in in_axes)
            args = stacked_arguments(name, in_axes)
            assert_close(interpreted(ix.vmap(function, in_axes))(*args), looped(function, in_axes)(*args), 1e-12)


@pytest.mark.parametrize(
    ("name", "back_end"), [*((name, "fused") for name in COMPOUND), *((name, "stablehlo") for name in COMPOUND[::2])]
)
def test_compiled_gradients_of_each_example(name, back_end):
    function, *kinds = CASES[name]
    args, loss = stacked_arguments(name, [0] * len(kinds)), weighted(function)
    expected = looped(lambda *row: finite_differences(loss, [*map(np.asarray, row)]), [0] * len(args))(*args)
    assert_close(ALL_BACK_ENDS[back_end](ix.vmap(ix.grad(loss, floats(args))))(*args), expected)


@pytest.mark.parametrize("name", COMPOUND)
def test_gradients_of_a_batch(name):
    function, *kinds = CASES[name]
    in_axes = (None, *[0] * (len(kinds) - 1)) if len(kinds) > 1 else (0,)
    args = stacked_arguments(name, in_axes)
    got = interpreted(ix.grad(weighted(ix.vmap(function, in_axes)), floats(args)))(*args)
    assert_close(got, finite_differences(weighted(looped(function, in_axes)), args))
