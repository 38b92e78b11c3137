"""Capture: from one call of a function to one `Traced`, by way of all the other folders of the front end.

Start at `driver.py`, which has the restart loop. `calling.py` sets up each trace, `traced.py` shows what a later call
does with the result, and `recovery.py` what follows a failure at run time.

>>> __name__ = "__main__"  # only the user's code is mirrored
>>> import numpy as np
>>> from ixir.frontend.capture.driver import Request, TraceMemory, trace
>>> def scale(x, factor):
...     x *= factor
>>> traced, _ = trace(Request(scale, [np.ones(3), 2.0]), TraceMemory())
>>> [item.name for item in traced.function.inputs], traced.function.written
(['x', 'factor'], (0,))
>>> objects = traced.bind([np.arange(3.0), 0.5])  # another call that fits
>>> traced.inputs(objects)
(array([0., 1., 2.]), array(0.5))
>>> traced.bind([np.ones(4), 0.5])  # one that does not
'an argument'
"""
