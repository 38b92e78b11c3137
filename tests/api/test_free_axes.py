"""One program for many shapes, and memory that follows the lengths that a call really has."""

import logging

import numpy as np
import pytest
import scipy.sparse
from support.guard_pages import compilations
from support.harness import assert_same

import ixir as ix


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def standardise(x):
    return (x - x.mean(0)) / (x.std(0) + 1)


@pytest.mark.parametrize(("dynamic", "expected"), [(None, 2), (True, 1), (False, 4)])
def test_the_argument_decides_when_an_axis_becomes_free(dynamic, expected):
    assert compilations(standardise, lambda n: [normal(n, 3)], [20, 21, 900, 20, 5], dynamic=dynamic) == expected


def test_a_bad_argument_is_rejected():
    with pytest.raises(TypeError, match="dynamic must be"):
        ix.jit(standardise, dynamic="yes")


def test_forty_lengths_up_to_a_million_take_four_programs():
    lengths = np.geomspace(10, 1_000_000, 40).astype(int)
    assert compilations(lambda x: (np.sort(x) * x).sum(), lambda n: [normal(n)], lengths) == 4


def blur(image):
    image[1:-1, 1:-1] = (image[:-2, 1:-1] + image[2:, 1:-1] + image[1:-1, :-2] + image[1:-1, 2:]) / 4
    return image.T.sum(1), image[::2]


