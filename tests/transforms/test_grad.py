"""`grad`, `value_and_grad` and `vjp` as a user meets them."""

import collections
import dataclasses
import functools
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.transform_oracles import assert_close, finite_differences, interpreted
from support.workloads import WORKLOADS

import ixir as ix

X = np.array([0.5, -1.0, 2.0])


def squares(x):
    return (x * x).sum()


def operations(function, *args):
    return [node.op.name for node in ix.trace(function, *args)._function.graph.walk()]


def test_a_gather_sums_its_repeats():
    out, pullback = ix.vjp(lambda t: t[:, [0, 0, 0]], np.arange(4.0).reshape(2, 2))
    assert_array_equal(pullback(np.ones_like(out))[0], [[3, 0], [3, 0]])


def test_only_the_write_that_won_gets_gradient():
    def write(x, new, i):
        x[i] = new
        x[0] = new[0] * 5
        return x.sum()

    of_x, of_new = ix.grad(write, (0, 1))(np.zeros(4), np.ones(4), np.array([2, 0, -2, 1]))
    assert_array_equal(of_x, [0, 0, 0, 1])
    assert_array_equal(of_new, [5, 0, 1, 1])


def test_many_reads_add_into_one_buffer():
    def reads(table, i):
        return sum([table[i + k].sum() + table.reshape(-1)[k::7].sum() + table.T[k].sum() for k in (0, 1, 2, 3)])

    args = np.ones((500, 30)), np.array([3, 3, 9])
    assert_close(ix.grad(reads)(*args)[:14, :5], _counted(args[1])[:14, :5])
    graph = ix.trace(ix.grad(reads), *args)._function.graph
    whole = [node.op.name for node in graph.nodes if node.results and math.prod(node.result.shape) == 15000]
    assert whole.count("broadcast") == 1 and whole.count("update") == 12 and "elementwise" not in whole


def _counted(i):
    counts = np.zeros((500, 30))
    for k in range(4):
        np.add.at(counts, i + k, 1)
        counts.reshape(-1)[k::7] += 1
        counts[:, k] += 1
    return counts


@pytest.mark.parametrize("name", ["upsample_nearest", "cross_entropy"])
def test_regular_gathers_need_no_scatter(name):
    function, _ = WORKLOADS[name]
    rng = np.random.default_rng(0)
    args = [rng.random((1, 2, 3, 3))] if name == "upsample_nearest" else [rng.random((3, 5)), np.array([4, -1, 0])]

    def loss(*args):
        return squares(function(*args))

    assert "update" not in operations(ix.grad(loss), *args)
    assert_close([ix.grad(loss)(*args)], finite_differences(loss, args))


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (squares, np.arange(3), "integer value of dtype int64"),
        (lambda n: n * 1.0, 3, "integer"),
        (lambda p: squares(p["w"]), {"w": X, "name": "dense"}, "a str"),
        (np.sin, X, r"scalar, and it has the shape \(3,\)"),
        (lambda x: x[:1], X, r"shape \(1,\)"),
        (lambda x: (x > 0).sum(), X, "integer.*not a float"),
        (lambda x: x.sum() * 1j, X, "real scalar"),
        (lambda x: (x.sum(), x), X, "has_aux=True"),
        (lambda x: None, X, "NoneType"),
    ],
)
def test_what_has_no_gradient_gets_a_type_error(function, argument, message):
    with pytest.raises(TypeError, match=message):
        ix.grad(function)(argument)


def test_bad_options():
    with pytest.raises(TypeError, match="names argument 1"):
        ix.grad(squares, 1)(X)
    with pytest.raises(TypeError, match="pair"):
        ix.grad(squares, has_aux=True)(X)
    with pytest.raises(TypeError, match="needs a function"):
        ix.grad(X)


def test_the_forms_of_the_result():
    def function(x, scale, *, shift):
        return squares(x) * scale + shift, {"x": x, "tail": x[1:], "note": "kept"}

    (value, aux), (of_scale, of_x) = ix.value_and_grad(function, (-1, 0), has_aux=True)(X, 2.0, shift=1)
    assert (value, of_scale) == (11.5, 5.25) and isinstance(of_scale, float)
    assert_array_equal(of_x, 4 * X)
    assert aux["x"] is X and aux["note"] == "kept" and np.shares_memory(aux["tail"], X)
    assert_array_equal(aux["tail"], X[1:])
    assert ix.grad(function, has_aux=True)(X, 2.0, shift=1)[1]["note"] == "kept"


Pair = collections.namedtuple("Pair", "w b")


@dataclasses.dataclass(frozen=True)
class Layer:
    w: np.ndarray
    b: float | None


def test_gradients_have_the_structure_and_dtypes_of_the_argument():
    def loss(p):
        return squares(p["a"][0].w) + p["a"][0].b * p["a"][1] + squares(p["layer"].w)

    got = ix.grad(loss)({"a": [Pair(X.astype(np.float16), np.float32(2)), 3.0], "layer": Layer(X, None), "unused": X})
    assert type(got["a"]) is list and type(got["a"][0]) is Pair and type(got["layer"]) is Layer
    assert_close([*got["a"][0], got["a"][1]], [2 * X.astype(np.float16), np.float32(3), np.float64(2)])
    assert_close([got["layer"].w, got["layer"].b, got["unused"]], [2 * X, None, np.zeros(3)])


