"""The circular functions and their inverses."""

import math

from tensolve.codegen.elementwise.ieee import (
    at_most,
    clamp,
    copysign,
    fabs,
    flip_sign,
    has_sign,
    is_infinite,
    sign_bit,
    signed,
    sqrt,
)
from tensolve.codegen.elementwise.math.angles import Grid
from tensolve.codegen.elementwise.math.arithmetic import (
    mul_add,
    odd_polynomial,
    polynomial,
)
from tensolve.codegen.elementwise.math.coefficients import ARCSIN, ARCTAN, COT, SIN
from tensolve.codegen.ir import Value

_ROOTS_OF_SIN = Grid("roots_of_sin")
_ROOTS_OF_COS = Grid("roots_of_cos", halfway=True)
_RIGHT_ANGLES = Grid("right_angles", halvings=1)


def sin_reduced(r: Value) -> Value:
    """The sine up to a right angle."""
    # Rounding must not carry a result past 1, where arcsin and sqrt would give NaN.
    return clamp(odd_polynomial(r, r * r, SIN), -1, 1)


def sin(x: Value) -> Value:
    r, odd = _ROOTS_OF_SIN.reduce(fabs(x))
    return flip_sign(sin_reduced(r), odd ^ sign_bit(x))


def cos(x: Value) -> Value:
    r, odd = _ROOTS_OF_COS.reduce(fabs(x))
    return flip_sign(sin_reduced(r), odd)


def tan(x: Value) -> Value:
    r, odd = _RIGHT_ANGLES.reduce(fabs(x))
    square = r * r
    r_cot = mul_add(square, polynomial(square, COT), 1)
    near_pole = signed(odd) < 0
    ratio = near_pole.select(r_cot, r) / near_pole.select(r, r_cot)
    return flip_sign(ratio, odd ^ sign_bit(x))


def _arcsin_folded(size: Value) -> tuple[Value, Value]:
    """Whether ``size < 1/2``; then its arcsin, and otherwise half its arccos."""
    small = size < 0.5
    square = at_most(size * size, mul_add(size, -0.5, 0.5))
    return small, odd_polynomial(small.select(size, sqrt(square)), square, ARCSIN)


def arcsin(x: Value) -> Value:
    small, angle = _arcsin_folded(fabs(x))
    return flip_sign(small.select(angle, mul_add(angle, -2, math.pi / 2)), sign_bit(x))


def arccos(x: Value) -> Value:
    small, angle = _arcsin_folded(fabs(x))
    angle = flip_sign(angle, sign_bit(x))
    outer = mul_add(angle, 2, (x < 0).select(math.pi, x.like(0)))
    return small.select(math.pi / 2 - angle, outer)


def _first_quadrant(rise: Value, run: Value) -> Value:
    steep = rise > run
    slope = steep.select(run, rise) / steep.select(rise, run)
    angle = odd_polynomial(slope, slope * slope, ARCTAN)
    return steep.select(math.pi / 2 - angle, angle)


def arctan(x: Value) -> Value:
    return copysign(_first_quadrant(fabs(x), x.like(1)), x)


def arctan2(y: Value, x: Value) -> Value:
    angle = _first_quadrant(fabs(y), (x.eq(0) & y.eq(0)).select(1, fabs(x)))
    angle = (is_infinite(x) & is_infinite(y)).select(math.pi / 4, angle)
    return copysign(has_sign(x).select(math.pi - angle, angle), y)
