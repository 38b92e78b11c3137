"""The benchmark's programs: their values, and what their plans store."""

import numpy as np
import pytest
from support.harness import assert_like_numpy, check
from support.workloads import WORKLOADS

import ixir as ix
from ixir.dialect_emitters.cpu.schedule import schedule
from ixir.dialect_emitters.kernels.planner import plan
from ixir.dialect_emitters.kernels.steps import Store

F32, I64 = np.float32, np.int64
SIZES = {"masked_softmax": 0.25, "upsample_nearest": 0.125, "permuted_add": 0.1, "cache_write": 0.05}


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_agrees_with_numpy(name):
    function, make_args = WORKLOADS[name]
    args = make_args(np.random.default_rng(0), SIZES.get(name, 0.02))
    if name.startswith("embed"):
        args = args[0][:1000], args[1] % 1000, *args[2:]
    assert_like_numpy(function, lambda: [np.array(x) for x in args], rtol=1e-4, atol=1e-5)


def planned(function, *specs):
    return schedule(plan(ix.trace(function, *(ix.Spec(*spec) for spec in specs))._function))


def scratch_bytes(result):
    return sum(buffer.bytes for buffer in result.buffers if buffer.kind == "scratch")


@pytest.mark.parametrize(
    ("name", "specs", "gathered_bytes"),
    [
        ("embed_layernorm", [((50257, 768), F32), (4096, I64), (768, F32), (768, F32)], 4096 * 768 * 4),
        ("select_reduce", [((4096, 8, 1024), F32), ((), I64), (1024, F32)], 4096 * 1024 * 4),
        ("message_passing", [((50000, 64), F32), (400000, I64), (400000, I64), (400000, F32)], 400000 * 64 * 4),
        ("masked_softmax", [((4, 12, 384, 384), F32), ((4, 1, 384, 384), bool)], 4 * 12 * 384 * 384 * 4),
        ("cross_entropy", [((512, 16384), F32), (512, I64)], 512 * 16384 * 4),
        ("masked_update", [(4_000_000, F32), (4_000_000, F32)], 4_000_000 * 4),
        ("stencil_in_place", [((2048, 2048), F32), ((2048, 2048), F32)], 2048 * 2048 * 4),
    ],
)
def test_the_large_intermediate_is_never_stored(name, specs, gathered_bytes):
    assert scratch_bytes(planned(WORKLOADS[name][0], *specs)) < gathered_bytes / 1000


def test_a_write_through_other_elements_costs_k():
    def update(z, x, i):
        z[1:].T.imag[i, 2::-1] = z.real[:2, :3]
        x[::-1].view(np.int32)[3, i] |= 1

    check(update, np.arange(30).reshape(5, 6) * (1 + 2j), np.ones((4, 6), F32), np.array([5, 0]))
    result = planned(update, ((1000, 1000), complex), ((1000, 1000), F32), (2, I64))
    assert max(kernel.size for kernel in result.kernels if isinstance(kernel, Store)) <= 6


def test_an_update_of_k_elements_costs_k():
    def update(x, i):
        old = x[0, :8] + 1
        x.T[3:5, i] = x[i, 8:10].T
        x.reshape(-1)[7:15] += old
        np.add.at(x[1:], (i, 0), 1)
        return old

    result = planned(update, ((10_000, 10_000), F32), (16, I64))
    assert scratch_bytes(result) < 1024
    assert max(kernel.size for kernel in result.kernels if isinstance(kernel, Store)) <= 32
