"""Running a program on the CPU, through the MLIR `ExecutionEngine`.

Start with `linalg.py`, the back end, and `fused.py`, the executable that `jit` runs. A module on tensors first goes
through `bufferize.py`. `native.py` then compiles any module on buffers to one native call, with the threads of
`pool.py` and the early exits of `interrupts.py`. `linking.py` makes that callable, whether it is new or from the disk.

The fused executable works on the caller's own memory:

>>> import numpy as np
>>> import ixir as ix
>>> from ixir.runners.cpu.fused import FusedExecutable
>>> def bump(x):
...     x[::2] += 1
>>> x = np.zeros(4)
>>> _ = FusedExecutable(ix.trace(bump, x)._function)((x,))
>>> x
array([1., 0., 1., 0.])
"""
