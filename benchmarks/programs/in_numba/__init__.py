"""The programs as explicit loops in Numba: `prange` where iterations are independent, and BLAS for matrix products.

There are no bounds checks, and arithmetic may be reordered. Sequential algorithms stay on one thread.
"""

from functools import partial

from . import graphs, imaging, networks, simulation, statistics

_PORTS = vars(imaging) | vars(simulation) | vars(statistics) | vars(graphs) | vars(networks)


def prepare(name, args):
    return partial(_PORTS[name], *args)
