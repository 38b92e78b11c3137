"""The graph's verifier: what it catches, and that it runs after the passes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import ixir as ix
from ixir.frontend.errors import NOWHERE
from ixir.frontend.ir.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from ixir.frontend.ir.graph import Extent, Graph, Node, Value
from ixir.frontend.ir.passes import masks, sums
from ixir.frontend.ir.passes.checkify import StaticFunction
from ixir.frontend.ir.primitives import (
    Broadcast,
    Check,
    Cond,
    Dot,
    Elementwise,
    Empty,
    Index,
    Loop,
    Nonzero,
    Positions,
    Reduce,
    Reshape,
    Schema,
    Slice,
    Transpose,
    Update,
    While,
    Window,
)
from ixir.frontend.ir.verify import VerificationError, verify_graph, verify_writes

NEGATIVE = Elementwise("negative", FLOAT64)


def array(*shape, dtype=FLOAT64):
    return Value(shape, dtype)


def node(op, operands, *results):
    """A node that no rule has looked at."""
    made = Node(op, tuple(operands), NOWHERE, results)
    for result in results:
        result.node = made
    return made


def negated(x):
    return node(NEGATIVE, [x], array(*x.shape))


def assert_caught(graph, problem, **options):
    with pytest.raises(VerificationError, match=problem):
        verify_graph(graph, **options)


def test_a_use_before_the_definition():
    first = negated(x := array(3))
    second = negated(first.result)
    verify_graph(Graph([x], [first, second], [second.result]))
    assert_caught(Graph([x], [second, first], [second.result]), "not defined")
    assert_caught(Graph([x], [second, first], [second.result]), "after its use", closed=False)


def test_a_value_from_outside_needs_an_open_graph():
    only = negated(array(3))
    verify_graph(Graph([], [only], [only.result]), closed=False)
    assert_caught(Graph([], [only], [only.result]), "not defined")
    assert_caught(Graph([], [], [only.result]), "not defined")


def test_a_second_definition():
    only = negated(x := array(3))
    assert_caught(Graph([x], [only, only], []), "again")
    assert_caught(Graph([x, x], [], []), "again")


def test_a_result_that_names_another_node():
    only = negated(x := array(3))
    only.result.node = negated(x)
    assert_caught(Graph([x], [only], []), "another node")


def test_a_constant_that_depends_on_an_input():
    only = negated(x := array(3))
    only.is_constant = True
    assert_caught(Graph([x], [only], []), "called constant")


def test_the_count_of_an_extent_is_a_use():
    count = array(dtype=INT64)
    shape = (Extent(count, 4),)
    empty = node(Empty(shape, FLOAT64), [], array(*shape))
    verify_graph(Graph([count], [empty], [empty.result]))
    assert_caught(Graph([], [empty], []), "not defined")
    assert_caught(Graph([array(*shape)], [], []), "not defined")
    assert_caught(Graph([x := array(), array(Extent(x, 4))], [], []), "no int64 scalar")


def test_a_value_that_leaves_its_region():
    inner, flag = negated(x := array(3)), array(dtype=BOOL)
    branch = node(Cond(Graph([], [inner], []), Graph()), [flag])
    verify_graph(Graph([x, flag], [branch], []))
    assert_caught(Graph([x, flag], [branch], [inner.result]), "not defined")
    across = node(Cond(Graph([], [inner], []), Graph([], [negated(inner.result)], [])), [flag])
    assert_caught(Graph([x, flag], [across], []), "not defined")


def integers(*shape):
    return array(*shape, dtype=INT64)


POINTS = Schema(operand_dims=(0,))
ILL_TYPED = {
    "result's shape": (NEGATIVE, [array(3)], [array(4)], "another type"),
    "result's dtype": (NEGATIVE, [array(3)], [integers(3)], "another type"),
    "results": (NEGATIVE, [array(3)], [], "0 results for 1"),
    "operands' shapes": (Elementwise("add", FLOAT64), [array(3), array(4)], [array(3)], "do not fit"),
    "operands' dtypes": (Elementwise("add", FLOAT64), [array(3), integers(3)], [array(3)], "mixes dtypes"),
    "comparison": (Elementwise("less", FLOAT64), [array(3), array(3)], [array(3)], "cannot give"),
    "condition": (Elementwise("where", FLOAT64), [array(3), array(3), array(3)], [array(3)], "mixes dtypes"),
    "bitcast": (Elementwise("bitcast", FLOAT32), [array()], [array(dtype=FLOAT32)], "size of an element"),
    "reshape": (Reshape((2, 2)), [array(3)], [array(2, 2)], "number of elements"),
    "transpose": (Transpose((0, 0)), [array(2, 2)], [array(2, 2)], "no permutation"),
    "broadcast": (Broadcast((4,)), [array(3)], [array(4)], "does not stretch"),
    "reduce": (Reduce("add", (1,)), [array(3)], [array(3)], "in range"),
    "dot": (Dot(), [array(2, 3), array(4, 2)], [array(2, 2)], "do not fit"),
    "slice": (Index(Schema((Slice(0, 1, 4, 1),))), [array(3)], [array(3)], "outside its axis"),
    "list": (Index(Schema(lists=(Positions.of(0, [0, -1]),))), [array(3)], [array(2)], "outside its axis"),
    "axis twice": (Index(replace(POINTS, slices=(Slice(0, 0, 1, 1),))), [array(3), integers()], [array()], "axes"),
    "keys": (Index(POINTS), [array(3)], [array()], "number of keys"),
    "index": (Index(POINTS), [array(3), array(2)], [array(2)], "no integer"),
    "start": (Index(Schema(windows=(Window(0, 1, 2),))), [array(3), array()], [array(2)], "no int64 scalar"),
    "update": (Update(POINTS), [array(3), array(5), integers(2)], [array(3)], "do not fit"),
    "nonzero": (Nonzero(), [array(3)], [integers(), integers(3)], "needs a mask"),
    "nonzero's count": (Nonzero(), [array(3, dtype=BOOL)], [integers(), integers(3)], "another type"),
    "check": (Check(ValueError, ""), [integers()], [], "needs a mask"),
}


@pytest.mark.parametrize("name", ILL_TYPED)
def test_a_node_whose_types_do_not_agree(name):
    op, operands, results, problem = ILL_TYPED[name]
    assert_caught(Graph(operands, [node(op, operands, *results)], []), problem)


def passing(*inputs, gives=slice(None)):
    return Graph(list(inputs), [], list(inputs[gives]))


ILL_FORMED = {
    "a loop without a counter": (Loop(passing(array(3))), integers(), "takes other types"),
    "a loop that gives its counter": (Loop(passing(integers(), array(3))), integers(), "gives other types"),
    "a loop of a float": (Loop(passing(integers(), array(3), gives=slice(1, 2))), array(), "to steer"),
    "a while without a condition": (While(passing(array(3))), array(dtype=BOOL), "gives other types"),
    "an arm of another shape": (Cond(passing(array(3)), passing(array(4))), array(dtype=BOOL), "`if_false` that takes"),
    "a branch on an array": (Cond(passing(array(3)), passing(array(3))), array(2, dtype=BOOL), "to steer"),
}


@pytest.mark.parametrize("name", ILL_FORMED)
def test_a_region_with_another_signature(name):
    op, head, problem = ILL_FORMED[name]
    operands = [head, array(3)]
    assert_caught(Graph(operands, [node(op, operands, array(3))], []), problem)


def updated(x):
    return node(Update(Schema()), [x, array(*x.shape)], array(*x.shape)).result


def test_a_broken_chain_of_writes():
    x, y = array(3), array(3)
    verify_writes([x, y], [updated(updated(x)), updated(y)])
    for new_values in ([updated(y), updated(x)], [updated(negated(x).result), y], [x, updated(x)]):
        with pytest.raises(VerificationError, match="chain of writes"):
            verify_writes([x, y], new_values)
    with pytest.raises(VerificationError, match="one new value"):
        verify_writes([x, y], [x])
    with pytest.raises(VerificationError, match="another type"):
        verify_writes([x], [node(Reshape((3, 1)), [x], array(3, 1)).result])


def test_a_chain_of_writes_that_breaks_in_a_region():
    def through(change):
        inner = array(3)
        loop = Loop(Graph([integers(), inner], [], [change(inner)]))
        return [node(loop, [integers(), x], array(3)).result]

    x = array(3)
    verify_writes([x], through(updated))
    for change in (lambda inner: negated(inner).result, lambda inner: updated(x)):
        with pytest.raises(VerificationError, match="chain of writes"):
            verify_writes([x], through(change))


def test_a_function_and_a_static_function_verify_themselves():
    def bump(x, y):
        x[y > 0] += 1
        return y[y > 0]

    function = ix.trace(bump, np.ones(3), np.ones(3))._function
    with pytest.raises(VerificationError, match="chain of writes"):
        replace(function, written=(1,))
    with pytest.raises(VerificationError, match="has a run-time length"):
        StaticFunction(function.graph, [])


def forgetful(self, node, operands):
    """A pass that keeps the old nodes' results."""
    return node.results


@pytest.mark.parametrize(("rewriter", "dialect"), [(masks._MaskRewriter, "linalg"), (sums._Blocker, "stablehlo")])
def test_a_broken_pass_is_a_compiler_error(rewriter, dialect, monkeypatch):
    monkeypatch.setattr(rewriter, "rewrite", forgetful)
    with pytest.raises(ix.CompilerError) as raised:
        ix.jit(lambda x: x[x > 0] + 1, dialect=dialect)(np.ones(3))
    assert isinstance(raised.value.__cause__, VerificationError)


def test_nothing_is_verified_unless_asked_for(monkeypatch):
    function = ix.trace(lambda x: -x, np.ones(3))._function
    monkeypatch.delenv("IXIR_VERIFY")
    assert replace(function, written=(0,)).written == (0,)


def test_a_subprocess_of_the_tests_verifies():
    script = "from ixir.frontend.ir.verify import is_verifying; print(is_verifying())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
