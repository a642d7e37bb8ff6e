"""Powers whose known exponent, a whole number or a half, needs no logarithm.

The rounding errors of the steps are added back, so the result is rounded once. So is
that of C's ``pow``, which Python has used on the program's constants.
"""

from collections.abc import Callable
from math import inf

from tensolve.codegen.elementwise.ieee import fabs, is_finite, narrowed, sqrt, widened
from tensolve.codegen.elementwise.math.arithmetic import exact_product, fused, mul_add
from tensolve.codegen.ir import Value, Variable

_LONGEST_PRODUCT = 16
# Up to this exponent, the uncorrected product overflows at most 3 ULP early.
_LONGEST_WITHOUT_HEADROOM = 4

Compensated = tuple[Value, Value]
"""A rounded number, and how much more the exact one is."""


def is_short(y: float) -> bool:
    return (
        y in ONE_STEP or y in ROUGH or (y.is_integer() and abs(y) <= _LONGEST_PRODUCT)
    )


def short_power(x: Value, y: float) -> Value:
    """``x ** y`` for an exponent that ``is_short``."""
    if y in ONE_STEP:
        return ONE_STEP[y](x)
    if y == -0.5:
        return _inverse_root(_radicand(x))
    if not y.is_integer():
        return _half_power(x, y)
    if x.type.bits == 32:
        wide = integer_power(widened(x), int(abs(y)))
        return narrowed(wide if y > 0 else 1 / wide, x)
    return _whole_power(x, int(y))


def integer_power(x: Value, count: int) -> Value:
    """By repeated squaring, for a positive ``count``."""
    if count == 1:
        return x
    root = integer_power(x, count // 2)
    return root * root * x if count % 2 else root * root


def _whole_power(x: Value, y: int) -> Value:
    count, base = abs(y), x if y > 0 else 1 / x

    def compensated(scaled: Value, *inverses: Value) -> Compensated:
        return _with_drift(_compensated_power(scaled, count), count, *inverses)

    if 0 < y <= _LONGEST_WITHOUT_HEADROOM:
        return _corrected(integer_power(x, count), compensated, x)
    # Halving a large base leaves overflow to the last step, after the correction.
    large, inverses = fabs(base) > 2, () if y > 0 else (x, base)
    scaled = base * large.select(0.5, x.like(1))
    power = _corrected(integer_power(scaled, count), compensated, scaled, *inverses)
    return power * large.select(2.0**count, x.like(1))


def _compensated_power(x: Value, count: int) -> Compensated:
    """For a ``count`` of at least 2."""
    if count < 4:
        square = exact_product(x, x)
    else:
        root, error = _compensated_power(x, count // 2)
        product, lost = exact_product(root, root)
        square = product, mul_add(root + root, error, lost)
    return _times(square, x) if count % 2 else square


def _half_power(x: Value, y: float) -> Value:
    """For 1.5, 2.5 and their negatives."""

    def compensated(base: Value, root: Value, *inverses: Value) -> Compensated:
        product, lost = exact_product(base, root)
        power = product, mul_add(fused(-root, root, base), root * 0.5, lost)
        power = _times(power, base) if abs(y) > 2 else power
        return _with_drift(power, abs(y), *inverses)

    base = _radicand(x) if y > 0 else 1 / _radicand(x)
    root, inverses = sqrt(base), () if y > 0 else (x, base)
    rough = base * root * base if abs(y) > 2 else base * root
    return _corrected(rough, compensated, base, root, *inverses)


def _inverse_root(x: Value) -> Value:
    def compensated(x: Value, root: Value, inverse: Value) -> Compensated:
        excess = fused(root, root, -x) * inverse * inverse
        return inverse, inverse * mul_add(excess, 0.5, fused(-inverse, root, 1))

    root = sqrt(x)
    inverse = 1 / root
    return _corrected(inverse, compensated, x, root, inverse)


def _times(x: Compensated, factor: Value) -> Compensated:
    product, lost = exact_product(x[0], factor)
    return product, mul_add(x[1], factor, lost)


def _with_drift(power: Compensated, exponent: float, *inverses: Value) -> Compensated:
    """Allow for the base being the rounded one of two ``inverses``, if it is."""
    if not inverses:
        return power
    (result, error), (x, base) = power, inverses
    return result, mul_add(result, fused(-base, x, 1) * exponent, error)


def _corrected(rough: Value, redo: Callable[..., Compensated], *parts: Value) -> Value:
    """Work a result out again with its error, unless it is zero or not finite.

    There the error would be an invalid operation, so those lanes work on ones.
    """
    ordinary = is_finite(rough) & rough.ne(0)

    def corrected(*parts: Value) -> Value:
        result, error = redo(*parts)
        if not rough.function.module.fma:
            # Splitting a factor of an exact product may overflow.
            error = is_finite(error).select(error, 0)
        return result + error

    if rough.type.lanes > 1:
        return ordinary.select(
            corrected(*(ordinary.select(x, 1) for x in parts)), rough
        )
    # Behind a branch, a recurrence does not wait for the test.
    result = Variable(rough)
    with rough.function.when(ordinary):
        result.set(corrected(*parts))
    return result.get()


def _radicand(x: Value) -> Value:
    """``x``, but positive where a fractional power treats -0 and -inf so."""
    return x.eq(-inf).select(inf, x + 0)


def _three_halves(x: Value) -> Value:
    return x * sqrt(x)


ONE_STEP: dict[float, Callable[[Value], Value]] = {
    -1: lambda x: 1 / x,
    0: lambda x: x.like(1),
    0.5: lambda x: sqrt(_radicand(x)),
    1: lambda x: x,
    2: lambda x: x * x,
}
"""One operation of IEEE 754, which needs no correction."""

ROUGH: dict[float, Callable[[Value], Value]] = {
    -4: lambda x: 1 / (x * x) / (x * x),
    -3: lambda x: 1 / x / (x * x),
    -2.5: lambda x: 1 / _radicand(x) / _three_halves(_radicand(x)),
    -2: lambda x: integer_power(1 / x, 2),
    -1.5: lambda x: _three_halves(1 / (x + 0)),
    -0.5: lambda x: 1 / sqrt(_radicand(x)),
    1.5: lambda x: _three_halves(_radicand(x)),
    2.5: lambda x: _three_halves(_radicand(x)) * _radicand(x),
    3: lambda x: x * x * x,
    4: lambda x: integer_power(x, 4),
}
"""At most four roundings each, and no step leaves the range before the result does."""
