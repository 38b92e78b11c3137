"""Views whose strides, or whose very being a view, depend on data or on memory outside the arguments."""

from collections import deque

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support.harness import assert_like_numpy, check

import ixir as ix

X = np.arange(12.0).reshape(2, 3, 2)


def gathered(x, mask):
    kept = x[::-1, mask]
    flat = kept.reshape(-1, 1)
    kept[0] = -1
    flat[-1:] += 100
    return flat, kept, flat.T


def sliced(x, mask):
    flat = x[:, : mask.sum()].reshape(-1)
    x[0] = -1
    flat[1::2] = 7
    return flat[1:], flat[::-1]


def raveled(x, mask):
    row = x[:1, : mask.sum(), 0].ravel()
    row += 1
    return row, x[:, : mask.sum()].ravel()


def reshaped_twice(x, mask):
    column = x[:, : mask.sum(), 0].reshape(-1)
    column.ravel()[:] = 9
    return column.reshape(1, -1)


def made_contiguous(x, mask):
    rows = np.ascontiguousarray(x[:, : mask.sum()])
    rows += 1
    return rows[...]


def stretched(x, mask):
    wide = np.broadcast_to(x[:, : 1 + 2 * mask[0]], (2, 3, 2))
    x += 1
    return wide


def described(x, mask):
    part = x[:, : mask.sum() + 1] + 1
    flags = x[:, : mask.sum()].flags
    return part.strides[0], flags.c_contiguous, flags.forc, part.view(np.int32)[1], part[1]


def given_a_shape(x, mask):
    part = (x + 1)[:, : mask.sum()]
    part.shape = -1
    return part


@pytest.mark.parametrize("count", range(4))
@pytest.mark.parametrize(
    "function", [gathered, sliced, raveled, reshaped_twice, made_contiguous, stretched, described, given_a_shape]
)
def test_a_view_for_some_lengths(function, count):
    back_ends = None if count == 1 else ["interpreter"]
    check(function, X, np.arange(3) < count, raises=..., back_ends=back_ends)


@pytest.mark.parametrize(("count", "error"), [(2, None), (3, ValueError)])
def test_a_reshape_of_read_only_memory_is_writeable_where_it_copies(count, error):
    def cleared(x, mask):
        flat = x[:, : mask.sum()].reshape(-1)
        flat[0] = 0
        return flat

    assert_like_numpy(cleared, lambda: [np.broadcast_to(X, X.shape), np.arange(3) < count], raises=error)


def test_an_offset_before_a_reshape_does_not_compile_again():
    flat = ix.jit(lambda x, k: x[:, :k].reshape(-1))
    for k in range(4):
        assert np.array_equal(flat(X, k), X[:, :k].reshape(-1))
        assert np.shares_memory(flat(X, k), X) == (k == 3)
    assert flat.cache_info().misses == 1


def test_a_field_of_packed_records_keeps_its_strides():
    def edit(field):
        field.ravel()[0] = 5  # a copy
        field.imag[1] = 7
        return field.strides, field.real[::-1], field.imag

    def field():
        records = np.zeros(4, [("tag", "u1"), ("z", "c8")])
        records["z"] = np.arange(4) * (1 + 2j)
        return records["z"]

    got, expected = field(), field()
    for ours, theirs in zip(ix.jit(edit)(got), edit(expected)):
        assert np.array_equal(ours, theirs)
    assert np.array_equal(got, expected)


@pytest.mark.parametrize("part", [np.s_[1:3, 1:3], np.s_[::2, :2], np.s_[2, 1:3], np.s_[2:0:-1, 1:3]])
def test_as_strided_reaches_all_of_the_base(part):
    def diagonal(x, whole):
        view = as_strided(x, (3,), (40,)) if x.strides[0] > 0 and x.ndim == 2 else as_strided(x, (3,), (-24,))
        view += 100
        return view, whole.sum()

    def arguments():
        base = np.arange(20.0).reshape(5, 4)
        return [base[part], base[1:]]

    assert_like_numpy(diagonal, arguments)


def test_as_strided_checks_the_base_on_each_call():
    beyond = ix.jit(lambda x: as_strided(x, (4,), (8,)) + 0)
    base = np.arange(8.0)
    assert beyond(base[:2]).tolist() == [0, 1, 2, 3]
    assert beyond(base[4:6]).tolist() == [4, 5, 6, 7]
    for short in (base[6:], base[:2].copy()):
        with pytest.raises(ix.TraceError, match="outside its base"):
            beyond(short)


def test_views_stored_before_a_failed_check_keep_their_layout():
    def store(kept, x, i):
        doubled = np.asfortranarray(x * 2)
        kept += [doubled[1:], doubled[:, 1]]
        return x[i]

    kept = []
    with pytest.raises(IndexError):
        ix.jit(store)(kept, X, np.array([5]))
    assert np.array_equal(kept[0], 2 * X[1:]) and np.array_equal(kept[1], 2 * X[:, 1]) and np.shares_memory(*kept)


def test_a_deque_as_a_result():
    recent = ix.jit(lambda x: deque([x[0], x[1] + 1], maxlen=3))(X)
    assert recent.maxlen == 3 and np.shares_memory(recent[0], X) and np.array_equal(recent[1], X[1] + 1)


def doubled_often(x, mask):
    part = x[:, : mask.sum()] + 1
    for _ in range(mask.sum()):
        part = part * 2
    return part


def reshaped_after_a_loop(x, mask):
    return doubled_often(x, mask).reshape(-1) + 1


def written_after_a_branch(x, mask):
    part = ix.cond(mask[0], lambda: x[:, : mask.sum()] * 2, lambda: x[:, : mask.sum()] * 3)
    part.reshape(-1)[:3] = -5
    return part, part[1:]


@pytest.mark.parametrize("count", range(4))
@pytest.mark.parametrize("function", [reshaped_after_a_loop, written_after_a_branch])
def test_run_time_strides_outlast_a_region(function, count):
    check(function, X, np.arange(3) < count, back_ends=None if count == 2 else ["interpreter"])


@pytest.mark.parametrize("target", ["flat", "part"])
def test_a_write_that_a_chosen_reshape_would_miss_is_refused(target):
    def write(x, mask):
        part = x[:, : mask.sum()]
        if mask[0]:
            flat = part.reshape(-1)
        else:
            flat = part.ravel()
        {"flat": flat, "part": part}[target][0] = 1
        return flat.sum()

    with pytest.raises(ix.TraceError, match="a reshape to run-time lengths"):
        ix.jit(write)(X.copy(), np.ones(3, bool))
