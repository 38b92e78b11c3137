"""Native code on disk: that it is found again, only for the same program, and that no state of the disk does harm."""

import os
import pickle
import sys

import numpy as np
import pytest
from support.processes import output_of

import ixir as ix
from ixir.runners import disk_cache
from ixir.runners.llvm import engine

pytest.importorskip("llvmlite")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cache needs Linux")
X = np.arange(6.0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IXIR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / f"native-{os.geteuid()}"


@pytest.fixture
def compilations(monkeypatch):
    made, original = [], engine.NativeCode.__init__
    monkeypatch.setattr(engine.NativeCode, "__init__", lambda *args, **kwargs: made.append(original(*args, **kwargs)))
    return made


def doubled(**options):
    np.testing.assert_array_equal(ix.jit(lambda x: x * 2, **options)(X), X * 2)


PROGRAM = """
import os, signal
seen = []
signal.signal(signal.SIGUSR1, lambda *_: seen.append("signal"))
x = np.linspace(1, 2, 300_000)
results = ix.jit(lambda x: (np.tan(x**1.7).sum(), np.sort(-x)[:3], x.astype("f2")[::999] + 1), cache=True)(x)
print(b"".join(result.tobytes() for result in results).hex())
os.kill(os.getpid(), signal.SIGUSR1)
print(*seen, "torch_mlir" in sys.modules)
"""


def test_a_second_process_gets_the_same_bits_without_loading_mlir(tmp_path):
    first, second = (output_of(PROGRAM, XDG_CACHE_HOME=str(tmp_path), IXIR_CACHE_DIR="").split() for _ in range(2))
    assert first[1:] == ["signal", "True"]
    assert second == [first[0], "signal", "False"]
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "ixir").rglob("*")} == {0o700, 0o600}


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
def test_code_is_compiled_once(folder, compilations, dialect):
    doubled(dialect=dialect), doubled(dialect=dialect)
    assert len(compilations) == len([*folder.iterdir()]) == 1


def test_a_pickled_function_keeps_its_option(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("IXIR_CACHE_DIR", raising=False)
    pickle.loads(pickle.dumps(ix.jit(np.cbrt, cache=True)))(X)
    assert [*tmp_path.glob("ixir/*/*")]


def with_products_and_draws(a, rng):
    print(a[0, 0])
    return np.linalg.solve(a @ a, rng.random(len(a)))


def test_kept_code_finds_the_functions_that_it_calls(folder, compilations, capsys):
    a, results = np.eye(40) * 2, []
    for _ in range(2):
        compilations.clear()
        results.append(ix.jit(with_products_and_draws)(a, np.random.default_rng(0)))
    assert not compilations and capsys.readouterr().out == "2.0\n2.0\n"
    np.testing.assert_array_equal(results, [np.random.default_rng(0).random(40) / 4] * 2)


def counted(x, trips, step):
    for i in range(trips):
        x = x * 2 + i if x[0] > step else x + 1
    return x


def test_programs_that_differ_a_little_have_their_own_code(folder):
    cases = [
        *((lambda x, c=c: x * c, X) for c in (2.0, 3.0, 0.0, -0.0)),
        *((lambda x: x + 1, x) for x in (X, X[::-1], X[::2], X[:3], X.astype("f"), X.astype("i8"), X.astype("u8"))),
        *((lambda x, t=t: np.array(t)[x], np.array([250])) for t in (tuple(b"abc" * 99), tuple(b"acb" * 99))),
        *((lambda x, pair=pair: counted(x, *pair), X) for pair in [(20, 3), (21, 3), (20, 4)]),
        (lambda x: (x + 1, x - 1), X),
        (lambda x: (x - 1, x + 1), X),
    ]
    for function, x in cases * 2:
        assert np.array(ix.jit(function)(x)).tobytes() == np.array(function(x)).tobytes()


def test_an_error_has_the_line_of_the_program_that_runs(folder, compilations):
    def first(x, i):
        return x[i]

    def second(x, k):
        return x[k]

    for function, line in ((first, r"x\[i\]"), (second, r"x\[k\]")):
        with pytest.raises(IndexError, match=f"(?s)index 9 is out.*{line}"):
            ix.jit(function)(X, 9)
    assert len(compilations) == 1


def flipped(path):
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2] ^= 1
    path.write_bytes(contents)


def linked(path):
    path.symlink_to(path.rename(path.parent.parent / "elsewhere"))


def from_another_key(path):
    ix.jit(lambda x: x * 3)(X)
    next(other for other in path.parent.iterdir() if other != path).rename(path)


DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "a bit flipped": flipped,
    "open to others": lambda path: path.chmod(0o666),
    "a link": linked,
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
    "another key's": from_another_key,
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_an_unsound_entry_is_compiled_again_and_replaced(folder, compilations, damage):
    doubled()
    DAMAGES[damage](*folder.iterdir())
    compilations.clear()
    doubled(), doubled()
    assert len(compilations) == 1


def test_a_folder_that_others_may_write_to_is_not_used(folder, compilations, caplog):
    doubled()
    folder.chmod(0o777)
    with caplog.at_level("INFO", "ixir"):
        doubled()
    assert len(compilations) == 2 and "others may write" in caplog.text


def test_a_folder_that_cannot_be_made_costs_only_time(folder):
    folder.parent.write_text("a file")
    doubled()


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    doubled()
    assert not [*folder.iterdir()]


def test_a_limit_on_the_size_of_files_costs_only_time(folder):
    limited = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert output_of(limited + "print(ix.jit(lambda x: x * 2)(np.ones(1)))") == "[2.]\n"


def test_the_entries_that_were_used_last_stay(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 3500)
    with disk_cache.using(str(folder.parent)):
        for number in range(3):
            disk_cache.write(bytes([number]), bytes(1000))
            os.utime(folder / f"0{number}", (number, number))
        assert disk_cache.read(b"\0") == bytes(1000)
        disk_cache.write(b"\3", bytes(1000))
    assert sorted(path.name for path in folder.iterdir()) == ["00", "02", "03"]


def test_what_cannot_be_kept_is_refused_at_once(monkeypatch):
    with pytest.raises(ValueError, match="only for the device 'cpu'"):
        ix.jit(abs, device="cuda-sim", cache=True)
    monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    with pytest.raises(ImportError, match=r"ixir\[cache\]"):
        ix.jit(abs, cache=True)
