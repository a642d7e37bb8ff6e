"""The memory order of a result that has elements even if an operand has none.

NumPy takes it from the strides of the empty operand, like those of any other. A trace
does not always know them, so it finds the order for each that they may be.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

from tensolve.graph.nodes import Order, Shape
from tensolve.symbolic import Atom, Symbol
from tensolve.trace.arrays import Array
from tensolve.trace.endings import UnknownSize, Unsupported
from tensolve.trace.recorder import Recorder
from tensolve.trace.strides import c_order

Counts = Mapping[Atom, int]
"""What the data might make of some sizes."""


def settled_order(
    t: Recorder,
    shape: Shape,
    operands: Sequence[Array],
    order_of: Callable[..., Order],
) -> Order:
    """``order_of(*operands)``, if that holds for all data, for a result's shape."""
    shape = t.sizes.resolve_all(shape)
    if not _ordered_axes(shape):
        return c_order(len(shape))
    order = order_of(*operands)
    for counts in _small_counts(t, shape, operands):
        axes = _ordered_axes(_with_counts(shape, counts))
        for variant in _variants(operands, counts) if axes else ():
            other = order_of(*variant)
            if [a for a in order if a in axes] != [a for a in other if a in axes]:
                raise UnknownSize() if counts else unknown_strides()
    return order


def _ordered_axes(shape: Shape) -> list[int]:
    """The axes whose order in memory shows."""
    axes = [axis for axis, extent in enumerate(shape) if extent != 1]
    return axes if len(axes) > 1 and 0 not in shape else []


def _with_counts(shape: Shape, counts: Counts) -> Shape:
    return tuple(extent.substitute(counts) for extent in shape)


def _small_counts(
    t: Recorder, shape: Shape, operands: Sequence[Array]
) -> Iterator[Counts]:
    """Each size from data as 0 and as 1, and all that leave a result at once."""
    yield {}
    atoms = {atom for x in operands for extent in x.shape for atom in extent.atoms}
    unknown = sorted(x for x in atoms - t.sizes.values.keys() if isinstance(x, Symbol))
    for count in (0, 1):
        small: Counts = {
            symbol: count
            for symbol in unknown
            if (symbol.low or 0) <= count
            and _ordered_axes(_with_counts(shape, {symbol: count}))
        }
        yield from ({symbol: count} for symbol in small)
        if len(small) > 1:
            yield small


def _variants(operands: Sequence[Array], counts: Counts) -> Iterator[list[Array]]:
    """The operands at these counts, with each of the strides that they may have."""
    forms = [x.forms(_with_counts(x.shape, counts)) for x in operands]
    for number in range(0 if counts else 1, max(map(len, forms))):
        yield [each[min(number, len(each) - 1)] for each in forms]


def unknown_strides() -> Unsupported:
    return Unsupported(
        "the memory order of a result depends on the strides of an empty view",
        "copy the view first",
    )
