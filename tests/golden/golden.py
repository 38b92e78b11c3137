"""The decorator of every golden test, which checks a function's values before it prints the IR."""

import numpy as np
from support.harness import check

import ixir as ix


def counting(*shape, dtype=np.float32):
    return np.arange(np.prod(shape, dtype=int)).astype(dtype).reshape(shape)


def golden(*args, dialect="linalg", fuse=False, **tolerance):
    """Compare the function with NumPy on these arguments, then print its name as a label, and its module."""

    def run(function):
        back_end = "stablehlo" if dialect == "stablehlo" else "fused" if fuse else "unfused"
        check(function, *args, back_ends=[back_end], **tolerance)
        print(f"test {function.__name__}")
        print(ix.trace(function, *args).mlir(dialect, fuse=fuse))

    return run
