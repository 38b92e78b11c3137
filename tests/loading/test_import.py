"""Other people's StableHLO, against the reference interpreter and XLA."""

import os

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS, BACK_ENDS
from support.reference import reference

import ixir as ix

jax = pytest.importorskip("jax")
from support.jax_programs import FOR_XLA, PROGRAMS, exported  # noqa: E402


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


def runners(loaded, name):
    """The interpreter, which checks each rule's intervals too, runs every program. A share is compiled."""
    is_compiled = [*PROGRAMS, *FOR_XLA].index(name) % 4 == 0
    names = BACK_ENDS if os.environ.get("IXIR_TEST_COMPILE_ALL") else ["interpreter", "fused"][: 1 + is_compiled]
    return [loaded if back_end == "fused" else ALL_BACK_ENDS[back_end](loaded) for back_end in names]


@pytest.mark.parametrize("name", PROGRAMS)
def test_jax_programs_agree_with_the_reference(name):
    function, *args = PROGRAMS[name]
    args = narrowed(args)
    text = exported(function, *args)
    expected = reference(text, args)
    for run in runners(ix.load(text), name):
        got = run(*args)
        assert_agrees(got, expected)
        if name in ("extremes", "rounding", "sort"):
            for ours, theirs in zip(got, expected):
                np.testing.assert_array_equal(np.signbit(ours) & (ours == 0), np.signbit(theirs) & (theirs == 0))


@pytest.mark.parametrize("name", FOR_XLA)
def test_jax_programs_agree_with_xla(name):
    function, *args = FOR_XLA[name]
    args = narrowed(args)
    for run in runners(ix.load(exported(function, *args)), name):
        assert_agrees(run(*args), jax.tree.leaves(jax.jit(function)(*args)))


@pytest.mark.parametrize("name", ["set", "scan", "marked", "convolution", "windows_at"])
def test_gradients_and_batches_are_jaxs(name):
    function, *args = PROGRAMS[name]
    first, *rest = narrowed(args)

    def loss(*args):
        return sum((x * x).sum() for x in jax.tree.leaves(function(*args)))

    loaded, stacks = ix.load(exported(loss, first, *rest)), [np.stack([x, x[::-1]]) for x in (first, *rest)]
    expected = jax.jit(jax.vmap(jax.value_and_grad(loss)))(*stacks)
    for ours, theirs in zip(ix.vmap(ix.value_and_grad(loaded))(*stacks), expected):
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4)


def test_it_is_fused_and_a_scan_updates_in_place():
    args = np.ones((64, 64), "f4"), np.arange(9, dtype="i4")
    loaded = ix.load(exported(lambda x, i: jax.numpy.tanh(x[i, i + 1] * 2 + x[0, :9]), *args))
    assert ix.trace(loaded, *args).explain().count("\nkernel ") == 1
    function, *args = PROGRAMS["marked"]
    assert ix.trace(ix.load(exported(function, *args)), *args).explain().count(", 120 bytes") == 2


def test_jaxs_other_forms_and_other_devices():
    function = lambda x: jax.lax.top_k(jax.numpy.arcsin(x), 2)[0]  # noqa: E731
    x = np.array([0.1, 0.7, -0.2], "f4")
    lowered, artifact = jax.jit(function).lower(x), jax.export.export(jax.jit(function))(x).mlir_module_serialized
    for source, device in ((lowered.compiler_ir(), "xla"), (artifact, "cpu"), (lowered.as_text(), "cuda-sim")):
        assert_agrees(np.asarray(ix.load(source, device=device)(jax.numpy.array(x))), [np.arcsin(x[[1, 0]])])


def test_special_functions_in_float64():
    from scipy import special

    line, near = np.r_[np.linspace(-26, 26, 1001) + 0.013, 1e-200], 1 - np.logspace(-16, 0, 500)
    judges = {
        "erf": special.erf,
        "erfc": special.erfc,
        "erf_inv": special.erfinv,
        "lgamma": special.gammaln,
        "digamma": special.psi,
    }
    for name, judge in judges.items():
        x = np.r_[near, near - 1, 1e-200] if name == "erf_inv" else line
        kind = f"tensor<{len(x)}xf64>"
        loaded = ix.load(
            f"func.func @main(%x: {kind}) -> {kind} {{ %0 = chlo.{name} %x : {kind} -> {kind} return %0 : {kind} }}"
        )
        np.testing.assert_allclose(
            ALL_BACK_ENDS["interpreter"](loaded)(x), judge(x), 2e-13, 1e-14 * ("gamma" in name), err_msg=name
        )


def test_a_loop_that_runs_until_a_condition_has_derivatives():
    x = np.float32(1.5)
    loaded = ix.load(exported(lambda x: jax.lax.while_loop(lambda y: y < 20, lambda y: y * y, x), x))
    assert ix.grad(loaded)(x) == ix.jvp(loaded, (x,), (np.float32(1),))[1] == 8 * x**7
