"""Random NumPy programs: chains of views, writes, gathers and masks, over every dtype and layout.

Each statement is tried on real arrays as it is drawn, so the next can fit the shapes that it finds.
"""

import linecache
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()  # noqa: SIM905
LAYOUTS = ("c", "c", "c", "fortran", "permuted", "gapped", "reversed", "broadcast", "read-only", "unaligned", "swapped")
PLAIN_LAYOUTS = ("c", "fortran", "permuted", "gapped", "reversed")


@dataclass
class RandomProgram:
    setup: list[str]  # statements that make the arguments
    parameters: list[str]
    body: list[str]
    results: list[str]

    @property
    def source(self):
        lines = [
            "def make_args():",
            *(f"    {line}" for line in self.setup),
            f"    return [{', '.join(self.parameters)}]",
            f"def program({', '.join(self.parameters)}):",
            *(f"    {line}" for line in self.body),
            f"    return [{', '.join(self.results)}]",
        ]
        return "\n".join(lines) + "\n"

    def load(self, make_array=None):
        """The function, and one that makes fresh arguments for it. `make_array` may take the place of `laid_out`."""
        name, namespace = f"<random program {hash(self.source):x}>", {"np": np, "laid_out": make_array or laid_out}
        linecache.cache[name] = (len(self.source), None, self.source.splitlines(keepends=True), name)
        exec(compile(self.source, name, "exec"), namespace)
        return namespace["program"], namespace["make_args"]

    def __repr__(self):
        return "\n" + self.source