def test_an_equal_value_that_comes_another_way_is_not_differentiated():
    assert_array_equal(ix.grad(lambda x: (x * X).sum())(X), X)
    assert_array_equal(ix.grad(lambda a, b: (a * b * b).sum(), (0, 1))(X, X), [X * X, 2 * X * X])
    assert_array_equal(
        ix.jit(lambda x: np.exp(x) + ix.grad(lambda y: (np.exp(x) * y).sum())(x))(X), 2 * ix.jit(np.exp)(X)
    )
    assert_array_equal(ix.jit(lambda: ix.grad(lambda y: (np.ones(3) * y * y).sum())(np.ones(3)))(), [2, 2, 2])
    assert ix.grad(lambda x: x * ix.grad(lambda y: x + y)(x))(3.0) == 1


def test_higher_orders():
    assert ix.grad(ix.grad(ix.grad(lambda x: x**4)))(2.0) == 48
    assert_close(ix.grad(ix.grad(lambda x: math.sin(x)))(1.0), -np.sin(1.0))
    # The cotangent is exactly zero here, and behind a mask.
    assert ix.grad(ix.grad(lambda x: np.where(x > -1, (np.exp(x) - 1) ** 2, 0).sum()))(0.0) == 2


def test_writes_happen_once_and_the_gradient_is_at_the_entry():
    counter, history = np.zeros(1), []

    def function(x):
        counter[0] += 1
        x *= x
        history.append(x.sum())
        return squares(x)

    x = X.copy()
    assert_array_equal(ix.grad(function)(x), 4 * X**3)
    assert_array_equal(x, X * X)
    assert counter == 1 and history == [5.25]

    whole = np.arange(6.0).reshape(2, 3)
    assert_array_equal(ix.jit(lambda a: ix.grad(function)(a[1, ::-1]))(whole), [500, 256, 108])
    assert_array_equal(whole, [[0, 1, 2], [9, 16, 25]])


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[1:]], ids=["whole", "view"])
def test_a_failed_check_keeps_the_earlier_writes(view):
    def function(x, i):
        x[0] = 7
        picked = x[i]
        x[1] = 8
        return picked

    x = np.zeros(4)
    with pytest.raises(IndexError, match="index 5"):
        ix.jit(lambda x, i: ix.grad(function)(view(x), i))(x, np.array(5))
    assert_array_equal(view(x)[:2], [7, 0])


def test_a_write_that_another_name_would_miss_is_refused():
    x = X.copy()

    def function(a, b):
        a += 1
        return squares(a * b)

    for gradient in (ix.grad(function), ix.grad(function, 1), ix.grad(function, (0, 1))):
        with pytest.raises(ix.TraceError, match="another name"):
            gradient(x, x)
    with pytest.raises(ix.TraceError, match="change to a list"):
        ix.grad(lambda p: p.pop().sum())([x])
    assert_array_equal(x, X)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.where(x > 0, np.sqrt(x), 0).sum(),
        lambda x: np.sqrt(x[x > 0]).sum(),
        lambda x: np.sqrt(x)[x > 0].sum(),
        lambda x: np.sqrt(x)[2],
        lambda x: np.sqrt(x).sum(where=x > 0),
        lambda x: np.sqrt(x, out=np.zeros(4), where=x > 0).sum(),
    ],
)
def test_unselected_elements_bring_no_nan(function):
    assert_array_equal(ix.grad(function)(np.array([-1.0, 0.0, 4.0, np.nan])), [0, 0, 0.25, 0])


def test_kinks_and_ties():
    assert_array_equal(ix.grad(np.max)(np.array([1.0, 3.0, 3.0])), [0, 0.5, 0.5])
    assert_array_equal(ix.grad(lambda x: np.maximum(x, 0).sum())(np.array([-1.0, 0.0, 1.0])), [0, 0.5, 1])
    assert_array_equal(ix.grad(lambda x: (abs(x) + x**3 + x**0).sum())(np.zeros(1)), [0])
    assert np.isinf(ix.grad(np.sqrt)(0.0))


def test_a_gradient_through_bits_is_refused():
    with pytest.raises(ix.TraceError, match="bits"):
        ix.grad(lambda x: x.view(np.int64).view(np.float64).sum())(X)


def test_python_loops_and_branches():
    def function(x, n):
        total = 0.0
        for i in range(n):
            if x[i % 3] > 0:
                total += x[i % 3] ** 2 * 0.999**i
            else:
                total -= np.sin(x[i % 3])
        return total

    for n in (0, 5, 1500):  # the last outgrows the room that is first kept for the iterations
        assert_close([ix.grad(function)(X, np.array(n))], finite_differences(function, [X, n]), 1e-5)


