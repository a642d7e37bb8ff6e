"""The unknowns: a variable stands for the layout of one array."""

from collections.abc import Hashable
from dataclasses import dataclass
from operator import index
from typing import Literal, NamedTuple

from tensolve.layout.base import (
    Layout,
    RuleError,
    Shape,
    as_shape,
    dimensions,
    row_major,
)
from tensolve.layout.memory import SMEMTransforms, TMEMLayout
from tensolve.layout.registers import RegisterLayout

Space = Literal["reg", "smem", "tmem"]

SPACE_NAMES: dict[Space, str] = {
    "reg": "registers",
    "smem": "shared memory",
    "tmem": "tensor memory",
}


def space_of(layout: Layout) -> Space:
    if isinstance(layout, SMEMTransforms):
        return "smem"
    return "tmem" if isinstance(layout, TMEMLayout) else "reg"


class ArrayType(NamedTuple):
    """All that decides which layouts an array can take, and which it prefers.

    ``collective`` is None except on the allocation of a tensor-memory array.
    """

    space: Space
    shape: Shape
    bitwidth: int
    strides: Shape = ()
    collective: bool | None = None

    def check_space(self, layout: Layout) -> None:
        if space_of(layout) != self.space:
            raise RuleError(f"{layout} is no layout for {SPACE_NAMES[self.space]}")

    def admits(self, layout: Layout) -> bool:
        """Whether ``layout`` is a valid assignment."""
        self.check_space(layout)
        if isinstance(layout, SMEMTransforms):
            return layout.fits(self.shape, self.strides, self.bitwidth)
        assert isinstance(layout, RegisterLayout | TMEMLayout)
        return layout.fits(self.shape)

    def __str__(self) -> str:
        where = SPACE_NAMES[self.space]
        return f"{dimensions(self.shape)}, {self.bitwidth} bits, in {where}"


@dataclass(eq=False, slots=True)
class Variable:
    """Each one is a different unknown; ``key`` only names it."""

    key: Hashable
    type: ArrayType

    def __str__(self) -> str:
        return str(self.key)


def in_registers(key: Hashable, shape: Shape, bitwidth: int) -> Variable:
    """A variable for an array in registers."""
    return Variable(key, ArrayType("reg", as_shape(shape), _width(bitwidth)))


def in_smem(
    key: Hashable, shape: Shape, bitwidth: int, strides: Shape | None = None
) -> Variable:
    """A variable for an array in shared memory, by default packed and row-major."""
    shape = as_shape(shape)
    strides = row_major(shape) if strides is None else as_shape(strides)
    if len(strides) != len(shape):
        raise ValueError(f"the strides {strides} do not match the shape {shape}")
    return Variable(key, ArrayType("smem", shape, _width(bitwidth), strides))


def in_tmem(
    key: Hashable, shape: Shape, bitwidth: int, collective: bool | None = None
) -> Variable:
    """A variable for an array in tensor memory; an allocation states ``collective``."""
    array = ArrayType("tmem", as_shape(shape), _width(bitwidth), (), collective)
    return Variable(key, array)


def _width(bitwidth: int) -> int:
    if index(bitwidth) < 1:
        raise ValueError(f"an element cannot have {bitwidth} bits")
    return index(bitwidth)
