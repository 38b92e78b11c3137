"""Ordinary Python that compiles whole, to a program that does not grow with its loops."""

import collections
import itertools
import math

import numpy as np
import pytest
from support.harness import assert_like_numpy

import ixir as ix
from ixir.frontend.capture import driver
from ixir.frontend.capture.request import Request
from ixir.frontend.tracing.trace_memory import TraceMemory

FUSED = ["interpreter", "fused"]
MASK = 2**64 - 1


def normal(*shape):
    return np.random.default_rng(len(shape)).standard_normal(shape)


def size(function, *args):
    traced, _ = driver.trace(Request(function, args), TraceMemory())
    return len(list(traced.function.graph.walk()))


LONG = {}


def long(make_args):
    return lambda function: LONG.setdefault(function.__name__, (function, make_args))[0]


@long(lambda n: (normal(n, 3), normal(3)))
def signs(x, w):
    return [int(row @ w > 0) for row in x]


@long(lambda n: (np.arange(4 * n).reshape(n, 4) * 7 % 4,))
def backtrack(pointers):
    state, states = pointers[-1].argmax(), []
    for t in reversed(range(len(pointers))):
        state = pointers[t, state]
        states.append(state)
    return states[::-1]


@long(lambda n: (normal(n, 2, 4), normal(4, 4) / 4))
def recurrence(x, w):
    hidden, history, norms = np.zeros(x.shape[1:]), [], [0.0]
    for step in x:
        hidden = np.tanh(step + hidden @ w)
        history.append(hidden)
        norms.append(float(abs(hidden).sum()))
    return np.stack(history), history[-1] * 2, len(norms), norms


@long(lambda n: (n, 17))
def line(run, rise):
    y, slack, cells = 0, run // 2, []
    for x in range(run + 1):
        cells.append((x, y))
        slack -= rise
        if slack < 0:
            y, slack = y + 1, slack + run
    return np.array(cells)


@long(lambda n: (normal(5), 1 / n, []))
def logged_decay(x, dt, log):
    t = 0.0
    while t < 1:
        x *= 1 - dt
        t += dt
        log.append(x.sum())


