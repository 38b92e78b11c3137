"""What differs between machines: processors, quotas, floating-point modes and the names of files."""

import os
import platform
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from support.harness import check
from support.processes import output_of

import ixir as ix
from ixir.dialect_emitters import mlir
from ixir.runners import threads
from ixir.runners.cgroups import cpu_quota
from ixir.runners.llvm import engine, processor
from ixir.runners.once import once

on_linux_x86 = pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="needs Linux x86")


@pytest.fixture
def without_f16c(monkeypatch):
    """Compiles for a processor of 2008."""
    compile_natively, has = engine.ExecutionEngine, processor.has
    features = '#llvm.target_features<["+sse4.2", "-avx", "-avx2", "-f16c", "-fma", "-avx512f", "-avx512fp16"]>'

    def compile_for_nehalem(module, **options):
        for function in mlir.operations(module, "llvm.func"):
            function.attributes["target_cpu"] = mlir.attribute("nehalem")
            function.attributes["target_features"] = mlir.ir.Attribute.parse(features)
        return compile_natively(module, **options)

    monkeypatch.setattr(engine, "ExecutionEngine", compile_for_nehalem)
    monkeypatch.setattr(processor, "has", lambda feature: feature != "F16C" and has(feature))


@on_linux_x86
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_float16_without_f16c(without_f16c):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    exact = halves.astype(np.float32).view(np.int32)
    ties = exact[:-1] // 2 + exact[1:] // 2
    anything = np.random.default_rng(0).integers(-(2**31), 2**31, 100_000, np.int32)
    singles = np.concatenate([exact, ties - 1, ties, ties + 1, anything]).view(np.float32)
    singles = np.append(singles, np.float32([65519.996, 65520, -65520]))
    check(lambda x: x.astype(np.float32), halves)
    check(lambda x: x.astype(np.float16), singles)
    check(lambda x: (x.astype(np.float64) * 1.001).astype(np.float16), halves)
    check(lambda x: (x * x[::-1] + 1, x > 2, np.sort(x[:999]), x[:999].astype(np.int8), np.abs(x)), halves)


MODES = """
import ctypes

libm, environment = ctypes.CDLL(None), (ctypes.c_uint32 * 8)()
third, tiny = np.ones((512, 2048), "f"), np.full((512, 2048), 1e-38, "f")
function = ix.jit(lambda third, tiny: (third / np.float32(3), tiny * np.float32(0.5)))
ix.set_num_threads(4)
function(third, tiny)
libm.fegetenv(environment)
usual, seen = environment[7], set()
for flush_to_zero, downwards in [(1, 0), (0, 1), (0, 0), (1, 1)] * 5:
    environment[7] = usual | flush_to_zero << 15 | downwards << 13  # MXCSR
    libm.fesetenv(environment)
    results = [result.tobytes() for result in function(third, tiny)]
    assert results == [result.tobytes() for result in function.__wrapped__(third, tiny)]
    seen.add(hash(tuple(results)))
print(len(seen))
"""


@on_linux_x86
def test_workers_round_and_flush_as_the_caller_does():
    assert output_of(MODES) == "4\n"


def fake_process(root, groups, mounts, files):
    for name, text in {"proc/cgroup": groups, "proc/mountinfo": mounts.format(root), **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return root / "proc"


V2 = "1 0 8:1 / / rw - ext4 /dev/sda rw\n30 1 0:26 / {}/v2 rw,nosuid shared:4 - cgroup2 cgroup2 rw"
V1 = "31 1 0:27 /box/a {}/cpu\\040v1 ro - cgroup cgroup rw,cpu,cpuacct"
V1_FILES = {"cpu v1/cpu.cfs_quota_us": "250000", "cpu v1/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "mounts", "files", "cores"),
    [
        ("0::/", V2, {"v2/cpu.max": "400000 100000"}, 4),
        ("0::/", V2, {"v2/cpu.max": "5000 100000"}, 1),
        ("0::/", V2, {"v2/cpu.max": "max 100000"}, None),
        ("0::/", V2, {}, None),
        ("0::/a/b:c", V2, {"v2/a/b:c/cpu.max": "800000 100000", "v2/a/cpu.max": "150000 100000"}, 2),
        ("0::/a/b", V2, {"v2/a/b/cpu.max": "max 100000", "v2/a/cpu.max": "300000 100000"}, 3),
        ("0::/a", V2, {"v2/other/cpu.max": "100000 100000"}, None),
        ("0::/../outside", V2, {"v2/cpu.max": "100000 100000"}, None),
        ("4:cpuset:/\n3:cpu,cpuacct:/box/a\n0::/", V1, V1_FILES, 3),
        ("3:cpu,cpuacct:/box/a", V1, V1_FILES | {"cpu v1/cpu.cfs_quota_us": "-1"}, None),
        ("nonsense", V2, {"v2/cpu.max": "100000 100000"}, None),
    ],
)
def test_quotas_of_control_groups(tmp_path, groups, mounts, files, cores):
    assert cpu_quota(fake_process(tmp_path, groups, mounts, files)) == cores
    assert cpu_quota(tmp_path / "absent") is None


@pytest.mark.parametrize(
    ("settings", "quota", "expected"),
    [
        ({}, None, 16),
        ({}, 3, 3),
        ({}, 64, 16),
        ({"OMP_NUM_THREADS": "5"}, 3, 5),
        ({"OMP_NUM_THREADS": " 4,2"}, None, 4),
        ({"OMP_NUM_THREADS": "5000"}, None, 1024),
        ({"OMP_NUM_THREADS": "0"}, 3, 3),
        ({"OMP_NUM_THREADS": "many"}, None, 16),
        ({"OMP_NUM_THREADS": "1", "IXIR_NUM_THREADS": "6"}, 3, 6),
    ],
)
def test_the_default_number_of_threads(monkeypatch, settings, quota, expected):
    monkeypatch.setattr(os, "environ", settings)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: quota)
    monkeypatch.setattr(threads, "_chosen", None)
    assert ix.get_num_threads() == expected


