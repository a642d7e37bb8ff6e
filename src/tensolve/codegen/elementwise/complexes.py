"""Complex arithmetic and order, by NumPy's own formulas."""

from collections.abc import Callable
from math import inf, nan

from tensolve.codegen.elementwise.casts import truth
from tensolve.codegen.elementwise.flags import compare_signalling, raise_flag_where
from tensolve.codegen.elementwise.ieee import (
    copysign,
    fabs,
    is_finite,
    is_infinite,
    is_nan,
)
from tensolve.codegen.elementwise.math import complex_plane
from tensolve.codegen.elementwise.math.power import hypot
from tensolve.codegen.elementwise.representation import Number, choose, or_one
from tensolve.codegen.ir import I32, Value, Variable

# NumPy multiplies out whole exponents smaller than this.
_LONGEST_PRODUCT = 100


def _real(x: Value, number: float) -> Number:
    return x.like(number), x.like(0)


def _multiply(z: Number, w: Number) -> Number:
    (a, b), (c, d) = z, w
    return a * c - b * d, a * d + b * c


def _multiply_keeping_infinity(z: Number, w: Number) -> Number:
    """C99's product, in which infinity times anything but zero stays infinite."""

    def direction(u: Number) -> Number:
        unit = tuple(copysign(is_infinite(p).select(1, p.like(0)), p) for p in u)
        return choose(_has_infinity(u), unit, tuple(is_nan(p).select(0, p) for p in u))

    x, y = _multiply(z, w)
    lost = is_nan(x) & is_nan(y) & (_has_infinity(z) | _has_infinity(w))
    scale = lost.select(inf, x.like(1))
    restored = tuple(part * scale for part in _multiply(direction(z), direction(w)))
    return choose(lost, restored, (x, y))


def smith(w: Number) -> tuple[Value, Value, Value]:
    """Whether the real part is the larger, smaller / larger, and |w|^2 / larger."""
    flat = compare_signalling("oge", fabs(w[0]), fabs(w[1]))
    larger, smaller = choose(flat, w, w[::-1])
    ratio = smaller / larger
    return flat, ratio, larger + smaller * ratio


def _divide(z: Number, w: Number) -> Number:
    a, b = z
    flat, ratio, denominator = smith(w)
    scale = 1 / truth(w).select(denominator, 0)
    turned = choose(
        flat, (a + b * ratio, b - a * ratio), (a * ratio + b, b * ratio - a)
    )
    return tuple(part * scale for part in choose(truth(w), turned, z))


def _reciprocal(z: Number) -> Number:
    flat, ratio, denominator = smith(z)
    return flat.select(1, ratio) / denominator, flat.select(-ratio, -1) / denominator


def _sign(z: Number) -> Number:
    x, y = z
    size = hypot(x, y)
    on_axis = choose(
        is_infinite(x), (copysign(1, x), x.like(0)), (x.like(0), copysign(1, y))
    )
    far = choose(is_infinite(x) & is_infinite(y), (x.like(nan),) * 2, on_axis)
    divisor = size.eq(0).select(2, size)
    result = choose(is_infinite(size), far, (x / divisor, y / divisor))
    return choose(truth(z), result, _real(x, 0))


def _has_nan(z: Number) -> Value:
    return is_nan(z[0]) | is_nan(z[1])


def _has_infinity(z: Number) -> Value:
    return is_infinite(z[0]) | is_infinite(z[1])


def _equal(z: Number, w: Number) -> Value:
    return z[0].eq(w[0]) & z[1].eq(w[1])


def _less(z: Number, w: Number) -> Value:
    by_real = (z[0] < w[0]) & ~is_nan(z[1]) & ~is_nan(w[1])
    return by_real | z[0].eq(w[0]) & (z[1] < w[1])


def _less_equal(z: Number, w: Number) -> Value:
    return _less(z, w) | _equal(z, w)


def _maximum(z: Number, w: Number) -> Number:
    return choose(_has_nan(z) | _less_equal(w, z), z, w)


def _minimum(z: Number, w: Number) -> Number:
    return choose(_has_nan(z) | _less_equal(z, w), z, w)


