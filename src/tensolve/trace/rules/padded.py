"""The memory order of a Fourier transform that pads an axis of one element, or none.

NumPy transforms axis by axis, each time into ``empty_like`` of the last array. That
goes by the contiguity flags, which ignore such an axis, and failing those by strides.
"""

from typing import Any

from tensolve.graph.nodes import Order
from tensolve.trace.arrays import Array
from tensolve.trace.endings import Unsupported
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.library import samples_of
from tensolve.trace.rules.shapes import with_extent
from tensolve.trace.rules.specimens import is_cut, order_of
from tensolve.trace.settling import guessed_counts
from tensolve.trace.strides import c_order, f_order


def in_padded_order(
    t: Recorder, result: Array, first: int | None, function: Any, x: Array, *args: Any
) -> Array:
    """The result of ``function(x, *args)``, which begins with the axis ``first``."""
    resized = [
        axis
        for axis, (old, new) in enumerate(zip(x.shape, result.shape, strict=True))
        if old != new and (old == 1 or t.sizes.depends_on_data(old))
    ]
    if not resized or 0 in x.shape or sum(n != 1 for n in result.shape) < 2:
        return result
    thin = x
    if not _is_in(x, c_order(x.ndim)):
        subject = "the memory order of a padded transform"
        thin = x.forms(guessed_counts(t, [x], subject))[0]
    if 0 in thin.shape:
        return result.copy()
    if all(thin.shape[axis] != 1 for axis in resized):
        return result
    orders = c_order(x.ndim), f_order(x.ndim)
    pads_first = first in resized and thin.shape[first] == 1
    if first is not None and pads_first and not any(map(thin.is_dense, orders)):
        if not is_cut(x) or x.strides[first] == 0:
            raise _unknown_stride()
        shape = with_extent(thin.shape, first, x.shape[first])
        thin = Array(t, x.storage, shape, x.strides)
    pads_later = any(thin.shape[axis] == 1 for axis in resized)
    if pads_later and not any(_is_in(thin, order) for order in orders):
        raise _unknown_stride()
    (sample,) = samples_of(t, function, (thin, *args), {})
    return result.copy(order_of(sample))


def _is_in(x: Array, order: Order) -> bool:
    """Whether its long axes lie in this order, with gaps or without."""
    long = [axis for axis, extent in enumerate(x.shape) if extent != 1]
    return [a for a in x.kept_order() if a in long] == [a for a in order if a in long]


def _unknown_stride() -> Unsupported:
    return Unsupported(
        "it pads an axis of one element, whose stride decides the memory order",
        "transform `np.ascontiguousarray` of the array",
    )
