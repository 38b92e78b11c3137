"""Random programs whose sizes depend on data: growing lists, comprehensions and run-time lengths, in the hundreds.

At those sizes buffers are packed into the arena, start empty and trade addresses, which small ones never do.
All numbers stay small and whole, so that every sum is exact in any order.
"""

import textwrap
import warnings
from contextlib import contextmanager

from support.random_programs import PLAIN_LAYOUTS, Generator


class GrowthGenerator(Generator):
    """The names in scope are kept by kind. A *line* is a vector of any length, and a *column* one beside `table`."""

    def __init__(self, rng):
        super().__init__(rng, dtypes=["i8", "i8", "f8", "f8", "i4", "f4"], layouts=["c"] * 4 + [*PLAIN_LAYOUTS])
        self.height, self.width = rng.randint(65, 400), rng.choice([1, 2, 3, 4, 4, 7, 16])
        self.table = self.array_argument([self.height, self.width])
        self.labels = self.argument(
            f"laid_out(({self.height},), 'i8', 'c', {rng.randint(0, 99)}) % {rng.randint(2, 9)}"
        )
        self.columns = [self.array_argument([self.height]), self.labels]
        self.lines, self.integers, self.lists, self.made = [], [], [], []
        self.names = self.depth = 0
        self.statements = [
            *[self.comprehension, self.appending, self.filling, self.naming] * 2,
            *[self.stacking, self.stacking, self.queueing, self.resizing, self.carrying, self.writing],
        ]

    def draw(self, statements=3):
        for _ in range(self.rng.randint(1, statements)):
            if not self.step():
                break
        self.program.results = self.made[-3:]
        return self.program

    def step(self):
        known = [(names, len(names)) for names in (self.lines, self.integers, self.lists, self.made)]
        text = self.rng.choice(self.statements)()
        try:
            with warnings.catch_warnings(action="ignore"):
                exec(text, self.values)
        except (IndexError, ValueError, ZeroDivisionError):
            for names, count in known:
                del names[count:]
            if self.chance(0.7):
                return True
            self.program.body += text.splitlines()
            return False
        self.program.body += text.splitlines()
        return True

    def one_of(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def name(self, *kinds):
        """A new variable. Call this after drawing its value, which cannot use it."""
        self.names += 1
        for names in kinds:
            names.append(f"v{self.names}")
        return f"v{self.names}"

    # Expressions.

    def column(self):
        return self.one_of(*self.columns * 2, f"{self.table}[:, {self.rng.randrange(self.width)}]")

    def integer(self):
        """Not negative, and at most some thousands."""
        return self.one_of(
            *self.integers[-2:] * 4,
            lambda: str(self.rng.randint(0, 5)),
            lambda: f"{self.labels}[{self.rng.randrange(self.height)}]",
            lambda: f"{self.rows()}.sum()",
        )

    def rows(self):
        """A mask over the table's rows."""
        return self.one_of(
            lambda: f"({self.labels} == {self.small()})",
            lambda: f"({self.column()} {self.one_of('>', '<=', '!=')} {self.small()})",
        )

    def small(self):
        return self.one_of(*(f"{name} % 5" for name in self.integers[-2:] * 2), str(self.rng.randint(0, 3)))

    def ragged(self):
        """A line of run-time length."""
        return self.one_of(
            lambda: f"{self.column()}[{self.rows()}]",
            lambda: f"{self.column()}[{self.one_of(':{}', '{}:', '{}::2').format(self.rows() + '.sum()')}]",
            lambda: f"np.flatnonzero({self.rows()})",
            lambda: f"np.unique({self.column()})",
        )

    def line(self, depth=2):
        if not depth or self.chance(0.25):
            return self.one_of(*self.lines[-2:] * 2, self.ragged, self.ragged, self.column)
        x, k = self.line(depth - 1), self.integer()
        return self.one_of(
            f"{x}[{self.one_of(':{}', '{}:', '{}::-1', '-1 - {}::3').format(k)}]",
            f"{x}[{k} : {k} + {self.rng.randint(1, 80)}]",
            f"{x}[: {k} + {self.rng.randint(0, 9)} - {k}]",
            f"{x}[::-1]",
            f"{x}[{x} % 3 != {k} % 3]",
            f"(({x} + {k}) % 7)",
            f"(np.cumsum({x}) % 11)",
            f"(np.cumsum({x}[::-1] % 2) % 9)",
            f"np.diff({x})",
            f"np.roll({x}, {k})",
            f"np.where({x} > 1, {x}, {x}[::-1])",
            f"np.repeat({x}, ({x} % 3).astype(int))",
            f"np.bincount(({x} % 70).astype(int))",
            f"np.arange({k} % 300)",
            self.one_of(f"np.sort({x})", f"np.argsort({x}, kind='stable')", f"np.unique({x})"),
            self.one_of(
                f"np.pad({x}, (1, 2))", f"np.tile({x}, 2)", f"np.maximum.accumulate({x})", f"np.clip({x}, 0, {k})"
            ),
            f"np.stack([{x}, {x}[::-1]], {self.rng.randint(0, 1)}).ravel()",
            lambda: f"np.concatenate([{x}, {self.line(0)}])",
            lambda: f"({x}[:40, None] < {self.line(0)}[:90]).sum({self.rng.randint(0, 1)})",
            lambda: f"np.searchsorted(np.sort({self.line(0)}), {x})",
            lambda: f"{x}[np.isin({x}, {self.line(0)}[:5])]",
            lambda: f"{self.column()}[{x}.astype(int) % {self.height}]",
            lambda: f"{self.block()}.{self.one_of('sum(1)', 'max(1)', 'ravel()[::5]', 'T[-1]')}",
        )

    def block(self):
        """Some of the table's rows."""
        return self.one_of(
            *[lambda: f"{self.table}[{self.rows()}]"] * 2,
            lambda: f"{self.table}[{self.one_of(':{}', '{}:', '{}::-2').format(self.integer())}]",
            lambda: f"{self.table}[{self.line(0)}.astype(int) % {self.height}]",
        )

    def row(self):
        """A new array as wide as the table."""
        return self.one_of(
            lambda: f"{self.block()}.{self.one_of('sum(0)', 'max(0, initial=-9)')}",
            lambda: f"np.floor(np.nan_to_num({self.block()}.mean(0)))",
            lambda: f"({self.table}[{self.integer()} % {self.height}] + {self.number()})",
            lambda: f"{self.column()} @ {self.table} * {self.small()}",
        )

    def number(self):
        return self.one_of(
            self.integer,
            lambda: f"{self.column()}[{self.integer()} % {self.height}]",
            lambda: f"{self.line(1)}.{self.one_of('sum() % 97', 'sum() % 97', 'max(initial=0)', 'size')}",
            lambda: f"{self.line(2)}[::2].sum() % 97",
            lambda: f"{self.line(1)}[{self.one_of(0, -1)}]",
            lambda: f"{self.one_of('np.argmax', 'np.count_nonzero', 'len')}({self.line(1)})",
            *(f"len({name})" for name in self.lists[-1:]),
        )

    def condition(self):
        return f"({self.number()} + {self.integer()}) % {self.rng.randint(2, 4)}"

    @contextmanager
    def walking(self, *, unrolls=True):
        """Gives `target in iterable`. A loop that appends unrolls if it can, so then a fixed one is short."""
        known = [(names, len(names)) for names in (self.lines, self.integers, self.lists, self.made)]
        fixed = f"range({self.rng.randint(1, 3) if unrolls else self.rng.randint(65, 300)})"
        iterable = self.one_of(
            f"np.unique({self.labels})",
            lambda: f"np.flatnonzero({self.rows()})",
            lambda: f"range({self.rows()}.sum())",
            lambda: f"range({self.rows()}.sum(), 0, -2)",
            lambda: f"{self.labels}[{self.rows()}]",
            fixed,
        )
        if self.depth:  # long loops in long loops would keep NumPy busy
            iterable = self.one_of(f"np.unique({self.labels})", lambda: f"range({self.rows()}.sum() % 9)")
        target = self.name(self.integers)
        self.depth += 1
        yield self.one_of(
            *[f"{target} in {iterable}"] * 4,
            lambda: f"{self.name(self.integers)}, {target} in enumerate({iterable})",
            lambda: f"{self.name(self.integers)}, {target} in zip({self.labels}, {iterable})",
        )
        self.depth -= 1
        for names, count in known:
            del names[count:]

    def body(self, last):
        """A loop's body that ends in `last()`, perhaps under a condition and after other work."""
        work = [self.naming, self.writing] * 3 + [self.filling, self.carrying, self.comprehension] * (self.depth == 1)
        first = [self.one_of(*work)] if self.chance(0.5) else []
        jump = [f"if {self.condition()} == 2:\n    {self.one_of('continue', 'break')}"] if self.chance(0.1) else []
        final = f"if {self.condition()}:\n{_indented(last())}" if self.chance(0.4) else last()
        return _indented("\n".join([*first, *jump, final]))

    # Statements.

    def naming(self):
        line = self.line()
        return f"{self.name(self.lines, self.made)} = {line}"

    def writing(self):
        column, k = self.columns[0], self.integer()
        return self.one_of(
            lambda: f"{column}[{self.rows()}] = {self.number()} % 7",
            lambda: f"{column}[{k} % {self.height}] = {self.number()} % 7",
            lambda: f"{self.table}[{k} % {self.height}] = {self.row()} % 5",
            lambda: f"np.add.at({column}, {self.line(0)}.astype(int) % {self.height}, 1)\n{column} %= 7",
            lambda: f"{self.table}[{self.rows()}] = {self.row()} % 5",
            f"{column}[:{k}] = {column}[:{k}][::-1].copy()",
            f"{self.table}[{k}:, :{k} + {self.rng.randint(0, 3)} - {k}] = {self.small()}",
        )

    def collected(self, items):
        """A statement that reads a list of numbers."""
        self.lists.append(items)
        line = f"np.array({self.one_of(items, items, f'{items}[::-1]', f'{items}[1:]')}, {self.one_of('int', 'float')})"
        return self.one_of(
            *[lambda: f"{self.name(self.lines, self.made)} = {line}"] * 3,
            lambda: f"{self.name(self.made)} = {self.one_of(items, f'sum({items})', f'{items}[-1]', f'max({items})')}",
        )

    def comprehension(self):
        with self.walking() as clause:
            condition = f" if {self.condition()}" if self.chance(0.4) else ""
            text = f"[{self.number()} for {clause}{condition}]"
        return f"{(items := self.name())} = {text}\n{self.collected(items)}"

    def stacking(self):
        with self.walking() as clause:
            row = self.one_of(self.row, self.row, lambda: f"{self.block()}.mean(0)")
        return f"{self.name(self.made)} = np.array([{row} for {clause}])"

    def appending(self):
        items, of_rows = self.name(), self.chance(0.3)

        def change():
            if of_rows:
                return f"{items}.append({self.row()})"
            return self.one_of(
                *[lambda: f"{items}.append({self.number()})"] * 4,
                lambda: f"{items} += [{self.number()}, {self.integer()}]",
                lambda: f"{items}.extend({self.line(0)}[:{self.rng.randint(1, 9)}])",
                lambda: (
                    f"if len({items}) > 2 and {self.condition()}:\n    {items}.pop()\n{items}.append({self.number()})"
                ),
            )

        with self.walking() as clause:
            loop = f"{items} = []\nfor {clause}:\n{self.body(change)}"
        return f"{loop}\n{f'{self.name(self.made)} = np.array({items})' if of_rows else self.collected(items)}"

    def filling(self):
        """An empty array, of which only what has been written is read."""
        out, count, total, of_rows = self.name(), self.name(), self.name(), self.chance(0.3)

        def write():
            lines = [f"{out}[{count}] = {self.row() if of_rows else self.number()}", f"{count} += 1"]
            return "\n".join(lines + [f"{total} += {out}[{count} // 2].sum() % 7"] * self.chance(0.4))

        shape = (400, self.width) if of_rows else (400,)
        start = f"{out}, {count}, {total} = np.empty({shape}, {self.rng.choice(self.dtypes)!r}), 0, np.float64(0)"
        with self.walking(unrolls=False) as clause:
            loop = f"for {clause}:\n{self.body(write)}"
        self.made.append(total)
        kinds = [self.made] if of_rows else [self.made, self.lines]
        end = f"{self.name(*kinds)} = {out}[:{count}].copy()" if self.chance(0.8) else ""
        return f"{start}\n{loop}\n{end}"

    def queueing(self):
        """A search over the rows, which ends since each is pushed once."""
        queue, seen, order, k = self.name(), self.name(), self.name(), self.name(self.integers)
        following = f"int({self.number()} + {k} * {self.rng.randint(1, 9)} + step) % {self.height}"
        self.integers.pop()
        return "\n".join(
            [
                f"{queue}, {seen}, {order} = [int({self.labels}[0])], np.zeros({self.height}, bool), []",
                f"while {queue}:",
                f"    {k} = {queue}.pop({self.one_of('', '0')})",
                f"    {order}.append({k})",
                "    for step in range(2):",
                f"        row = {following}",
                f"        if not {seen}[row]:",
                f"            {seen}[row] = True",
                f"            {queue}.append(row)",
                self.collected(order),
            ]
        )

    def resizing(self):
        x, start = self.name(), self.line(1)

        def change():
            return self.one_of(
                lambda: f"{x} = np.append({x}, int({self.number()}))",
                lambda: f"{x} = {x}[{x} != {self.integer()}]",
                f"{x} = {x}[1:]",
            )

        with self.walking() as clause:
            loop = f"{x} = {start}.astype(int)\nfor {clause}:\n{self.body(change)}"
        self.lines.append(x)
        self.made.append(x)
        return loop

    def carrying(self):
        x, y, start = self.name(), self.name(), self.one_of(self.column, self.ragged)

        def change():
            return self.one_of(
                lambda: f"{x} = ({x}[::-1] + int({self.number()})) % 7",
                f"{x}, {y} = ({x} + {y}) % 7, ({x}[::-1] - {y}) % 5",
                f"{x}, {y} = np.cumsum({y}) % 7, np.cumsum({x}) % 5",
                f"{x}, {y} = {y} + 0, {x}[::-1] + 0",
            )

        with self.walking(unrolls=False) as clause:
            loop = f"{x} = {start}.astype(int)\n{y} = {x} % 2\nfor {clause}:\n{self.body(change)}"
        self.lines += [x, y]
        self.made += [x, y]
        return loop


def _indented(text):
    return textwrap.indent(text, "    ")
