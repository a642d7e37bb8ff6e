"""Elementwise functions that are not ufuncs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tensolve.graph.nodes import Node
from tensolve.symbolic import Expr
from tensolve.trace.arrays import Array
from tensolve.trace.eager import Method, Property
from tensolve.trace.recorder import BOOL, FLOAT64, Recorder, real_dtype
from tensolve.trace.rules.masks import nonzero
from tensolve.trace.rules.operands import (
    MISSING,
    as_array,
    as_constant,
    as_operand,
    as_order,
    broadcast_shapes,
    deliver,
    elementwise_order,
    loop_dtype,
    node_as,
    result_type,
    weak_kind,
)
from tensolve.trace.rules.python import on_numbers
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.windows import Part


def _map(t: Recorder, op: str, operands: list[Any], dtypes: list[Any]) -> Array:
    """An operation that is no ufunc; the result has the last operand's dtype."""
    shape = broadcast_shapes(t, *(x.shape for x in operands if type(x) is Array))
    pairs = zip(operands, dtypes, strict=True)
    nodes = (t.broadcast(node_as(t, x, dtype), shape) for x, dtype in pairs)
    node = t.map(op, dtypes[-1], *nodes)
    return Array.of(t, node, elementwise_order(t, shape, operands))


@rule(np.where)
def where(t: Recorder, condition: Any, /, *choices: Any) -> Any:
    return choose(t, condition, *choices) if choices else nonzero(t, condition)


def choose(t: Recorder, condition: Any, if_true: Any, if_false: Any) -> Array:
    x, y = as_operand(t, if_true), as_operand(t, if_false)
    dtype = result_type(x, y)
    return _map(t, "where", [as_array(t, condition), x, y], [BOOL, dtype, dtype])


@rule(np.clip)
def clip(
    t: Recorder,
    a: Any,
    a_min: Any = MISSING,
    a_max: Any = MISSING,
    out: Any = None,
    **bounds: Any,
) -> Array:
    if a_min is MISSING and a_max is MISSING:
        return clip_method(t, a, out=out, **bounds)
    return clip_method(t, a, a_min, a_max, out, **bounds)


@rule(Method("clip"))
def clip_method(
    t: Recorder, a: Any, min: Any = None, max: Any = None, out: Any = None
) -> Array:
    x, low, high = as_array(t, a), min, max
    if x.dtype.kind in "iu":
        # A Python int beyond the dtype's range is no bound at all.
        limits, at_least = np.iinfo(x.dtype), t.sizes.at_least
        if type(low) is int or (isinstance(low, Expr) and limits.min > -(2**63)):
            low = None if at_least(limits.min, low) else low
        if type(high) is int or (isinstance(high, Expr) and limits.bits < 64):
            high = None if at_least(high, limits.max) else high
    if low is None and high is None:
        return apply(t, np.positive, x, out=out)
    if low is None or high is None:
        ufunc, bound = (np.minimum, high) if low is None else (np.maximum, low)
        return apply(t, ufunc, x, bound, out=out)
    operands = [x, as_operand(t, low), as_operand(t, high)]
    dtype = loop_dtype(*operands)
    if dtype.char in "fd" and any(map(_varies, operands[1:])):
        # Between equal zeros, NumPy takes a bound that is an array, as `maximum` does.
        raised = _map(t, "maximum", operands[:2], [dtype] * 2)
        clipped = _map(t, "minimum", [raised, operands[2]], [dtype] * 2)
        clipped = clipped.copy(elementwise_order(t, clipped.shape, operands))
    else:
        clipped = _map(t, "clip", operands, [dtype] * 3)
    clipped.is_scalar = clipped.ndim == 0
    return deliver(t, clipped, out, "same_kind")


def _varies(bound: Any) -> bool:
    """Whether it changes along the last axis, which is NumPy's inner loop."""
    return (
        type(bound) is Array
        and bound.ndim > 0
        and bound.strides[-1] != 0
        and bound.shape[-1] != 1
    )


@rule(np.round, np.around, Method("round"))
def round_(t: Recorder, a: Any, decimals: Any = 0, out: Any = None) -> Array:
    x, digits = as_array(t, a), as_constant(t, decimals)
    if x.dtype.kind in "iu" and digits >= 0:
        # Versions of NumPy differ on whether this copies.
        probe = np.zeros(1, int)
        if out is None and x.ndim and probe.round() is probe:
            return x
        return deliver(t, Array.result(t, x.node, x.kept_order()), out)
    if digits == 0 and x.dtype.kind != "c":
        return deliver(t, apply(t, np.rint, x), out)
    if x.dtype.kind not in "iufc" or abs(digits) > 22:
        raise TypeError(f"rounding {x.dtype} to {digits} decimals")
    there, back = ("multiply", "divide")[:: 1 if digits > 0 else -1]

    def rounded(half: Node) -> Node:
        dtype = half.dtype if half.dtype.kind == "f" else FLOAT64

        def scaled(op: str, node: Node) -> Node:
            scale = t.constant(10.0 ** abs(digits), dtype)
            with t.warnings.operation(op):
                return t.map(op, dtype, node, scale)

        whole = t.map("rint", dtype, scaled(there, t.cast(half, dtype)))
        return t.cast(scaled(back, whole), half.dtype)

    order = as_order("K" if x.dtype.kind == "c" else "A", x.ndim, x)
    return deliver(t, Array.result(t, by_halves(t, rounded, x.node), order), out)


def by_halves(t: Recorder, function: Callable[[Node], Node], node: Node) -> Node:
    """Apply a function of real numbers, to each half if they are complex."""
    if node.dtype.kind != "c":
        return function(node)
    halves = (t.map(op, real_dtype(node.dtype), node) for op in ("real", "imag"))
    return t.map("complex", node.dtype, *map(function, halves))


@rule(np.real, Property("real"))
def real(t: Recorder, val: Any) -> Any:
    if type(val) is not Array:
        return _of_number(t, "real", val)
    return _part(t, "real", val) if val.dtype.kind == "c" else val


@rule(np.imag, Property("imag"))
def imag(t: Recorder, val: Any) -> Any:
    if type(val) is not Array:
        return _of_number(t, "imag", val)
    if val.dtype.kind == "c":
        return _part(t, "imag", val)
    zeros = t.constant(0, val.dtype, val.shape)
    result = Array.of(t, zeros, as_order("A", val.ndim, val))
    result.is_scalar, result.writable = val.is_scalar, False
    return result


def _of_number(t: Recorder, name: str, number: Any) -> Any:
    if not weak_kind(number):
        raise TypeError("it is given a sequence")
    return on_numbers(t, Property(name), number)


def _part(t: Recorder, op: str, x: Array) -> Array:
    """The real or imaginary half of each element, as a view."""
    if x.is_scalar:
        return Array.result(t, t.map(op, real_dtype(x.dtype), x.node))
    return x.through(Part(x.shape, op), tuple(2 * stride for stride in x.strides))


@rule(Method("conj"), Method("conjugate"))
def conjugate(t: Recorder, x: Any) -> Any:
    if type(x) is not Array:
        return on_numbers(t, Method("conjugate"), x)
    return apply(t, np.conjugate, x) if x.dtype.kind == "c" else x
