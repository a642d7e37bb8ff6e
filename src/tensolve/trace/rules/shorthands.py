"""Functions that are another way to write an index, a choice or a formula."""

from typing import Any

import numpy as np

from tensolve.symbolic import ONE, Condition, product
from tensolve.trace.arrays import Array
from tensolve.trace.dynamic_sizes import require
from tensolve.trace.eager import Method
from tensolve.trace.recorder import BOOL, INT64, Recorder
from tensolve.trace.rules import masks
from tensolve.trace.rules.bounds import outside
from tensolve.trace.rules.creation import array, copyto, full
from tensolve.trace.rules.formulas import Term
from tensolve.trace.rules.indexing import getitem, sliced
from tensolve.trace.rules.operands import (
    as_array,
    as_operand,
    as_shape,
    broadcast_shapes,
    node_as,
    result_type,
    weak_kind,
)
from tensolve.trace.rules.picking import gathered, on_axis, take
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import flatten, reshape
from tensolve.trace.rules.tiling import tile
from tensolve.trace.rules.ufuncs import apply

_MOST_CHOICES = 16


@rule(np.compress)
def compress(t: Recorder, condition: Any, a: Any, axis: Any = None) -> Array:
    (x, axis), flags = on_axis(t, a, axis), as_array(t, condition)
    if flags.ndim != 1:
        raise ValueError("the condition is not a vector")
    positions = masks.positions(t, flags)
    if flags.shape[0] != x.shape[axis] and not t.sizes.expect(
        Condition.at_least(x.shape[axis], flags.shape[0])
    ):
        return take(t, x, Array.of(t, positions), axis)
    return Array.of(t, gathered(t, x, axis, positions))


@rule(Method("compress"))
def compress_method(t: Recorder, a: Array, condition: Any, axis: Any = None) -> Array:
    return compress(t, condition, a, axis)


@rule(np.extract)
def extract(t: Recorder, condition: Any, arr: Any) -> Array:
    return compress(t, flatten(t, as_array(t, condition)), arr)


@rule(np.choose)
def choose(t: Recorder, a: Any, choices: Any) -> Array:
    index = as_array(t, a)
    if not isinstance(choices, list | tuple) or not 0 < len(choices) <= _MOST_CHOICES:
        raise TypeError(f"the choices are not a list of 1 to {_MOST_CHOICES}")
    given = [as_operand(t, x) for x in choices]
    dtype = result_type(*given)
    nodes = [node_as(t, x, dtype) for x in given]
    shape = broadcast_shapes(t, index.shape, *map(t.shape, nodes))
    which = t.broadcast(t.cast(index.node, INT64), shape)
    t.reject(outside(t, which, t.constant(len(nodes), INT64)), reject_choice)
    chosen, *others = (t.broadcast(node, shape) for node in nodes)
    for number, node in enumerate(others, 1):
        is_it = t.map("equal", BOOL, which, t.constant(number, INT64))
        chosen = t.map("where", dtype, is_it, node, chosen)
    return Array.result(t, chosen)


def reject_choice() -> None:
    np.choose([1], [0])


@rule(np.putmask)
def putmask(t: Recorder, a: Any, /, mask: Any, values: Any) -> None:
    flags, given = array(t, mask, BOOL), as_operand(t, values)
    if not isinstance(a, Array) or a.is_scalar:
        raise TypeError("it is not given an array")
    # Any other number of values would be repeated.
    for x in [flags] if weak_kind(given) or not given.ndim else [flags, given]:
        pairs = zip(x.shape, a.shape, strict=True)
        if not all(t.sizes.equal(*pair) for pair in pairs):
            raise ValueError("the mask or the values differ in shape from the array")
    if isinstance(given, Array) and given.storage is a.storage:
        raise ValueError("the values may overlap the array")
    copyto(t, a, given, where=flags)


@rule(np.ravel_multi_index)
def ravel_multi_index(t: Recorder, multi_index: Any, dims: Any) -> Array:
    extents = as_shape(t, dims)
    if not isinstance(multi_index, list | tuple) or not extents:
        raise TypeError("the coordinates are not a tuple")
    require(t, Condition.at_least(product(extents), 1))
    require(t, Condition.below(product(extents), 2**62))
    digits = [as_array(t, x) for x in multi_index]
    shape = broadcast_shapes(t, *(x.shape for x in digits))
    flat = t.constant(0, INT64, shape)
    for digit, extent in zip(digits, map(t.size, extents), strict=True):
        node = t.broadcast(t.cast(digit.node, INT64), shape)
        t.reject(outside(t, node, extent), reject_coordinate)
        flat = t.map("add", INT64, t.map("multiply", INT64, flat, extent), node)
    result = Array.result(t, flat)
    t.order_is_unknown = len(shape) > 1
    return result


def reject_coordinate() -> None:
    np.ravel_multi_index((1,), (1,))


@rule(np.resize)
def resize(t: Recorder, a: Any, new_shape: Any) -> Array:
    flat, shape = flatten(t, as_array(t, a)), as_shape(t, new_shape)
    (length,), size = flat.shape, product(shape)
    if any(map(t.sizes.depends_on_data, (length, size))):
        raise ValueError("the data decide a size")
    if 0 in (length, size):
        return full(t, shape, 0, flat.dtype)
    repeats = t.sizes.extent(t.sizes.floor_divide(size + length - ONE, length))
    return reshape(t, sliced(t, tile(t, flat, repeats), 0, None, size), shape).copy()


@rule(np.ediff1d)
def ediff1d(t: Recorder, ary: Any) -> Array:
    flat = flatten(t, as_array(t, ary))
    later, earlier = sliced(t, flat, 0, 1, None), sliced(t, flat, 0, None, -1)
    return apply(t, np.subtract, later, earlier)


@rule(np.fix)
def fix(t: Recorder, x: Any) -> Array:
    return apply(t, np.trunc, as_array(t, x))


@rule(np.polynomial.polynomial.polyval)
def polyval(t: Recorder, x: Any, c: Any) -> Array:
    coefficients, points = as_array(t, c), as_array(t, x)
    if coefficients.ndim != 1 or weak_kind(as_operand(t, x)):
        raise TypeError("it is not given an array and a vector")
    if coefficients.dtype.kind in "biu":
        coefficients = apply(t, np.add, coefficients, 0.0)
    last = t.sizes.pin(coefficients.shape[0]) - 1
    total = Term(t, getitem(t, coefficients, last)) + Term(t, points) * 0
    for power in reversed(range(last)):
        total = Term(t, getitem(t, coefficients, power)) + total * points
    return as_array(t, total.value)
