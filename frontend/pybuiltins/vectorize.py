"""`np.vectorize`, whose function becomes the body of a loop over the elements."""

from __future__ import annotations

from typing import Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.mirror.libraries import library_twin
from ixir.frontend.numpy.axes import as_ndarray, blank, flattened, require_elements, stretched
from ixir.frontend.numpy.shapes import reshaped
from ixir.frontend.pybuiltins.library_calls import callee
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.builtin_table import overrides
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.numbers import length
from ixir.frontend.tracing.registry import implements
from ixir.frontend.tracing.union import per_alternative

overrides(np.vectorize)(lambda *args, **kwargs: library_twin(np.vectorize(*args, **kwargs), "np.vectorize"))


@implements(np.vectorize.__call__)
def call_vectorized(vectorized: Any, /, *args: Any, **kwargs: Any) -> Any:
    if vectorized.signature is not None or vectorized.cache:
        raise refusal("np.vectorize with `signature` or `cache`", "Use ix.vmap, or write the loop.")
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    arrays = {key: as_ndarray(item) for key, item in given.items() if key not in vectorized.excluded}
    shape = extents.broadcast_shapes(*(array.dims for array in arrays.values()))
    lines, size = {key: flattened(stretched(array, shape)) for key, array in arrays.items()}, extents.size(shape)

    def call(elements: dict[Any, Any]) -> Any:
        mixed = given | elements
        return callee(vectorized.pyfunc)(*(mixed[i] for i in range(len(args))), **{key: mixed[key] for key in kwargs})

    def fill(dtypes: list[Any]) -> Any:
        results = [blank((size,), np.dtype(dtype)) for dtype in dtypes]

        def body(i: Any) -> None:
            found = call({key: line[i].item() for key, line in lines.items()})
            for result, item in zip(results, found if len(results) > 1 else [found], strict=True):
                result[i] = item

        current().hooks.counted_loop(0, length(size), body, [body, vectorized.pyfunc, args, kwargs])
        shaped = [reshaped(result, shape) for result in results]
        return tuple(shaped) if len(shaped) > 1 else shaped[0]

    def like(first: Any) -> Any:
        return fill([as_array(item).dtype for item in (first if isinstance(first, tuple) else [first])])

    if vectorized.otypes is not None:
        return fill([*vectorized.otypes])
    # NumPy takes the dtypes from one more call, on the first elements as NumPy scalars.
    require_elements(shape, "cannot call `vectorize` on size 0 inputs unless `otypes` is set")
    return per_alternative(like, call({key: line[0] for key, line in lines.items()}))
