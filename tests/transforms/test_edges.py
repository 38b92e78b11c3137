"""Gradients at zeros, ties and infinities: JAX's, but for the choices that the manual lists."""

import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.transform_oracles import interpreted

import ixir as ix

INF = np.inf
UFUNCS = {f.__name__: f for f in vars(np).values() if isinstance(f, np.ufunc) and f"{'d' * f.nin}->d" in f.types}
NOT_IN_JAX = {"nextafter", "spacing"}
# Where JAX chooses otherwise.
OWN_CHOICE = {
    **dict.fromkeys(["absolute", "fabs", "copysign"], lambda a, *_: a == 0),
    **dict.fromkeys(["arctan2", "power", "float_power"], lambda a, b: (a == 0) & (b == 0)),
    **dict.fromkeys(["fmax", "fmin"], lambda a, b: a == b),
    **dict.fromkeys(["logaddexp", "logaddexp2"], lambda a, b: np.maximum(a, b) ** 2 == INF),
    "hypot": lambda a, b: np.isin(np.hypot(a, b), [0, INF]),
}


@pytest.mark.parametrize("name", sorted({name for name, f in UFUNCS.items() if not f.signature} - NOT_IN_JAX))
def test_a_ufunc_at_its_edges_is_as_in_jax(name):
    ufunc = UFUNCS[name]
    points = np.array([*itertools.product([0.0, 1.0, -1.0, INF, -INF], repeat=ufunc.nin)]).T
    with np.errstate(all="ignore"):
        points = points[:, ~np.isnan(ufunc(*points)) & ~OWN_CHOICE.get(name, lambda *_: np.False_)(*points)]
    with jax.enable_x64():
        expected = jax.jit(jax.grad(lambda p: getattr(jax.numpy, name)(*p).sum()))(points)
    assert_allclose(interpreted(ix.grad(lambda p: ufunc(*p).sum()))(points), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("function", "point", "gradient"),
    [
        (lambda p: abs(p[0]) + np.copysign(*p) + np.arctan2(*p) + np.hypot(*p) + p[0] ** p[1], [0, 0], [0, 0]),
        (lambda p: np.angle(p[0] + 1j * p[1]) + np.std(p) + np.linalg.norm(p), [0, 0], [0, 0]),
        (np.linalg.norm, [1, INF], [0, 0]),
        (lambda p: np.fmax(*p) + np.fmin(*p), [1, 1], [1, 1]),
        (lambda p: np.logaddexp(*p), [1, INF], [0, 1]),
        (lambda p: np.logaddexp(*p), [-INF, -INF], [0.5, 0.5]),
        (lambda p: np.nextafter(*p), [1, 1], [1, 0]),
        (lambda p: np.clip(p, 0, 2).sum(), [0, 1, 2], [0.5, 1, 0.5]),
        (np.prod, [0, 2, 3], [6, 0, 0]),
        (np.prod, [1, INF, 2], [INF, 2, INF]),
        (np.median, [2, 2, 1], [1, 0, 0]),
        (lambda p: np.modf(p)[0].sum(), [2, 0.5], [1, 1]),
        (lambda p: np.interp(p, [0, 1, 2], [0, 1, 4]).sum(), [0, 1, 2], [1, 3, 0]),
    ],
)
def test_the_stated_choices(function, point, gradient):
    assert_allclose(interpreted(ix.grad(function))(np.array(point, float)), gradient)
