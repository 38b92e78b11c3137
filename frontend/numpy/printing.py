"""NumPy's functions that make a string of an array or a number. The program calls them where it prints the string."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.tracing.deferred import NotDeferrable, deferred_call
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.text import Text, settled, with_print_options


def _text(function: Callable[..., str], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return settled(Text(with_print_options(deferred_call(function, args, kwargs))))
    except NotDeferrable:
        raise refusal(f"np.{function.__name__} with a formatter", "Format each element with an f-string.") from None


for _function in (np.array2string, np.array_repr, np.array_str, np.format_float_positional, np.format_float_scientific):
    implements(_function)(partial(_text, _function))
