"""The simulator must be no kinder than a GPU: each test breaks a kernel or a rule, and expects it to notice."""

import ctypes

import numpy as np
import pytest
from support.gpu_harness import own_simulator, whole

from ixir.dialect_emitters.gpu import launches, scatters, schedule, teams, thread, tiles
from ixir.dialect_emitters.linalg.scalars import constant
from ixir.frontend.memory.host import address
from ixir.runners.cuda.driver import DriverError
from ixir.runners.cuda.simulator.driver import SimulatedDriver


def run(function, *args):
    return own_simulator()[1](function)(*args)


@pytest.mark.parametrize(
    ("module", "f"),
    [(tiles, lambda x: x.T.copy()), (tiles, lambda x: x @ x.T), (tiles, np.sort), (teams, lambda x: x.sum(-1))],
)
def test_a_missing_barrier_gives_a_wrong_result(monkeypatch, module, f):
    x = whole(40, 1100)
    monkeypatch.setattr(module, "barrier", lambda: None)
    assert not np.array_equal(run(lambda x: f(x), x), f(x))


def test_a_kernel_that_counts_on_an_order_gives_a_wrong_result(monkeypatch):
    def unordered(store):
        return [launches.Spread(store.loops, store.nodes, (scatters.write_of(store),), team=1)]

    monkeypatch.setattr(scatters, "_last_wins", unordered)
    run(lambda x, i, v: x.__setitem__(i, v), x := np.zeros(1), np.zeros(500, int), np.arange(500.0))
    assert x[0] != 499


def test_an_access_out_of_bounds_spoils_the_context(monkeypatch):
    _, jit = own_simulator()
    monkeypatch.setattr(tiles, "_bind", lambda thread, at: thread.terms.update(at) or constant(True, np.dtype(bool)))
    with pytest.raises(DriverError, match="CUDA_ERROR_ILLEGAL_ADDRESS: transpose_0 went outside"):
        jit(lambda x: x.T.copy())(whole(40, 50))
    with pytest.raises(DriverError, match="CUDA_ERROR_ILLEGAL_ADDRESS"):
        jit(lambda x: x + 1)(whole(3))


@pytest.mark.parametrize("wait", [lambda x: teams.barrier() or x, lambda x: teams.shuffle(x, "xor", 1)])
def test_threads_that_part_at_a_barrier_or_shuffle_are_caught(monkeypatch, wait):
    def write(self, writes):
        self.when(self.id < 7, lambda: self.memory[writes[0].buffer].store(self.id, wait(self(writes[0].value))))

    monkeypatch.setattr(thread.Thread, "write", write)
    with pytest.raises(DriverError, match="do not all reach a barrier or a shuffle"):
        run(lambda x: x + 1, whole(64))


@pytest.mark.parametrize(
    ("owner", "name", "value", "message"),
    [
        (launches.Launch, "threads", 2048, "a block of"),
        (schedule, "MOST_STAGED_BYTES", 64, "bytes of shared memory"),
    ],
)
def test_the_limits_of_a_launch(monkeypatch, owner, name, value, message):
    monkeypatch.setattr(owner, name, value)
    with pytest.raises(DriverError, match=message):
        run(lambda a, *rest: a + sum(x.T for x in rest), *(np.ones((40, 40)) for _ in range(8)))


@pytest.mark.parametrize("blocks", [(0, 1, 1), (2**31, 1, 1), (1, 65536, 1)])
def test_the_limits_of_a_grid(blocks):
    device, jit = own_simulator()
    launch = device.driver.cuLaunchKernel
    device.driver.cuLaunchKernel = lambda function, *rest: launch(function, *blocks, *rest[3:])
    with pytest.raises(DriverError, match="CUDA_ERROR_INVALID_VALUE: a grid of"):
        jit(lambda x: x + 1)(whole(3))


def test_calls_need_initialisation_and_a_context():
    driver = SimulatedDriver()
    with pytest.raises(DriverError, match="NOT_INITIALIZED"):
        driver.get(ctypes.c_int, "cuDeviceGetCount")
    driver("cuInit", 0)
    with pytest.raises(DriverError, match="INVALID_CONTEXT"):
        driver.get(ctypes.c_uint64, "cuMemAlloc_v2", 8)


def test_device_memory_is_apart_from_the_hosts():
    device, _ = own_simulator()
    host = np.zeros(512, np.uint8)
    with device.current():
        block = device.allocate(512)
        device.download(address(host), block.address, 512)
        assert host.all()
        for source, size in ((address(host), 8), (block.address + 1, 512)):
            with pytest.raises(DriverError, match="not in one allocation"):
                device.download(address(host), source, size)


def test_a_stream_does_not_run_ahead_of_its_synchronisation():
    device, _ = own_simulator()
    array, driver = device.from_host(np.zeros(8, np.uint8)), device.driver
    with device.current():
        other = driver.get(ctypes.c_void_p, "cuStreamCreate", 1)
        driver("cuMemsetD8Async", array.address, 1, 8, other)
        assert not np.asarray(array).any()
        device.wait_for(other)
        assert np.asarray(array).all()
