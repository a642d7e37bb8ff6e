"""Products of arrays. Each is an einsum, whose order is left to the planner."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any

import numpy as np

from tensolve.graph.dtypes import is_bfloat16, is_half
from tensolve.graph.nodes import Contract, DType, Node, Order, Reduce, Searched
from tensolve.symbolic import ONE, ZERO, Expr
from tensolve.trace.arrays import Array, long_axes
from tensolve.trace.dynamic_sizes import Rejection, common_extent
from tensolve.trace.eager import Method
from tensolve.trace.orders import require_known_order, result_order
from tensolve.trace.recorder import Recorder
from tensolve.trace.rules.operands import (
    as_array,
    as_axes,
    as_constant,
    as_dtype,
    as_order,
    as_tuple,
    deliver,
    loop_dtype,
    result_type,
    same_shape,
)
from tensolve.trace.rules.paths import (
    gives_scalar,
    is_scalar_at,
    pinned_path,
    require_valid,
)
from tensolve.trace.rules.registry import rule
from tensolve.trace.rules.shapes import as_ndarray, flattened
from tensolve.trace.rules.subscripts import Labels, from_sublists, parse_subscripts
from tensolve.trace.rules.ufuncs import apply
from tensolve.trace.rules.wordings import dot_operation, operation_like
from tensolve.trace.strides import c_order, iteration_order
from tensolve.trace.windows import Window, rearranged

Factor = tuple[Array, Labels]

_MOST_SEARCHED = 4
"""``opt_einsum`` tries every order of so many operands."""


def contract(
    t: Recorder,
    factors: Sequence[Factor],
    result: Labels,
    dtype: DType | None = None,
    in_loops: bool = False,
    search: Any = False,
) -> Node:
    """Sum products over the labels not in ``result``. An extent of 1 broadcasts.

    A ``search`` is that of a ``Searched`` node.
    """
    dtype = result_type(*(x for x, _ in factors)) if dtype is None else dtype
    extents = _extents(t, factors)
    shape = tuple(extents[label] for label in result)
    if 0 in extents.values():
        return t.constant(0, dtype, shape)
    # NumPy accumulates float16 in float32.
    wide = np.dtype("f") if is_half(dtype) else dtype
    numbers = {label: number for number, label in enumerate(extents)}
    nodes, labels = [], []
    for x, own in factors:
        axes = tuple(a for a, n in enumerate(x.shape) if n != 1 or extents[own[a]] == 1)
        window = rearranged(x.ndim, tuple(extents[own[a]] for a in axes), axes)
        nodes.append(t.select(t.cast(t.cast(x.node, dtype), wide), window))
        labels.append(tuple(numbers[own[axis]] for axis in axes))
    kept = tuple(numbers[label] for label in result)
    if len(nodes) > 1:
        form = shape, wide, tuple(nodes), tuple(labels), kept, in_loops
        if nodes[2:] and search is not False:
            return t.cast(t.add(Searched, *form, search), dtype)
        return t.cast(t.add(Contract, *form), dtype)
    summed = tuple(axis for axis, label in enumerate(labels[0]) if label not in kept)
    left = [label for label in labels[0] if label in kept]
    sums = tuple(shape[kept.index(label)] for label in left)
    node = t.add(Reduce, sums, wide, "add", nodes[0], summed) if summed else nodes[0]
    window = rearranged(len(left), shape, tuple(map(left.index, kept)))
    return t.cast(t.select(node, window), dtype)


def _extents(t: Recorder, factors: Sequence[Factor]) -> dict[int, Expr]:
    extents: dict[int, Expr] = {}
    for x, labels in factors:
        for label, extent in zip(labels, x.shape, strict=True):
            extents[label] = common_extent(t, extents.get(label, ONE), extent)
    return {label: t.sizes.resolve(extent) for label, extent in extents.items()}


def walk_order(
    t: Recorder, factors: Sequence[Factor], walked: Labels, result: Labels
) -> Order:
    """A result's order: as NumPy's iterator takes the walked labels, then the rest."""
    extents = _extents(t, factors)
    lengths = tuple(extents[label] for label in walked)
    if len(long_axes(lengths)) < 2:
        return c_order(len(result))

    def order_of() -> Order:
        moves = [
            dict(zip(own, x.strides_in(x.shape), strict=True)) for x, own in factors
        ]
        strides = [tuple(move.get(label, ZERO) for label in walked) for move in moves]
        walk = iteration_order(t.sizes, lengths, strides)
        labels = dict.fromkeys((*(walked[axis] for axis in walk), *result))
        return tuple(result.index(label) for label in labels if label in result)

    shape = tuple(extents[label] for label in result)
    return result_order(t, shape, [x for x, _ in factors], order_of)


def factors_as(t: Recorder, dtype: Any, *given: Any) -> list[Array]:
    """The operands of a ufunc's product, as its ``dtype=`` casts them."""
    arrays = [as_array(t, x) for x in given]
    if dtype is None:
        return arrays
    wanted = as_dtype(dtype)
    if is_bfloat16(wanted) or not all(
        np.can_cast(x.dtype, wanted, "same_kind") for x in arrays
    ):
        raise TypeError("an operand cannot be cast to the dtype")
    return [x.walked_as(wanted) for x in arrays]


