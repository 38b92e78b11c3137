"""Tracers: the objects that a traced function computes with, in place of arrays and numbers.

Start with `tracer.py`, and then `array.py`. An array is a *storage*, which holds a graph value, and a *layout*, an
affine map into it. A view changes only the layout, and `access.py` turns a read or a write into one node.
`numbers.py`, `union.py` and `text.py` have the other tracers, `specialisation.py` gives Python the values that it
needs now, and `context.py` has the running trace.

A write through a chain of views is one `update` of the storage that they share:

>>> import ixir as ix
>>> def clear(x):
...     x.T[1][::2] = 0
>>> print(ix.trace(clear, ix.Spec((4, 3), "float64")))  # doctest: +ELLIPSIS
clear(%0: f64[4,3]):
  ...
  %4: f64[4,3] = update(%0, %3) set starts=[0, 1] ends=[4, 2] steps=[2, 1] dims=[0, 1]  # ...
  return %4
"""