def _clip(z: Number, low: Number, high: Number) -> Number:
    """Unlike ``less``, NumPy's clip lets unequal real parts decide despite a NaN."""

    def before(u: Number, v: Number) -> Value:
        return u[0].eq(v[0]).select(u[1] < v[1], u[0] < v[0])

    z = choose(_has_nan(z) | before(low, z), z, low)
    return choose(_has_nan(z) | before(z, high), z, high)


def _whole_power(z: Number, count: Value) -> Number:
    """By repeated squaring, for a count that is not negative."""
    product, square = ([Variable(part) for part in w] for w in (_real(z[0], 1), z))
    rest = Variable(count)
    with count.function.loop_while(lambda: rest.get().ne(0).any()):
        so_far, factor = (tuple(v.get() for v in w) for w in (product, square))
        so_far = choose((rest.get() & 1).ne(0), _multiply(so_far, factor), so_far)
        factor = or_one(rest.get() > 1, factor)
        updates = (*so_far, *_multiply(factor, factor))
        for variable, value in zip(product + square, updates, strict=True):
            variable.set(value)
        rest.set(rest.get() >> 1)
    return tuple(variable.get() for variable in product)


def _power(z: Number, w: Number) -> Number:
    n = w[0]
    whole = w[1].eq(0) & n.intrinsic("trunc").eq(n) & (fabs(n) < _LONGEST_PRODUCT)
    base = or_one(truth(z), z)
    product = _whole_power(base, whole.select(fabs(n), 0).convert("fptosi", I32))
    product = choose(n < 0, _divide(_real(n, 1), or_one(n < 0, product)), product)
    for count in (1, 2, 3):
        short = _short_power(or_one(n.eq(count), z), count)
        product = choose(n.eq(count), short, product)
    logarithm = complex_plane.log(or_one(~whole, base))
    general = complex_plane.exp(_multiply_keeping_infinity(w, logarithm))
    raise_flag_where(~truth(z) & truth(w) & (n <= 0))
    of_zero = ((n > 0).select(0, n.like(nan)),) * 2
    result = choose(truth(z), choose(whole, product, general), of_zero)
    return choose(truth(w), result, _real(n, 1))


def _short_power(z: Number, count: int) -> Number:
    return z if count == 1 else _multiply(z, _short_power(z, count - 1))


def constant_power(z: Number, w: complex) -> Number:
    if w in (1, 2, 3):
        return choose(truth(z), _short_power(z, int(w.real)), _real(z[0], 0))
    return _power(z, (z[0].like(w.real), z[0].like(w.imag)))


def _xlogy(z: Number, w: Number) -> Number:
    counts = truth(z) | _has_nan(w)
    product = _multiply_keeping_infinity(z, complex_plane.log(or_one(counts, w)))
    return choose(counts, product, _real(z[0], 0))


COMPLEX: dict[str, Callable[..., Number]] = {
    "add": lambda z, w: (z[0] + w[0], z[1] + w[1]),
    "subtract": lambda z, w: (z[0] - w[0], z[1] - w[1]),
    "multiply": _multiply,
    "divide": _divide,
    "square": lambda z: _multiply(z, z),
    "reciprocal": _reciprocal,
    "power": _power,
    "float_power": _power,
    "positive": lambda z: z,
    "negative": lambda z: (-z[0], -z[1]),
    "conjugate": lambda z: (z[0], -z[1]),
    "real": lambda z: z[:1],
    "imag": lambda z: z[1:],
    "absolute": lambda z: (hypot(*z),),
    "sign": _sign,
    "rint": lambda z: tuple(part.intrinsic("rint") for part in z),
    "isnan": lambda z: (_has_nan(z),),
    "isinf": lambda z: (_has_infinity(z),),
    "isfinite": lambda z: (is_finite(z[0]) & is_finite(z[1]),),
    "equal": lambda z, w: (_equal(z, w),),
    "not_equal": lambda z, w: (~_equal(z, w),),
    "less": lambda z, w: (_less(z, w),),
    "less_equal": lambda z, w: (_less_equal(z, w),),
    "greater": lambda z, w: (_less(w, z),),
    "greater_equal": lambda z, w: (_less_equal(w, z),),
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": lambda z, w: choose(_has_nan(w) | _less_equal(w, z), z, w),
    "fmin": lambda z, w: choose(_has_nan(w) | _less_equal(z, w), z, w),
    "clip": _clip,
    "xlogy": _xlogy,
    **complex_plane.FUNCTIONS,
}
