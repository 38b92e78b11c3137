"""The table from NumPy's callables to their tracing versions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

# Keys are NumPy functions, ufuncs, members of `np.ufunc` such as `np.ufunc.at`, and `operator` functions.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
# Functions that are traced even on plain arguments, so that `np.zeros(10**9)` costs nothing.
CREATORS: set[Any] = set()
TAKES_UNIONS: set[Any] = set()
METHODS: dict[str, Callable[..., Any]] = {}
ATTRIBUTES: dict[str, Callable[[Any], Any]] = {}
SETTERS: dict[str, Callable[[Any, Any], None]] = {}


def implements(
    *functions: Any, method: str | None = None, attribute: str | None = None, creates: bool = False
) -> Callable[[Implementation], Implementation]:
    """Register the tracing version of some NumPy functions, and of an `ndarray` method or attribute."""

    def register(implementation: Implementation) -> Implementation:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        CREATORS.update(functions if creates else ())
        if method:
            METHODS[method] = implementation
        if attribute:
            ATTRIBUTES[attribute] = implementation
        return implementation

    return register


def takes_unions(function: Implementation) -> Implementation:
    """Mark a public function that takes a `TaggedUnion` whole, so that its calls need no union splitting."""
    TAKES_UNIONS.add(function)
    return function
