"""What a function can say about its own derivatives, and `ix.tree_map`. Outside a derivative these are plain Python."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from ixir.frontend.control.branches import enclosed
from ixir.frontend.tracing.context import active
from ixir.frontend.tracing.derivatives import is_differentiating, stopped
from ixir.frontend.tracing.registry import takes_unions
from ixir.frontend.transforms import pytrees
from ixir.frontend.transforms.custom import call_with_rule
from ixir.frontend.transforms.differentiated import float_outputs
from ixir.jitted import WrappedAnnotations

Function = Callable[..., Any]


@takes_unions
def tree_map(fn: Function, *trees: Any) -> Any:
    """Return a tree like the first, with `fn` of the trees' leaves in the place of each. None is no leaf.

    In a dataclass or a plain object, only arrays and floats are leaves, and only where no other tree has None.
    """
    if not trees:
        raise TypeError("ix.tree_map needs at least one tree")
    return pytrees.tree_map(fn, *trees)


@takes_unions
def stop_gradient(x: Any) -> Any:
    """Return a copy of `x`, or of a tree's float arrays, that derivatives treat as a constant."""
    if active.trace:
        return pytrees.with_floats(x, map(stopped, float_outputs(x)[1]))
    return pytrees.mapped(lambda a: a.copy("K") if isinstance(a, np.ndarray) and pytrees.is_float(a) else a, x)


class _Wrapper(functools.partial[Any]):
    """A function under a decorator. It is a `partial`, so that a trace sees the functions that it holds."""

    __annotations__ = WrappedAnnotations()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def like(self, fn: Function, name: str) -> Any:
        if not callable(fn):
            raise TypeError(f"ix.{name} needs a function, not a {type(fn).__name__}")
        return self if active.trace else functools.update_wrapper(self, fn, updated=())


class CustomVjp(_Wrapper):
    """A function with a gradient rule of its own."""

    def defvjp(self, forward: Function, backward: Function) -> None:
        """Give the rules: `forward(*args) -> (result, residuals)` and `backward(residuals, cotangent) -> gradients`."""
        if not (callable(forward) and callable(backward)):
            raise TypeError("defvjp needs two functions: the forward rule and the backward rule")
        self.args[1][:] = forward, backward


def custom_vjp(fn: Function, nondiff_argnums: Sequence[int] = ()) -> CustomVjp:
    """Return `fn` with a method `defvjp`, whose rules then take its place under every derivative.

    The arguments in `nondiff_argnums` get no gradient. The backward rule takes them first.
    """
    fixed = tuple(sorted(map(operator.index, nondiff_argnums)))
    wrapped: CustomVjp = CustomVjp(_call_custom, fn, [], fixed, _parameters(fn)).like(fn, "custom_vjp")
    return wrapped


def _parameters(fn: Function) -> tuple[tuple[Any, ...], ...]:
    """Return each positional parameter's name, followed by its default if it has one."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except (TypeError, ValueError):
        return ()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return tuple((p.name,) if p.default is p.empty else (p.name, p.default) for p in positional)


def _call_custom(
    fn: Function, rules: list[Function], fixed: tuple[int, ...], parameters: Sequence[Any], /, *args: Any, **kwargs: Any
) -> Any:
    if not (active.trace and is_differentiating()):
        return fn(*args, **kwargs)
    if not rules:
        raise TypeError("a custom_vjp function has no derivative until its defvjp is called")
    for name, *default in parameters[len(args) :]:
        if name not in kwargs and not default:
            raise TypeError(f"the call of a custom_vjp function lacks the argument {name!r}")
        args = (*args, kwargs.pop(name, *default))
    if kwargs:
        raise TypeError(f"the rules of a custom_vjp take only positional parameters, and not {next(iter(kwargs))!r}")
    return call_with_rule(rules[0], rules[1], fixed, args)


def checkpoint(fn: Function) -> Function:
    """Return `fn`, such that a gradient keeps only what it reads, and runs it again for the values in between."""
    wrapped: Function = _Wrapper(_call_checkpointed, fn).like(fn, "checkpoint")
    return wrapped


def _call_checkpointed(fn: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Trace the call as the arm of a branch that is always taken, since a branch's gradient runs its arm again."""
    if not (active.trace and is_differentiating()):
        return fn(*args, **kwargs)
    return enclosed(lambda: fn(*args, **kwargs), (fn, args, kwargs), "under ix.checkpoint")
