"""Kernels and reductions that share a loop, narrowed temporaries, and loops whose first trip is peeled."""

import numpy as np
import pytest
from support.guard_pages import compilations
from support.harness import check

import ixir as ix
from ixir.dialect_emitters.cpu import joining


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def moments(x, y):
    y = 0.9 * y + 0.1 * x
    square = 0.5 * y + x**2
    return x - y / (np.sqrt(abs(square)) + 1), y, square


def in_place(x, y):
    x += y
    y *= x
    x -= y


def forces(x, y):
    d = x[:900].reshape(-1, 1, 3) - y[:900].reshape(-1, 3)
    return (d / ((d**2).sum(-1, keepdims=True) + 1)).sum(1)


JOINED = {
    "outputs": moments,
    "writes": in_place,
    "summaries": lambda x, y: (x.min(), x.max(), x.sum()),
    "a count beside a sum": lambda x, y: y[(x > 0) & (x < 1)].mean(),
    "products": lambda x, y: (x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum()),
    "components": forces,
}


@pytest.mark.parametrize("size", [5000, 300_001])
@pytest.mark.parametrize("name", JOINED)
def test_joined_kernels_give_numpys_answer(name, size):
    args = normal(size), normal(size + 1)[1:]
    check(JOINED[name], *args, back_ends=["fused"], rtol=1e-9, atol=1e-9)
    assert "joined" in ix.trace(JOINED[name], *args).explain()


def shifted(x, y):
    x[1:] = y[1:] * 2
    y[1:] = x[:-1] + 1


def reads_ahead(x, y):
    y[:-1] = x[1:] + 1
    x[:-1] = y[:-1] * 2


def through_positions(x, y):
    x[:] = abs(y) * 9
    y[:] = x[x.astype(int)]


@pytest.mark.parametrize("function", [shifted, reads_ahead, through_positions, lambda x, y: np.exp(x - x.max()).sum()])
def test_kernels_that_are_out_of_step_stay_apart(function):
    args = normal(3000), normal(3001)[1:]
    check(function, *args, back_ends=["fused"], rtol=1e-12)
    assert "joined" not in ix.trace(function, *args).explain()


def around_a_check(x, table, place):
    x[:] = table[0]
    picked = table[place]
    x -= 1
    return picked


def test_a_write_to_an_argument_does_not_pass_a_check():
    check(around_a_check, normal(3000), normal(2), np.array([7]), raises=IndexError, back_ends=["fused", "free"])


def test_the_verifier_sees_a_write_that_has(monkeypatch):
    monkeypatch.setattr(joining, "commutes", lambda step, others: True)
    with pytest.raises(ix.CompilerError, match="has passed the check"):
        ix.trace(around_a_check, normal(3000), normal(2), np.array([7])).explain()


def test_they_join_on_free_axes():
    for function in moments, JOINED["summaries"]:
        assert compilations(function, lambda n: [normal(n), normal(n) + 1], [900, 2, 17, 1025], dynamic=True) == 1


@pytest.mark.parametrize(("dtype", "is_narrowed"), [(np.uint8, True), (np.int16, False)])
def test_a_table_of_sums_is_narrow_only_if_its_largest_fits(dtype, is_narrowed):
    def corner(image):
        table = image.astype(np.int64).cumsum(0).cumsum(1).cumsum(0)[:, ::-1]
        return table[1:] - table[:-1]

    def boxes(image):
        table = image.astype(np.int64).cumsum(0).cumsum(1)
        return table[9:, 9:] + table[:-9, :-9]

    image = np.full((400, 400), np.iinfo(dtype).max, dtype)
    for function in corner, boxes:
        check(function, image, back_ends=["fused"])
    assert (ix.trace(boxes, image).explain().count("narrowed") == 2) == is_narrowed


def relaxed(table, trips):
    x = table[:, 0]
    for k in range(trips):
        x = (x[:, None] + table * k).max(0)
    return x


def halved(table, trips):
    x = table[:, 0]
    while True:
        x = (x[:, None] * table).max(0) / 64
        if abs(x).max() < 0.1**trips:
            return x


@pytest.mark.parametrize("trips", [1, 2, 40])
@pytest.mark.parametrize("function", [relaxed, halved])
def test_a_first_trip_is_peeled(function, trips):
    check(lambda table: function(table, trips), normal(20, 20), back_ends=["fused"])


def test_the_other_trips_then_have_no_branch():
    assert "cond at" not in ix.trace(lambda table: relaxed(table, 40), normal(20, 20)).explain()


def test_rows_that_the_same_indices_gather_are_filled_together():
    def covariances(x, y, picks):
        a, b = x[picks], y[picks]
        return ((a - a.mean(1, keepdims=True)) * (b - b.mean(1, keepdims=True))).sum(1)

    x, y, picks = normal(50), normal(50).astype("f4"), np.random.default_rng(0).integers(-50, 50, (700, 100))
    assert ix.trace(covariances, x, y, picks).mlir(fuse=True).count("ins(%reinterpret_cast : memref<100xi64") == 1
    check(covariances, x, y, picks, back_ends=["fused"], rtol=1e-4, atol=1e-5)
    picks[-1, -1] = 50
    check(covariances, x, y, picks, back_ends=["fused"], raises=IndexError)
