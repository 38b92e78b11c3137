"""`np.einsum`, as views, sums and matrix products."""

from __future__ import annotations

import operator
import re
import string
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from ixir.frontend.ir.dtypes import FLOAT16, FLOAT32, DType, native
from ixir.frontend.ir.graph import Dim, Value, bound, capacity
from ixir.frontend.ir.primitives import apply, broadcast, cast, reshape, transpose
from ixir.frontend.numpy.axes import as_ndarray
from ixir.frontend.numpy.creation import asarray
from ixir.frontend.numpy.outputs import as_output, deliver, require_cast
from ixir.frontend.numpy.products import as_in_dot, contracted
from ixir.frontend.numpy.reductions import total
from ixir.frontend.numpy.releases import since
from ixir.frontend.numpy.ufunc_errors import ufunc_flags
from ixir.frontend.numpy.ufuncs import primitive_name, result_order
from ixir.frontend.tracing import extents
from ixir.frontend.tracing.array import Array
from ixir.frontend.tracing.convert import plain
from ixir.frontend.tracing.float_errors import checked_cast, quietly, raising, signal
from ixir.frontend.tracing.registry import implements

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


class _Factor(NamedTuple):
    value: Value
    labels: str

    def arranged(self, labels: Sequence[str]) -> Value:
        """Return the value with its axes in the order of these labels, and a length of 1 for each that it lacks."""
        value = transpose(self.value, [self.labels.index(label) for label in labels if label in self.labels])
        dims = dict(zip(self.labels, self.value.shape))
        return reshape(value, tuple(dims.get(label, 1) for label in labels))


@implements(np.einsum)
def einsum(*operands: Any, out: Any = None, optimize: Any = False, **options: Any) -> Any:
    if unknown := {*options} - {"dtype", "order", "casting"}:
        raise TypeError(f"einsum() got the unexpected keyword arguments {unknown}")
    subscripts, given = _as_subscripts(operands)
    arrays = [*map(as_ndarray, given)]
    if optimize is False:
        return _einsum(subscripts, *arrays, out=out, **options)
    return _along_path(subscripts, arrays, optimize, out, options)


def _einsum(subscripts: str, *given: Array, **options: Any) -> Any:
    """Contract as NumPy's own loop does, which looks for no floating-point errors."""
    with quietly():
        return _evaluated(subscripts, *given, **options)


def _evaluated(
    subscripts: str, *given: Array, out: Any = None, dtype: Any = None, order: str = "K", casting: Any = "safe"
) -> Any:
    arrays = [*map(as_ndarray, given)]
    terms, output = _parse(subscripts, [array.ndim for array in arrays])
    arrays, terms = (list(column) for column in zip(*map(_without_repeats, arrays, terms)))
    if len(arrays) == 1 and out is None and len(terms[0]) == len(output):
        view = arrays[0].viewed(arrays[0].layout.transposed(map(terms[0].index, output)))
        return view if output else view[()]

    joining = [array.dtype for array in arrays] + ([] if out is None else [as_output(out).dtype])
    kind = native(np.result_type(*joining) if dtype is None else dtype)
    labels = "".join(dict.fromkeys(output + "".join(sorted("".join(terms)))))
    spread = [_on_labels(array, term, labels) for array, term in zip(arrays, terms)]
    sizes = dict(zip(labels, extents.broadcast_shapes(*(array.dims for array in spread))))
    factors = []
    for array, term in zip(arrays, terms):
        require_cast(array.dtype, kind, casting)
        factors.append(_Factor(broadcast(cast(array.value, kind), tuple(sizes[label] for label in term)), term))
    value = _contraction(factors, output, sizes, kind).arranged(output)
    value = apply("add", value, 0) if kind.kind in "fc" else value  # NumPy adds even one product to 0.0
    memory = tuple(axis for axis in result_order(spread, len(labels), order) if axis < len(output))
    return deliver(Array.result(value, memory), out, casting)


