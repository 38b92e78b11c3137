"""Assertions for regression tests of compiled functions. They work with any test runner.

Start with `against_numpy.py`, which makes a call twice, compiled and plain, on arguments that `copying.py` has copied.
`comparison.py` defines when two calls have done the same. `golden.py` compares a program's text with a file.

Writes and aliasing are compared as well as the results, and the caller's arguments stay as they were:

>>> import numpy as np
>>> def bump(x):
...     x[1:] += x[:-1]
...     return x[::2]
>>> x = np.arange(4.0)
>>> assert_matches_numpy(bump, x)
>>> x
array([0., 1., 2., 3.])
"""

from ixir.testing.against_numpy import assert_matches_numpy
from ixir.testing.golden import assert_golden

__all__ = ["assert_golden", "assert_matches_numpy"]
