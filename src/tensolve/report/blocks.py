"""What a report is set from. Every string in a block is text, never markup."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


@dataclass(frozen=True)
class Paragraph:
    text: str
    is_aside: bool = False


@dataclass(frozen=True)
class Card:
    """Labelled values under a title."""

    title: str
    fields: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    """Every column but the first holds figures."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


class CodeLine(NamedTuple):
    """``hue`` numbers the kernel whose colour the line takes, if there is one."""

    number: str
    label: str
    time: str
    text: str
    hue: int | None


@dataclass(frozen=True)
class Code:
    title: str
    lines: Sequence[CodeLine]


@dataclass(frozen=True)
class Pictures:
    """Only a page shows them, so only a page asks for the captions and their SVG."""

    draw: Callable[[], Sequence[tuple[str, str]]]


Block: TypeAlias = Paragraph | Card | Table | Code | Pictures
Section: TypeAlias = tuple[str, Sequence[Block]]


@dataclass(frozen=True)
class Outline:
    """The ``folded`` sections come last, and are shown only on request."""

    title: str
    summary: Sequence[Block]
    sections: Sequence[Section]
    folded: Sequence[Section] = ()


def printable(text: str) -> str:
    """Control characters in a user's names or source would act on a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
