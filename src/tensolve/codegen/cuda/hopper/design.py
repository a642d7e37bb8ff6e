"""How a group of products is cut into tiles.

A block takes ``ROWS`` rows at a time. One axis may be *swept*, a tile after another;
every other axis fits one tile, so what follows it stays in registers.
"""

from __future__ import annotations

from dataclasses import dataclass

from tensolve.codegen.cuda.hopper.chunks import STAGING_ROW_BYTES, folds_over
from tensolve.codegen.cuda.hopper.online import Weight
from tensolve.codegen.cuda.hopper.stitch import Stitched
from tensolve.codegen.geometry import blocks
from tensolve.codegen.nest import Indexing
from tensolve.kernel.nodes import Product, Value
from tensolve.symbolic import ONE, Expr, Loop, product

CONSUMERS = 2
"""Warpgroups that multiply. One more only loads."""
CONSUMER_ROWS = 64
ROWS = CONSUMERS * CONSUMER_ROWS
FACTOR_BYTES = 2
STAGING_BYTES = CONSUMER_ROWS * STAGING_ROW_BYTES
"""Each consumer has two buffers of this size, through which results leave."""

_ROOM_FOR_BARRIERS = 1024


@dataclass(frozen=True)
class Stage:
    """One product, in tiles ``width`` wide and ``depth`` deep.

    ``slots`` tiles of its right factor can be in flight. With ``is_ragged``, a
    tile's last columns may lie past the end, and must stay out of what is summed.
    """

    product: Product
    width: int
    depth: int
    slots: int = 1
    is_ragged: bool = True

    @property
    def axis(self) -> Loop:
        return self.product.columns[0]


@dataclass(frozen=True)
class Design:
    """``row`` runs the loops ``row_loops`` as one, by ``indexing``.

    With ``is_spread`` each block takes one tile of the swept axis. With ``held_slots``
    the first left factor is loaded whole, once for a sweep; otherwise it streams
    through the slots of the right one.
    """

    group: Stitched
    indexing: Indexing
    batch: tuple[Loop, ...]
    row: Loop
    row_loops: tuple[Loop, ...]
    stages: tuple[Stage, ...] = ()
    swept: int | None = None
    is_spread: bool = False
    held_slots: int = 0

    @property
    def row_tiles(self) -> Expr:
        return blocks(self.row.extent, ROWS)

    @property
    def all_row_tiles(self) -> Expr:
        """Those of every batch together."""
        return product(loop.extent for loop in self.batch) * self.row_tiles

    @property
    def column_tiles(self) -> Expr:
        """Among how many blocks a tile of rows is shared."""
        first = self.stages[0]
        return blocks(first.axis.extent, first.width) if self.is_spread else ONE

    @property
    def items(self) -> Expr:
        return self.all_row_tiles * self.column_tiles

    @property
    def weights(self) -> list[Weight]:
        return [value for value in self.group.values if isinstance(value, Weight)]

    @property
    def kind(self) -> str:
        if len(self.stages) == 1:
            return "wgmma reduction" if self.group.folds else "wgmma product"
        return "wgmma attention" if self.weights else "wgmma chain"

    def is_looped(self, number: int) -> bool:
        """Whether one item runs through all the tiles of a stage."""
        return number == self.swept and not self.is_spread

    def follows_sweep(self, number: int) -> bool:
        """Whether a stage's product grows with each tile of the stage before."""
        return number > 0 and self.is_looped(number - 1)

    def roots(self, number: int) -> list[Value]:
        """What is made of a stage's tile: folds, writes and the next left factor."""
        return stage_roots(self.group, number)

    @property
    def shared_bytes(self) -> int:
        first = self.stages[0]
        left_slots = self.held_slots or first.slots
        elements = left_slots * ROWS * first.depth
        elements += sum(x.slots * x.width * x.depth for x in self.stages)
        staging = 2 * CONSUMERS * STAGING_BYTES
        return elements * FACTOR_BYTES + staging + _ROOM_FOR_BARRIERS


def stage_roots(group: Stitched, number: int) -> list[Value]:
    axis = group.axes[number]
    return [
        *(fold for fold in group.folds if folds_over(fold, axis)),
        *(write for write in group.writes if axis in write.loops),
        *(each.left for each in group.products[number + 1 : number + 2]),
    ]
