"""Making one kernel of the many that an unrolled loop leaves, which differ only in positions and constants."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, linear, terms_of
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Const, Expr, Load, Nest, find
from ixir.dialect_emitters.kernels.steps import Kernel, KernelPlan, Move, Step, Store, bodies
from ixir.dialect_emitters.kernels.structural_key import structural_key
from ixir.dialect_emitters.kernels.verify import verified
from ixir.frontend.ir.dtypes import DType

_MANY_KERNELS = 24  # in a plan with fewer, compiling each costs little
_MANY_VARIANTS = 4
# These run as fast with a variable for an operand, which a power, say, does not.
_INDIFFERENT = frozenset({"add", "subtract", "multiply", "divide", "less", "greater", "where"})

Variables = dict[tuple[int, DType], Buffer]


def generalised(plan: KernelPlan) -> KernelPlan:
    """The plan with each such kernel reading its constants from scalars, which are set just before it."""
    candidates = [kernel for kernel in plan.kernels if _is_costly(kernel)]
    variables: Variables = {}
    families: dict[Hashable, dict[Step, list[Step]]] = defaultdict(dict)
    variants: dict[Hashable, set[tuple[Expr, ...]]] = defaultdict(set)
    for kernel in candidates if len(candidates) >= _MANY_KERNELS else ():
        lifter = _Lifter(variables)
        general = lifter.kernel(kernel)
        settings = [Store((), kernel.nodes[:1], buffer, ZERO, value) for buffer, value in lifter.settings.values()]
        families[key := structural_key(general)][kernel] = [*settings, general]
        variants[key].add(tuple(setting.value for setting in settings))
    chosen = {k: new for key in families if len(variants[key]) >= _MANY_VARIANTS for k, new in families[key].items()}

    def steps(old: list[Step]) -> list[Step]:
        for body in (body for step in old for body in bodies(step)):
            body[:] = steps(body)
        return [new for step in old for new in chosen.get(step, [step])]

    return verified(replace(plan, steps=steps(plan.steps))) if chosen else plan


def _is_costly(kernel: Kernel) -> bool:
    if isinstance(kernel, Store) and not isinstance(kernel, Move):
        return bool(kernel.loops or find(Nest, kernel.exprs))
    return isinstance(kernel, Product)


class _Lifter:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.settings: dict[Hashable, tuple[Buffer, Const]] = {}

    def kernel(self, kernel: Kernel) -> Kernel:
        kernel = kernel.substituted(Substitution(rule=self._rule))
        if isinstance(kernel, Product):
            a, b, c = (m._replace(first=self._offset(m.buffer, m.first)) for m in (kernel.a, kernel.b, kernel.c))
            return replace(kernel, a=a, b=b, c=c)
        assert isinstance(kernel, Store)
        return replace(kernel, offset=self._offset(kernel.buffer, kernel.offset))

    def _rule(self, expr: Expr) -> Expr:
        if isinstance(expr, Load):
            return Load(expr.buffer, self._offset(expr.buffer, expr.offset), expr.version)
        if isinstance(expr, Apply) and expr.function in _INDIFFERENT:
            operands = (
                self._variable(x, x) if isinstance(x, Const) and x.dtype.kind == "f" else x for x in expr.children
            )
            return apply(expr.function, *operands, dtype=expr.dtype)
        return expr

    def _offset(self, buffer: Buffer, offset: Expr) -> Expr:
        terms, first = terms_of(offset)
        return linear([*terms.items(), (self._variable((buffer, first), Const(first)), 1)]) if first else offset

    def _variable(self, key: Hashable, value: Const) -> Expr:
        if key not in self.settings:
            fresh = Buffer(value.dtype, 1, reason="a constant of a repeated kernel")
            self.settings[key] = self._variables.setdefault((len(self.settings), value.dtype), fresh), value
        return Load(self.settings[key][0], ZERO)
