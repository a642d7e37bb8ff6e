"""The dtypes that compile: NumPy's own numbers, and the bfloat16 of ``ml_dtypes``."""

import numpy as np

from tensolve.graph.nodes import DType

TYPE_CODES = "?bBhHiIlLqQefdFD"
_NUMPYS = frozenset(map(np.dtype, TYPE_CODES))

TWINS: dict[str, type] = {
    dtype.name: dtype.type
    for dtype in map(np.dtype, "iIlLqQ")
    if dtype.type is not np.dtype(dtype.name).type
}
"""The second type of a dtype: ``longlong`` of ``int64``, or on Windows ``intc``."""


def compiles(dtype: DType) -> bool:
    """Metadata does not: NumPy passes it on to some results, by no rule."""
    # Where `longdouble` is only a double, the two dtypes are equal.
    is_ours = dtype in _NUMPYS and dtype.char in TYPE_CODES
    return (is_ours or is_bfloat16(dtype)) and dtype.metadata is None


def is_same_dtype(left: DType, right: DType) -> bool:
    """``==`` overlooks metadata, and takes ``longlong`` for ``int64``."""
    return left is right or (
        left == right and left.type is right.type and left.metadata is right.metadata
    )


def is_bfloat16(dtype: DType) -> bool:
    """Known by name, so that only those who use it import its package."""
    return dtype.type.__name__ == "bfloat16" and dtype.isnative


def is_half(dtype: DType) -> bool:
    """Whether it is a 16-bit float, which is held and summed in float32."""
    return dtype == np.float16 or is_bfloat16(dtype)


def kind_of(dtype: DType) -> str:
    """``dtype.kind``, except that NumPy does not know bfloat16 to be a float."""
    return "f" if is_bfloat16(dtype) else dtype.kind
