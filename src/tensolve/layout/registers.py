"""Layouts of arrays held in the registers of 128 threads: 4 warps of 32 lanes.

Each maps both ways between an element's index and the ``Holder``s that keep it.
"""

from dataclasses import dataclass
from math import prod
from operator import index as as_int

from tensolve.layout.base import (
    THREADS,
    Layout,
    Shape,
    as_shape,
    checked_index,
    normalize,
    ravel,
    unravel,
)
from tensolve.layout.tiling import Holder, TiledBase


@dataclass(frozen=True)
class Splat(Layout):
    """All elements share one value, which every thread holds."""

    shape: Shape

    def __post_init__(self) -> None:
        normalize(self, "shape")

    def fits(self, shape: Shape) -> bool:
        return tuple(shape) == self.shape

    def holders(self, index: Shape) -> list[Holder]:
        checked_index(index, self.shape)
        return [Holder(thread, 0) for thread in range(THREADS)]


@dataclass(frozen=True)
class Strided(Layout):
    """The flattened array in runs of ``vec_size``, dealt to the threads in turn."""

    shape: Shape
    vec_size: int

    def __post_init__(self) -> None:
        normalize(self, "shape", "vec_size")
        if self.vec_size < 1 or prod(self.shape) % (THREADS * self.vec_size):
            raise ValueError(
                f"the shape {self.shape} does not deal out to {THREADS} threads "
                f"in runs of {self.vec_size}"
            )

    def fits(self, shape: Shape) -> bool:
        return tuple(shape) == self.shape

    def registers(self) -> int:
        return prod(self.shape) // (THREADS * self.vec_size)

    def element(self, holder: Holder) -> Shape:
        thread, register, item = holder
        radices = self.registers(), THREADS, self.vec_size
        return unravel(ravel((register, thread, item), radices), self.shape)

    def holders(self, index: Shape) -> list[Holder]:
        run, item = divmod(ravel(index, self.shape), self.vec_size)
        return [Holder(run % THREADS, run // THREADS, item)]


class Tiled(TiledBase):
    """Nested tiles, whose positions number the warps, lanes, registers and vector."""


RegisterLayout = Splat | Strided | Tiled


def strided_layouts(shape: Shape, bitwidth: int) -> list[Strided]:
    """The layouts whose runs fill whole bytes, from 64 bits down by halving."""
    shape, bitwidth = as_shape(shape), as_int(bitwidth)
    per_thread, rest = divmod(prod(shape), THREADS)
    run = 0 if rest else min(max(64 // bitwidth, 1), per_thread)
    runs = [run >> halvings for halvings in range(run.bit_length())]
    return [
        Strided(shape, run)
        for run in runs
        if per_thread % run == 0 and run * bitwidth % 8 == 0
    ]


def default_strided(shape: Shape, bitwidth: int) -> Strided | None:
    return next(iter(strided_layouts(shape, bitwidth)), None)
