"""The distributions of which each draw is a vector."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensolve.graph.nodes import DType, Node, Reduce
from tensolve.trace.arrays import Array
from tensolve.trace.draws.distributions import (
    CHANCE,
    SHARES_BINOMIAL,
    TRIALS,
    as_parameter,
    as_size,
    is_within,
    standard_node,
)
from tensolve.trace.draws.stream import Stream
from tensolve.trace.numbers.flags import as_flag, every, negation, predicate
from tensolve.trace.recorder import FLOAT64, INT64, Recorder
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.linalg import cholesky, svd
from tensolve.trace.rules.operands import as_array, same_shape
from tensolve.trace.rules.pointwise import allclose
from tensolve.trace.rules.products import matmul
from tensolve.trace.rules.shapes import transpose
from tensolve.trace.strides import c_order

_SURELY_ONE = 1 + 5e-13
_SURELY_CLOSE = 5e-9
"""Each is half of what NumPy tolerates."""

_CHECKS = "warn", "raise", "ignore"


def _vector(t: Recorder, value: Any) -> Array:
    if (x := as_array(t, value)).ndim != 1:
        raise TypeError("it has several distributions")
    return x


def _by_numpy(
    t: Recorder, stream: Stream, name: str, given: list[Node], size: Any, dtype: DType
) -> Array:
    wanted = as_size(t, size)
    shape = *(wanted or ()), *t.shape(given[-1])
    return Array.of(t, stream.draw(name, (), given, shape, dtype, size=wanted))


def _dirichlet(t: Recorder, stream: Stream, alpha: Any, size: Any = None) -> Array:
    return _by_numpy(t, stream, "dirichlet", [_vector(t, alpha).node], size, FLOAT64)


def _multinomial(
    t: Recorder, stream: Stream, n: Any, pvals: Any, size: Any = None
) -> Array:
    count, chances = as_array(t, n), _vector(t, pvals)
    if count.ndim:
        raise TypeError("it has several distributions")
    native = stream.native("multinomial", "random_binomial")
    if not (
        native
        and (SHARES_BINOMIAL or not stream.is_legacy)
        and (size, count.dtype, chances.dtype) == (None, INT64, FLOAT64)
        and not t.sizes.depends_on_data(chances.size)
        and t.sizes.at_least(chances.size, 1)
    ):
        given = [count.node, chances.node]
        return _by_numpy(t, stream, "multinomial", given, size, stream.integer)
    trials, each = as_parameter(t, count, INT64), as_parameter(t, chances, FLOAT64)
    total = t.add(Reduce, (), FLOAT64, "add", each, (0,))
    is_whole = predicate(t, "less", total, t.constant(_SURELY_ONE, FLOAT64))
    tests = is_within(t, trials, TRIALS), is_within(t, each, CHANCE), is_whole
    stream.check(negation(t, every(t, *tests)), "multinomial", [trials, each])
    drawn = stream.draw("multinomial", native, [trials, each], chances.shape, INT64)
    return Array.of(t, t.cast(drawn, stream.integer))


def _multivariate_normal(
    t: Recorder,
    stream: Stream,
    mean: Any,
    cov: Any,
    size: Any = None,
    check_valid: Any = "warn",
    *,
    method: Any = "svd",
) -> Array:
    """Standard normals times a root of the matrix, which a loop may find only once."""
    if method not in ("svd", "cholesky") or check_valid not in _CHECKS:
        raise ValueError("its `method` or its `check_valid` is an unusual one")
    centre, matrix = _vector(t, mean), Array.of(t, as_parameter(t, cov, FLOAT64))
    same_shape(t, matrix.shape, centre.shape * 2)
    if not t.sizes.at_least(centre.size, 1) or centre.dtype.kind == "c":
        raise ValueError("the mean is empty or complex")
    shape = *(as_size(t, size) or ()), *centre.shape
    normals = Array.of(t, standard_node(stream, "standard_normal", shape, FLOAT64))
    if method == "cholesky":
        factor = transpose(t, cholesky(t, matrix))
    else:
        factor = _root_by_svd(t, stream, matrix, check_valid)
    drawn = Term(t, matmul(t, normals, factor)) + centre
    return Array.of(t, drawn.value.node, c_order(len(shape)))


def _root_by_svd(t: Recorder, stream: Stream, matrix: Array, check_valid: str) -> Any:
    u, s, vh = svd(t, matrix)
    with t.warnings.silence():
        rebuilt = matmul(t, (Term(t, transpose(t, vh)) * s).value, vh)
        is_definite = allclose(t, rebuilt, matrix, _SURELY_CLOSE, _SURELY_CLOSE)
    if check_valid != "ignore":
        doubt, given = negation(t, as_flag(is_definite.node)), [s.node, matrix.node]
        stream.check(doubt, "multivariate_normal", given, check_valid=check_valid)
    roots = Term(t, getitem(t, s, (..., None))).map(np.sqrt)
    return (roots * (vh if stream.is_legacy else transpose(t, u))).value


OF_VECTORS: dict[str, Callable[..., Array]] = {
    "dirichlet": _dirichlet,
    "multinomial": _multinomial,
    "multivariate_normal": _multivariate_normal,
}
