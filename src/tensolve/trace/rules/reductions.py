"""Folds and scans."""

from functools import partial
from typing import Any

import numpy as np

from tensolve.graph.dtypes import is_half, kind_of
from tensolve.graph.nodes import Concatenate, Constant, DType, Node, Order, Reduce, Scan
from tensolve.symbolic import ONE, ZERO, Condition, Expr, product
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import require
from tensolve.trace.eager import Method
from tensolve.trace.hazards import require_apart
from tensolve.trace.orders import result_order
from tensolve.trace.recorder import BOOL, INT64, Recorder, real_dtype
from tensolve.trace.rules.operands import (
    MISSING,
    as_array,
    as_axes,
    as_axis,
    as_dtype,
    as_flag,
    as_operand,
    deliver,
    elementwise_order,
    stored,
    stretch,
)
from tensolve.trace.rules.registry import UfuncMethod, rule, rule_for_each
from tensolve.trace.rules.shapes import flattened
from tensolve.trace.rules.ufuncs import operation_name
from tensolve.trace.strides import iteration_order
from tensolve.trace.windows import Reshaped, Window, rearranged

_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
_LOG_SUMS = (np.logaddexp, np.logaddexp2)
_ASSOCIATIVE = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, *_LOGICAL),
)


@rule(UfuncMethod("reduce"))
def reduce(
    t: Recorder,
    ufunc: Any,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: Any = False,
    initial: Any = MISSING,
    where: Any = True,
) -> Array:
    x, where = as_array(t, array), where is True or as_array(t, where)
    if not x.ndim and not isinstance(axis, tuple | None):
        as_axis(t, axis, 1)  # NumPy lets 0 and -1 stand for no axes.
        axis = None
    axes = tuple(sorted(as_axes(t, axis, x.ndim)))
    dtype = _fold_dtype(ufunc, x.dtype, dtype, out)
    start = (
        None if initial is MISSING or initial is None else _initial(t, initial, dtype)
    )
    if initial is None and ufunc.identity is not None:
        raise ValueError("initial=None sets the identity aside")
    is_whole = len(axes) == 1 or (axes and ufunc.identity is not None)
    with t.warnings.operation("reduce"):
        node = t.cast(x.node, dtype)
        if ufunc in _ASSOCIATIVE or (ufunc in _LOG_SUMS and dtype.char in "fd"):
            node = _fold(t, ufunc, node, axes, start, where)
        elif where is True and is_whole:
            node = _fold_in_order(t, ufunc, node, axes, start)
        else:
            raise ValueError("a fold in order is along one whole axis")
        node = node if out is None else t.cast(node, out.dtype)

    keeps = as_flag(t, keepdims)
    node = _keep_axes(t, node, x.ndim, axes) if keeps else node
    operands = [x] if where is True else [x, where]
    order_of = partial(_reduced_order, () if keeps else axes, *operands)
    order = result_order(t, node.shape, operands, order_of)
    return deliver(t, Array.result(t, node, order), out, "unsafe")


def _reduced_order(dropped: tuple[int, ...], x: Array, *masks: Array) -> Order:
    """The memory order of a reduction, which drops these axes."""
    strides = [y.strides_in(x.shape) for y in (x, *masks)]
    remaining = [a for a in range(x.ndim) if a not in dropped]
    walk = iteration_order(x.t.sizes, x.shape, strides)
    return tuple(remaining.index(a) for a in walk if a in remaining)


def _identity(t: Recorder, ufunc: Any, dtype: DType) -> Node | None:
    if ufunc.identity is None:
        return None
    return t.constant(np.array(ufunc.identity).astype(dtype), dtype)


