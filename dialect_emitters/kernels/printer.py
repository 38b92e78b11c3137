"""A plan as text, with every expression, for the dumps of `IXIR_DUMP`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from ixir.dialect_emitters.kernels.expr import (
    Apply,
    Buffer,
    Const,
    Expr,
    Load,
    Nest,
    Reduction,
    RowItem,
    Sum,
    Var,
    walk,
)
from ixir.dialect_emitters.kernels.steps import (
    Kernel,
    KernelPlan,
    NativeCalls,
    Step,
    Store,
    bodies,
    buffers_of,
    location,
)
from ixir.frontend.ir.dtypes import NAMES

_LONGEST_INLINE = 60  # characters of an expression that gets no name


def buffer_names(plan: KernelPlan) -> dict[Buffer, str]:
    return {buffer: f"b{number}" for number, buffer in enumerate(plan.buffers)}


def plan_text(plan: KernelPlan, comments: Mapping[Step, Sequence[str]] | None = None) -> str:
    """Return the buffers, and then the steps, each kernel with its comments."""
    names = buffer_names(plan)

    def lines(steps: Sequence[Step], indent: str) -> Iterator[str]:
        for step in steps:
            yield from (f"{indent}# {comment}" for comment in (comments or {}).get(step, ()))
            if isinstance(step, Kernel):
                yield from (indent + line for line in _KernelPrinter(step, names).lines())
            for number, body in enumerate(bodies(step)):
                heading = " ".join([type(step).__name__, *(names[buffer] for buffer in buffers_of(step))])
                yield f"{indent}{'else' if number else heading}:"
                yield from lines(body, indent + "  ")

    buffers = (f"{name}: {buffer.kind} {NAMES[buffer.dtype]}[{buffer.size}]" for buffer, name in names.items())
    return "\n".join([*buffers, *lines(plan.steps, "")])


class _KernelPrinter:
    """Names each shared or long expression, so that the text grows linearly with the kernel."""

    def __init__(self, kernel: Kernel, names: Mapping[Buffer, str]) -> None:
        self._kernel, self._names = kernel, names
        self._texts: dict[Expr, str] = {}
        self._definitions: list[str] = []
        exprs = sorted(walk([*kernel.loops, *kernel.exprs]), key=lambda expr: expr.serial)  # children first
        uses, variables = Counter(child for expr in exprs for child in expr.children), count()
        for expr in exprs:
            text = f"i{next(variables)}" if isinstance(expr, Var) else self._expr(expr)
            is_long = uses[expr] == 1 and len(text) > _LONGEST_INLINE
            if not isinstance(expr, Var | Const) and (uses[expr] > 1 or is_long):
                name = f"t{len(self._definitions)}"
                self._definitions.append(f"{name} = {text}")
                text = name
            self._texts[expr] = text

    def lines(self) -> list[str]:
        kernel = self._kernel
        if isinstance(kernel, Store) and len(kernel.exprs) == 2:
            sign = "=" if kernel.mode == "set" else f"{kernel.mode}="
            effect = f"{self._names[kernel.buffer]}[{self._texts[kernel.offset]}] {sign} {self._texts[kernel.value]}"
        else:
            effect = f"{', '.join(self._names[buffer] for buffer in kernel.writes)} from {self._list(kernel.exprs)}"
        if isinstance(kernel, NativeCalls):
            effect += f" by {', '.join(call.function.name for call in kernel.calls)}"
        heading = f"{type(kernel).__name__}{self._loops(kernel.loops)}:  # {location(kernel)}"
        return [heading, *(f"  {line}" for line in (*self._definitions, effect))]

    def _expr(self, expr: Expr) -> str:
        match expr:
            case Const():
                return str(expr.value)
            case Sum():
                terms = [self._texts[x] if factor == 1 else f"{factor}*{self._texts[x]}" for x, factor in expr.terms]
                return " + ".join([*terms, str(expr.constant)] if expr.constant else terms).replace("+ -", "- ")
            case Apply():
                function = NAMES[expr.dtype] if expr.function == "cast" else expr.function
                return f"{function}({self._list(expr.children)})"
            case Load():
                return f"{self._names[expr.buffer]}[{self._texts[expr.offset]}]"
            case RowItem():
                return f"{self._texts[expr.row]}[{self._texts[expr.offset]}]"
            case Nest():
                kind = f"{expr.function}.reduce" if isinstance(expr, Reduction) else type(expr).__name__
                return f"{kind}({self._texts[expr.body]}{self._loops(expr.loops)})"
        return f"{type(expr).__name__}({self._list(expr.children)})"

    def _loops(self, loops: Sequence[Var]) -> str:
        return "".join(f" for {self._texts[loop]} < {self._texts[loop.length]}" for loop in loops)

    def _list(self, exprs: Sequence[Expr]) -> str:
        return ", ".join(self._texts[expr] for expr in exprs)
