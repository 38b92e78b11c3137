"""Guards on the settings around a call: NumPy's error state and the decimal context."""

from __future__ import annotations

import sys
from contextvars import Context
from typing import Any

import numpy as np

from ixir.frontend.mirror.guards import Guards

# NumPy keeps its settings in one context variable, which is far quicker to read than `np.geterr()`.
_scratch = Context()
_scratch.run(np.seterr, all="ignore")
(_SETTINGS,) = _scratch


def _modes() -> dict[str, Any]:
    """Return the modes as compiled code has them: it raises or says nothing, and never looks for underflow."""
    return {kind: "raise" if mode == "raise" and kind != "under" else "ignore" for kind, mode in np.geterr().items()}


def guarded_error_state(guards: Guards) -> np.errstate:
    """Return the state to trace under, and require later calls to ask for the same exceptions."""
    read, modes = _SETTINGS.get, _modes()
    seen = read()
    name = guards.name
    guards.require_code(f"{name(read)}() is {name(seen)} or {name(_modes)}() == {name(modes)}", "np.errstate")
    return np.errstate(**modes)


def guard_decimal_context(guards: Guards, reached: Any) -> None:
    """Guard the precision and the rounding once the function reaches a decimal, whose arithmetic runs in the trace."""
    decimal = sys.modules.get("decimal")
    if decimal and (reached is decimal or reached is decimal.Decimal or type(reached) is decimal.Decimal):

        def settings() -> tuple[int, str]:
            return decimal.getcontext().prec, decimal.getcontext().rounding

        seen = settings()
        guards.require_state(lambda: settings() == seen, "the decimal context")
