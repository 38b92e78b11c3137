"""The ways in which a `Program` hands out its module."""

import numpy as np
import pytest
from support import judges

import ixir as ix
from ixir.dialect_emitters import mlir, stablehlo
from ixir.dialect_emitters.linalg import tensors
from ixir.runners.cpu.linalg import compile_tensors

DIALECTS = ["linalg", "stablehlo"]


def step(grid, rows, k):
    np.add.at(grid, rows, 1)
    for row in rows:
        grid[row, k : k + 2] *= grid[k, k]
    return grid[rows]


def arguments():
    return np.arange(20, dtype=np.float32).reshape(4, 5), np.array([0, -1, 0]), 1


@pytest.fixture(scope="module")
def program():
    return ix.trace(step, *arguments())


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_module_is_the_text_and_each_one_is_new(program, dialect):
    module = program.module(dialect)
    assert str(module) == program.mlir(dialect)
    assert "test_program_modules.py" in module.operation.get_asm(enable_debug_info=True)
    mlir.PassManager.parse("builtin.module(canonicalize)", module.context).run(module.operation)
    module.body.operations[0].erase()
    assert str(program.module(dialect, checks=False)) == program.mlir(dialect, checks=False)


def run_unchecked(function, dialect, inputs):
    if dialect == "stablehlo":
        outputs = stablehlo.prepare(function, checks=False).graph.outputs
        return judges.evaluate(stablehlo.module_text(function, locations=False, checks=False), outputs, inputs)
    static = tensors.prepare(function, checks=False)
    with mlir.fresh_context():
        return compile_tensors(tensors.emit(function, static), static.graph)(inputs)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_without_checks_there_is_no_status_and_a_bad_index_stays_inside(program, dialect):
    text = program.mlir(dialect, checks=False)
    assert "errors = []" in text and '"status"' not in text and "tensor<i32>" not in text
    grid, rows, k = arguments()
    picked, new_grid = run_unchecked(program._traced.exported, dialect, [grid, rows, np.array(k)])
    assert np.array_equal(picked, step(grid, rows, k)) and np.array_equal(new_grid, grid)
    bad = [np.zeros_like(grid), np.array([2**62, -(2**63), 4]), np.array(2**40)]
    picked, new_grid = run_unchecked(program._traced.exported, dialect, bad)
    assert set(picked.flat) <= set(new_grid.flat)


def test_the_fused_module_always_checks(program):
    with pytest.raises(ValueError, match="checks=True"):
        program.mlir(fuse=True, checks=False)


def test_the_name_says_whether_save_writes_text(program, tmp_path):
    program.save(tmp_path / "f.mlir")
    assert (tmp_path / "f.mlir").read_text() == program.mlir("stablehlo")
    program.save(str(tmp_path / "f.mlir"), dialect="linalg", checks=False)
    assert (tmp_path / "f.mlir").read_text() == program.mlir("linalg", checks=False)
    program.save(tmp_path / "f.mlirbc", checks=False)
    with mlir.fresh_context(with_stablehlo=True):
        content = (tmp_path / "f.mlirbc").read_bytes()
        assert "tensor<i32>" not in str(mlir.stablehlo.deserialize_portable_artifact(mlir.ir.Context.current, content))
    with pytest.raises(ValueError, match=r"ends in \.mlir"):
        program.save(tmp_path / "g.mlirbc", dialect="linalg")
    assert not (tmp_path / "g.mlirbc").exists()


@pytest.mark.parametrize("select", [lambda x: x[[2, 0, 2], :, ::-2], lambda x: x[:, 1:3], lambda x: x[:, ::-1, [4]]])
def test_index_takes_back_a_whole_attribute(select):
    x = np.arange(60.0).reshape(3, 4, 5)
    module = ix.trace(select, x).module()
    (attribute,) = (op.attributes["ixir.index"] for op in mlir.operations(module) if "ixir.index" in op.attributes)
    assert np.array_equal(ix.index(x, **{field.name: list(field.attr) for field in attribute}), select(x))
    assert np.array_equal(ix.index(x, indices=[2, 0], index_dims=[1]), x[:, [2, 0]])
    with pytest.raises(ValueError, match="run-time operands"):
        ix.index(x, operand_dims=[0])