def laid_out(shape, dtype, layout, seed):
    """Small whole numbers, on which float arithmetic is exact in any order."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.integers(0 if dtype.kind in "bu" else -4, 2 if dtype.kind == "b" else 6, (2, *shape))
    data = np.array(values[0] + 1j * values[1] if dtype.kind == "c" else values[0], dtype)
    if layout in ("fortran", "permuted"):
        perm = rng.permutation(len(shape)) if layout == "permuted" else np.arange(len(shape))[::-1]
        return data.transpose(perm).copy().transpose(np.argsort(perm))
    if layout == "broadcast":
        return np.broadcast_to(data[(*[slice(0, 1)] * bool(shape), ...)], shape)
    if layout in ("gapped", "reversed"):
        steps = rng.choice([1, 2] if layout == "gapped" else [-1, 1, -2], len(shape))
        room = np.zeros([n * abs(step) + 1 for n, step in zip(shape, steps)], dtype)
        array = room[(*(slice(None, None, step) for step in steps), ...)][(*map(slice, shape), ...)]
    elif layout == "unaligned":
        array = np.zeros(data.nbytes + 1, np.uint8)[1:].view(dtype).reshape(shape)
    else:
        array = np.empty(shape, dtype.newbyteorder() if layout == "swapped" else dtype)
    array[...] = data
    array.flags.writeable = layout != "read-only"
    return array


class _Unfit(Exception):
    """The statement being drawn does not suit the arrays at hand."""


class Generator:
    """`rng` is a `random.Random`. With `errors`, a program may end in a statement that raises."""

    def __init__(self, rng, *, dtypes=DTYPES, layouts=LAYOUTS, errors=True, overlaps=True, lengths=(1, 2, 3, 4, 6, 0)):
        self.rng, self.dtypes, self.layouts, self.lengths = rng, dtypes, layouts, lengths
        self.errors, self.overlaps = errors, overlaps
        self.program = RandomProgram([], [], [], [])
        self.values = {"np": np, "laid_out": laid_out}
        self.arrays = []
        self.statements = [
            *[self.view, self.gather, self.write, self.scatter] * 3,
            *[self.reshape, self.arithmetic, self.in_place, self.masked] * 2,
            *[self.permute, self.at, self.reduce, self.convert, self.create, self.library],
        ]

    def draw(self, statements=8):
        for _ in range(self.rng.randint(1, 2)):
            self.arrays.append(self.array_argument([self.length() for _ in range(self.rng.choice([1, 2, 2, 3, 0]))]))
        if self.overlaps and self.chance(0.2):
            name, array = self.pick()
            self.arrays.append(
                self.argument(f"{name}[{self.basic_key(array.shape, traced=False)}, ...]".replace("[, ", "["))
            )
        for _ in range(self.rng.randint(1, statements)):
            if not self.step():
                break
        self.program.results = self.rng.sample(self.arrays, self.rng.randint(0, min(3, len(self.arrays))))
        self.program.results += self.arrays[-1:]
        return self.program

    def step(self):
        """Add a statement, and say whether the program can go on."""
        try:
            line = self.rng.choice(self.statements)()
        except _Unfit:
            return True
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                exec(line, self.values)
        except Exception:
            if not (self.errors and self.chance(0.3)):
                return True
            self.program.body.append(line)
            return False
        self.program.body.append(line)
        if self.fresh in self.values:
            self.arrays.append(self.fresh)
        return True

    @property
    def fresh(self):
        return f"v{len(self.arrays)}"

    def chance(self, probability):
        return self.rng.random() < probability

    def length(self):
        return self.rng.choice(self.lengths[:-1] * 4 + self.lengths[-1:])

    def argument(self, expression):
        name = f"a{len(self.program.parameters)}"
        exec(f"{name} = {expression}", self.values)
        self.program.setup.append(f"{name} = {expression}")
        self.program.parameters.append(name)
        return name

    def array_argument(self, shape, dtype=None):
        dtype, layout = dtype or self.rng.choice(self.dtypes), self.rng.choice(self.layouts)
        return self.argument(f"laid_out({tuple(shape)}, {dtype!r}, {layout!r}, {self.rng.randint(0, 99)})")

    def pick(self, suits=lambda array: True):
        names = [name for name in self.arrays + self.arrays[-2:] if suits(self.values[name])]
        if not names:
            raise _Unfit
        name = self.rng.choice(names)
        return name, self.values[name]

    def position(self, length):
        slack = self.errors and self.chance(0.03)
        return self.rng.randint(-length - slack, max(length - 1, 0) + slack)

    def integer(self, number, traced=True):
        if not traced or self.chance(0.7):
            return str(number)
        return self.argument(self.rng.choice(["{}", "{}", "np.int32({})"]).format(number))

    def slice(self, length, traced=True):
        ends = [
            self.integer(self.rng.randint(-length - 1, length + 1), traced) if self.chance(0.4) else "" for _ in "ab"
        ]
        return f"{ends[0]}:{ends[1]}:{self.rng.choice(['', '', '', -1, 2, -2, 3])}"

    def basic_key(self, shape, traced=True):
        items = [
            self.integer(self.position(n) if traced else n - 1, traced)
            if n and self.chance(0.25)
            else self.slice(n, traced)
            for n in shape[: self.rng.randint(0, len(shape)) + 1]
        ]
        if self.chance(0.15):
            items.insert(self.rng.randint(0, len(items)), "None")
        return ", ".join(items)

    def index_array(self, length, shape):
        positions = np.array([self.position(length) for _ in range(int(np.prod(shape)))], int).reshape(shape)
        if self.chance(0.3) and positions.size:
            return str(positions.tolist())
        dtype = self.rng.choice(
            [d for d in ("i8", "i8", "i4", "i1", "u1", "u8") if (positions.astype(d) == positions).all()]
        )
        return self.argument(f"np.array({positions.ravel().tolist()}, {dtype!r}).reshape({tuple(shape)})")

    def mask(self, shape):
        like = [name for name in self.arrays if self.values[name].shape == tuple(shape)]
        if like and self.chance(0.6):
            return f"({self.rng.choice(like)} {self.rng.choice(['>', '!=', '<='])} {self.rng.randint(0, 2)})"
        return self.array_argument(shape, "?")

    def advanced_key(self, shape):
        if not shape:
            return self.rng.choice(["True", "False", self.mask(())])
        if self.chance(0.25):
            first = self.rng.randrange(len(shape))
            last = self.rng.randint(first + 1, len(shape))
            return ", ".join(
                [*map(self.slice, shape[:first]), self.mask(shape[first:last]), *map(self.slice, shape[last:])]
            )
        common = [self.length() for _ in range(self.rng.choice([1, 1, 1, 2, 0]))]
        certain, items = self.rng.randrange(len(shape)), []
        for axis, length in enumerate(shape):
            if axis == certain or self.chance(0.3):
                items.append(self.index_array(length, [1 if self.chance(0.3) else n for n in common]))
            else:
                items.append(self.integer(self.position(length)) if self.chance(0.2) else self.slice(length))
        if self.chance(0.15):
            items.insert(self.rng.randint(0, len(items)), self.rng.choice(["None", "..."]))
        return ", ".join(items)

    def shape_of(self, expression):
        try:
            return np.shape(eval(expression, self.values))
        except IndexError:
            return ()

    def operand(self, shape, target=None):
        """Something that broadcasts to the shape. Casting it to `target` has one answer on every processor."""

        def suits(array):
            fits = array.ndim <= len(shape) and all(n in (1, m) for n, m in zip(array.shape[::-1], shape[::-1]))
            return fits and (target is None or _casts_alike(array, target))

        if self.chance(0.25):
            number = self.rng.choice([0, 1, 2, 3, -1, 2.0, True, *[300] * self.errors])
            return self.argument(str(number)) if self.chance(0.3) else str(number)
        if self.chance(0.7) and any(suits(self.values[name]) for name in self.arrays):
            return self.pick(suits)[0]
        own = [1 if self.chance(0.2) else n for n in shape[self.rng.choice([0, 0, 1]) :]]
        dtype = self.rng.choice(self.dtypes) if target is None else target.str[1:].replace("b1", "?")
        return self.array_argument(own, dtype)

    def target(self):
        return self.pick(lambda array: isinstance(array, np.ndarray))

    def view(self):
        name, array = self.target()
        return f"{self.fresh} = {name}[{self.basic_key(array.shape) or '...'}]"

    def permute(self):
        name, array = self.target()
        return f"{self.fresh} = {name}.transpose({self.rng.sample(range(array.ndim), array.ndim)})"

    def reshape(self):
        name, array = self.target()
        factors = [n for n in range(1, 7) if array.size % n == 0]
        shape = self.rng.choice(
            [(-1,), (self.rng.choice(factors), -1), (-1, self.rng.choice(factors)), array.shape[::-1]]
        )
        call = self.rng.choice([*[f"reshape({shape})"] * 4, f"reshape({shape}, order='F')", "ravel()", "flatten()"])
        return f"{self.fresh} = {name}.{call}"

    def gather(self):
        name, array = self.target()
        return f"{self.fresh} = {name}[{self.advanced_key(array.shape)}]"

    def write(self):
        name, array = self.target()
        place = f"{name}[{self.basic_key(array.shape) or '...'}]"
        return f"{place} = {self.apart(self.operand(self.shape_of(place), array.dtype), array, array.ndim == 1)}"

    def apart(self, operand, array, needed=True):
        """Some of NumPy's assignments miss an overlap, and then the answer depends on its loop order."""
        overlaps = needed and operand in self.arrays and np.may_share_memory(self.values[operand], array)
        return f"{operand}.copy()" if overlaps else operand

    def scatter(self):
        name, array = self.target()
        place = f"{name}[{self.advanced_key(array.shape)}]"
        operand = self.apart(self.operand(self.shape_of(place), array.dtype), array)
        adds = self.rng.choice([False, False, True])
        return self.augmented(place, "+", operand, array) if adds else f"{place} = {operand}"

    def masked(self):
        name, array = self.target()
        mask, (other, _) = (
            self.mask(array.shape),
            self.pick(lambda x: x.shape == array.shape and _casts_alike(x, array.dtype)),
        )
        return self.rng.choice(
            [f"{name}[{mask}] = {other}[{mask}]", f"{name}[{mask}] *= 2", f"{self.fresh} = {other}[{mask}]"]
        )

    def at(self):
        name, array = self.pick(lambda x: isinstance(x, np.ndarray) and x.ndim and x.flags.writeable)
        key = f"np.s_[{self.advanced_key(array.shape)},]"
        operand = self.array_argument(self.shape_of(f"{name}[{key}]"), array.dtype.str[1:].replace("b1", "?"))
        return f"np.{self.rng.choice(['add', 'add', 'maximum', 'minimum'])}.at({name}, {key}, {operand})"

    def arithmetic(self):
        name, array = self.pick()
        operator = self.rng.choice(
            ["+", "-", "*", "<", "==", *["//", "%", "&", "^", ">>"] * (array.dtype.kind in "iu")]
        )
        return f"{self.fresh} = {name} {operator} {self.operand(array.shape)}"

    def in_place(self):
        name, array = self.target()
        place = f"{name}[{self.basic_key(array.shape) or '...'}]"
        return self.augmented(place, self.rng.choice("+-*"), self.operand(self.shape_of(place), array.dtype), array)

    def augmented(self, place, operator, operand, array):
        """On one element, NumPy casts the result unsafely, and a float may be out of the array's range."""
        with suppress(IndexError, TypeError, ValueError, OverflowError), np.errstate(all="ignore"):
            result = eval(f"{place} {operator} {operand}", self.values)
            if not (result.shape or _casts_alike(result, array.dtype)):
                raise _Unfit
        return f"{place} {operator}= {operand}"

    def reduce(self):
        name, array = self.pick(_sums_exactly)
        axis = self.rng.choice([None, *range(-array.ndim, array.ndim)])
        method = self.rng.choice(["sum", "sum", "max", "min", "any", "all"])
        return f"{self.fresh} = {name}.{method}(axis={axis}, keepdims={self.chance(0.3)})"

    def convert(self):
        dtype = np.dtype(self.rng.choice(self.dtypes))
        name, array = self.pick(lambda array: _casts_alike(array, dtype))
        # At another shape the floats may be negative, and those saturate where NumPy's result is open.
        saturates = array.dtype.kind in "fc" and dtype.kind == "u" and dtype.itemsize > 2
        call = self.rng.choice([f"{'real.clip(0).' * saturates}astype({dtype.str!r})", "copy()", "copy('K')"])
        return f"{self.fresh} = {name}.{call}"

    def create(self):
        name, array = self.pick()
        made = [f"np.zeros({array.shape}, {self.rng.choice(self.dtypes)!r})", f"np.ones_like({name})"]
        made += [
            f"np.array([{name}, {name}])",
            f"np.where({self.mask(array.shape)}, {name}, {self.operand(array.shape)})",
        ]
        return f"{self.fresh} = {self.rng.choice(made)}"

    def library(self):
        name, array = self.pick(lambda x: x.ndim and _sums_exactly(x))
        axis = self.rng.randrange(array.ndim)
        calls = [
            f"np.flip({name}, {axis})",
            f"np.roll({name}, {self.integer(self.rng.randint(-3, 3))}, {axis})",
            f"np.cumsum({name}, {axis})",
            f"np.argmax({name}, {axis})",
            f"np.argsort({name}, {axis}, kind='stable')",
            f"np.concatenate([{name}, {name}], {axis})",
            f"np.take({name}, {self.index_array(array.shape[axis], [self.length()])}, {axis})",
            f"np.repeat({name}, 2, {axis})",
            f"np.diagonal({name})",
            f"np.broadcast_to({name}, (2, *{name}.shape))",
            f"{name} @ {name}.swapaxes(-1, {-min(array.ndim, 2)})",
        ]
        return f"{self.fresh} = {self.rng.choice(calls)}"


