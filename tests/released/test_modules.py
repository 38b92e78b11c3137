"""Modules that a release has saved load, and give what they gave."""

from pathlib import Path

import numpy as np
import pytest

import ixir as ix

FILES = sorted(Path(__file__).parent.glob("*/*.mlirbc"))


def test_there_are_some():
    assert len(FILES) >= 4


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_saved_module_gives_its_results_and_makes_its_writes(file):
    with np.load(file.with_suffix(".npz")) as saved:
        args = [saved[f"before{i}"] for i in range(sum(name.startswith("before") for name in saved))]
        np.testing.assert_array_equal(ix.load(file)(*args), saved["result"], strict=True)
        for position, array in enumerate(args):
            np.testing.assert_array_equal(array, saved[f"after{position}"], strict=True)
