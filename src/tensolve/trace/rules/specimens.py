"""Tiny arrays that lie in memory as traced ones do, for NumPy itself to work on."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.nodes import DType, Order
from tensolve.trace.arrays import Array

Form: TypeAlias = tuple[Order, tuple[int, ...], bool]
"""Memory order, the axes of stride 0, and whether the strides survive being empty."""


def form_of(x: Array) -> Form:
    long = (axis for axis, extent in enumerate(x.shape) if extent not in (0, 1))
    return x.kept_order(), tuple(a for a in long if x.strides[a] == 0), is_cut(x)


def is_cut(x: Array) -> bool:
    """Whether the data decide its size, and yet not its strides."""
    is_unknown = x.t.sizes.depends_on_data
    whole = x.storage.node.shape
    return any(map(is_unknown, x.shape)) and not any(map(is_unknown, whole))


def specimen(form: Form, shape: Sequence[int], dtype: DType) -> NDArray[Any]:
    order, repeated, cut = form
    if cut and 0 in shape:
        whole = specimen(form, [extent or 2 for extent in shape], dtype)
        return whole[tuple(map(slice, shape))]
    # Zeros are valid indices, and a lone one is a valid period.
    fill = np.zeros if shape else np.ones
    dense = fill([1 if axis in repeated else shape[axis] for axis in order], dtype)
    array = dense.transpose([order.index(axis) for axis in range(len(order))])
    return np.broadcast_to(array, shape) if repeated else array


def order_of(sample: Any) -> Order:
    return tuple(sorted(range(sample.ndim), key=lambda axis: -sample.strides[axis]))
