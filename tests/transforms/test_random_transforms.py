"""Random programs under `vmap`, `grad` and `jvp`. `make fuzz` sets IXIR_FUZZ_PROGRAMS to run many more."""

import os
import random
import warnings

import numpy as np
import pytest
from support.harness import ALL_BACK_ENDS
from support.random_programs import PLAIN_LAYOUTS, Generator
from support.transform_oracles import assert_close, floats, fresh, looped, weighted

import ixir as ix

PROGRAMS = int(os.environ.get("IXIR_FUZZ_PROGRAMS", "36"))
FIRST_SEED = int(os.environ.get("IXIR_FUZZ_SEED", "0")) * PROGRAMS
# Every program is interpreted, and one in so many is compiled too.
COMPILED_EVERY = {"interpreter": 1, "fused": 8, "stablehlo": 12}
EXAMPLES, STEP = 3, 1e-6


class Drawn:
    """A program as a real scalar function, and arguments for several examples, some of which they share."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        generator = Generator(random.Random(seed), dtypes=["f8"], layouts=PLAIN_LAYOUTS, errors=False, overlaps=False)
        self.program = generator.draw()
        function, make_args = self.program.load()
        originals = make_args()
        self.in_axes = in_axes = tuple(self.axis(x, i) for i, x in enumerate(originals))
        self.args = [*map(self.varied, originals, in_axes)]
        self.numbers = tuple(i for i in floats(self.args) if isinstance(self.args[i], np.ndarray))

        def loss(*args):
            own = [x.copy() if axis is None and isinstance(x, np.ndarray) else x for x, axis in zip(args, in_axes)]
            return sum([weighted(lambda x: x * 1.0)(x) for x in (*function(*own), *own)])

        self.loss = loss

    def axis(self, x, position):
        if not isinstance(x, np.ndarray) or (position and self.rng.random() < 0.35):
            return None
        return int(self.rng.integers(x.ndim + 1))

    def varied(self, x, axis):
        """Floats move off their ties and kinks. Indices and masks are shuffled, so they stay in range."""
        if not isinstance(x, np.ndarray):
            return x
        if x.dtype.kind == "f":
            rows = [np.array(x + self.rng.uniform(0.1, 0.9, x.shape)) for _ in range(EXAMPLES)]
        else:
            rows = [self.rng.permutation(x.ravel()).reshape(x.shape) for _ in range(EXAMPLES)]
        return rows[0] if axis is None else np.stack(rows, axis)

    def losses(self, args):
        return looped(self.loss, self.in_axes)(*args)

    def slopes(self, directions):
        """Each example's derivative along one direction in all the float arguments."""
        ends = []
        for step in (STEP, -STEP):
            moved = fresh(self.args)
            for number, direction in zip(self.numbers, directions):
                moved[number] += step * direction
            ends.append(self.losses(moved))
        return (ends[0] - ends[1]) / (2 * STEP)


def valid_program(seed):
    """Moving the data may change a mask's count, so that NumPy itself raises. Then draw again."""
    for attempt in range(100):
        drawn = Drawn(100 * seed + attempt)
        try:
            with warnings.catch_warnings(action="ignore"):
                drawn.losses(fresh(drawn.args))
        except (ValueError, IndexError, TypeError):
            continue
        return drawn
    raise AssertionError("no valid program")


@pytest.mark.parametrize(
    ("seed", "back_end"),
    [
        (seed, name)
        for seed in range(FIRST_SEED, FIRST_SEED + PROGRAMS)
        for name, period in COMPILED_EVERY.items()
        if seed % period == 0
    ],
)
def test_both_modes_and_orders_agree_with_a_loop_and_finite_differences(seed, back_end):
    drawn, compiled = valid_program(seed), ALL_BACK_ENDS[back_end]
    print(drawn.program, drawn.in_axes)
    loss, in_axes, numbers, after = drawn.loss, drawn.in_axes, drawn.numbers, fresh(drawn.args)
    expected = drawn.losses(after)
    directions = [drawn.rng.standard_normal(drawn.args[number].shape) for number in numbers]
    slopes, weights = drawn.slopes(directions), np.arange(1.0, EXAMPLES + 1)
    tolerance = 1e-6 * max(np.abs(expected).max(), 10)

    args = fresh(drawn.args)
    values, gradients = compiled(ix.vmap(ix.value_and_grad(loss, numbers), in_axes))(*args)
    assert_close([values, *args], [expected, *after], 1e-9)
    rows = [d if in_axes[n] is None else np.moveaxis(d, in_axes[n], 0) for n, d in zip(numbers, directions)]
    along = sum((gradient * row).reshape(EXAMPLES, -1).sum(1) for gradient, row in zip(gradients, rows))
    assert_close(along, slopes, tolerance)

    args = fresh(drawn.args)
    value, gradients = compiled(ix.value_and_grad(lambda *a: ix.vmap(loss, in_axes)(*a) @ weights, numbers))(*args)
    assert_close([value, *args], [expected @ weights, *after], 1e-9)
    assert_close(sum(map(np.vdot, gradients, directions)), slopes @ weights, tolerance)

    def pushed(*args):
        def of_floats(*own):
            return ix.vmap(loss, in_axes)(*(own[numbers.index(i)] if i in numbers else x for i, x in enumerate(args)))

        return ix.jvp(of_floats, [args[i] for i in numbers], directions)

    args = fresh(drawn.args)
    values, tangents = compiled(pushed)(*args)
    assert_close([values, *args], [expected, *after], 1e-9)
    assert_close(tangents, along, tolerance / 100)
    assert_close(tangents, slopes, tolerance)
