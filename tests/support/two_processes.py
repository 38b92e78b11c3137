"""One of two processes that share a `pmap`, each with four devices. It takes a loopback port and its number."""

import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ixir as ix

port, process = map(int, sys.argv[1:])
address = f"127.0.0.1:{port}"
jax.config.update("jax_cpu_collectives_implementation", "gloo")
jax.distributed.initialize(address, 2, process, coordinator_bind_address=address, initialization_timeout=60)
everything = np.arange(24.0).reshape(4, 2, 3)
own = slice(2 * process, 2 * process + 2)


def meet(x):
    ring = [(k, (k + 1) % 4) for k in range(ix.psum(1, "i"))]
    return ix.axis_index(("i", "j")), ix.psum(x, "i"), ix.pmax(x, "j"), ix.ppermute(x, "i", ring)


index, total, largest, moved = ix.pmap(ix.pmap(meet, "j"), "i", device="xla")(everything[own])
assert_array_equal(index, np.arange(8).reshape(4, 2)[own])
assert_array_equal(total, [everything.sum(0)] * 2)
assert_array_equal(largest[:, 0], everything[own, 1])
assert_array_equal(moved, np.roll(everything, 1, 0)[own])


def loss(w, x):
    return np.tanh(x @ w).mean()


w = np.array([0.01, -0.02, 0.03])
step = ix.pmap(lambda w, x: ix.pmean(ix.grad(loss)(w, x), "i"), "i", in_axes=(None, 0), device="xla")
assert_allclose(step(w, everything[own]), [ix.grad(loss)(w, everything)] * 2)

with pytest.raises(IndexError, match="index 7"):  # in both processes, though only the second has a bad index
    ix.pmap(lambda x, i: x[i], "i", device="xla")(everything[own], np.array([0, 7 * process]))
longest = ix.pmap(lambda n: ix.pmax(np.arange(n).sum(), "i"), "i", device="xla")
assert longest(np.array([2000 * process])) == 1999000  # both make more room
with pytest.raises(ix.TraceError, match="outermost"):
    ix.jit(step)(w, everything[own])
print("agreed")
