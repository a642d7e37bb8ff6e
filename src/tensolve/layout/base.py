"""What every layout shares, and the arithmetic of shapes."""

from collections.abc import Iterable, Sequence
from math import gcd
from operator import index, mod
from typing import SupportsIndex

Shape = tuple[int, ...]

WARPS = 4
LANES = 32
THREADS = WARPS * LANES

# MLIR's mark for an extent of a memory array that is known only at run time.
DYNAMIC = -(1 << 63)


class RuleError(ValueError):
    """A rule was asked about layouts that it has no meaning for."""


class Layout:
    """Where the elements of an array live. Layouts are equal if their parameters are.

    Both methods import late, because names and drawings are built on the layouts.
    """

    def __str__(self) -> str:
        from tensolve.layout.named import describe

        return describe(self)

    def _repr_svg_(self) -> str | None:
        from tensolve.layout.drawing import TooLarge, draw

        try:
            return draw(self).svg()
        except TooLarge:
            return None


def as_shape(numbers: Iterable[SupportsIndex]) -> Shape:
    """A tuple of Python's ints, which unlike NumPy's never wrap."""
    return tuple(map(index, numbers))


def normalize(record: object, shapes: str = "", ints: str = "") -> None:
    """Give the named fields of a frozen record plain values. An int may be None."""
    fields = vars(record)
    for name in shapes.split():
        fields[name] = as_shape(fields[name])
    for name in ints.split():
        if fields[name] is not None:
            fields[name] = index(fields[name])


def divides(tile: Shape, shape: Shape) -> bool:
    """Whether ``tile`` has no more dimensions than ``shape`` and divides its last."""
    skipped = len(shape) - len(tile)
    return skipped >= 0 and not any(map(mod, shape[skipped:], tile))


def shape_gcd(a: Shape, b: Shape) -> Shape:
    """The shape that a tile divides exactly when it divides both ``a`` and ``b``."""
    return tuple(map(gcd, reversed(a), reversed(b)))[::-1]


def row_major(shape: Sequence[int]) -> Shape:
    """The strides of a packed array whose last dimension varies fastest."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


def unravel(number: int, radices: Sequence[int]) -> Shape:
    """The digits of a mixed-radix number, most significant first."""
    digits = []
    rest = number
    for radix in reversed(radices):
        rest, digit = divmod(rest, radix)
        digits.append(digit)
    if rest:
        raise IndexError(f"{number} is out of range for extents {tuple(radices)}")
    return tuple(digits[::-1])


def ravel(digits: Sequence[int], radices: Sequence[int]) -> int:
    number = 0
    for digit, radix in zip(as_shape(digits), radices, strict=True):
        if not 0 <= digit < radix:
            raise IndexError(f"{tuple(digits)} is out of range for {tuple(radices)}")
        number = number * radix + digit
    return number


def checked_index(place: Shape, shape: Shape) -> Shape:
    """Raise ``IndexError`` unless ``shape`` has an element at ``place``."""
    ravel(place, shape)
    return as_shape(place)


def dimensions(shape: Shape) -> str:
    return "x".join("?" if n == DYNAMIC else str(n) for n in shape) or "scalar"
