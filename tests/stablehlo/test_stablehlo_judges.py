"""StableHLO's reference interpreter and XLA agree with NumPy on ixir's modules, with none of ixir's lowering."""

import random

import numpy as np
import pytest
from support import judges  # noqa: F401
from support.harness import assert_like_numpy
from support.numpy_cases import CASES
from support.random_programs import Generator
from support.workloads import WORKLOADS

import ixir as ix
from ixir.runners.xla import client


@pytest.mark.parametrize(("function", "make_args"), CASES, ids=[function.__name__ for function, _ in CASES])
def test_both_judges_on_a_case(function, make_args):
    assert_like_numpy(function, make_args, raises=..., back_ends=["reference", "xla"])


@pytest.mark.parametrize("seed", range(40))
def test_both_judges_on_a_random_program(seed):
    program = Generator(random.Random(seed)).draw()
    assert_like_numpy(*program.load(), raises=..., atol=1e-300, back_ends=["reference", "xla"])


def shrunk(name, longest):
    """A workload's arguments with no axis longer than this, and indices that still fit."""
    arguments = []
    for x in WORKLOADS[name][1](
        np.random.default_rng(0), 0.25 if name in ("masked_softmax", "upsample_nearest") else 0.1
    ):
        x = x[(*[slice(longest)] * x.ndim, ...)].copy()
        arguments.append(x % min(longest, 8) if x.dtype.kind == "i" else x)
    if name == "bilinear_warp":
        arguments[1:] = (position % (longest - 1) for position in arguments[1:])
    return [*map(np.asarray, arguments)]


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_reference_interpreter_on_a_workload(name):
    args = shrunk(name, 4)
    assert_like_numpy(WORKLOADS[name][0], lambda: [*map(np.copy, args)], rtol=1e-5, atol=1e-6, back_ends=["reference"])


@pytest.mark.parametrize("name", WORKLOADS)
def test_xla_on_a_workload_from_the_text_and_from_the_artifact(name, tmp_path):
    function, args = WORKLOADS[name][0], shrunk(name, 160)
    program = ix.trace(function, *args)
    program.save(tmp_path / "saved.mlirbc")
    after = [*map(np.copy, args)]
    results = [result for result in [function(*after)] if result is not None]
    written = [new for new, old in zip(after, args) if not np.array_equal(new, old)]
    for module in program.mlir("stablehlo"), (tmp_path / "saved.mlirbc").read_bytes():
        *outputs, status = client.Loaded(module, [client.default_device()])([args])[0]
        assert status == 0
        for got, expected in zip(outputs, [*results, *written], strict=True):
            assert got.dtype == expected.dtype
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5, strict=True)
