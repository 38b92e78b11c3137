"""linalg that ixir did not write as it stands: transformed, written by hand, or wrong."""

import numpy as np
import pytest
from support.export_programs import normal
from torch_mlir import ir
from torch_mlir.dialects.transform import interpreter
from torch_mlir.passmanager import PassManager

import ixir as ix

A, B, IDS = normal(10, 7), normal(7, 9), np.array([3, -1, 0, 3, 5])
ANY = "!transform.any_op"
PRODUCT = f'%op = transform.structured.match ops{{["linalg.matmul"]}} in %root : ({ANY}) -> {ANY}'
MAIN = f'%f = transform.structured.match ops{{["func.func"]}} in %root : ({ANY}) -> {ANY}'
TILE = f"%t, %l:3 = transform.structured.tile_using_for %op tile_sizes [4, 4, 2] : ({ANY}) -> ({', '.join([ANY] * 4)})"
SCHEDULES = {
    "tile": f"{PRODUCT} {TILE}",
    "forall": f"""{PRODUCT} %t, %l = transform.structured.tile_using_forall %op num_threads [3]
        : ({ANY}) -> ({ANY}, {ANY})""",
    "masked": f"{PRODUCT} {TILE} transform.structured.vectorize %t vector_sizes [4, 4, 2] : {ANY}",
    "vectorise": f"{MAIN} %v = transform.structured.vectorize_children_and_apply_patterns %f : ({ANY}) -> {ANY}",
    "pack": f"{PRODUCT} %p = transform.structured.pack %op packed_sizes = [4, 4, 2] : ({ANY}) -> {ANY}",
    "pad": f"""{PRODUCT} {TILE} %p:3 = transform.structured.pad %t {{padding_dimensions = [0, 1, 2],
        padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32]}} : ({ANY}) -> ({ANY}, {ANY}, {ANY})""",
}


def layer(a, b):
    return np.exp(a @ b / 8).sum(1)


def scheduled(module, steps):
    text = f"""module attributes {{transform.with_named_sequence}} {{
        transform.named_sequence @__transform_main(%root: {ANY} {{transform.readonly}}) {{
        {steps} transform.yield }} }}"""
    schedule = ir.Module.parse(text, module.context)
    interpreter.apply_named_sequence(module, schedule.body.operations[0], schedule)
    return module


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_scheduled_module_gives_the_same(name):
    program = ix.trace(layer, A, B)
    module = scheduled(program.module("linalg"), SCHEDULES[name])
    before = str(module)
    assert before != str(program.module("linalg"))
    np.testing.assert_allclose(ix.load(module)(A, B), layer(A, B), 1e-5)
    assert str(module) == before


@pytest.mark.parametrize(
    ("dialect", "passes"),
    [
        ("linalg", "linalg-generalize-named-ops,linalg-fuse-elementwise-ops,linalg-fold-unit-extent-dims,cse"),
        ("stablehlo", "func.func(stablehlo-aggressive-simplification),canonicalize"),
        ("stablehlo", "stablehlo-legalize-to-linalg"),
    ],
)
def test_passes_keep_results_and_errors(dialect, passes):
    def pick(x, ids):
        return x[ids].max(0) // 3

    x = np.arange(250, 190, -1, np.uint8).reshape(6, 10)
    module = ix.trace(pick, x, IDS).module(dialect)
    PassManager.parse(f"builtin.module({passes})", module.context).run(module.operation)
    loaded = ix.load(module)
    np.testing.assert_array_equal(loaded(x, IDS), pick(x, IDS), strict=True)
    with pytest.raises(IndexError):
        loaded(x, IDS + 1)


