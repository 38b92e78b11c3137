"""The methods of the standard library's `random.Random`. Each draw is a callback to the real one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import FLOAT64, INT64
from ixir.frontend.ir.graph import Dim, Type
from ixir.frontend.ir.primitives import apply, dim_value
from ixir.frontend.random.generators import Method, Random, traces
from ixir.frontend.random.sampling import count_of, item_at, items_at, rearrange
from ixir.frontend.tracing import tree
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.numbers import kind_of, length, number
from ixir.frontend.tracing.union import scalar_type

_FLOAT, _INTEGER = Type((), FLOAT64), Type((), INT64)


@traces([Random], "random")
def _random(method: Method, /) -> Any:
    return number(method.call(_FLOAT, (), {}))


# These are arithmetic on a standard draw, which takes any operands, and has a gradient.


@traces([Random], "uniform")
def _uniform(method: Method, /, a: Any, b: Any) -> Any:
    return a + (b - a) * _random(method.other("random"))


@traces([Random], "gauss normalvariate")
def _normal(method: Method, /, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return mu + number(method.call(_FLOAT, (), {})) * sigma


@traces([Random], "betavariate expovariate gammavariate lognormvariate paretovariate triangular")
@traces([Random], "vonmisesvariate weibullvariate")
def _real(method: Method, /, *args: Any, **kwargs: Any) -> Any:
    types = [scalar_type(item) for item in (*args, *kwargs.values()) if item is not None]
    if not all(types):
        raise refusal(f"{method.what} of anything but numbers", "Pass each as a float.")
    if all(found[1] for found in types if found):
        return number(method.call(_FLOAT, args, kwargs))
    # A NumPy scalar among the parameters may make the result one.
    levels = iter((1, 3, 2))

    def valid(item: Any) -> Any:
        return None if item is None else (kind_of(item) or item.dtype.type)(next(levels, 1))

    positional, keywords = tree.mapped(valid, (args, kwargs))
    like = method.trial(*positional, **keywords)
    value = method.call(as_array(like).graph_type, args, kwargs)
    return number(value) if kind_of(like) else Array.result(value)


@traces([Random], "randint randrange binomialvariate")
def _whole(method: Method, /, *args: Any, **kwargs: Any) -> Any:
    if any(type(item) is int and not -(2**63) <= item < 2**63 for item in (*args, *kwargs.values())):
        raise refusal(f"{method.what} beyond 64 bits", "Draw it outside the jitted function.")
    return number(method.call(_INTEGER, args, kwargs))


@traces([Random], "getrandbits")
def _bits(method: Method, k: Any, /) -> Any:
    if operator.index(k) > 63:
        raise refusal(f"{method.what} of more than 63 bits", "Draw it outside the jitted function.")
    return number(method.call(_INTEGER, [operator.index(k)], {}))


@traces([Random], "choice")
def _choice(method: Method, /, seq: Any) -> Any:
    count = count_of(seq)
    check(apply("greater", dim_value(count), 0), IndexError, "Cannot choose from an empty sequence")
    position = method.other("randrange").call(_INTEGER, [length(count)], {}, is_valid=True)
    return item_at(seq, Array.result(position))


def _positions(method: Method, count: Dim, many: Dim, *args: Any, **kwargs: Any) -> Array:
    """Emit a call of the method on `range(count)`, which gives `many` positions."""
    return Array.of(method.call(Type((many,), INT64), (length(count), *args), kwargs, through=_on_range))


def _on_range(draw: Callable[..., Any], count: int, /, *args: Any, **kwargs: Any) -> Any:
    return draw(range(count), *args, **kwargs)


@traces([Random], "choices")
def _choices(method: Method, /, population: Any, weights: Any = None, *, cum_weights: Any = None, k: Any = 1) -> Any:
    k = max(operator.index(k), 0)
    return items_at(population, _positions(method, count_of(population), k, weights, cum_weights=cum_weights, k=k))


@traces([Random], "sample")
def _sample(method: Method, /, population: Any, k: Any, *, counts: Any = None) -> Any:
    if not (isinstance(population, Sequence) or getattr(population, "real_type", None) is list):
        raise TypeError("Population must be a sequence.  For dicts or sets, use sorted(d).")
    k = operator.index(k)
    return items_at(population, _positions(method, count_of(population), max(k, 0), k, counts=counts))


@traces([Random], "shuffle")
def _shuffle(method: Method, /, x: Any) -> None:
    if isinstance(x, Array) and x.ndim > 1:
        raise refusal("random.shuffle of an array with several axes, which repeats rows", "Use np.random.shuffle.")
    count = count_of(x)
    rearrange(x, Array.of(method.call(Type((count,), INT64), [length(count)], {}, is_valid=True, through=_shuffled)))


def _shuffled(shuffle: Callable[..., Any], count: int) -> list[int]:
    positions = list(range(count))
    shuffle(positions)
    return positions