def test_a_resource_is_made_once_and_again_only_after_a_failure():
    attempts, start = [], threading.Barrier(8)

    @once
    def resource():
        attempts.append(None)
        time.sleep(0.01)
        if len(attempts) == 1:
            raise OSError
        return object()

    with pytest.raises(OSError):
        resource()
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: (start.wait(), resource())[1], range(8)))) == 1
    assert len(attempts) == 2


OPENING = """
import threading, time
from concurrent.futures import ThreadPoolExecutor
from ixir.runners.cuda import simulator

driver, start = simulator.SimulatedDriver, threading.Barrier(6)
simulator.SimulatedDriver = lambda: (time.sleep(0.05), driver())[1]
with ThreadPoolExecutor(6) as pool:
    arrays = list(pool.map(lambda n: (start.wait(), ix.to_device(np.full(3, n), "cuda-sim"))[1], range(6)))
print(np.asarray(ix.jit(sum, device="cuda-sim")(arrays)))
"""


def test_threads_that_start_together_open_one_gpu():
    assert output_of(OPENING) == "[15 15 15]\n"


ODD = os.fsdecode(b"caf\xe9")
ODD_PROGRAM = """
import os, sys, numpy as np, ixir as ix

def pick(x, i):
    if x[0] < 0:
        raise ValueError(__file__)
    return x[i] + 1

pick.__name__ = pick.__qualname__ = os.path.basename(__file__)

if __name__ == "__main__":
    x, i = np.arange(3.0), np.array([2])
    for target in [{}, {"dialect": "stablehlo"}, {"device": "cuda-sim"}]:
        assert (jitted := ix.jit(pick, **target))(x, i) == 3
        for arguments, kind in [((x, i + 1), IndexError), ((x - 1, i), ValueError)]:
            try:
                sys.exit(f"no error, but {jitted(*arguments)}")
            except kind as error:
                assert __file__ in str(error)
    program = ix.trace(pick, x, i)
    for form in [{}, {"fuse": True}, {"dialect": "stablehlo"}]:
        assert b"udce9.py" in program.mlir(locations=True, **form).encode()
    program.save(__file__ + ".mlirbc")
    "".join([program.explain(), program._repr_html_(), str(program), repr(program)]).encode()

    from ixir.runners.cpu import fused
    fused.lay_out = None
    try:
        program.compile()
    except ix.CompilerError as error:
        print("udce9" in error.reproducer.read_text("utf-8"))
"""


@pytest.fixture
def odd_file(tmp_path):
    try:
        (tmp_path / ODD).mkdir()
    except OSError:
        pytest.skip("the file system takes only UTF-8")
    (file := tmp_path / ODD / f"{ODD}.py").write_text(ODD_PROGRAM)
    return file


def test_a_file_whose_name_is_not_utf8(odd_file):
    folder = str(odd_file.parent)
    source = "import runpy; runpy.run_path(sys.argv[1], run_name='__main__')"
    assert output_of(source, odd_file, IXIR_DUMP=folder, TMPDIR=folder) == "True\n"
    assert list(odd_file.parent.glob("*/*-llvm.mlir")) and list(odd_file.parent.glob("*.mlirbc"))


def test_the_command_line_on_such_a_file(odd_file):
    run = partial(subprocess.run, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "utf-8:strict"})
    x, out = odd_file.with_suffix(".npy"), odd_file.with_suffix(".npz")
    np.save(x, np.arange(3.0))
    for command, *options in [("emit", "--locations"), ("emit", "--dialect=graph"), ("explain",), ("run", "-o", out)]:
        done = run([sys.executable, "-m", "ixir", command, f"{odd_file}:pick", x, "2", *options])
        assert done.returncode == 0 and (command == "run" or b"udce9" in done.stdout), done.stderr
    assert np.load(out)["result"] == 3
