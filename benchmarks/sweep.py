"""NumPy's functions at a million elements, each alone, beside NumPy. It lists those under 0.9 times NumPy's speed.

Arguments pick the calls that contain one of them. `--all` lists every call, and `--cpu` takes one thread's CPU time,
which a busy machine disturbs less.
"""

import re
import sys
import time
from functools import partial
from statistics import geometric_mean

import numpy as np
from timing import keep_memory_mapped, median_time, milliseconds, publish, ratio, table

import ixir as ix
from ixir.frontend.ir.primitives.elementwise import CHEAP_UFUNCS

N = 1_000_000
_rng = np.random.default_rng(0)
OPERANDS = {
    "x": _rng.uniform(0.1, 0.9, N),
    "y": _rng.uniform(0.1, 0.9, N),
    "a": _rng.uniform(0.1, 0.9, (1000, 1000)),
    "z": _rng.normal(size=N) + 1j * _rng.normal(size=N),
    "i": _rng.integers(0, N, N),
    "k": _rng.integers(0, 7, N),
    "mask": _rng.random(N) < 0.5,
    "few": _rng.integers(0, N, 1000),
    "grid": np.linspace(0, 1, 1000),
}
_FUNCTIONS = """
    sum(x); prod(x); mean(x); std(x); var(a, 0); max(x); argmax(x); argmin(a, 0); argmax(a, 1); ptp(x); any(x > 1)
    all(x > 0); count_nonzero(mask); average(x, weights=y); nansum(x); nanmean(x); nanmax(x); nanstd(x); nanargmax(x)
    cumsum(x); cumsum(a, 0); cumprod(y + 0.55); maximum.accumulate(x); add.reduceat(x, np.sort(few)); diff(x)
    gradient(a); trapezoid(x); unwrap(x * 9); trace(a); linalg.norm(x); linalg.norm(a, axis=1); allclose(x, x + 0)
    array_equal(x, x + 0); isclose(x, y); sort(x); sort(a); argsort(x); lexsort((x, k)); partition(x, 1000)
    argpartition(x, 1000); partition(a, 5); median(x); median(a, 1); percentile(x, [5, 95]); nanmedian(x); unique(k)
    unique(i, return_counts=True); unique(i, return_inverse=True); isin(i, few); isin(i, i[::-2]); isin(x, grid)
    intersect1d(i, few); setdiff1d(i, few); union1d(i, few); searchsorted(grid, x); digitize(x, grid)
    interp(x, grid, grid)
    bincount(k); bincount(i, x); histogram(x, 100); histogram(x, grid); histogram2d(x, y, 50); where(mask, x, y)
    select([mask, k > 3], [x, y]); choose(k % 2, [x, y]); clip(x, 0.2, 0.8); nonzero(mask); argwhere(a > 0.5)
    compress(mask, x); take(x, i); take(a, few % 1000, 1); take_along_axis(a, i.reshape(a.shape) % 1000, 1)
    repeat(x, 3); repeat(x, k); tile(x, 2); roll(x, 5); roll(a, 5, 0); insert(x, 5, 1.0); insert(x, few, 1.0)
    delete(x, 5); delete(x, few); append(x, y); concatenate([x, y]); stack([x, y], 1); block([[a, a]]); pad(a, 2)
    pad(a, 2, "reflect"); resize(x, 1_500_000); tril(a); kron(a[:100, :100], a[:10, :10]); outer(grid, grid); diag(grid)
    ascontiguousarray(a.T); rot90(a).copy(); meshgrid(grid, grid); unravel_index(i, (1000, 1000)); dot(x, y)
    ravel_multi_index((k, k), (7, 7)); matmul(a, a); matmul(a.T, a); matmul(a, grid); einsum("ij,ij->i", a, a)
    cross(x[1:].reshape(-1, 3), y[1:].reshape(-1, 3)); cov(a); corrcoef(x, y); convolve(x, grid[:5])
    convolve(x, grid[:99])
    correlate(x[:9999], y[:9999], "full"); polyval(grid[:6], x); round(x, 2); sinc(x); nan_to_num(x); angle(z); abs(z)
    exp(z); sqrt(z); log(z); multiply(z, z); divide(z, z + 1); floor_divide(i, k + 1); remainder(i, 7); power(k, 3)
"""

