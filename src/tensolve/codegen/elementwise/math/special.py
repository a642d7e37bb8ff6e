"""The common functions of ``scipy.special``, and ``math.gamma``."""

import math
from math import inf, nan

from tensolve.codegen.elementwise.ieee import (
    at_least,
    at_most,
    copysign,
    fabs,
    is_finite,
    is_nan,
    narrowed,
    widened,
)
from tensolve.codegen.elementwise.math.arithmetic import (
    exact_product,
    fused,
    mul_add,
    polynomial,
)
from tensolve.codegen.elementwise.math.coefficients import (
    ERF,
    ERFC,
    LOG_GAMMA,
    STIRLING,
)
from tensolve.codegen.elementwise.math.exponential import precise_exp
from tensolve.codegen.elementwise.math.logarithm import (
    extended_log,
    log,
    log1p,
    split,
    unflagged_log,
    with_limits,
)
from tensolve.codegen.elementwise.math.trigonometric import sin_reduced
from tensolve.codegen.ir import Value, Variable

_ERFC_UNDERFLOWS = {32: 10.25, 64: 27.5}


def _bounded_size(x: Value) -> Value:
    return at_most(fabs(x), _ERFC_UNDERFLOWS[x.type.bits])


def _erf_below_one(x: Value) -> Value:
    return mul_add(x, polynomial(x * x, ERF), x)


def _erfc_above_half(x: Value) -> Value:
    square, error = exact_product(x, x)
    gaussian = precise_exp(-square, -error)
    # (excess + 1/2) / (x + 1/2), and what its three roundings lose.
    excess, inverse = polynomial((x - 3) / (x + 3), ERFC), 1 / (x + 0.5)
    ratio = (excess + 0.5) * inverse
    lost = (fused(-ratio, x, 0.5) + mul_add(ratio, -0.5, excess)) * inverse
    return mul_add(ratio, gaussian, lost * gaussian)


def erf(x: Value) -> Value:
    size = _bounded_size(x)
    return copysign(
        (size < 1).select(_erf_below_one(size), 1 - _erfc_above_half(size)), x
    )


def erfc(x: Value) -> Value:
    size = _bounded_size(x)
    middle, tail = 1 - _erf_below_one(copysign(size, x)), _erfc_above_half(size)
    return (size < 0.5).select(middle, (x < 0).select(2 - tail, tail))


def expit(x: Value) -> Value:
    odds = precise_exp(-fabs(x))
    return (x < 0).select(odds, 1) / (odds + 1)


def logit(p: Value) -> Value:
    inside = (p > 0) & (p < 1)
    limit = p.eq(0).select(-inf, p.eq(1).select(inf, p.like(nan)))
    p = inside.select(p, 0.5)
    q = 1 - p
    # The odds less one are accurate around 1/2, where the logarithm has its root.
    excess = mul_add(p, 2, -1)
    middle = copysign(log1p(fabs(excess) / at_most(at_least(p, 0.25), q)), excess)
    return inside.select((p < 0.25).select(log(p / q), middle), limit)


def xlogy(x: Value, y: Value) -> Value:
    vanishes = x.eq(0) & ~is_nan(y)
    return vanishes.select(0, x * unflagged_log(vanishes.select(1, y)))


def gammaln(x: Value) -> Value:
    return narrowed(_log_gamma(widened(x)), x)


def gamma(x: Value) -> Value:
    """In float64, by steps of 1 from between 1 and 2, so factorials come out exact."""
    finite = is_finite(x).select(x, 1)
    whole = finite.intrinsic("floor")
    distance = fabs(whole - 1)
    # Any more steps only turn the sign of a zero.
    is_odd = (distance * 0.5).intrinsic("floor").ne(distance * 0.5)
    steps = Variable(at_most(distance, is_odd.select(251, x.like(250))))
    result = Variable(precise_exp(_log_gamma(finite - whole + 1)))
    with x.function.loop_while(lambda: (steps.get() > 0).any()):
        left, so_far = steps.get(), result.get()
        moved = (x > 1).select(so_far * (x - left), so_far / (x + (left - 1)))
        result.set((left > 0).select(moved, so_far))
        steps.set(left - 1)
    return is_finite(x).select(result.get(), x)


def _log_gamma(x: Value) -> Value:
    size = fabs(x)
    head, tail = extended_log(*split(size))
    # Near zero, gamma(x) is gamma(1 + x) / x.
    tiny = size < 0.5
    small, large = at_most(size, 4), at_least(size, 4)
    less_one, less_two = tiny.select(x, small - 1), tiny.select(x - 1, small - 2)
    rootless = polynomial((less_one - 0.5) / (less_one + 2.5), LOG_GAMMA)
    moderate = less_one * less_two * rootless + 0

    inverse = 1 / large
    constant = (math.log(2 * math.pi) - 1) / 2
    series = mul_add(inverse, polynomial(inverse * inverse, STIRLING), constant)
    stirling = mul_add(size - 0.5, head - 1, mul_add(size - 0.5, tail, series))
    positive = (size < 4).select(moderate, stirling)

    sine = sin_reduced(fabs(x - x.intrinsic("rint")) * math.pi)
    divisor = (sine.eq(0) | tiny).select(2, size * sine)
    reflected = sine.eq(0).select(inf, log(math.pi / divisor) - positive)
    near_zero = moderate - with_limits(head, size)
    result = tiny.select(near_zero, (x < 0).select(reflected, positive))
    return is_finite(x).select(result, x)
