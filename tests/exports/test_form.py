"""The length of exported modules, and what one iteration of their loops costs."""

import numpy as np
import pytest
from support.export_programs import INDEXING, normal
from support.harness import check

import ixir as ix
from ixir.frontend.ir.graph import capacity
from ixir.frontend.ir.interpreter import Interpreter
from ixir.frontend.ir.passes.checkify import make_static
from ixir.frontend.ir.primitives import Update

TENSORS = ["unfused", "stablehlo"]


def test_linalg_is_not_much_longer_than_stablehlo():
    programs = [ix.trace(function, *make_args()) for function, make_args in INDEXING.values()]
    linalg, hlo = (sum(one.mlir(dialect).count("\n") for one in programs) for dialect in ("linalg", "stablehlo"))
    print(linalg, hlo, len(programs))
    assert linalg <= 1.6 * hlo


def windows(x, starts):
    total = 0.0
    for i in starts:
        total = total / 2 + x[i : i + 4].sum() + x[i + 5 : i - 1 : -2].sum()
        x[i : i + 3] += 1
        x[i + 6 : i : -3] = total
    return total


def rows(x, starts):
    columns, y = np.arange(len(x))[::-1] + starts[0] * 0, np.zeros(len(starts) - 1)
    for r in range(len(y)):
        row = slice(starts[r], starts[r + 1])
        y[r] = x[row] @ x[columns[row]]
        x[columns[row]] += x[row] / 1000
    return y


def test_a_window_at_the_ends_of_a_long_axis():
    check(windows, normal(64, dtype=float), np.r_[-70:-58, -8:8, 56:70], rtol=1e-12, back_ends=TENSORS)


def test_rows_of_each_size_class():
    starts = np.cumsum([0, 0, 1, 32, 33, 1024, 1025, 3, 20_000])
    check(rows, normal(20_000, dtype=float), starts, rtol=1e-9, back_ends=TENSORS)


@pytest.mark.parametrize("bad", [3, 40])
def test_a_row_that_fails_keeps_the_earlier_writes(bad):
    def scatter_rows(y, starts, columns):
        for r in range(len(starts) - 1):
            y[0] += 1
            y[columns[starts[r] : starts[r + 1]]] = r
            y[1] += 1

    columns = np.where(np.arange(600) == bad, 99, np.arange(600) % 7 + 2)
    check(scatter_rows, np.zeros(9), np.array([0, 2, 5, 6, 7, 100, 600]), columns, raises=IndexError, back_ends=TENSORS)


class Counting(Interpreter):
    elements = 0

    def step(self, node):
        if not node.op.regions:
            made = node.operands[1:2] if isinstance(node.op, Update) else node.results
            Counting.elements += sum(capacity(value.shape) for value in made)
        super().step(node)


@pytest.mark.parametrize("function", [windows, rows])
def test_an_iteration_does_not_cost_the_whole_array(function):
    def cost(iterations):
        args = [normal(100_000, dtype=float), np.arange(iterations) * 3]
        Counting.elements = 0
        Counting().run(make_static(ix.trace(function, *args)._function).graph, args)
        return Counting.elements

    assert cost(12) - cost(8) < 10_000


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
def test_a_loop_that_may_fail_carries_its_array_in_place(dialect, tmp_path, monkeypatch):
    def shift(x, starts):
        for i in starts:
            x[i : i + 4] = x[i + 1 : i + 5] + x[i]

    monkeypatch.setenv("IXIR_DUMP", str(tmp_path))
    ix.trace(shift, np.ones(777), np.arange(50)).compile(dialect=dialect, fuse=False)
    (dumped,) = tmp_path.glob("*/*-bufferize.mlir")
    assert dumped.read_text().count("memref.alloc() {alignment = 64 : i64} : memref<777xf64>") <= 1
