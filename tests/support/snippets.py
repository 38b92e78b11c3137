"""Many one-line programs compared with NumPy in one compilation.

A line is some statements and a last expression, parted by semicolons, on the names that `arguments` gives.
It may start with marks:

    !  NumPy raises, for every dtype          ~  floats agree only to rounding
    ?  NumPy raises, for some dtypes          =  it needs lengths that are known while tracing
"""

import ast
import itertools
import os
import re
import warnings
from typing import NamedTuple

import numpy as np
import pytest

from ixir import TraceError
from support.harness import ALL_BACK_ENDS, BACK_ENDS, assert_like_numpy

DTYPES = [np.dtype(code).name for code in "?bhilBHILefdFD"]
# Tracing differs most between dtypes and costs little, so all is interpreted, and unless this is set a part compiled.
COMPILES_ALL = bool(os.environ.get("IXIR_TEST_COMPILE_ALL"))
_ERRORS = (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError, AttributeError, RuntimeError)
_RUN_TIME_SAMPLE = 6
_LATER_SAMPLE = 5


class Line(NamedTuple):
    marks: str
    code: str


def arguments(dtype):
    """Small values with repeats, whose sums and products are exact in most dtypes."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)

    def draw(*shape):
        whole = rng.integers(-3 if dtype.kind in "ifc" else 0, 2 if dtype.kind == "b" else 6, (2, *shape))
        return np.asarray({"f": whole[0] / 2, "c": whole[0] / 2 + 1j * whole[1]}.get(dtype.kind, whole[0]), dtype)

    return {
        "v": draw(7), "w": draw(7), "m": draw(4, 5), "f": draw(5, 4).T, "s": draw(4, 4),
        "t": draw(4, 2, 3).transpose(1, 2, 0), "e": draw(0, 3), "z": draw(),
        "keep": np.array([1, 0, 1, 1, 0, 0, 1], bool), "mask": rng.random((4, 5)) < 0.6,
        "i": np.array([3, 0, -1, 3]), "j": np.array([[0, 2], [1, 1]], np.int32), "u": np.array([1, 0, 3, 1, 2, 0, 1]),
        "k": 2, "h": 0.5, "last": np.array([-1]),
    }  # fmt: skip


def described(result):
    """A result, with its order in memory."""
    if isinstance(result, list | tuple):
        return type(result).__name__, [described(part) for part in result]
    if isinstance(result, np.ndarray) and result.ndim > 1:
        return result, result.flags.c_contiguous, result.flags.f_contiguous
    return result


def detached(result):
    if isinstance(result, list | tuple):
        return [detached(part) for part in result]
    return result.copy() if isinstance(result, np.ndarray) else result


def program(lines, names, dynamic):
    used = set(re.findall(r"\w+", " ".join(line.code for line in lines)))
    source = f"def program({', '.join(names)}):\n    results = []\n"
    # These arrive with one element too many on each axis, and lose it at run time.
    source += "".join(f"    {name} = {name}[(slice(last[0]),) * {name}.ndim]\n" for name in dynamic if name in used)
    for line in lines:
        *statements, last = line.code.split("; ")
        source += "".join(f"    {statement}\n" for statement in statements)
        source += f"    results.append({'detached' if dynamic else 'described'}(({last})))\n"
    source += "    return results\n"
    scope = {
        "__name__": __name__,
        "np": np,
        "tricks": np.lib.stride_tricks,
        "described": described,
        "detached": detached,
    }
    exec(source, scope)
    return scope["program"]


def _numpy_raises(line, given):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program([line], given, ())(**given)
        except _ERRORS:
            if not {"!", "?"} & set(line.marks):
                raise
            return True
    assert "!" not in line.marks, f"NumPy does not raise on: {line.code}"
    return False


def shares(cases, step=1):
    """What each compiling back end runs: the first, one case in `step`; the others, fewer; with a step of 0, none."""
    names = [name for name in BACK_ENDS if name != "interpreter"]
    if COMPILES_ALL or not step:
        return dict.fromkeys(names, cases if COMPILES_ALL else [])
    return {name: cases[place :: step * (_LATER_SAMPLE if place else 1)] for place, name in enumerate(names)}


def parsed(text):
    return [Line(*re.fullmatch(r"([!?~=]+ |)(.*)", line.strip()).groups()) for line in text.strip().splitlines()]


def agree(text, dtype, *, compiled=1, run_time_lengths=False, make=arguments):
    """Every line does what it does in NumPy. `compiled` is the step of `shares`."""
    lines = [line for line in parsed(text) if not (run_time_lengths and "=" in line.marks)]
    if not (compiled or COMPILES_ALL):
        lines = [line for line in lines if "!" not in line.marks]  # these errors do not depend on the dtype
    given = make(dtype)
    dynamic = [name for name, x in given.items() if run_time_lengths and np.size(x) > 1]
    tolerance = 8 * float(np.finfo(np.result_type(dtype, np.float16)).eps)

    def padded():
        return [np.pad(x, (0, 1), constant_values=1) if name in dynamic else x for name, x in make(dtype).items()]

    def failures(group, **options):
        rounding = tolerance if "~" in group[0].marks else 0
        try:
            function = program(group, given, dynamic)
            assert_like_numpy(function, padded, rtol=rounding, atol=rounding, **options)
        except Exception as error:
            if len(group) == 1:
                return [f"{group[0].code}\n    {error!r:.700} {getattr(error, '__notes__', '')}"]
            halves = group[: len(group) // 2], group[len(group) // 2 :]
            return [failure for half in halves for failure in failures(half, **options)] or [f"together: {error!r}"]
        return []

    raising = [line for line in lines if _numpy_raises(line, make(dtype))]
    found = []
    for back_end, chosen in {"interpreter": lines, **shares(lines, compiled)}.items():
        packed = [line for line in chosen if line not in raising]
        groups = [[line for line in packed if ("~" in line.marks) == rounded] for rounded in (False, True)]
        for group in filter(None, groups + [[line] for line in chosen if line in raising]):
            found += failures(group, raises=... if group[0] in raising else None, back_ends=[back_end])
    if found:
        pytest.fail("\n".join(found), pytrace=False)


def _one_by_one(line):
    """A line for each part of its last expression, so that the first error hides no other."""
    *statements, last = line.code.split("; ")
    tree = ast.parse(last, mode="eval").body
    parts = tree.elts if isinstance(tree, ast.Tuple) else [tree]
    return [Line(line.marks, "; ".join([*statements, ast.unparse(part)])) for part in parts]


def spoiled(dtype, special, seed, padded=()):
    """The usual arguments, with a special value in a few places of each array, and in any padding."""
    given, rng = arguments(dtype), np.random.default_rng(seed)
    for name in "vwmfstz":
        given[name][rng.random(given[name].shape) < 0.25] = special
    for name in padded:
        given[name] = np.pad(given[name], (0, 1), constant_values=special if name in "vwmfstz" else 1)
    return given


def _error_of(function, given):
    with warnings.catch_warnings(action="ignore"):
        try:
            function(**given)
        except FloatingPointError as error:
            return str(error).split()[0]
        except _ERRORS:
            return "another error"
    return "nothing"


def errors_agree(text, dtype, *, kinds=("all",), seeds=(0,), run_time_lengths=False):
    """Under `np.errstate`, each line first meets the same kind of floating-point error as in NumPy, or is refused."""
    dtype = np.dtype(dtype)
    largest = (np.finfo if dtype.kind in "fc" else np.iinfo)(dtype).max
    specials = [1, 0, largest, *([np.inf, np.nan] if dtype.kind in "fc" else [])]
    lines = [part for line in parsed(text) if "!" not in line.marks for part in _one_by_one(line)]
    dynamic = [name for name, x in arguments(dtype).items() if run_time_lengths and np.size(x) > 1]
    found = []
    for line in (line for line in lines if not (run_time_lengths and "=" in line.marks)):
        plain = program([line], arguments(dtype), dynamic)
        functions = plain, ALL_BACK_ENDS["interpreter"](plain)
        for kind, special, seed in itertools.product(kinds, specials, seeds):
            given = [spoiled(dtype, special, seed, dynamic) for _ in functions]
            with np.errstate(**{"all": "ignore", kind: "raise", "under": "ignore"}):
                try:
                    expected, got = map(_error_of, functions, given)
                except TraceError:
                    break
            if got != expected:
                found.append(f"{line.code}\n    with {special} ({kind}, seed {seed}): {got}, but in NumPy {expected}")
                break
    if found:
        pytest.fail("\n".join(found), pytrace=False)


def suite(text, *compiled, dtypes=DTYPES):
    """A test of the lines on every dtype, and on run-time lengths for the first of those that are compiled."""
    cases = [*((dtype, False) for dtype in dtypes), (compiled[0], True)]

    @pytest.mark.parametrize(("dtype", "dynamic"), cases, ids=[*dtypes, "run-time-lengths"])
    def test(dtype, dynamic):
        agree(text, dtype, compiled=_RUN_TIME_SAMPLE if dynamic else int(dtype in compiled), run_time_lengths=dynamic)

    test.lines = text
    return test
