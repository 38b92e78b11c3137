"""Each kind of launch, at sizes that reach it and fit no warp, block or tile evenly."""

import numpy as np
import pytest
from support.gpu_harness import DTYPES, assert_like_numpy, check, every_library_function, jit, kinds, launches, whole

import ixir as ix
from ixir.dialect_emitters.gpu import launches as shapes


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [45, 1100])
def test_a_team_reduces_each_row(dtype, width):
    def f(x):
        return x.max(-1, keepdims=True) == x, x.sum(-1)

    x = whole(19, width, dtype=dtype, below=2)
    assert {launch.team for launch in launches(f, x)} == {32 if width < 1024 else 256}
    check(f, x)


def test_reductions_keep_nan():
    x = whole(5, 2000)
    x[1, 1999] = x[3, 0] = np.nan
    check(lambda x: (x.max(-1), x.astype(float).min(-1), np.fmax.reduce(x, -1), x.argmax(-1)), x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.sum(),
        lambda x: x.sum(0),
        lambda x: x.T.sum(-1),
        lambda x: x[:, :3].sum(0),
        lambda x: x[::2, ::-3].max(),
        lambda x: x - x.max(),
        lambda x: x - x.max(0) + x.min(1, keepdims=True),
        lambda x: x.max(-1).sum(),
        lambda x: (x - x.max(-1, keepdims=True)).sum(-1).min(),
        lambda x: x.reshape(3, -1).sum(-1),
        lambda x: x[x > 1].sum(),
        lambda x: x[x[:, 0] > 1].sum(0),
        lambda x: x[x[:, 0] > 9].sum(0),
    ],
)
def test_long_reductions(f):
    check(f, whole(603, 70))


def test_a_long_float_sum_is_accurate_and_repeatable():
    x, total = np.full(3_000_001, 0.1, np.float32), jit(lambda x: x.sum())
    assert abs(total(x) / x.sum(dtype=float) - 1) < 1e-6
    assert total(x) == total(x)


def test_a_normalisation_in_place():
    def f(x):
        e = np.exp(x - x.max(-1, keepdims=True))
        x[...] = e / e.sum(-1, keepdims=True)
        x[0, 0] = x.sum()

    check(f, whole(37, 300), rtol=1e-5)


def test_a_row_that_holds_reductions():
    def f(x, w):
        hidden = np.tanh((x[:, :, None] * w).max(1))
        return hidden / hidden.sum(-1, keepdims=True)

    args = whole(19, 20) + 1, np.linspace(0, 1, 660).reshape(20, 33)
    assert "inlining would repeat its reductions" in [b.reason for launch in launches(f, *args) for b in launch.writes]
    check(f, *args, rtol=1e-5)


def test_blocks_take_several_turns(monkeypatch):
    def f(x, w):
        return x.T + 1, x.sum(-1), x[:, :99].max(-1), x @ w, np.sort(x[:, :70]), x.astype(int).cumsum(-1)

    monkeypatch.setattr(shapes, "MOST_BLOCKS", 2)
    check(f, whole(131, 1030), whole(1030, 70))


@pytest.mark.parametrize("dtype", ["?", "f4", "c16"])
def test_transposition(dtype):
    def f(a, b):
        return np.ascontiguousarray(a.transpose(0, 2, 1)) + b[::-1].T

    args = whole(3, 45, 70, dtype=dtype), whole(45, 70, dtype=dtype)
    assert kinds(f, *args) == ["transpose"]
    check(f, *args)


def test_transposition_of_more_than_shared_memory_holds():
    check(
        lambda a, *rest: a + sum(x.T for x in rest),
        whole(40, 33),
        *(whole(33, 40, dtype="f8", seed=i) for i in range(7)),
    )


def test_transposition_in_place_and_of_a_run_time_length():
    def f(x):
        x[...] = x.T
        return np.ascontiguousarray(x[x[:, 0] > 0].T)

    check(f, whole(50, 50))


@pytest.mark.parametrize("dtype", ["i1", "i8", "f2", "f4", "f8", "c16"])
def test_matrix_product(dtype):
    args = whole(2, 70, 37, dtype=dtype), whole(37, 81, dtype=dtype)
    assert "product" in kinds(np.matmul, *args)
    check(lambda a, b: a @ b, *args)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: a.T @ a,
        lambda a: a[:99] @ a[:77].T,
        lambda a: a @ a[0],
        lambda a: a[:, 0] @ a,
        lambda a: a[a[:, 0] > 1].T @ a[a[:, 0] > 1],
        lambda a: np.maximum(a @ a[:40] - 70, 0).sum(-1),
    ],
)
def test_other_products(f):
    check(f, whole(1500, 40))


def test_the_padding_of_a_product_makes_no_nan():
    a = whole(20, 21) + 1
    a[-1, -1] = np.inf
    check(lambda a: a @ a.T, a)


@pytest.mark.parametrize("size", [0, 1, 31, 300, 9001])
def test_masks(size):
    x = whole(size)
    check(lambda x: (x[x > 1], np.nonzero(x > 9), x[x > 0][x[x > 0] < 3]), x)


def test_a_search_in_an_empty_selection():
    check(lambda x: (np.searchsorted(x[x > 9], x), np.searchsorted(x[x > 9][x[x > 9] > 0], x)), whole(40))


