import numpy as np
import pytest
from support.harness import BACK_ENDS, assert_like_numpy
from support.loop_kernels import KERNELS

import ixir as ix


def arguments(kernel, size):
    return kernel.arguments(np.random.default_rng(0), size)


@pytest.mark.parametrize("name", KERNELS)
def test_agrees_with_numpy_in_both_dialects(name):
    kernel = KERNELS[name]
    back_ends = list(dict.fromkeys([*BACK_ENDS, "stablehlo"]))
    assert_like_numpy(
        kernel.function, lambda: arguments(kernel, kernel.small), rtol=1e-10, atol=1e-12, back_ends=back_ends
    )


@pytest.mark.parametrize("name", KERNELS)
def test_the_size_of_the_ir_does_not_depend_on_the_trip_count(name):
    kernel = KERNELS[name]
    small, large = (ix.trace(kernel.function, *arguments(kernel, size)) for size in (90, 120))
    assert len(str(small).splitlines()) == pytest.approx(len(str(large).splitlines()), abs=2)
    assert len(small.mlir().splitlines()) == pytest.approx(len(large.mlir().splitlines()), rel=0.05)
    assert "unrolled" not in large.explain()


def test_pythons_min_and_max_of_integers_bound_an_index():
    def smooth(x):
        out = np.zeros_like(x)
        for i in range(len(x)):
            out[i] = x[max(i - 1, 0)] + x[min(i + 1, len(x) - 1)]
        return out

    assert "check" not in str(ix.trace(smooth, np.ones(50)))
    assert_like_numpy(smooth, lambda: (np.arange(50.0),))
