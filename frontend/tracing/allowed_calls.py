"""The calls of NumPy and of the standard library that may run while tracing. Any other is refused."""

from __future__ import annotations

import builtins
import types
from enum import Enum, auto
from typing import Any

import numpy as np

from ixir.frontend.provenance import Owner, owner
from ixir.frontend.tracing.registry import FUNCTIONS, METHODS


class Policy(Enum):
    """How an allowed call treats its arguments, and so how the mirror must make it."""

    GENERIC = auto()  # pure, and uses its arguments only through protocols, so it takes tracers and twins
    REFLECTIVE = auto()  # the same, but it looks at its caller's frame, so nothing may stand between them
    INSPECTING = auto()  # describes a function, a class or a module
    VALUES = auto()  # pure, and asks for its arguments' types, so it needs real ones
    TEXT = auto()  # makes a string of its arguments
    MESSAGE = auto()  # writes output, which is an effect
    LOG = auto()  # writes a message while tracing, and takes a `stacklevel`
    ASSERTION = auto()  # returns nothing, and raises or not, which can wait for the run
    REPEATED = auto()  # reads or sets something outside, so each call runs it again


_LEVELS = "critical debug error exception fatal info log warn warning"
# Modules in which every call is allowed.
_WHOLE: dict[Policy, str] = {
    Policy.GENERIC: """__future__ bisect cmath collections copy dataclasses fractions functools heapq itertools keyword
        math numbers operator re string struct textwrap numpy.char numpy.dtypes numpy.exceptions numpy.fft
        numpy.lib.array_utils numpy.lib.mixins numpy.lib.recfunctions numpy.lib.scimath numpy.lib.stride_tricks
        numpy.linalg numpy.polynomial numpy.strings""",
    Policy.REFLECTIVE: "abc annotationlib enum inspect traceback types typing",
}
# Single calls, by module or class. The methods of a class that is not here are all allowed if the class is.
_NAMED: dict[str, dict[Policy, str]] = {
    "builtins": {
        Policy.REFLECTIVE: "__build_class__ __import__ compile dir eval exec globals locals super type vars",
        Policy.TEXT: "ascii format repr str",
        Policy.MESSAGE: "print",
        Policy.VALUES: "bytearray bytes",
        Policy.GENERIC: """abs aiter all anext any bin bool callable chr classmethod complex delattr dict
            divmod enumerate filter float frozenset getattr hasattr hash hex id int isinstance issubclass iter len list
            map max memoryview min next object oct ord pow property range reversed round set setattr slice sorted
            staticmethod sum tuple zip""",
    },
    "collections": {Policy.REFLECTIVE: "namedtuple"},
    "contextlib": {
        Policy.GENERIC: """AbstractContextManager ContextDecorator ExitStack closing contextmanager nullcontext
            redirect_stderr redirect_stdout suppress _GeneratorContextManager"""
    },
    "dataclasses": {Policy.REFLECTIVE: "make_dataclass"},
    "decimal": {Policy.GENERIC: "Context Decimal DecimalTuple getcontext localcontext"},
    "inspect": {Policy.INSPECTING: "getdoc isbuiltin isclass isfunction ismethod ismodule isroutine signature"},
    "json": {Policy.VALUES: "dumps loads", Policy.GENERIC: "JSONDecoder JSONEncoder"},
    "logging": {
        Policy.LOG: _LEVELS,
        Policy.GENERIC: "Formatter Logger LoggerAdapter getLevelName getLogger",
        Policy.REPEATED: "basicConfig disable",
    },
    "logging.Logger": {
        Policy.LOG: _LEVELS,
        Policy.GENERIC: "getChild getEffectiveLevel hasHandlers isEnabledFor",
        Policy.REPEATED: "setLevel",
    },
    "pprint": {Policy.MESSAGE: "pp pprint", Policy.TEXT: "pformat saferepr"},
    "statistics": {
        Policy.GENERIC: """NormalDist correlation covariance fmean geometric_mean harmonic_mean kde linear_regression
            mean median median_grouped median_high median_low mode multimode pstdev pvariance quantiles stdev
            variance"""
    },
    "statistics.NormalDist": {Policy.GENERIC: "cdf from_samples inv_cdf overlap pdf quantiles zscore"},
    "sys": {
        Policy.REFLECTIVE: "_getframe exc_info exception exit intern",
        Policy.REPEATED: "getdefaultencoding getrecursionlimit setrecursionlimit",
    },
    "warnings": {
        Policy.LOG: "warn",
        Policy.GENERIC: "catch_warnings deprecated filterwarnings resetwarnings simplefilter",
    },
    # Beside what ixir compiles, and the ufuncs.
    "numpy": {
        Policy.GENERIC: """apply_over_axes array2string array_equiv array_repr array_str asarray_chkfinite asmatrix
            bartlett base_repr binary_repr blackman bmat broadcast broadcast_shapes busday_count busday_offset
            busdaycalendar common_type datetime_as_string datetime_data dtype einsum_path errstate finfo flatiter
            format_float_positional format_float_scientific frompyfunc fromstring geomspace geterr hamming hanning
            histogram2d histogramdd i0 iinfo is_busday isdtype issubdtype kaiser mask_indices matrix may_share_memory
            min_scalar_type mintypecode ndenumerate ndindex nditer packbits poly poly1d polyadd polyder polydiv polyfit
            polyint polymul polysub printoptions promote_types real_if_close recarray require roots setxor1d
            sort_complex trim_zeros typename ufunc unpackbits vectorize __array_namespace_info__""",
        Policy.REPEATED: "datetime64 get_printoptions getbufsize",
    },
    "numpy.lib": {Policy.GENERIC: "NumpyVersion"},
    "numpy.ma": {Policy.GENERIC: "isMaskedArray"},
    "numpy.rec": {Policy.GENERIC: "array fromarrays fromrecords recarray"},
    "numpy.testing": {
        Policy.ASSERTION: """assert_ assert_allclose assert_almost_equal assert_approx_equal assert_array_almost_equal
            assert_array_almost_equal_nulp assert_array_equal assert_array_less assert_equal""",
        Policy.GENERIC: "assert_array_max_ulp",
    },
    "numpy.ndarray": {
        Policy.GENERIC: """dumps getfield to_device tobytes"""
    },
}  # fmt: skip
_MODULES = {module: policy for policy, modules in _WHOLE.items() for module in modules.split()}
_CALLS = {
    home: {name: policy for policy, names in groups.items() for name in names.split()}
    for home, groups in _NAMED.items()
}
_NATIVE = (
    types.BuiltinFunctionType, types.MethodWrapperType, types.MethodDescriptorType, types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)  # fmt: skip
