"""Handing a transformed function's writes back to the arrays that were lent to it.

After a failed check, the caller's memory shows the updates of its own chain that came before. A lent slice is a copy
with another chain, so each of its updates is repeated on the owner right after it, inside loops and branches too.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ixir.frontend.ir.builder import building, current_builder, emit, located
from ixir.frontend.ir.graph import Graph, Node, Value, is_static, unaliased
from ixir.frontend.ir.primitives import Index, Update, iota, reshape
from ixir.frontend.ir.primitives.movement import moved_back, moves
from ixir.frontend.tracing import context
from ixir.frontend.tracing.access import Access, Picks
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.transforms.functionalise import FunctionalArgument


class _Link(NamedTuple):
    """An update, a loop or a branch in a loan's chain."""

    owner: Array
    path: list[Node]  # the reshapes and transposes from here to the chain's end


_Links = dict[Node, list[_Link]]


def write_back(finals: Mapping[FunctionalArgument, Value], start: int) -> None:
    """Give each loan's owner its last value. The call's nodes are those of the current graph from `start` on."""
    nodes = current_builder().graph.nodes
    own, links, at_the_end = nodes[start:], _Links(), []
    for lifted, last in finals.items():
        owner, found = lifted.owner, _Links()
        if (path := _moves(owner)) is not None:
            owner.storage.value = _moved_back(path, last)
        elif (
            owner.storage.root.external
            and _follow(owner, last, unaliased(lifted.given), own, [], found)
            and _can_fail_after(found, own)
        ):
            for node, more in found.items():
                links.setdefault(node, []).extend(more)
        else:
            at_the_end.append(lifted)
    if links:
        nodes[start:] = [*_with_repeats(own, links), *nodes[start + len(own) :]]
    for lifted in at_the_end:
        lifted.owner.write(finals[lifted])


def _moves(owner: Array) -> list[Node] | None:
    """Where the owner is all of a caller's array, the reshapes and transposes that lead to it."""
    storage, layout = owner.storage, owner.layout
    if not (storage.external and all(isinstance(start, int) for start in layout.starts) and is_static(layout.shape)):
        return None
    with building([whole := Value(storage.shape, owner.native_dtype)]):
        seen = Access(Storage(whole, storage.strides), layout).read()
    return moves(seen) if unaliased(seen) is whole else None


def _moved_back(path: Sequence[Node], value: Value) -> Value:
    for node in reversed(path):
        value = moved_back(node, value)
    return value


def _follow(owner: Array, value: Value, first: Value, nodes: list[Node], path: list[Node], links: _Links) -> bool:
    """Collect the chain that leads from `first` to `value` among some nodes. False if there is none."""
    among = set(nodes)
    while unaliased(value) is not first:
        path, value = [*moves(value), *path], unaliased(value)
        node = value.node
        if node is None or node not in among or not node.op.overwritten(node.operands):
            return False
        slot = node.results.index(value) - len(node.results)
        for region in node.op.regions.values():
            if not _follow(owner, region.outputs[slot], region.inputs[slot], region.nodes, path, links):
                return False
        links.setdefault(node, []).append(_Link(owner, path))
        value = node.operands[node.op.overwritten(node.operands)[slot]]
    return True


def _can_fail_after(links: _Links, nodes: list[Node]) -> bool:
    first = next((place for place, node in enumerate(nodes) if node in links), len(nodes))
    return any(node.can_fail for node in nodes[first:])


def _with_repeats(nodes: Iterable[Node], links: _Links) -> list[Node]:
    result = []
    for node in nodes:
        result.append(node)
        if isinstance(node.op, Update):
            for link in links.get(node, ()):
                # Not as a region, which would reuse equal nodes that stand later.
                with building() as extra, located(node.location):
                    _repeat(node, node.op, link)
                result += extra.nodes
        elif node in links:
            _carry(node, list(dict.fromkeys(link.owner.storage.root for link in links[node])), links)
    return result


def _repeat(node: Node, op: Update, link: _Link) -> None:
    (_, new, *keys), owner = node.operands, link.owner
    coordinates = (_moved_back(link.path, iota(owner.dims, axis)) for axis in range(owner.ndim))
    points = {axis: emit(Index(op.schema), along, *keys) for axis, along in enumerate(coordinates)}
    if points:
        Access(owner.storage, owner.layout, Picks(points, new.shape)).write(new, op.mode)
    else:
        owner.write(reshape(node.result, ()))


def _carry(node: Node, storages: list[Storage], links: _Links) -> None:
    """Make a loop or a branch carry the owners' memory too."""
    before = [storage.value for storage in storages]
    for storage in storages:
        context.current().record_write(storage)
    for region in node.op.regions.values():
        _carry_through(region, storages, links)
    after = [Value(*value.type, node) for value in before]
    node.operands, node.results = (*node.operands, *before), (*node.results, *after)
    vars(node).pop("implicit_uses", None)
    for storage, value in zip(storages, after):
        storage.value = value


def _carry_through(region: Graph, storages: list[Storage], links: _Links) -> None:
    for storage in storages:
        region.inputs.append(Value(*storage.value.type))
        storage.reset(region.inputs[-1])
    region.nodes = _with_repeats(region.nodes, links)
    region.outputs += [storage.value for storage in storages]
