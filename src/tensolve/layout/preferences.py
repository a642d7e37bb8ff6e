"""Which layouts to try first. Solutions are rarely unique; this order finds fast ones.

Once one side of a constraint is known it has *wishes* for the other. The solver tries
the wish of the lowest ``Tier`` first, and among those the earliest constraint's.
"""

from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum

from tensolve.layout import named
from tensolve.layout.base import Layout, RuleError, Shape, divides, shape_gcd
from tensolve.layout.constraints import (
    Constraint,
    Equals,
    IsSupportedBroadcast,
    IsTransferable,
    IsTransferableTmemRegisters,
    IsValidMmaTiling,
    OneOf,
    PricedRelayout,
    Relayout,
)
from tensolve.layout.expressions import (
    CollapseShape,
    Expression,
    Operation,
    Reduce,
    Reshape,
    Transpose,
)
from tensolve.layout.memory import SWIZZLES, SMEMTransforms, TMEMLayout
from tensolve.layout.registers import Splat, Strided, Tiled, default_strided
from tensolve.layout.target import Target
from tensolve.layout.variables import ArrayType, Variable


class Tier(IntEnum):
    FORCED = 0  # nothing else can satisfy the constraint
    RELAYOUT = 1  # keeping a tiled layout spares a conversion
    GUESS = 2
    UNTILED_RELAYOUT = 3  # splat and strided layouts often lead nowhere
    UNTILED_GUESS = 4
    DEFAULT = 5


# The kinds of constraint that have wishes.
WISHFUL = (
    Equals,
    Relayout,
    OneOf,
    IsValidMmaTiling,
    IsSupportedBroadcast,
    IsTransferable,
)


def wishes(
    constraint: Constraint,
    side: int,
    other: Layout | None,
    multiple: Shape | None,
    target: Target,
) -> Iterator[tuple[Tier, Layout]]:
    """Layouts for the variable of operand ``side``, given the ``other`` operand.

    ``multiple`` is what that variable's tile must divide.
    """
    operand = constraint.operands[side]
    forced = isinstance(operand, Variable) and _is_forced(constraint, side, other)
    for value in _values(constraint, side, other, multiple, target):
        for layout in _preimages(operand, value):
            untiled = isinstance(layout, Splat | Strided)
            if forced:
                tier = Tier.FORCED
            elif isinstance(constraint, Relayout):
                tier = Tier.UNTILED_RELAYOUT if untiled else Tier.RELAYOUT
            else:
                tier = Tier.UNTILED_GUESS if untiled else Tier.GUESS
            yield tier, layout


def default(array: ArrayType) -> Layout | None:
    """The layout of an array that nothing has a wish for. It is never a splat."""
    if array.space == "reg":
        return default_strided(array.shape, array.bitwidth)
    if array.space == "smem":
        return SMEMTransforms()
    match array.shape, array.collective:
        case (128, _), bool():
            return named.tmem_default()
        case (64, columns), bool(collective) if columns % 16 == 0:
            family = named.tmem_m64_collective if collective else named.tmem_half_lane
            return family(columns)
    return None


def accumulators(target: Target) -> list[Tiled]:
    """The layouts that matrix products leave, the target's own first."""
    hopper = [named.WGMMA, named.WGMMA_TRANSPOSED]
    if target.arch[0] == 9:
        return hopper
    return [named.TCGEN05, named.TCGEN05_TRANSPOSED, *hopper]


def collective(shape: Shape) -> list[Tiled]:
    """M64_COLLECTIVE at the width of ``shape``, if there is one."""
    return [named.m64_collective(n) for n in shape[-1:] if n % 16 == 0]


def mma_tile(array: ArrayType, row_bytes: int) -> Shape | None:
    """8 rows of ``row_bytes``, flipped if the array is transposed."""
    width = 8 * row_bytes // array.bitwidth
    if len(array.shape) < 2 or not width:
        return None
    return (width, 8) if array.strides[-2] < array.strides[-1] else (8, width)


def with_swizzle(tile: Shape, array: ArrayType) -> SMEMTransforms:
    """A tile with the swizzle that is as wide as its rows, if one is."""
    minor = min(range(-len(tile), 0), key=lambda axis: (array.strides[axis], -axis))
    row_bytes = tile[minor] * array.bitwidth / 8
    return SMEMTransforms(tile, int(row_bytes) if row_bytes in SWIZZLES else None)


