"""Where StableHLO's own meaning differs from NumPy's, on ixir's lowering and on both judges."""

import numpy as np
import pytest
from support import judges  # noqa: F401
from support.harness import ALL_BACK_ENDS, check

import ixir as ix

EVERYWHERE = ["stablehlo", "reference", "xla"]
SPECIAL = np.array([np.nan, 1, -0.0, np.inf, 0.0, -np.inf, np.nan, 0.0, -0.0, -3])


def agree(function, *args, **options):
    check(function, *args, back_ends=EVERYWHERE, **options)


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).astype(dtype).reshape(shape)


@pytest.mark.parametrize("rows", [3, 100], ids=["by a table", "by comparing"])
def test_the_last_write_wins(rows):
    def write(x, y, i, j, v):
        x[i, :, j] = v
        y[np.ix_([2, 0, 2], [1, 0, 1], [0, 0])] = v

    i, j = np.array([0, -rows, 2]), np.array([[1], [0], [-1]])
    agree(write, counting(rows, 2, 2), counting(rows, 2, 2), i, j, -counting(3, 3, 2))


@pytest.mark.parametrize(
    ("ufunc", "target", "values"),
    [
        (np.add, "f4", "f4"),
        (np.add, "f4", "f8"),
        (np.add, "f2", "f8"),
        (np.add, "i1", "i8"),
        (np.add, "i8", "f8"),
        (np.add, "?", "?"),
        (np.subtract, "c8", "c16"),
        (np.maximum, "u1", "i8"),
        (np.divide, "f8", "f8"),
        (np.floor_divide, "i4", "i4"),
    ],
)
def test_at_goes_in_order_and_rounds_each_step(ufunc, target, values):
    def accumulate(x, i, v):
        ufunc.at(x, (slice(None, None, -1), i), v)
        ufunc.at(x, (i[0] - 2, slice(1, 3)), v[0, :2])

    x, v = (counting(2, 4) * 13 + 7).astype(target), (counting(2, 5, dtype=float) * 1.3 + 1).astype(values)
    agree(accumulate, x, np.array([3, 0, -1, 3, 0]), v)