class ViewGenerator(Generator):
    """Programs dense in views whose aliasing depends on data. Small lengths are often 1, or all of an axis."""

    def __init__(self, rng):
        super().__init__(rng, lengths=(1, 2, 2, 3, 4, 0))
        self.statements = [
            *[self.counted, self.reshape, self.reshape, self.write] * 2,
            *[self.view, self.gather, self.permute, self.in_place, self.scatter, self.arithmetic],
            *[self.reinterpret, self.relaid],
        ]

    def counted(self):
        name, array = self.pick(lambda x: isinstance(x, np.ndarray) and x.ndim)
        axis = self.rng.randrange(array.ndim)
        count = f"{self.array_argument([array.shape[axis] + 1], '?')}.sum()"
        return f"{self.fresh} = {name}[{':, ' * axis}{self.rng.choice([':{}', ':{}', '{}:', ':{}:2']).format(count)}]"

    def reinterpret(self):
        name, array = self.target()
        if array.dtype.kind in "iu":
            return f"{self.fresh} = {name}.view({self.rng.choice(['u1', 'i2', 'u4', 'i8'])!r})"
        return f"{self.fresh} = {name}.{self.rng.choice(['real', 'imag'])}"

    def relaid(self):
        name, array = self.target()
        calls = [
            f"np.ascontiguousarray({name})[...]",
            f"np.asfortranarray({name})[...]",
            f"np.broadcast_to({name}, {tuple(2 if n == 1 else n for n in array.shape)})",
            f"{name}.reshape({name}.shape[::-1])",
        ]
        return f"{self.fresh} = {self.rng.choice(calls)}"


def _sums_exactly(array):
    return array.dtype.kind in "biu" or np.abs(array.astype(complex)).sum() < 200


def _casts_alike(array, dtype):
    if array.dtype.kind not in "fc" or dtype.kind not in "iu":
        return True
    real = array.real.astype(float)
    return bool(((real >= np.iinfo(dtype).min) & (real < np.iinfo(dtype).max)).all())
