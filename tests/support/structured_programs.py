"""Random programs of nested loops and branches."""

from support.random_programs import RandomProgram


class Structured:
    """Nested statements over a few variables, whose types and identities change as the data says."""

    def __init__(self, rng):
        self.rng, self.counters, self.loops, self.names = rng, [], 0, 0

    def pick(self, *options):
        option = self.rng.choice(options)
        return option() if callable(option) else option

    def array(self):
        return self.pick("a", "b", "c")

    def variable(self):
        return self.pick("s", "t", "u")

    def index(self):
        return self.pick(*self.counters * 3, "n", "0", "-1", lambda: f"int({self.variable()}) % 6")

    def scalar(self, depth=0):
        leaves = [self.variable, self.variable, lambda: f"{self.array()}[{self.index()}]", self.index, "2", "0.5"]
        if depth > 1:
            return self.pick(*leaves)

        def part():
            return self.scalar(depth + 1)

        return self.pick(
            *leaves,
            lambda: f"({part()} {self.pick('+', '-')} {part()})",
            lambda: f"{self.pick('min', 'max')}({part()}, {part()})",
            lambda: f"({part()} if {self.condition(depth + 1)} else {part()})",
            lambda: f"{self.array()}[{self.pick(':{}', '{}:').format(self.index())}].sum() % 9",
        )

    def condition(self, depth=0):
        def comparison():
            return f"{self.scalar(depth + 1)} {self.pick('<', '>', '==', '!=')} {self.scalar(2)}"

        return self.pick(
            comparison, comparison, lambda: f"({comparison()} {self.pick('and', 'or not')} {comparison()})"
        )

    def simple(self):
        first, second = self.rng.sample("abc", 2)
        return self.pick(
            *[lambda: f"{self.variable()} = {self.scalar()} % 7"] * 2,
            lambda: f"{self.variable()} += {self.scalar()} % 3",
            *[lambda: f"{first}[{self.index()}] = {self.scalar()} % 11"] * 3,
            lambda: f"{first}[1:] = ({second}[:-1] + {self.scalar()}) % 5",
            lambda: f"{first} = ({self.array()} + 1) % 7",
            f"{first}, {second} = {second}, {first}",
            self.pick(f"{first} = {second}", f"{first} += 1", f"{first} = {second}[::-1].copy()"),
        )

    def jump(self):
        exits = [f"return [{self.array()}, {self.variable()}]", "raise ValueError"]
        return [f"if {self.condition()}:", f"    {self.pick(*exits, *['break', 'continue'] * 2 * bool(self.loops))}"]

    def branch(self, depth):
        lines = [f"if {self.condition()}:", *self.block(depth)]
        return [*lines, "else:", *self.block(depth)] if self.rng.random() < 0.5 else lines

    def loop(self, depth):
        self.names += 1
        name, bound = f"i{self.names}", self.pick("6", "5", "2", "n", *self.counters)
        header = self.pick(
            [f"for {name} in range({bound}):"],
            [f"for {name} in range(5, {bound}, -2):"],
            [f"for {name}, {self.variable()} in enumerate({self.array()}[:{bound}]):"],
            [f"{name} = -1", f"while {name} < 5 and {self.condition()}:", f"    {name} += 1"],
        )
        self.counters.append(name)
        self.loops += 1
        body = self.block(depth)
        self.loops -= 1
        self.counters.pop()
        return [*header, *body, *(["else:", *self.block(depth)] if self.rng.random() < 0.15 else [])]

    def block(self, depth):
        nested = [lambda: self.loop(depth + 1), lambda: self.branch(depth + 1)] * (2 - depth)
        kinds = [*[lambda: [self.simple()]] * (1 + 2 * depth), *[self.jump] * bool(depth), *nested]
        return [f"    {line}" for _ in range(self.rng.randint(1, 3)) for line in self.pick(*kinds)]

    def draw(self):
        dtype = self.pick("i8", "i8", "f8", "i4", "f4")
        setup = [f"{name} = laid_out((6,), {dtype!r}, 'c', {self.rng.randint(0, 999)})" for name in "ab"]
        body = ["c, s, t, u = a + b, 0, a[0], 1", *(line[4:] for line in self.block(0))]
        results = self.rng.sample("abcstu", 3)
        return RandomProgram([*setup, f"n = {self.rng.randint(0, 5)}"], ["a", "b", "n"], body, results)
