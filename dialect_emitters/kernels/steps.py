"""What a plan is made of: kernels over buffers, and the control flow around them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

from ixir.dialect_emitters.kernels.algebra import ZERO, Substitution, apply, plus
from ixir.dialect_emitters.kernels.expr import Buffer, Expr, FusedCheck, Load, Var, find, volume
from ixir.dialect_emitters.kernels.groups import Groups
from ixir.frontend.errors import NOWHERE, Location
from ixir.frontend.ir.graph import Node
from ixir.frontend.ir.primitives.native import Symbol


class Place(NamedTuple):
    """Where a value's elements lie in a buffer."""

    buffer: Buffer
    strides: tuple[Expr, ...] = ()  # sizes
    first: int = 0

    def offset(self, coordinates: Sequence[Expr]) -> Expr:
        return plus(*(apply("multiply", *pair) for pair in zip(coordinates, self.strides)), self.first)

    @property
    def widest_strides(self) -> tuple[int, ...]:
        """The strides where each size is at its bound."""
        return tuple(max(stride.range, key=abs) for stride in self.strides)


@dataclass(frozen=True, eq=False)
class Kernel:
    """One loop nest, outermost loop first. `nodes` are the graph nodes that it computes, root first."""

    loops: tuple[Var, ...]
    nodes: tuple[Node, ...]

    @property
    def exprs(self) -> list[Expr]:
        """The expressions beside the loops."""
        raise NotImplementedError

    @property
    def writes(self) -> list[Buffer]:
        raise NotImplementedError

    @property
    def reads(self) -> list[Buffer]:
        return [load.buffer for load in self.loads]

    @property
    def own_loops(self) -> tuple[Var, ...]:
        """The loops that it runs inside `loops`."""
        return ()

    @property
    def statements(self) -> Sequence[Step]:
        """The steps that it runs by itself, if it is made of such."""
        return ()

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        """Return the kernel with every expression changed, and with other loops if they are given."""
        raise NotImplementedError

    @cached_property
    def loads(self) -> list[Load]:
        return find(Load, [*self.loops, *self.exprs])

    @cached_property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys([*(load.buffer for load in self.loads), *self.writes]))

    @property
    def size(self) -> int:
        return volume(self.loops)


@dataclass(frozen=True, eq=False)
class Store(Kernel):
    """`buffer[offset] = value`, or with another `mode`, that function of the old element and the value.

    Iterations that differ only in `ordered` loops may meet at one element, and must keep their order.
    """

    buffer: Buffer
    offset: Expr
    value: Expr
    mode: str = "set"
    ordered: tuple[Var, ...] = ()

    @property
    def exprs(self) -> list[Expr]:
        return [self.offset, self.value]

    @property
    def writes(self) -> list[Buffer]:
        return [self.buffer, *(check.flag for check in find(FusedCheck, [self.value]))]

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        loops = change.loops(self.loops) if loops is None else loops
        offset, value = change(self.offset), change(self.value)
        return replace(self, loops=loops, offset=offset, value=value, ordered=change.loops(self.ordered))

    @property
    def stored(self) -> int:
        """The most elements that it stores in its buffer."""
        return self.size

    def with_nest(self, loops: tuple[Var, ...], exprs: Sequence[Expr]) -> Self:
        """Return the store with other loops, and with the `exprs` that go with them."""
        offset, value = exprs
        return replace(self, loops=loops, offset=offset, value=value)


@dataclass(frozen=True, eq=False)
class Accumulate(Store):
    """Stores the running result of `mode` along the one `ordered` loop, which is the innermost."""


@dataclass(frozen=True, eq=False)
class Move(Store):
    """A copy of a whole scratch buffer whose contents then do not matter, so the two may trade addresses instead."""

    @cached_property
    def loads(self) -> list[Load]:
        """The load of the source. Trading addresses needs no sizes."""
        assert isinstance(self.value, Load)
        return [self.value]


@dataclass(frozen=True, eq=False)
class BlockOperation(Kernel):
    """Acts on whole blocks of the heap, and computes no element."""

    @property
    def exprs(self) -> list[Expr]:
        return []

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        return self


@dataclass(frozen=True, eq=False)
class Clear(BlockOperation):
    """Fills a sparse buffer with zeros, by giving its pages back to the system."""

    buffer: Buffer

    @property
    def writes(self) -> list[Buffer]:
        return [self.buffer]


@dataclass(frozen=True, eq=False)
class Handover(BlockOperation):
    """Trades the blocks of a box and of a buffer on the heap, so that the `target` has what the `source` had."""

    source: Buffer
    target: Buffer

    @property
    def writes(self) -> list[Buffer]:
        return [self.target]

    @property
    def reads(self) -> list[Buffer]:
        return [self.source]

    @cached_property
    def buffers(self) -> list[Buffer]:
        return [self.source, self.target]


