"""A program's picture in Jupyter."""

import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import ixir as ix
from ixir.display import diagram, notebook

SVG = "{http://www.w3.org/2000/svg}"
X, ROWS = ix.Spec((8, 8), np.float32), ix.Spec(4, int)


def softmax_rows(x, rows):
    x[rows] += 1
    e = np.exp(x[rows] - x[rows].max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True), x[x > 0]


def looping(x, rows):
    def body(i, total):
        x[rows] = ix.cond(total > 0, lambda: x[rows] * 2, lambda: x[rows] - i)
        return total + x.sum()

    return ix.fori_loop(0, 1000, body, np.float32(0))


def parse(program):
    """The view is well-formed XML, so that nothing in it can be taken for markup by accident."""
    return ElementTree.fromstring(program._repr_html_())


def extent(rectangle):
    x, y, width, height = (float(rectangle.get(name)) for name in ("x", "y", "width", "height"))
    return x, y, x + width, y + height


def boxes(view):
    return [(group.find(f"{SVG}text").text, extent(group.find(f"{SVG}rect"))) for group in view.iter(f"{SVG}g")]


def test_fused_operations_stand_in_one_frame():
    view = parse(ix.trace(lambda x: np.exp(x[::2]) * x[0], X))
    frame = extent(view.find(f".//{SVG}rect"))
    inside = {label for label, (_, top, _, bottom) in boxes(view) if frame[1] < top and bottom < frame[3]}
    assert {"x", "index", "exp", "multiply"} <= inside and "result" not in inside


@pytest.mark.parametrize("function", [softmax_rows, looping, lambda x, rows: None, lambda x, rows: x.T])
def test_the_picture_has_the_kernels_of_explain_and_no_box_hides_another(function):
    program = ix.trace(function, X, ROWS)
    view = parse(program)
    picture = view.find(f".//{SVG}svg")
    headings = "\n".join(text.text for text in picture.findall(f"{SVG}text"))
    assert re.findall(r"kernel \d+", headings) == re.findall(r"^ *(kernel \d+)", program.explain(), re.MULTILINE)
    places = [place for _, place in boxes(view)]
    assert all(left >= 0 and right <= float(picture.get("width")) for left, _, right, _ in places)
    for a, b in itertools.combinations(places, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def test_the_mlir_is_whole_and_coloured():
    program = ix.trace(lambda x: x[1::2] + 1, X)
    code = parse(program).find("pre")
    assert "".join(code.itertext()) == program.mlir().rstrip("\n")
    assert {"linalg.generic", "ixir.index", "%arg0", "@main"} <= {span.text for span in code}


def test_names_are_escaped_and_nothing_is_fetched():
    view = parse(ix.trace(lambda d: d["<script>&"] < 1, {"<script>&": X}))
    assert "d['<script>&']" in [label for label, _ in boxes(view)]
    tags = {element.tag.removeprefix(SVG) for element in view.iter()}
    assert tags <= {"div", "pre", "span", "svg", "g", "rect", "path", "text", "title"}


def test_a_large_program_is_cut_short(monkeypatch):
    monkeypatch.setattr(diagram, "MOST_NODES", 6)
    monkeypatch.setattr(notebook, "_MOST_LINES", 10)
    text = "".join(parse(ix.trace(softmax_rows, X, ROWS)).itertext())
    assert "more kernels: see explain()" in text and "more lines: see mlir()" in text
