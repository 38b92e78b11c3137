"""Real arrays as memory: their addresses, their devices, and which of them overlap. Nothing here is traced.

Start with `host.py`, for NumPy's arrays. `device_array.py` has the arrays on a GPU, `dlpack.py` exchanges those with
other libraries, and `spec.py` describes an array that does not exist.

Arguments that overlap a written one must share one storage in the trace. Each group lists its arrays' positions, with
their offsets in bytes:

>>> import numpy as np
>>> from ixir.frontend.memory.host import overlap_groups
>>> x = np.zeros(8)
>>> overlap_groups([x[:4], x[2:6], x[6:]], written=[0])
(((0, 0), (1, 16)),)
>>> overlap_groups([x[::2], x[1::2]], written=[0])
()
"""
