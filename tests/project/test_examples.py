"""Each example runs small, compiled and not. It checks itself against NumPy."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "examples"
EXAMPLES = sorted(FOLDER.glob("*.py"))
NEEDS = {
    "gpt2": ["huggingface_hub", "safetensors", "tokenizers"],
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
    assert not any(tmp_path.iterdir())


def test_a_picture_goes_where_it_is_told_to(tmp_path):
    image = pytest.importorskip("PIL.Image")
    command = [sys.executable, FOLDER / "lattice_boltzmann.py", "--small", "-o", "flow.png"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=900)
    assert [file.name for file in tmp_path.iterdir()] == ["flow.png"]
    with image.open(tmp_path / "flow.png") as picture:
        assert picture.size == (360, 150) and len(picture.getcolors(2**24)) > 10
