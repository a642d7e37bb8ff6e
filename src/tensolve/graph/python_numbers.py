"""Operations of a ``Map`` that NumPy lacks and Python's own numbers need.

Each is defined here on Python numbers. Its operands are int64, uint64 or float64. Where
Python would raise, the result means nothing, since a check has come first.
"""

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.graph.nodes import DType

_LARGEST = 2**63 - 1

_EXACT_RESULTS: dict[str, Callable[[int, int], int]] = {
    "add_overflows": operator.add,
    "subtract_overflows": operator.sub,
    "multiply_overflows": operator.mul,
    "power_overflows": lambda base, count: base ** min(max(count, 0), 65),
}
"""These tell whether this result lies outside the operands' dtype."""


def _falling_factorial(n: int, k: int) -> int:
    """-1 if it overflows."""
    product = math.perm(n, min(k, 65)) if k <= n else 0
    return product if product <= _LARGEST else -1


def _binomial(n: int, k: int) -> int:
    """-1 if it overflows, or the last product on the way to it does."""
    fewer = min(k, n - k, 65)
    count = math.comb(n, fewer) if k <= n else 0
    return count if count * fewer <= _LARGEST else -1


def _gamma(x: float) -> float:
    try:
        return math.gamma(x)
    except OverflowError:
        return math.inf


_RESULTS: dict[str, Callable[..., Any]] = {
    "multiply_high": lambda a, b: a * b >> 64,
    "multiply_add_remainder": lambda a, b, c, modulus: (a * b + c) % modulus,
    "power_remainder": pow,
    "rounded_quotient": operator.truediv,
    "bit_length": int.bit_length,
    "falling_factorial": _falling_factorial,
    "binomial": _binomial,
    "gamma": _gamma,
    "lgamma": math.lgamma,
    "truncate": int,
    "round_scaled": lambda x, scale: round(x, round(math.log10(scale))),
    "modf_fraction": lambda x: math.modf(x)[0],
    "frexp_mantissa": lambda x: math.frexp(x)[0],
    "frexp_exponent": lambda x: math.frexp(x)[1],
}

OPERATIONS = frozenset({*_EXACT_RESULTS, *_RESULTS})


def apply(op: str, operands: Sequence[NDArray[Any]], dtype: DType) -> NDArray[Any]:
    result = np.zeros(np.shape(operands[0]), dtype)
    for at in np.ndindex(result.shape):
        numbers = [operand[at].item() for operand in operands]
        if op in _EXACT_RESULTS:
            limits = np.iinfo(operands[0].dtype)
            result[at] = not limits.min <= _EXACT_RESULTS[op](*numbers) <= limits.max
            continue
        with suppress(ArithmeticError, ValueError):
            result[at] = _RESULTS[op](*numbers)
    return result
