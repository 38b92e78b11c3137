"""Time the workloads in ixir, NumPy and whichever peers are installed, and check every result against NumPy's."""

import argparse
import sys
import tempfile
from pathlib import Path

import machine
import numpy as np
import report
import systems
from timing import PERFORMANCE, ROOT, figure, milliseconds, publish, table
from workloads import WORKLOADS

PARTS = ("speed", "calls", "pause", "allocator", "growth")
GROWTH = 10
TURNS, PAUSED_TURNS = 9, 3
DEPTHS = (8, 32, 128)


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), metavar="NAME")
    parser.add_argument("--systems", nargs="+", choices=systems.installed(), default=systems.installed())
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--size", type=float, default=1, help="scales the work (default 1, at least 0.25)")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md, its chart and the README")
    chosen = parser.parse_args()
    if not chosen.size >= 0.25:
        parser.error("below a size of 0.25, some workloads are empty")
    if chosen.write and (chosen.size, chosen.workloads, chosen.systems) != (1, list(WORKLOADS), list(systems.PACKAGES)):
        parser.error("--write needs every workload and every system, at size 1")
    chosen.systems = [system for system in systems.PACKAGES if system in ("NumPy", "ixir", *chosen.systems)]
    return chosen


def measure(workers, names, size, with_memory=(), with_cold=(), paused=False):
    """The timings by workload and system, and the bytes that each workload must move."""
    timings, traffic = {}, {}
    for name in names:
        print(f"timing {name} at size {size:g}", file=sys.stderr)
        args = WORKLOADS[name][1](np.random.default_rng(0), size)
        traffic[name] = machine.TRAFFIC[name](*args)
        with tempfile.TemporaryDirectory() as folder:
            for position, array in enumerate(args):
                np.save(Path(folder, f"argument{position}.npy"), array)
            firsts = {s: call(systems.load, s, name, Path(folder), len(args)) for s, call in workers.items()}
        medians, timings[name] = systems.in_turns(workers, PAUSED_TURNS if paused else TURNS, paused), {}
        for system, call in workers.items():
            extras = call(systems.unload, system, system in with_memory, system in with_cold)
            timings[name][system] = systems.Timing(firsts[system], medians[system], *extras)
            if size > 1:
                call(systems.release_memory)
    return timings, traffic


def shares(timings, traffic):
    """ixir's fraction of the memory bandwidth on each workload."""
    return [traffic[name] / row["ixir"].median / machine.bandwidth() for name, row in timings.items()]


def speed(timings, traffic, chosen):
    setting = machine.describe(systems.PACKAGES[system] for system in chosen.systems)
    publish("machine", f"{setting}. Memory bandwidth: {figure(machine.bandwidth() / 1e9)} GB/s.", chosen.write)
    publish("speed", report.speed(timings, shares(timings, traffic)), chosen.write)
    publish("first", report.first_calls(timings), chosen.write)
    publish("headline", report.headline(timings), chosen.write, ROOT / "README.md")
    if chosen.write:
        report.chart(timings, PERFORMANCE.with_name("speed.svg"))


def calls(workers, chosen):
    callers = [system for system in workers if system in ("NumPy", "ixir", "JAX")]
    overheads = (figure(workers[system](systems.call_overhead, system) * 1e6) for system in callers)
    publish("overhead", table(["", *callers], [["cached call, \N{MICRO SIGN}s", *overheads]]), chosen.write)
    rows = [
        [f"{depth} layers", *(milliseconds(workers[s](systems.compile_time, s, depth)) for s in callers[1:])]
        for depth in DEPTHS
    ]
    publish("depth", table(["first call, ms", *callers[1:]], rows), chosen.write)


def main():
    chosen = options()
    contenders = [system for system in chosen.systems if system != "Numba"]
    with systems.processes(chosen.systems, keep_mapped=True) as workers:
        if {"speed", "growth"} & set(chosen.parts):
            cold = ("ixir", *systems.RIVALS) if "growth" in chosen.parts else ()
            timings, traffic = measure(workers, chosen.workloads, chosen.size, with_cold=cold)
        if "speed" in chosen.parts:
            speed(timings, traffic, chosen)
        if "calls" in chosen.parts:
            calls(workers, chosen)
        workers = {system: workers[system] for system in contenders}
        if "pause" in chosen.parts:
            paused, _ = measure(workers, chosen.workloads, chosen.size, paused=True)
            publish("pause", report.speed(paused), chosen.write)
        if "growth" in chosen.parts:
            large, traffic = measure(workers, chosen.workloads, GROWTH * chosen.size, with_memory=("NumPy", "ixir"))
            publish("growth", report.growth(timings, large, shares(large, traffic)), chosen.write)
    if "allocator" in chosen.parts:
        with systems.processes(contenders, keep_mapped=False) as workers:
            publish("allocator", report.speed(measure(workers, chosen.workloads, chosen.size)[0]), chosen.write)


if __name__ == "__main__":
    main()
