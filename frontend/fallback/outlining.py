"""Making code from a function's syntax tree: its pieces, and the version of it that calls them."""

from __future__ import annotations

import ast
import copy
import inspect
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

from ixir.frontend.control.loops import BREAK, CONTINUE, NORMAL, RETURN
from ixir.frontend.rewriting.liveness import (
    SCOPES,
    Liveness,
    Names,
    assigned,
    blocks_of,
    captured,
    declared,
    own_nodes,
    parameters,
    used,
)
from ixir.frontend.rewriting.source import Found, register
from ixir.frontend.rewriting.statements import jumps_out_of, reads_own_frame
from ixir.frontend.rewriting.templates import builtin_name, expression, loads, placed, statements, stores
from ixir.frontend.rewriting.twin_code import bare_definition, compiled, definition_of

SITES, CALLS, LOCALS = "<sites>", "<calls>", "<locals>"  # the free variables that a split function gains
_JUMPS: dict[type, int] = {ast.Break: BREAK, ast.Continue: CONTINUE, ast.Return: RETURN}
_RESUMED = {ast.Break: "break", ast.Continue: "continue", ast.Return: "return result"}


class Outlined(NamedTuple):
    """A piece's code. It returns how it ended, as in `control.loops`, what it returns, and the variables it leaves."""

    code: CodeType
    outputs: dict[int, tuple[str, ...]]  # those variables, for each way to end


