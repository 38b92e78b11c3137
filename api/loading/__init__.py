"""`ix.load`: a module as a callable on arrays.

Start with `loaded.py`, which reads the module and makes a call. `convention.py` checks `ixir.signature` against
`@main`, `arguments.py` takes the arguments apart into its parameters, and `results.py` builds on its outputs.
`programs.py` runs `@main`: StableHLO as a graph, and linalg as it stands.

>>> import numpy as np
>>> import ixir as ix
>>> def take(state, i):
...     state["seen"][i] += 1
...     return {"large": state["seen"][state["seen"] > 1]}
>>> state = {"seen": np.ones(3, int)}
>>> loaded = load(ix.trace(take, state, 0).mlir("stablehlo"))
>>> loaded(state, 2), state
({'large': array([2])}, {'seen': array([1, 1, 2])})
"""

from ixir.loading.loaded import Loaded, load

__all__ = ["Loaded", "load"]
