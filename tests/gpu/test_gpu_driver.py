"""The host side against the simulated driver: what it calls, and what it does when a call fails."""

import ctypes
import gc
import re
import signal
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from importlib import resources

import numpy as np
import pytest
from support.gpu_harness import jit, nvidia_file, own_simulator, whole

import ixir as ix
from ixir.runners.cuda import device as devices
from ixir.runners.cuda import hardware, host, ptx
from ixir.runners.cuda.driver import SIGNATURES, CudaConstant, DriverError, Result
from ixir.runners.cuda.simulator.driver import SimulatedDriver

HANDLES = {"CUcontext", "CUstream", "CUevent", "CUmodule", "CUfunction"}
NUMBERS = {
    "unsigned int": ctypes.c_uint,
    "unsigned char": ctypes.c_ubyte,
    "size_t": ctypes.c_size_t,
    "CUdeviceptr": ctypes.c_uint64,
    **dict.fromkeys(("int", "CUdevice", "CUresult", "CUdevice_attribute", "CUpointer_attribute"), ctypes.c_int),
}


@pytest.fixture(scope="module")
def header():
    path = nvidia_file("cu*/include/cuda.h") or pytest.skip("cuda.h comes with the package nvidia-cuda-runtime")
    return re.sub(r"/\*.*?\*/", "", path.read_text(errors="replace"), flags=re.DOTALL)


def declared(header, symbol):
    """The parameters of the function that a C program reaches through this symbol."""
    name = symbol.removesuffix("_v2")
    renamed = re.search(rf"#define {name} +(?:__CUDA_API_PT\w+\()?(\w+)", header)
    assert (renamed[1] if renamed else name) == symbol
    parameters = re.search(rf"CUresult CUDAAPI {name}\(([^)]*)\);", header)[1]
    kinds = [
        " ".join(part.split()[:-1]) if "*" not in part else "*" for part in parameters.split(",") if part != "void"
    ]
    return tuple(ctypes.c_void_p if kind in {"*", *HANDLES} else NUMBERS[kind] for kind in kinds)


def test_signatures_are_those_of_cuda_h(header):
    assert {symbol: declared(header, symbol) for symbol in SIGNATURES} == SIGNATURES


def test_the_native_host_code_declares_what_cuda_h_does(header):
    source = resources.files("ixir.runners.cuda").joinpath("host.mlir").read_text()
    found = re.findall(r"llvm\.func @(cu\w+)\((.*)\) -> i32", source)
    assert len(found) == 3
    for symbol, parameters in found:
        kinds = ("!llvm.ptr" if k is ctypes.c_void_p else f"i{8 * ctypes.sizeof(k)}" for k in declared(header, symbol))
        assert parameters == ", ".join(kinds)


def test_constants_are_those_of_cuda_h(header):
    for prefix, members in (("CUDA_ERROR_", Result), ("CU_", CudaConstant)):
        for name, value in members.__members__.items():
            assert int(re.search(rf"\b{prefix}{name}\s*=\s*(\w+)", header)[1], 0) == value, name
    assert re.search(r"#define CU_STREAM_LEGACY +\(\(CUstream\)0x1\)", header)


def program(x, rows, n):
    def body(i, total):
        x[rows] += 1
        return total + x.sum(0)

    return ix.while_loop(lambda t: t.max() > 9, lambda t: t / 2, ix.fori_loop(0, n, body, np.zeros(40, np.float32)))


def arguments():
    return whole(30, 40), np.array([1, 2]), np.array(2)


def test_a_warm_call_loads_and_allocates_nothing_and_waits_only_at_its_end():
    device, jit = own_simulator()
    f, x, rows = jit(lambda x, rows: np.sort(x[rows].sum(0)) @ x.T), whole(30, 40), np.arange(20)
    f(x, rows)
    device.driver.calls.clear()
    np.testing.assert_array_equal(f(x, rows), np.sort(x[rows].sum(0)) @ x.T)
    calls = device.driver.calls
    assert calls.pop("cuLaunchKernel") > 4
    assert calls == {
        "cuCtxPushCurrent_v2": 1,
        "cuMemcpyHtoDAsync_v2": 2,
        "cuMemsetD8Async": 1,
        "cuMemcpyDtoHAsync_v2": 2,  # the status, and the result
        "cuStreamSynchronize": 2,
        "cuCtxPopCurrent_v2": 1,
    }


def test_every_call_that_fails_becomes_an_exception_and_the_next_run_is_right():
    device, jit = own_simulator()
    f, driver = jit(program), device.driver
    expected = f(*arguments())
    np.testing.assert_array_equal(expected, program(*arguments()))
    driver.calls.clear()
    f(*arguments())
    for name, count in dict(driver.calls).items():
        for after in range(count if name != "cuCtxPopCurrent_v2" else 0):
            driver.fail(name, Result.UNKNOWN, after=after)
            with pytest.raises(ix.DeviceError, match=f"{name} failed with CUDA_ERROR_UNKNOWN"):
                f(*arguments())
    np.testing.assert_array_equal(f(*arguments()), expected)


