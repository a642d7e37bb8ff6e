"""Which rule differentiates which library call."""

from tensolve.autodiff import fourier, linalg, orderings, signals
from tensolve.autodiff.foreign import CALL, PULL_BACK, of_foreign
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.writer import NoDerivative
from tensolve.graph.nodes import DRAW

WITH_NUMBERS = "tensolve.trace.rules.library:with_numbers"

RULES: dict[str, Rule] = {
    **{f"numpy.linalg:{name}": rule for name, rule in linalg.RULES.items()},
    **{f"numpy.fft:{name}": fourier.of_transform for name in fourier.NAMES},
    **orderings.RULES,
    **signals.RULES,
    linalg.COFACTORS: linalg.of_cofactors,
    CALL: of_foreign,
}


def parts_of(use: Use) -> Parts:
    if use.function == WITH_NUMBERS:
        use = use._replace(function=use.arguments[0], arguments=use.arguments[1:])
    if use.function == DRAW:
        raise NoDerivative(
            f"the parameters of the draw `{use.arguments[1]}`",
            "draw with constant parameters, and transform the numbers",
        )
    if use.function == PULL_BACK:
        raise NoDerivative("a `backward` function of `tensolve.differentiable`")
    if use.function not in RULES:
        raise use.refusal("", "give it one with `tensolve.differentiable`")
    return RULES[use.function](use)
