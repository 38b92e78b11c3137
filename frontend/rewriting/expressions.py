"""Rewriting the expressions that Python would decide by itself: `and`, `or`, `not`, `if`, `is` and calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection
from copy import deepcopy
from typing import Any

from ixir.frontend.rewriting.liveness import consumed_generators, own_nodes
from ixir.frontend.rewriting.templates import builtin_name, expression, loads

_TESTS = {ast.Is: "ix.same(A, B)", ast.In: "ix.contains(A, B)"}
_ORDERINGS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_REDUCERS = ("sum", "any", "all", "min", "max")
# The arguments that a function of this name walks.
_WALKED = {
    **dict.fromkeys(("zip", "chain"), slice(None)),
    "map": slice(1, None),
    **dict.fromkeys(("enumerate", "reversed", "accumulate", "pairwise", "fromiter", "next", "prod"), slice(1)),
    **dict.fromkeys(("islice", "from_iterable"), slice(1)),
    **dict.fromkeys(("filter", "starmap", "reduce", "takewhile"), slice(1, 2)),
}
_USING_UP, _USING_ITERATORS = ("reduce", "fromiter"), ("next", "prod")
_NEGATED_TESTS = {ast.IsNot: ast.Is, ast.NotIn: ast.In}


def _can_defer(*nodes: ast.expr) -> bool:
    """Say whether the expressions mean the same inside a lambda."""
    return not any(isinstance(n, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await) for n in own_nodes(nodes))


def _is_simple(item: ast.expr, loops: list[ast.comprehension]) -> bool:
    """Say whether a comprehension's item and loops can become a `Stream`."""
    parts = (part for loop in loops for part in (*loop.ifs, loop.iter))
    return _can_defer(item, *parts) and not (isinstance(item, ast.Starred) or any(loop.is_async for loop in loops))


def _keeps_closure(node: ast.ListComp | ast.GeneratorExp) -> bool:
    """Say whether an item may hold a closure, which would share one variable with the later items."""
    first, *inner = node.generators
    nodes = [*own_nodes([node.elt, *first.ifs, *inner])]
    consumed = consumed_generators(nodes)
    return any(isinstance(one, ast.Lambda | ast.GeneratorExp) and one not in consumed for one in nodes)


def _last_name(node: ast.expr | None) -> str | None:
    """Return the end of a dotted name, which can be evaluated twice."""
    if isinstance(node, ast.Attribute):
        return _last_name(node.value) and node.attr
    return node.id if isinstance(node, ast.Name) else None


def _walked(call: ast.Call) -> list[ast.expr]:
    """Return the arguments that a call only walks, if its function is what its name suggests."""
    is_plain = not any(isinstance(item, ast.Starred) for item in call.args)
    return call.args[_WALKED.get(_last_name(call.func) or "", slice(0))] if is_plain else []


def _is_iterator(node: ast.expr) -> bool:
    return isinstance(node, ast.GeneratorExp) or (isinstance(node, ast.Call) and bool(_walked(node)))


def _is_plain_call(node: ast.expr) -> bool:
    """Say whether a node is a call that may give a range or a generator, and has no form of its own."""
    return isinstance(node, ast.Call) and not builtin_name(node.func) and _last_name(node.func) not in _USING_ITERATORS


def _unzipping(node: ast.Assign) -> tuple[ast.Call, int] | None:
    """Return the `zip(*rows)` whose columns an assignment unpacks, perhaps through `map`, and their number."""
    match node.targets, node.value:
        case [ast.Tuple(names)], ast.Call() as call:
            if builtin_name(call.func) == "map" and len(call.args) == 2 and isinstance(call.args[1], ast.Call):
                call = call.args[1]
            is_starred = [*map(type, call.args)] == [ast.Starred] and not call.keywords
            is_whole = bool(names) and ast.Starred not in map(type, names)
            return (call, len(names)) if builtin_name(call.func) == "zip" and is_starred and is_whole else None
    return None


def _as_item(node: ast.expr) -> ast.expr:
    return expression("ix.as_item(A)", node, A=node) if isinstance(node, ast.List | ast.Dict) else node


def _as_list(node: ast.expr) -> ast.expr:
    """Wrap each new list in an assignment's value, since it may have to be dynamic."""
    match node:
        case ast.Tuple(parts):
            node.elts = [*map(_as_list, parts)]
        case ast.Dict(_, parts):
            node.values = [*map(_as_list, parts)]
        case ast.List(parts):
            node.elts = [*map(_as_list, parts)]
            return expression("ix.listed(A)", node, A=node)
        case ast.BinOp(ast.List(), ast.Mult()) | ast.BinOp(_, ast.Add(), ast.List()) | ast.Subscript(_, ast.Slice()):
            return expression("ix.listed(A)", node, A=node)
    return node


