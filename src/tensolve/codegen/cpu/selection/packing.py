"""A stable argsort by a sort of words, each with a key above and a position below.

NumPy sorts words several times as fast as it finds an order. A key that is too wide
loses its last bits, and words that then look alike are sorted again by those.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tensolve.codegen.cpu.selection.rows import Rows
from tensolve.codegen.ir import BOOL, U64, Value, Variable

SHORTEST, LONGEST = 256, 2**32 - 1

WORDS = np.dtype(np.uint64)


def argsort_by_words(rows: Rows, values: Value, order: Value, count: Value) -> Value:
    """Gives whether any two of the values are tied."""
    function, has_ties = rows.function, Variable(rows.function.constant(BOOL, False))

    def key(at: Value) -> Value:
        return rows.key(values.at(at, rows.type).load(rows.type), ties_zeros=True)

    low, high = (Variable(key(function.index(0))) for _ in range(2))
    with function.loop(0, count) as at:
        each = key(at)
        low.set((each < low.get()).select(each, low.get()))
        high.set((each > high.get()).select(each, high.get()))
    least, width = low.get().resize(U64), _bit_length(count.resize(U64))
    span, positions = high.get().resize(U64) - least, (width.like(1) << width) - 1
    lost = (_bit_length(span) + width).intrinsic("umax", 64) - 64

    def word(at: Value) -> Value:
        return order.at(at, U64).load(U64)

    with function.loop(0, count) as at:
        leading = key(at).resize(U64) - least >> lost
        order.at(at, U64).store(leading << width | at.resize(U64))
    rows.sort(order, count, WORDS)
    with _runs(order, count, width) as (first, stop):
        with function.when(lost > 0):
            with function.loop(first, stop) as at:
                position = word(at) & positions
                rest = key(position).resize(U64) - least & (lost.like(1) << lost) - 1
                order.at(at, U64).store(rest << width | position)
            rows.sort(order.at(first, U64), stop - first, WORDS)
        with function.loop(first + 1, stop) as at:
            has_ties.set(has_ties.get() | (word(at) ^ word(at - 1) <= positions))
    with function.loop(0, count) as at:
        order.at(at, U64).store(word(at) & positions)
    return has_ties.get()


@contextmanager
def _runs(words: Value, count: Value, width: Value) -> Iterator[tuple[Value, Value]]:
    """The bounds of each run of two or more that agree above ``width`` bits."""
    function, begun = count.function, Variable(count.like(0))
    with function.loop(1, count + 1) as at:
        pair = at - 1, at.intrinsic("smin", count - 1)
        before, here = (words.at(x, U64).load(U64) >> width for x in pair)
        with function.when(before.ne(here) | at.eq(count)):
            with function.when(at - begun.get() > 1):
                yield begun.get(), at
            begun.set(at)


def _bit_length(number: Value) -> Value:
    defined_at_zero = number.function.constant(BOOL, False)
    return 64 - number.function.call("llvm.ctlz.i64", U64, number, defined_at_zero)
