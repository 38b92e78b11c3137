"""Analyses of graphs, and passes from graph to graph.

Start with `rewrite.py`: most passes are a `Rewriter` that overrides one method. `dead_code.py`, `masks.py` and
`sums.py` optimise. `checkify.py` and `padding.py` remove checks and run-time lengths for the back ends on tensors.

Checkify turns a bounds check into a last output, the status, which numbers the first check that fails:

>>> import numpy as np, ixir as ix
>>> from ixir.frontend.ir.interpreter import Interpreter
>>> from ixir.frontend.ir.passes.checkify import make_payload_function, make_static
>>> inputs = np.arange(3.0), np.array([1, 7])
>>> function = ix.trace(lambda x, i: x[i], *inputs)._function
>>> int(Interpreter().run(make_static(function).graph, inputs)[-1])
1
>>> index, size, status = Interpreter().run(make_payload_function(function, 1).graph, inputs)
>>> int(index), int(size)
(7, 3)
"""
