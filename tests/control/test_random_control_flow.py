"""Random programs with loops and branches, against NumPy."""

import os
import random
from unittest import mock

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support.harness import BACK_ENDS, assert_like_numpy
from support.random_programs import PLAIN_LAYOUTS, Generator, RandomProgram

from ixir.frontend.tracing import budget

EXAMPLES = int(os.environ.get("IXIR_TEST_EXAMPLES", "0"))


def seeded(examples):
    return settings(
        max_examples=EXAMPLES or examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


class Structured:
    """Nested statements over a few variables, whose types and identities change as the data says."""

    def __init__(self, rng):
        self.rng, self.counters, self.loops, self.names = rng, [], 0, 0

    def pick(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def array(self):
        return self.pick("a", "b", "c")

    def variable(self):
        return self.pick("s", "t", "u")

    def index(self):
        return self.pick(*self.counters * 3, "n", "0", "-1", lambda: f"int({self.variable()}) % 6")

    def scalar(self, depth=0):
        leaves = [self.variable, self.variable, lambda: f"{self.array()}[{self.index()}]", self.index, "2", "0.5"]
        if depth > 1:
            return self.pick(*leaves)

        def part():
            return self.scalar(depth + 1)

        return self.pick(
            *leaves,
            lambda: f"({part()} {self.pick('+', '-')} {part()})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"({part()} if {self.condition(depth + 1)} else {part()})",
            lambda: f"{self.array()}[{self.pick(':{}', '{}:').format(self.index())}].sum() % 9",
        )

    def condition(self, depth=0):
        def comparison():
            return f"{self.scalar(depth + 1)} {self.pick('<', '>', '==', '!=')} {self.scalar(2)}"

        return self.pick(
            comparison, comparison, lambda: f"({comparison()} {self.pick('and', 'or not')} {comparison()})"
        )

    def simple(self):
        first, second = self.rng.sample("abc", 2)
        return self.pick(
            *[lambda: f"{self.variable()} = {self.scalar()} % 7"] * 2,
            lambda: f"{self.variable()} += {self.scalar()} % 3",
            *[lambda: f"{first}[{self.index()}] = {self.scalar()} % 11"] * 3,
            lambda: f"{first}[1:] = ({second}[:-1] + {self.scalar()}) % 5",
            lambda: f"{first} = ({self.array()} + 1) % 7",
            f"{first}, {second} = {second}, {first}",
            self.pick(f"{first} = {second}", f"{first} += 1", f"{first} = {second}[::-1].copy()"),
        )

    def jump(self):
        exits = [f"return [{self.array()}, {self.variable()}]", "raise ValueError"]
        return [f"if {self.condition()}:", f"    {self.pick(*exits, *['break', 'continue'] * 2 * bool(self.loops))}"]

    def branch(self, depth):
        lines = [f"if {self.condition()}:", *self.block(depth)]
        return [*lines, "else:", *self.block(depth)] if self.rng.random() < 0.5 else lines

    def loop(self, depth):
        self.names += 1
        name, bound = f"i{self.names}", self.pick("6", "5", "2", "n", *self.counters)
        header = self.pick(
            [f"for {name} in range({bound}):"],
            [f"for {name} in range(5, {bound}, -2):"],
            [f"for {name}, {self.variable()} in enumerate({self.array()}[:{bound}]):"],
            [f"{name} = -1", f"while {name} < 5 and {self.condition()}:", f"    {name} += 1"],
        )
        self.counters.append(name)
        self.loops += 1
        body = self.block(depth)
        self.loops -= 1
        self.counters.pop()
        return [*header, *body, *(["else:", *self.block(depth)] if self.rng.random() < 0.15 else [])]

    def block(self, depth):
        nested = [lambda: self.loop(depth + 1), lambda: self.branch(depth + 1)] * (2 - depth)
        kinds = [*[lambda: [self.simple()]] * (1 + 2 * depth), *[self.jump] * bool(depth), *nested]
        return [f"    {line}" for _ in range(self.rng.randint(1, 3)) for line in self.pick(*kinds)]

    def draw(self):
        dtype = self.pick("i8", "i8", "f8", "i4", "f4")
        setup = [f"{name} = laid_out((6,), {dtype!r}, 'c', {self.rng.randint(0, 999)})" for name in "ab"]
        body = ["c, s, t, u = a + b, 0, a[0], 1", *(line[4:] for line in self.block(0))]
        results = self.rng.sample("abcstu", 3)
        return RandomProgram([*setup, f"n = {self.rng.randint(0, 5)}"], ["a", "b", "n"], body, results)


class WritesUnderControl(Generator):
    """Every kind of write, through every kind of view, in a loop or under a branch."""

    def __init__(self, rng):
        super().__init__(rng, dtypes=["?", "i1", "i4", "i8", "u1", "u8"], layouts=PLAIN_LAYOUTS)
        self.statements += [self.controlled] * 20

    def controlled(self):
        write = self.rng.choice([self.write, self.scatter, self.in_place, self.at])()
        name, _ = self.pick()
        headers = ["for _ in range(5):", f"if {name}.sum() % 2:", f"for _ in range(int({name}.sum()) % 3):"]
        return f"{self.rng.choice(headers)} {write}"


@seeded(50)
@given(st.integers(0, 2**32))
def test_nested_statements_trace_to_the_right_graph(seed):
    agrees(Structured(random.Random(seed)).draw(), ["interpreter"])


@seeded(6)
@given(st.integers(2**32, 2**33))
def test_nested_statements_compile(seed):
    agrees(Structured(random.Random(seed)).draw(), [name for name in BACK_ENDS if name != "interpreter"])


@seeded(12)
@given(st.integers(0, 2**32))
def test_writes_through_views_stay_in_place(seed):
    agrees(WritesUnderControl(random.Random(seed)).draw(), None)


def agrees(program, back_ends):
    try:
        # A smaller budget turns away the few programs whose combinations of types take seconds to trace.
        with mock.patch.object(budget, "MOST_OPERATIONS", 1000):
            assert_like_numpy(*program.load(), raises=..., back_ends=back_ends)
    except Exception as error:
        assume("so many combinations" not in str(error))
        error.add_note(program.source)
        raise
