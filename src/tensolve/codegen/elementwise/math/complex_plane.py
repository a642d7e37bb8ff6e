"""Elementary functions of complex numbers, with C99's branch cuts and limits."""

import math
from collections.abc import Callable
from math import inf

from tensolve.codegen.elementwise import ieee
from tensolve.codegen.elementwise.flags import raise_flag_where
from tensolve.codegen.elementwise.ieee import (
    at_least,
    at_most,
    bias,
    copysign,
    fabs,
    flip_sign,
    is_finite,
    is_infinite,
    is_nan,
    sign_bit,
)
from tensolve.codegen.elementwise.math import exponential, logarithm, trigonometric
from tensolve.codegen.elementwise.math.arithmetic import exact_product, exact_sum
from tensolve.codegen.elementwise.math.exponential import LOG_2
from tensolve.codegen.elementwise.math.logarithm import HUGE
from tensolve.codegen.elementwise.math.power import hypot
from tensolve.codegen.elementwise.math.trigonometric import arctan2
from tensolve.codegen.elementwise.representation import Number, choose, or_one
from tensolve.codegen.ir import Value


def _scaled(z: Number, factor: float) -> Number:
    return z[0] * factor, z[1] * factor


def _times(a: Value, b: Value) -> Value:
    """A product in which zero wins over infinity and NaN."""
    return (a.eq(0) | b.eq(0)).select(flip_sign(copysign(0, a), sign_bit(b)), a * b)


def _polar(along: Value, across: Value, factor: Value, y: Value) -> Number:
    """``(along cos y, across sin y)`` times ``factor``, which goes in last."""
    real = _times(along, trigonometric.cos(y)) * factor
    return real, _times(_times(across, trigonometric.sin(y)), factor)


def _may_overflow(x: Value) -> Value:
    """Whether ``exp(x)`` could, although its product with a sine need not."""
    return x > bias(x) * LOG_2


def exp(z: Number) -> Number:
    x, y = z
    large = _may_overflow(x)
    size = exponential.precise_exp(large.select(x * 0.5, x))
    real, imaginary = _polar(size, size, large.select(size, 1), y)
    result = (x.eq(inf) & is_nan(real)).select(inf, real), imaginary
    vanished = (x.like(0), copysign(x.like(0), y))
    lost = choose(is_finite(x), (y - y, y - y), choose(x < 0, vanished, result))
    return choose(is_finite(y), result, lost)


def _hyperbolic(z: Number, odd: bool) -> Number:
    x, y = z
    large = _may_overflow(fabs(x))
    factor = large.select(exponential.precise_exp(fabs(x) * 0.5), 1)
    sinh = large.select(copysign(factor * 0.5, x), exponential.sinh(x))
    cosh = large.select(factor * 0.5, exponential.cosh(x))
    real, imaginary = _polar(*((sinh, cosh) if odd else (cosh, sinh)), factor, y)
    return (is_infinite(x) & is_nan(real)).select(inf, real), imaginary


def sinh(z: Number) -> Number:
    return _hyperbolic(z, odd=True)


def cosh(z: Number) -> Number:
    return _hyperbolic(z, odd=False)


def tanh(z: Number) -> Number:
    """Kahan's form, which subtracts nothing."""
    x, y = z
    saturated = is_infinite(x) | (fabs(x) > 20) & is_finite(y)
    t, s = trigonometric.tan(y), exponential.sinh(saturated.select(0, x))
    secant2 = t * t + 1
    denominator = secant2 * s * s + 1
    near = secant2 * ieee.sqrt(s * s + 1) * s / denominator, t / denominator
    decay = exponential.precise_exp(at_most(fabs(x), HUGE) * -2, doublings=2)
    far = copysign(1, x), _times(t / secant2, decay)
    real, imaginary = choose(saturated, far, near)
    return x.eq(0).select(x, real), y.eq(0).select(y, imaginary)


def expm1(z: Number) -> Number:
    x, y = z
    half_sine = trigonometric.sin(y * 0.5)
    real = exponential.expm1(x) * trigonometric.cos(y) - 2 * half_sine * half_sine
    return real, exponential.exp(x) * trigonometric.sin(y)


def _into_range(z: Number) -> tuple[Value, Value, Value]:
    """``z / root**2`` and ``root``, such that the modulus is a normal float."""
    x, y = z
    larger, edge = at_least(fabs(x), fabs(y)), 2.0 ** (bias(x) - 3)
    root = (larger > edge).select(2, (larger < 1 / edge).select(2.0**-28, x.like(1)))
    scale = 1 / (root * root)
    return x * scale, y * scale, root


def sqrt(z: Number) -> Number:
    x, y, root = _into_range(z)
    larger = ieee.sqrt((fabs(x) + hypot(x, y)) * 0.5) * root
    smaller = fabs(z[1]) / larger.eq(0).select(2, larger + larger)
    real, imaginary = choose(x < 0, (smaller, larger), (larger, smaller))
    real, imaginary = choose(is_infinite(y), (y.like(inf),) * 2, (real, imaginary))
    return real, copysign(imaginary, y)


