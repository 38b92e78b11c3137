"""NumPy's functions, written on tracers and the graph's primitives. Importing this fills the registry.

Start with `dispatch.py`, which decides whether a call is traced, folded or refused, and then `ufuncs.py`. Each other
module has one family of functions, registered by `@implements`, and `axes.py` has the helpers that they share.
`extensions.py` has the operations that NumPy lacks.

Most functions are a few lines on top of others. `np.diff` is two views and a subtraction:

>>> import numpy as np, ixir as ix
>>> print(ix.trace(lambda x: np.diff(x), ix.Spec(5, "float64")))  # doctest: +ELLIPSIS
<lambda>(%0: f64[5]):
  %1: f64[4] = index(%0) starts=[1] ends=[5] steps=[1] dims=[0]  # ...
  %2: f64[4] = index(%0) starts=[0] ends=[4] steps=[1] dims=[0]  # ...
  %3: f64[4] = subtract(%1, %2)  # ...
  return %3
"""

from ixir.frontend.numpy import (  # noqa: F401
    attributes,
    bits,
    callbacks,
    conveniences,
    creation,
    differences,
    dispatch,
    editing,
    einsum,
    elementwise,
    fft,
    flat,
    formulas,
    grids,
    histograms,
    indexing,
    interpolation,
    joining,
    linalg,
    masks,
    matmul,
    matrices,
    nans,
    norms,
    padding,
    polynomial_series,
    polynomials,
    printing,
    products,
    quantiles,
    queries,
    reductions,
    repeating,
    scalar_operators,
    searching,
    selection,
    sets,
    shapes,
    sorting,
    splitting,
    statistics,
    ufuncs,
    views,
)
