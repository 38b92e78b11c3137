"""Polynomials, histograms on several axes, and the small functions that are built on others."""

import numpy as np
import pytest
from support.harness import check
from support.snippets import agree, suite

DTYPES = ["int16", "float32", "float64", "complex128"]

test_powers = suite(
    """
    ~ np.polyadd(v, i), np.polysub(v[:2], w), np.polyadd(z, v[keep]), np.polymul(v, w[:3]), np.polymul(u[1:] * 0, v)
    ~ np.polyder(v), np.polyder(v, k), np.polyder(v[:2], 3)
    ~ np.polyint(v), np.polyint(v, 2, k=[h, 1]), np.polyint(v, 2, z)
    ~ np.polydiv(v, [2, 1, h]), np.polydiv(v[:2], u[2:]), np.polydiv(np.convolve(v, [1, 1]), [1, 1])
    ~ np.poly(v[:4]), np.poly(u[keep]), np.poly(v[:2] * [1j, 2]), np.poly(np.array([1j, -1j]) + u[0])
    ~ np.polyval(np.polymul(v, i), m), np.polyval(v[keep], z), np.polyval(np.tile(v, 9)[: u[2]], m)
    ! np.polyder(v, -1)
    ! np.polyint(v, 3, [1, 2])
    ! np.poly(m)
    ! np.roots(m)
    ! np.polymul(m, v)
    """,
    "float64",
    dtypes=DTYPES,
)

X = np.linspace(-1, 2, 9)
Y = np.stack([np.sin(X), X**3], 1)


def test_fits():
    def fits(x, y):
        return (
            np.polyfit(x, y[:, 0], 2),
            np.polyfit(x[x > 0], y[x > 0], 1, rcond=1e-9, full=True),
            np.polyfit(x, y, 2, w=1 + x * x, cov=True),
            np.polyfit(x.astype(np.float32), y[:, 1], 1, cov="unscaled"),
            np.polynomial.polynomial.polyfit(x, y, [3, 0], w=x + 2),
            np.polynomial.chebyshev.chebfit(x, y[:, 0], 2, full=True),
            np.poly(y[:2]),
            np.poly1d(np.polyfit(x, y[:, 0], 2))(x),
            np.poly1d(x[:2], r=True).coeffs,
        )

    check(fits, X, Y, rtol=1e-11, atol=1e-13, back_ends=["interpreter", "fused"])
    for x, y, degree in [(X, Y[1:], 1), (X[:0], Y[:0], 1), (Y, Y, 1)]:
        check(np.polyfit, x, y, degree, raises=TypeError, back_ends=["interpreter"])
    check(lambda x: np.polyfit(x[:2], x[:2], 1, cov=True), X, raises=ValueError, back_ends=["interpreter"])


def test_roots_have_the_length_and_the_dtype_that_the_data_give():
    def roots(rows):
        return [np.roots(row) for row in rows]

    rows = np.array([[1.0, -6, 11, -6], [0, 1, 0, 1], [2, 1, 0, 0], [0, 0, 0, 3], [0, 0, 0, 0], [0, 4, 0, 0]])
    check(roots, rows, back_ends=["interpreter"])
    check(lambda row: [*np.roots([1, row[1], row[2]])], rows[0], back_ends=["interpreter"])
    check(roots, rows[:3] * 1j, back_ends=["interpreter"])
    check(roots, rows[1:3].astype(int), back_ends=["fused", "stablehlo"])


@pytest.mark.parametrize(
    "prefix", ["polynomial.poly", "chebyshev.cheb", "legendre.leg", "laguerre.lag", "hermite.herm", "hermite_e.herme"]
)
def test_series(prefix):
    lines = """
        ~ Pval(m, v[:5]), Pval(h, v[:1]), Pval(z, v[:2]), Pval([1, h], m), Pval(v[:5], m, tensor=False), Pval(v, [1, 2])
        ~ Pval2d(v, w, m), Pval3d(h, z, k, t), Pgrid2d(v, i, m), Pgrid3d(v[:2], h, w[:3], t)
        ~ Pvander(m, 4), Pvander(z, 0), Pvander2d(v, w, [1, 2]).copy(), Pvander3d(v, w, v, (1, 0, k)).copy()
        ~ Pfit(v + u, w, 1), np.polynomial.polynomial.polyvalfromroots(m, v[:3])
        ! Pval2d(v, i, m)
        ! Pvander(v, -1)
        ! Pfit(v, w, h)
    """
    agree(lines.replace("P", f"np.polynomial.{prefix}"), "float64", compiled=3 if prefix == "legendre.leg" else 0)


