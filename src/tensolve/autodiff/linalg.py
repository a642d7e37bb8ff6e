"""The rules of ``np.linalg``.

``cholesky`` and ``eigh`` read one triangle, so the other has a derivative of zero.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.elementwise import unless_unused
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, iota
from tensolve.graph.nodes import Shape

COFACTORS = "tensolve.autodiff.linalg:cofactors"


def _linalg(name: str, arguments: list[Value], *shapes: Shape, **options: Any) -> Any:
    returns = [(shape, arguments[-1].dtype) for shape in shapes]
    return call(f"numpy.linalg:{name}", arguments, returns, **options)


def solve(a: Value, b: Value) -> Value:
    solved: Value = _linalg("solve", [a, b], b.shape)[0]
    return solved


def _real_matrix(use: Use) -> Value:
    a: Value = use.arguments[0]
    if a.is_complex or use.results[0].is_complex:
        raise use.refusal("of a complex matrix")
    return a


def below(x: Value) -> Value:
    """How far each element lies under the diagonal."""
    rows, columns = (iota(x.w, n) for n in x.shape[-2:])
    return rows.expand(1) - columns


def into_triangle(g: Value, is_upper: bool) -> Value:
    """From the cotangent of a symmetric matrix, that of the half that was read."""
    depth = -below(g) if is_upper else below(g)
    return (depth > 0).choose(g + g.mT, depth.equals(0).choose(g, 0))


def _over_gaps(x: Value, values: Value) -> Value:
    """``x[i, j] / (values[j] - values[i])``, and zero on the diagonal."""
    is_diagonal = below(x).equals(0)
    gaps = is_diagonal.choose(1, values.expand(-2) - values.expand(-1))
    return is_diagonal.choose(0, unless_unused(x, x / gaps))


def _of_solve(use: Use) -> Parts:
    (a, b), (x,), g = use.arguments, use.results, use.g
    if b.ndim == 1:
        x, g = x.expand(-1), g.expand(-1)
    pulled = solve(a.cast(x.dtype).mT, g)
    yield a, ((-pulled) @ x.mT).summed_to(a.shape)
    yield b, (pulled.sum([x.ndim - 1]) if b.ndim == 1 else pulled).summed_to(b.shape)


def _of_inv(use: Use) -> Parts:
    turned = use.results[0].mT
    yield use.arguments[0], -(turned @ use.g @ turned)


def _inverse(a: Value) -> Value:
    inverse: Value = _linalg("inv", [a], a.shape)[0]
    return inverse


def cofactors(a: NDArray[Any]) -> NDArray[Any]:
    """The gradient of a determinant, which a singular matrix has too."""
    determinants = np.linalg.det(a)[..., None, None]
    if determinants.all():
        return np.asarray(determinants * np.linalg.inv(a).mT)
    u, s, vh = np.linalg.svd(a)
    others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None, :]).prod(-1)
    phases = np.linalg.det(u @ vh)[..., None, None]
    return np.asarray(phases * ((u * others[..., None, :]) @ vh).conj())


def _of_det(use: Use) -> Parts:
    (a,) = use.arguments
    (slopes,) = call(COFACTORS, [a], [(a.shape, a.dtype)])
    yield a, use.g.expand(-1).expand(-1) * slopes


def of_cofactors(use: Use) -> Parts:
    (a,), (slopes,), g = use.arguments, use.results, use.g
    turned = _inverse(a).mT
    along = (g * slopes).sum([a.ndim - 2, a.ndim - 1]).expand(-1).expand(-1)
    yield a, along * turned - turned @ g.mT @ slopes


def _of_slogdet(use: Use) -> Parts:
    a, g = _real_matrix(use), use.cotangents[1]
    if g is not None:
        yield a, g.expand(-1).expand(-1) * _inverse(a).mT


def _of_cholesky(use: Use) -> Parts:
    yield _real_matrix(use), of_factor(use.results[0], use.g, use.keywords["upper"])


def of_factor(factor: Value, g: Value, is_upper: bool) -> Value:
    """The cotangent of a matrix from that of its Cholesky factor."""
    factor, g = (factor.mT, g.mT) if is_upper else (factor, g)
    depth = below(factor)
    lower = (depth >= 0).choose(factor, 0)
    product = lower.mT @ (depth >= 0).choose(g, 0)
    half = (depth > 0).choose(product, depth.equals(0).choose(product * 0.5, 0))
    return into_triangle(solve(lower.mT, solve(lower.mT, half).mT), is_upper)


def _of_eigh(use: Use) -> Parts:
    a, triangle = _real_matrix(use), use.keywords["UPLO"]
    values, vectors = (
        use.results
        if use.name == "eigh"
        else _linalg("eigh", [a], a.shape[:-1], a.shape, UPLO=triangle)
    )
    of_values, of_vectors = (*use.cotangents, None)[:2]
    left = vectors.zeros(a.shape)
    if of_values is not None:
        left = vectors * of_values.expand(-2)
    if of_vectors is not None:
        left += vectors @ _over_gaps(vectors.mT @ of_vectors, values)
    yield a, into_triangle(left @ vectors.mT, triangle.upper() == "U")


def _of_svd(use: Use) -> Parts:
    a = _real_matrix(use)
    *batch, rows, columns = a.shape
    if len(use.results) == 1:
        least, (of_u, of_s, of_vh) = use.g.shape[-1], (None, *use.cotangents, None)
        shapes = (*batch, rows, least), use.g.shape, (*batch, least, columns)
        u, s, vh = _linalg("svd", [a], *shapes, full_matrices=False)
    else:
        (u, s, vh), (of_u, of_s, of_vh) = use.results, use.cotangents
        least = s.shape[-1]
    for g, axis in (of_u, -1), (of_vh, -2):
        if g is not None and not _are_equal(g, g.shape[axis], least):
            raise use.refusal("with full matrices", "pass full_matrices=False")
    u, v = u.slice(-1, 0, least), vh.slice(-2, 0, least).mT
    if of_s is not None:
        yield a, (u * of_s.expand(-2)) @ v.mT
    if of_u is not None:
        yield a, _of_singular_vectors(u, s, of_u.slice(-1, 0, least)) @ v.mT
    if of_vh is not None:
        yield a, u @ _of_singular_vectors(v, s, of_vh.slice(-2, 0, least).mT).mT


def _are_equal(x: Value, extent: Any, least: Any) -> bool:
    return bool(x.w.sizes.lesser(extent, least) == extent)


def _of_singular_vectors(u: Value, s: Value, g: Value) -> Value:
    inner = u.mT @ g
    turned = u @ (_over_gaps(inner - inner.mT, s * s) * s.expand(-2))
    if u.shape[-2] == u.shape[-1]:
        return turned
    outside = g - u @ inner
    return turned + unless_unused(outside, outside / s.expand(-2))


def _of_qr(use: Use) -> Parts:
    a = _real_matrix(use)
    *batch, rows, columns = a.shape
    if use.arguments[1:] == ("complete",) or not _are_equal(a, columns, rows):
        raise use.refusal("that is complete, or of a wide matrix")
    shapes = a.shape, (*batch, columns, columns)
    q, r = use.results if len(use.results) == 2 else _linalg("qr", [a], *shapes)
    given = (None, *use.cotangents)[-2:]
    of_q, of_r = (g or a.zeros(s) for g, s in zip(given, shapes, strict=True))
    is_upper = below(r) <= 0
    product = r @ is_upper.choose(of_r, 0).mT - of_q.mT @ q
    yield a, solve(r, (of_q + q @ is_upper.choose(product.mT, product)).mT).mT


def _through_pseudoinverse(a: Value, p: Value, g: Value) -> Value:
    """While the rank stays as it is."""
    left, right = g.mT @ p @ p.mT, p.mT @ (p @ g.mT)
    return left - a @ (p @ left) + right - right @ p @ a - p.mT @ g @ p.mT


def _of_pinv(use: Use) -> Parts:
    a = _real_matrix(use)
    if use.keywords.get("hermitian"):
        raise use.refusal("with hermitian=True", "leave that out")
    yield a, _through_pseudoinverse(a, use.results[0], use.g)


def _of_lstsq(use: Use) -> Parts:
    given, (_, b, rcond) = _real_matrix(use), use.arguments
    if any(use.cotangents[1:]) or rcond is not None:
        advice = "leave out rcond, and compute the residuals from the solution"
        raise use.refusal("with rcond, or for more than its solution,", advice)
    g, a = use.g, given.cast(use.g.dtype)
    (p,) = _linalg("pinv", [a], a.shape[::-1], rtol=None)
    g, right = (g.expand(1), b.expand(1)) if b.ndim == 1 else (g, b)
    yield given, _through_pseudoinverse(a, p, g @ right.cast(g.dtype).mT)
    yield b, (p.mT @ g).reshape(b.shape)


RULES: dict[str, Rule] = {
    "solve": _of_solve,
    "inv": _of_inv,
    "det": _of_det,
    "slogdet": _of_slogdet,
    "cholesky": _of_cholesky,
    "eigh": _of_eigh,
    "eigvalsh": _of_eigh,
    "svd": _of_svd,
    "qr": _of_qr,
    "pinv": _of_pinv,
    "lstsq": _of_lstsq,
}