def _along_path(subscripts: str, arrays: list[Any], optimize: Any, out: Any, options: dict[str, Any]) -> Any:
    """Contract in the steps that NumPy plans. They decide the dtype of each sum, and the result's layout."""
    terms, _ = _parse(subscripts, [array.ndim for array in arrays])
    # The plan is made for one length a label, since the bounds of equal run-time lengths may differ.
    pairs = [pair for term, array in zip(terms, arrays) for pair in zip(term, array.dims)]
    sizes = {label: bound(dim) for label, dim in pairs if dim != 1}
    shapes = ([1 if dim == 1 else sizes[label] for label, dim in zip(term, x.dims)] for term, x in zip(terms, arrays))
    plan: Any = np.einsum_path
    _, steps = plan(subscripts, *(np.broadcast_to(0, s) for s in shapes), optimize=plain(optimize), einsum_call=True)
    for step in steps:
        operands = [arrays.pop(position) for position in step[0]]
        equation = next(item for item in step if isinstance(item, str))
        if since(2, 4):
            contract: Any = _pair if len(operands) == 2 else _einsum
        else:
            contract = _pair_by_tensordot if step[-1] else _einsum
        arrays.append(contract(equation, *operands, out=None if arrays else out, **options))
    return arrays[0] if since(2, 4) or out is not None else asarray(arrays[0], order=options.get("order"))


def _pair_by_tensordot(equation: str, *pair: Array, out: Any, **options: Any) -> Any:
    """Contract as NumPy did before 2.4: a product in C order, which it then transposes or casts."""
    inputs, output = equation.split("->")
    labels = "".join(label for label in inputs if label in output)
    with as_in_dot():
        product = _evaluated(f"{inputs}->{labels}", *pair, order="C")
    return product if labels == output and out is None else _einsum(f"{labels}->{output}", product, out=out, **options)


def _pair(
    equation: str, *pair: Array, out: Any, order: str = "K", casting: Any = "same_kind", dtype: Any = None
) -> Any:
    """Contract two operands as NumPy does: sum over what only one has, and then call `matmul` or `multiply`."""
    *terms, output = re.split(",|->", equation)
    kept = ["".join(dict.fromkeys(c for c in own if c in other + output)) for own, other in (terms, terms[::-1])]
    a, b = (_einsum(f"{term}->{rest}", array) for term, rest, array in zip(terms, kept, pair))
    result = _evaluated(f"{','.join(kept)}->{output}", a, b, dtype=dtype, order=order, casting=casting)
    first, second = ([c for c, dim in zip(term, array.dims) if dim != 1] for term, array in zip(kept, (a, b)))
    if ({*first} & {*second}) - {*output}:
        # A matrix product gives an array even without axes, laid out as its batch, rows and columns.
        labels = dict.fromkeys([*(c for c in first if c in second), *first, *second, *output])
        memory = tuple(output.index(c) for c in labels if c in output)
        result = Array.of(result.value, memory if order.upper() == "K" else result.order)
        batch = [c for c in first if c in second and c in output]
        rows, columns = ([c for c in own if c not in other] for own, other in ((first, second), (second, first)))
        if len(batch) > 1 or len(rows) != 1 or len(columns) != 1 or [*batch, *rows, *columns] != [*output]:
            casting = "unsafe"  # `matmul` cannot write to `out` itself, so NumPy assigns its result
    if out is not None:
        np.multiply.resolve_dtypes((result.dtype, result.dtype, as_output(out).dtype), casting=casting)  # for its error
    return deliver(result, out, casting)


