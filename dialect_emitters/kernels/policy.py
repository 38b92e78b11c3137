"""The one decision of fusion: whether a value is inlined, kept row by row in cache, or stored, and why.

The sizes here are the same for every device.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from ixir.dialect_emitters.kernels.analysis import CHEAP, Analysis, ProgramPoint, is_costly, is_gather, is_position
from ixir.dialect_emitters.kernels.expr import Element, find
from ixir.dialect_emitters.kernels.lowering import visits
from ixir.frontend.ir.graph import Node, bound, capacity, is_static
from ixir.frontend.ir.primitives import Dot, Elementwise, Index, Nonzero, Reduce
from ixir.frontend.ir.primitives.elementwise import is_formula
from ixir.frontend.ir.strides import Order

DEEPEST = 64  # operations between a kernel's root and its loads
MOST_COPIES = 16  # places in which one operation may be inlined
LONGEST_FORMULA = 16  # operations of the positions along a free axis that stay visible to the schedule
MOST_REPEATS = 8  # evaluations of a cheap element before storing it pays
MOST_REPEATED = 20  # or operations in all those evaluations
FEW_RESULTS = 16  # a reduction with fewer is split among threads, so it gets its own kernel
SHORT = 256  # but not one with so few inputs
LARGE = 1 << 16  # elements
MANY_GATHERED = 1 << 12
FEW_COMPONENTS, MANY_POINTS = 4, 32  # lengths of the last two axes for which they trade places
LONGEST_ROW = 256 * 1024  # bytes

# Calls of a ufunc's inner loop.
LIBRARY_CALL = 32  # operations that one element of a special function is taken to cost
CALL_WORK = 32_000  # the fewest operations in one call
CALL_ITEMS = 32  # the fewest items of the stack in one call, unless that leaves too few calls for threads
FEWEST_CALLS = 4
LOCKED_MATRIX = 256  # elements below which threads wait longer for the library's lock than they work
THREADED_MATRIX = 10_000  # elements from which LAPACK starts threads of its own


class ElementUse(NamedTuple):
    """One place that needs a value's element."""

    element: Element
    kernel: object
    point: ProgramPoint
    depth: int
    shared: int = 1  # the visits that one evaluation serves, where a product will copy its operand first


class Decision(NamedTuple):
    action: Literal["inline", "row", "store"]
    reason: str = ""


INLINE = Decision("inline")


