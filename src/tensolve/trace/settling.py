"""The memory order of a result whose operands may have one element or none on an axis.

NumPy passes over an axis of one element, yet heeds the strides of an empty operand. A
trace does not always know which it has, so it finds the order for each case.
"""

from collections.abc import Callable, Iterator, Sequence

from tensolve.graph.nodes import Order, Shape
from tensolve.symbolic import Symbol
from tensolve.trace.arrays import Array
from tensolve.trace.endings import Unsupported
from tensolve.trace.guesses import guess
from tensolve.trace.recorder import Recorder
from tensolve.trace.sizes import Counts, with_counts
from tensolve.trace.strides import c_order

_LONG = 2


def settled_order(
    t: Recorder,
    shape: Shape,
    operands: Sequence[Array],
    order_of: Callable[..., Order],
) -> Order:
    """``order_of(*operands)`` for a result of this shape, whatever the data."""
    shape = t.sizes.resolve_all(shape)
    if not _ordered_axes(shape):
        return c_order(len(shape))

    def holds(order: Order, counts: Counts) -> bool:
        axes = _ordered_axes(with_counts(shape, counts))
        shown = [axis for axis in order if axis in axes]
        others = (order_of(*each) for each in variants(operands, counts) if axes)
        return all([axis for axis in x if axis in axes] == shown for x in others)

    order = order_of(*operands)
    counts: Counts = {}
    if not all(holds(order, case) for case in _cases(t, shape, operands)):
        counts = guessed_counts(t, operands, "the memory order of a result")
        order = order_of(*next(variants(operands, counts)))
    is_certain = not counts and all(0 not in x.shape for x in operands)
    if not (is_certain or holds(order, counts)):
        raise unknown_strides()
    return order


def variants(operands: Sequence[Array], counts: Counts) -> Iterator[list[Array]]:
    """The operands at these counts, with each of the strides that they may have."""
    forms = [x.forms(counts) for x in operands]
    for number in range(max(map(len, forms))):
        yield [each[min(number, len(each) - 1)] for each in forms]


def guessed_counts(t: Recorder, operands: Sequence[Array], subject: str) -> Counts:
    """Those of the operands' sizes that the data make 0 or 1."""
    counts = {}
    for symbol in _maybe_short(t, operands):
        if (capped, symbol) not in t.memo:
            t.memo[capped, symbol] = guess(t, subject, (_LONG,), capped, symbol.expr)
        counts[symbol] = t.memo[capped, symbol]
    return {symbol: count for symbol, count in counts.items() if count < _LONG}


def capped(count: int) -> int:
    return min(count, _LONG)


def unknown_strides() -> Unsupported:
    return Unsupported(
        "the memory order of a result depends on the strides of an empty array",
        "copy the empty array first",
    )


def _ordered_axes(shape: Shape) -> list[int]:
    """The axes whose order in memory shows."""
    axes = [axis for axis, extent in enumerate(shape) if extent != 1]
    return axes if len(axes) > 1 and 0 not in shape else []


def _maybe_short(t: Recorder, operands: Sequence[Array]) -> list[Symbol]:
    atoms = {atom for x in operands for extent in x.shape for atom in extent.atoms}
    unknown = (x for x in atoms - t.sizes.values.keys() if isinstance(x, Symbol))
    return sorted(symbol for symbol in unknown if (symbol.low or 0) < _LONG)


def _cases(t: Recorder, shape: Shape, operands: Sequence[Array]) -> Iterator[Counts]:
    """Each size from data as 0 and as 1, and all that leave an order at once."""
    symbols = _maybe_short(t, operands)
    for count in range(_LONG):
        short: Counts = {
            symbol: count
            for symbol in symbols
            if (symbol.low or 0) <= count
            and _ordered_axes(with_counts(shape, {symbol: count}))
        }
        yield from ({symbol: count} for symbol in short)
        if len(short) > 1:
            yield short
