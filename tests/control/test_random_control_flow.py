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
