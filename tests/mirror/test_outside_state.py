"""Nothing outside the function is frozen into its program, unless it is known to be pure."""

import dataclasses
import datetime
import decimal
import functools
import json
import math
import os
import statistics
import sys
import typing
from unittest import mock

import einops
import numpy as np
import pytest
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse.linalg
import scipy.special
from support.harness import assert_same, check

import ixir as ix

X = np.arange(1.0, 13).reshape(3, 4)
UNSET = object()
FIELDS = [("a", "i4"), ("b", "f8")]


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("np.memmap", lambda x: x + np.memmap(__file__, np.uint8, "r")[0]),
        ("samples", lambda x: x + statistics.NormalDist().samples(1)[0]),
        ("datetime.now", lambda x: x + datetime.datetime.now().second),
        ("json.load", lambda x: json.load(sys.stdin)),
        ("sys.getsizeof", lambda x: sys.getsizeof(x)),
        ("np.lib.npyio.DataSource", lambda x: np.lib.npyio.DataSource().exists("a")),
        ("np.seterr", lambda x: np.seterr(all="raise")),
        ("ndarray.tofile", lambda x: np.ones(2).tofile(os.devnull)),
        ("dtype", lambda x: np.zeros(2, FIELDS)["a"].sum()),
    ],
)
def test_a_call_that_is_not_allowed_is_refused(name, function):
    with pytest.raises(ix.TraceError, match=name):
        ix.jit(function)(X)


def test_what_is_pure_compiles():
    def function(x):
        window = scipy.signal.windows.hann(4) * np.kaiser(4, 2) * np.polynomial.legendre.leggauss(4)[1]
        table = scipy.linalg.toeplitz([1.0, 2, 3]) * scipy.special.comb(5, 2) * scipy.special.gamma(4)
        scale = statistics.NormalDist().inv_cdf(0.9) * float(decimal.Decimal("1.5")) * sys.float_info.radix
        return einops.rearrange(table @ x * window, "a (b c) -> c (a b)", c=2) * scale, scipy.special.softmax(x, axis=1)

    check(function, X, rtol=1e-14)


def test_memory_behind_an_array_interface_is_not_frozen():
    class Exported:
        def __init__(self, array):
            self.array, self.__array_interface__ = array, array.__array_interface__

    exported = Exported(X)
    assert_same(ix.jit(lambda: exported.array + 1)(), X + 1)
    with pytest.raises(ix.TraceError, match="__array_interface__"):
        ix.jit(lambda: np.asarray(exported) + 1)()


def test_a_patch_of_a_library_ends_with_its_block():
    compiled = ix.jit(lambda x: np.tanh(x) * math.pi)
    with mock.patch("numpy.tanh", np.sign), mock.patch("math.pi", 3):
        assert_same(compiled(X), np.sign(X) * 3)
    assert_same(compiled(X), np.tanh(X) * math.pi, rtol=1e-15)


def test_a_setting_is_read_again():
    compiled = ix.jit(lambda x: x * np.get_printoptions()["precision"] * float(decimal.Decimal(1) / 3))
    for digits in (2, 3):
        with np.printoptions(precision=digits), decimal.localcontext(prec=digits):
            assert_same(compiled(X), compiled.__wrapped__(X))


def test_a_named_tuples_default_array_is_read_again():
    table = np.ones(1)

    class Parameters(typing.NamedTuple):
        weights: np.ndarray = table

    compiled = ix.jit(lambda x: x * Parameters().weights)
    for table[0] in (1, 3):
        assert_same(compiled(X), X * table)


@dataclasses.dataclass(frozen=True)
class Size:
    rows: int


class Window:
    @functools.cache  # noqa: B019
    def buffer(self):
        return np.zeros(X.shape)


