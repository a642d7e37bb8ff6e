"""Between the nodes of ints and the symbols that proofs and indices need."""

from tensolve.graph.nodes import Constant, Node, Size
from tensolve.symbolic import Condition, Expr
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.dynamic_sizes import bind_integer
from tensolve.trace.numbers.intervals import SIGNED, Interval, interval, restrict
from tensolve.trace.numbers.values import UINT64, Integer
from tensolve.trace.recorder import INT64, Recorder

_WORTH_KNOWING = 2**32
"""A looser bound is of no use to a proof about an index."""


def integer_from(t: Recorder, node: Node, bounds: Interval | None = None) -> Integer:
    """The Python int that an integer scalar holds, which lies within the bounds."""
    if bounds is not None:
        restrict(t, node, bounds)
    bounds = interval(t, node)
    if bounds.low == bounds.high:
        return bounds.low
    if node.dtype != INT64 and bounds.is_within(SIGNED):
        restrict(t, node := t.cast(node, INT64), bounds)
    return as_symbolic(t, GraphNumber(node, int))


def as_symbolic(t: Recorder, number: Integer) -> Integer:
    """An int or a bool as an ``Expr`` or a plain int, where that costs nothing."""
    if isinstance(number, GraphNumber) and number.node.dtype != UINT64:
        if isinstance(number.node, Constant):
            return int(number.node.value.item())
        if isinstance(number.node, Size):
            number = number.node.value
        elif t.depth:
            return symbol_for(t, number.node)
    if isinstance(number, Expr):
        number = t.sizes.resolve(number)
        return number if number.constant is None else number.constant
    return int(number) if isinstance(number, bool) else number


def symbol_for(t: Recorder, node: Node) -> Expr:
    """For an integer scalar that fits an int64. Proofs get to know its bounds."""
    symbol: Expr | None = t.memo.get((symbol_for, node))
    if symbol is None:
        low, high = interval(t, node)
        symbol = t.memo[symbol_for, node] = bind_integer(t, t.cast(node, INT64))
        if low >= -_WORTH_KNOWING:
            t.sizes.assume(Condition.at_least(symbol, low))
        if high <= _WORTH_KNOWING:
            t.sizes.assume(Condition.at_least(high, symbol))
    return symbol
