"""The syntax and the library of Pythons after the oldest supported. Each program is a module that defines `f(x)`."""

import importlib.util
import sys
import textwrap

import numpy as np
import pytest
from support.harness import check

import ixir as ix
from ixir import cli

PROGRAMS = []


def program(minor, name, source):
    skip = pytest.mark.skipif(sys.version_info < (3, minor), reason=f"needs Python 3.{minor}")
    PROGRAMS.append(pytest.param(source, id=name, marks=skip))


def load(source, folder):
    (file := folder / "program.py").write_text("import numpy as np\n" + textwrap.dedent(source))
    spec = importlib.util.spec_from_file_location("program", file)
    sys.modules["program"] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


# fmt: off
program(12, "type parameters", """
    type Vector[T] = np.ndarray
    class Box[T]:
        def __init__(self, item: T): self.item = item
        def halved[U](self, other: U) -> T:
            while self.item.sum() > 1:
                self.item = self.item / 2
            return self.item + other
    def f[T](x: Vector[T]) -> T:
        type Local = list[T]
        def inner[V](y: V) -> V:
            return -y if y[0] > 0 else y
        if x[0] > 0:
            x = inner(x) * -3
        return Box[float](x).halved(1)
""")
program(12, "inlined comprehensions", """
    def f(x):
        k = 5
        ys = [x[k] * j for k in range(3) for j in (1, 2)]
        if ys[0] > 0:
            k += 1
        return ys, k, {k: x[k] for k in (0, 1)}
""")
program(13, "copy.replace", """
    import copy, dataclasses, typing
    @dataclasses.dataclass(frozen=True)
    class State:
        a: np.ndarray
        n: int = 0
    class Pair(typing.NamedTuple):
        a: np.ndarray
        b: float = 2.0
    START, PAIR = State(np.ones(4)), Pair(np.ones(4))
    def f(x):
        return copy.replace(START, a=x + START.a).a, copy.replace(PAIR, b=x[0]), copy.replace(Pair(x), b=3.0)
""")
program(13, "math.fma", """
    import math
    def f(x):
        return x * math.fma(2.0, 3.0, 1.0)
""")
program(14, "annotations of names that do not exist", """
    import dataclasses, typing
    @dataclasses.dataclass
    class Layer:
        w: Tensor
        following: Layer | None = None
        def apply(self, x: Tensor) -> Tensor:
            return x * self.w if x[0] > 0 else x
    class Pair(typing.NamedTuple):
        a: Tensor
        b: Tensor
    def helper(x: Tensor) -> Tensor:
        return Pair(x, x + 1).b
    LAYER = Layer(np.full(4, 2.0))
    def f(x: Tensor) -> Tensor:
        def inner(y: Tensor, scale: x = 2) -> Tensor:
            total: Tensor = y
            while total.sum() < 100:
                total = total * scale
            return total
        return inner(helper(dataclasses.replace(LAYER, w=LAYER.w + 1).apply(x)))
""")
program(14, "annotations that are read", """
    import annotationlib, dataclasses, inspect, typing
    class Settings:
        rate: float = 0.5
        steps: int = 3
    class Options(typing.TypedDict):
        scale: float
    def helper(x: np.ndarray, n: int = 2) -> float: ...
    def f(x):
        @dataclasses.dataclass
        class Local:
            a: np.ndarray
            b: float = 1.0
        hints = [Settings.__annotations__, typing.get_type_hints(Settings), helper.__annotations__]
        hints += [typing.get_type_hints(helper), annotationlib.get_annotations(Settings)]
        hints += [inspect.get_annotations(helper)]
        options = Options(scale=2.0)
        return Local(x).a * options["scale"], [len(each) for each in hints], hints[0]["rate"](3)
""")
program(14, "template strings", """
    def evaluate(template):
        parts = template.interpolations
        return sum(part.value * len(part.expression) * float(part.format_spec or 1) for part in parts)
    def f(x):
        weight = 3
        if x[0] > 0:
            x = x + 1
        template = t"a {x[0] if x[1] > 0 else x[2]} b {x:{weight}.5} {x[1:].sum()!r:2}"
        return evaluate(template), template.strings, template.interpolations[2].conversion
""")
program(14, "partial with a Placeholder, and strict map", """
    import functools, operator
    less = functools.partial(np.subtract, functools.Placeholder, np.arange(4.0))
    def f(x):
        over = functools.partial(np.divide, functools.Placeholder, x + 1)
        return less(x), over(x), list(map(operator.mul, x, [1, 2, 3, 4], strict=True)), operator.is_none(x)
""")
program(14, "except without brackets", """
    def f(x):
        try:
            scale = {"a": 2}["b"]
        except KeyError, IndexError:
            scale = 3
        return x * scale if x[0] > 0 else x
""")
program(11, "a warning that is caught", """
    import warnings
    def f(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("ignore", "old")
            warnings.warn("old")
            return x + 1
""")
program(11, "an alias keeps its identity through branches", """
    def f(x):
        a = x + 1
        b = a
        for k in [0, 1, 2, 3] * 3:
            if x[k] > 2:
                a = a * 2
        if x[0] > 5:
            b = b - 1
        a += 1
        return a, b
""")
program(15, "unpacking in comprehensions", """
    def f(x):
        rows = [[x[0], x[1]], [x[2]]]
        if x[0] > 0:
            x = x + 1
        flat = [*row for row in rows]
        merged = {**part for part in ({"a": x}, {"b": x * 2})}
        return flat, merged, sum(*row for row in rows), [*(k, -k) for k in range(2)], {*row for row in ([1], [2])}
""")
program(15, "lazy imports", """
    lazy import math
    lazy from numpy import linalg
    lazy from colorsys import ONE_THIRD
    def f(x):
        return x * math.pi + linalg.norm(x) + ONE_THIRD
""")
program(15, "frozendict and sentinel", """
    SETTINGS, MISSING = frozendict(scale=2.0, w=np.arange(4.0)), sentinel("MISSING")
    def f(x, given=MISSING):
        local = frozendict(y=x + 1)
        return x * SETTINGS["scale"] + SETTINGS["w"] + local["y"] if given is MISSING else given
""")
# fmt: on


@pytest.mark.parametrize("source", PROGRAMS)
def test_agrees_with_python(source, tmp_path):
    for x in (np.arange(1.0, 5.0), np.arange(4.0)):
        ix.trace(load(source, tmp_path)["f"], x)  # before Python has resolved anything lazy
        check(load(source, tmp_path)["f"], x, back_ends=["interpreter"])


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")
def test_no_entry_point_evaluates_annotations(tmp_path):
    f = load("def f(x: Tensor, n: Count = 2) -> Tensor: return (x * n).sum()", tmp_path)["f"]
    assert ix.jit(f, static_argnames="n")(np.ones(2), 3) == 6
    assert ix.grad(f)(np.ones(1)) == ix.vmap(f)(np.ones((1, 1))) == 2
    assert cli.main(["emit", f"{tmp_path / 'program.py'}:f", "f32[2]"]) == cli.Exit.OK
