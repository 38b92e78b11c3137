"""The list in docs/numpy.md is the registry's. Running this file rewrites it."""

import re
import textwrap
from pathlib import Path

import numpy as np

import ixir  # noqa: F401  (fills the registry)
from ixir.frontend.tracing.registry import ATTRIBUTES, FUNCTIONS, METHODS, SETTERS

HERE = Path(__file__).parent
PAGE = HERE.parents[1] / "docs" / "numpy.md"
GENERATED = re.compile(r"(<!-- Generated .*? -->\n).*?(<!-- End )", re.DOTALL)


def registered(module):
    found = {name: getattr(module, name) for name in module.__all__}
    return {name: item for name, item in found.items() if any(item is function for function in FUNCTIONS)}


def is_elementwise(function):
    return isinstance(function, np.ufunc) and not function.signature


def groups():
    top = registered(np)
    return {
        "Ufuncs": [name for name, function in top.items() if is_elementwise(function)],
        "Functions": [name for name, function in top.items() if not is_elementwise(function)],
        "`np.linalg`": registered(np.linalg),
        "`np.fft`": registered(np.fft),
        "`np.emath`": registered(np.emath),
        "`np.lib.stride_tricks`": [
            name for name in ("as_strided", "sliding_window_view") if getattr(np.lib.stride_tricks, name) in FUNCTIONS
        ],
        "Methods": METHODS,
        "Attributes": [*ATTRIBUTES, "dtype", "ndim", "shape", "size"],
        "Attributes that can be assigned": SETTERS,
    }


def listing():
    paragraphs = (
        f"**{title}:** {', '.join(f'`{name}`' for name in sorted(names))}" for title, names in groups().items()
    )
    return "".join(f"\n{textwrap.fill(paragraph, 120)}\n" for paragraph in paragraphs) + "\n"


def updated(page):
    return GENERATED.sub(lambda match: match[1] + listing() + match[2], page)


def test_the_page_lists_the_registry():
    # An older NumPy lacks some of the listed functions.
    def names(page):
        return [
            name
            for name in re.findall(r"`(\w+)`", GENERATED.search(page)[0])
            if any(hasattr(home, name) for home in (np, np.ndarray, np.linalg, np.fft, np.emath))
        ]

    page = PAGE.read_text()
    assert names(page) == names(updated(page)), f"run python {Path(__file__).name}"


def test_every_listed_name_has_a_test():
    """The ufuncs are tested straight from the registry."""
    files = [*HERE.glob("test_*.py"), HERE.parent / "effects" / "test_output.py"]
    words = set(re.findall(r"\.(\w+)", "".join(path.read_text() for path in files)))
    assert [
        name for title, names in groups().items() for name in names if title != "Ufuncs" and name not in words
    ] == []


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
