"""Sorting networks, as values of a kernel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import inf, nan

import numpy as np

from tensolve.kernel.nodes import Apply, Literal, Value

_BOOL = np.dtype(bool)

_OF_NINE = [
    int(wire) for wire in "011201344534677867" + "033603144714255825" + "13572646242356"
]
"""The rows of a square, its columns and the rest: the shortest way to a median of 9."""


def comparators(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange, which sorts any number of elements."""
    if count == 9:
        yield from zip(_OF_NINE[::2], _OF_NINE[1::2], strict=True)
        return
    top = bit = 1 << (count - 1).bit_length() >> 1
    while bit:
        span, wanted, distance = top, 0, bit
        while distance:
            firsts = (i for i in range(count - distance) if i & bit == wanted)
            yield from ((i, i + distance) for i in firsts)
            span, wanted, distance = span // 2, bit, span - bit
        bit //= 2


def in_order(values: Sequence[Value], spreads_nan: bool) -> list[Value]:
    """NaN comes last, or else is everywhere. A kernel computes only what it reads."""
    dtype = values[0].dtype
    if dtype.kind != "f":
        return _sorted(values, "")

    def number(value: float) -> Value:
        return Literal(dtype, frozenset(), (), dtype.type(value))

    if spreads_nan:
        # Additions run beside the comparisons, where tests of each value would queue.
        has_nan = _test("isnan", _sum(_apply("absolute", x) for x in values))
        wires = _sorted(values, "ordered ")
        return [_apply("where", has_nan, number(nan), wire) for wire in wires]
    flags = [_test("isnan", x) for x in values]
    count = _sum(_apply("where", flag, number(0), number(1)) for flag in flags)
    pairs = zip(flags, values, strict=True)
    wires = _sorted(
        [_apply("where", flag, number(inf), x) for flag, x in pairs], "ordered "
    )
    return [
        _apply("where", _test("greater", count, number(rank)), wire, number(nan))
        for rank, wire in enumerate(wires)
    ]


def _sorted(values: Sequence[Value], prefix: str) -> list[Value]:
    """An "ordered" extreme leaves NaN aside, and so takes one instruction."""
    wires = list(values)
    for i, j in comparators(len(wires)):
        wires[i], wires[j] = (
            _apply(f"{prefix}minimum", wires[i], wires[j]),
            _apply(f"{prefix}maximum", wires[j], wires[i]),
        )
    return wires


def _sum(terms: Iterable[Value]) -> Value:
    return reduce(partial(_apply, "add"), terms)


def _test(op: str, *operands: Value) -> Apply:
    return replace(_apply(op, *operands), dtype=_BOOL)


def _apply(op: str, *operands: Value) -> Apply:
    loops = frozenset().union(*(operand.loops for operand in operands))
    return Apply(operands[-1].dtype, loops, operands, op)
