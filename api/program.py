"""`ix.trace` and the `Program` that it gives."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from functools import cached_property, partial
from types import MethodType
from typing import TYPE_CHECKING, Any

from ixir.cache import Cache
from ixir.dialect_emitters.dumps import dump
from ixir.files import replacing
from ixir.frontend.capture import driver
from ixir.frontend.capture.request import Request
from ixir.frontend.capture.traced import Traced
from ixir.frontend.errors import refusal
from ixir.frontend.ir.primitives.effects import refuse_effects
from ixir.frontend.ir.printer import encodable
from ixir.frontend.mirror.guards import same_value
from ixir.frontend.mirror.signatures import signature
from ixir.frontend.tracing.length_history import SHORTEST, LengthHistory, bound_for
from ixir.frontend.tracing.trace_memory import TraceMemory
from ixir.jitted import Jitted
from ixir.runners import DIALECTS, Target
from ixir.runners.diagnostics import compiling

if TYPE_CHECKING:
    from ixir.dialect_emitters.cpu.plan import CpuPlan


class ArgumentMismatch(TypeError, ValueError):
    """A compiled program was called with other types, shapes or fixed values than it was traced for."""


def trace(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Program:
    """Trace `fn(*args, **kwargs)`, running nothing and writing nothing. A `Spec` may stand for an array."""
    if isinstance(fn, MethodType) and isinstance(fn.__func__, Jitted):
        static = {position - 1 for position in fn.__func__._static(len(args) + 1, list(kwargs))}
    elif isinstance(fn, Jitted):
        static = fn._static(len(args), list(kwargs))
    else:
        static = set()
    return Program(Request(fn, (*args, *kwargs.values()), tuple(kwargs), static, eager=True))


def _fit_free_axes(expected: list[str], given: list[str]) -> bool:
    """Return whether types such as "x: f64[3,4]" are what others, such as "x: f64[n,?]", allow."""
    lengths: dict[str, str] = {}
    for pattern, found in zip(expected, given):
        (start, *axes), (own, *dims) = (re.split(r"\[(?=[^[]*$)|,(?=[^[]*$)|]$", text) for text in (pattern, found))
        if (start, len(axes)) != (own, len(dims)):
            return False
        if any(
            dim != (lengths.setdefault(axis, dim) if axis.isidentifier() else axis)
            for axis, dim in zip(axes, dims)
            if axis != "?"
        ):
            return False
    return len(expected) == len(given)


class Program:
    """A traced function: its graph, its MLIR, its plan of kernels, and a way to compile it.

    The graph is fixed when the program is made. Only the callable that `compile` returns runs it.
    """

    def __init__(self, request: Request) -> None:
        memory = TraceMemory()
        self._traced, _ = driver.trace(request, memory)
        if self._traced.failure is not None:
            raise self._traced.failure
        self._source, self._static = request.function, request.static
        self._key = (*map(signature, request.arguments), *request.keywords)
        self._function = self._traced.function
        self._free_axes = frozenset(memory.lengths.declared)
        if self._free_axes:
            # The kernels are those that `jit` makes for lengths up to a bound.
            bounded = LengthHistory(spec_lengths=(SHORTEST, bound_for(SHORTEST)))
            self._function = driver.trace(request, TraceMemory(lengths=bounded))[0].function

    def __str__(self) -> str:
        return encodable(str(self._traced.exported))

    def __repr__(self) -> str:
        return f"<ixir.Program {encodable(self._function.name)}({', '.join(self._traced.argument_types)})>"

    def _repr_html_(self) -> str:
        from ixir.display.notebook import html

        return encodable(
            html(repr(self).strip("<>"), self._function, self._plan, self.mlir(fuse=self._function.graph.has_effects))
        )

    @property
    def writes(self) -> tuple[str, ...]:
        """The arrays that the function writes to, named as its code reaches them."""
        return tuple(self._function.inputs[position].name for position in self._function.written)

    def mlir(self, dialect: str = "linalg", *, fuse: bool = False, locations: bool = False, checks: bool = True) -> str:
        """Emit a verified module.

        `fuse=True` gives the kernels that `jit` runs, `locations=True` adds source lines, and `checks=False` leaves
        out the checks and the status.
        """
        if dialect not in DIALECTS:
            raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, not {dialect!r}")
        function = self._traced.exported
        if not (fuse and dialect == "linalg"):
            refuse_effects(function.graph, "in an exported module")
        module_text: Callable[..., str]
        if dialect == "stablehlo":
            from ixir.dialect_emitters import stablehlo

            module_text = partial(stablehlo.module_text, checks=checks)
        elif not fuse:
            from ixir.dialect_emitters.linalg import tensors

            module_text = partial(tensors.module_text, checks=checks)
        elif checks:
            from ixir.dialect_emitters.cpu import module

            function, module_text = self._function, partial(module.module_text, exported=function)
        else:
            raise ValueError("fuse=True gives the kernels that jit runs, which always check, so it needs checks=True")
        stage = f"{'fused' if fuse else 'unfused'} {dialect}"

        def emit() -> str:
            text = module_text(function, locations=locations)
            dump(f"{stage}.mlir", lambda: text)
            return text

        return compiling(function, stage, emit)

    def module(self, dialect: str = "linalg", *, checks: bool = True) -> Any:
        """Return what `mlir` gives as a new `torch_mlir.ir.Module`, whose locations are source lines.

        Its context has every upstream dialect and StableHLO, for passes and transform schedules.
        """
        text = self.mlir(dialect, locations=True, checks=checks)
        from ixir.dialect_emitters import mlir

        return compiling(self._traced.exported, f"a module of {dialect}", partial(mlir.handed_over, text))

    def explain(self) -> str:
        """Describe each kernel with its source lines, and each buffer with its size and why it is stored."""
        from ixir.dialect_emitters.cpu.explain import explain

        function = self._function
        work = partial(explain, function.name, self._plan, self._traced.notes)
        return encodable(compiling(function, "explaining", work))

    @cached_property
    def _plan(self) -> CpuPlan:
        from ixir.dialect_emitters.cpu import schedule

        return compiling(self._function, "planning kernels", lambda: schedule.plan_for_cpu(self._function))

    def compile(self, *, dialect: str | None = None, device: str = "cpu", fuse: bool = True) -> Callable[..., Any]:
        """Return a callable for arguments of the traced shapes and dtypes, in any layout. Others raise `TypeError`."""
        target = Target.of(dialect, device)
        build, dynamic = partial(target.build, fuse=fuse), fuse and target.takes_free_axes and self._free_axes
        cache = Cache(self._source, build, lambda count, keywords: self._static, self._require_like, dynamic or False)
        if not self._free_axes:
            cache.add(self._key, self._traced)
        return lambda *args, **kwargs: cache.call(args, kwargs)

    def save(self, path: str | os.PathLike[str], *, dialect: str = "stablehlo", checks: bool = True) -> None:
        """Write the module, atomically: as text if the name ends in `.mlir`, else as a StableHLO portable artifact."""
        if self._traced.arguments_overlap:
            remedy = "A saved module takes separate arrays, so trace it on arguments that share no memory."
            raise refusal("a saved program whose arguments overlap", remedy)
        if os.fsdecode(path).lower().endswith(".mlir"):
            content = self.mlir(dialect, checks=checks).encode()
        elif dialect == "stablehlo":
            content = self._artifact(checks)
        else:
            raise ValueError(f"only StableHLO has a portable artifact, so {dialect!r} needs a name that ends in .mlir")
        with replacing(path) as file:
            file.write(content)

    def _artifact(self, checks: bool) -> bytes:
        from ixir.dialect_emitters.stablehlo import artifact, prepare

        function = self._traced.exported
        return compiling(
            function, "a portable artifact", lambda: artifact.serialize(function, prepare(function, checks=checks))
        )

    def ptx(self, arch: str = "sm_80") -> str:
        """Emit the GPU kernels. This needs no GPU."""
        from ixir.runners.cuda import ptx

        if self._free_axes:
            raise refusal("GPU kernels for a free axis", "Give each axis a fixed length.")
        return ptx.ptx(self._function, arch)

    def _require_like(self, other: Traced) -> None:
        """Reject a new trace whose types or specialised values are not this program's."""
        expected, given = self._traced.argument_types, other.argument_types
        if expected != given and not (self._free_axes and _fit_free_axes(expected, given)):
            raise ArgumentMismatch(f"the program was traced for ({', '.join(expected)}), not ({', '.join(given)})")
        for path, value in self._traced.specialised_on.items():
            if not same_value(other.specialised_on.get(path), value):
                raise ArgumentMismatch(
                    f"the program was traced for {path}={value!r}, not {other.specialised_on.get(path)!r}"
                )
