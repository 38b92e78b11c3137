"""`ixir.testing` passes what is right, and fails for each way of being wrong."""

import os
import runpy
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest

import ixir as ix
from ixir.runners import Target
from ixir.testing import assert_golden, assert_matches_numpy
from ixir.testing.comparison import Outcome, assert_same
from ixir.testing.copying import copy_with_layout


def scatter(x, rows, scale=1.0):
    np.add.at(x, rows, scale)
    return {"view": x[1:], "total": np.exp(x).sum()}


def test_a_match_passes_and_leaves_the_arguments():
    x = np.arange(8, dtype=np.float32)
    assert_matches_numpy(scatter, x[::-2], np.array([0, 0, 3]), scale=0.5)
    assert x.tolist() == list(range(8))


def test_a_method_with_state():
    @dataclass
    class Counter:
        counts: np.ndarray
        calls: int = 0

        @ix.jit
        def add(self, where):
            self.counts[where] += 1
            self.calls += 1

    counter = Counter(np.zeros(3))
    assert_matches_numpy(counter.add, np.array([2]))
    assert (counter.counts.tolist(), counter.calls) == ([0, 0, 0], 0)


@pytest.fixture
def miscompile(monkeypatch):
    """Lets a function of the inputs and outputs spoil every compiled call."""

    def install(spoil):
        def build(target, function, real=Target.build):
            def run(inputs):
                outputs = executable(inputs)
                spoil(inputs, outputs)
                return outputs

            executable = real(target, function)
            return run

        monkeypatch.setattr(Target, "build", build)

    return install


def test_a_wrong_result_is_named(miscompile):
    miscompile(lambda inputs, outputs: outputs[-1].fill(0))
    with pytest.raises(AssertionError, match=r"result\['total'\]"):
        assert_matches_numpy(scatter, np.zeros(3), np.array([0]))


def test_a_captured_array_is_compared_and_restored(miscompile):
    state = np.zeros(2)

    def accumulate():
        state[0] += 1
        return state.sum()

    assert_matches_numpy(accumulate)
    miscompile(lambda inputs, outputs: state.fill(5))
    with pytest.raises(AssertionError, match="state"):
        assert_matches_numpy(accumulate)
    assert state.tolist() == [0, 0]


def test_a_nested_jitted_function_is_plain_on_numpys_side(miscompile):
    miscompile(lambda inputs, outputs: outputs[0].fill(0))
    inner = ix.jit(lambda x: x + 1)
    with pytest.raises(AssertionError, match="result"):
        assert_matches_numpy(lambda x: inner(x), np.ones(2))


def test_an_agreed_error_is_raised():
    with pytest.raises(IndexError):
        assert_matches_numpy(scatter, np.zeros(3), np.array([3]))
    with pytest.raises(TypeError, match="rows"):
        assert_matches_numpy(scatter, np.zeros(3))


def test_copies_keep_strides_flags_and_overlap():
    x = np.arange(12.0).reshape(3, 4)
    unaligned = np.arange(17, dtype=np.uint8)[1:].view(np.int64)
    given = [x, x, x.T[::-2], np.broadcast_to(x[0], (2, 4)), unaligned, np.zeros((0, 2)), np.array(1.0)]
    copies = copy_with_layout(given)
    assert_same(copies, given)
    for copy, array in zip(copies[:5], given):
        assert (copy.strides, copy.flags.writeable, copy.flags.aligned) == (
            array.strides,
            array.flags.writeable,
            array.flags.aligned,
        )
        assert not np.shares_memory(copy, array)
    copies[0][0, 3] = -1
    assert copies[0] is copies[1] and copies[2][0, 0] == copies[3][1, 3] == -1


