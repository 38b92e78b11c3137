"""`ix.load`, and the callable that it gives."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ixir.dialect_emitters.dumps import DumpError
from ixir.frontend import signals
from ixir.frontend.errors import TraceError, refusal
from ixir.frontend.ir.graph import Type
from ixir.frontend.reproducers import report
from ixir.frontend.tracing.context import active
from ixir.loading.arguments import Arguments
from ixir.loading.convention import BadSignature, Convention, assumed, decoded
from ixir.loading.programs import FreeProgram, GraphProgram, NativeProgram, Shapes
from ixir.loading.results import Results
from ixir.runners import Target
from ixir.runners.stack import with_large_stack

if TYPE_CHECKING:
    from ixir.dialect_emitters.importer.reading import Source

_STABLEHLO = frozenset({"stablehlo", "chlo"})


@signals.watched()
def load(source: str | bytes | os.PathLike[str] | Any, *, device: str = "cpu", signature: bool = True) -> Loaded:
    """Return a module of StableHLO, or of linalg on tensors, as a function of arrays.

    `source` is a path, text, bytecode or an `ir.Module`. With an `ixir.signature`, the function acts as the traced one
    did. Without one, or with `signature=False`, it takes the parameters of `@main` and returns its results.
    """
    from ixir.dialect_emitters.importer.reading import ModuleError

    target, (content, name) = Target.of(None, device), _content(source)
    try:
        return with_large_stack(Loaded, content, name, target, signature)
    except (ModuleError, TraceError, MemoryError, RecursionError, DumpError, OSError):
        raise
    except Exception as cause:
        text = content if isinstance(content, str) else content.decode(errors="replace")
        raise report(Path(name).stem, "loading", cause, (), text, ".mlir") from cause


def _content(source: Any) -> tuple[str | bytes, str]:
    """Return a source's text or bytecode, and what to call it."""
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        return Path(os.fsdecode(source)).read_bytes(), os.fsdecode(source)
    if isinstance(source, str | bytes | bytearray | memoryview):
        return source if isinstance(source, str) else bytes(source), "<module>"
    # A module may belong to another copy of MLIR, such as JAX's. Its text is what they share.
    if callable(printer := getattr(getattr(source, "operation", None), "get_asm", None)):
        return str(printer(enable_debug_info=True)), "<module>"
    raise TypeError(f"ix.load needs a path, text, bytes or an ir.Module, not a {type(source).__name__}")


def _is_path(text: str) -> bool:
    return bool(text) and "\n" not in text and (os.path.exists(text) or not ("{" in text or "@" in text))


def _is_linalg(source: Source) -> bool:
    """Tell a module's dialect. One that only passes its parameters on is StableHLO, unless it hides a sign."""
    if source.dialects != {"func"}:
        return source.dialects.isdisjoint(_STABLEHLO)
    return "uint" in str(source.signature) and not any(kind.dtype.kind == "u" for kind in source.interface[0])


class Loaded:
    """A loaded module. One of StableHLO can also be called inside `jit`, `grad` and `vmap`."""

    def __init__(self, content: str | bytes, name: str, target: Target, has_signature: bool) -> None:
        from ixir.dialect_emitters.importer import reading

        self._recipe = content, name, target, has_signature
        self._program: Callable[..., Any]
        with reading.parsed(content, name) as source:
            self.__name__ = self.__qualname__ = source.main.attributes["sym_name"].value
            self._is_linalg = _is_linalg(source)
            try:
                if has_signature and (found := source.signature) is not None:
                    convention = decoded(found, *source.interface, is_signless=self._is_linalg)
                else:
                    convention = assumed(*source.interface, is_signless=self._is_linalg)
                self._arguments = Arguments(convention)
                self._results = Results(convention, self._arguments.objects)
            except BadSignature as problem:
                remedy = "Mend it, or pass signature=False to ix.load"
                raise reading.ModuleError(f"the ixir.signature of {name} {problem}. {remedy}") from None
            self._parameters, self._written = convention.parameters, convention.written
            if self._is_linalg and target.device != "cpu":
                raise refusal(f"a module of linalg for the device {target.device!r}", "Load its StableHLO instead.")
            if source.has_free_axes:
                self._program = FreeProgram(convention, partial(self._for_shapes, convention))
            else:
                self._program = self._compiled(source, convention)

    def _compiled(self, source: Source, convention: Convention, shapes: Shapes = ()) -> Callable[..., Any]:
        from ixir.dialect_emitters.importer import refining, to_graph

        if not self._is_linalg:
            return GraphProgram(self.__name__, to_graph(source, shapes), convention, self._recipe[2])
        from ixir.runners.cpu.loaded import compile_source

        source = refining.refine(source, shapes) if shapes else source
        outputs = [Type(found.shape, said.dtype) for found, said in zip(source.interface[1], convention.outputs)]
        return NativeProgram(compile_source(source, outputs), convention)

    def _for_shapes(self, convention: Convention, shapes: Shapes) -> Callable[..., Any]:
        """Compile a module with free axes for the shapes of one call."""
        from ixir.dialect_emitters.importer import reading

        def work() -> Callable[..., Any]:
            with reading.parsed(*self._recipe[:2]) as source:
                return self._compiled(source, convention, shapes)

        program: Callable[..., Any] = with_large_stack(work)
        return program

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.call(args, kwargs)[0]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Make a call. Return its result, and by name each array that it has written to."""
        if self._is_linalg and active.trace:
            raise refusal("a call of a loaded module of linalg", "Load its StableHLO instead, or call it outside.")
        call = self._arguments.bind(args, kwargs, self._results.needed)
        outputs = self._program(*(call.inputs[place] for place in range(len(call.inputs))))
        return self._results(outputs, call.named), {self._parameters[i].name: call.inputs[i] for i in self._written}

    def __reduce__(self) -> tuple[Any, ...]:
        return Loaded, self._recipe

    def __repr__(self) -> str:
        return f"<ixir.load of {self._recipe[1]}: {self.__name__}{self._arguments}>"
