"""Every ufunc on every dtype, at the values where implementations part ways."""

import platform

import numpy as np
import pytest
from support.harness import BACK_ENDS, check
from support.snippets import COMPILES_ALL, DTYPES, shares

from ixir.frontend.tracing.registry import FUNCTIONS

UFUNCS = sorted(
    (f for f in FUNCTIONS if isinstance(f, np.ufunc) and not f.signature and f.nin < 3), key=lambda f: f.__name__
)
EXACT = """add subtract multiply divide sqrt square reciprocal floor_divide remainder fmod divmod nextafter spacing
    ldexp frexp modf heaviside floor ceil trunc rint copysign""".split()  # noqa: SIM905
# NumPy's own choice between two zeros depends on the processor, except in float16.
EITHER_ZERO = ("maximum", "minimum", "fmax", "fmin")
# For complex numbers, NumPy's own rounding depends on fused multiply-add.
BY_MAGNITUDE = ("multiply", "divide", "square", "reciprocal")
# These agree with NumPy to 4 ULP only with its own math library.
INVERSES = ("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh")
MAGNIFYING = {
    "f": ("logaddexp", "logaddexp2"),
    "c": ("power", "float_power", "expm1", "log1p", "tan", "tanh", *INVERSES),
}
HAS_SAME_LIBRARY = (platform.libc_ver()[0], platform.machine()) == ("glibc", "x86_64")

# The integers in the middle take the same instructions as those at the ends.
CASES = [
    (dtype, back_end)
    for dtype in DTYPES
    for back_end in BACK_ENDS
    if back_end == "interpreter" or COMPILES_ALL or dtype not in ("int16", "uint16", "int32", "uint32")
]


