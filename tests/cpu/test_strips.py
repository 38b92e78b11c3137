"""Short rows that go through a kernel's steps in strips."""

import numpy as np
import pytest
from support.harness import check
from support.schedule_cases import threads

import ixir as ix
from ixir.dialect_emitters.cpu.schedule import schedule
from ixir.dialect_emitters.kernels.expr import Tile, find
from ixir.dialect_emitters.kernels.planner import plan

ROWS = 40_009


def softmax(x, labels):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax_in_place(x, labels):
    x[:] = softmax(x, labels)


def cross_entropy(x, labels):
    return (np.log(np.exp(x).sum(-1)) - x[np.arange(len(x)), labels]).mean()


PROGRAMS = {
    **{function.__name__: function for function in (softmax, softmax_in_place, cross_entropy)},
    "a function alone": lambda x, labels: np.tanh(x * x[0]),
    "two operands": lambda x, labels: abs(x) ** x[0] + np.logaddexp(x, x[:, :1]),
    "two reductions": lambda x, labels: x.argmax(-1),
    "pairs": lambda x, labels: np.exp(-((x[:12, None] - x[:9999]) ** 2).sum(-1)).sum(1),
    "two short axes": lambda x, labels: np.sin(x[:, None, :4] * x[:2, :4]).sum(-1),
    "gathered rows": lambda x, labels: np.exp(x[labels * 1000 - 7]).sum(-1),
    "a run-time length": lambda x, labels: softmax(x[labels > 0], labels),
    "no rows": lambda x, labels: softmax(x[labels < 0], labels),
}


def arguments(width, dtype):
    rng = np.random.default_rng(width)
    return rng.standard_normal((ROWS, width)).astype(dtype), rng.integers(0, width, ROWS)


@pytest.mark.parametrize(("width", "dtype"), [(3, np.float32), (10, np.float64)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_like_numpy(name, width, dtype):
    args, tolerance = arguments(width, dtype), 64 * np.finfo(dtype).eps
    kernels = schedule(plan(ix.trace(PROGRAMS[name], *args)._function)).kernels
    assert any(find(Tile, kernel.exprs) for kernel in kernels)
    check(PROGRAMS[name], *args, rtol=tolerance, atol=tolerance, back_ends=["fused"])


def test_a_bad_index_in_the_last_strip():
    x, labels = arguments(5, np.float32)
    labels[-1] = 5
    check(cross_entropy, x, labels, raises=IndexError, back_ends=["fused"])


def test_the_bits_do_not_depend_on_the_threads():
    compiled, args, losses = ix.jit(cross_entropy), arguments(5, np.float32), set()
    for count in (1, 2, 5):
        with threads(count):
            losses.add(compiled(*args))
    assert len(losses) == 1
