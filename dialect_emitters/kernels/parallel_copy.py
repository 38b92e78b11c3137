"""Parallel copies: storing several values at once, as the end of a loop's body does, so that none sees another's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator, Sequence

from ixir.dialect_emitters.kernels.expr import Buffer, Load
from ixir.dialect_emitters.kernels.hazards import spill, without_hazards
from ixir.dialect_emitters.kernels.steps import Move, Store

_CHEAP_COPY = 64  # elements
_REASON = "values that a loop carries change places"


def sequentialise(stores: Sequence[Store], spent: Container[Buffer] | None = None) -> Iterator[Store]:
    """Yield the stores in a safe order. Given the buffers that are `spent` after them, whole copies become moves."""
    kept = {store.buffer for store in stores if _source(store) is store.buffer}
    pending = [store for store in stores if store.buffer not in kept and store.size and store.buffer.size]
    readers = Counter(buffer for store in pending for buffer in _reads(store))
    known = {buffer for store in stores for buffer in store.buffers}

    def moved(store: Store) -> Store:
        source = _source(store)
        if spent is None or source is None or source in kept or any(source in _loaded(other) for other in pending):
            return store
        return as_move(store) if source in spent or source not in known else store

    while pending:
        if ready := next((store for store in pending if not readers[store.buffer]), None):
            pending.remove(ready)
            readers.subtract(_reads(ready))
            *first, last = without_hazards(ready)
            yield from (*first, moved(last))
            continue
        # Each target is still to be read, so set one reader's value aside.
        targets = {store.buffer for store in pending}
        blocked = next(store for store in pending if _reads(store) & targets)
        lengths = [loop.length for loop in blocked.loops if not loop.length.is_size]
        counts, rest = spill(blocked, lengths, _REASON)
        values, rest = spill(rest, [rest.value], _REASON)
        pending[pending.index(blocked)] = rest
        readers.subtract(_reads(blocked))
        readers.update(_reads(rest))
        yield from map(moved, (*counts, *values))


def as_move(store: Store) -> Store:
    """Return a store as a move, if it copies the whole of one scratch buffer to another. That source must be dead."""
    source, target = _source(store), store.buffer
    if source is None or source.length is not target.length or not source.kind == target.kind == "scratch":
        return store
    is_whole = source.size == target.size == store.size > _CHEAP_COPY and store.mode == "set"
    is_filled = target.length is not None or all(loop.is_static for loop in store.loops)
    return Move(store.loops, store.nodes, target, store.offset, store.value) if is_whole and is_filled else store


def changes_nothing(store: Store) -> bool:
    return type(store) is Store and store.mode == "set" and _source(store) is store.buffer


def _loaded(store: Store) -> set[Buffer]:
    return {load.buffer for load in store.loads}


def _reads(store: Store) -> set[Buffer]:
    """Return the other buffers that a store reads."""
    return _loaded(store) - {store.buffer}


def _source(store: Store) -> Buffer | None:
    """Return the buffer that the store copies, where each element keeps its offset."""
    value = store.value
    return value.buffer if isinstance(value, Load) and value.offset is store.offset else None
