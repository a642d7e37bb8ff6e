"""Sorting networks, as values of a kernel."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np

from tensolve.kernel.nodes import Apply, Literal, Value

_BOOL = np.dtype(bool)


def comparators(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange, which sorts any number of elements."""
    top = bit = 1 << (count - 1).bit_length() >> 1
    while bit:
        span, wanted, distance = top, 0, bit
        while distance:
            firsts = (i for i in range(count - distance) if i & bit == wanted)
            yield from ((i, i + distance) for i in firsts)
            span, wanted, distance = span // 2, bit, span - bit
        bit //= 2


def in_order(values: Sequence[Value]) -> list[Value]:
    """All are NaN if one is. A kernel computes only the steps that it needs."""
    dtype, wires = values[0].dtype, list(values)
    # These leave NaN aside, and so take one instruction each.
    prefix = "ordered " if dtype.kind == "f" else ""
    for i, j in comparators(len(wires)):
        wires[i], wires[j] = (
            _apply(f"{prefix}minimum", wires[i], wires[j]),
            _apply(f"{prefix}maximum", wires[j], wires[i]),
        )
    if dtype.kind != "f":
        return wires
    # Additions run beside the comparisons, where tests of each value would queue.
    total = reduce(partial(_apply, "add"), (_apply("absolute", x) for x in values))
    has_nan = Apply(_BOOL, total.loops, (total,), "isnan")
    nan = Literal(dtype, frozenset(), (), dtype.type(np.nan))
    return [_apply("where", has_nan, nan, wire) for wire in wires]


def _apply(op: str, *operands: Value) -> Apply:
    loops = frozenset().union(*(operand.loops for operand in operands))
    return Apply(operands[-1].dtype, loops, operands, op)