def _is_computed_tuple(key: ast.expr) -> bool:
    return isinstance(key, ast.Tuple) and not any(isinstance(part, ast.Slice | ast.Starred) for part in key.elts)


def _has_computed_step(node: ast.Subscript) -> bool:
    parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    steps = (part.step for part in parts if isinstance(part, ast.Slice) and part.step)
    return any(isinstance(inner, ast.Name) for inner in own_nodes(steps))


class Expressions(ast.NodeTransformer):
    """Rewrites one function's expressions into calls of `runtime`. An operand that may not run becomes a lambda."""

    def __init__(self, maybe_unbound: Collection[str], receiver: str | None, define: Callable[[Any], Any]) -> None:
        """`receiver` is a method's `self`, and `define` rewrites a nested `def`."""
        self._maybe_unbound, self._receiver, self._define = maybe_unbound, receiver, define

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return self._define(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        # A lambda cannot see a class's own variables, so only the methods are rewritten.
        node.body = [self._define(item) if isinstance(item, ast.FunctionDef) else item for item in node.body]
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> Any:
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if node.attr.startswith("__") and node.attr.endswith("__") and isinstance(node.ctx, ast.Load):
            return expression(f"ix.attribute(A, {node.attr!r})", node, A=node.value)
        node.value = expression("ix.holder(A)", node.value, A=node.value)
        return node

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id in self._maybe_unbound and isinstance(node.ctx, ast.Load):
            return expression(f"ix.assigned(A, {node.id!r})", node, A=node)
        return node

    def visit_Starred(self, node: ast.Starred) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = expression("ix.unpacked(A)", node, A=node.value)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        is_stepped = _has_computed_step(node) and not isinstance(node.ctx, ast.Del)
        is_computed = not isinstance(node.slice, ast.Slice | ast.Tuple | ast.Constant)
        is_lookup = (is_computed or _is_computed_tuple(node.slice)) and isinstance(node.ctx, ast.Load)
        self.generic_visit(node)
        if is_stepped:
            template = "ix.stepped_view(A)" if isinstance(node.ctx, ast.Load) else "ix.stepped(A)"
            node.value = expression(template, node, A=node.value)
        elif is_computed and isinstance(node.ctx, ast.Store):
            node.value = expression("ix.assignable(A)", node, A=node.value)
        return expression("ix.lookup(A, K)", node, A=node.value, K=node.slice) if is_lookup else node

    def visit_Assign(self, node: ast.Assign) -> Any:
        if found := _unzipping(node):
            call, count = found
            rows, call.args = vars(call.args[0])["value"], []
        self.generic_visit(node)
        if found:
            call.func, call.args = expression("ix.unzipped", call), [self.header(rows), expression(str(count), call)]
        node.value = _as_list(node.value)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        loops = node.generators
        if _keeps_closure(node) or not _is_simple(node.elt, loops):
            return self.generic_visit(node)
        is_empty = isinstance(node.elt, ast.List) and not node.elt.elts
        item = _as_list(node.elt) if is_empty else _as_item(node.elt)
        return expression("ix.comprehension(S)", node, S=self._stream(item, loops))

    def visit_withitem(self, node: ast.withitem) -> Any:
        self.generic_visit(node)
        node.context_expr = expression("ix.managed(A)", node.context_expr, A=node.context_expr)
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return expression("ix.joined(P)", node, P=[*map(self._piece, node.values)])

    def _piece(self, node: ast.expr) -> ast.expr:
        if not isinstance(node, ast.FormattedValue):
            return node
        spec = self.visit(node.format_spec) if node.format_spec else expression("''", node)
        return expression(f"ix.format_field(V, {node.conversion}, S)", node, V=self.visit(node.value), S=spec)

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add) and isinstance(node.left, ast.List):
            node.left = _as_list(node.left)
        return expression("ix.modulo(A, B)", node, A=node.left, B=node.right) if isinstance(node.op, ast.Mod) else node

    def visit_Call(self, node: ast.Call) -> Any:
        match builtin_name(node.func), node:
            case "super", ast.Call(function, [], []) if self._receiver:
                return expression("F(__class__, R)", node, F=function, R=loads([self._receiver], node))
            case name, ast.Call(function, [walked, *rest]) if name in _REDUCERS and (name == "sum" or not rest):
                if isinstance(walked, ast.GeneratorExp) and _is_simple(walked.elt, walked.generators):
                    return self._reduction(node, self._stream(walked.elt, walked.generators))
                if _is_iterator(walked) or _is_plain_call(walked):
                    return self._reduction(node, self.header(walked))
            case "list", ast.Call(_, [ast.GeneratorExp(item, loops)], []):
                return self.visit(ast.copy_location(ast.ListComp(item, loops), node))
            case "list", ast.Call(function, [ast.Call() as walked], []):
                return expression("ix.callee(F)(A)", node, F=self.visit(function), A=self.header(walked))
        name = _last_name(node.func)
        is_walking = name in _USING_UP or (name in _USING_ITERATORS and any(map(_is_iterator, _walked(node))))
        return self.header(node) if is_walking else self._call(node)

    def _reduction(self, node: ast.Call, walked: ast.expr) -> ast.Call:
        """Rewrite a call such as `sum(f(x) for x in xs if g(x))`, whose first argument is done."""
        node.args = node.args[1:]
        self._call(node).args.insert(0, walked)
        return node

    def _call(self, node: ast.Call) -> ast.Call:
        if getattr(node.func, "attr", None) == "append":
            node.args = [*map(_as_item, node.args)]
        self.generic_visit(node)
        node.func = expression("ix.callee(F)", node.func, F=node.func)
        return node

    def _stream(self, item: ast.expr, loops: list[ast.comprehension], kind: str = "Stream") -> ast.expr:
        """Return a generator expression as a `Stream`. A comprehension of one item unpacks the target."""
        loop, *inner = loops
        term = self._stream(item, inner, "Nested") if inner else self.visit(item)
        test = self.condition(ast.copy_location(ast.BoolOp(ast.And(), loop.ifs), item)) if loop.ifs else None
        parts = {"I": self.header(loop.iter), "X": loop.target, "A": term, "T": test or expression("True", item)}
        return expression(f"ix.{kind}(I, lambda item: [(T, lambda: A) for X in [item]][0])", item, **parts)

    def header(self, node: ast.expr) -> ast.expr:
        """Rewrite what a `for` walks. There, `range` and its kin can leave their length to run time."""
        if isinstance(node, ast.Attribute) and node.attr == "flat":
            return expression("ix.flat_items(A)", node, A=self.visit(node))
        if isinstance(node, ast.GeneratorExp) and _is_simple(node.elt, node.generators) and not _keeps_closure(node):
            return self._stream(node.elt, node.generators)
        if not isinstance(node, ast.Call) or builtin_name(node.func) in ("super", "list"):
            result: ast.expr = self.visit(node)
            return result
        walked = _walked(node)
        as_written = deepcopy(node) if walked else None
        node.args = [self.header(item) if item in walked else self.visit(item) for item in node.args]
        node.keywords = [*map(self.visit, node.keywords)]
        function = self.visit(node.func)
        node.func = expression("ix.in_header(F)", function, F=function)
        if as_written is None or builtin_name(function):
            return node
        # Any other function of this name must get Python's own iterators.
        return expression("A if ix.walks(F) else B", node, A=node, F=function, B=self._call(as_written))

    def condition(self, node: ast.expr) -> ast.expr:
        """Rewrite an expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and _can_defer(*node.values[1:]):
            return self._chain(node, [expression("ix.as_truth(A)", x, A=self.condition(x)) for x in node.values])
        result: ast.expr = self.visit(node)
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if not _can_defer(*node.values[1:]):
            return self.generic_visit(node)
        return self._chain(node, [*map(self.visit, node.values)])

    def _chain(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        *others, result = values
        for value in reversed(others):
            result = expression(f"ix.{name}(A, lambda: B)", value, A=value, B=result)
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return expression("ix.negation(A)", node, A=self.condition(node.operand))
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not _can_defer(node.body, node.orelse):
            return self.generic_visit(node)
        parts = {"T": self.condition(node.test), "A": self.visit(node.body), "B": self.visit(node.orelse)}
        return expression("ix.conditional(T, lambda: A, lambda: B)", node, **parts)

    def visit_Compare(self, node: ast.Compare) -> Any:
        can_defer = _can_defer(*node.comparators)
        self.generic_visit(node)
        if len(node.ops) == 1:
            return _comparison(node.left, node.ops[0], node.comparators[0], node)
        if not can_defer:
            return node
        a, b = expression("a", node), expression("b", node)
        links = [
            expression("(lambda a, b: C, lambda: B)", node, C=_comparison(a, op, b, node), B=operand)
            for op, operand in zip(node.ops, node.comparators)
        ]
        return expression("ix.chained(A, L)", node, A=node.left, L=links)


def _comparison(a: ast.expr, op: ast.cmpop, b: ast.expr, at: ast.Compare) -> ast.expr:
    if type(op) in _NEGATED_TESTS:
        return expression("ix.negation(A)", at, A=_comparison(a, _NEGATED_TESTS[type(op)](), b, at))
    if type(op) in _TESTS:
        return expression(_TESTS[type(op)], at, A=a, B=b)
    if isinstance(a, ast.Constant) or isinstance(b, ast.Constant):
        return ast.copy_location(ast.Compare(a, [op], [b]), at)
    return expression(f"ix.compare({_ORDERINGS[type(op)]!r}, A, B)", at, A=a, B=b)
