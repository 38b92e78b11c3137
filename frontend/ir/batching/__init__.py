"""Batching: from the graph of one example to the graph of many.

Start with `batched` in `batcher.py`, which gives a new first axis to each value that differs between the examples.
`regions.py` masks divergent loops and branches, `ragged.py` pads lengths that differ, and `replicas.py` puts the
examples of a `pmap` on devices.

>>> from ixir.frontend.ir import builder, dtypes, graph, primitives, rules
>>> from ixir.frontend.ir.batching.batcher import batched
>>> row, rows = graph.Value((3,), dtypes.FLOAT64), graph.Value((5, 3), dtypes.FLOAT64)
>>> with builder.building([row]) as one:
...     one.outputs = [builder.emit(primitives.Reduce("add", (0,)), row)]
>>> with builder.building([rows]):
...     [(sums, varies)] = batched(one, rules.MappedAxis("rows", 5), [rows])
>>> sums.op, sums.shape, varies
(Reduce(function='add', axes=(1,)), (5,), True)
"""