@dataclass(frozen=True, eq=False)
class Compress(Kernel):
    """Appends each of `items` to its buffer wherever `keep` holds, and stores how often that was.

    Slot 0 is filled even if nothing is kept, since a search among no elements reads it.
    """

    keep: Expr
    items: tuple[tuple[Buffer, Expr], ...]
    count: Buffer

    @property
    def exprs(self) -> list[Expr]:
        return [self.keep, *(item for _, item in self.items)]

    @property
    def writes(self) -> list[Buffer]:
        return [self.count, *(buffer for buffer, _ in self.items)]

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        items = tuple((buffer, change(item)) for buffer, item in self.items)
        loops = change.loops(self.loops) if loops is None else loops
        return replace(self, loops=loops, keep=change(self.keep), items=items)


Ranks: TypeAlias = tuple[Expr, Expr]  # the first and the last


@dataclass(frozen=True, eq=False)
class SortRows(Kernel):
    """Sorts the first `length` records of each row in place. A record has a signed word in each of `keys`.

    The order is lexicographic, so equal records are alike. Rows are `pitch` apart, which leaves space for a second
    copy that the kernel may use as it likes. It has no `loops`. `rows` and `pitch` are sizes.

    If some ranks are `wanted`, it need only get those right, with the smaller records before and the larger after.
    """

    keys: tuple[Buffer, ...]
    rows: Expr
    pitch: Expr
    length: Expr
    bound: int
    wanted: tuple[Ranks, ...] = ()
    ends_in_position: bool = False  # whether the low half of a record's last word rises along the row to begin with
    first_row: Expr = ZERO  # which only the CPU's bands move

    @property
    def exprs(self) -> list[Expr]:
        ranks = (rank for ranks in self.wanted for rank in ranks)
        return [self.length, self.rows, self.pitch, *ranks, *([self.first_row] * (self.first_row is not ZERO))]

    @property
    def writes(self) -> list[Buffer]:
        return list(self.keys)

    @property
    def reads(self) -> list[Buffer]:
        return [*super().reads, *self.keys]

    @property
    def size(self) -> int:
        return self.rows.range[1] * self.bound

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        wanted = tuple((change(low), change(high)) for low, high in self.wanted)
        return replace(self, length=change(self.length), wanted=wanted)


class Pointer(NamedTuple):
    """The address of an element, and what the function that gets it does with the buffer."""

    buffer: Buffer
    offset: Expr
    is_read: bool = True
    is_written: bool = False


# An expression is passed by value, and a symbol by address. A tuple is a C array of pointers and int64s.
Argument: TypeAlias = "Expr | Pointer | Symbol | tuple[Argument, ...]"


class Call(NamedTuple):
    """A call of a C function. If it is `returned` somewhere, its result has that buffer's dtype."""

    function: Symbol
    arguments: tuple[Argument, ...] = ()
    returned: Pointer | None = None


def _leaves(item: object) -> Iterator[object]:
    for part in item if isinstance(item, tuple) and not isinstance(item, Pointer) else ():
        yield part
        yield from _leaves(part)


@dataclass(frozen=True, eq=False)
class NativeCalls(Kernel):
    """Makes the calls in turn in each iteration, which takes about `cost` operations.

    If it `is_parallel`, the iterations may run in any order and on any thread.
    """

    calls: tuple[Call, ...]
    cost: int = 1
    is_parallel: bool = False

    @property
    def pointers(self) -> list[Pointer]:
        passed = [x for call in self.calls for x in _leaves(call.arguments) if isinstance(x, Pointer)]
        return [*passed, *(Pointer(*call.returned[:2], False, True) for call in self.calls if call.returned)]

    @property
    def exprs(self) -> list[Expr]:
        return [*(x for x in _leaves(self.calls) if isinstance(x, Expr)), *(x.offset for x in self.pointers)]

    @property
    def writes(self) -> list[Buffer]:
        return [pointer.buffer for pointer in self.pointers if pointer.is_written]

    @property
    def reads(self) -> list[Buffer]:
        return [*super().reads, *(pointer.buffer for pointer in self.pointers if pointer.is_read)]

    @cached_property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys([*self.reads, *self.writes]))

    @property
    def size(self) -> int:
        return super().size * self.cost


class Condition(NamedTuple):
    ok: Expr
    details: tuple[Expr, ...]


@dataclass(frozen=True, eq=False)
class RunChecks(Kernel):
    """Stops the program at the first condition that fails anywhere, and leaves its details in `report`.

    `checks` are the conditions' nodes. Where there is a `flag` flag, it runs only if that is set.
    """

    conditions: tuple[Condition, ...]
    checks: tuple[Node, ...]
    report: Buffer
    flag: Buffer | None = None

    @property
    def exprs(self) -> list[Expr]:
        return [expr for ok, details in self.conditions for expr in (ok, *details)]

    @property
    def writes(self) -> list[Buffer]:
        return [self.report]

    @property
    def reads(self) -> list[Buffer]:
        return [*super().reads, *([self.flag] if self.flag else [])]

    def substituted(self, change: Substitution, loops: tuple[Var, ...] | None = None) -> Self:
        conditions = tuple(Condition(change(ok), tuple(map(change, details))) for ok, details in self.conditions)
        return replace(self, loops=change.loops(self.loops) if loops is None else loops, conditions=conditions)


