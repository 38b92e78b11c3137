"""What the functions compile to: how often, how simply, and with which gradients."""

import numpy as np
import pytest
from support.harness import assert_same

import ixir as ix


def test_new_numbers_reuse_the_program():
    def shifted(x, k, h):
        m = x.reshape(4, 4)
        return [
            np.clip(x, -h, k), np.full(2, h), x.max(initial=h), x.var(ddof=k), np.isclose(x, 1, atol=h),
            np.linspace(h, k, 3), np.histogram(x, 3, (-h, k))[0], x.take(k), np.roll(x, k), m.diagonal(k).sum(),
            m.trace(k), np.eye(3, k=k), np.tri(3, k=k), np.triu(m, k), np.split(x, [k])[1] * 2, np.arange(k, k + 4),
            np.pad(x, 1, constant_values=h), np.searchsorted(x, h), np.insert(x, k, h), np.quantile(x, h),
        ]  # fmt: skip

    jitted, x = ix.jit(shifted), np.arange(16.0)
    for k in range(6):
        assert_same(jitted(x, k, 0.1 + k / 8), shifted(x, k, 0.1 + k / 8), rtol=1e-14)
    assert jitted.cache_info().misses <= 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.roll(x, 1, 1),
        lambda x: np.tile(x, (2, 3)),
        lambda x: np.repeat(x, 3, 1),
        lambda x: np.rot90(np.flip(x)) + 1,
        lambda x: np.pad(x, 2),
        lambda x: np.pad(x, 2, "edge"),
        lambda x: np.diff(np.concatenate([x, x])),
        lambda x: np.triu(x),
    ],
)
def test_rearranging_needs_no_gather(function):
    assert "gather" not in ix.trace(function, np.ones((4, 5))).mlir("stablehlo")


def test_marked_library_calls_can_be_saved(tmp_path):
    ix.trace(lambda x: (np.logaddexp(x, -x), (x * 1j) ** x), np.ones(3)).save(tmp_path / "program")
    assert b"ixir.libm" in (tmp_path / "program").read_bytes()


def smooth(x):
    m, order = x.reshape(3, 4), np.array([2, 0, 3, 3])
    pieces = [
        np.sort(x), np.median(m, 1), np.quantile(x, 0.3), np.clip(x, -0.5, 0.5), np.take(m, order, 1), np.roll(m, 1, 0),
        np.pad(m, 1, "reflect"), np.tile(x, 2), np.repeat(x[:4], order), np.std(m, 0), np.cov(m), np.linalg.norm(x),
        np.einsum("ij,kj->ik", m, m), np.tril(m), np.diag(x[:2]), np.logaddexp(x, x[::-1]), np.logaddexp(x, x),
        np.logaddexp2.reduce(x), np.interp(x, np.linspace(-1, 1, 12), x), np.bincount(order, x[:4]), np.modf(x)[0],
        np.ldexp(x, 3), np.pad(m, 1, lambda line, *_: line.cumsum(out=line)),
        np.delete(x, slice(1, 9, 3)), np.convolve(x, x[:3]),
        np.select([x > 0], [x * x], x), np.nanmean(x), np.linspace(x[0], x[1], 3),
    ]  # fmt: skip
    return sum(np.ravel(piece) @ np.cos(np.arange(np.size(piece)) + place) for place, piece in enumerate(pieces))


def test_gradients_at_values_with_their_own_rule():
    x = np.array([1.0, 4.0])
    assert ix.grad(lambda s: np.dot(x, s).sum())(0.0) == 5
    assert ix.grad(lambda p: ((x + 0j) ** p).real.sum())(0.5) == pytest.approx(2 * np.log(4))


def test_gradients_match_differences():
    x = np.random.default_rng(1).standard_normal(12)
    expected = [(smooth(x + step) - smooth(x - step)) / 2e-6 for step in np.eye(12) * 1e-6]
    np.testing.assert_allclose(ix.grad(smooth)(x), expected, rtol=1e-6, atol=1e-6)
