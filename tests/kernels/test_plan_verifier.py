"""The plan's verifier: what it catches, and that it runs after the passes."""

from dataclasses import replace

import numpy as np
import pytest

import ixir as ix
from ixir.dialect_emitters.cpu import schedule
from ixir.dialect_emitters.cpu.plan import Rewrite, each_store
from ixir.dialect_emitters.gpu import schedule as gpu_schedule
from ixir.dialect_emitters.kernels import arena, placement, planner
from ixir.dialect_emitters.kernels.algebra import ZERO, apply, plus
from ixir.dialect_emitters.kernels.expr import Apply, Buffer, Const, Element, Load, Reduction, Var
from ixir.dialect_emitters.kernels.steps import Branch, KernelPlan, Move, Place, Repeat, RepeatWhile, Store, walk_steps
from ixir.dialect_emitters.kernels.verify import verify_arena, verify_kernel, verify_plan
from ixir.frontend.errors import NOWHERE
from ixir.frontend.ir.dtypes import BOOL, FLOAT64, INT64
from ixir.frontend.ir.graph import Node, Value
from ixir.frontend.ir.primitives import Empty
from ixir.frontend.ir.verify import VerificationError

SIZE = 8
BYTES = SIZE * INT64.itemsize
NODE = Node(Empty((), INT64), (), NOWHERE)
GIVEN, RESULT = Buffer(INT64, SIZE, "input"), Buffer(INT64, SIZE, "result")
TRIPS, FLAG, COUNTER = Buffer(INT64, 1, "input"), Buffer(BOOL, 1, "input"), Buffer(INT64, 1)
A, B, C = (Buffer(INT64, SIZE, reason=name) for name in "abc")
I, J = Var(Const(SIZE), SIZE), Var(Const(SIZE), SIZE)  # noqa: E741


def copy(source, target, kind=Store, mode="set"):
    return kind((I,), (), target, I, Load(source, I), mode)


def poke(target):
    return Store((), (), target, Load(COUNTER, ZERO), Const(1))


def loop(*body, blanks=()):
    return Repeat(NODE, TRIPS, COUNTER, list(body), blanks=blanks)


def branch(if_true, if_false):
    return Branch(NODE, FLAG, if_true, if_false)


def plan_of(*steps):
    return KernelPlan(list(steps), [Place(GIVEN)], [Place(RESULT)], [], Buffer(INT64, 0))


TRIANGULAR = Var(I, SIZE)
BROKEN_KERNELS = {
    "a free variable in the value": (Store((I,), (), A, I, J), "outside its loop"),
    "a free variable in the offset": (Store((I,), (), A, J, I), "outside its loop"),
    "a variable beside its fold": (Store((), (), A, ZERO, plus(Reduction("add", (J,), J), J)), "outside its loop"),
    "loops in the wrong order": (Store((TRIANGULAR, I), (), A, I, I), "depends on an inner one"),
    "a fold's loops in the wrong order": (Store((), (), A, ZERO, Reduction("add", (TRIANGULAR, I), I)), "inner one"),
    "a loop twice": (Store((I, I), (), A, I, I), "twice"),
    "a loop beyond its bound": (Store((Var(Const(9), 8),), (), A, ZERO, ZERO), "longer than its bound"),
    "an element that is no load": (Store((), (), A, ZERO, Element(Value((), INT64))), "has no place"),
    "a store past the end": (Store((I,), (), A, plus(I, 1), I), "leaves"),
    "a load before the start": (Store((I,), (), A, I, Load(GIVEN, plus(I, -1))), "leaves"),
    "a store of another dtype": (Store((I,), (), A, I, Const(0, FLOAT64)), "stores another dtype"),
    "a load of another dtype": (Store((I,), (), A, I, Load(GIVEN, I, Value((), FLOAT64))), "loads another dtype"),
    "a narrow offset": (Store((I,), (), A, apply("cast", I, dtype=np.dtype("i4")), I), "no int64"),
    "mixed operands": (Store((I,), (), A, I, Apply("add", INT64, (I, Const(0, FLOAT64)))), "mixes dtypes"),
    "a store to a constant": (copy(GIVEN, Buffer(INT64, SIZE, "constant")), "writes a constant"),
    "an ordered loop that is not there": (Store((I,), (), A, I, I, "set", (J,)), "does not have"),
    "a trade with an input": (copy(GIVEN, A, Move), "unlike buffers"),
}


@pytest.mark.parametrize("name", BROKEN_KERNELS)
def test_a_broken_kernel(name):
    kernel, problem = BROKEN_KERNELS[name]
    with pytest.raises(VerificationError, match=problem):
        verify_kernel(kernel)
    with pytest.raises(VerificationError, match=problem):
        verify_plan(plan_of(loop(kernel)))


UNWRITTEN = {
    "never": [copy(A, RESULT)],
    "too late": [copy(A, RESULT), copy(GIVEN, A)],
    "added to": [copy(GIVEN, A, mode="add"), copy(A, RESULT)],
    "in one arm": [branch([copy(GIVEN, A)], []), copy(A, RESULT)],
    "in the other arm": [branch([copy(GIVEN, A)], [copy(A, B)])],
    "in a loop that may not run": [loop(poke(A)), copy(A, RESULT)],
    "on the trip before": [loop(copy(A, B), copy(GIVEN, A))],
    "traded away": [copy(GIVEN, A), copy(A, B, Move), copy(A, RESULT)],
    "traded away on the trip before": [copy(GIVEN, A), loop(copy(A, B, Move))],
    "a loop's condition": [RepeatWhile(NODE, Buffer(BOOL, 1))],
    "a counter after its loop's": [poke(A), loop()],
}


