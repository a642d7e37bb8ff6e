"""The rules of draws, for a fixed quantile of the distribution.

The tracer has already taken locations and scales out of the draws.
"""

from collections.abc import Callable

from tensolve.autodiff.elementwise import unless_unused
from tensolve.autodiff.uses import Parts, Use
from tensolve.autodiff.values import Value
from tensolve.autodiff.writer import NoDerivative


def _root(y: Value, a: Value) -> list[Value]:
    return [-y.map("xlogy", y) / a]


def _triangular(y: Value, left: Value, mode: Value, right: Value) -> list[Value]:
    rising = y < mode
    near, far = rising.choose(left, right), rising.choose(right, left)
    of_mode, of_far = ((y - near) / (x - near) / 2 for x in (mode, far))
    of_near = 1 - of_mode - of_far
    return [rising.choose(of_near, of_far), of_mode, rising.choose(of_far, of_near)]


_SLOPES: dict[str, Callable[..., list[Value]]] = {
    "weibull": _root,
    "power": _root,
    "pareto": lambda y, a: [-(1 + y) * y.map("log1p") / a],
    "triangular": _triangular,
}


def of_draw(use: Use) -> Parts:
    (_, method, _, *parameters), (y,), g = use.arguments, use.results, use.g
    if method in _SLOPES:
        for x, slope in zip(parameters, _SLOPES[method](y, *parameters), strict=True):
            yield x, unless_unused(g, g * slope).summed_to(x.shape)
    else:
        raise NoDerivative(
            f"the shape of the distribution `{method}`, which is drawn by rejection",
            "draw with constant parameters, and transform the numbers",
        )
