"""Memory orders that are accidents of NumPy, which a trace chooses and marks unknown.

NumPy passes over an axis of one element, yet heeds the strides of an empty operand,
which follow its history. A rule that meets such a case, or reads the strides of an
array of unknown order, sets ``Recorder.order_is_unknown`` for the call's results.

Where such an order decides between a view and a copy, the trace makes a copy that
*may alias* its source. A write to either leaves the other stale, and only a step that
could tell the difference runs plain.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from tensolve.graph.nodes import Node, Order, Shape
from tensolve.symbolic import Condition, product
from tensolve.trace.aborts import UnknownOrder, UnknownSize
from tensolve.trace.arrays import Array, long_axes
from tensolve.trace.recorder import Recorder
from tensolve.trace.strides import c_order, may_be_one

_LEAST_ELIDED_BYTES = 256 << 10


def result_order(
    t: Recorder, shape: Shape, operands: Sequence[Array], order_of: Callable[[], Order]
) -> Order:
    """``order_of()``, for a result that may have elements where an operand has none."""
    shape = t.sizes.resolve_all(shape)
    if len(long_axes(shape)) < 2 or 0 in shape:
        return c_order(len(shape))
    note_short_axes(t, operands)
    try:
        return order_of()
    except UnknownSize:
        t.order_is_unknown = True
        return c_order(len(shape))


def note_short_axes(t: Recorder, operands: Sequence[Array]) -> None:
    """An axis that may be empty or of one element is harmless only in C order."""
    short = [x for x in operands if 0 in x.shape or _may_be_short(x)]
    # An empty view or input may have any strides.
    has_history = any(x.is_view or x.storage.order is None for x in short)
    if has_history or (short and not all(map(_is_in_c_order, operands))):
        t.order_is_unknown = True


def _may_be_short(x: Array) -> bool:
    return any(may_be_one(x.t.sizes, extent) for extent in x.shape)


def _is_in_c_order(x: Array) -> bool:
    long = long_axes(x.shape)
    return [axis for axis in x.kept_order() if axis in long] == long


def note_elision(t: Recorder, result: Array, operands: Iterable[Array]) -> None:
    """An operator's result may take over a large operand that has no name.

    Whether it does depends on the interpreter and the platform.
    """
    long = long_axes(result.shape)
    new = (x for x in operands if not x.is_view and x.storage.order is not None)
    alike = [x for x in new if (x.shape, x.dtype) == (result.shape, result.dtype)]
    orders = (x.storage.order or () for x in (result, *alike))
    if len({tuple(axis for axis in x if axis in long) for x in orders}) > 1:
        size = product(result.shape) * result.dtype.itemsize
        if not t.sizes.decide(Condition.below(size, _LEAST_ELIDED_BYTES)):
            t.order_is_unknown = True


def mark_unknown(results: Iterable[Array], operands: Sequence[Array]) -> None:
    """Mark the new arrays of a call that are large enough to have an order."""
    old = {x.storage for x in operands}
    for x in results:
        if x.storage not in old and len(long_axes(x.shape)) > 1:
            x.storage.is_order_known = False


def require_known_order(x: Array, step: str) -> None:
    if x.has_unknown_order:
        raise UnknownOrder(step)


def view_or_copy(x: Array, node: Node, order: Order | None = None) -> Array:
    """A copy, where NumPy may give a view of ``x``."""
    copy, source = Array.of(x.t, node, order), x.storage
    copy.storage.may_alias(source)
    copy.storage.may_be_view = True
    # The caller would see a write to a view of an argument.
    is_closed = source.may_be_read_only or not x.writable or x.owner is not None
    copy.storage.may_be_read_only = is_closed
    return copy


def require_no_aliases(returned: Collection[Array]) -> None:
    """The caller could tell whether these are views."""
    storages = {x.storage for x in returned}
    for storage in storages:
        if storage.may_be_view and not storages.isdisjoint(storage.aliases):
            raise UnknownOrder("whether two results share memory")
        if storage.may_be_read_only:
            raise UnknownOrder("whether a result is read-only or a view")