def tmem_layouts(columns: int, bitwidth: int) -> Iterator[TMEMLayout]:
    """The usual layouts of tensor memory: fully packed, then unpacked."""
    for packing in dict.fromkeys([max(32 // bitwidth, 1), 1]):
        yield named.tmem_default(packing)
        for family in named.tmem_half_lane, named.tmem_m64_collective:
            with suppress(RuleError):
                yield family(columns, packing)


def _is_forced(constraint: Constraint, side: int, other: Layout | None) -> bool:
    if isinstance(constraint, Relayout) and not isinstance(constraint, PricedRelayout):
        return constraint.strict and side == 1 and not isinstance(other, Splat)
    if isinstance(constraint, OneOf):
        return len(set(constraint.allowed)) == 1
    return isinstance(constraint, Equals)


def _values(
    constraint: Constraint,
    side: int,
    other: Layout | None,
    multiple: Shape | None,
    target: Target,
) -> Iterator[Layout]:
    """What a constraint would like one of its operands to be."""
    match constraint, constraint.operands[side]:
        case Equals() | Relayout(), _ if other is not None:
            yield other
        case OneOf(allowed=allowed), _:
            yield from allowed
        case IsValidMmaTiling(preferred=preferred), _:
            yield from preferred
        case IsSupportedBroadcast(), Variable(type=array) if side == 1:
            yield from _resized(other, array.shape)
        case IsTransferableTmemRegisters(shape=shape, bitwidth=bitwidth), _:
            if isinstance(other, TMEMLayout):
                yield from (named.TCGEN05, other.twin, named.TMEM_NATIVE, named.WGMMA)
                yield from collective(shape)
            elif isinstance(other, Tiled):
                yield from tmem_layouts(shape[1], bitwidth)
        case IsTransferable(), Variable(type=array):
            if isinstance(other, Tiled):
                yield from _swizzled_tiles(array, multiple, target)
            elif isinstance(other, SMEMTransforms) and other.tiling:
                yield from accumulators(target)
            elif isinstance(other, SMEMTransforms) and (strided := default(array)):
                yield strided


def _swizzled_tiles(
    array: ArrayType, multiple: Shape | None, target: Target
) -> Iterator[SMEMTransforms]:
    for swizzle in SWIZZLES:
        if (tile := mma_tile(array, swizzle)) and divides(tile, array.shape):
            tile = tile if multiple is None else shape_gcd(tile, multiple)
            if tile and (
                (layout := with_swizzle(tile, array)).swizzle or not target.swizzle
            ):
                yield layout


def _resized(layout: Layout | None, shape: Shape) -> Iterator[Layout]:
    if isinstance(layout, Splat):
        yield Splat(shape)
    elif isinstance(layout, Strided):
        with suppress(ValueError):
            yield Strided(shape, layout.vec_size)


def _preimages(operand: Expression, value: Layout) -> Iterator[Layout]:
    """Layouts for the variable in ``operand`` that make it evaluate to ``value``."""
    if isinstance(operand, Variable):
        yield value
    elif isinstance(operand, Operation):
        for layout in dict.fromkeys(_undo(operand, value)):
            with suppress(RuleError):
                if operand.apply(layout) == value:
                    yield from _preimages(operand.of, layout)


def _undo(operation: Operation, value: Layout) -> Iterator[Layout]:
    match operation, value:
        case Reduce(of=Variable(type=array)), Splat() | Strided():
            yield from _resized(value, array.shape)
        case Reduce(of=Variable(type=array)), Tiled():
            yield from (named.WGMMA, named.WGMMA_TRANSPOSED)
            yield from (named.TCGEN05, named.TCGEN05_TRANSPOSED, named.TMEM_NATIVE)
            yield from collective(array.shape)
        case Reshape(source_shape=shape), _:
            yield from _resized(value, shape)
        case Transpose(permutation=order), _:
            inverse = tuple(map(order.index, range(len(order))))
            if isinstance(layout := Transpose(value, inverse).apply(value), Layout):
                yield layout
        case CollapseShape(source_shape=shape), SMEMTransforms(tiling, swizzle):
            tile: list[int] = []
            for group, extent in zip(operation.groups(), tiling[::-1], strict=False):
                for axis in reversed(group):
                    tile.insert(0, max(min(extent, shape[axis]), 1))
                    extent //= tile[0]
            yield SMEMTransforms(tuple(tile), swizzle)
    yield value  # most operations leave some layouts as they are
