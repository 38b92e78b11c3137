# RUN: %python %s | FileCheck %s
import numpy as np
from golden import counting
from support.harness import check

import ixir as ix
from ixir.dialect_emitters.gpu.module import module_text


def launched(*args, **tolerance):
    """Compare the function with NumPy on the simulator, then print its name and its module in the `gpu` dialect."""

    def run(function):
        check(function, *args, back_ends=["cuda-sim"], **tolerance)
        print(f"test {function.__name__}")
        print(module_text(ix.trace(function, *args)._function))

    return run


# Contiguous axes merge, so a thread finds its element without dividing.
# CHECK-LABEL: test elementwise
# CHECK: gpu.func @map_0
# CHECK-NOT: arith.divui
# CHECK: gpu.launch_func @kernels::@map_0 blocks in (%c12, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.launch_func
@launched(counting(30, 100))
def elementwise(x):
    return x * 2 + 1


# A warp takes a short row, so eight rows share a block and nothing waits at a barrier.
# CHECK-LABEL: test short_rows
# CHECK: gpu.shuffle xor
# CHECK-NOT: gpu.barrier
# CHECK: gpu.launch_func @kernels::@reduce_0 blocks in (%c8, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.launch_func
@launched(counting(64, 100) / 999, rtol=1e-5)
def short_rows(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


# CHECK-LABEL: test long_rows
# CHECK: workgroup({{.*}}memref<8xf32, #gpu.address_space<workgroup>>)
# CHECK: gpu.shuffle xor
# CHECK: gpu.barrier
# CHECK: gpu.launch_func @kernels::@reduce_0 blocks in (%c20, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.launch_func
@launched(counting(20, 2000))
def long_rows(x):
    return x - x.max(-1, keepdims=True)


# CHECK-LABEL: test whole_array
# CHECK-NOT: atomic
# CHECK: gpu.launch_func @kernels::@reduce_0 blocks in (%c25, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK: gpu.launch_func @kernels::@reduce_1 blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
# CHECK-NOT: gpu.launch_func
@launched(counting(100_000), rtol=1e-6)
def whole_array(x):
    return x.sum()


# Neighbouring threads take neighbouring columns.
# CHECK-LABEL: test columns
# CHECK-NOT: gpu.shuffle
# CHECK: gpu.launch_func @kernels::@map_0 blocks in (%c4, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.launch_func
@launched(counting(30, 1000))
def columns(x):
    return x.sum(0)


# A tile is 32 by 33, so that a column meets every bank.
# CHECK-LABEL: test transposition
# CHECK: workgroup({{.*}}memref<1056xf32, #gpu.address_space<workgroup>>)
# CHECK: gpu.barrier
# CHECK: gpu.launch_func @kernels::@transpose_0 blocks in (%c12, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.launch_func
@launched(counting(100, 70), counting(70, 100))
def transposition(a, b):
    return a + b.T


# CHECK-LABEL: test matrix_product
# CHECK: workgroup({{.*}}memref<1040xf32, {{.*}}memref<1040xf32,
# CHECK: llvm.intr.fmuladd
# CHECK: gpu.launch_func @kernels::@product_0 blocks in (%c6, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.launch_func
@launched(counting(128, 40) % 3, counting(40, 130) % 5)
def matrix_product(a, b):
    return a @ b


# The tiles' counts, their scan, the scan within each tile, and the gather. The host never reads the length.
# CHECK-LABEL: test mask
# CHECK: gpu.shuffle up
# CHECK: gpu.launch_func @kernels::@reduce_0 blocks in (%c5, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.memcpy
# CHECK: gpu.launch_func @kernels::@scan_1 blocks in (%c1, %c1, %c1)
# CHECK-NOT: gpu.memcpy
# CHECK: gpu.launch_func @kernels::@scan_2 blocks in (%c5, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.memcpy
# CHECK: gpu.launch_func @kernels::@map_3 blocks in (%c40, %c1, %c1) threads in (%c256, %c1, %c1)
@launched(counting(10_000) % 7)
def mask(x):
    return x[x > 2]


# The check, its report, and a thread for each element. The host does not wait for the check.
# CHECK-LABEL: test scatter_add
# CHECK: memref.atomic_rmw addf
# CHECK: gpu.launch_func @kernels::@scatter_0 blocks in (%c1, %c1, %c1) threads in (%c128, %c1, %c1)
# CHECK: gpu.launch_func @kernels::@scalars_1 blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
# CHECK-NOT: gpu.memcpy
# CHECK: gpu.launch_func @kernels::@scatter_2 blocks in (%c25, %c1, %c1) threads in (%c256, %c1, %c1)
# CHECK-NOT: gpu.launch_func
@launched(counting(9, 64), np.arange(100) % 9, counting(100, 64))
def scatter_add(x, rows, values):
    np.add.at(x, rows, values)


# The election of the last writer has a thread for each index and a bid for each row, not for each element.
# CHECK-LABEL: test repeated_rows
# CHECK: memref.atomic_rmw maxs {{.*}} memref<9xi32, 1>
# CHECK: gpu.launch_func @kernels::@map_2 blocks in (%c1, %c1, %c1) threads in (%c128, %c1, %c1)
# CHECK: gpu.launch_func @kernels::@scatter_3 blocks in (%c1, %c1, %c1) threads in (%c128, %c1, %c1)
# CHECK: gpu.launch_func @kernels::@map_4 blocks in (%c25, %c1, %c1) threads in (%c256, %c1, %c1)
@launched(counting(9, 64), np.arange(100) % 9, counting(100, 64))
def repeated_rows(x, rows, values):
    x[rows] = values
