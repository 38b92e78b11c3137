"""Random programs with statements that cannot compile, against plain Python. IXIR_TEST_EXAMPLES=10000 tries more."""

import contextlib
import os
import random
from unittest import mock

import pytest
from support.falling_back import assert_like_python, eager_pieces
from support.structured_programs import Structured

from ixir.frontend.tracing import budget

EXAMPLES = int(os.environ.get("IXIR_TEST_EXAMPLES", "40"))


def noted(log, v):
    log.append(str(v))
    return len(log) % 3


def mixed(log, x, v):
    x[1:] = (x[:-1] + 1) % 5
    log.append(repr(x))
    for k in range(4):
        x[k] = (x[k + 1] + v) % 7
    return x[0]


def positives(x):
    for v in x:
        if v > 0:
            yield v


def halved(v):
    return 0 if v < 1 else 1 + halved(v // 2)


class Uncompilable(Structured):
    """Its `log`, its output and its draws record the order of the effects."""

    def simple(self):
        if self.rng.random() < 0.6:
            return super().simple()
        return self.pick(
            lambda: f"log.append(str({self.scalar()}))",
            lambda: f"{self.variable()} = len(str({self.scalar()})) % 7",
            lambda: f"seen[int({self.scalar()})] = seen.get(int({self.variable()}), 0) + 1",
            lambda: f"print({self.scalar()}, {self.array()})",
            lambda: f"{self.array()}[{self.index()}] = noted(log, {self.scalar()})",
            lambda: f"{self.variable()} = mixed(log, {self.array()}, {self.scalar()})",
            lambda: f"{self.variable()} = sum(positives({self.array()})) % 7",
            lambda: f"{self.variable()} = halved(int({self.scalar()}))",
            lambda: f"{self.variable()} = (lambda: noted(log, {self.variable()}))()",
            lambda: f"{self.array()}[int({self.scalar()}) + 3] = np.random.randint(5)",  # may be out of bounds
            lambda: f"{self.variable()} = int({self.scalar()}) * 2**62 * 4 % 7",
            lambda: f"{self.variable()} = 6 // int({self.scalar()})",
        )

    def branch(self, depth):
        handled = self.pick("IndexError", "ZeroDivisionError", "ValueError", "Exception")
        return self.pick(
            *[lambda: Structured.branch(self, depth)] * 3,
            lambda: ["try:", *self.block(depth), f"except {handled}:", *self.block(depth)],
            lambda: ["try:", *self.block(depth), "finally:", f"    {self.simple()}"],
            lambda: [f"with contextlib.suppress({handled}):", *self.block(depth)],
            lambda: [f"if noted(log, {self.scalar()}):", *self.block(depth)],
        )

    def draw(self):
        program = super().draw()
        program.setup += ["log, seen = [], {}"]
        program.parameters += ["log", "seen"]
        return program


@pytest.mark.parametrize("share", range(4))
def test_outcomes_and_effects_are_pythons(share):
    hits = 0
    for seed in range(share, EXAMPLES, 4):
        program = Uncompilable(random.Random(seed)).draw()
        function, make_args = program.load()
        function.__globals__.update(contextlib=contextlib, noted=noted, mixed=mixed, positives=positives, halved=halved)
        try:
            with eager_pieces(), mock.patch.object(budget, "MOST_OPERATIONS", 500):
                jitted = assert_like_python(function, make_args, native=seed % 40 == 0)
        except Exception as error:
            error.add_note(f"seed {seed}:\n{program.source}")
            raise
        hits += jitted.cache_info().misses > 0
    assert hits >= 0.9 * EXAMPLES / 4, "too few programs had a compiled piece"
