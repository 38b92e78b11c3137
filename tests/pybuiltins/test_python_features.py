"""Parts of Python that look at an object's type, which a traced value must not give away."""

import enum
import functools
import json
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import pytest
from support import state_helpers
from support.harness import check

import ixir as ix

X = np.array([3.0, -1.0, 4.0])
T = TypeVar("T")


@functools.singledispatch
def describe(item):
    return "other"


describe.register(np.ndarray, lambda item: item * 2)
describe.register(float, lambda item: item + 1)


@dataclass
class Box(Generic[T]):
    data: T

    def __array__(self, dtype=None, copy=None):
        return self.data

    def __bool__(self):
        return bool(self.data.any())

    def __float__(self):
        return float(self.data.sum())

    @functools.singledispatchmethod
    def scaled(self, by):
        return None

    @scaled.register
    def _(self, by: float):
        return self.data * by


def matches_types(x, rate):
    found = []
    for item in (x, rate, x[0], (x, 1, 2), {"w": rate, "b": 0}, Box(x), "text", None):
        match item:
            case np.ndarray(ndim=2):
                found.append("matrix")
            case np.ndarray() | None:
                found.append("array or nothing")
            case float(number) if rate > 1:
                found.append(number)
            case (np.ndarray() as first, *rest):
                found.append((first + 1, rest))
            case {"w": float(), **others}:
                found.append(others)
            case Box(data):
                found.append(data * 2)
            case _:
                found.append("other")
    return found


def matches_data(x, rate):
    for code in np.tile(x, 2).astype(int):
        match code:
            case 3:
                x = x + rate
            case -1 | 0:
                x = x * 2
            case other:
                x = x - other
    return x


@pytest.mark.parametrize(
    "function",
    [
        matches_types,
        matches_data,
        lambda x, rate: repr(Box(rate)),
        lambda x, rate: (describe(x), describe(rate), describe(x[0]), describe(len(x)), Box(x).scaled(rate)),
        lambda x, rate: (x.__class__.__name__, rate.__class__, x[0].__class__ is np.float64),
        lambda x, rate: (np.asarray(Box[np.ndarray](x)), np.sum(Box(x)), 1 if Box(x) else 2, float(Box(x))),
        lambda x, rate: (max(range(3), key=lambda i: x[i]), min(x[0], x[1], key=abs), pow(round(rate), 5, 7)),
        lambda x, rate: (["cat", "dog", "eel"][np.argmax(x)], (np.abs, np.negative)[int(x[0] > 0)](x)),
        lambda x, rate: (x[x > 0].tolist(), list(x[x > 0]), np.outer(x, x)[x > 0].tolist()),
    ],
)
def test_like_python(function):
    check(function, X, 1.5, back_ends=["interpreter"])


def test_what_a_function_gains_later_is_seen():
    def scale(x):
        return x * getattr(scale, "factor", 1)

    compiled = ix.jit(scale)
    compiled(X)
    scale.factor = 3
    np.testing.assert_array_equal(compiled(X), 3 * X)


class Mode(enum.Enum):
    PLAIN = 1

    def scale(self):
        return SETTINGS["scale"]


class Tagging(type):
    def __call__(cls):
        instance = super().__call__()
        instance.scale = SETTINGS["scale"]
        return instance


class Tagged(metaclass=Tagging):
    scale = 0


class Quantity(float):
    pass


SETTINGS, QUANTITY, SCALE = {"scale": 1}, Quantity(1), 1
VECTORIZED = np.vectorize(lambda item: item * SETTINGS["scale"])


@pytest.mark.parametrize(
    "scale",
    [
        lambda: Mode.PLAIN.scale(),
        lambda: Tagged().scale,
        lambda: QUANTITY.scale,
        lambda: VECTORIZED(np.ones(1)),
        lambda: globals().get("SCALE", 0),
        lambda: vars(state_helpers).get("LATE", 0) * ("LATE" in dir(state_helpers)),
    ],
)
def test_state_is_fresh_by_every_way(scale, monkeypatch):
    compiled = ix.jit(lambda x: x * scale())
    for factor in (2, 3):
        SETTINGS["scale"] = QUANTITY.scale = globals()["SCALE"] = factor
        monkeypatch.setattr(state_helpers, "LATE", factor, raising=False)
        np.testing.assert_array_equal(compiled(X), X * factor)


def test_a_library_that_rejects_a_traced_number_gives_a_refusal():
    with pytest.raises(ix.TraceError, match="needs a Python number"):
        ix.jit(lambda x: float.hex(x[0]))(X)
    check(lambda rate: (json.dumps([rate]), float.hex(rate)), 1.5, back_ends=["interpreter"])
    check(lambda rate: rate + "text", 1.5, raises=TypeError, back_ends=["interpreter"])
