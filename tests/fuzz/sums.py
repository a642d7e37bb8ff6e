"""Statements that regrouping may apply to, for data that cancel.

None has a step in it, so a small error in an operand is a small one in the result.
"""

from tests.fuzz import products
from tests.fuzz.draft import Misfit
from tests.fuzz.statements import axes_of, family

family("sums", 6)(products.matmul)
family("sums", 6)(products.chain)
family("sums", 2)(products.gram)
family("sums", 2)(products.einsum)
family("sums")(products.named_product)


@family("sums", 4)
def total(p):
    x = p.array()
    form = p.one_of("{0} | {0} | ({0} * {1}) | ({0} * {0}) | ({0} - {1})")
    terms = form.format(x, p.partner(x.shape) if "{1}" in form else None)
    p.let(f"{terms}.{p.one_of('sum | sum | mean')}({axes_of(p, x)})")


@family("sums", 2)
def linear(p):
    x = p.array()
    form = p.one_of(
        """{0} - {1} | {0} + {1} | {0} * {1} | {0}.T | {0}[1:] - {0}[:-1] | {0} / 3
        | {0} - {0}.mean(0) | {0}[..., None] * {0}[..., None, :] | {0}.cumsum(-1)"""
    )
    p.let(form.format(x, p.partner(x.shape) if "{1}" in form else None))


@family("sums", 2)
def residual(p):
    """At the solution, or next to it."""
    x = p.parameter(p.shape((2,)), p.dtypes[0])
    w = p.parameter((x.shape[1], *p.shape((1, 1, 0))), p.dtypes[0])
    exact = f"{x} @ {w}{p.one_of(' | | + 1')}"
    y = p.derived(exact, (x.shape[0], *w.shape[1:]), p.dtypes[0])
    form = p.one_of(
        """{0}.T @ ({0} @ {1} - {2}) | ({0} @ {1} - {2}).sum(0) | {0} @ {1} - {2}
        | (({2} - {0} @ {1}) ** 2).sum() | ({2} - {0} @ {1}).T @ {0}"""
    )
    p.let(form.format(x, w, y))


@family("sums", 2)
def length(p):
    """A root of what is never negative as written."""
    x = p.array((2,))
    if x.ndim != 2:
        raise Misfit
    form = p.one_of(
        """np.sqrt(np.diag({0}.T @ {0})) | np.sqrt(({0} * {0}).sum(1))
        | np.sqrt(np.einsum('ij,ij->j', {0}, {0})) | np.sqrt(np.trace({0} @ {0}.T))
        | np.sqrt((({0}[:40, None] - {0}[:30]) ** 2).sum(-1)) | {0}.std(0)
        | np.linalg.norm({0}, axis=0) | np.sqrt(({0} ** 2).mean())"""
    )
    p.let(form.format(x), final=True)
