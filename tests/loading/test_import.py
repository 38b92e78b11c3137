"""Other people's StableHLO, against the reference interpreter and XLA."""

import os

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS, BACK_ENDS

import ixir as ix
from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.stablehlo.machine import dense

jax = pytest.importorskip("jax")
from support.jax_programs import FOR_XLA, PROGRAMS, exported  # noqa: E402


def reference(text, args):
    with mlir.fresh_context(with_stablehlo=True):
        results = mlir.stablehlo.eval_module(mlir.ir.Module.parse(text), [*map(dense, args)])
        return [np.array(x) if len(x) else np.zeros(x.type.shape, "f4") for x in results]


def narrowed(args):
    return [np.asarray(x, jax.dtypes.canonicalize_dtype(np.asarray(x).dtype)) for x in args]


def assert_agrees(got, expected):
    got = got if isinstance(got, tuple) else (got,)
    assert len(got) == len(expected)
    for place, (ours, theirs) in enumerate(zip(map(np.asarray, got), map(np.asarray, expected))):
        if theirs.dtype.kind != "f":
            np.testing.assert_array_equal(ours, theirs, f"result {place}", strict=True)
            continue
        tolerance = 4e-3 if theirs.dtype == np.float16 else 2e-5
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance / 8, err_msg=f"result {place}", strict=True)


def runners(loaded):
    """The interpreter checks each rule's intervals too. Of the compiled back ends, each program gets the default."""
    names = BACK_ENDS if os.environ.get("IXIR_TEST_COMPILE_ALL") else BACK_ENDS.keys() & {"interpreter", "fused"}
    return [loaded if name == "fused" else ALL_BACK_ENDS[name](loaded) for name in names]


@pytest.mark.parametrize("name", PROGRAMS)
def test_jax_programs_agree_with_the_reference(name):
    function, *args = PROGRAMS[name]
    args = narrowed(args)
    text = exported(function, *args)
    expected = reference(text, args)
    for run in runners(ix.load(text)):
        got = run(*args)
        assert_agrees(got, expected)
        if name in ("extremes", "rounding", "sort"):
            for ours, theirs in zip(got, expected):
                np.testing.assert_array_equal(np.signbit(ours) & (ours == 0), np.signbit(theirs) & (theirs == 0))


@pytest.mark.parametrize("name", FOR_XLA)
def test_jax_programs_agree_with_xla(name):
    function, *args = FOR_XLA[name]
    args = narrowed(args)
    for run in runners(ix.load(exported(function, *args))):
        assert_agrees(run(*args), jax.tree.leaves(jax.jit(function)(*args)))
