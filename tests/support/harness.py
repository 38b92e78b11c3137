"""Comparing a compiled function with plain NumPy, on every back end."""

import os
import zlib
from functools import partial

import numpy as np

import ixir as ix
from ixir.cache import Cache
from ixir.frontend.ir.graph import bounds
from ixir.frontend.ir.interpreter import Interpreter
from ixir.frontend.ir.passes.checkify import make_static
from ixir.runners import Target
from ixir.runners.memory import allocator
from ixir.runners.tensor_executable import TensorExecutable
from ixir.testing.comparison import Outcome, assert_same

__all__ = ["ALL_BACK_ENDS", "BACK_ENDS", "assert_like_numpy", "assert_program_agrees", "assert_same", "check"]


class CheckingInterpreter(Interpreter):
    """Also checks what the graph claims of each value, since the back ends drop clamps and checks on those claims."""

    def _bind(self, values, arrays):
        super()._bind(values, arrays)
        for value in values:
            array, where = self.values[value], value.node and (value.op, value.node.location)
            assert array.shape == tuple(map(self._length, value.shape)), where
            assert all(n <= most for n, most in zip(array.shape, bounds(value.shape))), where
            if value.interval and array.size:
                assert value.interval[0] <= int(array.min()) <= int(array.max()) <= value.interval[1], where


def interpreted(function):
    """An executable that evaluates the graph with NumPy, which tells a fault of tracing from one of a back end."""

    if function.graph.has_effects:  # it must run only once, even if it fails
        return TensorExecutable(function, lambda static: partial(Interpreter().run, static.graph))

    def run(inputs):
        interpreter = CheckingInterpreter()
        outputs = []
        try:
            outputs = interpreter.run(function.graph, [array.copy() for array in inputs])
        except BaseException:
            outputs = Interpreter().run(make_static(function).graph, [array.copy() for array in inputs])[:-1]
            raise
        finally:
            for position, new in zip(function.written[::-1], outputs[::-1]):
                inputs[position][...] = new
        results = []
        for value, order, output in zip(function.results, function.orders, outputs):
            room = allocator(bounds(value.shape), value.dtype, order)()
            results.append(room[(*map(slice, output.shape), ...)])
            results[-1][...] = output
        return results

    return run


def _compiled(build, function):
    cache = Cache(function, build)
    return lambda *args, **kwargs: cache.call(args, kwargs)


# Each gives the function as one back end runs it. IXIR_TEST_BACK_ENDS=a,b picks some.
ALL_BACK_ENDS = {
    "interpreter": partial(_compiled, interpreted),
    "fused": ix.jit,
    "free": partial(ix.jit, dynamic=True),
    "unfused": partial(_compiled, partial(Target("linalg", "cpu").build, fuse=False)),
    "stablehlo": partial(ix.jit, dialect="stablehlo"),
    "xla": partial(ix.jit, device="xla"),
    "cuda-sim": partial(ix.jit, device="cuda-sim"),
    "cuda": partial(ix.jit, device="cuda"),
}
_DEFAULT = "interpreter,fused,unfused,stablehlo"
BACK_ENDS = {name: ALL_BACK_ENDS[name] for name in os.environ.get("IXIR_TEST_BACK_ENDS", _DEFAULT).split(",")}
# The sign of a zero that `maximum` or a reordered sum gives depends on the processor, so compare values only.
ANY_ZERO = 1e-300


def _this_tests_share():
    """The back ends on tensors compile slowly, so unless they are asked for, each takes one test in three."""
    if os.environ.keys() & {"IXIR_TEST_BACK_ENDS", "IXIR_TEST_COMPILE_ALL"}:
        return BACK_ENDS
    turn = zlib.crc32(os.environ.get("PYTEST_CURRENT_TEST", "").encode()) % 3
    return ["interpreter", "fused", *["unfused", "stablehlo"][turn : turn + 1]]


def assert_like_numpy(function, make_args, *, rtol=0.0, atol=0.0, back_ends=None, raises=None):
    """Compare results, the arguments' whole buffers, aliasing and the exception's type.

    `make_args` builds fresh arguments. NumPy itself must raise exactly when `raises` names a type, so that a
    slip in a test cannot pass as an agreed error; `raises=...` accepts either.
    """
    expected = Outcome.of(function, make_args())
    if raises is None and expected.error is not None:
        raise expected.error
    assert raises in (None, ...) or isinstance(expected.error, raises), f"NumPy gave {expected.error!r}"
    for name in back_ends or _this_tests_share():
        try:
            Outcome.of(ALL_BACK_ENDS[name](function), make_args()).assert_like(expected, rtol, atol)
        except Exception as problem:
            problem.add_note(f"on the back end {name!r}")
            raise


def check(function, *args, **options):
    """`assert_like_numpy` on copies of the arguments."""
    assert_like_numpy(function, lambda: [x.copy("K") if isinstance(x, np.ndarray) else x for x in args], **options)


def assert_program_agrees(program, **options):
    """`assert_like_numpy` on a random program, whose source a failure shows."""
    try:
        assert_like_numpy(*program.load(), raises=..., atol=ANY_ZERO, **options)
    except Exception as error:
        error.add_note(program.source)
        raise
