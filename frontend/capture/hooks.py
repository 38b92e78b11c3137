"""What tracers need of the mirror and of control flow, which they cannot import."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ixir.frontend.control.branches import choose, truth
from ixir.frontend.control.iterables import counted_range
from ixir.frontend.control.loops import Jumps, LoopStatement
from ixir.frontend.control.regions import Variables
from ixir.frontend.mirror.mirror import Mirror
from ixir.frontend.numpy.dispatch import call
from ixir.frontend.pybuiltins.list_to_array import split_unions_and_lists
from ixir.frontend.tracing.storage import Storage


class TraceHooks:
    """The `Hooks` of one trace."""

    call_numpy = staticmethod(call)
    split_unions = staticmethod(split_unions_and_lists)

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror

    def choose(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        return choose(truth(condition), if_true, if_false, ())

    def counted_loop(self, start: Any, stop: Any, body: Callable[[Any], object], reaches: Sequence[Any]) -> None:
        LoopStatement(Variables(), Jumps(), reaches).run_for(counted_range(start, stop), body)

    def twin_of(self, item: Any) -> Any:
        return self._mirror.fixed(item)

    def widen_input(self, storage: Storage) -> None:
        self._mirror.inputs.widen(storage)

    def has_effects(self) -> bool:
        return bool(self._mirror.mutations())
