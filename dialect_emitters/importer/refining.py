"""Giving a module of linalg with dynamic tensors the shapes of one call, so that it can be loaded as a static one."""

from __future__ import annotations

from collections.abc import Sequence

from ixir.dialect_emitters import mlir
from ixir.dialect_emitters.importer.reading import Source, diagnosis
from ixir.dialect_emitters.mlir import Handle, ir
from ixir.frontend.errors import refusal

_REMEDY = "Export the module for fixed shapes."


def refine(source: Source, shapes: Sequence[Sequence[int]]) -> Source:
    """Give `main`'s parameters these shapes, in place, and work out all the others from them."""
    body = source.main.regions[0].blocks[0]
    types = [_with_shape(argument.type, shape) for argument, shape in zip(body.arguments, shapes)]
    try:
        _propagate(source, types)
    except ir.MLIRError as error:
        raise refusal(f"{source.name} for the shapes {[*map(tuple, shapes)]}: {diagnosis(error)}", _REMEDY) from None
    refined = Source(source.module, source.name)
    _ = refined.interface  # which refuses a result whose shape is still open
    return refined


def _with_shape(kind: ir.Type, shape: Sequence[int]) -> ir.Type:
    return ir.RankedTensorType.get(list(shape), kind.element_type) if isinstance(kind, ir.RankedTensorType) else kind


def _propagate(source: Source, types: Sequence[ir.Type]) -> None:
    """Cast each static parameter to its old type, and let upstream fold the casts into their users."""
    main = source.main
    body = main.regions[0].blocks[0]
    for argument, kind in zip(body.arguments, types):
        if (old := argument.type) != kind:
            argument.set_type(kind)
            with ir.InsertionPoint.at_block_begin(body):
                cast = mlir.create("tensor.cast", [argument], [old])
            argument.replace_all_uses_except(cast.result, cast)

    def retype() -> None:
        results = [x.type for x in body.operations[len(body.operations) - 1].operands]
        main.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(list(types), results))

    retype()
    mlir.run_passes(source.module, ["inline", "resolve-shaped-type-result-dims", "canonicalize"])
    end = body.operations[len(body.operations) - 1]
    for place, result in enumerate(list(end.operands)):
        end.operands[place] = _before_cast(result)
    retype()


def _before_cast(result: Handle) -> Handle:
    is_cast = isinstance(result, ir.OpResult) and result.owner.operation.name == "tensor.cast"
    return result.owner.operands[0] if is_cast and not result.type.has_static_shape else result
