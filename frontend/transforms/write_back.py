"""Write-back: passing a transformed function's writes on to the caller's arrays.

After a failed check, the caller's memory shows the updates on its own chain of writes that came before. A
functionalised slice has another chain, so each of its updates is repeated on the caller's array right after it,
inside loops and branches too.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ixir.frontend.ir.builder import building, current_builder, emit, located
from ixir.frontend.ir.graph import Graph, Node, Value, is_fixed, unaliased
from ixir.frontend.ir.primitives import Index, Update, iota, reshape
from ixir.frontend.ir.primitives.movement import moved_back, moves
from ixir.frontend.tracing import context
from ixir.frontend.tracing.access import Access, Picks
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.layout import Layout
from ixir.frontend.tracing.sizes import require_static
from ixir.frontend.tracing.storage import Storage
from ixir.frontend.transforms.functionalise import FunctionalArgument


class _Link(NamedTuple):
    """An update, a loop or a branch on an argument's chain of writes."""

    outer: Array
    path: list[Node]  # the reshapes and transposes from here to the chain's end


_Links = dict[Node, list[_Link]]


def write_back(finals: Mapping[FunctionalArgument, Value], start: int) -> None:
    """Write each argument's final value to the caller's array.

    The call's nodes are those of the current graph from `start` on.
    """
    nodes = current_builder().graph.nodes
    own, links, at_the_end = nodes[start:], _Links(), []
    for argument, last in finals.items():
        outer, found = argument.outer, _Links()
        if (path := _moves(outer)) is not None:
            outer.storage.value = _moved_back(path, last)
        elif (
            outer.storage.root.external
            and _follow(outer, last, unaliased(argument.given), own, [], found)
            and _can_fail_after(found, own)
        ):
            for node, more in found.items():
                links.setdefault(node, []).extend(more)
        else:
            at_the_end.append(argument)
    if links:
        nodes[start:] = [*_with_repeats(own, links), *nodes[start + len(own) :]]
    for argument in at_the_end:
        argument.outer.write(finals[argument])


def _moves(outer: Array) -> list[Node] | None:
    """Return the reshapes and transposes that give this view, if it shows all of an input of the program."""
    storage, layout = outer.storage, outer.layout
    if storage.external and layout != Layout.whole(storage):
        require_static(storage.shape)
    if not (storage.external and all(isinstance(start, int) for start in layout.starts) and is_fixed(layout.shape)):
        return None
    whole = Value(storage.shape, outer.native_dtype)
    with building([whole]):
        seen = Access(Storage(whole, storage.strides), layout).read()
    return moves(seen) if unaliased(seen) is whole else None


def _moved_back(path: Sequence[Node], value: Value) -> Value:
    for node in reversed(path):
        value = moved_back(node, value)
    return value


def _follow(outer: Array, value: Value, first: Value, nodes: list[Node], path: list[Node], links: _Links) -> bool:
    """Collect the chain that leads from `first` to `value` among some nodes. False if there is none."""
    among = set(nodes)
    while unaliased(value) is not first:
        path, value = [*moves(value), *path], unaliased(value)
        node = value.node
        if node is None or node not in among or not node.op.overwritten(node.operands):
            return False
        slot = node.results.index(value) - len(node.results)
        for region in node.op.regions.values():
            if not _follow(outer, region.outputs[slot], region.inputs[slot], region.nodes, path, links):
                return False
        links.setdefault(node, []).append(_Link(outer, path))
        value = node.operands[node.op.overwritten(node.operands)[slot]]
    return True


def _can_fail_after(links: _Links, nodes: list[Node]) -> bool:
    first = next((place for place, node in enumerate(nodes) if node in links), len(nodes))
    return any(node.can_fail for node in nodes[first:])


def _with_repeats(nodes: Iterable[Node], links: _Links) -> list[Node]:
    """Return the nodes, with each linked update followed by its repeat on the caller's array."""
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
            _carry(node, list(dict.fromkeys(link.outer.storage.root for link in links[node])), links)
    return result


def _repeat(node: Node, op: Update, link: _Link) -> None:
    (_, new, *keys), outer = node.operands, link.outer
    coordinates = (_moved_back(link.path, iota(outer.dims, axis)) for axis in range(outer.ndim))
    points = {axis: emit(Index(op.schema), along, *keys) for axis, along in enumerate(coordinates)}
    if points:
        Access(outer.storage, outer.layout, Picks(points, new.shape)).write(new, op.mode)
    else:
        outer.write(reshape(node.result, ()))


def _carry(node: Node, storages: list[Storage], links: _Links) -> None:
    """Make a loop or a branch carry these storages too."""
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
