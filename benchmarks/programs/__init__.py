"""Whole programs in plain NumPy, by field. `in_jax.py` and `in_numba/` have a port of each under the same name.

None writes to its arguments. They were written before any was timed, and are not changed to suit a compiler.
"""

from . import graphs, imaging, networks, simulation, statistics

FIELDS = (imaging, simulation, statistics, graphs, networks)
# By name: the function, and what makes its arguments from a random generator.
PROGRAMS = {function.__name__: (function, inputs) for field in FIELDS for function, inputs in field.INPUTS.items()}
