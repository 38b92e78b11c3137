"""ixir compiles NumPy code, with its indexing, views and in-place writes, through MLIR.

>>> import numpy as np
>>> import ixir as ix
>>> @ix.jit
... def count(bins, items):
...     np.add.at(bins[::-1], items, 1)
>>> bins = np.zeros(3, int)
>>> count(bins, np.array([0, 0, 1]))
>>> bins
array([0, 1, 2])
>>> ix.trace(count, bins, ix.Spec(100, int)).writes
('bins',)

This folder joins the front end to the runners under the public names. Start with `jitted.py`, and follow a call into
`cache.py`. `program.py` has `trace`, and `transforms.py` has `grad`, `vmap` and `pmap`.
"""

from ixir import testing as testing
from ixir.control import cond, fori_loop, while_loop
from ixir.devices import to_device
from ixir.frontend.errors import TraceError
from ixir.frontend.memory.device_array import DeviceArray
from ixir.frontend.memory.spec import Spec
from ixir.frontend.numpy.extensions import (
    PermutedDims,
    index,
    index_select,
    masked_fill,
    masked_select,
    materialize,
    oindex,
    scatter,
    scatter_elements,
    select,
    type_as,
    upsample_nearest,
    view,
)
from ixir.frontend.transforms.collectives import all_gather, axis_index, pmax, pmean, pmin, ppermute, psum
from ixir.jitted import jit
from ixir.loading import load
from ixir.moved import keep_former_names as _keep_former_names
from ixir.program import Program, trace
from ixir.rules import checkpoint, custom_vjp, stop_gradient, tree_map
from ixir.runners import CompilerError, DeviceError
from ixir.runners.threads import get_num_threads, set_num_threads
from ixir.transforms import grad, hessian, jacfwd, jacrev, jvp, pmap, value_and_grad, vjp, vmap
from ixir.version import __version__ as __version__

_keep_former_names()

__all__ = [
    "CompilerError",
    "DeviceArray",
    "DeviceError",
    "PermutedDims",
    "Program",
    "Spec",
    "TraceError",
    "all_gather",
    "axis_index",
    "checkpoint",
    "cond",
    "custom_vjp",
    "fori_loop",
    "get_num_threads",
    "grad",
    "hessian",
    "index",
    "index_select",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "load",
    "masked_fill",
    "masked_select",
    "materialize",
    "oindex",
    "pmap",
    "pmax",
    "pmean",
    "pmin",
    "ppermute",
    "psum",
    "scatter",
    "scatter_elements",
    "select",
    "set_num_threads",
    "stop_gradient",
    "to_device",
    "trace",
    "tree_map",
    "type_as",
    "upsample_nearest",
    "value_and_grad",
    "view",
    "vjp",
    "vmap",
    "while_loop",
]
