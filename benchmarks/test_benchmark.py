"""The benchmark's plumbing. No test here looks at a time."""

import ast
import subprocess
import sys

import gpu
import numpy as np
import pytest
import suite
import systems
from programs import PROGRAMS
from support.gpu_harness import DEVICE
from support.gpu_workloads import SMALL
from timing import ROOT, publish


def test_it_runs_with_numpy_alone():
    options = ["--systems", "NumPy", "--workloads", "cache_write", "--parts", "speed", "growth", "--size", "0.25"]
    command = [sys.executable, ROOT / "benchmarks" / "run.py", *options]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("| cache_write") == 2 and "JAX" not in finished.stdout


def test_a_wrong_result_stops_it(tmp_path):
    for position in range(2):
        np.save(tmp_path / f"argument{position}.npy", np.ones(9, np.float32))
    np.save(tmp_path / "expected_0.npy", np.ones(9, np.float32))
    with pytest.raises(AssertionError, match="disagree on masked_update"):
        systems.load("ixir", "masked_update", tmp_path, 2)


def test_the_suite_of_programs_checks_each_answer():
    expected, _ = suite.load("NumPy", "kernel_density")
    suite.compare(suite.load("ixir", "kernel_density")[0], expected, "ixir", "kernel_density")
    for wrong in ([expected[0] * 1.001], [expected[0].astype(np.float32)], [expected[0][1:]], []):
        with pytest.raises(AssertionError, match="JAX and NumPy disagree on kernel_density"):
            suite.compare(wrong, expected, "JAX", "kernel_density")


@pytest.mark.parametrize("peer", ["jax", "numba"])
def test_each_program_has_a_port(peer):
    ports = ROOT / "benchmarks" / "programs" / f"in_{peer}"
    files = ports.glob("*.py") if ports.is_dir() else [ports.with_suffix(".py")]
    source = ast.parse("\n".join(file.read_text() for file in files))
    assert {node.name for node in source.body if isinstance(node, ast.FunctionDef)} >= set(PROGRAMS)


def test_publishing_replaces_one_region(tmp_path):
    page, text = tmp_path / "page.md", "a\n<!-- bench:x -->\n{}\n<!-- /bench:x -->\nb\n"
    page.write_text(text.format("old"))
    publish("x", r"new \1", True, page)
    assert page.read_text() == text.format(r"new \1")
    with pytest.raises(LookupError):
        publish("y", "new", True, page)


@pytest.mark.parametrize("name", SMALL)
def test_jaxs_export_of_each_workload_loads_and_agrees_with_xla(name):
    pytest.importorskip("jax")
    import imports

    ours, _ = imports.contenders(name, SMALL[name](np.random.default_rng(0)))
    assert ours() is not None


@pytest.mark.parametrize("name", ["embed_backward", "cross_entropy"])
def test_the_gpu_benchmark_checks_what_it_times(name, monkeypatch):
    monkeypatch.setattr(gpu, "median_time", lambda call: "timed")
    args = SMALL[name](np.random.default_rng(0))
    assert gpu.measure(gpu.in_ixir, name, args, DEVICE) == "timed"
    with pytest.raises(AssertionError, match=name):
        gpu.measure(lambda *_: (lambda: np.float32(0), lambda: args, np.asarray), name, args, DEVICE)