def _fold(
    t: Recorder,
    ufunc: Any,
    node: Node,
    axes: tuple[int, ...],
    start: Node | None,
    where: Any,
) -> Node:
    shape, dtype, op = t.shape(node), node.dtype, ufunc.__name__
    neutral = _identity(t, ufunc, dtype) or start
    is_inexact = kind_of(dtype) in "fc"
    sums_floats = ufunc is np.add and is_inexact
    if not axes and is_inexact:
        start = start or neutral
    if where is not True:
        if neutral is None or where.dtype != BOOL:
            raise ValueError("`where` needs to be boolean, and needs `initial`")
        # Of the two zeros, only the negative one leaves every sum as it is.
        skipped = t.constant(-np.zeros((), dtype), dtype) if sums_floats else neutral
        node = t.map("where", dtype, stretch(t, where.node, shape), node, skipped)
    terms = node
    kept = tuple(extent for a, extent in enumerate(shape) if a not in axes)
    count = product(shape[a] for a in axes)
    if count == 0 and neutral is not None:
        return t.broadcast(start or neutral, kept)
    needs_terms = ufunc.identity is None and not t.sizes.expect(
        Condition.at_least(count, 1)
    )
    if needs_terms and start is None:
        _require_elements(t, count, op)
    # Whether a product overflows depends on the order of its factors.
    elif (needs_terms or (ufunc is np.multiply and is_inexact)) and axes and start:
        node, axes, start = _as_sequence(t, node, axes, start), (0,), None
    if axes:
        # NumPy accumulates float16 in float32.
        wide = np.dtype("f") if is_half(dtype) and ufunc.identity is not None else dtype
        node = t.cast(t.add(Reduce, kept, wide, op, t.cast(node, wide), axes), dtype)
        if sums_floats and start is not None and _may_be_negative_zero(start):
            node = _from_negative_zero(t, node, terms, axes)
    return node if start is None else t.map(op, dtype, start, node)


def _may_be_negative_zero(node: Node) -> bool:
    if not isinstance(node, Constant):
        return True
    number = complex(node.value)
    return any(x == 0 and np.signbit(x) for x in (number.real, number.imag))


def _from_negative_zero(
    t: Recorder, total: Node, terms: Node, axes: tuple[int, ...]
) -> Node:
    """A ``Reduce`` starts from 0.0. From -0.0, it stays so if all its terms are."""
    dtype = total.dtype
    if dtype.kind == "c":
        halves = []
        for op in ("real", "imag"):
            part, parts = (t.map(op, real_dtype(dtype), x) for x in (total, terms))
            halves.append(_from_negative_zero(t, part, parts, axes))
        return t.map("complex", dtype, *halves)
    signs = t.map("signbit", BOOL, terms)
    negative = t.add(Reduce, total.shape, BOOL, "logical_and", signs, axes)
    below = t.map("negative", dtype, t.map("absolute", dtype, total))
    return t.map("where", dtype, negative, below, total)


def _fold_in_order(
    t: Recorder, ufunc: Any, node: Node, axes: tuple[int, ...], start: Node | None
) -> Node:
    """The last element of a scan, for an operation that cannot be regrouped."""
    dtype = node.dtype
    first = start or _identity(t, ufunc, dtype)
    node = _as_sequence(t, node, axes, first)
    count, *kept = shape = t.shape(node)
    if first is None:
        _require_elements(t, count, ufunc.__name__)
    node = t.add(Scan, shape, dtype, ufunc.__name__, node, 0)
    moves = [((axis + 1, ONE),) for axis in range(len(kept))]
    starts = [count - 1, *[ZERO] * len(kept)]
    return t.select(node, Window.of(shape[1:], starts, moves))


def _as_sequence(
    t: Recorder, node: Node, axes: tuple[int, ...], first: Node | None
) -> Node:
    """The elements to fold, after ``first``, along one leading axis."""
    shape = t.shape(node)
    others = tuple(a for a in range(len(shape)) if a not in axes)
    kept, count = tuple(shape[a] for a in others), product(shape[a] for a in axes)
    moved = axes + others
    leading = rearranged(len(shape), tuple(shape[a] for a in moved), moved)
    node = t.select(t.select(node, leading), Reshaped((count, *kept)))
    if first is None:
        return node
    head = t.broadcast(first, (ONE, *kept))
    if count == 0:
        return head
    return t.add(Concatenate, (count + 1, *kept), node.dtype, (head, node), 0)


def _fold_dtype(ufunc: Any, dtype: DType, wanted: Any, out: Any) -> DType:
    operation_name(ufunc)
    if not isinstance(out, Array | None):
        raise TypeError("`out` is not an array")
    kept = None if out is None else out.dtype
    signature = {} if wanted is None else {"signature": (as_dtype(wanted), None, None)}
    first, second, result = ufunc.resolve_dtypes(
        (kept, dtype, None), reduction=True, casting="unsafe", **signature
    )
    if not first == second == result or (ufunc is np.power and result.kind == "i"):
        raise TypeError(f"it folds {second} with `{ufunc.__name__}`")
    # NumPy keeps partial results in `out`, which may round them but do no worse.
    rounds = kept is not None and kept.kind == result.kind and kept.kind in "fc"
    if not (kept is None or rounds or np.can_cast(result, kept)):
        raise TypeError("`out` cannot hold the partial results")
    return as_dtype(result)


