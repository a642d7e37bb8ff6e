"""The rules of eigenvalues and eigenvectors.

An eigenvector has the phase that LAPACK gives it, by making one of its elements real.
The formulas of complex matrices are simplest on the conjugates of our cotangents.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tensolve.autodiff.linalg import below, by_numpy, into_triangle, over_gaps, solve
from tensolve.autodiff.uses import Parts, Use
from tensolve.autodiff.values import Value, call, iota
from tensolve.symbolic import ONE, ZERO

_LEAST_ANCHOR = 1e-8
"""A smaller element fixes no phase, so the result cannot depend on that."""


def of_eigh(use: Use) -> Parts:
    a, triangle = use.arguments[0], use.keywords["UPLO"]
    is_upper, of_values, of_vectors = (
        triangle.upper() == "U",
        *(*use.cotangents, None)[:2],
    )
    if use.name == "eigh":
        values, vectors = use.results
    else:
        returns = [(a.shape[:-1], use.g.dtype), (a.shape, a.dtype)]
        values, vectors = call("numpy.linalg:eigh", [a], returns, UPLO=triangle)
    if of_vectors is not None and a.is_complex:
        anchor = a.shape[-1] - 1 if is_upper else ZERO
        of_vectors = _with_phases(of_vectors.conjugate(), vectors, anchor)
    inner = _in_basis(values, vectors, of_values, of_vectors)
    yield a, into_triangle(inner @ vectors.mH, is_upper).conjugate()


def _in_basis(
    values: Value, vectors: Value, of_values: Value | None, of_vectors: Value | None
) -> Value:
    """The matrix's cotangent, but for a last factor: the vectors' adjoint."""
    left = vectors.zeros(vectors.shape)
    if of_values is not None:
        left = vectors * of_values.cast(vectors.dtype).expand(-2)
    if of_vectors is not None:
        left += vectors @ over_gaps(vectors.mH @ of_vectors, values.cast(vectors.dtype))
    return left


def _with_phases(g: Value, vectors: Value, anchor: Any) -> Value:
    turns = (g.conjugate() * vectors).sum([g.ndim - 2]).map("imag").expand(-2)
    reals = vectors.slice(-2, anchor, ONE).map("real")
    fixes = reals.map("absolute") > _LEAST_ANCHOR
    extra = fixes.choose(turns / fixes.choose(reals, 1), 0).cast(g.dtype) * 1j
    return iota(g.w, g.shape[-2]).expand(1).equals(anchor).choose(g + extra, g)


def of_scipys_eigh(use: Use) -> Parts:
    given = use.named()
    a, b, (of_values, of_vectors) = given["a"], given["b"], (*use.cotangents, None)[:2]
    is_whole = given["subset_by_index"] is given["subset_by_value"] is None
    if a.is_complex or given["type"] != 1:
        raise use.refusal("of a complex matrix, or of another type,")
    values, vectors = use.results[0], use.results[-1]
    if of_vectors is not None and not is_whole:
        # Some vectors turn towards all the others.
        some, returns = vectors, [(x, values.dtype) for x in (a.shape[1:], a.shape)]
        values, vectors = call(
            "scipy.linalg:eigh", [a, b], returns, lower=given["lower"]
        )
        signs = solve(vectors, some).map("rint").mT
        of_vectors = of_vectors @ signs
        of_values = of_values and (of_values.expand(1) * signs * signs).sum([0])
    if not use.results[1:]:
        subsets = {x: given[x] for x in ("lower", "subset_by_index", "subset_by_value")}
        returns = [
            (x, values.dtype) for x in (values.shape, (a.shape[0], *values.shape))
        ]
        _, vectors = call("scipy.linalg:eigh", [a, b], returns, **subsets)
    left = _in_basis(values, vectors, of_values, of_vectors)
    yield a, into_triangle(left @ vectors.mT, not given["lower"])
    if use.varies(b):
        left *= values.expand(-2)
        if of_vectors is not None:
            left += vectors * (vectors * of_vectors).sum([0]).expand(0) * 0.5
        yield b, into_triangle(-left @ vectors.mT, not given["lower"])


def of_eig(use: Use) -> Parts:
    (a, *others), (of_values, of_vectors) = use.arguments, (*use.cotangents, None)[:2]
    if any(isinstance(x, Value) for x in (*others, *use.keywords.values())):
        raise use.refusal("with two matrices")
    values, vectors = use.results[0], use.results[-1]
    if not use.results[1:]:
        function, returns = f"{__name__}:eigenvectors", [(a.shape, values.dtype)]
        (vectors,) = call(function, [a, values], returns)
    inner = vectors.zeros(a.shape)
    if of_vectors is not None:
        inner = over_gaps(vectors.mT @ _unnormalised(of_vectors, vectors), values)
    if of_values is not None:
        inner = below(a).equals(0).choose(of_values.expand(-2), inner)
    yield a, by_numpy("solve", [vectors.mT, inner @ vectors.mT], a.shape)[0]


def _unnormalised(g: Value, vectors: Value) -> Value:
    """Each vector has length 1, and if it is complex, a real largest element."""
    along = (g * vectors).sum([g.ndim - 2]).expand(-2)
    rows, dtype = iota(g.w, g.shape[-2]).expand(1), g.dtype
    sizes = vectors.map("imag").equals(0).choose(vectors.map("absolute"), 0)
    is_top = sizes.equals(sizes.reduce("maximum", [g.ndim - 2]).expand(-2))
    first = is_top.choose(rows, g.shape[-2]).reduce("minimum", [g.ndim - 2]).expand(-2)
    extra = -1j * along.map("imag").cast(dtype) / vectors
    g -= along.map("real").cast(dtype) * vectors.conjugate()
    return rows.equals(first).choose(g + extra, g)


def eigenvectors(a: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
    """In the order of these values, which another routine has found."""
    if not a.size:
        return a
    found, vectors = np.linalg.eig(a)
    for at in np.ndindex(a.shape[:-2]):
        gaps, order = np.abs(values[at][:, None] - found[at]), []
        for row in gaps:
            order.append(row.argmin())
            gaps[:, order[-1]] = np.inf
        vectors[at] = vectors[at][:, order]
    return vectors