LAYOUTS = {
    "dense": lambda n: normal(n, 2 * n + 1),
    "fortran": lambda n: normal(n, 2 * n + 1).T,
    "crop": lambda n: normal(n + 5, 3 * n)[2:-3, 1 : 2 * n + 2],
    "reversed": lambda n: normal(n, 4 * n + 2)[::-1, ::-2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides_are_free_with_their_axes(layout):
    assert compilations(blur, lambda n: [LAYOUTS[layout](n)], [40, 4, 17, 90], dynamic=True) == 1


def attention(x):
    scores = x @ x.T + (1 - np.tri(len(x))) * -1e10
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ x


def states(x):
    h, seen = np.zeros(4), []
    for row in x:
        h = np.tanh(h + row[:4])
        seen.append(h)
    return np.stack(seen)


def power_iteration(a):
    x = np.ones(a.shape[0])
    for _ in range(8):
        x = a @ (a.T @ x)
        x /= np.linalg.norm(x)
    return x


def edit_table(a):
    table = np.zeros((a.shape[0] + 1, a.shape[1] + 1))
    for i, j in np.ndindex(a.shape):
        table[i + 1, j + 1] = a[i, j] + min(table[i, j + 1], table[i + 1, j])
    return table[-1]


def recurrence(x):
    total = 0.0
    for i in range(len(x)):
        total = np.tanh(total + x[i, 0])
    return total


def k_means(points):
    centres = points[:3] * np.arange(3)[:, None]
    for _ in range(3):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(axis=1)
        centres = np.array([points[labels == j].sum(axis=0) for j in range(len(centres))])
    return centres


def shifted_windows(image):
    (h, w), padded, total = image.shape, np.pad(image, 6, mode="edge"), 0 * image
    for dy in range(-6, 7):
        total = total + dy * padded[6 + dy : 6 + dy + h, 3 : 3 + w]
    return total


def suppress(boxes):
    order, keep = boxes[:, 0].argsort()[::-1], []
    while order.size > 0:
        keep.append(order[0])
        order = order[1:][np.abs(boxes[order[1:], 1] - boxes[order[0], 1]) > 0.2]
    return np.array(keep)


PROGRAMS = {
    "attention": attention,
    "a list": states,
    "a carried array": power_iteration,
    "a table": edit_table,
    "reshapes": lambda x: x.reshape(x.shape[1], -1).T + x.ravel()[: x.size // 2].sum(),
    "a share of the rows": lambda x: np.ones(int(0.8 * len(x))) * x[0, 0],
    "rolls": lambda x: np.roll(x, (1, -2), (0, 1)) + np.roll(x, 3, 1) * np.roll(x[::-1], -1, 0),
    "a reshaped transpose": lambda x: (x[:, None] * x[0, :3, None]).T.reshape(-1) * 2,
    "a list in a loop": k_means,
    "shifted windows": shifted_windows,
    "a shrinking array": suppress,
    "sorts": lambda x: (np.argsort(x, 0), np.median(x, 1)),
    "a mask": lambda x: x[x[:, 0] > 0].T,
    "lapack": lambda x: np.linalg.solve(x @ x.T + np.eye(len(x)), x),
    "a gradient": ix.grad(lambda x: attention(x).sum()),
    "a loop's gradient": ix.grad(recurrence),
    "a map": ix.vmap(lambda row: np.outer(row, row).sum(0)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_one_program_serves_each_shape(name):
    assert compilations(PROGRAMS[name], lambda n: [normal(n, n + 7)], [30, 9, 130], dynamic=True) == 1


def test_an_integer_that_gives_a_size_is_free():
    def padded(x, n):
        return np.pad(x, (0, n - len(x))) + np.arange(n)

    assert compilations(padded, lambda n: [normal(5), n], range(10, 20)) == 2


def test_a_captured_array_is_free():
    held = {}
    jitted = ix.jit(lambda: held["table"].sum(0))
    for n in range(3, 9):
        held["table"] = np.ones((n, 2))
        assert_same(jitted(), np.full(2, float(n)))
    assert jitted.cache_info().misses == 2


def test_the_pieces_of_a_fallback_have_free_axes():
    def with_a_set(x):
        y = np.exp(np.sin(x) * np.cos(x)) + np.tanh(x) * x
        return len({float(y[0])}) + np.sqrt(np.abs(y * y + x) + np.exp(y) * np.sin(y))

    few, many = (
        compilations(with_a_set, lambda n: [normal(n)], range(90_000, 90_000 + k), fallback=True) for k in (3, 6)
    )
    assert 0 < few == many


def test_errors_and_short_axes_are_numpys():
    def combine(x, y):
        x[0] = 7
        return (x + y)[4]

    pairs = {0: (6, 6), 1: (9, 9), 2: (9, 8), 3: (3, 3), 4: (9, 1), 5: (0, 0), 6: (1, 9)}
    compilations(combine, lambda k: [*map(normal, pairs[k])], pairs)
    jitted = ix.jit(combine, dynamic=True)
    jitted(normal(9), normal(9))
    with pytest.raises(ValueError, match=r"shapes \(9,\) \(8,\)"):
        jitted(normal(9), normal(8))


def test_a_short_part_follows_numpys_special_rules():
    """Of no elements, `bincount` gives integers even with weights."""
    compilations(lambda i, w: np.bincount(i[3:], w[3:]), lambda n: [np.arange(n), normal(n)], [9, 3, 4], dynamic=True)


def test_a_sparse_product_in_a_loop_takes_any_size():
    def powers(a, x):
        while x.sum() < 1e6:
            x = a @ x
        return x

    compilations(powers, lambda n: [scipy.sparse.csr_array(np.tri(n) * 2), np.ones(n)], [4, 5, 6])


def test_an_index_that_only_looks_safe_is_checked():
    def differences(x):
        i = np.arange(len(x))
        return x[2 * (i[:, None] - i)]

    compilations(differences, lambda n: [normal(n)], [5], dynamic=True)


def test_the_log_says_why_a_length_is_static(caplog):
    def named(x):
        return x * len(str(len(x)).zfill(len(x)))

    with caplog.at_level(logging.INFO, "ixir"):
        assert compilations(named, lambda n: [normal(n, 2)], [3, 4, 5]) == 3
    (line,) = (message for message in caplog.messages if message.startswith("specialising"))
    assert "axis 0 of `x`" in line and "test_free_axes.py" in line


def test_a_call_gets_the_same_program_whatever_came_before():
    total, x = ix.jit(np.sum), normal(100_003).astype(np.float32)
    first = total(x)
    total(x[1:])
    assert total(x) == first and "run-time" not in total.explain()


def test_a_free_program_keeps_threads_and_blas():
    jitted = ix.jit(attention, dynamic=True)
    jitted(normal(64, 32))
    assert "BLAS" in jitted.explain() and "threaded where the run-time size is large" in jitted.explain()


def test_a_back_end_on_static_shapes_specialises():
    assert compilations(standardise, lambda n: [normal(n, 3)], [4, 5], dynamic=True, dialect="stablehlo") == 2


def test_rows_less_their_maxima_are_not_stored():
    def loss(logits, labels):
        shifted = logits - logits.max(-1, keepdims=True)
        return (shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))[np.arange(len(labels)), labels].mean()

    jitted = ix.jit(loss, dynamic=True)
    jitted(normal(50, 300), np.arange(50))
    assert "inlining would" not in jitted.explain()


def class_means(points, centres):
    for _ in range(5):
        labels = np.linalg.norm(points[:, None] - centres, axis=2).argmin(1)
        centres = np.array([points[labels == j].mean(0) for j in range(len(centres))])
    return centres


def test_a_list_with_an_item_for_each_of_a_free_axis_has_that_length():
    jitted, points = ix.jit(class_means, dynamic=True), np.random.default_rng(0).normal(size=(20_000, 4))
    for size, count in (20_000, 10), (300, 3):
        args = points[:size], points[:count]
        np.testing.assert_allclose(jitted(*args), class_means(*args))
    assert "unrolled" not in jitted.explain() and jitted.cache_info().misses == 1