class Splittable:
    """A function's own statements and calls, numbered in the order of the source."""

    def __init__(self, code: CodeType, found: Found) -> None:
        self._code, self._class_name = code, found.class_name
        self._node: Any = found.node
        body: Any = self._node.body
        self.statements = [node for node in own_nodes(body) if isinstance(node, ast.stmt)]
        self.calls = [node for node in own_nodes(body) if isinstance(node, ast.Call) and not builtin_name(node.func)]
        self._numbers = {node: number for number, node in enumerate(self.statements)}
        self._blocks = {node: block for block in _all_blocks(body) for node in block}
        self._live = Liveness(body)
        self._globals = declared(body, ast.Global)
        self._locals = (assigned(body) | {*parameters(self._node.args)}) - self._globals - {*code.co_freevars}

    @staticmethod
    def of(code: CodeType, namespace: dict[str, Any]) -> Splittable | str:
        """Return the function's tree, or the reason why it cannot be split."""
        if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
            return "it is asynchronous"
        if (found := definition_of(code, namespace)) is None:
            return "its source cannot be had"
        node: Any = found.node
        if reads_own_frame(node):
            return "it reads its own variables by their names"
        if isinstance(node, ast.Lambda):
            arguments, node = node.args, statements("def body():\n return V", node.body, V=node.body)[0]
            node.args = arguments
        if found.class_name and any(
            name[:2] == "__" != name[-2:] for name in (*assigned(node.body), *parameters(node.args))
        ):
            return "it has a variable with a private name"
        for call in own_nodes(node.body):
            if isinstance(call, ast.Call) and builtin_name(call.func) == "super" and not call.args:
                call.args = loads(["__class__", *parameters(node.args)[:1]], call)  # a piece is no method
        return Splittable(code, Found(bare_definition(node), found.class_name))

    def following(self, number: int) -> list[int]:
        """Return a statement and those after it in its block."""
        block = self._blocks[node := self.statements[number]]
        return [self._numbers[later] for later in block[block.index(node) :]]

    def inside(self, number: int) -> list[int]:
        """Return a statement and all that it holds."""
        return [self._numbers[node] for node in own_nodes([self.statements[number]]) if isinstance(node, ast.stmt)]

    def holding(self, line: int) -> list[int]:
        """Return the statements that hold a line, outermost first."""
        return [k for k, node in enumerate(self.statements) if node.lineno <= line <= (node.end_lineno or 0)]

    def obstacle(self, number: int) -> str | None:
        """Say why a statement can never be in a piece, if its syntax shows that."""
        statement = self.statements[number]
        if isinstance(statement, (*SCOPES, ast.Import, ast.ImportFrom)):
            return "it defines a name"
        for node in own_nodes([statement]):
            if isinstance(node, ast.Yield | ast.YieldFrom):
                return "it yields"
            if isinstance(node, ast.Delete) and assigned([node]):
                return "it deletes a variable"
            if getattr(node, "finalbody", None) and jumps_out_of([node]):
                return "it jumps through a `finally`"
        return None

    def inputs(self, run: Sequence[int]) -> tuple[str, ...]:
        """Return the local variables that a run of statements takes by value."""
        nodes = [self.statements[number] for number in run]
        mentioned = assigned(nodes).union(*map(used, nodes))
        return tuple(sorted((mentioned & self._live.before[nodes[0]] & self._locals) - self._shared(nodes)))

    def _shared(self, outlined: Collection[ast.stmt] = ()) -> Names:
        """Return the variables that other code may use while a piece runs. The piece reaches their cells."""
        return (captured(self._node.body, outlined) & self._locals) | {*self._code.co_freevars}

    def outlined(self, run: Sequence[int], inputs: Sequence[str]) -> Outlined:
        """Make a function of a run of statements. `inputs` are those of its inputs that have values."""
        nodes = [self.statements[number] for number in run]
        first, last, shared = nodes[0], nodes[-1], self._shared(nodes)
        changed = (assigned(nodes) & self._locals) - shared
        live = {NORMAL: self._live.after[last], RETURN: self._live.always[last]}
        outputs = {jump: tuple(sorted(changed & live.get(jump, self._live.at_jumps[last]))) for jump in range(4)}
        unbound = sorted((assigned(nodes).union(*map(used, nodes)) & self._locals) - shared - {*inputs})
        prologue: list[Any] = [ast.Global(sorted(self._globals)), ast.Nonlocal(sorted(shared & assigned(nodes)))]
        own = [statements("if False:\n T = 0", first, T=name)[0] for name in stores(unbound, first)]
        body = [*map(_Exits(outputs).visit, copy.deepcopy(nodes)), _exit(NORMAL, None, outputs, last)]
        node: Any = statements("def body():\n pass", first)[0]
        node.args.args = [placed(ast.arg(name), first) for name in inputs]
        node.body = [*(placed(one, first) for one in prologue if one.names), *own, *body]
        found = Found(node, self._class_name)
        return Outlined(register(compiled(found, self._code, sorted(shared)), found), outputs)

    def split(self, runs: Mapping[int, Sequence[int]], calls: Collection[int]) -> CodeType:
        """Make the function's code, in which a piece may take each of these runs, and a callee may be split too."""
        counterparts: dict[int, Any] = {}
        node = copy.deepcopy(self._node, counterparts)
        for number in calls:
            call = counterparts[id(self.calls[number])]
            call.func = expression(f"C[{number}](F)", call.func, C=loads([CALLS], call)[0], F=call.func)
        stubs = {counterparts[id(self.statements[k])]: k for run in runs.values() for k in run}
        for block in list(_all_blocks(node.body)):
            block[:] = [new for old in block for new in (self._stub(old, stubs[old], runs) if old in stubs else [old])]
        for inner in own_nodes(node.body):
            if isinstance(inner, ast.ExceptHandler):  # an interrupt may have come halfway through a stub
                inner.body[:0] = statements("ended = None", inner)
        node.body[:0] = statements("ended = None", node.body[0])
        code = compiled(Found(node, self._class_name), self._code, [*self._code.co_freevars, SITES, CALLS, LOCALS])
        return _with_nested_code(code, _nested_definitions(self._code))

    def _stub(self, node: ast.stmt, number: int, runs: Mapping[int, Sequence[int]]) -> list[ast.stmt]:
        """Run a statement, unless a piece has run it. Then take what it assigned, and after the last one its jump."""
        original = self.statements[number]
        taken: list[ast.stmt] = []
        for name in sorted(assigned([original]) & self._locals):
            template = f"if {name!r} in ended.variables:\n T = ended.variables[{name!r}]"
            taken += statements(template, node, T=stores([name], node)[0])
        block = self._blocks[original]
        jumps = jumps_out_of(block[: block.index(original) + 1])
        leaving = [f"if jump == {_JUMPS[kind]}: {text}" for kind, text in _RESUMED.items() if kind in jumps]
        ending = "\n  ".join(["jump, result, ended = ended.jump, ended.result, None", *leaving])
        stub = statements(
            f"if ended is None:\n S\nelse:\n T\n if ended.last == {number}:\n  {ending}", node, S=[node], T=taken
        )
        if number not in runs:
            return stub
        template = f"if ended is None and S[{number}].is_on:\n ended = S[{number}].run(L(), lambda: [V])"
        sites, local_variables = loads([SITES, LOCALS], node)
        return [*statements(template, node, S=sites, L=local_variables, V=loads(sorted(self._shared()), node)), *stub]