def edges(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        small = [n for n in (-64, -7, -2, -1, 0, 1, 2, 3, 7, 8, 21, 34, 63, 64, 70) if n >= low]
        return np.array([low, low + 1, *small, high // 3, high - 1, high], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 1e-3, 0.5, 1, 2, 2.5, 3, 7.3, 30, 710, info.max, np.inf]
    reals = np.array([*sizes, *(-size for size in sizes[1:]), -0.0, np.nan], info.dtype)
    if dtype.kind == "f":
        return reals
    values = np.empty((reals.size, reals.size), dtype)
    values.real, values.imag = reals[:, None], reals
    return values.ravel()


def ordinary(dtype, size, seed):
    rng = np.random.default_rng(seed)
    if dtype.kind in "biu":
        return rng.integers(0, 256, size * dtype.itemsize, np.uint8).view(f"u{dtype.itemsize}").astype(dtype)
    real, imag = rng.standard_normal((2, size)) * 10 ** rng.uniform(-2, 1, (2, size))
    return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def operands(dtype):
    special = edges(dtype)
    others = special[:: 37 if dtype.kind == "c" else 1]
    pairs = np.repeat(special, others.size), np.tile(others, special.size)
    count = 20_000 if dtype.kind in "fc" else 1000  # a formula that rounds in its own way fails about one in 5,000
    return [np.concatenate([column, ordinary(dtype, count, seed)]) for seed, column in enumerate(pairs)]


def inputs(ufunc, x, y, exponents):
    if ufunc is np.ldexp:
        return x, exponents
    return (x, y & np.iinfo(y.dtype).max if ufunc is np.power and y.dtype.kind == "i" else y)[: ufunc.nin]


def takes(ufunc, *args):
    try:
        results = ufunc(*inputs(ufunc, *args))
    except TypeError:
        return False
    return np.asarray(results).dtype.char not in "gG"


def is_close(got, expected, ulps, size):
    """NaN, infinity and the sign of zero agree, and the rest to within some spacings of `size`."""
    same = (got == expected) & (np.signbit(got) == np.signbit(expected)) | np.isnan(got) & np.isnan(expected)
    step = np.spacing(np.minimum(np.abs(size), np.finfo(size.dtype).max * 0.75))
    return same | (np.abs(got - expected) <= ulps * step) & ((got != expected) | (size != expected))


def rough_agreement(name, got, expected, x, y):
    """What holds with any math library."""
    if name.endswith("power"):
        # The error of the logarithm grows with the exponent.
        tame = np.isfinite(expected) & (np.abs(x) < 1e3) & (np.abs(x) > 1e-4) & (np.abs(y) < 10)
        bound = 4 * np.spacing(np.abs(expected)) * (1 + np.abs(y * np.log(x)))
        return ~tame | (np.abs(got - expected) <= bound)
    is_cancelling = name.startswith(("log", "exp"))
    size = np.abs(expected) + is_cancelling * (1 if expected.dtype.kind == "c" else 0.5)
    return (np.abs(got - expected) <= (4 if is_cancelling else 12) * np.spacing(size)) | ~np.isfinite(size)


def agreement(name, got, expected, x, y):
    if expected.dtype.kind not in "fc":
        # 1 / 0 is a float out of range, where NumPy's answer depends on the processor.
        return (got == expected) | ((x == 0) & (name == "reciprocal"))
    if expected.dtype.kind == "f":
        close = is_close(got, expected, 0 if name in EXACT else 4, expected)
        is_open = name in (*EITHER_ZERO, "nextafter") and expected.dtype != np.float16
        return close | (got == expected) if is_open else close
    if name in BY_MAGNITUDE:
        # Whether a product overflows on the way depends on fused multiply-add.
        return (np.abs(got - expected) <= 4 * np.spacing(np.abs(expected))) | ~np.isfinite(np.abs(expected))
    # C leaves a part's sign open where the other is NaN, or the angle is not finite.
    is_open = np.isnan(x) | np.isnan(expected) | (np.isinf(x.real) & np.isinf(x.imag))
    parts = [(side(got), side(expected)) for side in (np.real, np.imag)]
    return np.all([is_close(a, b, 4, b) | is_open & (np.abs(a) == np.abs(b)) for a, b in parts], 0)


@pytest.mark.parametrize(("dtype", "back_end"), CASES)
@np.errstate(all="ignore")
def test_every_ufunc(dtype, back_end):
    x, y = operands(np.dtype(dtype))
    exponents = np.resize([0, 1, -1, 5, -14, -24, 140, -150, 1030, -1060, 2090, -2090, 2**40, -(2**40), 52], x.size)
    ufuncs = [ufunc for ufunc in UFUNCS if takes(ufunc, x, y, exponents)]
    if x.dtype.kind in "biu" and back_end != "interpreter" and not COMPILES_ALL:
        # A cast and then the float function, each of which is compiled elsewhere.
        ufuncs = [ufunc for ufunc in ufuncs if ufunc is np.divide or any("l" in loop for loop in ufunc.types)]
    ufuncs = shares(ufuncs).get(back_end, ufuncs)

    def every(*args):
        return [ufunc(*inputs(ufunc, *args)) for ufunc in ufuncs]

    faults, has_same_library = [], HAS_SAME_LIBRARY and back_end not in ("xla", "cuda")
    for ufunc, *results in zip(ufuncs, BACK_ENDS[back_end](every)(x, y, exponents), every(x, y, exponents)):
        for got, expected in zip(*(result if ufunc.nout > 1 else [result] for result in results)):
            assert got.dtype == expected.dtype, ufunc
            is_rough = ufunc.__name__ in MAGNIFYING.get(got.dtype.kind, ()) and not has_same_library
            wrong = np.flatnonzero(~(rough_agreement if is_rough else agreement)(ufunc.__name__, got, expected, x, y))
            cases = [f"{(x[i], y[i])[: ufunc.nin]} gives {got[i]}, not {expected[i]}" for i in wrong[:3]]
            faults += [f"{ufunc.__name__}, {wrong.size} times: {'; '.join(cases)}"] * bool(cases)
    assert not faults, "\n".join(faults)


def test_gcd_of_the_slowest_pairs():
    pell, fibonacci = [1, 2], [1, 2]
    for numbers, factor in ((pell, 2), (fibonacci, 1)):
        while (following := factor * numbers[-1] + numbers[-2]) < 2**64:
            numbers.append(following)
    for dtype in (np.uint8, np.uint64):
        x = np.array([n for n in pell + fibonacci if n <= np.iinfo(dtype).max], dtype)
        check(lambda x: np.gcd.outer(x, x), x)
