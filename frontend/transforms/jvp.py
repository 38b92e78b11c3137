"""`jvp`, as it acts inside a trace."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ixir.frontend.tracing.array import Array
from ixir.frontend.transforms.differentiated import Differentiated, float_outputs, like_result, matching, split_aux


@dataclass(frozen=True)
class Pushforward:
    """`jvp` with its option. Calling it traces a function, and computes the tangents along with the values."""

    has_aux: bool

    def __call__(self, function: Callable[..., Any], /, *args: Any, tangents: tuple[Any, ...]) -> tuple[Any, ...]:
        given = matching(*float_outputs(args), tangents, "tangent", "argument")
        with Differentiated(args) as call:
            result, aux = split_aux(call.call(function, {}), self.has_aux)
            found = like_result(result, map(Array.result, call.tangents(float_outputs(result)[1], given)))
        return call.with_outer_views(result), found, *([call.with_outer_views(aux)] if self.has_aux else [])
