"""Rewriting a function's loops and branches into calls of `runtime`, with their bodies as nested functions.

`break`, `continue` and `return` cannot leave a nested function's caller, so each sets a hidden variable, and
the statements after one that may jump run under a branch on it.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Sequence
from typing import Any

from ixir.frontend.control.loops import BREAK, CONTINUE, NORMAL, RETURN
from ixir.frontend.rewriting import generators
from ixir.frontend.rewriting.expressions import Expressions
from ixir.frontend.rewriting.liveness import (
    SCOPES,
    Liveness,
    Names,
    assigned,
    blocks_of,
    declared,
    own_nodes,
    parameters,
)
from ixir.frontend.rewriting.patterns import as_branches
from ixir.frontend.rewriting.templates import (
    JUMP,
    RESULT,
    TEST,
    builtin_name,
    expression,
    loads,
    placed,
    statements,
    stores,
)

_CONTROL = (ast.If, ast.For, ast.While)


def reads_own_frame(node: ast.AST) -> bool:
    """Say whether a function looks at its own variables by name, which nested bodies would hide from it."""
    calls = (inner for inner in own_nodes(ast.iter_child_nodes(node)) if isinstance(inner, ast.Call))
    readers = ((builtin_name(call.func), call.args) for call in calls)
    return any(name in ("locals", "eval", "exec") or (name in ("vars", "dir") and not args) for name, args in readers)


def rewrite_function(node: Any, maybe_unbound: Names = frozenset()) -> Any:
    """Rewrite a `def` or a lambda in place. `maybe_unbound` are the outer names that some paths do not assign."""
    if reads_own_frame(node):
        return node
    if isinstance(node, ast.Lambda):
        node.body = Expressions(maybe_unbound, None, rewrite_function).visit(node.body)
    else:
        _FunctionRewriter(node, maybe_unbound).rewrite()
    return node


def jumps_out_of(nodes: Iterable[ast.AST], *, in_loop: bool = False) -> set[type]:
    """Return the kinds of jump that may leave the nodes."""
    found: set[type] = set()
    for node in nodes:
        if isinstance(node, ast.Return) or (isinstance(node, ast.Break | ast.Continue) and not in_loop):
            found.add(type(node))
        elif isinstance(node, ast.For | ast.While):
            found |= jumps_out_of(node.body, in_loop=True) | jumps_out_of(node.orelse, in_loop=in_loop)
        elif not isinstance(node, (*SCOPES, ast.expr)):
            found |= jumps_out_of(ast.iter_child_nodes(node), in_loop=in_loop)
    return found


def _always_jumps(block: Sequence[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_jumps(last.body) and _always_jumps(last.orelse)
    return isinstance(last, ast.Return | ast.Break | ast.Continue) or _ends_by_return(last)


def _ends_by_return(node: ast.stmt | None) -> bool:
    """Say whether a statement is a `while True` that only a `return` leaves."""
    match node:
        case ast.While(ast.Constant(True), body):
            return jumps_out_of(body) - {ast.Continue} == {ast.Return}
    return False


def _spelled_out(test: ast.expr) -> list[ast.stmt]:
    """Return statements that leave a test's truth in a hidden variable, so that a `:=` in it needs no lambda."""
    if not isinstance(test, ast.BoolOp):
        return statements("test = not not T", test, T=test)
    goes_on = "test" if isinstance(test.op, ast.And) else "not test"
    *others, block = map(_spelled_out, test.values)
    for first in reversed(others):
        block = statements(f"A\nif {goes_on}:\n B", test, A=first, B=block)
    return block


def _assigns_in_short_circuit(test: ast.expr) -> bool:
    return isinstance(test, ast.BoolOp) and bool(assigned(test.values[1:]))


def _normalise(block: list[ast.stmt]) -> None:
    """Reduce a block to the statements that the rewriter knows, in place.

    This spells out `assert` and tests that assign in a short circuit. It also moves what follows `if c: return` into
    the `else`, which saves a branch.
    """
    for position, node in enumerate(block):
        if isinstance(node, ast.While) and _assigns_in_short_circuit(node.test):
            template = "while True:\n T\n if not test: break\n B\nif not test:\n pass\n E"
            parts = {"T": _spelled_out(node.test), "B": node.body, "E": node.orelse}
            block[position : position + 1] = statements(template, node, **parts)
            node = block[position]
        elif isinstance(node, ast.If) and _assigns_in_short_circuit(node.test):
            block[position:position] = _spelled_out(node.test)
            node.test, node = expression("test", node), block[position]
        elif isinstance(node, ast.Assert):
            template = "if __debug__ and not T:\n raise ix.failed_assertion(M)"
            (block[position],) = statements(template, node, T=node.test, M=[node.msg] if node.msg else [])
        elif isinstance(node, ast.If) and (_always_jumps(node.body) or _always_jumps(node.orelse)):
            other_arm = node.orelse if _always_jumps(node.body) else node.body
            other_arm.extend(block[position + 1 :])
            del block[position + 1 :]
        for inner in blocks_of(node):
            _normalise(inner)


