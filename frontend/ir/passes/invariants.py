"""Loop-invariant code motion: costly work on arrays that is the same in every trip happens once, before the loop.

Cheap work stays, since there it fuses with its users, and before the loop it would be stored.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from ixir.frontend.ir.builder import building, emit, emit_all
from ixir.frontend.ir.function import Function
from ixir.frontend.ir.graph import Graph, Node, Value, capacity, is_static
from ixir.frontend.ir.passes.dead_code import prune
from ixir.frontend.ir.passes.rewrite import Rewriter
from ixir.frontend.ir.primitives import Check, Cond, Constant, Dot, Elementwise, Index, Loop, Reduce, Scan, Sort, While
from ixir.frontend.ir.primitives.elementwise import COSTLY_UFUNCS
from ixir.frontend.ir.primitives.native import Native
from ixir.frontend.ir.primitives.ufunc import Ufunc

_FEW = 64  # elements, on which work costs too little to matter
_MANY = 1 << 12  # conditions, from which one test of them all is worth its code
LARGEST = 1 << 24  # elements that may be kept for the length of a loop


def hoist_invariants(function: Function) -> Function:
    """Move such work out of every loop that does not change it. It is pure, so a loop without trips only wastes it."""
    graph = function.graph
    while any(_invariant_work(node) for node in graph.walk()):
        graph = prune(_Hoister().graph(graph))
    return function if graph is function.graph else replace(function, graph=graph)


def steady_nodes(body: Graph) -> list[Node]:
    """Return the nodes of a trip that give the same in each, and may run before the first.

    Of a branch's arms those are only views and cheap arithmetic, since the arm may never be taken.
    """
    varying, steady, always = set(body.inputs), [], set(body.nodes)
    is_guarded = False  # by a check of steady values, without which a library may not be called
    for node in trip_nodes(body):
        if isinstance(node.op, Cond):
            varying.update(*(arm.inputs for arm in node.op.regions.values()))
        is_steady = varying.isdisjoint(node.uses)
        is_guarded |= is_steady and node.can_fail
        is_safe = not (is_guarded and isinstance(node.op, Native)) if node in always else _is_cheap(node)
        if is_steady and is_safe and _can_move(node):
            steady.append(node)
        else:
            varying.update(node.results)
    return steady


def trip_nodes(body: Graph) -> Iterator[Node]:
    """Yield the nodes of a loop's body, and after each branch those of its arms."""
    for node in body.nodes:
        yield node
        for arm in node.op.regions.values() if isinstance(node.op, Cond) else ():
            yield from trip_nodes(arm)


def _is_cheap(node: Node) -> bool:
    is_view = node.op.rearranges or (isinstance(node.op, Index) and len(node.operands) == 1)
    return is_view or (isinstance(node.op, Elementwise | Constant) and not _is_costly(node))


def _invariant_work(loop: Node) -> list[Node]:
    """Return the nodes to move out of a loop's body, in order."""
    if not isinstance(loop.op, Loop | While):
        return []
    body: Graph = loop.op.body
    steady, chosen = steady_nodes(body), set[Node]()
    for node in steady:
        # Arithmetic on what is stored anyway goes along.
        follows = isinstance(node.op, Elementwise) and any(x.node in chosen for x in node.operands)
        if (follows or _is_costly(node)) and all(capacity(x.shape) <= LARGEST for x in node.results):
            chosen.add(node)
    chosen.update(test.node for test in _steady_tests(body, set(steady)) if test.node)
    for node in reversed(steady):
        if node in chosen:
            chosen.update(use.node for use in node.uses if use.node)
    return [node for node in steady if node in chosen]


def _steady_tests(body: Graph, steady: Container[Node]) -> list[Value]:
    """Return the long conditions that are checked in every trip and never change, as an index array's do not."""
    tests = (node.operands[0] for node in trip_nodes(body) if isinstance(node.op, Check))
    return [ok for ok in tests if ok.node in steady and _MANY <= capacity(ok.shape) <= LARGEST]


def _can_move(node: Node) -> bool:
    """Return whether a node may run early. A run-time length may hold only after a check."""
    is_pure = node.op.is_deterministic and not (node.can_fail or node.op.regions)
    return is_pure and all(is_static(value.shape) for value in (*node.operands, *node.results))


def _is_costly(node: Node) -> bool:
    if isinstance(node.op, Elementwise):
        result = node.result
        return node.op.function in COSTLY_UFUNCS and result.dtype.kind in "fc" and capacity(result.shape) > _FEW
    if isinstance(node.op, Reduce | Dot | Scan | Sort):
        return capacity(node.operands[0].shape) > _FEW
    return isinstance(node.op, Ufunc)


class _Hoister(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._moved: set[Node] = set()
        self._verdicts: dict[Value, Value] = {}  # whether each moved condition holds everywhere

    def rewrite(self, node: Node, operands: list[Value]) -> Sequence[Value]:
        if node in self._moved:
            return [self[result] for result in node.results]
        if isinstance(node.op, Check) and (holds := self._verdicts.get(node.operands[0])):
            # The check stays where it would fail, but looks at the elements only if it will.
            with building(region=True) as failing:
                emit_all(node.op, *operands)
            return emit_all(Cond(Graph(), failing), holds)
        self.nodes(work := _invariant_work(node))
        self._moved.update(work)
        for ok in _steady_tests(node.op.regions["body"], work) if work else ():
            self._verdicts[ok] = emit(Reduce("logical_and", tuple(range(ok.ndim))), self[ok])
        return super().rewrite(node, operands)
