"""Keeping each component of a loop's short rows, such as the coordinates of points, in a plane of its own.

Vectors then load a component as it lies, where otherwise every trip would shuffle it out of the rows and back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

from ixir.dialect_emitters.cpu import thresholds
from ixir.dialect_emitters.cpu.costs import polynomials
from ixir.dialect_emitters.cpu.plan import CpuPlan, blocks
from ixir.dialect_emitters.kernels.algebra import Substitution, apply, plus, quotient, remainder, scaled, stride
from ixir.dialect_emitters.kernels.expr import Buffer, Const, Expr, FusedCheck, Load, Nest, Var, find, walk
from ixir.dialect_emitters.kernels.steps import Move, Step, Store, users_of

Planes: TypeAlias = dict[Buffer, list[Buffer]]


def split_into_planes(plan: CpuPlan) -> None:
    """Split each buffer that a loop takes apart, with those that share whole rows with it, if all of them can be."""
    users = users_of(plan.steps)
    repeated = [
        x for steps, in_loop in blocks(plan.steps) if in_loop for x in steps if isinstance(x, Store) and x.loops
    ]
    planes: Planes = {}
    for buffer, width in dict.fromkeys(found for store in repeated for found in _taken_apart(store)):
        group = _linked(buffer, width, repeated)
        if planes.keys().isdisjoint(group) and all(_can_split(x, width, users[x]) for x in group):
            planes |= {x: [_plane(x, width) for _ in range(width)] for x in group}
    if not planes:
        return
    for steps, _ in blocks(plan.steps):
        steps[:] = [new for step in steps for new in _on_planes(plan, step, planes)]
    plan.steps += [_gathered(buffer, planes, users[buffer]) for buffer in planes if buffer.kind == "result"]


def _accesses(store: Store) -> list[Load]:
    return [Load(store.buffer, store.offset), *find(Load, store.exprs)]


def _taken_apart(store: Store) -> Iterator[tuple[Buffer, int]]:
    """Yield the buffers of which a store's vectors would take one component, with the width of their rows."""
    if store.loops[-1].bound >= thresholds.INTERLEAVED_KERNEL:
        for access in _accesses(store):
            if 1 < (width := stride(access.offset, store.loops[-1]) or 0) <= thresholds.MOST_COMPONENTS:
                yield access.buffer, width


def _linked(first: Buffer, width: int, stores: Sequence[Store]) -> list[Buffer]:
    """Return the buffers that must be laid out alike, since some kernel runs along the rows of several."""
    links = [
        [x.buffer for x in _accesses(store) if store.loops[-1] in x.offset.free and len(x.offset.free) > 1]
        for store in stores
        if store.loops[-1].bound == width
    ]
    group = [first]
    for buffer in group:
        group += dict.fromkeys(x for link in links if buffer in link for x in link if x not in group)
    return group


def _can_split(buffer: Buffer, width: int, users: Sequence[Step]) -> bool:
    if buffer.kind not in ("scratch", "result") or buffer.length or buffer.is_sparse or buffer.size % width:
        return False
    for step in users:
        if type(step) not in (Store, Move) or not isinstance(step, Store) or step.ordered:
            return False
        for offset in (x.offset for x in _accesses(step) if x.buffer is buffer):
            component, is_gather = remainder(offset, width), any(x.free for x in find(Load, [offset]))
            if is_gather or find(Load, [component]) or any(not x.is_static or x.bound > width for x in component.free):
                return False
        if step.buffer is buffer and (loops := remainder(step.offset, width).free):
            # Each plane's kernel would repeat the work that the components share.
            shared = (x for x in walk(step.exprs) if loops.isdisjoint(x.free))
            is_costly = any(map(polynomials, shared)) or any(isinstance(x, Nest | FusedCheck) for x in walk(step.exprs))
            if is_costly or loops != {step.loops[-1]} or not all(x.is_regular for x in step.loops):
                return False
    return True


def _plane(buffer: Buffer, width: int) -> Buffer:
    return Buffer(
        buffer.dtype, buffer.size // width, reason=f"one of {width} components of rows that a loop takes apart"
    )


def _on_planes(plan: CpuPlan, step: Step, planes: Planes) -> Iterator[Step]:
    if not isinstance(step, Store) or planes.keys().isdisjoint(step.buffers):
        yield step
        return
    whole = Store(step.loops, step.nodes, step.buffer, step.offset, step.value, step.mode)
    own, pieces = planes.get(step.buffer), [whole]
    if own and remainder(step.offset, len(own)).free:
        *outer, loop = step.loops
        pieces = [whole.substituted(Substitution({loop: Const(at)}), tuple(outer)) for at in range(loop.bound)]
    for piece in pieces:
        new = piece.substituted(Substitution(rule=lambda expr: _from_planes(expr, planes)))
        if own:
            place = _from_planes(Load(new.buffer, new.offset), planes)
            assert isinstance(place, Load)
            new = replace(new, buffer=place.buffer, offset=place.offset)
        plan.reasons[new] = [*plan.reasons.get(step, ()), "in planes: a loop takes short rows apart"]
        yield new


def _from_planes(expr: Expr, planes: Planes) -> Expr:
    if not (isinstance(expr, Load) and (own := planes.get(expr.buffer))):
        return expr
    row, component = quotient(expr.offset, len(own)), remainder(expr.offset, len(own))
    first, last = component.range
    value: Expr = Load(own[last], row, expr.version)
    for number in range(first, last):
        value = apply("where", apply("equal", component, Const(number)), Load(own[number], row, expr.version), value)
    return value


def _gathered(result: Buffer, planes: Planes, users: Sequence[Step]) -> Store:
    """Return the kernel that writes a result's rows from its planes."""
    width = len(planes[result])
    row, component = (Var(Const(length), length) for length in (result.size // width, width))
    offset, last = plus(scaled(row, width), component), users[-1]
    assert isinstance(last, Store)
    return Store((row, component), last.nodes, result, offset, _from_planes(Load(result, offset), planes))
