"""`axis`, `keepdims`, `dtype`, `out` and `where` on each function and method that has them, alone and all together."""

import inspect

import numpy as np
import pytest
from support.snippets import agree

# The arguments after the array.
CALLS = {
    **dict.fromkeys("sum prod mean var std min max argmin argmax any all count_nonzero cumsum cumprod".split(), ""),  # noqa: SIM905
    **dict.fromkeys(("diff", "sort", "trace", "linalg.norm", "flip", "round"), ""),
    "argsort": "stable=True", "take": "j", "compress": "keep[:3]", "repeat": "2", "roll": "1", "clip": "0, 1",
    "dot": "f.T", "matmul": "f.T", "outer": "v", "add": "f", "less": "f", "sqrt": "", "add.reduce": "",
    "maximum.reduce": "", "multiply.accumulate": "", "add.outer": "z",
}  # fmt: skip
KEYWORDS = {"axis": "axis=1", "keepdims": "keepdims=True", "dtype": "dtype=complex", "where": "where=mask"}
# What the signatures leave unsaid.
HIDDEN = {"clip": {"dtype", "where"}, "matmul": {"dtype", "out"}, "dot": {"out"}}
OF_UFUNCS = {
    "": {"dtype", "out", "where"},
    "outer": {"dtype", "out", "where"},
    "reduce": {*KEYWORDS, "out"},
    "accumulate": {"axis", "dtype", "out"},
}


def keywords_of(name):
    head, _, method = name.partition(".")
    function = getattr(np.linalg, method) if head == "linalg" else getattr(np, head)
    if isinstance(function, np.ufunc) and not function.signature:
        return OF_UFUNCS[method] - ({"dtype"} if head == "less" else set())
    return HIDDEN.get(name, set()) | (set() if name in ("matmul", "dot") else {*inspect.signature(function).parameters})


def lines_for(name, rest):
    known = [keyword for keyword in (*KEYWORDS, "out") if keyword in keywords_of(name)]
    forms = [f"np.{name}({rest}, m" if name == "compress" else f"np.{name}(m, {rest}"]
    forms += [f"m.{name}({rest}"] * (hasattr(np.ndarray, name) and name != "sort")
    for form in forms:
        for chosen in [*([keyword] for keyword in known), known]:
            words = [KEYWORDS[keyword] for keyword in chosen if keyword != "out"]
            words += ["initial=1"] * ("where" in chosen and name in ("min", "max", "maximum.reduce"))
            call = ", ".join([form, *words]).replace("(, ", "(").replace(", , ", ", ").removesuffix(", ")
            if "out" in chosen or "where" in chosen:  # without `out`, a ufunc leaves some elements unset
                keyword = "out=o" if call.endswith("(") else ", out=o"
                yield f"~ o = np.zeros_like({call})); {call}{keyword}) is o, o"
            else:
                yield f"~ {call})"


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_every_keyword(dtype):
    lines = [line for name, rest in CALLS.items() for line in lines_for(name, rest)]
    agree("\n".join(lines), dtype, compiled=12 * (dtype == "float32"))
