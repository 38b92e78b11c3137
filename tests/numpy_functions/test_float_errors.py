"""`np.errstate(...="raise")`: `FloatingPointError` where NumPy raises it, and nowhere else."""

import itertools
import re

import numpy as np
import pytest
import test_reducing_functions
import test_selection_functions
import test_shape_functions
import test_ufunc_calls
from support.harness import ALL_BACK_ENDS, BACK_ENDS, assert_like_numpy
from support.snippets import COMPILES_ALL, errors_agree
from test_ufunc_values import HAS_SAME_LIBRARY, UFUNCS

import ixir as ix
from ixir.frontend.numpy.releases import since

KINDS = ("divide", "over", "invalid")
RAISE = dict.fromkeys(KINDS, "raise")


def raises(function, *args, **modes):
    with np.errstate(**{"all": "ignore", **modes}):
        try:
            function(*args)
        except FloatingPointError:
            return True
    return False


def edges(dtype):
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.array([info.min, -1 if info.min else 2, 0, 1, info.max], dtype)
    info = np.finfo(dtype)
    if dtype.kind == "f":
        return np.array(
            [0, info.smallest_subnormal, 0.5, 1, -1, -2, 1000, info.max, -info.max, np.inf, -np.inf, np.nan], dtype
        )
    parts = [0, -1, 1000, info.max, np.inf]
    nans = [np.nan, complex(1, np.nan)] if since(2, 3) else []  # earlier wheels were built to compare in other ways
    return np.array([*itertools.starmap(complex, itertools.product(parts, parts)), *nans], dtype)


