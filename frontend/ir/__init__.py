"""The graph IR: immutable arrays in SSA form, with regions for loops and branches.

Start with `graph.py`. `builder.py` emits nodes, `primitives/` defines the operations with their rules, and
`function.py` adds the calling convention. `passes/`, `autodiff/` and `batching/` turn graphs into graphs.

The builder folds constants, merges equal operations, and tracks an interval for each integer:

>>> from ixir.frontend.ir import builder, dtypes, graph, primitives
>>> x = graph.Value((4,), dtypes.INT64)
>>> with builder.building([x]) as body:
...     digits, again = primitives.apply("remainder", x, 10), primitives.apply("remainder", x, 10)
...     is_small = primitives.apply("less", digits, 10)
>>> digits is again, digits.interval
(True, (0, 9))
>>> is_small.is_constant, is_small.interval
(True, (1, 1))
"""
