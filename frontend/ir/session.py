"""The session: what the effects of one running call share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(eq=False, slots=True)
class Progress:
    """What a call has done that cannot be taken back. A second run of the call starts from it."""

    outputs: float = 0  # how many have been written
    entropy: Any = None  # behind the generators that are seeded by the system


@dataclass(eq=False, slots=True)
class Session:
    """One run of a program that has effects. A program holds no object of a call, so its effects find them here."""

    objects: Sequence[Any]  # the call's, by register
    progress: Progress
    locks: Sequence[Any] = ()  # those of the bit generators that native code draws from
    made: dict[int, Any] = field(default_factory=dict)  # the objects that the program makes, by slot
    # Each of the caller's generators, with its state before the run, if something may need that.
    states: list[tuple[Any, Any]] = field(default_factory=list)
    # In a replay, the copy of each such generator by its id, and the copy's address by the generator's.
    copies: dict[int, Any] = field(default_factory=dict)
    addresses: dict[int, int] = field(default_factory=dict)
    raised: list[BaseException] = field(default_factory=list)  # by the callback that has stopped the program
    details: Sequence[int] = ()  # of the check that has stopped a module on tensors
    outputs: int = 0
    seeds: int = 0

    def is_new_output(self) -> bool:
        """Count an output, and say whether to write it: an earlier run of this call may have."""
        self.outputs += 1
        if is_new := self.outputs > self.progress.outputs:
            self.progress.outputs = self.outputs
        return is_new

    def system_seed(self) -> Any:
        """Return 128 unpredictable bits as four words. Another run of this call gets the same ones."""
        sequence = np.random.SeedSequence(self.progress.entropy, spawn_key=(self.seeds,))
        self.progress.entropy, self.seeds = sequence.entropy, self.seeds + 1
        return sequence.generate_state(4)


SESSION: ContextVar[Session] = ContextVar("session")


@contextmanager
def running_session(session: Session) -> Iterator[None]:
    token = SESSION.set(session)
    try:
        yield
    finally:
        SESSION.reset(token)
