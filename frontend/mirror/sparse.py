"""The methods that the twins of SciPy's CSR, CSC and COO classes have in place of those that run native code.

A matrix is mirrored as any instance is, so its `data` and its indices are inputs of the program.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ixir.frontend.errors import refusal
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.primitives import apply, cast, where
from ixir.frontend.mirror.instances import blank_instance, instance_dict
from ixir.frontend.numpy import sparse
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import as_array, as_axis, is_integer
from ixir.frontend.tracing.sizes import require_static
from ixir.frontend.tracing.tracer import dispatch
from ixir.frontend.tracing.union import TaggedUnion, per_alternative, scalar_type

if TYPE_CHECKING:
    from ixir.frontend.mirror.mirror import Mirror

_TRANSPOSED = {"csr": "csc", "csc": "csr", "coo": "coo"}


def sparse_members(mirror: Mirror, cls: type) -> dict[str, Any]:
    """Return the members that replace a class's own, which are none unless it is one of the six."""
    package = sys.modules.get("scipy.sparse")  # SciPy is optional, and is loaded if one of its classes is here
    for layout in _TRANSPOSED:
        for family in ("array", "matrix"):
            if cls is getattr(package, f"{layout}_{family}", None):
                other = getattr(package, f"{_TRANSPOSED[layout]}_{family}")
                return _Methods(mirror, cls, other, layout, is_matrix=family == "matrix").members()
    return {}


