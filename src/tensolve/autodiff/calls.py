"""Which rule differentiates which library call."""

from collections.abc import Callable

from tensolve.autodiff import (
    draws,
    factors,
    filters,
    fourier,
    histograms,
    linalg,
    orderings,
    scatters,
    scipy_calls,
    signals,
    special,
    spectra,
    splines,
)
from tensolve.autodiff.activity import REINTERPRET
from tensolve.autodiff.foreign import CALL, PULL_BACK, of_foreign
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import call
from tensolve.autodiff.writer import NoDerivative
from tensolve.graph.nodes import DRAW, SPARSE_PRODUCT

WITH_NUMBERS = "tensolve.trace.rules.library:with_numbers"


def _of_view(use: Use) -> Parts:
    """Between complex numbers and their pairs of parts."""
    x, g = use.arguments[0], use.g.conjugate()
    yield x, call(REINTERPRET, [g, x.dtype.name], [(x.shape, x.dtype)])[0].conjugate()


RULES: dict[str, Rule] = {
    **{f"numpy.linalg:{name}": rule for name, rule in linalg.RULES.items()},
    **{f"numpy.fft:{name}": fourier.of_transform for name in fourier.NAMES},
    **{f"numpy.linalg:{name}": spectra.of_eigh for name in ("eigh", "eigvalsh")},
    **{f"numpy.linalg:{name}": spectra.of_eig for name in ("eig", "eigvals")},
    "numpy:polyfit": linalg.of_polyfit,
    filters.TRANSPOSED: filters.of_transposed,
    **orderings.RULES,
    **signals.RULES,
    **scatters.RULES,
    **histograms.RULES,
    **splines.RULES,
    "numpy.linalg:qr": factors.of_qr,
    REINTERPRET: _of_view,
    DRAW: draws.of_draw,
    linalg.COFACTORS: linalg.of_cofactors,
    SPARSE_PRODUCT: scipy_calls.of_sparse_product,
    CALL: of_foreign,
}

_SCIPY: dict[str, Callable[[str], Rule | None]] = {
    "scipy.linalg": scipy_calls.LINALG.get,
    "scipy.signal": signals.SCIPY.get,
    "scipy.special": special.RULES.get,
    "scipy.ndimage": (filters.RULES | orderings.NDIMAGE | splines.NDIMAGE).get,
    "scipy.spatial": {"pdist": filters.of_pdist}.get,
    "scipy.fft": lambda _: fourier.of_scipys_transform,
}
"""By package and name, since the modules between those are private, and change."""


def parts_of(use: Use) -> Parts:
    if use.function == WITH_NUMBERS:
        use = use._replace(function=use.arguments[0], arguments=use.arguments[1:])
    if use.function == PULL_BACK:
        raise NoDerivative("a `backward` function of `tensolve.differentiable`")
    package = ".".join(use.function.replace(":", ".").split(".")[:2])
    rule = _SCIPY[package](use.name) if package in _SCIPY else RULES.get(use.function)
    if rule is None:
        raise use.refusal("", "give it one with `tensolve.differentiable`")
    return rule(use)
