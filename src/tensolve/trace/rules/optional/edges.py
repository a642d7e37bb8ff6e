"""How the filters of ``scipy.ndimage`` go on past the edges of an array."""

from collections.abc import Sequence

import numpy as np

from tensolve.symbolic import ExprLike
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import FLOAT64, INT64
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.optional.shapes import Arguments
from tensolve.trace.rules.tiling import pad
from tensolve.trace.strides import c_order

_PADS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "edge"}
_PADS |= {"wrap": "wrap", "constant": "constant"}


def is_stencil(
    given: Arguments, x: Array, reaches: Sequence[ExprLike], any_dtype: bool = False
) -> bool:
    """Whether it has the usual options, and reads no further than one reflection."""
    sizes, origin = given.t.sizes, given["origin"] or 0
    return (
        (any_dtype or x.dtype.char in "fd")
        and len(reaches) == x.ndim > 0
        and given["output"] is given["axes"] is None
        and (type(origin), origin) == (int, 0)
        and isinstance(given["mode"], str)
        and given["mode"] in _PADS
        and not isinstance(given["cval"], complex | Array)
        and not any(map(sizes.depends_on_data, x.shape))
        and all(map(sizes.at_least, x.shape, [reach + 1 for reach in reaches]))
    )


def padded(given: Arguments, x: Array, reaches: Sequence[ExprLike]) -> Array:
    """SciPy works in doubles."""
    t, mode = given.t, _PADS[given["mode"]]
    options = {"constant_values": given["cval"]} if mode == "constant" else {}
    wide = Array.of(t, t.cast(x.node, FLOAT64))
    return pad(t, wide, [(reach, reach) for reach in reaches], mode, **options)


def like(x: Array, result: Term) -> Array:
    """A narrow or unsigned integer that is out of range wraps around."""
    t, node = x.t, result.value.node
    if x.dtype.kind in "iu" and x.dtype != np.int32:
        node = t.cast(node, INT64)
    return Array.of(t, t.cast(node, x.dtype), c_order(x.ndim))
