"""Small NumPy programs of the kinds that array compilers get wrong.

`CASES` holds `(function, make_args)`. The right result is what plain NumPy does: the returned values with their
dtypes, shapes and aliasing, the final state of each argument's whole base buffer, or the type of the exception.
"""

import numpy as np

from ixir.frontend.numpy.releases import since

CASES = []


def case(make_args):
    def register(fn):
        CASES.append((fn, make_args))
        return fn

    return register


SQUARES = np.array([0.0, 1.0, 4.0, 9.0, 16.0])
KEEP = np.array([False, True, True, False, True])


@case(lambda: (np.arange(7.0),))
def backward_slice_from_first_element(x):
    return x[0::-2], x[5:1:-3], x[::-1]


@case(lambda: (np.arange(5),))
def backward_slice_starting_before_array_is_empty(x):
    return x[-9:-8:-1]


@case(lambda: (np.arange(12.0).reshape(4, 3),))
def crossed_bounds_give_zero_rows(x):
    y = x[3:1]
    return y, y.sum(axis=0)


@case(lambda: (np.arange(20).reshape(4, 5),))
def negative_stop_next_to_integer(x):
    return x[1:-1, 2], x[-3, :-2]


@case(lambda: (np.arange(12).reshape(3, 4),))
def slice_bounds_far_outside_are_clamped(x):
    return x[-50:50, 2:99], x[40:, :]


@case(lambda: (np.arange(24.0).reshape(2, 3, 4),))
def newaxis_and_ellipsis_around_integer(x):
    return x[None, ..., 1, None], x[1, None, ..., 1:3]


@case(lambda: (np.arange(60).reshape(5, 3, 4), np.array([2, 0]), np.array([1, 3])))
def empty_ellipsis_separates_index_arrays(x, i, j):
    return x[:, i, ..., j]


@case(lambda: (np.arange(24.0).reshape(2, 3, 4), np.array([3, 0])))
def integer_and_array_split_by_slice_move_to_front(x, j):
    return x[1, :, j]


@case(lambda: (np.arange(260.0), np.array([3, 130, 255], dtype=np.uint8)))
def uint8_index_above_signed_range(x, i):
    return x[i]


@case(
    lambda: (
        np.arange(240).reshape(12, 20),
        np.array([11, 7, -1], dtype=np.int8),
        np.array([19, 3, -20], dtype=np.int8),
    )
)
def int8_pair_whose_flat_offset_exceeds_int8(x, i, j):
    return x[i, j]


@case(lambda: (np.arange(24.0).reshape(2, 4, 3), np.array([-1, -4, 2])))
def negative_index_array_on_middle_axis(x, i):
    return x[:, i]


@case(lambda: (np.arange(30.0).reshape(5, 3, 2), np.array([4, 1], dtype=np.uint64)))
def gather_rows_of_a_selected_plane(x, i):
    return x[:, 1][i]


@case(lambda: (np.zeros((3, 5)), np.array([[2], [0]]), np.array([4, 1, 2]), np.arange(1.0, 7.0).reshape(2, 3)))
def scatter_with_broadcast_index_pair(x, i, j, v):
    x[i, j] = v


@case(lambda: (np.arange(6.0).reshape(3, 2), np.array(1)))
def zero_dim_index_array_gives_a_copy(x, k):
    row = x[k]
    row += 10.0
    return row


@case(lambda: (np.arange(24.0).reshape(2, 3, 4), np.array([[3, 0, 1], [2, 2, 0]]), np.array([1.0, 2.0, 4.0])))
def per_row_gather_then_weighted_sum(x, i, w):
    return (np.take_along_axis(x, i[:, :, None], 2)[:, :, 0] * w).sum(axis=1)


@case(lambda: (np.zeros((2, 3, 3)), np.array([2, 0, 1]), np.arange(9.0).reshape(3, 3)))
def write_with_integer_and_array_split_by_slice(x, j, v):
    x[1, :, j] = v


@case(lambda: (np.arange(12.0).reshape(2, 2, 3), np.array([False, True, True])))
def mask_after_ellipsis(x, m):
    return x[..., m]


@case(lambda: (np.arange(5.0), np.array([False, True, True])))
def mask_of_wrong_length_raises(x, m):
    return x[m]


@case(lambda: (np.arange(18.0).reshape(2, 3, 3),))
def two_dim_mask_and_integer_write(x):
    x[x[:, :, 1] > 5.0, 2] = -1.0


@case(lambda: (np.array([3.0, -2.0, 0.0, 8.0, -5.0]),))
def mask_read_has_data_dependent_length(x):
    kept = x[x > 0.0]
    return kept, kept.sum()


