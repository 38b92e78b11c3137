"""What is in a module, what a saved one keeps, and what runs it."""

import subprocess
import sys

import numpy as np
import pytest

import ixir as ix
from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.linalg import tensors
from ixir.dialect_emitters.mlir import ir
from ixir.dialect_emitters.stablehlo import artifact
from ixir.runners.xla import client

BIAS = np.arange(3, dtype=np.float32)


def varied(x, i, scale):
    x[i, 1:] = np.tan(x[i, :2]) * scale
    y = np.sort(x @ x.T)[:, :3].cumsum(0) + np.append(BIAS[:1], x.diagonal(1))
    return y[y > 2], np.arcsinh(x[::-2])


def traced():
    return ix.trace(varied, ix.Spec((4, 3), np.float32), ix.Spec((2,), np.int32), 2.0)


def every_operation(operation):
    yield operation
    for region in operation.regions:
        for block in region:
            for inner in block:
                yield from every_operation(inner.operation)


def plain(attribute):
    if isinstance(attribute, ir.DictAttr):
        return {entry.name: plain(entry.attr) for entry in attribute}
    if isinstance(attribute, ir.ArrayAttr):
        return [*map(plain, attribute)]
    if isinstance(attribute, ir.DenseI64ArrayAttr | ir.DenseIntElementsAttr):
        return [attribute[i] for i in range(len(attribute))]
    return attribute.value


def ixir_attributes(module):
    names = "ixir.signature", "ixir.index", "ixir.fused"
    found = ((name, op.attributes) for op in every_operation(module.operation) for name in names)
    return [plain(attributes[name]) for name, attributes in found if name in attributes]


def test_a_module_holds_only_stablehlo_and_func():
    with mlir.fresh_context(with_stablehlo=True):
        module = ir.Module.parse(traced().mlir("stablehlo"))
        dialects = {op.name.partition(".")[0] for op in every_operation(module.body.operations[0].operation)}
        assert (len(module.body.operations), dialects) == (1, {"func", "stablehlo"})


@pytest.mark.parametrize("dialect", ["linalg", "stablehlo"])
def test_the_signature_describes_main(dialect):
    with mlir.fresh_context(with_stablehlo=True):
        signature = ixir_attributes(ir.Module.parse(traced().mlir(dialect)))[0]
    assert signature == {
        "version": 1,
        "inputs": [
            {"name": "x", "kind": "array", "dtype": "float32", "shape": [4, 3]},
            {"name": "i", "kind": "array", "dtype": "int32", "shape": [2]},
            {"name": "scale", "kind": "scalar", "dtype": "float64", "shape": []},
            {"name": "BIAS", "kind": "captured", "dtype": "float32", "shape": [3]},
        ],
        "outputs": [
            {"kind": "result", "dtype": "float32", "shape": [12]},
            {"kind": "count", "result": 0, "axis": 0},
            {"kind": "result", "dtype": "float32", "shape": [2, 3]},
            {"kind": "written", "input": 0},
            {"kind": "status"},
        ],
        "errors": [
            {
                "status": 1,
                "error": "IndexError",
                "message": "index {} is out of bounds for axis 0 with size {}",
                "where": f"test_stablehlo_modules.py:{varied.__code__.co_firstlineno + 1}",
            }
        ],
    }


def test_an_artifact_states_its_version_and_keeps_the_attributes(tmp_path):
    program = traced()
    program.save(tmp_path / "varied.mlirbc")
    content = (tmp_path / "varied.mlirbc").read_bytes()
    assert f"StableHLO_v{artifact.VERSION}".encode() in content[:32]
    with mlir.fresh_context(with_stablehlo=True):
        loaded = mlir.stablehlo.deserialize_portable_artifact(ir.Context.current, content)
        assert ixir_attributes(loaded) == ixir_attributes(ir.Module.parse(program.mlir("stablehlo")))


def test_an_exported_module_reports_a_bad_index_and_writes_nothing():
    x = np.ones((4, 3), np.float32)
    loaded = client.Loaded(traced().mlir("stablehlo"), [client.default_device()])
    *_, new_x, status = loaded([[x, np.array([0, 4], np.int32), np.array(2.0), BIAS]])[0]
    assert status == 1
    np.testing.assert_array_equal(new_x, x)


def test_an_exported_module_returns_views_of_its_arguments():
    x = np.arange(12.0).reshape(3, 4)
    text = ix.trace(lambda x: (x[1:, ::-2], x, x.T), x).mlir("stablehlo")
    np.testing.assert_equal(client.Loaded(text, [client.default_device()])([[x]])[0], [x[1:, ::-2], x, x.T, 0])


def test_jit_runs_the_module_that_is_printed(monkeypatch, tmp_path):
    def double(x, i):
        return x[i] * 2

    monkeypatch.delattr(tensors, "emit")
    args = np.arange(4.0), np.array([3, -4])
    printed = ix.trace(double, *args).mlir("stablehlo")
    monkeypatch.setenv("IXIR_DUMP", str(tmp_path))
    assert ix.jit(double, dialect="stablehlo")(*args).tolist() == [6, 0]
    assert min(tmp_path.glob("*/*input.mlir")).read_text().strip() == printed.strip()


def test_xla_leaves_jax_in_its_own_precision():
    import jax

    assert ix.jit(lambda x: x + 1, device="xla")(np.array([2**40])).tolist() == [2**40 + 1]
    assert jax.numpy.arange(2).dtype == np.int32


def test_without_jax_the_error_says_what_to_install():
    script = "import sys; sys.modules['jax'] = None; import ixir; ixir.jit(lambda x: x + 1, device='xla')(1.0)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert 'DeviceError: device="xla" needs JAX. Install it with: pip install "ixir[xla]"' in done.stderr
