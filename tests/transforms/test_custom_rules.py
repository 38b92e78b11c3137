"""`stop_gradient`, `custom_vjp`, `checkpoint`, and parameters in classes."""

import dataclasses
import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.transform_oracles import assert_close, interpreted

import ixir as ix

X = np.array([0.5, -1.0, 2.0])


def test_stop_gradient():
    def function(x):
        held = ix.stop_gradient({"x": x, "n": 2})
        held["x"] += 1
        return (x * held["x"]).sum() * held["n"] + ix.stop_gradient(x.view(np.int64).view(np.float64)).sum()

    x = X.copy()
    assert function(x) == ix.jit(function)(x) == 15
    for transform in (ix.grad, ix.jacfwd):
        assert_array_equal(transform(function)(x), 2 * (X + 1))
    assert_array_equal(interpreted(ix.hessian(function))(x), np.zeros((3, 3)))
    assert_array_equal(x, X)


@ix.custom_vjp
def rounded(x, scale=2.0):
    return np.rint(x * scale)


rounded.defvjp(lambda x, scale: (rounded(x, scale), (x, scale)), lambda saved, g: (g * saved[1], (g * saved[0]).sum()))


@functools.partial(ix.custom_vjp, nondiff_argnums=[0])
def clipped(limit, x):
    return x


clipped.defvjp(lambda limit, x: (x, None), lambda limit, _, g: (np.clip(g, -limit, limit),))


@ix.custom_vjp
def exp(x):
    return np.exp(x.view(np.int64).view(np.float64))


exp.defvjp(lambda x: (y := exp(x), y), lambda y, g: (g * y,))


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
def test_a_rule_holds_in_loops_branches_and_batches(dialect):
    def one(x, scale):
        total = 0.0
        for i in range(len(x)):
            if x[i] > 0:
                total += rounded(x[i], scale=scale) * 3 + clipped(0.5, x[i]) * 7
        return total

    xs = np.array([X, [np.nan, 1, 1]])
    of_xs, of_scale = ix.jit(ix.grad(lambda *a: ix.vmap(one, (0, None))(*a).sum(), (0, 1)), dialect=dialect)(xs, 4.0)
    assert_close([of_xs, of_scale], [12.5 * (xs > 0), 13.5])
    assert_array_equal(rounded(X), [1, -2, 4])
    assert rounded.__name__ == "rounded"


def test_a_rule_holds_to_every_order_and_in_forward_mode():
    def function(x):
        return (exp(x) + exp(x)).sum()

    assert_close(interpreted(ix.hessian(function))(X), np.diag(2 * np.exp(X)))
    assert_close(interpreted(ix.jacrev(ix.jacrev(ix.grad(function))))(X)[1, 1, 1], 2 * np.exp(X[1]))
    assert_close(ix.vjp(exp, X)[1](X), [X * np.exp(X)])
    with pytest.raises(ix.TraceError, match="not plainly linear"):
        ix.jvp(functools.partial(clipped, 1.0), [X], [X])


def test_an_implicit_rule_whose_residual_is_a_pullback():
    def step(a, x):
        return (x + a / x) / 2

    @ix.custom_vjp
    def root(a):
        return ix.while_loop(lambda x: abs(x * x - a) > 1e-12, functools.partial(step, a), a)

    def backward(pullback, g):
        return pullback(ix.fori_loop(0, 5, lambda _, u: g + pullback(u)[1], g))[:1]

    root.defvjp(lambda a: ix.vjp(step, a, root(a)), backward)
    assert_close(ix.vmap(ix.grad(root))(np.array([4.0, 16.0])), [0.25, 0.125])


def test_a_new_rule_replaces_the_old():
    function = ix.custom_vjp(lambda x: x * 1)
    gradient = ix.grad(function)
    with pytest.raises(TypeError, match="defvjp"):
        gradient(1.0)
    for slope in (2, 3):
        function.defvjp(lambda x: (x, None), lambda _, g, slope=slope: (slope * g,))
        assert gradient(1.0) == slope


def writing(x):
    x[0] = 0
    return x, None


@pytest.mark.parametrize(
    ("forward", "backward", "error", "message"),
    [
        (lambda x: x, lambda _, g: (g,), TypeError, "pair"),
        (lambda x: (x, None), lambda _, g: g, TypeError, "tuple of 1"),
        (lambda x: (x, None), lambda _, g: (g[:2],), ValueError, r"gradient of shape \(2,\)"),
        (lambda x: (x, x.argmax()), lambda i, g: (g * g[i + 1],), IndexError, "index 3"),
        (writing, lambda _, g: (g,), ix.TraceError, "a write by a custom_vjp"),
    ],
)
def test_bad_rules(forward, backward, error, message):
    function = ix.custom_vjp(lambda x: x)
    function.defvjp(forward, backward)
    with pytest.raises(error, match=message):
        interpreted(ix.grad(lambda x: ix.fori_loop(0, 2, lambda _, y: function(y) * 1, x).sum()))(X.copy())


