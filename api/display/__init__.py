"""The display of a `Program` in Jupyter: a picture of its kernels beside its MLIR.

Start with `notebook.py`, which builds the HTML. `diagram.py` decides what the picture shows, and `picture.py` lays that
out as SVG. A diagram has a frame for each kernel, and in it a box for each graph node that the kernel computes:

>>> import numpy as np
>>> import ixir as ix
>>> from ixir.display.diagram import diagram
>>> program = ix.trace(lambda x: np.exp(x[::2]), np.ones(8))
>>> kernel, outputs = diagram(program._function, program._plan)
>>> kernel.title
'kernel 0, over 4'
>>> [box.kind for row in kernel.rows for box in row]
['outside', 'indexing', 'operation']
"""
