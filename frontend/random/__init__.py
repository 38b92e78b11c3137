"""Random numbers: the twins of NumPy's generators and of the standard library's, whose draws are effects.

Tracing draws from no real generator. Each draw becomes a node that draws from it when the program runs, so the stream
and the state afterwards are Python's. `generators.py` has the twins, `distributions.py` and `sampling.py` have NumPy's
methods, `standard.py` has those of `random`, and `native.py` the draws that need no Python. `states.py` rewinds a
generator where a call must run again.

>>> import numpy as np
>>> import ixir as ix
>>> __name__ = "__main__"  # only the user's code is mirrored
>>> def die(rng):
...     return rng.integers(1, 7)
>>> rng, same = np.random.default_rng(0), np.random.default_rng(0)
>>> [ix.jit(die)(rng) for _ in range(3)] == [die(same) for _ in range(3)]
True
"""

from ixir.frontend.random import distributions, sampling, standard  # noqa: F401  (these fill the table of methods)
