"""What a GPU runs: each kind of kernel, with the shape of its grid.

A launch's `loops` are spread over the grid. The kernel reads their true lengths itself. The grid's size comes from
their bounds, or is less where the host has had to read a length anyway.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from ixir.dialect_emitters.kernels.expr import Buffer, Expr, Load, Reduction, Var
from ixir.dialect_emitters.kernels.steps import Kernel, SortRows, Step, buffers_of, walk_steps

WARP = 32
BLOCK = 256
MOST_BLOCKS = 1 << 14  # fills any device many times over; beyond it, each block takes several turns


class Write(NamedTuple):
    """As a `Store`, at one point, and only where the `guard` holds."""

    buffer: Buffer
    offset: Expr
    value: Expr
    mode: str = "set"
    guard: Expr | None = None
    is_atomic: bool = False

    @property
    def exprs(self) -> list[Expr]:
        return [self.offset, self.value, *([self.guard] if self.guard else [])]


@dataclass(frozen=True, eq=False)
class Writer(Kernel):
    """A kernel that makes some writes at each point of its loops."""

    outputs: tuple[Write, ...]

    @property
    def exprs(self) -> list[Expr]:
        return [expr for write in self.outputs for expr in write.exprs]

    @property
    def writes(self) -> list[Buffer]:
        return [write.buffer for write in self.outputs]


@dataclass(frozen=True, eq=False)
class Launch(Writer):
    """A `team` of neighbouring threads takes each point of the loops."""

    name: ClassVar[str]
    team: int = field(default=BLOCK, kw_only=True)
    numbers: tuple[int, ...] = field(default=(), kw_only=True)  # arguments, so that similar launches share code

    @property
    def threads(self) -> int:
        return min(BLOCK, max(-(-self.size * self.team // WARP), 1) * WARP)

    @property
    def blocks(self) -> int:
        return min(MOST_BLOCKS, max(-(-self.size * self.team // self.threads), 1))


@dataclass(frozen=True, eq=False)
class Spread(Launch):
    """The team computes the `reductions` together, then shares the `inner` loops. A lone thread keeps their order."""

    inner: tuple[Var, ...] = ()
    reductions: tuple[Reduction, ...] = ()

    @property
    def name(self) -> str:  # type: ignore[override]
        if self.reductions:
            return "reduce"
        return "scatter" if self.outputs[0].is_atomic else "map"

    @property
    def exprs(self) -> list[Expr]:
        return [*self.inner, *super().exprs]

    @property
    def own_loops(self) -> tuple[Var, ...]:
        return self.inner


@dataclass(frozen=True, eq=False)
class Tiled(Launch):
    """The last two loops count square tiles of `down` and `across`. The output is contiguous along `across`."""

    side: ClassVar[int]
    down: Var
    across: Var

    @property
    def exprs(self) -> list[Expr]:
        return [self.down, self.across, *super().exprs]

    @property
    def own_loops(self) -> tuple[Var, ...]:
        return self.down, self.across


@dataclass(frozen=True, eq=False)
class Transposition(Tiled):
    """The `staged` loads are contiguous along `down`, and change direction in shared memory."""

    name = "transpose"
    side = WARP
    staged: tuple[Load, ...]


@dataclass(frozen=True, eq=False)
class TiledProduct(Tiled):
    """Stores a sum of `left * right`. Only `left` varies `down`, and only `right` varies `across`."""

    name = "product"
    side = 64
    left: Expr
    right: Expr


class Running(Expr):
    """In the outputs of a `Prefix`, the result so far."""

    def __init__(self, item: Expr, along: Var) -> None:
        self._define(item.dtype, [item, along])
        self.along = along


@dataclass(frozen=True, eq=False)
class Prefix(Launch):
    """A scan by `function`, which goes on from `carry`. A team of one combines strictly in order, and has no carry."""

    name = "scan"
    function: str
    running: Running
    carry: Expr | None = None

    @property
    def exprs(self) -> list[Expr]:
        return [self.running, *([self.carry] if self.carry else []), *super().exprs]

    @property
    def own_loops(self) -> tuple[Var, ...]:
        return (self.running.along,)


@dataclass(frozen=True, eq=False)
class Network(Launch):
    """Part of a bitonic network that does a sort. The loops are the rows, and pieces of a row."""

    sort: SortRows

    @property
    def exprs(self) -> list[Expr]:
        return self.sort.exprs

    @property
    def writes(self) -> list[Buffer]:
        return self.sort.writes

    @property
    def reads(self) -> list[Buffer]:
        return self.sort.reads


@dataclass(frozen=True, eq=False)
class Exchange(Network):
    """One round, a pair to a thread. The numbers are the round's level and step."""

    name = "exchange"


@dataclass(frozen=True, eq=False)
class SortTile(Network):
    """The rounds that stay within `2 ** span` records, in shared memory. The numbers are the first and last level."""

    name = "sort"
    span: int

    @property
    def threads(self) -> int:
        return self.team


@dataclass(frozen=True, eq=False)
class Statement(Writer):
    """Writes of scalars, which happen if the `condition` holds."""

    condition: Expr | None = None

    @property
    def exprs(self) -> list[Expr]:
        return [*([self.condition] if self.condition else []), *super().exprs]


@dataclass(frozen=True, eq=False)
class Solo(Launch):
    """One thread runs some statements, with any loops and branches around them."""

    name = "scalars"
    steps: tuple[Step, ...]

    @property
    def statements(self) -> tuple[Step, ...]:
        return self.steps

    @property
    def threads(self) -> int:
        return 1

    @property
    def blocks(self) -> int:
        return 1

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for step in walk_steps(self.steps) for buffer in buffers_of(step)))

    @property
    def writes(self) -> list[Buffer]:
        """Loop counters among them."""
        inside = walk_steps(self.steps)
        return [buffer for step in inside for buffer in (step.writes if isinstance(step, Kernel) else buffers_of(step))]
