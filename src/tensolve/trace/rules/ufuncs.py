"""Calling a ufunc: promotion, broadcasting, ``out=`` and ``where=``."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from tensolve.graph.dtypes import compiles, is_bfloat16
from tensolve.graph.float_errors import harmless_operands, possible_errors
from tensolve.graph.nodes import DType, Node, Reduce
from tensolve.graph.warnings import DISCARDS_IMAGINARY
from tensolve.symbolic import Condition, Expr
from tensolve.trace.aborts import Unsupported
from tensolve.trace.arrays import Array
from tensolve.trace.recorder import BOOL, INT64, Recorder, unsupported_dtype
from tensolve.trace.rules.operands import (
    as_array,
    as_dtype,
    as_operand,
    as_order,
    broadcast_shapes,
    elementwise_order,
    fits,
    is_run_time_number,
    node_as,
    same_shape,
    weak_kind,
)
from tensolve.trace.rules.powers import equals, float_power
from tensolve.trace.rules.registry import SCIPY_UFUNCS, UfuncMethod, rule

_COMPARISONS = frozenset(
    (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
)


@rule(UfuncMethod("__call__"))
def apply(
    t: Recorder,
    ufunc: Any,
    /,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: Any = "K",
) -> Array:
    op = operation_name(ufunc)
    operands = [as_operand(t, arg) for arg in args[: ufunc.nin]]
    if ufunc in _COMPARISONS:
        operands = _exactly_comparable(t, operands)
    out = _single_out(args[ufunc.nin :], out)
    mask = None if where is True else _mask(t, where, out)
    kinds = tuple(weak_kind(x) or x.dtype for x in operands)
    wanted = None if dtype is None else as_dtype(dtype)
    *loop, result = _loop(
        ufunc, kinds, out.dtype if out is not None else None, wanted, casting
    )
    if op in ("erf", "erfc") and result.kind == "c":
        raise Unsupported(f"`{op}` of complex numbers does not compile")
    arrays = [x for x in (*operands, mask, out) if type(x) is Array]
    shapes = tuple(x.shape if type(x) is Array else () for x in operands)
    error = (
        None
        if mask is not None
        else (check_broadcast, shapes, getattr(out, "shape", None))
    )
    shape = broadcast_shapes(t, *(x.shape for x in arrays), error=error)
    if out is not None:
        shape = same_shape(t, out.shape, shape, error=error)

    verdict = _beyond_range(t, ufunc, operands, loop)
    if verdict is not None:
        node = t.constant(verdict, result, shape)
    else:
        # NumPy casts numbers and vectors beforehand, and other arrays as it goes.
        pairs = list(zip(operands, loop, strict=True))
        early = [
            None if getattr(x, "ndim", 0) > 1 else node_as(t, x, to, True)
            for x, to in pairs
        ]
        with t.warnings.operation(op):
            cast = (
                y or node_as(t, *pair) for y, pair in zip(early, pairs, strict=True)
            )
            nodes = [t.broadcast(node, shape) for node in cast]
            if mask is not None and possible_errors(op, loop, result):
                nodes = _harmless_outside(t, t.broadcast(mask.node, shape), op, nodes)
            if (
                mask is not None
                and out is not None
                and out.dtype.kind == "c"
                and result.kind not in "cb"
            ):
                t.warnings.always(DISCARDS_IMAGINARY)  # It reads `out` into its buffer.
            if ufunc is np.power:
                node = _power(t, nodes, operands, mask)
            elif ufunc is np.reciprocal and result.kind == "c":
                node = _complex_reciprocal(t, *nodes)
            else:
                node = t.map(op, result, *nodes)
            node = node if out is None else t.cast(node, out.dtype)

    if out is None:
        kept = order == "K"
        layout = (
            elementwise_order(t, shape, arrays) if kept else as_order(order, len(shape))
        )
        return Array.result(t, node, layout)
    target: Array = out
    node = t.cast(node, out.dtype)
    if mask is not None:
        node = t.map("where", out.dtype, t.broadcast(mask.node, shape), node, out.node)
    target.write(node)
    return target


def check_broadcast(shapes: Any, out: Any) -> None:
    ufunc: Any = np.logical_or if len(shapes) == 2 else np.logical_not
    dummies = (np.broadcast_to(False, shape) for shape in shapes)
    ufunc(*dummies, out=None if out is None else np.empty(out, bool))


def _harmless_outside(
    t: Recorder, mask: Node, op: str, operands: list[Node]
) -> list[Node]:
    """NumPy skips what ``where=`` leaves out, so that must not warn."""
    harmless = zip(operands, harmless_operands(op), strict=False)
    chosen = [
        t.map("where", x.dtype, mask, x, t.constant(n, x.dtype)) for x, n in harmless
    ]
    return chosen + operands[len(chosen) :]


@lru_cache(maxsize=256)
def operation_name(ufunc: Any) -> str:
    name: str = ufunc.__name__
    home = sys.modules.get("scipy.special") if name in SCIPY_UFUNCS else np
    if ufunc.nout != 1 or ufunc.signature or getattr(home, name, None) is not ufunc:
        raise Unsupported(f"the ufunc `{name}` does not compile")
    return name


def _single_out(positional: tuple[Any, ...], out: Any) -> Array | None:
    if positional and out is not None:
        raise TypeError("`out` is given twice")
    (out,) = positional or (out if isinstance(out, tuple) else (out,))
    if out is None or isinstance(out, Array):
        return out
    raise TypeError("`out` is not an array")


def _mask(t: Recorder, where: Any, out: Array | None) -> Array:
    if out is None:
        raise Unsupported("`where=` leaves elements undefined", "give `out=` as well")
    mask = as_array(t, where, BOOL)
    if mask.dtype != BOOL:
        raise TypeError("`where` is not boolean")
    return mask


@lru_cache(maxsize=1 << 10)
def _loop(
    ufunc: Any,
    kinds: tuple[Any, ...],
    out: DType | None,
    dtype: DType | None,
    casting: Any,
) -> tuple[DType, ...]:
    """The dtypes that NumPy computes in: the operands', then the result's."""
    if all(isinstance(kind, type) for kind in kinds) and dtype is None:
        kinds = tuple(map(np.dtype, kinds))
    signature = {} if dtype is None else {"signature": (*[None] * ufunc.nin, dtype)}
    # Under "equiv", a Python number crashes this. NumPy judges the call itself later.
    casting = casting if np.can_cast(BOOL, INT64, casting) else "safe"
    loop = ufunc.resolve_dtypes((*kinds, out), casting=casting, **signature)
    counts_places = ufunc in (np.nextafter, np.spacing)
    for member in loop:
        if not compiles(member) or (counts_places and is_bfloat16(member)):
            raise unsupported_dtype(member)
    return tuple(loop)


def _exactly_comparable(t: Recorder, operands: list[Any]) -> list[Any]:
    """Beside integers, an int that may be out of their range keeps its own dtype."""
    if not any(type(x) is Array and x.dtype.kind in "iu" for x in operands):
        return operands

    def exact(x: Any) -> Any:
        if weak_kind(x) is not int or not is_run_time_number(t, x):
            return x
        return Array.result(t, t.size(x) if isinstance(x, Expr) else x.node)

    return list(map(exact, operands))


def _beyond_range(
    t: Recorder, ufunc: Any, operands: list[Any], loop: list[DType]
) -> bool | None:
    """Comparing with a Python int outside the dtype's range has one answer for all."""
    if ufunc not in _COMPARISONS or loop[0].kind not in "iu":
        return None
    for side, (number, other) in enumerate((operands, operands[::-1])):
        exact = type(other) is Array and other.dtype.kind in "iu"
        if exact and isinstance(number, int | Expr) and not fits(t, number, loop[side]):
            sign = 1 if t.sizes.at_least(number, 0) else -1
            return bool(ufunc(0, sign) if side else ufunc(sign, 0))
    return None


