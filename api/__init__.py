"""ixir compiles NumPy code, with its indexing, views and in-place writes, through MLIR."""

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
from ixir.moved import keep_former_names as _keep_former_names
from ixir.program import Program, trace
from ixir.runners import CompilerError, DeviceError
from ixir.runners.threads import get_num_threads, set_num_threads
from ixir.transforms import grad, pmap, value_and_grad, vjp, vmap

_keep_former_names()

__version__ = "0.1.0"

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
    "cond",
    "fori_loop",
    "get_num_threads",
    "grad",
    "index",
    "index_select",
    "jit",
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
    "to_device",
    "trace",
    "type_as",
    "upsample_nearest",
    "value_and_grad",
    "view",
    "vjp",
    "vmap",
    "while_loop",
]
