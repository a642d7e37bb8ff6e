"""The methods that draw integers, and that choose or reorder elements."""

import operator
from typing import Any

import numpy as np

from tensolve.graph.nodes import DType, Node, Reduce, Scan, Shape
from tensolve.symbolic import ONE, ZERO, Condition, Expr, minimum, product
from tensolve.trace.arrays import Array
from tensolve.trace.draws.distributions import (
    as_parameter,
    as_result,
    as_size,
    standard,
)
from tensolve.trace.draws.stream import Native, Stream
from tensolve.trace.dynamic_sizes import require
from tensolve.trace.numbers import integers as arithmetic
from tensolve.trace.numbers.comparisons import compare, is_outside
from tensolve.trace.numbers.conversions import item
from tensolve.trace.numbers.flags import as_flag as flag_of
from tensolve.trace.numbers.flags import negation, some
from tensolve.trace.numbers.intervals import SIGNED, Interval, interval, restrict
from tensolve.trace.numbers.values import is_integer, node_of
from tensolve.trace.numbers.wide import exact_word, narrow
from tensolve.trace.recorder import BOOL, FLOAT64, INT64, Recorder
from tensolve.trace.rules.indexing import getitem
from tensolve.trace.rules.operands import (
    as_array,
    as_axis,
    as_dtype,
    as_extent,
    as_flag,
    broadcast_shapes,
    same_shape,
    weak_kind,
)
from tensolve.trace.rules.picking import gathered
from tensolve.trace.rules.sorting import searchsorted
from tensolve.trace.windows import Window

_UNBUFFERED = (np.int32, np.uint32, np.int64, np.uint64)
"""NumPy cuts one output into several of any narrower dtype."""
_SURELY_ONE = 1e-9
_MOST_SAMPLED = 128
"""A sample is searched whole for each new item. Past 200, NumPy may draw otherwise."""


def integers(
    t: Recorder,
    stream: Stream,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: Any = False,
) -> Any:
    kind, shape = stream.integer if dtype is int else as_dtype(dtype), as_size(t, size)
    if kind.kind not in "iub":
        raise TypeError("the dtype is not an integer's")
    bounds = (0, low) if high is None else (low, high)
    options: dict[str, Any] = {"endpoint": True} if as_flag(t, endpoint) else {}
    if kind in _UNBUFFERED and all(_is_word(t, x) for x in bounds):
        start, stop = (item(t, x) for x in bounds)
        node = _bounded(t, stream, start, stop, shape, kind, options)
    else:
        given = [x if type(x) is int else _whole(t, x) for x in bounds]
        extents = broadcast_shapes(
            t, *(getattr(x, "shape", ()) for x in given), shape or ()
        )
        extents = extents if shape is None else same_shape(t, shape, extents)
        options |= {"size": shape, "dtype": kind.name}
        node = stream.draw(_method(stream), (), given, extents, kind, **options)
    if dtype is bool and size is None and not node.shape:
        return flag_of(node)
    return (
        as_result(t, node, size)
        if dtype is int or size is not None
        else Array.result(t, node)
    )


def randint(
    t: Recorder,
    stream: Stream,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = int,
) -> Any:
    return integers(t, stream, low, high, size, dtype)


def _method(stream: Stream) -> str:
    return "randint" if stream.is_legacy else "integers"


def _is_word(t: Recorder, value: Any) -> bool:
    if isinstance(value, Array):
        return not value.ndim and value.dtype.kind in "iu" and value.dtype != np.uint64
    return (
        is_integer(value)
        and interval(t, value).is_within(SIGNED)
        and value != SIGNED.high
    )


def _whole(t: Recorder, value: Any) -> Node:
    x = as_array(t, value)
    if x.dtype.kind not in "iu":
        raise TypeError("a bound is not an integer")
    return x.node


def _bounded(
    t: Recorder,
    stream: Stream,
    low: Any,
    high: Any,
    shape: Shape | None,
    dtype: DType,
    options: dict[str, Any],
) -> Node:
    """Between two Python ints. NumPy judges them only if it has something to draw."""
    end = narrow(t, arithmetic.operate(t, operator.add, high, len(options)))
    is_empty = compare(t, operator.le, end, low)
    is_past = compare(t, operator.gt, end, Interval.of(dtype).high + 1)
    doubt = some(t, is_empty, is_past, is_outside(t, low, dtype))
    given, count = (
        (exact_word(t, x) for x in (low, high)),
        minimum(product(shape or ()), 1),
    )
    stream.check(
        doubt, _method(stream), [*given], size=count, dtype=dtype.name, **options
    )
    native = stream.native("bounded", "random_bounded_uint64")
    bounds = [exact_word(t, x) for x in (low, end)]
    form = _method(stream), native, bounds, shape or (), dtype
    node: Node = stream.draw(*form, size=shape, dtype=dtype.name)
    if not shape and doubt is not True:
        restrict(t, node, Interval(interval(t, low).low, interval(t, end).high - 1))
    return node


