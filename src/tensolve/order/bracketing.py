"""Orders of a matrix chain, and their notation: ``((0 1) 2)``."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TypeAlias

from tensolve.symbolic import TooComplex

MOST_LISTED = 12
"""The matrices of a chain whose orders are listed: 58,786, and four times more each."""


@dataclass(frozen=True, eq=False)
class Bracket:
    """The product of two neighbouring runs of matrices.

    A ``flipped`` one, ``[a b]``, computes ``b.T @ a.T`` and is read transposed.
    """

    left: Bracketing
    right: Bracketing
    flipped: bool = False

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        # An order nests as deeply as its chain is long, so nothing here recurses.
        words: list[str] = []
        pending: list[Bracketing | str] = [self]
        while pending:
            if isinstance(part := pending.pop(), Bracket):
                opening, closing = "[]" if part.flipped else "()"
                pending += [closing, part.right, " ", part.left, opening]
            else:
                words.append(str(part))
        return "".join(words)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Bracket) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)


Bracketing: TypeAlias = Bracket | int
"""A product, or the position of one matrix."""


def left_to_right(count: int) -> Bracketing:
    """The order of ``a @ b @ c``."""
    first: Bracketing = 0
    return reduce(Bracket, range(1, count), first)


def bracketings(count: int) -> list[Bracketing]:
    """Every order without flips: Catalan(count - 1) of them."""
    count = operator.index(count)
    if count < 1:
        raise ValueError("a chain needs at least one matrix")
    check_listed(count)
    runs: dict[tuple[int, int], list[Bracketing]] = {
        (start, start + 1): [start] for start in range(count)
    }
    for start, stop in intervals(count):
        runs[start, stop] = [
            Bracket(left, right)
            for split in range(start + 1, stop)
            for left in runs[start, split]
            for right in runs[split, stop]
        ]
    return runs[0, count]


def check_listed(count: int) -> None:
    if count > MOST_LISTED:
        raise TooComplex(f"orders are listed for {MOST_LISTED} matrices, not {count}")


def intervals(count: int) -> list[tuple[int, int]]:
    """The ``(start, stop)`` of each run of two or more matrices, shortest first."""
    return [
        (start, start + length)
        for length in range(2, count + 1)
        for start in range(count - length + 1)
    ]


def parse(text: str) -> Bracketing:
    """Read an order back from its ``str``."""
    stack: list[Bracketing | str] = []
    for token in re.findall(r"[0-9]+|\S", text):
        match token, stack[-3:]:
            case (")", ["(", Bracket() | int() as a, Bracket() | int() as b]) | (
                "]",
                ["[", Bracket() | int() as a, Bracket() | int() as b],
            ):
                stack[-3:] = [Bracket(a, b, flipped=token == "]")]
            case _:
                is_position = re.fullmatch("[0-9]{1,18}", token)
                stack.append(int(token) if is_position else token)
    if len(stack) != 1 or isinstance(stack[0], str):
        raise ValueError(f"{text!r:.80} is not an order such as '((0 1) 2)'")
    return stack[0]