# Why a call can be slower than NumPy's, by a pattern for its start.
CAUSES = {
    r"(arg)?partition": "It sorts in full, unless only a few ranks are read",
    r"nanmedian": "Its quickselect takes one element at a time, on one thread",
    r"(arg|lex)?sort|unique|\w+1d|median\(a": "A merge sort on vectors does more work than NumPy's quicksort",
    r"(nan)?arg(max|min)": "One pass finds the extreme, and a second its place",
    r"count_nonzero": "Each byte is widened before it is added",
    r"arccosh": "Every operand here gives NaN, at which the C library returns early",
    r"insert": "A running count of the places, on one thread, gives each element its own",
    r"correlate|convolve": "It also multiplies by the zeros beyond the ends",
    r"matmul|cov|dot": "OpenBLAS's kernels are tuned for each processor",
    r"trace|diag": "It touches few elements, so the call and the fresh result count",
    r"cum|maximum\.accumulate": "Each element waits for the one before, on one thread, as in NumPy",
}
_ONE_PASS = "Both make one pass at the speed of memory, so only a free second core can gain"
_COPIES = "append concatenate stack block tile roll pad resize delete ascontiguousarray rot90 diff linalg.norm".split()  # noqa: SIM905


def cause(call):
    name = call.partition("(")[0]
    otherwise = _ONE_PASS if name in _COPIES or (name in CHEAP_UFUNCS and "z" not in call) else "Not profiled"
    return next((text for pattern, text in CAUSES.items() if re.match(pattern, call)), otherwise)


def calls():
    """The text of each call: every ufunc on floats, or else on integers, and then the other functions."""
    ufuncs = {item.__name__: item for item in vars(np).values() if isinstance(item, np.ufunc) and not item.signature}
    for name, ufunc in sorted(ufuncs.items()):
        inputs = {signature.partition("-")[0] for signature in ufunc.types}
        for codes, operands in (("dd", "xy"), ("ll", "ik"), ("dl", "xk")):
            if codes[: ufunc.nin] in inputs:
                yield f"{name}({', '.join(operands[: ufunc.nin])})"
                break
    yield from (call.strip() for line in _FUNCTIONS.strip().splitlines() for call in line.split(";"))


def _cpu_time(call):
    seconds = []
    while len(seconds) < 2 or sum(seconds) < 0.02:
        start = time.thread_time()
        call()
        seconds.append(time.thread_time() - start)
    return min(seconds)


def measure(call, timer):
    """NumPy's seconds and ixir's."""
    names = [name for name in compile(call, call, "eval").co_names if name in OPERANDS]
    function, args = eval(f"lambda {', '.join(names)}: np.{call}"), [OPERANDS[name] for name in names]
    compiled = ix.jit(function)
    got, expected = compiled(*args), function(*args)
    if not any(word in call for word in ("partition", "argsort")):  # whose order NumPy leaves open
        for part, wanted in zip(got, expected) if isinstance(expected, tuple) else [(got, expected)]:
            np.testing.assert_allclose(part, wanted, rtol=1e-9, atol=1e-9, err_msg=call)
    theirs, ours = (timer(partial(each, *args)) for each in (function, compiled))
    if theirs < 0.9 * ours:  # a short burst of other work must not put a call on the list
        theirs, ours = (min(old, timer(partial(each, *args))) for old, each in ((theirs, function), (ours, compiled)))
    print(call, milliseconds(theirs), ratio(theirs / ours), file=sys.stderr)
    return theirs, ours


def main():
    keep_memory_mapped()
    np.seterr(all="ignore")
    words, timer = [word for word in sys.argv[1:] if not word.startswith("--")], partial(median_time, budget=0.02)
    if "--cpu" in sys.argv:
        ix.set_num_threads(1)
        timer = _cpu_time
    times = {call: measure(call, timer) for call in calls() if not words or any(word in call for word in words)}
    speeds = {call: theirs / ours for call, (theirs, ours) in times.items()}
    shown = [call for call in sorted(speeds, key=speeds.get) if speeds[call] < 0.9 or "--all" in sys.argv]
    rows = [[f"`{call}`", *map(milliseconds, times[call]), ratio(speeds[call]), cause(call)] for call in shown]
    summary = f"Over {len(speeds)} calls, the geometric mean is {ratio(geometric_mean(speeds.values()))} NumPy's speed."
    text = table(["call", "NumPy, ms", "ixir, ms", "speed", "cause"], rows)
    publish("sweep", f"{summary}\n\n{text}", "--write" in sys.argv)


if __name__ == "__main__":
    main()