def _as_subscripts(operands: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Return the subscripts as a string, and the arrays, for either way of calling `einsum`."""
    if len(operands) < 2:
        raise ValueError("must specify the einstein sum subscripts string and at least one operand")
    if isinstance(text := operands[0], str | bytes):
        subscripts = text if isinstance(text, str) else text.decode()
        return subscripts.replace(" ", ""), operands[1:]

    def spelled(term: Any) -> str:
        if not all(label is ... or 0 <= label < len(_LETTERS) for label in term):
            raise ValueError("subscript is not within the valid range [0, 52)")
        return "".join("..." if label is ... else _LETTERS[operator.index(label)] for label in term)

    inputs = ",".join(map(spelled, operands[1::2]))
    return f"{inputs}->{spelled(operands[-1])}" if len(operands) % 2 else inputs, operands[:-1:2]


def _parse(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """Label every axis of the operands and the output. Those of an ellipsis get characters that are not letters."""
    inputs, arrow, output = subscripts.partition("->")
    terms = inputs.split(",")
    if not all(map(_TERM.fullmatch, [*terms, output])):
        raise ValueError(f"invalid einstein sum subscripts {subscripts!r}")
    if len(terms) != len(ranks):
        raise ValueError(f"the subscripts {subscripts!r} do not name {len(ranks)} operands")
    spans = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    if any(span < 0 or (span and "..." not in term) for term, span in zip(terms, spans)):
        raise ValueError(f"the subscripts {subscripts!r} do not fit operands of {ranks} dimensions")
    unnamed = "".join(map(chr, range(max(spans))))
    if not arrow:
        uses = Counter(filter(str.isalpha, inputs))
        output = "..." + "".join(sorted(label for label, count in uses.items() if count == 1))
    if unnamed and "..." not in output:
        raise ValueError("output has more dimensions than subscripts given in einstein sum, but no '...' ellipsis")
    terms = [term.replace("...", unnamed[len(unnamed) - span :]) for term, span in zip(terms, spans)]
    output = output.replace("...", unnamed)
    if len(set(output)) < len(output) or not set(output) <= set("".join(terms)):
        raise ValueError(f"each output subscript in {subscripts!r} must stand once, and appear in an input")
    return terms, output


def _without_repeats(array: Array, term: str) -> tuple[Array, str]:
    """Take the diagonal for each repeated label."""
    for label, count in Counter(term).items():
        for _ in range(count - 1):
            first, second = term.index(label), term.rindex(label)
            message = f"dimensions in single operand for collapsing index {label!r} don't match ({{}} != {{}})"
            extents.require_equal(array.dims[first], array.dims[second], ValueError, message)
            array = array.viewed(array.layout.diagonal(first, second, array.dims[first]))
            term = term[:first] + term[first + 1 : second] + term[second + 1 :] + label
    return array, term


def _on_labels(array: Array, term: str, labels: str) -> Array:
    layout = array.layout
    axes = (layout.axes[term.index(label)] if label in term else layout.still_axis() for label in labels)
    return array.viewed(layout.with_axes(axes))


def _contraction(factors: list[_Factor], output: str, sizes: dict[str, Dim], dtype: DType) -> _Factor:
    """Multiply the factors two at a time, always the pair that takes the fewest products."""

    def needed(*excluded: int) -> str:
        return output + "".join(factor.labels for place, factor in enumerate(factors) if place not in excluded)

    def cost(pair: tuple[int, int]) -> int:
        return capacity(sizes[label] for label in {*factors[pair[0]].labels, *factors[pair[1]].labels})

    factors = [_summed(factor, needed(place), dtype) for place, factor in enumerate(factors)]
    while len(factors) > 1:
        first, second = min(combinations(range(len(factors)), 2), key=cost)
        factors[first] = _multiplied(factors[first], factors[second], needed(first, second), sizes, dtype)
        del factors[second]
    return factors[0]


def _summed(factor: _Factor, needed: str, dtype: DType) -> _Factor:
    axes = tuple(axis for axis, label in enumerate(factor.labels) if label not in needed)
    kept = "".join(label for label in factor.labels if label in needed)
    return _Factor(total(Array.of(factor.value), axes, dtype).value, kept) if axes else factor


def _multiplied(a: _Factor, b: _Factor, needed: str, sizes: dict[str, Dim], dtype: DType) -> _Factor:
    shared = [label for label in a.labels if label in b.labels]
    batch = [label for label in shared if label in needed]
    summed = [label for label in shared if label not in needed]
    rows, columns = ([label for label in factor.labels if label not in shared] for factor in (a, b))
    if summed and rows and columns:
        left, right = a.arranged(batch + rows + summed), b.arranged(batch + summed + columns)
        axes = range(left.ndim - len(summed), left.ndim), range(len(batch), len(batch) + len(summed))
        return _Factor(contracted(left, right, *axes, dtype, len(batch)), "".join(batch + rows + columns))
    # Nothing is reused as in a matrix product, and a plain sum fuses with its neighbours.
    labels = "".join(dict.fromkeys(max(a.labels, b.labels, key=len) + a.labels + b.labels))
    wide = FLOAT32 if dtype == FLOAT16 else dtype
    x, y = (broadcast(cast(factor.arranged(labels), wide), tuple(map(sizes.__getitem__, labels))) for factor in (a, b))
    terms = apply(primitive_name(np.multiply, wide), x, y)
    if raising():
        signal("multiply", ufunc_flags(np.multiply, terms, x, y), terms.shape)
    product = _summed(_Factor(terms, labels), needed, wide)
    return product._replace(value=checked_cast(product.value, dtype))
