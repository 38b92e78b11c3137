"""What `pmap` must do on any device. Each check takes the device. Run as a script, it checks "xla"."""

import functools
import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ixir as ix
from support.transform_oracles import assert_close, finite_differences, weighted

SIZES = {"i": 2, "j": 3, "k": 4}
CUBE = np.random.default_rng(0).random((*SIZES.values(), 2))
CHECKS = []


def check(function):
    CHECKS.append(function)
    return function


def nested(function, names, device, vmapped=()):
    for name in names[::-1]:
        mapped = ix.vmap(function, axis_name=name) if name in vmapped else None
        function = mapped or ix.pmap(function, name, device=device)
    return function


@check
def axis_index_answers_for_the_named_axis(device):
    asked = [names for count in (1, 2, 3) for names in itertools.permutations(SIZES, count)]

    def indices(x):
        return [ix.axis_index(names if len(names) > 1 else names[0]) for names in asked]

    for order, vmapped in [*((order, "") for order in itertools.permutations(SIZES)), ("ijk", "j"), ("kij", "ij")]:
        shape = [SIZES[name] for name in order]
        grid = dict(zip(order, np.indices(shape)))
        for names, got in zip(asked, nested(indices, order, device, vmapped)(np.zeros(shape, np.int64)), strict=True):
            assert got.dtype == np.int32
            assert_array_equal(got, np.ravel_multi_index([grid[n] for n in names], [SIZES[n] for n in names]))


@check
def an_inner_name_shadows_an_outer_one(device):
    def outer(x):
        inner = ix.pmap(lambda y: (ix.axis_index("i"), ix.psum(y, "i"), ix.psum(1, "i")), "i")(x)
        return inner, ix.axis_index("i")

    x = np.arange(6).reshape(2, 3)
    (index, total, size), after = ix.pmap(outer, "i", device=device)(x)
    assert_array_equal(index, [[0, 1, 2]] * 2)
    assert_array_equal(total, [[3] * 3, [12] * 3])
    assert_array_equal(size, 3)
    assert_array_equal(after, [0, 1])


@check
def collectives_meet_in_the_right_groups(device):
    reductions = [(ix.psum, np.sum), (ix.pmean, np.mean), (ix.pmax, np.max), (ix.pmin, np.min)]
    asked = ["i", "j", "k", ("k", "i"), ("i", "j", "k")]

    def function(x):
        assert type(ix.psum(1, ("i", "k"))) is int and ix.psum(1, ("i", "k")) == 8
        reduced = [ours(x, names) for ours, _ in reductions for names in asked]
        return reduced, ix.all_gather(x, "j"), ix.ppermute(x, "j", [(0, 2), (2, 1)]), ix.ppermute(x, "i", [])

    for vmapped in ("", "j"):
        reduced, gathered, moved, nothing = nested(function, "ijk", device, vmapped)(CUBE)
        for got, ((_, theirs), names) in zip(reduced, itertools.product(reductions, asked), strict=True):
            assert_close(got, np.broadcast_to(theirs(CUBE, tuple(map("ijk".index, names)), keepdims=True), CUBE.shape))
        assert_array_equal(gathered, np.stack([CUBE.swapaxes(1, 2)] * 3, 1))
        assert_array_equal(moved, np.stack([0 * CUBE[:, 0], CUBE[:, 2], CUBE[:, 0]], 1))
        assert not nothing.any()


@check
def collectives_take_every_kind_of_value(device):
    def function(flag, small, half, z, gap):
        sums = ix.psum({"flags": flag, "small": small, "z": z}, "i")
        return *sums.values(), ix.pmean(small, "i"), ix.pmean(half, "i"), ix.pmax(flag, "i"), ix.pmin(gap, "i")

    args = [True, False, True], np.int8([100, 100, 1]), np.float16([6e4] * 3), [1j, 2, 3], [1, np.nan, 0]
    got = ix.pmap(function, "i", device=device)(*map(np.array, args))
    expected = np.int64(2), np.int8(-55), 5 + 1j, 67.0, np.float16(6e4), True, np.nan
    assert_close(got, [np.full(3, item) for item in expected])


@check
def sibling_maps_may_differ_in_size(device):
    def function(x):
        by_rows = ix.pmap(lambda y: ix.psum(y, "j"), "j")(x)
        return by_rows + ix.pmap(lambda y: ix.pmax(y, ("i", "j")), "j", in_axes=1)(x).T

    x = CUBE[:, :, :2, 0]
    assert_close(
        ix.pmap(function, "i", device=device)(x), x.sum(1, keepdims=True) + x.max((0, 2), keepdims=True) + 0 * x
    )


