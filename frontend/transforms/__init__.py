"""`grad`, `vjp`, `vmap`, `pmap` and the collectives, as they act on tracers.

A transform traces its function on new inputs (`functionalise.py`), hands that graph to `ir/autodiff/` or
`ir/batching/`, and passes the function's writes on to the caller's arrays (`write_back.py`). Start with `vmap.py`.
Transforms compose, since each emits ordinary nodes into the trace around it.

>>> import numpy as np, ixir as ix
>>> def loss(row):
...     row[0] = 0
...     return (row * row).sum()
>>> rows = np.array([[1.0, 2.0], [3.0, 4.0]])
>>> ix.vmap(ix.grad(loss))(rows).tolist()
[[0.0, 4.0], [0.0, 8.0]]
>>> rows.tolist()
[[0.0, 2.0], [0.0, 4.0]]
"""