def decide(node: Node, uses: Sequence[ElementUse], analysis: Analysis) -> Decision:
    """Choose what to do with a fusible node's result, given all of its uses."""
    value, op = node.result, node.op
    if value in analysis.written_through:
        return INLINE  # stored, it would take the write in place of the caller's array
    if any(analysis.reached(use.point, value) > analysis.deadlines[value] for use in uses):
        return Decision("store", "its source is overwritten before it is used")
    if max(use.depth for use in uses) > DEEPEST:
        return Decision("store", "the kernel that uses it is long enough")
    is_in_region = any(len(use.point.around) > analysis.depths[value] for use in uses)
    if is_gather(node) and is_in_region:
        return Decision("store", "a loop or a branch uses it")
    # Each copy needs its source and its indices at places of its own, so copies of `p[p]` would double at each step.
    if is_gather(node) and len(uses) > 1 and len(uses) * analysis.gathers[value] > MOST_COPIES:
        return Decision("store", f"inlining would repeat its gathers in {len(uses)} places")
    if _is_gathered_again(node, uses):
        if _fits_a_row(node, uses):
            return Decision("row")
        is_scattered = capacity(node.operands[0].shape) >= LARGE and not all(map(is_formula, node.operands[1:]))
        if is_scattered and is_static(value.shape):
            return Decision("store", "several passes would each gather it from a large array")
    if not isinstance(op, Elementwise | Reduce | Dot):
        return INLINE

    size, weight = capacity(value.shape), analysis.weights.get(value, 0)
    costly = isinstance(op, Dot) or is_costly(node)
    if len(uses) > MOST_COPIES and (size > 1 or weight > 2):
        return Decision("store", f"it is used in {len(uses)} places")
    is_free_formula = is_formula(value) and not value.is_constant and value.ndim == 1 and value.dtype.kind in "ib"
    if is_free_formula and isinstance(op, Elementwise) and weight <= LONGEST_FORMULA:
        return INLINE  # where the length is static, such positions are a constant with a pattern
    if is_in_region and not (is_position(value) and value.is_constant):
        return Decision("store", "a loop or a branch uses it")
    if isinstance(op, Dot) and size > 1:
        return Decision("store", "it is a matrix product")
    if isinstance(op, Reduce) and size < FEW_RESULTS and capacity(node.operands[0].shape) > SHORT:
        return Decision("store", "it reduces many elements to few")

    evaluations = sum(visits([use.element]) // use.shared for use in uses)
    own = analysis.own_weights.get(value, 0)
    is_seldom = evaluations <= MOST_REPEATS * size and own * evaluations <= MOST_REPEATED * size
    cheap = not costly and own <= CHEAP and (is_position(value) or is_seldom)
    # Operands that lie in different orders are best combined once, tile by tile.
    cheap &= size < LARGE or len({analysis.order(x) for x in node.operands if x in analysis.orders}) < 2
    if costly and evaluations >= MANY_GATHERED and not is_static(value.shape) and any(map(_may_repeat, uses)):
        return Decision("store", "index arrays read it, and only the run knows how often for each element")
    if evaluations <= size or cheap:
        return INLINE
    if _fits_a_row(node, uses) and (size < LARGE or analysis.order(value)[-1] == value.ndim - 1):
        return Decision("row")
    return Decision("store", f"inlining would compute each element {evaluations / size:.3g} times")


def shared_by_copy(node: Node, use: ElementUse, root: Node | None) -> int:
    """Return the `shared` of the operands of a node that is inlined into the kernel of a `root`."""
    is_product = root is not None and isinstance(root.op, Dot) and root.result.dtype.kind in "fc"
    if is_product and is_gather(node) and (size := capacity(node.result.shape)) >= LARGE:
        return max(visits([use.element]) // size, use.shared)
    return use.shared


def _is_gathered_again(node: Node, uses: Sequence[ElementUse]) -> bool:
    """Return whether several passes would each gather a value's elements one by one."""
    if not (is_gather(node) and isinstance(node.op, Index)) or node.op.schema.kept_axes(node.operands[0].ndim):
        return False
    return sum(visits([use.element]) for use in uses) >= 2 * capacity(node.result.shape) >= LARGE


def _may_repeat(use: ElementUse) -> bool:
    """Return whether an element's position comes from an array, and not from a mask, which names each once."""
    keys = (key.value for key in find(Element, use.element.children) if key.free)
    return any(not (isinstance(key.op, Nonzero) or is_formula(key)) for key in keys)


def free_order(node: Node) -> Order:
    """Return the order of a stored value's axes, where no operand and no result suggests one.

    The differences between all pairs of points have a few components each. Apart, those fill vectors.
    """
    shape, axes = node.result.shape, tuple(range(node.result.ndim))
    has_components = len(shape) > 2 and bound(shape[-1]) <= FEW_COMPONENTS and bound(shape[-2]) >= MANY_POINTS
    if has_components and isinstance(node.op, Elementwise):
        return (*axes[:-2], axes[-1], axes[-2])
    return axes


def _fits_a_row(node: Node, uses: Sequence[ElementUse]) -> bool:
    """Return whether one kernel reads one short row at a time, and comes to each row once."""
    shape = node.result.shape
    rows = {(use.kernel, use.element.children[:-1]) for use in uses}
    if len(shape) < 2 or len(rows) > 1 or not isinstance(node.op, Elementwise | Index):
        return False
    (_, row), width = rows.pop(), bound(shape[-1])
    once = 1 < visits(row) <= capacity(shape[:-1])
    return once and 1 < width * node.result.dtype.itemsize <= LONGEST_ROW and shape[-1] != 1
