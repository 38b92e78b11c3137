"""`matmul` and the other generalised ufuncs, which multiply over core axes and broadcast the rest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL, FLOAT16, FLOAT32, INT64, DType, native
from ixir.frontend.ir.graph import Value
from ixir.frontend.ir.primitives import Dot, broadcast, cast, reshape
from ixir.frontend.numpy.axes import require_shape
from ixir.frontend.numpy.gufuncs import core_last, stacked_result
from ixir.frontend.numpy.indexing import fitted
from ixir.frontend.numpy.outputs import as_output
from ixir.frontend.numpy.reduction_errors import signal_matrix_product
from ixir.frontend.numpy.shapes import expand_dims, moveaxis
from ixir.frontend.numpy.ufuncs import resolved, result_order
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_sequence
from ixir.frontend.tracing.float_errors import checked_cast, deferred
from ixir.frontend.tracing.real_objects import original
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.tracer import Tracer


def matrix_product(a: Value, b: Value, dtype: DType) -> Value:
    """Emit `[..., m, k] @ [..., k, n]` in a dtype, with the leading axes broadcast."""
    message = "matmul: the inner dimensions differ: size {} is different from {}"
    extents.require_equal(a.shape[-1], b.shape[-2], ValueError, message)
    batch = extents.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    inner = b.shape[-2] if isinstance(b.shape[-2], int) else a.shape[-1]
    working = {FLOAT16: FLOAT32, BOOL: INT64}.get(dtype, dtype)
    a = broadcast(cast(checked_cast(a, dtype), working), (*batch, a.shape[-2], inner))
    b = broadcast(cast(checked_cast(b, dtype), working), (*batch, inner, b.shape[-1]))
    product = emit(Dot(), a, b)
    signal_matrix_product(a, b, product)
    return checked_cast(product, dtype)


# The core axes of the two operands: 1 for a vector, 2 for a matrix, and 0 for whichever `matmul` is given.
_RANKS = {"matmul": (0, 0), "vecdot": (1, 1), "matvec": (2, 1), "vecmat": (1, 2)}


def _call(ufunc: np.ufunc, x1: Any, x2: Any, /, out: Any = None, **options: Any) -> Array:
    with deferred(ufunc.__name__):
        return _multiply(ufunc, x1, x2, out, options)


def _multiply(ufunc: np.ufunc, x1: Any, x2: Any, out: Any, options: dict[str, Any]) -> Array:
    operands = [as_array(x1), as_array(x2)]
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    target = None if out is None else as_output(out)
    options = {name: _plain(item) for name, item in options.items()}
    # NumPy judges the keywords and the ranks, on arrays of one element.
    dummies = [None if x is None else np.zeros((1,) * x.ndim, x.dtype) for x in (*operands, target)]
    ufunc(*dummies, **options)
    casting, signature = options.get("casting", "same_kind"), options.get("signature", options.get("sig"))
    dtype = native(resolved(ufunc, operands, [target], options.get("dtype"), signature, casting)[2])

    ranks = [rank or min(x.ndim, 2) for rank, x in zip(_RANKS[ufunc.__name__], operands)]
    kept = int(options.get("keepdims", False))
    *cores, result_core = _core_axes([*ranks, sum(ranks) - 2 + kept], options)
    a, b = map(core_last, operands, cores)
    rows = a if ranks[0] == 2 else expand_dims(a if ufunc is np.matmul else a.conj(), -2)
    product = matrix_product(rows.value, (b if ranks[1] == 2 else expand_dims(b, -1)).value, dtype)
    *batch, m, n = product.shape
    core = tuple(dim for dim, rank in zip((m, n), ranks) if rank == 2)
    if kept:
        core += (1,)
    product = reshape(product, (*batch, *core))
    if target is not None:
        destination = core_last(target, result_core)
        message = f"{ufunc.__name__}: the output does not have the shape of the result"
        require_shape(destination.dims[destination.ndim - len(core) :], core, message)
        if target is x1 and ranks[1] == 1:  # `a @= vector`, which must not stretch
            require_shape(destination.dims, product.shape, message)
        destination.write(fitted(checked_cast(product, destination.native_dtype), destination.dims))
        return target
    result = stacked_result(product, len(core), [*zip((a, b), ranks)])
    result = moveaxis(result, range(-len(core), 0), result_core) if "axes" in options or "axis" in options else result
    order = (options.get("order") or "K").upper()
    return Array.result(result.value, result.order if order == "K" else result_order(operands, result.ndim, order))


def _plain(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return (list if isinstance(item, list) else tuple)(map(_plain, item))
    return item.concrete("an axis") if isinstance(item, Tracer) else original(item)


def _core_axes(ranks: list[int], options: dict[str, Any]) -> list[Sequence[int]]:
    """Return the core axes of each operand and of the result."""
    if "axis" in options:
        return [[options["axis"]] * rank for rank in ranks]
    given = [*map(as_sequence, options.get("axes", ()))]
    return [*given, *(range(-rank, 0) for rank in ranks[len(given) :])]


for _name in _RANKS:
    implements(getattr(np, _name))(partial(_call, getattr(np, _name)))
matmul = partial(_call, np.matmul)
implements(np.linalg.matmul)(lambda x1, x2, /: matmul(x1, x2))
implements(np.linalg.vecdot)(lambda x1, x2, /, *, axis=-1: _call(np.vecdot, x1, x2, axis=axis))
