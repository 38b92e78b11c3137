"""Arrays that stay on the device: ixir's own, and other libraries' through DLPack and the CUDA array interface."""

import ctypes
import gc
import types

import numpy as np
import pytest
from support.gpu_harness import DEVICE, jit, own_simulator, whole

import ixir as ix
from ixir.frontend.memory import dlpack
from ixir.frontend.memory.host import address


def there(array):
    return ix.to_device(array, DEVICE)


def assert_there(got, expected):
    assert type(got) is ix.DeviceArray
    np.testing.assert_array_equal(np.asarray(got), expected, strict=True)


class Tensor:
    """Another library's array, which offers only DLPack."""

    def __init__(self, array, versioned=True):
        self._array, self._versioned, self.streams = array, versioned, []

    def __dlpack_device__(self):
        return dlpack.CUDA, 0

    def __dlpack__(self, *, stream, **version):
        if version and not self._versioned:
            raise TypeError("unexpected keyword")
        self.streams.append(stream)
        capsule = self._array.__dlpack__(stream=stream, **version)
        dlpack.device_type(capsule).value = dlpack.CUDA
        return capsule


def with_interface(array, **changes):
    described = {"version": 3, "shape": array.shape, "strides": array.strides, "typestr": array.dtype.str}
    interface = {**described, "data": (array.address, False), **changes}
    return types.SimpleNamespace(owner=array, __cuda_array_interface__=interface)


def test_writes_are_in_place_and_results_stay():
    def f(x, rows, scale):
        x[rows] += scale
        return {"sums": x.sum(0), "view": x[1:, ::-1], "kept": x[x > 2], "total": x.sum(), "itself": x}

    x, rows = whole(40, 50), np.array([3, 5])
    given = there(x)
    got, expected = jit(f)(given, rows, 2.0), f(x, rows, 2.0)
    for name in ("sums", "view", "kept"):
        assert_there(got[name], expected[name])
    assert got["total"] == expected["total"] and type(got["total"]) is np.float32
    assert got["itself"] is given
    assert got["view"].address == given.address + 99 * 4
    assert_there(given, x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.zeros_like(x),
        lambda x: x.T * 2,
        lambda x: x.view(np.int32),
        lambda x: x[x[:, 0] > 0][:, ::2] + 1,
        lambda x: x[:, x[0] > 1].T.copy(),
        lambda x: x[:0] + 1,
        lambda x: np.broadcast_to(x[0] + 1, (3, 7)),
    ],
)
def test_results_of_any_layout(f):
    x = whole(6, 7)
    assert_there(jit(f)(there(x)), f(x))


def test_views_and_empty_arrays_as_arguments():
    def f(x, empty):
        x += 1 + empty.sum()

    x = whole(6, 7)
    given = there(x)
    jit(f)(given[::-2, 1:4], given[:0])
    f(x[::-2, 1:4], x[:0])
    assert_there(given, x)


def test_an_objects_state_stays_on_the_device():
    class Model:
        def step(self, x):
            self.weights = self.weights - x
            self.steps += 1

    model = Model()
    model.weights, model.steps = there(np.ones(3)), there(np.array(0))
    step = jit(Model.step)
    for _ in range(3):
        step(model, np.ones(3))
    assert_there(model.weights, np.full(3, -2.0))
    assert_there(model.steps, np.array(3))
    assert step.cache_info().misses == 1


def test_a_length_that_outgrows_its_room_repeats_no_write():
    def f(calls, labels):
        calls += 1
        return np.bincount(labels)

    calls, labels = there(np.zeros(2)), np.array([1, 70_000])
    assert_there(jit(f)(calls, there(labels)), np.bincount(labels))
    assert_there(calls, np.ones(2))


def test_a_failing_operation_writes_nothing():
    def f(x, i):
        x[0] = 9
        x[i] = 5

    x = there(np.zeros(4))
    with pytest.raises(IndexError, match="index 4"):
        jit(f)(x, there(np.array([1, 4, 2])))
    assert_there(x, np.array([9.0, 0, 0, 0]))


def test_the_same_function_takes_host_and_device_arrays():
    f, x = jit(lambda x: x + 1), whole(5)
    assert [type(f(given)) for given in (x, there(x), x)] == [np.ndarray, ix.DeviceArray, np.ndarray]
    assert_there(ix.trace(f, x).compile(device=DEVICE)(there(x)), x + 1)


@pytest.mark.parametrize("offer", [Tensor, with_interface])
def test_another_librarys_array_is_used_in_place(offer):
    def f(pair):
        pair[0][...] += pair[1]
        return pair[0] * 2

    x = whole(8, 6)
    memory, compiled = there(x), jit(f)
    for _ in range(2):
        assert_there(compiled([offer(memory[::2, 1:]), np.float32(1)]), f([x[::2, 1:], np.float32(1)]))
    assert_there(memory, x)
    assert compiled.cache_info().misses == 1


def test_a_dlpack_producer_is_told_the_stream_and_an_old_one_is_read_only():
    tensor = Tensor(there(np.ones(3)), versioned=False)
    assert_there(jit(lambda x: x + 1)(tensor), np.full(3, 2.0))
    assert set(tensor.streams) == {dlpack.LEGACY_STREAM}
    with pytest.raises(ValueError, match="read-only"):
        jit(lambda x: x.fill(0))(tensor)