@case(lambda: (np.array([[1.0, -2.0, 3.0], [-4.0, 5.0, -6.0]]),))
def augmented_write_under_mask(x):
    x[x < 0.0] *= -3.0


@case(lambda: (np.zeros(5), np.array([True, False, False, True, True]), np.array([7.0, 8.0, 9.0])))
def mask_write_consumes_values_in_order(x, m, v):
    x[m] = v


@case(lambda: (np.zeros(4), np.array([True, True, False, True]), np.array([1.0, 2.0])))
def mask_write_with_wrong_value_count_raises(x, m, v):
    x[m] = v


@case(lambda: (np.arange(4.0),))
def max_of_empty_selection_raises(x):
    return x[x > 10.0].max()


@case(lambda: (np.zeros(4), np.array([2, 0, 2, 2]), np.array([1.0, 2.0, 3.0, 4.0])))
def repeated_index_last_write_wins(x, i, v):
    x[i] = v


@case(lambda: (np.arange(1.0, 7.0).reshape(3, 2), np.array([1, 1, 2, 1])))
def repeated_rows_scaled_by_themselves_once(x, i):
    x[i] *= x[i]


@case(lambda: (np.ones(4), np.array([3, 3, 0, -1]), np.array([0.5, 2.0, 4.0, 8.0])))
def add_at_accumulates_repeats(x, i, v):
    np.add.at(x, i, v)


@case(lambda: (np.zeros(4), np.array([3, -1, -4, 0]), np.array([1.0, 2.0, 3.0, 4.0])))
def negative_and_positive_index_name_same_slot(x, i, v):
    x[i] = v


@case(lambda: (np.array([1.0, 2.0, 4.0, 8.0]), np.array([1, 2, 3, 3])))
def add_at_with_values_that_are_the_target(x, i):
    np.add.at(x, i, x)


@case(lambda: (np.array([2, 0, 2, 4]), np.array([1.0, 2.0, 4.0, 8.0])))
def weighted_bincount_sums_repeats(i, w):
    return np.bincount(i, w, 6)


@case(lambda: (np.arange(8.0),))
def shift_right_onto_itself(x):
    x[2:] = x[:-2]


@case(lambda: (np.arange(9.0).reshape(3, 3),))
def subtract_own_transpose_in_place(x):
    x -= x.T


@case(lambda: (np.arange(1.0, 6.0), np.array([4, 0, 2])))
def scatter_then_combine_with_own_reverse(x, i):
    x[i] = 0.5
    x *= x[::-1]


@case(lambda: (np.zeros(4), np.arange(4.0)))
def copy_out_then_change_source(dst, src):
    dst[:] = src[:]
    src *= 3.0


@case(lambda: (np.arange(1.0, 7.0).reshape(3, 2),))
def subtract_own_first_row_in_place(x):
    x -= x[0]


@case(lambda: (np.arange(5.0), np.array([1, 2, 3, 4, 0])))
def permute_by_scatter_from_itself(x, p):
    x[p] = x


@case(lambda: (np.array([2, 0, 3, 1]),))
def array_is_its_own_index_in_a_write(x):
    x[x if since(2, 3) else x.copy()] = np.array([0, 1, 2, 3])  # earlier releases read what they had written


@case(lambda: (np.array([1.0, 4.0, 9.0]),))
def result_taken_before_in_place_repeat_of_same_op(x):
    before = x * x
    x *= x
    x += 1.0
    return before


@case(lambda: (np.zeros((3, 4)),))
def write_through_transpose_select_slice(x):
    x.T[2][1:] = 6.0


@case(lambda: (np.zeros(12), np.arange(4.0)))
def write_rows_of_reshaped_argument(x, v):
    grid = x.reshape(3, 4)
    grid[0] = v
    grid[2] = v * v
    return grid.reshape(-1).sum()


@case(lambda: (np.arange(9.0).reshape(3, 3),))
def write_diagonal_through_einsum(x):
    d = np.einsum("ii->i", x)
    d += 100.0


@case(lambda: (np.arange(6.0).reshape(2, 3),))
def ravel_is_view_but_ravel_of_transpose_is_copy(x):
    x.ravel()[1] = -1.0
    x.T.ravel()[1] = -2.0


@case(lambda: (np.arange(6.0),))
def view_sees_later_write_but_scalar_does_not(x):
    view = x[1:3]
    item = x[1]
    x[1] = 90.0
    return view + item


@case(lambda: (np.arange(4, dtype=np.int64),))
def read_as_other_dtype_before_write(x):
    bits = x.view(np.uint64) + np.uint64(1)
    x[1:3] = -1
    return bits


@case(lambda: (np.arange(12.0).reshape(3, 4),))
def reshape_of_stepped_columns_is_still_a_view(x):
    x[:, ::2].reshape(6)[4] = -1.0
    x[:, :2].reshape(6)[3] = -2.0