@long(lambda n: (normal(n), normal(n // 2)))
def table_of_kernels(xs, ys):
    return np.array([[math.exp(-((x - y) ** 2)) for y in ys] for x in xs])


@long(lambda n: (normal(n),))
def rows_made_in_loops(xs):
    rows = []
    for x in xs:
        row = []
        for k in range(len(xs)):
            row.append(x * k)
        rows.append(row)
    return rows


@long(lambda n: (normal(n),))
def several_fors(x):
    n = len(x)
    gaps = [x[i] - x[j] for i in range(n) for j in range(i) if x[i] > 0]
    total = sum(a * b for a in x for b in x)
    return np.array(gaps), total, any(a + b > 3 for a in x for b in x), max(a - b for a in x for b in x if a < 0)


@long(lambda n: (normal(n),))
def list_of_a_generator(x):
    return np.array(list(v * v for v in x.tolist()))  # noqa: C400


@long(lambda n: (np.asfortranarray(normal(n, 3)),))
def flat_and_ndenumerate(x):
    total = 0.0
    for k, v in enumerate(x.flat):
        total += k * v
    for (i, j), v in np.ndenumerate(x):
        x[i - 1, j] = v + total  # later elements are read as they are then
    return total


@long(lambda n: (normal(n // 8, 2),))
def pairs_and_triples(p):
    total = 0.0
    for i, j in itertools.combinations(range(len(p)), 2):
        total = total / 2 + (p[i] - 2 * p[j]).sum()
    for a, b, c in itertools.combinations_with_replacement(p[:, 0], 3):
        p[0, 0] = total = total / 2 + a - b * c
    for a, b in itertools.product(p, repeat=2):
        total = total / 2 + a @ b
    return total


@long(lambda n: ([normal(2, 2) + k for k in range(n)], [k / 3 for k in range(n)], normal(2)))
def list_of_arrays(matrices, scales, x):
    for matrix, scale in zip(matrices, scales):
        x = np.tanh(matrix @ x) * scale
    return x, sum(np.trace(matrix) for matrix in matrices)


@long(lambda n: ([(normal(3) * k, k % 2) for k in range(n)], normal(3)))
def list_of_examples(examples, w):
    for x, label in examples:
        w += 0.1 * (label - (w @ x > 0)) * x


@long(lambda n: (normal(n, 2), normal(2)))
def vectorized(x, y):
    ramp = np.vectorize(lambda v, w, *, slope: v + w if v > 0 else slope * v, excluded={"slope"})
    return ramp(x, y, slope=0.1), np.vectorize(divmod, otypes=[int, float])(x, 0.5)


@long(lambda n: (normal(3, 5), np.arange(n) % 5))
def positions_as_a_list(x, positions):
    return x[:, positions.tolist()]


class Solver:
    def __init__(self, positions=(0, 1)):
        self.t, self.steps, self.u, self.last, self.positions = 0.0, 0, abs(normal(10)), None, np.array(positions)


@long(lambda n: (Solver(), n))
def fixed_steps(solver, steps):
    for _ in range(steps):
        solver.u = solver.u * (1 - solver.t / 100)
        solver.t += 0.125


@pytest.mark.parametrize("name", LONG)
def test_a_long_loop_stays_a_loop(name):
    function, make_args = LONG[name]
    assert_like_numpy(function, lambda: make_args(80), rtol=1e-9, back_ends=["fused"])
    assert size(function, *make_args(400)) <= size(function, *make_args(300)) + 20 < 400


def test_a_list_of_a_fixed_length_has_a_static_shape():
    def history(x):
        found = []
        for _ in range(100):
            x = x / 2 + 1
            found.append(x)
        return np.array(found)

    program = ix.trace(history, np.ones(3))
    assert "stays a loop" in program.explain() and "tensor<100x3xf64>" in program.mlir()
    assert np.allclose(ix.jit(ix.grad(lambda x: history(x).sum()))(np.ones(3)), 1)
    assert np.allclose(ix.vmap(history)(np.eye(3))[1], history(np.eye(3)[1]))


def test_a_module_still_gives_each_item_of_a_list():
    assert str(ix.trace(lambda x: [x * k + 1 for k in range(40)], np.ones(2))).splitlines()[-1].count("%") == 40


def sorted_later(x):
    found = []
    for k in range(40):
        found.append((k * 7 % 40, x * k))
    return [item for _, item in sorted(found, key=lambda pair: pair[0])]


def written_later(x):
    found = [x * k + 1 for k in range(40)]
    found[3][0] = 7
    return found


def same_object(x):
    found = []
    for k in range(40):
        y = x * k + 1
        found.append(y)
    return found[-1] is y, np.shares_memory(found[-1], y)


def views(x):
    return [x[k % 2 :] * 2 for k in range(40)], [x[:] for _ in range(70)]


def columns_first(x):
    return [(np.outer(x, x[:2]) * k).T for k in range(40)][-1].ravel("K")


def huge_integers(x):
    a, b, found = 0, 1, []
    for _ in range(120):
        a, b = b, a + b
        found.append(x * float(a))
    return np.array(found)


@pytest.mark.parametrize("function", [sorted_later, written_later, same_object, views, columns_first, huge_integers])
def test_what_a_dynamic_list_cannot_do_still_unrolls(function):
    assert_like_numpy(function, lambda: (np.arange(3.0),), back_ends=["fused"])


def test_a_long_list_of_arrays_can_still_be_written_and_told_apart():
    def scale(arrays, skipped):
        for array in arrays:
            array *= array.sum()

    def others(arrays, skipped):
        return sum(array.sum() * 2 for array in arrays if array is not skipped)

    def best(arrays, skipped):
        found = skipped
        for array in arrays:
            found = array if array.sum() > 1e9 or array.min() < -1e9 else skipped
        return found

    def make_args():
        arrays = [np.full(2, k / 8) for k in range(40)]
        return arrays, arrays[5]

    for function in (scale, others, best):
        assert_like_numpy(function, make_args, back_ends=["interpreter"])


def advance(solver, end):
    while solver.t < end:
        solver.t += 0.1 / max(abs(solver.u))
        for k in range(6):
            solver.steps += 1
            solver.u[solver.positions[solver.steps // 20]] *= 0.99 + k / 1000
        solver.last = solver.u + 1


@pytest.mark.parametrize(("positions", "error"), [([0, 1] * 50, None), ([0, 1, 10], IndexError), ([10], IndexError)])
def test_a_time_loop_keeps_its_assignments_when_it_fails(positions, error):
    assert_like_numpy(advance, lambda: (Solver(positions), 1.0), rtol=1e-12, raises=error)


class Score:
    def __init__(self, value, failed):
        self.value, self.failed = value, failed


@pytest.mark.parametrize("limit", [0.5, 5])
def test_an_instance_is_returned_early(limit):
    def judge(x, is_quick):
        if is_quick:
            answer = Score(x.sum(), False)
            if x.max() > limit:
                answer.failed = True
                return answer
        else:
            answer = Score(0.0, False)
        answer.value = answer.value * 2
        return answer

    assert_like_numpy(judge, lambda: (normal(5), True), rtol=1e-12, back_ends=FUSED)


COMPARISONS = [
    lambda a, b: a == b, lambda a, b: a != b, lambda a, b: a < b,
    lambda a, b: a <= b, lambda a, b: a > b, lambda a, b: a >= b,
]  # fmt: skip


@pytest.mark.parametrize("compare", COMPARISONS)
def test_tuples_compare_item_by_item(compare):
    def count(rows):
        found = np.zeros((len(rows), 4), bool)
        for k, (a, b, c, d) in enumerate(rows):
            found[k] = (
                compare((a, b), (c, d)),
                compare([a, b], [c]),
                compare((a, (b, 1)), (c, (d, 0))),
                (a, b) in [(0, 1), (c, d)],
            )
        return found

    assert_like_numpy(count, lambda: (np.array(list(itertools.product([0, 1, np.nan], repeat=4))),), back_ends=FUSED)


Step = collections.namedtuple("Step", "row column")
CORNERS, STEPS, RULES = {7: 3, 2: 4, -1: 5}, {0: (0, 1), 1: (1, 0), 2: (-1, 0)}, {(0, 1): 0.5, (1, 1): 2.0}


@pytest.mark.parametrize(("kinds", "error"), [([7, 2, 2, -1, 7], None), ([7, 2, 3, 2, 2], KeyError)])
def test_a_dict_is_read_by_a_key_from_data(kinds, error):
    def walk(kinds, out):
        total, place = 0, Step(0, 0)
        for k, kind in enumerate(kinds):
            total += CORNERS[kind] + CORNERS.get(kind + 5, -1) + (kind * 1.0 in CORNERS)
            down, right = STEPS[kind % 3]
            place = Step(place.row + down, place.column + right)
            out[k] = RULES.get((kind % 2, 1), 0.0) + RULES[kind % 2, 1] + (place < (1, 1))
        return total, place

    assert_like_numpy(walk, lambda: (np.array(kinds), np.zeros(5)), raises=error, back_ends=FUSED)


def fnv(data, seed):
    h = 0xCBF29CE484222325
    for byte in data:
        h ^= int(byte)
        h *= 0x100000001B3
        h &= MASK
    return h, h % 1000, h >> 60, h > 2**63, h // 3, float(h)


def splitmix(data, seed):
    bits, unit = np.zeros(len(data), np.uint64), np.zeros(len(data))
    for k in range(len(data)):
        seed = (seed + 0x9E3779B97F4A7C15) % 2**64
        z = ((seed ^ (seed >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB & MASK
        bits[k], unit[k] = z ^ (z >> 31), z / 2**64 + (z >> 11) * 2.0**-53
    return bits, unit, seed


def xorshift(data, seed):
    for byte in data:
        seed ^= (seed << 13) & MASK
        seed ^= seed >> 7
        seed = ((seed << 5 | seed >> 59) + ~int(byte)) & MASK
    return seed, -seed & 0xFF


def murmur(data, seed):
    for byte in data:
        seed = ((seed ^ int(byte) << 24) * 0xCC9E2D51 * 0x1B873593) & 0xFFFFFFFF
    return seed


@pytest.mark.parametrize("function", [fnv, splitmix, xorshift, murmur])
def test_ints_under_a_mask_may_pass_64_bits(function):
    assert_like_numpy(function, lambda: (np.arange(200, 240, dtype=np.uint8), 2**62 + 12345))


def test_an_int_that_has_lost_its_high_bits_is_never_used():
    def unmasked(x):
        h = int(x[0]) & MASK
        return (h * h * h) % 1000

    assert ix.jit(unmasked)(np.array([12])) == 728
    with pytest.raises(OverflowError, match="left 64 bits"):
        ix.jit(unmasked)(np.array([2**40]))


@pytest.mark.parametrize(("last", "error"), [(2.5, None), (np.nan, ValueError)])
def test_an_error_passes_handlers_that_do_not_name_it(last, error):
    def store(x, out):
        for i in range(len(x)):
            try:  # noqa: SIM105
                out[i] = x[i]
            except (KeyError, np.linalg.LinAlgError, IndexError):
                pass

    assert_like_numpy(store, lambda: (np.array([1, 2, 3, 4, 5, last]), np.zeros(6, np.int32)), raises=error)


def test_a_handler_of_a_base_class_or_an_outer_one_is_still_refused():
    def base(x, i):
        try:
            return x[i[0]]
        except LookupError:
            return 0

    def outer(x, i):
        try:
            try:
                return x[i[0]]
            except KeyError:
                return 1
        except IndexError:
            return 0

    def cleans_up(x, i):
        try:
            return x[i[0]]
        except KeyError:
            return 1
        finally:
            x[0] = 1

    for function in (base, outer, cleans_up):
        with pytest.raises(ix.TraceError, match="`try`"):
            ix.jit(function)(np.ones(2), np.array([5]))
