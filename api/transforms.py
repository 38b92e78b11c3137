"""The derivatives, `ix.vmap` and `ix.pmap`, which compile themselves when they are called outside `jit`."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from inspect import Parameter, Signature
from types import CodeType, MethodType
from typing import Any

from ixir.cache import Cache, CacheInfo
from ixir.frontend.capture.driver import trace
from ixir.frontend.capture.request import Request
from ixir.frontend.errors import refusal
from ixir.frontend.ir.batching.replicas import place
from ixir.frontend.tracing.context import active
from ixir.frontend.tracing.registry import takes_unions
from ixir.frontend.tracing.trace_memory import TraceMemory
from ixir.frontend.transforms import pytrees
from ixir.frontend.transforms.grad import Gradient, record
from ixir.frontend.transforms.grad import vjp as traced_vjp
from ixir.frontend.transforms.jacobians import Jacobian
from ixir.frontend.transforms.jvp import Pushforward
from ixir.frontend.transforms.vmap import Mapping, scope
from ixir.jitted import Jitted, WrappedAnnotations
from ixir.runners import Target
from ixir.runners.diagnostics import compiling
from ixir.runners.xla import pmap as replicas

Function = Callable[..., Any]


@dataclass(frozen=True)
class _Transform:
    """`apply(fn, *args)`, compiled. Transforms that compare equal share one cache.

    The user's function is an argument, so that a new closure of the same code does not compile again.
    """

    identity: Hashable
    target: Target
    apply: Function = field(compare=False)
    name: str = "pullback"
    code: CodeType | None = None

    @property
    def on_replicas(self) -> bool:
        return isinstance(self.apply, Mapping) and self.apply.name == "pmap" and self.target.device == "xla"

    @property
    def outermost(self) -> Function:
        """The function to trace when no `jit` encloses the call. It has the user's names, for messages."""
        apply, code = self.apply, self.code
        if isinstance(apply, Mapping) and self.on_replicas:
            apply = replace(apply, processes=replicas.process_count)
        named = functools.partial(apply)
        vars(named).update(__name__=self.name, __qualname__=self.name)
        if code:
            names = ("_", *code.co_varnames[: code.co_argcount])
            parameters = [Parameter(name, Parameter.POSITIONAL_ONLY) for name in dict.fromkeys(names)]
            vars(named).update(__code__=code, __signature__=Signature(parameters))
        return named

    @functools.cached_property
    def cache(self) -> Cache:
        if self.on_replicas:
            return Cache(self.outermost, replicas.build)
        return Cache(self.outermost, self.target.build, allocation=self.target.allocation)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not active.trace:
            return self.cache.call(args, kwargs)
        if self.on_replicas and not scope.on_replicas and "jax" in sys.modules and replicas.process_count() > 1:
            raise refusal(
                'a pmap on "xla" inside another transform or jit, while several processes run',
                "Its axis would not reach the other processes. Make the pmap the outermost call.",
            )
        return self.apply(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Transform, (None, self.target, self.apply, self.name)


@functools.lru_cache(maxsize=512)
def _shared(transform: _Transform) -> _Transform:
    """Intern a transform: return the first equal one, whose cache has their programs."""
    return transform


class Transformed(functools.partial[Any]):
    """A transformed function. It has the function's name, docstring and signature."""

    __annotations__ = WrappedAnnotations()
    func: _Transform

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def cache_info(self) -> CacheInfo:
        """Return statistics as for `jit`. The same transform of the same code shares one cache."""
        return self.func.cache.info()

    def cache_clear(self) -> None:
        """Drop the compiled programs."""
        self.func.cache.clear()

    def replica_mlir(self, /, *args: Any, **kwargs: Any) -> str:
        """Emit the StableHLO module that each replica of a `pmap` on "xla" runs. This needs no devices."""
        from ixir.dialect_emitters.stablehlo import module_text

        request = Request(self.func.outermost, (*self.args, *args, *kwargs.values()), tuple(kwargs))
        traced, _ = trace(request, TraceMemory())
        if traced.failure is not None:
            raise traced.failure
        if (found := replicas.outermost_map(traced.function)) is None:
            raise ValueError('only a pmap on "xla" that computes something has replicas')
        name, op = traced.function.name, found[1]
        return compiling(
            traced.function,
            "a replica's stablehlo",
            lambda: module_text(place(name, op).function, locations=False),
        )

    def __repr__(self) -> str:
        return f"<ixir transform of {self.args[0]!r}>"


def _origin(fn: Any) -> tuple[Hashable, CodeType | None]:
    """Return a key for the functions that may share `fn`'s programs, and its code if that names the arguments."""
    if isinstance(fn, Transformed):
        return fn.func, fn.func.code
    inner = fn.func if isinstance(fn, functools.partial) else getattr(fn, "__func__", None)
    if inner:
        return _origin(inner)[0], None
    code = getattr(fn, "__code__", None)
    return id(code or type(fn)), code if isinstance(code, CodeType) else None


def _transformed(name: str, fn: Function, apply: Function, options: Hashable, device: str | None = None) -> Transformed:
    if not callable(fn):
        raise TypeError(f"ix.{name} needs a function, not a {type(fn).__name__}")
    # What an inner `jit` or `pmap` asked for holds, unless this transform asks for another device.
    target = None
    if isinstance(fn, Jitted):
        target = fn.target
    elif isinstance(fn, Transformed):
        target = fn.func.target
    if target is None or device not in (None, target.device):
        target = Target.of(None, device or "cpu")
    inner = fn.__wrapped__ if isinstance(fn, Jitted) and not active.trace else fn
    origin, code = _origin(inner)
    title = f"{name}_of_{getattr(fn, '__name__', type(fn).__name__)}"
    transformed = Transformed(_shared(_Transform((options, origin), target, apply, title, code)), inner)
    if not active.trace:
        functools.update_wrapper(transformed, fn, updated=())
    return transformed


def _numbers(argnums: int | Sequence[int]) -> int | tuple[int, ...]:
    return tuple(map(operator.index, argnums)) if isinstance(argnums, Sequence) else operator.index(argnums)


def _gradient(name: str, fn: Function, argnums: int | Sequence[int], has_aux: bool) -> Transformed:
    gradient = Gradient(_numbers(argnums), bool(has_aux), with_value=name == "value_and_grad")
    return _transformed(name, fn, gradient, gradient)


def grad(fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Transformed:
    """Return a function for the gradient of `fn`'s real scalar result, with respect to the arguments' values on entry.

    With `has_aux`, `fn` returns `(scalar, aux)` and the call gives `(gradient, aux)`.
    """
    return _gradient("grad", fn, argnums, has_aux)


def value_and_grad(fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Transformed:
    """Differentiate as `grad` does, but the call gives `(what fn returns, gradient)`."""
    return _gradient("value_and_grad", fn, argnums, has_aux)


@takes_unions
def vjp(fn: Function, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Return `fn(*args)`, and a pullback that maps a cotangent like that result to one gradient an argument.

    With `has_aux`, `fn` returns `(result, aux)` and the call gives `(result, pullback, aux)`.
    """
    recorder = _transformed("vjp", fn, functools.partial(record, bool(has_aux)), ("vjp", bool(has_aux)))
    if active.trace:
        result, pullback, aux = traced_vjp(fn, *args, has_aux=has_aux)
    else:
        result, aux, recording, *residuals = recorder(*args)
        pullback = functools.partial(_shared(_Transform(recording, recorder.func.target, recording)), *residuals)
    return (result, pullback, aux) if has_aux else (result, pullback)


@takes_unions
def jvp(fn: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> tuple[Any, ...]:
    """Return `fn(*primals)`, and its derivative along `tangents`, which has one entry like each of the `primals`.

    With `has_aux`, `fn` returns `(result, aux)` and the call gives `(result, derivative, aux)`.
    """
    if not (isinstance(primals, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("ix.jvp needs the primals and the tangents as tuples, with one entry for each argument")
    pushforward = Pushforward(bool(has_aux))
    found: tuple[Any, ...] = _transformed("jvp", fn, pushforward, pushforward)(*primals, tangents=tuple(tangents))
    return found


def _jacobian(name: str, fn: Function, argnums: int | Sequence[int], has_aux: bool) -> Transformed:
    jacobian = Jacobian(_numbers(argnums), bool(has_aux), is_forward=name == "jacfwd")
    return _transformed(name, fn, jacobian, jacobian)


def jacfwd(fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Transformed:
    """Return a function for the Jacobian, with the result's axes and then the argument's. It suits few inputs."""
    return _jacobian("jacfwd", fn, argnums, has_aux)


def jacrev(fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Transformed:
    """Return a function for the same Jacobian as `jacfwd` does, by reverse mode. It suits few outputs."""
    return _jacobian("jacrev", fn, argnums, has_aux)


def hessian(fn: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Transformed:
    """Return a function for the second derivatives: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fn, argnums, has_aux), argnums, has_aux)


def _mapped(
    name: str, fn: Function, in_axes: Any, out_axes: Any, axis_name: Hashable, device: str | None
) -> Transformed:
    def checked(axis: Any) -> int | None:
        if axis is not None and (isinstance(axis, bool) or not hasattr(axis, "__index__")):
            raise TypeError(f"ix.{name}'s axes are integers or None, or containers of them, not {axis!r}")
        return None if axis is None else operator.index(axis)

    if isinstance(axis_name, tuple) or not isinstance(axis_name, Hashable):
        raise TypeError(f"an axis name must be hashable and not a tuple, such as a string, not {axis_name!r}")
    ins, outs = pytrees.structure(in_axes, checked), pytrees.structure(out_axes, checked)
    return _transformed(name, fn, Mapping(name, ins, outs, axis_name), (repr(ins), repr(outs), axis_name), device)


def vmap(fn: Function, in_axes: Any = 0, out_axes: Any = 0, axis_name: Hashable = None) -> Transformed:
    """Map `fn` over an axis of the arguments, as one program on whole arrays.

    `in_axes` is an axis, None for what the examples share, or a tuple with one such for each positional argument.
    """
    return _mapped("vmap", fn, in_axes, out_axes, axis_name, None)


def pmap(fn: Function, axis_name: Hashable, *, in_axes: Any = 0, device: str = "cpu") -> Transformed:
    """Map `fn` over a named axis. The outermost call's device holds: threads on "cpu", replicas on "xla"."""
    Target.of(None, device)
    return _mapped("pmap", fn, in_axes, 0, axis_name, device)