class _Methods:
    """Each takes the twin of a matrix first. One that returns `NotImplemented` leaves the call to SciPy's own."""

    def __init__(self, mirror: Mirror, cls: type, transposed: type, layout: str, *, is_matrix: bool) -> None:
        self._mirror, self._cls, self._transposed = mirror, cls, transposed
        self._layout, self._is_matrix = layout, is_matrix

    def members(self) -> dict[str, Any]:
        methods: dict[str, Callable[..., Any]] = {
            "__matmul__": self._product, "__rmatmul__": self._reflected_product, "dot": self._product,
            "__mul__": self._times, "__rmul__": self._reflected_times, "__neg__": self._negated,
            "__truediv__": self._divided, "sum": self._sum,
            "transpose": self._transpose, "toarray": self._dense, "diagonal": self._diagonal,
        }  # fmt: skip
        return {name: self._member(name, method) for name, method in methods.items()}

    def _member(self, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def member(matrix: Any, /, *args: Any, **kwargs: Any) -> Any:
            if any(isinstance(item, TaggedUnion) for item in args):
                return per_alternative(member, matrix, *args, **kwargs)
            result = method(matrix, *args, **kwargs) if len(matrix.shape) == 2 else NotImplemented
            if result is NotImplemented:
                return self._mirror.fixed(getattr(self._cls, name))(matrix, *args, **kwargs)
            return result

        return member

    def _entries(self, matrix: Any) -> sparse.Entries:
        height, width = map(operator.index, matrix.shape)
        data, names = matrix.data.value, ("row", "col") if self._layout == "coo" else ("indptr", "indices")
        first, second = (getattr(matrix, name).value for name in names)
        require_static((*data.shape, *first.shape, *second.shape))
        if self._layout == "csc":
            height, width = width, height
        lengths = data.shape if self._layout == "coo" else (height + 1,)
        if data.ndim != 1 or first.shape != lengths or second.shape != data.shape:
            raise ValueError("the arrays of a sparse matrix do not have the lengths that its shape needs")
        if self._layout == "coo":
            rows = sparse.checked_indices(first, height)
        else:
            rows = sparse.expanded(first, extents.static(data.shape[0], "a sparse matrix's size"))
        entries = sparse.Entries((height, width), data, rows, sparse.checked_indices(second, width))
        return entries.transposed() if self._layout == "csc" else entries

    def _product(self, matrix: Any, other: Any, *, is_reflected: bool = False) -> Any:
        if not isinstance(other, Array | list | tuple) or (dense := as_array(other)).ndim not in (1, 2):
            return NotImplemented
        entries = self._entries(matrix).transposed() if is_reflected else self._entries(matrix)
        dense = dense.T if is_reflected else dense
        message = "matmul: dimension mismatch, between the lengths {} and {}"
        extents.require_equal(entries.shape[1], dense.dims[0], ValueError, message)
        result = Array.of(sparse.product(entries, dense[: entries.shape[1]].value))
        if self._layout == "coo" and not self._is_matrix and result.dims == (1,):
            return result[0]  # as SciPy does
        return result.T if is_reflected else result

    def _reflected_product(self, matrix: Any, other: Any) -> Any:
        return self._product(matrix, other, is_reflected=True)

    def _times(self, matrix: Any, other: Any, *, is_reflected: bool = False) -> Any:
        if scalar_type(other):
            return self._like(matrix, self._cls, data=matrix.data * other, copy=True)
        is_product = self._is_matrix and isinstance(other, Array)
        return self._product(matrix, other, is_reflected=is_reflected) if is_product else NotImplemented

    def _reflected_times(self, matrix: Any, other: Any) -> Any:
        return self._times(matrix, other, is_reflected=True)

    def _divided(self, matrix: Any, other: Any) -> Any:
        if not scalar_type(other) or matrix.dtype != np.float64:
            return NotImplemented
        return self._times(matrix, 1.0 / other)  # as SciPy rounds

    def _sum(self, matrix: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        """Sum an array. Along an axis, a matrix would give an `np.matrix`."""
        if dtype is not None or out is not None or (axis is not None and (self._is_matrix or not is_integer(axis))):
            return NotImplemented
        if axis is None:
            return matrix.data.sum()
        entries = self._entries(matrix) if as_axis(axis, 2) else self._entries(matrix).transposed()
        terms = cast(entries.data, matrix.data[:0].sum().dtype)
        return Array.of(sparse.segment_sum(terms, entries.rows, entries.shape[0]))

    def _negated(self, matrix: Any) -> Any:
        return self._like(matrix, self._cls, data=-matrix.data, copy=True)

    def _transpose(self, matrix: Any, axes: Any = None, copy: bool = False) -> Any:
        if axes not in (None, (1, 0)):
            return NotImplemented
        changed = {"_shape": matrix.shape[::-1], "data": matrix.data.copy() if copy else matrix.data[...]}
        if self._layout == "coo":
            changed |= {"coords": matrix.coords[::-1], "has_canonical_format": False}
        return self._like(matrix, self._transposed, copy=copy, **changed)

    def _like(self, matrix: Any, cls: type, *, copy: bool, **changed: Any) -> Any:
        """Return a new matrix with some attributes changed. SciPy's constructors would look at the data."""
        new = blank_instance(self._mirror.fixed(cls))
        attributes = instance_dict(new)
        attributes.update(self._mirror.classes.attributes(matrix) | changed)
        if copy and self._layout == "coo":
            attributes["coords"] = tuple(part.copy() for part in attributes["coords"])
        elif copy:
            attributes.update(indices=matrix.indices.copy(), indptr=matrix.indptr.copy())
        return new

    def _dense(self, matrix: Any, order: Any = None, out: Any = None) -> Any:
        if out is not None:
            raise refusal("`toarray` with `out`", "Assign the result.")
        entries = self._entries(matrix)
        dense = dispatch(np.zeros, entries.shape, entries.data.dtype, order or ("F" if self._layout == "csc" else "C"))
        np.add.at(dense, (Array.of(entries.rows), Array.of(entries.columns)), Array.of(entries.data))
        return dense

    def _diagonal(self, matrix: Any, k: Any = 0) -> Any:
        entries, k = self._entries(matrix), operator.index(k)
        height, width = entries.shape
        offsets = apply("subtract", cast(entries.columns, INT64), cast(entries.rows, INT64))
        is_on = apply("equal", offsets, max(min(k, width), -height))
        sums = sparse.segment_sum(where(is_on, entries.data, 0), entries.rows, max(height, 1))
        return Array.of(sums)[max(-k, 0) : max(min(height, width - k), 0)].copy()
