"""Which rule differentiates which library call."""

from tensolve.autodiff import fourier, linalg, orderings, scipy_calls, signals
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
    scipy_calls.SPARSE_PRODUCT: scipy_calls.of_sparse_product,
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
    # The modules that hold SciPy's functions are private, and change.
    is_scipys = use.function.startswith("scipy.linalg")
    rule = scipy_calls.LINALG.get(use.name) if is_scipys else RULES.get(use.function)
    if rule is None:
        raise use.refusal("", "give it one with `tensolve.differentiable`")
    return rule(use)
