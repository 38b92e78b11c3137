"""Other libraries' ufuncs and gufuncs, which run by their own inner loops."""

import pickle

import numpy as np
import pytest
from numpy._core import _umath_tests as gufuncs
from scipy import special
from support.harness import ALL_BACK_ENDS, check

import ixir as ix

RNG = np.random.default_rng(0)
X, ORDERS = RNG.uniform(0.1, 0.9, (3, 4)), np.arange(4)
SPECIAL = sorted({f for f in vars(special).values() if isinstance(f, np.ufunc)}, key=lambda f: f.__name__)


def test_every_special_function():
    """One program calls a loop of each ufunc, the loops for other dtypes in turn."""

    def operands(ufunc, turn):
        loops = [types.split("->")[0] for types in ufunc.types if not {"g", "G"} & set(types)]
        return [np.asarray(ORDERS + 1 if code in "ilqp" else X[0], code) for code in loops[turn % len(loops)]]

    calls = [
        (ufunc, operands(ufunc, turn)) for turn, ufunc in enumerate(SPECIAL) if ufunc.__name__ not in ("erf", "expit")
    ]
    assert len(calls) > 200
    check(lambda: [ufunc(*args) for ufunc, args in calls], back_ends=["fused"])


def test_the_keywords_and_methods_of_a_ufunc():
    def calls(x, n, out):
        special.boxcox(x, 2, out=out, where=x > 0.5)
        special.j0.at(out, ([0, 0], [1, 1]))
        return (
            special.jv(n, x.T[:, :1]),
            special.airy(x[::-1, ::2]),
            special.beta(x[0, 0], 2),
            special.gamma(x, dtype=np.float32),
            special.agm.reduce(x),
            special.xlogy.outer(x[0], n),
            special.legendre_p(3, x, diff_n=1),
            special.sph_harm_y(2, 1, x, 0.3),
            special.ndtri(x[x > 0.3]),
        )

    check(calls, X, ORDERS, np.zeros((3, 4)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("ufunc", "reach"), [(special.erf, 7), (special.expit, 80)])
def test_activations_are_vector_code(ufunc, reach, dtype):
    edges = [0, -0.0, 1e-30, -1e-44, 0.75, 1e30, -1e30, np.inf, -np.inf, np.nan]
    x = np.concatenate([edges, RNG.uniform(-reach, reach, 100_000), RNG.uniform(-1, 1, 100_000)]).astype(dtype)
    assert "1 kernel, 0 bytes" in ix.trace(lambda x: x * ufunc(x), x).explain()
    for back_end in ("fused", "stablehlo"):
        got = ALL_BACK_ENDS[back_end](lambda x: ufunc(x))(x)
        np.testing.assert_array_max_ulp(got, ufunc(x), 4)
        assert np.signbit(got[1]) == np.signbit(ufunc(x[1]))


def test_the_gradients_of_activations_stay_finite():
    x = np.array([-1000, -3, 0, 0.5, 1000])
    slopes = ix.grad(lambda x: (special.erf(x) + special.expit(x)).sum())(x)
    np.testing.assert_allclose(slopes, 2 / np.sqrt(np.pi) * np.exp(-x * x) + special.expit(x) * special.expit(-x))


def test_generalised_ufuncs():
    def calls(x, out):
        gufuncs.matrix_multiply(x.T, x, out=out, axes=[(0, 1), (0, 1), (1, 0)])
        return (
            gufuncs.inner1d(x, x[0]),
            gufuncs.inner1d(x, x, axis=0, keepdims=True),
            gufuncs.cross1d(x.T, [1, 2, 3]),
            gufuncs.cumsum(x[:, ::-1], axis=0),
            gufuncs.conv1d_full(x, x[0, :2]),
        )

    check(calls, X, np.zeros((4, 4), np.float32))
    check(lambda x: gufuncs.inner1d(x, x.T), X, raises=ValueError)
    check(lambda x: gufuncs.cross1d(x, x), X, raises=ValueError)
    check(lambda x: gufuncs.inner1d(x, x[0, 0]), X, raises=ValueError)


def test_floating_point_errors():
    def determinant(a):
        with np.errstate(over="raise"):
            return np.linalg.det(a)

    check(determinant, np.eye(2) * 1e200, raises=FloatingPointError)
    check(determinant, np.eye(2) * 1e100)


@pytest.mark.parametrize("back_end", ["interpreter", "fused"])
def test_vmap_skips_the_examples_that_do_not_run(back_end):
    def solved(a, b):
        return special.gamma(b) if np.linalg.det(a) == 0 else np.linalg.solve(a, b) + np.linalg.qr(a).R[0]

    a, b = np.array([np.eye(3) + X[:, :3], np.zeros((3, 3)), X[:, 1:]]), X[:, 0]
    got = ALL_BACK_ENDS[back_end](ix.vmap(solved, (0, None)))(a, b)
    np.testing.assert_array_equal(got, [solved(each, b) for each in a])


def test_a_copy_by_pickle_runs():
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ix.jit(np.linalg.det)))(X[:, :3]), np.linalg.det(X[:, :3]))


def test_refusals_name_the_function(tmp_path):
    def waves(x):
        return special.struve(0, x).sum()

    program = ix.trace(waves, X)
    attempts = [
        lambda: program.mlir("stablehlo"),
        lambda: program.save(tmp_path / "waves"),
        lambda: ix.jit(waves, device="cuda-sim")(X),
        lambda: ix.grad(waves)(X),
    ]
    for attempt in attempts:
        with pytest.raises(ix.TraceError, match=r"`special\.struve`"):
            attempt()
    with pytest.raises(ix.TraceError, match=r"np\.fft\.fft of arrays whose length differs"):
        ix.vmap(lambda x: np.fft.fft(x[x > 0.2]).sum())(X)
