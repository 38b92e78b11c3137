"""What a release has pickled still loads. Each folder here holds the files that one commit wrote."""

import subprocess
import sys
from pathlib import Path

RELEASE = Path(__file__).parent / "fb0ea18"
# In a new process, so that unpickling is what imports ixir.
SCRIPT = """
import pickle
items = pickle.load(open("objects.pickle", "rb"))
flipud = pickle.load(open("jitted_flipud.pickle", "rb"))

import numpy as np
import ixir as ix

x = np.arange(6.0).reshape(2, 3)
for got, expected in [
    (flipud(x), x[::-1]),
    (items["jit_options"](x, 1), np.roll(x, 1)),
    (items["extension"](x, x > 2, 0), np.where(x > 2, 0, x)),
    (items["grad"](x), np.ones((2, 3))),
    (items["value_and_grad"](x)[0], 15),
    (items["vmap"](x), x.cumsum(0).T),
    (items["pmap"](x), x.cumsum(1)),
    (items["pullback"](np.ones(2))[0].round(9), np.cos(np.ones(2)).round(9)),
    (items["oindex"][[1]], [1]),
    (items["permuted"].shape, (3, 2)),
]:
    np.testing.assert_array_equal(got, expected)
assert items["spec"] == ix.Spec((2, 3), "f4") and str(items["error"]) == "text" and items["cache_info"].misses == 0
assert all(item is getattr(ix.testing if "assert" in name else ix, name) for name, item in items["public"].items())
"""


def test_the_releases_pickles_load_and_run():
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=RELEASE, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