@check
def a_data_parallel_step_matches_one_device(device):
    rng = np.random.default_rng(1)
    params = {"table": rng.random((7, 4)), "w": rng.random((4, 3))}
    ids, labels = rng.integers(0, 7, (4, 5)), rng.integers(0, 3, (4, 5))

    def loss(params, ids, labels):
        logits = np.tanh(params["table"][ids]) @ params["w"]
        return (np.log(np.exp(logits).sum(-1)) - logits[np.arange(len(labels)), labels]).mean()

    def step(params, ids, labels, average):
        value, gradient = average(ix.value_and_grad(loss)(params, ids, labels))
        return value, *(params[name] - 0.1 * gradient[name] for name in params)

    expected = ix.jit(step)(params, ids.ravel(), labels.ravel(), lambda tree: tree)
    parallel = functools.partial(step, average=lambda tree: ix.pmean(tree, "batch"))
    got = ix.pmap(parallel, "batch", in_axes=(None, 0, 0), device=device)(params, ids, labels)
    assert_close(got, [np.stack([part] * 4) for part in expected], 1e-12)


@check
def gradients_go_through_collectives_and_inner_maps(device):
    def mixed(y, w):
        moved = ix.ppermute(y * w, "j", [(0, 1), (1, 2)]) + ix.all_gather(np.sin(y), "j")[1] * y
        return (moved * ix.psum(y * y, "j") + ix.pmax(y, "j") * ix.axis_index("j")).sum()

    def plain(x, w):
        moved = np.concatenate([0 * x[:1], (x * w)[:2]]) + np.sin(x[1]) * x
        return (moved * (x * x).sum(0) + x.max(0) * np.arange(3)[:, None]).sum(1)

    x, w = CUBE[:, :, 0], CUBE[:, 0, 1]
    outside = ix.grad(weighted(lambda x, w: ix.pmap(lambda y: mixed(y, w), "j")(x)), (0, 1))
    expected = [finite_differences(weighted(plain), pair) for pair in zip(x, w)]
    assert_close(ix.pmap(outside, "i", device=device)(x, w), [np.stack(column) for column in zip(*expected)])
    # Inside the map, each example gets the gradient of the sum of all the examples' results.
    inside = ix.pmap(ix.grad(mixed), "j", in_axes=(0, None), device=device)(x[0], w[0])
    assert_close(inside, finite_differences(lambda x: plain(x, w[0]).sum(), [x[0]])[0])


@check
def writes_and_errors_reach_the_caller(device):
    def function(x, i):
        x[0] = ix.psum(x[1], "j")
        x[i] += 10

    mapped = ix.pmap(ix.pmap(function, "j"), "i", in_axes=(1, 0), device=device)
    x, i = np.ones((3, 2, 3)), np.array([[1, 2, 1], [2, 2, 0]])
    mapped(x, i)
    assert_array_equal(x.swapaxes(0, 1), np.array([3, 1, 1]) + 10 * np.eye(3)[i])
    x[...], i[1, 1] = 1, 5
    with pytest.raises(IndexError, match="index 5 is out of bounds"):
        mapped(x, i)
    assert_array_equal(x, np.broadcast_to([3, 1, 1], x.shape))
    with pytest.raises(ix.TraceError, match="not mapped"):
        ix.pmap(function, "j", in_axes=(None, 0), device=device)(x, i)


@check
def loops_may_hold_collectives_while_all_keep_in_step(device):
    def relax(x, table, i):
        x = x + table[i]
        return ix.while_loop(lambda y: ix.pmax(y, "i") > 1, lambda y: y / 2, x)

    mapped = ix.pmap(relax, "i", in_axes=(0, None, 0), device=device)
    assert_array_equal(mapped(np.array([1.0, 8.0]), np.zeros(2), np.array([0, 1])), [0.125, 1])
    with pytest.raises(IndexError):
        mapped(np.array([1.0, 8.0]), np.zeros(2), np.array([0, 2]))
    with pytest.raises(ix.TraceError, match="course differs along the axis 'i'"):
        ix.pmap(lambda x: ix.cond(x > 0, lambda: ix.psum(x, "i"), lambda: x), "i", device=device)(np.ones(2))
    looping = ix.pmap(
        lambda x, n: ix.fori_loop(0, n, lambda _, y: ix.pmap(lambda z: ix.psum(z, "j"), "j")(y), x), "i", device=device
    )
    assert_array_equal(looping(np.ones((2, 3)), np.array([1, 2])), [[3] * 3, [9] * 3])


@check
def run_time_lengths_grow(device):
    counted = ix.pmap(lambda n: np.sort(np.arange(n)).sum(), "i", device=device)
    assert_array_equal(counted(np.array([4, 2000])), [6, 1999000])
    with pytest.raises(ix.TraceError, match="length differs along the axis 'i'"):
        ix.pmap(lambda x: ix.psum(x[x > 0], "i").sum(), "i", device=device)(np.ones((2, 3)))


if __name__ == "__main__":
    for function in CHECKS:
        if function.__name__ in sys.argv[1:] or not sys.argv[1:]:
            function("xla")
            print(function.__name__, flush=True)
