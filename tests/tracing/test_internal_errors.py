"""A bug of ixir's while tracing is a `CompilerError`, and the function's own exceptions never are."""

import runpy
import tempfile

import numpy as np
import pytest
from support.harness import check

import ixir as ix
from ixir.frontend.capture import driver
from ixir.frontend.control import cond
from ixir.frontend.ir.primitives import Elementwise, Reduce
from ixir.frontend.tracing.registry import FUNCTIONS

X = np.arange(6.0).reshape(2, 3)


@pytest.fixture(autouse=True)
def reproducers(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def bug(*args, **kwargs):
    return [][0]


def scaled(x, factor=2):
    x[0] = 7
    if x.sum() > 0:
        x = np.roll(x, 1) * factor
    return x.sum()


def forgiving(x):
    try:
        return np.roll(x, 1)
    except Exception:
        return x


@pytest.mark.parametrize(
    ("owner", "name", "function"),
    [
        (Elementwise, "infer", ix.jit(scaled)),
        (FUNCTIONS, np.roll, ix.jit(scaled)),
        (FUNCTIONS, np.roll, ix.jit(forgiving)),
        (cond, "prune", ix.jit(scaled)),
        (driver, "select_masks", ix.jit(scaled)),
        (Reduce, "gradient", ix.grad(scaled)),
        (Reduce, "batch", ix.vmap(scaled)),
    ],
)
def test_a_bug_is_reported_before_any_write(owner, name, function, monkeypatch):
    (monkeypatch.setitem if owner is FUNCTIONS else monkeypatch.setattr)(owner, name, bug)
    x = X.copy()
    with pytest.raises(ix.CompilerError, match=r"\(tracing\), which is a bug in ixir: IndexError") as caught:
        function(x)
    assert isinstance(caught.value.__cause__, IndexError)
    assert "in bug" in caught.value.reproducer.read_text()
    np.testing.assert_array_equal(x, X)


def test_the_reproducer_runs_and_holds_no_data(monkeypatch):
    monkeypatch.setitem(FUNCTIONS, np.roll, bug)
    with pytest.raises(ix.CompilerError) as caught:
        ix.jit(scaled)(X + 0.98765, factor=3)
    assert "98765" not in caught.value.reproducer.read_text()
    with pytest.raises(ix.CompilerError, match="compile scaled"):
        runpy.run_path(str(caught.value.reproducer))


def asserts(x):
    if x[0, 0] > 0:
        raise AssertionError("one")
    raise AssertionError("two")


def unfinished(x):
    raise NotImplementedError


MISTAKES = [
    *(asserts, unfinished),
    lambda x: x.sum(axis="rows"),
    lambda x: x.sum(axis=5),
    lambda x: x.astype("no such type"),
    lambda x: np.roll(x),
    lambda x: x.astype(np.int8) + 300,
    lambda x: np.zeros(3, order="Q"),
    lambda x: x.reshape(None, 2),
    lambda x: x["a"],
    lambda x: np.zeros(2.5),
    lambda x: np.linalg.inv(np.zeros((2, 2))),
    lambda x: np.testing.assert_equal(x.ndim, 3),
    lambda x: {}[x.ndim],
    lambda x: [1][x.ndim],
    lambda x: [item for item in x.ndim],  # noqa: C416
    lambda x: x.nothing,
    lambda x: np.nothing,
    lambda x: min([]),
    lambda x: ix.masked_fill(x, x > 0, "a"),
    lambda x: ix.fori_loop(0, 2, None, x),
]


@pytest.mark.parametrize("function", MISTAKES)
def test_the_functions_own_exceptions_pass(function, reproducers):
    check(function, X, raises=Exception, back_ends=["interpreter"])
    assert not list(reproducers.iterdir())
