"""A report for a terminal of 80 columns."""

from __future__ import annotations

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tensolve.report.blocks import (
    Block,
    Card,
    Code,
    Outline,
    Paragraph,
    Pictures,
    Table,
    printable,
)
from tensolve.report.wording import some

WIDTH = 80

_CONSOLE = Console(file=io.StringIO(), width=WIDTH)
_LABEL_WIDTH = 9
_MOST_TITLES = 8


def text(outline: Outline, unfolds: bool) -> str:
    parts = [_heading(outline.title, "="), *map(_block, outline.summary)]
    for title, blocks in (*outline.sections, *(outline.folded if unfolds else ())):
        first, *others = filter(None, map(_block, blocks))
        parts += [_heading(title, "-") + first, *others]
    if outline.folded and not unfolds:
        titles = some([title for title, _ in outline.folded], _MOST_TITLES, "; ")
        parts.append(_block(Paragraph(f"report.details() also has: {titles}.")))
    return "\n\n".join("\n".join(lines) for lines in parts)


def _heading(title: str, rule: str) -> list[str]:
    lines = list(_wrap("", title))
    return [*lines, rule * max(map(cell_len, lines))]


def _block(block: Block) -> list[str]:
    match block:
        case Paragraph():
            return list(_wrap("", block.text))
        case Card():
            fields = (_wrap(f"  {k:{_LABEL_WIDTH}}", v) for k, v in block.fields)
            return [*_wrap("", block.title), *(x for lines in fields for x in lines)]
        case Table():
            rows = _align([block.headings, *block.rows])
            return [line for row in rows for line in _wrap("", row)]
        case Code():
            margins = _align([(x.label, x.time, x.number) for x in block.lines])
            pairs = zip(margins, block.lines, strict=True)
            lines = (_wrap(f"  {at} | ", x.text, bool(x.label)) for at, x in pairs)
            return [*_wrap("", block.title), *(x for each in lines for x in each)]
        case Pictures():
            return []
        case _:
            assert_never(block)


def _align(rows: Sequence[Sequence[str]]) -> Iterable[str]:
    """The first column is flush left. One that is all empty takes no room."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = enumerate(zip(row, widths, strict=True))
        yield "  ".join(
            cell.ljust(width) if at == 0 else cell.rjust(width)
            for at, (cell, width) in cells
            if width
        )


def _wrap(margin: str, words: str, is_whole: bool = True) -> Iterator[str]:
    """The margin stands before the first line, and as much space before the rest."""
    room, rich = WIDTH - len(margin), Text(printable(words))
    if not is_whole and rich.cell_len > room:
        rich.truncate(room - 3, overflow="crop")
        rich.append("...")
    for at, line in enumerate(rich.wrap(_CONSOLE, room, overflow="fold")):
        yield ((" " * len(margin) if at else margin) + line.plain).rstrip()