@pytest.mark.parametrize(
    ("got", "expected", "message"),
    [
        (np.float64(1), 1.0, "has the type float64"),
        ([1], (1,), "has the type list"),
        ((1, 2), (1,), r"holds \[0\]\[1\]"),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, "holds"),
        ([[1]], [[2]], r"result\[0\]\[0\] is 1, but 2"),
        (np.zeros(2, np.float32), np.zeros(2), r"is float32\[2\], but float64\[2\]"),
        (np.zeros(1), np.zeros(2), r"is float64\[1\]"),
        (np.array([-0.0]), np.array([0.0]), "sign of a zero"),
        (np.array([np.nan]), np.array([1.0]), "differs"),
    ],
)
def test_each_difference_is_found(got, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_same(got, expected)


def test_the_default_rtol_follows_the_narrowest_float(miscompile):
    def widened(x):
        return (x * 2).astype(np.float64)

    miscompile(lambda inputs, outputs: np.multiply(outputs[0], 1 + 1e-7, out=outputs[0]))
    assert_matches_numpy(widened, np.ones(3, np.float32))
    with pytest.raises(AssertionError, match="result"):
        assert_matches_numpy(widened, np.ones(3))


def test_the_default_atol_follows_the_data():
    expected = np.array([1e-20, 2e-20, 0, 1e30], np.float32)
    assert_same(np.nextafter(expected, 1), expected, 1e-5, None)
    for wrong in (expected * np.float32([1.001, 1, 1, 1]), np.float32([0, 0, 0, 1e30])):
        with pytest.raises(AssertionError):
            assert_same(wrong, expected, 1e-5, None)
    with pytest.raises(AssertionError):
        assert_same(np.array([10**9 + 1]), np.array([10**9]), 1e-5, None)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: x[:1].copy(), r"result shares memory with args\[0\] only under NumPy"),
        (lambda x: x[9], "raises IndexError.*but NumPy raises nothing"),
        (lambda x: (x.put(1, 1), x[:1])[1], r"args\[0\] \(ACTUAL\)"),
        (lambda x: (x.base.put(1, 1), x[:1])[1], r"args\[0\].base"),
    ],
)
def test_each_difference_of_behaviour_is_found(wrong, message):
    expected = Outcome.of(lambda x: x[:1], [np.zeros(4)[::2]])
    with pytest.raises(AssertionError, match=message):
        Outcome.of(wrong, [np.zeros(4)[::2]]).assert_like(expected)


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo", "graph"])
def test_golden_files(tmp_path, monkeypatch, dialect):
    monkeypatch.delenv("IXIR_UPDATE_GOLDEN", raising=False)
    file, spec = tmp_path / "new" / "golden.mlir", ix.Spec(4, np.float32)
    program = ix.trace(lambda x: x + x, spec)
    changed = ix.trace(lambda x: x * x, spec)
    with pytest.raises(AssertionError, match=r"no golden file.*IXIR_UPDATE_GOLDEN=1"):
        assert_golden(program, file, dialect)
    assert_golden(program, file, dialect, update=True)
    assert_golden(ix.trace(lambda x: x + x, spec), file, dialect=dialect)
    with pytest.raises(AssertionError, match=r"\n-.*add.*\n\+.*mul"):
        assert_golden(changed, file, dialect)
    monkeypatch.setenv("IXIR_UPDATE_GOLDEN", "1")
    with pytest.raises(AssertionError):
        assert_golden(changed, file, dialect, update=False)
    assert_golden(changed, file, dialect)
    assert "mul" in file.read_text()


EVERY_TEXT = """
import numpy as np, ixir as ix

def step(grid, rows, weights):
    np.add.at(grid.T[1:], rows, weights["a"])
    for i in range(100):
        if grid[0, 0] > i:
            grid[1] += weights["b"]
    e = np.exp(grid[rows] - grid[rows].max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True), grid[grid > 0]

f32 = lambda *shape: ix.Spec(shape, np.float32)
program = ix.trace(step, f32(300, 300), ix.Spec(200, int), {"a": f32(200, 300), "b": f32(300)})
print(program, program.explain(), program._repr_html_())
for options in ({}, {"fuse": True}, {"dialect": "stablehlo"}):
    print(program.mlir(locations=True, **options))
"""


def test_the_text_is_the_same_in_every_run_and_folder(tmp_path):
    texts = []
    for seed in "12":
        (file := tmp_path / seed / "script.py").parent.mkdir()
        file.write_text(EVERY_TEXT)
        environment = os.environ | {"PYTHONHASHSEED": seed, "IXIR_NUM_THREADS": seed}
        texts.append(subprocess.check_output([sys.executable, file], env=environment))
    assert texts[0] == texts[1]
    assert b'"script.py"' in texts[0] and os.fsencode(tmp_path) not in texts[0]


FORMS = ["linalg", "stablehlo", "graph"]


def defined_in(path, above=""):
    path.write_text(f"{above}def pick(x, i):\n    assert x[0, 0] > 0\n    return x[i]\n")
    return ix.trace(runpy.run_path(str(path))["pick"], np.ones((6, 8)), np.arange(3))


@pytest.mark.parametrize(("dialect", "fuse"), [("linalg", True), *((name, False) for name in FORMS)])
def test_a_golden_survives_a_move(tmp_path, dialect, fuse):
    before, after = defined_in(tmp_path / "one.py"), defined_in(tmp_path / 'other "name".py', "# a comment\n\n")
    assert_golden(before, tmp_path / "golden", dialect, fuse=fuse, update=True)
    assert_golden(after, tmp_path / "golden", dialect, fuse=fuse, update=False)
    if dialect != "graph":  # as the first release wrote it
        (tmp_path / "golden").write_text(before.mlir(dialect, fuse=fuse))
        assert_golden(after, tmp_path / "golden", dialect, fuse=fuse, update=False)


@pytest.mark.parametrize(("stamp", "named"), [("// written by ixir 9.9\n", "ixir, 9.9"), ("", "older version")])
def test_a_failure_names_another_version(tmp_path, stamp, named):
    (tmp_path / "golden").write_text(stamp + "module {}\n")
    with pytest.raises(AssertionError, match=f"{named}.*IXIR_UPDATE_GOLDEN=1"):
        assert_golden(ix.trace(np.negative, np.ones(2)), tmp_path / "golden", update=False)


def test_a_fused_golden_pins_a_view():
    views = [lambda x: x, lambda x: x[1:], lambda x: x[:-1], lambda x: x.T, lambda x: x.ravel(), lambda x: x[:, ::-1]]
    assert len({ix.trace(view, np.ones((3, 3))).mlir(fuse=True) for view in views}) == len(views)
