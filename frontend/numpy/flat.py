"""`ndarray.flat`."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

from ixir.frontend.errors import refusal
from ixir.frontend.ir.graph import is_static
from ixir.frontend.numpy.axes import cycled, flattened, line
from ixir.frontend.numpy.dispatch import Raveled
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.selection import put_flat
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.convert import as_array
from ixir.frontend.tracing.registry import SETTERS, implements
from ixir.frontend.tracing.text import placeholder
from ixir.frontend.tracing.tracer import COMPARISONS, dispatch


@implements(attribute="flat")
class Flat(Raveled):
    _position = 0

    @property
    def is_started(self) -> bool:
        return self._position > 0

    def __len__(self) -> int:
        return operator.index(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self._position >= len(self):
            raise StopIteration
        item = flattened(self.base)[self._position].copy()
        self._position += 1
        return item

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and not key and since(2, 4):
            key = ...
        return flattened(self.base)[self._checked(key)].copy()

    def __setitem__(self, key: Any, new: Any) -> None:
        base, key = self.base, self._checked(key)
        base.require_writeable()
        count = extents.size(base.dims)
        values = as_array(new.copy() if isinstance(new, Flat) else new, base.dtype)
        layout = base.layout.reshaped(base.storage, (count,))
        if isinstance(key, slice) and layout and is_static(values.dims):
            view = base.viewed(layout)[key]
            if 0 not in values.dims:
                view.write(cycled(values, view.dims))
            return
        is_array = not isinstance(key, slice) and as_array(key).dtype.kind in "iu"
        positions = as_array(key) if is_array else line(count)[key]
        if not positions.ndim and values.ndim:
            raise ValueError("Error setting single item of array.")
        put_flat(base, flattened(positions).value, values)

    @staticmethod
    def _checked(key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 1:
            (key,) = key
        if key is None or isinstance(key, tuple):
            raise IndexError("a flat iterator takes one integer, slice or array as its index")
        if key is ... or isinstance(key, slice):
            return slice(None) if key is ... else key
        index, is_list = as_array(key), isinstance(key, list) and len(key) > 0
        # NumPy reads these as positions in some releases, and rejects them in others.
        if (index.dtype.kind == "b" and not index.ndim) or (is_list and index.dtype.kind not in "iu"):
            raise refusal("ndarray.flat with a bool, or a list of bools or floats", "Index it with an array.")
        return key

    def __repr__(self) -> str:
        return placeholder("<the flat iterator of a traced array>")

    def copy(self) -> Any:
        return self[:]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        raise refusal("ndarray.flat in this place", "Use ravel().")


for _name, _ufunc in COMPARISONS.items():
    setattr(Flat, f"__{_name}__", lambda self, other, ufunc=_ufunc: dispatch(ufunc, self, other))


SETTERS["flat"] = lambda a, new: Flat(a).__setitem__(..., new)
