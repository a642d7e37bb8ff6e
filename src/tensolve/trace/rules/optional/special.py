"""``scipy.special``: formulas where they are short, and else library calls."""

import math
import sys
from typing import Any

import numpy as np

from tensolve.graph.nodes import Returned
from tensolve.symbolic import ONE
from tensolve.trace.aborts import Foreign
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import FLOAT64, Recorder
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.operands import (
    as_array,
    as_axes,
    as_operand,
    as_tuple,
    broadcast_shapes,
    elementwise_order,
    node_as,
    weak_kind,
)
from tensolve.trace.rules.optional.shapes import Arguments, with_arguments
from tensolve.trace.rules.reductions import amax, sum_
from tensolve.trace.rules.registry import Rule
from tensolve.trace.rules.shapes import squeeze

_VANISHING = -math.sqrt(2 * math.log(sys.float_info.max))
"""Below this SciPy's ``ndtr`` is 0, though a subnormal number would be nearer."""


def ndtr(x: Term) -> Term:
    with x.t.warnings.silence():
        found = 0.5 * (x * -math.sqrt(0.5)).map(sys.modules["scipy.special"].erfc)
        return (x <= _VANISHING).where(0.0, found)


def _log_expit(x: Term) -> Term:
    # Not `abs`, whose derivative at zero would suit neither arm.
    excess = (x <= -0.0).where(x, -x).map(np.exp).map(np.log1p)
    return (x <= -0.0).where(x - excess, -excess)


_FORMULAS = {"ndtr": ndtr, "log_expit": _log_expit}


def ufunc(t: Recorder, function: Any, /, *args: Any, **options: Any) -> Array:
    """Any that has no code of its own in kernels."""
    name = function.__name__
    if options or len(args) != function.nin:
        raise Foreign(
            f"`scipy.special.{name}` with `out=` or other options does not compile",
            "pass only its operands",
        )
    operands = [as_operand(t, arg) for arg in args]
    kinds = (weak_kind(x) or x.dtype for x in operands)
    *loop, dtype = function.resolve_dtypes((*kinds, None))
    arrays = [x for x in operands if isinstance(x, Array)]
    shape = broadcast_shapes(t, *(x.shape for x in arrays))
    order = elementwise_order(t, shape, arrays)
    nodes = [node_as(t, *pair) for pair in zip(operands, loop, strict=True)]
    if name in _FORMULAS and dtype.char in "fd":
        with t.warnings.silence():
            wide = Term(t, Array.of(t, t.cast(nodes[0], FLOAT64)))
            node = t.cast(_FORMULAS[name](wide).value.node, dtype)
    else:
        returns = [Returned(shape, dtype, order)]
        (node,) = t.library(f"scipy.special:{name}", nodes, returns, may_raise=True)
    return Array.result(t, node, order)


def _softmax(t: Recorder, function: Any, x: Any, axis: Any = None) -> Any:
    values = as_array(t, x)
    largest = Term(t, amax(t, values, axis, keepdims=True))
    if function.__name__ == "log_softmax" and values.dtype.kind != "f":
        raise TypeError(f"it is given {values.dtype}")
    if function.__name__ == "log_softmax":
        largest = largest.map(np.isfinite).where(largest, 0)
    shifted = Term(t, values) - largest
    powers = shifted.map(np.exp)
    total = Term(t, sum_(t, powers.value, axis, keepdims=True))
    if function.__name__ == "softmax":
        return (powers / total).value
    with t.warnings.errstate(divide="ignore"):
        logarithm = total.map(np.log)
    return (shifted - logarithm).value


def _logsumexp(given: Arguments) -> Any:
    t, x, axis = given.t, given.array(0), given["axis"]
    if not x.ndim or 0 in x.shape:
        raise given.refusal("a scalar or an empty array")
    axes = as_axes(t, axis if axis is None else as_tuple(axis), x.ndim)
    keeps, is_signed = given.flag("keepdims"), given.flag("return_sign")
    may_be_empty = any(map(t.sizes.depends_on_data, x.shape))
    if given["b"] is not None or is_signed or may_be_empty or x.dtype.char not in "fd":
        weights = as_array(t, 1 if given["b"] is None else given["b"])
        if weights.ndim > x.ndim:
            raise given.refusal("a `b` of more axes than `a`")
        whole = enumerate(broadcast_shapes(t, x.shape, weights.shape))
        shape = tuple(
            ONE if a in axes else n for a, n in whole if keeps or a not in axes
        )
        return given.call([shape] * (1 + is_signed))
    with t.warnings.errstate(divide="ignore", invalid="ignore"):
        values, largest = Term(t, x), Term(t, amax(t, x, axes, keepdims=True))
        powers, is_largest = (
            (values - largest).map(np.exp),
            values.map(np.equal, largest),
        )
        # The largest terms stay out of the sum, so that a small rest is not lost. Each
        # is 1, and less 1 it still has its derivatives.
        ties = Term(t, sum_(t, is_largest.value, axes, x.dtype, keepdims=True))
        others = is_largest.where(powers - 1 if t.derivatives else 0, powers)
        rest = Term(t, sum_(t, others.value, axes, keepdims=True))
        found = (rest / ties).map(np.log1p) + ties.map(np.log) + largest
        result: Array = largest.map(np.isfinite).where(found, largest).value
    if not keeps:
        result = squeeze(t, result, axes)
    return Array.result(t, result.node, result.kept_order())


RULES: dict[str, Rule] = {
    **dict.fromkeys(("softmax", "log_softmax"), _softmax),
    "logsumexp": with_arguments(_logsumexp),
}