@pytest.mark.parametrize("dtype", ["i1", "i8", "u1", "u8"])
def test_integer_arithmetic_never_traps(dtype):
    info = np.iinfo(dtype)
    x = np.array([info.min, info.max, 0, 1, 7, 64, *([-1, -7] if info.min else [])], dtype)
    agree(lambda a, b: (a // b, a % b, np.fmod(a, b), a << b, a >> b, abs(a), a * b), x[:, None], x)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_nans_and_zeros_are_ordered_as_in_numpy(dtype):
    def order(x):
        return np.sort(x, kind="stable"), np.argsort(x, kind="stable"), x.max(), x[1:].argmax(), np.cumsum(x[1:4])

    agree(order, SPECIAL.astype(dtype))


def test_complex_numbers_sort_by_parts_with_nans_last():
    z = np.empty((4, 4), np.complex64)
    z.real, z.imag = np.array([[np.nan], [2], [-1], [2]]), [1, np.nan, 0, 1]
    agree(lambda z: (np.argsort(z.ravel(), kind="stable"), np.argsort(z, axis=0, kind="stable")), z)


def test_running_results_on_each_axis():
    def running(x):
        return x.cumsum(0), x.cumprod(1), np.maximum.accumulate(x[:1], 0), np.cumsum(x * 0.25, 1), (x > 3).cumsum()

    agree(running, counting(3, 5, dtype=np.uint8))


@pytest.mark.parametrize("bad", [5, -6, 2**62, -(2**63)])
def test_an_index_out_of_range_is_an_error_that_keeps_earlier_writes(bad):
    def write(x, i):
        x[0] = -1
        x[i] = -2
        x[1] = -3

    agree(write, counting(5), np.array([2, bad]), raises=IndexError)


@pytest.mark.parametrize("back_end", EVERYWHERE)
def test_an_error_names_the_first_bad_index(back_end):
    read = ALL_BACK_ENDS[back_end](lambda x, i: x[:, i])
    for indices, bad in ([[0, 9], [7, 1]], 9), ([[0, 1], [-8, 7]], -8):
        with pytest.raises(IndexError, match=rf"index {bad} is out of bounds for axis 1 with size 5\n.*meaning.py"):
            read(counting(2, 5), np.array(indices))


@pytest.mark.parametrize("back_end", EVERYWHERE)
@pytest.mark.parametrize("step", [1, -1, 3, -2])
def test_slices_of_every_run_time_length(back_end, step):
    def shift(x, a, b):
        taken = x[1:, a:b:step] * 2
        x[:2, a:b:step] += taken
        x[[2, 0], a:b:step] = taken + 1
        return taken, x[a:b:step, a:b].sum()

    compiled = ALL_BACK_ENDS[back_end](shift)
    for a in range(-6, 7, 1 if back_end != "reference" else 3):
        for b in (-6, 0, 2, 5):
            got, expected = counting(3, 5), counting(3, 5)
            np.testing.assert_equal((compiled(got, a, b), got), (shift(expected, a, b), expected))


def test_a_length_beyond_the_first_capacity_is_run_again():
    check(lambda x: np.bincount(x), np.array([3, 1500, 3]), back_ends=["stablehlo", "xla"])


def test_arrays_without_elements():
    def empties(x, e, i):
        x[i[:0]] = 1
        return e.sum(0), e.T @ e, x[i[:0]], x[3:1] + 1, np.sort(e), e[e > 0], np.concatenate([e, x]), e.cumsum(0)

    agree(empties, counting(4, 3), np.zeros((0, 3), np.float32), np.array([1]))


def test_loops_and_branches():
    def collatz(x, n):
        def step(state):
            k, count = state
            x[count % len(x)] += k
            return ix.cond(k % 2 == 0, lambda: k // 2, lambda: 3 * k + 1), count + 1

        return ix.fori_loop(1, n, lambda i, count: ix.while_loop(lambda s: s[0] > 1, step, (i, count))[1], 0)

    agree(collatz, counting(4, dtype=np.int64), 5)


def test_a_failed_check_ends_a_loop_at_once():
    def walk(x, n):
        def step(i, _):
            x[i] = -i

        ix.fori_loop(0, n, step, None)

    agree(walk, counting(4), 2**60, raises=IndexError)


@pytest.mark.parametrize("axis", [None, 0, (0, 2)])
def test_a_long_sum_is_as_accurate_as_a_pairwise_one(axis):
    x = np.full((100_003, 2, 3), 0.1, np.float32)
    got = ix.jit(lambda x: x.sum(axis), dialect="stablehlo")(x)
    np.testing.assert_allclose(got, x.sum(axis, np.float64), rtol=2e-6)


@pytest.mark.parametrize(("a", "b"), [(1, 4), (3, 1), (2, 2), (0, 1), (1, 0), (1, 1)])
def test_run_time_lengths_broadcast_without_a_gather(a, b):
    def add(x, y, a, b):
        return x[:, :a] + y[:b]

    agree(add, counting(2, 3), counting(5), a, b)
    assert "gather" not in ix.trace(add, counting(2, 3), counting(5), a, b).mlir("stablehlo")


def test_a_loop_may_exchange_repeat_and_replace_what_it_carries():
    def shuffle(x, n):
        def step(i, state):
            a, b, c, d, e = state
            return b, a, (c + a)[::-1].copy(), (d + e).T.copy(), x + 0

        return [part + 0 for part in ix.fori_loop(0, n, step, tuple(x * k for k in range(1, 6)))]

    agree(shuffle, counting(5, 5), 7)


def test_slices_of_bools_are_copied_by_the_byte():
    def changes(x):
        return x != np.concatenate([x[:1], x[:-1]]), np.unique(x)

    check(changes, counting(20) % 3 > 0, back_ends=["stablehlo", "unfused"])
