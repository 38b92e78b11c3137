"""The indexing operations of `ixir`, traced and on plain arrays."""

import re

import numpy as np
import pytest
from support.harness import assert_same, check

import ixir as ix

X = np.arange(60.0).reshape(3, 4, 5)


def agrees(operation, reference, *args, **options):
    """The operation on plain arrays equals plain NumPy, and compiled it equals itself."""
    assert_same(operation(*(np.copy(x) for x in args)), reference(*(np.copy(x) for x in args)))
    check(operation, *args, **options)


def test_index_is_an_outer_product_that_keeps_the_rank():
    agrees(
        lambda x: ix.index(x, starts=[1], ends=[4], steps=[2], dims=[2], indices=[0, 0, 1, 2], index_dims=[0, 0, 1, 1]),
        lambda x: x[np.ix_([0, 0], [1, 2])][:, :, 1:4:2],
        X,
    )
    agrees(lambda x: ix.index(x, indices=[4, 1, -1], index_dims=[2, 0, -1]), lambda x: x[[1]][:, :, [4, -1]], X)
    agrees(lambda x: ix.index(x, starts=[-2], ends=[99], dims=[-2]), lambda x: x[:, -2:], X)
    agrees(lambda x: ix.index(x), lambda x: x, X)


def test_index_takes_run_time_positions_and_bounds():
    def pick(x, positions, start):
        return ix.index(x, starts=[start], ends=[start + 2], dims=[1], indices=positions, index_dims=[0, 2, 2])

    jitted = ix.jit(pick)
    for positions, start in (([2, 0, 4], 1), ([0, -1, 1], 3)):
        expected = X[positions[:1], start : start + 2][:, :, positions[1:]]
        assert_same(jitted(X, np.array(positions), start), expected)
    assert jitted.cache_info().misses == 1


@pytest.mark.parametrize(
    "key",
    [np.s_[::-1], np.s_[1:9:2, ::-2], np.s_[2:0:-1, :, 4::-3], np.s_[2:1, []], np.s_[[2, -3], 1:], np.s_[:, -9::-1]],
    ids=str,
)
def test_a_static_attribute_gives_the_same_selection(key):
    text = ix.trace(lambda x: x[key].copy(), X).mlir()
    (attribute,) = re.findall(r"ixir\.index = \{(.*?)\}", text)
    fields = re.findall(r"(\w+) = array<i64:? ?(.*?)>", attribute)
    schema = {name: [int(n) for n in numbers.split(",") if n] for name, numbers in fields}
    assert schema.pop("operand_dims") == schema.pop("dynamic_dims") == []
    assert_same(ix.index(X, **schema), X[key])


@pytest.mark.parametrize("as_argument", [False, True])
def test_a_list_of_200_000_indices_is_ordinary(as_argument):
    positions = np.random.default_rng(0).integers(-60, 60, 200_000).tolist()
    x = X.ravel()
    if as_argument:
        gather = ix.jit(lambda x, chosen: x[chosen])
        assert all(np.array_equal(gather(x, chosen), x[chosen]) for chosen in (positions, positions[::-1]))
        assert gather.cache_info().misses == 1
    else:
        check(lambda x: ix.index(x, indices=positions, index_dims=[0] * len(positions)), x)
        program = ix.trace(lambda x: x[positions], x)
        assert f"indices = array<i64: {', '.join(str(p % 60) for p in positions)}>" in program.mlir()
        assert len(str(program)) < 1000


def test_oindex_reads():
    rows, mask = np.array([2, 0]), np.array([True, False, True, True, False])
    agrees(lambda x, i, m: ix.oindex(x)[i, :, m], lambda x, i, m: x[i][:, :, m], X, rows, mask)
    agrees(lambda x, i: ix.oindex(x)[1, i, [0, 4, 4]], lambda x, i: x[1][i][:, [0, 4, 4]], X, rows)
    agrees(lambda x, i: ix.oindex(x)[..., None, i], lambda x, i: x[..., None, :][..., i], X, rows)
    agrees(lambda x, i: ix.oindex(x)[i, 1:, i], lambda x, i: x[i][:, :, 1:][..., i], X, np.array([[0, 1], [2, 2]]))
    agrees(lambda x: ix.oindex(x)[1, ::2], lambda x: x[1, ::2], X)


def test_oindex_writes():
    def write(x, i, v):
        ix.oindex(x)[i, 1:, [4, 0]] = v
        ix.oindex(x)[0, [3], i] = -1
        ix.oindex(x)[:, i, 2] = [7, 8]
        return x

    def reference(x, i, v):
        x[np.ix_(i, [1, 2, 3], [4, 0])] = v
        x[0, 3, i] = -1
        x[:, i, 2] = [7, 8]
        return x

    agrees(write, reference, X, np.array([2, 1]), -np.arange(6.0).reshape(3, 2))


def test_select_is_a_view_even_at_a_run_time_position():
    def write(x, i):
        doubled = x * 2
        ix.select(doubled, 1, i)[...] = 0
        ix.select(ix.select(x, -1, i), 0, 0)[1:] = -1
        return doubled, ix.select(x, 0, i), ix.select(x[0, 0], 0, i)

    def reference(x, i):
        doubled = x * 2
        doubled[:, i] = 0
        x[0, 1:, i] = -1
        return doubled, x[i], x[0, 0, i, ...]

    agrees(write, reference, X, np.array(-2))
    check(write, X, 1)


