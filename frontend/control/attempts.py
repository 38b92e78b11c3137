"""Tracing again until every loop, branch and list has found its form. Starting afresh undoes all that a body did."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ixir.frontend.control.lists import Plans, Retrace
from ixir.frontend.errors import TraceError
from ixir.frontend.tracing.context import Attempts

T = TypeVar("T")


def until_settled(run: Callable[[Attempts, Plans], T]) -> T:
    attempts, plans = Attempts(), Plans()
    while True:
        before = len(attempts.given_up)
        try:
            return run(attempts, plans)
        except Retrace:
            continue
        except TraceError as error:
            if len(attempts.given_up) > before:
                continue
            if not plans.adopt(error):
                raise
            # Some of them gave up only for these lists.
            attempts.given_up.clear()
