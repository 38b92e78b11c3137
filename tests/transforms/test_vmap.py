"""`vmap` as a user meets it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.harness import ALL_BACK_ENDS
from support.transform_oracles import assert_close, fresh, interpreted, looped

import ixir as ix

A = np.arange(12.0).reshape(3, 4)
BOTH = pytest.mark.parametrize(
    "compiled", [ALL_BACK_ENDS[name] for name in ("fused", "stablehlo")], ids=["linalg", "hlo"]
)


def assert_like_a_loop(compiled, function, in_axes, *args):
    mine, theirs = fresh(args), fresh(args)
    assert_close(compiled(ix.vmap(function, in_axes))(*mine), looped(function, in_axes)(*theirs), 1e-12)
    assert_close(mine, theirs, 1e-12)


def test_axes_and_containers():
    def function(p, scale, *, shift):
        return {"row": p["x"] * p["w"][0] * scale + shift, "rest": (p["w"][1], 7, None, "name")}

    batch = ix.vmap(function, ({"w": None, "x": -1}, None), {"row": 1, "rest": (None, 0, 0, 0)})
    got = batch({"x": A, "w": [2.0, A[0]]}, 3, shift=np.arange(4))
    assert_array_equal(got["row"], A * 6 + np.arange(4))
    assert_close(got["rest"][:3], [A[0], np.full(4, 7), None])
    assert got["rest"][3] == "name"


def test_nesting_and_edge_sizes():
    outer = ix.vmap(ix.vmap(np.multiply, (None, 0)), (0, None))
    assert_array_equal(outer(A[0], A[1]), np.outer(A[0], A[1]))
    assert ix.vmap(np.sum)(np.zeros((0, 4))).shape == (0,)
    assert_array_equal(ix.jit(lambda a: ix.vmap(np.sum)(a[a[:, 0] > 0]))(A), [22, 38])


def test_a_shared_matrix_takes_part_in_one_product():
    for function in (lambda x: A @ x, lambda x: x @ A.T):
        assert_array_equal(ix.vmap(function)(A), A @ A.T)
        products = [n for n in ix.trace(ix.vmap(function), A)._function.graph.nodes if n.op.name == "dot"]
        assert [node.result.shape for node in products] == [(3, 3)]


@BOTH
def test_writes_reach_the_caller(compiled):
    def function(x, i, new):
        x[i] = new
        np.add.at(x[::-1], i, 1)
        x[x > 9] = -1
        return x[0]

    assert_like_a_loop(compiled, function, (1, 0, None), A, np.array([[0, 0], [1, -1], [2, 0], [1, 1]]), A[0, :2])
    assert_like_a_loop(compiled, lambda x: x.fill(3), (0,), A)


def test_a_write_works_in_place():
    def function(x, i):
        x[i] = 1

    program = ix.trace(ix.vmap(ix.vmap(function, 1), (1, 0)), np.zeros((1000, 2, 3)), np.zeros((2, 1, 3), int))
    assert [node.operands[1].shape for node, _ in program._function.visible_writes] == [(2, 3, 1)]


def test_writes_through_views_and_repeated_arguments():
    def add(x, y):
        x += y
        return y[0]

    a = A.copy()
    ix.jit(lambda a: ix.vmap(add)(a[:, ::2], a[:, 1::2]))(a)
    assert_array_equal(a[:, ::2], A[:, ::2] + A[:, 1::2])
    a = A.copy()
    ix.vmap(add)(a[:, :2], a[:, 2:])
    assert_array_equal(a[:, :2], A[:, :2] + A[:, 2:])
    a = A.copy()
    assert_array_equal(ix.vmap(add)(a, a), 2 * A[:, 0])
    with pytest.raises(ix.TraceError, match="another name"):
        ix.vmap(add)(a[1:], a[:-1])
    with pytest.raises(ix.TraceError, match="another name"):
        ix.vmap(lambda x: add(x, a[0]))(a)
    assert_array_equal(a, 2 * A)


def test_writes_to_what_is_not_mapped_are_refused():
    total, a = np.zeros(4), A.copy()

    def accumulate(x, into):
        x[0] = 1
        into += x

    for call in (
        lambda: ix.vmap(accumulate, (0, None))(a, total),
        lambda: ix.vmap(lambda x: accumulate(x, total))(a),
        lambda: ix.jit(lambda a: ix.vmap(accumulate, (0, None))(a, np.zeros(4)))(a),
    ):
        with pytest.raises(ix.TraceError, match="not mapped"):
            call()
    assert not total.any() and (a == A).all()
    assert_like_a_loop(ix.jit, lambda x, into: accumulate(x, into.copy()), (0, None), A, total)


def test_a_value_that_escapes_is_refused():
    kept = []
    with pytest.raises(ix.TraceError, match="escaped"):
        ix.vmap(lambda x: kept.append(x * 2))(A)
    assert not kept


@BOTH
@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[:, 1:]], ids=["whole", "view"])
def test_an_error_names_the_first_bad_example_and_keeps_earlier_writes(compiled, view):
    def function(x, i):
        x[0] = -1
        x[i] = -2

    a = A.copy()
    with pytest.raises(IndexError, match=r"index 7 is out of bounds for axis 0 with size \d(.|\n)*x\[i\] = -2"):
        compiled(lambda a, i: ix.vmap(function)(view(a), i))(a, np.array([1, 7, 9]))
    assert_array_equal(view(a), np.where(np.arange(view(a).shape[1]) == 0, -1, view(A)))


def test_an_exception_while_tracing_keeps_earlier_writes():
    def function(x):
        x[0] = -1
        raise KeyError("stop")

    a = A.copy()
    with pytest.raises(KeyError):
        ix.vmap(function)(a)
    assert_array_equal(a[:, 0], -1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ix.vmap(np.add)(A, A.T), ValueError, "one length, and got 3 and 4"),
        (lambda: ix.vmap(np.add)(A, 1.0), ValueError, r"axis 0 of a value of shape \(\)"),
        (lambda: ix.vmap(np.add, (0,))(A, A), ValueError, "1 entries"),
        (lambda: ix.vmap(np.sum, None)(A), ValueError, "at least one"),
        (lambda: ix.vmap(np.sum, ((0, 0),))(A), ValueError, "does not fit"),
        (lambda: ix.vmap(np.sum, 0, 1)(A), ValueError, "out_axes names axis 1"),
        (lambda: ix.vmap(np.sum, 0, None)(A), ValueError, "differs between"),
        (lambda: ix.vmap(np.sum, "0"), TypeError, "integers or None"),
        (lambda: ix.vmap(lambda x, s: x)(A, "text"), TypeError, "cannot map over a str"),
        (lambda: ix.vmap(lambda x: x[x > 1])(A), ix.TraceError, "length differs"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_shared_run_time_length_survives_beside_ragged_ones():
    def function(x, m):
        return x[m] * np.sort(x[x > 1])[0]

    assert_like_a_loop(ix.jit, function, (0, None), A, np.array([True, False, True, True]))
    outer = interpreted(lambda a, m: ix.vmap(lambda x: x * np.cumsum(x[x > 1])[-1])(a[:, m]))
    assert_array_equal(outer(A, A[0] != 1)[0], [0, 10, 15])


@BOTH
def test_examples_take_their_own_course(compiled):
    def function(x, n):
        steps = 0
        while x[0] < 20:
            x[0] += x[1] + 3
            steps += 1
            if steps > 4:
                break
        for i in range(n):
            if i < len(x) and x[i] > 6:
                x[i] = x[: i + 1].sum()
        if n < 4:
            return steps + x[n]
        return -x[0]

    assert_like_a_loop(compiled, function, (0, 0), A, np.array([2, 0, 9]))


def test_an_idle_example_raises_nothing_and_ends_no_loop():
    def function(n, x):
        if n > 0:
            if n > 100:
                raise ValueError("too large")
            while n != 0:
                n -= 1
                x[n] += 1
        return n

    assert_like_a_loop(ix.jit, function, (0, 0), np.array([-(10**15), 3, 0]), A)
    with pytest.raises(ValueError, match="too large"):
        ix.vmap(function)(np.array([-1, 101, 0]), A.copy())
