"""`ixir emit -o` and `ixir run MODULE`."""

from pathlib import Path

import numpy as np
import pytest

from ixir.cli import Exit, main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("model.py").write_text("def bump(counts, at):\n    counts[at] += 1\n    return {'total': counts.sum()}\n")
    np.save("counts.npy", np.zeros(4, int))


def emit(options):
    return main(f"emit model.py:bump i64[4] i64[2] {options}".split())


@pytest.mark.parametrize("file", ["m.mlir", "m.mlirbc"])
def test_emit_and_run(file, capsys):
    assert emit(f"-o {file}") == Exit.OK and not capsys.readouterr().out
    assert Path(file).read_bytes().startswith(b"ML\xefR") == file.endswith("bc")
    assert main(f"run {file} counts.npy at=[0,3] -o out.npz".split()) == Exit.OK
    with np.load("out.npz") as out:
        assert {name: out[name].tolist() for name in out} == {"result['total']": 2, "counts": [1, 0, 0, 1]}
    assert main(f"run {file} counts.npy [0,4]".split()) == Exit.FAILED
    assert "IndexError" in capsys.readouterr().err


def test_without_checks_or_a_signature(capsys):
    assert emit("--dialect stablehlo --no-checks -o m.mlir") == Exit.OK
    assert main(["run", "m.mlir", "counts.npy", "[0,3]", "--no-signature"]) == Exit.OK
    assert capsys.readouterr().out == "result[0] = np.int64(2)\nresult[1] = array([1, 0, 0, 1])\n"


def test_wrong_command_lines(capsys):
    emit("--dialect stablehlo -o m.mlir")
    Path("cut.mlir").write_text(Path("m.mlir").read_text()[:-20])
    for words in (
        "m.mlir counts.npy",
        "m.mlir counts.npy [0.5,1]",
        "cut.mlir",
        "none.mlirbc",
        "m.mlir --dialect linalg",
    ):
        assert main(["run", *words.split()]) == Exit.USAGE
        assert capsys.readouterr().err.count("\n") == 1
    for options in (
        "--dialect linalg -o x.mlirbc",
        "--no-checks --fuse -o x.mlir",
        "-o none/x.mlir",
        "-o none/x.mlirbc",
    ):
        assert emit(options) == Exit.USAGE
    assert not list(Path().glob("x.*"))
