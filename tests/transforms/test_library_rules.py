"""The derivatives of linear algebra, FFTs and special functions, in both modes against finite differences."""

import functools
import math

import numpy as np
import pytest
from scipy import sparse, special
from support.harness import ALL_BACK_ENDS
from support.transform_oracles import assert_close, finite_differences, interpreted, weighted

import ixir as ix
from ixir.frontend.transforms.special_rules import slopes

la = np.linalg


def h(a):
    return a.mT.conj()


def flat(*parts):
    return np.concatenate([np.ravel(part) for part in parts])


def from_eigh(a, triangle="L"):
    w, v = la.eigh(a, triangle)
    return flat(w, v * np.sin(w)[..., None, :] @ h(v))


def from_svd(a, **options):
    u, s, vh = la.svd(a, **options)
    return flat(s, u * np.sin(s)[..., None, :] @ vh)


def heavy_diagonal(a):
    return a + 4 * np.eye(a.shape[-1])


def by_factors(a, b):
    lower, upper = la.cholesky(heavy_diagonal(a)), la.cholesky(heavy_diagonal(a), upper=True)
    return la.solve(upper, la.solve(lower.T, la.solve(lower, b)))


MATRICES = {
    "solve": (lambda a, b: la.solve(heavy_diagonal(a), b), (2, 3, 3), (3, 2)),
    "solve a vector": (lambda a, b: la.solve(heavy_diagonal(a), b), (2, 2, 2), (2,)),
    "inv": (lambda a: la.inv(heavy_diagonal(a)), (3, 3)),
    "det": (la.det, (2, 3, 3)),
    "slogdet": (lambda a: flat(*la.slogdet(a)), (3, 3)),
    "cholesky": (lambda a: la.cholesky(heavy_diagonal(a)), (2, 3, 3)),
    "cholesky upper": (lambda a: la.cholesky(heavy_diagonal(a), upper=True), (3, 3)),
    "solve by a factor": (by_factors, (3, 3), (3,)),
    "eigh": (from_eigh, (2, 3, 3)),
    "eigh upper": (lambda a: flat(from_eigh(a, "U"), la.eigvalsh(a, "U")), (3, 3)),
    "eigvals": (lambda a: abs(la.eigvals(a)).max() + abs(la.eig(a)[0]).min(), (3, 3)),
    "svd square": (from_svd, (3, 3)),
    "svd tall": (functools.partial(from_svd, full_matrices=False), (2, 3, 2)),
    "svd wide": (functools.partial(from_svd, full_matrices=False), (2, 3)),
    "singular values": (lambda a: flat(la.svd(a)[1], la.svdvals(a), la.norm(a, 2), la.norm(a, "nuc")), (3, 2)),
    "qr tall": (lambda a: flat(*la.qr(a), la.qr(a, "complete")[1]), (2, 3, 2)),
    "qr wide": (lambda a: flat(*la.qr(a), la.qr(a, "r")), (2, 3)),
    "lstsq tall": (lambda a, b: flat(*la.lstsq(a, b)[:2]), (4, 2), (4,)),
    "lstsq wide": (lambda a, b: la.lstsq(a, b)[0], (2, 3), (2, 2)),
    "pinv": (la.pinv, (3, 2)),
    "fft": (lambda x: flat(np.fft.fft(x, 6), np.fft.ifft(x, 3, norm="ortho"), np.fft.fft2(x)), (2, 4)),
    "irfft": (lambda x: flat(np.fft.irfft(x), np.fft.irfft(x, 7), np.fft.irfft(x, 3), np.fft.hfft(x)), (3,)),
    "rfft": (lambda x: flat(*[np.fft.rfft(x.real, n) for n in (3, 4, 7)], np.fft.rfft2(x.real)), (2, 5)),
}


def drawn(shapes, is_complex, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.uniform(-1, 1, shape) + (1j * rng.uniform(-1, 1, shape) if is_complex else 0) for shape in shapes]


def check_both_modes(function, args, directions, compiled=interpreted, *, second=True):
    loss, numbers = weighted(function), tuple(range(len(args)))

    def slope(*args):
        return ix.jvp(loss, args, directions)[1]

    def every_way(*args):
        twice = second and (ix.grad(slope, numbers)(*args), ix.jvp(ix.grad(loss, numbers), args, directions)[1])
        return ix.grad(loss, numbers)(*args), slope(*args), twice

    gradients, forward, twice = compiled(every_way)(*args)
    assert_close(gradients, finite_differences(loss, args))
    assert_close(forward, sum((g * d).real.sum() for g, d in zip(gradients, directions)), 1e-9)
    if second:
        ends = [[x + step * d for x, d in zip(args, directions)] for step in (1e-5, -1e-5)]
        ahead, behind = (interpreted(ix.grad(loss, numbers))(*end) for end in ends)
        assert_close(twice, 2 * [[(a - b) / 2e-5 for a, b in zip(ahead, behind)]], 1e-5)


@pytest.mark.parametrize("is_complex", [False, True], ids=["real", "complex"])
@pytest.mark.parametrize("name", MATRICES)
def test_matrices_and_transforms(name, is_complex):
    function, *shapes = MATRICES[name]
    second = not is_complex and name != "eigvals"
    check_both_modes(function, drawn(shapes, is_complex), drawn(shapes, is_complex, 1), second=second)


@pytest.mark.parametrize(("name", "back_end"), [("cholesky", "fused"), ("det", "fused"), ("rfft", "stablehlo")])
def test_compiled(name, back_end):
    function, *shapes = MATRICES[name]
    check_both_modes(function, drawn(shapes, False), drawn(shapes, False, 1), ALL_BACK_ENDS[back_end], second=False)


