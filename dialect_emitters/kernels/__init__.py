"""From the graph to fused loop kernels over buffers. Nothing here knows MLIR or a device.

Start with `expr.py` and `steps.py`, which define a plan. `lowering.py` writes each node as a scalar expression of its
coordinates, `fusion.py` inlines those as `policy.py` decides, `planner.py` gives each stored value a buffer, and
`arena.py` packs the buffers. `verify.py` checks the result, and `printer.py` shows it.

A slice, a transpose and a sum become one loop nest with one affine offset:

>>> import ixir as ix
>>> from ixir.dialect_emitters.kernels import planner, printer
>>> program = ix.trace(lambda x: x[1::2].T.sum(1), ix.Spec((6, 4), "float64"))
>>> print(printer.plan_text(planner.plan(program._function)))  # doctest: +ELLIPSIS
b0: input f64[24]
b1: result f64[4]
Store for i0 < 4:  # ...
  b1[i0] = add.reduce(b0[i0 + 8*i1 + 4] for i1 < 3)
"""

from ixir.dialect_emitters.kernels import effects  # noqa: F401  (registers how effects are lowered)
