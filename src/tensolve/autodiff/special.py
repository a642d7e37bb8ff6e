"""The rules of the functions of ``scipy.special`` that are library calls."""

import math
from collections.abc import Callable
from typing import Any

from tensolve.autodiff.elementwise import digamma, unless_unused
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, common_shape

Slope = Callable[..., Value]
"""From the result and the operands."""

_ROOT_PI = math.sqrt(math.pi)


def _of(name: str, *operands: Value) -> Value:
    returns = [(common_shape([x.shape for x in operands]), operands[-1].dtype)]
    return call(f"scipy.special:{name}", operands, returns)[0]


def _zeta(s: Value, q: Value) -> Value:
    return call(_ZETA, (s, q), [(common_shape([s.shape, q.shape]), q.dtype)])[0]


def _trigamma(x: Value) -> Value:
    return _zeta(x.like(2), x)


def _exp(x: Value) -> Value:
    return x.map("exp")


def _log(x: Value) -> Value:
    return x.map("log")


def _gamma_density(a: Value, x: Value) -> Value:
    return _exp((a - 1).map("xlogy", x) - x - a.map("gammaln"))


def _beta_density(a: Value, b: Value, x: Value) -> Value:
    logs = (a - 1).map("xlogy", x) + (b - 1).map("xlogy", 1 - x)
    return _exp(logs - _of("betaln", a, b))


def _neighbours(name: str, below: float, above: float) -> Slope:
    """A Bessel function's slope is half a sum of those of the next orders."""
    return lambda y, v, x: (
        (below * _of(name, v - 1, x) + above * _of(name, v + 1, x)) / 2
    )


def _log_beta_slope(y: Value, a: Value, b: Value) -> Value:
    return digamma(a) - digamma(a + b)


def _boxcox_in_power(x: Value, power: Value, y: Value) -> Value:
    """By its series where the closed form would cancel."""
    log = _log(x)
    u = power * log
    series = log * log * (1 / 2 + u * (1 / 3 + u * (1 / 8 + u / 30)))
    is_small = u.map("absolute") < 1e-3
    return is_small.choose(series, (log * _exp(u) - y) / is_small.choose(1, power))


_ZETA = "scipy.special._ufuncs:_zeta"