def test_work_on_the_producers_stream_comes_first():
    array = there(np.zeros(64, np.uint8))
    gpu, non_blocking = array.gpu(), 1
    with gpu.current():
        stream = gpu.driver.get(ctypes.c_void_p, "cuStreamCreate", non_blocking)
        gpu.driver("cuMemsetD8Async", array.address, 3, 64, stream)
    assert jit(lambda x: x.sum())(with_interface(array, stream=stream)) == 192


def test_an_exported_capsule_keeps_its_memory():
    result = jit(lambda x: x + 1)(there(np.zeros(777)))
    first, ghost = result.address, dlpack.ghost(result)
    del result
    gc.collect()
    assert address(ghost) == first
    assert all(array.address != first for array in [there(np.zeros(777)) for _ in range(4)])


def test_numpy_takes_a_device_array_only_as_a_copy():
    array = there(np.arange(3.0))
    with pytest.raises((RuntimeError, BufferError), match="device"):
        np.from_dlpack(array)
    with pytest.raises(TypeError):
        np.ones(3) + array
    with pytest.raises(TypeError, match="integers and slices"):
        array[[0, 1]]
    assert_there(array[1], np.array(1.0))


def test_copies_and_views_of_a_device_array():
    x = whole(4, 6)
    array = there(x)
    kept = array[::-1, ::2].copy()
    jit(lambda x: x.fill(0))(array)
    assert_there(kept, x[::-1, ::2])
    assert_there(kept.reshape((2, -1)), x[::-1, ::2].reshape(2, -1))
    assert_there(kept.astype(int), x[::-1, ::2].astype(int))
    assert (len(kept), kept.ndim, kept.size, repr(kept)) == (4, 2, 12, "ixir.DeviceArray(shape=(4, 3), dtype=float32)")
    with pytest.raises(TypeError, match="inside a jitted function"):
        array[0] = 1


def test_an_array_on_real_hardware_describes_itself_to_other_libraries():
    device, jit = own_simulator()
    array = device.from_host(whole(4, 6))
    assert array.__dlpack_device__() == (dlpack.EXTENSION, 0) and not hasattr(array, "__cuda_array_interface__")
    device.name = "cuda"
    assert array.__dlpack_device__() == (dlpack.CUDA, 0)
    capsule = array.__dlpack__()
    assert dlpack.device_type(capsule).value == dlpack.CUDA
    assert array.__cuda_array_interface__["strides"] is None
    offered = types.SimpleNamespace(__cuda_array_interface__=array[1:, ::2].__cuda_array_interface__)
    assert_there(jit(lambda x: x + 1)(offered), whole(4, 6)[1:, ::2] + 1)

    del array, capsule
    device.driver.calls.clear()
    assert len({array.address for array in [device.from_host(whole(4, 6)) for _ in range(4)]}) == 4
    assert device.driver.calls["cuCtxSynchronize"] == 1  # before shared memory is used again


def test_what_cannot_be_done_in_place_is_refused():
    def shift(x, y):
        x[...] = y

    array, host = there(np.arange(9.0)), np.zeros(9)
    with pytest.raises(ix.TraceError, match="`x`, a device array that overlaps `y`"):
        jit(shift)(array[1:], array[:-1])
    with pytest.raises(ix.TraceError, match="`x`, an array on a GPU, for the device 'cpu'"):
        ix.jit(shift)(array, host)
    with pytest.raises(ix.TraceError, match="not aligned"):
        jit(shift)(with_interface(array[1:], data=(array.address + 1, False)), 0)
    with pytest.raises(ix.TraceError, match="mask"):
        jit(shift)(with_interface(array, mask=array), 0)
    with pytest.raises(ValueError, match="`x` is not in the memory of the device"):
        jit(shift)(with_interface(array, data=(address(host), False)), 0)
    with pytest.raises(ValueError, match="read-only"):
        jit(shift)(with_interface(array, strides=(0,)), 0)
    assert_there(array, np.arange(9.0))


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")

    def f(x):
        x += 1
        return x.T * 2

    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(2000, 3000, device="cuda")
        result = torch.from_dlpack(jit(f)(x))
        assert result.is_cuda and result.shape == (3000, 2000) and (result == 4).all() and (x == 2).all()


@pytest.mark.parametrize(
    ("options", "is_copied"),
    [({}, False), ({"copy": False}, False), ({"copy": True}, True), ({"dl_device": (dlpack.CPU, 0)}, True)],
)
def test_a_capsule_says_whether_it_holds_a_copy(options, is_copied):
    def flags(capsule):
        return ctypes.c_uint64.from_address(dlpack._pointer(capsule, b"dltensor_versioned") + 24).value

    array = ix.to_device(np.arange(4.0), "cuda-sim")
    expected = flags(np.arange(4.0).__dlpack__(max_version=(1, 0), copy=is_copied))
    assert flags(array.__dlpack__(max_version=(1, 0), **options)) == expected == 2 * is_copied
    assert dlpack._name(array.__dlpack__(**options)) == b"dltensor"
