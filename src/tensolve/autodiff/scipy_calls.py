"""The rules of SciPy's solvers, and of a sparse matrix times a dense array."""

from typing import Any

from tensolve.autodiff import factors, linalg, spectra
from tensolve.autodiff.linalg import below, columns_of, into_triangle, of_factor, solve
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call, iota, joined
from tensolve.graph.builder import BOOL


def _named(use: Use) -> dict[str, Any]:
    if use.g.is_complex:
        raise use.refusal("of complex numbers")
    return use.named()


_SYMMETRIC = {"sym", "symmetric", "her", "hermitian", "pos", "positive definite"}
_BANDS = {"diagonal": (0, 0), "tridiagonal": (1, 1)}
_BANDS |= {"upper triangular": (0, 2**62), "lower triangular": (2**62, 0)}
"""How many diagonals ``solve`` reads below the main one, and above it."""


def _of_solve(use: Use) -> Parts:
    given, x = _named(use), columns_of(use.results[0])
    a, b, form = given["a"], given["b"], given["assume_a"]
    matrix, depth = a.cast(x.dtype), below(a)
    beneath, above = _BANDS.get(form, (2**62, 2**62))
    is_read = (depth <= beneath) & (depth >= -above)
    if form in _SYMMETRIC:
        matrix = (depth >= 0 if given["lower"] else depth <= 0).choose(
            matrix, matrix.mT
        )
    elif form in _BANDS:
        matrix = is_read.choose(matrix, 0)
    pulled = solve(matrix if given["transposed"] else matrix.mT, columns_of(use.g))
    of_a = x @ -pulled.mT if given["transposed"] else -pulled @ x.mT
    if form in _SYMMETRIC:
        of_a = into_triangle(of_a, not given["lower"])
    yield a, is_read.choose(of_a, 0) if form in _BANDS else of_a
    yield b, pulled.reshape(b.shape)


def _of_solve_triangular(use: Use) -> Parts:
    given, x, g = _named(use), columns_of(use.results[0]), use.g
    a, b, is_turned = given["a"], given["b"], given["trans"] not in (0, "N")
    options = {name: given[name] for name in ("lower", "unit_diagonal")}
    options |= {"trans": int(not is_turned), "check_finite": False}
    (pulled,) = call(use.function, [a, g], [(g.shape, g.dtype)], **options)
    of_a = (-columns_of(pulled)) @ x.mT
    depth = below(a) if given["lower"] else -below(a)
    is_read = depth >= int(given["unit_diagonal"])
    yield a, is_read.choose(of_a.mT if is_turned else of_a, 0)
    yield b, pulled


def _of_cholesky(use: Use) -> Parts:
    given = _named(use)
    yield given["a"], of_factor(use.results[0], use.g, not given["lower"])


def _of_cho_solve(use: Use) -> Parts:
    given, x, g = _named(use), columns_of(use.results[0]), use.g
    (c, flag), b = given["c_and_lower"], given["b"]
    is_lower = flag if isinstance(flag, Value) else Value(g.w, g.w.constant(flag, BOOL))
    is_lower, factor, is_read = is_lower.cast(BOOL), c.cast(g.dtype), below(c) >= 0
    lower = is_read.choose(is_lower.choose(factor, factor.mT), 0)
    returns = [(g.shape, g.dtype)]
    (pulled,) = call(use.function, [(lower, True), g], returns, check_finite=False)
    of_matrix = (-columns_of(pulled)) @ x.mT
    of_lower = is_read.choose((of_matrix + of_matrix.mT) @ lower, 0)
    yield c, is_lower.choose(of_lower, of_lower.mT)
    yield b, pulled


