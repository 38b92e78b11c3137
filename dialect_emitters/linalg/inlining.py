"""Which arrays of positions and of conditions need no tensor, since their one user can compute each element."""

from __future__ import annotations

from collections import defaultdict

from ixir.frontend.ir.dtypes import BOOL
from ixir.frontend.ir.graph import Graph, Node, Value, capacity
from ixir.frontend.ir.primitives import Broadcast, Elementwise, Index, Iota, Reduce, Reshape, Update

_DEEPEST = 8  # the longest chain that one body takes in


def inlined_values(graph: Graph) -> set[Value]:
    """Return the values to inline: counters, and integers and bools on their way to be keys or conditions.

    The arithmetic of a program's data stays one operation for each node.
    """
    inlined: set[Value] = set()
    users: defaultdict[Value, set[Node | None]] = defaultdict(set)
    depths: dict[Node | None, int] = {}
    for output in graph.outputs:
        users[output].add(None)
    for node in reversed(graph.nodes):
        for value in node.uses:
            users[value].add(node)
        for region in node.op.regions.values():
            inlined |= inlined_values(region)
        if not isinstance(node.op, Iota | Elementwise | Broadcast | Reshape):
            continue
        value = node.result
        if not (value.shape and capacity(value.shape) and value.dtype.kind in "biu"):
            continue
        # What reads no tensor costs nothing to repeat.
        is_single = len(users[value]) == 1 or _is_formula(value)
        depth = 1 + max((depths.get(user, 0) for user in users[value]), default=0)
        if is_single and depth <= _DEEPEST and all(_takes(user, value, user in depths) for user in users[value]):
            inlined.add(value)
            depths[node] = depth
    return inlined


def _is_formula(value: Value) -> bool:
    return isinstance(value.op, Iota) or (isinstance(value.op, Broadcast) and not value.operands[0].shape)


def _takes(user: Node | None, value: Value, is_inlined: bool) -> bool:
    """Return whether a user can, and should, compute the value's elements itself."""
    if user is None:
        return False
    match user.op:
        case Index():
            return value is not user.operands[0]
        case Update():
            return value not in user.operands[:2]
        case Elementwise():
            return is_inlined or value.dtype == BOOL or isinstance(value.op, Iota)
        case Reduce():
            return value.dtype == BOOL and isinstance(value.op, Elementwise) and _has_one_array(value)
    return is_inlined


def _has_one_array(value: Value) -> bool:
    return len({operand for operand in value.operands if operand.shape}) == 1
