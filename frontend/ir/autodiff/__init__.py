"""Reverse-mode differentiation of a graph.

Start with `backward` in `reverse.py`, which applies each primitive's `gradient` rule from the last node to the first.
`scatters.py` sums the cotangents of an array's reads, and `regions.py` differentiates loops, branches and maps.

The backward pass is emitted into the graph under construction, after the forward pass:

>>> from ixir.frontend.ir import builder, dtypes, graph, interpreter, primitives
>>> from ixir.frontend.ir.autodiff.reverse import backward
>>> x = graph.Value((), dtypes.FLOAT64)
>>> with builder.building([x]) as body:
...     square = primitives.apply("multiply", x, x)
...     body.outputs = backward(body.nodes, [x], [square], [primitives.constant(1.0)], reserve=None)
>>> interpreter.Interpreter().run(body, [3.0])
[array(6.)]
"""
