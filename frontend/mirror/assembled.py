"""Results that are put together in Python from some of a program's outputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


class Assembled:
    """A traced object that says itself how to make the real one."""

    __slots__ = ()

    def parts(self) -> list[Any]:
        """What the real object is made from. The same objects on each call, once the function has returned."""
        raise NotImplementedError

    def assembler(self) -> Callable[[list[Any]], Any]:
        """Makes the real object from the real parts. It must keep nothing of the trace alive."""
        raise NotImplementedError
