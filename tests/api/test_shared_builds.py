"""Unpickled copies of a jitted function share native code, and nothing else."""

import pickle

import numpy as np
import pytest

import ixir as ix
from ixir.runners import Target

cloudpickle = pytest.importorskip("cloudpickle")


def travelled(table, count):
    return pickle.loads(cloudpickle.dumps(ix.jit(lambda rows: table[rows][:count] + np.float32(0.125))))


def test_copies_compile_once_and_keep_their_own_state(monkeypatch):
    built = []

    def build(target, function, real=Target.build):
        built.append(function)
        return real(target, function)

    monkeypatch.setattr(Target, "build", build)
    rows, table = np.array([2, 0, 1]), np.arange(3.0)
    assert travelled(table, 2)(rows).tolist() == [2.125, 0.125]
    assert travelled(table * 10, 2)(rows).tolist() == [20.125, 0.125]
    assert len(built) == 1
    assert travelled(table, 1)(rows).tolist() == [2.125]


def test_constants_that_print_alike_are_told_apart():
    def copy(place):
        marks = tuple(float(i == place) for i in range(100))
        return pickle.loads(cloudpickle.dumps(ix.jit(eval(f"lambda x: x * {marks}"))))

    assert [copy(place)(np.ones(100)).argmax() for place in (50, 51)] == [50, 51]
