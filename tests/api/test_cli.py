"""The `ixir` command."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import ixir as ix
from ixir import cli
from ixir.runners import TARGETS, DeviceError, Target

SOURCE = """\
import numpy as np
import ixir as ix
from neighbour import FACTOR

print("loading")
LIMIT = 3

def pick(x, rows, scale=1):
    return x[rows] * scale * FACTOR

def bump(file, amount):
    file[0] += amount

def several(x):
    return x.sum(), {"first": x[0], "nothing": None}

@ix.jit(static_argnames="count")
def head(x, count):
    return x[:count]

def clock(x):
    import time
    return x + time.time()

def broken(x):
    return x + missing

if __name__ == "__main__":
    raise SystemExit("the main block ran")
"""
X = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model.py").write_text(SOURCE)
    Path("neighbour.py").write_text("FACTOR = 2\n")
    np.save("x.npy", X)
    np.save("rows.npy", [3, 0])


@pytest.fixture
def ixir(capsys):
    def run(line):
        return cli.main(line.split()), *capsys.readouterr()

    return run


@pytest.mark.parametrize("command", [[sys.executable, "-m", "ixir"], [Path(sysconfig.get_path("scripts"), "ixir")]])
def test_both_entry_points_give_the_version(command):
    assert subprocess.check_output([*command, "--version"], text=True) == f"ixir {ix.__version__}\n"


@pytest.mark.parametrize("command", ["", "demo", "emit", "explain", "run", "doctor"])
def test_help(command, capsys):
    with pytest.raises(SystemExit) as stop:
        cli.main([*command.split(), "--help"])
    assert stop.value.code == 0
    assert capsys.readouterr().out.startswith(f"usage: ixir {command}")


def test_demo(ixir):
    code, out, _ = ixir("demo")
    assert code == 0
    for part in ("def blend", "func.func @main", "ixir.index", "demo.py:", "equal to NumPy's", "NumPy  ", "ixir  "):
        assert part in out
    assert out.count("{ixir.index = {") == 2 and "operand_dims = array<i64: 0>" in out and "arith." not in out


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "tensor<4x3xf32>"),
        ("--fuse", "memref<"),
        ("--locations", 'loc("model.py":9'),
        ("--dialect stablehlo", "stablehlo.gather"),
        ("--dialect graph", "index(%0, %1)"),
    ],
)
def test_emit(ixir, options, expected):
    code, out, err = ixir(f"emit model.py:pick f32[4,3] {options} rows.npy")
    assert (code, err) == (0, "loading\n")
    assert expected in out and "loading" not in out


def test_explain(ixir):
    code, out, _ = ixir("explain model.py:pick float32[4,3] i64[] scale=2.5")
    assert code == 0
    assert "model.py:9: return x[rows] * scale * FACTOR" in out


@pytest.mark.parametrize("scale", ["-1e-3", "scale=-1e-3", "-- -1e-3"])
def test_run_saves_the_result(ixir, scale):
    assert ixir(f"run model.py:pick -o out.npz x.npy [3,0] {scale}")[0] == 0
    with np.load("out.npz") as saved:
        assert list(saved) == ["result"]
        np.testing.assert_array_equal(saved["result"], X[[3, 0]] * -1e-3 * 2, strict=True)


def test_run_saves_written_arguments_and_leaves_their_files(ixir):
    assert ixir("run model.py:bump x.npy 10 -o out.npz")[0] == 0
    with np.load("out.npz") as saved:
        assert list(saved) == ["file"]
        np.testing.assert_array_equal(saved["file"], X + [[10], [0], [0], [0]])  # noqa: RUF005
    np.testing.assert_array_equal(np.load("x.npy"), X)


def test_run_prints_each_leaf(ixir):
    assert ixir("run model.py:several x.npy")[:2] == (0, f"result[0] = {X.sum()!r}\nresult[1]['first'] = {X[0]!r}\n")


def test_run_takes_a_jitted_function(ixir):
    assert ixir("run model.py:head rows.npy count=1")[:2] == (0, "result = array([3])\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "required: COMMAND"),
        ("compile", "invalid choice: 'compile'"),
        ("doctor now", "unrecognised argument: now"),
        ("emit", "required: FILE.py:FUNC"),
        ("emit model.py", "expected FILE.py:FUNC"),
        ("emit absent.py:f", "no such file: absent.py"),
        ("emit model.py:pik", "has no function 'pik'; did you mean 'pick'?"),
        ("emit model.py:LIMIT", "is not a function"),
        ("emit model.py:pick x.npy", "missing a required argument: 'rows'"),
        ("emit model.py:pick x.npy 0 size=1", "unexpected keyword argument 'size'"),
        ("emit model.py:pick x.npy rows=0 rows=1", "given twice"),
        ("emit model.py:pick absent.npy 0", "no such file: absent.npy"),
        ("emit model.py:pick f31[4] 0", "the element type must be one of"),
        ("emit model.py:pick f32[-4] 0", "the sizes must be integers"),
        ("emit model.py:pick open('made','w') 0", "is not a .npy file, a Python literal or a type"),
        ("emit model.py:pick x.npy 0 --dialect tosa", "invalid choice: 'tosa'"),
        ("emit model.py:pick x.npy 0 --fused", "unrecognised argument: --fused"),
        ("run model.py:pick f32[4] 0", "running needs values"),
        ("run model.py:pick x.npy 0 --device xla --dialect linalg", "cannot run the dialect 'linalg'"),
        ("run model.py:pick x.npy 0 -o absent/out.npz", "cannot write absent/out.npz"),
        ("run model.py:pick x.npy 0 -o .", "cannot write ."),
    ],
)
def test_a_wrong_command_line_gets_one_line(ixir, line, message):
    code, out, err = ixir(line)
    (only,) = err.removeprefix("loading\n").splitlines()
    assert (code, out) == (2, "")
    assert only.startswith("ixir: ") and message in only


@pytest.mark.parametrize("content", [b"", b"text", b"\x93NUMPY\x01\x00\x04\x00{{{\n", "cut short"])
def test_a_damaged_array_file(ixir, content):
    Path("bad.npy").write_bytes(content if isinstance(content, bytes) else Path("x.npy").read_bytes()[:-4])
    code, _, err = ixir("run model.py:several bad.npy")
    assert code == 2 and err.startswith("ixir: cannot read bad.npy") and err.count("\n") == 1


class Marker:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_an_array_file_is_never_unpickled(ixir):
    np.save("objects.npy", np.array([Marker()]), allow_pickle=True)
    code, _, err = ixir("run model.py:several objects.npy")
    assert code == 2 and "never unpickles" in err
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("call", "kind", "line"),
    [("pick x.npy [4]", "IndexError", 9), ("clock x.npy", "TraceError", 23), ("broken x.npy", "NameError", 26)],
)
def test_a_failing_function_is_cited_and_saves_nothing(ixir, call, kind, line):
    code, _, err = ixir(f"run model.py:{call} -o out.npz")
    assert code == 1
    assert f"ixir: {kind}: " in err and f"at model.py:{line}: " in err and "Traceback" not in err
    assert not Path("out.npz").exists()


def test_a_file_that_exits_when_it_is_loaded(ixir):
    Path("script.py").write_text("raise SystemExit(0)\n")
    code, _, err = ixir("emit script.py:f")
    assert code == 2 and "exits when it is loaded" in err


def test_a_refused_argument_cites_no_line_of_the_launcher(ixir):
    np.save("words.npy", ["a"])
    code, _, err = ixir("run model.py:several words.npy")
    assert code == 1 and "dtype <U1" in err and "\n  at " not in err


def test_a_file_that_does_not_parse(ixir):
    Path("typo.py").write_text("def f(:\n")
    code, _, err = ixir("emit typo.py:f")
    assert code == 1 and "SyntaxError" in err and "typo.py, line 1" in err


@pytest.mark.parametrize(("failure", "code"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)])
def test_a_failed_save_keeps_the_old_file(ixir, monkeypatch, failure, code):
    def fail(file, *args, **kwargs):
        file.write(b"half")
        raise failure

    Path("out.npz").write_bytes(b"old")
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    assert ixir("run model.py:several x.npy -o out.npz")[0] == code
    assert Path("out.npz").read_bytes() == b"old"
    assert not list(Path().glob(".ixir*"))


def test_saving_follows_a_link_and_keeps_the_mode(ixir):
    Path("real.npz").touch(0o600)
    Path("link.npz").symlink_to("real.npz")
    assert ixir("run model.py:several x.npy -o link.npz")[0] == 0
    assert Path("link.npz").is_symlink() and Path("real.npz").stat().st_mode & 0o777 == 0o600
    with np.load("real.npz") as saved:
        assert saved["result[0]"] == X.sum()


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "ixir", "emit", "model.py:several", "x.npy", "--dialect", "graph"]
    with open(writer, "wb") as pipe:
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (141, "loading\n")


def test_doctor_says_why_a_device_is_not_usable(ixir, monkeypatch):
    def build(target, function, fuse, real=Target.build):
        if target != ("linalg", "cpu"):
            raise DeviceError("no driver;\n  install one")
        return real(target, function)

    monkeypatch.setattr(Target, "build", build)
    code, out, _ = ixir("doctor")
    rows = {line[:19].strip(): line[19:] for line in out.splitlines()}
    assert code == 0
    assert (rows["numpy"], rows["cpu (linalg)"]) == (np.__version__, "usable")
    assert rows["threads"].startswith(f"{ix.get_num_threads()},") and "bits" in rows["vector width"]
    assert out.count("not usable: no driver; install one") == len(TARGETS) - 1


def test_doctor_fails_where_the_default_device_is_wrong(ixir, monkeypatch):
    monkeypatch.setattr(Target, "build", lambda *args, **kwargs: lambda inputs: [np.zeros((3, 3), np.float32)])
    code, out, _ = ixir("doctor")
    assert code == 1 and "wrong result" in out