@rule(np.linalg.matmul)
def matmul_of_stacks(t: Recorder, x1: Any, x2: Any, /) -> Array:
    return matmul(t, x1, x2)


@rule(np.matmul)
def matmul(
    t: Recorder, x1: Any, x2: Any, /, out: Any = None, *, dtype: Any = None
) -> Array:
    a, b = factors_as(t, dtype, x1, x2)
    error = reject_product, "matmul", a.shape, b.shape
    same_shape(t, (a.shape[-1],), (b.shape[-min(b.ndim, 2)],), error=error)
    batch = tuple(range(max(a.ndim, b.ndim) - 2))
    row, inner, column = -1, -2, -3
    factors = [
        (a, (*batch, row, inner)[-a.ndim :]),
        (b, (*batch, inner, column)[-b.ndim :] if b.ndim > 1 else (inner,)),
    ]
    result = (*batch, *[row] * (a.ndim > 1), *[column] * (b.ndim > 1))
    with t.warnings.operation("matmul"):
        node = contract(t, factors, result, loop_dtype(a, b))
    order = walk_order(t, factors, batch, result)
    return deliver(t, Array.result(t, node, order), out, "same_kind")


def reject_product(name: str, *shapes: tuple[int, ...]) -> None:
    getattr(np, name)(*(np.broadcast_to(False, shape) for shape in shapes))


@rule(np.dot, Method("dot"))
def dot(t: Recorder, a: Any, b: Any, out: Any = None) -> Array:
    left, right = as_array(t, a), as_array(t, b)
    if out is not None:
        has_axes = isinstance(out, Array) and left.ndim and right.ndim and out.ndim
        if has_axes:
            require_known_order(out, "whether `np.dot` accepts this `out`")
        if not has_axes or not out.is_dense(c_order(out.ndim)):
            raise ValueError("`out` is not a contiguous array")
        return deliver(t, dot(t, left, right), out)
    if not left.ndim or not right.ndim:
        by_blas = result_type(left, right).char in "fdFD" and left.ndim + right.ndim < 3
        if not by_blas:
            return apply(t, np.multiply, left, right)
        with dot_operation(t):
            scaled = apply(t, np.multiply, left, right, order="C")
        # BLAS adds the products to an array of zeros.
        with t.warnings.silence():
            return scaled if scaled.size == 1 else apply(t, np.add, scaled, 0)
    summed = (left.ndim - 1,), (max(right.ndim - 2, 0),)
    error = reject_product, "dot", left.shape, right.shape
    return _paired(t, left, right, *summed, error=error)


@rule(np.inner)
def inner(t: Recorder, a: Any, b: Any, /) -> Array:
    left, right = as_array(t, a), as_array(t, b)
    if not left.ndim or not right.ndim:
        return dot(t, left, right)
    return _paired(t, left, right, (left.ndim - 1,), (right.ndim - 1,))


