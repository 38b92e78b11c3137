"""Trace memory: the facts that one trace of a function leaves for the next."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from ixir.frontend.errors import CapacityExceeded
from ixir.frontend.ir.function import Allocation
from ixir.frontend.tracing.length_history import LengthHistory

# A running statement: for each of the user's frames, innermost first, its code and its instruction.
Site: TypeAlias = tuple[Hashable, ...]

STACKED = "long lists are stacked"  # a key that is only ever carried on trial; see `control/stacked_lists.py`
_MOST_CALLERS = 4


class Reason(NamedTuple):
    """Why a loop or a branch does not stay in the graph."""

    text: str
    blamed: tuple[Hashable, ...] = ()  # as in `TraceError`


@dataclass(eq=False, slots=True)
class ListPlan:
    """The kinds of item that the dynamic lists of one statement hold."""

    kinds: list[Any] = field(default_factory=list)


@dataclass
class TraceMemory:
    """The facts that survive a restart. Each `Restart` adds one, and facts are finite, so restarting ends."""

    # These last as long as the function's cache.
    numbers: dict[str, Any] = field(default_factory=dict)  # captured numbers as first seen, by path
    capacities: list[int] = field(default_factory=list)  # of each length with no static bound, in the order of tracing
    widened: set[str] = field(default_factory=set)  # the paths of the arrays that enter with all of their base
    # Whether Python takes over after a failure. Then a program may do nothing that cannot be undone.
    is_undoable: bool = False
    has_trials: bool = True  # whether a loop that could be unrolled may be rolled up
    lengths: LengthHistory = field(default_factory=LengthHistory)
    allocation: Allocation = "padded"
    # These last for one compilation.
    opened: set[int] = field(default_factory=set)  # the sites of the lists whose capacity is open
    has_wide_ints: bool = False  # whether the program masks Python ints, so that they may pass 64 bits on the way
    effort: float = 0  # of all its traces, in operations
    spans: dict[Hashable, Any] = field(default_factory=dict)  # the memory under each array that overlaps another
    unrolled: dict[Site, Reason] = field(default_factory=dict)  # the loops and branches that are left to Python
    # What the program carries at run time. A list's key is the statement that makes it, or the caller's path. A loop
    # or a branch is a key if it must carry what it assigns, and with a variable's name if that array changes length.
    carried: dict[Hashable, ListPlan] = field(default_factory=dict)
    # For each loop that could be unrolled, the keys that are carried on trial for its sake. None once that has failed.
    trials: dict[Site, list[Hashable] | None] = field(default_factory=dict)

    def for_a_new_compilation(self) -> TraceMemory:
        """Return a memory that shares the lasting facts with this one, and has no others."""
        lasting = self.numbers, self.capacities, self.widened, self.is_undoable, self.has_trials, self.lengths
        return TraceMemory(*lasting, self.allocation)

    @property
    def may_open(self) -> bool:
        """Whether a capacity may be *open*: too large to reach, and backed by memory only where it is used."""
        return self.allocation == "sparse"

    def grow(self, exceeded: CapacityExceeded) -> None:
        """Give the next trace what a run has lacked."""
        site, needed = exceeded.site, exceeded.needed
        if site == CapacityExceeded.TRIALS:
            self.has_trials = False
        elif site == CapacityExceeded.OPEN:
            self.allocation = "sized"
        else:
            self.capacities += [0] * (site + 1 - len(self.capacities))
            self.capacities[site] = max(self.capacities[site], needed + needed // 2)

    def reason_to_unroll(self, site: Site) -> Reason | None:
        """Return why a statement is left to Python, if it is. After several callers, that holds for all of them."""
        same = [reason for known, reason in self.unrolled.items() if known[0] == site[0]]
        return self.unrolled.get(site) or (same[0] if len(same) >= _MOST_CALLERS else None)

    def carry(self, blamed: Iterable[Hashable]) -> bool:
        """Carry what a refusal blames, and give each statement another chance. False if that changes nothing."""
        if new := {key: ListPlan() for key in blamed if key not in self.carried}:
            self.carried |= new
            self.unrolled.clear()
        return bool(new)

    @property
    def is_on_trial(self) -> bool:
        return any(self.trials.values())

    def start_trial(self, site: Site, blamed: Iterable[Hashable]) -> bool:
        """Carry what keeps a loop out of the graph, in a way that can be taken back. False if that changes nothing."""
        new = [key for key in blamed if key not in self.carried]
        if not (new and self.has_trials) or (keys := self.trials.setdefault(site, [])) is None:
            return False
        keys += new
        return self.carry(new)

    def end_trial(self, site: Site) -> bool:
        """Take back what is carried for one loop's sake, for good. False if nothing is."""
        if keys := self.trials.get(site):
            self.carried = {key: plan for key, plan in self.carried.items() if key not in keys}
            self.trials[site] = None
            self.unrolled.clear()
        return bool(keys)

    def lift(self, blamed: Iterable[Hashable]) -> bool:
        """Answer a refusal: carry what it blames, or else take back all the trials. False if neither is possible."""
        blamed = [key for key in blamed if key != STACKED]
        if self.start_trial((), blamed) if self.is_on_trial else self.carry(blamed):
            return True
        if not self.is_on_trial:
            return False
        for site in self.trials:
            self.end_trial(site)
        self.has_trials = False
        self.effort /= 2  # which leaves enough for the longest unrolled program
        return True
