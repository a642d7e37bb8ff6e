"""The rules of SciPy's solvers, and of a sparse matrix times a dense array."""

import inspect
import pkgutil
from typing import Any

from tensolve.autodiff.linalg import below, into_triangle, of_factor, solve
from tensolve.autodiff.uses import Parts, Rule, Use
from tensolve.autodiff.values import Value, call
from tensolve.graph.builder import BOOL

SPARSE_PRODUCT = "tensolve.trace.lifting.sparse:sparse_product"


def _named(use: Use) -> dict[str, Any]:
    """The arguments, which the trace keeps as they were written."""
    if use.g.is_complex:
        raise use.refusal("of complex numbers")
    signature = inspect.signature(pkgutil.resolve_name(use.function))
    bound = signature.bind(*use.arguments, **use.keywords)
    bound.apply_defaults()
    return dict(bound.arguments)


def _columns(x: Value) -> Value:
    return x.expand(1) if x.ndim == 1 else x


def _of_solve(use: Use) -> Parts:
    given, x = _named(use), _columns(use.results[0])
    a, b, form = given["a"], given["b"], given["assume_a"]
    if given["transposed"] or form not in (None, "gen", "general", "pos", "sym"):
        raise use.refusal("with these options", "use `np.linalg.solve`")
    matrix, is_general = a.cast(x.dtype), form not in ("pos", "sym")
    if not is_general:
        is_read = below(a) >= 0 if given["lower"] else below(a) <= 0
        matrix = is_read.choose(matrix, matrix.mT)
    pulled = solve(matrix.mT, _columns(use.g))
    of_a = (-pulled) @ x.mT
    yield a, of_a if is_general else into_triangle(of_a, not given["lower"])
    yield b, pulled.reshape(b.shape)


def _of_solve_triangular(use: Use) -> Parts:
    given, x, g = _named(use), _columns(use.results[0]), use.g
    a, b, is_turned = given["a"], given["b"], given["trans"] not in (0, "N")
    options = {name: given[name] for name in ("lower", "unit_diagonal")}
    options |= {"trans": int(not is_turned), "check_finite": False}
    (pulled,) = call(use.function, [a, g], [(g.shape, g.dtype)], **options)
    of_a = (-_columns(pulled)) @ x.mT
    depth = below(a) if given["lower"] else -below(a)
    is_read = depth >= int(given["unit_diagonal"])
    yield a, is_read.choose(of_a.mT if is_turned else of_a, 0)
    yield b, pulled


def _of_cholesky(use: Use) -> Parts:
    given = _named(use)
    yield given["a"], of_factor(use.results[0], use.g, not given["lower"])


def _of_cho_solve(use: Use) -> Parts:
    given, x, g = _named(use), _columns(use.results[0]), use.g
    (c, flag), b = given["c_and_lower"], given["b"]
    is_lower = flag if isinstance(flag, Value) else Value(g.w, g.w.constant(flag, BOOL))
    is_lower, factor, is_read = is_lower.cast(BOOL), c.cast(g.dtype), below(c) >= 0
    lower = is_read.choose(is_lower.choose(factor, factor.mT), 0)
    returns = [(g.shape, g.dtype)]
    (pulled,) = call(use.function, [(lower, True), g], returns, check_finite=False)
    of_matrix = (-_columns(pulled)) @ x.mT
    of_lower = is_read.choose((of_matrix + of_matrix.mT) @ lower, 0)
    yield c, is_lower.choose(of_lower, of_lower.mT)
    yield b, pulled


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
}
