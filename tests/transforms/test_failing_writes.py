"""The writes to a lent argument that come before a failed check reach the caller, wherever they stand."""

import numpy as np
import pytest
from support.harness import assert_like_numpy

import ixir as ix
from ixir.frontend.tracing.context import active

VIEWS = {
    "slice": lambda x: x[1:3, 1:],
    "reversed": lambda x: x[::-2, ::-1],
    "transposed": lambda x: x.T[1:3],
}


def is_traced():
    return active.trace is not None


def body(row, picks):
    row[0] += 1
    for k in range(len(picks)):
        if picks[k] != 2:
            np.add.at(row, picks[k : k + 1], 10)
        row[picks[k]] *= 2
    return row.sum()


def arguments(last):
    return lambda: (np.arange(20.0).reshape(4, 5), np.array([1, 2, 1, 0, 3, last]))


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize(("last", "raises"), [(1, None), (9, IndexError)])
def test_under_vmap(view, last, raises):
    def function(x, picks):
        rows = view(x)
        if is_traced():
            return ix.vmap(body, (0, None))(rows, picks)
        return body(rows.T, picks) * 0 + rows.sum(1)  # the examples advance together

    assert_like_numpy(function, arguments(last), raises=raises, back_ends=["interpreter", "fused"])


@pytest.mark.parametrize(("last", "raises"), [(1, None), (9, IndexError)])
def test_under_grad_with_two_slices_of_one_array(last, raises):
    def both(a, b, picks):
        for k in range(len(picks)):
            a[k % 4] -= 1
            b[picks[k]] *= 3
        return a.sum() + b.sum()

    def function(x, picks):
        return (
            ix.value_and_grad(both, (0, 1))(x[0], x[2, 1:], picks)[0] if is_traced() else both(x[0], x[2, 1:], picks)
        ) * 1

    assert_like_numpy(function, arguments(last), raises=raises)


def test_arguments_that_overlap():
    x = np.arange(8.0)
    with pytest.raises(IndexError):
        ix.grad(lambda a, unread, picks: body(a, picks))(x[:5], x[3:], np.array([1, 1, 1, 1, 1, 9]))
    assert x.tolist() == [1, 652, 2, 3, 4, 5, 6, 7]


def test_gradients_go_through_the_repeated_writes():
    def outer(x, picks):
        ix.vmap(body, (0, None))(x[1:3], picks)
        return x.sum()

    x, picks = arguments(1)()
    np.testing.assert_array_equal(ix.grad(outer)(x, picks), [[1] * 5, *[[2, 8, 2, 2, 1]] * 2, [1] * 5])
