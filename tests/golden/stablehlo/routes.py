# RUN: %python %s | FileCheck %s
from functools import partial

import numpy as np
from golden import counting, golden
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import ixir as ix

golden = partial(golden, dialect="stablehlo")


# CHECK-LABEL: test diagonal
# CHECK-NOT: {{gather|scatter}}
# CHECK: %[[FLAT:.*]] = stablehlo.reshape %arg0
# CHECK-NEXT: stablehlo.slice %[[FLAT]] [1:23:7] {ixir.index = {{.*}} operand_dims = array<i64: 0, 1>
# CHECK-NEXT: return
@golden(counting(4, 6))
def diagonal(x):
    return x.diagonal(1).copy()


# CHECK-LABEL: test run_time_diagonal
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.dynamic_slice {{.*}} sizes = [22]
# CHECK-NEXT: stablehlo.slice {{.*}} [0:22:7] {ixir.index
# CHECK-NOT: {{gather|scatter}}
# CHECK: return
@golden(counting(4, 6), 3)
def run_time_diagonal(x, k):
    return x.diagonal(k).copy()


# CHECK-LABEL: test write_to_a_diagonal
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.pad %arg1, {{.*}} interior = [6]
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.dynamic_update_slice {{.*}} {ixir.index = {{.*}} operand_dims = array<i64: 0, 1>
# CHECK-NEXT: stablehlo.reshape
# CHECK-NEXT: return
@golden(counting(4, 6), -counting(4))
def write_to_a_diagonal(x, v):
    np.fill_diagonal(x, v)


# CHECK-LABEL: test windows_are_copies_cut_into_longer_rows
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.broadcast_in_dim {{.*}} -> tensor<3x100x1xf32>
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.reshape {{.*}} -> tensor<3x101x1xf32>
# CHECK-NEXT: stablehlo.slice {{.*}} [0:3, 0:98, 0:1] {ixir.index
# CHECK-NOT: {{gather|scatter}}
# CHECK: return
@golden(counting(100))
def windows_are_copies_cut_into_longer_rows(x):
    return sliding_window_view(x, 3).copy()


# CHECK-LABEL: test write_through_windows
# CHECK-NOT: {{gather|scatter}}
# CHECK: applies stablehlo.maximum
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.select {{.*}}, %arg0 {ixir.index
# CHECK-NEXT: return
@golden(counting(10))
def write_through_windows(x):
    sliding_window_view(x, 3, writeable=True)[...] = 1


# CHECK-LABEL: test explicit_strides
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.reverse
# CHECK-NOT: {{gather|scatter}}
# CHECK: return
@golden(counting(20))
def explicit_strides(x):
    return as_strided(x[9:], (3, 4), (-12, 8)).copy()


# CHECK-LABEL: test reshape_of_an_offset_slice
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.slice {{.*}} [3:15] :
# CHECK-NEXT: stablehlo.reshape
# CHECK-NEXT: stablehlo.slice {{.*}} [0:3, 0:2] {ixir.index
# CHECK-NEXT: return
@golden(counting(4, 6))
def reshape_of_an_offset_slice(x):
    return x.ravel()[3:15].reshape(3, 4)[:, :2].copy()


# CHECK-LABEL: test reshape_of_a_run_time_length
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.dynamic_slice
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.reshape {{.*}} -> tensor<3x2xf32>
# CHECK-NOT: {{gather|scatter}}
# CHECK: return
@golden(counting(7), np.array([1]))
def reshape_of_a_run_time_length(x, k):
    return x[k[0] :].reshape(-1, 2) * 2


# CHECK-LABEL: test run_time_roll
# CHECK-NOT: {{gather|scatter}}
# CHECK: %[[TWICE:.*]] = stablehlo.concatenate {{.*}}, %arg0, dim = 0 :
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.dynamic_slice %[[TWICE]], {{.*}} sizes = [4, 6] {ixir.index
# CHECK-NEXT: return
@golden(counting(4, 6), -5)
def run_time_roll(x, k):
    return np.roll(x, k, 0)


# CHECK-LABEL: test true_is_a_new_axis
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.reshape %arg0
# CHECK-NEXT: stablehlo.slice {{.*}} {ixir.index
# CHECK-NEXT: return
@golden(counting(4, 6))
def true_is_a_new_axis(x):
    return x[True]


# CHECK-LABEL: test upsampling_is_a_broadcast
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.broadcast_in_dim {{.*}} {ixir.index = {{.*}} indices = array<i64: 0, 0, 1, 1, 0, 0, 1, 1, 2, 2>
# CHECK-NEXT: stablehlo.reshape
# CHECK-NEXT: return
@golden(counting(1, 1, 2, 3))
def upsampling_is_a_broadcast(x):
    return ix.upsample_nearest(x, 2)


# CHECK-LABEL: test joining
# CHECK-NOT: dynamic_update_slice
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.concatenate %arg0, %arg1, %arg0, dim = 1 {ixir.fused = [{dims = array<i64: 1>
# CHECK-NEXT: return
@golden(counting(2, 3), counting(2, 1))
def joining(x, y):
    return np.concatenate([x, y, x], 1)


# CHECK-LABEL: test constant_padding
# CHECK-NOT: dynamic_update_slice
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.pad %arg0, {{.*}} low = [1, 0], high = [2, 3]
# CHECK-NEXT: return
@golden(counting(2, 3))
def constant_padding(x):
    return np.pad(x, ((1, 2), (0, 3)), constant_values=7)


# CHECK-LABEL: test reflected_padding
# CHECK-NOT: {{gather|scatter}}
# CHECK: stablehlo.slice {{.*}} {ixir.index
# CHECK-NEXT: stablehlo.reverse
# CHECK-NOT: {{gather|scatter}}
# CHECK: return
@golden(counting(6))
def reflected_padding(x):
    return np.pad(x, 2, "reflect")
