"""`jvp`, the Jacobians and `hessian` as a user meets them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.transform_oracles import assert_close, interpreted

import ixir as ix

X = np.array([0.5, -1.0, 2.0])
JACOBIANS = [ix.jacfwd, ix.jacrev]


def test_the_forms_of_a_jvp():
    def function(params, scale):
        params["x"][0] *= scale
        return {"sum": params["x"].sum(), "tail": params["x"][1:], "count": (params["x"] > 0).sum()}, "kept"

    x, tangent = X.copy(), np.ones(3)
    out, slope, aux = ix.jvp(function, ({"x": x}, 3.0), ({"x": tangent}, 1), has_aux=True)
    assert (out["sum"], slope["sum"], slope["count"], aux) == (2.5, 5.5, None, "kept")
    assert np.shares_memory(out["tail"], x) and not np.shares_memory(slope["tail"], tangent)
    assert_array_equal([x, tangent], [[1.5, -1, 2], [1, 1, 1]])


@pytest.mark.parametrize(
    ("primals", "tangents", "error", "message"),
    [
        (X, X, TypeError, "as tuples"),
        ((X,), (X, X), ValueError, "structure"),
        ((X,), (X[:2],), ValueError, r"tangent of shape \(2,\)"),
        ((X,), (X * 1j,), TypeError, "dtype complex128"),
        ((X,), (None,), TypeError, "NoneType"),
    ],
)
def test_bad_tangents(primals, tangents, error, message):
    with pytest.raises(error, match=message):
        ix.jvp(np.sin, primals, tangents)


def test_nested_calls_keep_their_tangents_apart():
    def outer(x):
        return x * ix.jvp(lambda y: x + y, (x,), (1.0,))[1]

    assert ix.jvp(outer, (3.0,), (1.0,)) == (3, 1)


@pytest.mark.parametrize("jacobian", JACOBIANS)
def test_a_jacobian_has_the_results_structure_and_then_the_arguments(jacobian):
    def function(params, scale, *, shift):
        return (params["w"] @ params["v"] * scale + shift, params["v"].sum()), "aux"

    w = np.arange(6.0).reshape(2, 3)
    ((of_params, of_scale), (of_sum, zero)), aux = jacobian(function, (0, 1), True)({"w": w, "v": X}, 2.0, shift=1)
    assert_close([of_params["w"], of_params["v"], of_scale], [2 * np.eye(2)[:, :, None] * X, 2 * w, w @ X])
    assert_close([of_sum["w"], of_sum["v"], zero], [np.zeros((2, 3)), np.ones(3), 0.0])
    assert aux == "aux"


@pytest.mark.parametrize("jacobian", JACOBIANS)
def test_a_jacobian_writes_once_and_keeps_its_zeros(jacobian):
    def function(x):
        for i in range(1, len(x)):
            x[i] += x[i - 1]
        return np.sqrt(x)

    x = np.array([0.0, 4.0, 12.0])
    assert_array_equal(jacobian(function)(x), [[np.inf, 0, 0], [0.25, 0.25, 0], [0.125] * 3])
    assert_array_equal(x, [0, 4, 16])


def test_complex_jacobians():
    assert_close(interpreted(ix.jacfwd(lambda x: x * 1j))(X), 1j * np.eye(3))
    assert_close(interpreted(ix.jacrev(np.imag))(X * 1j), -1j * np.eye(3))
    for jacobian in JACOBIANS:
        with pytest.raises(TypeError, match="real"):
            jacobian(np.sin)(X * 1j)


def test_a_hessian_through_a_mask_a_loop_and_a_batch():
    def function(x):
        total = (x[x > 0] ** 3).sum()
        while total < 100:
            total = total * 2
        return total + x[0] * x[1]

    expected = np.diag(16 * 6 * X * (X > 0)) + np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]])
    assert_close(ix.hessian(function)(X), expected)
    for outer, inner in [(ix.jacrev, ix.jacfwd), (ix.jacfwd, ix.jacfwd), (ix.jacrev, ix.jacrev)]:
        assert_close(interpreted(ix.vmap(outer(inner(function))))(np.stack([X, X])), np.stack([expected] * 2))


def test_tangents_through_collectives():
    def function(x):
        return ix.psum(x * x, "i") + ix.pmax(x, "i") * ix.ppermute(x, "i", [(0, 1)]) + ix.all_gather(x, "i")[1]

    mapped = ix.pmap(function, "i")
    outside = interpreted(lambda x: ix.jvp(mapped, [x], [x * x])[1])(X)
    inside = interpreted(ix.pmap(lambda x: ix.jvp(function, [x], [x * x])[1], "i"))(X)
    assert_close([outside, inside], 2 * [interpreted(ix.jacrev(mapped))(X) @ (X * X)])


def test_a_tangent_stays_in_place_in_one_loop():
    def function(x):
        for i in range(1, len(x)):
            x[i] *= x[i - 1]
        return x[-1]

    graph = ix.trace(lambda x, t: ix.jvp(function, [x], [t]), np.ones(1000), np.ones(1000))._function.graph
    (loop,) = (node.op for node in graph.nodes if node.op.regions)
    assert {node.op.name for node in loop.body.nodes if node.results and node.result.shape} == {"update"}


@pytest.mark.parametrize("jacobian", JACOBIANS)
def test_a_jacobian_over_run_time_lengths(jacobian):
    found = interpreted(lambda x: jacobian(lambda y: np.outer(y, y[:1]) * 2)(x[x > 0]))(X)
    assert_close(found, np.array([[[2.0, 0.0]], [[4.0, 1.0]]]))


def test_integers_pass_through_jvp_and_vjp():
    def pick(x, i):
        return x[i] ** 2, i + 1

    i = np.array([2, 2])
    assert_close(ix.jvp(pick, (X, i), (np.ones(3), None), has_aux=True), (X[i] ** 2, 2 * X[i], i + 1))
    _, pullback, aux = ix.vjp(pick, X, i, has_aux=True)
    assert_close((*pullback(np.ones(2)), aux), (np.array([0, 0, 8.0]), None, i + 1))


def test_jacfwd_through_a_rule_that_is_not_linear():
    clipped = ix.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1.5, 1.5),))
    assert_close(interpreted(ix.jacfwd(lambda x: clipped(x) * X))(X), np.diag([0.5, -1, 1.5]))
