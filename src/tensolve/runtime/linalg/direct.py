"""SciPy's solvers without their wrappers, which take longer than a small solve.

Each calls the routine that SciPy would. It gives None for anything but finite doubles,
and for a failure, so that errors and warnings remain SciPy's own.
"""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

_blas, _lapack = (import_module(f"scipy.linalg.{x}") for x in ("blas", "lapack"))
_DOUBLE = np.dtype(np.float64)
_MOST_ELEMENTS = 10_000


def _suits(*arrays: Any) -> bool:
    for x in arrays:
        if type(x) is not np.ndarray or x.dtype != _DOUBLE:
            return False
        if not 1 < x.size <= _MOST_ELEMENTS:
            return False
        if not math.isfinite(_blas.dasum(x.ravel("K"))):
            return False
    return True


def _unless_failed(*returned: Any) -> Any:
    *results, status = returned
    return None if status else tuple(results) if results[1:] else results[0]


def _cholesky(a: Any, lower: Any = False, *_: Any, **__: Any) -> Any:
    return _unless_failed(*_lapack.dpotrf(a, lower)) if _suits(a) else None


def _cho_solve(c_and_lower: Any, b: Any, *_: Any, **__: Any) -> Any:
    c, lower = c_and_lower
    return _unless_failed(*_lapack.dpotrs(c, b, bool(lower))) if _suits(c, b) else None


def _lu_factor(a: Any, *_: Any, **__: Any) -> Any:
    return _unless_failed(*_lapack.dgetrf(a)) if _suits(a) else None


def _lu_solve(lu_and_piv: Any, b: Any, trans: Any = 0, *_: Any, **__: Any) -> Any:
    lu, piv = lu_and_piv
    return _unless_failed(*_lapack.dgetrs(lu, piv, b, trans)) if _suits(lu, b) else None


def _solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: Any = False,
    unit_diagonal: Any = False,
    *_: Any,
    **__: Any,
) -> Any:
    if trans not in (0, "N", 1, "T") or not _suits(a, b):
        return None
    is_turned = trans in (1, "T")
    if not a.flags.f_contiguous:
        a, lower, is_turned = a.T, not lower, not is_turned
    return _unless_failed(*_lapack.dtrtrs(a, b, lower, is_turned, unit_diagonal))


def _solve_banded(l_and_u: Any, ab: Any, b: Any, *_: Any, **__: Any) -> Any:
    if tuple(l_and_u) != (1, 1) or not _suits(ab, b) or len(ab) != 3 or len(b) < 2:
        return None
    return _unless_failed(*_lapack.dgtsv(ab[2, :-1], ab[1], ab[0, 1:], b)[-2:])


_ATTEMPTS: dict[str, Callable[..., Any]] = {
    "cholesky": _cholesky,
    "cho_solve": _cho_solve,
    "lu_factor": _lu_factor,
    "lu_solve": _lu_solve,
    "solve_triangular": _solve_triangular,
    "solve_banded": _solve_banded,
}


def shortened(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of ``scipy.linalg``, whose operands the trace has checked."""
    if (attempt := _ATTEMPTS.get(name)) is None:
        return function

    def call(*args: Any, **kwargs: Any) -> Any:
        found = attempt(*args, **kwargs)
        return function(*args, **kwargs) if found is None else found

    return call
