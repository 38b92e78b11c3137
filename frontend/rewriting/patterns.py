"""Rewriting `match` as a chain of `if`s, since Python's own matching sees neither a tracer's type nor its data."""

from __future__ import annotations

import ast
import copy
from collections.abc import Mapping, Sequence
from typing import Any

from ixir.frontend.rewriting.templates import expression, loads, statements, stores
from ixir.frontend.tracing.builtin_table import Use, version_of
from ixir.frontend.tracing.real_objects import original

# A positional pattern for one of these matches the whole subject.
_SELF_MATCHING = (bool, bytearray, bytes, dict, float, frozenset, int, list, set, str, tuple)


def as_branches(node: ast.Match) -> list[ast.stmt]:
    """Return the statements that take the place of a `match`."""
    subject = [f"<subject {node.lineno}>"]
    chain: list[ast.stmt] = []
    for case in reversed(node.cases):
        test = _test(case.pattern, loads(subject, case.pattern)[0])
        test = _combined([test, case.guard], case.pattern) if case.guard else test
        chain = [ast.copy_location(ast.If(test, case.body, chain), case.pattern)]
    return [*statements("T = S", node, T=stores(subject, node)[0], S=node.subject), *chain]


def _combined(tests: list[ast.expr], at: ast.AST, join: ast.boolop | None = None) -> ast.expr:
    return tests[0] if len(tests) == 1 else ast.copy_location(ast.BoolOp(join or ast.And(), tests), at)


def _test(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    """Return an expression that is true if the subject matches, and that binds the pattern's names by `:=`."""

    def made(template: str, **holes: Any) -> ast.expr:
        # The rewriting changes nodes in place, so none may stand twice.
        return expression(template, pattern, **copy.deepcopy({"S": subject, **holes}))

    def binding(name: str | None, item: ast.expr) -> list[ast.expr]:
        if name is None:
            return []
        target = ast.copy_location(ast.Name(name, ast.Store()), pattern)
        return [made("(A, True)[1]", A=ast.copy_location(ast.NamedExpr(target, item), pattern))]

    match pattern:
        case ast.MatchValue(value):
            return made("S == V", V=value)
        case ast.MatchSingleton(value):
            return made(f"S is {value}")
        case ast.MatchOr(patterns):
            return _combined([_test(one, subject) for one in patterns], pattern, ast.Or())
        case ast.MatchAs(inner, name):
            return _combined([_test(inner, subject) if inner else made("True"), *binding(name, subject)], pattern)
        case ast.MatchSequence(patterns):
            count = len(patterns)
            star = next((k for k, one in enumerate(patterns) if isinstance(one, ast.MatchStar)), count)
            has_star = star < count
            tests = [made(f"ix.is_sequence(S, {count - 1 if has_star else count}, {has_star})")]
            for k, one in enumerate(patterns):
                if isinstance(one, ast.MatchStar):
                    tests += binding(one.name, made(f"[*S][{k} : {k + 1 - count or None}]"))
                else:
                    tests.append(_test(one, made(f"S[{k if k < star else k - count}]")))
            return _combined(tests, pattern)
        case ast.MatchMapping(keys, patterns, rest):
            tests = [made("ix.is_mapping(S, K)", K=ast.copy_location(ast.Tuple(keys, ast.Load()), pattern))]
            tests += [_test(one, made("S[K]", K=key)) for key, one in zip(keys, patterns)]
            others = made("ix.other_entries(S, K)", K=ast.copy_location(ast.Tuple(keys, ast.Load()), pattern))
            return _combined([*tests, *binding(rest, others)], pattern)
    assert isinstance(pattern, ast.MatchClass)
    fields: list[int | str] = [*range(len(pattern.patterns)), *pattern.kwd_attrs]
    tests = [made("ix.is_instance(S, C)", C=pattern.cls)]
    for field, one in zip(fields, [*pattern.patterns, *pattern.kwd_patterns]):
        found = f"ix.field(S, C, {field!r})"
        tests += [made(found, C=pattern.cls), _test(one, made(f"{found}[0]", C=pattern.cls))]
    return _combined(tests, pattern)


# The tests above call these, through `runtime`.


def is_instance(item: Any, cls: Any) -> Any:
    return version_of(isinstance, Use.NAME)(item, cls)


def is_sequence(item: Any, count: int, has_star: bool) -> Any:
    if not is_instance(item, Sequence) or is_instance(item, (str, bytes, bytearray)):
        return False
    length = version_of(len, Use.NAME)(item)
    return length >= count if has_star else length == count


def is_mapping(item: Any, keys: tuple[Any, ...]) -> bool:
    return isinstance(item, Mapping) and all(key in item for key in keys)


def other_entries(item: Mapping[Any, Any], keys: tuple[Any, ...]) -> dict[Any, Any]:
    return {key: value for key, value in item.items() if key not in keys}


def field(item: Any, cls: Any, key: int | str) -> tuple[Any, ...]:
    """Return what a class pattern's argument is matched with, in a tuple that is empty if the item has none."""
    if isinstance(key, int):
        names = getattr(cls, "__match_args__", None)
        if names is None and key == 0 and issubclass(original(cls), _SELF_MATCHING):
            return (item,)
        if key >= len(names or ()):
            raise TypeError(f"{cls.__name__}() accepts {len(names or ())} positional sub-patterns")
        key = str((names or ())[key])
    return (version_of(getattr, Use.NAME)(item, key),) if version_of(hasattr, Use.NAME)(item, key) else ()