@pytest.mark.parametrize("name", ["cuModuleLoadDataEx", "cuModuleGetFunction", "cuMemAlloc_v2"])
def test_a_failure_while_loading(name):
    device, jit = own_simulator()
    f = jit(lambda x: x + 1)
    device.driver.fail(name, 4321)
    with pytest.raises(DriverError, match=f"{name} failed with the unknown error 4321"):
        f(np.ones(3))
    assert f(np.ones(3)).tolist() == [2, 2, 2]


def test_a_failed_launch_ends_a_long_loop():
    device, jit = own_simulator()
    device.driver.fail("cuLaunchKernel", Result.LAUNCH_FAILED, after=5)
    with pytest.raises(DriverError, match="cuLaunchKernel failed with CUDA_ERROR_LAUNCH_FAILED"):
        jit(program)(*arguments()[:2], np.array(10**15))


def test_ctrl_c_ends_a_long_loop_on_the_simulator():
    device, jit = own_simulator()
    f, launch = jit(program), device.driver.cuLaunchKernel

    def interrupted(*given):
        if device.driver.calls["cuLaunchKernel"] == 99:
            signal.raise_signal(signal.SIGINT)
        launch(*given)

    device.driver.cuLaunchKernel = interrupted
    with pytest.raises(KeyboardInterrupt):
        f(*arguments()[:2], np.array(10**15))
    np.testing.assert_array_equal(f(*arguments()), program(*arguments()))


def test_the_native_host_code_runs_signal_handlers_in_a_loop(monkeypatch):
    # The simulator's Python would take a real signal first, so stand in for a handler that raises.
    monkeypatch.setitem(host._PYTHON, "PyErr_CheckSignals", ctypes.pythonapi.PyErr_BadArgument)
    with pytest.raises(TypeError, match="bad argument"):
        own_simulator()[1](program)(*arguments()[:2], np.array(10**15))


def test_idle_memory_is_given_back_before_the_device_is_called_full():
    _, jit = own_simulator(memory=100_000)
    f = jit(lambda x: x.__iadd__(1))
    for size in (9000, 10_000, 11_000):
        assert f(np.zeros(size)).sum() == size
    with pytest.raises(MemoryError, match="the GPU has no room"):
        f(x := np.zeros(20_000))
    assert not x.any()


def test_the_pool_is_capped_and_modules_are_unloaded(monkeypatch):
    monkeypatch.setattr(devices, "MOST_IDLE_BYTES", 20_000)
    device, jit = own_simulator()
    jit(lambda x: x + 1)(np.zeros(10_000))
    gc.collect()
    with device.current():
        pass
    assert device.driver.memory.used <= 20_000
    assert device.driver.calls["cuModuleUnload"] == 1


def test_threads_share_a_program():
    f = jit(lambda x: np.sort(x, 0).sum(-1))
    inputs = [whole(40, 50, seed=seed) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(inputs, pool.map(f, inputs)):
            np.testing.assert_array_equal(got, np.sort(x, 0).sum(-1))


@pytest.fixture
def machine(monkeypatch):
    """Makes `device="cuda"` find a driver that this test has set up, or none."""

    def install(driver):
        monkeypatch.setattr(hardware, "device", hardware.device.__wrapped__)
        monkeypatch.setattr(hardware, "LIBRARY", "libcuda-absent.so.1")
        if driver:
            monkeypatch.setattr(hardware, "CDLL", lambda _: types.SimpleNamespace(**driver.addresses))

    return install


def stub():
    driver = SimulatedDriver()
    driver.fail("cuInit", Result.STUB_LIBRARY)
    return driver


@pytest.mark.parametrize(
    ("driver", "message"),
    [
        (lambda: None, "found no NVIDIA driver .*libcuda-absent"),
        (stub, "found no NVIDIA driver .*stub"),
        (lambda: SimulatedDriver(devices=0), "found the NVIDIA driver but no GPU"),
        (lambda: SimulatedDriver(capability=61), "compute capability 6.1, and ixir needs 7.5"),
    ],
)
def test_what_is_missing_is_named_and_nothing_runs(machine, driver, message):
    machine(driver())
    with pytest.raises(ix.DeviceError, match=message):
        ix.jit(lambda x: x.fill(1), device="cuda")(x := np.zeros(3))
    assert not x.any()


def test_a_real_driver_is_given_ptx_for_its_gpu(machine):
    class Recording(SimulatedDriver):
        def cuModuleLoadDataEx(self, out, text, count, options, values):
            self.text = ctypes.string_at(text).decode()
            assert (ctypes.c_int * count).from_address(options)[0] == CudaConstant.JIT_ERROR_LOG_BUFFER
            ctypes.memmove(ctypes.c_void_p.from_address(values).value, b"line 1: no", 10)
            self.cuModuleUnload(0)

    machine(driver := Recording(capability=103))
    with pytest.raises(ix.DeviceError, match=r"cuModuleLoadDataEx failed .*\nline 1: no"):
        ix.jit(lambda x: x + 1, device="cuda")(np.zeros(3))
    assert ".target sm_100\n" in driver.text


@pytest.mark.parametrize("package", ["llvmlite", "nvidia"])
def test_without_the_extra_it_says_what_to_install(monkeypatch, package):
    monkeypatch.setattr(ptx, "toolchain", ptx.toolchain.__wrapped__)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ix.DeviceError, match=r"pip install 'ixir\[cuda\]'"):
        ix.trace(lambda x: x + 1, np.zeros(3)).ptx()
