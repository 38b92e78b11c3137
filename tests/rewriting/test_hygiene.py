"""The names of the user's variables decide nothing."""

import ast
import builtins
import inspect
import keyword
import os
import re
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest
from support import control_cases as cases
from support.harness import check

from ixir.frontend.rewriting import expressions, patterns, statements, templates, twin_code


def words_of_the_rewriter():
    """Each identifier in its templates and other strings, and its hidden variables without their brackets."""
    words = {"__ixir__", "_ixir_result", "_ixir_jump", "_ixir_item", "_ixir_body", "outer", "np"}
    for module in (expressions, patterns, statements, templates, twin_code):
        tree = ast.parse(Path(module.__file__).read_text())
        prose = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in prose:
                words.update(re.findall(r"(?<![.\w])[A-Za-z_]\w*", node.value))
    return sorted(word for word in words if not keyword.iskeyword(word) and word not in ("__debug__", "__class__"))


WORDS = words_of_the_rewriter()


def renamed(function, first):
    """The function's source with its variables named by the words from `first` on, but for those that it needs."""
    tree = ast.parse(inspect.getsource(function))
    (definition,) = tree.body
    definition.decorator_list = []
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name | ast.arg)]
    spelling = {node: getattr(node, "id", None) or node.arg for node in names}
    own = {spelling[node] for node in names if not isinstance(getattr(node, "ctx", None), ast.Load)}
    own -= {node.arg for node in ast.walk(tree) if isinstance(node, ast.keyword)}
    taken = {*spelling.values(), *(getattr(node, "name", None) for node in ast.walk(tree))} - own
    free = (word for word in islice(cycle(WORDS), first, None) if word not in taken)
    new = dict(zip(sorted(own), free))
    for node in ast.walk(tree):
        if node in spelling:
            setattr(node, "id" if isinstance(node, ast.Name) else "arg", new.get(spelling[node], spelling[node]))
        elif isinstance(node, ast.Nonlocal):
            node.names = [new[name] for name in node.names]
    return ast.unparse(tree), len(new)


@pytest.mark.parametrize("name", cases.CASES)
def test_each_word_of_the_rewriter_may_name_a_variable(name, tmp_path):
    assert {"F", "T", "A", "ix", "jump", "result", "item", "body", "sum", "zip"} <= {*WORDS}
    step = 1 if os.environ.get("IXIR_TEST_COMPILE_ALL") else 5  # the cases share the words among them
    first = [*cases.CASES].index(name) % step * 3
    while first < len(WORDS):
        source, count = renamed(cases.CASES[name], first)
        (path := tmp_path / f"from_{first}.py").write_text(source)
        namespace = dict(vars(cases))
        exec(compile(source, str(path), "exec"), namespace)
        check(namespace[name], *cases.INPUTS[0], rtol=1e-13, back_ends=["interpreter"])
        first += count * step


def test_a_builtins_name_may_mean_something_else():
    def zip(first, second):
        return [(len(first), second[-1])]

    def max(items):
        return items

    def function(x):
        for count, last in zip(range(9), range(x.size)):
            x[0] += count + last
        for k in range(9):
            scale = k * x[1]
        later = max(scale * item for item in x)
        if x[0] > 0:
            scale = x[2]
        return builtins.sum(later)

    check(function, np.arange(3.0))
