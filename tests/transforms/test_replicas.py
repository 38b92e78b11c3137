"""`pmap` on "xla". The number of devices is fixed when JAX starts, so each run has a process of its own."""

import importlib.util
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.pmap_checks import CHECKS, nested

import ixir as ix

TESTS = Path(__file__).parents[1]
pytestmark = pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="needs jax")


def start(script, devices, *arguments):
    environment = {
        **{name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")},
        "XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}",
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(TESTS),
    }
    command = [sys.executable, TESTS / "support" / script, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish(*processes):
    try:
        outputs = [process.communicate(timeout=240) for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert not any(process.returncode for process in processes), "\n".join(errors for _, errors in outputs)
    return [printed.split() for printed, _ in outputs]


def test_on_host_devices():
    assert finish(start("pmap_checks.py", 24)) == [[check.__name__ for check in CHECKS]]


def test_across_two_processes():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    printed = finish(*(start("two_processes.py", 4, port, process) for process in range(2)))
    assert all("agreed" in words for words in printed)


def test_too_few_devices():
    with pytest.raises(ix.DeviceError, match=r"needs 2000 devices.*xla_force_host_platform_device_count=2000"):
        nested(np.sin, "ij", "xla")(np.ones((40, 50)))


def test_the_module_has_replica_ids_and_groups():
    text = nested(lambda x: ix.psum(x, "i") + ix.axis_index("j"), "ij", "xla").replica_mlir(np.ones((2, 3)))
    assert "stablehlo.replica_id" in text and "stablehlo.all_reduce" in text
    assert "[[0, 3], [1, 4], [2, 5]]" in text and "[[0, 1, 2], [3, 4, 5]]" in text