def test_factors_of_run_time_lengths():
    def function(x):
        kept = x[x > -0.5]
        matrix = np.exp(-abs(kept[:, None] - kept))
        return flat(from_svd(matrix + kept), by_factors(matrix, kept))

    check_both_modes(function, drawn([(6,)], False), drawn([(6,)], False, 1), second=False)


def test_run_time_lengths():
    def function(x):
        kept = x[x > -0.5]
        matrix = np.exp(-abs(kept[:, None] - kept))
        return la.slogdet(matrix)[1] + la.cholesky(matrix).sum() + np.fft.irfft(np.fft.rfft(kept) ** 2).max()

    check_both_modes(function, drawn([(7,)], False), drawn([(7,)], False, 1), second=False)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize(("shape", "is_complex"), [((2, 150, 150), False), ((192, 192), True)])
def test_a_cholesky_factor_of_several_panels(shape, is_complex, upper):
    def loss(a):
        return weighted(lambda a: la.cholesky(a, upper=upper))(a + 200 * np.eye(shape[-1]))

    (a,), (t,) = drawn([shape], is_complex), drawn([shape], is_complex, 1)
    gradient, slope = interpreted(lambda a, t: (ix.grad(loss)(a), ix.jvp(loss, [a], [t])[1]))(a, t)
    assert_close([slope, (gradient * t).real.sum()], 2 * [(loss(a + 1e-4 * t) - loss(a - 1e-4 * t)) / 2e-4])


def test_special_functions():
    for ufunc, formulas in slopes(special).items():
        given = [np.array([0.3, 0.7]) + (1.5 if formula is None else 0.05 * k) for k, formula in enumerate(formulas)]
        places = [place for place, formula in enumerate(formulas) if formula]

        def function(*own, ufunc=ufunc, given=given, places=places):
            return ufunc(*[own[places.index(place)] if place in places else x for place, x in enumerate(given)])

        print(ufunc)
        check_both_modes(function, [given[place] for place in places], drawn([(2,)] * len(places), False), second=False)


def test_special_functions_at_their_edges():
    def slope(function, *points):
        return interpreted(ix.vmap(ix.grad(function)))(np.array(points))

    assert_close(slope(special.log_ndtr, -1e3, 40.0), [1000.000999998, 0.0])
    assert_close(slope(special.rgamma, 0.0, -2.0), [1.0, 2.0])
    assert_close(slope(ix.grad(special.gammaln), 1.0, -0.5), [np.pi**2 / 6, np.pi**2 / 2 + 4])
    assert_close(slope(special.i1, 0.0), [0.5])
    assert_close(slope(lambda x: special.xlogy(0.0, x), 0.0, 1.0), [0.0, 0.0])
    assert_close(slope(lambda x: np.where(x > 0, special.erfinv(x), 0)[()], -2.0), [0.0])
    assert interpreted(ix.grad(special.erf))(np.float32(1)).dtype == np.float32


@pytest.mark.parametrize("x", [0.3, -1.4, 25.0])
def test_the_math_module(x):
    def function(p):
        return math.erfc(p[0]) + math.lgamma(p[0]) + math.gamma(p[0] / 5) + math.remainder(*p) + math.fsum(p * p)

    check_both_modes(function, [np.array([x, 0.9])], drawn([(2,)], False), second=False)


def test_a_sparse_product_by_the_matrix_and_the_vector():
    matrix, x = sparse.csr_array([[1.0, 0, 2], [0, 3, 0]]), np.array([1.0, 2, 3])
    of_matrix, of_x = ix.grad(lambda a, x: (a @ x).sum(), (0, 1))(matrix, x)
    assert of_matrix.toarray().tolist() == [[1, 0, 3], [0, 2, 0]] and of_x.tolist() == [1, 3, 2]


def test_a_singular_matrix_has_a_determinant_with_a_gradient():
    stack = np.array([[[1.0, 2.0], [2.0, 4.0]], [[0.0, 0.0], [0.0, 0.0]], [[1.0, 2.0], [3.0, 4.0]]])
    assert_close(interpreted(ix.grad(lambda a: la.det(a).sum()))(stack), stack[:, ::-1, ::-1] * [[1, -1], [-1, 1]])


def test_repeated_eigenvalues_have_a_gradient():
    for values in (la.eigvalsh, lambda a: la.eigh(a)[0], lambda a: la.svd(a)[1]):
        assert_close(interpreted(ix.grad(lambda a, values=values: values(a).sum()))(np.eye(3)), np.eye(3))


def test_an_example_that_skips_a_solve_adds_nothing():
    def one(b, a):
        return 0.0 if np.isnan(a).any() else la.solve(a, b).sum()

    stack = np.array([np.full((2, 2), np.nan), np.diag([2.0, 4.0])])
    assert_close(interpreted(ix.grad(lambda b: ix.vmap(one, (None, 0))(b, stack).sum()))(np.ones(2)), [0.5, 0.25])


@pytest.mark.parametrize("transform", [ix.grad, ix.jacfwd])
@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda a: special.struve(0, a).sum(), "special.struve"),
        (lambda a: special.gammainc(a, 1).sum(), "gammainc` by its argument 1"),
        (lambda a: la.svd(a)[0].sum(), "larger factor"),
        (lambda a: la.qr(a, "raw")[0].sum(), "np.linalg.qr"),
        (lambda a: abs(la.eig(a[:2])[1]).sum(), "eigenvectors of np.linalg.eig"),
    ],
)
def test_what_has_no_rule_is_refused_by_name(transform, function, name):
    with pytest.raises(ix.TraceError, match=f"(?s){name}.*custom_vjp"):
        transform(function)(np.arange(1.0, 7.0).reshape(3, 2))
