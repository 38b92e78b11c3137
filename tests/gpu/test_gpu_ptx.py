"""The PTX, as far as it can be judged without a GPU: NVIDIA's assembler takes it, and its arithmetic is exact."""

import re
import subprocess

import numpy as np
import pytest
from support.gpu_harness import every_library_function, nvidia_file
from support.gpu_workloads import gradient_of
from support.workloads import WORKLOADS

import ixir as ix
from ixir.runners.cuda.ptx import CAPABILITIES
from ixir.runners.cuda.simulator.driver import MOST_PARAMETER_BYTES, MOST_SHARED_BYTES


class Untouched:
    """In place of a random generator: the benchmark's shapes, in memory that is never filled."""

    def standard_normal(self, shape, dtype):
        return np.empty(shape, dtype)

    def integers(self, low, high, shape):
        return np.zeros(shape, int)

    def random(self, shape, dtype=float):
        return np.zeros(shape, dtype)


@pytest.fixture
def ptxas(tmp_path):
    tool = nvidia_file("cu*/bin/ptxas") or pytest.skip("ptxas comes with the package nvidia-cuda-nvcc")

    def assemble(text, arch):
        (tmp_path / "in.ptx").write_text(text)
        command = [tool, "--verbose", f"--gpu-name={arch}", "in.ptx", "--output-file", "out.cubin"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return assemble


def assert_assembles_without_spills(ptxas, program, arch):
    text = program.ptx(arch)
    done = ptxas(text, arch)
    assert done.returncode == 0, done.stderr
    spills = re.findall(r"(\d+) bytes spill stores, (\d+) bytes spill loads", done.stderr)
    assert len(spills) >= text.count(".entry") > 0
    assert set(spills) == {("0", "0")}, done.stderr


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload(ptxas, name, arch):
    function, make_args = WORKLOADS[name]
    assert_assembles_without_spills(ptxas, ix.trace(function, *make_args(Untouched(), 1)), arch)


@pytest.mark.parametrize("name", ["embed_layernorm", "masked_softmax", "message_passing", "cross_entropy"])
def test_gradient(ptxas, name):
    assert_assembles_without_spills(ptxas, ix.trace(gradient_of(name), *WORKLOADS[name][1](Untouched(), 1)), "sm_90")


@pytest.mark.parametrize(
    ("dtype", "capability"), [("f4", 80), ("f2", CAPABILITIES[0]), ("i1", 90), ("c16", CAPABILITIES[-1])]
)
def test_every_kind_of_launch(ptxas, dtype, capability):
    def f(x, i, v):
        np.add.at(x, i, v)
        np.maximum.at(x, i, v)
        x[i] = v
        return x @ x, x.T + x, x.max(-1), x.cumsum(-1), x[x != 0], np.sort(x)

    program = ix.trace(f, ix.Spec((1500, 1500), dtype), ix.Spec(99, int), ix.Spec((99, 1500), dtype))
    assert_assembles_without_spills(ptxas, program, f"sm_{capability}")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_libdevice_has_every_function(ptxas, dtype):
    text = ix.trace(every_library_function, ix.Spec(50, dtype)).ptx()
    assert ".extern" not in text
    assert ptxas(text, "sm_80").returncode == 0


def test_the_simulators_limits_are_the_assemblers(ptxas):
    def accepts(shared, parameters):
        kernel = f""".version 7.0\n.target sm_80\n.address_size 64
        .entry k(.param .align 8 .b8 p[{parameters}]) {{
          .shared .b8 s[{shared}]; .reg .b32 r; ld.param.b32 r, [p]; st.volatile.shared.b8 [s], r; ret;
        }}"""
        return ptxas(kernel, "sm_80").returncode == 0

    assert accepts(MOST_SHARED_BYTES, MOST_PARAMETER_BYTES)
    assert not accepts(MOST_SHARED_BYTES + 1, 8)
    assert not accepts(8, 2 * MOST_PARAMETER_BYTES)


def instructions(function, *args):
    return set(re.findall(r"^\t([a-z][\w.]+)", ix.trace(function, *args).ptx(), re.MULTILINE))


@pytest.mark.parametrize("bits", [32, 64])
def test_arithmetic_is_rounded_as_ieee_says_and_never_contracted(bits):
    x = ix.Spec(1000, f"float{bits}")
    found = instructions(lambda x, y: np.sqrt(x * y + x) / y - x, x, x)
    assert {name for name in found if name.endswith(f".f{bits}")} == {
        f"{name}.rn.f{bits}" for name in ("mul", "add", "sqrt", "div", "sub")
    }


def test_a_gather_loads_its_index_whole_and_a_scatter_has_no_fence():
    found = instructions(lambda x, i, v: np.add.at(x, i, v), ix.Spec(9, "f4"), ix.Spec(1000, int), ix.Spec(1000, "f4"))
    assert {"ld.global.nc.b64", "atom.global.add.f32"} <= found
    assert not [name for name in found if name.startswith(("fence", "membar"))]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_constants_keep_their_bits(dtype):
    info, unsigned = np.finfo(dtype), f"u{dtype[1]}"
    numbers = np.array([0.1, -0.0, 1.23, np.inf, -np.inf, np.nan, -np.nan, info.max, info.smallest_subnormal], dtype)

    def f(outputs):
        for output, number in zip(outputs, numbers):
            output[...] = number

    numbers = [*numbers, (numbers[5:6].view(unsigned) + 3).view(dtype)[0]]
    text = ix.trace(f, [ix.Spec(1, dtype) for _ in numbers]).ptx()
    stored = [int(word, 0) % 2**info.bits for word in re.findall(r"st\.global\.b\d+\s+\[\S+\], (\S+);", text)]
    assert sorted(stored) == sorted(int(number.view(unsigned)) for number in numbers)


def test_an_unknown_architecture():
    with pytest.raises(ValueError, match="arch must be one of 'sm_75'"):
        ix.trace(lambda x: x + 1, np.ones(3)).ptx("sm_35")