test_histograms = suite(
    """
    ~ np.histogram2d(v, w), np.histogram2d(v, u, (2, 3), [(0, h), (-1, 2)], weights=w)
    ~ np.histogram2d(v[keep], w[keep], k)
    =~ np.histogram2d(v, w, [-1, 0, h, 3], density=True), np.histogram2d(v, w, [3, [0, 1, 2]])
    =~ np.histogramdd(m[:, :3], 2), np.histogramdd([v, w, u], (1, 2, 3), density=True)
    =~ np.histogramdd(v), np.histogramdd(e, 1)
    ! np.histogram2d(v, i)
    ! np.histogram2d(v, w, 0)
    ! np.histogram2d(v * np.nan, w)
    =! np.histogramdd(m, (2, 2))
    =! np.histogramdd(v, [[2, 1]])
    """,
    "float64",
    dtypes=["int16", "float32", "float64"],
)

test_conveniences = suite(
    """
    np.trim_zeros(v * (u == 3)), np.trim_zeros(v[1:] * keep[1:], "f"), np.trim_zeros(v * 0, "B"), np.trim_zeros(z)
    np.trim_zeros(m * (i == 0)[:, None]).copy(), np.trim_zeros(m * (i == 0)[:, None], axis=1).copy()
    np.sort_complex(v), np.sort_complex(m), np.setxor1d(v, w[:3]), np.setxor1d(u[:3], i[2:], assume_unique=True)
    ~ np.geomspace(v[0] + 9, 1000, 4), np.geomspace(-h, -u[2:4], 3, endpoint=False, axis=1)
    ~ np.geomspace(h, z * 1j + 1, 1)
    np.apply_over_axes(np.sum, t, [0, -1]), np.asarray_chkfinite(v), np.common_type(v, z).__name__
    = np.array_equiv(m, m[0]), np.array_equiv(v, i), np.array_equiv([v, v], v)
    np.require(f, requirements="C"), np.require(m, complex, ["F", "W"]), np.require(np.broadcast_to(z, 2), None, "W")
    np.packbits(mask), np.packbits(u, bitorder="little"), np.packbits(np.tile(mask, (3, 1)), 0), np.packbits(mask.T, 1)
    b = (u * 77).astype(np.uint8); np.unpackbits(b), np.unpackbits(b[None], 0, 11, "little"), np.unpackbits(b, count=-3)
    ~ np.i0(v.real * 9), np.i0(h), np.kaiser(5, v[0].real + 0.0)
    np.real_if_close(v), np.real_if_close(v.real + 1e-15j).sum(), np.real_if_close(v.real + 0.1j, tol=h) * 2
    ! np.trim_zeros(v, "x")
    ! np.geomspace(u[1], 1)
    ! np.asarray_chkfinite(v * np.inf)
    ! np.packbits(v * h)
    ! np.unpackbits(u)
    ! np.i0(v * 1j)
    """,
    "float64",
    dtypes=DTYPES,
)


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_that_turn_complex(dtype):
    lines = """
        ~ np.emath.sqrt(v), np.emath.log(u + 1), np.emath.log2(v - 9), np.emath.log10(z - 9), np.emath.logn(k, v - 9)
        ~ np.emath.arccos(v), np.emath.arcsin(u / 9), np.emath.arctanh(u + 2)
        ~ np.emath.power(v - 9, -k), np.emath.power(u, 2)
    """
    agree(lines, dtype, compiled=3 if dtype == "float32" else 0)
