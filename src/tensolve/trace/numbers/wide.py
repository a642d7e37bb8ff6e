"""Ints that may not fit 64 bits.

Such a result is not computed until something asks for it. A mask needs only its low
word, a shift its two low words, and ``%`` the residues of its operands, so hashes and
random generators stay exact. Any other use narrows it, behind a test for overflow.
"""

import operator
from collections.abc import Callable
from typing import Any

from tensolve.graph.nodes import DType, Node
from tensolve.symbolic import Condition, Expr, as_expr
from tensolve.trace.arithmetic import WideInteger
from tensolve.trace.arrays import GraphNumber
from tensolve.trace.numbers.comparisons import is_outside
from tensolve.trace.numbers.flags import Flag, as_flag, bail_out_if, predicate
from tensolve.trace.numbers.intervals import SIGNED, UNSIGNED, Interval, interval
from tensolve.trace.numbers.symbols import integer_from
from tensolve.trace.numbers.values import UINT64, Integer, node_of
from tensolve.trace.recorder import BOOL, INT64, Recorder

RING: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
}
BITWISE = ("bitwise_and", "bitwise_or", "bitwise_xor")

UNBOUNDED = 2**256
"""Bounds stop growing here. No operation on words can bring one back into range."""

_DEEPEST = 64
_LONG_SHIFT = 16
"""What is shifted by less seldom needs two words, unless the result does too."""


def deferred(t: Recorder, op: str, bounds: Interval, *operands: Integer) -> Integer:
    """The result of a ufunc on Python's ints, which lies within the bounds."""
    if any(getattr(x, "depth", 0) >= _DEEPEST for x in operands):
        operands = tuple(narrow(t, x) for x in operands)
    low, high = bounds
    low, high = max(-UNBOUNDED, min(low, 2**65)), max(-(2**65), min(high, UNBOUNDED))
    result = WideInteger(op, operands, low, high)
    # A sum of two sizes fits a uint64 too, but is of more use as a size.
    is_word = op not in RING and _is_unsigned(result) and bounds.is_within(UNSIGNED)
    return narrow(t, result) if is_word or bounds.is_within(SIGNED) else result


def _is_unsigned(number: WideInteger) -> bool:
    """Whether it is meant to use all 64 bits."""
    return number.low >= 0 and number.has_top_bit


def narrowed_already(t: Recorder, number: Integer) -> Integer:
    """The cheapest form of an int that costs no new test."""
    if not isinstance(number, WideInteger):
        return number
    found: Integer = t.memo.get((narrow, number), number)
    return found


def narrow(t: Recorder, number: Any) -> Any:
    """A number in 64 bits. The call bails out if an int does not fit."""
    if not isinstance(number, WideInteger):
        return number
    if (narrow, number) not in t.memo:
        t.memo[narrow, number] = _narrow(t, number)
    return t.memo[narrow, number]


def _narrow(t: Recorder, number: WideInteger) -> Integer:
    dtype = UINT64 if _is_unsigned(number) else INT64
    op, bounds, limits = number.op, interval(t, number), Interval.of(dtype)
    if bounds.is_within(limits):
        return integer_from(t, low_word(t, number, dtype), bounds)
    if op == "right_shift" and number.operands[1] >= _LONG_SHIFT:
        result = low_word(t, number, dtype)
        extension = _high_word(t, GraphNumber(result, int))
        bail_out_if(t, predicate(t, "not_equal", _high_word(t, number), extension))
        return integer_from(t, result, bounds)
    operands = [narrow(t, x) for x in number.operands]
    nodes = [exact_word(t, x, dtype) for x in operands]
    result = t.map(op, dtype, *nodes)
    bail_out_if(t, _overflows(t, op, result, nodes))
    exact = as_polynomial(op, *operands) if dtype == INT64 else None
    if exact is not None and len(exact.terms) <= 2:
        return exact  # To evaluate it takes no step but the one that was tested.
    found = integer_from(t, result, bounds)
    if exact is not None and isinstance(found, Expr):
        t.sizes.assume(Condition.equal(found, exact))
    return found


def as_polynomial(op: str, *operands: Integer) -> Expr | None:
    sizes = [as_expr(x) for x in operands if isinstance(x, int | Expr)]
    if op not in RING or len(sizes) < len(operands):
        return None
    result: Expr = RING[op](*sizes)
    return result if all(abs(c) <= SIGNED.high for _, c in result.terms) else None


def _overflows(t: Recorder, op: str, result: Node, operands: list[Node]) -> Flag:
    if op in (*BITWISE, "right_shift"):
        return False
    if op == "left_shift":
        undone = t.map("right_shift", result.dtype, result, operands[1])
        return predicate(t, "not_equal", undone, operands[0])
    if op in ("absolute", "gcd"):
        return predicate(t, "less", result, t.constant(0, result.dtype))
    return as_flag(t.map(f"{op}_overflows", BOOL, *operands))


def exact_word(t: Recorder, number: Integer, dtype: DType = INT64) -> Node:
    """An int as an int64 or a uint64. The call bails out if it does not fit."""
    number = narrow(t, number)
    if isinstance(number, int) or node_of(t, number).dtype not in (dtype, BOOL):
        bail_out_if(t, is_outside(t, number, dtype))
    return low_word(t, number, dtype)


def low_word(t: Recorder, number: Integer, dtype: DType = INT64) -> Node:
    """An int modulo ``2**64``."""
    number = narrowed_already(t, number)
    if not isinstance(number, WideInteger):
        wrapped = number % 2**64 if isinstance(number, int) else number
        return t.cast(node_of(t, wrapped), dtype)
    if (low_word, number) not in t.memo:
        t.memo[low_word, number] = _low_word(t, number)
    return t.cast(t.memo[low_word, number], dtype)