@case(lambda: (np.arange(9.0).reshape(3, 3),))
def diagonal_view_is_read_only(x):
    np.diagonal(x)[0] = 5.0


@case(lambda: (lambda b: (b, b))(np.arange(4.0)))
def same_array_passed_twice(a, b):
    a += 2.0
    return a * b


@case(lambda: (lambda b: (b[:5], b[3:]))(np.arange(8.0)))
def partly_overlapping_arguments_write_then_read(a, b):
    a *= 10.0
    return b - a


@case(lambda: (lambda b: (b, b.T))(np.arange(9.0).reshape(3, 3)))
def argument_and_its_transpose_both_written(a, b):
    a[0] = -1.0
    b[0] += 20.0


@case(lambda: (lambda b: (b[1:], b[:-1]))(np.arange(1.0, 7.0)))
def in_place_add_of_shifted_alias_argument(a, b):
    a += b


@case(lambda: (np.arange(12.0).reshape(3, 4),))
def returned_slice_aliases_argument(x):
    return x[1:, ::2]


@case(lambda: (np.arange(4.0),))
def returned_temporary_does_not_alias_its_destination(x):
    fresh = x.copy()
    fresh[2:] = 9.0
    x[:] = fresh
    return fresh


@case(lambda: (np.arange(3.0),))
def equal_results_are_separate_arrays(x):
    return x * 2.0, x * 2.0, x.copy()


@case(lambda: (np.arange(6.0),))
def two_results_share_one_temporary(x):
    t = x + 1.0
    return t, t[2:5]


@case(lambda: (np.arange(8.0).reshape(2, 4).T,))
def in_place_update_of_transposed_input(x):
    x += np.arange(2.0)


@case(lambda: (np.broadcast_to(np.array([1.0, 2.0, 3.0]), (4, 3)), np.array([3, 0])))
def zero_stride_input_is_read(x, i):
    return x[i] * 2.0, x.sum(axis=0)


@case(lambda: (np.arange(10.0)[::-2], np.array([0, 3])))
def negative_stride_input_gather_and_scatter(x, i):
    x[i] = x[i + 1] * 10.0


@case(lambda: (np.asfortranarray(np.arange(6.0).reshape(2, 3)),))
def ravel_of_fortran_input_is_a_copy(x):
    flat = x.ravel()
    flat[1] = 70.0
    return flat


@case(lambda: (lambda b: b.setflags(write=False) or (b,))(np.arange(4.0)))
def item_write_to_read_only_input_raises(x):
    x[2] = -1.0


@case(lambda: (np.arange(20.0).reshape(4, 5)[::2, 1:4],))
def write_to_gapped_input_leaves_gaps_alone(x):
    x[...] = np.where(x > 2.0, -x, x)


@case(lambda: (np.array([0.1, 0.7], dtype=np.float32),))
def python_float_keeps_float32(x):
    return x * 0.3


@case(lambda: (np.array([100, -100], dtype=np.int8),))
def python_int_keeps_int8_and_wraps(x):
    return x + 100


@case(lambda: (np.array([16777217, 3], dtype=np.int32), np.array([1.0, 0.5], dtype=np.float32)))
def int32_times_float32_is_float64(a, b):
    return a * b


@case(lambda: (np.array([-90, 4, 90], dtype=np.int8),))
def clip_with_bounds_wider_than_dtype(x):
    return np.clip(x, -400, 400)


@case(lambda: (np.array([5, 6], dtype=np.uint64), np.array([-1, 2], dtype=np.int64)))
def uint64_plus_int64_is_float64(a, b):
    return a + b


@case(lambda: (np.array([200, 100, 250], dtype=np.uint8),))
def narrow_sums_widen(x):
    return x.sum(), np.cumsum(x), (x > 150).sum()


@case(lambda: (np.zeros(4, dtype=np.int32), np.array([2.9, -2.9, 0.5, -0.5])))
def float_assigned_to_int_truncates(x, v):
    x[:] = v


@case(lambda: (np.arange(3),))
def in_place_float_add_to_int_raises(x):
    x += 0.5


@case(lambda: (np.zeros(3, dtype=np.uint8),))
def python_int_too_big_for_element_raises(x):
    x[1] = 256


@case(lambda: (np.zeros(4, dtype=np.bool_), np.array([0.25, 0.0, np.nan, -0.0])))
def float_assigned_to_bool_tests_nonzero(x, v):
    x[:] = v


@case(lambda: (np.array([7, -7, 7, -7]), np.array([2, 2, -2, -2])))
def floor_division_and_modulo_of_negatives(a, b):
    return a // b, a % b


