"""Reading modules, and importing StableHLO into the graph, where it gets fusion, threads and the transforms.

`reading.py` parses text or bytecode, and turns types and attributes into Python's. Then start with `walker.py`, which
follows `@main` and calls one rule for each operation. The other files hold the rules, which emit the operation's
meaning in StableHLO's specification. An operation without a rule is refused.

StableHLO clamps a start where NumPy would check it:

>>> from ixir.dialect_emitters.importer import reading
>>> text = '''func.func @main(%x: tensor<8xf32>, %i: tensor<i64>) -> tensor<3xf32> {
...   %0 = stablehlo.dynamic_slice %x, %i, sizes = [3] : (tensor<8xf32>, tensor<i64>) -> tensor<3xf32>
...   return %0 : tensor<3xf32>
... }'''
>>> with reading.parsed(text, "<text>") as source:
...     graph = to_graph(source)
>>> [node.op.title for node in graph.nodes if node.operands]
['maximum', 'minimum', 'index']
"""

from ixir.dialect_emitters.importer import (  # noqa: F401  (they fill the table of rules)
    control,
    elementwise,
    indexing,
    linear_algebra,
    products,
    reductions,
    shapes,
    sorting,
    special,
    windows,
)
from ixir.dialect_emitters.importer.walker import to_graph

__all__ = ["to_graph"]
