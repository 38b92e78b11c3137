"""Timings as tables and a chart. `timings[workload][system]` is a `Timing`."""

from statistics import geometric_mean, median

from systems import RIVALS
from timing import milliseconds, ratio, table

_SIDES = (["ixir"], RIVALS)
_COLOURS = {"ixir": "#d1495b", "JAX": "#00798c", "torch.compile": "#edae49", "torch eager": "#8d96a3"}


def _systems(timings):
    return list(next(iter(timings.values())))


def _fastest(row, systems):
    return min((row[system].median for system in systems if system in row), default=None)


def _speedups(timings, systems):
    """ixir's speed over the fastest of some systems on each workload. Empty where none of them ran."""
    if "ixir" not in _systems(timings) or set(systems).isdisjoint(_systems(timings)):
        return []
    return [_fastest(row, systems) / row["ixir"].median for row in timings.values()]


def speed(timings, shares=None, rivals=RIVALS):
    """`shares` are ixir's fractions of the memory bandwidth."""
    columns = {
        system: [*(milliseconds(row[system].median) for row in timings.values()), ""] for system in _systems(timings)
    }
    for title, systems in (("vs NumPy", ["NumPy"]), ("vs fastest rival", rivals)):
        if speedups := _speedups(timings, systems):
            columns[title] = [*map(ratio, speedups), ratio(geometric_mean(speedups))]
    if shares:
        columns["bandwidth"] = [*(f"{share:.0%}" for share in shares), ""]
    return table(["ms", *columns], zip([*timings, "geometric mean"], *columns.values()))


def first_calls(timings):
    columns = {s: [row[s].first for row in timings.values()] for s in _systems(timings) if s in ("ixir", "JAX")}
    rows = ([name, *(milliseconds(pick(column)) for column in columns.values())] for name, pick in _SUMMARIES.items())
    return table(["first call, ms", *columns], rows)


_SUMMARIES = {"fastest": min, "median": median, "slowest": max}


def growth(small, large, shares):
    """How time grows from one size to another, and the bandwidth and memory at the larger."""

    def grown(name, systems, start):
        starts = [getattr(small[name][system], start) for system in systems if system in large[name]]
        return ratio(_fastest(large[name], systems) / min(starts)) if starts else "-"

    rows = [
        [
            name,
            *(milliseconds(_fastest(row, systems)) for systems in _SIDES),
            f"{share:.0%}",
            *(" / ".join(grown(name, systems, start) for systems in _SIDES) for start in ("median", "cold")),
            *(f"{row[system].extra_bytes / 1e6:.4f}" for system in ("ixir", "NumPy")),
        ]
        for (name, row), share in zip(large.items(), shares)
    ]
    header = ["workload", "ixir, ms", "rival, ms", "bandwidth", "growth", "growth from cold", "ixir, MB", "NumPy, MB"]
    return table(header, rows) + "\n\n" + headline(large)


def headline(timings):
    text = f"As a geometric mean of {len(timings)} indexing workloads, ixir runs at "
    text += f"**{ratio(geometric_mean(_speedups(timings, ['NumPy'])))} NumPy's speed**"
    if speedups := _speedups(timings, RIVALS):
        rivals = ", ".join(system for system in RIVALS if system in _systems(timings))
        text += f", and at **{ratio(geometric_mean(speedups))} that of the fastest rival** on each ({rivals}),"
        text += f" from {ratio(min(speedups))} to {ratio(max(speedups))}"
    return text + "."


def standing(timings, rivals):
    """How often ixir wins."""
    over_numpy, over_rivals = _speedups(timings, ["NumPy"]), _speedups(timings, rivals)
    text = f"Of {len(timings)} programs, ixir runs {sum(s < 0.9 for s in over_numpy)} at under 0.9 of NumPy's speed."
    if over_rivals:
        text += f" It is ahead of every rival on {sum(s > 1 for s in over_rivals)}."
    for rival in rivals:
        if speedups := _speedups(timings, [rival]):
            text += f" Against {rival} alone, the geometric mean is {ratio(geometric_mean(speedups))}."
    return text


def chart(timings, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    systems = [system for system in _COLOURS if system in _systems(timings)]
    drawing = Figure(figsize=(9, 3.6), layout="constrained")
    axes, width = drawing.subplots(), 0.8 / len(systems)
    for place, system in enumerate(systems):
        speedups = [row["NumPy"].median / row[system].median for row in timings.values()]
        positions = [number + (place + 0.5) * width - 0.4 for number in range(len(timings))]
        axes.bar(positions, [s - 1 for s in speedups], width, bottom=1, label=system, color=_COLOURS[system])
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}\N{MULTIPLICATION SIGN}")
    axes.set_ylabel("speed relative to NumPy")
    axes.set_xticks(range(len(timings)), [name.replace("_", "\n", 1) for name in timings], fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    drawing.legend(ncols=len(systems), loc="outside upper center", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ixir"}):
        drawing.savefig(path, metadata={"Date": None, "Creator": None})