def _population(t: Recorder, a: Any) -> Array | Expr:
    is_count = isinstance(a, Array) and a.is_scalar and a.dtype.kind in "iu"
    if is_count or weak_kind(a) is int:
        return as_extent(t, a)
    x = as_array(t, a)
    if not x.ndim:
        raise TypeError("it is given neither an int nor an array")
    return x


def _order(stream: Stream, count: Expr) -> Node:
    native = stream.native("permutation", "random_interval")
    node: Node = stream.draw("permutation", native, [count], (count,), INT64)
    return node


def permutation(t: Recorder, stream: Stream, x: Any, axis: Any = 0) -> Array:
    items = _population(t, x)
    if isinstance(items, Expr):
        dtype = stream.integer
        if stream.is_legacy and isinstance(x, Array):
            dtype = np.result_type(x.dtype, dtype)
        return Array.of(t, t.cast(_order(stream, items), dtype))
    along = as_axis(t, axis, items.ndim)
    order = Array.of(t, _order(stream, items.shape[along]))
    return getitem(t, items, (*[slice(None)] * along, order))


def shuffle(t: Recorder, stream: Stream, x: Any, axis: Any = 0) -> None:
    if not isinstance(x, Array) or not x.ndim or not x.writable:
        raise TypeError("it is not given a writable array")
    along = as_axis(t, axis, x.ndim)
    for extent in (*x.shape[:along], *x.shape[along + 1 :]):
        require(t, Condition.at_least(extent, 1))
    x.write(gathered(t, x, along, _order(stream, x.shape[along])))


def choice(
    t: Recorder,
    stream: Stream,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    axis: Any = 0,
    shuffle: Any = True,
) -> Any:
    items, shape = _population(t, a), as_size(t, size)
    if shape == () or (stream.is_legacy and getattr(items, "ndim", 1) > 1):
        raise ValueError("it is given an unusual shape")
    along = 0 if isinstance(items, Expr) else as_axis(t, axis, items.ndim)
    count = items if isinstance(items, Expr) else items.shape[along]
    require(t, Condition.at_least(count, 1))
    chances = None if p is None else as_array(t, p)
    replaces = as_flag(t, replace)
    if replaces and chances is None:
        places = t.cast(_bounded(t, stream, 0, count, shape, stream.integer, {}), INT64)
    elif replaces and chances is not None:
        places = _weighted(t, stream, count, chances, shape)
    elif stream.is_legacy and chances is None and len(shape or ()) < 2:
        places = _first_of_order(t, stream, count, shape or ())
    else:
        options: dict[str, Any] = {"size": shape, "replace": replaces}
        options |= {} if chances is None else {"p": chances.node}
        options |= {} if as_flag(t, shuffle) else {"shuffle": False}
        native: Native = ()
        if chances is None and "shuffle" not in options and _is_few(t, shape or ()):
            require(t, Condition.at_least(count, product(shape or ())))
            native = stream.native("sample", "random_bounded_uint64")
        given = [t.size(count)]
        places = stream.draw("choice", native, given, shape or (), INT64, **options)
    if isinstance(items, Array):
        return Array.result(t, gathered(t, items, along, places))
    if not shape:
        restrict(t, places, Interval(0, interval(t, count).high - 1))
    return as_result(t, t.cast(places, stream.integer) if shape else places, size)


def _is_few(t: Recorder, shape: Shape) -> bool:
    return t.sizes.expect(Condition.at_least(_MOST_SAMPLED, product(shape)))


def _first_of_order(t: Recorder, stream: Stream, count: Expr, shape: Shape) -> Node:
    """How a ``RandomState`` chooses without replacement."""
    require(t, Condition.at_least(count, product(shape)))
    window = Window.of(shape, [ZERO], [((0, ONE),)] * len(shape))
    return t.select(_order(stream, count), window)


def _weighted(
    t: Recorder, stream: Stream, count: Expr, chances: Array, size: Shape | None
) -> Node:
    """How many of the cumulative chances each uniform number reaches."""
    shape = same_shape(t, chances.shape, (count,))
    each = as_parameter(t, chances, FLOAT64)
    sums = t.add(Scan, shape, FLOAT64, "add", each, 0)
    whole = t.select(sums, Window.of((), [shape[0] - 1], []))
    excess = t.map("subtract", FLOAT64, whole, node_of(t, 1.0))
    is_one = t.map(
        "less", BOOL, t.map("absolute", FLOAT64, excess), node_of(t, _SURELY_ONE)
    )
    negatives = t.map("less", BOOL, each, node_of(t, 0.0))
    has_negative = t.add(Reduce, (), BOOL, "logical_or", negatives, (0,))
    doubt = some(t, flag_of(has_negative), negation(t, flag_of(is_one)))
    stream.check(doubt, "choice", [t.size(count)], p=chances.node)
    uniform = standard(t, stream, "random", size)
    cumulative = t.map("divide", FLOAT64, sums, whole)
    if size is not None:
        found = searchsorted(t, Array.of(t, cumulative), uniform, "right")
        return t.cast(found.node, INT64)
    reached = t.map("less_equal", BOOL, cumulative, uniform.node)
    return t.add(Reduce, (), INT64, "add", t.cast(reached, INT64), (0,))
