"""Arguments as users have them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from support.harness import assert_like_numpy, assert_same, check
from support.random_programs import LAYOUTS, laid_out

import ixir as ix


def read_and_write(x, i):
    gathered, flat = x[i, ::-1], x.reshape(-1)
    x[1:, i] += 1
    flat[2] = 9
    return gathered, x.T[1], flat, x.sum(0)


@pytest.mark.parametrize("layout", sorted(set(LAYOUTS)))
def test_any_layout(layout):
    def make_args():
        return laid_out((3, 4), "f4", layout, 1), np.array([2, 0])

    assert_like_numpy(read_and_write, make_args, raises=ValueError if layout in ("broadcast", "read-only") else None)
    assert_like_numpy(lambda x, i: (x[i], x[1:], x.copy(), x + 1), make_args)


def test_fields_of_a_packed_record():
    def make_args():
        records = np.zeros((3, 4), "i1,f8")
        return records["f1"], np.array([2, 0])

    def outcome(function):
        x, i = make_args()
        *results, _ = function(x, i)
        return [x.copy(), *results, *(np.shares_memory(result, x) for result in results)]

    assert_same(outcome(ix.jit(read_and_write)), outcome(read_and_write))


def test_empty_and_zero_dimensional():
    def touch(empty, scalar):
        empty[:, 1] = scalar
        scalar[...] += 1
        return empty + 1, empty.sum(0), empty[[]], scalar, scalar[()], scalar[None], scalar * 2

    check(touch, np.zeros((0, 3)), np.array(2.5))


def test_a_memory_map(tmp_path):
    mapped = np.memmap(tmp_path / "x", np.float32, "w+", shape=(3, 4))
    expected = np.zeros((3, 4), np.float32)
    ix.jit(read_and_write)(mapped, np.array([2, 0]))
    read_and_write(expected, np.array([2, 0]))
    mapped.flush()
    assert_same(np.fromfile(tmp_path / "x", np.float32), expected.ravel())


def test_lists():
    check(lambda x, rows, i: x[i] + np.asarray(rows) * rows[0][1], np.eye(2), [[1, 2.5], [3, 4]], [1, 0])
    check(lambda long, mixed: (np.array(long) * long[40], np.array(mixed)), [0.5] * 50, [1, 2.0] * 20)


def test_another_library_through_dlpack():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        def __dlpack__(self): ...

    x, expected = np.zeros((3, 4)), np.zeros((3, 4))
    assert_same(ix.jit(read_and_write)(Foreign(x), [2, 0]), read_and_write(expected, [2, 0]))
    assert_same(x, expected)


def test_more_than_two_to_the_31_elements():
    @ix.jit
    def far(x, i):
        x[i] = 7
        x.reshape(2, -1)[1, -3:] += 1
        return x[i + 1], x[-4:].sum(), x[2**31 - 2 :].max()

    x = np.zeros(2**31 + 10, np.uint8)  # untouched pages cost nothing
    assert_same(far(x, np.array([2**31 + 6])), (np.array([1], np.uint8), np.uint64(10), np.uint8(7)))
    assert x[2**31 + 6] == 7 and x[6] == 0
    assert ix.jit(lambda x: x.sum())(np.broadcast_to(np.uint8(1), (3, 2**30))) == 3 * 2**30


def shift(a, b):
    a += b
    return a * b


def test_a_new_overlap_is_seen():
    jitted = ix.jit(shift)
    for first, second in ((0, 4), (0, 1), (2, 0), (0, 0), (4, 0), (1, 2)):
        got, expected = np.arange(8.0), np.arange(8.0)
        views = [(base[first : first + 4], base[second : second + 4]) for base in (got, expected)]
        assert_same(jitted(*views[0]), shift(*views[1]))
        assert_same(got, expected)
    assert jitted.cache_info().misses == 4


@pytest.mark.parametrize(
    "views",
    [
        lambda base: (base[::2], base[1::2]),
        lambda base: (base, base.view(np.uint64)[::-1].view(np.int64)),
        lambda base: (base[:4], base.view(np.int16)[3:7]),
        lambda base: (base[:3], sliding_window_view(base, 3)[:, 0][1:4]),
        lambda base: (as_strided(base, (3, 2), (8, 8)), np.ones((3, 2), int)),
    ],
    ids=["interleaved", "reversed", "other dtype", "windows", "itself"],
)
def test_arguments_that_overlap(views):
    def write(a, b):
        a[1] = -5
        return a + b

    assert_like_numpy(write, lambda: views(np.arange(8)))


def test_bools_that_are_not_zero_or_one():
    check(lambda m, x: (x[m], m.sum(), ~m), np.array([2, 0, 255], np.uint8).view(bool), np.arange(3))