def _log_modulus(z: Number) -> Value:
    x, y, root = _into_range(z)
    modulus = hypot(x, y)
    # Near the unit circle x^2 + y^2 - 1 cancels, so its terms are kept exact.
    is_near = fabs(modulus - 1) < 0.5
    x, y = or_one(is_near, (fabs(x), fabs(y)))
    larger, smaller = at_least(x, y), at_most(x, y)
    (a, a_error), (b, b_error) = (exact_product(v, v) for v in (larger, smaller))
    total, error = exact_sum(a, b)
    near = logarithm.log1p(total - 1 + error + (a_error + b_error)) * 0.5
    far = logarithm.log(modulus) + logarithm.log(root) * 2
    return is_near.select(near, far)


def log(z: Number) -> Number:
    return _log_modulus(z), arctan2(z[1], z[0])


def log1p(z: Number) -> Number:
    real, imaginary = log((z[0] + 1, z[1]))
    # NumPy takes the logarithm of the modulus, which may have overflowed.
    overflows = (real > (bias(real) + 1) * LOG_2) & (real < inf)
    raise_flag_where(overflows)
    return overflows.select(inf, real), imaginary


def _is_huge(z: Number) -> Value:
    return (fabs(z[0]) > HUGE) | (fabs(z[1]) > HUGE)


def _inverse_circular(z: Number) -> tuple[Value, Value, Value]:
    """The real parts of arcsin and arccos, and the size of their imaginary parts.

    These are Kahan's forms, from the square roots of 1 - z and 1 + z.
    """
    x, y = z
    huge = _is_huge(z)
    u, v = or_one(~huge, (x, fabs(y)))
    (a, b), (c, d) = sqrt((1 - u, v)), sqrt((u + 1, v))
    arcsin = arctan2(x, huge.select(fabs(y), a * c + b * d))
    arccos = arctan2(*choose(huge, (fabs(y), x), (a, c))) * huge.select(1, x.like(2))
    far = _log_modulus(or_one(huge, z)) + LOG_2
    height = huge.select(far, logarithm.arcsinh(a * d + b * c))
    on_axis = x.eq(0)
    return on_axis.select(x, arcsin), on_axis.select(math.pi / 2, arccos), height


def arcsin(z: Number) -> Number:
    real, _, height = _inverse_circular(z)
    return real, copysign(height, z[1])


def arccos(z: Number) -> Number:
    _, real, height = _inverse_circular(z)
    return real, -copysign(height, z[1])


def arccosh(z: Number) -> Number:
    _, angle, height = _inverse_circular(z)
    return height, copysign(angle, z[1])


def arctanh(z: Number) -> Number:
    x, y = fabs(z[0]), z[1]
    huge = _is_huge(z)
    a, b = huge.select(0, x), huge.select(0, y)
    at_pole = x.eq(1) & (fabs(y) < 1 / HUGE)
    square = at_pole.select(2, (1 - a) * (1 - a) + b * b)
    real = logarithm.log1p(4 * a / square) * 0.25
    steep = (LOG_2 - logarithm.log(at_pole.select(fabs(y), 1))) * 0.5
    real = at_pole.select(steep, real)
    imaginary = arctan2(b + b, (1 - a) * (a + 1) - b * b) * 0.5

    half = huge.select(hypot(x * 0.5, y * 0.5), 2)
    # Far out, the function is 1 / z and a right angle.
    u, v = (is_infinite(half).select(0, w / half * 0.25 / half) for w in (x, y))
    angle = is_nan(y).select(y, copysign(math.pi / 2, y) - v)
    real, imaginary = choose(huge, (u, angle), (real, imaginary))
    return copysign(x.eq(0).select(0, real), z[0]), imaginary


def _mirrored(function: Callable[[Number], Number]) -> Callable[[Number], Number]:
    """From sinh to sin and the like, by reflection in the diagonal."""
    return lambda z: function(z[::-1])[::-1]


FUNCTIONS: dict[str, Callable[[Number], Number]] = {
    "sqrt": sqrt,
    "exp": exp,
    "exp2": lambda z: exp(_scaled(z, LOG_2)),
    "expm1": expm1,
    "log": log,
    "log2": lambda z: _scaled(log(z), 1 / LOG_2),
    "log10": lambda z: _scaled(log(z), math.log10(math.e)),
    "log1p": log1p,
    "sin": _mirrored(sinh),
    "cos": lambda z: cosh((-z[1], z[0])),
    "tan": _mirrored(tanh),
    "sinh": sinh,
    "cosh": cosh,
    "tanh": tanh,
    "arcsin": arcsin,
    "arccos": arccos,
    "arctan": _mirrored(arctanh),
    "arcsinh": _mirrored(arcsin),
    "arccosh": arccosh,
    "arctanh": arctanh,
}