def _all_blocks(body: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    yield body
    for node in body:
        for block in blocks_of(node):
            yield from _all_blocks(block)


def _exit(jump: int, result: ast.expr | None, outputs: Mapping[int, Sequence[str]], at: ast.AST) -> ast.stmt:
    holes = {"R": result or expression("None", at), "V": loads(outputs[jump], at)}
    return statements(f"return ({jump}, R, V)", at, **holes)[0]


class _Exits(ast.NodeTransformer):
    """Turns each jump out of some statements into a `return` from their piece."""

    def __init__(self, outputs: Mapping[int, Sequence[str]]) -> None:
        self._outputs, self._is_in_loop = outputs, False

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (*SCOPES, ast.expr)):
            return node
        if isinstance(node, ast.Global | ast.Nonlocal):
            return statements("pass", node)[0]
        if isinstance(node, ast.Return) or (type(node) in _JUMPS and not self._is_in_loop):
            return _exit(_JUMPS[type(node)], getattr(node, "value", None), self._outputs, node)
        if not isinstance(node, ast.For | ast.While):
            return self.generic_visit(node)
        node.orelse = [*map(self.visit, node.orelse)]
        outer, self._is_in_loop = self._is_in_loop, True
        node.body = [*map(self.visit, node.body)]
        self._is_in_loop = outer
        return node


def _nested_definitions(code: CodeType) -> dict[tuple[str, int], list[CodeType]]:
    """Return the functions and classes that some code defines, by name and line, each group in order."""
    found: dict[tuple[str, int], list[CodeType]] = defaultdict(list)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            groups = (
                _nested_definitions(inner)
                if _is_comprehension(inner)
                else {(inner.co_name, inner.co_firstlineno): [inner]}
            )
            for key, group in groups.items():
                found[key] += group
    return found


def _is_comprehension(code: CodeType) -> bool:
    return code.co_varnames[:1] == (".0",)


def _with_nested_code(code: CodeType, originals: dict[tuple[str, int], list[CodeType]]) -> CodeType:
    """Put back the original code of nested definitions, by which their source is found when they are traced."""

    def restored(item: Any) -> Any:
        if not isinstance(item, CodeType):
            return item
        if _is_comprehension(item):
            return _with_nested_code(item, originals)
        group = originals.get((item.co_name, item.co_firstlineno), [])
        same = (one for one in group if one.co_freevars == item.co_freevars and _spans(one) == _spans(item))
        return next(same, item)

    return code.replace(co_consts=tuple(map(restored, code.co_consts)))


def _spans(code: CodeType) -> set[Any]:
    """Return where in the source some code comes from, which tells two lambdas of one line apart."""
    return {span for span in code.co_positions() if span[3]} if code.co_name == "<lambda>" else set()
