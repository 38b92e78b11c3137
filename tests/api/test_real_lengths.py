"""Memory that follows the lengths that a call really has, and lists that grow without compiling again."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from support.guard_pages import compilations
from support.harness import assert_same

import ixir as ix
from ixir.runners.memory import can_map_sparsely, release_idle

needs_sparse_memory = pytest.mark.skipif(not can_map_sparsely(), reason="the system limits addresses")


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def in_a_branch(x):
    if x[0] > 50:
        return (x[:, None] * x).cumsum(0)[:, -1]
    return x + 1


def near_points(x):
    near = x[x < 100]
    return np.abs(near[:, None] - near).T @ near


def out_of_a_branch(x):
    labels = np.unique(x % 10)
    rest = labels[1:]
    if x[1] > 0:
        table = x[:, None] % 10 == labels
    else:
        table = (x > rest[:, None]).T
    table[0] = True
    return table.sum(0)


def counted_in_a_branch(x):
    if x[1] > 0:
        table = x[:, None] % 10 == np.unique(x % 10)
    else:
        table = x[:, None] > np.unique(x % 3)
    table.reshape(-1)[3] = True
    return table.sum(0)


def changed_by_a_loop(x):
    table = np.zeros((1, 1))
    for k in range(int(x[3])):
        near = x[x < 50 + k]
        table = np.abs(near[:, None] - near) + table.sum()
        if table[0, 1] > 7:
            table = table[table[0] > table[0, 3]]
        table[0] += 1
    return table


def thinned(x):
    while len(x) > 10:
        x = x[np.arange(len(x)) % 3 > 0]
        if len(x) % 2:
            x = x[x > 5] + 1
        x[0] += 1
    return x


def for_a_later_branch(x):
    if x[0] > 50:
        table = np.outer(x, x)
    total = x.sum()
    return total + table[int(total) % 7].sum() if x[0] > 50 else total


def for_each_example(x):
    return ix.vmap(lambda row: (row[:, None] % 10 == np.unique(row % 10)).cumsum(0).sum())(x.reshape(2, -1))


HUGE_AT_THEIR_BOUNDS = [
    in_a_branch, out_of_a_branch, near_points, counted_in_a_branch, changed_by_a_loop, thinned, for_a_later_branch,
    for_each_example, lambda y: y[:, None] % 10 == np.unique(y % 10),
]  # fmt: skip


@pytest.mark.parametrize("function", HUGE_AT_THEIR_BOUNDS)
def test_memory_follows_the_real_lengths(function):
    x, jitted = np.arange(200_000.0), ix.jit(function)
    assert_same(jitted(x), function(x))
    release_idle()
    tracemalloc.start()
    try:
        jitted(x)
        assert tracemalloc.get_traced_memory()[1] < 12 * x.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("function", [counted_in_a_branch, changed_by_a_loop, for_a_later_branch])
def test_a_gpu_needs_no_more_than_the_real_lengths(function):
    x = np.arange(200_000.0)  # at its bounds, each needs more than the simulator's memory
    assert_same(ix.jit(function, device="cuda-sim")(x), function(x))


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_a_large_result_is_there_whichever_arm_gives_it(device):
    def either(x):
        blank = np.empty((400, 400))
        if x[0] > 0:
            blank[:] = x
            return blank
        return blank if x[0] < 0 else x[:5] * 2

    jitted = ix.jit(either, device=device)
    for x in np.ones(400), np.zeros(400):
        assert_same(jitted(x), either(x))
    jitted(-np.ones(400))[...] = 1


@needs_sparse_memory
def test_a_result_of_an_arm_that_is_not_taken_takes_no_room_on_the_device():
    def either(x):
        return x[:, None] * x if x[0] > 50 else x * 2

    x = np.arange(50_000.0)  # the table is larger than the simulator's memory
    jitted = ix.jit(either, device="cuda-sim")
    for _ in range(3):
        assert_same(np.asarray(jitted(ix.to_device(x, "cuda-sim"))), either(x))


def test_the_derivatives_of_a_table_that_leaves_a_branch():
    def squares(x):
        near, nearer = x[x < 100], x[x < 50]
        table = near[:, None] * near if x[1] > 0 else nearer[:, None] * nearer
        return (table**2).sum()

    x = np.arange(200_000.0)
    expected = np.where(x < 100, 4 * x * (x[:100] ** 2).sum(), 0)
    np.testing.assert_allclose(ix.grad(squares)(x), expected)
    np.testing.assert_allclose(ix.jvp(squares, [x], [x])[1], expected @ x)


def rebuilt_on_each_trip(x):
    table = np.zeros((1, 1))
    for k in range(int(x[3])):
        near = x[x < 50.5 + k]
        table = np.sin(near[:, None] - near**0.5) * table.mean() + near[:, None]
        if table[0, 1] > -7:
            table = table[table[:, 0] > table[3, 0] + 0.1] * 1.1
    return (table**2).sum()


def made_by_some_arms(x):
    near = x[x < 100.5]
    table = np.ones((len(near), len(near)))
    if x[1] > 0:
        table = np.sin(near[:, None] * near)[1:]
    if x[2] > 0:
        table = table[table[:, 0] > 0.1] ** 2
    return (table**2).sum()


def shrunk_by_a_while(x):
    near, total = x[x < 100.5], 0.0
    table = near[:, None] * near / 1e4
    while len(table) > 90:
        table = -np.cos(2 - table[table[:, 1] > table[0, 1]] * 0.9)
        total += table.sum()
    return total


@pytest.mark.parametrize(
    ("function", "device"),
    [(rebuilt_on_each_trip, "cpu"), (made_by_some_arms, "cpu"), (shrunk_by_a_while, "cuda-sim")],
)
def test_derivatives_follow_the_lengths_that_loops_and_branches_decide(function, device):
    x, d = np.arange(200_000.0) + 0.25, normal(200_000)  # at its bounds, each table takes 320 GB
    both = ix.jit(lambda x, d: [ix.grad(function)(x) @ d, ix.jvp(function, [x], [d])[1]], device=device)
    np.testing.assert_allclose(both(x, d), (function(x + 1e-6 * d) - function(x - 1e-6 * d)) / 2e-6, rtol=1e-6)


def test_so_do_second_derivatives():
    x, d, gradient = np.arange(200_000.0) + 0.25, normal(200_000), ix.grad(shrunk_by_a_while)
    expected = (gradient(x + 1e-6 * d) - gradient(x - 1e-6 * d)) / 2e-6
    np.testing.assert_allclose(ix.jvp(gradient, [x], [d])[1], expected, atol=1e-7)
    np.testing.assert_allclose(ix.grad(lambda x: gradient(x) @ d)(x), expected, atol=1e-7)


def test_too_little_memory_is_a_memory_error():
    x = np.arange(1_000_000.0)
    with pytest.raises(MemoryError):
        ix.jit(lambda x: x[x >= 0][:, None] * x[x >= 1])(x)


def test_a_view_that_leaves_a_branch_keeps_its_gaps():
    def column(x, flag):
        y = (x[:, None] * x)[:, 0] if flag[0] else x[::2].repeat(2)
        y.ravel()[0] = 5  # of a copy, where y has gaps
        return y.sum()

    compilations(column, lambda flag: [normal(400), np.array([flag])], [True, False])


def collatz(start):
    n, seen = start[0], []
    while n != 1 and len(seen) < start[1]:
        seen.append(n)
        n = n // 2 if n % 2 == 0 else 3 * n + 1
    return np.array(seen)


def walk(limits):
    point, path = np.zeros(3), []
    while point[0] < limits[0]:
        point = point + 1
        path.append(point)
    return np.stack(path).sum(0)


def longest_walk(limits):
    longest = 0
    for place in range(len(limits)):
        longest = max(longest, walk(limits[place:])[0] + np.bincount(limits[: place + 1]).size)
    return longest


def frames(limits):
    frame, kept = np.zeros(2000), []
    while frame[0] * 40 < limits[0]:
        frame = frame + 1
        kept.append(frame * 2)
    return np.array(kept).sum(0)


def walks_on_threads(limits):
    out = np.zeros(500)
    for i in range(len(out)):
        n, path = limits[0] // (1 + i * i), []
        while n > 0:
            n -= 1
            path.append(np.sqrt(n))
        out[i] = np.sum(path)
    return out


def appended(limits):
    x = np.zeros(1)
    while len(x) < limits[0]:
        x = np.append(x, x[-1] + 1)
    return x


@needs_sparse_memory
@pytest.mark.parametrize(
    ("function", "make_args"),
    [
        (collatz, lambda n: [np.array([-5, n])]),
        (walk, lambda n: [np.array([n])]),
        (longest_walk, lambda n: [np.array([3, 1, 4, 1, n])]),
        (frames, lambda n: [np.array([n])]),
        (walks_on_threads, lambda n: [np.array([n])]),
        (appended, lambda n: [np.array([n // 10])]),
        (ix.vmap(lambda x: np.bincount(x).max()), lambda n: [np.arange(20).reshape(4, 5) * n]),
        (ix.vmap(lambda x: walk(x)), lambda n: [np.array([[n], [7]])]),
    ],
)
def test_a_list_grows_without_compiling_again(function, make_args):
    assert compilations(function, make_args, [5, 3000, 70_000, 9]) == 1


@needs_sparse_memory
@pytest.mark.parametrize("options", [{"device": "cuda-sim"}, {"fallback": True}])
def test_it_does_on_a_gpu_and_under_fallback(options):
    assert compilations(collatz, lambda n: [np.array([-5, n])], [900, 3000, 9000], **options) == 1
    assert compilations(longest_walk, lambda n: [np.array([300, n])], [500, 1500], **options) == 1


@needs_sparse_memory
@pytest.mark.parametrize(("device", "lengths"), [("cpu", [5, 70_000, 3000]), ("cuda-sim", [5, 40, 9])])
def test_it_does_under_a_gradient(device, lengths):
    def travelled(x):
        point, path = x[1] * np.ones(3), []
        while len(path) < x[0]:
            point = point + x[1]
            path.append(point)
        return np.stack(path).sum()

    gradient = ix.jit(ix.grad(travelled), device=device)
    for n in lengths:
        assert gradient(np.array([n, 0.5])).tolist() == [0, 3 * (n * (n + 3) // 2)]
    assert gradient.cache_info().misses == 1
    assert "growing as it is written" in gradient.explain()


@needs_sparse_memory
def test_threads_share_a_loop_whose_trips_fill_lists():
    jitted = ix.jit(walks_on_threads)
    jitted(np.array([9]))
    assert "none depends on another" in jitted.explain()


@needs_sparse_memory
def test_a_change_before_a_failure_is_kept_however_long_a_list_has_grown():
    def count(state, x):
        state.longest = np.bincount(x).size
        return x[x[0]]

    jitted, state = ix.jit(count), SimpleNamespace(longest=0)
    assert jitted(state, np.array([1, 5])) == 5
    with pytest.raises(IndexError):
        jitted(state, np.array([9, 70_000]))
    assert state.longest == 70_001


@pytest.mark.parametrize("size", [100, 400_000])
def test_bincount_grows_without_compiling_again(size):
    assert compilations(np.bincount, lambda n: [np.arange(size) * 7919 % n], [5, 3000, 300_000, 9]) == 1


def test_without_sparse_memory_a_list_compiles_again(monkeypatch):
    monkeypatch.setattr("ixir.runners.can_map_sparsely", lambda: False)
    assert compilations(walk, lambda n: [np.array([n])], [5, 1500]) == 2
