"""Time the programs of `programs/` in NumPy, ixir, Numba and JAX, and check every answer against NumPy's."""

import argparse
import os
import sys
from functools import partial
from importlib import import_module

import numpy as np
import report
import systems
from programs import PROGRAMS
from timing import publish

RIVALS = ("Numba", "JAX")
SYSTEMS = ("NumPy", "ixir", *RIVALS)
TURNS = 3
# As a share of an array's largest element. Sums may be taken in any order, and the steps of a program magnify that.
_TOLERANCE = {np.dtype(np.float32): 1e-4, np.dtype(np.float64): 1e-9}


def options():
    parser, installed = argparse.ArgumentParser(description=__doc__), systems.installed()
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=list(PROGRAMS), metavar="NAME")
    parser.add_argument("--systems", nargs="+", choices=[s for s in SYSTEMS if s in installed], default=installed)
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    chosen = parser.parse_args()
    chosen.systems = tuple(system for system in SYSTEMS if system in ("NumPy", "ixir", *chosen.systems))
    if chosen.write and (chosen.programs, chosen.systems) != (list(PROGRAMS), SYSTEMS):
        parser.error("--write needs every program and every system")
    return chosen


def load(system, name):
    """Make a program this process's own. Gives the arrays that it returns, and the seconds of its first call."""
    function, inputs = PROGRAMS[name]
    args = tuple(inputs(np.random.default_rng(0)))
    if system in RIVALS:
        call = import_module(f"programs.in_{systems.PACKAGES[system]}").prepare(name, args)
    else:
        call = partial(import_module("ixir").jit(function) if system == "ixir" else function, *args)
    result, first = systems.adopt(system, call)
    return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])], first


def compare(results, expected, system, name):
    if len(results) != len(expected) or not all(map(_agree, results, expected)):
        raise AssertionError(f"{system} and NumPy disagree on {name}")


def _agree(got, expected):
    if (got.shape, got.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype not in _TOLERANCE:
        return np.array_equal(got, expected)
    largest = np.abs(expected[np.isfinite(expected)]).max()
    return np.allclose(got, expected, rtol=0, atol=_TOLERANCE[expected.dtype] * largest)


def measure(workers, name):
    print(f"timing {name}", file=sys.stderr)
    firsts = {system: call(load, system, name) for system, call in workers.items()}
    for system, (results, _) in firsts.items():
        compare(results, firsts["NumPy"][0], system, name)
    return {s: systems.Timing(firsts[s][1], seconds) for s, seconds in systems.in_turns(workers, TURNS).items()}


def main():
    chosen = options()
    # Idle BLAS threads spin for 2**26 cycles: longer than the gaps in a program, but not into the next system's turn.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "26")
    with systems.processes(chosen.systems, keep_mapped=True) as workers:
        timings = {name: measure(workers, name) for name in chosen.programs}
    publish("suite", f"{report.speed(timings, rivals=RIVALS)}\n\n{report.standing(timings, RIVALS)}", chosen.write)


if __name__ == "__main__":
    main()
