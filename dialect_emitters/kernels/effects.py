"""Lowering effects to the calls of C functions that they make."""

from __future__ import annotations

from ixir.dialect_emitters.kernels import policy
from ixir.dialect_emitters.kernels.algebra import ZERO, scaled
from ixir.dialect_emitters.kernels.calls import Site, lower
from ixir.dialect_emitters.kernels.expr import Const, Load, Var
from ixir.dialect_emitters.kernels.steps import Argument, Call, NativeCalls, Place, Pointer
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Value, capacity
from ixir.frontend.ir.primitives.effects import Callback, Draw, is_number
from ixir.frontend.ir.primitives.native import Symbol

# `(number, count, kinds, words, result_kind, result) -> ok`, which the runner supplies.
CALL_PYTHON = Symbol("ixir_call_python")
_NOTHING, _INTEGER, _FLOAT = map(Const, range(3))  # the kinds of word
_PYTHON_CALL = 1000  # about as many operations


@lower.register
def _draw(op: Draw, site: Site) -> NativeCalls:
    count, (result,) = capacity(op.gives.shape), site.results
    loops = (Var(Const(count), count),) if count > 1 else ()
    arguments = tuple(map(site.scalar, range(len(site.operands))))
    call = Call(op.function, arguments, Pointer(result.buffer, loops[0] if loops else ZERO))
    return NativeCalls(loops, (site.node,), (call,), policy.LIBRARY_CALL)


@lower.register
def _callback(op: Callback, site: Site) -> NativeCalls:
    """Pass a number by value. Pass an array, or the room for one, as its address, its lengths and its strides."""
    node, (ok, *results) = site.node, site.results
    kinds: list[Const] = []
    words: list[Argument] = []

    def add_array(value: Value, place: Place, is_result: bool) -> None:
        words.append(Pointer(place.buffer, Const(place.first), not is_result, is_result))
        words.extend([*map(site.length, value.shape), *(scaled(step, value.dtype.itemsize) for step in place.strides)])
        kinds.extend([_INTEGER] * (len(words) - len(kinds)))

    for value, place in zip(node.operands, site.operands):
        if is_number(value.type):
            words.append(Load(place.buffer, Const(place.first)))
            kinds.append(_kind(value))
        else:
            add_array(value, place, is_result=False)
    result: tuple[Argument, ...] = (_NOTHING, ZERO)
    for value, place in zip(node.results[1:], results):
        if is_number(value.type):
            result = (_kind(value), Pointer(place.buffer, ZERO, False, True))
        else:
            add_array(value, place, is_result=True)
    arguments = (Const(op.number), Const(len(words)), tuple(kinds), tuple(words), *result)
    cost = _PYTHON_CALL + policy.LIBRARY_CALL * sum(capacity(x.shape) for x in (*node.operands, *node.results))
    return NativeCalls((), (node,), (Call(CALL_PYTHON, arguments, Pointer(ok.buffer, ZERO)),), cost)


def _kind(number: Value) -> Const:
    return _INTEGER if number.dtype == INT64 else _FLOAT