BY_HAND = """
func.func private @padded(%x: tensor<2x3xf32>, %fill: f32) -> tensor<2x4xf32> {
  %0 = tensor.pad %x low[0, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %fill : f32
  } : tensor<2x3xf32> to tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}
func.func @forward(%x: tensor<2x3xf32>, %fill: f32) -> (tensor<4x4xf32>, f32, tensor<2x3xf32>) {
  %w = arith.constant dense_resource<w> : tensor<2xf32>
  %c1 = arith.constant 1 : index
  %0 = call @padded(%x, %fill) : (tensor<2x3xf32>, f32) -> tensor<2x4xf32>
  %1 = math.erf %0 : tensor<2x4xf32>
  %e = tensor.empty() : tensor<2x4xf32>
  %2 = linalg.softmax dimension(1) ins(%0 : tensor<2x4xf32>) outs(%e : tensor<2x4xf32>) -> tensor<2x4xf32>
  %3 = tensor.concat dim(0) %1, %2 : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<4x4xf32>
  %4 = tensor.extract %w[%c1] : tensor<2xf32>
  %c3 = arith.constant 3 : i32
  %5 = math.fpowi %4, %c3 : f32, i32
  return %3, %5, %x : tensor<4x4xf32>, f32, tensor<2x3xf32>
}
{-# dialect_resources: { builtin: { w: "0x040000000000803F00000040" } } #-}
"""


def test_a_module_written_by_hand():
    from scipy.special import erf, softmax

    x = normal(2, 3)
    joined, cube, same = ix.load(BY_HAND)(x, 0.5)
    padded = np.pad(x, [(0, 0), (1, 0)], constant_values=0.5)
    np.testing.assert_allclose(joined, np.r_[erf(padded), softmax(padded, 1)], 1e-5)
    assert cube == 8 and (same == x).all() and not np.shares_memory(same, x)


def function(body, result="i32"):
    return ix.load(
        f"func.func @main(%x: tensor<4xi32>, %i: index, %n: i32) -> {result} {{ {body} \n return %r : {result} }}"
    )


FAULTS = {
    "read": ("%r = tensor.extract %x[%i] : tensor<4xi32>", "i32", IndexError, [(4, 1), (-1, 1), (2**40, 1)]),
    "write": (
        "%r = tensor.insert %n into %x[%i] : tensor<4xi32>",
        "tensor<4xi32>",
        IndexError,
        [(4, 1), (-(2**40), 1)],
    ),
    "slice": (
        "%r = tensor.extract_slice %x[%i][2][2] : tensor<4xi32> to tensor<2xi32>",
        "tensor<2xi32>",
        IndexError,
        [(2, 1)],
    ),
    "vector": (
        """%v = vector.transfer_read %x[%i], %n {in_bounds = [true]} : tensor<4xi32>, vector<3xi32>
        %r = vector.reduction <add>, %v : vector<3xi32> into i32""",
        "i32",
        IndexError,
        [(2, 1), (-1, 1)],
    ),
    "divide": (
        "%m = arith.constant -2147483648 : i32 %r = arith.floordivsi %m, %n : i32",
        "i32",
        ArithmeticError,
        [(1, 0), (1, -1)],
    ),
    "assert": (
        """%z = arith.constant 0 : i32 %b = arith.cmpi ne, %n, %z : i32
        cf.assert %b, "zero" %r = arith.addi %n, %n : i32""",
        "i32",
        AssertionError,
        [(1, 0)],
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_of_the_modules_own_is_an_exception(name):
    body, result, error, bad = FAULTS[name]
    loaded, x = function(body, result), np.arange(4, dtype="i4")
    good = loaded(x, 1, 2)
    for args in bad:
        with pytest.raises(error, match="<module>:"):
            loaded(x, *args)
    assert np.array_equal(loaded(x.view("u4"), 1, 2), good) and x.tolist() == [0, 1, 2, 3]


def test_what_cannot_run_is_refused_by_name():
    with pytest.raises(ix.TraceError, match=r"`memref\.(alloc|load)`"):
        function("%m = memref.alloc() : memref<4xi32> %r = memref.load %m[%i] : memref<4xi32>")
    with pytest.raises(ix.TraceError, match="a call of @abort"):
        ix.load(
            "func.func private @abort() func.func @main() { arith.constant 0 : i8 call @abort() : () -> () return }"
        )
    text = ix.trace(layer, A, B).mlir()
    with pytest.raises(ix.TraceError, match="linalg for the device 'cuda-sim'"):
        ix.load(text, device="cuda-sim")
    with pytest.raises(ix.TraceError, match="module of linalg"):
        ix.jit(ix.load(text))(A, B)
    with pytest.raises(ix.TraceError, match="memref<"):
        ix.load(ix.trace(layer, A, B).mlir(fuse=True))
