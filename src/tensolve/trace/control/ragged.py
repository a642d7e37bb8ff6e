"""Lists of arrays that differ in one extent, as blocks do, and are then concatenated.

Such a list is a stack of the arrays' slices along that axis. The first row is spare,
and tells a list of empty arrays from an empty list. Any other use than ``append`` and
concatenation traces the function again, without such lists.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensolve.graph.nodes import DType, Shape
from tensolve.symbolic import ONE, Condition, Expr, maximum
from tensolve.trace.aborts import Retrace
from tensolve.trace.arrays import Array
from tensolve.trace.control.arrays import blank, layout_of
from tensolve.trace.control.bodies import Inner, Path, Slot
from tensolve.trace.control.flags import flag_of, reject
from tensolve.trace.control.forms import Case, Merge, Transfer, join
from tensolve.trace.control.stacks import Stack
from tensolve.trace.lifting.context import Context
from tensolve.trace.lifting.numeric import ArrayTracer
from tensolve.trace.strides import c_order

JOINERS = np.concatenate, np.vstack, np.hstack

_KEY = "slices"


class Slices(NamedTuple):
    """The case of a row: the arrays' dtype, and their shape without the ``axis``."""

    dtype: DType
    shape: Shape
    axis: int

    def join(self, other: Slices, merge: Merge) -> Case:
        """Only unequal cases are joined."""
        raise give_up(merge.session)

    def flatten(self, value: Any, path: Path, into: Transfer) -> None:
        into.slots[path] = Slot(blank(into.t, self.shape, self.dtype))

    def rebuild(self, path: Path, source: Transfer) -> Any:
        raise give_up(source.session)


def is_ragged(stack: Stack) -> bool:
    return _KEY in stack.form


def give_up(session: Context) -> Retrace:
    session.carried.has_ragged_lists = False
    return Retrace()


def axis_of(session: Context, stack: Stack, item: Any) -> int | None:
    """Along which the list joins its items, if it does once this one is appended."""
    t, case = session.t, stack.form.get(_KEY)
    if isinstance(case, Slices):
        return case.axis
    loops = [at for at, body in enumerate(t.bodies) if body.counter is not None]
    if session.carried.has_ragged_lists and loops and type(item) is ArrayTracer:
        inner = Inner(t, loops[-1])
        return next(
            (a for a, n in enumerate(item._traced_.shape) if inner.has(n)), None
        )
    return None


def admit(session: Context, stack: Stack, item: Any, axis: int) -> tuple[Stack, Array]:
    """The stack in a form that takes the item, and the item's slices as rows."""
    x = item._traced_ if type(item) is ArrayTracer else None
    if x is None or x.ndim <= axis or {*stack.form} - {_KEY}:
        raise give_up(session)
    if layout_of(x)[0] != c_order(x.ndim):  # NumPy's result would follow their order.
        raise give_up(session)
    rows = x.rearrange(axis, *(a for a in range(x.ndim) if a != axis))
    case = Slices(x.dtype, session.t.sizes.resolve_all(rows.shape[1:]), axis)
    form = join(stack.form, {_KEY: case}, session.control.merge(session.t.depth))
    return stack.widened(session, form), rows


def length_with(stack: Stack, rows: Array) -> Expr:
    return maximum(stack.length, 1) + rows.shape[0]


def appended(stack: Stack, rows: Array) -> Stack:
    stack.rows((_KEY,), maximum(stack.length, 1), rows.shape[0]).write(rows.node)
    return replace(stack, length=length_with(stack, rows))


def joined(
    session: Context,
    stack: Stack,
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Array:
    """What one of the ``JOINERS`` makes of the list, and these other arguments."""
    t, case = session.t, stack.form[_KEY]
    assert isinstance(case, Slices)
    rank, (*given,) = len(case.shape) + 1, (*args, *kwargs.values())
    if function is np.concatenate and {*kwargs} <= {"axis"} and len(given) <= 1:
        axis = given[0] if given else 0
    elif given or (function is np.vstack and rank == 1):
        axis = None
    else:
        axis = int(function is np.hstack and rank > 1)
    is_along = type(axis) is int and axis in (case.axis, case.axis - rank)
    if not is_along or len(stack.form) > 1:
        raise give_up(session)
    reject(t, flag_of(t, Condition.below(stack.length, 1)), concatenate_nothing)
    t.sizes.assume(Condition.at_least(stack.length, 1))
    rows = stack.rows((_KEY,), ONE, t.sizes.extent(stack.length - 1))
    axes = [*range(1, rank)]
    axes.insert(case.axis, 0)
    return Array.of(t, rows.rearrange(*axes).node)


def concatenate_nothing() -> None:
    np.concatenate([])
