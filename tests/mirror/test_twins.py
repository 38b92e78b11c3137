"""Each kind of twin beside its object, under every operator, protocol and builtin. It agrees, or it is refused."""

# ruff: noqa: SIM905

import abc
import collections
import collections.abc
import dataclasses
import enum
import functools
import inspect
import numbers
import re
import types
import typing

import numpy as np
import pytest
from support import state_helpers
from support.harness import ALL_BACK_ENDS

import ixir as ix


class Plain:
    """Has a docstring."""

    limit = 3

    def __init__(self):
        self.value, self.data = 2, np.arange(3.0)

    def scale(self, x):
        return x * self.value


class Slotted:
    __slots__ = ("value",)

    def __init__(self):
        self.value = 2


class Shape(abc.ABC):
    @abc.abstractmethod
    def area(self): ...


class Square(Shape):
    def area(self):
        return 4


@Shape.register
class Blob:
    pass


@typing.runtime_checkable
class Scales(typing.Protocol):
    def scale(self, x): ...


@typing.runtime_checkable
class HasValue(typing.Protocol):
    value: int


@dataclasses.dataclass(frozen=True, order=True)
class Frozen:
    value: int = 2
    tags: tuple = dataclasses.field(default_factory=tuple)


@dataclasses.dataclass
class Layers:
    sizes: list = dataclasses.field(default_factory=lambda: [1, 2])


class Pair(typing.NamedTuple):
    left: float
    right: float = 2.0


class Rows:
    def __getitem__(self, k):
        return [1, 2, 3][k]

    def __len__(self):
        return 3

    def __repr__(self):
        return f"Rows({len(self)})"


class Attributes(dict):
    def __init__(self, **entries):
        super().__init__(**entries)
        self.__dict__ = self


class Colour(enum.IntEnum):
    RED = 2


def function(x=1):
    """Has a docstring."""
    return x


def scattered():
    """Its order is not that of a new set of the same members."""
    members = set(range(40))
    members -= set(range(40)) - {1, 8, 33}
    return members


SENTINEL = object()
OBJECTS = {
    "list": lambda: [3.0, 1.0, 2.0],
    "empty list": list,
    "long list": lambda: [*range(40)],
    "nested list": lambda: [[1, 2], [3, 4]],
    "tuple": lambda: (3, 1, 2),
    "named tuple": lambda: Pair(1.0),
    "dict": lambda: {"a": 1, 2: [1.5]},
    "defaultdict": lambda: collections.defaultdict(list, a=[1]),
    "counter": lambda: collections.Counter("aab"),
    "attribute dict": lambda: Attributes(value=2),
    "set": lambda: {1, 2},
    "scattered set": scattered,
    "frozenset": lambda: frozenset({1, 2}),
    "deque": lambda: collections.deque([1, 2, 3], 4),
    "slice": lambda: slice(1, 3),
    "range": lambda: range(3),
    "string": lambda: "text",
    "int": lambda: 2,
    "float": lambda: 2.5,
    "complex": lambda: 1 + 2j,
    "float64": lambda: np.float64(2.5),
    "int32": lambda: np.int32(2),
    "numpy bool": lambda: np.True_,
    "0-d array": lambda: np.array(2),
    "array": lambda: np.array([3.0, 1.0, 2.0]),
    "instance": Plain,
    "slots": Slotted,
    "abstract": Square,
    "registered": Blob,
    "dataclass": Frozen,
    "dataclass with a list": Layers,
    "sequence": Rows,
    "namespace": lambda: types.SimpleNamespace(value=2),
    "enum": lambda: Colour.RED,
    "sentinel": lambda: SENTINEL,
    "class": lambda: Plain,
    "abstract class": lambda: Shape,
    "function": lambda: function,
    "method": lambda: Plain().scale,
    "partial": lambda: functools.partial(function, 2),
    "cached": lambda: functools.cache(function),
    "module": lambda: state_helpers,
    "numpy": lambda: np,
    "ufunc": lambda: np.add,
    "numpy function": lambda: np.sum,
    "scalar type": lambda: np.float32,
    "ndarray": lambda: np.ndarray,
    "generator": lambda: np.random.default_rng(0),
    "generator class": lambda: np.random.Generator,
    "forbidden": lambda: np.random.PCG64(0),
    "forbidden class": lambda: np.random.BitGenerator,
}
OTHERS = (
    "2",
    "2.5",
    "[1.0, 2.0, 3.0]",
    "(1,)",
    "'a'",
    "{1}",
    "None",
    "np.arange(3.0)",
    "np.int64(2)",
    "fractions.Fraction(1, 2)",
    "o",
)
CLASSES = """int float str list tuple dict set object type np.ndarray np.generic np.floating np.ufunc numbers.Number
    numbers.Integral collections.abc.Sequence collections.abc.Iterable collections.abc.Sized collections.abc.Hashable
    collections.abc.Mapping collections.abc.Callable typing.Sequence typing.SupportsFloat typing.SupportsIndex Plain
    Shape abc.ABC abc.ABCMeta Scales HasValue Plain|None (Shape,np.ndarray) types.ModuleType types.FunctionType
    functools.partial np.random.Generator np.ma.MaskedArray os.PathLike""".split()
NAMES = """__iter__ __len__ __getitem__ __call__ __index__ __float__ __array__ __array_interface__ __dict__ __slots__
    __getattr__ __contains__ __hash__ __name__ __wrapped__ shape dtype append keys value data cell storage layout kind
    dims order""".split()
