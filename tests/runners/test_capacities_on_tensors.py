"""A module on tensors cannot grow a buffer, so `jit` compiles it again with a larger one."""

import numpy as np
import pytest
from support.harness import check

import ixir as ix


def decay(x):
    history = []
    while x[0] > 1:
        x = x * 0.997
        history.append(x[0])
    return np.array(history)


@pytest.mark.parametrize("back_end", ["unfused", "stablehlo"])
def test_a_list_outgrows_its_capacity(back_end):
    check(decay, np.array([99.0, 1]), rtol=1e-12, back_ends=[back_end])


def test_a_gradient_outgrows_its_record():
    def last(x):
        while x > 1:
            x = x - np.sqrt(x) / 200
        return x

    wanted = ix.grad(last)(np.float64(99))
    assert ix.jit(ix.grad(last), dialect="stablehlo")(np.float64(99)) == pytest.approx(wanted)