def _low_word(t: Recorder, number: WideInteger) -> Node:
    match number.op, number.operands:
        case "right_shift", (WideInteger(op="add", depth=1) as total, 1) if all(
            interval(t, x).is_within(SIGNED) for x in total.operands
        ):  # The mean of a binary search, without a carry.
            words = [low_word(t, x) for x in total.operands]
            odd = _on_words(t, "right_shift", _on_words(t, "bitwise_xor", *words), 1)
            return _on_words(t, "add", _on_words(t, "bitwise_and", *words), odd)
        case "right_shift", (whole, int(count)) if count >= 64:
            return _shifted_high_word(t, whole, count - 64)
        case "right_shift", (whole, int(count)):
            low = _on_words(t, "right_shift", low_word(t, whole, UINT64), count)
            high = _on_words(t, "left_shift", _high_word(t, whole), 64 - count)
            return _on_words(t, "bitwise_or", low, high)
    return _on_words(t, number.op, *(low_word(t, x) for x in number.operands))


def _on_words(t: Recorder, op: str, first: Node, *others: Node | int) -> Node:
    """A wrapping operation, in the dtype of the first operand."""
    dtype = first.dtype
    rest = (
        low_word(t, x, dtype) if isinstance(x, int) else t.cast(x, dtype)
        for x in others
    )
    return t.map(op, dtype, first, *rest)


def _shifted_high_word(t: Recorder, number: Integer, count: int) -> Node:
    """For an int that fits two words."""
    dtype = INT64 if interval(t, number).low < 0 else UINT64
    return _on_words(t, "right_shift", t.cast(_high_word(t, number), dtype), count)


def fits_two_words(bounds: Interval) -> bool:
    top = 2**127 if bounds.low < 0 else 2**128
    return bounds.is_within(Interval(-top, top - 1))


def _high_word(t: Recorder, number: Integer) -> Node:
    """Bits 64 to 127, as an int64."""
    number = narrowed_already(t, number)
    if isinstance(number, int):
        return low_word(t, number >> 64)
    if interval(t, number).is_within(UNSIGNED):
        return low_word(t, 0)
    if not isinstance(number, WideInteger):
        return _on_words(t, "right_shift", low_word(t, number), 63)
    if (_high_word, number) not in t.memo:
        t.memo[_high_word, number] = t.cast(_high_word_of_result(t, number), INT64)
    found: Node = t.memo[_high_word, number]
    return found


def _high_word_of_result(t: Recorder, number: WideInteger) -> Node:
    op, operands = _as_product(number)
    if op == "right_shift":
        return _shifted_high_word(t, *operands)
    if op not in (*RING, *BITWISE):
        return _high_word(t, narrow(t, number))
    lows = [low_word(t, x, UINT64) for x in operands]
    highs = [_high_word(t, x) for x in operands]
    if op == "multiply":
        result = _on_words(t, "multiply_high", *lows)
        for low, high in zip(lows, reversed(highs), strict=True):
            result = _on_words(t, "add", result, _on_words(t, op, low, high))
        return result
    result = _on_words(t, op, *highs)
    if op in BITWISE:
        return result
    ordered = (low_word(t, number, UINT64), lows[0]) if op == "add" else lows
    return _on_words(t, op, result, t.map("less", BOOL, *ordered))


def _as_product(number: WideInteger) -> tuple[str, tuple[Any, ...]]:
    """Its operation and operands, with a shift by a constant as a multiplication."""
    match number.op, number.operands:
        case "left_shift", (x, int(count)) if count < UNBOUNDED.bit_length():
            return "multiply", (x, 1 << count)
    return number.op, number.operands


def residue(t: Recorder, number: Integer, modulus: int | Node) -> Node:
    """``number % modulus``, for a positive int64 modulus."""
    divisor = low_word(t, modulus) if isinstance(modulus, int) else modulus

    def congruent(x: Integer) -> Node:
        x = narrowed_already(t, x)
        if isinstance(x, int) and isinstance(modulus, int):
            x %= modulus
        is_word = interval(t, x).is_within(SIGNED)
        return low_word(t, x) if is_word else residue(t, x, modulus)

    def multiply_add(*terms: Integer) -> Node:
        return t.map("multiply_add_remainder", INT64, *map(congruent, terms), divisor)

    def reduce(x: Integer) -> Node:
        if interval(t, x).is_within(UNSIGNED):
            return _on_words(t, "remainder", low_word(t, x, UINT64), divisor)
        if isinstance(x, int):
            return multiply_add(x >> 62, 1 << 62, x % (1 << 62))
        if not isinstance(x, WideInteger):
            return _on_words(t, "remainder", low_word(t, x), divisor)
        match _as_product(x):
            case "add", (WideInteger(op="multiply") as p, term) | (
                term,
                WideInteger(op="multiply") as p,
            ):
                return multiply_add(*p.operands, term)
            case "add" | "subtract" as op, (left, right):
                return multiply_add(right, 1 if op == "add" else -1, left)
            case "multiply", factors:
                return multiply_add(*factors, 0)
            case "left_shift", (value, count):
                power = WideInteger("power", (2, count), 1, UNBOUNDED)
                return multiply_add(value, power, 0)
            case "power", (base, exponent):
                operands = congruent(base), low_word(t, exponent), divisor
                return t.map("power_remainder", INT64, *operands)
        return reduce(narrow(t, x))

    key = residue, number, modulus
    if key not in t.memo:
        t.memo[key] = t.cast(reduce(narrowed_already(t, number)), INT64)
    found: Node = t.memo[key]
    return found
