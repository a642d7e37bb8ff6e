"""The rules of ``np.linalg``.

``cholesky`` reads one triangle, so the other has a derivative of zero.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.elementwise import unless_unused
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, iota
from tensolve.graph.nodes import Shape
from tensolve.symbolic import ZERO

COFACTORS = "tensolve.autodiff.linalg:cofactors"


def by_numpy(name: str, arguments: list[Value], *shapes: Shape, **options: Any) -> Any:
    returns = [(shape, arguments[-1].dtype) for shape in shapes]
    return call(f"numpy.linalg:{name}", arguments, returns, **options)


def columns_of(x: Value) -> Value:
    return x.expand(1) if x.ndim == 1 else x


def solve(a: Value, b: Value) -> Value:
    solved: Value = by_numpy("solve", [a, b], b.shape)[0]
    return solved


def real_matrix(use: Use) -> Value:
    a: Value = use.arguments[0]
    if a.is_complex or use.results[0].is_complex:
        raise use.refusal("of a complex matrix")
    return a


def below(x: Value) -> Value:
    """How far each element lies under the diagonal."""
    rows, columns = (iota(x.w, n) for n in x.shape[-2:])
    return rows.expand(1) - columns


def _real(x: Value) -> Value:
    return x.map("real").cast(x.dtype) if x.is_complex else x


def into_triangle(g: Value, is_upper: bool) -> Value:
    """From the cotangent of a Hermitian matrix, that of the half that was read."""
    depth = -below(g) if is_upper else below(g)
    return (depth > 0).choose(g + g.mH, depth.equals(0).choose(_real(g), 0))


def over_gaps(x: Value, values: Value) -> Value:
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
    inverse: Value = by_numpy("inv", [a], a.shape)[0]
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
    (a,), (of_sign, of_log) = use.arguments, use.cotangents
    parts = [] if of_log is None else [of_log.cast(a.dtype)]
    if of_sign is not None and a.is_complex:
        parts.append((of_sign * use.results[0]).map("imag").cast(a.dtype) * 1j)
    if parts:
        yield a, sum(parts[1:], parts[0]).expand(-1).expand(-1) * _inverse(a).mT


def _of_cholesky(use: Use) -> Parts:
    yield use.arguments[0], of_factor(use.results[0], use.g, use.keywords["upper"])


def of_factor(factor: Value, g: Value, is_upper: bool) -> Value:
    """The cotangent of a matrix from that of its Cholesky factor."""
    factor, g = (factor.mT, g.mT) if is_upper else (factor, g)
    depth = below(factor)
    lower = (depth >= 0).choose(factor, 0)
    product, inverse = lower.mT @ (depth >= 0).choose(g, 0), _inverse(lower)
    half = (depth > 0).choose(product, depth.equals(0).choose(_real(product) * 0.5, 0))
    pulled = inverse.mT @ half @ inverse.conjugate()
    return into_triangle(pulled.mT if is_upper else pulled, is_upper)


def _of_svd(use: Use) -> Parts:
    a = (
        real_matrix(use)
        if any(use.cotangents[::2]) and use.results[1:]
        else use.arguments[0]
    )
    *batch, rows, columns = a.shape
    if len(use.results) == 1:
        least, (of_u, of_s, of_vh) = use.g.shape[-1], (None, *use.cotangents, None)
        left, right = ((*batch, *x) for x in ((rows, least), (least, columns)))
        returns = [(left, a.dtype), (use.g.shape, use.g.dtype), (right, a.dtype)]
        u, s, vh = call("numpy.linalg:svd", [a], returns, full_matrices=False)
    else:
        (u, s, vh), (of_u, of_s, of_vh) = use.results, use.cotangents
        least = s.shape[-1]
    whole_u, whole_v = u, vh.mT
    u, v = u.slice(-1, 0, least), whole_v.slice(-1, 0, least)
    if of_s is not None:
        yield a, ((u * of_s.cast(u.dtype).expand(-2)) @ v.mT).conjugate()
    if of_u is not None:
        yield a, _of_singular_vectors(whole_u, s, of_u) @ v.mT
    if of_vh is not None:
        yield a, u @ _of_singular_vectors(whole_v, s, of_vh.mT).mT


def _of_singular_vectors(u: Value, s: Value, g: Value) -> Value:
    """Those that only complete the basis turn as little as they can."""
    if (extra := u.shape[-1] - s.shape[-1]) != 0:
        rest, of_rest = (x.slice(-1, s.shape[-1], extra) for x in (u, g))
        u, g = (x.slice(-1, 0, s.shape[-1]) for x in (u, g))
        g -= rest @ (of_rest.mT @ u)
    inner = u.mT @ g
    turned = u @ (over_gaps(inner - inner.mT, s * s) * s.expand(-2))
    if u.shape[-2] == u.shape[-1]:
        return turned
    outside = g - u @ inner
    return turned + unless_unused(outside, outside / s.expand(-2))


def _through_pseudoinverse(a: Value, p: Value, g: Value) -> Value:
    """While the rank stays as it is."""
    left, right = g.mT @ p @ p.mT, p.mT @ (p @ g.mT)
    return left - a @ (p @ left) + right - right @ p @ a - p.mT @ g @ p.mT


def _of_pinv(use: Use) -> Parts:
    a = real_matrix(use)
    (p,), g = use.results, use.g
    if use.keywords.get("hermitian"):
        whole = (below(a) >= 0).choose(a, a.mT).cast(p.dtype)
        yield a, into_triangle(_through_pseudoinverse(whole, p, g), False)
    else:
        yield a, _through_pseudoinverse(a, p, g)


def _of_lstsq(use: Use) -> Parts:
    given, (_, b, rcond) = real_matrix(use), use.arguments
    if (of_values := use.cotangents[3]) is not None:
        yield from _of_svd(
            use._replace(results=use.results[3:], cotangents=[of_values])
        )
    x, (g, of_squares, *_) = columns_of(use.results[0]), use.cotangents
    a, right = given.cast(x.dtype), columns_of(b).cast(x.dtype)
    if g is not None:
        g, cutoff = columns_of(g), {"rtol": None} if rcond is None else {"rcond": rcond}
        (p,) = by_numpy("pinv", [a], a.shape[::-1], **cutoff)
        yield given, _through_pseudoinverse(a, p, g @ right.mT)
        yield b, (p.mT @ g).reshape(b.shape)
    if of_squares is not None:  # There are none unless the rank is full.
        weights = of_squares.padded(0, ZERO, x.shape[1]).slice(0, 0, x.shape[1])
        pulled = (right - a @ x) * (weights + weights)
        yield given, -pulled @ x.mT
        yield b, pulled.reshape(b.shape)


def of_polyfit(use: Use) -> Parts:
    """A fit of full rank, by its normal equations ``V.T @ W**2 @ (y - V @ c) = 0``."""
    (places, heights, *_), weights = use.arguments, use.keywords["w"]
    c, g = columns_of(use.results[0]), columns_of(use.g)
    if g.is_complex:
        raise use.refusal("of complex numbers")
    x, y = places.cast(c.dtype).expand(1), columns_of(heights).cast(c.dtype)
    w = c.like(1) if weights is None else weights.cast(c.dtype).expand(1)
    powers = iota(c.w, c.shape[0]).flip(0).cast(c.dtype)
    v, slopes = x.map("power", powers), x.map("power", (powers - 1).map("maximum", 0))
    scales = (w * w * v * v).sum([0]).map("sqrt")
    p = by_numpy("pinv", [w * v / scales], v.shape[::-1])[0] / scales.expand(1)
    pulled = p.mT @ g
    yield heights, (w * pulled).reshape(heights.shape)
    adjoint, residual, slopes = p @ pulled, y - v @ c, slopes * powers
    yield (
        places,
        (w * w * residual * (slopes @ adjoint) - w * pulled * (slopes @ c)).sum([1]),
    )
    if weights is not None:
        yield weights, (2 * pulled * residual).sum([1])


def _of_cond(use: Use) -> Parts:
    a, order = use.arguments
    if order not in (None, 2):
        raise use.refusal("in this norm", "multiply the norms of it and its inverse")
    least = use.g.w.sizes.lesser(*a.shape[-2:])
    returns = [((*use.g.shape, least), use.g.dtype)]
    (s,) = call("numpy.linalg:svd", [a], returns, compute_uv=False)
    place, part = iota(s.w, least), (use.g * use.results[0]).expand(-1) / s
    g = place.equals(0).choose(part, 0) - place.equals(least - 1).choose(part, 0)
    yield from _of_svd(use._replace(results=[s], cotangents=[g]))


RULES: dict[str, Rule] = {
    "solve": _of_solve,
    "inv": _of_inv,
    "det": _of_det,
    "slogdet": _of_slogdet,
    "cholesky": _of_cholesky,
    "svd": _of_svd,
    "pinv": _of_pinv,
    "lstsq": _of_lstsq,
    "cond": _of_cond,
}
