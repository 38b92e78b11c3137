"""Running StableHLO on XLA, which gets a portable artifact, so the two versions of StableHLO may differ.

Start with `executable.py`, the back end. `pmap.py` hands an outermost `pmap`'s rows to the replicas of `replicas.py`.
Only `client.py` imports JAX, and neither this package nor `pmap.py` imports it before something runs.

>>> import numpy as np
>>> import ixir as ix
>>> from ixir.runners.xla.executable import build
>>> x = np.arange(4)
>>> build(ix.trace(lambda x: x[::-1] + 1, x)._function, fuse=True)((x,))
[array([4, 3, 2, 1])]
"""
