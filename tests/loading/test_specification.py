"""What JAX does not emit, against the reference interpreter: any dimension numbers, comparators and regions."""

import os

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS
from support.reference import reference

import ixir as ix

EXAMPLES = int(os.environ.get("IXIR_TEST_EXAMPLES", 40))


def tensor(shape, element="i64"):
    return f"tensor<{''.join(f'{n}x' for n in shape)}{element}>"


def assert_like_the_reference(body, args, results, compiled=True):
    names = {"f": "f64", "i": "i64"}
    parameters = ", ".join(f"%{name}: {tensor(x.shape, names[x.dtype.kind])}" for name, x in zip("xyz", args))
    returned = ", ".join(f"%r#{i}" for i in range(len(results)))
    kinds = ", ".join(results)
    text = f"func.func @main({parameters}) -> ({kinds}) {{\n%r:{len(results)} = {body}\nreturn {returned} : {kinds} }}"
    loaded, expected = ix.load(text), reference(text, args)
    for run in (ALL_BACK_ENDS["interpreter"](loaded), loaded)[: 1 + compiled]:
        got = run(*args)
        for ours, theirs in zip(got if len(results) > 1 else [got], expected):
            np.testing.assert_array_equal(ours, theirs, text)


@pytest.mark.parametrize("seed", range(EXAMPLES))
def test_gather_and_scatter_with_any_dimension_numbers(seed):
    rng = np.random.default_rng(seed)
    shuffled = lambda items: rng.permutation(list(items)).astype(int).tolist()  # noqa: E731
    shape = rng.integers(1, 5, rng.integers(1, 4)).tolist()
    roles = rng.choice(["batching", "collapsed", "window"], len(shape), p=[0.2, 0.35, 0.45])
    roles[rng.integers(len(shape))] = rng.choice(["collapsed", "window"])  # the reference needs an index
    batching, collapsed, window = (
        np.flatnonzero(roles == role).tolist() for role in ("batching", "collapsed", "window")
    )
    lengths = [int(rng.integers(1, n + 1)) if axis in window else 1 for axis, n in enumerate(shape)]
    started = shuffled(axis for axis in collapsed + window if rng.random() < 0.7)
    batch = rng.integers(1, 4, len(batching) + rng.integers(0, 3)).tolist()
    places = shuffled(range(len(batch)))[: len(batching)]
    for axis, place in zip(batching, places):
        batch[place] = shape[axis]
    started = started or (collapsed + window)[:1]
    vector = int(rng.integers(len(batch) + 1))
    is_implicit = len(started) == 1 and vector == len(batch) and rng.random() < 0.5
    indices = rng.integers(-2, 5, batch if is_implicit else [*batch[:vector], len(started), *batch[vector:]])
    own = [place + (place >= vector) for place in places]
    offsets, selected = sorted(shuffled(range(len(batch) + len(window)))[: len(window)]), list(batch)
    for place, axis in zip(offsets, window):
        selected.insert(place, lengths[axis])
    x, new = rng.integers(0, 99, shape), rng.integers(0, 99, selected)
    types = f"{tensor(shape)}, {tensor(indices.shape)}"
    gather = f""""stablehlo.gather"(%x, %y) {{dimension_numbers = #stablehlo.gather<offset_dims = {offsets},
        collapsed_slice_dims = {collapsed}, operand_batching_dims = {batching}, start_indices_batching_dims = {own},
        start_index_map = {started}, index_vector_dim = {vector}>, slice_sizes = array<i64: {str(lengths)[1:-1]}>}}
        : ({types}) -> {tensor(selected)}"""
    assert_like_the_reference(gather, [x, indices], [tensor(selected)], seed % 8 == 0)
    # The order of repeats is open, so each of these gives the same in any order.
    combine = ["add %a, %b", "maximum %b, %a", "subtract %a, %b", "constant dense<-1>", "convert %b"][seed % 5]
    scatter = f""""stablehlo.scatter"(%x, %y, %z) ({{ ^bb0(%a: tensor<i64>, %b: tensor<i64>):
        %c = stablehlo.{combine} : tensor<i64>
        stablehlo.return %c : tensor<i64> }}) {{scatter_dimension_numbers = #stablehlo.scatter<
        update_window_dims = {offsets}, inserted_window_dims = {collapsed}, input_batching_dims = {batching},
        scatter_indices_batching_dims = {own}, scatter_dims_to_operand_dims = {started}, index_vector_dim = {vector}>}}
        : ({types}, {tensor(selected)}) -> {tensor(shape)}"""
    new = np.full_like(new, -7) if seed % 5 == 4 else new
    assert_like_the_reference(scatter, [x, indices, np.asarray(new)], [tensor(shape)], seed % 8 == 0)


