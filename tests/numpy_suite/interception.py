"""Rewriting a test module so that its NumPy calls and subscripts go through an observer.

`np.take(x, i)` becomes `observer.callee(np.take)(x, i)`, and `x[i]` becomes `observer.container(x)[i]`. The call
itself stays in the test's frame, so `super()` and the like keep working.
"""

import ast
import operator
from functools import partial

import numpy as np

OBSERVER = "__observer__"
_NAMESPACES = {"np": np, "np.linalg": np.linalg, "np.lib.stride_tricks": np.lib.stride_tricks}
# By identity, since not all of them can be hashed.
_SPELLINGS = {
    id(getattr(module, name)): f"{prefix}.{name}"
    for prefix, module in _NAMESPACES.items()
    for name in dir(module)
    if not name.startswith("_")
}
# These touch files, the process's settings or raw memory, so a second call would disturb the test or prove nothing.
_SKIPPED = {
    id(item)
    for item in (
        *(np.errstate, np.seterr, np.seterrcall, np.setbufsize, np.printoptions, np.set_printoptions),
        *(np.load, np.save, np.savez, np.memmap, np.fromfile, np.ndarray, np.nditer, np.lib.stride_tricks.as_strided),
    )
}
_CALLS_ITS_ARGUMENT = (np.testing.assert_raises, np.testing.assert_raises_regex, np.testing.assert_no_warnings)
_INDEXERS = (np.r_, np.c_, np.mgrid, np.ogrid)


class Rewriter(ast.NodeTransformer):
    def visit_Call(self, node):
        self.generic_visit(node)
        node.func = _observed("callee", node.func)
        return node

    def visit_Subscript(self, node):
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Del):
            node.value = _observed("container", node.value)
        return node


def _observed(method, node):
    hook = ast.Attribute(ast.Name(OBSERVER, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(hook, [node], []), node)


class Observer:
    """Calls `report(template, args, kwargs)` before each operation.

    The template is source text, in which `{0}`, `{1}` and so on stand for the first arguments and `{rest}` for the
    others.
    """

    def __init__(self, report):
        self._report = report

    def callee(self, function):
        if any(function is helper for helper in _CALLS_ITS_ARGUMENT):
            return lambda *args, **kwargs: function(*map(self.callee, args), **kwargs)
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", None)
        if isinstance(owner, np.ndarray | np.generic | np.flatiter):
            holder, array = _holder(owner)
            return partial(self._call, function, f"{holder}.{name}({{rest}})", (array,))
        if isinstance(owner, np.ufunc) and id(owner) in _SPELLINGS:
            return partial(self._call, function, f"{_SPELLINGS[id(owner)]}.{name}({{rest}})", ())
        if callable(function) and id(function) in _SPELLINGS.keys() - _SKIPPED:
            return partial(self._call, function, f"{_SPELLINGS[id(function)]}({{rest}})", ())
        return function

    def container(self, item):
        if isinstance(item, np.ndarray | np.generic | np.flatiter):
            holder, array = _holder(item)
            return _Container(
                partial(self._call, partial(operator.getitem, item), holder + "[{1}]", (array,)),
                partial(self._call, partial(operator.setitem, item), holder + "[{1}] = {2}", (array,)),
            )
        if any(item is indexer for indexer in _INDEXERS):
            return _Container(partial(self._call, item.__getitem__, _SPELLINGS[id(item)] + "[{0}]", ()), None)
        return item

    def _call(self, function, template, bound, /, *args, **kwargs):
        self._report(template, (*bound, *args), kwargs)
        return function(*args, **kwargs)


def _holder(item):
    return ("{0}.flat", item.base) if isinstance(item, np.flatiter) else ("{0}", item)


class _Container:
    def __init__(self, read, write):
        self._read, self._write = read, write

    def __getitem__(self, key):
        return self._read(key)

    def __setitem__(self, key, new):
        self._write(key, new)