@pytest.mark.parametrize("key", [lambda x: x.shape, lambda x: Size(len(x)), lambda x: (np.float32, UNSET), None])
def test_a_cached_buffer_keeps_its_writes(key):
    buffer, window = functools.cache(lambda _: np.zeros(X.shape)), Window()

    def accumulate(x):
        total = buffer(key(x)) if key else window.buffer()
        total += x
        return total.sum()

    compiled = ix.jit(accumulate)
    assert [compiled(X), accumulate(X), compiled(X)] == [78, 156, 234]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({2: None}, {2.0: None}),
        ({2}, {2.0}),
        (frozenset({2}), frozenset({2.0})),
        ({(1, 0.0): None}, {(True, -0.0): None}),
        ({Size(2): None}, {Size(2.0): None}),
        ([range(0, 3, 2)], [range(0, 4, 2)]),
        ([decimal.Decimal("1.0")], [decimal.Decimal("1.00")]),
    ],
)
def test_equal_keys_of_another_kind_compile_again(first, second):
    compiled = ix.jit(lambda keys: [repr(key) for key in keys])
    for keys in (first, second):
        assert compiled(keys) == [*map(repr, keys)]


def test_identity_is_that_of_the_real_objects():
    default = (1.5, 2.5)

    def function(x, scale=UNSET, pair=default, rate=default[0]):
        return scale is UNSET, pair is default, rate is default[0]

    compiled = ix.jit(function)
    for args in ((), (object(), tuple([*default]), 0.5 * 3 + X.ndim - 2), (UNSET, default, default[0])):  # noqa: C409
        assert compiled(X, *args) == function(X, *args)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("scipy.ndimage.median_filter", lambda x: scipy.ndimage.median_filter(x, 3)),
        ("scipy.sparse.linalg.expm", lambda x: scipy.sparse.linalg.expm(x[:, :3])),
    ],
)
def test_a_refusal_names_the_call_as_it_is_written(name, function):
    def forgiving(x):
        try:
            return function(x)
        except Exception:
            return x

    with pytest.raises(ix.TraceError, match=rf"(?s)^ixir cannot compile `{name}`.*test_outside_state\.py"):
        ix.jit(forgiving)(X)


def test_another_packages_native_function_runs_once_on_each_call(tmp_path):
    cv2 = pytest.importorskip("cv2")
    path = str(tmp_path / "frame.png")

    def function(x):
        found = [item for item in x.ravel() if item > 3]  # the trace starts again for this
        return cv2.imread(path, 0) + len(found), cv2.getGaussianKernel(3, 1), cv2.getTickCount()

    compiled, ticks = ix.jit(function), []
    for shade in (1, 2, 3):
        cv2.imwrite(path, np.full((1, shade), shade, np.uint8))
        *results, tick = compiled(X)
        assert_same(results, [*function(X)][:2])
        ticks.append(tick)
    assert ticks[0] < ticks[1] < ticks[2]
    for refused in (lambda x: cv2.blur(x, (3, 3)), lambda x: cv2.randu(np.zeros(3), 0, 1)):
        with pytest.raises(ix.TraceError, match="`cv2"):
            ix.jit(refused)(X)


def test_a_native_generator_is_drawn_from_once_on_each_call():
    torch = pytest.importorskip("torch")

    def function(x):
        noise = np.asarray(torch.rand(4))
        return [item for item in x[0] + noise if item > 2]

    def draws(call):
        torch.manual_seed(0)
        return [call(X.astype(dtype)) for dtype in (float, float, "f4", float)]

    assert_same(draws(ix.jit(function)), draws(function))


def test_a_tensor_keeps_its_own_meanings():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X)

    def agreed(x):
        plain = x.numpy() if isinstance(x, torch.Tensor) else x
        return float((x[1:] * 2).T.reshape(-1).sum() + x.max()), plain.std(), np.asarray(x).repeat(2)

    for argument in (tensor, X):
        assert_same(ix.jit(agreed)(argument), agreed(argument), rtol=1e-15)
    for function in (lambda x: x.std(), lambda x: (x + 1)[0].repeat(2), lambda x: x.max(0), lambda x: x.size(0)):
        with pytest.raises(ix.TraceError, match="of a Tensor"):
            ix.jit(function)(tensor)
    with pytest.raises(ix.TraceError, match="negation"):
        ix.jit(agreed)(torch.tensor([1j]).conj().imag)
