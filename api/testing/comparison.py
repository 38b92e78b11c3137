"""Comparing two calls by their results, exceptions, writes and aliasing."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ixir.frontend.errors import TraceError
from ixir.frontend.ir.dtypes import NDArray
from ixir.frontend.memory.host import overlap
from ixir.leaves import children, named_arrays, named_nodes
from ixir.runners import CompilerError, DeviceError


def assert_same(got: Any, expected: Any, rtol: float = 0.0, atol: float | None = 0.0, name: str = "result") -> None:
    """Assert the same structure, types, dtypes, shapes and values, and with no tolerance the same signs of zeros.

    An `atol` of None is `rtol` times the size of a typical element.
    """
    __tracebackhide__ = True
    for (path, ours, _), (_, theirs, is_leaf) in zip(named_nodes(got, name), named_nodes(expected, name)):
        if type(ours) is not type(theirs):
            raise AssertionError(f"{path} has the type {type(ours).__name__}, but {type(theirs).__name__} under NumPy")
        if not is_leaf:
            held, wanted = ("".join(children(x) or ()) or "nothing" for x in (ours, theirs))
            if held != wanted:
                raise AssertionError(f"{path} holds {held}, but {wanted} under NumPy")
        elif isinstance(theirs, np.ndarray | np.generic | float | complex):
            _assert_same_array(np.asarray(ours), np.asarray(theirs), rtol, atol, path)
        elif _has_equality(theirs) and ours != theirs:
            raise AssertionError(f"{path} is {ours!r}, but {theirs!r} under NumPy")


def _has_equality(item: Any) -> bool:
    """Return whether an object compares by value. One that is equal only to itself cannot equal another call's."""
    return any("__eq__" in vars(kind) for kind in type(item).__mro__[:-1])


def _assert_same_array(got: NDArray, expected: NDArray, rtol: float, atol: float | None, name: str) -> None:
    __tracebackhide__ = True
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        raise AssertionError(
            f"{name} is {got.dtype}{[*got.shape]}, but {expected.dtype}{[*expected.shape]} under NumPy"
        )
    message = f"{name} (ACTUAL) differs from NumPy's (DESIRED)"
    if expected.dtype.kind in "fc":
        atol = rtol * _typical(expected) if atol is None else atol
        if rtol or atol:
            np.testing.assert_allclose(got, expected, rtol, atol, err_msg=message)
            return
    np.testing.assert_array_equal(got, expected, message)
    if expected.dtype.kind == "f" and np.any((np.signbit(got) != np.signbit(expected)) & (got == 0)):
        raise AssertionError(f"{name} differs from NumPy's in the sign of a zero")


def _typical(array: NDArray) -> float:
    """Return the median magnitude of the elements that are finite and not zero."""
    sizes = np.abs(array[np.isfinite(array) & (array != 0)]).astype(np.float64)
    return float(np.median(sizes)) if sizes.size else 0.0


@dataclass(frozen=True)
class Outcome:
    """All that the caller can observe after a call."""

    result: Any
    error: Exception | None
    arguments: dict[str, Any]  # by name

    @staticmethod
    def of(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Outcome:
        """Make the call. ixir's own errors are not the function's, so they propagate."""
        arguments = {f"args[{position}]": item for position, item in enumerate(args)} | dict(kwargs or {})
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            try:
                return Outcome(function(*args, **kwargs or {}), None, arguments)
            except (TraceError, CompilerError, DeviceError):
                raise
            except Exception as error:
                return Outcome(None, error, arguments)

    def assert_like(self, expected: Outcome, rtol: float = 0.0, atol: float | None = 0.0) -> None:
        """Compare the exception's type, the results, the arguments with the memory around them, and aliasing."""
        __tracebackhide__ = True
        if type(self.error) is not type(expected.error):
            ours, theirs = (f"raises {x.error!r}" if x.error else "raises nothing" for x in (self, expected))
            raise AssertionError(f"the compiled function {ours}, but NumPy {theirs}") from self.error
        assert_same(self.result, expected.result, rtol, atol)
        for name, argument in expected.arguments.items():
            assert_same(self.arguments[name], argument, rtol, atol, name)
        for (name, after), (_, wanted) in zip(self._given_arrays(), expected._given_arrays()):
            if (around := _whole_buffer(wanted)) is not wanted:
                assert_same(_whole_buffer(after), around, rtol, atol, f"{name}.base")
        for (fact, holds), (_, should) in zip(self._aliasing(), expected._aliasing()):
            if holds != should:
                raise AssertionError(f"{fact} only {'when compiled' if holds else 'under NumPy'}")

    def _given_arrays(self) -> list[tuple[str, NDArray]]:
        return [leaf for name, argument in self.arguments.items() for leaf in named_arrays(argument, name)]

    def _aliasing(self) -> Iterator[tuple[str, bool]]:
        results = named_arrays(self.result, "result")
        for (name, array), (other_name, other) in itertools.product(results, results + self._given_arrays()):
            yield f"{name} shares memory with {other_name}", overlap(array, other)
            yield f"{name} is the very object {other_name}", array is other
        yield from ((f"{name} is writeable", array.flags.writeable) for name, array in results)


def _whole_buffer(array: NDArray) -> NDArray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