def test_index_select_copies():
    agrees(lambda x, i: ix.index_select(x, 1, i), lambda x, i: np.take(x, i, 1), X, np.array([3, 3, -4]))
    agrees(lambda x: ix.index_select(x, -1, []), lambda x: x[..., :0], X)


def test_permuted_dims_writes_to_its_parent():
    @ix.jit
    def write(x):
        ix.PermutedDims(x, (1, 0))[2, 3] = 2

    x, expected = np.ones((4, 4)), np.ones((4, 4))
    expected[3, 2] = 2
    write(x)
    assert_same(x, expected)


def test_materialize_is_fresh_and_c_ordered():
    def copy(x):
        return ix.materialize(ix.PermutedDims(x, (2, 0, 1)))

    agrees(copy, lambda x: x.transpose(2, 0, 1), X)
    assert copy(X).flags.c_contiguous and ix.jit(copy)(X).flags.c_contiguous
    check(lambda x: ix.materialize(x), X)


def test_view_aliases_or_raises():
    def write(x):
        flat = ix.view(x[1:], (-1, 2))
        flat[3] = -1
        return flat

    check(write, X)
    check(lambda x: ix.view(x.T, (-1,)), X, raises=ValueError)
    check(lambda x: ix.view(x, (7, -1)), X, raises=ValueError)


def test_type_as():
    agrees(ix.type_as, lambda x, other: x.astype(np.int8), X, np.zeros(1, np.int8))
    check(ix.type_as, X, X[0])
    assert len(str(ix.trace(ix.type_as, X, X[0])).splitlines()) == 2


def test_masked_fill():
    mask = np.array([True, False, False, True, False])
    agrees(lambda x, m: ix.masked_fill(x, m, -np.inf), lambda x, m: np.where(m, -np.inf, x), X, mask)
    agrees(
        lambda x, m, v: ix.masked_fill(x, m, v, nonzero=True),
        lambda x, m, v: np.where(m != 0, v, x).astype(np.float32),
        X.astype(np.float32),
        np.array([[0.5], [0.0], [np.nan], [-0.0]]),
        np.array(2.5),
    )
    check(ix.masked_fill, X.astype(np.int8), mask, 7)
    check(ix.masked_fill, X.astype(np.int8), mask, 700, raises=OverflowError)
    check(ix.masked_fill, X, mask[1:], 0, raises=ValueError)


def test_masked_select():
    mask = np.array([[True], [False], [True], [True]])
    agrees(ix.masked_select, lambda x, m: x[np.broadcast_to(m, x.shape)], X, mask)
    agrees(ix.masked_select, lambda x, m: np.tile(x, 3), X[0, 0], mask)
    check(ix.masked_select, X, mask * 1.0, raises=TypeError)


def scattered(data, indices, updates, axis, reduction):
    out, arrivals = data.copy(), {}
    for place in np.ndindex(indices.shape):
        target = [*place]
        target[axis] = indices[place] % data.shape[axis]
        arrivals.setdefault(tuple(target), [data[tuple(target)].item()]).append(updates[place].item())
    for target, items in arrivals.items():
        mean = sum(items) // len(items) if data.dtype.kind == "i" else sum(items) / len(items)
        results = {"none": items[-1], "add": sum(items), "mul": np.prod(items), "min": min(items), "max": max(items)}
        out[target] = np.array({**results, "mean": mean}[reduction]).astype(out.dtype)
    return out


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max", "mean"])
@pytest.mark.parametrize(("dtype", "axis"), [(np.float64, 0), (np.int8, -1)])
def test_scatter_elements(reduction, dtype, axis):
    data = np.array([[100, -7, 3], [4, 5, -120], [1, 2, 9]], dtype)
    indices, updates = np.array([[0, 0], [0, -1]]), np.array([[90, 121], [-3, -128]], dtype)
    agrees(
        lambda *args: ix.scatter_elements(*args, axis=axis, reduction=reduction),
        lambda *args: scattered(*args, axis, reduction),
        data,
        indices,
        updates,
    )


def test_scatter_traces_to_the_same_operation():
    args = X[0], np.array([[1, 0, 3]]), np.array([[-1.0, -2.0, -3.0]])
    old, new = (str(ix.trace(f, *args)).splitlines()[1:] for f in (ix.scatter, ix.scatter_elements))
    assert [line.partition("#")[0] for line in old] == [line.partition("#")[0] for line in new]
    check(lambda *a: ix.scatter_elements(*a, reduction="sum"), *args, raises=ValueError)
    check(ix.scatter, X[0], np.array([[4]]), np.array([[1.0]]), raises=IndexError)
    check(ix.scatter, X[0], np.array([[1]]), np.array([[1.0, 2.0]]), raises=ValueError)


def test_upsample_nearest():
    image = X.reshape(1, 3, 4, 5)
    agrees(lambda x: ix.upsample_nearest(x, 2), lambda x: x.repeat(2, 2).repeat(2, 3), image)
    agrees(lambda x: ix.upsample_nearest(x, (1, 3)), lambda x: x.repeat(3, 3), image)
    agrees(lambda x: ix.upsample_nearest(x, 1), lambda x: x, X)
    check(lambda x: ix.upsample_nearest(x, (2, 2)), X, raises=ValueError)
    check(lambda x: ix.upsample_nearest(x, 0), X, raises=ValueError)
