"""The two cost models: MimIR's lane slots, and the picoseconds that ``jit`` counts.

Costs are polynomials in the extents, or plain ints at known sizes.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from tensolve.symbolic import ExprLike, as_expr

# Fitted to two AVX2 cores; only their ratios decide anything. ``benchmarks/orders.py``
# checks the decisions against the clock.
TILE_OPERATION = 100
"""One vector multiply-add in a register tile."""
LOOP_OPERATION = 300
"""One vector multiply-add in a plain loop, with its loads from the cache."""
PACK, READ, WRITE = 50, 15, 50
"""One byte: of a matrix product's right operand, into a loop, and out of either."""
STREAM = 150
"""One element of a matrix product's left operand, which is read in place."""
PRODUCT_START, LOOP_START = 800_000, 200_000
CALL_START = 12_000_000
"""Of a routine of LAPACK, through Python."""

SHORT = 4
"""A product with a literal extent up to this is a plain loop."""
PADDED = 8
"""``jit`` compiles sizes up to this in. No larger one is padded, so that a number
costs what a name of that value does."""


class CostModel(Protocol):
    @property
    def nonempty(self) -> bool:
        """Whether the costs hold only where no extent is zero."""

    def product(self, x: ExprLike, y: ExprLike, z: ExprLike, across: bool) -> ExprLike:
        """x by y times y by z, which is read transposed if ``across``."""

    def scan(self, size: ExprLike) -> ExprLike:
        """What a new order adds for each partial product."""

    def check(self, size: ExprLike) -> ExprLike:
        """What a new order adds for its result."""


@dataclass(frozen=True)
class LaneSlots:
    """``x * y * z``, with the vectorised extent rounded up to whole vectors."""

    lanes: int
    pad_symbols: bool = False
    nonempty = False

    def product(self, x: ExprLike, y: ExprLike, z: ExprLike, across: bool) -> ExprLike:
        other, along = (z, y) if across else (y, z)
        if isinstance(along, int) or self.pad_symbols or along.constant is not None:
            along = (along + (self.lanes - 1)) // self.lanes * self.lanes
        return x * other * along

    def scan(self, size: ExprLike) -> ExprLike:
        return 0

    check = scan


@dataclass(frozen=True)
class Picoseconds:
    """Arithmetic, memory traffic and a charge for each kernel. ``kind`` is NumPy's."""

    kind: str
    itemsize: int
    vector_bytes: int = 32
    nonempty = True

    @property
    def lanes(self) -> int:
        return max(1, self.vector_bytes // self.itemsize)

    def product(self, x: ExprLike, y: ExprLike, z: ExprLike, across: bool) -> ExprLike:
        return self.batched(1, x, y, z)

    @lru_cache(maxsize=1 << 12, typed=True)  # noqa: B019 (the models are few)
    def batched(
        self, batch: ExprLike, rows: ExprLike, summed: ExprLike, columns: ExprLike
    ) -> ExprLike:
        left, right = batch * rows * summed, batch * summed * columns
        written = batch * rows * columns
        m, k, n = (as_expr(extent).constant for extent in (rows, summed, columns))
        if self.kind != "f" or any(x is not None and x <= SHORT for x in (m, k, n)):
            return self.loop(written * summed, left + right, written)
        area, lanes = rows * columns, self.lanes
        if m is not None and n is not None and max(m, n) <= PADDED:
            # The result is vectorised along whichever side wastes fewer lanes.
            area = min(m * (n + -n % lanes), (m + -m % lanes) * n)
        traffic = left * STREAM + (right * PACK + written * WRITE) * self.itemsize
        slots = batch * summed * area
        return slots * (TILE_OPERATION // lanes) + traffic + PRODUCT_START

    def scan(self, size: ExprLike) -> ExprLike:
        return size * (READ * self.itemsize) + LOOP_START if self.kind in "fc" else 0

    def check(self, size: ExprLike) -> ExprLike:
        return self.scan(size) + 2 * LOOP_START if self.kind in "fc" else 0

    def elementwise(self, size: ExprLike) -> ExprLike:
        """It fuses, and so moves no memory."""
        return size * (LOOP_OPERATION // 2 // self.lanes)

    def loop(self, count: ExprLike, read: ExprLike, written: ExprLike) -> ExprLike:
        traffic = (read * READ + written * WRITE) * self.itemsize
        return count * (LOOP_OPERATION // self.lanes) + traffic + LOOP_START

    def solve(self, order: ExprLike, sides: ExprLike, stack: ExprLike = 1) -> ExprLike:
        """NumPy's: it factorises, substitutes, and copies arrays to and fro."""
        arithmetic = order * order * (8 * order + 20 * sides)
        return stack * (arithmetic + 8000 * order * (order + sides)) + 6_000_000

    def pseudoinverse(self, rows: ExprLike, columns: ExprLike) -> ExprLike:
        """NumPy's, which takes singular vectors."""
        return 50 * rows * columns * (rows + columns + 1000) + 4 * CALL_START

    def triangle(self, rows: ExprLike, summed: ExprLike, columns: ExprLike) -> ExprLike:
        """What a product saves if its result or a factor is only a triangle."""
        return rows * summed * columns * (TILE_OPERATION // self.lanes // 3)

    def factors(self, order: ExprLike, is_triangular: bool) -> ExprLike:
        """Between the costs of LU and of Cholesky's, with the test of the condition."""
        if is_triangular:
            return 400 * order * order + 6 * CALL_START
        return order * order * (5 * order + 3000) + 10 * CALL_START

    def substitution(
        self, order: ExprLike, sides: ExprLike, triangles: int
    ) -> ExprLike:
        each = order * order * (sides * (3 * TILE_OPERATION // 4 // self.lanes) + 100)
        return triangles * each + 1500 * order * sides + 2 * CALL_START

    def inversion(self, order: ExprLike, is_triangular: bool) -> ExprLike:
        """From the factors."""
        cubic = order * (4 if is_triangular else 16)
        return order * order * (cubic + 8000) + 5 * CALL_START