_HEAP_TYPE = 1 << 9
_INTERPRETER_TYPES = {item for module in (builtins, types) for item in vars(module).values() if isinstance(item, type)}


def home(item: Any) -> str | None:
    """Return the name of the module that defines a callable, or that defines the class of any other object."""
    if isinstance(item, types.MethodType):
        return home(item.__func__)
    if isinstance(item, _NATIVE):
        if (cls := class_with(item)) is not None:
            return home(cls)
        return getattr(item, "__module__", None) or getattr(getattr(item, "__self__", None), "__name__", None)
    module: str | None = getattr(item if callable(item) else type(item), "__module__", type(item).__module__)
    # Native classes that name no module seem to be Python's own.
    kind = item if isinstance(item, type) else type(item)
    is_disguised = module == "builtins" and kind not in _INTERPRETER_TYPES and kind.__flags__ & _HEAP_TYPE
    return None if is_disguised else module


def class_with(method: Any) -> type | None:
    """Return the class that a method belongs to, or None for a function."""
    if not isinstance(method, (*_NATIVE, types.MethodType)):
        return None
    holder = getattr(method, "__self__", getattr(method, "__objclass__", None))
    if holder is None or isinstance(holder, types.ModuleType):
        return None
    if isinstance(method, types.BuiltinFunctionType) and not hasattr(holder, method.__name__):
        return None  # a binding generator keeps its own record there
    return holder if isinstance(holder, type) else type(holder)


def policy(item: Any) -> Policy | None:
    """Return the policy for a call of a library's function, class or method, or None if the call is not allowed."""
    if type(item) is np.vectorize:
        item = np.vectorize
    module = home(item)
    if owner(module) is Owner.IXIR or isinstance(getattr(item, "__self__", item), np.ufunc) or _is_traceable(item):
        return Policy.GENERIC
    if owner(module) is Owner.USER:
        return None
    name = getattr(item, "__name__", "")
    if (cls := class_with(item)) is not None:
        listed = (_CALLS.get(f"{base.__module__}.{base.__name__}") for base in cls.__mro__)
        members = next(filter(None, listed), None)
        if members is not None and not name.startswith("_"):
            return members.get(name)
        # Its instance has come from an allowed call. For a class's own method, ask about the class.
        is_of_instance = not isinstance(getattr(item, "__self__", cls), type)
        return Policy.GENERIC if is_of_instance or policy(cls) is not None else None
    found = _listed(_public(module or ""), name)
    is_value = isinstance(item, type) and (issubclass(item, BaseException | np.generic) or module == "builtins")
    return found or (Policy.GENERIC if is_value else None)


def _is_traceable(item: Any) -> bool:
    if class_with(item) is np.ndarray:
        return item.__name__ in METHODS
    return isinstance(item, types.BuiltinFunctionType | types.FunctionType | type(np.sum)) and item in FUNCTIONS


def _listed(module: str, name: str) -> Policy | None:
    """Look a name up in the tables. A submodule follows its package, but NumPy's subpackages do not follow NumPy."""
    least_dots = 1 if module.startswith("numpy.") else 0
    while module not in _MODULES and module not in _CALLS and module.count(".") > least_dots:
        module = module.rpartition(".")[0]
    return _CALLS.get(module, {}).get(name) or _MODULES.get(module)


def _public(module: str) -> str:
    """Return the public module that a native one, such as `_operator`, implements."""
    return module if module.endswith("__") else module.removeprefix("_py_").removeprefix("_").removesuffix("_abc")
