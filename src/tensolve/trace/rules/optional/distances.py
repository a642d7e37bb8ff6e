"""``scipy.spatial.distance``: sums of differences compiled, and the rest called."""

from typing import Any

import numpy as np

from tensolve.trace.arrays import Array
from tensolve.trace.recorder import FLOAT64
from tensolve.trace.rules.elementwise import choose
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.operands import same_shape
from tensolve.trace.rules.optional.shapes import Arguments, by_shapes, with_arguments
from tensolve.trace.rules.reductions import sum_
from tensolve.trace.rules.registry import Rule
from tensolve.trace.rules.ufuncs import apply

_TERMS = {"euclidean": np.square, "sqeuclidean": np.square, "cityblock": np.absolute}


def _points(given: Arguments, position: int) -> Array:
    points = given.array(position)
    if points.ndim != 2:
        raise ValueError("the points are not the rows of a matrix")
    return points


def _cdist(given: Arguments) -> Any:
    t, first, second, metric = (
        given.t,
        _points(given, 0),
        _points(given, 1),
        given["metric"],
    )
    same_shape(t, first.shape[1:], second.shape[1:])
    is_plain = isinstance(metric, str) and not isinstance(given["kwargs"], dict)
    if not (
        is_plain
        and metric in _TERMS
        and {first.dtype.kind, second.dtype.kind} <= {*"iuf"}
    ):
        return given.call([(first.shape[0], second.shape[0])])
    with t.warnings.silence():
        rows, columns = (Array.of(t, t.cast(x.node, FLOAT64)) for x in (first, second))
        gaps = apply(t, np.subtract, getitem(t, rows, (slice(None), None)), columns)
        total = sum_(t, apply(t, _TERMS[metric], gaps), -1)
        if metric != "euclidean":
            return total
        root = apply(t, np.sqrt, total)
        if t.derivatives:  # A point's distance from itself has the derivative 0.
            return choose(t, apply(t, np.greater, total, 0), root, total)
        return root


def _pairs(given: Arguments) -> Any:
    count = _points(given, 0).shape[0]
    return [(given.t.sizes.extent(given.t.sizes.floor_divide(count * (count - 1), 2)),)]


RULES: dict[str, Rule] = {"cdist": with_arguments(_cdist), "pdist": by_shapes(_pairs)}
