"""The assertions of `np.testing`. On traced data, the program calls NumPy's own, so the messages are NumPy's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.tracing.deferred import NotDeferrable, deferred_call
from ixir.frontend.tracing.effects import call_back
from ixir.frontend.tracing.handlers import catcher


def assertion(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    what = f"np.testing.{function.__name__}"
    try:
        call = deferred_call(function, args, kwargs)
    except NotDeferrable:
        raise refusal(f"{what} of this kind of object", "Compare arrays, numbers and lists of them.") from None
    if all(value.is_constant for value in call.values) or (call.is_specialisable and catcher(AssertionError)):
        call.preview()
    else:
        call_back(what, call, errors=(AssertionError,))