CALLS = """len bool int float complex hash str repr format list tuple set dict sorted sum min max any all round range
    bytes hex chr next callable dir copy.copy copy.deepcopy json.dumps math.sqrt math.fsum math.floor operator.index
    fractions.Fraction decimal.Decimal statistics.mean statistics.median collections.Counter collections.deque
    heapq.heapify heapq.heappop np.array np.shape np.ndim np.sum np.dtype np.iterable np.isscalar np.zeros
    np.result_type '{}'.format ','.join 'abc'.count re.compile inspect.isclass inspect.ismodule inspect.isfunction
    dataclasses.is_dataclass dataclasses.asdict""".split()
EXPRESSIONS = """-o; not o; abs(o); o ** 2; o[0]; o[-1]; o[1:]; o['a']; o(); [*o]; {**o}; {o: 1}[o]; o is same
    same in [o]; type(o).__name__; o.__class__.__name__; type(o) is type(same); type(o) in (list, set, int)
    type(o).__module__; o.__doc__; o.__name__; o.value; o.data; sorted(vars(o)); o.__slots__; isinstance(2, o)
    [c.__name__ for c in type(o).__mro__]; [c.__name__ for c in o.__bases__]; [c.__name__ for c in o.__subclasses__()]
    id(o) == id(same); dataclasses.replace(o, value=3); o._asdict(); setattr(o, 'fresh', 1); delattr(o, 'value')
    f'{o} {o!r:>8}'; '%s' % (o,); '%d' % o; [*reversed(o)]; [*enumerate(o)]; [*zip(o, o)]; divmod(o, 2); pow(o, 2, 3)
    [*itertools.chain(o, o)]; [*map(float, o)]; json.dumps({'key': o}); heapq.heappush(o, 0); o.sort(); o.pop()
    o.copy(); o.count(1); o.index(2); o.extend(o); o.insert(0, 5); o.clear(); o.add(9); o.update(b=1)
    operator.setitem(o, 0, 7); operator.delitem(o, 0); list.append(o, 1); [0, 1, 2, 3][o]"""
USES = [
    *(f"o {sign} {other}" for sign in ("+", "*", "%", "|", "==", "<", "in") for other in OTHERS),
    *(f"{other} {sign} o" for sign in ("+", "*", "-", "!=", "in") for other in OTHERS[:-1]),
    *(f"operator.{name}(o, {other})" for name in ("iadd", "imul") for other in OTHERS),
    *(f"isinstance(o, {cls})" for cls in CLASSES),
    *(f"issubclass(o, {cls})" for cls in ("object", "Plain", "Shape", "abc.ABC", "np.floating", "np.ndarray")),
    *(f"{ask}(o, {name!r}{rest})" for name in NAMES for ask, rest in (("hasattr", ""), ("getattr", ", None"))),
    *(f"{call}(o)" for call in CALLS),
    *re.split(r"; |\n +", EXPRESSIONS),
]


def described(item, depth=3):
    """What can be compared between two runs, whose objects have different addresses."""
    if isinstance(item, BaseException):
        return next(kind for kind in type(item).__mro__ if kind.__module__ == "builtins")
    if isinstance(item, np.ndarray | np.generic) and item.dtype != object:
        return type(item), item.dtype, item.shape, item.tobytes()
    if isinstance(item, str):
        return re.sub("0x[0-9a-fA-F]+", "", item)
    if isinstance(item, dict | list | tuple | collections.deque) and depth:
        return type(item), [described(part, depth - 1) for part in (item.items() if isinstance(item, dict) else item)]
    if isinstance(item, numbers.Number | set | frozenset | range | bytes | np.dtype):
        return type(item), item
    if isinstance(item, type | types.ModuleType | types.FunctionType):
        return item.__name__
    return type(item), described(getattr(item, "__dict__", None), depth - 1) if depth else None


def outcome(call, make, use):
    item = make()
    is_global = isinstance(item, type | types.ModuleType | types.FunctionType | enum.Enum) or item is np.sum
    if is_global and "attr(o, " in use and use.startswith(("set", "del")):
        return None
    try:
        result = call(item, item)
    except ix.CompilerError:
        raise
    except Exception as error:
        result = error
    if isinstance(result, ix.TraceError):
        return result
    is_an_address = use == "hash(o)" and type(item).__hash__ in (object.__hash__, types.MethodType.__hash__)
    if use.startswith("getattr") and (callable(result) or inspect.isdatadescriptor(result)):
        return "a method", described(item)
    return type(result) if is_an_address else described(result), described(item)


@pytest.fixture(scope="module")
def uses(tmp_path_factory):
    """Each use as a function with a source file."""
    path = tmp_path_factory.mktemp("twins") / "uses.py"
    path.write_text("FUNCTIONS = [\n" + "".join(f"    lambda o, same: {use},\n" for use in USES) + "]\n")
    namespace = dict(globals())
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    return dict(zip(USES, namespace["FUNCTIONS"]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", OBJECTS)
def test_a_twin_behaves_as_its_object(kind, uses):
    mismatches, refused = [], 0
    for use, plain in uses.items():
        expected = outcome(plain, OBJECTS[kind], use)
        got = outcome(ALL_BACK_ENDS["interpreter"](plain), OBJECTS[kind], use)
        if isinstance(got, ix.TraceError):
            refused += 1
        elif got != expected:
            mismatches.append(f"{use}: {got} for {expected}")
    assert not mismatches, "\n".join(mismatches)
    assert refused < len(uses) * (0.75 if kind == "forbidden" else 0.2)
