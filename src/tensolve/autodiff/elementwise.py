"""The rules of ``Map`` nodes.

Each operand has a formula, or None if the result is piecewise constant in it. A formula
takes the cotangent ``g``, the result ``y`` and the operands.
"""

import math
from collections.abc import Callable

from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import NoDerivative
from tensolve.graph.nodes import Map

Formula = Callable[..., Value]

_LN2, _LN10 = math.log(2), math.log(10)
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_DIGAMMA_SHIFT = 10
_DIGAMMA_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)


def _same(g: Value, *_: Value) -> Value:
    return g


def _opposite(g: Value, *_: Value) -> Value:
    return -g


def _share(g: Value, wins: Value, ties: Value) -> Value:
    """Equal operands get half each."""
    return (wins | ties).choose(g * ties.choose(g.like(0.5), 1), 0)


def _extremum(beats: str, skips_nan: bool) -> tuple[Formula, Formula]:
    def of(g: Value, x: Value, other: Value) -> Value:
        wins = x.map(beats, other)
        if skips_nan:
            wins |= other.map("isnan")
        return _share(g, wins, x.equals(other))

    return lambda g, y, a, b: of(g, a, b), lambda g, y, a, b: of(g, b, a)


def _below_top(g: Value, x: Value, low: Value, high: Value) -> Value:
    """``clip`` is a maximum and then a minimum. This is the maximum's cotangent."""
    raised = x.map("maximum", low)
    return _share(g, raised < high, raised.equals(high))


def _clip_top(g: Value, y: Value, x: Value, low: Value, high: Value) -> Value:
    raised = x.map("maximum", low)
    return _share(g, raised > high, raised.equals(high))


def _power_base(g: Value, y: Value, x: Value, p: Value) -> Value:
    if p.constant is None:
        return g * p * x.map("power", (p.equals(0) & x.equals(0)).choose(1, p - 1))
    if p.constant == 0:
        return g.zeros(g.shape)
    if p.constant in (1, 2, 3):
        return g if p.constant == 1 else g * (p * (x if p.constant == 2 else x * x))
    return g * (p * x.map("power", p.constant - 1))


def _power_exponent(g: Value, y: Value, x: Value, p: Value) -> Value:
    return g * y * x.equals(0).choose(1, x).map("log")


def _over_norm(x: Value, norm: Value) -> Value:
    """Zero at the origin, as for ``abs``."""
    return x / norm.equals(0).choose(1, norm).cast(x.dtype)


def _absolute(g: Value, y: Value, x: Value) -> Value:
    if x.is_complex:
        return g.cast(x.dtype) * _over_norm(x.map("conjugate"), y)
    return g * x.map("sign")


def _complex_sign(g: Value, y: Value, x: Value) -> Value:
    turn = (g * y).map("imag").cast(x.dtype) * 1j
    return turn * _over_norm(y.map("conjugate"), x.map("absolute"))


def _over_squares(g: Value, x: Value, a: Value, b: Value) -> Value:
    norm = a.map("hypot", b)
    return g * _over_norm(_over_norm(x, norm), norm)


def _softmax(exp: str) -> tuple[Formula, Formula]:
    def of(g: Value, y: Value, x: Value) -> Value:
        return g * (y.map("isfinite") | ~x.equals(y)).choose(x - y, 0).map(exp)

    return lambda g, y, a, b: of(g, y, a), lambda g, y, a, b: of(g, y, b)


def digamma(x: Value) -> Value:
    """By reflection, recurrence and the asymptotic series."""
    is_reflected = x < 0.5
    z = is_reflected.choose(1 - x, x)
    far = z + _DIGAMMA_SHIFT
    series, inverse_square = x.like(0), 1 / (far * far)
    for coefficient in reversed(_DIGAMMA_SERIES):
        series = (series + coefficient) * inverse_square
    value = far.map("log") - 0.5 / far - series
    for step in range(_DIGAMMA_SHIFT):
        value -= 1 / (z + step)
    angle = math.pi * (x - x.map("rint"))
    return is_reflected.choose(value - math.pi / angle.map("tan"), value)


def _gaussian(x: Value) -> Value:
    return _ERF_SLOPE * (-(x * x)).map("exp")


def _root_of_one_less_square(x: Value) -> Value:
    return ((1 - x) * (1 + x)).map("sqrt")


def _arcsinh(g: Value, y: Value, x: Value) -> Value:
    return g / ((1 + x * x).map("sqrt") if x.is_complex else x.map("hypot", 1))


def _whole_part(y: Value, a: Value, b: Value) -> Value:
    return ((a - y) / b).map("rint")


_POWER = _power_base, _power_exponent
_REMAINDER = _same, lambda g, y, a, b: -g * _whole_part(y, a, b)
_TO_RADIANS = (lambda g, y, x: g * (math.pi / 180),)
_TO_DEGREES = (lambda g, y, x: g * (180 / math.pi),)
_LOG_GAMMA = (lambda g, y, x: g * digamma(x),)

SELECTIONS: dict[str, tuple[Formula | None, ...]] = {
    "where": (
        None,
        lambda g, y, flags, a, b: flags.choose(g, 0),
        lambda g, y, flags, a, b: flags.choose(0, g),
    ),
    "maximum": _extremum("greater", False),
    "minimum": _extremum("less", False),
    "fmax": _extremum("greater", True),
    "fmin": _extremum("less", True),
    "clip": (
        lambda g, y, x, a, b: _share(_below_top(g, x, a, b), x > a, x.equals(a)),
        lambda g, y, x, a, b: _share(_below_top(g, x, a, b), x < a, x.equals(a)),
        _clip_top,
    ),
    "heaviside": (None, lambda g, y, x, middle: x.equals(0).choose(g, 0)),
}
"""They pass the cotangent to some elements, and zeros to the others."""

