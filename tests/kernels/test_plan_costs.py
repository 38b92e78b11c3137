"""What plans cost, counted in elements, bytes and functions."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix
from ixir.dialect_emitters.kernels.arena import pack
from ixir.dialect_emitters.kernels.planner import plan

SIDE = 120
LAYOUTS = {
    "C": lambda x: x,
    "Fortran": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
}
VIEWS = {
    "itself": lambda x: x,
    "transpose": lambda x: x.T,
    "flip": lambda x: x[::-1, 3:],
    "row": lambda x: x[7],
    "split": lambda x: x.reshape(4, -1, SIDE).transpose(2, 0, 1)[5:],
    "new axis": lambda x: x[:, None, ::2],
    "diagonal": lambda x: np.einsum("ii->i", x),
}


def planned(function, *args):
    return plan(ix.trace(function, *args)._function)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("view", VIEWS)
def test_an_update_costs_its_own_size(view, layout):
    def write(x, places):
        seen = VIEWS[view](x)
        zeros = (0,) * (seen.ndim - 1)
        seen[(places, *zeros)] += 1
        seen[(slice(1, 4), *zeros)] = seen[(slice(0, 3), *zeros)]
        seen[(places[0], *zeros)] = 5

    x = LAYOUTS[layout](np.zeros((SIDE, SIDE), np.int64))
    assert max(kernel.size for kernel in planned(write, x, np.arange(3)).kernels) <= 3


def test_an_update_of_a_local_array_costs_its_own_size():
    def write(x):
        y = x + 1
        for row in (1, 2, 3):
            y.T[row].reshape(2, -1)[0] = y[row, :60] * 2
        return y

    x = np.arange(SIDE * SIDE).reshape(SIDE, SIDE)
    check(write, x)
    assert sorted(kernel.size for kernel in planned(write, x).kernels)[-2:] == [60, SIDE * SIDE]


def layers(count):
    def network(x, w):
        for _ in [None] * count:
            x = np.tanh(x @ w)
            x = x - x.mean(-1, keepdims=True)
        return x

    return network


def test_a_repeated_layer_is_one_function_and_reuses_memory():
    x = np.ones((32, 32), np.float32)
    few, many = (ix.trace(layers(count), x, x + 1) for count in (4, 12))
    assert few.mlir(fuse=True).count("func.func") == many.mlir(fuse=True).count("func.func")
    assert pack(plan(many._function)).size == pack(plan(few._function)).size <= 3 * x.nbytes + 1024


def test_a_long_program_needs_no_deep_recursion():
    def chain(x):
        for step in list(range(1200)):
            x = (x[::-1] ^ step) + 1
        return x

    check(chain, np.arange(10), back_ends=["fused"])


def test_a_kernel_overwrites_what_only_it_still_reads():
    def dense(x, w):
        return np.maximum(x @ w + w[0], 0)

    def twice(x, w):
        y = x @ w
        return y + 1, y * 2, y[::-1] + y

    x = np.arange(32 * 32).reshape(32, 32) % 7
    check(dense, x, x - 3)
    check(twice, x, x - 3)
    assert pack(planned(dense, x, x - 3)).size == 0


def test_unrolled_kernels_that_differ_in_constants_are_one_function():
    def rows(x, w):
        totals, h = [], x
        for k in list(range(len(w))):
            h = np.minimum(h @ w[k], 3) - k / 4
            x[k] += x[k + 1] * (k + 0.5)
            totals.append(x[k].max())
        return h, np.array(totals)

    rng = np.random.default_rng(0)
    x, w = rng.integers(0, 2, (32, 32)) * 1.0, rng.integers(0, 2, (24, 32, 32)) * 1.0
    check(rows, x, w, back_ends=["fused"], rtol=1e-12)
    few, many = (ix.trace(rows, x, part).mlir(fuse=True).count("linalg.generic") for part in (w[:16], w))
    assert few == many


def test_a_hazard_in_a_much_shared_expression():
    def update(x):
        y = x[:1] + 1
        for _ in [None] * 12:
            y = (y + x) ^ (y - x)
        x[:] = y

    check(update, np.arange(50))


def test_the_planes_of_a_grid_of_indices_are_strides():
    def patches(x):
        rows, columns = (plane.reshape(-1, 1) for plane in np.indices((3, 3)))
        tops, lefts = (plane.reshape(1, -1) for plane in np.indices((20, 20)))
        return x[:, rows + tops, columns + lefts]

    x = np.arange(30.0 * 22 * 22).reshape(30, 22, 22)
    assert len(planned(patches, x).kernels) == 1
    check(patches, x)
