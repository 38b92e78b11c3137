"""Dynamic lists: lists and deques whose length depends on data."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from types import CellType
from typing import Any, NoReturn

from ixir.frontend.control import list_items
from ixir.frontend.control.branches import choose, truth
from ixir.frontend.control.list_capacity import capacity_of, plan_columns, require_capacity, require_room
from ixir.frontend.control.list_items import TAGS, ArrayKind, Column, Kind
from ixir.frontend.control.list_tracking import DynamicSequence, lists
from ixir.frontend.control.loops import Jumps, LoopStatement
from ixir.frontend.control.regions import Variables
from ixir.frontend.control.state_variants import ScalarVariant
from ixir.frontend.control.union_promotion import as_index
from ixir.frontend.errors import Restart, refusal
from ixir.frontend.ir.builder import emit
from ixir.frontend.ir.dtypes import INT64
from ixir.frontend.ir.graph import Dim, Type, Value
from ixir.frontend.ir.primitives import Empty, apply, constant, dim_value
from ixir.frontend.ir.primitives.indexing import from_end
from ixir.frontend.mirror.mirror import mirror
from ixir.frontend.pybuiltins.scalars import keep_extreme
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.checks import check
from ixir.frontend.tracing.context import current
from ixir.frontend.tracing.convert import as_offset, is_integer
from ixir.frontend.tracing.extents import ResolvedSlice
from ixir.frontend.tracing.numbers import length, number
from ixir.frontend.tracing.sizes import require_static
from ixir.frontend.tracing.text import shown
from ixir.frontend.tracing.trace_memory import ListPlan
from ixir.frontend.tracing.tracer import COMPARISONS, Assembled, Tracer
from ixir.frontend.tracing.union import TaggedUnion, per_alternative


class DynamicList(DynamicSequence, Assembled):
    """A list or a deque whose items are the rows from `first` up to `end` of some columns; see `list_items`.

    Its attributes are never rebound, and every change is a write to one of its arrays. So changing it is no side
    effect, and a region carries its arrays as it does any others. An item of a new kind restarts the trace, so all
    the lists of one plan have the same columns.
    """

    def __init__(
        self, kind: type, plan: ListPlan, ends: tuple[Array, Array], columns: list[Array], most: int | None = None
    ) -> None:
        """`most` is a deque's `maxlen`."""
        self._kind, self._plan, self._most = kind, plan, most
        (self._first, self._end), self._columns = ends, tuple(columns)

    @staticmethod
    def empty(kind: type, plan: ListPlan, most: int | None = None) -> DynamicList:
        rows = capacity_of(plan).rows
        first, end = (Array.of(constant(0, INT64)) for _ in range(2))
        columns = [Array.of(emit(Empty((rows, *column.shape), column.dtype))) for column in plan_columns(plan)]
        return (DynamicTuple if kind is tuple else DynamicList)(kind, plan, (first, end), columns, most)

    @property
    def kinds(self) -> list[Kind]:
        return self._plan.kinds

    @property
    def real_type(self) -> type:
        return self._kind

    @property
    def family(self) -> Hashable:
        return self._kind, self._plan, self._most

    @property
    def _capacity(self) -> int:
        return capacity_of(self._plan).rows

    @property
    def _longest(self) -> int:
        return self._capacity if self._most is None else min(self._capacity, self._most)

    @property
    def dim(self) -> Dim:
        require_room(self._plan, self._end.value)
        return extents.extent(apply("subtract", self._end.value, self._first.value), self._longest)

    def rows(self, column: Column) -> Array:
        """Return a view of the rows of a column that hold items."""
        array = self._column(column)
        first = extents.offset(self._clamped(self._first.value))
        return array.viewed(array.layout.sliced(0, ResolvedSlice(first, 1, self.dim)))

    def all_rows(self) -> list[Array]:
        return [*map(self.rows, plan_columns(self._plan))]

    def _column(self, column: Column) -> Array:
        return self._columns[plan_columns(self._plan).index(column)]

    def _clamped(self, row: Value) -> Value:
        return apply("maximum", apply("minimum", row, self._capacity - 1), 0)

    def _element(self, column: Column, row: Value) -> Array:
        array = self._column(column)
        return array.viewed(array.layout.selected(0, extents.offset(self._clamped(row))))

    def _row(self, position: Any, message: str) -> Value:
        """Return the row of the item at a position, with a check that raises `IndexError(message)`."""
        position = as_index(position) if isinstance(position, TaggedUnion) else position
        if not is_integer(position):
            raise TypeError(f"list indices must be integers or slices, not {position.__class__.__name__}")
        index, count = dim_value(as_offset(position)), dim_value(self.dim)
        check(apply("in_range", index, count), IndexError, message)
        return apply("add", self._first.value, from_end(index, count))

    def _store(self, row: Value, item: Any, is_new: bool) -> None:
        if isinstance(item, DynamicList):
            return self._store_list(row, item)
        self._store_as(row, item, list_items.kind_of(item, mirror().classes.originals, is_new=is_new))

    def _store_list(self, row: Value, items: DynamicList) -> None:
        """Store a list of a fixed number of like numbers or arrays, as the inner one of a nested comprehension is."""
        require_static([items.dim])
        match items.kinds, items.dim:
            case [ScalarVariant() | ArrayKind() as inner], int(count) if count and items.real_type is list:
                (column,) = list_items.columns(inner)
                for array in (items._first, items._end, *items._columns):
                    lists().note_copy(array, self._plan, is_read=False)
                lists().nest(items._plan, self._plan)
                kind = ArrayKind((count, *column.shape), column.dtype, inner)
                return self._store_as(row, Array.of(items.rows(column).value), kind)
        raise list_items.unsupported("a list")

    def _store_as(self, row: Value, item: Any, kind: Kind) -> None:
        if kind not in self.kinds:
            self.kinds.append(kind)
            raise Restart
        if TAGS in plan_columns(self._plan):
            self._element(TAGS, row).write(constant(self.kinds.index(kind), INT64))
        for column, leaf in zip(list_items.columns(kind), list_items.flatten(kind, item)):
            if isinstance(leaf, Array) and not leaf.is_scalar:
                if current().memory.is_on_trial and leaf.order != tuple(range(leaf.ndim)):
                    raise list_items.unsupported("an array that is not in C order")
                lists().note_copy(leaf, self._plan, is_read=False)
            self._element(column, row).write(leaf.value if isinstance(leaf, Tracer) else constant(leaf, column.dtype))

    def _load(self, row: Value, tag: int = 0) -> Any:
        """Read the item in a row, with a branch for each kind from `tag` on."""
        if not self.kinds:
            raise IndexError("list index out of range")  # nothing is ever put in
        if tag < len(self.kinds) - 1:
            is_here = truth(number(self._element(TAGS, row).value) == tag)
            return choose(is_here, partial(self._load_as, row, tag), partial(self._load, row, tag + 1), [self])
        return self._load_as(row, tag)

    def _load_as(self, row: Value, tag: int) -> Any:
        kind, found = self.kinds[tag], []
        for leaf, column in zip(list_items.leaves(kind), list_items.columns(kind)):
            value = self._element(column, row).value
            if isinstance(leaf, ArrayKind):
                if leaf.listed:
                    self._refuse("reading a list out")
                array = Array.of(value)
                lists().note_copy(array, self._plan, is_read=True)
                found.append(array)
            else:
                found.append(number(value) if leaf.is_python else Array.result(value))
        item = list_items.unflatten(kind, iter(found), current().hooks.twin_of)
        if isinstance(item, list | dict):
            lists().note_container(item)
        return item

    def append(self, item: Any, /) -> None:
        row = self._end.value
        end = apply("add", row, 1)
        require_capacity(self._plan, end)
        per_alternative(self._store, row, item, item is lists().latest_literal)
        self._end.write(end)
        if self._most is not None:
            self._first.write(apply("maximum", self._first.value, apply("subtract", end, self._most)))

    def extend(self, others: Any, /) -> None:
        source = DynamicList.copy(others) if isinstance(others, DynamicList) else others
        LoopStatement(Variables({"<list>": CellType(self)}), Jumps(), []).run_for(source, self.append)

    def insert(self, position: Any, item: Any, /) -> None:
        if self._most is not None:
            self._refuse("an insertion, with a `maxlen`,")
        count, index = length(self.dim), number(dim_value(as_offset(position)))
        self.append(item)
        place = keep_extreme(operator.lt, keep_extreme(operator.gt, index + (index < 0) * count, 0), count)
        for rows in self.all_rows():
            last = rows[count].copy()
            rows[place + 1 :] = rows[place:count]
            rows[place] = last

    def pop(self, position: Any = -1, /) -> Any:
        if type(position) is not int or position not in (0, -1):
            self._refuse("pop() from the middle")
        item = self._load(self._row(position, f"pop from empty {self._kind.__name__}"))
        if position == 0:
            self._first.write(apply("add", self._first.value, 1))
        else:
            self._end.write(apply("add", self._end.value, -1))
        return item

    def clear(self) -> None:
        for end in (self._first, self._end):
            end.write(constant(0, INT64))

    def reverse(self) -> None:
        for rows in self.all_rows():
            rows.write(rows[::-1].value)

    def copy(self, kind: type | None = None, part: slice = slice(None)) -> DynamicList:
        new = DynamicList.empty(kind or self._kind, self._plan, None if kind else self._most)
        for column, target in zip(plan_columns(self._plan), new._columns):
            rows = self.rows(column)[part]
            target.viewed(target.layout.sliced(0, ResolvedSlice(0, 1, rows.dims[0]))).write(rows.value)
        new._end.write(dim_value(rows.dims[0]))
        return new

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and self._kind is not deque:
            return DynamicList.copy(self, part=key)
        return self._load(self._row(key, f"{self._kind.__name__} index out of range"))

    def __setitem__(self, key: Any, item: Any) -> None:
        if isinstance(key, slice):
            self._refuse("an assignment to a slice")
        per_alternative(self._store, self._row(key, "list assignment index out of range"), item, False)

    def __iadd__(self, others: Any) -> DynamicList:
        self.extend(others)
        return self

    def __add__(self, others: Any) -> Any:
        is_alike = others.real_type is self._kind if isinstance(others, Tracer) else isinstance(others, self._kind)
        return self.copy().__iadd__(others) if is_alike else NotImplemented

    def __radd__(self, others: Any) -> Any:
        if type(others) is list:
            raise lists().needs_dynamic_list(others)  # this may be `+=`
        self._refuse()

    def __len__(self) -> int:
        return operator.index(length(self.dim))

    def __bool__(self) -> bool:
        return len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        position = 0
        while position < len(self):
            yield self[position]
            position += 1

    def __repr__(self) -> str:
        return shown(self, repr, f"<ixir traced {self._kind.__name__}>")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self._kind, name):
            raise AttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")
        if name == "maxlen":
            return self._most
        at_front: dict[str, Callable[..., Any]] = {"popleft": self.pop, "appendleft": self.insert}
        return partial(at_front[name], 0) if name in at_front else self._refuse(f"{name}()")

    def _refuse(self, use: str = "this use") -> NoReturn:
        raise refusal(f"{use} of a list whose length depends on data", "Convert it with np.array first.")

    @property
    def value(self) -> Value:
        self._refuse()

    @property
    def graph_type(self) -> Type:
        self._refuse()

    def concrete(self, use: str) -> Any:
        self._refuse()

    def parts(self) -> list[Any]:
        if "_parts" not in vars(self):
            self.note_outliving()
            self._parts = [Array.of(self.rows(column).value) for column in plan_columns(self._plan)]
        return self._parts

    def note_outliving(self) -> None:
        """Record that the caller will get this list, in case it holds copies of arrays."""
        lists().is_returning = True
        if any(isinstance(leaf, ArrayKind) for kind in self.kinds for leaf in list_items.leaves(kind)):
            lists().outliving.append(self._plan)

    def assembler(self) -> Callable[[list[Any]], Any]:
        kind, make = self._kind, partial(list_items.real_items, self.kinds, plan_columns(self._plan))
        most = self._most
        options = [most] if kind is deque else []
        return make if kind is list else lambda parts: kind(make(parts), *options)


class DynamicTuple(DynamicList):
    """A copy of a dynamic list that nothing changes."""

    def __getattribute__(self, name: str) -> Any:
        if name in vars(list) and name not in vars(tuple) and not name.startswith("_"):
            raise AttributeError(name)
        return super().__getattribute__(name)

    def __setitem__(self, key: Any, item: Any) -> None:
        raise TypeError("'tuple' object does not support item assignment")

    def _refused(self, *_: Any) -> NoReturn:
        self._refuse()

    __add__ = __radd__ = __iadd__ = __hash__ = _refused


for _name in (*COMPARISONS, "mul", "rmul", "imul", "delitem", "contains", "reduce_ex"):
    setattr(DynamicList, f"__{_name}__", lambda self, *_: self._refuse())
