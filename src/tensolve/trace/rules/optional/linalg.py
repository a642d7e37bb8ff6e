"""``scipy.linalg``: solvers and factorisations of single matrices, as library calls."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensolve.graph.nodes import Shape
from tensolve.symbolic import Expr
from tensolve.trace.arrays import Array
from tensolve.trace.rules.creation import asarray
from tensolve.trace.rules.operands import as_array, as_constant, same_shape
from tensolve.trace.rules.optional.shapes import Arguments, with_arguments
from tensolve.trace.rules.registry import Rule

Shapes = Sequence[Shape]


def _sides(given: Arguments, matrix: Array | None = None) -> tuple[Expr, Expr]:
    matrix = given.array(0) if matrix is None else matrix
    if matrix.ndim != 2:
        raise given.refusal(f"an array of {matrix.ndim} axes")
    return matrix.shape[0], matrix.shape[1]


def _order(given: Arguments, matrix: Array | None = None) -> Expr:
    rows, columns = _sides(given, matrix)
    return same_shape(given.t, (rows,), (columns,))[0]


def _solution(given: Arguments, order: Expr) -> Shapes:
    right = as_array(given.t, given["b"])
    if right.ndim not in (1, 2) or order == 1 != right.shape[0]:
        raise given.refusal("a right side of this shape")
    same_shape(given.t, (order,), right.shape[:1])
    return [right.shape]


def _solve(given: Arguments) -> Shapes:
    return _solution(given, _order(given))


def _solve_by_factors(given: Arguments) -> Shapes:
    factors, _ = given["c_and_lower"] or given["lu_and_piv"]
    return _solution(given, _order(given, as_array(given.t, factors)))


def _solve_banded(given: Arguments) -> Shapes:
    return _solution(given, _sides(given, as_array(given.t, given["ab"]))[1])


def _square(given: Arguments) -> Shapes:
    return [(_order(given),) * 2]


def _reduced(given: Arguments) -> tuple[Expr, Expr, Expr]:
    rows, columns = _sides(given)
    return rows, columns, given.t.sizes.lesser(columns, rows)


def _lu(given: Arguments) -> Shapes:
    rows, columns, least = _reduced(given)
    permutation = (rows,) if given.flag("p_indices") else (rows, rows)
    factors = [(rows, least), (least, columns)]
    return factors if given.flag("permute_l") else [permutation, *factors]


def _qr(given: Arguments) -> Shapes:
    rows, columns, least = _reduced(given)
    if given["mode"] not in ("full", "economic"):
        raise given.refusal(f"mode={given['mode']!r}")
    inner = rows if given["mode"] == "full" else least
    return [(rows, inner), (inner, columns), *[(columns,)] * given.flag("pivoting")]


def _svd(given: Arguments) -> Shapes:
    rows, columns, least = _reduced(given)
    if not given.flag("compute_uv"):
        return [(least,)]
    left, right = (rows, columns) if given.flag("full_matrices") else (least, least)
    return [(rows, left), (least,), (right, columns)]


def _eigh(given: Arguments) -> Shapes:
    count = order = _order(given)
    if given["subset_by_value"] is not None:
        count = given.t.sizes.symbol(None, 0).expr
    elif given["subset_by_index"] is not None:
        first, last = (as_constant(given.t, x) for x in given["subset_by_index"])
        count = given.t.sizes.extent(order * 0 + (last - first + 1))
    has_vectors = given["eigvals_only"] is not None and not given.flag("eigvals_only")
    return [(count,), *[(order, count)] * has_vectors]


def _eigvals(given: Arguments) -> Shapes:
    if given.flag("homogeneous_eigvals"):
        raise given.refusal("`homogeneous_eigvals`")
    return [(_order(given),)]


def _regular(value: Any) -> Any:
    """In place of an example of zeros, one that is positive definite and not sparse."""
    if isinstance(value, tuple):
        return tuple(map(_regular, value))
    if not isinstance(value, np.ndarray) or value.ndim != 2:
        return value
    matrix = np.ones_like(value)
    np.fill_diagonal(matrix, 8)
    return matrix


def _example(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    named = {name: _regular(value) for name, value in kwargs.items()}
    if named.get("subset_by_index") is not None:
        named["subset_by_index"] = 0, 0
    return function(*_regular(args), **named)


def _banded_example(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A diagonal matrix, whose one band suits any example of a right side."""
    if function.__name__ == "solve_banded":
        _, bands, right, *_ = args
        return function((0, 0), np.ones_like(bands[:1]), right)
    bands, right, *_ = args
    return function(np.ones_like(bands[:1]), right)


def _call(given: Arguments, shapes: Shapes, example: Any = _example) -> Any:
    # SciPy picks its routine, and with it the order, by the structure of the data.
    given.t.order_is_unknown = True
    return given.call(shapes, partial(example, given.function))


def _rule(shapes: Callable[[Arguments], Shapes], example: Any = _example) -> Rule:
    return with_arguments(lambda given: _call(given, shapes(given), example))


def _cho_factor(given: Arguments) -> tuple[Array, Any]:
    def example(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return _example(function, *args, **kwargs)[0]

    lower = given["lower"]
    # Newer versions give the flag back as an array.
    if isinstance(given.function(np.ones((1, 1)))[1], np.ndarray):
        lower = asarray(given.t, lower).copy()
    return _call(given, _square(given), example), lower


RULES: dict[str, Rule] = {
    **dict.fromkeys(("solve", "solve_triangular"), _rule(_solve)),
    **dict.fromkeys(("cho_solve", "lu_solve"), _rule(_solve_by_factors)),
    **dict.fromkeys(
        ("solve_banded", "solveh_banded"), _rule(_solve_banded, _banded_example)
    ),
    **dict.fromkeys(("cholesky", "inv", "expm"), _rule(_square)),
    **dict.fromkeys(
        ("solve_continuous_lyapunov", "solve_discrete_lyapunov"), _rule(_square)
    ),
    **dict.fromkeys(("eigh", "eigvalsh"), _rule(_eigh)),
    "cho_factor": with_arguments(_cho_factor),
    "lu_factor": _rule(lambda given: [_sides(given), _reduced(given)[2:]]),
    "det": _rule(lambda given: [_square(given)[0][:0]]),
    "lu": _rule(_lu),
    "qr": _rule(_qr),
    "svd": _rule(_svd),
    "svdvals": _rule(lambda given: [_reduced(given)[2:]]),
    "pinv": _rule(lambda given: [_sides(given)[::-1]]),
    "eigvals": _rule(_eigvals),
}