S, FLAG = "tensor<i64>", "tensor<i1>"
COMPARATORS = {
    "descending": f"%p = stablehlo.compare GT, %a, %b : ({S}, {S}) -> {FLAG}",
    "by_a_key": f"""%u = stablehlo.multiply %a, %i : {S} %v = stablehlo.multiply %b, %j : {S}
        %p = stablehlo.compare GT, %v, %u : ({S}, {S}) -> {FLAG}""",
    "by_a_difference": f"""%d = stablehlo.subtract %a, %b : {S} %z = stablehlo.constant dense<0> : {S}
        %p = stablehlo.compare LT, %d, %z : ({S}, {S}) -> {FLAG}""",
    "across": f"""%u = stablehlo.add %a, %j : {S} %v = stablehlo.add %b, %i : {S}
        %p = stablehlo.compare LT, %u, %v : ({S}, {S}) -> {FLAG}""",
}


@pytest.mark.parametrize("name", COMPARATORS)
def test_sort_with_any_comparator(name):
    x, y = np.random.default_rng(0).integers(-4, 5, (2, 21, 3))
    kind = tensor(x.shape)
    body = f""""stablehlo.sort"(%x, %y) ({{ ^bb0(%a: {S}, %b: {S}, %i: {S}, %j: {S}): {COMPARATORS[name]}
        stablehlo.return %p : {FLAG} }}) {{dimension = -2 : i64, is_stable = true}}
        : ({kind}, {kind}) -> ({kind}, {kind})"""
    assert_like_the_reference(body, [x, y], [kind, kind])


def test_a_map_whose_region_branches():
    x, y = np.random.default_rng(0).integers(-4, 5, (2, 3, 4))
    kind = tensor(x.shape)
    body = f""""stablehlo.map"(%x, %y) ({{ ^bb0(%a: {S}, %b: {S}):
        %p = stablehlo.compare LT, %a, %b : ({S}, {S}) -> {FLAG}
        %c = "stablehlo.if"(%p) ({{ %d = stablehlo.power %b, %a : {S} stablehlo.return %d : {S} }},
            {{ stablehlo.return %a : {S} }}) : ({FLAG}) -> {S}
        stablehlo.return %c : {S} }}) {{dimensions = array<i64: 0, 1>}} : ({kind}, {kind}) -> {kind}"""
    assert_like_the_reference(body, [x, y], [kind])


def test_constants_of_every_form():
    z = np.arange(240.0).view("c16").reshape(2, 60)
    text = f"""func.func @main() -> (tensor<2xf32>, tensor<2x60xcomplex<f64>>, tensor<2xcomplex<f32>>, tensor<3xi1>) {{
        %0 = stablehlo.constant dense_resource<w> : tensor<2xf32>
        %1 = stablehlo.constant dense<"0x{z.tobytes().hex()}"> : tensor<2x60xcomplex<f64>>
        %2 = stablehlo.constant dense<(0x7F800000, 0.1)> : tensor<2xcomplex<f32>>
        %3 = stablehlo.constant dense<[true, false, true]> : tensor<3xi1>
        return %0, %1, %2, %3 : tensor<2xf32>, tensor<2x60xcomplex<f64>>, tensor<2xcomplex<f32>>, tensor<3xi1> }}"""
    blob = '{-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-}'
    for got, expected in zip(ix.load(text + blob)(), ([1, 2], z, [np.complex64(complex(np.inf, 0.1))] * 2, [1, 0, 1])):
        np.testing.assert_array_equal(got, expected)
    with pytest.raises(ValueError, match="lacks the elements of the constant w"):
        ix.load(text)
