"""Each example runs small, compiled and not. It checks itself against NumPy."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*.py"))
NEEDS = {
    "gpt2": ["huggingface_hub", "safetensors", "tokenizers"],
    "lattice_boltzmann": ["PIL"],
    "dask_blocks": ["dask", "distributed"],
}


@pytest.mark.parametrize("disable", ["0", "1"], ids=["compiled", "disabled"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda file: file.stem)
def test_example(example, disable, tmp_path):
    if missing := [name for name in NEEDS.get(example.stem, []) if not find_spec(name)]:
        pytest.skip(f"needs {missing[0]}, of the extra ixir[examples]")
    # OpenBLAS's threads spin while they wait, which is slow beside other tests.
    environment = os.environ | {"IXIR_DISABLE": disable, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, example, "--small"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    timed = {line.split()[0].strip(",") for line in done.stdout.splitlines() if " ms" in line or " a second" in line}
    assert timed == {"ixir", "NumPy"}
    assert [file.name for file in tmp_path.iterdir()] == ["lattice_boltzmann.png"] * ("lattice" in example.stem)
