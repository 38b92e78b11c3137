"""JAX's exports of the workloads, run by `ix.load` and by XLA. Arguments other than `--write` pick workloads."""

import sys
import time
from functools import partial
from statistics import geometric_mean

import jax
import machine
import numpy as np
from peers import in_jax
from timing import ROOT, keep_memory_mapped, median_time, milliseconds, publish, ratio, table
from workloads import WORKLOADS

import ixir as ix

_TURNS, _TURN = 3, 0.1
_PAUSE = 0.03  # for the threads of the other system to stop spinning


def contenders(name, args):
    """Two calls of one module, which have been seen to agree: ixir's on NumPy's arrays, and XLA's on its own."""
    on_device = jax.block_until_ready([*map(jax.numpy.array, args)])
    lowered = jax.jit(getattr(in_jax, name)).lower(*on_device)
    ours, compiled = partial(ix.load(lowered.as_text()), *map(np.array, on_device)), lowered.compile()
    theirs = lambda: jax.block_until_ready(compiled(*on_device))  # noqa: E731
    for got, expected in zip(jax.tree.leaves(ours()), jax.tree.leaves(theirs()), strict=True):
        np.testing.assert_allclose(got, np.asarray(expected), 2e-3, 2e-3, err_msg=name, strict=True)
    return ours, theirs


def take_turn(call):
    time.sleep(_PAUSE)
    return median_time(call, _TURN)


def main():
    keep_memory_mapped()
    jax.config.update("jax_platforms", "cpu")
    times = {}
    for name in [word for word in sys.argv[1:] if word != "--write"] or WORKLOADS:
        calls = contenders(name, WORKLOADS[name][1](np.random.default_rng(0), 1))
        times[name] = np.median([[*map(take_turn, calls)] for _ in range(_TURNS)], axis=0)
    rows = [[name, milliseconds(xla), milliseconds(ours), ratio(xla / ours)] for name, (ours, xla) in times.items()]
    rows.append(["geometric mean", "", "", ratio(geometric_mean(xla / ours for ours, xla in times.values()))])
    figures = table(["workload", "XLA, ms", "ixir, ms", "speed over XLA's"], rows)
    text = f"{figures}\n\n{machine.describe(['numpy', 'jax'])}."
    publish("imports", text, "--write" in sys.argv, ROOT / "docs" / "modules.md")


if __name__ == "__main__":
    main()