def test_a_captured_variable_is_refused():
    def loss(w):
        scaled = ix.custom_vjp(lambda x: x * w)
        scaled.defvjp(lambda x: (x * w, None), lambda _, g: (g * w,))
        return scaled(w)

    for transform in (ix.grad, ix.jacfwd):
        with pytest.raises(ix.TraceError, match="captures"):
            transform(loss)(1.0)


def test_a_checkpoint_keeps_the_answer_and_less_memory():
    def block(x, w, log):
        for k in (1, 2, 3, 4):
            x = np.tanh(x @ w) * k
        log[0] += 1
        return x, "kept"

    def loss(w, x, log, wrap):
        for _ in (1, 2, 3, 4):
            x, note = wrap(block)(x, w, log)
            assert note == "kept"
        return x.sum()

    rng, log = np.random.default_rng(0), np.zeros(1)
    args = rng.normal(0, 0.1, (16, 16)), rng.normal(0, 1, (500, 16)), log
    plain, saving = (ix.grad(functools.partial(loss, wrap=wrap)) for wrap in (lambda f: f, ix.checkpoint))
    assert_close(saving(*args), interpreted(plain)(*args), 1e-10)
    assert log == 8
    before, after = (int(ix.trace(f, *args).explain().split(" bytes")[0].split()[-1]) for f in (plain, saving))
    assert after < 0.7 * before


def test_a_checkpoint_composes():
    def function(x):
        return ix.checkpoint(lambda y: np.sin(y) * x)(x * x).sum()

    expected = interpreted(ix.hessian(lambda x: (np.sin(x * x) * x).sum()))(X)
    assert_close(interpreted(ix.vmap(ix.hessian(function)))(X[None]), expected[None], 1e-12)
    assert function(X) == (np.sin(X * X) * X).sum()


@dataclasses.dataclass(frozen=True)
class Layer:
    w: np.ndarray
    repeats: int
    order: np.ndarray
    name: str = "dense"


class Model:
    __slots__ = ("__dict__", "bias")

    def __init__(self):
        self.layers, self.bias = [Layer(X.copy(), 2, np.array([2, 0, 1]))], 0.5
        self.activation, self.shape = np.square, (3, 1)

    def __call__(self, x):
        for layer in self.layers:
            for _ in range(layer.repeats):
                x = x * layer.w[layer.order]
        return self.activation(x.reshape(self.shape).sum() + self.bias)


def test_parameters_in_classes():
    def step(model, x):
        gradient = ix.grad(lambda model: model(x))(model)
        return gradient, ix.tree_map(lambda p, g: p - 0.01 * g, model, gradient)

    for run in (step, ix.jit(step)):
        gradient, new = run(Model(), np.ones(3))
        assert type(gradient) is type(new) is Model and gradient.layers[0].order is None
        assert_close([gradient.bias, gradient.layers[0].w, new.layers[0].w], [11.5, 23 * X, 0.77 * X])
        (layer,) = new.layers
        assert (layer.repeats, layer.name, layer.order.tolist(), new.shape) == (2, "dense", [2, 0, 1], (3, 1))
        assert new(np.ones(3)) < Model()(np.ones(3))
    each = interpreted(ix.vmap(ix.grad(lambda model, x: model(x)), (None, 0)))(Model(), np.ones((2, 3)))
    assert_close(each.layers[0].w, np.stack([23 * X] * 2))
    assert_close(ix.vjp(lambda model: model(np.ones(3)), Model())[1](1.0)[0].bias, 11.5)
    assert_close(ix.jvp(lambda model: model(np.ones(3)), [Model()], [gradient])[1], 11.5**2 + 23**2 * X @ X)


def test_tree_map():
    assert ix.tree_map(lambda a, b: a + b, {"a": (1, None), "b": [2]}, {"b": [3], "a": (4, None)}) == {
        "a": (5, None),
        "b": [5],
    }
    with pytest.raises(ValueError, match="the trees differ"):
        ix.tree_map(max, [1, 2], [1])


def test_an_object_that_leads_back_to_itself_is_a_leaf():
    model = Model()
    model.parent = [model]
    assert ix.grad(lambda x: (x * x, model), has_aux=True)(1.0) == (2, model)
    with pytest.raises(TypeError, match="holds a Model"):
        ix.grad(lambda model: model.bias)(model)