@case(lambda: (np.array([9, 0, -9], dtype=np.int32), np.array([0, 0, 0], dtype=np.int32)))
def integer_division_by_zero_gives_zero(a, b):
    return a // b, a % b


@case(lambda: (np.array([-32768, 9], dtype=np.int16), np.array([-1, -1], dtype=np.int16)))
def smallest_int_floor_divided_by_minus_one(a, b):
    return a // b


@case(lambda: (np.arange(5.0), np.array([-7, -1, 12])))
def modulo_of_negatives_used_as_index(x, i):
    return x[i % 5], i // 5


@case(lambda: (np.array([1.0, np.nan, 6.0]),))
def max_and_min_propagate_nan(x):
    return x.max(), x.min()


@case(lambda: (np.array([4.0, 9.0, np.nan, 11.0, np.nan]),))
def argmax_picks_first_nan(x):
    return np.argmax(x), np.argmin(x)


@case(lambda: (np.array([2.0, np.nan, -np.inf, 2.0, np.inf, np.nan]),))
def stable_sort_puts_nan_last(x):
    return np.sort(x), np.argsort(x, kind="stable")


@case(lambda: (np.array([1.0, 2.0, 4.0], dtype=np.float32), np.array([3.0, np.nan, 0.0], dtype=np.float32)))
def searchsorted_places_nan_at_end(edges, q):
    return np.searchsorted(edges, q)


@case(lambda: (np.array([3, 0, 3]),))
def fresh_arange_indexed_by_argument(i):
    return np.arange(10, 50, 10)[i]


@case(lambda: (np.array([1, 3, 1, 0]), np.array([1.0, 2.0, 4.0, 8.0])))
def fresh_zeros_accumulate_with_add_at(i, w):
    total = np.zeros(5)
    np.add.at(total, i, w)
    return total


@case(lambda: (np.array([2, 0, 1]),))
def one_hot_in_fresh_zeros(labels):
    out = np.zeros((3, 4), dtype=np.float32)
    out[np.arange(3), labels] = 1
    return out


@case(lambda: (np.array([5.0, 6.0]),))
def view_of_fresh_array_taken_before_traced_write(x):
    buf = np.zeros(4)
    early = buf[1:]
    buf[:2] = x
    return early * 2.0


@case(lambda: (np.array([[4, 0], [-1, 2]]),))
def table_lookup_with_two_dim_index(i):
    return SQUARES[i]


@case(lambda: (np.arange(10.0, 15.0),))
def constant_mask_selects_from_argument(x):
    return x[KEEP]


@case(lambda: (np.array([1, 5]),))
def table_lookup_out_of_range_raises(i):
    return SQUARES[i]


@case(lambda: (np.array([0.5, 3.0, 20.0]),))
def table_indexed_by_computed_bucket(x):
    return SQUARES[(x > 1.0).astype(np.int64) + (x > 10.0)]


@case(lambda: (np.arange(12.0)[4:8], np.array([1, 4])))
def gather_one_past_end_raises(x, i):
    return x[i]


@case(lambda: (np.arange(12.0)[4:8], np.array([0, 1, 5])))
def scatter_out_of_range_writes_nothing(x, i):
    x[i] = -1.0


@case(lambda: (np.arange(12.0)[4:8],))
def constant_index_past_end_raises(x):
    return x[6]


@case(lambda: (np.arange(12.0).reshape(3, 4), np.array([0, 1]), np.array([1, 5])))
def column_out_of_range_with_valid_flat_offset_raises(x, i, j):
    return x[i, j]


@case(lambda: (np.arange(12)[4:8], np.array([0, 6])))
def take_out_of_range_raises(x, i):
    return np.take(x, i)


@case(lambda: (np.arange(12.0)[4:8], np.array([5])))
def write_before_failing_gather_is_kept(x, i):
    x[0] = -1.0
    return x[i]


@case(lambda: (np.arange(4.0), np.zeros(8)))
def ufunc_out_into_stepped_view(x, buf):
    return np.multiply(x, 3.0, out=buf[1::2])


@case(lambda: (np.arange(9.0).reshape(3, 3), np.array([[0.0, 1.0, 0.0], [0.0, 0.0, 2.0], [1.0, 0.0, 1.0]])))
def matmul_out_is_an_operand(a, b):
    np.matmul(a, b, out=a)


@case(lambda: (np.array([6.0, 1.0, 8.0]), np.array([2.0, 0.0, 4.0]), np.full(3, -1.0)))
def out_with_where_keeps_unselected(a, b, out):
    np.divide(a, b, out=out, where=b != 0.0)


@case(lambda: (np.arange(1.0, 7.0),))
def positional_out_overlaps_shifted_input(x):
    np.multiply(x[:-1], 2.0, x[1:])
