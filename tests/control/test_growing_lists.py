"""Lists and arrays whose lengths depend on data."""

from collections import deque
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from support.harness import assert_like_numpy, check

import ixir as ix

X = np.array([3.0, -1.0, 4.0, 1.0, -5.0, 9.0, 2.0, 6.0])
SETS = [(X,), (-np.abs(X),), (X[::-1].copy(),)]  # the second keeps nothing


def suppress(boxes, scores, threshold):
    x1, y1, x2, y2 = boxes.T
    areas = (x2 - x1) * (y2 - y1)
    order = scores.argsort()[::-1]
    keep = []
    while order.size > 0:
        i = order[0]
        keep.append(i)
        w = np.maximum(0.0, np.minimum(x2[i], x2[order[1:]]) - np.maximum(x1[i], x1[order[1:]]))
        h = np.maximum(0.0, np.minimum(y2[i], y2[order[1:]]) - np.maximum(y1[i], y1[order[1:]]))
        overlap = w * h / (areas[i] + areas[order[1:]] - w * h)
        order = order[np.where(overlap <= threshold)[0] + 1]
    return keep, np.array(keep), boxes[keep]


def test_the_textbook_non_maximum_suppression(compiled_once):
    random = np.random.default_rng(0)
    corners = random.uniform(0, 30, (40, 2))
    boxes = np.hstack([corners, corners + 10])
    compiled_once(
        suppress, [(boxes, random.random(40), threshold) for threshold in (0.0, 0.3, 1.0)], back_ends=["fused"]
    )


class Hit(NamedTuple):
    place: int
    size: float


def python_ints(x):
    found = []
    for i in range(len(x)):
        if x[i] > 0:
            found.append(i)
    return found, len(found), np.array(found), x[found], np.asarray(found, np.int8), found[::-1], 2 in found


def mixed_types(x):
    found = [None, "start"]
    for i, item in enumerate(x):
        if item > 3:
            found.append(Hit(i, item))
        elif item > 0:
            found.append({"at": i, "small": True})
        else:
            found.extend([i, float(item)])
    return found, found[-1] is None


def promoted(x):
    found = []
    for item in x:
        if item > 0:
            found.append(item if item > 8 else 1)
    return np.array(found)


def pairs(x):
    found = []
    for i in range(len(x)):
        for j in range(i):
            if x[i] + x[j] > 9:
                found.append([i, j])
    return found, np.array(found)


def monotonic_stack(x):
    stack, spans = [], np.zeros(len(x), int)
    for i in range(len(x)):
        while stack and x[stack[-1]] <= x[i]:
            stack.pop()
        spans[i] = i - stack[-1] if stack else i + 1
        stack.append(i)
    stack[0] += 100
    stack.reverse()
    return spans, stack


def breadth_first(x):
    depth, queue = np.full(len(x), -1), deque([0])
    depth[0] = 0
    while queue:
        node = queue.popleft()
        for other in np.flatnonzero(np.abs(x - x[node]) < 2.5):
            if depth[other] < 0:
                depth[other] = depth[node] + 1
                queue.append(other)
    return depth, queue


def by_levels(x):
    seen, frontier, levels = np.arange(len(x)) == 0, [0], 0
    while frontier:
        following = []
        for node in frontier:
            for other in range(len(x)):
                if not seen[other] and abs(x[other] - x[node]) < 2.5:
                    seen[other] = True
                    following.append(other)
        frontier, levels = following, levels + 1
    return seen, levels


def trajectory(x):
    states = [x]
    while np.abs(x).max() > 0.5:
        x = x / 2
        states.append(x)
    return np.array(states), np.stack(states, 1), np.concatenate(states), np.vstack(states), states[-1] * 1, x


def copies(x):
    states = []
    while x.max() > 0.5:
        x /= 2
        states.append(x.copy())
    return states


def walked(x):
    kept = [item for item in x if item > 0]
    doubled = [2 * item for item in kept]
    total = 0
    for k, item in enumerate(doubled):
        total += k * item
    return doubled + [0.5], total, sum(kept), max(kept + [np.float64(0)]), list(kept)  # noqa: RUF005


def made_in_a_branch(x):
    if x.max() < 0:
        return []
    found = []
    for item in x:
        if item > 2:
            found.append(item)
    return found


def joined(x):
    groups, flat = [[] for _ in range(2)], [0.5]
    for item in x:
        groups[np.int64(item > 0)].append(item)
    flat.extend(x[x > 3])
    flat += groups[0]
    return groups, [None] + flat, list(enumerate(flat))  # noqa: RUF005


def emptied(x):
    run = [0, 1][1:]
    for item in x:
        if item < 0:
            run = []
    for item in x:
        if item > 3:
            run.append(item)
    return run


def of_two_statements(x):
    if x[0] > 0:
        found = [item for item in x if item > 0]
    else:
        found = [item for item in x if item < -3]
    return np.sum(found), found[1:]


def grown_array(x):
    rows = np.zeros((0, 2))
    for item in x:
        if item > 0:
            rows = np.vstack([rows, [item, 1]])
    return rows