@pytest.mark.skipif(not HAS_SAME_LIBRARY, reason="where C leaves a flag open, ixir follows glibc on x86-64")
@pytest.mark.parametrize("dtype", map(np.dtype, ["int8", "uint64", "float16", "float64", "complex64"]), ids=str)
def test_every_ufunc(dtype):
    """The elements on which NumPy is silent go together, and a sample of the others one by one."""
    found = []
    for ufunc in UFUNCS:
        columns = [grid.ravel() for grid in np.meshgrid(*[edges(dtype)] * ufunc.nin)]
        if ufunc is np.ldexp:
            columns[1] = np.resize(np.array([0, 3, -3000, 3000, 12], np.int32), columns[0].size)
        if ufunc is np.power and dtype.kind == "i":
            columns[1] = np.maximum(columns[1], 0)
        if ufunc is np.power and dtype.kind == "f":  # NumPy's AVX-512 loop sets flags that glibc does not
            columns = [column[~np.isinf(columns[1])] for column in columns]
        if not any(np.can_cast(dtype, loop[0]) and loop[0] not in "OmMgG" for loop in ufunc.types):
            continue
        jitted = ALL_BACK_ENDS["interpreter"](lambda *args, ufunc=ufunc: ufunc(*args[:-1], where=args[-1]))
        for kind in KINDS:
            try:
                fails = np.array([raises(ufunc, *map(np.atleast_1d, x), **{kind: "raise"}) for x in zip(*columns)])
            except TypeError:
                break
            places = np.flatnonzero(fails)
            masks = [~fails, *(np.arange(fails.size) == place for place in places[:: max(places.size // 8, 1)])]
            for mask in masks:
                if raises(jitted, *columns, mask, **{kind: "raise"}) != fails[mask].any():
                    found.append(f"{ufunc.__name__}, {kind}: {[column[mask][:4] for column in columns]}")
    assert not found, "\n".join(found)


MODULES = (test_reducing_functions, test_selection_functions, test_shape_functions, test_ufunc_calls)
SUITES = {name: test.lines for module in MODULES for name, test in vars(module).items() if hasattr(test, "lines")}
SUITES["test_nans"] = test_reducing_functions.NANS


@pytest.mark.parametrize("name", SUITES)
def test_every_function(name):
    # BLAS multiplies an infinity by the zeros that fill its vectors, so NumPy's own errors depend on the processor.
    lines = [line for line in SUITES[name].splitlines() if not re.search(r"matmul|dot\(|matrix_power|optimize", line)]
    errors_agree("\n".join(lines), "float32")
    if COMPILES_ALL:
        for dtype in ("int8", "float16", "complex128"):
            errors_agree("\n".join(lines), dtype, kinds=KINDS)
        errors_agree("\n".join(lines), "float64", run_time_lengths=True)


def arguments():
    big, i = np.array([1, 1e300, 2]), np.arange(3)
    return np.ones(3, np.float32), big, np.array([1, np.inf, -np.inf]), i, np.array([127, -128, 1], np.int8), 1e300


def agree(line, raises, back_ends=None):
    """The line comes between two writes, of which an error must leave the first."""
    statements = "".join(f"        {statement}\n" for statement in line.split("; "))
    scope = {"__name__": __name__, "np": np, "ix": ix, "RAISE": RAISE}
    header = "def program(x, big, inf, i, small, huge):\n    with np.errstate(**RAISE):\n        x[0] = 3\n"
    exec(f"{header}{statements}        x[2] = 4", scope)
    assert_like_numpy(scope["program"], arguments, rtol=1e-6, raises=raises, back_ends=back_ends)


RAISING = """
    x /= i
    np.sqrt(-x, out=x, where=i > 0)
    i //= i
    small //= -1
    np.divmod(i, 0, out=(i, small), casting="unsafe")
    x[i] /= i
    x[1:] *= big[1:]
    np.add(big, 1, out=x, dtype=np.float32)
    np.add(big[None], 1, out=x[None], dtype=np.float32)
    x += huge
    x += 1e300
    x[:] = big
    x[i] = big
    x[i > 0] = big[1:2]
    x[1] = big[1]
    x[1] = np.float64(1e300)
    x[:] = big[1]
    x[:] = huge
    small[:] = inf
    np.copyto(x, big, where=i > 0)
    np.copyto(x, huge)
    x.put(i, big)
    np.take(big, i, out=x)
    big.astype(np.int32)
    (i * 40000).astype(np.float16)
    np.float32(big[1])
    np.full(3, huge, np.float32)
    np.where(i > 0, x, huge)
    np.multiply.at(big, [1, 1, 2], big.copy())
    np.add.at(x, i, big)
    np.floor_divide.at(small, i, i)
    np.log.at(inf, [2, 0])
    np.maximum.at(big, i, big * np.nan)
    inf.sum()
    np.append(inf, np.nan).sum()
    np.sum(big[None], 0, out=x)
    big.prod(initial=huge)
    np.full(4000, 20, np.float16).sum()
    np.cumsum(inf, out=big)
    np.divide.reduce(np.stack([big, i]), out=inf)
    np.subtract.accumulate(inf[[1, 1, 0]], out=big)
    np.add.reduceat(inf, [0, 1], out=big[1:])
    big[big > 5].prod() * np.square(big[big > 5])
    big[big < 0].mean()
    big @ big
    np.matmul(np.outer(i, big), big, out=inf)
    np.median(inf[1:])
    np.quantile(inf, 0.3)
    (big + 0j) / i
    (big * 1j) ** (i + 0.5)
    small[0] + small[2]
    small[1] - 1
    2 * small[0]
    np.int8(100) + small[0]
    np.uint8(1) - len(big[big > 0])
    -small[1]
    abs(small[1])
    -i[1].astype(np.uint64)
    i[2] * 2**62
    sum(small[::2])
    np.float64(1) / 0
    np.log(np.zeros(2))
    np.ones(2) * 1e300 * 1e300
    np.i0(np.full(2, 1e4))
    ix.vmap(lambda a, b: a / b)(big, i)
"""

SILENT = """
    np.divide(x, i, out=x, where=i > 0)
    x[i > 0] /= i[i > 0]
    np.log(i[i > 0])
    np.sqrt(inf[inf > 0]).sum()
    1 / big[big < 0]
    np.divide(x[:0], 0)
    x * np.nan / i, inf + 1, np.exp(-big), np.maximum(inf, np.nan)
    np.add(big, 1, out=x, where=i != 1)
    np.copyto(x, big, where=i != 1)
    x[i > 5] = big[1:2]
    (x * 300).astype(np.uint8), inf.astype(np.float32)
    inf.sum(where=i < 2)
    np.append(np.nan, inf).sum()
    np.nanmean(x * np.nan), np.nanvar(x[:1], ddof=1), np.nanmedian(x * np.nan)
    np.median(big * 1e8), np.linspace(1, big[1], 1), np.isclose(inf, inf), np.sinc(i), np.interp(x, i, inf)
    np.histogram(np.append(inf, 2), 2, (0, 4)), np.pad(x[:1], 2, "reflect"), np.convolve(big, big)
    np.einsum("i,i", big, big), np.vdot(big, big), np.bincount(i * 0, inf)
    small + small, np.add(small[0], small[2]), small[0, ...] + 1, small[0] ** 2, np.True_ + small[0], small.sum()
    small[0] + small[1], small[0] - 1, small[1] * small[2], -small[0], i[2] * 2**61, small[1] % -1
    huge * huge
    with np.errstate(divide="ignore"): x /= i
"""


def cases(text):
    """The interpreter and the first compiling back end run each line, and the others take turns."""
    first, others = list(BACK_ENDS)[:2], list(BACK_ENDS)[2:]
    for number, line in enumerate(map(str.strip, text.strip().splitlines())):
        turn = others if COMPILES_ALL else others[number % 4 :][:1]
        yield pytest.param(line, [*first, *turn], id=line)


@pytest.mark.parametrize(("line", "back_ends"), [*cases(RAISING)])
def test_raises_and_leaves_what_numpy_does(line, back_ends):
    agree(line, FloatingPointError, back_ends)


@pytest.mark.parametrize(("line", "back_ends"), [*cases(SILENT)])
def test_does_not_raise(line, back_ends):
    agree(line, None, back_ends)


def test_on_the_simulated_gpu():
    for line in ("x /= i", "inf.sum()", "np.multiply.at(big, [1, 1, 2], big.copy())"):
        agree(line, FloatingPointError, ["cuda-sim"])


def test_errors_that_came_with_a_release():
    agree("np.isclose(big, big, atol=inf[1])", FloatingPointError if since(2, 3) else None)
    agree("np.dot(big, big), np.linalg.norm(big)", FloatingPointError if since(2, 3) else None)
    agree('np.einsum("i,i", big, big, optimize=True)', FloatingPointError if since(2, 3) else None)
    agree('np.einsum("i,i->i", big, big, optimize=True)', FloatingPointError if since(2, 4) else None)


def test_a_loop_stops_at_its_error():
    @np.errstate(over="raise")
    def squares(x):
        for k in range(1, len(x)):
            x[k] = x[k - 1] * x[k - 1]

    assert_like_numpy(squares, lambda: [np.full(40, 10.0)], raises=FloatingPointError)
    assert_like_numpy(squares, lambda: [np.full(40, 10)], raises=FloatingPointError)
    assert_like_numpy(squares, lambda: [np.full(40, -1.0)])


def test_a_branch_that_is_not_taken_raises_nothing():
    @np.errstate(all="raise")
    def inverses(x):
        for k in range(len(x)):
            x[k] = 1 / x[k] if x[k] else 7
        return np.log(np.zeros(1)) if x[0] < 0 else x.sum(keepdims=True)

    assert_like_numpy(inverses, lambda: [np.array([0.0, 1, 2, 4])])
    assert_like_numpy(inverses, lambda: [np.array([-1.0, 0, 2, 4])], raises=FloatingPointError)


def test_a_long_array_is_written_in_full():
    def invert(x):
        with np.errstate(divide="raise"):
            np.reciprocal(x, out=x)

    assert_like_numpy(invert, lambda: [np.arange(-300_000.0, 300_000)], raises=FloatingPointError)


def test_errstate_raise_around_the_call():
    invert = ix.jit(lambda x: 1 / x)
    assert not raises(invert, np.zeros(1), invalid="raise")
    assert raises(invert, np.zeros(1), all="raise")
    assert not raises(invert, np.full(1, 1e308), all="raise")  # an underflow, which ixir does not look for
    assert not raises(invert, np.zeros(1))


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_compiling_meets_no_error_of_its_own(back_end):
    def work(x):
        return [f(x) for f in (np.tanh, np.log, np.spacing, np.sort)], np.hypot(x, x), abs(np.sqrt(x * 1j)), x.max()

    x = np.array([0.5, 2], np.float16)
    with np.errstate(all="raise"):
        np.testing.assert_array_equal(BACK_ENDS[back_end](work)(x)[-1], 2)


def test_the_message_is_numpys_and_names_the_line():
    with (
        np.errstate(all="raise"),
        pytest.raises(FloatingPointError, match=r"invalid value encountered in sqrt\n.*sqrt"),
    ):
        ix.jit(lambda x: np.sqrt(x))(np.array([3.0, -1.0]))


def test_a_gradient_checks_the_forward_pass():
    slope = ix.grad(lambda x: np.log(x).sum() + x @ x + np.subtract.reduce(x))
    with np.errstate(all="raise"):
        assert slope(np.array([1.0, 2.0])).tolist() == [4, 3.5]
    assert raises(slope, np.array([1.0, 0.0]), divide="raise")


def test_nothing_is_added_unless_it_can_raise():
    def work(x, i):
        np.add.at(x, i, np.sqrt(x[i]) / i)
        return x.astype(np.float32).sum() + x @ x + i[0] * i[1], np.median(x)

    def text(function, **modes):
        with np.errstate(**modes):
            return ix.trace(function, np.ones(4), np.arange(3)).mlir("stablehlo")

    assert text(work, all="ignore") == text(work, all="warn") == text(work, under="raise") != text(work, over="raise")
    safe = lambda x, i: np.maximum(x, 0)[i // 2] > -x[i + 1]  # noqa: E731
    assert text(safe, all="ignore") == text(safe, all="raise")


@pytest.mark.parametrize(
    ("function", "name"),
    [(lambda x: np.gradient(x, x), "np.gradient"), (lambda x: np.pad(x, 9, "reflect", reflect_type="odd"), "np.pad")],
)
def test_other_steps_than_numpys_are_refused(function, name):
    with np.errstate(invalid="raise"), pytest.raises(ix.TraceError, match=f"{name}.*errstate"):
        ix.jit(function)(np.arange(4.0))
