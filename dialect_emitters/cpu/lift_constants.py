"""Lifting constants out of the many kernels that an unrolled loop leaves, so that one function serves them all."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

from ixir.dialect_emitters.cpu import costs, thresholds
from ixir.dialect_emitters.cpu.plan import CpuPlan, Joined, SetConstant
from ixir.dialect_emitters.cpu.products import Product
from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, linear, terms_of
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Const, Expr, Load, Nest, find
from ixir.dialect_emitters.kernels.steps import Kernel, Move, Step, Store, replace_steps
from ixir.dialect_emitters.kernels.structural_key import structural_key
from ixir.frontend.ir.dtypes import DType

# These run as fast with a variable for an operand, which a power, say, does not.
_INDIFFERENT = frozenset({"add", "subtract", "multiply", "divide", "less", "greater", "where"})

Variables = dict[tuple[int, DType], Buffer]


def lift_constants(plan: CpuPlan) -> None:
    """Make each kernel with many variants read its constants from scalars, which are set just before it."""
    outlined = costs.outlined_scalars(plan.kernels)
    candidates = [kernel for kernel in plan.kernels if _is_costly(kernel) or kernel in outlined]
    if len(candidates) < thresholds.MANY_KERNELS:
        return
    variables: Variables = {}
    families: dict[Hashable, dict[Kernel, tuple[list[SetConstant], Kernel]]] = defaultdict(dict)
    outlines = Counter(map(_outline, candidates))
    for kernel in (x for x in candidates if outlines[_outline(x)] >= thresholds.MANY_VARIANTS):
        lifter = _Lifter(variables)
        general = lifter.kernel(kernel)
        settings = [SetConstant((), kernel.nodes[:1], buffer, ZERO, x) for buffer, x in lifter.settings.values()]
        families[structural_key(general)][kernel] = settings, general
    chosen: dict[Step, list[Step]] = {}
    for family in families.values():
        variants = {tuple(setting.value for setting in settings) for settings, _ in family.values()}
        if len(variants) < thresholds.MANY_VARIANTS:
            continue
        for kernel, (settings, general) in family.items():
            chosen[kernel] = [*settings, general]
            reason = f"constants lifted: {len(family)} kernels then share one function"
            plan.reasons[general] = [*plan.reasons.pop(kernel, []), reason]
    replace_steps(plan.steps, lambda step: chosen.get(step, [step]))


def _outline(kernel: Kernel) -> Hashable:
    """Return a key that the kernels of one family share, and that is quick to find."""
    return type(kernel), *(loop.bound for loop in kernel.loops)


def _is_costly(kernel: Kernel) -> bool:
    if isinstance(kernel, Store) and not isinstance(kernel, Move):
        return bool(kernel.loops or find(Nest, kernel.exprs))
    return isinstance(kernel, Product)


class _Lifter:
    """Replaces one kernel's offsets and float constants by loads of scalars, and lists their `settings`."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.settings: dict[Hashable, tuple[Buffer, Const]] = {}

    def kernel(self, kernel: Kernel) -> Kernel:
        kernel = kernel.substituted(Substitution(rule=self._rule))
        if isinstance(kernel, Product):
            a, b, c = (m._replace(first=self._offset(m.buffer, m.first)) for m in (kernel.a, kernel.b, kernel.c))
            return replace(kernel, a=a, b=b, c=c)
        assert isinstance(kernel, Store)
        if isinstance(kernel, Joined):
            others = tuple(x._replace(offset=self._offset(x.buffer, x.offset)) for x in kernel.others)
            kernel = replace(kernel, others=others)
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
