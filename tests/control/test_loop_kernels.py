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
