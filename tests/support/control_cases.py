"""Functions `f(x, n)` that between them use each of Python's statements on traced values."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

import ixir as ix

X = np.array([3.0, -1.0, 4.0, -1.5, 5.0, 9.0, -2.0, 6.0, 0.5, 3.5])
INPUTS = [(X, 7), (-X, 0), (np.abs(X)[::-1].copy(), 1), (np.zeros(10), 10)]
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


@case
def ranges_of_any_step(x, n):
    total = 0
    for i in range(n - 1, -1, -2):
        total += x[i] * i
    for i in range(1, 9, n + 1):
        x[i] = total
    for i in range(9, n, -n - 1):
        x[i] += i
    return total


@case
def enumerate_zip_and_reversed(x, n):
    for i, (a, b) in enumerate(zip(x[:n], reversed(x)), 1):
        x[i % 10] = a - b
    for i in reversed(range(n)):
        x[i] += x[i - 1]


@case
def rows_are_views(x, n):
    for row in x.reshape(5, 2):
        row[0] += row[1] * n


@case
def grids(x, n):
    grid = x.reshape(2, 5)
    for i, j in np.ndindex(grid.shape):
        grid[i, j] += grid[i - 1, j - 1]
    for i, j in itertools.product(range(2), range(1, 5)):
        grid[i, j] *= j


@case
def break_continue_and_else(x, n):
    for i in range(n):
        if x[i] < 0:
            continue
        if x[i] > 8:
            break
        x[i] *= 2
    else:
        x[9] = 100
    return x.sum()


@case
def return_from_nested_loops(x, n):
    for i in range(n):
        for j in range(i):
            if x[i] + x[j] == 3:
                return i, j
            x[j] += 0.5
    return None


@case
def while_with_else_and_walrus(x, n):
    i = 0
    while i < n and (item := x[i]) < 9:
        if item == 4:
            break
        i += 1
    else:
        i = -i
    return i


@case
def elif_chain(x, n):
    for i in range(10):
        if x[i] > 5:
            y = 1
        elif 0 < x[i] <= 3:
            y = x[i] / 4
        elif not x[i] or x[i] < -1.2:
            y = 2.5
        else:
            y = i
        x[i] = y * 2
    return y


@case
def short_circuits_guard_an_index(x, n):
    return n < 10 and x[n] > 0, n >= 10 or x[n], x[n] if n < 10 else -1


@case
def the_type_settles_after_one_pass(x, n):
    total, count, single = 0, 0, 0.0
    for i in range(n):
        total += x[i]
        count += x[i] > 0
        single += np.float32(x[i])
    return total, count, single, single * np.float32(0.1), single + 0.1, total * 2, np.sqrt(abs(single))


@case
def best_so_far_starts_as_none(x, n):
    best = None
    for i in range(n):
        if best is None or x[i] > x[best]:
            best = i
    return best


@case
def builtins_on_scalars(x, n):
    for i in range(n):
        x[i] = max(x[i], 0) + min(x[i - 1], i, 2.5) + abs(int(x[i])) + float(i) / len(x[: i + 1]) + round(x[i])
    return max(x[0], 0), min(n, 3), bool(x[1]), complex(x[0], n), max(x), min(x), sum(x)


@case
def math_on_scalars(x, n):
    for i in range(n):
        x[i] = math.sqrt(abs(x[i])) + math.floor(x[i]) + math.copysign(1, x[i]) + math.isnan(x[i])


@case
def folds_over_generators(x, n):
    return (
        sum(x[i] * i for i in range(n) if x[i] > 0),
        any(item > 8 for item in x),
        all(a < b for a, b in zip(x[:n], x[2:])),
        max(x[i] - i for i in range(n + 1) if i < 10),
    )


@case
def membership(x, n):
    return n in (1, 7), x[0] not in [3, 4], n in range(2, 9), 9 in x


@case
def swap_a_run_time_number_of_times(x, n):
    a, b = x[:5], x[5:]
    for _ in range(n):
        b[1:] = a[:-1] + 1
        a, b = b, a
    a[0] = -7
    return a, b


@case
def rotate_three(x, n):
    a, b, c = x, x * 2, np.zeros(10)
    for _ in range(7):
        c[:] = a + b
        a, b, c = b, c, a
    return a, b, c


@case
def swap_after_a_break(x, n):
    y = np.zeros(10)
    for _ in range(20):
        y[:] = x / 2
        if y.max() < 0.3:
            break
        x, y = y, x
    return x, y


@case
def swap_on_a_condition(x, n):
    a, b = x, x + 1
    for i in range(n):
        if a[i] > 0:
            a, b = b, a
        a[i] -= 2
    return a


@case
def the_result_may_be_the_argument(x, n):
    for _ in range(n):
        x = x * 0.5 + 1
    x[0] = 42
    return x


@case
def the_first_iteration_writes_the_argument(x, n):
    for i in range(n):
        x[i] = 8
        x = x + 1
    return x


@case
def the_previous_array_is_kept(x, n):
    previous = None
    for i in range(6):
        previous = x
        if x[i] > 0:
            x = x - 1
    return x, previous


@case
def a_view_survives_the_loop(x, n):
    part = x[:2]
    for i in range(n):
        if x[i] > 3:
            part = x[i : i + 3]
    part += 1
    return part


@case
def an_array_shrinks(x, n):
    while len(x) > n:
        x = x[x > x.min()]
    return x + 1


@case
def slices_that_depend_on_the_counter(x, n):
    for i in range(n):
        x[i] += x[:i].sum() + x[i + 1 :][::-1] @ x[: 9 - i]


@case
def a_variable_first_assigned_in_the_loop(x, n):
    for i in range(n + 1):
        last = x * i
    return last, i


class Pair(NamedTuple):
    low: float
    high: float


@dataclass
class State:
    position: np.ndarray
    steps: int


@case
def containers_made_in_the_body(x, n):
    pair, state, items = Pair(x[0], x[0]), State(x, 0), {"sum": [0.0]}
    for i in range(n):
        pair = Pair(min(pair.low, x[i]), max(pair.high, x[i]))
        state = State(state.position + i, state.steps + 1)
        items = {"sum": [items["sum"][0] + x[i]]}
    return tuple(pair), state.position, state.steps, items


def clipped(value, limit):
    if value > limit:
        return limit
    if value < -limit:
        return -limit
    return value


@case
def helpers_closures_and_lambdas(x, n):
    calls, sign, double = 0, lambda v: 1 if v > 0 else -1, lambda v: v + v if v else 1.0

    def visit():
        nonlocal calls
        for i in range(n):
            x[i] = clipped(x[i], 3) * sign(x[i]) + double(x[i - 1])
            calls += 1

    visit()
    return calls


class Base:
    def step(self, value):
        return value / 2 if value > 0 else value


class Derived(Base):
    __offset = 3

    def step(self, value):
        __local = 0
        for _ in range(6):
            if value != 4:
                __local += super().step(value) + self.__offset
        return __local


@case
def methods_and_super(x, n):
    return Derived().step(x[2]), Derived().step(x[0])


@case
def jumps_through_with(x, n):
    for i in range(n):
        with np.errstate(all="ignore"):
            if x[i] > 4:
                break
            x[i] = 1 / x[i]
        x[i] += 1


@case
def binary_search(x, n):
    low, high = 0, len(x)
    while low < high:
        middle = (low + high) // 2
        if x[middle] < n:
            low = middle + 1
        else:
            high = middle
    return low


@case
def insertion_sort(x, n):
    for i in range(1, len(x)):
        key, j = x[i], i - 1
        while j >= 0 and x[j] > key:
            x[j + 1] = x[j]
            j -= 1
        x[j + 1] = key


@case
def pivoting(x, n):
    a = np.outer(x[:5], x[5:]) + np.eye(5)
    for k in range(5):
        p = k + np.argmax(np.abs(a[k:, k]))
        if p != k:
            a[[k, p]] = a[[p, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a


@case
def lists_as_tables(x, n):
    weights = [0.5, 0.25, 2.0]
    for i in range(n):
        x[i] = weights[i % 3] * (1, 2, 4)[int(x[i]) % 3 - 1]
    return weights[n % 3]


@case
def slices_with_run_time_steps(x, n):
    for i in range(1, n):
        x[i * i :: i] = i
        x[: i - 6 : -i] += x[::i].sum() + (x[-i::i] * 2).max()
        x.reshape(2, 5)[1, ::i] -= 1


@case
def powers_and_complex_numbers(x, n):
    z, k = 0j, -3
    while abs(z) < 2 and k < n:
        z = z**2 + complex(x[0], 1) / (9 + z.conjugate())
        x[k] += 2**k + (k + 4) ** -1 + z.real
        k += 1
    return z.imag, 3**k


@case
def a_write_in_an_inner_loop_of_a_branch(x, n):
    for _ in range(n):
        if x[0] > 5:
            break
        for k in range(10):
            if x[k] < 4:
                x[k] += 1


@functools.cache
def window(size):
    return np.arange(size) + 1.0


@case
def a_cached_helper(x, n):
    for i in range(n):
        x += window(10) * i
    return window(10) * 2


def first_known(options):
    try:
        return options["first"]
    except KeyError:
        pass
    with np.errstate(all="ignore"):
        return options["second"]


@case
def returns_through_try_and_match(x, n):
    for i in range(n):
        match "twice":
            case "once":
                continue
            case name if len(name) > 2:
                if x[i] > 4:
                    break
        x[i] += first_known({"second": 2}) + first_known({"first": 1})


@case
def an_array_of_scalars_whose_types_depend_on_data(x, n):
    items = [max(x[k] - n, 0) for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9)]
    return np.array(items), np.array(items, dtype=np.float32), np.float32(items[0]), ix.select(x if n else -x, 0, 1)


@case
def such_scalars_wherever_numpy_takes_a_list(x, n):
    items = [max(x[k] - n, 0) for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9)]
    places = [max(x[k:].argmin(), 1) for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9)]
    results = np.sort(items), np.array(items, np.float32), x[places], items * x
    x[:] = items
    return results


@case
def buffers_in_a_list(x, n):
    buffers = [x, np.zeros(10)]
    for i in range(n):
        buffers[(i + 1) % 2][1:] = buffers[i % 2][:-1] + 1
    return buffers


@case
def other_objects(x, n):
    word, function = ("up", np.cumsum) if x[0] > 0 else ("down", np.negative)
    return word.upper(), word == "up", function(x)


@case
def only_unreachable_arrays_are_merged(x, n):
    named, viewed, listed, alone = x + 1, x + 2, x + 3, x + 4
    alias, view, items = named, viewed[::2], [listed]
    if x[0] > 0:
        named, viewed, listed, alone = named * 2, viewed * 2, listed * 2, alone * 2
    named[0] = viewed[0] = listed[0] = alone[0] = -9
    return alias, view, items, alone


@case
def scalar_types_by_dtype(x, n):
    return x.dtype.type is np.float64, x.dtype.type is not np.float32, x.astype(np.float32).dtype.type(x[0] / 7)