def _caught(node: ast.stmt) -> list[ast.expr]:
    """Return what the handlers of a `try` name, if they only name things, so that asking early changes nothing."""
    kinds = [handler.type for handler in node.handlers] if isinstance(node, ast.Try) else []
    parts = (inner for kind in kinds for inner in (ast.walk(kind) if kind else [None]))
    is_plain = all(isinstance(inner, ast.Name | ast.Attribute | ast.Tuple | ast.Load) for inner in parts)
    return copy.deepcopy([kind for kind in kinds if kind]) if is_plain else []


def _spell_out_matches(block: list[ast.stmt]) -> None:
    block[:] = [new for node in block for new in (as_branches(node) if isinstance(node, ast.Match) else [node])]
    for node in block:
        for inner in blocks_of(node):
            _spell_out_matches(inner)


def _can_nest_bodies(nodes: Sequence[ast.AST]) -> bool:
    """A generator cannot yield from a nested function, and a `finally` runs while a jump is under way."""
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes):
        return False
    cleanup = own_nodes(statement for node in nodes for statement in getattr(node, "finalbody", ()))
    return not any(isinstance(node, ast.For | ast.While | ast.Return | ast.Break | ast.Continue) for node in cleanup)


class _FunctionRewriter:
    """Rewrites one `def`.

    Every variable stays the function's own, and a body reaches it by `nonlocal`. So each one that a body assigns
    lives in a cell, through which `control/` can read it, reset it and rebind it.
    """

    def __init__(self, node: ast.FunctionDef, maybe_unbound: Names) -> None:
        self._node = node
        _spell_out_matches(node.body)
        nodes = list(own_nodes(node.body))
        for handler in (inner for inner in nodes if isinstance(inner, ast.ExceptHandler)):
            handler.body[:0] = statements("ix.handling()", handler)
        self._globals, self._nonlocals = declared(node.body, ast.Global), declared(node.body, ast.Nonlocal)
        control = [inner for inner in nodes if isinstance(inner, _CONTROL)]
        self._is_rewritable = _can_nest_bodies(nodes)
        self._returns_early = ast.Return in jumps_out_of(s for s in node.body if not isinstance(s, ast.Return))
        # The variables that bodies assign. What follows an early `return` becomes a body too.
        self._shared = (assigned(node.body if self._returns_early else control) | {TEST}) - self._globals
        names = parameters(node.args)
        self._maybe_unbound = (maybe_unbound | self._shared) - {*names}
        receiver = names[0] if node.args.posonlyargs or node.args.args else None
        self._expressions = Expressions(
            self._maybe_unbound, receiver, lambda inner: rewrite_function(inner, self._maybe_unbound)
        )

    def rewrite(self) -> None:
        node = self._node
        if not self._is_rewritable:
            definition, start = generators.prologue(node) if generators.yields(node.body) else ([], [])
            visit = self._expressions.visit
            node.body = [*map(visit, definition), *start, *map(visit, node.body)]
            return
        if self._returns_early:
            node.body += statements("return None", node.body[-1])
        _normalise(node.body)
        self._live = Liveness(node.body)
        # An assignment that never runs makes each variable this function's own.
        unreached = placed(ast.Assign(stores([*sorted(self._shared), JUMP], node), expression("0", node)), node)
        template = f"D\nif False:\n U\njump, result = {NORMAL}, ix.ABSENT"
        prologue = statements(template, node, D=self._declarations(self._nonlocals, node), U=[unreached])
        epilogue = statements("return result", node.body[-1]) if self._returns_early else []
        node.body = [*prologue, *self._block(node.body), *epilogue]

    def _declarations(self, nonlocals: Iterable[str], at: ast.AST) -> list[ast.stmt]:
        declarations = ast.Global(sorted(self._globals)), ast.Nonlocal(sorted(nonlocals))
        return [placed(declaration, at) for declaration in declarations if declaration.names]

    def _block(self, block: Sequence[ast.stmt]) -> list[ast.stmt]:
        """Rewrite a block. The statements after one that may jump become a body of their own."""
        rewritten: list[ast.stmt] = []
        for position, node in enumerate(block):
            rest = block[position + 1 :] if jumps_out_of([node]) else []
            rewritten += self._statement(node)
            if rest:
                if not _always_jumps([node]):
                    rewritten += self._unless_jumped(rest, self._live.after[rest[-1]], node)
                break
        return rewritten

    def _unless_jumped(self, block: Sequence[ast.stmt], live: Names, at: ast.stmt) -> list[ast.stmt]:
        variables = self._variables(block, live | self._live.at_jumps[at], block[0], jumps=True)
        return statements("F\nix.unless_jumped(body, V)", block[0], F=self._define("body()", block, at), V=variables)

    def _define(self, header: str, block: Sequence[ast.stmt], at: ast.AST) -> list[ast.stmt]:
        """Return a nested function that runs the block."""
        declarations = self._declarations((assigned(block) - self._globals) | {JUMP, RESULT}, at)
        return statements(f"def {header}:\n D\n B", at, D=declarations, B=self._block(block))

    def _variables(
        self, nodes: Sequence[ast.AST], live: Names, at: ast.stmt, *, jumps: bool = False, read: Names | None = None
    ) -> ast.expr:
        """Return a call that collects the variables that the nodes assign. `read` are those that a loop reads."""
        names, kinds = assigned(nodes) - self._globals, jumps_out_of(nodes)
        hidden = {JUMP} if kinds or jumps or JUMP in names else set()
        names -= hidden
        if ast.Return in kinds:
            hidden.add(RESULT)
        unread = frozenset() if read is None else (names & live) - read
        groups = {"L": (names & live) | hidden, "D": names - live, "U": unread}
        holes = {hole: loads(sorted(group), at) for hole, group in groups.items()}
        local = (names & live) - self._live.always.get(at, live) if ast.Return in kinds else ()
        template = f"ix.variables(lambda: [L], lambda: [D], lambda: [U], {', '.join(map(repr, sorted(local)))})"
        return expression(
            f"ix.with_consumer({template}, consume)" if generators.consumes(nodes) else template, at, **holes
        )

    def _statement(self, node: ast.stmt) -> list[ast.stmt]:
        visit = self._expressions.visit
        match node:
            case ast.If(test, body, orelse):
                return self._if(self._expressions.condition(test), body, orelse, node)
            case ast.For() | ast.While():
                return self._loop(node)
            case ast.Break() | ast.Continue():
                return statements(f"jump = {BREAK if isinstance(node, ast.Break) else CONTINUE}", node)
            case ast.Return(value) if self._returns_early:
                template = f"result = {'V' if value else None}\njump = {RETURN}"
                return statements(template, node, V=value and visit(value))
            case ast.Global() | ast.Nonlocal() | ast.AnnAssign(value=None):
                return statements("pass", node)
            case ast.AnnAssign(target, _, ast.expr() as value):
                return [visit(*statements("T = V", node, T=target, V=value))]
            case ast.AugAssign(ast.Name(name)) if name in self._maybe_unbound:
                # `x += 1` reads `x` by no node of its own, so an `x = x` comes first to check that it is bound.
                (store,), (load,) = stores([name], node), loads([name], node)
                return [*statements("T = V", node, T=store, V=visit(load)), visit(node)]
        return [self._compound(node)]

    def _compound(self, node: ast.stmt) -> ast.stmt:
        """Rewrite a `try`, a `with`, or a statement without blocks."""
        blocks, rewritten, kinds = blocks_of(node), [], _caught(node)
        # The `else` of a `try` runs only if its body did not jump.
        skippable = getattr(node, "orelse", None) if blocks and jumps_out_of(blocks[0]) else None
        for block in blocks:
            live = self._live.after[block[-1]]
            rewritten.append(self._unless_jumped(block, live, node) if block is skippable else self._block(block))
            block.clear()  # hides it from the visitor of expressions
        result: ast.stmt = self._expressions.visit(node)
        for block, new in zip(blocks, rewritten):
            block += new
        if isinstance(node, ast.Try) and kinds:
            node.body = statements("with ix.Trying(lambda: [K]):\n B", node, K=kinds, B=node.body)
        return result

    def _if(self, test: ast.expr, body: list[ast.stmt], orelse: list[ast.stmt], at: ast.stmt) -> list[ast.stmt]:
        arms = [*body, *orelse]
        live = self._live.after[at] | (self._live.at_jumps[at] if jumps_out_of(arms) else set())
        variables = self._variables(arms, live, at)
        functions = [*self._define("body()", body, at), *self._define("other()", orelse, at)]
        return statements("F\nix.if_(T, body, other, V)", at, F=functions, T=test, V=variables)

    def _loop(self, node: ast.For | ast.While) -> list[ast.stmt]:
        header = node.target if isinstance(node, ast.For) else node.test
        variables = self._variables([header, *node.body], self._live.at_head[node], node, read=self._live.in_body[node])
        if isinstance(node, ast.For):
            functions = self._define("body(item)", [*statements("T = item", node, T=node.target), *node.body], node)
            call = expression("ix.for_(A, body, V)", node, A=self._expressions.header(node.iter), V=variables)
        else:
            declarations = self._declarations((assigned([node.test]) - self._globals) | {JUMP}, node)
            test = self._expressions.condition(node.test)
            functions = statements("def other():\n D\n return T", node, D=declarations, T=test)
            functions += self._define("body()", node.body, node)
            call = expression("ix.while_(other, body, V)", node, V=variables)
        if not node.orelse:
            return [*functions, *statements(f"C\njump = {RETURN}" if _ends_by_return(node) else "C", node, C=call)]
        # The loop runs before the arms of its `else` take the names of its functions.
        resumed = statements(f"jump = {NORMAL}", node) if ast.Return in jumps_out_of(node.body) else []
        ended = self._if(expression("ended", node), [*resumed, *node.orelse], [], node)
        return [*functions, *statements("ended = C", node, C=call), *ended]
