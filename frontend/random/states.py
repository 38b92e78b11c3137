"""The states of the caller's generators: saving them before a run, and going back to them."""

from __future__ import annotations

import copy
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from ixir.frontend.ir.session import Session

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


def bit_generator(generator: Any) -> Any:
    return generator._bit_generator


def address(generator: Any) -> int:
    """Return the address that NumPy's C routines take for one of its generators."""
    return int(bit_generator(generator).ctypes.bit_generator.value)


def locks(generators: Sequence[Any]) -> list[Any]:
    """Return the locks of NumPy's generators among these: each once, in an order that all threads agree on."""
    return sorted({bit_generator(one).lock for one in generators if not isinstance(one, random.Random)}, key=id)


def state(generator: Any) -> Any:
    if isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)  # with the normal number that it keeps
    return generator.getstate() if isinstance(generator, random.Random) else generator.bit_generator.state


def restore(states: Sequence[tuple[Any, Any]]) -> None:
    """Give each generator its state."""
    for generator, old in states:
        if isinstance(generator, np.random.RandomState):
            generator.set_state(old)
        elif isinstance(generator, random.Random):
            generator.setstate(old)
        else:
            generator.bit_generator.state = old


def use_copies(replay: Session, states: Sequence[tuple[Any, Any]]) -> None:
    """Let a replay draw from copies of the generators, in these states."""
    copies = copy.deepcopy([generator for generator, _ in states])  # together, since two may share a bit generator
    restore([(own, old) for own, (_, old) in zip(copies, states)])
    for own, (generator, _) in zip(copies, states):
        replay.copies[id(generator)] = own
        if not isinstance(generator, random.Random):
            replay.addresses[address(generator)] = address(own)
