"""Random programs with loops and branches, against NumPy."""

import os
import random
from unittest import mock

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support.harness import BACK_ENDS, assert_like_numpy
from support.random_programs import PLAIN_LAYOUTS, Generator
from support.structured_programs import Structured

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


class WithGenerators(Structured):
    """Its loops walk generators, which read and write the arrays that their bodies do."""

    def producing(self, depth=0):
        def inner():
            return [f"    {line}" for line in self.producing(depth + 1)]

        nested = [
            lambda: [f"for k in range({self.pick('6', '2', 'm')}):", *inner()],
            lambda: [f"if x[k] {self.pick('<', '>')} {self.pick('3', 'm')}:", *inner(), "else:", *inner()],
            lambda: [f"w{depth} = 0", f"while w{depth} < x[0] % 3:", f"    w{depth} += 1", *inner()],
        ]
        simple = ["yield k", "yield 5 - k", "yield from range(m)", "x[k] = (x[k] + 1) % 5", "if x[k] == 4: return"]
        kinds = [*([line] for line in simple), *nested * (2 - depth)]
        return [line for _ in range(self.rng.randint(1, 2)) for line in self.pick(*kinds)]

    def loop(self, depth):
        self.names += 1
        name, items = f"i{self.names}", f"g{self.names}({self.array()}, n)"
        own = [f"    {line}" for line in ("k = 0", *self.producing(), self.pick("yield k", "if m > 9: yield 0"))]
        items = self.pick(items, items, f"islice({items}, 1, 5)", f"takewhile(lambda v: v < 5, {items})")
        header = [f"def g{self.names}(x, m):", *own, f"for {name} in {items}:"]
        self.counters.append(name)
        self.loops += 1
        body = self.block(depth + 1 if depth == 1 else depth)
        self.loops -= 1
        self.counters.pop()
        return [*header, *body]

    def draw(self):
        program = super().draw()
        program.body.insert(0, "from itertools import islice, takewhile")
        return program


@seeded(20)
@given(st.integers(0, 2**32))
def test_generators_run_in_step_with_their_loops(seed):
    agrees(WithGenerators(random.Random(seed)).draw(), ["interpreter"])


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
        assume("so many combinations" not in str(error) and "so much tracing" not in str(error))
        error.add_note(program.source)
        raise
