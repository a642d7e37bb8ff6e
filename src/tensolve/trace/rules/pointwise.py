"""Elementwise functions that are spelt in several operations."""

import cmath
from contextlib import nullcontext
from typing import Any

import numpy as np

from tensolve.graph.dtypes import is_half
from tensolve.graph.nodes import Node
from tensolve.symbolic import Condition
from tensolve.trace.arithmetic import arithmetic, is_eager
from tensolve.trace.arrays import Array, GraphNumber
from tensolve.trace.dynamic_sizes import flag_of
from tensolve.trace.recorder import BOOL, Recorder
from tensolve.trace.rules.creation import array, copyto, full_like
from tensolve.trace.rules.elementwise import by_halves, choose, imag, real
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.operands import (
    as_array,
    as_flag,
    as_operand,
    broadcast_shapes,
    node_as,
    result_type,
    stretch,
    weak_kind,
)
from tensolve.trace.rules.python import to_python
from tensolve.trace.rules.reductions import all_
from tensolve.trace.rules.registry import rule, rule_for_each
from tensolve.trace.rules.shapes import as_ndarray
from tensolve.trace.rules.ufuncs import apply, divmod_
from tensolve.trace.rules.wordings import first_warning
from tensolve.trace.windows import whole

_EXPONENT = np.dtype(np.intc)


