"""Whether a warp can move a tiled register layout to or from shared memory, and fast.

Splitting the register tiling over the array's addresses gives each position as
pieces, (extent, stride) in elements. An ``Access`` sorts those pieces by role, and
every check here reads only that.
"""

from collections.abc import Iterable, Sequence
from itertools import product
from math import gcd, prod
from typing import NamedTuple

from tensolve.layout.base import LANES, RuleError, Shape
from tensolve.layout.memory import (
    BANK_BYTES,
    CHUNK_BYTES,
    LINE_BYTES,
    SWIZZLES,
    Piece,
    SMEMTransforms,
    swizzled,
)
from tensolve.layout.registers import Tiled

Digit = list[Piece]  # most significant first, without pieces of extent one


# For each swizzle and width of a bank: the bank of each byte, until they repeat.
BANK_OF = {
    (swizzle, width): [
        swizzled(address, swizzle) % LINE_BYTES // width
        for address in range(LINE_BYTES * (swizzle or CHUNK_BYTES) // CHUNK_BYTES)
    ]
    for swizzle in (*SWIZZLES, None)
    for width in range(1, BANK_BYTES + 1)
}


class Access(NamedTuple):
    """One instruction's view of memory. A replicated lane digit has stride zero."""

    vector: Digit
    lanes: list[Digit]
    warps: Digit
    registers: Digit
    bitwidth: int
    swizzle: int | None


def can_transfer(
    smem: SMEMTransforms,
    layout: Tiled,
    shape: Shape,
    strides: Shape,
    bitwidth: int,
    *,
    optimized: bool,
    blackwell: bool,
) -> bool:
    """Whether plain or matrix loads and stores can do it; if ``optimized``, fast."""
    if not layout.fits(shape):
        raise RuleError(f"{layout} does not fit the shape {shape}")
    if layout.vector_length * bitwidth % 8:
        raise RuleError(f"a vector of {layout} at {bitwidth} bits is no whole byte")
    access = _access(smem, layout, shape, strides, bitwidth)
    if _is_addressable(access) and (
        not optimized or (_is_aligned(access) and _Banks(access).can_be_free())
    ):
        return True
    # The row form of a matrix access admits nothing that a plain one does not.
    column = _column_form(access, blackwell)
    if column is None or not _is_addressable(column):
        return False
    if (transposed := _transposed(access)) is None:
        return False
    return not optimized or (_is_aligned(column) and _Banks(transposed).are_free())


def _access(
    smem: SMEMTransforms, layout: Tiled, shape: Shape, strides: Shape, bitwidth: int
) -> Access:
    packed = SMEMTransforms(smem.tiling or shape)
    digits = [
        [piece for piece in digit if piece.extent > 1]
        for digit in packed.pieces(shape, strides)
    ]
    for tile in layout.tiles:
        for index, extent in enumerate(tile, len(digits) - len(tile)):
            digits[index], inner = _divide(digits[index], extent)
            digits.append(inner)
    taken = {*layout.warp_dims, *layout.lane_dims, layout.vector_dim}
    return Access(
        digits[layout.vector_dim],
        [
            digits[dim] if isinstance(dim, int) else [Piece(dim.times, 0)]
            for dim in layout.lane_dims
        ],
        _flat(digits[dim] for dim in layout.warp_dims if isinstance(dim, int)),
        _flat(digits[dim] for dim in range(-len(digits), 0) if dim not in taken),
        bitwidth,
        smem.swizzle,
    )


def _flat(digits: Iterable[Digit]) -> Digit:
    return [piece for digit in digits for piece in digit]


def _size(digit: Digit) -> int:
    return prod(piece.extent for piece in digit)


def _divide(digit: Digit, extent: int) -> tuple[Digit, Digit]:
    """Cut a digit in two, the less significant of which counts to ``extent``."""
    outer, inner = digit.copy(), Digit()
    while extent > 1:
        size, stride = outer.pop()
        if max(size, extent) % min(size, extent):
            raise RuleError(f"tiles of extents {size} and {extent} do not nest")
        if size > extent:
            outer.append(Piece(size // extent, stride * extent))
            size = extent
        inner.insert(0, Piece(size, stride))
        extent //= size
    return outer, inner


def _other_strides(access: Access) -> list[int]:
    pieces = _flat([*access.lanes, access.warps, access.registers])
    return [piece.stride for piece in pieces]


def _is_addressable(access: Access) -> bool:
    """Every vector is contiguous and aligned, and no swizzle tears one apart."""
    length = _size(access.vector)
    if length > 1 and access.vector != [Piece(length, 1)]:
        return False
    if any(stride % length for stride in _other_strides(access)):
        return False
    return not access.swizzle or 8 * CHUNK_BYTES % (length * access.bitwidth) == 0


def _is_aligned(access: Access) -> bool:
    """A conservative test that one instruction moves each vector."""
    length = _size(access.vector)
    if length * access.bitwidth > 8 * CHUNK_BYTES or access.bitwidth > 32:
        return False
    alignment = gcd(*_other_strides(access))
    return alignment < length or 8 * CHUNK_BYTES // access.bitwidth % alignment == 0


def _column_form(access: Access, blackwell: bool) -> Access | None:
    """For a transposing ldmatrix or stmatrix, eight lanes play the vector's part."""
    if access.bitwidth not in ((8, 16) if blackwell else (16,)):
        return None
    if _size(access.vector) * access.bitwidth != 32 or len(access.lanes) != 2:
        return None
    first, last = access.lanes
    if first != [Piece(8, 1)]:
        return None
    return access._replace(vector=first, lanes=[last, access.vector])


def _transposed(access: Access) -> Access | None:
    """How the banks see the column form: as 32-bit words down the columns."""
    last = access.lanes[-1]
    if access.bitwidth == 16:
        lanes = [last, access.vector, [Piece(4, 2)]]
        return access._replace(vector=[Piece(2, 1)], lanes=lanes)
    high, low = _divide(last, 2)
    for index, (extent, stride) in enumerate(registers := access.registers):
        if stride == 8 and extent % 2 == 0:
            others = [*registers[:index], *registers[index + 1 :]]
            return access._replace(
                vector=[Piece(4, 1)],
                lanes=[low, access.vector, [Piece(2, 8)], [Piece(2, 4)]],
                registers=[*others, *high, Piece(extent // 2, 16)],
            )
    return None


def _offsets(digit: Digit) -> list[int]:
    offsets = [0]
    for extent, stride in digit:
        offsets = [base + i * stride for base in offsets for i in range(extent)]
    return offsets


class _Banks:
    """The banks in which the lanes of one warp start, for each of its registers."""

    def __init__(self, access: Access) -> None:
        self.access = access
        vector_bytes = _size(access.vector) * access.bitwidth // 8
        bank_bytes = min(vector_bytes, BANK_BYTES)
        self.bank_of = BANK_OF[access.swizzle, bank_bytes]
        self.bank_row = max(LANES * 8 * bank_bytes // access.bitwidth, 1)  # elements
        # A wide vector is served in several passes, each for some consecutive lanes.
        width = LANES // max(vector_bytes // BANK_BYTES, 1)
        lanes = list(enumerate(_offsets(_flat(access.lanes))))
        self.passes = [
            {offset: lane for lane, offset in reversed(lanes[first : first + width])}
            for first in range(0, LANES, width)
        ]
        # Addresses this many elements apart fall in the same bank, swizzled or not.
        bits = 8 * len(self.bank_of)
        self.period = bits // gcd(access.bitwidth, bits)

    def _cycle(self, stride: int) -> int:
        return self.period // gcd(stride, self.period)

    def _bases(self, registers: Sequence[Piece]) -> set[int]:
        """The offsets of the registers, as far as the banks can tell them apart."""
        bases = {0}
        for extent, stride in registers:
            covered, count = 1, min(extent, self._cycle(stride))
            while covered < count:  # by doubling, since both may be in the hundreds
                steps = min(covered, count - covered)
                bases |= {(base + steps * stride) % self.period for base in bases}
                covered += steps
        return bases

    def _are_free(self, bases: Iterable[int], lane_bit: int, shift: int) -> bool:
        """No conflict at any base, with the lanes that have ``lane_bit`` shifted."""
        bitwidth, bank_of = self.access.bitwidth, self.bank_of
        cycle = len(bank_of)
        for lanes in self.passes:
            offsets = [o + shift if lane & lane_bit else o for o, lane in lanes.items()]
            for base in bases:
                banks = {bank_of[(base + o) * bitwidth // 8 % cycle] for o in offsets}
                if len(banks) < len(offsets):
                    return False
        return True

    def are_free(self) -> bool:
        return self._are_free(self._bases(self.access.registers), 0, 0)

    def can_be_free(self) -> bool:
        """Lanes with one bit set may rotate one register position by a constant."""
        if self.are_free():
            return True
        registers = self.access.registers
        for index, (extent, stride) in enumerate(registers):
            if stride % self.bank_row == 0:
                continue  # as in JAX, although a swizzle might tell these apart
            others = [*registers[:index], *registers[index + 1 :]]
            firsts = self._bases(others)
            amounts = range(1, min(extent, self._cycle(stride) + 1))
            for amount, lane_bit in product(amounts, (1, 2, 4, 8, 16)):
                if not self._are_free(firsts, lane_bit, amount * stride):
                    continue
                # The last registers of the position wrap around to its first ones.
                wrap = (extent - amount) * stride
                early = self._bases([*others, Piece(extent - amount, stride)])
                late = [b + wrap for b in self._bases([*others, Piece(amount, stride)])]
                if self._are_free(early, lane_bit, amount * stride) and self._are_free(
                    late, lane_bit, -wrap
                ):
                    return True
        return False