@rule(np.tensordot, np.linalg.tensordot)
def tensordot(t: Recorder, a: Any, b: Any, axes: Any = 2) -> Array:
    left, right = as_array(t, a), as_array(t, b)
    if not isinstance(axes, tuple | list):
        count = as_constant(t, axes)
        axes = range(-count, 0), range(count)
    pairs = zip(axes, (left, right), strict=True)
    summed = (as_axes(t, as_tuple(given), x.ndim) for given, x in pairs)
    return as_ndarray(t, _paired(t, left, right, *summed))


def _paired(
    t: Recorder,
    a: Array,
    b: Array,
    *summed: tuple[int, ...],
    error: Rejection | None = None,
) -> Array:
    """Sum over pairs of axes; the others of ``a`` come before those of ``b``."""
    own, other = summed
    extents = tuple(a.shape[i] for i in own), tuple(b.shape[i] for i in other)
    same_shape(t, *extents, error=error)
    partners = dict(zip(other, own, strict=True))
    left = tuple(range(a.ndim))
    right = tuple(partners.get(axis, a.ndim + axis) for axis in range(b.ndim))
    result = tuple(label for label in (*left, *right) if label not in own)
    factors = _as_sum([(a, left), (b, right)], result)
    with dot_operation(t):
        return Array.result(t, contract(t, factors, result))


def _as_sum(factors: list[Factor], result: Labels) -> list[Factor]:
    """NumPy adds even a lone product to 0.0, so that it is never a negative zero."""
    labels = {label for _, own in factors for label in own}
    if labels != set(result) or result_type(*(x for x, _ in factors)).kind in "biu":
        return factors
    unit = max(labels, default=0) + 1
    return [(x.rearrange(*range(x.ndim), None), (*own, unit)) for x, own in factors]


@rule(np.outer)
def outer(t: Recorder, a: Any, b: Any, out: Any = None) -> Array:
    left, right = (Array.of(t, flattened(t, as_array(t, x).node)) for x in (a, b))
    with t.warnings.operation("multiply"):
        node = contract(t, [(left, (0,)), (right, (1,))], (0, 1))
        return deliver(t, Array.of(t, node), out, "same_kind")


@rule(np.linalg.multi_dot)
def multi_dot(t: Recorder, arrays: Any) -> Array:
    if not isinstance(arrays, list | tuple) or len(arrays) < 2:
        raise ValueError("it is not given a list of two or more arrays")
    if len(arrays) == 2:
        return dot(t, *arrays)
    first, *middle, last = chain = [as_array(t, x) for x in arrays]
    if any(x.ndim != 2 for x in middle) or {first.ndim, last.ndim} - {1, 2}:
        raise ValueError("an array is not a matrix")
    _require_any_order(chain, result_type(*chain))
    for left, right in pairwise(chain):
        same_shape(t, left.shape[-1:], right.shape[:1])
    labels: list[Labels] = [(i, i + 1) for i in range(len(chain))]
    labels[0], labels[-1] = labels[0][-first.ndim :], labels[-1][: last.ndim]
    result = (*labels[0][:-1], *labels[-1][1:])
    factors = list(zip(chain, labels, strict=True))
    with dot_operation(t):
        return Array.result(t, contract(t, factors, result, search=None))


def _require_any_order(arrays: Sequence[Array], dtype: DType) -> None:
    """NumPy picks an order of its own, in which narrower integers could wrap."""
    if any(x.dtype != dtype and x.dtype.kind in "biu" for x in arrays):
        raise TypeError("integers are mixed with a wider dtype")


