"""Real and complex numbers in float64, with the few operations that elimination needs.

They may overflow where NumPy's would not, since a result that is not finite is redone.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add

from tensolve.codegen.ir import Value


class Number:
    """A real part, and perhaps an imaginary one. Each is a scalar or a vector."""

    def __init__(self, *parts: Value) -> None:
        self.parts, self.real = parts, parts[0]

    def each(self, function: Callable[[Value], Value]) -> Number:
        return Number(*map(function, self.parts))

    def __neg__(self) -> Number:
        return self.each(Value.__neg__)

    def conjugate(self) -> Number:
        return Number(self.real, *(-x for x in self.parts[1:]))

    def size(self) -> Value:
        """LAPACK's measure of a pivot."""
        return reduce(add, (x.intrinsic("fabs") for x in self.parts))

    def where(self, condition: Value, other: Number) -> Number:
        return Number(*map(condition.select, self.parts, other.parts))

    def __mul__(self, other: Number | Value) -> Number:
        if isinstance(other, Value):
            return self.each(lambda x: x * other)
        if not self.parts[1:]:
            return self * other.real
        (a, b), (c, d) = self.parts, other.parts
        return Number(a * c - b * d, a * d + b * c)

    def __truediv__(self, other: Number) -> Number:
        if self.parts[1:]:
            return self * other.reciprocal()
        return Number(self.real / other.real)

    def reciprocal(self) -> Number:
        if not self.parts[1:]:
            return Number(1 / self.real)
        a, b = (self * (scale := 1 / self.size())).parts
        return Number(a, -b) * (scale / (a * a + b * b))

    def plus_product(self, left: Number, right: Number) -> Number:
        if not self.parts[1:]:
            return Number(_multiply_add(left.real, right.real, self.real))
        (x, y), (a, b), (c, d) = self.parts, left.parts, right.parts
        return Number(
            _multiply_add(-b, d, _multiply_add(a, c, x)),
            _multiply_add(b, c, _multiply_add(a, d, y)),
        )


def _multiply_add(left: Value, right: Value, addend: Value) -> Value:
    if left.function.module.fma:
        return left.intrinsic("fma", right, addend)
    return left * right + addend
