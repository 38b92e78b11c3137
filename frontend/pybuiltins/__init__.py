"""Python's own functions, lists and strings, in versions that take tracers and twins.

Python's `max(a, b)` and `table[i]` need a value at once, and its `isinstance(x, float)` would see one of ixir's
classes. The versions here give Python's answer all the same, and most register themselves by `@overrides`. Start at
`library_calls.py`, which every call goes through, and at `scalars.py` for the simplest versions. `dynamic_list.py` has
the list whose length depends on data.

>>> __name__ = "__main__"  # only the user's code is mirrored
>>> import math, numpy as np, ixir as ix
>>> @ix.jit
... def roots(x):
...     found = [math.sqrt(item) for item in x if item >= 0]
...     return found, len(found), isinstance(found, list)
>>> roots(np.array([4.0, -1.0, 9.0]))
([2.0, 3.0], 2, True)
>>> roots(np.array([-4.0, 1.0, -9.0])), roots.cache_info().misses
(([1.0], 1, True), 1)
"""

from ixir.frontend.pybuiltins import iterators, mathematics, vectorize  # noqa: F401  (they fill the tables)
