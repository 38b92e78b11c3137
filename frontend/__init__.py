"""The front end: from a Python function and its arguments to a pure graph. Nothing here knows MLIR.

`ir/` is the graph, and all that a back end needs. `memory/` describes real arrays, and `tracing/` has the tracers
that replace them. `numpy/` and `transforms/` are written on tracers. `mirror/`, `control/`, `pybuiltins/` and
`rewriting/` let ordinary Python run on them, and `capture/` drives one trace. The loose modules serve every folder:
exceptions, whose code a frame is, Ctrl-C, and reproducers of bugs. Start reading at `ir/graph.py`, and then follow
a call from `capture/driver.py`.

>>> import ixir as ix
>>> print(ix.trace(lambda x: (x * x).sum(), ix.Spec(3, "float32")))  # doctest: +ELLIPSIS
<lambda>(%0: f32[3]):
  %1: f32[3] = multiply(%0, %0)  # ...
  %2: f32[] = reduce(%1) function=add axes=(0,)  # ...
  return %2
"""
