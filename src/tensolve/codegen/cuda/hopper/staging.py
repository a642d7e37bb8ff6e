"""Results that leave through shared memory, so that the copy engine stores them.

A consumer fills one of its two buffers while the other is still being read.
"""

from __future__ import annotations

from collections.abc import Sequence

from tensolve.codegen.cuda.hopper import ptx
from tensolve.codegen.cuda.hopper.block import Block, Corner
from tensolve.codegen.cuda.hopper.design import CONSUMERS, STAGING_BYTES
from tensolve.codegen.cuda.hopper.layouts import RegisterTile, SharedTile, by_thread
from tensolve.codegen.cuda.hopper.rings import TILE_ALIGNMENT
from tensolve.codegen.ir import U32, Value, Variable
from tensolve.graph.dtypes import is_half
from tensolve.kernel.nodes import Write
from tensolve.layout import Holder
from tensolve.layout.base import LANES, THREADS

_MATRIX_ROWS = 8
_MATRICES = 4


class Staging:
    """For the consumer ``number``, in which this thread is ``thread``."""

    def __init__(self, block: Block, number: Value, thread: Value) -> None:
        self.block, self._number, self._thread = block, number, thread
        size = 2 * STAGING_BYTES
        self._start = block.builder.reserve(CONSUMERS * size, TILE_ALIGNMENT)
        self._buffer = Variable(number * size)

    def store(
        self, write: Write, corner: Corner, chunk: Sequence[Sequence[Value]]
    ) -> None:
        """Send off some columns, given register by register."""
        builder, function = self.block.builder, self.block.function
        matrix, name = self.block.results[write]
        tile = self.block.answer.shared(name)
        held = self.block.answer.registers(f"{name} in registers")
        start = builder.shared_address(self._buffer.get() + self._start).resize(U32)
        self._buffer.set(self._buffer.get() ^ STAGING_BYTES)
        if tile.bits == 16:
            words = [_word(write, register) for register in chunk]
            self._store_matrices(start, tile, held, words)
        else:
            self._store_registers(start, tile, held, chunk)
        ptx.instruction(function, "fence.proxy.async.shared::cta;")
        # Past the barrier, everyone may write to the other buffer.
        self._await_stores(".read")
        ptx.instruction(function, f"bar.sync $0, {THREADS};", self._number + 1)
        tensor_map = builder.frame.parameter(matrix.boxes(tile))
        with function.when(self._thread.eq(0)):
            for column in tile.panel_columns:
                address = start + tile.address((0, column))
                ptx.store_box(address, tensor_map, matrix.corner(corner, column))
            ptx.instruction(function, "cp.async.bulk.commit_group;")

    def finish(self) -> None:
        """Shared memory must outlast the stores."""
        self._await_stores("")

    def _await_stores(self, qualifier: str) -> None:
        text = f"@$0 cp.async.bulk.wait_group{qualifier} 0;"
        ptx.instruction(self.block.function, text, self._thread.eq(0))

    def _store_matrices(
        self, start: Value, tile: SharedTile, held: RegisterTile, words: Sequence[Value]
    ) -> None:
        def row_start(thread: int) -> int:
            """Each register is a matrix, and a lane names one row of one of them."""
            lane = thread % LANES
            register, row = divmod(lane, _MATRIX_ROWS)
            holder = Holder(thread - lane + row * LANES // _MATRIX_ROWS, register)
            return tile.address(held.index(holder))

        mine = by_thread(self._thread, row_start)
        for first in range(0, len(words), _MATRICES):
            address = start + (mine ^ tile.address(held.registers[first][0]))
            ptx.store_matrices(address, words[first : first + _MATRICES])

    def _store_registers(
        self,
        start: Value,
        tile: SharedTile,
        held: RegisterTile,
        chunk: Sequence[Sequence[Value]],
    ) -> None:
        mine = by_thread(self._thread, lambda x: tile.address(held.index(Holder(x, 0))))
        for (index, *_), values in zip(held.registers, chunk, strict=False):
            ptx.store_shared(start + (mine ^ tile.address(index)), values)


def _word(write: Write, pair: Sequence[Value]) -> Value:
    if is_half(write.dtype):
        return ptx.word(write.dtype, *pair)
    low, high = (value.resize(U32) for value in pair)
    return low & 0xFFFF | high << 16