@pytest.mark.parametrize("name", UNWRITTEN)
def test_a_read_before_any_write(name):
    with pytest.raises(VerificationError, match="before it is written"):
        verify_plan(plan_of(*UNWRITTEN[name]))


def test_a_result_that_some_path_leaves_unwritten():
    verify_plan(plan_of(branch([copy(GIVEN, RESULT)], [copy(GIVEN, RESULT)])))
    with pytest.raises(VerificationError, match="without writing"):
        verify_plan(plan_of(branch([copy(GIVEN, RESULT)], [])))


# In each, `A` and `B` are live together, and `C` may share with either.
_LAST = [copy(GIVEN, C), copy(C, RESULT)]
LIVE_TOGETHER = {
    "in one kernel": [copy(GIVEN, A), copy(A, B), *_LAST],
    "across a kernel": [copy(GIVEN, A), copy(GIVEN, B), copy(A, RESULT), *_LAST],
    "into an arm": [copy(GIVEN, A), copy(GIVEN, B), branch([], [copy(A, RESULT)]), *_LAST],
    "for the next trip": [copy(GIVEN, A), loop(copy(A, RESULT), copy(GIVEN, B)), *_LAST],
    "for the next outer trip": [copy(GIVEN, A), loop(loop(copy(A, RESULT)), loop(copy(GIVEN, B))), *_LAST],
    "filled trip by trip": [loop(copy(GIVEN, B), poke(A), blanks=(A,)), copy(A, RESULT), *_LAST],
    "read only in the loop that fills it": [loop(copy(GIVEN, B), poke(A), copy(A, RESULT), blanks=(A,)), *_LAST],
}


@pytest.mark.parametrize("name", LIVE_TOGETHER)
def test_live_buffers_that_overlap(name):
    plan = plan_of(*LIVE_TOGETHER[name])
    verify_arena(plan, *arena.pack(plan))
    verify_arena(plan, 2 * BYTES, {A: 0, B: BYTES, C: 0})
    with pytest.raises(VerificationError, match="live and overlap"):
        verify_arena(plan, 2 * BYTES, {A: 0, B: BYTES - 8, C: 0})


def test_buffers_of_one_trip_or_of_two_arms_may_share():
    one, other = [copy(GIVEN, A), copy(A, RESULT)], [copy(GIVEN, B), copy(B, RESULT)]
    for step in (loop(*one, *other), branch(one, other)):
        verify_arena(plan_of(copy(GIVEN, RESULT), step), BYTES, {A: 0, B: 0})


def test_a_buffer_may_lie_where_its_partner_began():
    plan = plan_of(copy(GIVEN, A), copy(A, B, Move), copy(GIVEN, C), copy(B, RESULT))
    with pytest.raises(VerificationError, match="live and overlap"):
        verify_arena(plan, 2 * BYTES, {A: 0, B: BYTES, C: 0})


@pytest.mark.parametrize("offsets", [{}, {A: 8}, {A: -8}, {A: 1}])
def test_a_buffer_without_a_proper_place(offsets):
    with pytest.raises(VerificationError, match="the arena"):
        verify_arena(plan_of(copy(GIVEN, A), copy(A, RESULT)), BYTES + 4, offsets)


def running_counts(x):
    """The table is carried, and only the loop reads it."""
    table, total = np.empty(len(x), int), 0
    for i in range(len(x)):
        table[i] = np.sort(x * i)[3]
        total += table[i // 2]
    return total


def test_a_loop_that_does_not_declare_its_blank():
    plan = planner.plan(ix.trace(running_counts, np.arange(100))._function)
    next(step for step in walk_steps(plan.steps) if isinstance(step, Repeat)).blanks = ()
    with pytest.raises(VerificationError, match="before it is written"):
        verify_plan(plan)


def without_loops(kernel):
    return replace(kernel, loops=()) if isinstance(kernel, Store) else kernel


BROKEN_PASSES = {
    "planner": (placement, "without_hazards", lambda store: [replace(store, offset=Const(-1))], "cpu"),
    "schedule": (schedule, "STAGES", {"broken": each_store(lambda store: Rewrite(without_loops(store)))}, "cpu"),
    "packer": (arena._Gaps, "take", lambda self, size: 0, "cpu"),
    "GPU schedule": (gpu_schedule, "_tidied", without_loops, "cuda-sim"),
    "GPU packer": (arena._Gaps, "take", lambda self, size: 0, "cuda-sim"),
}


@pytest.mark.parametrize("name", BROKEN_PASSES)
def test_a_broken_pass_is_a_compiler_error(name, monkeypatch):
    *patch, device = BROKEN_PASSES[name]
    monkeypatch.setattr(*patch)
    monkeypatch.setattr(arena._Gaps, "release", lambda self, start, size: None)
    with pytest.raises(ix.CompilerError) as raised:
        ix.jit(running_counts, device=device)(np.arange(100))
    assert isinstance(raised.value.__cause__, VerificationError)
