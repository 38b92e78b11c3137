"""Repeating one NumPy operation under `jit`, on copies of its arguments, and judging the outcome."""

import math
import re
import reprlib
import string
import warnings
from typing import NamedTuple

import numpy as np
from support.harness import ALL_BACK_ENDS

import ixir as ix
from ixir.leaves import named_arrays, named_leaves
from ixir.testing.comparison import Outcome
from ixir.testing.copying import copy_with_layout

AGREED, REFUSED, SKIPPED = "agreed", "refused", "skipped"
FAULTS = CRASHED, WRONG_EXCEPTION, WRONG_RESULT = "CompilerError", "wrong exception", "wrong result"
_LARGEST = 100_000  # elements
_LONGEST_SEQUENCE = 200
# NumPy leaves the elements of these results unset, or their order open; see docs/numpy.md.
_UNSPECIFIED = re.compile(
    r"\.(empty|empty_like|argsort|argpartition|partition|unique_values)\(|'empty'|sorted=False|overwrite_input=True"
)
_BRIEF = reprlib.Repr()  # which also survives a repr that raises
_BRIEF.maxother, _BRIEF.maxlist = 200, 20


class Program(NamedTuple):
    """A function of one statement, and its arguments."""

    statement: str
    arguments: tuple

    @staticmethod
    def of(template, args, kwargs, *, literals):
        """With `literals`, numbers and lists stand in the source. Without, they are arguments too."""
        arguments = []

        def spelled(item):
            if item is None or item is ... or type(item) in (bool, str):
                return repr(item)
            if literals and type(item) in (int, float) and math.isfinite(item):
                return repr(item)
            if type(item) is slice:
                return f"slice({spelled(item.start)}, {spelled(item.stop)}, {spelled(item.step)})"
            if type(item) is tuple and len(item) < _LONGEST_SEQUENCE:
                return f"({''.join(spelled(part) + ', ' for part in item)})"
            if literals and type(item) is list and len(item) < _LONGEST_SEQUENCE:
                return f"[{', '.join(map(spelled, item))}]"
            arguments.append(item)
            return f"a{len(arguments) - 1}"

        texts = [*map(spelled, args)]
        used = sum(bool(field and field.isdigit()) for _, field, _, _ in string.Formatter().parse(template))
        rest = [*texts[used:], *(f"{name}={spelled(item)}" for name, item in kwargs.items())]
        statement = template.format(*texts, rest=", ".join(rest))
        return Program(statement if " = " in template else f"return {statement}", tuple(arguments))

    def raising(self):
        """The same program, with floating-point errors as exceptions."""
        return self._replace(statement=f"with np.errstate(all='raise', under='ignore'): {self.statement}")

    @property
    def function(self):
        scope = {"__name__": __name__, "np": np}
        exec(f"def program({', '.join(f'a{i}' for i in range(len(self.arguments)))}):\n    {self.statement}", scope)
        return scope["program"]

    def __str__(self):
        given = (f"a{i} = {_BRIEF.repr(item)}" for i, item in enumerate(self.arguments))
        return " ".join("; ".join([self.statement, *given]).split())


@np.errstate(all="ignore")
def judge(program, back_end):
    """The verdict, and what went wrong."""
    try:
        if any(_is_large(item) for _, item in named_leaves(program.arguments, "")):
            return SKIPPED, ""
        with warnings.catch_warnings(action="ignore"):
            theirs, ours = (copy_with_layout(program.arguments) for _ in range(2))
    except Exception:  # such as a generator, which cannot be copied
        return SKIPPED, ""
    expected = Outcome.of(program.function, theirs)
    if isinstance(expected.error, MemoryError) or any(_is_large(x) for _, x in named_leaves(expected.result, "")):
        return SKIPPED, ""
    try:
        outcome = Outcome.of(ALL_BACK_ENDS[back_end](program.function), ours)
    except ix.TraceError:
        return REFUSED, ""
    except ix.CompilerError as error:
        return CRASHED, repr(error.__cause__)
    if type(outcome.error) is not type(expected.error):
        return WRONG_EXCEPTION, f"{outcome.error!r:.200}, but under NumPy {expected.error!r:.200}"
    if _UNSPECIFIED.search(program.statement):
        forms = [_form(item.result) for item in (outcome, expected)]
        return (AGREED, "") if forms[0] == forms[1] else (WRONG_RESULT, f"{forms[0]}, but under NumPy {forms[1]}")
    try:
        outcome.assert_like(expected, _tolerance(expected), None)
    except Exception as difference:
        return WRONG_RESULT, " ".join(str(difference).split())[:400]
    return AGREED, ""


def _is_large(item):
    return isinstance(item, np.ndarray | range) and np.size(item) > _LARGEST


def _form(result):
    return [(name, array.dtype, array.shape) for name, array in named_arrays(result, "result")]


def _tolerance(expected):
    """Sums may add in another order."""
    leaves = [item for _, item in named_leaves([expected.result, expected.arguments], "")]
    dtypes = [item.dtype for item in leaves if isinstance(item, np.ndarray | np.generic)]
    return max(float(np.finfo(dtype).eps) ** 0.7 for dtype in [np.dtype(float), *dtypes] if dtype.kind in "fc")
