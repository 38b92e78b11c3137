"""The benchmark's workloads at small sizes that fit no tile evenly, and their gradients."""

import numpy as np

import ixir as ix
from support.workloads import WORKLOADS, floats

SMALL = {
    "embed_layernorm": lambda r: (floats(r, 50, 77), r.integers(0, 50, 41), floats(r, 77), floats(r, 77)),
    "embed_backward": lambda r: (floats(r, 50, 37), r.integers(0, 50, 300), floats(r, 300, 37)),
    "upsample_nearest": lambda r: (floats(r, 2, 3, 9, 9),),
    "permuted_add": lambda r: (floats(r, 3, 5, 18, 35), floats(r, 18, 5, 35, 3)),
    "masked_softmax": lambda r: (floats(r, 2, 3, 21, 45), r.random((2, 1, 21, 45)) < 0.3),
    "select_reduce": lambda r: (floats(r, 33, 8, 100), np.array(5), floats(r, 100)),
    "stencil_in_place": lambda r: (floats(r, 35, 41), floats(r, 35, 41)),
    "message_passing": lambda r: (floats(r, 60, 19), *r.integers(0, 60, (2, 500)), floats(r, 500)),
    "bilinear_warp": lambda r: (floats(r, 20, 20), *(r.random((2, 23, 31), dtype=np.float32) * 18)),
    "cross_entropy": lambda r: (floats(r, 19, 1500), r.integers(0, 1500, 19)),
    "masked_update": lambda r: (floats(r, 5001), floats(r, 5001)),
    "cache_write": lambda r: (floats(r, 2, 3, 20, 17), np.array(17), floats(r, 2, 3, 17)),
}


def gradient_of(name):
    """With respect to every float argument, of the squares of the result, or else of the array that is written."""
    function = WORKLOADS[name][0]

    def loss(*args):
        result = function(*args)
        return ((args[0] if result is None else result) ** 2).sum()

    def gradient(*args):
        return ix.grad(loss, tuple(i for i, x in enumerate(args) if x.dtype.kind == "f"))(*args)

    return gradient
