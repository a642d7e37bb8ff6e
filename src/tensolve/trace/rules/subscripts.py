"""The notation of ``einsum``, read into integer labels."""

import string
from collections import Counter
from typing import Any

from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.operands import as_constant

Labels = tuple[int, ...]


def from_sublists(t: Recorder, *args: Any) -> tuple[str, tuple[Any, ...]]:
    """Subscripts and operands from ``a, [0, 1], b, [1, 2], [0, 2]``."""
    letters = dict(enumerate(string.ascii_uppercase + string.ascii_lowercase))

    def spell(labels: Any) -> str:
        if not isinstance(labels, list | tuple):
            raise TypeError("the labels are not a list")
        return "".join(
            "..." if x is ... else letters[as_constant(t, x)] for x in labels
        )

    output = f"->{spell(args[-1])}" if len(args) % 2 else ""
    return ",".join(map(spell, args[1::2])) + output, args[:-1:2]


def parse_subscripts(text: str, ranks: list[int]) -> tuple[list[Labels], Labels]:
    """A letter's label is its code; an ellipsis counts up to -1."""
    inputs, arrow, output = text.replace(" ", "").partition("->")
    terms = [
        _parse_term(term, rank - len(term) + 3)
        for term, rank in zip(inputs.split(","), ranks, strict=True)
    ]
    if list(map(len, terms)) != ranks:
        raise ValueError("the subscripts do not match the operands")
    counts = Counter(label for term in terms for label in term)
    spread = {label for label in counts if label < 0}
    if not arrow:
        return terms, tuple(sorted(n for n in counts if n < 0 or counts[n] == 1))
    result = _parse_term(output, len(spread))
    if len(set(result)) < len(result) or not spread <= set(result) <= counts.keys():
        raise ValueError("the output subscripts do not match the inputs")
    return terms, result


def _parse_term(term: str, spread: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    if not set(before + after) <= set(string.ascii_letters):
        raise ValueError("a subscript is not a letter")
    middle = range(-spread, 0) if ellipsis else ()
    return (*map(ord, before), *middle, *map(ord, after))