@rule(np.select)
def select(t: Recorder, condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    if not all(isinstance(x, list | tuple) and x for x in (condlist, choicelist)):
        raise TypeError("it is not given two lists")
    dtype = result_type(*(as_operand(t, x) for x in (*choicelist, default)))
    conditions = [as_array(t, x) for x in condlist]
    *choices, rest = values = [as_array(t, x) for x in (*choicelist, default)]
    shape = broadcast_shapes(t, *(x.shape for x in (*conditions, *values)))
    node = t.broadcast(t.cast(rest.node, dtype), shape)
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        if condition.dtype != BOOL or not np.can_cast(choice.dtype, dtype, "same_kind"):
            raise TypeError("a condition or a choice has the wrong dtype")
        flags, chosen = condition.node, t.cast(choice.node, dtype)
        node = t.map(
            "where", dtype, t.broadcast(flags, shape), t.broadcast(chosen, shape), node
        )
    return Array.of(t, node)


@rule(np.isclose)
def isclose(
    t: Recorder,
    a: Any,
    b: Any,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: Any = False,
) -> Array:
    x, y, rtol, atol = (as_operand(t, value) for value in (a, b, rtol, atol))
    if isinstance(y, Array):
        y = array(t, y, result_type(y, 1.0), copy=None)
    elif weak_kind(y) is int:
        y = to_python(t, float, y)
    for tolerance in (rtol, atol) if first_warning(_with_infinite_tolerance) else ():
        if is_eager(t, tolerance) and not arithmetic(t, cmath.isfinite, tolerance):
            raise ValueError("a tolerance is not finite")
    with t.warnings.errstate(invalid="ignore"):
        gap = Term(t, apply(t, np.subtract, x, y))
        near = abs(gap) <= atol + rtol * abs(Term(t, y))
    close = near & apply(t, np.isfinite, y) | apply(t, np.equal, x, y)
    if as_flag(t, equal_nan):
        close |= Term(t, apply(t, np.isnan, x)) & apply(t, np.isnan, y)
    return as_array(t, close.value)


def _with_infinite_tolerance(x: Any) -> Any:
    return np.isclose(x, x, atol=np.inf)


@rule(np.allclose)
def allclose(t: Recorder, *args: Any, **kwargs: Any) -> GraphNumber:
    return GraphNumber(all_(t, isclose(t, *args, **kwargs)).node, bool)


@rule(np.array_equal)
def array_equal(
    t: Recorder, a1: Any, a2: Any, equal_nan: Any = False
) -> GraphNumber | bool:
    x, y = as_array(t, a1), as_array(t, a2)
    pairs = zip(x.shape, y.shape, strict=False)
    fits = [Condition.equal(*pair) for pair in pairs]
    if x.ndim != y.ndim or any(t.sizes.decide(fit) is False for fit in fits):
        return False
    if doubts := [fit for fit in fits if not t.sizes.decide(fit)]:
        both = whole(tuple(map(t.sizes.lesser, x.shape, y.shape)))
        x, y = x.view(both), y.view(both)
    same = Term(t, apply(t, np.equal, x, y))
    if as_flag(t, equal_nan):
        same |= Term(t, apply(t, np.isnan, x)) & apply(t, np.isnan, y)
    verdict = all_(t, same.value).node
    for doubt in doubts:
        verdict = t.map("logical_and", BOOL, verdict, flag_of(t, doubt))
    return GraphNumber(verdict, bool)


@rule(np.nan_to_num)
def nan_to_num(
    t: Recorder,
    x: Any,
    copy: Any = True,
    nan: Any = 0.0,
    posinf: Any = None,
    neginf: Any = None,
) -> Array:
    def finite(half: Node) -> Node:
        dtype, largest = half.dtype, np.finfo(half.dtype).max.item()
        flags = (
            t.map("isnan", BOOL, half),
            *(
                t.map("equal", BOOL, half, t.constant(s * np.inf, dtype))
                for s in (1, -1)
            ),
        )
        fills = (
            nan,
            largest if posinf is None else posinf,
            -largest if neginf is None else neginf,
        )
        for flag, fill in zip(flags, (as_operand(t, x) for x in fills), strict=True):
            if result_type(fill).kind == "c":
                raise TypeError("a replacement is complex")
            value = stretch(t, node_as(t, fill, dtype), t.shape(half))
            half = t.map("where", dtype, flag, value, half)
        return half

    result = array(t, x, copy=copy, subok=True)
    if result.dtype.kind in "fc":
        result.write(by_halves(t, finite, result.node))
    return result if result.ndim else Array.result(t, result.node)


@rule(np.polyval)
def polyval(t: Recorder, p: Any, x: Any) -> Array:
    coefficients, points = as_array(t, p), as_ndarray(t, x)
    total = Term(t, full_like(t, points, 0))
    for power in range(t.sizes.pin(coefficients.shape[0])):
        total = total * points + getitem(t, coefficients, power)
    return as_array(t, total.value)


@rule_for_each(np.isposinf, np.isneginf)
def is_infinity(t: Recorder, function: Any, x: Any) -> Array:
    signed = apply(t, np.signbit, x)
    if function is np.isposinf:
        signed = apply(t, np.logical_not, signed)
    return apply(t, np.logical_and, apply(t, np.isinf, x), signed)


@rule(np.angle)
def angle(t: Recorder, z: Any, deg: Any = False) -> Array:
    x = as_array(t, z)
    radians = apply(t, np.arctan2, imag(t, x) if x.dtype.kind == "c" else 0, real(t, x))
    return apply(t, np.multiply, radians, 180 / np.pi) if as_flag(t, deg) else radians


@rule(np.sinc)
def sinc(t: Recorder, x: Any) -> Array:
    turned = apply(t, np.multiply, np.pi, as_array(t, x))
    # It is 1, except in versions of NumPy whose tiny divisor underflows in float16.
    with np.errstate(all="ignore"):
        at_zero = np.sinc(np.zeros(1, turned.dtype)).real.item()
    quotient = apply(
        t, np.divide, apply(t, np.sin, turned), choose(t, turned, turned, 1)
    )
    # Only derivatives can tell this series from its first term.
    square = apply(t, np.square, choose(t, turned, 0, turned))
    factor = apply(t, np.subtract, apply(t, np.multiply, square, 1 / 120), 1 / 6)
    series = apply(t, np.add, apply(t, np.multiply, square, factor), at_zero)
    ratio = choose(t, turned, quotient, series)
    return Array.result(t, ratio.node, ratio.storage.order)


def _modf(t: Recorder, x: Any) -> tuple[Array, Array]:
    value = _as_float(t, np.modf, x)
    whole = apply(t, np.trunc, value)
    rest = choose(t, apply(t, np.isinf, value), 0, apply(t, np.subtract, value, whole))
    return apply(t, np.copysign, rest, value), whole


def _frexp(t: Recorder, x: Any) -> tuple[Array, Array]:
    value = _as_float(t, np.frexp, x)
    wide = array(t, value, "f", copy=None) if is_half(value.dtype) else value
    mantissa = t.cast(t.map("frexp_mantissa", wide.dtype, wide.node), value.dtype)
    exponent = t.map("frexp_exponent", _EXPONENT, wide.node)
    order = value.kept_order()
    return Array.result(t, mantissa, order), Array.result(t, exponent, order)


def _as_float(t: Recorder, ufunc: Any, value: Any) -> Array:
    x = as_array(t, value)
    return array(t, x, ufunc.resolve_dtypes((x.dtype, None, None))[0], copy=None)


_PAIRS: dict[Any, Any] = {np.modf: _modf, np.frexp: _frexp, np.divmod: divmod_}


@rule_for_each(*_PAIRS)
def pair(
    t: Recorder, ufunc: Any, /, *args: Any, out: Any = None, where: Any = True
) -> tuple[Array, ...]:
    """A ufunc with two results."""
    operands = args[: ufunc.nin]
    if ufunc is np.divmod and where is not True:
        # What `where` leaves out must not warn.
        operands = tuple(
            x if weak_kind(x) else choose(t, where, x, True) for x in operands
        )
    with nullcontext() if ufunc is np.divmod else t.warnings.silence():
        results = _PAIRS[ufunc](t, *operands)
    targets = args[ufunc.nin :]
    if out is not None and (targets or not isinstance(out, tuple)):
        raise TypeError("`out` is not one tuple")
    targets = (targets or (None, None)) if out is None else out
    if all(target is None for target in targets) and where is True:
        return tuple(result for result, _ in zip(results, targets, strict=True))
    if len({x.storage for x in targets if isinstance(x, Array)}) < 2:
        raise TypeError("`out` is not two separate arrays")
    if where is not True:
        where = as_array(t, where).copy()
    for result, target in zip(results, targets, strict=True):
        copyto(t, target, result, where=where)
    return tuple(targets)
