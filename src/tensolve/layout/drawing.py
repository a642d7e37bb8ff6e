"""Pictures of layouts: a grid of labelled, coloured cells, for SVG or a terminal.

A register layout shows who holds each element, in one hue per warp. A shared-memory
layout shows the banks of each 16 bytes, in one hue per group of four banks.
"""

from collections.abc import Callable
from colorsys import hls_to_rgb
from dataclasses import dataclass
from html import escape
from math import gcd, prod
from operator import index as as_int
from typing import TYPE_CHECKING, NamedTuple

from tensolve.layout.base import (
    THREADS,
    WARPS,
    Layout,
    Shape,
    as_shape,
    dimensions,
    row_major,
    unravel,
)
from tensolve.layout.memory import (
    BANK_BYTES,
    CHUNK_BYTES,
    LINE_BYTES,
    SMEMTransforms,
    TMEMLayout,
)
from tensolve.layout.registers import Splat, Strided
from tensolve.layout.tiling import Holder, TiledBase

if TYPE_CHECKING:
    from rich.text import Text

MAX_CELLS = 1 << 14
WRAP = 8  # cells per line, for an array of one dimension


class TooLarge(ValueError):
    """The picture would have too many cells to read."""


class Cell(NamedTuple):
    label: str
    colour: str


