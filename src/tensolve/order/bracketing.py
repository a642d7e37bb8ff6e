"""Orders of a matrix chain, and their notation: ``((0 1) 2)``."""

from __future__ import annotations

import re
from functools import reduce
from typing import TypeAlias

from tensolve.records import dataclass


@dataclass(frozen=True)
class Bracket:
    """The product of two neighbouring runs of matrices.

    A ``flipped`` one, ``[a b]``, computes ``b.T @ a.T`` and is read transposed.
    """

    left: Bracketing
    right: Bracketing
    flipped: bool = False

    def __repr__(self) -> str:
        return ("[{} {}]" if self.flipped else "({} {})").format(self.left, self.right)


Bracketing: TypeAlias = Bracket | int
"""A product, or the position of one matrix."""


def left_to_right(count: int) -> Bracketing:
    """The order of ``a @ b @ c``."""
    first: Bracketing = 0
    return reduce(Bracket, range(1, count), first)


def bracketings(count: int) -> list[Bracketing]:
    """Every order without flips: Catalan(count - 1) of them."""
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
                stack.append(int(token) if token.isdecimal() else token)
    if len(stack) != 1 or isinstance(stack[0], str):
        raise ValueError(f"{text!r} is not an order such as '((0 1) 2)'")
    return stack[0]
