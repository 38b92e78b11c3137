"""Liveness analysis: which variables a statement assigns, and which of them something may read afterwards."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ixir.frontend.rewriting.templates import builtin_name

Names: TypeAlias = frozenset[str]

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_NONE: Names = frozenset()
# These have finished with a generator expression when they return.
_CONSUMERS = frozenset({"sum", "any", "all", "min", "max", "list", "tuple", "sorted", "set", "dict"})


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes and all inside them, but for the insides of nested functions and classes."""
    for node in nodes:
        yield node
        if not isinstance(node, SCOPES):
            yield from own_nodes(ast.iter_child_nodes(node))


def blocks_of(node: ast.stmt) -> list[list[ast.stmt]]:
    """Return the blocks of statements that are directly in a compound statement."""
    if isinstance(node, SCOPES):
        return []
    holders = (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()))
    return [block for h in holders for name in ("body", "orelse", "finalbody") if (block := getattr(h, name, None))]


def assigned(nodes: Iterable[ast.AST]) -> Names:
    """Return the names that the nodes may bind or delete in their own scope."""
    names: set[str] = set()
    private: set[ast.AST] = set()  # a comprehension's variables
    for node in own_nodes(nodes):
        match node:
            case ast.comprehension(target):
                private.update(ast.walk(target))
            case ast.Name(name, ast.Store() | ast.Del()) if node not in private:
                names.add(name)
            case ast.alias(name, alias):
                names.add(alias or name.partition(".")[0])
            case ast.MatchMapping(rest=str(name)):
                names.add(name)
            case _ if isinstance(node, (*SCOPES, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)):
                names.update(filter(None, [getattr(node, "name", None)]))
    return frozenset(names)


def declared(body: Sequence[ast.stmt], kind: type[ast.Global | ast.Nonlocal]) -> Names:
    return frozenset(name for node in own_nodes(body) if isinstance(node, kind) for name in node.names)


def parameters(arguments: ast.arguments) -> list[str]:
    every = (*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs, arguments.kwarg)
    return [argument.arg for argument in every if argument]


def used(node: ast.AST | None) -> Names:
    """Return the names from outside that a node may read."""
    match node:
        case None:
            return _NONE
        case ast.Name(name, context):
            return _NONE if isinstance(context, ast.Store) else frozenset({name})
        case ast.AugAssign(ast.Name(name), _, value):
            return used(value) | {name}
        case ast.Nonlocal(names):
            return frozenset(names)
        case ast.Lambda(arguments, body):
            return used(arguments) | (used(body) - {*parameters(arguments)})
        case ast.FunctionDef(_, arguments, body, decorators):
            local = (assigned(body) | {*parameters(arguments)}) - declared(body, ast.Nonlocal)
            return _union([arguments, *decorators]) | (_union(body) - local)
    return _union(ast.iter_child_nodes(node))


def _union(nodes: Iterable[ast.AST]) -> Names:
    return _NONE.union(*map(used, nodes))


def consumed_generators(nodes: Iterable[ast.AST]) -> set[ast.AST]:
    """Return the generator expressions that calls among the nodes use up."""
    calls = (node for node in nodes if isinstance(node, ast.Call) and builtin_name(node.func) in _CONSUMERS)
    return {item for call in calls for item in call.args[:1] if isinstance(item, ast.GeneratorExp)}


def captured(body: Sequence[ast.stmt], skipped: Collection[ast.stmt] = ()) -> Names:
    """Return the names that closures and generators may read at any later time, but for those in `skipped`."""
    left_out = set(own_nodes(skipped))
    nodes = [node for node in own_nodes(body) if node not in left_out]
    consumed = consumed_generators(nodes)
    lazy = (node for node in nodes if isinstance(node, (*SCOPES, ast.GeneratorExp)) and node not in consumed)
    return _union(lazy) | declared(body, ast.Nonlocal)


class _Targets(NamedTuple):
    """What is live where each kind of jump lands."""

    always: Names  # in an exception's handler, or in a closure
    on_break: Names = _NONE
    on_continue: Names = _NONE

    @property
    def any(self) -> Names:
        return self.always | self.on_break | self.on_continue


class Liveness:
    """The live variables around each statement of a function, by a backward pass. In doubt, a variable is live."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.before: dict[ast.stmt, Names] = {}
        self.always: dict[ast.stmt, Names] = {}  # even after a `return` or an exception
        self.after: dict[ast.stmt, Names] = {}  # at the next statement
        self.at_jumps: dict[ast.stmt, Names] = {}  # wherever a jump out of the statement may land
        self.at_head: dict[ast.stmt, Names] = {}  # of a loop, between iterations
        self.in_body: dict[ast.stmt, Names] = {}  # those that an iteration may read before it assigns them
        self._block(body, _NONE, _Targets(captured(body)))

    def _block(self, block: Sequence[ast.stmt], live: Names, targets: _Targets) -> Names:
        """Return what is live before a block, given what is `live` after it."""
        for statement in reversed(block):
            self.after[statement], self.at_jumps[statement] = live | targets.always, targets.any
            live = self._statement(statement, live, targets)
            self.before[statement], self.always[statement] = live | targets.always, targets.always
        return live

    def _statement(self, node: ast.stmt, live: Names, targets: _Targets) -> Names:
        match node:
            case ast.Break() | ast.Continue():
                return targets.on_break if isinstance(node, ast.Break) else targets.on_continue
            case ast.Return() | ast.Raise():
                return used(node)
            case ast.If(test, body, orelse):
                return used(test) | self._block(body, live, targets) | self._block(orelse, live, targets)
            case ast.For() | ast.While():
                return self._loop(node, live, targets)
            case ast.Assign(places):
                return (live - assigned(places)) | used(node)
            case ast.With(items, body):  # the manager may swallow an exception at any point
                return self._block(body, live, targets._replace(always=targets.always | live)) | _union(items) | live
        # A `try` may skip any part of itself.
        blocks = blocks_of(node)
        everything = live | used(node)
        for block in blocks:
            self._block(block, everything, targets._replace(always=targets.always | everything))
        return everything | (targets.any if blocks else _NONE)

    def _loop(self, node: ast.For | ast.While, live: Names, targets: _Targets) -> Names:
        def iteration(head: Names, on_break: Names) -> Names:
            needed = self._block(node.body, head, _Targets(targets.always, on_break, head))
            if isinstance(node, ast.While):
                return needed | used(node.test)
            return (needed - assigned([node.target])) | used(node.target)

        # Two passes suffice: the first finds what an iteration reads, and the second records the full sets.
        first = iteration(_NONE, _NONE)
        head = first | self._block(node.orelse, live, targets)
        iteration(head, live)
        self.in_body[node], self.at_head[node] = first | targets.always, head | live | targets.always
        return head | live | (used(node.iter) if isinstance(node, ast.For) else _NONE)