@rule(np.einsum)
def einsum(
    t: Recorder,
    subscripts: Any,
    /,
    *operands: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: Any = "K",
) -> Array:
    if not isinstance(subscripts, str):
        subscripts, operands = from_sublists(t, subscripts, *operands)
    arrays = [as_ndarray(t, operand) for operand in operands]
    path = pinned_path(t, optimize)
    require_valid(subscripts, arrays, path)
    terms, result = parse_subscripts(subscripts, [x.ndim for x in arrays])
    factors = [_diagonal(t, x, term) for x, term in zip(arrays, terms, strict=True)]
    (first, labels), *others = factors
    if not others and out is None and len(labels) == len(result):
        is_cast = dtype is not None and as_dtype(dtype) != first.dtype
        if is_cast or (optimize and not result):
            raise TypeError("versions of NumPy differ on whether this is a view")
        view = first.rearrange(*map(labels.index, result))
        return view if result else Array.result(t, view.node)
    dtype = result_type(*arrays) if dtype is None else as_dtype(dtype)
    if is_bfloat16(dtype):
        raise TypeError("einsum has no loop for bfloat16")
    if not all(np.can_cast(x.dtype, dtype) for x in arrays):
        raise TypeError("an operand cannot be cast to the dtype")
    if optimize and dtype != result_type(*arrays):
        raise TypeError("with `optimize`, older versions of NumPy may ignore `dtype`")
    if optimize and not _is_one_product(factors, result):
        _require_any_order(arrays, dtype)
    spelt = factors if optimize else _as_sum(factors, result)
    is_quiet = not optimize or not others
    with t.warnings.silence() if is_quiet else _first_step(t, factors, result):
        node = contract(t, spelt, result, dtype, not optimize, path or False)
    layout = None if order == "K" else as_order(order, len(result))
    if optimize and out is None and not result:
        is_scalar = gives_scalar(t, subscripts, arrays, path, is_scalar_at)
        return (Array.result if is_scalar else Array.of)(t, node)
    if layout is None and optimize:
        t.order_is_unknown = True  # NumPy's follows its path and its version.
    elif layout is None:
        summed = sorted({label for term in terms for label in term} - set(result))
        layout = walk_order(t, factors, (*result, *summed), result)
    return deliver(t, Array.result(t, node, layout), out)


def network(
    t: Recorder, arrays: Sequence[Array], terms: Sequence[Labels], result: Labels
) -> Node:
    """An einsum along its cheapest path, with any number of labels."""
    factors = [_diagonal(t, x, term) for x, term in zip(arrays, terms, strict=True)]
    if is_bfloat16(dtype := result_type(*arrays)):
        raise TypeError("einsum has no loop for bfloat16")
    if not _is_one_product(factors, result):
        _require_any_order(arrays, dtype)
    method = "optimal" if len(arrays) <= _MOST_SEARCHED else "greedy"
    with _first_step(t, factors, result):
        return contract(t, factors, result, dtype, search=(method, sys.maxsize))


def _first_step(
    t: Recorder, factors: Sequence[Factor], result: Labels
) -> AbstractContextManager[Any]:
    """A path's warnings are all named after the kind of step that comes first."""
    axes = (axis for x, own in factors for axis in zip(own, x.shape, strict=True))
    uses = Counter(label for label, extent in axes if extent != 1)
    sums = any(count == 2 and label not in result for label, count in uses.items())
    return operation_like(t, _summing_step if sums else _scaling_step)


def _summing_step(x: Any) -> Any:
    return np.einsum("ij,jk->ik", x, x, optimize=True)


def _scaling_step(x: Any) -> Any:
    return np.einsum("ij,ij->ij", x, x, optimize=True)


def _is_one_product(factors: Sequence[Factor], result: Labels) -> bool:
    """Whether there are two factors, and neither can be summed on its own first."""
    summed = [
        {label for label, n in zip(labels, x.shape, strict=True) if n != 1} - {*result}
        for x, labels in factors
    ]
    return len(summed) == 2 and summed[0] == summed[1]


def _diagonal(t: Recorder, x: Array, labels: Labels) -> Factor:
    """The operand with one axis for each label."""
    unique = tuple(dict.fromkeys(labels))
    groups = [[a for a, label in enumerate(labels) if label == u] for u in unique]
    shape = tuple(same_shape(t, *((x.shape[a],) for a in axes))[0] for axes in groups)
    moves = [tuple((axis, ONE) for axis in axes) for axes in groups]
    return x.view(Window.of(shape, [ZERO] * x.ndim, moves)), unique