LINEAR: dict[str, tuple[Formula | None, ...]] = {
    "copy": (_same,),
    "positive": (_same,),
    "negative": (_opposite,),
    "add": (_same, _same),
    "subtract": (_same, _opposite),
    "cast": (lambda g, y, x: g.cast(x.dtype),),
    "real": (lambda g, y, x: g.cast(x.dtype),),
    "imag": (lambda g, y, x: g.like(0).map("complex", -g, dtype=x.dtype),),
    "complex": (lambda g, *_: g.map("real"), lambda g, *_: -g.map("imag")),
    "conjugate": (lambda g, y, x: g.map("conjugate"),),
    "radians": _TO_RADIANS,
    "deg2rad": _TO_RADIANS,
    "degrees": _TO_DEGREES,
    "rad2deg": _TO_DEGREES,
    "ldexp": (lambda g, y, x, n: g.map("ldexp", n), None),
    "nextafter": (_same, None),
    "modf_fraction": (_same,),
}

_NONLINEAR: dict[str, tuple[Formula | None, ...]] = {
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b) * y),
    "reciprocal": (lambda g, y, x: -g * y * y,),
    "square": (lambda g, y, x: g * (x + x),),
    "sqrt": (lambda g, y, x: g / (y + y),),
    "cbrt": (lambda g, y, x: g / (3 * y * y),),
    "power": _POWER,
    "float_power": _POWER,
    "absolute": (_absolute,),
    "fabs": (_absolute,),
    "sign": (_complex_sign,),
    "copysign": (lambda g, y, a, b: g * a.map("sign") * y.map("sign"), None),
    "remainder": _REMAINDER,
    "fmod": _REMAINDER,
    "frexp_mantissa": (lambda g, y, x: g * x.equals(0).choose(1, y / x),),
    "hypot": (
        lambda g, y, a, b: g * _over_norm(a, y),
        lambda g, y, a, b: g * _over_norm(b, y),
    ),
    "exp": (lambda g, y, x: g * y,),
    "exp2": (lambda g, y, x: g * y * _LN2,),
    "expm1": (lambda g, y, x: g * x.map("exp"),),
    "log": (lambda g, y, x: g / x,),
    "log2": (lambda g, y, x: g / (x * _LN2),),
    "log10": (lambda g, y, x: g / (x * _LN10),),
    "log1p": (lambda g, y, x: g / (1 + x),),
    "logaddexp": _softmax("exp"),
    "logaddexp2": _softmax("exp2"),
    "sin": (lambda g, y, x: g * x.map("cos"),),
    "cos": (lambda g, y, x: -g * x.map("sin"),),
    "tan": (lambda g, y, x: g * (1 + y * y),),
    "arcsin": (lambda g, y, x: g / _root_of_one_less_square(x),),
    "arccos": (lambda g, y, x: -g / _root_of_one_less_square(x),),
    "arctan": (lambda g, y, x: g / (1 + x * x),),
    "arctan2": (
        lambda g, y, a, b: _over_squares(g, b, a, b),
        lambda g, y, a, b: _over_squares(g, -a, a, b),
    ),
    "sinh": (lambda g, y, x: g * x.map("cosh"),),
    "cosh": (lambda g, y, x: g * x.map("sinh"),),
    "tanh": (lambda g, y, x: g * ((1 - y) * (1 + y)),),
    "arcsinh": (_arcsinh,),
    "arccosh": (lambda g, y, x: g / ((x - 1).map("sqrt") * (x + 1).map("sqrt")),),
    "arctanh": (lambda g, y, x: g / ((1 - x) * (1 + x)),),
    "erf": (lambda g, y, x: g * _gaussian(x),),
    "erfc": (lambda g, y, x: -g * _gaussian(x),),
    "expit": (lambda g, y, x: g * (y * (1 - y)),),
    "logit": (lambda g, y, x: g / (x * (1 - x)),),
    "xlogy": (
        lambda g, y, a, b: g * b.map("log"),
        lambda g, y, a, b: g * a / (a.equals(0) & b.equals(0)).choose(1, b),
    ),
    "gammaln": _LOG_GAMMA,
    "lgamma": _LOG_GAMMA,
    "gamma": (lambda g, y, x: g * y * digamma(x),),
}

RULES = SELECTIONS | LINEAR | _NONLINEAR

STEPS = frozenset(
    {"floor", "ceil", "trunc", "rint", "floor_divide", "spacing", "round_scaled"}
)
"""Their derivative is zero wherever they have one."""


def varies_with(node: Map, position: int) -> bool:
    if node.op in STEPS or (node.op == "sign" and node.dtype.kind != "c"):
        return False
    return node.op not in RULES or RULES[node.op][position] is not None


def formula(op: str, position: int) -> Formula:
    if op not in RULES or (found := RULES[op][position]) is None:
        raise NoDerivative(f"`{op}`")
    return found


def unless_unused(g: Value, product: Value) -> Value:
    """Zero where the cotangent is, even if the slope is infinite or NaN.

    Testing ``g`` alone would lose the product's own derivative at such a zero.
    """
    return (product.map("isnan") & g.equals(0)).choose(0, product)
