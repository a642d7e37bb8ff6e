"""Rough costs of the work in a loop: its arithmetic, and its loads and stores."""

import itertools
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from tensolve.graph.dtypes import kind_of
from tensolve.graph.nodes import DType
from tensolve.kernel.nodes import Read, Value, Write
from tensolve.plan.memory import Strides, continues, offset
from tensolve.symbolic import Expr, Loop

UNROLLED = 4
"""A loop of this many iterations or fewer is written out, as ``order`` assumes."""

BEYOND_CACHE = 24 << 20
"""In bytes: arrays that come from main memory on each pass."""

SPARE_PACKED_BYTES = 24 << 20
"""What packed factors may take, beyond half of the results that NumPy would hold."""

_FREE = frozenset({"copy", "positive", "real", "imag", "complex", "reinterpret"})
_DIVISIONS = frozenset({"divide", "reciprocal", "sqrt"})
_SIMPLE = frozenset(
    """absolute add bitwise_and bitwise_or bitwise_xor cast ceil clip conjugate
    copysign deg2rad degrees equal fabs floor fmax fmin greater greater_equal invert
    isfinite isinf isnan left_shift less less_equal logical_and logical_not logical_or
    logical_xor maximum minimum multiply negative not_equal rad2deg radians right_shift
    rint sign signbit square subtract trunc where wrap truncate bit_length multiply_high
    add_overflows subtract_overflows multiply_overflows""".split()  # noqa: SIM905
)


def is_short(extent: Expr) -> bool:
    return extent.constant is not None and extent.constant <= UNROLLED


def operation_cost(op: str, dtype: DType) -> int:
    """Counted in simple vector instructions."""
    if op in _FREE:
        return 0
    if op == "absolute" and dtype.kind == "c":
        return operation_cost("hypot", np.finfo(dtype).dtype)
    is_simple = op in _SIMPLE or op.startswith("ordered ")
    cost = 1 if is_simple else 5 if op in _DIVISIONS else 20
    return cost * 4 if dtype.kind == "c" else cost


def lane_count(values: Iterable[Value], vector_bytes: int) -> int:
    """How many of the widest of some values a register holds."""
    return vector_bytes // max((_lane_bytes(x.dtype) for x in values), default=8)


def _lane_bytes(dtype: DType) -> int:
    """A 16-bit float is held as float32, and a complex number in two registers."""
    if dtype.kind == "c":
        return dtype.itemsize // 2
    return max(dtype.itemsize, 4) if kind_of(dtype) == "f" else dtype.itemsize


def can_interleave(touch: Read | Write, slope: Expr) -> bool:
    """Whether its lanes lie so close that a CPU moves them with what is between."""
    is_plain = not (isinstance(touch, Write) and touch.combine)
    return is_plain and 1 < abs(slope.constant or 0) <= widest_step(touch.dtype)


def widest_step(dtype: DType) -> int:
    """Between the lanes of an access that can interleave."""
    return 1 if dtype.kind == "c" else max(UNROLLED, 8 // dtype.itemsize)


def vector_cycles(
    touch: Read | Write, strides: Strides, vector: Loop, lanes: int
) -> float:
    """What one vector of an access costs."""
    position = offset(touch.access, strides)
    return _vector_cycles(position, isinstance(touch, Read), vector, lanes)


def _vector_cycles(position: Expr, is_read: bool, vector: Loop, lanes: int) -> float:
    slope = position.slope(vector)
    step = None if slope is None else slope.constant
    if step is not None and abs(step) <= 1:
        return 0.5 if is_read else 1
    near = step is not None and abs(step) <= 8
    return lanes * (0.6 if near else 1.2) * (1 if is_read else 2)


def element_cycles(
    touch: Read | Write,
    strides: Strides,
    along: tuple[Loop, ...],
    groups: tuple[tuple[Loop, ...], ...],
    lanes: int,
) -> float:
    """An access's cost in a product's nest, which wants each group as one loop."""
    position = offset(touch.access, strides)
    return _element_cycles(position, isinstance(touch, Read), along, groups, lanes)


@lru_cache(maxsize=1 << 13)
def _element_cycles(
    position: Expr,
    is_read: bool,
    along: tuple[Loop, ...],
    groups: tuple[tuple[Loop, ...], ...],
    lanes: int,
) -> float:
    """Each is asked for several orientations, and again in each layer of a network."""
    moving = [loop for loop in along if loop in position.loops]
    best = min((_vector_cycles(position, is_read, x, lanes) for x in moving), default=0)
    return best / lanes + 0.3 * sum(breaks(position, group) for group in groups)


def breaks(position: Expr, loops: Sequence[Loop]) -> int:
    """How often some nested loops fail to continue one another in memory."""
    return sum(not continues(position, *pair) for pair in itertools.pairwise(loops))