@dataclass(eq=False)
class Structure:
    """A loop or a branch.

    A buffer's life starts at the first step that touches it. `blanks` are the carried buffers that nothing has written
    yet, as for `np.empty`. Their life starts here, so that they keep what each trip puts in.
    """

    node: Node
    blanks: tuple[Buffer, ...] = field(default=(), kw_only=True)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node,)


@dataclass(eq=False)
class Repeat(Structure):
    """Runs the body `trips` times, with the count so far in `counter`. Both are int64 scalars."""

    trips: Buffer
    counter: Buffer
    body: list[Step] = field(default_factory=list)


@dataclass(eq=False)
class RepeatWhile(Structure):
    """Runs the body for as long as the scalar `go` is true."""

    go: Buffer
    body: list[Step] = field(default_factory=list)


@dataclass(eq=False)
class Branch(Structure):
    predicate: Buffer
    if_true: list[Step] = field(default_factory=list)
    if_false: list[Step] = field(default_factory=list)


Step: TypeAlias = Kernel | Repeat | RepeatWhile | Branch


def location(step: Step) -> Location:
    return step.nodes[0].location if step.nodes else NOWHERE


def bodies(step: Step) -> list[list[Step]]:
    if isinstance(step, Kernel):
        return []
    return [step.if_true, step.if_false] if isinstance(step, Branch) else [step.body]


def buffers_of(step: Step) -> list[Buffer]:
    """Return the buffers that a step itself touches, not counting its bodies."""
    if isinstance(step, Kernel):
        return [*step.buffers, *([step.flag] if isinstance(step, RunChecks) and step.flag else [])]
    return [*(item for item in vars(step).values() if isinstance(item, Buffer)), *step.blanks]


def written_by(step: Step) -> list[Buffer]:
    """Return the buffers that a step itself gives a value, not counting its bodies."""
    if isinstance(step, Kernel):
        return step.writes
    return [*step.blanks, *([step.counter] if isinstance(step, Repeat) else [])]


def changed_by(steps: Sequence[Step]) -> set[Buffer]:
    """Return the buffers that some steps write or trade, with those of the steps inside them."""
    return {b for x in walk_steps(steps) for b in (x.buffers if isinstance(x, Move | Handover) else written_by(x))}


def sizes_of(step: Step) -> list[Buffer]:
    """Return the scalars that say how long the buffers are which a step itself touches."""
    return [size.buffer for size in find(Load, (buffer.length for buffer in buffers_of(step) if buffer.length))]


def walk_steps(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        for body in bodies(step):
            yield from walk_steps(body)


def replace_steps(steps: list[Step], replacement: Callable[[Step], Iterable[Step]]) -> None:
    """Put other steps in the place of each, in the bodies too."""
    steps[:] = [new for step in steps for new in replacement(step)]
    for step in steps:
        for body in bodies(step):
            replace_steps(body, replacement)


def users_of(steps: Sequence[Step]) -> dict[Buffer, list[Step]]:
    """Return the steps that touch each buffer, in order, with those inside others."""
    users: dict[Buffer, list[Step]] = defaultdict(list)
    for step in walk_steps(steps):
        for buffer in dict.fromkeys(buffers_of(step)):
            users[buffer].append(step)
    return users


def trading_groups(steps: Sequence[Step]) -> list[tuple[Buffer, ...]]:
    """Return the sets of buffers that moves connect. Each member may come to lie where any other began."""
    groups = Groups[Buffer]()
    for step in walk_steps(steps):
        if isinstance(step, Move):
            groups.join(*step.buffers)
    return groups.distinct()


@dataclass(eq=False)
class KernelPlan:
    """A function as steps over flat buffers, in the order in which they run.

    Every path writes a buffer before it reads it, and no access leaves its buffer. `verify.py` checks that.
    """

    steps: list[Step]
    inputs: list[Place]
    results: list[Place]  # dense in each result's order, and padded to its bounds unless the buffer has a `length`
    counts: list[Buffer]  # the run-time lengths of the results' axes, in order
    report: Buffer  # the details of a failed check
    zeroed: tuple[Buffer, ...] = ()  # scratch buffers that each call starts with zeros in

    @property
    def parameters(self) -> list[Buffer]:
        """The buffers that a module's `@main` takes before the arena: the inputs, the constants and the results.

        It allocates a result of a run-time size itself.
        """
        constants = [buffer for buffer in self.buffers if buffer.kind == "constant"]
        return [
            *(place.buffer for place in self.inputs),
            *constants,
            *(x.buffer for x in self.results if not x.buffer.length),
        ]

    @property
    def kernels(self) -> list[Kernel]:
        return [step for step in walk_steps(self.steps) if isinstance(step, Kernel)]

    @property
    def checks(self) -> list[Node]:
        """A status of `n` means that check `n - 1` failed."""
        return [check for kernel in self.kernels if isinstance(kernel, RunChecks) for check in kernel.checks]

    @property
    def buffers(self) -> list[Buffer]:
        used = (buffer for step in walk_steps(self.steps) for buffer in buffers_of(step))
        return list(dict.fromkeys([*(place.buffer for place in (*self.inputs, *self.results)), *used]))