@dataclass(frozen=True)
class Drawing:
    """Row and column labels are the index of a cell's first element."""

    title: str
    legend: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]

    def _widths(self) -> tuple[int, int]:
        """Characters in a row's label and in a cell."""
        labels = [cell.label for _, cells in self.rows for cell in cells]
        margin = max(len(label) for label, _ in self.rows)
        return margin + 1, max(map(len, labels + self.columns)) + 1

    def __rich__(self) -> "Text":
        from rich.text import Text

        margin, width = self._widths()
        text = Text(no_wrap=True)
        text.append(f"{self.title}\n", "bold")
        text.append(f"{self.legend}\n\n")
        text.append(" " * margin + "".join(c.rjust(width) for c in self.columns), "dim")
        for label, cells in self.rows:
            text.append(f"\n{label:>{margin - 1}} ", "dim")
            for cell in cells:
                text.append(cell.label.rjust(width), f"#000000 on {cell.colour}")
        return text

    def __str__(self) -> str:
        return self.__rich__().plain

    def svg(self) -> str:
        glyph, line = 7, 16  # pixels, at a font size of 11
        margin, width = (glyph * (characters + 1) for characters in self._widths())
        top = 4 * line

        def text(x: int, y: int, anchor: str, content: str) -> str:
            return (
                f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'
            )

        parts = [
            text(4, line, "start", self.title),
            text(4, 2 * line, "start", self.legend),
        ]
        for column, label in enumerate(self.columns):
            parts.append(
                text(margin + column * width + width // 2, top - 4, "middle", label)
            )
        for row, (label, cells) in enumerate(self.rows):
            y = top + row * line
            parts.append(text(margin - 4, y + 12, "end", label))
            for column, cell in enumerate(cells):
                x = margin + column * width
                parts.append(
                    f'<rect x="{x}" y="{y}" width="{width - 1}" height="{line - 1}" '
                    f'fill="{cell.colour}"/>'
                )
                parts.append(text(x + width // 2, y + 12, "middle", cell.label))
        caption = glyph * max(len(self.title), len(self.legend))
        across = max(margin + width * len(self.columns), caption) + 8
        down = top + line * len(self.rows) + 8
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{across}" height="{down}" '
            f'viewBox="0 0 {across} {down}" font-family="monospace" font-size="11">\n'
            '<rect width="100%" height="100%" fill="white"/>\n'
            + "\n".join(parts)
            + "\n</svg>\n"
        )

    _repr_svg_ = svg


def draw(
    layout: Layout, shape: Shape | None = None, bitwidth: int | None = None
) -> Drawing:
    """A picture of ``layout`` on an array of ``shape``, by default one tile.

    ``bitwidth`` matters to shared memory alone. By default a tile's row is one
    swizzle wide, or else elements have 16 bits.
    """
    shape = None if shape is None else as_shape(shape)
    if isinstance(layout, SMEMTransforms):
        bits = None if bitwidth is None else as_int(bitwidth)
        return _draw_banks(layout, shape, bits)
    assert isinstance(layout, Splat | Strided | TiledBase)
    whole = shape or (
        layout.base_tile if isinstance(layout, TiledBase) else layout.shape
    )
    if not layout.fits(whole):
        raise ValueError(f"{layout} does not fit the shape {dimensions(whole)}")
    if isinstance(layout, TiledBase):
        vector = layout.positions[layout.vector_dim]
        run = vector.extent if (vector.axis, vector.step) == (-1, 1) else 1
        copies = layout.replication
    elif isinstance(layout, Strided):
        run, copies = gcd(layout.vec_size, whole[-1]), 1
    else:
        run, copies = prod(whole[-1:]), THREADS

    def cell(index: Shape) -> Cell:
        if isinstance(layout, TiledBase):
            return _holder_cell(layout.holders(index, whole)[0])
        return _holder_cell(layout.holders(index)[0])

    holder = "row" if isinstance(layout, TMEMLayout) else "thread"
    legend = "row:column" if isinstance(layout, TMEMLayout) else "thread:register"
    legend += f" of each {run} elements" if run > 1 else " of each element"
    if copies > 1:
        legend += f"; the first of {copies} {holder}s that hold it"
    return _grid(f"{layout} on {dimensions(whole)}", legend, whole, run, cell)


def _holder_cell(holder: Holder) -> Cell:
    lightness = 0.88 - 0.05 * (holder.lane % 4) - 0.04 * (holder.lane // 4 % 2)
    colour = _colour(holder.warp / WARPS, lightness)
    return Cell(f"{holder.thread}:{holder.register}", colour)


def _draw_banks(
    layout: SMEMTransforms, shape: Shape | None, bitwidth: int | None
) -> Drawing:
    row_bits = 8 * (layout.swizzle or LINE_BYTES)
    if bitwidth is None and layout.tiling and layout.swizzle:
        bitwidth = row_bits // layout.tiling[-1]
    bits = bitwidth or 16
    whole = shape or layout.tiling or (8, max(row_bits // bits, 1))
    if not layout.fits(whole, row_major(whole), bits):
        raise ValueError(f"{layout} does not fit {dimensions(whole)} at {bits} bits")
    run = gcd(max(8 * CHUNK_BYTES // bits, 1), (layout.tiling or whole)[-1])

    def cell(index: Shape) -> Cell:
        start = layout.address(index, whole, bits)
        first, last = (
            byte % LINE_BYTES // BANK_BYTES
            for byte in (start, start + (run * bits - 1) // 8)
        )
        hue = start % LINE_BYTES // CHUNK_BYTES * CHUNK_BYTES / LINE_BYTES
        return Cell(
            f"{first}-{last}" if last != first else f"{first}", _colour(hue, 0.8)
        )

    title = f"{layout} on {dimensions(whole)}, {bits} bits"
    return _grid(title, f"banks of each {run} elements", whole, run, cell)


def _grid(
    title: str, legend: str, shape: Shape, run: int, cell: Callable[[Shape], Cell]
) -> Drawing:
    if (count := prod(shape) // run) > MAX_CELLS:
        raise TooLarge(f"a drawing has at most {MAX_CELLS} cells, not {count}")
    width = shape[-1] if len(shape) > 1 else min(WRAP, count) * run
    rows = []
    for first in range(0, prod(shape), width):
        flat = range(first, min(first + width, prod(shape)), run)
        label = unravel(first, shape)[: max(len(shape) - 1, 1)]
        cells = [cell(unravel(element, shape)) for element in flat]
        rows.append((",".join(map(str, label)), cells))
    return Drawing(title, legend, [str(n) for n in range(0, width, run)], rows)


def _colour(hue: float, lightness: float) -> str:
    channels = hls_to_rgb((hue + 0.58) % 1, lightness, 0.7)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)