def shrunk_arrays(x):
    rest, order = x, np.arange(len(x))
    while len(rest) and rest[0] < 5:
        rest, order = rest[1:], np.delete(order, 0)
    rest[:1] = 0
    return rest, order


def two_names(x):
    def note(target, item):
        target.append(item)

    state = SimpleNamespace()
    state.found = other = []
    for item in x:
        if item > 0:
            note(other, item)
    return state.found, other


PROGRAMS = [
    python_ints, mixed_types, promoted, pairs, monotonic_stack, breadth_first, by_levels, trajectory, copies, walked,
    made_in_a_branch, joined, emptied, of_two_statements, two_names, grown_array, shrunk_arrays,
]  # fmt: skip


@pytest.mark.parametrize("function", PROGRAMS)
def test_a_list_does_what_pythons_does(function, compiled_once):
    compiled_once(function, SETS, back_ends=["interpreter", "fused"])


def test_errors_are_a_lists(compiled_once):
    def last(x):
        kept = [item for item in x if item > 0]
        x[0] = 7
        return kept.pop()

    compiled_once(last, SETS, raises=...)


def test_a_list_outgrows_its_room_without_repeating_writes():
    def steps(n):
        path = []
        while n[0] > 0:
            n[0] -= 1
            path.append(n[0])
        return path

    check(steps, np.array([7000]), back_ends=["fused"])


def test_a_for_loop_gives_its_list_room_at_once():
    compiled = ix.jit(lambda x: [i for i in range(len(x)) if x[i]])
    assert compiled(np.ones(50_000, bool)) == [*range(50_000)]
    assert compiled.cache_info().misses == 1


def test_a_loop_too_long_to_unroll_stays_a_loop(monkeypatch):
    monkeypatch.setattr("ixir.frontend.tracing.budget.MOST_OPERATIONS", 500)

    def decay(x):
        norms = []
        for _ in range(900):
            x = x * 0.99
            norms.append(x[0])
        return np.array(norms).sum()

    check(decay, X, back_ends=["fused"], rtol=1e-12)
    np.testing.assert_allclose(ix.grad(decay)(X), decay(np.ones(1)) * np.eye(8)[0])


def test_the_callers_list_gets_its_items_even_from_a_loop_that_fails():
    def fit(model, x, picks):
        model.history.append("start")
        k = 0
        while x[picks[k]] > 0:
            model.history.append(x[picks[k]])
            k += 1

    for picks, raises in (([0, 2, 1], None), ([0, 2, 99], IndexError)):
        arguments = (lambda picks=picks: (SimpleNamespace(history=[1]), X.copy(), np.array(picks)),)
        assert_like_numpy(fit, *arguments, raises=raises, back_ends=["interpreter", "fused"])


def writes_to_an_item(x):
    states = []
    while x.max() > 1:
        x = x / 2
        states.append(x)
    x[0] = 0
    return np.array(states)


def appends_what_it_writes(x):
    states = []
    while x.max() > 1:
        x /= 2
        states.append(x)
    return np.array(states)


def writes_through_the_list(x):
    states = [x * 1]
    while states[-1].max() > 1:
        states.append(states[-1] / 2)
    states[0][0] = 0
    return np.array(states)


def returns_views(x):
    return [x[i : i + 1] for i in np.arange(4) if x[i] > 0]


def returns_an_item_twice(x):
    states = []
    while x.max() > 1:
        x = x / 2
        states.append(x)
    return states, x


def changes_an_item(x):
    rows = [[item, 0] for item in x if item > 0]
    rows[0][1] = 1
    return rows


def grows_while_walked(x):
    queue = [item for item in x if item > 0]
    for item in queue:
        if item > 5:
            queue.append(item / 2)
    return queue


def sorts(x):
    kept = [item for item in x if item > 0]
    kept.sort()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (writes_to_an_item, "a write to an array that is also in a list"),
        (appends_what_it_writes, "a write to an array that is also in a list"),
        (writes_through_the_list, "a write to an array that is also in a list"),
        (returns_views, "a list whose length depends on data"),
        (returns_an_item_twice, "share memory"),
        (changes_an_item, "a change to an item"),
        (grows_while_walked, "changes the length of the list"),
        (sorts, r"sort\(\) of a list"),
    ],
)
def test_what_a_copy_cannot_do_is_refused(function, message):
    x = X.copy()
    with pytest.raises(ix.TraceError, match=message):
        ix.jit(function)(x)
    np.testing.assert_array_equal(x, X)


def test_arms_that_leave_arrays_with_different_bounds(compiled_once):
    def grown(x, flags):
        kept = x[x > 2]
        for step in range(3):
            if flags[step]:
                kept = np.append(kept, step)
        return kept

    compiled_once(grown, [(np.arange(6), np.array(flags)) for flags in np.ndindex(2, 2, 2)])


@pytest.mark.parametrize("factor", [lambda x: np.int64(2), lambda x: (x > 0).sum(), lambda x: x[0]])
def test_a_scalar_does_not_multiply_a_dynamic_lists_items(factor):
    def repeated(x):
        return factor(x) * [i for i, v in enumerate(x) if v > 0]

    with pytest.raises(ix.TraceError, match="a scalar times a list"):
        ix.jit(repeated)(np.arange(5.0))
