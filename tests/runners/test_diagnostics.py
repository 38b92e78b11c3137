"""Dumps, reproducers, and the logger's reasons for compiling."""

import logging
import pickle
import tempfile

import numpy as np
import pytest

import ixir as ix
from ixir import cli
from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.cpu.schedule import STAGES
from ixir.dialect_emitters.linalg import tensors
from ixir.runners import pipeline, threads
from ixir.runners.cpu import linalg
from ixir.runners.llvm.lowering import TO_LLVM


def bump(x, rows):
    x[rows] += 1


def arguments():
    return np.zeros(4), np.array([1, 3])


def test_dump_holds_the_graph_and_every_stage(tmp_path, monkeypatch):
    monkeypatch.setenv("IXIR_DUMP", str(tmp_path / "new"))
    for _ in range(2):
        ix.jit(bump)(*arguments())
    first, second = sorted((tmp_path / "new").iterdir())
    assert (first.name, second.name) == ("bump-1", "bump-2")
    (graph, *plans), stages = sorted(first.glob("*.txt")), sorted(first.glob("*.mlir"))
    assert [file.stem[3:].replace("-", " ") for file in plans] == ["plan", *STAGES]
    assert all(file.read_text() == (second / file.name).read_text() for file in plans)
    assert graph.name == "00-graph.txt" and "update(" in graph.read_text()
    assert {stage.name.replace(" ", "-") for stage in TO_LLVM} <= {file.stem[3:] for file in stages}
    assert "linalg.generic" in stages[0].read_text() and "llvm.func" in stages[-1].read_text()
    with mlir.fresh_context():
        for file in stages:
            assert mlir.ir.Module.parse(file.read_text()).operation.verify()
            assert file.read_text() == (second / file.name).read_text()


def test_a_functions_name_cannot_lead_out_of_the_dump_folder(tmp_path, monkeypatch):
    def function(x):
        return x + 1

    function.__name__ = "../<odd>/name"
    monkeypatch.setenv("IXIR_DUMP", str(tmp_path))
    text = ix.trace(function, np.zeros(2)).mlir()
    assert (tmp_path / "odd-name-1" / "01-unfused-linalg.mlir").read_text().strip() == text.strip()


def test_a_dump_folder_that_cannot_be_made_is_no_compiler_bug(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("IXIR_DUMP", str(tmp_path / "file"))
    with pytest.raises(OSError, match="cannot write to IXIR_DUMP"):
        ix.jit(bump)(*arguments())


@pytest.fixture
def reproducers(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def failing_with(error):
    def fail(*args, **kwargs):
        raise error

    return fail


def test_a_failed_pass_gives_a_reproducer_and_writes_nothing(reproducers, monkeypatch):
    compiled, (x, rows) = ix.jit(bump), arguments()
    with monkeypatch.context() as patch:
        run = pipeline.run
        patch.setattr(pipeline, "run", lambda module, stages: run(module, [pipeline.Stage("bad", ["no-such-pass"])]))
        with pytest.raises(ix.CompilerError, match=r"failed to compile bump \(linalg on cpu\).*bug in ixir") as caught:
            compiled(x, rows)
    (file,) = reproducers.iterdir()
    assert caught.value.reproducer == file and str(file) in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).reproducer == file
    text = file.read_text()
    assert "// bump(%0: f64[4]" in text and "// Traceback" in text and f"numpy {np.__version__}" in text
    module, resources = text.split("{-#")
    assert 'pipeline: "builtin.module(no-such-pass)"' in resources
    with mlir.fresh_context():
        assert "@main" in str(mlir.ir.Module.parse(module))
    assert not x.any()
    compiled(x, rows)
    assert x.tolist() == [0, 1, 0, 1]


def test_a_bug_cannot_pass_for_the_functions_own_error(reproducers, monkeypatch):
    monkeypatch.setattr(tensors, "module_text", failing_with(bug := IndexError("oops")))
    with pytest.raises(ix.CompilerError, match="IndexError: oops") as caught:
        ix.trace(bump, *arguments()).mlir()
    assert caught.value.__cause__ is bug
    assert "update(" in caught.value.reproducer.read_text()


def test_a_bug_is_still_reported_where_no_file_can_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    monkeypatch.setattr(linalg, "build", failing_with(AssertionError()))
    with pytest.raises(ix.CompilerError, match="No reproducer could be written"):
        ix.jit(bump)(*arguments())


def test_the_command_has_an_exit_code_for_a_bug(reproducers, monkeypatch, capsys):
    monkeypatch.setattr(linalg, "build", failing_with(AssertionError()))
    assert cli.main(["demo"]) == 3
    assert "ixir-reproducer-blend" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [ix.TraceError, MemoryError, ImportError, ix.DeviceError, KeyboardInterrupt])
def test_what_is_no_bug_passes_through(kind, reproducers, monkeypatch):
    monkeypatch.setattr(linalg, "build", failing_with(kind()))
    with pytest.raises(kind):
        ix.jit(bump)(*arguments())
    assert not list(reproducers.iterdir())


def test_the_users_mistakes_are_no_bugs(monkeypatch):
    program = ix.trace(bump, *arguments())
    with pytest.raises(ValueError, match="needs fuse=True"):
        program.compile(device="cuda-sim", fuse=False)
    monkeypatch.setattr(threads, "_chosen", None)
    monkeypatch.setenv("IXIR_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="IXIR_NUM_THREADS"):
        program.compile()


@pytest.fixture
def reasons(caplog):
    """Makes calls, and gives what the logger said of the last."""

    def call(function, *calls):
        for args in calls:
            caplog.clear()
            with caplog.at_level(logging.INFO, "ixir"):
                function(*args)
        return " ".join(caplog.messages)

    return call


def double(x, mode="twice"):
    return x * 2 if mode == "twice" else x


X = np.zeros((2, 2))


@pytest.mark.parametrize(
    ("calls", "parts"),
    [
        ([(X,)], ["compiling double: the first call"]),
        ([(X,), (np.zeros((2, 3)),)], ["`x`", "[2, 3]", "[2, 2]"]),
        ([(X,), (X.astype(np.int8),)], ["`x`", "int8", "float64"]),
        ([(X,), (X.T,)], ["`x`", "strides"]),
        ([(X, "twice"), (X, "once")], ["`mode` has changed"]),
    ],
)
def test_the_logger_says_why(reasons, calls, parts):
    said = reasons(ix.jit(double), *calls)
    assert all(part in said for part in parts), said


def test_the_logger_is_silent_on_a_hit(reasons):
    assert reasons(ix.jit(double), (X,), (X + 1,)) == ""


def test_the_logger_names_a_captured_value(reasons):
    settings = {"axis": 0}
    total = ix.jit(lambda x: x.sum(settings["axis"]))
    total(X)
    settings["axis"] = 1
    assert "settings['axis']` has changed" in reasons(total, (X,))


def test_the_logger_notices_overlap(reasons):
    @ix.jit
    def assign(a, b):
        a[...] = b

    x = np.arange(4.0)
    assert "how the arrays overlap" in reasons(assign, (x[1:], np.zeros(3)), (x[1:], x[:-1]))


def test_the_logger_notices_an_outgrown_length(reasons):
    assert "outgrew" in reasons(
        ix.jit(lambda x: np.bincount(x), dialect="stablehlo"), (np.array([1]),), (np.array([10**6]),)
    )
