"""Modules with free axes: their types and signatures, `ix.load`, IREE, and what is refused."""

import numpy as np
import pytest
from support.free_exports import PROGRAMS, floats, softmax

import ixir as ix
from ixir.cli import main as command
from ixir.testing.comparison import Outcome

DIALECTS = ("linalg", "stablehlo")


def listed(result):
    return [*result] if isinstance(result, tuple) else [] if result is None else [result]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:invalid value")
def test_a_loaded_module_takes_any_lengths(name, dialect):
    function, specs, make_args = PROGRAMS[name]
    loaded = ix.load(ix.trace(function, *specs).mlir(dialect))
    for lengths in [(5, 7), (0, 3) if dialect == "linalg" else (1, 1)]:
        ours, theirs = make_args(*lengths), make_args(*lengths)
        actual, expected = Outcome.of(loaded, ours), Outcome.of(function, theirs)
        assert type(actual.error) is type(expected.error)
        for found, wanted in zip([*listed(actual.result), *ours], [*listed(expected.result), *theirs], strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", ["gather", "scatter into zeros", "reductions", "softmax"])
def test_iree_runs_one_binary_at_two_shapes(name, dialect):
    from support.iree_judge import FLAGS, compiler, runtime

    function, specs, make_args = PROGRAMS[name]
    text = ix.trace(function, *specs).mlir(dialect)
    binary = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=FLAGS)
    main = runtime.load_vm_flatbuffer(binary, driver="local-sync").main
    for lengths in [(5, 7), (30, 2)]:
        *results, status = (np.array(x.to_host()) for x in main(*make_args(*lengths)))
        assert status == 0
        for found, wanted in zip(results, listed(function(*make_args(*lengths))), strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_signature_names_the_free_axes(dialect):
    text = ix.trace(lambda x, y: x[1:] * y[0], ix.Spec(("n", 4), "float32"), ix.Spec(None, "float32")).mlir(dialect)
    assert "@main(%arg0: tensor<?x4xf32>, %arg1: tensor<?xf32>) -> (tensor<?x4xf32>, tensor<i32>)" in text
    assert 'shape = ["n", 4]' in text and 'shape = ["?", 4]' in text and "version = 2" in text
    assert "version = 1" in ix.trace(softmax, ix.Spec((3, 4), "float32")).mlir(dialect)


def test_an_artifact_runs_on_xla_and_checks_its_names(tmp_path):
    ix.trace(np.subtract, ix.Spec("n", "float32"), ix.Spec("n", "float32")).save(tmp_path / "m.mlirbc")
    loaded = ix.load(tmp_path / "m.mlirbc", device="xla")
    for n in (3, 8):
        np.testing.assert_array_equal(loaded(floats(n) * 2, floats(n)), floats(n))
    with pytest.raises(TypeError, match="the axis n is 3 in"):
        loaded(floats(3), floats(4))


def test_a_program_compiles_for_the_lengths_that_its_specs_allow():
    program = ix.trace(lambda x, w: x * w[:, None], ix.Spec(("n", 4), "float32"), ix.Spec("n", "float32"))
    assert "sized at run time" in program.explain()
    compiled = program.compile()
    for n in (5, 9, 1):
        np.testing.assert_array_equal(compiled(floats(n, 4), floats(n)), floats(n, 4) * floats(n)[:, None])
    for shapes in [((5, 3), (5,)), ((5, 4), (1,))]:
        with pytest.raises(TypeError, match=r"traced for \(x: f32\[n,4\], w: f32\[n\]\)"):
            compiled(*(floats(*shape) for shape in shapes))


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x: "ab" * len(x), "the free axis n"), (np.linalg.inv, "on a free axis in an exported module")],
)
def test_what_needs_a_fixed_length_is_refused(function, message):
    with pytest.raises(ix.TraceError, match=message):
        ix.trace(function, ix.Spec(("n", "n"), "float64")).mlir("stablehlo")


@pytest.mark.parametrize("shape", [("a b",), ("",), (1.5,), (-1,)])
def test_a_bad_axis_is_rejected(shape):
    with pytest.raises(ValueError, match="a Spec's shape"):
        ix.Spec(shape, "float32")


def test_the_command_line_takes_free_axes(tmp_path, capsys):
    (tmp_path / "f.py").write_text("def f(x, y):\n    return x.sum(0) + y.sum(0)\n")
    assert command(["emit", f"{tmp_path / 'f.py'}:f", "f32[n,4]", "f32[?,4]"]) == 0
    assert "%arg0: tensor<?x4xf32>, %arg1: tensor<?x4xf32>" in capsys.readouterr().out