def test_a_loop_records_only_what_it_reads():
    def function(x):
        x = x.copy()
        for i in range(1, len(x)):
            x[i] *= np.cos(x[i - 1])
        return x.sum()

    x = np.linspace(0, 1, 100_000)
    graph = ix.trace(ix.grad(function), x)._function.graph
    assert max(math.prod(value.shape) for node in graph.walk() for value in node.results) == len(x)
    assert_close([ix.grad(function)(x)[-50:]], [finite_differences(function, [x[-150:]])[0][-50:]], 1e-4)


def test_what_has_no_rule_is_refused_before_any_write():
    def through_bits(x, seen):
        seen[...] = 1
        return (x.view(np.int64) + 1).view(np.float64).sum()

    seen = np.zeros(1)
    for call in (ix.grad(through_bits), ix.jacfwd(through_bits), functools.partial(ix.vjp, through_bits)):
        with pytest.raises(ix.TraceError, match=r"x.view(.|\n)*custom_vjp|custom_vjp(.|\n)*x.view"):
            call(X, seen)
    assert seen == 0


def test_a_pullback_writes_nothing_and_ignores_later_writes():
    scale, calls = np.array([1.0, 2.0, 3.0]), np.zeros(1)

    def function(x, y):
        calls[0] += 1
        x *= scale
        return {"product": x * x * y, "count": (x > 0).sum()}

    x = X.copy()
    out, pullback = ix.vjp(function, x, 2.0)
    assert_array_equal(x, X * scale)
    expected = [4 * X * scale**2, squares(X * scale)]
    x[...] = scale[...] = out["product"][...] = 0
    for _ in range(2):
        assert_close(pullback({"count": None, "product": np.ones(3)}), expected)
    assert calls == 1 and not x.any()


def test_a_pullback_inside_jit_ignores_later_writes():
    @ix.jit
    def function(x):
        out, pullback = ix.vjp(lambda y: y * y, x)
        x[...] = out[...] = 0
        return pullback(np.ones(3))[0] + pullback(np.full(3, 2))[0]

    assert_array_equal(function(X.copy()), 6 * X)


def test_a_pullback_composes():
    _, pullback = ix.vjp(lambda x: np.cumsum(x * x), X)
    jacobian = np.tril(np.ones((3, 3))) * 2 * X
    assert_array_equal(ix.vmap(pullback)(np.eye(3))[0], jacobian)
    assert_array_equal(ix.grad(lambda c: pullback(c)[0].sum())(X), jacobian.sum(1))


def test_a_pullback_checks_its_cotangent():
    out, pullback = ix.vjp(lambda x: x[x > 0] ** 2, X)
    assert_array_equal(pullback(np.ones_like(out))[0], [1, 0, 4])
    for wrong in (np.ones(3), np.ones(1), 1.0):
        with pytest.raises(ValueError, match="cotangent of shape"):
            pullback(wrong)
    with pytest.raises(ValueError, match="structure"):
        ix.vjp(lambda x: (x, x), X)[1](X)


def test_a_new_transform_of_the_same_code_compiles_nothing():
    def step(x, target):
        return ix.vmap(ix.grad(lambda y: squares(y - target)))

    for k in range(3):
        batch = step(X, np.full(3, float(k)))
        assert_array_equal(batch(X[None]), [2 * (X - k)])
    assert batch.cache_info().misses == 1


def test_composition_with_jit_methods_and_pickle():
    class Model:
        scale = 3.0

        @functools.partial(ix.grad, argnums=1)
        def slope(self, x):
            return squares(x) * self.scale

    for function in (ix.grad(ix.jit(squares, dialect="stablehlo")), pickle.loads(pickle.dumps(ix.grad(squares)))):
        assert_array_equal(function(X), 2 * X)
    assert_array_equal(Model().slope(X), 6 * X)
    assert_array_equal(interpreted(lambda model, x: model.slope(x))(Model(), X), 6 * X)
    assert_array_equal(interpreted(lambda x: ix.jit(ix.grad(ix.jit(lambda y: (y * x).sum())))(x))(X), X)
    assert ix.grad(squares).__name__ == "squares"


def test_a_training_loop_inside_jit_stays_a_loop():
    def train(w, batches):
        for batch in batches:
            w -= 0.01 * ix.vmap(ix.grad(lambda w, x: np.tanh(w @ x)), (None, 0))(w, batch).mean(0)

    batches, expected, w = np.random.default_rng(0).random((200, 4, 3)), X.copy(), X.copy()
    for batch in batches:
        expected -= 0.01 * ((1 - np.tanh(batch @ expected) ** 2) @ batch) / 4
    ix.jit(train)(w, batches)
    assert_close(w, expected, 1e-12)
    assert operations(train, w, batches).count("loop") == 1


def test_changes_to_objects_before_a_failed_check_are_kept():
    history = []

    def function(x, i):
        history.append(x.sum())
        return x[i]

    with pytest.raises(IndexError):
        ix.grad(function)(X, np.array(3))
    assert history == [1.5]
