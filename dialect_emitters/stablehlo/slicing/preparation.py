"""Making a function static for StableHLO, where only an array of data is worth a `gather` or a `scatter`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ixir.dialect_emitters.stablehlo.slicing.formulas import Formulas, NeedsGather
from ixir.dialect_emitters.stablehlo.slicing.primitives import Label
from ixir.dialect_emitters.stablehlo.slicing.routes import find_route
from ixir.dialect_emitters.stablehlo.slicing.writes import RouteWriter
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, bounds, capacity, is_static, unaliased
from ixir.frontend.ir.passes.checkify import Checkifier, StaticFunction, make_static
from ixir.frontend.ir.passes.free_shapes import make_free
from ixir.frontend.ir.passes.joins import Assemblies, SourceAccess
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Check, Elementwise, Index, Schema, Update, apply, cast
from ixir.frontend.ir.primitives.movement import leading, moves


def prepare(function: Function, replicas: int = 1, *, checks: bool = True) -> StaticFunction:
    """Make a function static, with slices in place of each access whose positions are a formula."""
    if function.has_free_axes:
        return make_free(function, checks=checks, has_ordered_scatter=False)
    return make_static(function, replicas, _Preparer, checks=checks)


class _Preparer(Checkifier):
    def __init__(self, function: Function, *, checks: bool) -> None:
        super().__init__(function, checks=checks)
        self._checked: set[tuple[Value, ...]] = set()
        self._assemblies = Assemblies()

    def nodes(self, nodes: Iterable[Node]) -> None:
        """Rewrite a region, and forget afterwards what it has checked."""
        outer, self._checked = self._checked, {*self._checked}
        super().nodes(nodes)
        self._checked = outer

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if whole := self._assemblies.completed(node, operands):
            return [whole]
        match node.op, node.operands:
            case Check(), [ok, *_] if ok.op == Elementwise("in_range", BOOL) and not ok.shape:
                self._checked.add(ok.operands)
            case Index(schema), [x, *keys] if route := self._route(schema, x, keys):
                return [_labelled(Rewriter().inline(route, [self[x]])[0], (schema, bounds(x.shape)))]
        return super().rewrite(node, operands)

    def update(self, node: Node, allowed: Value) -> Value:
        assert isinstance(node.op, Update)
        schema, mode, (x, traced_new, *keys) = node.op.schema, node.op.mode, node.operands
        may_repeat = schema.may_repeat(keys)
        # Only a scatter combines repeats one by one.
        if (may_repeat and mode != "set" and not schema.unordered) or not (route := self._route(schema, x, keys)):
            return super().update(node, allowed)
        back, new = RouteWriter(route, self[x]), self[traced_new]
        allowed = apply("logical_and", allowed, self.valid(traced_new.shape))
        for axis, key in zip(schema.operand_dims, keys) if not schema.in_bounds else ():
            # Under `vmap`, an example that is not running has skipped its check, and must stay in its own row.
            is_inside = apply("in_range", self[key], self.length(x.shape[axis]))
            allowed = apply("logical_and", allowed, leading(is_inside, new.shape))
        if may_repeat and mode == "add":
            written = back.add(new, allowed)
        else:
            new = new if mode == "set" else cast(apply(mode, cast(back.old, new.dtype), new), x.dtype)
            written = back.set(new, allowed, may_repeat=may_repeat)
        return _labelled(written, (schema, bounds(x.shape)))

    def _route(self, schema: Schema, x: Value, keys: Sequence[Value]) -> Graph | None:
        """Return an access's route. A box, which is a slice already, has none, and nor has what needs a gather."""
        shape = schema.shape(x.shape, keys)
        if not ((schema.lists or schema.point_shape(keys)) and capacity(shape) and capacity(x.shape)):
            return None
        formulas = Formulas(self.__getitem__, self._checked)
        try:
            addresses = formulas.addresses(schema, x.shape, keys)
            return find_route(self[x].type, addresses, formulas.value, inside=schema.in_bounds and is_static(shape))
        except NeedsGather:
            return None


def _labelled(result: Value, traced: SourceAccess) -> Value:
    """Label a result before its last reshapes and transposes, so that they can still cancel those that follow."""
    labelled = emit(Label(traced), unaliased(result))
    for node in moves(result):
        labelled = emit(node.op, labelled)
    return labelled
