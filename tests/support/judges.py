"""StableHLO's reference interpreter as a back end, "reference", which importing this offers to the harness."""

from functools import partial

import numpy as np

from ixir.cache import Cache
from ixir.dialect_emitters import mlir, stablehlo
from ixir.dialect_emitters.mlir import ir
from ixir.dialect_emitters.stablehlo.machine import dense, tensor
from ixir.frontend.ir.graph import bounds
from ixir.runners.tensor_executable import TensorExecutable
from support.harness import ALL_BACK_ENDS


def _return_parts(module, outputs):
    """The bindings abort on a complex result, so have `@main` return its real and imaginary parts."""
    (main,), (end,) = mlir.operations(module, "func.func"), mlir.operations(module, "func.return")
    with ir.InsertionPoint(end):
        results = [tensor(handle, value.dtype) for handle, value in zip(end.operands, outputs)]
        parts = [part.handle for x in results for part in ((x.real, x.imag) if x.dtype.kind == "c" else (x,))]
        mlir.create("func.return", parts)
    end.erase()
    inputs = main.attributes["function_type"].value.inputs
    main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(inputs, [part.type for part in parts]))


def evaluate(text, outputs, inputs):
    with mlir.fresh_context(with_stablehlo=True):
        module = ir.Module.parse(text)
        _return_parts(module, outputs)
        attributes = iter(mlir.stablehlo.eval_module(module, [*map(dense, inputs)]))
        arrays = [np.empty(bounds(value.shape), value.dtype) for value in outputs]
        for array in arrays:
            for part in (array.real, array.imag) if array.dtype.kind == "c" else (array,):
                attribute = next(attributes)
                part[...] = np.array(attribute) if part.size else 0
        return arrays


def _compile(function, static):
    with mlir.fresh_context(with_stablehlo=True):
        return partial(evaluate, mlir.text(stablehlo.emit(function, static)), static.graph.outputs)


def on_reference(function):
    cache = Cache(function, lambda traced: TensorExecutable(traced, partial(_compile, traced), stablehlo.prepare))
    return lambda *args, **kwargs: cache.call(args, kwargs)


ALL_BACK_ENDS["reference"] = on_reference