def _complex_reciprocal(t: Recorder, z: Node) -> Node:
    """Newer versions of NumPy divide by a zero, where older ones give only NaN."""
    dtype = z.dtype
    with np.errstate(all="ignore"):
        if not np.isinf(np.reciprocal(np.zeros(1, dtype))[0]):
            return t.map("reciprocal", dtype, z)
    is_nonzero, one = t.cast(z, BOOL), t.constant(1, dtype)
    usual = t.map("reciprocal", dtype, t.map("where", dtype, is_nonzero, z, one))
    pole = t.map("divide", dtype, one, t.map("where", dtype, is_nonzero, one, z))
    return t.map("where", dtype, is_nonzero, usual, pole)


def _power(
    t: Recorder, nodes: list[Node], operands: list[Any], mask: Array | None
) -> Node:
    (base, power), exponent, dtype = nodes, operands[1], nodes[0].dtype
    if dtype.kind == "f":
        return float_power(t, np.power, operands, nodes)
    if dtype.kind == "i" and 0 not in base.shape:
        _check_exponent(t, power, exponent, mask)
    if dtype.kind != "c" and equals(t, exponent, 2):
        return t.map("square", dtype, base)
    return t.map("power", dtype, base, power)


def _check_exponent(
    t: Recorder, power: Node, exponent: Any, mask: Array | None
) -> None:
    if isinstance(exponent, int | Expr) and t.sizes.decide(
        Condition.at_least(exponent, 0), may_guard=False
    ):
        return
    if weak_kind(exponent) and not is_run_time_number(t, exponent):
        reject_negative_power()
    elif type(exponent) is not Array or exponent.dtype.kind == "i":
        negative = t.map("less", BOOL, t.cast(power, INT64), t.constant(0, INT64))
        if mask is not None:
            active = t.broadcast(mask.node, t.shape(power))
            negative = t.map("logical_and", BOOL, negative, active)
        t.check(any_true(t, negative), reject_negative_power)


def reject_negative_power() -> None:
    np.power(1, -1)


def any_true(t: Recorder, flags: Node) -> Node:
    if not flags.shape:
        return flags
    axes = tuple(range(len(flags.shape)))
    return t.add(Reduce, (), BOOL, "logical_or", flags, axes)


@rule(UfuncMethod("outer"))
def outer(t: Recorder, ufunc: Any, a: Any, b: Any, /, **options: Any) -> Array:
    # Versions of NumPy differ on whether a Python number adapts its dtype here.
    adapts = np.add.outer(1.0, np.ones(1, "f")).dtype == "f"
    left, right = ((as_operand if adapts else as_array)(t, x) for x in (a, b))
    if type(left) is Array and type(right) is Array:
        left = left.rearrange(*range(left.ndim), *[None] * right.ndim)
    return apply(t, ufunc, left, right, **options)


def divmod_(t: Recorder, a: Any, b: Any, /) -> tuple[Array, Array]:
    with t.warnings.operation("divmod"):
        return apply(t, np.floor_divide, a, b), apply(t, np.remainder, a, b)
