"""A store that reads its own buffer acts as if it read everything first, in whatever order its loops run."""

from hypothesis import given
from hypothesis import strategies as st
from support.brute_force import examples, points, run, value_of

from ixir.dialect_emitters.kernels.algebra import ZERO, apply, linear, plus, remainder
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Load, Reduction, Var
from ixir.dialect_emitters.kernels.hazards import without_hazards
from ixir.dialect_emitters.kernels.parallel_copy import sequentialise
from ixir.dialect_emitters.kernels.steps import Move, Store
from ixir.dialect_emitters.kernels.verify import verify_kernel
from ixir.frontend.ir.dtypes import INT64

SIZE = 80


class Stores:
    """Draws stores whose loads lie near what they write, where a hazard is hardest to rule out."""

    def __init__(self, rng, count):
        self.rng = rng
        self.buffers = [Buffer(INT64, SIZE) for _ in range(count)]
        self.memory = {buffer: rng.sample(range(1000), SIZE) for buffer in self.buffers}

    def scalar(self, below, offset=ZERO):
        """A number that only the run knows."""
        return remainder(Load(self.rng.choice(self.buffers), offset), below)

    def loop(self):
        bound = self.rng.randint(1, 4)
        return Var(self.scalar(bound + 1) if self.rng.random() < 0.2 else Const(bound), bound)

    def inside(self, offset):
        """The offset, moved or wrapped into the buffer if it could leave it."""
        low, high = offset.range
        return plus(offset, max(-low, 0) - max(high - SIZE + 1, 0)) if high - low < SIZE else remainder(offset, SIZE)

    def shift(self):
        parts = [(self.scalar(3, Const(k)), self.rng.randint(-9, 9)) for k in range(2) if self.rng.random() < 0.25]
        return linear(parts, self.rng.choice([0, 0, self.rng.randint(-3, 3), self.rng.randint(-20, 20)]))

    def distinct(self, loops):
        parts, covered = [], 0
        for loop in self.rng.sample(loops, len(loops)):
            parts.append((loop, (covered + self.rng.randint(1, 3)) * self.rng.choice([1, 1, -1])))
            covered += abs(parts[-1][1]) * (loop.bound - 1)
        return linear(parts)

    def value(self, loops, written, depth=0):
        kind = self.rng.choice(["near"] * 4 + ["affine", "gathered"] + ["sum", "sum", "fold"] * (depth < 2))
        if kind == "sum":
            parts = [self.value(loops, written, depth + 1) for _ in range(2)]
            return apply(self.rng.choice(["add", "bitwise_xor"]), *parts)
        if kind == "fold":
            inner = self.loop()
            return Reduction("add", (inner,), self.value([*loops, inner], plus(written, inner), depth + 1))
        offset = written if kind == "near" else linear((loop, self.rng.randint(-4, 4)) for loop in loops)
        offset = self.inside(plus(offset, self.shift()))
        return Load(self.rng.choice(self.buffers), self.scalar(SIZE, offset) if kind == "gathered" else offset)

    def update(self):
        loops = [self.loop() for _ in range(self.rng.randint(0, 2))]
        ordered = loops[:1] if self.rng.random() < 0.2 else []
        # A scatter's rows may repeat, and its columns are distinct.
        rows = [(self.scalar(3, loop), 10) for loop in ordered]
        offset = self.inside(linear([*rows, (self.distinct(loops[len(ordered) :]), 1), (self.shift(), 1)], 30))
        mode = self.rng.choice(["set", "add"])
        return Store(tuple(loops), (), self.buffers[0], offset, self.value(loops, offset), mode, tuple(ordered))

    def assignment(self, buffer):
        loop = Var(self.scalar(SIZE) if self.rng.random() < 0.2 else Const(SIZE), SIZE)
        is_copy = self.rng.random() < 0.6
        value = Load(self.rng.choice(self.buffers), loop) if is_copy else self.value([loop], loop, depth=1)
        return Store((loop,), (), buffer, loop, value)

    def copy(self):
        return {buffer: list(items) for buffer, items in self.memory.items()}

    def after(self, kernels, backwards):
        memory = self.copy()
        for kernel in kernels:
            verify_kernel(kernel)
            if isinstance(kernel, Move):
                source, target = kernel.buffers
                memory[source], memory[target] = memory.get(target, [None] * SIZE), memory[source]
            else:
                run(kernel, memory, backwards=backwards)
        return memory


@examples(600)
@given(st.randoms(use_true_random=True))
def test_a_store_without_hazards(rng):
    drawn = Stores(rng, rng.randint(1, 2))
    store = drawn.update()
    expected = drawn.copy()
    run(store, expected, reading=drawn.memory)
    for backwards in (False, True):
        assert drawn.after(without_hazards(store), backwards)[store.buffer] == expected[store.buffer]


@examples(60)
@given(st.randoms(use_true_random=True))
def test_simultaneous_stores_see_the_old_values(rng):
    drawn = Stores(rng, 4)
    stores = [drawn.assignment(buffer) for buffer in drawn.buffers[: rng.randint(1, 4)]]
    kernels = list(sequentialise(stores, rng.choice([None, drawn.buffers])))
    for backwards in (False, True):
        after = drawn.after(kernels, backwards)
        for store in stores:
            # What lies beyond a run-time length does not matter.
            expected = [value_of(store.value, point, drawn.memory) for point in points(store.loops, {}, drawn.memory)]
            assert after[store.buffer][: len(expected)] == expected