SLOPES: dict[str, tuple[Slope | None, ...]] = {
    "expm1": (lambda y, x: _exp(x),),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "exp2": (lambda y, x: math.log(2) * y,),
    "exp10": (lambda y, x: math.log(10) * y,),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "gamma": (lambda y, x: y * digamma(x),),
    "rgamma": (lambda y, x: -y * digamma(x),),
    "loggamma": (lambda y, x: digamma(x),),
    "psi": (lambda y, x: _trigamma(x),),
    "_zeta": (None, lambda y, s, q: -s * _zeta(s + 1, q)),
    "betaln": (_log_beta_slope, lambda y, a, b: _log_beta_slope(y, b, a)),
    "beta": (
        lambda y, a, b: y * _log_beta_slope(y, a, b),
        lambda y, a, b: y * _log_beta_slope(y, b, a),
    ),
    "binom": (
        lambda y, n, k: y * (digamma(n + 1) - digamma(n - k + 1)),
        lambda y, n, k: y * (digamma(n - k + 1) - digamma(k + 1)),
    ),
    "gammainc": (None, lambda y, a, x: _gamma_density(a, x)),
    "gammaincc": (None, lambda y, a, x: -_gamma_density(a, x)),
    "betainc": (None, None, lambda y, a, b, x: _beta_density(a, b, x)),
    "erfinv": (lambda y, x: _ROOT_PI / 2 * _exp(y * y),),
    "erfcinv": (lambda y, x: -_ROOT_PI / 2 * _exp(y * y),),
    "erfcx": (lambda y, x: 2 * x * y - 2 / _ROOT_PI,),
    "dawsn": (lambda y, x: 1 - 2 * x * y,),
    "ndtri": (lambda y, x: math.sqrt(2 * math.pi) * _exp(y * y / 2),),
    "log_ndtr": (
        lambda y, x: math.sqrt(2 / math.pi) / _of("erfcx", x * -math.sqrt(0.5)),
    ),
    "exp1": (lambda y, x: -_exp(-x) / x,),
    "expi": (lambda y, x: _exp(x) / x,),
    "entr": (lambda y, x: -1 - _log(x),),
    "rel_entr": (
        lambda y, p, q: _log(p / q) + 1,
        lambda y, p, q: -unless_unused(p, p / q),
    ),
    "kl_div": (
        lambda y, p, q: _log(p / q),
        lambda y, p, q: 1 - unless_unused(p, p / q),
    ),
    "xlog1py": (
        lambda y, a, b: b.map("log1p"),
        lambda y, a, b: unless_unused(a, a / (1 + b)),
    ),
    "huber": (
        lambda y, delta, r: (r.map("absolute") - delta).map("maximum", 0),
        lambda y, delta, r: r.map("maximum", -delta).map("minimum", delta),
    ),
    "pseudo_huber": (
        lambda y, delta, r: 2 * y / delta - r * r / delta.map("hypot", r),
        lambda y, delta, r: r * delta / delta.map("hypot", r),
    ),
    "boxcox": (
        lambda y, x, power: x.map("power", power - 1),
        lambda y, x, power: _boxcox_in_power(x, power, y),
    ),
    "j0": (lambda y, x: -_of("j1", x),),
    "y0": (lambda y, x: -_of("y1", x),),
    "i0": (lambda y, x: _of("i1", x),),
    "k0": (lambda y, x: -_of("k1", x),),
    "j1": (lambda y, x: x.equals(0).choose(0.5, _of("j0", x) - y / x),),
    "y1": (lambda y, x: _of("y0", x) - y / x,),
    "i1": (lambda y, x: x.equals(0).choose(0.5, _of("i0", x) - y / x),),
    "k1": (lambda y, x: -_of("k0", x) - y / x,),
    "i0e": (lambda y, x: _of("i1e", x) - x.map("sign") * y,),
    "i1e": (
        lambda y, x: x.equals(0).choose(0.5, _of("i0e", x) - y / x - x.map("sign") * y),
    ),
    "jv": (None, _neighbours("jv", 1, -1)),
    "yv": (None, _neighbours("yv", 1, -1)),
    "iv": (None, _neighbours("iv", 1, 1)),
    "kv": (None, _neighbours("kv", -1, -1)),
}
"""One for each operand, or None where SciPy has nothing to express it by."""


def _of_ufunc(use: Use) -> Parts:
    g, (y,) = use.g, use.results
    if g.is_complex:
        raise use.refusal("of complex numbers")
    operands = [x.cast(y.dtype).broadcast(y.shape) for x in use.arguments]
    for at, (x, slope) in enumerate(zip(use.arguments, SLOPES[use.name], strict=True)):
        if use.varies(x):
            if slope is None:
                raise use.refusal(f"with respect to its operand {at + 1}")
            yield x, unless_unused(g, g * slope(y, *operands)).summed_to(x.shape)


def _of_logsumexp(use: Use) -> Parts:
    given: dict[str, Any] = use.named()
    a, b, g, y = given["a"], given["b"], use.cotangents[0], use.results[0]
    if g is None:
        return
    if g.is_complex or not isinstance(b, Value | float | int | None):
        raise use.refusal("of complex numbers, or with a list for `b`")
    weights = y.like(1 if b is None else b).cast(y.dtype)
    shape, axis = common_shape([a.shape, weights.shape]), given["axis"]
    g = g * use.results[1] if use.results[1:] else g
    if not given["keepdims"]:
        axes = range(len(shape)) if axis is None else axis
        axes = [x % len(shape) for x in ([axes] if isinstance(axes, int) else axes)]
        g, y = g.spread(shape, axes), y.spread(shape, axes)
    shares = g * _exp(a.cast(y.dtype) - y)
    yield a, unless_unused(weights, shares * weights).summed_to(a.shape)
    if isinstance(b, Value):
        yield b, shares.broadcast(shape).summed_to(b.shape)


RULES: dict[str, Rule] = {
    **dict.fromkeys(SLOPES, _of_ufunc),
    "logsumexp": _of_logsumexp,
}
