"""Shapes that vary: what free axes cost a call, and whole runs with their compilations beside the other compilers."""

import argparse
import importlib.util
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import geometric_mean, median

import numpy as np
from programs import varying
from timing import ROOT, figure, keep_memory_mapped, median_time, milliseconds, publish, ratio, table, timed
from workloads import WORKLOADS

import ixir as ix

PAGE = ROOT / "docs" / "shapes.md"
PACKAGES = {"NumPy": "numpy", "ixir": "ixir", "JAX": "jax", "torch.compile": "torch", "Numba": "numba"}
TURNS = 5


def free_axes(names):
    """Each workload's time with static shapes and with every axis free, taken in turns."""
    rows, slowdowns = [], []
    for name in names:
        function, make_args = WORKLOADS[name]
        calls = [partial(ix.jit(function, dynamic=on), *make_args(np.random.default_rng(0), 1)) for on in (False, True)]
        results = [(call(), *call.args) for call in calls]
        for static, free in zip(*results):
            if static is not None:
                np.testing.assert_allclose(free, static, rtol=1e-4, atol=1e-4)
        static, free = map(median, zip(*([median_time(call, 0.05) for call in calls] for _ in range(TURNS))))
        slowdowns.append(free / static)
        rows.append([name, milliseconds(static), milliseconds(free), ratio(free / static)])
    rows.append(["geometric mean", "", "", ratio(geometric_mean(slowdowns))])
    return table(["ms", "static", "`dynamic=True`", "time against static"], rows)


def whole_run(system, name):
    """The seconds that all of a program's calls take in a new process, once the system has been imported."""
    reference, make_calls = varying.PROGRAMS[name]
    function, calls = varying.version(system, name), make_calls(np.random.default_rng(0))
    results, seconds = timed(lambda: [np.asarray(function(*args)) for args in calls])
    for result, args in zip(results[::10], calls[::10]):
        np.testing.assert_allclose(result, reference(*args), rtol=1e-3, atol=1e-4)
    return seconds


def whole_runs(systems):
    rows = []
    for name in varying.PROGRAMS:
        seconds = []
        for system in systems:
            print(f"timing {name} in {system}", file=sys.stderr)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                seconds.append(process.submit(whole_run, system, name).result())
        rows.append([name, *map(figure, seconds)])
    return table(["whole run, s", *systems], rows)


def main():
    installed = [system for system, package in PACKAGES.items() if importlib.util.find_spec(package)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=("free", "runs"), default=("free", "runs"))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    parser.add_argument("--systems", nargs="+", choices=installed, default=installed)
    parser.add_argument("--write", action="store_true", help="update docs/shapes.md")
    chosen = parser.parse_args()
    if chosen.write and (chosen.workloads, chosen.systems) != (list(WORKLOADS), list(PACKAGES)):
        parser.error("--write needs every workload and every system")
    keep_memory_mapped()
    if "free" in chosen.parts:
        publish("free", free_axes(chosen.workloads), chosen.write, PAGE)
    if "runs" in chosen.parts:
        publish("runs", whole_runs(chosen.systems), chosen.write, PAGE)


if __name__ == "__main__":
    main()