def test_a_mask_of_several_axes_is_scanned_in_parallel():
    x = whole(7, 50, 31)
    assert [launch.team for launch in launches(lambda x: x[x > 1], x) if launch.name == "scan"][-1] == 256
    check(lambda x: (x[x > 1], np.nonzero(x[x[:, 0, 0] > 0])), x)


@pytest.mark.parametrize("shape", [(9001,), (3, 5000), (300, 40), (40, 300)])
def test_scans(shape):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    x.flat[-700] = np.nan
    check(
        lambda x, i: (i.cumsum(-1), i.cumsum(0), np.maximum.accumulate(x, -1), x.cumsum(-1)),
        x,
        whole(*shape, dtype="i2"),
    )


@pytest.mark.parametrize("shape", [(2,), (70, 33), (2, 1025), (5003,)])
def test_sorts(shape):
    x = whole(*shape, below=500) - 250
    x.flat[::17] = np.nan
    check(lambda x: (np.sort(x), np.argsort(x, kind="stable"), np.sort(x[x > 0])), x)


@pytest.mark.parametrize(
    "write",
    [
        lambda x, i, v: x.__setitem__(i, v),
        lambda x, i, v: x.T.__setitem__((slice(None, None, -1), i), v.T),
        lambda x, i, v: x.__setitem__((i, i[::-1] % 5), v[:, 0]),
        lambda x, i, v: x.__setitem__(i[i > 0], v[i > 0]),
        lambda x, i, v: np.put_along_axis(x, (v % 9).astype(int), v, 0),
    ],
)
def test_the_last_of_repeated_writes_wins(write):
    args = whole(9, 5), whole(700, dtype=int, below=18) - 9, np.arange(3500.0).reshape(700, 5)
    assert "scatter" in kinds(write, *args)
    check(write, *args)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ufunc_at(dtype):
    def f(x, i, v):
        for row, ufunc in zip(x, (np.add, np.maximum, np.minimum)):
            ufunc.at(row, i, v)
        np.multiply.at(x[3], i[:40], v[:40])

    check(f, whole(4, 23, dtype=dtype), whole(600, dtype=int, below=23), whole(600, dtype=dtype, seed=1), atol=1e-30)


def test_ufunc_at_keeps_subnormals_and_the_sign_of_zero():
    values = whole(300) * np.finfo(np.float32).smallest_subnormal
    check(lambda x, i, v: np.add.at(x, i, v), -np.zeros(200, np.float32), whole(300, dtype=int, below=200), values)


def test_ufunc_at_keeps_its_order_where_integers_would_differ():
    def f(x, i, v):
        np.add.at(x, i, v)  # each step truncates

    args = whole(3, dtype=int) - 1, whole(200, dtype=int, below=3), whole(200, dtype=float, seed=1) * 0.7 - 1.1
    assert kinds(f, *args)[-1] == "map"
    check(f, *args)


def test_the_first_bad_index_is_reported_and_only_earlier_writes_are_kept():
    def f(x, rows, columns):
        x[0] = -1
        x[rows, columns] = 7
        x[1] = -2

    def arguments():
        rows, columns = whole(2, 5000, dtype=int)
        rows[[777, 4000]], columns[3] = (44, 55), 66
        return whole(4, 4), rows, columns

    assert_like_numpy(f, arguments, raises=IndexError)
    with pytest.raises(IndexError, match="index 44 is out of bounds for axis 0 with size 4"):
        jit(f)(*arguments())


def test_loops_and_branches_of_launches():
    def f(x, n):
        def body(i, total):
            x[i] += x[i - 1]
            return ix.cond(x[i].sum() % 2 > 0, lambda: total + x[i], lambda: total - 1)

        total = ix.fori_loop(1, n, body, np.zeros(40, np.float32))
        return ix.while_loop(lambda t: abs(t).max() > 1, lambda t: t / 2, total)

    check(f, whole(9, 40), np.array(9))
    check(f, whole(9, 40), np.array(0))
    check(f, whole(9, 40), np.array(10**15), raises=IndexError)


def test_a_loop_of_scalars_is_one_launch():
    def collatz(n):
        step = lambda s: (ix.cond(s[0] % 2 == 0, lambda: s[0] // 2, lambda: 3 * s[0] + 1), s[1] + 1)  # noqa: E731
        return ix.while_loop(lambda s: s[0] != 1, step, (n[0], np.int64(0)))[1]

    assert kinds(collatz, np.array([27])) == ["scalars"]
    assert jit(collatz)(np.array([27])) == 111


def test_branches_that_differ_only_in_their_buffers():
    def f(x, y, flag):
        ix.cond(flag > 0, lambda: x.fill(5), lambda: y.fill(5))

    check(f, np.ones(1), np.zeros(1), np.array(0))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_every_function_of_the_math_library(dtype):
    check(every_library_function, np.linspace(-3, 3, 50, dtype=dtype), rtol=4 * np.finfo(dtype).eps)


def test_a_strided_argument_leaves_its_gaps_alone():
    def f(even, odd):
        even += 1
        odd *= 2

    assert_like_numpy(f, lambda: ((x := whole(100))[::2], x[::-2]))


def test_too_many_arrays_for_one_kernel_are_refused():
    def tree(items):
        return items[0] if len(items) == 1 else tree(items[::2]) + tree(items[1::2])

    with pytest.raises(ix.TraceError, match="a GPU kernel that reads 521 arrays"):
        jit(tree)([np.ones(2) for _ in range(520)])