def _of_banded(use: Use) -> Parts:
    """Row ``r`` and column ``j`` of the bands hold the element ``j + r - above, j``."""
    given, x, g = _named(use), columns_of(use.results[0]), use.g
    bands, returns = given["ab"], [(g.shape, g.dtype)]
    (count, n), is_symmetric = bands.shape, "lower" in given
    rows, columns = iota(g.w, count).expand(1), iota(g.w, n)

    def shifted(offsets: Value) -> tuple[Value, Value]:
        places = columns + offsets
        inside = (places >= 0) & (places < n)
        return inside, inside.choose(places, 0)

    if is_symmetric:
        above, options = 0 if given["lower"] else count - 1, {"lower": given["lower"]}
        arguments = [bands, g]
    else:
        (beneath, above), options = given["l_and_u"], {}
        inside, places = shifted(rows - beneath)
        turned = bands.ravel().take((-rows + (count - 1)) * n + places)
        arguments = [(above, beneath), inside.choose(turned, 0), g]
    (pulled,) = call(use.function, arguments, returns, check_finite=False, **options)
    yield given["b"], pulled
    inside, places = shifted(rows - above)

    def outer(left: Value, right: Value) -> Value:
        elements = (places * x.shape[1]).expand(2) + iota(g.w, x.shape[1])
        return (left.ravel().take(elements) * right).sum([2])

    products = outer(columns_of(pulled), x)
    if is_symmetric:
        products += rows.equals(above).choose(0, outer(x, columns_of(pulled)))
    yield bands, inside.choose(-products, 0)


def _of_expm(use: Use) -> Parts:
    """``expm([[A, E], [0, A]])`` has the derivative along ``E`` in its corner."""
    a, g = use.named()["A"], use.g
    n, turned = a.shape[0], a.cast(g.dtype).mT
    scale = g.map("absolute").sum([0, 1]).map("maximum", 1).cast(g.dtype)
    halves = (turned, g / scale), (g.zeros(g.shape), turned)
    block = joined([joined(half, 1) for half in halves], 0)
    (whole,) = call(use.function, [block], [(block.shape, g.dtype)])
    yield a, whole.slice(0, 0, n).slice(1, n, n) * scale


def _of_lyapunov(use: Use) -> Parts:
    given, (x,), g = _named(use), use.results, use.g
    a = given["a"].cast(g.dtype)
    (s,) = call(use.function, [a.mT, g], [(g.shape, g.dtype)])
    yield given["q"], s
    is_discrete = "discrete" in use.name
    yield (
        given["a"],
        s @ a @ x.mT + s.mT @ a @ x if is_discrete else -(s @ x.mT + s.mT @ x),
    )


def _as_numpys(numpys: Rule) -> Rule:
    """For a function of one matrix, whose options show in its results' shapes."""

    def rule(use: Use) -> Parts:
        given = use.named()
        if any(given.get(x) for x in ("pivoting", "return_rank")):
            raise use.refusal("with these options", "use that of `np.linalg`")
        return numpys(use._replace(arguments=(given["a"],), keywords={}))

    return rule


def of_sparse_product(use: Use) -> Parts:
    name, shape, state, dense, is_reflected = use.arguments
    if use.varies(state[0]):
        raise use.refusal("with respect to the sparse matrix")
    g = use.g.mT if dense.ndim == 2 else use.g
    turned = dense.shape[::-1]
    arguments = name, shape, state, g, not is_reflected
    (pulled,) = call(use.function, arguments, [(turned, g.dtype)])
    yield dense, pulled.mT if dense.ndim == 2 else pulled


LINALG: dict[str, Rule] = {
    "solve": _of_solve,
    "solve_triangular": _of_solve_triangular,
    "cholesky": _of_cholesky,
    "cho_factor": _of_cholesky,
    "cho_solve": _of_cho_solve,
    **dict.fromkeys(("lu", "lu_factor"), factors.of_lu),
    "lu_solve": factors.of_lu_solve,
    "qr": _as_numpys(factors.of_qr),
    **dict.fromkeys(("solve_banded", "solveh_banded"), _of_banded),
    "expm": _of_expm,
    "solve_continuous_lyapunov": _of_lyapunov,
    "solve_discrete_lyapunov": _of_lyapunov,
    **dict.fromkeys(("eigh", "eigvalsh"), spectra.of_scipys_eigh),
    "eigvals": spectra.of_eig,
    **{x: _as_numpys(linalg.RULES[x]) for x in ("inv", "det", "pinv", "svd")},
    "svdvals": _as_numpys(linalg.RULES["svd"]),
}