def _initial(t: Recorder, value: Any, dtype: DType) -> Node:
    return stretch(t, stored(t, as_operand(t, value), dtype), ())


def _require_elements(t: Recorder, count: Expr, name: str) -> None:
    require(t, Condition.at_least(count, 1), (reject_empty, name))


def reject_empty(name: str) -> None:
    function = getattr(np, name)
    getattr(function, "reduce", function)(np.empty(0))


def _keep_axes(t: Recorder, node: Node, rank: int, axes: tuple[int, ...]) -> Node:
    old, remaining = t.shape(node), iter(range(rank))
    sources = tuple(None if a in axes else next(remaining) for a in range(rank))
    shape = tuple(ONE if a is None else old[a] for a in sources)
    return t.select(node, rearranged(len(old), shape, sources))


@rule(np.sum, Method("sum"))
def sum_(t: Recorder, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Array:
    return reduce(t, np.add, a, axis, *args, **kwargs)


@rule(np.prod, Method("prod"))
def prod(t: Recorder, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Array:
    return reduce(t, np.multiply, a, axis, *args, **kwargs)


@rule(np.max, np.amax, Method("max"))
def amax(t: Recorder, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Array:
    return reduce(t, np.maximum, a, axis, None, *args, **kwargs)


@rule(np.min, np.amin, Method("min"))
def amin(t: Recorder, a: Any, axis: Any = None, *args: Any, **kwargs: Any) -> Array:
    return reduce(t, np.minimum, a, axis, None, *args, **kwargs)


@rule(np.any, Method("any"))
def any_(
    t: Recorder,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Array:
    return reduce(t, np.logical_or, a, axis, BOOL, out, keepdims, where=where)


@rule(np.all, Method("all"))
def all_(
    t: Recorder,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Array:
    return reduce(t, np.logical_and, a, axis, BOOL, out, keepdims, where=where)


_POSITIONS = {
    np.argmax: "argmax",
    np.argmin: "argmin",
    Method("argmax"): "argmax",
    Method("argmin"): "argmin",
}


@rule_for_each(*_POSITIONS)
def position(
    t: Recorder,
    function: Any,
    a: Any,
    axis: Any = None,
    out: Any = None,
    *,
    keepdims: Any = False,
) -> Array:
    x, op = as_array(t, a), _POSITIONS[function]
    if isinstance(out, Array):
        require_apart(t, out, x, "the operand")
    node = flattened(t, x.node) if axis is None else x.node
    along = 0 if axis is None else as_axis(t, axis, x.ndim)
    shape = t.shape(node)
    _require_elements(t, shape[along], op)
    kept = shape[:along] + shape[along + 1 :]
    node = t.add(Reduce, kept, INT64, op, node, (along,))
    if as_flag(t, keepdims):
        node = _keep_axes(t, node, x.ndim, as_axes(t, axis, x.ndim))
    return deliver(t, Array.result(t, node), out)


@rule(UfuncMethod("accumulate"))
def accumulate(
    t: Recorder,
    ufunc: Any,
    /,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
) -> Array:
    x = as_array(t, array)
    dtype = _fold_dtype(ufunc, x.dtype, dtype, out)
    along = 0 if axis is None and x.ndim == 1 else as_axis(t, axis, x.ndim)
    terms = t.cast(x.node, dtype)
    with t.warnings.operation("accumulate"):
        node = t.add(Scan, x.shape, dtype, ufunc.__name__, terms, along)
        node = node if out is None else t.cast(node, out.dtype)
    return deliver(
        t, Array.of(t, node, elementwise_order(t, x.shape, [x])), out, "unsafe"
    )


_SCANS = {
    np.cumsum: np.add,
    np.cumprod: np.multiply,
    Method("cumsum"): np.add,
    Method("cumprod"): np.multiply,
}


@rule_for_each(*_SCANS)
def scan(
    t: Recorder,
    function: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
) -> Array:
    if axis is None:
        a, axis = Array.of(t, flattened(t, as_array(t, a).node)), 0
    return accumulate(t, _SCANS[function], a, axis, dtype, out)
